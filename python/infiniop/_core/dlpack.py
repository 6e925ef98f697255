"""Any DLPack producer in host memory, as a NumPy view."""

import ctypes
from typing import Any

import numpy as np

from .dtypes import numpy_dtype
from .types import NumPyArray

_CPU, _UINT, _BFLOAT = 1, 1, 4  # kDLCPU, kDLUInt and kDLBfloat
# Where DLTensor.dtype lies in a capsule of each name.
_DTYPE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelled:
    """Passes a producer's bfloat16 off as uint16, since NumPy refuses the former."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.was_bfloat16 = False

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0

    def __dlpack__(self, **options: object) -> Any:
        capsule = self._producer.__dlpack__(**options)
        name = _capsule_name(capsule)
        address = _capsule_pointer(capsule, name) + _DTYPE_OFFSETS[name]
        code_and_bits = (ctypes.c_uint8 * 2).from_address(address)
        self.was_bfloat16 = tuple(code_and_bits) == (_BFLOAT, 16)
        if self.was_bfloat16:
            code_and_bits[0] = _UINT
        return capsule


def from_dlpack(producer: object) -> NumPyArray:
    source = _Relabelled(producer)
    array = np.from_dlpack(source)
    return array.view(numpy_dtype("bfloat16")) if source.was_bfloat16 else array
