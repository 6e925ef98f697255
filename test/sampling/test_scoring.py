"""`score`, `beam_step`, and the outputs for reinforcement learning."""

import numpy as np
import pytest

import infiniop
from harness import FLOATS, LAYOUTS, raises, refused
from infiniop import beam_step, sample, score
from reference import methods
from reference.sample import ids_in
from sampling.method_settings import method_members
from sampling.rows import make_row
from sampling.sample_calls import Call
from sampling.test_methods import EXAMPLE

INF, NAN = np.inf, np.nan


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True).astype(np.float64)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def test_the_example_of_a_nucleus():
    assert score(EXAMPLE, 1, top_p=0.7) == pytest.approx(-1.1632, abs=6e-5)
    assert score(EXAMPLE, 1, top_p=0.7, logprobs="raw") == pytest.approx(-1.3863, abs=6e-5)
    np.testing.assert_equal(score(EXAMPLE, [3, -1], top_p=0.7), [-INF, NAN])
    result = sample(EXAMPLE, top_p=0.7, uniform=0.6, kept=True, entropy=True, rank=True)
    assert vars(result).keys() == {"tokens", "kept", "entropy", "rank"}
    assert (result.kept.tolist(), result.rank) == ([7], 2)
    assert result.entropy == pytest.approx(1.5255, abs=6e-5)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_raw_outputs_are_of_the_logits_as_they_were_given(cpu, dtype):
    row, handle = make_row("normal", 30_011, dtype), infiniop.Handle(isa=cpu.isa)
    logprobs, ranking = log_softmax(row), np.argsort(-row.astype(float), kind="stable").tolist()
    settings = {"temperature": 3.0, "bias": {5: 4.0}, "logprobs": "raw", "handle": handle}
    for seed in range(8):
        result = sample(row, seed=seed, entropy=True, rank=True, **settings)
        assert result.rank == ranking.index(result.tokens) + 1
        assert result.entropy == pytest.approx(methods.entropy_of(np.exp(logprobs)), abs=4e-6)
        assert result.logprobs == score(row, result.tokens, **settings)
    found = score(row, np.arange(len(row)), **settings)
    np.testing.assert_allclose(found, logprobs, rtol=2**-23, atol=2e-6)


def test_a_trainer_that_is_fed_the_kept_set_normalizes_as_the_rollout_did(rng):
    logits = rng.normal(0, 3, (2, 5, 1000)).astype(np.float32)
    filters = {"top_p": 0.9, "typical_p": 0.8, "xtc_probability": 0.5, "seed": [1, 2]}
    rollout = sample(logits, temperature=0.7, logprobs="processed", kept=True, **filters)
    again = score(logits, rollout.tokens, temperature=0.7, mask=rollout.kept)
    np.testing.assert_array_equal(again, rollout.logprobs)
    assert 1 < len(ids_in(rollout.kept[1, 4])) < 200


def test_padding_and_what_score_refuses():
    assert score([0, 0, 9], [0, 2], vocab_size=2).tolist() == [np.float32(-np.log(2)), -INF]
    assert score(np.zeros((3, 4)), np.zeros((3, 0), int)).shape == (3, 0)
    for tokens, status, words in [
        ([0, 3], "BAD_PARAM", "score: tokens holds 3 in row 1, expected -1 or ids from 0 to 2"),
        ([-100, 0], "BAD_PARAM", "tokens holds -100 in row 0"),
        ([0] * 3, "BAD_TENSOR_SHAPE", "tokens has shape [3], expected [2]"),
    ]:
        with raises(ValueError, status, words):
            score(np.zeros((2, 3)), tokens)
    with raises(ValueError, "BAD_PARAM", "score: row 1 of logits holds a NaN"):
        score([[0, 0], [0, NAN]], [0, 0])
    with raises(TypeError, "BAD_PARAM", "is 'probs', expected a setting"):
        score([0], 0, probs=True)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_score_with_a_status_and_strided_tensors(cpu, layout):
    logits = np.float32([[0, 0, -INF], [NAN, 0, 0], [0, 0, 0], [0, 0, 0]])
    tokens = np.int16([[1, 0, 3, 0], [2, 0, 0, 0]]).T
    logprobs, status = np.zeros((4, 4), np.float32)[::-1, ::2], np.zeros(8, np.int32)[::2]
    call = Call(cpu, layout=layout)
    params = call.params("Sample", [method_members({"top_p": p}) for p in (1, 1, 1, 2)])
    call.run("Score", [logprobs, status], [logits, tokens], params)
    np.testing.assert_allclose(logprobs, [[-np.log(2), -INF], *[[NAN] * 2] * 3])
    assert status.tolist() == [0, *[infiniop.Status.BAD_PARAM] * 3]


