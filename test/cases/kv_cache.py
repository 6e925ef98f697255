"""Storing keys and values."""

import math
from dataclasses import replace

import numpy as np

from cases.support import declare
from cases.support.calls import Call
from cases.support.data import ids_outside, normal
from cases.support.notation import DTYPE, SHAPE
from reference.dtypes import BF16, F16, INTEGERS, NARROW, convert

BOTH = ["paged_caching", "kv_caching"]
CACHES = {"k_cache": "F16 [3,2,8,6]", "v_cache": "F16 [3,2,8,5]"}


def caching_call(store, k_cache, v_cache, k, v, places):
    """store(cache, tokens, places) works in place."""
    results = []
    for cache, tokens in (k_cache, k), (v_cache, v):
        after = cache.copy()
        store(after, convert(tokens, cache.dtype), places.tolist())
        results.append(Call([], after, cache.dtype, before=cache))
    return replace(results[0], inputs=[k, v, places], others=(results[1],))


def store_in_slots(cache, tokens, slots):
    for token, slot in zip(tokens, slots, strict=True):
        if slot >= 0:
            cache[slot // cache.shape[2], :, slot % cache.shape[2]] = token


def store_after_past(cache, tokens, past):
    for rows, new, first in zip(cache, tokens, past, strict=True):
        rows[:, first : first + new.shape[1]] = new


def tensors(source, cached, new, width):
    """The two caches, k and v, whose shapes are given without the width."""
    widths, dtype = (width, source.choice([width, 3])), source.dtype(NARROW)
    caches = [source.values((*cached, n), source.choice(NARROW)) for n in widths]
    return *caches, *(source.array((*new, n), dtype) for n in widths)


@declare.case(
    "paged_caching",
    "PagedCaching",
    CACHES | {"k": "F32 [4,2,6]", "v": "F32 [4,2,5]", "slots": "I64 [4]"},
    needs_out=True,
)
def paged_caching(source):
    *rows, width = source.shape(1, 3)
    tokens, heads = math.prod(rows[:1]), math.prod(rows[1:])
    blocks, page = source.integer(1, 3), source.choice([2, 1, 5])
    index = source.choice(INTEGERS)
    slots = source.rng.integers(max(np.iinfo(index).min, -2), blocks * page, tokens).astype(index)
    arrays = tensors(source, (blocks, heads, page), (tokens, heads), width)
    return caching_call(store_in_slots, *arrays, source.strided(slots))


@declare.case(
    "kv_caching",
    "KVCaching",
    CACHES | {"k": "F32 [3,2,4,6]", "v": "F32 [3,2,4,5]", "past": "I64 [3]"},
    needs_out=True,
)
def kv_caching(source):
    *rows, width = source.shape(1, 4)
    batch, heads, tokens = (1, 1, 1, *rows)[-3:]
    batch, tokens = (tokens, batch) if source.integer(0, 1) else (batch, tokens)
    spare = source.choice([2, 0, 1])
    arrays = tensors(source, (batch, heads, tokens + spare), (batch, heads, tokens), width)
    return caching_call(store_after_past, *arrays, source.ids((batch,), spare + 1))


declare.rules(
    *[
        (BOTH, name, *rule)
        for name in CACHES
        for rule in [
            ("BF16", "F64", DTYPE, f"{name} has dtype F64, expected"),
            ("", "[2,8,6]", SHAPE, f"{name} has shape [2, 8, 6], expected rank 4"),
        ]
    ],
    (BOTH, "v_cache", "", "[3,2,9,5]", SHAPE, "v_cache has shape [3, 2, 9, 5], expected [3, 2, 8, 5] since k_cache"),
    (BOTH, "k v", "BF16", "I32", DTYPE, "k has dtype I32, expected"),
    (BOTH, "v", "F32", "F16", DTYPE, "v has dtype F16, expected F32 as for k"),
    (BOTH, "k", "", "[4,6]", SHAPE, "k has shape [4, 6], expected rank"),
    *[("paged_caching", "k", "", shape, SHAPE, "expected [4, 2, 6] since k_cache") for shape in ("[4,1,6]", "[4,2,5]")],
    ("paged_caching", "v", "", "[3,2,5]", SHAPE, "v has shape [3, 2, 5], expected [4, 2, 5] since k has"),
    ("paged_caching", "v", "", "[4,2,6]", SHAPE, "v has shape [4, 2, 6], expected [4, 2, 5] since v_cache"),
    ("paged_caching", "slots", "U8", "F32", DTYPE, "slots has dtype F32, expected"),
    ("paged_caching", "slots", "", "[5]", SHAPE, "slots has shape [5], expected [4] since k"),
    ("paged_caching", "k_cache v_cache", ("[1,2,1,6]", "[1,2,1,5]"), ("[3,2,0,6]", "[3,2,0,5]"), SHAPE, "expected a row or more"),
    ("kv_caching", "k v", ("[3,2,8,6]", "[3,2,8,5]"), ("[3,2,9,6]", "[3,2,9,5]"), SHAPE, "k has shape [3, 2, 9, 6], expected [3, 2, 8, 6] since k_cache"),
    ("kv_caching", "k", "", "[2,2,4,6]", SHAPE, "k has shape [2, 2, 4, 6], expected [3, 2, 4, 6]"),
    ("kv_caching", "v", "", "[3,2,3,5]", SHAPE, "v has shape [3, 2, 3, 5], expected [3, 2, 4, 5] since k has"),
    ("kv_caching", "past", "U8", "F32", DTYPE, "past has dtype F32, expected"),
    ("kv_caching", "past", "", "[1]", SHAPE, "past has shape [1], expected [3] since k"),
)  # fmt: skip

declare.huge(BOTH, {"k_cache v_cache": ("[3,2,2**48,6]", "[3,2,2**48,5]")})
declare.huge("paged_caching", {"k v slots": ("[2**48,2,6]", "[2**48,2,5]", "[2**48]")})


@declare.refused_run(index=INTEGERS)
def a_place_outside_the_cache(index):
    places, caches = np.zeros(3, index), normal(2, 3, 2, 8, 4)
    call = caching_call(store_in_slots, *caches, *normal(2, 3, 2, 4), places)
    for places[2] in (value for value in ids_outside(24, index) if value >= 0):
        yield "paged_caching", call, f"slots holds {places[2]} at position 2, expected one below 24"
    places[2] = 0
    call = caching_call(store_after_past, *caches, *normal(2, 3, 2, 5, 4), places)
    for places[2] in ids_outside(4, index):
        yield "kv_caching", call, f"past holds {places[2]} at position 2, expected 0 to 3"


@declare.check()
def a_key_past_the_range_of_f16_is_stored_as_infinity(op):
    k = np.float32([65519, 65520, -1e9]).reshape(1, 1, 3)
    for dtype, stored in (F16, [65504, np.inf, -np.inf]), (BF16, [65536, 65536, -238 * 2**22]):
        k_cache, _ = op.paged_caching(*np.zeros((2, 1, 1, 1, 3), dtype), k, k, [0])
        assert k_cache.ravel().tolist() == stored
