"""`sample` and `Sampler`."""

import base64
import copy
import inspect
import pickle
from array import array
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest

import infiniop
from harness import raises
from infiniop import Sampler, Status, sample
from reference.sample import Request, pack_mask
from sampling.requests import spread_of_requests
from sampling.rows import make_row
from sampling.sample_calls import CPUS, report

ROW = make_row("normal", 100)
BATCH = np.stack([ROW, ROW[::-1]])
SETTINGS = [
    name for name in inspect.signature(sample).parameters if name not in ("logits", "handle")
]

# Later releases must go on reading this: add a pickle of each new format beside it.
FORMAT_1 = base64.b64decode(
    "gASV4QAAAAAAAACMCGluZmluaW9wlIwHU2FtcGxlcpSTlCmBlH2UKIwGZm9ybWF0lEsBjAhzZXR0aW5nc5R9lCiMBHNl"
    "ZWSUXZQoSwdLCGWMC3RlbXBlcmF0dXJllEc/6ZmZmZmZmowFdG9wX2uUSzKMEnJlcGV0aXRpb25fcGVuYWx0eZRHP/TM"
    "zMzMzM2MBnByb21wdJRdlChLAUsCZYwEYmlhc5R9lEsDR7/4AAAAAAAAc4wFb3JkZXKUjAR2bGxtlIwEc3RlcJRLAowH"
    "aGlzdG9yeZRdlChdlChLBUsGZV2USwlhZXV1Yi4="
)


def keywords(request):
    return request._asdict() | {"bias": dict(request.bias), "top_logprobs": 4}


def test_each_setting_reaches_c_for_one_row_or_for_each():
    row, handle = make_row("normal", 700), infiniop.Handle(isa=CPUS[0].isa)
    requests = spread_of_requests(row, 30)
    requests += [Request(seed=2**63 + 1, step=2**40), Request(0, logprobs="processed")]
    expected = report(CPUS[0], row, requests, top=4)._asdict()
    wanted = {"probs": True, "status": True, "handle": handle}

    columns = {name: [keywords(request)[name] for request in requests] for name in Request._fields}
    np.testing.assert_equal(vars(sample([row] * len(requests), **columns, **wanted)), expected)
    for i, request in enumerate(requests):
        alone = sample(row, **keywords(request), **wanted)
        np.testing.assert_equal(vars(alone), {name: rows[i] for name, rows in expected.items()})


def test_only_what_is_asked_for_comes_back():
    assert vars(sample([0, 3, 1], temperature=0, logprobs=False, top_logprobs=0)) == {"tokens": 1}
    assert sample(ROW).probs is None
    result = sample([0, 0], uniform=0.7, logprobs=True, status=True)
    assert [type(value) for value in vars(result).values()] == [int, float, int]
    assert repr(sample([0, 1], top_k=1)) == "SampleResult(tokens=1)"
    result = sample([[0, 1, 2]] * 2, top_logprobs=[10**30, 1])
    assert result.top_tokens.tolist() == [[2, 1, 0], [2, -1, -1]]
    assert np.isnan(sample(BATCH, logprobs=[None, "raw"]).logprobs).tolist() == [True, False]
    assert sample(np.zeros((0, 4)), seed=[], probs=True).probs.shape == (0, 4)


@pytest.mark.parametrize(
    "ids",
    [
        (2, 1),
        range(1, 3),
        array("i", [1, 2]),
        array("q", [1, 2]),
        np.uint8([1, 2]),
        np.array([1, 2], ">i4"),
        np.int32([1, 0, 2])[::2],
        np.frombuffer(b"\0" + np.int32([1, 2]).tobytes(), np.int32, offset=1),
        [np.int64(1), np.array(2)],
    ],
    ids=repr,
)
def test_token_ids_of_any_kind(ids):
    logits, settings = [[0, 1, 2]] * 3, {"temperature": 0, "presence_penalty": 9}
    assert sample(logits, history=ids, **settings).tokens.tolist() == [0, 0, 0]
    assert sample(logits, history=[ids, np.array([]), None], **settings).tokens.tolist() == [
        0,
        2,
        2,
    ]


