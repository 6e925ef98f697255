"""Python numbers as C arguments. Whether a value is allowed is for C to say."""

from math import inf
from operator import index
from typing import Any

import numpy as np

from .arrays import to_numpy
from .errors import Error, Status, refusal, wrong_type
from .native import CData, ffi

INT_MAX = 2**31 - 1
_SEQUENCES = tuple, list, range


def _index(name: str, value: Any) -> int:
    try:
        # By itself, index() would read through a mask, or take a tensor of one element for it.
        return index(to_numpy(name, value) if hasattr(value, "dtype") else value)
    except TypeError:
        raise wrong_type(name, value, "an integer") from None


def _too_wide(name: str, number: int, bits: int) -> Error:
    # Python refuses to print an integer of thousands of digits.
    shown = number if number.bit_length() < 256 else f"a number of {number.bit_length()} bits"
    return refusal(Status.BAD_PARAM, f"{name} is {shown}, which does not fit in {bits} bits")


def integer(name: str, value: object, bits: int = 32) -> int:
    """`value` as a signed integer that fits in `bits` bits."""
    number, limit = _index(name, value), 1 << (bits - 1)
    if not -limit <= number < limit:
        raise _too_wide(name, number, bits)
    return number


def whole(name: str, value: Any, depth: int = 1) -> int | tuple[object, ...]:
    """An integer, or sequences of them `depth` deep, as ints and tuples.

    Parameters key the cache, where 2.0 would pass for the 2 of an earlier call.
    """
    if type(value) is int:
        return value
    if depth and (isinstance(value, _SEQUENCES) or getattr(value, "ndim", 0)):
        return tuple(
            [item if type(item) is int else whole(name, item, depth - 1) for item in value]
        )
    return integer(name, value, 64)


def word(name: str, value: object) -> int:
    """A seed or a step, of 64 bits. A negative one wraps, as torch's seeds do."""
    number = _index(name, value)
    if not -(2**63) <= number < 2**64:
        raise _too_wide(name, number, 64)
    return number % 2**64


def count(name: str, value: object) -> int:
    """An integer such as top-k, for which any past INT_MAX means as much as INT_MAX."""
    return max(-INT_MAX, min(_index(name, value), INT_MAX))


def flag(name: str, value: object) -> bool:
    if value is None or isinstance(value, int | np.bool_):
        return bool(value)
    raise wrong_type(name, value, "True or False")


def real(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if hasattr(value, "dtype"):
        array = to_numpy(name, value)
        if array.ndim == 0 and np.can_cast(array.dtype, np.float64, "same_kind"):
            return float(array)
    elif hasattr(value, "__float__"):
        try:
            return float(value)
        except OverflowError:
            return inf if value > 0 else -inf
        except (TypeError, ValueError):
            pass
    raise wrong_type(name, value, "a number")


class Column:
    """A setting that is one value or one for each row, as the C array that a batch call takes."""

    def __init__(self, name: str, c_type: str) -> None:
        self._name = name
        self._array_type = ffi.typeof(f"{c_type}[]")
        self._dtype = np.dtype({"float": np.float32, "int": np.int32}[c_type])
        self._scalar_type = float if c_type == "float" else int
        # A loop passes the same scalars again and again, and C only reads these arrays.
        self._last: tuple[object, int, CData] = None, 0, ffi.NULL

    def __call__(self, value: object, rows: int) -> CData:
        if type(value) is self._scalar_type:
            last = self._last
            if last[0] != value or last[1] != rows:
                last = value, rows, self._convert(value, rows)
                self._last = last
            return last[2]
        if type(value) is np.ndarray and value.dtype is self._dtype and value.shape == (rows,):
            return ffi.from_buffer(self._array_type, value.copy())
        return self._convert(value, rows)

    def _convert(self, value: object, rows: int) -> CData:
        is_float = self._scalar_type is float
        expected = f"{'a number' if is_float else 'an integer'}, or one for each row"
        try:
            if isinstance(value, list | tuple):
                array = np.array([self._number(item) for item in value])
            elif hasattr(value, "__dlpack__") or isinstance(value, range):
                array = to_numpy(self._name, value)
            else:
                array = np.array(self._number(value))
        except (RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, Error):
                raise
            raise wrong_type(self._name, value, expected) from None
        if array.size and not np.can_cast(array.dtype, self._dtype, "same_kind"):
            raise wrong_type(self._name, value, expected)
        if array.ndim and array.shape != (rows,):
            rule = f"expected one value or {rows}, one for each row"
            raise refusal(Status.BAD_PARAM, f"{self._name} has shape {list(array.shape)}, {rule}")

        column = np.empty(rows, self._dtype)
        if is_float:
            with np.errstate(over="ignore"):  # C refuses the infinity by name
                column[:] = array
        else:
            # Clamped, as `count` clamps one value.
            column[:] = np.minimum(np.maximum(array, -float(INT_MAX)), INT_MAX, dtype=np.float64)
        return ffi.from_buffer(self._array_type, column)

    def _number(self, value: object) -> float:
        return real(self._name, value) if self._scalar_type is float else count(self._name, value)
