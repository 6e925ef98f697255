"""Operators that compute their output from a few numbers."""

from typing import Any

from .._core.dtypes import dtype_code, result_dtype
from .._core.native import lib
from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle, query
from .._core.scalars import integer, real, whole


def _plan_arange(out: Spec | None, start: float, stop: float, step: float, dtype: Any) -> Planned:
    dtype = result_dtype("arange: y", dtype, out.dtype if out else None)
    numbers = start, stop, step
    length = query("size_t", lib.infiniopGetArangeLength, dtype_code(dtype), *numbers)
    return Spec((length,), dtype), numbers


def _plan_timesteps(t: Spec, out: Spec | None, dim: Any, max_period: float, dtype: Any) -> Planned:
    shape = *t.shape, integer("timestep_embedding: dim", dim)
    dtype = result_dtype("timestep_embedding: y", dtype, out.dtype if out else None)
    return Spec(shape, dtype), [max_period]


_arange = Operator("arange", "Arange", "y", _plan_arange).run
_embedding = Operator("timestep_embedding", "TimestepEmbedding", "y t", _plan_timesteps).run


def arange(
    start: float,
    stop: float,
    step: float = 1,
    dtype: Any = None,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """start, start + step, ... short of stop, as a NumPy array; float32 by default.

    For float32 and the 16-bit floats the length is worked out in float32, as in ggml, and may
    differ from NumPy's by one.
    """
    numbers = real("arange: start", start), real("arange: stop", stop), real("arange: step", step)
    return _arange(handle, out, (*numbers, dtype))


def timestep_embedding(
    t: Any,
    dim: int,
    max_period: float = 10000,
    dtype: Any = None,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """[..., dim] of cosines, then sines, of t at falling rates; float32 by default."""
    dim = whole("timestep_embedding: dim", dim, 0)
    return _embedding(
        handle, out, (dim, real("timestep_embedding: max_period", max_period), dtype), t
    )
