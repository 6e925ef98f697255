"""Softmax and its relatives."""

import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np

from cases.support import declare
from cases.support.calls import SUM_ULPS, Call, finite
from cases.support.data import normal
from cases.support.notation import (
    ALL,
    DTYPE,
    PARAM,
    SHAPE,
    M,
)
from cases.unary import FUNCTIONS
from reference.dtypes import EPSILON, F16, F32, F64, FLOATS, NARROW, computed_in, wide, wider

SOFTMAXES = ["softmax", "log_softmax", "causal_softmax"]
EXP_ULPS = FUNCTIONS["exp"].ulps


def below_top(x, axis=-1):
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def softmax(x, axis=-1):
    terms = np.exp(below_top(x, axis))
    return terms / terms.sum(axis, keepdims=True)


def log_softmax(x, axis=-1):
    gaps = below_top(x, axis)
    return gaps - np.log(np.exp(gaps).sum(axis, keepdims=True))


def causal(x, hidden=-np.inf):
    """x [..., S, T], with `hidden` where row i may not look: past column T - S + i."""
    rows, columns = x.shape[-2:]
    return np.where(np.tri(rows, columns, columns - rows, bool), x, hidden)


@np.errstate(all="ignore")
def softmax_call(name, x, axis=-1, dtype=None):
    exact = causal(wider(x)) if name == "causal_softmax" else wider(x)
    y, gaps = softmax(exact, axis), finite(-below_top(exact, axis))
    # In epsilons. Rounding x - max moves a term by half of that gap, and a sum by its terms' mean.
    term = gaps / 2 + EXP_ULPS
    total = finite(y * term).sum(axis, keepdims=True) + SUM_ULPS
    if name == "log_softmax":
        y = log_softmax(exact, axis)
        absolute = EPSILON * (total + finite(np.abs(y)) / 2)
    else:
        # A term that would be subnormal may be 0. Call scales the whole down for F64.
        flushed = float(np.finfo(computed_in(x.dtype)).tiny) * (2.0**29 if x.dtype == F64 else 1)
        absolute = EPSILON * y * (term + total + 1) + flushed
    call = Call([x], wide(y), dtype or x.dtype, ulps=1, absolute=wide(absolute), in_place=(0,))
    if name == "causal_softmax":
        hidden = {key: causal(getattr(call, key), 0) for key in ("expected", "absolute")}
        return replace(call, **hidden)
    return replace(call, parameters=(axis,), keywords={"axis": axis})


@declare.case("softmax", "Softmax", {"y": M, "x": M, "axis": -1}, examples=40, kind="softmax")
@declare.case(
    "log_softmax", "LogSoftmax", {"y": M, "x": M, "axis": -1}, examples=40, kind="log_softmax"
)
def along_an_axis(source, kind):
    x = source.array(source.shape(1), source.dtype())
    axis = source.choice([-1, source.integer(-x.ndim, x.ndim - 1)])
    mixed = kind == "log_softmax" and x.dtype != F64
    return softmax_call(kind, x, axis, source.dtype(NARROW) if mixed else x.dtype)


@declare.case("causal_softmax", "CausalSoftmax", {"y": M, "x": M}, examples=40)
def causal_softmax(source):
    shape = source.shape(2)
    x = source.array((*shape[:-2], *sorted(shape[-2:])), source.dtype())
    return softmax_call("causal_softmax", x)


