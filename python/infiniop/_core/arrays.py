"""Arrays of any kind as a pointer and a layout. `borrow` alone decides how one may be used.

It checks only what C cannot see. `name` is "operator: argument" throughout, as in C's messages.
"""

import functools
import math
import sys
from collections.abc import Hashable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np

from .dtypes import dtype_name
from .errors import BadTypeError, Error, Status, refusal, wrong_type
from .limits import SEQUENCES, new_array, no_memory_for, outline
from .native import CData, ffi
from .quantized import QuantizedArray
from .types import NumPyArray

# An array's dtype, shape and strides, as NumPy or torch gives them. A layout is quick to make and
# to hash, so it keys the caches.
Layout: TypeAlias = tuple[Hashable, tuple[int, ...], tuple[int, ...]]
# The array, which must outlive the pointer; the pointer; the layout.
Borrowed: TypeAlias = tuple[Any, CData, Layout]
# What C does with an array: reads it now, reads it now as dense rows, reads it at each run of a
# graph, or writes it. A copy can stand in for the first two only.
Use: TypeAlias = Literal["read", "read rows", "follow", "write"]

_ndarray = np.ndarray
_from_buffer = ffi.from_buffer
_cast = ffi.cast
_POINTER = ffi.typeof("void *")
# Bits of `flags.num`, which is quicker than the named flags and never warns.
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_NUMBERS = int, float, complex, np.generic
_REALS = frozenset(map(np.dtype, "?bhilBHILefd"))  # in the machine's byte order
_SPARSE_ROWS = "has rows that are not dense"
tensor_type: Any = None  # torch.Tensor, once `is_tensor` has found it


def is_tensor(value: object) -> bool:
    # Whoever has a tensor has imported torch, and nobody else should pay for that.
    global tensor_type
    if type(value) is _ndarray:
        return False
    if type(value) is tensor_type:
        return True
    tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor_type is not None and isinstance(value, tensor_type)


def is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, getattr(module, "DTensor", ()))


def borrow(name: str, value: Any, use: Use = "read") -> Borrowed:
    """Lends C an array as its owner sees it, or refuses with the reason.

    If only a copy will do, the pointer is None and the layout is the copy's. The caller first has
    C accept that layout, and only then pays for `dense_copy`.
    """
    array = value
    if type(value) is not _ndarray:
        if type(value) is tensor_type or is_tensor(value):
            return borrow_tensor(name, value, use)
        if isinstance(value, QuantizedArray):
            if use == "write":
                borrow(name, value.data, use)
            return value, value._pointer, value._layout
        array = _as_ndarray(name, value, use)

    dtype, flags = array.dtype, array.flags.num
    layout = dtype, array.shape, array.strides
    if use == "write" and not flags & _WRITEABLE:
        raise _unusable(name, "is read-only", use)
    if not flags & _ALIGNED:
        return _by_copy(name, array, "is misaligned", use)
    if dtype not in _REALS:
        if not dtype.isnative:
            return _by_copy(name, array, "is byte-swapped", use)
        if dtype.kind == "c" and _splits_elements(array):
            return _by_copy(name, array, "is misaligned", use)
    if flags & _C_CONTIGUOUS:
        first = array
    elif use == "read rows" and _has_sparse_rows(layout, dtype.itemsize):
        return _by_copy(name, array, _SPARSE_ROWS, use)
    else:
        first = first_element(array)
    try:
        return array, _from_buffer(first), layout
    except (TypeError, ValueError):
        dtype_name(name, dtype)
        raise


def first_element(array: NumPyArray) -> NumPyArray:
    """Stands for an array with gaps, since cffi takes only dense ones."""
    return array[(0,) * array.ndim + (...,)]


def _splits_elements(array: NumPyArray) -> bool:
    """NumPy aligns a complex number to half its size, but C counts whole elements."""
    steps = [step for length, step in zip(array.shape, array.strides, strict=True) if length > 1]
    return array.size > 0 and math.gcd(array.ctypes.data, *steps) % array.itemsize != 0


def _has_sparse_rows(layout: Layout, unit: int) -> bool:
    _, shape, strides = layout
    return len(shape) > 0 and shape[-1] > 1 and strides[-1] != unit


