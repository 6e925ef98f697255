"""Operators that compute their output from a few numbers."""

import math
from functools import partial
from math import inf, nan

import numpy as np

from cases.support import declare, ggml_cuda
from cases.support.calls import Call
from cases.support.notation import DTYPE, PARAM, SHAPE, M
from cases.unary import FUNCTIONS
from reference.dtypes import EPSILON, F32, F64, FLOATS, NUMBERS, computed_in, convert, wide


def ramp(start, stop, step, real):
    start, stop, step = map(real.type, (start, stop, step))
    return float(start) + np.arange(math.ceil((stop - start) / step)) * float(step)


def waves(t, dim, max_period):
    half = dim // 2
    angles = t[..., None] * float(max_period) ** (-np.arange(half) / max(half, 1))
    return np.concatenate([np.cos(angles), np.sin(angles), np.zeros((*t.shape, dim % 2))], -1)


@declare.case("arange", "Arange", {"y": "F32 [4]", "start": 0, "stop": 4, "step": 1})
def arange(source):
    count, dtype = math.prod(source.shape()), source.dtype(NUMBERS)
    if dtype in FLOATS:
        start, step = source.choice([0.0, -3.5, 0.1]), source.choice([1.0, 0.1, -0.3])
    else:
        start, step = source.choice([(0, 1), (127, -1), (5, 3)])
        count = min(count, 40 if dtype.itemsize < 4 or step < 0 else count)
    numbers = {"start": start, "stop": start + count * step, "step": step}
    expected = ramp(**numbers, real=computed_in(dtype) if dtype in FLOATS else F64)
    parameters, keywords = (*numbers.values(),), numbers | {"dtype": dtype}
    if dtype != F64:
        return Call([], convert(expected, dtype), dtype, parameters, keywords)
    return Call([], expected, dtype, parameters, keywords, 1, EPSILON * abs(start))


@declare.case(
    "timestep_embedding", "TimestepEmbedding", {"y": M, "t": "F32 [4]", "max_period": 10000}
)
def timestep_embedding(source):
    *batch, dim = source.shape(1)
    dim, dtype, period = max(dim, 1), source.dtype(), source.choice([10000, 1, 2.5])
    times = source.rng.uniform(0, source.choice([1, 1000]), batch)
    t = source.strided(convert(np.asarray(times), source.dtype(NUMBERS)))
    expected = waves(wide(t), dim, period)
    # The angle is an F64 product of two roundings.
    absolute = 4 * EPSILON * wide(t)[..., None] * (1 if dtype == F64 else 2.0**-29)
    keywords = {"dim": dim, "max_period": period, "dtype": dtype}
    return Call([t], expected, dtype, (period,), keywords, FUNCTIONS["sin"].ulps, absolute)


declare.rules(
    ("arange", "y", "U8", "BOOL", DTYPE, "y has dtype BOOL, expected"),
    ("arange", "stop", 3.01, 4.01, SHAPE, "y has shape [4], expected [5] for the range from 0 to 4.01 by 1"),
    ("arange", "start", 0.5, nan, PARAM, "start is nan, expected a finite F32"),
    ("arange", "stop", 3e38, 4e38, PARAM, "stop is 4e+38, expected a finite F32", {"step": 8e37}),
    ("arange", "step", 1e300, inf, PARAM, "step is inf, expected a finite value", {"y": "F64 [1]"}),
    ("arange", "step", 1e-45, 1e-46, PARAM, "expected one that is not 0 in F32", {"y": "[0]", "stop": 0}),
    ("arange", "step", 2.0**-51, 2.0**-55, PARAM, "at most 2^56 values", {"y": "[2**53]"}),
    ("arange", "start", 0, 0.5, PARAM, "start is 0.5, expected a whole number", {"y": "I32"}),
    ("arange", "step", 1, 1.25, PARAM, "step is 1.25, expected a whole number", {"y": "I32"}),
    ("arange", "step", 42, 43, PARAM, "the range reaches 129, expected values that I8 holds", {"y": "I8", "stop": 130}),
    ("arange", "start", 2**53, 2**53 + 2, PARAM, "within 2^53", {"y": "I64 [1]", "stop": 2**53 + 4, "step": 8}),
    ("timestep_embedding", "t", "U8", "BOOL", DTYPE, "t has dtype BOOL, expected"),
    ("timestep_embedding", "y", "BF16", "I32", DTYPE, "y has dtype I32, expected"),
    ("timestep_embedding", "t", "[4]", "[5]", SHAPE, "y has shape [4, 6], expected [5, 6]"),
    ("timestep_embedding", "t", "[1]*7", "[1]*8", SHAPE, "expected rank 0 to 7", {"y": "[1]*8"}),
    ("timestep_embedding", "y", "[4,1]", "[4,0]", SHAPE, "expected a dim of 1 to 16777216"),
    ("timestep_embedding", "y", "[4,2**24]", "[4,2**24+1]", SHAPE, "expected a dim of 1 to 16777216"),
    ("timestep_embedding", "max_period", 1, 0.99, PARAM, "max_period is 0.99, expected a finite value of 1 or more"),
    ("timestep_embedding", "max_period", 1e308, inf, PARAM, "max_period is inf"),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.only_f32("arange"),
    ("arange", "y stop", ("[1]", 0.5), ("[0]", 0), PARAM, "stop is 0, but ggml-cuda needs one above start, 0"),
    ("timestep_embedding", "t", "F32", "I32", DTYPE, "t has dtype I32, but ggml-cuda needs F32"),
    ("timestep_embedding", "y", "F32", "F16", DTYPE, "y has dtype F16"),
)  # fmt: skip

declare.huge("arange", {"y": "[2**50]", "stop": 2**50})
declare.huge("timestep_embedding", {"y": "[2**49,2]", "t": "I8 [2**49]"})
declare.non_temporal(
    "timestep_embedding", lambda op, x, out: op.timestep_embedding(x[:, 0], 1031, out=out)
)


@declare.check()
def a_range_above_16_mib(op):
    assert np.array_equal(op.arange(0, 4_200_001), np.arange(4_200_001))


@declare.check()
def sequences_are_f32(op):
    assert op.arange(0, 3).dtype == op.timestep_embedding([1, 2], 4).dtype == F32


declare.python_refuses(
    (lambda op: op.arange(0, 2, dtype=int, out=np.empty(2, F32)), TypeError, DTYPE, "arange: y has dtype float32, expected int64"),
    (lambda op: op.arange(0, 2**53), Exception, "INTERNAL_ERROR", "no memory"),
)  # fmt: skip


@declare.benchmark()
def sequence_rows(b):
    (rows, width), op, torch = b.shape, b.op, b.torch
    count, half = rows * width, width // 2
    yield b.row(
        "arange", b.out(count), (), b.bound(op.arange, 0, count), b.node("arange", 0, count, 1),
        b.bound(lambda stop, out: torch.arange(stop, out=out), count),
        lambda out: np.arange(count, dtype=np.float32),
    )  # fmt: skip

    def embed(library, rates, t, out):
        angles = library.multiply(t[:, None], rates, out=out[:, half:])
        library.cos(angles, out=out[:, :half])
        library.sin(angles, out=angles)
        return out

    rates = (10000 ** (-np.arange(half) / half)).astype(np.float32)
    yield b.row(
        "timestep_embedding", b.out(), (np.linspace(999, 0, rows, dtype=np.float32),),
        b.bound(op.timestep_embedding, width), b.node("timestep_embedding", width, 10000),
        lambda t, out: embed(torch, torch.from_numpy(rates), t, out), partial(embed, np, rates),
        memory_bound=False,
    )  # fmt: skip
