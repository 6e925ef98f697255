"""The functions of one element. A row of FUNCTIONS is all that a new one needs."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import NamedTuple

import numpy as np

from cases.support import declare, ggml_cuda
from cases.support.calls import Call, Source, assert_same
from cases.support.data import small_matrix, torch_images
from cases.support.notation import ALL, DTYPE, PARAM, SHAPE, M
from reference.dtypes import F32, F64, FLOATS, edge_values, every, wide


class Function(NamedTuple):
    c_name: str
    formula: Callable  # in float64
    # An F32 result is within ulps * ulp(result) + absolute. With neither, it is correctly rounded.
    ulps: float = 0
    absolute: float = 0
    # The peers. NumPy's takes x and out=. `torch` takes that module, and returns such a function.
    # Unless they are given, torch and ggml have our name, and NumPy has no short way.
    numpy: Callable | None = None
    torch: Callable | None = None
    ggml: str | None = None
    # For the test beside torch: picks the x at which the two mean the same.
    like_torch: Callable | None = None
    # For the benchmark.
    memory_bound: bool = False
    positive: bool = False  # whether x has to be
    disputed: float = 0  # the share of random x at which a peer means something else


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hardsigmoid(x):
    return np.clip(x + 3, 0, 6) / 6


def gelu(x):
    arguments = np.ravel(x * -math.sqrt(0.5)).tolist()
    return x * (np.fromiter(map(math.erfc, arguments), float).reshape(np.shape(x)) / 2)


def gelu_tanh(x):
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def round_half_away(x):
    fraction, whole = np.modf(np.abs(x))
    return np.copysign(whole + (fraction >= 0.5), x)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def numpy_sigmoid(x, out):
    np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(out, 1, out=out), out=out)


def torch_round(torch, x):
    """torch's own takes halves to even."""
    return torch.where(x.frac().abs() == 0.5, x + x.frac(), x.round())


cheap = partial(Function, memory_bound=True)
FUNCTIONS = {
    "abs": cheap("Abs", np.abs, numpy=np.abs),
    "neg": cheap("Neg", np.negative, numpy=np.negative),
    "sqr": cheap("Sqr", np.square, numpy=np.square, torch=lambda torch: torch.square),
    "sqrt": Function("Sqrt", np.sqrt, numpy=np.sqrt, positive=True),
    "sgn": cheap("Sgn", lambda x: 1.0 * (x > 0) - (x < 0), numpy=np.sign, torch=lambda torch: torch.sign),
    "step": cheap("Step", lambda x: 1.0 * (x > 0), numpy=lambda x, out: np.greater(x, 0, out=out), torch=lambda torch: lambda x, out: torch.gt(x, 0, out=out)),
    "floor": cheap("Floor", np.floor, numpy=np.floor),
    "ceil": cheap("Ceil", np.ceil, numpy=np.ceil),
    "trunc": cheap("Trunc", np.trunc, numpy=np.trunc),
    # ggml takes halves away from 0 as we do, and torch and NumPy take them to even.
    "round": cheap("Round", round_half_away, numpy=np.rint, like_torch=lambda x: x.frac().abs() != 0.5, disputed=1e-5),
    "relu": cheap("Relu", lambda x: np.where(x < 0, 0, x), numpy=lambda x, out: np.maximum(x, 0, out=out), torch=lambda torch: lambda x, out: torch.clamp_min(x, 0, out=out)),
    "exp": Function("Exp", np.exp, 3, numpy=np.exp),
    "expm1": Function("Expm1", np.expm1, 2, numpy=np.expm1),
    "log": Function("Log", np.log, 2, numpy=np.log, positive=True),
    "sin": Function("Sin", np.sin, 2.5, numpy=np.sin),
    "cos": Function("Cos", np.cos, 2.5, numpy=np.cos),
    "tanh": Function("Tanh", np.tanh, 3, numpy=np.tanh),
    "elu": Function("Elu", lambda x: np.where(x > 0, x, np.expm1(x)), 2),
    "sigmoid": Function("Sigmoid", sigmoid, 4, 1e-38, numpy=numpy_sigmoid),
    "silu": Function("Silu", lambda x: x * sigmoid(x), 4, 1e-36),
    "hardsigmoid": cheap("HardSigmoid", hardsigmoid, 2),
    # At the greatest finite x, torch overflows on the way to a finite result.
    "hardswish": cheap("HardSwish", lambda x: x * hardsigmoid(x), 3, like_torch=lambda x: x != np.finfo(x.numpy().dtype).max),
    # torch's own kernels disagree on whether a huge x overflows, and on the sign of a zero.
    "gelu": Function("Gelu", gelu, 4, 2e-7, ggml="gelu_erf", like_torch=lambda x: ~(x > 1e38) & (x != 0)),
    "gelu_tanh": Function("GeluTanh", gelu_tanh, 4, 2e-8, torch=lambda torch: lambda x, out: torch._C._nn.gelu(x, approximate="tanh", out=out), ggml="gelu"),
    "gelu_quick": Function("QuickGelu", lambda x: x * sigmoid(1.702 * x), 4, 2e-8, torch=lambda torch: lambda x, out: torch.mul(x, 1.702, out=out).sigmoid_().mul_(x)),
    "softplus": Function("Softplus", softplus, 4.5),
}  # fmt: skip
UNARY = [*FUNCTIONS, "leaky_relu"]
PLAIN = {"y": M, "x": M}


