"""RandomSample against the float64 reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import LAYOUTS
from reference.sample import Draw, Ranks
from sampling import strategies
from sampling.random_sample_calls import check_draws, deal, sample, sample_batch
from sampling.requests import spread_of_draws
from sampling.rows import SHAPES, make_row


@given(data=st.data(), layout=strategies.layouts)
def test_parameters_at_their_edges(target, dtype, data, layout):
    row = data.draw(strategies.rows(dtype))
    draws = data.draw(st.lists(strategies.draws(len(row)), min_size=1, max_size=8))
    check_draws(target, row, draws, layout=layout)


@pytest.mark.parametrize("shape", SHAPES)
def test_large_rows(target, dtype, shape):
    for seed, (length, count) in enumerate([(700, 100), (4096, 100), (20_011, 100), (151_936, 30)]):
        row = make_row(shape, length, dtype, seed)
        draws = deal(target, dtype, spread_of_draws(row, count, seed))
        check_draws(target, row, draws, layout=LAYOUTS[seed])


@pytest.mark.parametrize("shape", ["normal", "tied", "shifted", "spike", "heavy_tailed"])
def test_u_and_p_just_off_a_boundary(target, dtype, shape):
    """Random parameters seldom come near enough to a boundary to expose an inaccurate sum."""
    row = make_row(shape, 50_021, dtype)
    ranks, margin, draws = Ranks(row), 1.1 * target.sampling_tolerance, []
    for k, t in itertools.product([0, 40, 3000], [0.7, 1.0, 3.0]):
        whole = np.cumsum(ranks.probs(None, t)[ranks.tokens])
        kept = np.cumsum(ranks.probs(k or None, t)[ranks.tokens])
        for rank, side in itertools.product([0, 3, 30, 300, 2500], [-margin, margin]):
            draws.append(Draw(np.clip(kept[rank] + side, 0, 1), 1, k, t))
            draws.append(Draw(1, np.clip(whole[rank] + side, 0, 1), k, t))
    check_draws(target, row, deal(target, dtype, draws))


def test_every_tail_length_at_both_page_edges(target, dtype):
    for length in [*range(1, 71), *range(250, 263), 1023, 1025]:
        row = make_row("normal", length, dtype)
        for layout in LAYOUTS[:2]:
            check_draws(target, row, [Draw(0), *spread_of_draws(row, 8, length)], layout=layout)


@pytest.mark.parametrize("length", [3, 64, 1000, 4096, 100_000])
@pytest.mark.parametrize("others", [None, -np.inf], ids=["all", "among_masked"])
def test_equal_logits_leave_no_tolerance(target, dtype, length, others):
    row = np.full(length, -2.5, dtype)
    if others is not None:
        row = np.stack([row, np.full(length, others, dtype)], axis=1).ravel()
    edges = np.float32([1 / 8, 1 / 3, 1 / 2, 3 / 4, 1 - 1 / length])
    near = np.concatenate([np.nextafter(edges, np.float32(side)) for side in (0, 1)])
    fractions = [*edges.tolist(), *near.tolist(), 1.0]
    draws = [
        Draw(u, p, k, 0.7)
        for x in fractions
        for u, p in [(x, 1), (1, x), (x, x)]
        for k in (0, 48, length // 2)
    ]
    check_draws(target, row, deal(target, dtype, draws), tolerance=0)


@pytest.mark.parametrize("shape", ["normal", "spike"])
def test_a_vocabulary_of_millions(target, shape):
    row = make_row(shape, 2_600_003)
    draws = [Draw(0), Draw(0.7), Draw(0.9, 0.95), Draw(0.9, 0.9, 50), Draw(0.6, 1, 10**6)]
    check_draws(target, row, draws)


def test_a_token_depends_only_on_its_row_and_parameters(target, dtype):
    # The rows are long, so that a change in a sum's last bit can change the token.
    logits = np.stack([make_row(shape, 30_001, dtype) for shape in SHAPES] * 2)
    draws = spread_of_draws(logits[0], len(logits))
    alone = [sample(target, row, draw) for row, draw in zip(logits, draws, strict=True)]
    for threads, layout in zip([1, 2, 3, 8, 64], LAYOUTS, strict=True):
        assert sample_batch(target, logits, draws, threads=threads, layout=layout) == alone
    assert sample_batch(target, logits[::-1], draws[::-1], threads=2) == alone[::-1]
    assert sample_batch(target, logits[1::3], draws[1::3], threads=2) == alone[1::3]


def test_a_token_on_a_boundary_ignores_threads_and_alignment(target, dtype):
    """Within the tolerance either neighbour is right, but it must be the same one each time."""
    row = make_row("normal", 70_001, dtype)
    edges = np.exp(Ranks(row).logprobs(None, 1)).cumsum()[:3000:100].tolist()
    draws = deal(target, dtype, [Draw(edge) for edge in edges] + [Draw(1, edge) for edge in edges])
    tokens = sample_batch(target, row, draws)
    for layout in LAYOUTS[1:]:
        assert sample_batch(target, row, draws, threads=3, layout=layout) == tokens
    assert [sample(target, row, draw, threads=4) for draw in draws[::6]] == tokens[::6]


def chi_square_score(counts, chances):
    """Pearson's statistic as a standard normal score, by the Wilson-Hilferty cube root."""
    expected = chances[chances > 0] * counts.sum()
    freedom = len(expected) - 1
    statistic = ((counts[chances > 0] - expected) ** 2 / expected).sum()
    variance = 2 / (9 * freedom)
    return (np.cbrt(statistic / freedom) - 1 + variance) / np.sqrt(variance)


@pytest.mark.parametrize(("p", "k", "t"), [(1, 0, 4), (0.8, 0, 1.5), (1, 20, 1), (0.9, 50, 0.8)])
def test_tokens_follow_the_distribution(target, p, k, t):
    row = make_row("normal", 200)
    uniforms = np.random.default_rng(1).random(20_000).tolist()
    tokens = sample_batch(target, row, [Draw(u, p, k, t) for u in uniforms])
    counts, ranks = np.bincount(tokens, minlength=len(row)), Ranks(row)
    chances, warmer = (
        ranks.probs(ranks.count_kept(Draw(0, p, k, each).request()), each) for each in (t, 1.15 * t)
    )
    assert not counts[chances == 0].any()
    assert abs(chi_square_score(counts, chances)) < 3.3  # a fair sample fails once in 1,000 seeds
    assert chi_square_score(counts, warmer) > 3.3
