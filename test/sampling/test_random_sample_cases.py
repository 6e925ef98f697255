"""Inputs with known tokens. Most stand for a kind of fault that some sampler has shipped."""

import numpy as np
import pytest

from harness import INTEGERS, LAYOUTS, refused
from reference.sample import Draw
from sampling.random_sample_calls import UNWRITTEN, sample, sample_batch
from sampling.strategies import BELOW_ONE, INT_MAX, INT_MIN

INF, NAN = np.inf, np.nan
GREEDY = [Draw(0), Draw(0.9, p=0), Draw(0.9, k=1), Draw(0.9, t=0)]
# One for each way through a kernel.
MODES = [Draw(0), Draw(0.5), Draw(0.5, k=3), Draw(0.5, p=0.9), Draw(0.5, p=0.9, k=2000)]

CASES = {
    "one token": ([-3], {Draw(0): 0, Draw(0.5, p=0.5): 0, Draw(1): 0}),
    "each greedy switch": ([1, 2, 2], dict.fromkeys(GREEDY, 1)),
    "a masked block": (
        [-INF] * 4096 + [0],
        {Draw(u): 4096 for u in (0, 1e-9, 0.5, BELOW_ONE, 1)},
    ),
    "tiny temperature": ([7, 9, 8], {Draw(0.99, t=t): 1 for t in (1e-4, 1e-38, 1e-45)}),
    "ties at the top-k edge": ([1, 5, 3, 3, 3], {Draw(0.9, k=2): 2}),
    "ties at the top": ([4, 4, 1], {Draw(0.9, k=1): 0}),
    "p near 0": ([0, 3, 1], {Draw(0.99, p=1e-9): 1}),
    "mass equals p": ([0] * 4, {Draw(0.99, p=0.5): 1}),
    "mass equals u": ([0] * 4, {Draw(0.5): 2}),
    "narrow sums": ([0] * 4096, {Draw(0.9, p=0.75): 2764}),
    "any k": (
        [0, 2, 1],
        {Draw(0.95, k=k): 0 for k in (1000, 0, -1, INT_MAX, INT_MIN)} | {Draw(0.95, k=1): 1},
    ),
    "forbidden tokens": ([-INF, 0, 0, -INF], {Draw(0): 1, Draw(BELOW_ONE): 2, Draw(1): 2}),
    "k beyond the allowed tokens": ([-INF, 0, -INF, -INF], {Draw(1, k=3): 1}),
    "signed zeros": ([-1, -0.0, 0.0, -0.0], {Draw(0): 1, Draw(0.9, k=2): 2, Draw(0.9, k=3): 3}),
    "+inf": ([9, INF, 0, INF], {Draw(0): 1, Draw(0.4): 1, Draw(0.5): 3, Draw(1): 3}),
    "infinities share alike": ([INF] * 4, {Draw(0.99, p=0.75): 2}),
    "the crossing token is kept whole": (np.log([0.5, 0.25, 0.15, 0.1]), {Draw(0.7, p=0.6): 1}),
    "p is a share of the whole row": (np.log([0.5, 0.25, 0.15, 0.1]), {Draw(0.99, 0.6, 2): 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_known_tokens(target, dtype, case):
    logits, tokens = CASES[case]
    row = np.array(logits).astype(dtype)
    assert {draw: sample(target, row, draw) for draw in tokens} == tokens


def test_padding_is_not_part_of_a_row(target, dtype):
    logits = np.array([[0, 2, 1, 9], [0, 1, 3, 9]]).astype(dtype)[:, :3]
    for layout in LAYOUTS:
        assert sample_batch(target, logits, [Draw(0)] * 2, layout=layout) == [1, 2]


def test_the_maximum_is_found_at_every_position(target, dtype):
    for length in [*range(1, 71), 255, 256, 257, 529]:
        logits = np.where(np.eye(length), -1, -60).astype(dtype)
        for draw in MODES:
            assert sample_batch(target, logits, [draw] * length) == list(range(length))


@pytest.mark.parametrize("integer", INTEGERS, ids=str)
def test_a_result_type_holds_its_largest_token(target, integer):
    last = min(np.iinfo(integer).max, 70_000)
    logits = np.arange(last + 1, dtype=np.float32)
    for layout in LAYOUTS:
        assert sample(target, logits, Draw(0), np.full((), 1, integer), layout=layout) == last


@pytest.mark.parametrize("integer", INTEGERS, ids=str)
@pytest.mark.parametrize("threads", [1, 3])
def test_failed_rows_spare_the_others(target, integer, threads):
    logits = np.float32([[NAN, NAN, NAN], [0, 2, 1], [NAN, 1, 2], [0, INF, 1]])
    result = np.full(8, UNWRITTEN, integer)[::-2]
    with refused("BAD_PARAM", "row 0 of logits holds a NaN"):
        sample_batch(target, logits, [Draw(0.5)] * 4, result, threads=threads)
    assert result.view(f"i{integer.itemsize}").tolist() == [-1, 1, -1, 1]


@pytest.mark.parametrize("background", [0, -INF, INF])
@pytest.mark.parametrize("nan", [NAN, -NAN], ids=["+nan", "-nan"])
def test_a_nan_is_found_at_every_position(target, dtype, background, nan):
    for length in (1, 7, 33, 531):
        logits = np.where(np.eye(length), nan, background).astype(dtype)
        for draw in MODES:
            result = np.full(length, UNWRITTEN)
            with refused("BAD_PARAM", "holds a NaN"):
                sample_batch(target, logits, [draw] * length, result)
            assert (result == -1).all()


@pytest.mark.parametrize("infinity", [INF, -INF])
def test_the_nan_next_to_infinity_is_found(target, dtype, infinity):
    logits = np.zeros(1000, dtype)
    logits[600] = infinity
    logits.view(f"u{dtype.itemsize}")[600] += 1
    for draw in MODES:
        with refused("BAD_PARAM", "holds a NaN"):
            sample(target, logits, draw)


@pytest.mark.parametrize("length", [1, 17, 5000])
def test_a_fully_masked_row_fails(target, dtype, length):
    for draw in GREEDY + MODES:
        result = np.full((), UNWRITTEN)
        with refused("BAD_PARAM", "row 0 of logits holds nothing but -inf"):
            sample(target, np.full(length, -INF, dtype), draw, result)
        assert result == -1


def test_the_first_failed_row_is_named_whichever_thread_finds_it(target):
    logits = np.zeros((64, 20_000), np.float32)
    logits[37] = -INF
    logits[38:, 0] = NAN
    result = np.full(64, UNWRITTEN)
    with refused("BAD_PARAM", "row 37 of logits holds nothing but -inf"):
        sample_batch(target, logits, [Draw(0.5)] * 64, result, threads=4)
    assert result.tolist() == [10_000] * 37 + [-1] * 27
