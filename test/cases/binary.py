"""The functions of two elements."""

from dataclasses import replace

import numpy as np

from cases.copy import tile
from cases.support import declare, ggml_cuda
from cases.support.calls import Call, assert_same, finite
from cases.support.data import gradient, small_matrix, torch_images
from cases.support.notation import ALL, DTYPE, PARAM, SHAPE, M
from cases.unary import FUNCTIONS, sigmoid, sweep, with_signed_zeros
from reference.dtypes import (
    BF16,
    EPSILON,
    F16,
    F32,
    F64,
    FLOATS,
    NUMBERS,
    computed_in,
    convert,
    wide,
)

BINARY = ["add", "sub", "mul", "div"]
ABC = {"c": M, "a": M, "b": M}


@declare.case("add", "Add", ABC, operation=np.add)
@declare.case("sub", "Sub", ABC, operation=np.subtract)
@declare.case("mul", "Mul", ABC, operation=np.multiply)
@declare.case("div", "Div", ABC, operation=np.divide)
def binary(source, operation):
    shape, dtype = source.shape(), source.dtype(FLOATS if operation is np.divide else NUMBERS)
    mixed = dtype in FLOATS and source.integer(0, 2) == 2
    dtypes = [source.dtype() if mixed else dtype for _ in "abc"]
    # As in NumPy, an empty axis takes only a length of 0 or 1.
    b_shape = source.choice([shape, source.tile_of([n or 1 for n in shape])])
    aligned = (None,) * (len(shape) - len(b_shape)) + b_shape
    a_shape = [
        source.choice([n, n, 1]) if n == m else n for n, m in zip(shape, aligned, strict=True)
    ]
    a, b = source.array(a_shape, dtypes[0]), source.array(b_shape, dtypes[1])
    real = computed_in(*dtypes) if dtype in FLOATS else dtype
    exact = np.asarray(operation(a.astype(real), tile(b, shape).astype(real)))
    return Call([a, b], convert(exact, dtypes[2]), dtypes[2], in_place=(0, 1))


def silu_slope(x):
    return sigmoid(x) * (1 + x * sigmoid(-x))


def silu_back_call(dy, x):
    expected, absolute = wide(dy) * silu_slope(wide(x)), EPSILON * np.abs(wide(dy))
    return Call([dy, x], expected, x.dtype, ulps=4, absolute=absolute, in_place=(0, 1))


@declare.case("silu_back", "SiluBack", {"dx": M, "dy": M, "x": M}, examples=30)
def silu_back(source):
    shape, dtype = source.shape(), source.dtype()
    return silu_back_call(source.array(shape, dtype, edges=False), source.array(shape, dtype))


def swiglu_call(up, gate):
    silu = FUNCTIONS["silu"]
    gated = silu.formula(wide(gate))
    # An ulp is at most an epsilon of its value.
    absolute = np.abs(wide(up)) * (silu.ulps * EPSILON * finite(np.abs(gated)) + silu.absolute)
    return Call([up, gate], wide(up) * gated, up.dtype, ulps=1, absolute=absolute, in_place=(0, 1))


@declare.case("swiglu", "SwiGLU", ABC, examples=30)
def swiglu(source):
    shape, dtype = source.shape(), source.dtype()
    return swiglu_call(source.array(shape, dtype, edges=False), source.array(shape, dtype))


@declare.case("silu_and_mul", "SiluAndMul", {"y": "F32 [4,3]", "x": "F32 [4,6]"}, examples=30)
def silu_and_mul(source):
    shape, dtype = source.shape(1), source.dtype()
    halves = source.values(shape, dtype), source.values(shape, dtype, edges=False)
    x = source.strided(np.concatenate(halves, -1), repeats=False)
    return replace(swiglu_call(*halves[::-1]), inputs=[x], in_place=())


