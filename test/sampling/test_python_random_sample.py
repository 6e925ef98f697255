"""infiniop.random_sample: its arguments, results, errors, cache and threads."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import raises
from infiniop import Handle, random_sample
from infiniop._core import runtime as _runtime
from infiniop._core import workspace as _workspace
from sampling import strategies
from sampling.random_sample_calls import sample
from sampling.rows import make_row

ROW = np.float32([0, 2, 1])  # u = 0.5, 0.8 and 0.95 draw tokens 1, 2 and 0
BATCH = np.stack([ROW] * 3)


@given(data=st.data())
def test_it_gives_the_tokens_of_the_c_api(target, handle, data):
    row = data.draw(strategies.rows(data.draw(st.sampled_from(target.floats))))
    draws = data.draw(st.lists(strategies.draws(len(row)), min_size=1, max_size=3))
    expected = [sample(target, row, draw) for draw in draws]
    assert [random_sample(row, *draw, handle=handle) for draw in draws] == expected
    batch, columns = np.stack([row] * len(draws)), zip(*draws, strict=True)
    assert random_sample(batch, *columns, handle=handle).tolist() == expected


def test_a_row_gives_an_int_and_a_batch_an_array():
    assert type(random_sample(ROW, 0.5)) is int
    for rows in (0, 1, 3):
        tokens = random_sample(BATCH[:rows], 0.5)
        assert (tokens.dtype, tokens.tolist()) == (np.int64, [1] * rows)


def test_a_result_is_not_overwritten_by_the_next_call():
    first, second = random_sample(BATCH, 0.5), random_sample(BATCH, 0.8)
    assert (first.tolist(), second.tolist()) == ([1, 1, 1], [2, 2, 2])


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({"random_val": np.array([0.95, 0, 0.8, 0, 0.5])[::-2]}, [1, 2, 0]),
        ({"random_val": np.array([0.5, 0.8, 0.95], ">f4")}, [1, 2, 0]),
        ({"random_val": 0.95, "topp": (0.5, 0.8, 1)}, [1, 2, 0]),
        ({"random_val": 0.95, "topk": np.uint8([1, 2, 0])}, [1, 2, 0]),
        ({"random_val": 0.95, "topk": [2**32 + 1, -(2**40), 10**30]}, [0, 0, 0]),
        ({"random_val": 0.95, "temperature": [0, 0.5, 1]}, [1, 2, 0]),
    ],
)
def test_settings_for_each_row(settings, tokens):
    assert random_sample(BATCH, **settings).tolist() == tokens


@pytest.mark.parametrize(
    ("settings", "token"),
    [
        ({"random_val": 1}, 0),
        ({"random_val": np.nextafter(1, 0)}, 0),
        ({"random_val": np.float16(0.8)}, 2),
        ({"random_val": np.array(0.8)}, 2),
        ({"random_val": 0.95, "topk": np.int64(2)}, 2),
        ({"random_val": 0.95, "topk": 2**32 + 1}, 0),
    ],
)
def test_a_scalar_means_the_same_for_a_row_and_a_batch(settings, token):
    assert random_sample(ROW, **settings) == token
    assert random_sample(BATCH, **settings).tolist() == [token] * 3


@pytest.mark.parametrize("logits", [ROW, BATCH], ids=["row", "batch"])
@pytest.mark.parametrize(
    ("settings", "kind", "status", "words"),
    [
        ({"topp": 1.5}, ValueError, "BAD_PARAM", "topp is 1.5"),
        ({"random_val": np.nan}, ValueError, "BAD_PARAM", "random_val is nan"),
        ({"temperature": -1}, ValueError, "BAD_PARAM", "temperature is -1"),
        ({"temperature": 1e300}, ValueError, "BAD_PARAM", "temperature is"),
        ({"topp": 10**400}, ValueError, "BAD_PARAM", "topp is"),
        ({"topp": [1, 1]}, ValueError, "BAD_PARAM", "topp has shape [2]"),
        ({"random_val": None}, TypeError, "BAD_PARAM", "random_val"),
        ({"topp": "0.5"}, TypeError, "BAD_PARAM", "topp"),
        ({"temperature": 1j}, TypeError, "BAD_PARAM", "temperature"),
        ({"topk": 2.5}, TypeError, "BAD_PARAM", "topk"),
        ({"topk": np.float32(2.5)}, TypeError, "BAD_PARAM", "topk"),
        ({"handle": "cpu"}, TypeError, "BAD_PARAM", "handle"),
        ({"device": "tpu"}, ValueError, "DEVICE_TYPE_NOT_SUPPORTED", "tpu"),
        ({"device": []}, TypeError, "BAD_PARAM", "device"),
    ],
)
def test_bad_settings(logits, settings, kind, status, words):
    with raises(kind, status, words) as caught:
        random_sample(logits, **{"random_val": 0.5} | settings)
    assert caught.value.tokens is None


@pytest.mark.parametrize(
    ("logits", "kind", "status"),
    [
        (np.int32([1, 2]), TypeError, "BAD_TENSOR_DTYPE"),
        (np.complex64([1, 2]), TypeError, "BAD_TENSOR_DTYPE"),
        (np.longdouble([1, 2]), TypeError, "BAD_TENSOR_DTYPE"),
        (np.zeros(2, "datetime64[s]"), TypeError, "BAD_TENSOR_DTYPE"),
        (np.array([1.0, None]), TypeError, "BAD_TENSOR_DTYPE"),
        ([], ValueError, "BAD_TENSOR_SHAPE"),
        (np.zeros((2, 0)), ValueError, "BAD_TENSOR_SHAPE"),
        (1.0, ValueError, "BAD_TENSOR_SHAPE"),
        (np.zeros((1, 2, 3)), ValueError, "BAD_TENSOR_SHAPE"),
        ([[1.0], [1.0, 2.0]], ValueError, "BAD_PARAM"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), ValueError, "BAD_PARAM"),
        ("text", TypeError, "BAD_PARAM"),
        (None, TypeError, "BAD_PARAM"),
    ],
)
def test_bad_logits(logits, kind, status):
    with raises(kind, status, "logits"):
        random_sample(logits, 0.5)


def test_a_failed_row_leaves_the_tokens_in_the_error(handle):
    logits = np.float32([[0, 2, 1], [np.nan, 1, 2], [0, np.inf, 1], [-np.inf] * 3])
    with raises(ValueError, "BAD_PARAM", "row 1 of logits holds a NaN") as caught:
        random_sample(logits, 0.5, handle=handle)
    assert caught.value.tokens.tolist() == [1, -1, 1, -1]
    with raises(ValueError, "BAD_PARAM", "nothing but -inf") as caught:
        random_sample(logits[3], 0.5, handle=handle)
    assert caught.value.tokens == -1


def test_descriptors_are_reused_and_their_number_is_bounded():
    handle, logits = Handle(), np.arange(_runtime.CACHE_LIMIT + 50.0)
    random_sample(logits, 0, handle=handle)
    [descriptor] = handle._cache.values()
    random_sample(logits.copy(), 0.5, handle=handle)
    assert list(handle._cache.values()) == [descriptor]
    for last in range(len(logits)):
        assert random_sample(logits[: last + 1], 0, handle=handle) == last
        assert len(handle._cache) <= _runtime.CACHE_LIMIT


def test_an_outsize_workspace_is_not_kept(monkeypatch):
    monkeypatch.setattr(_workspace, "KEEP_LIMIT", 1000)
    monkeypatch.setattr(_workspace, "_kept", {})
    kept = _workspace.workspace(1000)
    assert random_sample(np.zeros(1000), 0.5) == 500
    assert _workspace.workspace(10) is kept


def test_threads_share_a_handle_while_its_cache_turns_over(handle, monkeypatch):
    monkeypatch.setattr(_runtime, "CACHE_LIMIT", 3)
    rows = [make_row("normal", 20_000 + n) for n in range(8)]
    inputs = rows + [np.stack([row, -row]) for row in rows]

    def draw(logits):
        return np.ravel(random_sample(logits, 0.7, 0.95, handle=handle)).tolist()

    expected = [draw(logits) for logits in inputs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(draw, inputs * 30)) == expected * 30


def test_each_thread_gets_its_own_message():
    def refuse(n):
        with raises(ValueError, "BAD_PARAM", "topp") as caught:
            random_sample(ROW, 0.5, topp=n)
        return caught.value.message

    with ThreadPoolExecutor(8) as pool:
        messages = list(pool.map(refuse, range(2, 500)))
    assert messages == [
        f"random_sample: topp is {n}, expected a value in [0, 1]" for n in range(2, 500)
    ]


def test_the_gil_is_released():
    row, go, ran = make_row("flat", 200_000), threading.Event(), []
    random_sample(row, 0.5)
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the other thread runs only if a call lets it
    try:
        other.start()
        go.set()
        for _ in range(10_000):
            if ran:
                break
            random_sample(row, 0.5)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()
