"""Python numbers as C arguments. Whether a value is allowed is for C to say."""

from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Status, refusal, wrong_type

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


def _per_row(name: str, value: Any, rows: int, kinds: str, expected: str) -> NDArray[Any]:
    try:
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
    except (TypeError, ValueError):
        raise wrong_type(name, value, expected) from None
    if array.dtype == object and all(isinstance(item, int) for item in array.flat):
        array = np.asarray(array.clip(-(2**63), 2**63 - 1), np.int64)
    if array.size and array.dtype.kind not in kinds:
        raise wrong_type(name, value, expected)
    if array.shape not in ((), (rows,)):
        message = f"{name} has shape {list(array.shape)}, expected one value or {rows}, one a row"
        raise refusal(Status.BAD_PARAM, message)
    return array


def floats_per_row(name: str, value: Any, rows: int) -> NDArray[np.float32]:
    """One number or one for each row, as an array of `rows`."""
    out = np.empty(rows, np.float32)
    if type(value) is float and -1e38 < value < 1e38:
        out.fill(value)
    else:
        with np.errstate(over="ignore"):
            out[:] = _per_row(name, value, rows, "biuf", "a number, or one for each row")
    return out


def counts_per_row(name: str, value: Any, rows: int) -> NDArray[np.int32]:
    """The same for a count such as top-k, where any past INT_MAX means as much as INT_MAX."""
    out = np.empty(rows, np.int32)
    if type(value) is int and -INT_MAX <= value <= INT_MAX:
        out.fill(value)
    else:
        counts = _per_row(name, value, rows, "biu", "an integer, or one for each row")
        out[:] = counts.astype(np.float64).clip(-INT_MAX, INT_MAX)
    return out
