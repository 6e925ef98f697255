"""Matrices in the type and the layout that they run in."""

from itertools import groupby
from typing import Any

import ml_dtypes
import numpy as np

import infiniop
from infiniop import QuantizedArray

from .text import Refusal

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
TYPES = (*FLOATS, "q8_0", "q5_1", "q5_0", "q4_1", "q4_0")


def converted(matrix: Any, type: str | None) -> Any:
    """None keeps the type."""
    if type is None or matrix.dtype == FLOATS.get(type, type):
        return matrix
    if type in FLOATS:
        return infiniop.cpy(matrix, np.empty(matrix.shape, FLOATS[type]))
    if matrix.shape[-1] % 32:
        raise Refusal(f"a matrix has rows of {matrix.shape[-1]}, but quantising takes blocks of 32")
    quantized = isinstance(matrix, QuantizedArray)
    return infiniop.quantize(infiniop.dequantize(matrix) if quantized else matrix, type)


def _stacked(matrices: list[Any]) -> Any:
    if not isinstance(first := matrices[0], QuantizedArray):
        return np.concatenate(matrices) if matrices[1:] else first
    stack = QuantizedArray(_stacked([matrix.data for matrix in matrices]), first.dtype)
    packs = stack.dtype in ("q4_0", "q8_0") and stack.shape[0] % 16 == 0
    return infiniop.pack(stack) if packs else stack


class Linear:
    """Several matrices that take one input. Neighbours of one type become one product."""

    def __init__(self, matrices: list[Any], type: str | None, handle: infiniop.Handle) -> None:
        runs = groupby((converted(matrix, type) for matrix in matrices), lambda m: str(m.dtype))
        self._parts = [_stacked(list(run)) for _, run in runs]
        self._handle = handle
        self.rows = sum(part.shape[0] for part in self._parts)

    def __call__(self, x: Any, out: Any) -> None:
        for part in self._parts:
            infiniop.mul_mat(part, x, out=out[:, : part.shape[0]], handle=self._handle)
            out = out[:, part.shape[0] :]
