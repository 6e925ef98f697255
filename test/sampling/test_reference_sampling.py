"""The reference accepts the right tokens and no others."""

import itertools
import math

import numpy as np
import pytest

from reference.sample import Draw, Ranks

WEIGHTS = [0.15, 0.5, 0.1, 0.25]


def literal_rule(logits, u, p, k, t):
    """The definition, a step a line."""
    ranked = sorted(range(len(logits)), key=lambda token: (-logits[token], token))
    mass = list(itertools.accumulate(math.exp((logits[i] - max(logits)) / t) for i in ranked))
    kept = next((n for n in range(1, k) if mass[n - 1] >= p * mass[-1]), k)
    return next(ranked[n] for n in range(kept) if mass[n] > u * mass[kept - 1])


@pytest.mark.parametrize(
    ("logits", "draw", "tokens"),
    [
        (np.log(WEIGHTS), Draw(0.6), [3]),
        (np.log(WEIGHTS), Draw(0.5 - 3e-6), [1]),
        (np.log(WEIGHTS), Draw(0.5 + 1e-6), [1, 3]),
        (np.log(WEIGHTS), Draw(0.5 + 3e-6), [3]),
        (np.log(WEIGHTS), Draw(0.99, p=0.75 - 3e-6), [3]),
        (np.log(WEIGHTS), Draw(0.99, p=0.75 - 1e-6), [3, 0]),
        (np.log(WEIGHTS), Draw(0.99, p=0.75 + 3e-6), [0]),
        (np.log(WEIGHTS), Draw(0.7, p=0.6), [3]),  # the crossing token is kept whole
        (np.log(WEIGHTS), Draw(0.99, p=0.6, k=2), [3]),  # p is a share of the whole row
        ([-0.0, 0.0], Draw(0), [0]),
        ([0, -np.inf, -1000], Draw(1), [0]),
        ([np.inf, 9, np.inf], Draw(1), [2]),
    ],
)
def test_every_other_token_is_rejected(logits, draw, tokens):
    assert Ranks(logits).acceptable(draw.request()).tolist() == tokens


@pytest.mark.parametrize("seed", range(10))
def test_the_acceptable_tokens_are_those_of_a_search(seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1, 30).round(1).tolist()
    u, p = np.float32(rng.uniform(0.2, 0.8, 2)).tolist()
    k, t = int(rng.integers(2, 31)), 1.5
    nudges = np.linspace(-0.1, 0.1, 25)
    found = {literal_rule(logits, u + du, p + dp, k, t) for du in nudges for dp in nudges}
    assert set(Ranks(logits).acceptable(Draw(u, p, k, t).request(), 0.1)) == found


def test_probabilities():
    ranks = Ranks(np.log(WEIGHTS))
    chances = ranks.probs(ranks.count_kept(Draw(0, p=0.7, t=2).request()), 2)
    assert chances == pytest.approx([0.2429, 0.4435, 0, 0.3136], abs=5e-5)
