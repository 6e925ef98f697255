"""Arrays of any kind as a pointer and a layout. It checks only what C cannot see.

`name` is "operator: argument" throughout, as in C's messages.
"""

import sys
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .dtypes import dtype_name
from .errors import Status, refusal, wrong_type
from .native import CData, ffi
from .quantized import QuantizedArray
from .types import NumPyArray

# An array's dtype, shape and strides, as NumPy or torch gives them. A layout is quick to make and
# to hash, so it keys the caches.
Layout: TypeAlias = tuple[Hashable, tuple[int, ...], tuple[int, ...]]
# The array, which must outlive the pointer; the pointer; the layout.
Borrowed: TypeAlias = tuple[Any, CData, Layout]

_ndarray = np.ndarray
_from_buffer = ffi.from_buffer
_cast = ffi.cast
_POINTER = ffi.typeof("void *")
tensor_type: Any = None  # torch.Tensor, once `is_tensor` has found it


def is_tensor(value: object) -> bool:
    # Whoever has a tensor has imported torch, and nobody else should pay for that.
    global tensor_type
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor_type is not None and isinstance(value, tensor_type)


def borrow(name: str, array: Any) -> Borrowed:
    """Borrows an input, which is copied only if C could not read it where it is."""
    if type(array) is not _ndarray:
        if type(array) is tensor_type or is_tensor(array):
            return _borrow_tensor(name, array)
        if isinstance(array, QuantizedArray):
            return array, array._pointer, array._layout
        array = _to_numpy(name, array)
    dtype, flags = array.dtype, array.flags
    if not (flags.aligned and dtype.isnative):
        return borrow(name, array.astype(dtype.newbyteorder("=")))
    try:
        # cffi takes only dense arrays, and the first element of any other is one.
        pointer = _from_buffer(array if flags.c_contiguous else array[(0,) * array.ndim + (...,)])
    except (TypeError, ValueError):
        dtype_name(name, dtype)
        raise
    return array, pointer, (dtype, array.shape, array.strides)


def borrow_output(name: str, array: Any) -> Borrowed:
    """Borrows an output, which a copy cannot stand in for."""
    if isinstance(array, QuantizedArray):
        borrow_output(name, array.data)
        return borrow(name, array)
    if not hasattr(array, "__dlpack__"):
        raise wrong_type(name, array, "an array to write to")
    source: Any = array if is_tensor(array) else _to_numpy(name, array)
    borrowed = borrow(name, source)
    refuse_copy(name, source, borrowed[0], "it cannot be written to")
    if is_tensor(source):
        unwritable, problem = source.requires_grad, "requires a gradient"
    else:
        unwritable, problem = not source.flags.writeable, "is read-only"
    if unwritable:
        raise refusal(Status.BAD_PARAM, f"{name} {problem}, so it cannot be written to")
    return borrowed


def refuse_copy(name: str, array: object, borrowed: Any, consequence: str) -> None:
    """Refuses memory that `borrow` had to copy. A number or a list has none to follow."""
    if borrowed is array or array is None or isinstance(array, int | float | list | tuple | range):
        return
    # A NumPy view has a base, and a copy has none.
    if is_tensor(array) or (borrowed.base is None and not isinstance(array, np.generic)):
        message = f"{name} is byte-swapped, misaligned or lazily negated, so {consequence}"
        raise refusal(Status.BAD_PARAM, message)


def describe(name: str, layout: Layout) -> tuple[tuple[int, ...], str, tuple[int, ...]]:
    """The shape, the dtype's name and the strides in elements."""
    dtype, shape, strides = layout
    spelling = dtype_name(name, dtype)
    if not all(type(length) is int for length in shape):
        raise wrong_type(f"{name}'s shape", shape, "one length for each axis")
    if isinstance(dtype, np.dtype):
        strides = tuple(stride // dtype.itemsize for stride in strides)
    return tuple(shape), spelling, strides


def no_memory_for(name: str, shape: Sequence[int]) -> Exception:
    return refusal(
        Status.INTERNAL_ERROR, f"{name} has shape {list(shape)}, but there is no memory for that"
    )


def new_array(name: str, shape: tuple[int, ...], dtype: type | np.dtype[Any]) -> NumPyArray:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise no_memory_for(name, shape) from error


def _borrow_tensor(name: str, tensor: Any) -> Borrowed:
    if not tensor.is_cpu:
        message = f"{name} is on the device {tensor.device}, expected host memory"
        raise refusal(Status.DEVICE_TYPE_NOT_SUPPORTED, message)
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    try:
        pointer = _cast(_POINTER, tensor.data_ptr())
        return tensor, pointer, (tensor.dtype, tensor.shape, tensor.stride())
    except RuntimeError:
        raise wrong_type(name, tensor.layout, "a strided tensor with storage") from None


def to_numpy(name: str, value: object) -> NumPyArray:
    """Anything that `borrow` takes, as a NumPy array."""
    if is_tensor(value):
        value = _borrow_tensor(name, value)[0].detach()
    return _to_numpy(name, value)


def _to_numpy(name: str, value: object) -> NumPyArray:
    if isinstance(value, _ndarray):
        # Only a program that has loaded numpy.ma can have one of its arrays.
        masked = sys.modules.get("numpy.ma")
        if masked is not None and masked.is_masked(value):
            raise refusal(Status.BAD_PARAM, f"{name} has masked elements; fill them first")
        return np.asarray(value)
    try:
        if hasattr(value, "__dlpack__"):
            from .dlpack import from_dlpack

            return from_dlpack(value)
        array = np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        message = f"{name} cannot be read as an array in host memory: {error}"
        raise refusal(Status.BAD_PARAM, message) from error
    if array.dtype.kind in "OSU":
        raise wrong_type(name, value, "an array of numbers")
    return array
