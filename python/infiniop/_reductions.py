"""Operators that reduce many elements to few."""

from typing import Any

from ._descriptors import integers
from ._operator import Operator, Spec
from ._runtime import Handle
from ._scalars import integer, whole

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
