"""Python numbers as C arguments. Whether a value is allowed is for C to say."""

from math import inf, isnan
from numbers import Number
from operator import index
from typing import Any

import numpy as np

from .arrays import borrow, is_tensor, shape_of, to_numpy
from .errors import Error, Status, refusal, shown, wrong_type
from .limits import SEQUENCES, per_axis
from .native import CData, ffi, lib
from .rounding import narrowed, narrowed_array
from .types import NumPyArray

INT_MAX = 2**31 - 1
_MAX_RANK = lib.INFINIOP_MAX_RANK
_LISTS = list, tuple
_CACHED_ROWS = 1 << 16

# The types that a fast path may hand to struct or cffi, which would also take an array of one
# element, or a masked one, for a number.
PLAIN = frozenset((int, float, str, type(None), np.int32, np.int64, np.float32, np.float64))


def _without_axes(name: str, value: object, expected: str) -> NumPyArray:
    if isinstance(value, np.generic) or shape_of(name, value) == ():
        return to_numpy(name, value)
    raise wrong_type(name, value, expected)


def _index(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    try:
        # By itself, index() would read through a mask, or take a tensor of one element for it.
        return index(_without_axes(name, value, "an integer") if hasattr(value, "dtype") else value)
    except TypeError:
        raise wrong_type(name, value, "an integer") from None


def _too_wide(name: str, number: int, bits: int) -> Error:
    # Python refuses to print an integer of thousands of digits.
    found = number if number.bit_length() < 256 else f"a number of {number.bit_length()} bits"
    return refusal(Status.BAD_PARAM, f"{name} is {found}, which does not fit in {bits} bits")


def integer(name: str, value: object, bits: int = 32) -> int:
    """`value` as a signed integer that fits in `bits` bits."""
    number, limit = _index(name, value), 1 << (bits - 1)
    if not -limit <= number < limit:
        raise _too_wide(name, number, bits)
    return number


def unsigned(name: str, value: object) -> int:
    """`value` for a size_t, in which C could not see that it was negative."""
    if (number := integer(name, value, 64)) < 0:
        raise refusal(Status.BAD_PARAM, f"{name} is {number}, expected 0 or more")
    return number


def axis_entries(name: str, values: Any) -> list[Any]:
    """The entries of a shape or the like, from any iterable."""
    if is_tensor(values):
        borrow(name, values)  # before torch is asked for its elements
    return per_axis(name, values)


def whole(name: str, value: Any, depth: int = 1) -> int | tuple[object, ...]:
    """An integer, or sequences of them `depth` deep, as ints and tuples.

    Parameters key the cache, where 2.0 would pass for the 2 of an earlier call.
    """
    if type(value) is int:
        return value
    if depth and (isinstance(value, SEQUENCES) or getattr(value, "ndim", 0)):
        if type(value) not in _LISTS or len(value) > _MAX_RANK:
            value = axis_entries(name, value)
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
        array = _without_axes(name, value, "a number")
        if np.can_cast(array.dtype, np.float64, "same_kind"):
            return float(array)
    elif hasattr(value, "__float__"):
        try:
            return float(value)
        except OverflowError:
            return inf if value > 0 else -inf
        except (TypeError, ValueError):
            pass
    raise wrong_type(name, value, "a number")


def single(name: str, value: object) -> float:
    """A number for an argument that is a float in C."""
    return narrowed(real(name, value))


def rounded_off(name: str, value: Any) -> str | None:
    """None if a double holds this number, and else the refusal for an integer tensor."""
    if type(value) is float or (type(value) is int and -(2**53) <= value <= 2**53):
        return None
    number = to_numpy(name, value).item() if hasattr(value, "dtype") else value
    held = real(name, value)
    if held == number or isnan(held) or not isinstance(number, Number):
        return None
    return f"{name} is {shown(number)}, but C takes it as a double, which does not hold that"


def require_exact(dtype: str, *refusals: str | None) -> None:
    """A float tensor rounds a number anyway, but an integer one has to get it exactly."""
    for message in refusals:
        if message and "int" in dtype:
            raise refusal(Status.BAD_PARAM, message)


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
                if rows <= _CACHED_ROWS:
                    self._last = last
            return last[2]
        if type(value) is np.ndarray and value.dtype is self._dtype and value.shape == (rows,):
            return ffi.from_buffer(self._array_type, value.copy())
        return self._convert(value, rows)

    def _convert(self, value: object, rows: int) -> CData:
        is_float = self._scalar_type is float
        expected = f"{'a number' if is_float else 'an integer'}, or one for each row"
        try:
            if isinstance(value, SEQUENCES) or hasattr(value, "__dlpack__"):
                self._require_rows(value, rows)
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

        column = np.empty(rows, self._dtype)
        if is_float:
            column[:] = narrowed_array(array)
        else:
            # Clamped, as `count` clamps one value.
            column[:] = np.minimum(np.maximum(array, -float(INT_MAX)), INT_MAX, dtype=np.float64)
        return ffi.from_buffer(self._array_type, column)

    def _require_rows(self, value: object, rows: int) -> None:
        # A list's entries are judged one by one.
        shape = (len(value),) if isinstance(value, list | tuple) else shape_of(self._name, value)
        if shape not in ((), (rows,)):
            rule = f"expected one value or {rows}, one for each row"
            raise refusal(Status.BAD_PARAM, f"{self._name} has shape {shown(list(shape))}, {rule}")

    def _number(self, value: object) -> float:
        return real(self._name, value) if self._scalar_type is float else count(self._name, value)