def borrow_tensor(name: str, tensor: Any, use: Use) -> Borrowed:
    """`borrow`, for what is known to be a tensor."""
    if type(tensor) is not tensor_type and _has_own_dispatch(type(tensor)):
        problem = f"is a {type(tensor).__name__}, whose values only its own operators can reach"
        raise refusal(Status.BAD_PARAM, f"{name} {problem}")
    try:
        if not tensor.is_cpu:
            message = f"{name} is on the device {tensor.device}, expected host memory"
            raise refusal(Status.DEVICE_TYPE_NOT_SUPPORTED, message)
        layout = tensor.dtype, tensor.shape, tensor.stride()
        address, size = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except Error:
        raise
    except (RuntimeError, ValueError) as error:  # sparse, nested, mkldnn, inside vmap, ...
        cause = "it is nested" if tensor.is_nested else f"its layout is {tensor.layout} ({error})"
        message = f"{name} is not a strided tensor with storage: {cause}"
        raise BadTypeError(Status.BAD_PARAM, message) from None

    span, item, is_complex = _measure(layout)
    if use == "write" and tensor.requires_grad:
        raise _unusable(name, "requires a gradient", use)
    offset = tensor.storage_offset() * item
    if span and (address in (0, offset) or offset + span > size):
        if tensor._is_zerotensor():
            return _by_copy(name, tensor, "is a zero tensor without memory", use)
        problem = f"has shape {list(tensor.shape)}, but its storage is freed, shrunk or absent"
        raise refusal(Status.BAD_PARAM, f"{name} {problem}")
    if tensor.is_neg():
        return _by_copy(name, tensor, "is lazily negated", use)
    if is_complex and tensor.is_conj():
        return _by_copy(name, tensor, "is lazily conjugated", use)
    if address % item:
        return _by_copy(name, tensor, "is misaligned", use)
    if use == "read rows" and _has_sparse_rows(layout, 1):
        return _by_copy(name, tensor, _SPARSE_ROWS, use)
    return tensor, _cast(_POINTER, address), layout


def _has_own_dispatch(subclass: Any) -> bool:
    """As fake, masked, jagged and distributed tensors have, and a Parameter has not."""
    return subclass.__torch_dispatch__ is not tensor_type.__torch_dispatch__


@functools.lru_cache(1024)
def _measure(layout: tuple[Any, tuple[int, ...], tuple[int, ...]]) -> tuple[int, int, bool]:
    """The bytes that a tensor spans, those of an element, and whether that is complex."""
    dtype, shape, strides = layout
    last = sum((length - 1) * step for length, step in zip(shape, strides, strict=True))
    return 0 if 0 in shape else (last + 1) * dtype.itemsize, dtype.itemsize, dtype.is_complex


def _unusable(name: str, problem: str, use: Use) -> Error:
    consequence = "it cannot be written to" if use == "write" else "a graph cannot follow it"
    return refusal(Status.BAD_PARAM, f"{name} {problem}, so {consequence}")


def _by_copy(name: str, array: Any, problem: str, use: Use) -> Borrowed:
    """The verdict on an array that C cannot use where it lies."""
    if use in ("follow", "write"):
        raise _unusable(name, problem, use)
    dtype, unit = array.dtype, 1
    if isinstance(array, _ndarray):
        dtype, unit = dtype.newbyteorder("="), dtype.itemsize
    return array, None, (dtype, array.shape, dense_strides(array.shape, unit))