declare.rules(
    (["silu_back", "div", "swiglu"], ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    ("silu_back", "dx", "F32", "F16", DTYPE, "dx has dtype F16, expected F32"),
    ("silu_back", "dx", "[4,6]", "[6]", SHAPE, "dx has shape [6], expected [4, 6]"),
    ("silu_back", "dx dy", "F32", "F16", DTYPE, "as for"),
    ("silu_back", "dx dy", "[4,6]", "[1,6]", SHAPE, "since"),
    (["add", "sub", "mul"], ALL, "U8", "BOOL", DTYPE, "has dtype BOOL, expected"),
    (BINARY, "b", "F64", "I32", DTYPE, "b has dtype I32, expected"),
    (BINARY, "c", "BF16", "I32", DTYPE, "c has dtype I32, expected"),
    ("add", "b", "I32", "I64", DTYPE, "b has dtype I64, expected I32 as for a", {ALL: "I32"}),
    ("add", "c", "I32", "F32", DTYPE, "c has dtype F32, expected I32 as for a", {ALL: "I32"}),
    (BINARY, "b", "[2,3]", "[2,4]", SHAPE, "b has shape [2, 4], expected a length that divides 6 on axis -1"),
    (BINARY, "b", "[1,6]", "[0,6]", SHAPE, "divides 4 on axis -2"),
    (BINARY, "a c", "", "[0,6]", SHAPE, "b has shape [4, 6], expected a length of 0 or 1 on axis -2"),
    (BINARY, "a", "[1,6]", "[2,6]", SHAPE, "divides 2 on axis -2 since a has shape [2, 6]"),
    ([*BINARY, "swiglu"], "c", "[4,6]", "[1,4,6]", SHAPE, "c has shape [1, 4, 6], expected [4, 6]"),
    ("silu_and_mul", ALL, "F64", "I32", DTYPE, "x has dtype I32, expected"),
    ("silu_and_mul", "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for x"),
    ("silu_and_mul", ALL, "[0]", "[]", SHAPE, "x has shape [], expected rank 1 to 8"),
    ("silu_and_mul", "x", "[4,6]", "[4,7]", SHAPE, "x has shape [4, 7], expected an even last length"),
    ("silu_and_mul", "y", "[4,3]", "[4,6]", SHAPE, "y has shape [4, 6], expected [4, 3] since x"),
    ("swiglu", "b", "F32", "F16", DTYPE, "b has dtype F16, expected F32 as for a"),
    ("swiglu", "b", "[4,6]", "[6]", SHAPE, "b has shape [6], expected [4, 6]"),
    ("swiglu", "c", "F32", "F16", DTYPE, "c has dtype F16, expected F32 as for a"),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.contiguous("silu_back", "x"),
    ([*BINARY, "silu_back"], ALL, "F16", "BF16", DTYPE, "has dtype BF16, but ggml-cuda needs F16 or F32"),
    ggml_cuda.contiguous("silu_back", "dy"),
    (BINARY, "a", "F16", "F32", DTYPE, "c has dtype F16 with a F32 and b F32, but ggml-cuda needs", {"c": "F16"}),
    (BINARY, "b", "F32", "F16", DTYPE, "c has dtype F32 with a F16 and b F16", {"a": "F16"}),
    (BINARY, "b", "F32", "F16", DTYPE, "c has dtype F32 with a F32 and b F16"),
    *[ggml_cuda.dense_rows(BINARY, name) for name in "abc"],
    (BINARY, "a", "[4,6]", "[1,6]", SHAPE, "it repeats only b"),
    ggml_cuda.four_axes("add"),
)  # fmt: skip

declare.huge([*BINARY, "silu_back", "swiglu"])
declare.huge("silu_and_mul", {"y x": ("[2**25,2**25]", "[2**25,2**26]")})
declare.non_temporal("add", lambda op, x, out: op.add(x, x[0], out=out))


@declare.special(dtype=FLOATS)
def silu_back_keeps_its_bound_over_the_whole_range(dtype):
    x = sweep(dtype)
    yield "silu_back", with_signed_zeros(silu_back_call(np.ones_like(x), x), x)


@declare.check(dtype=NUMBERS)
def a_number_takes_the_type_of_the_array(op, dtype):
    x = small_matrix()
    assert_same(op.add(x.astype(dtype), 3), (x + 3).astype(dtype))
    assert_same(op.sub(20, x.astype(dtype)), (20 - x).astype(dtype))


@declare.check()
def numbers_at_the_edges(op):
    x = small_matrix()
    for dtype in ("<f8", ">f8"):
        assert_same(op.mul(x.astype(dtype), 0.1), x.astype(float) * 0.1)
    assert_same(op.add(x.astype(">i4"), 1), (x + 1).astype(np.int32))
    assert op.add(np.zeros(1, np.uint64), 2**64 - 1) == 2**64 - 1
    assert op.add([1, 2], 3).tolist() == [4, 5]
    assert np.isneginf(op.mul(x, -1e300)).all()


@declare.check()
def mixed_floats_give_the_wider_type(op):
    x = small_matrix()
    half = x.astype(F16)
    assert op.add(half, x).dtype == op.add(half, x.astype(BF16)).dtype == F32
    assert op.add(half, x.astype(F64)).dtype == F64


BYTES = np.ones(3, np.int8)
declare.python_refuses(
    (lambda op: op.add(BYTES, 128), ValueError, PARAM, "add: b is 128, expected a number that int8 holds"),
    (lambda op: op.add(BYTES, 10**5000), ValueError, PARAM, "add: b is too long to print"),
    (lambda op: op.add(BYTES, 0.5), TypeError, DTYPE, "add: b has dtype F32, expected I8"),
    (lambda op: op.add([[1], [2, 3]], 1), ValueError, PARAM, "add: a cannot be read as an array"),
)  # fmt: skip


@declare.beside_torch()
def arithmetic_and_silu_back(op, torch):
    x, w = torch_images(torch), torch.randn(9)
    yield op.div(2, x), 2 / x
    yield op.sub(x, w), x - w
    x, dy = torch.randn(2, 6, 35)
    yield op.silu_back(dy, x), gradient(torch.nn.functional.silu, x, dy)


@declare.benchmark()
def binary_rows(b):
    (x, y), out, op, torch = b.source, b.out(), b.op, b.torch
    for name, numpy in zip(BINARY, (np.add, np.subtract, np.multiply, np.divide), strict=True):
        yield b.row(name, out, (x, y), getattr(op, name), b.node(name), getattr(torch, name), numpy)
    yield b.row("mul, by a row", out, (x, y[0]), op.mul, b.node("mul"), torch.mul, np.multiply)
    yield b.row(
        "silu_back", out, (x, y), op.silu_back, b.node("silu_back"),
        lambda dy, x, out: torch.ops.aten.silu_backward.grad_input(dy, x, grad_input=out),
        memory_bound=False,
    )  # fmt: skip
    for name, (x, y) in b.halves.items():
        yield b.row(f"add, {name}", b.out(dtype=x.dtype), (x, y), op.add, b.node("add"), torch.add)


@declare.decoder_benchmark()
def swiglu_rows(b):
    (up, gate), torch = b.values(2, b.tokens, b.hidden), b.torch
    yield b.row(
        f"swiglu {list(up.shape)}", b.empty(*up.shape), (up, gate), b.op.swiglu,
        lambda graph, up, gate: graph.call("swiglu_split", gate, up),
        lambda up, gate, out: torch._C._nn.silu(gate, out=out).mul_(up),
    )  # fmt: skip
