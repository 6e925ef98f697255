"""Masks, in both forms of attention. test_attention.py has the edges of their tiles.

Under a mask, tokens that are few or that share few keys take the split-K decode, one by one and in
rounds of 8. The others take flash attention.
"""

import itertools

import numpy as np
import pytest

import infiniop
from cases.flash_attention import (
    MASKS,
    draw_mask,
    flash_attention_call,
    masked_inputs,
    poison,
    shared_cache,
)
from cases.support.calls import assert_same
from harness import CPUS, LAYOUTS
from reference.dtypes import BF16, F16, F32

# (group, tokens) for each form.
both_forms = pytest.mark.parametrize("form", [(3, 1), (3, 30)], ids=["split-k", "flash"])


def attend(call, target=CPUS[-1], **options):
    out = np.full(call.expected.shape, 7, call.dtype)
    call.check_all(call.run(target, "FlashAttnExt", [out], **options))
    return out


def check(*arguments):
    call = flash_attention_call(*arguments)
    layouts = itertools.islice(itertools.cycle(LAYOUTS), call.expected.size % 5, None)
    return [attend(call, target, layout=next(layouts)) for target in CPUS]


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("biased", [False, True], ids=["plain", "biased"])
def test_masks(kind, biased):
    for form, keys in [
        ((4, 1), 256),
        ((1, 5), 511),
        ((11, 2), 129),
        ((2, 19), 700),
        ((3, 70), 330),
    ]:
        check(*masked_inputs(kind, *form, keys, biased=biased))


@both_forms
def test_where_the_visible_keys_begin_and_end(form):
    for begin, end in itertools.combinations([0, 1, 63, 64, 65, 120, 128, 129, 193, 257], 2):
        q, k, v, _ = masked_inputs("causal", *form, 257, width=4, heads=1)
        k[...], v[...] = np.random.default_rng(end).normal(size=(2, *k.shape))
        mask = np.full((form[1], 257), -np.inf, F16)
        mask[:, begin:end] = 0
        mask[:, begin + 1 : end - 1 : 3] = -np.inf if end % 2 else 0
        poison(mask, k, v)
        check(q, k, v, mask)


@both_forms
@pytest.mark.parametrize("leading", [(1, 1), (3, 1), (1, 6), (3, 6), (6,)], ids=str)
def test_a_mask_for_each_batch_or_head(form, leading):
    rng = np.random.default_rng(0)
    q = rng.normal(size=(3, 6, form[1], 8)).astype(F32)
    k, v = rng.normal(size=(2, 3, 150, 2, 8)).astype(BF16).swapaxes(2, 3)
    mask = draw_mask("random", (*leading, form[1], 150), rng, F32)
    poison(mask, k, v)
    check(q, k, v, mask)


@both_forms
@pytest.mark.parametrize(("scale", "soft_cap"), [(0.25, 0), (-2, 0), (0, 0), (8, 5), (1, 1e-30)])
def test_scales_caps_and_sinks(form, scale, soft_cap):
    sinks = np.array([0, 3, -np.inf, 1000, -1000, 8], F32)
    q, k, v, mask = masked_inputs("window", *form, 400)
    for given in (None, sinks):
        check(q, k, v, mask, given, float(scale), float(np.float32(soft_cap)))


@both_forms
def test_a_query_that_sees_nothing_gives_zeros(form):
    q, k, v, mask = masked_inputs("causal", *form, 300)
    mask = np.repeat(mask[None], len(q), 0)
    mask[1], q[1], v[:, 100] = -np.inf, np.nan, np.nan  # even beside rows that are NaN
    for sinks in (None, np.full(len(q), -np.inf, F32)):
        out = infiniop.flash_attention(q, k, v, mask, sinks)
        assert (out[1] == 0).all() and np.isnan(out[0]).all()
    mask[...] = -np.inf
    assert not any(out.any() for out in check(q, k, v, mask))


@both_forms
@pytest.mark.parametrize("term", [np.nan, np.inf, -65504])
def test_only_minus_infinity_hides_a_key(form, term):
    q, k, v, mask = masked_inputs("causal", *form, 300)
    mask[-1, mask[-1] == 0] = term
    for out in check(q, k, v, mask):
        assert np.isnan(out[:, -1]).all() if term != -65504 else out[:, -1].all()


@both_forms
@pytest.mark.parametrize("cuts", [0, 5, 1000])
def test_batches_that_share_a_cache_give_the_bits_of_their_own(form, cuts):
    rng = np.random.default_rng(cuts)
    q = rng.normal(size=(3, 6, form[1], 8)).astype(F32)
    k, v = rng.normal(size=(2, 3, 2, 400, 8)).astype(F16)
    mask = draw_mask("holes", (3, 1, form[1], 400), rng)
    poison(mask, k, v)
    *shared, rows = shared_cache(k, v, rng, cuts)
    rows[(mask == -np.inf).all((1, 2))] = -1
    assert_same(check(q, *shared, mask, None, 0.25, 0.0, rows)[-1], check(q, k, v, mask)[-1])


@both_forms
@pytest.mark.parametrize("row", [-1, 300, 2**40])
def test_a_row_outside_the_cache_is_refused_if_a_query_sees_it(form, row):
    q, k, v, mask = masked_inputs("causal", *form, 300)
    rows, out = np.arange(300), np.full(q.shape, 7, F32)
    last = np.flatnonzero(mask[-1] == 0)[-1]
    rows[last] = row
    message = rf"rows holds {row} at position {last}, expected an id in \[0, 300\)"
    with pytest.raises(infiniop.Error, match=message):
        infiniop.flash_attention(q, k, v, mask, rows=rows, out=out)
    assert (out == 7).all()


def test_a_sequence_gives_the_same_bits_beside_others_in_the_cache():
    q, k, v, mask = masked_inputs("sequences", 4, 11, 3000, width=8)
    together = check(q, k, v, mask)[-1]
    for token in (0, 4, 10):
        alone = attend(flash_attention_call(q[:, [token]], k, v, mask[[token]]))
        assert_same(alone, together[:, [token]])


@pytest.mark.parametrize(
    ("kind", "form", "keys"),
    [("causal", (4, 1), 200), ("sequences", (2, 9), 1500), ("holes", (3, 60), 300)],
)
def test_threads_change_no_bit(kind, form, keys):
    call = flash_attention_call(*masked_inputs(kind, *form, keys, width=64, heads=9))
    first = attend(call)
    for threads in (2, 3, 7):
        assert_same(attend(call, threads=threads), first)


@pytest.mark.parametrize("tokens", [1, 9])
@pytest.mark.parametrize(
    ("batch", "keys", "width", "value_width"),
    [(0, 5, 4, 4), (2, 0, 4, 4), (2, 5, 0, 4), (2, 5, 4, 0)],
)
def test_empty_sizes(tokens, batch, keys, width, value_width):
    shapes = (2, tokens, width), (1, keys, width), (1, keys, value_width)
    arrays = [np.ones((batch, *shape), F32) for shape in shapes]
    for mask in (None, np.zeros((tokens, keys), F16)):
        check(*arrays, mask)
        shared = [np.ones((1, *shape), F32) for shape in shapes[1:]]
        check(arrays[0], *shared, mask, None, 1.0, 0.0, np.zeros((batch, keys), np.int32))


def test_python_scales_by_the_root_of_the_width_by_default():
    arrays = masked_inputs("causal", 2, 3, 20, width=64)
    flash_attention_call(*arrays, None, 0.125).check(infiniop.flash_attention(*arrays))
