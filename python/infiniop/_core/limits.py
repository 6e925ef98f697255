"""Sizes that are known before anything is copied or iterated, and memory that cannot be had."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .errors import Error, OutOfMemoryError, Status, refusal
from .native import lib
from .types import NumPyArray

_P = ParamSpec("_P")
_R = TypeVar("_R")

SEQUENCES = list, tuple, range
# Up to NumPy's own limit, C is left to refuse a rank, since its message shows the shape.
_MOST_AXES = 64


def outline(value: Any) -> tuple[int, ...]:
    """The shape of nested sequences, going by the first entry of each."""
    shape: list[int] = []
    while isinstance(value, SEQUENCES) and len(shape) <= _MOST_AXES:  # a list can hold itself
        if not value:
            return *shape, 0
        # len() overflows on a long range.
        shape.append(value.index(value[-1]) + 1 if isinstance(value, range) else len(value))
        value = value[0]
    with suppress(AttributeError, RuntimeError, TypeError):  # it is no array, or a broken one
        shape += [int(length) for length in value.shape]
    return tuple(shape)


def require_length(name: str, length: int, limit: int, status: Status) -> None:
    """One of C's limits, for an argument that C could only see once it had been copied."""
    if length > limit:
        found = length if length < 2**64 else "2^64 or more"
        raise refusal(status, f"{name} has length {found}, expected at most {limit}")


def per_axis(name: str, values: Iterable[_R]) -> list[_R]:
    """The entries of a shape or the like, of which a range or a generator may have no end."""
    entries = list(islice(values, _MOST_AXES + 1))
    if len(entries) > _MOST_AXES:
        rule = f"expected one for each of at most {lib.INFINIOP_MAX_RANK} axes"
        raise refusal(Status.BAD_TENSOR_SHAPE, f"{name} has over {_MOST_AXES} entries, {rule}")
    return entries


def no_memory_for(name: str, shape: Sequence[int]) -> Error:
    lengths = ", ".join(str(length) if length < 2**64 else "2^64 or more" for length in shape)
    message = f"{name} has shape [{lengths}], but there is no memory for that"
    return OutOfMemoryError(Status.INTERNAL_ERROR, message)


def new_array(name: str, shape: tuple[int, ...], dtype: type | np.dtype[Any]) -> NumPyArray:
    if len(shape) > _MOST_AXES:
        per_axis(f"{name}'s shape", shape)
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise no_memory_for(name, shape) from error


def out_of_memory(name: str, error: MemoryError) -> Error:
    """The Error for an allocation that failed anywhere in the call `name`."""
    if isinstance(error, Error):
        return error
    detail = f": {error}" if error.args else ""
    return OutOfMemoryError(Status.INTERNAL_ERROR, f"{name}: out of memory{detail}")


def reports_memory(name: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Applies `out_of_memory` to a function. The quickest calls have a `try` of their own."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def reporting(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
            try:
                return function(*arguments, **keywords)
            except MemoryError as error:
                raise out_of_memory(name, error) from None

        return reporting

    return decorate