declare.rules(
    (SOFTMAXES, ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    (["softmax", "causal_softmax"], "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    (SOFTMAXES, "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    (["softmax", "log_softmax"], ALL, "[1]", "[]", SHAPE, "has shape [], expected rank 1 to 8"),
    (["softmax", "log_softmax"], "axis", 1, 2, PARAM, "axis is 2, expected one in [-2, 2)"),
    ("softmax", "axis", -2, -3, PARAM, "axis is -3, expected one in [-2, 2)"),
    ("log_softmax", "y", "BF16", "F64", DTYPE, "y has dtype F64, expected"),
    ("log_softmax", "y", "F64", "F32", DTYPE, "y has dtype F32, expected F64 as for x", {"x": "F64"}),
    ("causal_softmax", ALL, "[1,1]", "[1]", SHAPE, "x has shape [1], expected rank 2 to 8"),
    ("causal_softmax", ALL, "[6,6]", "[7,6]", SHAPE, "x has shape [7, 6], expected at least as many columns as rows"),
)  # fmt: skip

declare.huge(["softmax", "log_softmax"])
declare.huge("causal_softmax", {ALL: "[2**25,2**25]/[1,2**25]"})


# A 16-bit row keeps up to 4096 terms, and computes more than that twice.
@declare.special(name=SOFTMAXES, dtype=FLOATS)
def long_rows(name, dtype):
    for length in (4095, 4096, 4097, 20_011):
        yield name, softmax_call(name, normal(3, length, dtype=dtype, scale=4))


@declare.replayed(name=SOFTMAXES)
def masked_rows(name):
    for dtype, length in [*itertools.product(FLOATS, (7, 95)), (F16, 4101)]:
        x = normal(3, length, dtype=dtype, scale=4)
        x[:, 4::5] = -np.inf
        yield name, softmax_call(name, x)


@declare.special(name=SOFTMAXES[:2], dtype=FLOATS)
def an_extreme_value_anywhere(name, dtype):
    def also(y):
        assert np.isnan(y[[0, 1, -1]]).all()
        assert set(wide(y[-2]).flat) <= ({0, 1} if name == "softmax" else {0, -np.inf})

    most = float(ml_dtypes.finfo(dtype).max)
    for length in (1, 5, 67, 4100):
        places = sorted({*range(0, min(length, 67), 3), length // 2, length - 1})
        places = places[-2:] if length > 100 else places
        specials = [np.nan, np.inf, -np.inf, most, -most, 200]
        x = normal(len(specials) + 2, len(places), length, dtype=dtype)
        x[-2:] = -np.inf
        for rows, value in zip(x, [*specials, -300, -np.inf], strict=True):
            rows[range(len(places)), places] = value
        yield name, replace(softmax_call(name, x), also=also)


@declare.special(dtype=FLOATS, shape=[(1, 1), (37, 37), (20, 70)])
def causal_softmax_ignores_what_it_hides(dtype, shape):
    x, hidden = normal(2, *shape, dtype=dtype), ~np.tri(*shape, shape[1] - shape[0], bool)
    x[0, hidden], x[1, hidden] = np.nan, np.inf

    def also(y):
        assert np.isfinite(y).all() and not y[:, hidden].view(f"u{y.itemsize}").any()

    yield "causal_softmax", replace(softmax_call("causal_softmax", x), also=also)


@declare.decoder_benchmark()
def softmax_rows(b):
    logits, op, torch = b.logits(), b.op, b.torch
    out, shape = b.empty(*logits.shape), list(logits.shape)
    yield b.row(
        f"softmax {shape}", out, (logits,), op.softmax, b.node("soft_max"),
        lambda x, out: torch.softmax(x, -1, out=out),
    )  # fmt: skip
    yield b.row(
        f"log_softmax {shape}", out, (logits,), op.log_softmax, None,
        lambda x, out: torch.log_softmax(x, -1, out=out),
    )  # fmt: skip
    if b.tokens > 1:
        yield b.row(
            f"softmax, axis 0 of {list(b.shape)}", b.empty(*b.shape), (b.values(*b.shape),),
            b.bound(op.softmax, 0), None, lambda x, out: torch.softmax(x, 0, out=out),
        )  # fmt: skip
    x, mask = b.values(b.heads, b.tokens, b.keys), b.mask(F32)
    yield b.row(
        f"causal_softmax {list(x.shape)}", b.empty(*x.shape), (x,), op.causal_softmax,
        lambda graph, x: graph.call("soft_max_ext", x, graph.tensor(mask), 1.0, 0.0),
        lambda x, out: torch.softmax(torch.add(x, torch.from_numpy(mask), out=out), -1, out=out),
    )  # fmt: skip
