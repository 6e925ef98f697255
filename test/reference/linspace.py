"""torch.linspace's formula, with libm's fused multiply-add. It knows nothing of overflow."""

import ctypes

import numpy as np

from reference.dtypes import convert

_libm = ctypes.CDLL("libm.so.6")


def _fused(name, real):
    return np.frompyfunc(ctypes.CFUNCTYPE(real, real, real, real)((name, _libm)), 3, 1)


_FMA = {np.float32: _fused("fmaf", ctypes.c_float), np.float64: _fused("fma", ctypes.c_double)}


@np.errstate(invalid="ignore")
def linspace(start, end, steps, dtype, at=None):
    """All the values, or those at the indices `at`."""
    dtype = np.dtype(dtype)
    real = np.float32 if dtype == np.float32 else np.float64
    whole = dtype.kind in "iu"
    start, end = (real(int(point) if whole else point) for point in (start, end))
    if steps < 2:
        values = np.full(steps, start)
    else:
        at = np.arange(steps) if at is None else at
        step, rising = (end - start) / real(steps - 1), at < steps // 2
        index = np.where(rising, at, steps - 1 - at).astype(real)
        terms = np.where(rising, step, -step), index, np.where(rising, start, end)
        values = _FMA[real](*terms).astype(real)
    return convert(values, dtype) if dtype.itemsize == 2 and not whole else values.astype(dtype)
