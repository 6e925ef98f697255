"""Matrices in the type and the layout that they run in."""

from itertools import groupby

import ml_dtypes
import numpy as np

import infiniop
from infiniop import QuantizedArray

from .settings import Refusal
from .tensors import Array, Weights

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
TYPES = (*FLOATS, "q8_0", "q5_1", "q5_0", "q4_1", "q4_0")


def converted(matrix: Weights, type: str | None) -> Weights:
    """The matrix in one of TYPES, or as it is for None."""
    if type is None or matrix.dtype == FLOATS.get(type, type):
        return matrix
    if type in FLOATS:
        return infiniop.cpy(matrix, np.empty(matrix.shape, FLOATS[type]))
    if matrix.shape[-1] % 32:
        raise Refusal(f"a matrix has rows of {matrix.shape[-1]}, but quantizing takes blocks of 32")
    if isinstance(matrix, QuantizedArray):
        matrix = infiniop.dequantize(matrix)
    return infiniop.quantize(matrix, type)


def _fused(matrices: list[Weights]) -> Weights:
    """The rows of matrices of one type as one matrix, packed if it can be."""
    parts = [m.data if isinstance(m, QuantizedArray) else m for m in matrices]
    rows = np.concatenate(parts) if len(parts) > 1 else parts[0]
    if not isinstance(matrices[0], QuantizedArray):
        return rows
    stack = QuantizedArray(rows, matrices[0].dtype)
    packs = stack.shape[0] % 16 == 0
    return infiniop.pack(stack) if packs else stack


def _rows_alike(matrix: Weights) -> int | None:
    """Up to how many rows of x `mul_mat` sums each as it would alone; None for any number."""
    if isinstance(matrix, QuantizedArray):
        return None if matrix.dtype.endswith("_packed") else 4
    return 8


class Linear:
    """Several matrices that take one input. Neighbours of one type are fused into one product."""

    def __init__(self, matrices: list[Weights], type: str | None, handle: infiniop.Handle) -> None:
        runs = groupby((converted(matrix, type) for matrix in matrices), lambda m: str(m.dtype))
        self._parts = [_fused(list(run)) for _, run in runs]
        self._handle = handle
        self.rows = sum(part.shape[0] for part in self._parts)

    def __call__(self, x: Array, out: Array, apart: bool) -> None:
        """If `apart`, each row of x gets the bits that it would get alone."""
        for part in self._parts:
            step = _rows_alike(part) if apart else None
            for first in range(0, len(x), step or len(x)):
                rows = slice(first, step and first + step)
                infiniop.mul_mat(part, x[rows], out=out[rows, : part.shape[0]], handle=self._handle)
            out = out[:, part.shape[0] :]
