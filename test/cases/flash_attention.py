"""Grouped-query attention under a mask."""

import math

import numpy as np

from cases.attention import for_each_head, weighing_error
from cases.softmax import below_top, softmax
from cases.support import declare
from cases.support.calls import Call, finite
from cases.support.notation import DTYPE, PARAM, SHAPE, STRIDES
from cases.unary import FUNCTIONS
from reference.dtypes import F16, F32, INTEGERS, NARROW, wide

NAME = "flash_attention"
VALID = {"out": "F32 [4,3,5]", "q": "F32 [4,3,6]", "k": "F16 [2,9,6]", "v": "F16 [2,9,5]"}
VALID |= {"mask": None, "sinks": None, "rows": None, "scale": 0.5, "soft_cap": 0.0}


def gathered(cache, rows):
    """Each batch's keys. An entry that is no row of the cache stands for any."""
    if rows is None:
        return cache
    return np.moveaxis(cache.reshape(cache.shape[-3:]).take(rows, 1, mode="clip"), 0, -3)


@np.errstate(all="ignore")
def flash_attention_call(q, k, v, mask=None, sinks=None, scale=0.25, soft_cap=0.0, rows=None):
    queries = wide(q)
    keys, values = (for_each_head(gathered(wide(cache), rows), q) for cache in (k, v))
    scores = scale * (queries @ keys.swapaxes(-1, -2))
    terms = np.zeros_like(scores)
    terms[...] = 0 if mask is None else wide(mask)
    hidden = terms == -np.inf
    values = np.where(hidden.all(-2)[..., None], 0, values)

    # A score's error, in epsilons: D additions and the scale; the cap; the mask.
    error = (q.shape[-1] + 1) / 2 * abs(scale) * (abs(queries) @ abs(keys).swapaxes(-1, -2))
    if soft_cap:
        scores = soft_cap * np.tanh(scores / soft_cap)
        error += (FUNCTIONS["tanh"].ulps + 1) * abs(scores)
    scores = np.where(hidden, -np.inf, scores + terms)
    error = finite(error + abs(scores) / 2)

    # A sink is one more key, whose value is 0.
    sink = np.zeros((*scores.shape[:-1], 1))
    sink[...] = -np.inf if sinks is None else wide(sinks)[:, None, None]
    scores = np.concatenate([scores, sink], -1)
    weights = np.where(hidden.all(-1, keepdims=True), 0, softmax(scores)[..., :-1])
    absolute = weighing_error(weights, finite(-below_top(scores))[..., :-1], error, abs(values))
    return Call(
        [q, k, v, mask, sinks, rows], weights @ values, q.dtype, (scale, soft_cap),
        {"scale": scale, "soft_cap": soft_cap}, 1, absolute, dense_rows=(1, 2),
    )  # fmt: skip