def dense_strides(shape: tuple[int, ...], unit: int = 1) -> tuple[int, ...]:
    return tuple(unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def dense_copy(name: str, array: Any) -> Borrowed:
    """The copy that `borrow` has promised in place of a pointer."""
    if isinstance(array, _ndarray):
        copy = new_array(name, array.shape, array.dtype.newbyteorder("="))
        copy[...] = array
        return borrow(name, copy)
    dtype_name(name, array.dtype)
    try:
        tensor = sys.modules["torch"].empty(array.shape, dtype=array.dtype, device="cpu")
    except RuntimeError as error:
        raise no_memory_for(name, array.shape) from error
    try:
        tensor.copy_(array.detach())
    except RuntimeError as error:  # such as a negation that torch lacks for this dtype
        raise refusal(Status.BAD_PARAM, f"{name} cannot be read by torch: {error}") from error
    return borrow(name, tensor)


def mark_written(arrays: Iterable[object]) -> None:
    """Bumps the version of each tensor, so that autograd refuses what it had saved of it."""
    for array in arrays:
        if array is not None and is_tensor(array):
            sys.modules["torch"].autograd.graph.increment_version(array)


def describe(name: str, layout: Layout) -> tuple[tuple[int, ...], str, tuple[int, ...]]:
    """The shape, the dtype's name and the strides in elements."""
    dtype, shape, strides = layout
    spelling = dtype_name(name, dtype)
    if isinstance(dtype, np.dtype):
        strides = tuple(stride // dtype.itemsize for stride in strides)
    elif any(map(is_tensor, shape)):  # as a trace's lengths are, which no cached layout has
        message = f"{name} is being traced, but torch.jit.trace cannot record this call"
        raise BadTypeError(Status.BAD_PARAM, message)
    return tuple(shape), spelling, strides


def shape_of(name: str, value: object) -> tuple[int, ...]:
    """The shape of anything that `borrow` takes, at a cost that does not grow with it."""
    if type(value) is _ndarray:
        return tuple(value.shape)
    return outline(value) if isinstance(value, SEQUENCES) else tuple(borrow(name, value)[2][1])


def to_numpy(name: str, value: object) -> NumPyArray:
    """Anything that `borrow` takes, as a NumPy array. It may copy, so look at `shape_of` first."""
    if is_tensor(value):
        tensor, pointer, _ = borrow(name, value)
        value = dense_copy(name, tensor)[0] if pointer is None else tensor.detach()
    return _as_ndarray(name, value, "read")


def _as_ndarray(name: str, value: Any, use: Use) -> NumPyArray:
    if isinstance(value, _ndarray):
        # Only a program that has loaded numpy.ma can have one of its arrays.
        masked = sys.modules.get("numpy.ma")
        if masked is not None and masked.is_masked(value):
            raise refusal(Status.BAD_PARAM, f"{name} has masked elements; fill them first")
        return np.asarray(value)
    lends = hasattr(value, "__dlpack__")
    if use == "write" and not lends:
        raise wrong_type(name, value, "an array to write to")
    try:
        if lends:
            return _from_producer(name, value, use)
        if isinstance(value, range):
            return _from_range(name, value)
        array = _from_list(name, value) if isinstance(value, list | tuple) else np.asarray(value)
    except Error:
        raise
    except MemoryError as error:
        raise no_memory_for(name, outline(value)) from error
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        message = f"{name} cannot be read as an array in host memory: {error}"
        raise refusal(Status.BAD_PARAM, message) from error
    if array.dtype.kind in "OSU":
        raise wrong_type(name, value, "an array of numbers")
    is_constant = isinstance(value, (*_NUMBERS, list, tuple))
    if use == "follow" and array.base is None and not is_constant:  # a view has a base
        raise _unusable(name, "gives NumPy a copy of itself", use)
    return array


def _from_producer(name: str, producer: object, use: Use) -> NumPyArray:
    from .dlpack import from_dlpack  # on demand, since it loads ctypes

    array, why_unwritable = from_dlpack(producer)
    if use == "write" and why_unwritable:
        raise _unusable(name, why_unwritable, use)
    return array


def _from_range(name: str, numbers: range) -> NumPyArray:
    """NumPy would make a list of it first."""
    array = new_array(name, outline(numbers), np.int64)
    if not numbers or max(abs(numbers[0]), abs(numbers[-1]), abs(numbers.step)) >= 2**63:
        return _as_ndarray(name, list(numbers), "read")
    array[0], array[1:] = numbers[0], numbers.step
    return np.cumsum(array, out=array)


def _from_list(name: str, items: list[Any] | tuple[Any, ...]) -> NumPyArray:
    """Arrays among the items go through `borrow`: NumPy would read past a mask or a storage."""
    if all(issubclass(kind, _NUMBERS) for kind in set(map(type, items))):
        return np.asarray(items)
    # Lists that share their rows can stand for more than any memory holds.
    new_array(name, outline(items), np.uint8)
    return np.asarray([to_numpy(name, item) for item in items])
