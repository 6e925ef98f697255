"""Attention round the edges of its two forms.

A row is one query head of one token. Up to 8 rows for a KV head take the split-K decode, through
segments of 128 keys. More take flash attention: in bands of 64 rows, through blocks of 120 keys, in
strips of 12.
"""

import itertools

import numpy as np
import pytest

import infiniop
from cases.attention import attention_call
from cases.attention import attention_inputs as draw
from cases.support.calls import assert_same
from harness import CPUS, INTEGERS, LAYOUTS, Operator, raises, refused
from harness.capi import describe
from reference.dtypes import BF16, F16, F32, NARROW

# (group, tokens) for each form.
SPLIT_K, FLASH = (2, 3), (3, 23)
both_forms = pytest.mark.parametrize("form", [SPLIT_K, FLASH], ids=["split-k", "flash"])


def attend(call, target=CPUS[-1], **options):
    """Checks the result and both caches, and returns the result."""
    name = "Attention" if call.parameters else "AttentionAt"
    outputs = call.run(target, name, [np.full(call.expected.shape, 7, call.dtype)], **options)
    call.check_all(outputs)
    return outputs[0]


def check(arrays, pos):
    call = attention_call(*arrays, pos)
    layouts = itertools.islice(itertools.cycle(LAYOUTS), call.expected.size % 5, None)
    return [attend(call, target, layout=next(layouts)) for target in CPUS]


@pytest.mark.parametrize("keys", [9, 11, 12, 13, 119, 120, 121, 127, 128, 129, 240, 241, 256, 257])
def test_numbers_of_keys(keys):
    # Without spare rows, a read past the last key meets a guard page or NaN.
    for (group, tokens), spare in itertools.product([(1, 1), (1, 8), (1, 9), (16, 1)], [0, 14]):
        check(draw(group, tokens, keys - tokens, spare=spare), keys - tokens)


