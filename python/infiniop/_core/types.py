"""The types of the public signatures. They describe torch's objects without importing torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias, TypeVar

import numpy as np


class Array(Protocol):
    """A NumPy array, a torch tensor or another DLPack producer."""

    def __dlpack__(self) -> object: ...


class TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


# As in numpy.typing, whose import would add a millisecond to the package's.
_Scalar = TypeVar("_Scalar", bound=np.generic)
NDArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[_Scalar]]
NumPyArray: TypeAlias = NDArray[Any]
# What is copied into a NumPy array: a number, or sequences of them.
Numbers: TypeAlias = float | np.generic | Sequence[float] | list[Any] | tuple[Any, ...]
ArrayLike: TypeAlias = Array | Numbers
DType: TypeAlias = str | type | np.dtype[Any] | TorchDType
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Integers: TypeAlias = Sequence[SupportsIndex] | Array
# A sampler's tokens: an int for one row of logits, and an array for a batch.
Tokens: TypeAlias = int | NDArray[np.int64]

# An operator's result. NumPy arrays and numbers match the other members of Input and Out, so only a
# torch tensor, or whatever else is given as `out`, moves T from its default.
if TYPE_CHECKING:
    import typing_extensions

    from .quantized import QuantizedArray

    T = typing_extensions.TypeVar("T", bound=Array | QuantizedArray, default=NumPyArray)
else:
    T = TypeVar("T")

Input: TypeAlias = T | NumPyArray | Numbers
Out: TypeAlias = T | NumPyArray | None

_Value = TypeVar("_Value")
# A sampler's setting: one value, or one for each row. None stands for the default.
PerRow: TypeAlias = _Value | Sequence[_Value | None] | Array | None