def test_masks_of_any_kind():
    logits, last = np.zeros((2, 64)), np.int32([0, -(2**31)])
    for mask in (last, last.view(np.uint32), last.astype(">i4"), [0, 2**31], [0, -(2**31)]):
        assert sample(logits, mask=mask).tokens.tolist() == [63, 63]
    assert sample(logits, mask=np.int32([[2, 0], [0, 1]]).T).tokens.tolist() == [1, 32]
    assert sample(logits, mask=[None, [4]], temperature=0).tokens.tolist() == [0, 2]
    assert sample(logits[0], mask=last[None]).tokens == 63


@pytest.mark.parametrize(
    ("settings", "kind", "status", "words"),
    [
        ({"temperature": -1}, ValueError, "BAD_PARAM", "temperature is -1, expected"),
        ({"temperature": [1, 10**400]}, ValueError, "BAD_PARAM", "temperature is inf in row 1"),
        (
            {"top_p": [1, 1, 1]},
            ValueError,
            "BAD_PARAM",
            "top_p has 3 rows, expected one value or 2",
        ),
        ({"top_k": [1, 2.5]}, TypeError, "BAD_PARAM", "top_k in row 1 is 2.5, expected an integer"),
        (
            {"order": "hf"},
            ValueError,
            "BAD_PARAM",
            "order is 'hf', expected one of \"transformers\"",
        ),
        ({"logprobs": 5}, TypeError, "BAD_PARAM", 'logprobs is 5, expected one of "raw"'),
        ({"seed": [None, 1], "uniform": 0}, ValueError, "BAD_PARAM", "in row 1 is given together"),
        ({"seed": 10**5000}, ValueError, "BAD_PARAM", "seed is a number of 16610 bits"),
        ({"vocab_size": 0}, ValueError, "BAD_PARAM", "vocab_size is 0"),
        ({"history": [[], [100]]}, ValueError, "BAD_PARAM", "history holds 100 in row 1"),
        (
            {"prompt": np.int64([[0], [2**32]])},
            ValueError,
            "BAD_PARAM",
            "1: a token id is 4294967296",
        ),
        ({"prompt": [[[1]], []]}, TypeError, "BAD_PARAM", "prompt in row 0: a token id is [1]"),
        ({"bias": [{}, {"a": 1}]}, TypeError, "BAD_PARAM", "bias in row 1: a token id is 'a'"),
        ({"bias": ROW[:2]}, TypeError, "BAD_PARAM", "expected a mapping"),
        ({"mask": BATCH}, TypeError, "BAD_TENSOR_DTYPE", "mask in row 0 has dtype float32"),
        ({"mask": [2**32]}, ValueError, "BAD_PARAM", "mask holds a word of more than 32 bits"),
        ({"mask": np.ones((1, 4), "i")}, ValueError, "BAD_TENSOR_SHAPE", "mask has 1 rows"),
        ({"mask": np.ones((2, 9), "i")}, ValueError, "BAD_TENSOR_SHAPE", "has 9 words in row 0"),
        ({"probs": [True, False]}, TypeError, "BAD_PARAM", "expected True or False"),
    ],
)
def test_refusals(settings, kind, status, words):
    with raises(kind, status, words) as caught:
        sample(BATCH, **settings)
    assert caught.value.tokens is None


@pytest.mark.parametrize(
    "settings",
    [
        {"top_p": [2, 1]},
        {"history": [[2**40], []], "vocab_size": [100, 100]},
        {"bias": [{-(2**40): 1}, None]},
        {"order": ["hf", "vllm"]},
        {"vocab_size": [0, None]},
        {"seed": [2**64, 1]},
        {"seed": [1, None], "uniform": 0.5},
        {"mask": [[2**32], None]},
    ],
    ids=str,
)
def test_with_a_status_no_bad_value_fails_another_row(settings):
    result = sample(BATCH, temperature=0, status=True, **settings)
    assert result.tokens.tolist() == [-1, BATCH[1].argmax()]
    assert result.status.tolist() == [Status.BAD_PARAM, Status.SUCCESS]


