"""Functions of each element, or of each pair."""

import functools
import math
import re
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from .._core.arrays import is_tensor, to_numpy
from .._core.errors import Status, refusal, shown
from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle
from .._core.scalars import real


class UnaryFunction(Protocol):
    def __call__(self, x: Any, *, out: Any = None, handle: Handle | None = None) -> Any: ...


class BinaryFunction(Protocol):
    def __call__(self, a: Any, b: Any, *, out: Any = None, handle: Handle | None = None) -> Any: ...


def _named(function: Any, name: str, doc: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc


def _unary(name: str, c_name: str, doc: str) -> UnaryFunction:
    run = Operator(name, c_name, "y x").run

    def function(x: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
        return run(handle, out, (), x)

    _named(function, name, doc)
    return function


abs = _unary("abs", "Abs", "The absolute value.")
neg = _unary("neg", "Neg", "-x.")
sqr = _unary("sqr", "Sqr", "x * x.")
sqrt = _unary("sqrt", "Sqrt", "The square root.")
sgn = _unary("sgn", "Sgn", "1, -1 or 0; 0 for NaN.")
step = _unary("step", "Step", "1 if x > 0, else 0.")
floor = _unary("floor", "Floor", "Rounds down.")
ceil = _unary("ceil", "Ceil", "Rounds up.")
trunc = _unary("trunc", "Trunc", "Rounds toward 0.")
round = _unary(
    "round",
    "Round",
    "Rounds to the nearest integer. Halves go away from 0, as in ggml and unlike NumPy.",
)
exp = _unary("exp", "Exp", "e ** x.")
expm1 = _unary("expm1", "Expm1", "e ** x - 1.")
log = _unary("log", "Log", "The natural logarithm.")
sin = _unary("sin", "Sin", "The sine.")
cos = _unary("cos", "Cos", "The cosine.")
tanh = _unary("tanh", "Tanh", "The hyperbolic tangent.")
relu = _unary("relu", "Relu", "max(x, 0).")
elu = _unary("elu", "Elu", "x if x > 0, else e ** x - 1.")
sigmoid = _unary("sigmoid", "Sigmoid", "1 / (1 + e ** -x).")
silu = _unary("silu", "Silu", "x * sigmoid(x).")
hardsigmoid = _unary("hardsigmoid", "HardSigmoid", "(x + 3) / 6, clamped to [0, 1].")
hardswish = _unary("hardswish", "HardSwish", "x * hardsigmoid(x).")
gelu = _unary(
    "gelu", "Gelu", "x times the normal distribution function: torch's gelu, and ggml's gelu_erf."
)
gelu_tanh = _unary("gelu_tanh", "GeluTanh", "The tanh approximation of gelu, which is ggml's gelu.")
gelu_quick = _unary("gelu_quick", "QuickGelu", "x * sigmoid(1.702 * x).")

_leaky_relu = Operator("leaky_relu", "LeakyRelu", "y x", lambda x, _, slope, sign: (x, [slope])).run
_softplus = Operator("softplus", "Softplus", "y x", lambda x, _, *numbers: (x, numbers)).run
_silu_back = Operator("silu_back", "SiluBack", "dx dy x").run
_swiglu = Operator("swiglu", "SwiGLU", "c a b").run


def leaky_relu(
    x: Any, slope: float = 0.01, *, out: Any = None, handle: Handle | None = None
) -> Any:
    """x if x > 0, else slope * x."""
    slope = real("leaky_relu: slope", slope)
    # The sign keeps -0.0 apart from 0.0 in the cache.
    return _leaky_relu(handle, out, (slope, math.copysign(1, slope)), x)


def softplus(
    x: Any,
    beta: float = 1.0,
    threshold: float = 20.0,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """log(1 + e ** (beta * x)) / beta, or x where beta * x is above the threshold."""
    numbers = real("softplus: beta", beta), real("softplus: threshold", threshold)
    return _softplus(handle, out, numbers, x)


def silu_back(dy: Any, x: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """The gradient of silu at x, times dy."""
    return _silu_back(handle, out, (), dy, x)


def swiglu(up: Any, gate: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """up * silu(gate)."""
    return _swiglu(handle, out, (), up, gate)


def _plan_binary(a: Spec, b: Spec, out: Spec | None, weak: int | None = None) -> Planned:
    """`weak` is the place of a Python number, which has no say in the result's dtype."""
    pairs = zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1)
    shape = tuple(m if n == 1 else n for n, m in pairs)[::-1]
    dtypes = {spec.dtype for place, spec in enumerate((a, b)) if place != weak}
    dtype = dtypes.pop() if len(dtypes) == 1 else "float64" if "float64" in dtypes else "float32"
    return Spec(shape, dtype), ()


def _beside(op: str, name: str, number: float, other_name: str, other: Any) -> Any:
    """A Python number as an array that can be combined with `other`."""
    dtype = (
        other.dtype
        if type(other) is np.ndarray or is_tensor(other)
        else to_numpy(f"{op}: {other_name}", other).dtype
    )
    scalar, least, most = _scalar_type(dtype)
    if type(number) is int and issubclass(scalar, np.integer):
        if not least <= number <= most:
            message = (
                f"{op}: {name} is {shown(number)}, expected a number that {scalar.__name__} holds"
            )
            raise refusal(Status.BAD_PARAM, message)
        return np.array(number, scalar)
    value = real(name, number)
    if scalar is np.float64:
        return np.array(value)
    # NumPy would warn of the overflow.
    return np.array(value * math.inf if math.fabs(value) >= _PAST_FLOAT32 else value, np.float32)


@functools.cache
def _scalar_type(dtype: Any) -> tuple[Any, int, int]:
    """The type of a whole number beside an array of this dtype and, for an integer, its range."""
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    if re.fullmatch("u?int(8|16|32|64)", name):
        return np.dtype(name).type, np.iinfo(name).min, np.iinfo(name).max
    return np.float64 if name == "float64" else np.float32, 0, 0


def _binary(name: str, c_name: str, formula: str) -> BinaryFunction:
    run = Operator(name, c_name, "c a b", _plan_binary).run

    def function(a: Any, b: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
        if type(b) in _NUMBERS:
            return run(handle, out, (1,), a, _beside(name, "b", b, "a", a))
        if type(a) in _NUMBERS:
            return run(handle, out, (0,), _beside(name, "a", a, "b", b), b)
        return run(handle, out, (), a, b)

    _named(function, name, f"{formula}, with NumPy's broadcasting. b may also tile a, as in ggml.")
    return function


_NUMBERS = {int, float}
_PAST_FLOAT32 = 2.0**128 - 2.0**103  # the least that rounds to infinity
add = _binary("add", "Add", "a + b")
sub = _binary("sub", "Sub", "a - b")
mul = _binary("mul", "Mul", "a * b")
div = _binary("div", "Div", "a / b")
