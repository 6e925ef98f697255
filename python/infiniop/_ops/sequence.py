"""Operators that compute their output from a few numbers."""

from __future__ import annotations

import math

from .._core.dtypes import CODES, result_dtype
from .._core.native import lib
from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle, query
from .._core.scalars import integer, real, require_exact, rounded_off, whole
from .._core.types import DType, Input, Out, T

__all__ = ["arange", "timestep_embedding"]


def _plan_arange(
    out: Spec | None, start: float, stop: float, step: float, dtype: DType, *inexact: str | None
) -> Planned:
    dtype = result_dtype("arange: y", dtype, out.dtype if out else None)
    require_exact(dtype, *inexact)
    numbers = start, stop, step
    length = query("size_t", lib.infiniopGetArangeLength, CODES[dtype], *numbers)
    return Spec((length,), dtype), numbers


def _plan_timesteps(
    t: Spec, out: Spec | None, dim: int, max_period: float, dtype: DType
) -> Planned:
    shape = *t.shape, integer("timestep_embedding: dim", dim)
    dtype = result_dtype("timestep_embedding: y", dtype, out.dtype if out else None)
    return Spec(shape, dtype), [max_period]


_arange = Operator("arange", "Arange", "y", _plan_arange).run
_embedding = Operator("timestep_embedding", "TimestepEmbedding", "y t", _plan_timesteps).run


def arange(
    start: float,
    stop: float,
    step: float = 1,
    dtype: DType | None = None,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """start, start + step, ... short of stop, as a NumPy array; float32 by default.

    An integer dtype needs a whole start and step. For float32 and the 16-bit floats the length is
    worked out in float32, as in ggml, and may differ from NumPy's by one.
    """
    numbers = real("arange: start", start), real("arange: stop", stop), real("arange: step", step)
    if math.hypot(*numbers) < 2.0**53:  # a double holds any whole number up to there
        return _arange(handle, out, (*numbers, dtype))
    names = "arange: start", "arange: stop", "arange: step"
    return _arange(handle, out, (*numbers, dtype, *map(rounded_off, names, (start, stop, step))))


def timestep_embedding(
    t: Input[T],
    dim: int,
    max_period: float = 10000,
    dtype: DType | None = None,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """The sinusoidal embedding of the timesteps t [...], as [..., dim]; float32 by default.

    A row is cos(t * w), then sin(t * w), with w[j] = max_period ** (-j / h) and h = dim // 2. An
    odd dim ends in 0. ``max_period`` is at least 1.
    """
    width = whole("timestep_embedding: dim", dim, 0)
    period = real("timestep_embedding: max_period", max_period)
    return _embedding(handle, out, (width, period, dtype), t)
