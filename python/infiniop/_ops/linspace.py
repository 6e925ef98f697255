"""Linspace, and the MindSpore plugin that is built on it."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np

from .._core.arrays import Layout, borrow, mark_written
from .._core.descriptors import (
    OperatorDescriptor,
    TensorDescriptor,
    named_tensor,
    tensor_descriptor,
)
from .._core.dtypes import numpy_dtype, result_dtype
from .._core.errors import Status, last_error, refusal, wrong_type
from .._core.graph import captures, capturing
from .._core.limits import new_array
from .._core.native import CData, ffi, lib, root
from .._core.runtime import Handle, handle_for
from .._core.scalars import integer, real, word
from .._core.types import DType, Out, T

if TYPE_CHECKING:
    from pathlib import Path

__all__ = ["linspace", "mindspore_plugin"]

_Y = "linspace: y"
_NULL = ffi.NULL
_run = lib.infiniopLinspace
_from_buffer = ffi.from_buffer
_pack_float, _pack_signed, _pack_word = (struct.Struct(code).pack for code in "dqQ")


def _end_point(name: str, value: Any) -> tuple[bytes, str]:
    """A number's bytes and their dtype. An integer stays one, since F64 would round it."""
    if type(value) is float:
        return _pack_float(value), "float64"
    if type(value) is int and value.bit_length() < 64:
        return _pack_signed(value), "int64"
    with suppress(TypeError):
        return _pack_word(word(name, value)), "int64" if value < 0 else "uint64"
    return _pack_float(real(name, value)), "float64"


def linspace(
    start: SupportsFloat,
    end: SupportsFloat,
    steps: int,
    dtype: DType | None = None,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """``steps`` evenly spaced values from start to end, as a NumPy array; float32 by default.

    ``dtype`` is any float or integer type that holds both end points. No steps give an empty array,
    and one gives ``start``.
    """
    handle = handle_for("cpu", handle)
    first, first_type = _end_point("linspace: start", start)
    last, last_type = _end_point("linspace: end", end)
    if type(steps) is not int:
        if isinstance(steps, bool):
            raise wrong_type("linspace: steps", steps, "an integer")
        steps = integer("linspace: steps", steps, 64)
    result: Any = out
    layout = None
    if out is not None:
        _, pointer, layout = borrowed = borrow(_Y, out, "write")

    # The end points are no part of the key, so a new range costs no new descriptor.
    key: Any = linspace, steps, dtype, layout, first_type, last_type
    try:
        descriptor, y_dtype = handle._cache[key]
    except (KeyError, TypeError):
        descriptor, y_dtype = prepared = _prepare(handle, *key[1:])
        handle._remember(key, prepared, descriptor)
    if out is None:
        result = new_array(_Y, (steps,), y_dtype)
        pointer = _from_buffer(result)
    graph = capturing() if captures else None
    if graph:
        graph.keep(_Y, result, borrow(_Y, result) if out is None else borrowed, "write")
        graph.keep_constants(first, last)
    status = None
    try:
        status = _run(descriptor, _NULL, 0, pointer, first, last, _NULL)
    finally:
        if out is not None and type(out) is not np.ndarray and not (status or graph):
            mark_written((out,))
    if status:
        raise last_error(status)
    return result  # type: ignore[no-any-return]


def _prepare(
    handle: Handle, steps: int, dtype: DType | None, layout: Layout | None, *end_types: str
) -> tuple[CData, np.dtype[np.generic]]:
    if integer("linspace: steps", steps, 64) < 0:
        raise refusal(Status.BAD_PARAM, f"linspace: steps is {steps}, expected 0 or more")
    y = None if layout is None else tensor_descriptor(_Y, layout)
    spelling = result_dtype(_Y, dtype, y.dtype if y else None)
    y = y or named_tensor(_Y, [steps], spelling)
    if y.shape != (steps,):
        message = f"{_Y} has shape {list(y.shape)}, expected [{steps}]"
        raise refusal(Status.BAD_TENSOR_SHAPE, message)
    ends = (TensorDescriptor((), end_type) for end_type in end_types)
    operator = OperatorDescriptor(lib.infiniopCreateLinspaceDescriptor, handle, y, *ends)
    return operator._pointer, numpy_dtype(y.dtype)


def mindspore_plugin(*, enable: bool = False) -> Path:
    """The path of the library that gives ``mindspore.mint.linspace`` a CPU kernel.

    ``enable`` also sets MS_OP_PLUGIN_PATH to it, in place of any value that it had. That has to
    happen before MindSpore's first operator.
    """
    path = root() / "lib" / "libinfiniop_mindspore.so"
    if enable:
        os.environ["MS_OP_PLUGIN_PATH"] = str(path)
    return path
