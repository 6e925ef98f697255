"""Operators that reduce many elements to few."""

from __future__ import annotations

from .._core.arrays import shape_of
from .._core.descriptors import integers
from .._core.errors import Status, refusal
from .._core.operator import Operator, Planned, Spec, several
from .._core.runtime import Handle
from .._core.scalars import flag, integer, unsigned, whole
from .._core.types import Input, Out, Shape, T

__all__ = ["argmax", "count_equal", "get_rows_back", "repeat_back", "topk"]


def _plan_topk(x: Spec, _values: Spec | None, _indices: Spec | None, k: int, axis: int) -> Planned:
    shape = tuple(min(k, length) if i == axis else length for i, length in enumerate(x.shape))
    return [Spec(shape, x.dtype), Spec(shape, "int32")], [k, axis, True, True]


def _plan_repeat_back(dy: Spec, _: Spec | None, shape: object) -> Planned:
    return Spec(integers("repeat_back: shape", shape), dy.dtype), ()


def _plan_get_rows_back(dy: Spec, ids: Spec, _: Spec | None, rows: object) -> Planned:
    return Spec((integer("get_rows_back: rows", rows, 64), *dy.shape[-1:]), dy.dtype), ()


_topk = Operator("topk", "TopK", "values indices x", _plan_topk, outputs=2).call
_argmax = Operator("argmax", "Argmax", "y x", lambda x, _: (Spec(x.shape[:-1], "int64"), ())).run
_count_equal = Operator(
    "count_equal", "CountEqual", "y a b", lambda a, b, out: (out or Spec((), "int64"), ())
).run
_repeat_back = Operator("repeat_back", "RepeatBack", "dx dy", _plan_repeat_back).run
_get_rows_back = Operator("get_rows_back", "GetRowsBack", "dtable dy ids", _plan_get_rows_back).run


def topk(
    x: Input[T],
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    out: tuple[Out[T], Out[T]] | None = None,
    handle: Handle | None = None,
) -> tuple[T, T]:
    """The min(k, length) largest or smallest along an axis, and their int32 indices.

    x is float16, bfloat16 or float32. NaN is above everything, and among equals the first wins.
    Unless ``sorted``, the order is unspecified. ``out`` is a pair.
    """
    k, axis = unsigned("topk: k", k), integer("topk: axis", axis)
    if axis < 0:  # C takes it as unsigned.
        rank = len(shape_of("topk: x", x))
        if axis < -rank:
            message = f"topk: axis is {axis}, expected one in [{-rank}, {rank})"
            raise refusal(Status.BAD_PARAM, message)
        axis += rank
    scalars = k, axis, flag("topk: largest", largest), flag("topk: sorted", sorted)
    values, indices = _topk(handle, several("topk", out, 2), (k, axis), (x,), scalars)
    return values, indices


def argmax(x: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """The index of the first maximum, or first NaN, along the last axis, which is not empty.

    The result is int64, unless ``out`` has another integer type.
    """
    return _argmax(handle, out, (), x)


def count_equal(a: Input[T], b: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """The number of places where a == b, as an int64 array without axes.

    a and b have one shape and dtype.
    """
    return _count_equal(handle, out, (), a, b)


def repeat_back(
    dy: Input[T], shape: Shape, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """The gradient of ``repeat``: the sum of the tiles of this shape in the float array dy."""
    return _repeat_back(handle, out, (whole("repeat_back: shape", shape),), dy)


def get_rows_back(
    dy: Input[T], ids: Input[T], rows: int, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """The gradient of ``get_rows``: [rows, D], where row v sums the rows of dy whose id is v.

    dy is [..., D], of floats, and ids is [...], of integers in [0, rows).
    """
    return _get_rows_back(handle, out, (whole("get_rows_back: rows", rows, 0),), dy, ids)
