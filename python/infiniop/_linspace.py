"""Linspace, and the MindSpore plugin that is built on it."""

import os
import struct
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import borrow_output
from ._descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from ._dtypes import dtype_name, numpy_dtype
from ._errors import Status, last_error, refusal, wrong_type
from ._native import ffi, lib, root
from ._runtime import Handle, handle_for
from ._scalars import integer, real

if TYPE_CHECKING:
    from pathlib import Path

_NULL = ffi.NULL
_run = lib.infiniopLinspace
_from_buffer = ffi.from_buffer
_pack_float = struct.Struct("d").pack


def _end_point(name: str, value: Any) -> tuple[bytes, str]:
    """The bytes and the dtype that hold a number exactly, where one does."""
    try:
        number = index(value)
    except (RuntimeError, TypeError):
        pass
    else:
        if -(2**63) <= number < 2**64:
            return number.to_bytes(
                8, "little", signed=number < 0
            ), "int64" if number < 0 else "uint64"
        if number.bit_length() > 1023:
            raise refusal(Status.BAD_PARAM, f"{name} has more digits than any type holds")
    return _pack_float(real(name, value)), "float64"


def linspace(
    start: Any,
    end: Any,
    steps: int,
    dtype: Any = "float32",
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """`steps` evenly spaced values from start to end, as a NumPy array, or in `out` at its dtype."""
    handle = handle_for("cpu", handle)
    first, first_type = (
        (_pack_float(start), "float64")
        if type(start) is float
        else _end_point("linspace: start", start)
    )
    last, last_type = (
        (_pack_float(end), "float64") if type(end) is float else _end_point("linspace: end", end)
    )
    if type(steps) is not int:
        if isinstance(steps, bool):
            raise wrong_type("linspace: steps", steps, "an integer")
        steps = integer("linspace: steps", steps, 64)

    if out is None:
        pointer, layout = None, dtype if type(dtype) is str else dtype_name("linspace: y", dtype)
    else:
        _, pointer, layout = borrow_output("linspace: y", out)
    key = linspace, steps, layout, first_type, last_type
    descriptor, result_dtype = handle._cache.get(key) or handle._remember(
        key, _prepare(handle, *key[1:])
    )
    if out is None:
        try:
            out = np.empty(steps, result_dtype)
        except (MemoryError, ValueError) as error:
            raise refusal(
                Status.INTERNAL_ERROR, f"linspace: there is no memory for {steps} steps"
            ) from error
        pointer = _from_buffer(out)
    if status := _run(descriptor, _NULL, 0, pointer, first, last, _NULL):
        raise last_error(status)
    return out


def _prepare(handle: Handle, steps: int, layout: Any, *end_types: str) -> tuple[Any, Any]:
    if integer("linspace: steps", steps, 64) < 0:
        raise refusal(Status.BAD_PARAM, f"linspace: steps is {steps}, expected 0 or more")
    if isinstance(layout, str):
        y = TensorDescriptor([steps], dtype_name("linspace: y", layout))
    elif (y := tensor_descriptor("linspace: y", layout)).shape != (steps,):
        raise refusal(
            Status.BAD_TENSOR_SHAPE, f"linspace: y has shape {list(y.shape)}, expected [{steps}]"
        )
    ends = (TensorDescriptor((), dtype) for dtype in end_types)
    return OperatorDescriptor(
        lib.infiniopCreateLinspaceDescriptor, handle, y, *ends
    )._pointer, numpy_dtype(y.dtype)


def mindspore_plugin(*, enable: bool = False) -> "Path":
    """The path of the library that gives `mindspore.mint.linspace` a CPU kernel.

    `enable` puts it in MS_OP_PLUGIN_PATH, which has to happen before MindSpore's first operator.
    """
    path = root() / "lib" / "libinfiniop_mindspore.so"
    if enable:
        os.environ["MS_OP_PLUGIN_PATH"] = str(path)
    return path
