"""Attention over a paged cache."""

import itertools
import math
from dataclasses import replace

import numpy as np

from cases.flash_attention import flash_attention_call
from cases.support import declare
from cases.support.calls import Call
from cases.support.data import ids_outside
from cases.support.notation import DTYPE, PARAM, SHAPE, STRIDES
from reference.dtypes import F16, F32, INTEGERS, NARROW

DECODE, PREFILL, EX = ALL_FORMS = [
    "paged_attention",
    "paged_attention_prefill",
    "paged_attention_ex",
]
TENSORS = {"out": "F32 [3,4,5]", "q": "F32 [3,4,6]"}
TENSORS |= {"k_cache": "F16 [7,2,8,6]", "v_cache": "F16 [7,2,8,5]"}
TENSORS |= {"tables": "I32 [3,2]", "lengths": "I32 [3]"}


def keys_of(cache, table, length):
    """[Hkv, length, D]. An entry that is no block stands for any."""
    key, page = np.arange(length), cache.shape[2]
    return cache[np.clip(table[key // page], 0, len(cache) - 1), :, key % page].swapaxes(0, 1)


def paged_call(
    q, k_cache, v_cache, tables, lengths, q_offsets=None, slopes=None, sinks=None,
    scale=0.25, soft_cap=0.0, window=0,
):  # fmt: skip
    """For the Ex form. Each sequence is attention under the mask that its positions make."""
    expected, absolute = np.zeros((2, *q.shape[:2], v_cache.shape[3]))
    offsets = range(len(q) + 1) if q_offsets is None else q_offsets.tolist()
    spans = itertools.pairwise(offsets)
    for table, length, (first, end) in zip(tables, lengths.tolist(), spans, strict=True):
        if not length or first == end:
            continue
        ahead = np.arange(length) - np.arange(length - (end - first), length)[:, None]
        bias = 0 if slopes is None else slopes[:, None, None] * ahead
        mask = np.where((ahead <= 0) & (ahead > -(window or length)), bias, -np.inf)
        k, v = (keys_of(cache, table.astype(int), length) for cache in (k_cache, v_cache))
        alone = flash_attention_call(
            q[first:end].swapaxes(0, 1), k, v, mask, sinks, scale, soft_cap
        )
        expected[first:end] = alone.expected.swapaxes(0, 1)
        absolute[first:end] = alone.absolute.swapaxes(0, 1)
    keywords = {"scale": scale, "soft_cap": soft_cap, "window": window}
    inputs = [q, k_cache, v_cache, tables, lengths, q_offsets, slopes, sinks]
    parameters = tuple(keywords.values())
    return Call(inputs, expected, q.dtype, parameters, keywords, 1, absolute, dense_rows=(1, 2))


def as_infinicore(call):
    """The name and the call of the form that InfiniCore has for these arguments."""
    *required, q_offsets, slopes, _ = call.inputs
    name, offsets = (DECODE, []) if q_offsets is None else (PREFILL, [q_offsets])
    inputs, scale = [*required, *offsets, slopes], call.parameters[0]
    changes = {"inputs": inputs, "parameters": (scale,), "keywords": {"scale": scale}}
    return name, replace(call, **changes, named=("slopes",))


def paged_inputs(
    tokens, lengths, group=2, page=16, width=16, stored=F16, heads=2, window=0, value_width=None
):  # fmt: skip
    """q, the caches, tables, lengths and q_offsets for sequences with that many new tokens each. The
    blocks are shuffled. Whatever no query sees is NaN in the caches, and -1 in the tables."""
    rng = np.random.default_rng([*tokens, *lengths, page, width])
    columns = -(-max(lengths, default=0) // page)
    blocks = sum(-(-length // page) for length in lengths) + 1
    free = iter(rng.permutation(blocks))
    tables = np.full((len(lengths), columns), -1, np.int32)
    widths = width, width if value_width is None else value_width
    caches = [np.full((blocks, heads, page, n), np.nan, stored) for n in widths]
    for table, new, length in zip(tables, tokens, lengths, strict=True):
        seen = np.arange(max(length - new + 1 - window, 0) if window else 0, length if new else 0)
        for entry in np.unique(seen // page):
            table[entry] = next(free)
        for cache in caches:
            values = rng.standard_normal((len(seen), heads, cache.shape[3]), np.float32)
            cache[table[seen // page], :, seen % page] = values
    q = rng.standard_normal((sum(tokens), heads * group, width), np.float32)
    return [q, *caches, tables, np.int32(lengths), np.cumsum([0, *tokens], dtype=np.int32)]


@declare.case(DECODE, "PagedAttention", TENSORS | {"slopes": None, "scale": 0.5}, 30, form=DECODE)
@declare.case(
    PREFILL,
    "PagedAttentionPrefill",
    TENSORS | {"q_offsets": "I32 [4]", "slopes": None, "scale": 0.5},
    30,
    form=PREFILL,
)
@declare.case(
    EX,
    "PagedAttentionEx",
    TENSORS
    | dict.fromkeys(["q_offsets", "slopes", "sinks"])
    | {"scale": 0.5, "soft_cap": 0.0, "window": 0},
    50,
    python=DECODE,
    form=EX,
)
def paged_attention(source, form):
    """Small ones, in any layout. operators/test_paged_attention.py has the sizes."""
    *rows, width = source.shape(1, 3)
    count, width = min(math.prod(rows), 40), min(width, 80)
    ragged = form == PREFILL or (form == EX and source.integer(0, 2))
    cuts = sorted(source.integer(0, count) for _ in range(source.integer(0, 3)))
    tokens = np.diff([0, *cuts, count]).tolist() if ragged else [1] * count
    lengths = [(n + source.choice([0, 3, 1, 20])) * (source.integer(0, 7) < 7) for n in tokens]
    window = source.choice([0, 0, 1, 5]) if form == EX else 0
    q, *caches, tables, lengths, q_offsets = paged_inputs(
        tokens, lengths, source.choice([2, 1, 3, 9]), source.choice([4, 1, 7, 16]), width,
        source.choice(NARROW), source.integer(1, 2), window, source.choice([width, 3]),
    )  # fmt: skip
    if ragged and source.integer(0, 2) == 2:  # rows that no sequence owns
        q, q_offsets = np.pad(q, [(1, 2), (0, 0), (0, 0)], constant_values=np.nan), q_offsets + 1
    q = source.strided(q.astype(source.dtype(NARROW)), repeats=False)
    caches = [source.strided(cache, False, True) for cache in caches]
    wide_enough = [dtype for dtype in INTEGERS if np.iinfo(dtype).max >= len(caches[0])]
    tables, lengths, q_offsets = (
        source.strided(array.astype(source.choice(wide_enough)), repeats=False)
        for array in (tables, lengths, q_offsets)
    )
    slopes = sinks = None
    if source.integer(0, 1):  # Their products with a distance are exact.
        slopes = source.strided((source.rng.integers(0, 16, q.shape[1]) / 16).astype(F32))
    if form == EX and source.integer(0, 1):
        sinks = source.array(q.shape[1:2], F32, False)
    call = paged_call(
        q, *caches, tables, lengths, q_offsets if ragged else None, slopes, sinks,
        source.choice([0.25, 1.0, -0.5]), source.choice([0.0, 3.0]) if form == EX else 0.0, window,
    )  # fmt: skip
    return call if form == EX else as_infinicore(call)[1]


declare.rules(
    (ALL_FORMS, "out q", "BF16", "F64", DTYPE, "q has dtype F64, expected"),
    (ALL_FORMS, "out", "F32", "F16", DTYPE, "out has dtype F16, expected F32 as for q"),
    (ALL_FORMS, "q", "", "[3,6]", SHAPE, "q has shape [3, 6], expected rank 3"),
    *[
        (ALL_FORMS, name, *rule)
        for name in ("k_cache", "v_cache")
        for rule in [
            ("BF16", "F64", DTYPE, f"{name} has dtype F64, expected"),
            ("", "[2,8,6]", SHAPE, f"{name} has shape [2, 8, 6], expected rank 4"),
            ("/[96,6,12,1]", "/[96,48,1,8]", STRIDES, f"{name} has strides [96, 48, 1, 8], expected a last stride of 1"),
        ]
    ],
    (ALL_FORMS, "k_cache v_cache", ("[7,4,8,6]", "[7,4,8,5]"), ("[7,3,8,6]", "[7,3,8,5]"), SHAPE, "k_cache has shape [7, 3, 8, 6], expected a number of heads that divides the 4 of q"),
    (ALL_FORMS, "k_cache", "", "[7,2,8,5]", SHAPE, "k_cache has shape [7, 2, 8, 5], expected [7, 2, 8, 6] since q"),
    *[(ALL_FORMS, "v_cache", "", shape, SHAPE, "expected [7, 2, 8, 5] since k_cache") for shape in ("[6,2,8,5]", "[7,1,8,5]", "[7,2,4,5]")],
    (ALL_FORMS, "out", "", "[4,3,5]", SHAPE, "out has shape [4, 3, 5], expected [3, 4, 5] since q"),
    (ALL_FORMS, "out", "", "[3,4,6]", SHAPE, "out has shape [3, 4, 6], expected [3, 4, 5] since v_cache"),
    *[(ALL_FORMS, name, "U8", "F32", DTYPE, f"{name} has dtype F32, expected") for name in ("tables", "lengths")],
    (ALL_FORMS, "lengths", "", "[3,1]", SHAPE, "lengths has shape [3, 1], expected rank 1"),
    (ALL_FORMS, "tables", "[3,0]", "[3]", SHAPE, "tables has shape [3], expected rank 2"),
    (ALL_FORMS, "tables", "[3,9]", "[4,2]", SHAPE, "tables has shape [4, 2], expected [3, 2] since lengths"),
    (ALL_FORMS, "tables", "[3,2**20]", "I8 [3,2**54]", SHAPE, "expected rows that name at most 2^56 keys in blocks of 8"),
    ([DECODE, EX], "lengths tables", ("", ""), ("[2]", "[2,2]"), SHAPE, "lengths has shape [2], expected [3] since q"),
    ([PREFILL, EX], "q_offsets", "U8 [4]", "F32 [4]", DTYPE, "q_offsets has dtype F32, expected"),
    ([PREFILL, EX], "q_offsets", "I32 [4]", "I32 [3]", SHAPE, "q_offsets has shape [3], expected [4] since lengths"),
    *[
        (forms, name, "F32 [4]", *rule)
        for forms, name in [(ALL_FORMS, "slopes"), (EX, "sinks")]
        for rule in [("F16 [4]", DTYPE, f"{name} has dtype F16, expected F32"), ("F32 [2]", SHAPE, f"{name} has shape [2], expected [4]")]
    ],
    (ALL_FORMS, "scale", -3e38, math.nan, PARAM, "scale is nan, expected a finite value"),
    (EX, "soft_cap", 0.0, -1.0, PARAM, "soft_cap is -1, expected a finite value of 0 or more"),
)  # fmt: skip

declare.huge(
    ALL_FORMS,
    {"k_cache v_cache": ("[2**46,2,8,6]", "[2**46,2,8,5]"), "tables": "[3,2**40]"},
)
declare.huge(PREFILL, {"out q": ("[2**48,4,5]", "[2**48,4,6]")})
declare.huge(
    DECODE, {"out q tables lengths": ("[2**46,4,5]", "[2**46,4,6]", "[2**46,2]", "[2**46]")}
)
declare.huge(EX, {"window": 2**64 - 1})


@declare.replayed(stored=NARROW)
def both_forms_over_pages(stored):
    arrays = paged_inputs([1, 40, 0, 3, 1], [300, 150, 9, 130, 0], width=35, stored=stored)
    yield as_infinicore(paged_call(*arrays))
    arrays = paged_inputs([1, 1], [131, 20], 3, 5, 64, stored)
    yield as_infinicore(paged_call(*arrays[:-1]))
    arrays = paged_inputs([2, 20], [200, 170], 2, 32, 8, stored, window=140)
    per_head = np.array([0.5, 0.25, 0, 0.125], F32)
    yield EX, paged_call(*arrays, per_head, per_head, 0.5, 2.0, 140)


@declare.refused_run(index=INTEGERS, ragged=[False, True])
def a_bad_table_length_or_offset(index, ragged):
    q, k_cache, v_cache, *indices = paged_inputs([20, 3] if ragged else [1, 1], [40, 17])
    tables, lengths, q_offsets = (array.astype(index) for array in indices)
    name, call = as_infinicore(
        paged_call(q, k_cache, v_cache, tables, lengths, q_offsets if ragged else None)
    )

    def spoilt(array, place, values, words):
        good = array[place]
        for array[place] in values:
            yield name, call, words.format(array[place])
        array[place] = good

    words = "tables holds {} at [1, 1], expected a block in [0, 6)"
    yield from spoilt(tables, (1, 1), ids_outside(6, index), words)
    words = "lengths holds {} at position 1, expected 0 to 48"
    yield from spoilt(lengths, 1, ids_outside(49, index), words)
    words = f"tables holds {tables[1, 2]} at [1, 2]"
    yield from spoilt(lengths, 1, [33], words)
    if ragged:
        words = "lengths holds {} at position 1, expected it to count that sequence's 3 new tokens"
        yield from spoilt(lengths, 1, [1, 2], words)
        words = "q_offsets holds {} at position 2, expected 20 to 23"
        yield from spoilt(q_offsets, 2, [19, *ids_outside(24, index)], words)
        words = "q_offsets holds {} at position 0, expected 0 to 23"
        yield from spoilt(q_offsets, 0, ids_outside(24, index), words)


SMALL = paged_inputs([1], [2])
declare.python_refuses(
    (lambda op: op.paged_attention(*SMALL, window=-1), ValueError, PARAM, "window is -1, expected 0"),
)  # fmt: skip


@declare.beside_torch()
def paged_attention_is_sdpa(op, torch):
    q, k_cache, v_cache, tables, *_ = arrays = paged_inputs([9], [50], stored=F32)
    k, v = (torch.from_numpy(keys_of(cache, tables[0], 50)) for cache in (k_cache, v_cache))
    mask = torch.ones(9, 50, dtype=bool).tril(41).triu(41 - 19)
    theirs = torch.nn.functional.scaled_dot_product_attention(
        torch.from_numpy(q).transpose(0, 1), k, v, mask, enable_gqa=True
    )
    yield op.paged_attention(*map(torch.from_numpy, arrays), window=20), theirs.transpose(0, 1)
