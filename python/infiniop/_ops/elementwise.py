"""Element-wise functions with coefficients or two operands. _unary.py has the others."""

from __future__ import annotations

import functools
import math
import re
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from .._core.arrays import borrow, is_tensor
from .._core.errors import Status, refusal, shown
from .._core.operator import Operator, Planned, Spec
from .._core.rounding import narrowed
from .._core.runtime import Handle
from .._core.scalars import real
from .._core.types import Input, NumPyArray, Out, T

__all__ = [
    "add",
    "div",
    "leaky_relu",
    "mul",
    "silu_and_mul",
    "silu_back",
    "softplus",
    "sub",
    "swiglu",
]

_NUMBERS = {int, float}

_leaky_relu = Operator("leaky_relu", "LeakyRelu", "y x", lambda x, _, slope, sign: (x, [slope])).run
_softplus = Operator("softplus", "Softplus", "y x", lambda x, _, *numbers: (x, numbers)).run
_silu_back = Operator("silu_back", "SiluBack", "dx dy x").run
_swiglu = Operator("swiglu", "SwiGLU", "c a b").run
_silu_and_mul = Operator(
    "silu_and_mul",
    "SiluAndMul",
    "y x",
    lambda x, _: (Spec((*x.shape[:-1], *(n // 2 for n in x.shape[-1:])), x.dtype), ()),
).run


def leaky_relu(
    x: Input[T], slope: float = 0.01, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """x if x > 0, else slope * x, for a float array and a finite slope. ``out`` may be x."""
    slope = real("leaky_relu: slope", slope)
    # The sign keeps -0.0 apart from 0.0 in the cache.
    return _leaky_relu(handle, out, (slope, math.copysign(1, slope)), x)


def softplus(
    x: Input[T],
    beta: float = 1.0,
    threshold: float = 20.0,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """log(1 + e ** (beta * x)) / beta, or x where beta * x is above the threshold.

    x is a float array, and beta is finite and not 0. ``out`` may be x.
    """
    numbers = real("softplus: beta", beta), real("softplus: threshold", threshold)
    return _softplus(handle, out, numbers, x)


def silu_back(dy: Input[T], x: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """The gradient of silu at x, times dy of the same shape and dtype. ``out`` may be either."""
    return _silu_back(handle, out, (), dy, x)


def swiglu(up: Input[T], gate: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """up * silu(gate), for float arrays of one shape and dtype. ``out`` may be either."""
    return _swiglu(handle, out, (), up, gate)


def silu_and_mul(x: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """silu(x[..., :d]) * x[..., d:], for a float array [..., 2 * d]."""
    return _silu_and_mul(handle, out, (), x)


def _plan_binary(a: Spec, b: Spec, out: Spec | None, weak: int | None = None) -> Planned:
    """`weak` is the place of a Python number, which has no say in the result's dtype."""
    pairs = zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1)
    shape = tuple(m if n == 1 else n for n, m in pairs)[::-1]
    dtypes = {spec.dtype for place, spec in enumerate((a, b)) if place != weak}
    if len(dtypes) == 1:
        return Spec(shape, dtypes.pop()), ()
    return Spec(shape, "float64" if "float64" in dtypes else "float32"), ()


def _as_operand(op: str, name: str, number: object, other_name: str, other: Any) -> NumPyArray:
    """A Python number as an array that can be combined with `other`."""
    if type(other) is not np.ndarray and not is_tensor(other):
        other = borrow(f"{op}: {other_name}", other)[0]
    scalar, least, most = _scalar_type(other.dtype)
    if type(number) is int and issubclass(scalar, np.integer):
        if not least <= number <= most:
            rule = f"expected a number that {scalar.__name__} holds"
            raise refusal(Status.BAD_PARAM, f"{op}: {name} is {shown(number)}, {rule}")
        return np.array(number, scalar)
    value = real(name, number)
    if scalar is np.float64:
        return np.array(value)
    return np.array(narrowed(value), np.float32)


@functools.lru_cache(64)
def _scalar_type(dtype: object) -> tuple[type[np.generic], int, int]:
    """The type of a whole number beside an array of this dtype and, for an integer, its range."""
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    if re.fullmatch("u?int(8|16|32|64)", name):
        return np.dtype(name).type, np.iinfo(name).min, np.iinfo(name).max
    return np.float64 if name == "float64" else np.float32, 0, 0


class Arithmetic(Protocol):
    def __call__(
        self, a: Input[T], b: Input[T], *, out: Out[T] = None, handle: Handle | None = None
    ) -> T: ...


def _arithmetic(name: str, c_name: str, summary: str) -> Arithmetic:
    run = Operator(name, c_name, "c a b", _plan_binary).run

    def function(
        a: Input[T], b: Input[T], *, out: Out[T] = None, handle: Handle | None = None
    ) -> T:
        if type(b) in _NUMBERS:
            return run(handle, out, (1,), a, _as_operand(name, "b", b, "a", a))
        if type(a) in _NUMBERS:
            return run(handle, out, (0,), _as_operand(name, "a", a, "b", b), b)
        return run(handle, out, (), a, b)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""{summary} ``out`` may be a or b.

    Shapes broadcast as in NumPy, and b may also tile a, as in ggml. Two different float types give
    float32, or float64 if one is that. Either operand may be an int or a float, and the result then
    has the array's dtype.
    """
    return function


add = _arithmetic("add", "Add", "a + b, for floats or for one integer type, which wraps.")
sub = _arithmetic("sub", "Sub", "a - b, for floats or for one integer type, which wraps.")
mul = _arithmetic("mul", "Mul", "a * b, for floats or for one integer type, which wraps.")
div = _arithmetic("div", "Div", "a / b, for floats.")