def visible(kind, tokens, keys, rng):
    """[S, T], of whether a token sees a key. The first and the last keys are padding."""
    key, pos = np.arange(keys), np.arange(tokens)[:, None] + keys * 7 // 8 - tokens
    return (key >= keys // 16) & {
        "causal": key <= pos,
        "window": (key <= pos) & (key > pos - keys // 3),
        # Each token has a sequence of its own: a prompt, and then keys among those of the others.
        "sequences": np.where(key < keys // 2, key * 2 * tokens // max(keys, 1), key % (tokens + 1))
        == np.arange(tokens)[:, None],
        # A prompt after keys that have been dropped here and there, and for a long stretch.
        "holes": (key <= pos) & (key % 5 != 2) & ((key < keys // 8) | (key > keys * 5 // 8)),
        "random": rng.random((tokens, keys)) < rng.choice([0, 0.05, 0.9, 0.9], (tokens, 1)),
    }[kind]


MASKS = ("causal", "window", "sequences", "holes", "random")


def draw_mask(kind, shape, rng, dtype=F16, biased=False):
    *leading, tokens, keys = shape
    seen = np.reshape([visible(kind, tokens, keys, rng) for _ in range(math.prod(leading))], shape)
    return np.where(seen, rng.normal(0, 2, shape) if biased else 0, -np.inf).astype(dtype)


def poison(mask, k, v):
    """Spoils the keys that are hidden from every query."""
    hidden = (wide(mask) == -np.inf).all(tuple(range(mask.ndim - 1)))
    k[..., hidden, ::2], k[..., hidden, 1::2] = np.nan, np.inf
    v[..., hidden, ::2], v[..., hidden, 1::2] = -np.inf, np.nan


def shared_cache(k, v, rng, cuts):
    """The batches' keys in one cache, as shuffled runs of rows, and the rows of each batch."""
    *batch, heads, keys, _ = k.shape
    count = math.prod(batch) * keys
    runs = np.split(np.arange(count), np.sort(rng.integers(0, count, cuts)))
    order = np.concatenate([runs[i] for i in rng.permutation(len(runs))])
    # As in llama.cpp, a row of the cache holds all its heads.
    pools = (x.swapaxes(-2, -3).reshape(count, heads, -1)[order].swapaxes(0, 1) for x in (k, v))
    k, v = (pool[None] if batch else pool for pool in pools)
    return k, v, np.argsort(order).reshape(*batch, keys).astype(np.int32)


@declare.case(NAME, "FlashAttnExt", VALID, examples=50)
def flash_attention(source):
    """Small ones, in any layout. operators/test_flash_attention.py has the sizes."""
    *rows, width = source.shape(1, 3)
    tokens, width = min(math.prod(rows), 70), min(width, 40)
    batch = source.choice([(), (1,), (2,)]) if tokens < 8 else source.choice([(), (1,)])
    heads, group = source.integer(1, 2), source.integer(1, 3)
    keys, value_width = source.choice([5, 1, 12, 17]), source.choice([width, 3])
    q = source.array((*batch, heads * group, tokens, width), source.dtype(NARROW), False)
    k, v = (
        source.values((*batch, heads, keys, n), source.choice(NARROW), False)
        for n in (width, value_width)
    )
    mask = sinks = rows = None
    if source.integer(0, 3):
        leading = [source.choice([1, n]) for n in q.shape[:-2]][source.integer(0, 2) :]
        kind, dtype, biased = source.choice(MASKS), source.choice(NARROW), source.integer(0, 1)
        mask = draw_mask(kind, (*leading, tokens, keys), source.rng, dtype, biased)
        poison(mask, k, v)
        mask = source.strided(mask, repeats=False)
    if source.integer(0, 1):
        sinks = source.array((heads * group,), F32, False)
    if source.integer(0, 2) == 0:
        k, v, rows = shared_cache(k, v, source.rng, source.choice([0, 4]))
        rows = source.strided(rows.astype(source.choice(INTEGERS)), repeats=False)
    k, v = (source.strided(cache, False, True) for cache in (k, v))
    scale, soft_cap = source.choice([0.25, 1.0, -0.5, 0.0]), source.choice([0.0, 0.0, 3.0])
    return flash_attention_call(q, k, v, mask, sinks, scale, soft_cap, rows)


def masked_inputs(kind, group, tokens, keys, width=16, stored=F16, heads=2, biased=False):
    """q, k, v and a mask as llama.cpp has them: a row of the cache holds all its heads."""
    rng = np.random.default_rng([group, tokens, keys, width])
    q = rng.normal(size=(tokens, heads * group, width)).astype(F32).swapaxes(0, 1)
    k, v = rng.normal(size=(2, keys, heads, width)).astype(stored).swapaxes(1, 2)
    mask = draw_mask(kind, (tokens, keys), rng, stored, biased)
    poison(mask, k, v)
    return q, k, v, mask


MASK = {"mask": "F16 [3,9]"}
BATCHED = {"out q k v": ("[2,4,3,5]", "[2,4,3,6]", "[2,2,9,6]", "[2,2,9,5]")}
SHARED = {"out q k v rows": ("[2,4,3,5]", "[2,4,3,6]", "[1,2,9,6]", "[1,2,9,5]", "I32 [2,7]")}

declare.rules(
    (NAME, "out q", "BF16", "F64", DTYPE, "q has dtype F64, expected"),
    (NAME, "out", "F32", "F16", DTYPE, "out has dtype F16, expected F32 as for q"),
    *[(NAME, name, "BF16", "F64", DTYPE, f"{name} has dtype F64, expected", MASK) for name in ("k", "v", "mask")],
    (NAME, "q", "", "[3,6]", SHAPE, "q has shape [3, 6], expected rank 3 to 4"),
    (NAME, "k", "", "[1,2,9,6]", SHAPE, "k has shape [1, 2, 9, 6], expected rank 3"),
    (NAME, "v", "", "[9,5]", SHAPE, "v has shape [9, 5], expected rank 3"),
    (NAME, "k v", ("[4,9,6]", "[4,9,5]"), ("[3,9,6]", "[3,9,5]"), SHAPE, "k has shape [3, 9, 6], expected a number of heads that divides the 4 of q"),
    (NAME, "k", "", "[2,9,5]", SHAPE, "k has shape [2, 9, 5], expected [2, 9, 6] since q"),
    (NAME, "k", "", "[1,2,9,6]", SHAPE, "k has shape [1, 2, 9, 6], expected [2, 2, 9, 6]", BATCHED),
    (NAME, "v", "", "[2,8,5]", SHAPE, "v has shape [2, 8, 5], expected [2, 9, 5] since k"),
    (NAME, "out", "", "[3,4,5]", SHAPE, "out has shape [3, 4, 5], expected [4, 3, 5] since q"),
    (NAME, "out", "", "[4,3,6]", SHAPE, "out has shape [4, 3, 6], expected [4, 3, 5] since v"),
    *[(NAME, name, "/[6,12,1]", "/[54,1,9]", STRIDES, f"{name} has strides [54, 1, 9], expected a last stride of 1") for name in "kv"],
    (NAME, "mask", "[1,1,3,9]", "[9]", SHAPE, "mask has shape [9], expected rank 2 to 4", MASK),
    *[
        (NAME, "mask", inside, outside, SHAPE, "expected [1 or 2, 1 or 4, 3, 9]", MASK, BATCHED)
        for inside, outside in [("[3,9]", "[1,9]"), ("[3,9]", "[3,8]"), ("[4,3,9]", "[2,3,9]"), ("[2,1,3,9]", "[4,1,3,9]")]
    ],
    (NAME, "sinks", "F32 [4]", "F16 [4]", DTYPE, "sinks has dtype F16, expected F32"),
    (NAME, "sinks", "F32 [4]", "F32 [2]", SHAPE, "sinks has shape [2], expected [4]"),
    (NAME, "rows", "U8 [7]", "F32 [7]", DTYPE, "rows has dtype F32, expected"),
    (NAME, "rows", "I32 [7]", "I32 [1,7]", SHAPE, "rows has shape [1, 7], expected rank 1"),
    (NAME, "rows", "", "I32 [1,7]", SHAPE, "rows has shape [1, 7], expected [2, 7] since q", SHARED),
    (NAME, "k v", ("", ""), ("[2,2,9,6]", "[2,2,9,5]"), SHAPE, "k has shape [2, 2, 9, 6], expected one batch since rows is given", SHARED),
    (NAME, "mask", "F16 [3,7]", "F16 [3,9]", SHAPE, "3, 7] since q has shape [2, 4, 3, 6] and rows [2, 7]", SHARED),
    (NAME, "scale", -3e38, math.inf, PARAM, "scale is inf, expected a finite value"),
    *[(NAME, "soft_cap", 0.0, cap, PARAM, "expected a finite value of 0 or more") for cap in (-1.0, math.inf, math.nan)],
)  # fmt: skip

WIDE = {"out q k v": ("[4,3,64]", "[4,3,64]", "[2,9,64]", "[2,9,64]")}
declare.ggml_cuda_rules(
    (NAME, "out q", "F32", "F16", DTYPE, "q has dtype F16, but ggml-cuda needs F32", WIDE),
    (NAME, "mask", "F16", "F32", DTYPE, "mask has dtype F32, but ggml-cuda needs F16", WIDE, MASK),
    (NAME, "q", "/[64,256,1]", "/[1,4,12]", STRIDES, "ggml-cuda needs a last stride of 1", WIDE),
    (NAME, "q k", ("[4,3,64]", "[2,9,64]"), ("[4,3,128]", "[2,9,128]"), SHAPE, "needs another width beside keys of 128", WIDE),
)  # fmt: skip

declare.huge(
    NAME,
    {"out q mask": ("[4,2**44,5]", "[4,2**44,6]", "F16 [2**44,9]")},
    {"k v mask": ("[2,2**46,6]", "[2,2**46,5]", "F16 [3,2**46]")},
)


@declare.replayed(stored=NARROW)
def both_forms_under_a_mask(stored):
    for kind, group, tokens, keys in [
        *[("causal", group, 1, 150) for group in (1, 2, 3, 4)],
        ("sequences", 3, 4, 70),
        ("holes", 3, 23, 150),
    ]:
        yield NAME, flash_attention_call(*masked_inputs(kind, group, tokens, keys, 35, stored))
    sinks = np.array([2, -1, 0, 1], F32)
    for tokens in (1, 20):
        arrays = masked_inputs("window", 2, tokens, 70, 8, stored, biased=True)
        yield NAME, flash_attention_call(*arrays, sinks, 0.5, 2.0)
        q, k, v, mask = arrays
        k, v, rows = shared_cache(k, v, np.random.default_rng(0), 3)
        yield NAME, flash_attention_call(q, k, v, mask, rows=rows)
