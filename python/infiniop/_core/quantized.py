"""Arrays in ggml's block formats."""

from __future__ import annotations

from types import EllipsisType
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from .dtypes import CODES, PACKED, QUANTIZED
from .errors import Status, check, refusal, wrong_type
from .native import ffi, lib
from .types import NDArray, NumPyArray

__all__ = ["QuantizedArray"]

_Index: TypeAlias = SupportsIndex | slice | EllipsisType | list[int] | NumPyArray | None


class GGUFTensor(Protocol):
    @property
    def data(self) -> NumPyArray: ...
    @property
    def tensor_type(self) -> Any: ...  # an enum


def block_of(name: str, dtype: object) -> tuple[str, int, int]:
    """A format's name, and the values and the bytes of one of its blocks."""
    spelling = dtype.lower() if isinstance(dtype, str) else None
    if spelling is None or spelling not in QUANTIZED + PACKED:
        message = f"{name} is {dtype!r}, expected one of {', '.join(QUANTIZED)}"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    sizes = ffi.new("size_t[2]")
    check(lib.infiniopGetDtypeBlock(CODES[spelling], sizes, sizes + 1))
    return spelling, sizes[0], sizes[1]


class QuantizedArray:
    """A tensor in one of ggml's block formats, such as "q4_0" or "q4_k", viewed without a copy.

    ``data`` is a uint8 NumPy array with a row's bytes along its last axis, as the gguf package has
    them. Indexing selects whole rows. ``mul_mat``, ``mul_mat_id``, ``get_rows``, ``embedding``,
    ``cpy``, ``dup`` and ``rearrange`` take a QuantizedArray, and other operators refuse it.
    """

    def __init__(self, data: NDArray[np.uint8], dtype: str) -> None:
        self._dtype, length, size = block_of("QuantizedArray: dtype", dtype)
        if not isinstance(data, np.ndarray) or data.dtype != np.uint8 or data.ndim == 0:
            raise wrong_type("QuantizedArray: data", data, "a uint8 NumPy array of rows")
        if data.shape[-1] % size:
            rule = f"expected whole {self._dtype} blocks of {size} bytes"
            message = f"QuantizedArray: data has rows of {data.shape[-1]} bytes, {rule}"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        steps = [
            step if n > 1 and data.size else 0
            for n, step in zip(data.shape, data.strides, strict=True)
        ]
        dense_rows = steps[-1] == 1 or data.size == 0
        if not dense_rows or any(step % size for step in steps[:-1]):
            rule = f"expected dense rows that lie whole blocks of {size} bytes apart"
            message = f"QuantizedArray: data has strides {data.strides}, {rule}"
            raise refusal(Status.BAD_TENSOR_STRIDES, message)
        self._data = np.asarray(data).view()  # a view of our own, which nobody reshapes
        self._shape = (*data.shape[:-1], data.shape[-1] // size * length)
        row_strides = [step // size * length for step in steps[:-1]]
        self._layout = self._dtype, self._shape, (*row_strides, 1)
        self._pointer = ffi.cast("void *", data.ctypes.data)

    @classmethod
    def from_gguf(cls, tensor: GGUFTensor) -> QuantizedArray:
        """A view of a quantized tensor of a ``gguf.GGUFReader``, which stays in the mapped file.

        A big-endian file is refused.
        """
        if not hasattr(tensor, "tensor_type"):
            raise wrong_type("QuantizedArray: tensor", tensor, "one of a GGUFReader's tensors")
        # Bytes have no order, but the reader leaves the shape in the file's.
        if not np.asarray(getattr(tensor, "shape", ())).dtype.isnative:
            message = "QuantizedArray: tensor is from a big-endian file, expected little-endian"
            raise refusal(Status.BAD_TENSOR_DTYPE, message)
        return cls(tensor.data, tensor.tensor_type.name)

    @property
    def data(self) -> NDArray[np.uint8]:
        """The blocks' bytes."""
        return self._data.view()

    @property
    def dtype(self) -> str:
        """The name of the format."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis, in values."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def nbytes(self) -> int:
        """The size of the blocks, in bytes."""
        return self._data.nbytes

    def __getitem__(self, index: _Index | tuple[_Index, ...]) -> QuantizedArray:
        if self._dtype in PACKED and (type(index) not in (int, slice) or self.ndim < 3):
            rule = "expected one that leaves packed matrices whole"
            message = f"QuantizedArray: index is {index!r}, {rule}"
            raise refusal(Status.BAD_PARAM, message)
        leading: tuple[Any, ...] = index if isinstance(index, tuple) else (index,)
        if leading and isinstance(leading[-1], slice) and leading[-1] == slice(None):
            leading = leading[:-1]
        elif any(entry is ... for entry in leading[:-1]):
            message = f"QuantizedArray: index is {index!r}, expected one that leaves rows whole"
            raise refusal(Status.BAD_PARAM, message)
        if not any(entry is ... for entry in leading):
            leading = *leading, ...
        return QuantizedArray(self._data[(*leading, slice(None))], self._dtype)

    def __reduce__(self) -> tuple[object, ...]:
        if self._dtype in PACKED:
            raise TypeError("packed weights cannot be pickled, since their layout may change")
        return QuantizedArray, (np.ascontiguousarray(self._data), self._dtype)

    def __repr__(self) -> str:
        return f"QuantizedArray(shape={self._shape}, dtype={self._dtype!r})"
