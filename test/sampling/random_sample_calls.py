"""RandomSample on a target, for the test_random_sample_* modules."""

import numpy as np

from harness import CARDS, FLOATS
from reference.sample import Ranks

UNWRITTEN = 0x55


def sample(target, logits, draw, result=None, **options):
    result = np.full((), UNWRITTEN) if result is None else result
    target.run("RandomSample", [result], [logits], *draw, **options)
    return int(result)


def sample_batch(target, logits, draws, result=None, **options):
    """One row of logits serves all the draws, by a row stride of 0."""
    result = np.full(len(draws), UNWRITTEN) if result is None else result
    logits = np.broadcast_to(logits, (len(draws), logits.shape[-1]))
    columns = [[draw[field] for draw in draws] for field in range(4)]
    target.run("RandomSampleBatch", [result], [logits], *columns, len(draws), **options)
    return result.tolist()


def check_draws(target, row, draws, tolerance=None, **options):
    """Compares each draw from one row with the reference."""
    tolerance = target.sampling_tolerance if tolerance is None else tolerance
    ranks = Ranks(row)
    for draw, token in zip(draws, sample_batch(target, row, draws, **options), strict=True):
        assert token in ranks.acceptable(draw.request(), tolerance), f"{draw} on {len(row)} logits"


def deal(target, dtype, draws):
    """A target's part of a long list: all of it, unless it is one of the simulator's cards.

    Those are slow, and run the same kernel, so they take the draws in turn. The next dtype starts
    one card on, so that each draw still meets each card and each dtype.
    """
    if target.card is None:
        return draws
    turn = CARDS.index(target.card) + FLOATS.index(dtype)
    return draws[turn % len(CARDS) :: len(CARDS)]