def in_torch(torch, name):
    if name in FUNCTIONS and FUNCTIONS[name].torch:
        return FUNCTIONS[name].torch(torch)
    # _nn has the functions behind torch.nn.functional, which take out=.
    return getattr(torch, name, None) or getattr(torch._C._nn, name)


def unary_call(name, x):
    _, formula, ulps, absolute, *_ = FUNCTIONS[name]
    parameters = (1.0, 20.0) if name == "softplus" else ()
    return Call([x], formula(wide(x)), x.dtype, parameters, {}, ulps, absolute, in_place=(0,))


def unary(source, function):
    return unary_call(function, source.array(source.shape(), source.dtype()))


for name, function in FUNCTIONS.items():
    thorough = name in ("neg", "silu")
    declare.case(name, function.c_name, PLAIN, examples=12, thorough=thorough, function=name)(unary)


@declare.case("leaky_relu", "LeakyRelu", PLAIN | {"slope": 0.1}, examples=20)
def leaky_relu(source):
    x, slope = source.array(source.shape(), source.dtype()), source.choice([0.125, 0.0, -3.0])
    expected = np.where(x > 0, wide(x), wide(x) * slope)
    return Call([x], expected, x.dtype, (slope,), {"slope": slope}, in_place=(0,))


@declare.case("softplus", "Softplus", PLAIN | {"beta": 1, "threshold": 20}, examples=30)
def softplus_with_parameters(source):
    x = source.array(source.shape(), source.dtype())
    settings = {"beta": source.choice([1, 0.5, -1]), "threshold": source.choice([20, 1, np.inf])}
    expected, ulps = softplus(wide(x), **settings), FUNCTIONS["softplus"].ulps
    return Call([x], expected, x.dtype, (*settings.values(),), settings, ulps, 0, in_place=(0,))


