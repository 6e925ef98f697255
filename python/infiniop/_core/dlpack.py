"""Any DLPack producer in host memory, as a NumPy view.

np.from_dlpack refuses bfloat16, and what it lets be written depends on NumPy's version.
"""

import ctypes
import math
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np

from .dtypes import CODES, numpy_dtype
from .types import NumPyArray

_HOST_DEVICES = 1, 3, 11, 13  # kDLCPU, kDLCUDAHost, kDLROCMHost and kDLCUDAManaged
_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY, _IS_COPIED = 1, 2

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """DLTensor, with which a capsule from before DLPack 1.0 starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class _Memory:
    """The base of a view. Its capsule is left unclaimed, and so frees the tensor when it goes."""

    def __init__(self, capsule: object, interface: dict[str, object]) -> None:
        self._capsule = capsule
        self.__array_interface__ = interface


def from_dlpack(producer: Any) -> tuple[NumPyArray, str]:
    """The view and, unless it may be written, the reason. What cannot be read is a BufferError."""
    try:
        capsule = producer.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = producer.__dlpack__()
    tensor, why_unwritable = _open(capsule)
    if tensor.device_type not in _HOST_DEVICES:
        raise BufferError(f"it is on a device of DLPack's type {tensor.device_type}")

    dtype, shape = _dtype(tensor), tuple(tensor.shape[: tensor.ndim])
    if math.prod(shape) == 0:
        return np.empty(shape, dtype), why_unwritable
    if not tensor.data:
        raise BufferError("it has no memory")
    interface: dict[str, object] = {
        "version": 3,
        "data": (tensor.data + tensor.byte_offset, bool(why_unwritable)),
        "typestr": f"V{dtype.itemsize}",
        "shape": shape,
    }
    if tensor.strides:
        interface["strides"] = tuple(n * dtype.itemsize for n in tensor.strides[: tensor.ndim])
    return np.asarray(_Memory(capsule, interface)).view(dtype), why_unwritable


def _open(capsule: object) -> tuple[_Tensor, str]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        # Immutable arrays, such as JAX's, come this way too.
        reason = "comes by a DLPack older than 1.0, which does not say whether it is writable"
        return _Tensor.from_address(address), reason
    if name != b"dltensor_versioned":
        raise BufferError(f"its capsule is named {name}, expected an unused DLPack tensor")
    managed = _Versioned.from_address(address)
    if managed.major != 1:
        raise BufferError(f"it has DLPack version {managed.major}, expected 1")
    if managed.flags & _IS_COPIED:
        return managed.tensor, "gives DLPack a copy of itself"
    return managed.tensor, "is read-only" if managed.flags & _READ_ONLY else ""


def _dtype(tensor: _Tensor) -> np.dtype[Any]:
    spelling = f"{_TYPE_CODES.get(tensor.code)}{tensor.bits}".replace("bool8", "bool")
    if spelling not in CODES or tensor.lanes != 1:
        found = f"code {tensor.code}, {tensor.bits} bits and {tensor.lanes} lanes"
        raise BufferError(f"its DLPack type has {found}, and is not an element type of infiniop")
    return numpy_dtype(spelling)
