"""Python numbers as C arguments. Whether a value is allowed is for C to say."""

from operator import index
from typing import Any

import numpy as np

from ._arrays import is_tensor
from ._errors import Status, refusal, wrong_type
from ._native import CData, ffi

INT_MAX = 2**31 - 1


def integer(name: str, value: Any, bits: int = 32) -> int:
    """`value` as a signed integer that fits in `bits` bits."""
    try:
        number = index(value)
    except TypeError:
        raise wrong_type(name, value, "an integer") from None
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise refusal(Status.BAD_PARAM, f"{name} is {number}, which does not fit in {bits} bits")
    return number


class Column:
    """A setting that is one value or one for each row, as the C array that a batch call takes."""

    def __init__(self, name: str, c_type: str) -> None:
        self._name = name
        self._array_type = ffi.typeof(f"{c_type}[]")
        self._dtype = np.dtype({"float": np.float32, "int": np.int32}[c_type])
        self._scalar_type = float if c_type == "float" else int
        # A loop passes the same scalars again and again, and C only reads these arrays.
        self._last: tuple[Any, int, CData] = None, 0, ffi.NULL

    def __call__(self, value: Any, rows: int) -> CData:
        if type(value) is self._scalar_type:
            last = self._last
            if last[0] != value or last[1] != rows:
                self._last = last = value, rows, self._convert(value, rows)
            return last[2]
        if type(value) is np.ndarray and value.dtype is self._dtype and value.shape == (rows,):
            return ffi.from_buffer(self._array_type, value.copy())
        return self._convert(value, rows)

    def _convert(self, value: Any, rows: int) -> CData:
        is_float = self._scalar_type is float
        expected = f"{'a number' if is_float else 'an integer'}, or one for each row"
        try:
            array = np.asarray(value.tolist() if is_tensor(value) else value)
        except (TypeError, ValueError):
            raise wrong_type(self._name, value, expected) from None
        if array.dtype == object and all(isinstance(item, int) for item in array.flat):
            array = np.asarray(array.clip(-(2**63), 2**63 - 1), np.int64)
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
            # These are counts such as top-k, for which any past INT_MAX means as much as INT_MAX.
            column[:] = np.minimum(np.maximum(array, -float(INT_MAX)), INT_MAX, dtype=np.float64)
        return ffi.from_buffer(self._array_type, column)