declare.rules(
    (UNARY, ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    (UNARY, "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    (UNARY, "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    ("leaky_relu", "slope", -3e38, inf, PARAM, "slope is inf, expected a finite value"),
    ("softplus", "beta", 2.0**-126, 0, PARAM, "beta is 0, expected a finite value that is not 0"),
    ("softplus", "beta", -3e38, -inf, PARAM, "beta is -inf"),
    ("softplus", "threshold", -inf, nan, PARAM, "threshold is nan, expected a number"),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.contiguous(UNARY, "x"),
    (UNARY, ALL, "F16", "BF16", DTYPE, "has dtype BF16, but ggml-cuda needs F16 or F32"),
    ggml_cuda.four_axes("exp"),
)  # fmt: skip

declare.huge("exp")
declare.non_temporal("neg", lambda op, x, out: op.neg(x, out=out))


def sweep(dtype):
    """Bit patterns from every binade, and more of them where the functions bend."""
    if dtype.itemsize == 2:
        return every(dtype)
    raw = np.dtype(f"u{dtype.itemsize}")
    count = 2**17 if dtype == F32 else 2**13
    patterns = np.arange(count, dtype=raw) * raw.type(np.iinfo(raw).max // count - 2)
    near_zeros = (np.arange(1, 3000) * (np.pi / 2)).astype(dtype)
    ranges = [np.linspace(-end, end, count // 2, dtype=dtype) for end in (6, 110)]
    return np.concatenate([patterns.view(dtype), *ranges, near_zeros, edge_values(dtype)])


def with_signed_zeros(call, x):
    """Where x and the result are both 0, the sign must be right too."""
    zeros = (x == 0) & (call.expected == 0)
    return replace(call, also=lambda y: assert_same(y[zeros], call.expected[zeros].astype(x.dtype)))


@declare.check(name=FUNCTIONS, dtype=FLOATS)
def a_function_keeps_its_bound_over_the_whole_range(op, name, dtype):
    call = swept(name, dtype)
    call.check(call.through(getattr(op, name)))


@functools.lru_cache(1)  # Each instruction set asks in turn.
def swept(name, dtype):
    x = sweep(dtype)
    return with_signed_zeros(unary_call(name, x), x)


@declare.check(name=UNARY)
def a_tail_is_computed_as_the_body_is(op, name):
    function = getattr(op, name)
    for dtype in FLOATS:
        x = Source.seeded(1).values((256,), dtype)
        whole = function(x)
        for length in range(1, 71):
            assert_same(function(x[:length]), whole[:length])


@declare.check()
def the_cache_tells_the_two_zero_slopes_apart(op):
    for zero in (0.0, -0.0):
        assert np.signbit(op.leaky_relu(-small_matrix(), zero)[0, 0]) != np.signbit(zero)


@declare.beside_torch(name=UNARY, dtype=[F32, F64])
def functions_and_their_special_values(op, torch, name, dtype):
    x = torch.from_numpy(
        np.concatenate([edge_values(dtype), np.linspace(-30, 30, 999, dtype=dtype)])
    )
    if name in FUNCTIONS and FUNCTIONS[name].like_torch:
        x = x[FUNCTIONS[name].like_torch(x)]
    found, expected = getattr(op, name)(x), in_torch(torch, name)(x, out=torch.empty_like(x))
    yield found, expected
    yield found[x == 0].signbit(), expected[x == 0].signbit()


@declare.beside_torch()
def halves_and_coefficients(op, torch):
    halves, x = torch.arange(-9, 9) / 2, torch_images(torch)
    yield op.round(halves), torch_round(torch, halves)
    yield op.softplus(x, 2, 1), torch.nn.functional.softplus(x, 2, 1)


@declare.benchmark()
def unary_rows(b):
    x, out, nn = b.source[0], b.out(), b.torch._C._nn
    positive = b.aligned(np.abs(x) + np.float32(0.01))
    for name, f in FUNCTIONS.items():
        yield b.row(
            name, out, (positive if f.positive else x,), getattr(b.op, name),
            b.node(f.ggml or name), in_torch(b.torch, name), f.numpy, f.memory_bound,
            disputed=f.disputed,
        )  # fmt: skip
    node = b.node("leaky_relu", 0.01, False)
    yield b.row("leaky_relu", out, (x,), b.op.leaky_relu, node, nn.leaky_relu)
    for name, (x, _) in b.halves.items():
        node, out = b.node("silu") if name == "F16" else None, b.out(dtype=x.dtype)
        yield b.row(f"silu, {name}", out, (x,), b.op.silu, node, nn.silu, memory_bound=False)
