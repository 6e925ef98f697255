"""Copies, conversions, and the operators that put tensors together."""

import itertools
import math
from functools import partial

import numpy as np

from cases.support import declare, ggml_cuda
from cases.support.calls import Call, Source, assert_same
from cases.support.data import normal, small_matrix, torch_images
from cases.support.notation import ALL, DTYPE, PARAM, SHAPE, STRIDES, M
from reference.dtypes import (
    ANY_DTYPE,
    BF16,
    F16,
    F32,
    F64,
    FLOATS,
    INTEGERS,
    NUMBERS,
    convert,
    edge_values,
    every,
)


def aligned_shape(shape, rank):
    return (1,) * (rank - len(shape)) + tuple(shape)


def tile(x, shape):
    lengths = aligned_shape(x.shape, len(shape))
    return np.tile(x, [n // max(m, 1) for n, m in zip(shape, lengths, strict=True)]).reshape(shape)


def padded(x, widths, mode, value):
    if not x.ndim:
        return x.copy()
    widths = [(0, 0)] * (x.ndim - len(widths)) + widths
    if mode == "constant":
        return np.pad(x, widths, constant_values=value)
    return np.pad(x, widths, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))


def accumulated(a, b, offset, strides):
    places = np.full(b.shape, offset)
    for index, stride in zip(np.indices(b.shape, sparse=True), strides, strict=True):
        places += index * stride
    y = a.flatten()
    y[places.ravel()] = y[places.ravel()] + b.ravel()
    return y.reshape(a.shape)


def ints(*values):
    return np.array(values, np.intc)


@declare.case("dup", "Dup", {"y": M, "x": M})
@declare.case("rearrange", "Rearrange", {"dst": M, "src": M}, examples=30)
def dup(source):
    x = source.array(source.shape(), source.dtype(ANY_DTYPE))
    return Call([x], x.copy(), x.dtype, in_place=(0,))


@declare.case("cpy", "Cpy", {"dst": M, "src": M}, examples=150, needs_out=True)
def cpy(source):
    x, dtype = source.array(source.shape(), source.dtype(NUMBERS)), source.choice(NUMBERS)
    shape = source.choice([x.shape, x.shape[::-1], (x.size,)])
    return Call([x], convert(x, dtype).reshape(shape), dtype, in_place=(0,))


@declare.case("repeat", "Repeat", {"y": M, "x": "F32 [2,3]"})
def repeat(source):
    shape = source.shape()
    x = source.array(source.tile_of(shape), source.dtype(ANY_DTYPE))
    return Call([x], tile(x, shape), x.dtype, (), {"shape": shape}, in_place=(0,))


@declare.case("concat", "Concat", {"y": "F32 [8,6]", "a": M, "b": M, "axis": 0})
def concat(source):
    shape, dtype = source.shape(1), source.dtype(ANY_DTYPE)
    axis = source.integer(-len(shape), len(shape) - 1)
    parts = np.split(source.values(shape, dtype), [source.integer(0, shape[axis])], axis)
    a, b = (source.strided(part.copy()) for part in parts)
    return Call([a, b], np.concatenate([a, b], axis), dtype, (axis,), {"axis": axis})


NO_MARGINS = {"pad": ints(0, 0), "pad_size": 8, "mode": b"constant", "value": 0}


@declare.case("pad", "Pad", {"y": M, "x": M} | NO_MARGINS, examples=100)
def pad(source):
    mode = source.choice(["constant", "reflect", "replicate", "circular"])
    x = source.array(source.shape(empty=mode == "constant"), source.dtype(NUMBERS))
    value = source.choice([0, 7, -0.0, -np.inf] if x.dtype in FLOATS else [0, 7])
    widths = []
    for n in x.shape[source.integer(max(x.ndim - 3, 0), x.ndim) :]:
        most = min({"reflect": n - 1, "circular": n}.get(mode, 3), 3)
        widths.append((source.integer(0, most), source.integer(0, most)))
    margins = ints(*itertools.chain(*reversed(widths)))
    parameters = margins, margins.nbytes, mode.encode(), value
    keywords = {"widths": widths, "mode": mode, "value": value}
    return Call([x], padded(x, **keywords), x.dtype, parameters, keywords)


@declare.case(
    "acc", "Acc", {"y": M, "a": M, "b": "F32 [2,3]", "strides": None, "offset": 0}, examples=100
)
def acc(source):
    a = source.array(source.shape(empty=False), source.dtype(NUMBERS))
    axes = range(source.integer(0, a.ndim), a.ndim)
    shape = [source.choice([a.shape[i], source.integer(0, a.shape[i])]) for i in axes]
    dense = [math.prod(a.shape[axis + 1 :]) for axis in axes]
    given = source.choice([None, [source.choice([s, -s, s // 2]) for s in dense]])
    strides = dense if given is None else given
    reaches = [max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True)]
    offset = source.integer(0, a.size - 1 - sum(map(abs, reaches))) - sum(
        min(r, 0) for r in reaches
    )
    b = source.array(shape, a.dtype)
    parameters = given, offset
    expected = accumulated(a, b, offset, strides)
    return Call(
        [a, b], expected, a.dtype, parameters, {"offset": offset, "strides": given}, in_place=(0,)
    )


BLOCKS = {ALL: "[2,256]"}  # whole ones in any format
declare.rules(
    (["dup", "repeat", "concat", "pad", "acc"], "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    (["dup", "pad", "acc"], "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    (["pad", "acc"], ALL, "U8", "BOOL", DTYPE, "has dtype BOOL, expected"),
    ("cpy", "dst", "[24]", "[25]", SHAPE, "dst has shape [25], expected 24 elements"),
    ("cpy", "dst", "U8", "BOOL", DTYPE, "dst has dtype BOOL, expected"),
    ("cpy", "dst", "C64", "F64", DTYPE, "dst has dtype F64, expected C64 as for src", {"src": "C64"}),
    ("repeat", "x", "[6]", "[4]", SHAPE, "x has shape [4], expected lengths that divide the last of y's [4, 6]"),
    ("repeat", "x", "[4,6]", "[1,4,6]", SHAPE, "x has shape [1, 4, 6], expected lengths that divide"),
    ("repeat", "y", "[0,6]", "[4,6]", SHAPE, "x has shape [0, 3]", {"x": "[0,3]"}),
    ("concat", "axis", -2, -3, PARAM, "axis is -3, expected one in [-2, 2)"),
    ("concat", "axis", 1, 2, PARAM, "axis is 2, expected one in [-2, 2)", {"y": "[4,12]"}),
    (["concat", "acc"], "b", "F32", "F16", DTYPE, "b has dtype F16, expected F32 as for a"),
    ("concat", "b", "[4,6]", "[24]", SHAPE, "b has shape [24], expected rank 2"),
    ("concat", "b", "[4,6]", "[4,5]", SHAPE, "b has shape [4, 5], expected [4, 6]"),
    ("concat", "y", "[8,6]", "[9,6]", SHAPE, "y has shape [9, 6], expected [8, 6]"),
    ("pad", "mode", None, b"edge", PARAM, 'mode is "edge", expected constant, reflect'),
    ("pad", "pad_size", 0, 4, PARAM, "pad_size is 4, expected the bytes of at most 2 pairs"),
    ("pad", "pad_size", 16, 24, PARAM, "pad_size is 24", {"pad": ints(0, 0, 0, 0, 0, 0)}),
    ("pad", "pad", ints(0, 0), None, "NULL_POINTER", "pad is NULL"),
    ("pad", "pad", ints(0, 0), ints(-1, 1), PARAM, "pad holds -1 for axis 1, expected 0 to"),
    ("pad", "pad", ints(5, 1), ints(6, 0), PARAM, "pad holds 6 for axis 1, expected 0 to 5", {"mode": b"reflect", "y": "[4,12]"}),
    ("pad", "pad", ints(1, 6), ints(0, 7), PARAM, "pad holds 7 for axis 1, expected 0 to 6", {"mode": b"circular", "y": "[4,13]"}),
    ("pad", "mode", b"constant", b"replicate", PARAM, "expected 0 to 0", {"x": "[4,0]", "pad": ints(3, 3)}),
    ("pad", "value", 127, 128, PARAM, "value is 128, expected one that I8 holds", {ALL: "I8"}),
    ("pad", "value", -(2.0**63), 2.0**63, PARAM, "expected one that I64 holds", {ALL: "I64"}),
    ("pad", "value", 0, 0.5, PARAM, "value is 0.5", {ALL: "I8"}),
    ("acc", "b", "[1,3]", "[1,1,3]", SHAPE, "b has shape [1, 1, 3], expected rank 0 to 2"),
    ("acc", "b", "[8,3]", "[5,5]", SHAPE, "b has shape [5, 5], expected at most 24 elements", {"strides": [0, 1]}),
    ("acc", "offset", 15, 16, PARAM, "the window has offset 16, shape [2, 3] and strides [6, 1], expected it within the 24"),
    ("acc", "offset", 6, 5, PARAM, "the window has offset 5", {"strides": [-6, 1]}),
    ("acc", "offset", 0, 2**64 - 1, PARAM, "the window has offset -1"),
    ("acc", "strides", [21, 1], [2**62, 1], STRIDES, "spans more than 2^56 bytes"),
    ("rearrange", "dst", "F32", "F16", DTYPE, "dst has dtype F16, expected F32 as for src"),
    ("rearrange", "dst", "[4,6]", "[24]", SHAPE, "dst has shape [24], expected [4, 6]"),
    ("rearrange", "src dst", ("/[0,1]", "/[6,1]"), "/[0,1]", STRIDES, "an output must not overlap itself"),
    ("dup", "y", "Q4_0", "F32", DTYPE, "y has dtype F32", BLOCKS, {"x": "Q4_0"}),
    ("cpy", "dst", "Q4_0", "Q4_K", DTYPE, "dst has dtype Q4_K", BLOCKS),
    ("cpy", "dst", "F32", "I32", DTYPE, "dst has dtype I32", BLOCKS, {"src": "Q4_0"}),
    *[("cpy", "src", "F32", name, DTYPE, "dst has dtype Q4_0", BLOCKS, {"dst": "Q4_0"}) for name in ("I32", "Q8_0")],
    ("cpy", "dst", "Q4_0 [64]", "Q4_0 [32]", SHAPE, "expected 64 elements", {"src": "[64]"}),
    ("cpy", "dst", "/[64,1]", "/[32,1]", STRIDES, "overlap itself", {"dst": "Q4_0 [2,64]", "src": "[128]"}),
    ("cpy", "src", "Q4_0", "Q8_0", DTYPE, "src has dtype Q8_0", {ALL: "Q4_0_PACKED [16,32]"}),
    ("cpy", "src", "Q4_0 [16,32]", "Q4_0 [8,64]", SHAPE, "dst has shape", {"dst": "Q4_0_PACKED [16,32]"}),
    ("cpy", "dst", "Q4_0", "F32", DTYPE, "dst has dtype F32", {ALL: "Q4_0_PACKED [16,32]"}),
    ("cpy", "dst", "Q4_0", "Q4_0_PACKED", DTYPE, "src has dtype", {ALL: "Q4_0_PACKED [16,32]"}),
    ("cpy", "dst", "Q4_0 [16,32]", "Q4_0 [8,64]", SHAPE, "dst has shape", {"src": "Q4_0_PACKED [16,32]"}),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.contiguous("acc", "a"),
    ("acc", "b", "", "/[8,1]", STRIDES, "b has strides [8, 1], but ggml-cuda needs it contiguous"),
    ("repeat", ALL, "F16", "BF16", DTYPE, "has dtype BF16, but ggml-cuda needs F16 or F32"),
    ggml_cuda.only_f32(["acc", "concat", "pad"]),
    ggml_cuda.dense_rows("repeat", "x"),
    ggml_cuda.dense_rows("repeat", "y"),
    (["dup", "cpy"], ALL, "I8 [2**31-1]", "I8 [2**31]", SHAPE, "a byte size of 2147483648, but ggml-cuda needs at most 2147483647"),
    ("dup", "x", "/[6,1]", "/[8,1]", DTYPE, "one type with both contiguous", {ALL: "I32"}),
    ("cpy", "src", "F32", "F16", DTYPE, "dst has dtype BF16 with src F16, but ggml-cuda needs", {"dst": "BF16"}),
    ("cpy", "dst", "F16", "I32", DTYPE, "dst has dtype I32 with src F32"),
    ("cpy", "src", "F32", "F16", DTYPE, "ggml-cuda needs", BLOCKS, {"dst": "Q4_0"}),
    ("cpy", "dst", "F32", "F16", DTYPE, "ggml-cuda needs", BLOCKS, {"src": "Q5_1"}),
    ("cpy", "dst", "Q4_K", "F32", DTYPE, "ggml-cuda needs", BLOCKS, {"src": "Q4_K"}),
    ("cpy", "src", "/[256,1]", "/[512,1]", DTYPE, "ggml-cuda needs", {ALL: "Q8_0 [2,256]"}),
    (["acc", "pad"], ALL, "[1,2,2,2]", "[2,2,2,2]", SHAPE, "y has shape [2, 2, 2, 2], but ggml-cuda needs at most 3 axes"),
    ggml_cuda.four_axes("dup"),
    ggml_cuda.no_negative_stride(["dup", "pad"]),
)  # fmt: skip

declare.huge(["dup", "rearrange", "cpy", "pad", "acc"])
declare.huge("repeat", {"y": "[2**25,2**25]", "x": "[2,2]"})
declare.huge("concat", {"y": "[2**50]", "a b": "[2**49]"})
declare.huge("pad", {"y": "[4,2**32+4]", "pad": ints(2**31 - 1, 2**31 - 1), "mode": b"replicate"})
declare.huge("acc", {"y a": "[2**50]", "b": "[2**50]", "strides": [0]})

declare.non_temporal("dup", lambda op, x, out: op.dup(x, out=out))
declare.non_temporal("cpy", lambda op, x, out: op.cpy(x.astype(BF16), out=out))
declare.non_temporal("repeat", lambda op, x, out: op.repeat(x[:, :1], x.shape, out=out))
declare.non_temporal("concat", lambda op, x, out: op.concat(x[:, 500:], x[:, :500], 1, out=out))
declare.non_temporal("pad", lambda op, x, out: op.pad(x[:, 9:], [(4, 5)], "reflect", out=out))
declare.non_temporal("acc", lambda op, x, out: op.acc(x, x[:, 5:], 2, out=out))


def around(values):
    return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])


def awkward_values(dtype):
    """The values of a type at which some conversion rounds a tie or leaves its range."""
    if dtype in (F16, BF16):
        return every(dtype)
    if dtype in INTEGERS:
        ties = [
            (1 << top) + (k << top - bits)
            for top in range(64)
            for bits in (8, 11, 24, 53)
            if top >= bits
            for k in (1, 3)
        ]
        near = [
            s * n + d
            for n in [*ties, *(1 << k for k in range(65))]
            for s in (1, -1)
            for d in (-1, 0, 1)
        ]
        return np.array([n for n in near if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype)
    grids = [np.unique(np.nan_to_num(every(half).astype(F32)).astype(F64)) for half in (F16, BF16)]
    ties = [((grid[1:] + grid[:-1]) / 2)[::7] for grid in grids]
    limits = [sign * 2.0 ** np.arange(66) + d for sign in (1, -1) for d in (0, -0.5, -1)]
    values = np.concatenate([*ties, *limits, [65520, 1 + 2.0**-24, 2.0**-150, 2.0**128 - 2.0**103]])
    return np.concatenate([around(values.astype(dtype)), edge_values(dtype)])


@declare.special(source=NUMBERS)
def a_conversion_rounds_once_or_saturates(source):
    x = awkward_values(source)
    for dtype in NUMBERS:
        yield "cpy", Call([x], convert(x, dtype), dtype)


@declare.replayed()
def every_conversion():
    for source, dtype, length in itertools.product(NUMBERS, NUMBERS, (7, 33, 64, 95)):
        x = Source.seeded(length).values((length,), source)
        yield "cpy", Call([x], convert(x, dtype), dtype)
    for half in (F16, BF16):
        x = every(half)[::15].copy()  # with infinities, NaNs and subnormals
        x = np.concatenate([x, edge_values(half)])
        yield "cpy", Call([x], x.astype(F32), F32)
        yield "cpy", Call([x.astype(F32)], x, half)


@declare.replayed()
def every_size_of_element_is_transposed_and_repeated():
    for dtype in INTEGERS[:4]:
        x = Source.seeded(0).values((37, 70), dtype)
        yield "dup", Call([x.T], x.T.copy(), dtype)
        for length in (7, 64, 301):
            yield "repeat", Call([x[:2, :1]], x[:2, :1].repeat(length, 1), dtype)


@declare.replayed()
def enough_for_non_temporal_stores_and_every_thread():
    x = normal(1031, dtype=F64)
    yield "repeat", Call([x], np.broadcast_to(x, (2100, 1031)), F64)


@declare.check()
def a_copy_keeps_the_bits_of_every_nan(op):
    for x in map(every, (F16, BF16)):
        assert op.dup(x[::-1]).tobytes() == x[::-1].tobytes()


@declare.check()
def short_forms_of_parameters(op):
    x = small_matrix()
    assert_same(op.pad(x, [1, 2]), np.pad(x, [(0, 1), (0, 2)]))
    assert_same(op.pad(x, np.array([[1, 2]])), np.pad(x, [(0, 0), (1, 2)]))
    assert_same(op.acc(x, x[0, :2], (1, 3)), op.acc(x, x[0, :2], 9))
    assert_same(op.cpy(x, np.empty(12)), x.ravel().astype(float))


@declare.check()
def the_cache_tells_the_two_zero_margins_apart(op):
    for zero in (0.0, -0.0):
        assert np.signbit(op.pad(small_matrix(), [1], value=zero)[0, -1]) == np.signbit(zero)


X = small_matrix()
declare.python_refuses(
    (lambda op: op.cpy(X), TypeError, PARAM, "cpy: dst"),
    (lambda op: op.pad(X, [(1, 2, 3)]), TypeError, PARAM, "pad: widths"),
    (lambda op: op.acc(X, X[0], (2, 0)), ValueError, PARAM, "acc: offset is (2, 0)"),
    (lambda op: op.acc(X, X, 0, [1]), ValueError, PARAM, "acc: strides is [1]"),
    (lambda op: op.repeat(X, (2, -6)), ValueError, SHAPE, "repeat: y: shape is [2, -6]"),
    (lambda op: op.repeat(X, (2, 6), out=np.empty((4, 6), F32)), ValueError, SHAPE, "repeat: y has shape [4, 6], expected [2, 6]"),
)  # fmt: skip


@declare.beside_torch()
def concat_and_pad(op, torch):
    x = torch_images(torch)
    yield op.concat(x, x, -2), torch.cat([x, x], -2)
    for mode in ("constant", "reflect", "replicate", "circular"):
        yield op.pad(x, [(1, 2), (4, 3)], mode), torch.nn.functional.pad(x, [4, 3, 1, 2], mode)


def numpy_copy(x, out):
    out[...] = x
    return out


def torch_copy(x, out):
    return out.copy_(x)


@declare.benchmark()
def copy_rows(b):
    (x, y), out, (rows, width), op, torch = b.source, b.out(), b.shape, b.op, b.torch
    copies = torch_copy, numpy_copy
    yield b.row("dup", out, (x,), op.dup, b.node("dup"), *copies)
    columns = x.reshape(64, 64).T if rows == 1 else x.T
    turned = b.out(*columns.shape)
    yield b.row("dup, transposed", turned, (columns,), op.dup, b.node("cont"), *copies)
    for name, dtype in ("F16", F16), ("BF16", BF16):
        yield b.row(f"cpy, to {name}", b.out(dtype=dtype), (x,), op.cpy, b.cast(name), *copies)
    node = b.node("repeat_4d", width, rows, 1, 1)
    yield b.row("repeat", out, (x[:1],), b.bound(op.repeat, out.shape), node, *copies)
    yield b.row(
        "concat", out, tuple(x.reshape(2, rows, -1)), b.bound(op.concat, 1), b.node("concat", 0),
        lambda left, right, out: torch.cat((left, right), 1, out=out),
        lambda left, right, out: np.concatenate((left, right), 1, out=out),
    )  # fmt: skip

    def append_zeros(x, out):
        out[:, :width], out[:, width:] = x, 0
        return out

    yield b.row(
        "pad", b.out(rows, width + 64), (x,), b.bound(op.pad, (64,)), b.node("pad", 64, 0, 0, 0),
        append_zeros, append_zeros,
    )  # fmt: skip

    def add_to_left_half(add, whole, half, out):
        add(whole[:, : width // 2], half, out=out[:, : width // 2])
        out[:, width // 2 :] = whole[:, width // 2 :]
        return out

    yield b.row(
        "acc", out, (x, y.reshape(2, rows, -1)[0]), op.acc,
        b.node("acc", x.strides[0], x.nbytes, x.nbytes, 0),
        partial(add_to_left_half, torch.add), partial(add_to_left_half, np.add),
    )  # fmt: skip


@declare.decoder_benchmark()
def rearrange_rows(b):
    x = b.values(b.tokens, b.heads, b.head).swapaxes(0, 1)
    name, out = f"rearrange {list(x.shape)}", b.empty(*x.shape)
    yield b.row(name, out, (x,), b.op.rearrange, b.node("cont"), torch_copy)