def test_an_error_holds_the_other_rows():
    for _ in range(2):  # the second call finds its descriptor
        with raises(ValueError, "BAD_PARAM", "row 0 of logits holds a NaN") as caught:
            sample(np.float32([[np.nan, 0], [0, 1]]), temperature=0)
        assert caught.value.tokens.tolist() == [-1, 1]


ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 0.5, -0.0, 2.0, np.nan, np.inf, 1e39, 1e-50, 1j),
    *(2**31, -(2**31) - 1, 2**63, 2**64, -(2**63) - 1, 10**400),
    *("vllm", "raw", "0.5", b"\0", object(), float, np.float32, Fraction(1, 2), Decimal("sNaN")),
    *(np.float16(0.5), np.float32(0.5), np.int64(3), np.uint64(2**63), np.True_, np.complex64(1)),
    *(ml_dtypes.bfloat16(0.5), np.longdouble(0.5), np.str_("joint"), np.datetime64(1, "s")),
    *(np.array(1), np.array([1]), np.array([0.5]), np.array([1, 1]), np.ones((2, 2), np.int32)),
    *(np.array([]), np.array(["a", "b"]), np.array([None, None]), np.zeros(2, "i,i")),
    *(np.ma.masked, np.ma.array(1, mask=True), np.ma.array([1, 1], mask=[0, 1]), np.ma.array(1)),
    *([], [1], [1, 1], [[1], [1, 2]], [[[1], [1, 2]], 1], [1, [1]], [None, "a"], [10**400, 1]),
    *({1}, {1: 1}, {1: "a"}, {1.5: 1}, {1: 10**400}, MappingProxyType({1: 1}), range(2), iter([1])),
]  # fmt: skip


def outcome(call, *arguments, **settings):
    """Any exception but infiniop's fails the test."""
    try:
        return np.asarray(call(*arguments, **settings).tokens).tolist()
    except infiniop.Error as error:
        return error.status, error.message


def check_both_paths_agree(name, values):
    """A call takes the fast path only if it finds its descriptor and asks for no output."""
    for logits in (ROW, BATCH):
        sample(logits)
        for value in values:
            settings = {"uniform" if name == "uniform" else "seed": 1, name: value}
            if name in ("seed", "uniform") and "None" in repr(value):
                settings["top_k"] = 1  # or else it would draw afresh
            general = outcome(sample, logits, **{"logprobs": False} | settings)
            assert outcome(sample, logits, **settings) == general, value
            outcome(sample, logits, **{"status": True} | settings)
            outcome(lambda: Sampler(**settings).sample(logits))  # noqa: B023


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SETTINGS)
def test_odd_settings_get_one_answer_or_an_error(name):
    check_both_paths_agree(name, ODD_VALUES)


@pytest.mark.filterwarnings("error")
def test_odd_logits_get_one_answer_or_an_error():
    for logits in [
        *ODD_VALUES,
        BATCH.T,
        ROW[::-1],
        ROW.astype(">f4"),
        np.ma.array(ROW),
        BATCH[None],
    ]:
        general = outcome(sample, logits, seed=1, logprobs=False)
        assert outcome(sample, logits, seed=1) == general, logits


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["draft_tokens", "draft_probs", "lengths", "seed", "step", "uniform"]
)
def test_odd_arguments_of_verify_draft_get_the_answer_or_an_error(name):
    for value in ODD_VALUES:
        arguments = {"target_probs": [[[0, 1]] * 2] * 2, "draft_tokens": [[0], [0]], name: value}
        found = outcome(infiniop.verify_draft, **arguments)
        assert found == [[1, -1]] * 2 or isinstance(found[0], Status), value


def test_masked_and_huge_values_as_batch_parameters():
    hidden = np.ma.array([1, 1], mask=[0, 1])
    for value in (hidden, [1, np.ma.array(1, mask=True)]):
        with raises(ValueError, "BAD_PARAM", "masked elements"):
            infiniop.random_sample(BATCH, 0.5, topk=value)
        with raises(ValueError, "BAD_PARAM", "masked elements"):
            sample(BATCH, top_k=value)
    with raises(ValueError, "BAD_PARAM", "logits has masked elements"):
        sample(hidden)
    with raises(ValueError, "BAD_PARAM", "temperature is inf in row 1"):
        infiniop.random_sample(BATCH, 0.5, temperature=[1, 10**400])
    expected = infiniop.random_sample(BATCH, 0.9).tolist()
    for top_k in (10**30, [10**30, -(10**30)], np.uint64([2**63, 2**32 + 1]), np.ma.array([0, 0])):
        assert infiniop.random_sample(BATCH, 0.9, topk=top_k).tolist() == expected
        assert sample(BATCH, uniform=0.9, top_k=top_k).tokens.tolist() == expected


