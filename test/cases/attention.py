"""Rotary position embedding, and grouped-query attention over a KV cache."""

import itertools
import math
from dataclasses import replace

import numpy as np

from cases.softmax import EXP_ULPS, below_top, causal, softmax
from cases.support import declare
from cases.support.calls import Call, finite
from cases.support.data import ids_outside, normal, small_matrix
from cases.support.notation import (
    DTYPE,
    PARAM,
    SHAPE,
    STRIDES,
)
from reference.dtypes import EPSILON, F16, F32, FLOATS, INTEGERS, NARROW, computed_in, wide, wider

ROPE_LAYOUTS = ("gpt_j", "gpt_neox")  # in the order of infiniopRoPEAlgo_t
ATTENTIONS = ["attention", "attention_at"]
TABLES = {"sin": "F32 [9,3]", "cos": "F32 [9,3]"}
ATTENTION = {"out": "F32 [3,4,6]", "q": "F32 [4,3,6]", "k": "F32 [2,3,6]", "v": "F32 [2,3,6]"}
ATTENTION |= {"k_cache": "F32 [2,9,6]", "v_cache": "F32 [2,9,6]"}


def pairs(width, layout):
    """Where the first and the second elements of a head's pairs are."""
    if layout == "gpt_j":
        return np.s_[..., 0::2], np.s_[..., 1::2]
    return np.s_[..., : width // 2], np.s_[..., width // 2 :]


def rotated(x, pos, sin, cos, layout):
    """The result, and the size of the two products in each element."""
    first, second = pairs(x.shape[-1], layout)
    u, v, s, c = x[first], x[second], sin[pos][..., None, :], cos[pos][..., None, :]
    y, size = np.empty_like(x), np.empty_like(x)
    y[first], y[second] = u * c - v * s, u * s + v * c
    size[first], size[second] = abs(u * c) + abs(v * s), abs(u * s) + abs(v * c)
    return y, size


def for_each_head(cache, q):
    return cache.repeat(q.shape[-3] // cache.shape[-3], -3)


def scaled_scores(q, keys):
    """[Hq, S, T], for q [Hq, S, D] and keys [Hkv, T, D]."""
    return q @ for_each_head(keys, q).swapaxes(1, 2) / np.sqrt(max(q.shape[-1], 1))


def attended(q, keys, values):
    """[S, Hq, D]. The last S keys are those of the queries' own tokens."""
    return (softmax(causal(scaled_scores(q, keys))) @ for_each_head(values, q)).swapaxes(0, 1)


def rope_call(x, pos, sin, cos, layout):
    y, size = rotated(wider(x), pos, wider(sin), wider(cos), layout)
    parameters, keywords = (ROPE_LAYOUTS.index(layout),), {"layout": layout}
    call = Call([x, pos, sin, cos], wide(y), x.dtype, parameters, keywords, 1, EPSILON * wide(size))
    return replace(call, in_place=(0,), dense_rows=(2, 3))


@declare.case(
    "rope", "RoPE", {"y": "F32 [4,2,6]", "x": "F32 [4,2,6]", "pos": "I32 [4]", **TABLES, "algo": 0}
)
def rope(source):
    *batch, half = source.shape(2, 4)
    if len(batch) == 1:
        batch.insert(source.integer(0, 1), source.integer(1, 2))
    x = source.array((*batch, 2 * half), source.dtype(), edges=False)
    dtype = source.choice([x.dtype, computed_in(x.dtype)])
    tables = source.values((2, source.integer(1, 7), half), dtype, edges=False)
    sin, cos = (source.strided(table, dense_rows=True) for table in tables)
    pos = source.ids(source.choice([batch[:-1], batch[-2:-1]]), len(sin))
    return rope_call(x, pos, sin, cos, source.choice(ROPE_LAYOUTS))


def weighing_error(weights, gaps, score_error, sizes):
    """A bound on what F32 scores, weights and sums cost each element of the result. `score_error`
    is in epsilons, and `sizes` are the magnitudes of the values."""
    count = weights.shape[-1]
    # In epsilons. A weight suffers from its score's error, three roundings of its gap, and an
    # exponential and a product for each part of the keys, of which a part has 120 or more.
    weight = score_error + 1.5 * gaps + (count // 120 + 2) * (EXP_ULPS + 1)
    # Then come the additions within a part, which has at most 128, and those of the parts.
    spoilt = weights * np.expm1(EPSILON * (weight + (min(count, 128) + count // 120 + 2) / 2))
    # The divisor has the same errors. A weight that would be subnormal may be 0.
    return (spoilt + 2.0**-126) @ sizes + spoilt.sum(-1, keepdims=True) * (weights @ sizes)


def attention_error(q, keys, values):
    scores, sizes = causal(scaled_scores(q, keys)), np.abs(for_each_head(values, q))
    additions = q.shape[-1] / 2 * finite(scaled_scores(np.abs(q), np.abs(keys)))
    error = weighing_error(softmax(scores), finite(-below_top(scores)), additions, sizes)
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
    call = Call([q, k, v, k_cache, v_cache], attended(*exact), q.dtype, ulps=1)
    call = replace(call, absolute=attention_error(*exact), updated=updated, dense_rows=(3, 4))
    if isinstance(pos, np.ndarray):
        return replace(call, inputs=[*call.inputs, pos])
    return replace(call, parameters=(pos,), keywords={"pos": pos})


@declare.case("attention", "Attention", ATTENTION | {"pos": 0}, examples=40, at=False)
@declare.case(
    "attention_at",
    "AttentionAt",
    ATTENTION | {"pos": "I32 []"},
    examples=40,
    python="attention",
    at=True,
)
def attention(source, at):
    """Small ones, in any layout. operators/test_attention.py has the sizes."""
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


def attention_inputs(group, tokens, pos, width=16, dtype=F32, stored=F32, heads=2, spare=3):
    """q, k, v and the two caches. `heads` are those of keys, and each serves `group` of queries."""
    rng = np.random.default_rng([group, tokens, pos, width])
    new = [rng.normal(size=(n, tokens, width)) for n in (heads * group, heads, heads)]
    caches = rng.normal(size=(2, heads, pos + tokens + spare, width)).astype(stored)
    return [*(array.astype(dtype) for array in new), *caches]


declare.rules(
    ("rope", "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    ("rope", "algo", 1, 2, PARAM, "algo is 2, expected GPT_J or GPT_NEOX"),
    ("rope", "y x sin cos", "F64", "I32", DTYPE, "x has dtype I32, expected"),
    ("rope", "y x", "[4,1,6]", "[4,6]", SHAPE, "x has shape [4, 6], expected rank 3 to 4"),
    ("rope", "y x", "[5,4,2,6]", "[1,5,4,2,6]", SHAPE, "expected rank 3 to 4"),
    ("rope", "y x", "[4,2,6]", "[4,2,7]", SHAPE, "x has shape [4, 2, 7], expected an even last length"),
    ("rope", "y", "[4,2,6]", "[2,4,6]", SHAPE, "y has shape [2, 4, 6], expected [4, 2, 6]"),
    (["rope", "attention_at"], "pos", "U8", "F32", DTYPE, "pos has dtype F32, expected"),
    ("rope", "pos", "[4]", "[3]", SHAPE, "pos has shape [3], expected [4]"),
    ("rope", "pos", "[5,4]", "[1,4]", SHAPE, "pos has shape [1, 4], expected [5, 4]", {"y x": "[5,4,2,6]"}),
    ("rope", "sin cos", "F32", "F16", DTYPE, "sin has dtype F16, expected F32 as for x"),
    ("rope", "sin cos", "F32", "BF16", DTYPE, "sin has dtype BF16, expected F16 or F32", {"y x": "F16"}),
    ("rope", "sin cos", "F64", "F32", DTYPE, "sin has dtype F32, expected F64 as for x", {"y x": "F64"}),
    ("rope", "sin cos", "[1,3]", "[3]", SHAPE, "sin has shape [3], expected rank 2"),
    ("rope", "sin cos", "[9,3]", "[9,6]", SHAPE, "sin has shape [9, 6], expected [9, 3]"),
    ("rope", "cos", "F32", "F16", DTYPE, "cos has dtype F16, expected F32 as for sin"),
    ("rope", "cos", "[9,3]", "[8,3]", SHAPE, "cos has shape [8, 3], expected [9, 3]"),
    *[("rope", name, "/[6,1]", "/[6,2]", STRIDES, f"{name} has strides [6, 2], expected a last stride of 1") for name in TABLES],
    (ATTENTIONS, "out q k v", "BF16", "F64", DTYPE, "q has dtype F64, expected"),
    *[(ATTENTIONS, name, "F32", "F16", DTYPE, f"{name} has dtype F16, expected F32 as for") for name in ("out", "k", "v", "v_cache")],
    (ATTENTIONS, "k_cache v_cache", "F16", "F64", DTYPE, "k_cache has dtype F64, expected"),
    *[(ATTENTIONS, name, "", "[3,6]", SHAPE, f"{name} has shape [3, 6], expected rank 3") for name in ("q", "k", "k_cache", "v_cache")],
    (ATTENTIONS, "k v", "[2,3,6]", "[3,3,6]", SHAPE, "k has shape [3, 3, 6], expected a number of heads that divides the 4 of q"),
    (ATTENTIONS, "k v", "[2,3,6]", "[0,3,6]", SHAPE, "k has shape [0, 3, 6], expected a number of heads that divides"),
    (ATTENTIONS, "k v", "[2,3,6]", "[2,4,6]", SHAPE, "k has shape [2, 4, 6], expected [2, 3, 6]"),
    (ATTENTIONS, "v", "[2,3,6]", "[2,3,8]", SHAPE, "v has shape [2, 3, 8], expected [2, 3, 6]"),
    (ATTENTIONS, "out", "[3,4,6]", "[4,3,6]", SHAPE, "out has shape [4, 3, 6], expected [3, 4, 6]"),
    *[
        (ATTENTIONS, name, *rule)
        for name in ("k_cache", "v_cache")
        for rule in [
            ("[2,3,6]", "[2,2,6]", SHAPE, f"{name} has shape [2, 2, 6], expected [2, 3, 6]"),
            ("[2,9,6]", "[4,9,6]", SHAPE, f"{name} has shape [4, 9, 6], expected [2, 9, 6]"),
            ("[2,9,6]", "[2,9,8]", SHAPE, f"{name} has shape [2, 9, 8], expected [2, 9, 6]"),
            ("/[6,12,1]", "/[54,1,9]", STRIDES, f"{name} has strides [54, 1, 9], expected a last stride of 1"),
            ("/[54,6,1]", "/[0,6,1]", STRIDES, "an output must not overlap itself"),
        ]
    ],
    ("attention", "pos", 6, 7, PARAM, "pos is 7, expected 0 to 6 since the caches have 9 rows"),
    ("attention", "pos", 2, 3, PARAM, "pos is 3, expected 0 to 2 since the caches have 5 rows", {"v_cache": "[2,5,6]"}),
    ("attention", "pos", 0, 2**64 - 1, PARAM, "pos is 18446744073709551615, expected 0 to 6"),
    ("attention_at", "pos", "[1,1]", "[2]", SHAPE, "pos has shape [2], expected one element"),
)  # fmt: skip

declare.huge("rope", {"y x": "[2**46,2,6]", "pos": "I8 [2**46]"})
declare.huge(
    "attention", {"out": "[2**44,4,6]", "q": "[4,2**44,6]", "k v k_cache v_cache": "[2,2**44,6]"}
)
declare.huge("attention_at", {"k_cache v_cache": "[2,2**46,6]"})


@declare.replayed(layout=ROPE_LAYOUTS)
def rope_of_either_layout(layout):
    for dtype, half in itertools.product(FLOATS, (1, 7, 16, 95)):
        for of_tables in dict.fromkeys([dtype, computed_in(dtype)]):
            x, tables = normal(2, 3, 2 * half, dtype=dtype), normal(2, 4, half, dtype=of_tables)
            yield "rope", rope_call(x, np.array([3, 1]), *tables, layout)


@declare.replayed(stored=NARROW)
def both_forms_of_attention(stored):
    # Split-K decode: one segment of keys, several, and one that the first rows cannot see.
    sizes = [(1, 1, 0, 1), (3, 1, 260, 80), (2, 4, 126, 19), (4, 1, 40, 64)]
    # Flash attention: part of a panel, several panels over two blocks of keys, and two bands.
    sizes += [(1, 9, 0, 7), (5, 7, 117, 33), (3, 23, 5, 16), (2, 9, 0, 64)]
    for group, tokens, pos, width in sizes:
        dtype = stored if width == 64 else F32
        arrays = attention_inputs(group, tokens, pos, width, dtype, stored)
        if dtype == stored:
            yield "attention", attention_call(*arrays, pos)
        else:
            yield "attention_at", attention_call(*arrays, np.array(pos, np.int32))


@declare.refused_run(index=INTEGERS)
def a_position_outside_the_tables(index):
    pos = np.full((2, 300), 8, index)
    call = rope_call(normal(2, 300, 1, 4), pos, *normal(2, 9, 2), "gpt_j")
    for value in ids_outside(9, index):
        pos[-1, -1] = value
        yield "rope", call, f"holds {value} at position 599, expected an id in [0, 9)"
    empty = np.empty((0, 2), F32)
    call = Call([normal(1, 1, 4), np.zeros(1, index), empty, empty], np.empty((1, 1, 4)), F32, (0,))
    yield "rope", call, "expected an id in [0, 0)"


X = small_matrix()
declare.python_refuses(
    (lambda op: op.rope(X, [0], X, X, "neox"), ValueError, PARAM, "layout is 'neox'")
)


@declare.decoder_benchmark()
def rope_rows(b):
    """ggml works out its sines in each call, and torch is given those of these positions."""
    x, half, torch = b.values(b.tokens, b.heads, b.head), b.head // 2, b.torch
    pos = np.arange(1, b.tokens + 1, dtype=np.int32)
    angles = np.arange(b.tokens + 1)[:, None] * 10000 ** (-np.arange(half) / half)
    sin, cos = (b.aligned(f(angles).astype(np.float32)) for f in (np.sin, np.cos))

    def with_torch(x, _, sin, cos, out):
        (u, v), s, c = x.chunk(2, -1), sin[1:, None], cos[1:, None]
        torch.mul(u, c, out=out[..., :half]).addcmul_(v, s, value=-1)
        torch.mul(u, s, out=out[..., half:]).addcmul_(v, c)
        return out

    neox = 2
    yield b.row(
        f"rope {list(x.shape)}", b.empty(*x.shape), (x, pos, sin, cos),
        b.bound(b.op.rope, "gpt_neox"),
        lambda graph, x, pos, *_: graph.call("rope", x, pos, b.head, neox), with_torch,
    )  # fmt: skip


@declare.decoder_benchmark()
def attention_rows(b):
    """The peers find the new keys and values in the caches; only we store them."""
    tokens, keys, torch = b.tokens, b.keys, b.torch
    q, mask = b.values(b.heads, tokens, b.head), b.mask(F16)

    def with_ggml(graph, q, _k, _v, *caches):
        return graph.call("flash_attn_ext", q, *caches, graph.tensor(mask), b.head**-0.5, 0.0, 0.0)

    def with_torch(q, _k, _v, *caches, out):
        return torch.nn.functional.scaled_dot_product_attention(
            q[None], caches[0][None], caches[1][None], is_causal=tokens > 1, enable_gqa=True
        )[0].transpose(0, 1)

    for name, dtype in ("F32", F32), ("F16", F16):
        caches = b.values(2, b.kv_heads, keys, b.head, dtype=dtype)
        k, v = caches[:, :, -tokens:].astype(np.float32)
        yield b.row(
            f"attention, {tokens} of {keys} tokens, {name} cache", b.empty(tokens, b.heads, b.head),
            (q, k, v, *caches), b.bound(b.op.attention, keys - tokens), with_ggml,
            with_torch if name == "F32" else None,  # It takes one type for all.
        )  # fmt: skip
