"""Graphs from Python. test/native/graph.cc has the rules that C keeps."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infiniop as op
from cases.support.data import misaligned
from harness import raises
from infiniop._core import graph_memory


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_nothing_runs_until_the_graph_does_and_then_on_new_data():
    x, y = np.float32([1, 2]), np.float32([-1, -1])
    for _ in range(2):  # The second call takes the short path, which must record too.
        op.neg(x, out=y)
    with op.capture() as graph:
        op.neg(x, out=y)
        z = op.add(op.mul(y, 3), [10.0, 20.0])
    x[:] = 3, 4
    assert y.tolist() == [-1, -2]
    graph.run()
    assert z.tolist() == [1, 8]


CALLS = {
    "strided": lambda x: op.softmax(x[::-1, ::2], 0),
    "several outputs": lambda x: op.layer_norm(x, 1e-5, x[0], x[1], statistics=True)[2],
    "settings": lambda x: op.topk(x, 3, largest=False)[1],
    "gemm": lambda x: op.gemm(x, x.T, 0.5),
    "linspace": lambda x: op.mul(x, op.linspace(-1.5, 2**40, 64)),
    "arange": lambda x: op.mul(x, op.arange(0, 64)),
    "quantize": lambda x: op.dequantize(op.quantize(x, "q5_1")),
    "pack": lambda x: op.mul_mat(op.pack(op.quantize(x, "q4_0")), x),
    "mul_mat_id": lambda x: op.mul_mat_id(x.reshape(4, 4, 64), x[:, None], op.topk(x[:, :4], 2)[1]),
    "get_rows": lambda x: op.get_rows(x, op.argmax(x.T)),
    "pad": lambda x: op.pad(x, [(1, 2)], value=7),
    "count_equal": lambda x: op.count_equal(op.step(x), op.sgn(x)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_run_gives_the_bits_of_the_direct_calls(call):
    x = normal(16, 64)
    with op.capture() as graph:
        result = call(x)
    gc.collect(0)
    for seed in 1, 2:
        x[...] = normal(16, 64, seed=seed)
        expected = call(x)
        graph.run()
        assert_array_equal(result, expected)


def test_one_graph_serves_a_decoding_loop():
    q, (k, v), pos = normal(4, 1, 16), normal(2, 2, 1, 16), np.zeros((), np.int32)
    ours, direct = np.zeros((2, 2, 2, 5, 16), np.float32)
    with op.capture() as graph:
        out = op.attention(q, k, v, *ours, pos)
        op.add(pos, 1, out=pos)
    for step in range(5):
        k[...], v[...] = normal(2, 2, 1, 16, seed=step)
        graph.run()
        assert_array_equal(out, op.attention(q, k, v, *direct, step))
    with raises(ValueError, "BAD_PARAM", "attention_at: pos is 5"):
        graph.run()
    assert pos == 5
    assert_array_equal(ours, direct)


def test_arrays_live_as_long_as_the_graph():
    x, handle = np.float32([1, 2]), op.Handle()
    with op.capture() as graph:
        between, line = op.neg(x, handle=handle), op.linspace(0, 1, 2)
        y = op.sqr(between, handle=handle)
    watched = [weakref.ref(array) for array in (x, between, line)]
    handle.close()
    del x, between, line, handle
    gc.collect()
    assert all(ref() is not None for ref in watched)
    graph.run()
    assert y.tolist() == [1, 4]
    graph.close()
    assert all(ref() is None for ref in watched)
    with raises(ValueError, "BAD_PARAM", "closed"):
        graph.run()


def test_a_workspace_lives_on_when_a_later_call_needs_a_larger_one(monkeypatch):
    blocks, allocate = [], graph_memory.allocate

    def watch(size):
        block = allocate(size)
        blocks.extend([weakref.ref(block)] if size else [])
        return block

    monkeypatch.setattr(graph_memory, "allocate", watch)
    with op.capture() as graph:
        for rows in 8, 64:
            op.softmax(normal(rows, 64)[:, ::2])
    assert [ref() is not None for ref in blocks] == [True, True]
    del graph
    assert [ref() for ref in blocks] == [None, None]


def test_a_graph_that_runs_another_keeps_its_arrays():
    count, one = np.zeros(1), np.ones(1)
    with op.capture() as inner:
        op.add(count, one, out=count)
    with op.capture() as outer:
        inner.run()
        inner.run()
    watched = weakref.ref(one)
    del inner, one
    assert watched() is not None
    outer.run()
    assert count == 2


def test_an_exception_ends_the_capture_and_leaves_no_graph():
    with pytest.raises(KeyError), op.capture() as graph:
        op.neg(np.ones(1))
        raise KeyError
    assert op.neg(np.full(1, 5.0)) == -5
    with raises(ValueError, "BAD_PARAM", "did not finish"):
        graph.run()


def test_refusals_leave_the_capture_open():
    x, sampler = np.float32([0, 2, 1]), op.Sampler(seed=1)
    draws = (
        lambda: op.sample(x),
        lambda: op.random_sample(x, 0.5),
        lambda: op.random_sample(x[None], 0.5),
        lambda: op.verify_draft([[0.0, 1.0], [1.0, 0.0]], [1], seed=1),
        lambda: sampler.sample(x),
    )
    with op.capture() as graph:
        for draw in draws:
            with raises(op.Error, "NOT_IMPLEMENTED", "cannot hold a sampler"):
                draw()
        with raises(ValueError, "BAD_TENSOR_SHAPE", "add"):
            op.add(x, x[:2])
        with raises(ValueError, "BAD_PARAM", "already capturing"), op.capture():
            pass
        with raises(ValueError, "BAD_PARAM", "did not finish"):
            graph.run()
        op.neg(x, out=x)
    assert (x[1], sampler.step) == (2, 0)
    graph.run()
    assert x[1] == -2


@pytest.mark.parametrize("spoil", [misaligned, lambda x: x.astype(">f4")], ids=["odd", "swapped"])
@pytest.mark.parametrize(
    "call", [op.neg, lambda x: op.quantize(x, "q8_0")], ids=["neg", "quantize"]
)
def test_an_array_that_would_be_copied_is_refused(spoil, call):
    with op.capture(), raises(ValueError, "BAD_PARAM", "a graph cannot follow it"):
        call(spoil(normal(32)))


def test_other_threads_run_their_calls_and_may_run_the_graph():
    x = np.float32([3])
    with ThreadPoolExecutor(1) as pool:
        with op.capture() as graph:
            op.neg(x, out=x)
            assert pool.submit(op.sqr, x).result() == 9
        pool.submit(graph.run).result()
    assert x == -3


@pytest.mark.peers
def test_tensors(torch):
    x = torch.ones(2, dtype=torch.bfloat16)
    with op.capture() as graph:
        y = op.sqr(op.neg(x))
        with raises(ValueError, "BAD_PARAM", "a graph cannot follow it"):
            op.neg(torch._neg_view(x))
    x.fill_(3)
    del x
    graph.run()
    assert y.tolist() == [9, 9]


@pytest.mark.peers
def test_a_tensors_memory_lives_on_when_it_is_given_other_memory(torch):
    memory = np.ones(2, np.float32)
    x, watched = torch.from_numpy(memory), weakref.ref(memory)
    with op.capture() as graph:
        y = op.neg(x)
    del memory
    x.data = torch.zeros(2)  # as Module.to does
    assert watched() is not None
    graph.run()
    assert y.tolist() == [-1, -1]
