"""Paged attention at the edges of its pages, segments and rounds, and as a server uses it.

The inputs hold NaN and -1 wherever no query looks, so each test shows that those are not read.
"""

import itertools

import numpy as np
import pytest

import infiniop
from cases.paged_attention import keys_of, paged_call, paged_inputs
from cases.support.calls import assert_same
from harness import CPUS, LAYOUTS, raises
from reference.dtypes import BF16, F16, F32

# The new tokens and the lengths of a batch that has both forms of the kernel, and padding.
MIXED = [1, 70, 0, 3, 1, 9, 1], [700, 200, 50, 129, 0, 9, 1]


def attend(call, target=CPUS[-1], **options):
    out = np.full(call.expected.shape, 7, call.dtype)
    call.check_all(call.run(target, "PagedAttentionEx", [out], **options))
    return out


def check(arrays, **settings):
    call = paged_call(*arrays, **settings)
    for target, layout in zip(CPUS, LAYOUTS, strict=False):
        attend(call, target, layout=layout)


@pytest.mark.parametrize("page", [1, 7, 16, 120, 128, 256])
def test_lengths_round_a_page_and_a_segment(page):
    lengths = sorted({1, page, page + 1, 127, 128, 129, 2 * page + 130})
    for tokens in (1, 4, 40):
        check(paged_inputs([min(tokens, n) for n in lengths], lengths, page=page))


@pytest.mark.parametrize("window", [1, 2, 16, 127, 128, 129, 256, 5000])
def test_a_window_needs_no_block_that_it_has_passed(window):
    check(paged_inputs([1, 4, 90, 2], [600, 300, 400, 2], window=window), window=window)


@pytest.mark.parametrize("group", [1, 3, 8, 9, 16])
def test_groups_with_every_setting(group):
    slopes, sinks = (
        np.linspace(0, 1, 2 * group, dtype=F32),
        np.linspace(-2, 2, 2 * group, dtype=F32),
    )
    arrays = paged_inputs(*MIXED, group, width=8, window=150)
    check([*arrays, np.round(slopes * 64) / 256, sinks], scale=0.5, soft_cap=2.0, window=150)


@pytest.mark.parametrize("lengths", [range(1, 71), [9000, 5, 8000, 17000, 1]], ids=["many", "long"])
def test_a_batch_that_takes_several_rounds(lengths):
    check(paged_inputs([1] * len(lengths), lengths, width=8, heads=1)[:-1])


def test_latent_attention_whose_values_are_part_of_its_keys():
    q, k_cache, _, *indices = paged_inputs([1, 5], [140, 30], 16, width=576, stored=BF16, heads=1)
    check([q.astype(BF16), k_cache, k_cache[..., :512], *indices], scale=576**-0.5)


@pytest.mark.parametrize("heads", [2, 40])
def test_blocks_whose_rows_hold_all_heads(heads):
    q, k_cache, v_cache, *indices = paged_inputs(*MIXED, width=8, heads=heads)
    pool = np.stack([k_cache, v_cache], 1).swapaxes(2, 3).copy().swapaxes(2, 3)
    check([q, pool[:, 0], pool[:, 1], *indices])


def test_a_sequence_gives_the_same_bits_alone_among_nan_and_on_any_threads(cpu):
    q, k_cache, v_cache, tables, lengths, offsets = arrays = paged_inputs(*MIXED, width=24)
    together = attend(paged_call(*arrays), cpu)
    for threads in (2, 5):
        assert_same(attend(paged_call(*arrays), cpu, threads=threads), together)
    handle = infiniop.Handle(isa=cpu.isa)
    for r, (first, end) in enumerate(itertools.pairwise(offsets)):
        own = tables[r : r + 1], lengths[r : r + 1], [0, end - first]
        options = {"scale": 0.25, "handle": handle}
        alone = infiniop.paged_attention(q[first:end], k_cache, v_cache, *own, **options)
        assert_same(alone, together[first:end])

        spoilt = [array.copy() for array in arrays]
        spoilt[0][:first] = spoilt[0][end:] = np.nan
        others = np.setdiff1d(np.arange(len(k_cache)), tables[r])
        spoilt[1][others], spoilt[2][others] = np.nan, np.inf
        assert_same(infiniop.paged_attention(*spoilt, **options)[first:end], alone)


@pytest.mark.parametrize("tokens", [1, 3, 50])
def test_pages_give_the_bits_of_a_dense_cache(tokens):
    q, *caches, tables, lengths, offsets = paged_inputs([tokens], [300], width=64)
    dense = [keys_of(cache, tables[0], 300).copy() for cache in caches]
    new = [cache[:, -tokens:].astype(F32) for cache in dense]
    expected = infiniop.attention(q.swapaxes(0, 1), *new, *dense, 300 - tokens)
    assert_same(infiniop.paged_attention(q, *caches, tables, lengths, offsets), expected)


def test_sequences_may_share_a_prefix():
    q, k_cache, v_cache, tables, *rest = paged_inputs([1, 20], [40, 60])
    tables[1, :2] = tables[0, :2]
    check([q, k_cache, v_cache, tables, *rest])


def test_one_graph_serves_a_batch_that_changes():
    rng, page, room = np.random.default_rng(0), 4, 12
    caches = np.full((2, 30, 2, page, 8), np.nan, F16)
    tables = rng.permutation(30).reshape(3, 10)
    qkv, slots = np.zeros((room, 8, 8), F32), np.zeros(room, np.int64)
    q, k, v = np.split(qkv, [4, 6], 1)
    lengths, offsets = np.zeros(3, np.int32), np.zeros(4, np.int32)
    with infiniop.capture() as step:
        infiniop.paged_caching(*caches, k, v, slots)
        out = infiniop.paged_attention(q, *caches, tables, lengths, offsets, scale=0.25)

    for counts in [12, 0, 0], [1, 9, 0], [1, 1, 10], None, [7, 1, 1], [0, 0, 0], [1, 1, 1]:
        if counts is None:  # The first leaves, and another takes its blocks.
            lengths[0], caches[:, tables[0]] = 0, np.nan
            continue
        qkv[...], slots[...], offsets[1:] = rng.normal(size=qkv.shape), -1, np.cumsum(counts)
        for r, count in enumerate(counts):
            new = np.arange(lengths[r], lengths[r] + count)
            slots[offsets[r] : offsets[r + 1]] = tables[r, new // page] * page + new % page
        lengths += counts
        step.run()
        assert np.isfinite(out).all()
        paged_call(q, *caches, tables, lengths, offsets).check(out)

    tables[2, 0] = 30
    with raises(ValueError, "BAD_PARAM", "tables holds 30 at [2, 0]"):
        step.run()


def test_a_key_that_overflows_its_cache_spoils_only_its_own_sequence():
    k = np.float32([1e5, 1]).reshape(2, 1, 1)
    for dtype, first in (F16, np.nan), (BF16, 1):
        caches = infiniop.paged_caching(*np.zeros((2, 2, 1, 1, 1), dtype), k, k / k, [0, 1])
        out = infiniop.paged_attention(k / k, *caches, [[0], [1]], [1, 1])
        np.testing.assert_array_equal(out.ravel(), [first, 1])