class TestBeamStep:
    def test_the_example(self):
        logits = [EXAMPLE, np.log([0.7, 0.2, 0.04, 0.03, 0.02, 0.01])]
        best = beam_step(logits, [-0.5, -1])
        np.testing.assert_allclose(best.scores, [-1.3567, -1.4163, -1.8863, -2.3971], atol=6e-5)
        assert (best.beams.tolist(), best.tokens.tolist()) == ([1, 0, 0, 0], [0, 0, 1, 2])

    def test_ties_dead_beams_and_too_few_candidates(self):
        logits = [[0, 0, -INF], [NAN] * 3, [5, -INF, 5], [-INF] * 3]
        scores, beams, tokens = beam_step(logits, [0, -INF, 0, 0], 5)
        assert (beams.tolist(), tokens.tolist()) == ([0, 0, 2, 2, -1], [0, 1, 0, 2, -1])
        assert scores.tolist() == [np.float32(-np.log(2))] * 4 + [-INF]
        assert beam_step(np.zeros((2, 0, 3)), np.zeros((2, 0)), 1).tokens.tolist() == [[-1]] * 2
        assert beam_step([[0, 1]], [0], 0).tokens.size == 0

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_against_the_reference(self, cpu, dtype, rng):
        shapes = [(1, 7, 9), (4, 5000, 8), (3, 300, 700), (8, 40, 16), (2, 20_000, 3)]
        for (width, size, count), layout in zip(shapes, LAYOUTS, strict=True):
            logits = rng.normal(0, 3, (2, width, size)).astype(dtype)
            beam_scores = np.float32(-rng.random((2, width)) * 3)
            beam_scores[0, 1:] = -1e9  # as transformers starts
            outputs = [np.zeros((count, 2), kind).T for kind in "fbi"]
            cpu.run("BeamStep", outputs, [logits, beam_scores], layout=layout, threads=2)
            for search, (scores, beams, tokens) in enumerate(zip(*outputs, strict=True)):
                expected = methods.beam_step(logits[search], beam_scores[search], count)
                expected += [(-INF, -1, -1)] * (count - len(expected))
                np.testing.assert_allclose(scores, [e[0] for e in expected], 2**-23, 3e-6)
                live = scores > -1e8  # F64 cannot tell the others apart
                pairs = np.column_stack([beams, tokens])
                assert pairs[live].tolist() == np.array(expected)[live, 1:].tolist()

    def test_a_nan_fails_its_own_search(self, cpu):
        outputs = [np.zeros((2, 1), kind) for kind in "fii"]
        with refused("BAD_PARAM", "beam_step: row 0 of logits holds a NaN"):
            cpu.run(
                "BeamStep", outputs, [np.float32([[[NAN, 0]], [[0, 1]]]), np.zeros((2, 1), "f")]
            )
        assert outputs[2].tolist() == [[-1], [1]]

    @pytest.mark.parametrize(
        ("arguments", "kind", "status", "words"),
        [
            (([[0]], [NAN]), ValueError, "BAD_PARAM", "beam_scores holds nan in row 0"),
            (([[0]], [INF]), ValueError, "BAD_PARAM", "expected a finite value or -inf"),
            (([[0]], [0, 0]), ValueError, "BAD_TENSOR_SHAPE", "beam_scores has shape [2]"),
            (([0], 0), ValueError, "BAD_TENSOR_SHAPE", "logits has shape [1]"),
            (([[0]], [0], -1), ValueError, "BAD_PARAM", "k is -1"),
            (([[0]], [1j]), TypeError, "BAD_PARAM", "expected numbers"),
        ],
    )
    def test_refusals(self, arguments, kind, status, words):
        with raises(kind, status, words):
            beam_step(*arguments)
