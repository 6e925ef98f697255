"""Tells a setting's one value from a column, which has a value for each row."""

import math
from array import array
from collections.abc import Callable
from typing import Any, TypeAlias, get_args

from .._core.arrays import shape_of, to_numpy
from .._core.errors import Status, refusal, shown
from .._core.limits import SEQUENCES
from .._core.scalars import PLAIN
from .settings import Kind, Step

_SEQUENCES = (*SEQUENCES, array)
BYTES = bytes, bytearray
_STEPS = frozenset(get_args(Step))

Batch: TypeAlias = tuple[int, ...]  # the leading axes of the logits


def has_axes(value: object, rank: int) -> bool:
    """Whether `value` has more axes than `rank`, 0 or 1. A list's first entry speaks for all."""
    if not isinstance(value, _SEQUENCES):
        axes = 1 if isinstance(value, BYTES) else getattr(value, "ndim", 0)
        return isinstance(axes, int) and axes > rank
    return rank == 0 or (bool(value) and (value[0] is None or has_axes(value[0], 0)))


def length_of(name: str, value: object) -> int:
    """The length of the first axis, or 0 if there is none. Nothing is copied or iterated."""
    if isinstance(value, list | tuple | array | bytes | bytearray):
        return len(value)
    shape = shape_of(name, value)
    return shape[0] if shape else 0


def _of_numbers(value: object) -> bool:
    return has_axes(value, 0)


def _of_lists(value: object) -> bool:
    return has_axes(value, 1)


def _of_sets(value: object) -> bool:
    starts_with_set = isinstance(value, list | tuple) and value and isinstance(value[0], set)
    return bool(starts_with_set) or has_axes(value, 1)


def _of_orders(value: object) -> bool:
    is_steps = isinstance(value, list | tuple) and any(
        isinstance(entry, str) and entry in _STEPS for entry in value
    )
    return has_axes(value, 0) and not is_steps


def _of_sequences(value: Any) -> bool:
    """One value has ids or sequences of them, and none of those is empty."""
    if not isinstance(value, list | tuple):
        return bool(getattr(value, "ndim", 0) == 3)
    return any(
        entry is None or (isinstance(entry, list | tuple) and not entry) or has_axes(entry, 1)
        for entry in value
    )


_IS_COLUMN: dict[Kind, Callable[[object], bool]] = {
    "order": _of_orders,
    "tokens": _of_lists,
    "token_set": _of_sets,
    "sequences": _of_sequences,
    "mask": _of_lists,
}


def is_column(value: object, kind: Kind) -> bool:
    return type(value) not in PLAIN and _IS_COLUMN.get(kind, _of_numbers)(value)


def split_rows(name: str, value: Any, batch: Batch, kind: Kind = "real") -> list[object] | None:
    """The rows' values in row-major order, or None if `value` is one for all.

    A column's axes are the batch's first. After the very first, one of length 1 is repeated.
    """
    if not is_column(value, kind):
        return None
    rows, length = batch[0] if batch else 1, length_of(name, value)
    # A grammar's masks are allocated once, for the largest batch.
    if length != rows and not (kind == "mask" and length > rows):
        message = f"{name} has {shown(length)} rows, expected one value or {rows}, one for each row"
        is_list = kind in ("tokens", "token_set", "sequences", "mask")
        raise refusal(Status.BAD_TENSOR_SHAPE if is_list else Status.BAD_PARAM, message)
    entries = _entries(name, value, rows)
    if len(batch) < 2 and (kind in _IS_COLUMN or PLAIN.issuperset(map(type, entries))):
        return entries
    return [one for entry in entries for one in _spread(name, entry, batch[1:], kind)]


def _entries(name: str, value: Any, count: int) -> list[object]:
    if isinstance(value, (*_SEQUENCES, *BYTES)):
        return list(value[:count])
    values = to_numpy(name, value)[:count]
    # Rows that have axes stay views, so that their sizes are judged before they are copied.
    return list(values) if values.ndim > 1 else list(values.tolist())


def _spread(name: str, entry: object, batch: Batch, kind: Kind) -> list[object]:
    """An entry of a column, for each of the rows that it stands for."""
    if is_column(entry, kind) and length_of(name, entry) == 1:
        [only] = _entries(name, entry, 1)
        # Past the batch's axes, this is that of the logits: a server keeps temperatures as [B, 1].
        return _spread(name, only, batch[1:], kind) * batch[0] if batch else [only]
    rows = split_rows(name, entry, batch, kind) if batch else None
    return [entry] * math.prod(batch) if rows is None else rows
