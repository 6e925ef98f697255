"""Requests in C, and `Sampler` and `sample_batch` on top of them."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import infiniop
from harness import CPUS, check, raises, refused
from harness.capi import Operator, address, create, tensor
from infiniop import Sampler, Status, sample, sample_batch
from infiniop._core.native import ffi, lib
from reference.sample import pack_mask
from sampling.method_settings import method_members, random_filters, random_history
from sampling.rows import make_row
from sampling.sample_calls import Call

ROW = make_row("normal", 100)
OVERRIDES = [
    {"mask": None},
    {"history": [1]},
    {"prompt": None},
    {"step": 7},
    {"penalty_last_n": 3},
    {"frequency_penalty": 2.0, "logprobs": True},
]


class ByHand:
    """What a Sampler is, with `sample` alone."""

    def __init__(self, settings):
        self.settings = {"step": 0} | settings
        self.settings["history"] = [t for t in settings.get("history", []) if t != -1]

    def sample(self, row, **overrides):
        result = sample(row, status=True, **self.settings | overrides)
        if result.tokens >= 0:
            self.extend([result.tokens])
            self.settings["state"] = result.state
        return result

    def extend(self, tokens):
        self.settings["history"] += tokens
        self.settings["step"] += len(tokens)


def some_settings(rng, row):
    return random_filters(rng) | random_history(rng, row) | {"seed": int(rng.integers(99))}


@pytest.mark.parametrize("seed", range(40))
def test_a_sampler_draws_what_sample_does_through_any_series_of_calls(seed):
    rng = np.random.default_rng(seed)
    row = make_row("normal", int(rng.choice([6, 40, 900])), seed=seed)
    settings = some_settings(rng, row) | {"presence_penalty": 0.5}
    sampler, by_hand = Sampler(**settings), ByHand(settings)
    for _ in range(40):
        logits, overrides = np.roll(row, rng.integers(2)), {}
        match rng.integers(12):
            case 0:
                tokens = rng.integers(len(row), size=rng.choice([0, 3, 400])).tolist()
                sampler.extend([*tokens, -1])
                by_hand.extend(tokens)
            case 1:
                sampler = rng.choice([Sampler.copy, copy.copy, copy.deepcopy])(sampler)
            case 2:
                sampler = pickle.loads(pickle.dumps(sampler))
            case 3:
                overrides = {"mask": pack_mask(rng.random(len(row)) < 0.7)}
            case 4:
                overrides = rng.choice(OVERRIDES)
        expected = by_hand.sample(logits, **overrides)
        if expected.tokens >= 0:
            found = sampler.sample(logits, **overrides)
            assert (found.tokens, found.logprobs) == (expected.tokens, expected.logprobs)
        else:
            with raises(ValueError, "BAD_PARAM", "nothing but -inf"):
                sampler.sample(logits, **overrides)
        assert (sampler.step, sampler.history) == tuple(
            map(by_hand.settings.get, ["step", "history"])
        )
        assert sampler.state == by_hand.settings.get("state")


@pytest.mark.parametrize("threads", [1, 3])
def test_requests_draw_in_a_changing_batch_what_they_would_alone(rng, threads):
    handle, running = infiniop.Handle(threads=threads), []
    row, masks = make_row("normal", 9000), np.empty((16, 282), np.int32)
    for _ in range(40):
        running = [pair for pair in running if rng.random() < 0.85]
        for _ in range(rng.integers(3) if len(running) < 12 else 0):
            settings = some_settings(rng, row) | {"logprobs": rng.choice([None, "processed"])}
            running.insert(rng.integers(len(running) + 1), (Sampler(**settings), ByHand(settings)))
        logits = row + rng.normal(0, 0.1, (len(running), len(row))).astype(np.float32)
        masks[:] = rng.integers(-(2**31), 2**31, masks.shape)
        result = sample_batch(logits, [ours for ours, _ in running], masks, handle=handle)
        for i, (sampler, by_hand) in enumerate(running):
            expected = by_hand.sample(logits[i], mask=masks[i])
            assert (result.tokens[i], result.status[i]) == (expected.tokens, expected.status)
            assert (result.errors[i] is None) == (expected.tokens >= 0)
            assert sampler.history == by_hand.settings["history"]
            if expected.logprobs is not None:
                np.testing.assert_equal(result.logprobs[i], expected.logprobs)
    assert len(handle._cache) == 1


def test_a_bad_request_fails_alone_with_its_own_message_and_is_left_as_it_was():
    logits = np.tile(np.float32([0, 1, 2]), (8, 1))
    logits[1, 0] = np.nan
    settings = [{}, {}, {"bias": {7: 1}}, {"history": [3]}, {}, {}, {"top_p": 2, "status": True}]
    samplers = [*(Sampler(temperature=0, **each) for each in settings), None]
    result = sample_batch(logits, samplers, [[3], None, None, None, [0], [0.5], None, None])
    assert result.tokens.tolist() == [1, *[-1] * 7]
    assert [error and error.message for error in result.errors] == [
        None,
        "sample_batch: row 1 of logits holds a NaN, so it has no token",
        "sample_batch: bias holds 7 in row 2, expected token ids from 0 to 2",
        "sample_batch: history holds 3 in row 3, expected token ids from 0 to 2",
        "sample_batch: row 4 of logits holds nothing but -inf after its mask and bias, so it has "
        "no token",
        "sample_batch: masks in row 5 has dtype float64, expected bool, or int32 words of 32 bits "
        "each",
        "Sampler: top_p is 2, expected a value in [0, 1]",
        None,
    ]
    assert result.status.tolist() == [error.status if error else 0 for error in result.errors]
    assert [sampler.step for sampler in samplers[:-1]] == [1, *[0] * 6]


def test_a_batch_has_the_outputs_that_any_sampler_asks_for():
    asked = [
        {},
        {"top_logprobs": 2},
        {"entropy": True, "rank": True},
        {"kept": True, "probs": True},
    ]
    common = {"top_k": 5, "seed": 1}
    result = sample_batch([ROW] * 4, [Sampler(**common, **each) for each in asked])
    for row, each in enumerate(asked):
        for name, value in vars(sample(ROW, **common, **each)).items():
            np.testing.assert_equal(getattr(result, name)[row], value)
    assert np.isnan(result.logprobs[0]) and result.top_tokens[0].tolist() == [-1, -1]


def test_logits_of_any_layout_and_an_empty_batch():
    padded = np.random.default_rng(0).normal(size=(6, 120))
    for logits in padded[::2, :100], padded[::-2], padded[:3, ::2], padded[:3].astype(">f4"):
        tokens = sample_batch(logits, [Sampler(temperature=0) for _ in range(3)]).tokens
        assert tokens.tolist() == logits.argmax(1).tolist()
    assert sample_batch(np.zeros((0, 5)), []).tokens.shape == (0,)


@pytest.mark.parametrize(
    ("logits", "samplers", "kind", "status", "words"),
    [
        ([ROW] * 2, [Sampler()], ValueError, "BAD_TENSOR_SHAPE", "2 rows, expected one row for"),
        (ROW, [Sampler()], ValueError, "BAD_TENSOR_SHAPE", "no batch axis"),
        ([ROW] * 2, [Sampler()] * 2, ValueError, "BAD_PARAM", "row 0 is in the batch again"),
        ([ROW], ["sampler"], TypeError, "BAD_PARAM", "a Sampler of one sequence"),
        ([ROW], [{}], TypeError, "BAD_PARAM", "sampler 0 is {}"),
        ([ROW], Sampler(), TypeError, "BAD_PARAM", "expected a list of Samplers"),
    ],
)
def test_a_bad_batch(logits, samplers, kind, status, words):
    with raises(kind, status, words):
        sample_batch(logits, samplers)


def test_threads_whose_batches_share_requests_take_each_step_once():
    samplers = [Sampler(seed=seed, frequency_penalty=1.0) for seed in range(4)]
    twins, logits = [sampler.copy() for sampler in samplers], np.zeros((4, 5000), np.float32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: sample_batch(logits, samplers[:: (-1) ** n]), range(200)))
    for _ in range(200):
        sample_batch(logits, twins)
    assert [sampler.history for sampler in samplers] == [twin.history for twin in twins]


class TestSampler:
    def test_settings_are_checked_when_it_is_made(self):
        with raises(ValueError, "BAD_PARAM", "Sampler: top_p is 2, expected"):
            Sampler(top_p=2)
        with raises(ValueError, "BAD_PARAM", "Sampler: row 1: mirostat is 3"):
            Sampler(mirostat=[1, 3])
        with raises(ValueError, "BAD_PARAM", "top_k has 3 rows, expected one value or 2"):
            Sampler(seed=[1, 2], top_k=[1, 2, 3])

    def test_with_a_status_a_bad_setting_fails_its_row_at_each_step(self):
        sampler = Sampler(temperature=[0, -1], status=True)
        assert sampler.sample([ROW] * 2).status.tolist() == [Status.SUCCESS, Status.BAD_PARAM]
        assert (sampler.step, sampler.history) == (1, [[ROW.argmax()], []])

    def test_a_stored_sampler_with_a_bad_setting_opens(self):
        sampler = Sampler.__new__(Sampler)
        sampler.__setstate__({"format": 1, "settings": {"top_p": 2, "step": 4, "history": [1]}})
        with raises(ValueError, "BAD_PARAM", "top_p is 2"):
            sampler.sample(ROW)
        assert sampler.sample(ROW, top_p=0).tokens == ROW.argmax() and sampler.step == 5

    def test_extend_takes_a_verdict_of_one_sequence_or_of_a_batch(self):
        verdict = infiniop.verify_draft([[[1, 0], [0, 1], [1, 0]]] * 2, [[0, 0], [1, 0]])
        one, batch = Sampler(), Sampler(history=[1])
        one.extend(verdict.tokens[0])
        batch.extend(verdict.tokens)
        assert (one.step, one.history) == (2, [0, 1])
        assert (batch.step, batch.history) == ([2, 1], [[1, 0, 1], [1, 0]])
        batch.extend([1])
        twin = pickle.loads(pickle.dumps(batch))
        assert (twin.step, twin.history) == ([3, 2], [[1, 0, 1, 1], [1, 0, 1]])
        for tokens in [1, -2], [[1]] * 3, 1, [0.5]:
            with pytest.raises(infiniop.Error):
                batch.extend(tokens)
        assert batch.step == [3, 2]

    def test_a_copy_goes_its_own_way(self):
        sampler = Sampler(seed=1, mirostat=2)
        sampler.sample(ROW)
        twin = sampler.copy()
        twin.accept(5)
        assert (len(sampler.history), twin.history[1:], twin.state) == (1, [5], sampler.state)

    def test_a_first_batch_that_fails_leaves_it_one_sequence(self):
        sampler = Sampler(history=[1])
        with raises(ValueError, "BAD_PARAM", "row 1 of logits holds a NaN") as caught:
            sampler.sample([[9, -99], [np.nan, 0]])
        assert caught.value.tokens.tolist() == [0, -1]
        assert (sampler.step, sampler.history) == (0, [1])

    def test_every_form_of_a_step_s_mask_gives_its_token(self):
        sampler, allowed = Sampler(temperature=0), np.arange(100) == 40
        words = pack_mask(allowed)
        sampler.sample(ROW)  # so that the fast path has its descriptor
        forms = words, words[None], words.tobytes(), words.tobytes()[:6], allowed, words.tolist()
        strided = np.repeat(words, 2)[::2], np.asfortranarray([words, ~words]), words.astype(">i4")
        assert {sampler.sample(ROW, mask=mask).tokens for mask in (*forms, *strided)} == {40}


class TestFromC:
    @pytest.fixture
    def step(self):
        """Draws for two greedy requests, with some arguments changed."""
        call, operator = (
            Call(CPUS[-1]),
            Operator("SampleBatch", CPUS[-1].handle(), tensor((100,), "F32")),
        )
        params = call.params("Sample", [method_members({"temperature": 0})])
        made = lambda out: lib.infiniopCreateRequest(out, params)  # noqa: E731
        self.requests = [
            create("infiniopRequest_t", made, lib.infiniopDestroyRequest) for _ in "ab"
        ]
        self.tokens, self.logits = np.full(2, 85), np.stack([ROW, ROW[::-1]])
        self.workspace = np.empty(operator.workspace_size, np.uint8)

        def step(options=None, **changes):
            arguments = {
                "tokens": ffi.from_buffer("int64_t[]", self.tokens),
                "logits": address(self.logits),
                "row_stride": 100,
                "requests": self.requests,
                "count": 2,
            }
            size = {"size": ffi.sizeof("infiniopSampleBatchOptions_t")}
            struct = ffi.new("infiniopSampleBatchOptions_t *", size | (options or {}))
            workspace = address(self.workspace), len(self.workspace)
            operator(*workspace, *(arguments | changes).values(), struct)

        return step

    def steps(self):
        params = ffi.new("infiniopSampleParams_t *")
        for request in self.requests:
            check(lib.infiniopGetRequestParams(request, params, ffi.sizeof(params[0])))
            yield params.step

    def test_a_refused_call_writes_nothing_and_takes_no_step(self, step):
        def at(kind, array, offset=0):
            return ffi.cast(f"{kind} *", address(array) + offset)

        spare, words = np.zeros(400), ffi.new("size_t[]", [4, 4])
        for status, message, arguments in [
            ("NULL_POINTER", "tokens is NULL", {"tokens": ffi.NULL}),
            ("NULL_POINTER", "requests is NULL", {"requests": ffi.NULL}),
            ("BAD_PARAM", "count is 2147483648", {"count": 2**31}),
            ("BAD_TENSOR_STRIDES", "row_stride is", {"row_stride": 2**62}),
            ("BAD_PARAM", "overlaps tokens", {"tokens": at("int64_t", self.logits, 792)}),
            ("BAD_PARAM", "params has size 8", {"options": {"size": 8}}),
            ("BAD_PARAM", "aligned", {"options": {"rank": at("int64_t", spare, 4)}}),
            (
                "BAD_PARAM",
                "overlaps tokens",
                {"options": {"status": at("int32_t", self.tokens, 12)}},
            ),
            ("BAD_PARAM", "the workspace", {"options": {"probs": at("float", self.workspace)}}),
            ("NULL_POINTER", "both or neither", {"options": {"top_tokens": at("int64_t", spare)}}),
        ]:
            with refused(status, message):
                step(**arguments)
        masks = ffi.new("int32_t *[]", [ffi.NULL, at("int32_t", spare)])
        with refused("NULL_POINTER", "mask_words is NULL"):
            step({"masks": masks})
        with refused("BAD_PARAM", "mask at"):
            step({"masks": masks, "mask_words": words, "logprobs": at("float", spare)})
        assert (self.tokens.tolist(), list(self.steps())) == ([85, 85], [0, 0])
        step()
        assert (self.tokens.tolist(), list(self.steps())) == (
            self.logits.argmax(1).tolist(),
            [1, 1],
        )

    def test_without_a_status_a_failed_row_holds_every_request_back(self, step):
        self.logits[1, 5] = np.nan
        with refused("BAD_PARAM", "sample_batch: row 1 of logits holds a NaN"):
            step()
        assert (self.tokens.tolist(), list(self.steps())) == ([ROW.argmax(), -1], [0, 0])


def test_a_request_whose_settings_are_for_several_rows_fails_alone():
    found = sample_batch([ROW, ROW], [Sampler(bad_words=[[1, 2], []]), Sampler(temperature=0)])
    assert found.tokens.tolist() == [-1, np.argmax(ROW)] and found.errors[1] is None
    assert "sampler 0 has settings or tokens for 2 rows" in found.errors[0].message
