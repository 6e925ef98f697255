"""Reductions and selections."""

import itertools
from dataclasses import replace

import numpy as np

from cases.copy import aligned_shape
from cases.support import declare, ggml_cuda
from cases.support.calls import SUM_ULPS, Call, assert_same
from cases.support.data import gradient, normal, small_matrix, torch_images
from cases.support.notation import ALL, DTYPE, PARAM, SHAPE, STRIDES, M
from reference.dtypes import (
    ANY_DTYPE,
    EPSILON,
    F16,
    F32,
    FLOATS,
    INTEGERS,
    NARROW,
    NUMBERS,
    edge_values,
    wide,
)


def sums_of_tiles(dy, shape):
    pairs = zip(dy.shape, aligned_shape(shape, dy.ndim), strict=True)
    split = [length for n, m in pairs for length in (n // max(m, 1), m)]
    sums = dy.astype(np.longdouble).reshape(split).sum(tuple(range(0, len(split), 2)))
    return np.asarray(sums, float).reshape(shape)


def best_first(x, k, axis, largest):
    """The indices, best first. NaN is above everything, and the first of equals wins."""
    sign, nan = -1 if largest else 1, np.isnan(x)
    order = np.lexsort((sign * np.where(nan, 0, x), sign * nan), axis)
    return order.take(np.arange(min(k, x.shape[axis])), axis)


@declare.case("argmax", "Argmax", {"y": "I32 [4]", "x": M}, examples=100)
def argmax(source):
    *batch, width = source.shape(1)
    dtype = source.dtype(NUMBERS)
    values = source.values((*batch, max(width, 1)), dtype)
    ties = dtype in FLOATS and source.integer(0, 1)
    x = source.strided(np.floor(values) if ties else values)
    index = source.choice([d for d in INTEGERS if np.iinfo(d).max >= width - 1])
    return Call([x], np.asarray((wide(x) if dtype in FLOATS else x).argmax(-1), index), index)


@declare.case("count_equal", "CountEqual", {"y": "I64 []", "a": "I32 [4,6]", "b": "I32 [4,6]"})
def count_equal(source):
    shape, dtype = source.shape(), source.dtype(ANY_DTYPE[:-1])
    a, other = source.array(shape, dtype), source.values(shape, dtype)
    b = source.strided(np.where(source.rng.random(shape) < 0.7, a, other))
    return Call([a, b], np.asarray(np.sum(a == b), np.int64), np.dtype(np.int64))


def repeat_back_call(dy, shape):
    expected, size = (sums_of_tiles(v, shape) for v in (wide(dy), np.abs(wide(dy))))
    return Call([dy], expected, dy.dtype, (), {"shape": shape}, 1, SUM_ULPS * EPSILON * size, (0,))


@declare.case("repeat_back", "RepeatBack", {"dx": "F32 [2,3]", "dy": M}, examples=100)
def repeat_back(source):
    dy = source.array(source.shape(), source.dtype(), edges=False)
    return repeat_back_call(dy, source.tile_of(dy.shape))


def topk_call(x, k, axis=-1, largest=True, index=np.int32):
    order = best_first(wide(x), k, axis, largest)
    settings = k, axis % x.ndim, largest, True
    keywords = {"k": k, "axis": axis, "largest": largest}
    call = Call([x], np.take_along_axis(x, order, axis), x.dtype, settings, keywords)
    indices = Call([], order.astype(index), np.dtype(index))
    return replace(call, others=(indices,), settings=settings)


TOP_TWO = {"values": "F32 [4,2]", "indices": "I32 [4,2]", "x": M, "k": 2, "axis": 1}


@declare.case("topk", "TopK", TOP_TWO | {"largest": True, "sorted": True})
def topk(source):
    values = source.values(source.shape(1), source.dtype(NARROW))
    x = source.strided(np.floor(values) if source.integer(0, 1) else values)
    axis = source.choice([-1, source.integer(-x.ndim, x.ndim - 1)])
    length = x.shape[axis]
    k = source.choice([2, 1, source.integer(0, min(length + 2, 1200))])
    index = source.choice([d for d in INTEGERS if np.iinfo(d).max >= length - 1])
    return topk_call(x, k, axis, bool(source.integer(0, 1)), index)


declare.rules(
    ("repeat_back", ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    ("repeat_back", "dx", "F32", "F16", DTYPE, "dx has dtype F16, expected F32"),
    ("repeat_back", "dx", "[]", "[3,3]", SHAPE, "dx has shape [3, 3], expected lengths that divide"),
    ("argmax", "x", "U8", "BOOL", DTYPE, "x has dtype BOOL, expected"),
    ("argmax", "x", "[1]", "[]", SHAPE, "x has shape [], expected rank 1 to 8", {"y": "[]"}),
    ("argmax", "x", "[4,1]", "[4,0]", SHAPE, "expected a last axis that is not empty"),
    ("argmax", "y", "U8", "F32", DTYPE, "y has dtype F32, expected"),
    ("argmax", "x", "[4,128]", "[4,129]", DTYPE, "y has dtype I8, expected one that holds indices up to 128", {"y": "I8"}),
    ("argmax", "y", "[4]", "[4,1]", SHAPE, "y has shape [4, 1], expected [4]"),
    ("count_equal", "a b", "BOOL", "C64", DTYPE, "a has dtype C64, expected"),
    ("count_equal", "b", "I32", "U32", DTYPE, "b has dtype U32, expected I32 as for a"),
    ("count_equal", "b", "[4,6]", "[6]", SHAPE, "b has shape [6], expected [4, 6]"),
    ("count_equal", "y", "I64", "I32", DTYPE, "y has dtype I32, expected I64"),
    ("count_equal", "y", "[1,1]", "[2]", SHAPE, "y has shape [2], expected one element"),
    ("topk", "values x", "BF16", "F64", DTYPE, "x has dtype F64, expected"),
    ("topk", "values", "F32", "F16", DTYPE, "values has dtype F16, expected F32 as for x"),
    ("topk", "indices", "U8", "F32", DTYPE, "indices has dtype F32, expected"),
    ("topk", "x", "[4,128]", "[4,129]", DTYPE, "indices has dtype I8, expected one that holds indices up to 128", {"indices": "I8"}),
    ("topk", "x", "[4,2**31-1]", "[4,2**31]", SHAPE, "expected at most 2147483647 along axis 1"),
    ("topk", "axis", 1, 2, PARAM, "axis is 2, expected one in [0, 2)"),
    ("topk", "k", 2, 3, SHAPE, "values has shape [4, 2], expected [4, 3]"),
    ("topk", "values indices", "[4,6]", "[4,7]", SHAPE, "values has shape [4, 7], expected [4, 6]", {"k": 2**64 - 1}),
    ("topk", "indices", "[4,2]", "[4,3]", SHAPE, "indices has shape [4, 3], expected [4, 2]"),
)  # fmt: skip
declare.ggml_cuda_rules(
    ("argmax", "x", "F32", "F16", DTYPE, "x has dtype F16, but ggml-cuda needs F32"),
    ("argmax", "y", "I32", "I64", DTYPE, "y has dtype I64, but ggml-cuda needs I32"),
    ggml_cuda.contiguous("argmax", "x"),
    ("argmax", "x y", ("[1,4,6]", "[1,4]"), ("[2,4,6]", "[2,4]"), SHAPE, "needs at most 2 axes"),
    ("count_equal", "a b", "I32", "I64", DTYPE, "a has dtype I64, but ggml-cuda needs I32"),
    ggml_cuda.contiguous("count_equal", "a"),
    ggml_cuda.contiguous("count_equal", "b"),
    ("count_equal", "a b", "[2**30-1]", "[2**30]", SHAPE, "needs fewer than 2^30 elements"),
    ggml_cuda.only_f32("repeat_back"),
    ("repeat_back", "dx", "/[3,1]", "/[8,1]", STRIDES, "needs it contiguous"),
    ("repeat_back", "dx dy", "[2,16384,1,1]", "[3,10923,1,1]", SHAPE, "to multiply to at most 32768"),
)  # fmt: skip

declare.huge("argmax", {"y": "I64 []", "x": "[2**50]/[-1]"})
declare.huge("count_equal", {"a b": "[2**26,2**26]/[0,1]"})
declare.huge("repeat_back", {"dx": "[2,2]", "dy": "F32 [2**25,2**25]/[0,0]"})
declare.huge("topk", {"values indices x": "[2**19,2**31-1]", "k": 2**40})


@declare.replayed()
def sums_along_either_axis():
    for dtype, length in itertools.product(FLOATS, (1, 7, 16, 33, 301)):
        for shape in (1, length), (3, 1):
            yield "repeat_back", repeat_back_call(normal(3, length, dtype=dtype), shape)


@declare.replayed()
def the_maximum_at_either_end():
    for dtype, length in itertools.product((*FLOATS, *INTEGERS[:4]), (7, 64, 301)):
        x, places = np.zeros((3, length), dtype), np.array([0, length // 2, length - 1])
        x[range(3), places] = x[:, -1] = 100
        yield "argmax", Call([x], places, places.dtype)


@declare.check()
def long_reductions_neither_drift_nor_wrap(op):
    x = np.full(2**21 + 3, 0.1, F32)
    Call([], x.size * wide(x[:1]), F32, ulps=SUM_ULPS).check(op.repeat_back(x, [1]))
    for dtype in (np.int8, np.int16, F16):
        ones = np.ones(x.size, dtype)
        assert op.count_equal(ones, ones) == x.size
        ones[-2:] = 2
        assert op.argmax(ones) == x.size - 2


def rows_for_topk(length, dtype):
    ramp, noise = np.arange(length) - length // 2, normal(length)
    odd = np.resize(edge_values(dtype), length)
    rows = [ramp, -ramp, ramp // 7, np.ones(length), noise, np.floor(noise), odd, odd[::-1]]
    rows += [np.where(ramp % 2, 0.0, -0.0), np.where(noise > 2, np.nan, noise)]
    for value in (np.nan, np.inf, -np.inf):
        rows += [np.full(length, value), np.where(ramp < 0, value, noise)]
        rows += [np.where(ramp < 0, noise, value)]
    return np.array([row.astype(dtype) for row in rows])


@declare.special(dtype=NARROW, largest=[True, False])
def topk_with_ties_nans_and_sorted_input(dtype, largest):
    for length, ks in [(1, [0, 1, 2]), (33, [1, 16, 33, 2**63 - 1]), (2500, [1, 40, 700, 2499])]:
        x = rows_for_topk(length, dtype)
        for k in ks:
            yield "topk", topk_call(x, k, largest=largest)


@declare.replayed(largest=[True, False])
def topk_of_rows_longer_than_k(largest):
    for dtype in NARROW:
        yield "topk", topk_call(rows_for_topk(301, dtype), 5, largest=largest)


class UnsortedTopK(Call):
    def check_all(self, outputs, inputs=None):
        values, indices = outputs
        assert_same(np.sort(indices), np.sort(self.others[0].expected))
        assert_same(values, np.take_along_axis(self.inputs[0], indices, 1))


@declare.special(largest=[True, False])
def a_run_of_topk_may_change_the_flags(largest):
    call = topk_call(rows_for_topk(1500, F32), 50, largest=largest)
    call.parameters = 50, 1, True, False
    yield "topk", UnsortedTopK(**vars(call) | {"settings": (50, 1, largest, False)})
    yield "topk", call


@declare.refused_run()
def a_run_of_topk_must_repeat_k_and_axis():
    call = topk_call(normal(4, 4), 2)
    yield "topk", replace(call, settings=(3, 1, True, True)), "k is 3, expected 2"
    yield "topk", replace(call, settings=(2, 0, True, True)), "axis is 0"


X = small_matrix()
declare.python_refuses(
    (lambda op: op.topk(X, -1), ValueError, PARAM, "topk: k is -1"),
    (lambda op: op.topk(X, 1, -3), ValueError, PARAM, "topk: axis is -3"),
    (lambda op: op.topk(X, 1, out=X), TypeError, PARAM, "a tuple of 2 arrays"),
)  # fmt: skip


@declare.check()
def indices_and_counts_are_int64(op):
    assert op.argmax(X).dtype == op.count_equal(X, X).dtype == np.int64


@declare.beside_torch()
def reductions(op, torch):
    x = torch_images(torch)
    yield op.argmax(x), x.argmax(-1)
    yield op.count_equal(x, x), (x == x).sum()
    x, dy = torch.randn(2, 6, 35)
    yield op.repeat_back(dy, (2, 7)), gradient(lambda v: v.repeat(3, 5), x[:2, :7], dy)


@declare.benchmark()
def reduce_rows(b):
    x, rows, op, torch = b.source[0], b.shape[0], b.op, b.torch
    tiles = x.reshape(8, -1) if rows == 1 else x
    row = b.out(1, tiles.shape[1])
    yield b.row(
        "repeat_back", row, (tiles,), b.bound(op.repeat_back, row.shape),
        lambda graph, dy: graph.call("repeat_back", dy, graph.tensor(row)),
        lambda dy, out: torch.sum(dy, 0, True, out=out),
        lambda dy, out: np.add.reduce(dy, 0, out=out, keepdims=True),
    )  # fmt: skip
    yield b.row(
        "argmax", b.out(rows, dtype=np.int32), (x,), op.argmax, b.node("argmax"),
        lambda x, out: x.argmax(-1), lambda x, out: x.argmax(-1),
    )  # fmt: skip
    yield b.row(
        "count_equal", b.out(1, dtype=np.int64), tuple(b.aligned(b.source.astype(np.int32))),
        op.count_equal, b.node("count_equal"),
        lambda x, y, out: torch.count_nonzero(x == y), lambda x, y, out: np.count_nonzero(x == y),
    )  # fmt: skip


@declare.decoder_benchmark()
def topk_rows(b):
    logits, k, op, torch = b.logits(), 50, b.op, b.torch
    indices = b.empty(len(logits), k, dtype=np.int32)
    # ggml's top_k gives neither the values nor an order.
    yield b.row(
        f"topk, {k} of {list(logits.shape)}", b.empty(*indices.shape), (logits,),
        lambda x, out, handle: op.topk(x, k, out=(out, indices), handle=handle),
        None, lambda x, out: torch.topk(x, k)[0],
    )  # fmt: skip
