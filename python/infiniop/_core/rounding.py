"""Doubles as C floats, rounded to nearest even whatever the caller's rounding mode.

C works in the default mode, but cffi, struct and NumPy narrow its arguments in the caller's.
"""

import math

import numpy as np

from .types import NDArray, NumPyArray

# 1.0 + TINY == 1.0 - TINY holds only when rounding to nearest, and costs less than a call.
TINY = 2.0**-60
_OVERFLOW = 2.0**128 - 2.0**103  # the least that rounds to infinity
_DIGITS, _LEAST_EXPONENT = 24, -149


def narrowed(value: float) -> float:
    """A double that the current mode turns, without a warning, into the float nearest `value`."""
    if value >= _OVERFLOW or value <= -_OVERFLOW:
        return math.copysign(math.inf, value)
    if 1.0 + TINY == 1.0 - TINY or math.isnan(value):
        return value
    # Scaling by a power of two is exact, and round() has a mode of its own.
    last_place = max(math.frexp(value)[1] - _DIGITS, _LEAST_EXPONENT)
    return math.copysign(math.ldexp(round(math.ldexp(value, -last_place)), last_place), value)


def narrowed_array(values: NumPyArray) -> NDArray[np.float32]:
    """A dense float32 copy."""
    if 1.0 + TINY != 1.0 - TINY:
        values = np.reshape([narrowed(float(value)) for value in values.flat], values.shape)
    with np.errstate(over="ignore", under="ignore"):  # C refuses an infinity by name
        return values.astype(np.float32, order="C")
