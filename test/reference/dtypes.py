"""The types that NumPy shares with the library, their precision, and conversion between them."""

import ml_dtypes
import numpy as np

FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)))
INTEGERS = tuple(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
F16, BF16, F32, F64 = FLOATS
NARROW = F16, BF16, F32
NUMBERS = FLOATS + INTEGERS
ANY_DTYPE = (*NUMBERS, np.dtype(bool), np.dtype(np.complex64))
EPSILON = 2.0**-23


def c_name_of(dtype):
    """What follows INFINI_DTYPE_."""
    regular = f"{dtype.kind.upper()}{8 * dtype.itemsize}"
    return {"bfloat16": "BF16", "bool": "BOOL"}.get(dtype.name, regular)


def wide(array):
    return array.astype(F64)


def wider(array):
    """In a type whose roundings do not count beside the array's."""
    return array.astype(np.longdouble if array.dtype == F64 else F64)


def every(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def computed_in(*dtypes):
    return F64 if F64 in dtypes else F32


def ulp(values, dtype):
    info = ml_dtypes.finfo(dtype)
    exponents = np.frexp(np.clip(np.abs(values), float(info.tiny), float(info.max)))[1]
    return np.ldexp(float(info.eps), exponents - 1)


def edge_values(dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.5, 1, 2.5, 3, info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
    return np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(dtype)


@np.errstate(all="ignore")
def convert(x, dtype):
    """One rounding to a float; from a float to an integer, truncation that saturates."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype or (x.dtype.kind in "iu" and dtype.kind in "iu"):
        return x.astype(dtype)
    exact = (x if x.dtype.kind in "iu" else x.astype(float)).astype(np.longdouble)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.asarray(np.clip(np.nan_to_num(exact), info.min, info.max)).astype(dtype)
    if dtype.itemsize == 2:
        # The libraries' own casts may round twice, by way of float32.
        info = ml_dtypes.finfo(dtype)
        exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
        exact = np.ldexp(np.rint(np.ldexp(exact, -exponent)), exponent).astype(float)
    return np.asarray(exact).astype(dtype)
