"""The operators of a decoder that InfiniCore has and the general cases lack."""

import math
from dataclasses import replace

import numpy as np

from cases.general import draw_eps, draw_ids, draw_weight, dup, norm_call
from cases.registry import EPSILON, case, wide
from harness import FLOATS, INTEGERS
from harness.calls import ANY_DTYPE, F64, Call, computed_in
from reference import decoder as reference
from reference.functions import FUNCTIONS
from reference.operators import convert

NARROW = FLOATS[:3]
ROPE_LAYOUTS = ("gpt_j", "gpt_neox")  # in the order of infiniopRoPEAlgo_t
EXP_ULPS = FUNCTIONS["exp"].ulps
SUM_ULPS = 8  # as for the other operators that add up a row

case("rearrange", "Rearrange", examples=30)(dup)


def wider(x):
    """In a type whose roundings do not count beside x's."""
    return x.astype(np.longdouble if x.dtype == F64 else F64)


def finite(x):
    return np.where(np.isfinite(x), x, 0)


@case("embedding", "Embedding", examples=40)
def embedding(source):
    *ids_shape, width = source.shape(1)
    weight = source.array((source.integer(1, 5), width), source.dtype(ANY_DTYPE))
    ids = draw_ids(source, ids_shape, len(weight))
    dtype = source.dtype() if weight.dtype in FLOATS else weight.dtype
    return Call([ids, weight], convert(weight[ids], dtype), dtype)


@case("swiglu", "SwiGLU", examples=30)
def swiglu(source):
    shape, dtype, silu = source.shape(), source.dtype(), FUNCTIONS["silu"]
    up, gate = source.array(shape, dtype, edges=False), source.array(shape, dtype)
    gated = silu[1](wide(gate))
    # An ulp is at most an epsilon of its value.
    absolute = np.abs(wide(up)) * (silu.ulps * EPSILON * finite(np.abs(gated)) + silu.absolute)
    return Call([up, gate], wide(up) * gated, dtype, ulps=1, absolute=absolute, in_place=(0, 1))


@case("add_rms_norm", "AddRMSNorm", examples=40)
def add_rms_norm(source):
    shape, dtype = source.shape(1), source.dtype()
    a, b = (source.array(shape, dtype, edges=False) for _ in range(2))
    weight, real = draw_weight(source, a), computed_in(dtype)
    total = (a.astype(real) + b.astype(real)).astype(dtype)
    call = norm_call("rms_norm", total, draw_eps(source), weight)
    residual = Call([], total, dtype, in_place=(0, 1))
    return replace(call, inputs=[a, b, weight], in_place=(0, 1), others=(residual,))


def layer_norm_call(x, eps, weight, bias, statistics):
    xhat = norm_call("norm", x, eps)
    gain, shift = 1 if weight is None else wide(weight), 0 if bias is None else wide(bias)
    # xhat's error, and the roundings of its product here and in the kernel.
    absolute = np.abs(gain) * ((xhat.ulps + 1) * EPSILON * np.abs(xhat.expected) + xhat.absolute)
    std = Call([], wide(np.sqrt(wider(x).var(-1) + eps)), x.dtype, ulps=SUM_ULPS)
    return replace(
        xhat,
        inputs=[x, weight, bias],
        expected=xhat.expected * gain + shift,
        keywords={"eps": eps, "statistics": statistics},
        ulps=1,
        absolute=absolute,
        named=("weight", "bias"),
        others=(xhat, std) if statistics else (None, None),
    )


@case("layer_norm", "LayerNorm")
def layer_norm(source):
    *batch, width = source.shape(1)
    x = source.array((*batch, max(width, 1)), source.dtype(), edges=False)
    weight, bias = draw_weight(source, x), draw_weight(source, x)
    return layer_norm_call(x, draw_eps(source), weight, bias, source.integer(0, 2) > 0)


@np.errstate(all="ignore")
def softmax_call(name, x, axis=-1, dtype=None):
    exact = reference.causal(wider(x)) if name == "causal_softmax" else wider(x)
    y, gaps = reference.softmax(exact, axis), finite(-reference.below_top(exact, axis))
    # In epsilons. Rounding x - max moves a term by half of that gap, and a sum by its terms' mean.
    term = gaps / 2 + EXP_ULPS
    total = finite(y * term).sum(axis, keepdims=True) + SUM_ULPS
    if name == "log_softmax":
        y = reference.log_softmax(exact, axis)
        absolute = EPSILON * (total + finite(np.abs(y)) / 2)
    else:
        # A term that would be subnormal may be 0. Call scales the whole down for F64.
        flushed = float(np.finfo(computed_in(x.dtype)).tiny) * (2.0**29 if x.dtype == F64 else 1)
        absolute = EPSILON * y * (term + total + 1) + flushed
    call = Call([x], wide(y), dtype or x.dtype, ulps=1, absolute=wide(absolute), in_place=(0,))
    if name == "causal_softmax":
        hidden = {key: reference.causal(getattr(call, key), 0) for key in ("expected", "absolute")}
        return replace(call, **hidden)
    return replace(call, parameters=(axis,), keywords={"axis": axis})


@case("softmax", "Softmax", examples=40, kind="softmax")
@case("log_softmax", "LogSoftmax", examples=40, kind="log_softmax")
def softmax(source, kind):
    x = source.array(source.shape(1), source.dtype())
    axis = source.choice([-1, source.integer(-x.ndim, x.ndim - 1)])
    mixed = kind == "log_softmax" and x.dtype != F64
    return softmax_call(kind, x, axis, source.dtype(NARROW) if mixed else x.dtype)