@pytest.mark.parametrize("rows", [*range(1, 10), 15, 16, 17, 33, 48, 63, 64, 65, 128, 129, 250])
def test_numbers_of_rows(rows):
    groups = [group for group in (1, 2, 3, 5, rows) if rows % group == 0]
    # From 118 and 125, the diagonal of the mask crosses into the next block or segment.
    for group, pos in zip(groups * 3, (0, 125, 118), strict=False):
        check(draw(group, rows // group, pos, width=8), pos)


@both_forms
@pytest.mark.parametrize("width", [1, 7, 12, 13, 64, 80, 128, 129, 300, 530])
def test_widths(form, width):
    for dtype in NARROW:
        check(draw(*form, 126, width, dtype, dtype, heads=1, spare=0), 126)


@both_forms
@pytest.mark.parametrize(("dtype", "stored"), list(itertools.permutations(NARROW, 2)), ids=str)
def test_a_cache_of_another_type_is_rounded_before_it_is_read(form, dtype, stored):
    check(draw(*form, 126, 24, dtype, stored), 126)


@both_forms
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_token_major_strides(form, dtype):
    q, k, v, *caches = draw(*form, 130, 24, dtype, dtype)
    qkv = np.concatenate([q, k, v]).swapaxes(0, 1).copy().swapaxes(0, 1)
    caches = [cache.swapaxes(0, 1).copy().swapaxes(0, 1) for cache in caches]
    check([*np.split(qkv, [len(q), len(q) + len(k)]), *caches], 130)


def test_a_prompt_and_then_steps_give_what_one_prompt_gives(cpu):
    q, k, v, *caches = draw(2, 260, 0, 40, F32, BF16)
    whole = attention_call(q, k, v, *caches, 0)
    out, handle = np.empty_like(whole.expected, F32), infiniop.Handle(isa=cpu.isa)
    edges = [0, 110, 114, *range(119, 131), 254, *range(255, 261)]
    for start, end in itertools.pairwise(edges):
        step = (array[:, start:end] for array in (q, k, v))
        infiniop.attention(*step, *caches, start, out=out[start:end], handle=handle)
    whole.check_all([out])
    attend(whole, cpu)


@pytest.mark.parametrize(("form", "pos"), [((4, 1), 3000), ((2, 4), 1100), ((3, 90), 200)])
def test_neither_threads_nor_the_way_pos_is_given_change_a_bit(form, pos):
    arrays = draw(*form, pos, 64, F32, F16, spare=500)
    calls = [attention_call(*arrays, given) for given in (pos, np.array(pos))]
    for target in CPUS:
        first = attend(calls[0], target)
        for call, threads in zip(calls * 2, (2, 3, 7), strict=False):
            assert_same(attend(call, target, threads=threads), first)


@both_forms
@pytest.mark.parametrize("slope", [40, 0.5, -0.5, -40])
@pytest.mark.parametrize("offset", [-2000, 2000])
def test_scores_whose_exponentials_leave_the_range(form, slope, offset):
    q, k, _, k_cache, _ = arrays = draw(*form, 250, width=4)
    ramp = offset + slope * np.arange(250 + form[1])
    q[..., 0], k_cache[:, :250, 0], k[..., 0] = 2, ramp[:250], ramp[250:]
    check(arrays, 250)


@both_forms
@pytest.mark.parametrize("hidden", [np.s_[::2], np.s_[:130], np.s_[100:], np.s_[:]], ids=str)
def test_a_key_that_scores_minus_infinity_weighs_nothing(form, hidden):
    q, _, _, k_cache, v_cache = arrays = draw(*form, 260)
    q[..., 0], k_cache[:, hidden, 0], v_cache[:, hidden] = 1, -np.inf, 1e30
    results = check(arrays, 260)
    v_cache[:, hidden] = 0
    for found, expected in zip(results, check(arrays, 260), strict=True):
        assert_same(found, expected)


@both_forms
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_spoils_only_the_rows_that_softmax_would(form, value):
    group = form[0]
    for pos in (0, 127):
        q, k, *_ = arrays = draw(*form, pos)
        q[..., 0], k[0, 1, 0] = 1, value  # the first token cannot see it
        q[-1, 0, 3] = np.nan
        for out in check(arrays, pos):
            assert np.isnan(out[1:, :group]).all() == (value != -np.inf)
            assert np.isnan(out[0, -1]).all() and np.isfinite(out[0, :-1]).all()


@both_forms
def test_nothing_but_minus_infinity_gives_nan(form):
    q, k, _, k_cache, _ = arrays = draw(*form, 130)
    q[..., 0], k[0, :, 0], k_cache[0, :, 0] = 1, -np.inf, -np.inf
    assert all(np.isnan(out[:, : form[0]]).all() for out in check(arrays, 130))


@pytest.mark.parametrize(
    ("group", "tokens", "pos", "width"),
    [(2, 0, 0, 8), (2, 0, 5, 8), (0, 3, 5, 8), (2, 3, 5, 0), (2, 30, 5, 0)],
)
def test_empty_sizes(group, tokens, pos, width):
    """Without heads of queries, the keys and values are still stored."""
    for given in (pos, np.array(pos)):
        check(draw(group, tokens, pos, width, spare=0), given)


@both_forms
def test_one_descriptor_serves_every_position(form):
    pos, operator = np.zeros(1, np.uint32), None
    for pos[0] in (300, 0, 127, 1, 128):
        arrays = draw(*form, int(pos[0]), spare=300 - int(pos[0]))
        call = attention_call(*arrays, pos)
        tensors = [np.empty_like(call.expected, F32, order="C"), *call.inputs]
        operator = operator or Operator("AttentionAt", CPUS[-1].handle(3), *map(describe, tensors))
        operator.on(tensors)
        call.check_all(tensors[:1])


@both_forms
@pytest.mark.parametrize("index", INTEGERS, ids=str)
def test_a_position_that_does_not_fit_writes_nothing(form, index):
    call = attention_call(*draw(*form, 5, spare=0), np.array(5, index))
    attend(call)
    info, out = np.iinfo(index), np.full(call.expected.shape, 7, F32)
    for pos in (6, info.max, *((-1, info.min) if info.min else ())):
        call.inputs[-1][...] = pos
        with refused("BAD_PARAM", f"attention_at: pos is {pos}, expected 0 to 5"):
            call.run(CPUS[-1], "AttentionAt", [out])
        assert (out == 7).all()
        for place, (before, _) in call.updated.items():
            assert_same(call.inputs[place], before)


def test_python_refuses_a_cache_that_it_cannot_write_in_place():
    *new, k_cache, v_cache = draw(*SPLIT_K, 5)
    before, frozen = k_cache.copy(), np.broadcast_to(v_cache, v_cache.shape)
    with raises(ValueError, "BAD_PARAM", "v_cache is read-only"):
        infiniop.attention(*new, k_cache, frozen, 5)
    for copied in (v_cache.tolist(), v_cache.astype(">f4")):
        with pytest.raises(infiniop.Error, match="v_cache"):
            infiniop.attention(*new, k_cache, copied, 5)
    with raises(ValueError, "BAD_PARAM", "pos is -1, expected 0 to 8"):
        infiniop.attention(*new, k_cache, v_cache, -1)
    assert_same(k_cache, before)
