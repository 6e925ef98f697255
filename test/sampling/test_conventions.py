"""Arguments as real servers have them."""

import json

import numpy as np
import pytest

import infiniop
from harness import raises
from infiniop import Sampler, Status, sample, verify_draft
from reference.sample import ids_in, pack_mask

GREEDY = {"temperature": 0}


def test_a_mask_for_a_tokenizer_with_more_tokens_than_the_logits():
    assert (
        sample(np.zeros(32), mask=[4, 0]).tokens == sample(np.zeros(32), mask=[4, -1]).tokens == 2
    )


@pytest.mark.parametrize("mask", [np.ones(1000, np.int32), bytes([200]) * 1000], ids=type)
def test_an_entry_for_each_token_is_not_taken_for_a_bitmask(mask):
    with raises(ValueError, "BAD_TENSOR_SHAPE", "expected 1 to 48 for 1000 logits"):
        sample(np.zeros(1000), mask=mask)


def test_masks_as_bytes_as_bools_and_for_a_larger_batch():
    logits, allowed = np.zeros((2, 70)), np.eye(70, dtype=bool)[[9, 69, 0]]
    words = np.stack(list(map(pack_mask, allowed)))
    as_bytes = [words[0].tobytes(), bytearray(words[1].tobytes()[:9])]
    for mask in words, allowed, allowed[:2].tolist(), as_bytes, [allowed[0, :10], words[1]]:
        assert sample(logits, mask=mask).tokens.tolist() == [9, 69]
    assert sample(logits, mask=as_bytes[0]).tokens.tolist() == [9, 9]


@pytest.mark.parametrize("penalty", [1, 9])
def test_a_prompt_with_an_image_s_id_and_a_history_with_placeholders(penalty):
    settings = {"prompt": [2**31 - 1, 7, 1], "repetition_penalty": penalty} | GREEDY
    assert sample([1, 2], **settings).tokens == Sampler(**settings).sample([1, 2]).tokens
    assert sample([1, 2], **settings).tokens == (penalty == 1)
    result = sample([[0, 1]] * 2, history=[[1], [1, -1]], presence_penalty=[5, 0], **GREEDY)
    assert result.tokens.tolist() == [0, 1]


def test_settings_from_json():
    request = json.loads('{"bias": {"3": 9}, "top_k": 1.0, "seed": 7.0, "bad_words": [[1], 2]}')
    assert sample(np.arange(5.0), **request).tokens == 3
    result = sample(
        [np.arange(5.0)] * 3, top_k=[1.0, 1.5, 1], bias=[None, None, {"x": 1}], status=True
    )
    assert result.tokens.tolist() == [4, -1, -1]


def test_any_leading_axes(rng):
    logits = rng.normal(0, 3, (3, 8, 2, 50))[:, ::2]
    seeds, temperatures = np.arange(24).reshape(3, 4, 2), np.array([0.5, 1, 2])
    outputs = {"top_logprobs": 2, "probs": True, "kept": True, "rank": True, "status": True}
    histories = [[1], [2, 2], []]
    flat = sample(
        logits.reshape(24, 50), seed=seeds.ravel(), temperature=temperatures.repeat(8),
        history=[h for h in histories for _ in range(8)], presence_penalty=9, **outputs,
    )  # fmt: skip
    for shape in (3,), (3, 1), (3, 1, 1), (3, 1, 1, 1):
        found = sample(
            logits, seed=seeds, temperature=temperatures.reshape(shape), history=histories,
            presence_penalty=9, **outputs,
        )  # fmt: skip
        for name, rows in vars(flat).items():
            np.testing.assert_equal(getattr(found, name), rows.reshape(3, 4, 2, *rows.shape[1:]))
    for _ in range(2):  # the second time by the fast path
        assert np.array_equal(sample(logits, **GREEDY).tokens, logits.argmax(-1))
    assert sample(logits[:, 0, 0], temperature=np.zeros((3, 1))).tokens.shape == (3,)
    with raises(ValueError, "BAD_PARAM", "seed has 3 rows, expected one value or 4"):
        sample(logits, seed=np.zeros((3, 3), int))


def test_columns_of_orders_and_of_sequences():
    logits = np.log([[0.5, 0.25, 0.15, 0.1]] * 2)

    def kept(**settings):
        return list(map(ids_in, sample(logits, kept=True, **settings).kept))

    cuts = {"top_k": 2, "top_p": 0.6}
    assert kept(order=[["top_p", "top_k"], "vllm"], **cuts) == [[0, 1], [0]]
    assert kept(order=["top_p", "top_k"], **cuts) == [[0, 1]] * 2
    pasted = "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature;adaptive_p"
    assert kept(order=[pasted, "top_p, top_k"], **cuts) == [[0], [0, 1]]
    assert kept(bad_words=[[0], [1]]) == [[2, 3]] * 2
    assert kept(bad_words=[[[0]], [[1], 2]]) == [[1, 2, 3], [0, 3]]
    assert kept(bad_words=[[], [0]]) == kept(bad_words=[None, [0]]) == [[0, 1, 2, 3], [1, 2, 3]]
    assert kept(allowed_tokens=[{0}, {1, 2}]) == [[0], [1, 2]]


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"dry_breakers": ["\n"]}, TypeError, "expected token ids, from the model's tokenizer"),
        ({"bad_words": [[1, -1]]}, ValueError, "bad_words holds -1"),
        ({"order": "top_k;mirostat"}, ValueError, "a step is 'mirostat', expected one of"),
        ({"allowed_tokens": []}, ValueError, "allowed_tokens is empty"),
        ({"keep_ties": "top_p"}, ValueError, "keep_ties is 'top_p'"),
    ],
)
def test_what_cannot_be_understood_is_named(settings, kind, words):
    with raises(kind, "BAD_PARAM", words):
        sample([0, 1], **settings)


class TestVerifyDraft:
    def test_vocabularies_that_are_padded_differently(self, rng):
        for size, draft_size in (4, 3), (3, 4), (700, 515), (515, 700):
            target, draft = rng.random((64, 3, size)), rng.random((64, 2, draft_size))
            drafted, widest = rng.integers(draft_size, size=(64, 2)), max(size, draft_size)
            padded = [
                np.pad(p, [(0, 0), (0, 0), (0, widest - p.shape[-1])]) for p in (target, draft)
            ]
            found = verify_draft(target, drafted, draft, seed=range(64))
            np.testing.assert_equal(
                found, verify_draft(padded[0], drafted, padded[1], seed=range(64))
            )

    def test_a_draft_ends_at_its_first_placeholder(self):
        target = np.full((2, 2, 3), 1 / 3)
        found = verify_draft(target, [[1], [-1]], seed=5)
        np.testing.assert_equal(found, verify_draft(target, [[1], [0]], lengths=[1, 0], seed=5))

    def test_with_a_status_a_bad_row_fails_alone(self):
        target = np.tile(np.float32([0, 1]), (5, 2, 1))
        target[1, 0, 1] = np.nan
        settings = {"lengths": [1, 1, 1, 9, 1], "uniform": [[0, 0]] * 4 + [[2, 0]]}
        tokens, accepted = verdict = verify_draft(
            target, [[1], [1], [7], [1], [1]], status=True, **settings
        )
        assert (tokens.tolist(), accepted.tolist()) == ([[1, 1]] + [[-1, -1]] * 4, [1] + [-1] * 4)
        assert verdict.status.tolist() == [Status.SUCCESS] + [Status.BAD_PARAM] * 4
        assert verify_draft(target[0], [1]).status is None
        assert infiniop.verify_draft(target[0], [1], status=True).status == Status.SUCCESS