@case("causal_softmax", "CausalSoftmax", examples=40)
def causal_softmax(source):
    shape = source.shape(2)
    x = source.array((*shape[:-2], *sorted(shape[-2:])), source.dtype())
    return softmax_call("causal_softmax", x)


def rope_call(x, pos, sin, cos, layout):
    y, size = reference.rope(wider(x), pos, wider(sin), wider(cos), layout)
    parameters, keywords = (ROPE_LAYOUTS.index(layout),), {"layout": layout}
    call = Call([x, pos, sin, cos], wide(y), x.dtype, parameters, keywords, 1, EPSILON * wide(size))
    return replace(call, in_place=(0,), dense_rows=(2, 3))


@case("rope", "RoPE")
def rope(source):
    *batch, half = source.shape(2, 4)
    if len(batch) == 1:
        batch.insert(source.integer(0, 1), source.integer(1, 2))
    x = source.array((*batch, 2 * half), source.dtype(), edges=False)
    tables = source.values((2, source.integer(1, 7), half), x.dtype, edges=False)
    sin, cos = (source.strided(table, dense_rows=True) for table in tables)
    pos = draw_ids(source, source.choice([batch[:-1], batch[-2:-1]]), len(sin))
    return rope_call(x, pos, sin, cos, source.choice(ROPE_LAYOUTS))


def attention_error(q, keys, values):
    """A bound on what F32 scores, weights and sums cost each element of the result."""
    scores = reference.causal(reference.scores(q, keys))
    weights, gaps = reference.softmax(scores), finite(-reference.below_top(scores))
    count, sizes = keys.shape[1], np.abs(reference.for_each_head(values, q))
    # In epsilons. A weight suffers from the D additions of its score, three roundings of its gap,
    # and an exponential and a product for each part of the keys, of which a part has 120 or more.
    weight = q.shape[-1] / 2 * finite(reference.scores(np.abs(q), np.abs(keys))) + 1.5 * gaps
    weight += (count // 120 + 2) * (EXP_ULPS + 1)
    # Then come the additions within a part, which has at most 128, and those of the parts.
    spoilt = weights * np.expm1(EPSILON * (weight + (min(count, 128) + count // 120 + 2) / 2))
    # The divisor has the same errors. A weight that would be subnormal may be 0.
    error = (spoilt + 2.0**-126) @ sizes + spoilt.sum(-1, keepdims=True) * (weights @ sizes)
    return error.swapaxes(0, 1)


@np.errstate(all="ignore")
def attention_call(q, k, v, k_cache, v_cache, pos):
    """For Attention, or for AttentionAt if pos is an array. Poisons the caches from row pos on."""
    start, updated = np.asarray(pos).item(), {}
    end = start + q.shape[1]
    for place, cache, new in ((3, k_cache, k), (4, v_cache, v)):
        cache[:, start:] = np.nan
        after = cache.copy()
        after[:, start:end] = wide(new).astype(np.float32)  # exact, so that it is rounded once
        updated[place] = cache.copy(), after
    exact = wide(q), *(wide(after[:, :end]) for _, after in updated.values())
    call = Call([q, k, v, k_cache, v_cache], reference.attention(*exact), q.dtype, ulps=1)
    call = replace(call, absolute=attention_error(*exact), updated=updated, dense_rows=(3, 4))
    if isinstance(pos, np.ndarray):
        return replace(call, inputs=[*call.inputs, pos])
    return replace(call, parameters=(pos,), keywords={"pos": pos})


@case("attention", "Attention", examples=40, at=False)
@case("attention_at", "AttentionAt", examples=40, python="attention", at=True)
def attention(source, at):
    """Small ones, in any layout. test_attention.py has the sizes."""
    *batch, width = source.shape(1, 3)
    tokens, width = min(math.prod(batch), 70), min(width, 150)
    heads, group, pos = source.integer(1, 2), source.integer(1, 3), source.integer(0, 20)
    dtype, stored = source.dtype(NARROW), source.choice(NARROW)
    q, k, v = (
        source.array((n, tokens, width), dtype, False) for n in (heads * group, heads, heads)
    )
    shapes = [(heads, pos + tokens + source.choice([0, 1, 9]), width) for _ in range(2)]
    caches = [source.strided(source.values(s, stored, False), False, True) for s in shapes]
    if at:
        pos = np.full(source.choice([(), (1,)]), pos, source.dtype(INTEGERS))
    return attention_call(q, k, v, *caches, pos)


def topk_call(x, k, axis=-1, largest=True, index=np.int32):
    order = reference.topk(wide(x), k, axis, largest)
    settings = k, axis % x.ndim, largest, True
    keywords = {"k": k, "axis": axis, "largest": largest}
    call = Call([x], np.take_along_axis(x, order, axis), x.dtype, settings, keywords)
    indices = Call([], order.astype(index), np.dtype(index))
    return replace(call, others=(indices,), settings=settings)


@case("topk", "TopK")
def topk(source):
    values = source.values(source.shape(1), source.dtype(NARROW))
    x = source.strided(np.floor(values) if source.integer(0, 1) else values)
    axis = source.choice([-1, source.integer(-x.ndim, x.ndim - 1)])
    length = x.shape[axis]
    k = source.choice([2, 1, source.integer(0, min(length + 2, 1200))])
    index = source.choice([d for d in INTEGERS if np.iinfo(d).max >= length - 1])
    return topk_call(x, k, axis, bool(source.integer(0, 1)), index)
