"""What is multiplied. All contenders work on the same arrays."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import infiniop
from infiniop._core.dtypes import numpy_dtype
from infiniop._core.quantized import block_of

from ... import native

Array = NDArray[Any]
Shape = tuple[int, ...]

FLOATS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
TYPES = (*FLOATS, "q8_0", "q4_0", "q4_k", "q6_k")
RARER_TYPES = "q4_1", "q5_0", "q5_1", "q2_k", "q3_k", "q5_k", "iq4_nl", "iq4_xs", "mxfp4"
ROWS = 1, 4, 8, 64, 512
THREADS = 1, 2

# Eight times a 32 MiB cache, since a cache may hold on to part of a loop that is too long for it.
ROTATION_BYTES = 256 << 20

# Where a block has its F16 scales, for the formats that we cannot write.
_SCALES = {
    "q2_k": slice(-4, None),
    "q3_k": slice(-2, None),
    "q4_k": slice(0, 4),
    "q5_k": slice(0, 4),
    "q6_k": slice(-2, None),
    "iq4_nl": slice(0, 2),
    "iq4_xs": slice(0, 2),
}


@dataclass(frozen=True)
class Case:
    shape: Shape
    type: str
    rows: int
    threads: int

    def __str__(self) -> str:
        m, k = self.shape
        return f"{m}x{k} {self.type} rows={self.rows} threads={self.threads}"

    @property
    def rotates(self) -> bool:
        return self.rows <= 8

    @property
    def operations(self) -> int:
        return 2 * self.rows * math.prod(self.shape)


class Operands(NamedTuple):
    weights: Array  # the copies that a pass goes through; quantised rows are bytes
    x: Array
    y: Array


def _random_rows(count: int, length: int, type_name: str) -> Array:
    random = np.random.default_rng(0)
    if type_name == "mxfp4":
        blocks = random.integers(0, 256, (count, length // 32, 17), np.uint8)
        blocks[..., 0] = random.integers(118, 122, blocks.shape[:-1])  # the exponents
        return blocks.reshape(count, -1)
    if scales := _SCALES.get(type_name):
        _, values, size = block_of("type", type_name)
        blocks = random.integers(0, 256, (count, length // values, size), np.uint8)
        halves = blocks[..., scales].view(np.float16)
        halves[...] = random.uniform(1e-4, 1e-3, halves.shape)
        return blocks.reshape(count, -1)
    rows = random.standard_normal((count, length), np.float32)
    if type_name in FLOATS:
        return rows.astype(numpy_dtype(FLOATS[type_name]))
    return infiniop.quantize(rows, type_name).data


@functools.lru_cache(1)
def weight_copies(shape: Shape, type_name: str) -> Array:
    # Drawing every row would take longer than timing it. A prime period matches no kernel's tile.
    rows = _random_rows(61, shape[-1], type_name)
    matrix = np.resize(rows, (*shape[:-1], rows.shape[1]))
    copies = math.ceil(ROTATION_BYTES / matrix.nbytes)
    return native.aligned(np.broadcast_to(matrix, (copies, *matrix.shape)))


def operands(case: Case) -> Operands:
    (m, k), weights = case.shape, weight_copies(case.shape, case.type)
    x = np.random.default_rng(1).standard_normal((case.rows, k), np.float32)
    y = np.zeros((case.rows, m), np.float32)
    return Operands(weights if case.rotates else weights[:1], native.aligned(x), native.aligned(y))
