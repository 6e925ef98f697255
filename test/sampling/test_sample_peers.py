"""Sample beside torch, transformers and llguidance."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import infiniop
from infiniop._cli.logits_file import shipped
from sampling.test_sample_python import BATCH, SETTINGS, check_both_paths_agree

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("sample_peers")]


@pytest.fixture(scope="module")
def transformers():
    import transformers

    return transformers


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p", "penalty"),
    [
        (1.0, 0, 1.0, 0.0, 1.0),
        (0.8, 50, 0.9, 0.0, 1.0),
        (1.5, 0, 0.95, 0.0, 1.0),
        (1.0, 0, 1.0, 0.05, 1.25),
        (2.0, 1000, 0.8, 0.01, 1.5),
    ],
)
def test_the_distribution_is_that_of_transformers(
    torch, transformers, temperature, top_k, top_p, min_p, penalty
):
    logits = shipped().rows
    seen = np.argsort(-logits)[:, [0, 2, 2, 30, -1]]
    bias = {int(seen[0, 1]): 2.5, int(seen[1, 0]): -np.inf}
    processors = [
        transformers.SequenceBiasLogitsProcessor({(token,): x for token, x in bias.items()}),
        transformers.RepetitionPenaltyLogitsProcessor(penalty),
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k or logits.shape[1]),
        transformers.TopPLogitsWarper(top_p),
        transformers.MinPLogitsWarper(min_p),
    ]
    scores = torch.tensor(logits, dtype=torch.float64)
    theirs = transformers.LogitsProcessorList(processors)(torch.tensor(seen), scores).softmax(-1)
    ours = infiniop.sample(
        logits, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p, bias=bias,
        repetition_penalty=penalty, prompt=seen[:, :2], history=seen[:, 2:], probs=True,
    )  # fmt: skip
    # Which of two equal tokens at the cut survives is the only freedom, and sorting removes it.
    np.testing.assert_allclose(np.sort(ours.probs), np.sort(theirs), rtol=1e-5, atol=2.0**-99)
    both = (ours.probs > 0) & (theirs.numpy() > 0)
    np.testing.assert_allclose(ours.probs[both], theirs.numpy()[both], rtol=1e-5)
    assert np.count_nonzero((ours.probs > 0) & ~both) <= 1


def test_masks_from_llguidance_hold_a_decoding_loop_to_its_grammar():
    import llguidance
    import llguidance.numpy

    pattern, pieces = r'\{"n": [0-9]{2,6}, "ok": (true|false)\}', shipped().vocabulary
    words = sorted({piece.encode() for piece in pieces if len(piece) > 1 and piece.isascii()})
    tokens = [*(bytes([byte]) for byte in range(256)), *words[:40_001], b"<end>"]

    class Bytes(SimpleNamespace):
        def __call__(self, text):
            return list(text)

    end = len(tokens) - 1
    wrapper = llguidance.TokenizerWrapper(Bytes(tokens=tokens, eos_token_id=end, bos_token_id=None))
    tokenizer, logits = llguidance.LLTokenizer(wrapper), shipped().rows  # padded, as models' are
    grammar = llguidance.LLMatcher.grammar_from_regex(pattern)
    matchers = [llguidance.LLMatcher(tokenizer, grammar) for _ in logits]
    mask = llguidance.numpy.allocate_token_bitmask(len(logits), len(tokens))
    sampler = infiniop.Sampler(seed=[1, 2, 3, 4], temperature=3, probs=True)
    while not all(row[-1:] == [end] for row in sampler.history or [[]]):
        for row, matcher in enumerate(matchers):
            llguidance.numpy.fill_next_token_bitmask(matcher, mask, row)
        result = sampler.sample(logits, mask=mask)
        theirs = logits[:, : len(tokens)].copy()
        llguidance.numpy.apply_token_bitmask_inplace(theirs, mask)
        assert np.array_equal(np.argwhere(result.probs), np.argwhere(theirs > -np.inf))
        for matcher, token in zip(matchers, result.tokens.tolist(), strict=True):
            assert matcher.is_stopped() or matcher.consume_token(token)
    for row in sampler.history:
        assert re.fullmatch(pattern, b"".join(tokens[t] for t in row if t != end).decode())


@pytest.mark.parametrize("name", SETTINGS)
def test_odd_tensors_get_one_answer_or_an_error(torch, name):
    values = [torch.ones(shape) for shape in [(), (1,), (2,), (2, 2)]]
    values += [value.int() for value in values]
    values += [value.to("meta") for value in values]
    values += [torch.ones(2).bfloat16(), torch.ones(2).to_sparse(), [torch.tensor(1)] * 2]
    values += [torch.ones(shape, requires_grad=True) * 1 for shape in [(), (2,)]]
    check_both_paths_agree(name, [*values, [values[8]] * 2, [values[12]] * 2, [values[-2]] * 2])


def test_tensors_with_gradients_or_no_memory_as_batch_parameters(torch):
    expected = infiniop.random_sample(BATCH, 0.9, temperature=2).tolist()
    twos, meta = torch.full((2,), 2.0, requires_grad=True), torch.ones(2, device="meta")
    for value in (twos, twos[0], list(twos)):
        assert infiniop.random_sample(BATCH, 0.9, temperature=value).tolist() == expected
        assert infiniop.sample(BATCH, uniform=0.9, temperature=value).tokens.tolist() == expected
    for value in (meta, meta[0], list(meta)):
        with pytest.raises(infiniop.Error, match="is on the device meta"):
            infiniop.random_sample(BATCH, 0.9, temperature=value)
        with pytest.raises(infiniop.Error, match="is on the device meta"):
            infiniop.sample(BATCH, temperature=value)
