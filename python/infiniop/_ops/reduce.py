"""Operators that reduce many elements to few."""

from typing import Any

from .._core.arrays import borrow
from .._core.descriptors import integers
from .._core.errors import Status, refusal
from .._core.operator import Operator, Planned, Spec, several
from .._core.runtime import Handle
from .._core.scalars import flag, integer, whole

_argmax = Operator("argmax", "Argmax", "y x", lambda x, _: (Spec(x.shape[:-1], "int64"), ())).run
_count_equal = Operator(
    "count_equal", "CountEqual", "y a b", lambda a, b, out: (out or Spec((), "int64"), ())
).run
_repeat_back = Operator(
    "repeat_back",
    "RepeatBack",
    "dx dy",
    lambda dy, _, shape: (Spec(integers("repeat_back: shape", shape), dy.dtype), ()),
).run
_get_rows_back = Operator(
    "get_rows_back",
    "GetRowsBack",
    "dtable dy ids",
    lambda dy, ids, _, rows: (
        Spec((integer("get_rows_back: rows", rows, 64), *dy.shape[-1:]), dy.dtype),
        (),
    ),
).run


def _plan_topk(x: Spec, _values: Any, _indices: Any, k: int, axis: int) -> Planned:
    shape = tuple(min(k, length) if i == axis else length for i, length in enumerate(x.shape))
    return [Spec(shape, x.dtype), Spec(shape, "int32")], [k, axis, True, True]


_topk = Operator("topk", "TopK", "values indices x", _plan_topk, outputs=2).call


def topk(
    x: Any,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    out: Any = None,
    handle: Handle | None = None,
) -> tuple[Any, Any]:
    """The k largest or smallest along an axis, and their int32 indices. `out` is a pair."""
    k, axis = integer("topk: k", k, 64), integer("topk: axis", axis)
    # C takes both as unsigned.
    if k < 0:
        raise refusal(Status.BAD_PARAM, f"topk: k is {k}, expected 0 or more")
    if axis < 0:
        rank = len(borrow("topk: x", x)[2][1])
        if axis < -rank:
            raise refusal(
                Status.BAD_PARAM, f"topk: axis is {axis}, expected one in [{-rank}, {rank})"
            )
        axis += rank
    settings = k, axis, flag("topk: largest", largest), flag("topk: sorted", sorted)
    values, indices = _topk(handle, several("topk", out, 2), (k, axis), (x,), settings)
    return values, indices


def argmax(x: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """The index of the first maximum, or first NaN, along the last axis, as int64."""
    return _argmax(handle, out, (), x)


def count_equal(a: Any, b: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """The number of places where a == b, as an int64 array without axes."""
    return _count_equal(handle, out, (), a, b)


def repeat_back(dy: Any, shape: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """The gradient of `repeat`: the sum of dy's tiles of this shape."""
    return _repeat_back(handle, out, (whole("repeat_back: shape", shape),), dy)


def get_rows_back(
    dy: Any, ids: Any, rows: int, *, out: Any = None, handle: Handle | None = None
) -> Any:
    """The gradient of `get_rows`: [rows, D], with each row of dy added to the row its id names."""
    return _get_rows_back(handle, out, (whole("get_rows_back: rows", rows, 0),), dy, ids)