@pytest.mark.parametrize("name", ["status", "history", "topk", "mirostat", "adaptive_target"])
def test_settings_that_generate_cannot_use(name):
    with pytest.raises(infiniop.Error, match=f"generate_options: .*{name}"):
        infiniop.generate_options(**{name: True})


class TestSampler:
    SETTINGS = MappingProxyType({"temperature": 2, "frequency_penalty": 0.5, "prompt": [3]})

    @pytest.mark.parametrize(("logits", "seed"), [(ROW, 7), (BATCH, [7, 8])], ids=["row", "batch"])
    def test_it_is_sample_with_a_step_and_a_history(self, logits, seed):
        sampler = Sampler(seed=seed, step=5, history=np.int64([1, 2]), **self.SETTINGS)
        history = np.broadcast_to([1, 2], (*logits.shape[:-1], 2))
        for step in range(5, 25):
            tokens = sample(logits, seed=seed, step=step, history=history, **self.SETTINGS).tokens
            assert np.array_equal(sampler.sample(logits).tokens, tokens)
            history = np.concatenate([history, np.expand_dims(tokens, -1)], axis=-1)
        assert (sampler.step, sampler.history) == (25, history.tolist())

    def test_overrides_last_one_step_and_settings_are_copied(self):
        sampler = Sampler(temperature=0, bias=(bias := {}))
        bias[0] = 99
        assert sampler.sample(ROW, mask=pack_mask(np.arange(100) == 9)).tokens == 9
        assert sampler.sample(ROW).tokens == ROW.argmax()

    def test_a_failed_step_changes_nothing_even_while_its_error_is_held(self):
        sampler = Sampler(temperature=0, history=[1])
        with raises(ValueError, "BAD_PARAM", "holds a NaN") as _held:
            sampler.sample([np.nan, 0])
        assert (sampler.step, sampler.history) == (0, [1])
        sampler.sample([1, 0])
        assert sampler.history == [1, 0]

    def test_accept_records_tokens_and_skips_failed_rows(self):
        sampler = Sampler(temperature=0, status=True)
        sampler.accept(1)
        sampler.accept(np.int64([0, -1]))
        sampler.sample([[np.nan, 0], [0, 1]])
        assert (sampler.step, sampler.history) == (3, [[1, 0], [1, 1]])
        for tokens in ([1], 1, [1, -2], [1, 2**31], [1.0, 1], [[1], [1, 2]], None):
            with pytest.raises(infiniop.Error):
                sampler.accept(tokens)
        assert (sampler.step, sampler.history) == (3, [[1, 0], [1, 1]])

    def test_unknown_settings(self):
        with raises(TypeError, "BAD_PARAM", "is 'topk', expected a setting"):
            Sampler(topk=1)
        with raises(TypeError, "BAD_PARAM", "is 'topk', expected a setting"):
            Sampler().sample(ROW, topk=1)

    @pytest.mark.parametrize("logits", [ROW, BATCH], ids=["row", "batch"])
    @pytest.mark.parametrize("clone", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
    def test_a_copy_goes_on_as_the_original_does(self, logits, clone):
        sampler = Sampler(seed=1, step=-3, **self.SETTINGS)
        copies = []
        for _ in range(6):
            copies.append(clone(sampler))
            for each in (sampler, *copies):
                each.sample(logits)
        assert [(each.step, each.history) for each in copies] == [(3, sampler.history)] * 6

    def test_a_pickle_of_format_1_is_read(self):
        sampler = pickle.loads(FORMAT_1)
        assert (sampler.step, sampler.history) == (2, [[5, 6], [9]])
        settings = {"temperature": 0.8, "top_k": 50, "repetition_penalty": 1.3, "order": "vllm"}
        edits = {"prompt": [1, 2], "bias": {3: -1.5}, "history": [[5, 6], [9]]}
        fresh = Sampler(seed=[7, 8], step=2, **settings, **edits)
        ours, theirs = (vars(each.sample(BATCH, probs=True)) for each in (sampler, fresh))
        np.testing.assert_equal(ours, theirs)

    def test_a_pickle_of_a_later_format_is_refused(self):
        with raises(ValueError, "BAD_PARAM", "format 2, from a later release"):
            Sampler().__setstate__({"format": 2})
