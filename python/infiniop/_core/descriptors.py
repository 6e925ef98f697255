"""Tensor descriptors, and what all operator descriptors share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

from .arrays import Layout, Use, borrow, dense_copy, dense_strides, describe
from .dtypes import CODES, dtype_name
from .errors import Error, Status, check, refusal, wrong_type
from .native import CData, ffi, lib
from .rounding import narrowed
from .runtime import Handle, Resource, query
from .scalars import axis_entries, integer
from .types import DType

__all__ = ["TensorDescriptor"]


def integers(name: str, values: Any) -> tuple[int, ...]:
    """A shape or strides. One integer stands for one axis."""
    is_scalar = not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0
    items = [values] if is_scalar else axis_entries(name, values)
    return tuple(integer(f"{name}: an entry", item, 64) for item in items)


class TensorDescriptor(Resource):
    """The layout of a tensor, without its data, as in the C API.

    ``dtype`` is NumPy's, torch's or a name such as "float16" or "q4_0". ``strides`` count elements,
    and are those of a dense row-major tensor by default.
    """

    def __init__(
        self,
        shape: Iterable[SupportsIndex],
        dtype: DType,
        strides: Iterable[SupportsIndex] | None = None,
    ) -> None:
        self._shape = integers("tensor descriptor: shape", shape)
        self._dtype = dtype_name("tensor descriptor: the tensor", dtype)
        self._strides = None if strides is None else integers("tensor descriptor: strides", strides)
        if self._strides is not None and len(self._strides) != len(self._shape):
            message = f"strides is {list(self._strides)}, expected one for each of the shape's axes"
            raise refusal(Status.BAD_TENSOR_STRIDES, f"tensor descriptor: {message}")

        created = ffi.new("infiniopTensorDescriptor_t *")
        lengths = [length % 2**64 for length in self._shape]
        steps = ffi.NULL if self._strides is None else self._strides
        code = CODES[self._dtype]
        check(lib.infiniopCreateTensorDescriptor(created, len(lengths), lengths, steps, code))
        self._pointer = ffi.gc(created[0], lib.infiniopDestroyTensorDescriptor)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> str:
        """The name of the element type."""
        return self._dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in elements."""
        return dense_strides(self._shape) if self._strides is None else self._strides

    def __repr__(self) -> str:
        return f"TensorDescriptor({self.shape}, {self.dtype!r}, {self.strides})"

    def _has_strides(self, strides: tuple[int, ...]) -> bool:
        """Whether these differ from its own only where a stride cannot matter."""
        axes = zip(self.shape, strides, self.strides, strict=True)
        return 0 in self.shape or all(n == 1 or a == b for n, a, b in axes)

    def _data(self, name: str, value: object, use: Use) -> tuple[object, CData]:
        """The array and its pointer. C would take the layout on trust, so it is checked here."""
        array, pointer, layout = borrow(name, value, use)
        shape, dtype, strides = describe(name, layout)
        if dtype != self.dtype:
            status, found = Status.BAD_TENSOR_DTYPE, f"dtype {dtype}"
        elif shape != self.shape:
            status, found = Status.BAD_TENSOR_SHAPE, f"shape {shape}"
        elif not self._has_strides(strides):
            status, found = Status.BAD_TENSOR_STRIDES, f"strides {strides}"
        else:
            return dense_copy(name, array)[:2] if pointer is None else (array, pointer)
        raise refusal(status, f"{name} has {found}, expected the layout of {self}")


def tensor_descriptor(name: str, layout: Layout) -> TensorDescriptor:
    return named_tensor(name, *describe(name, layout))


def named_tensor(
    name: str, shape: Iterable[int], dtype: str, strides: Iterable[int] | None = None
) -> TensorDescriptor:
    """A TensorDescriptor whose refusal says which argument it describes, as C cannot."""
    try:
        return TensorDescriptor(shape, dtype, strides)
    except Error as error:
        raise refusal(error.status, error.message.replace("tensor descriptor", name, 1)) from None


class OperatorDescriptor(Resource):
    """An operator, prepared for tensors of given layouts. Many threads may run it at once."""

    def __init__(self, create: CData, handle: Handle, *arguments: object) -> None:
        if not isinstance(handle, Handle):
            raise wrong_type("handle", handle, "a Handle")
        created = ffi.new("infiniopOperatorDescriptor_t *")
        c_types = ffi.typeof(create).args[2:]
        check(create(handle._pointer, created, *map(_c_argument, arguments, c_types)))
        self._pointer = ffi.gc(created[0], lib.infiniopDestroyDescriptor)
        self._workspace_size: int = query("size_t", lib.infiniopGetWorkspaceSize, self._pointer)

    @property
    def workspace_size(self) -> int:
        """The bytes of scratch that a run needs."""
        return self._workspace_size


def _c_argument(value: Any, c_type: CData) -> CData:
    if c_type.cname == "float":
        return narrowed(value)
    if isinstance(value, TensorDescriptor):
        return value._pointer
    return ffi.NULL if value is None else value


def writable_bytes(name: str, buffer: object) -> tuple[CData, int]:
    """The pointer and size of a caller's workspace. None is an empty one."""
    if buffer is None:
        return ffi.NULL, 0
    if isinstance(buffer, np.ndarray) and buffer.dtype.hasobject:
        raise wrong_type(name, buffer, "a buffer that holds no Python objects")
    try:
        pointer = ffi.from_buffer(buffer, require_writable=True)
    except (BufferError, TypeError, ValueError):
        raise wrong_type(name, buffer, "a dense, writable buffer") from None
    return pointer, len(pointer)
