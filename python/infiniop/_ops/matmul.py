"""Matrix products, and the way into and out of the quantized formats."""

from __future__ import annotations

from typing import Literal

import numpy as np

from .._core.arrays import borrow, shape_of
from .._core.descriptors import TensorDescriptor
from .._core.dtypes import PACKED, dtype_name, numpy_dtype
from .._core.errors import Status, refusal, shown, wrong_type
from .._core.limits import new_array
from .._core.native import lib, text
from .._core.operator import Operator, Planned, Spec
from .._core.quantized import QuantizedArray, block_of
from .._core.runtime import Handle, handle_for, query
from .._core.scalars import single
from .._core.types import ArrayLike, DType, Input, NumPyArray, Out, T
from .copy import cpy

__all__ = ["dequantize", "gemm", "mul_mat", "mul_mat_id", "mul_mat_path", "pack", "quantize"]

_ACTIVATIONS = {
    "q8": lib.INFINIOP_ACTIVATIONS_Q8,
    "q8_fast": lib.INFINIOP_ACTIVATIONS_Q8_FAST,
    "float32": lib.INFINIOP_ACTIVATIONS_F32,
}


def _activations(name: str, activations: object) -> int:
    if not isinstance(activations, str) or activations not in _ACTIVATIONS:
        rule = 'expected "q8", "q8_fast" or "float32"'
        message = f"{name}: activations is {shown(activations)}, {rule}"
        raise refusal(Status.BAD_PARAM, message)
    return int(_ACTIVATIONS[activations])


def _plan_mul_mat(w: Spec, x: Spec, _: Spec | None, activations: object) -> Planned:
    return Spec(x.shape[:-1] + w.shape[-2:-1], "float32"), [_activations("mul_mat", activations)]


def _plan_mul_mat_id(w: Spec, x: Spec, ids: Spec, _: Spec | None, activations: object) -> Planned:
    y = Spec(ids.shape[:2] + w.shape[-2:-1], "float32")
    return y, [_activations("mul_mat_id", activations)]


def _plan_gemm(a: Spec, b: Spec, c: Spec | None) -> Planned:
    batch = b.shape[:-2] if a.shape[:-2] in ((), (1,)) and len(b.shape) > 2 else a.shape[:-2]
    return c or Spec(batch + a.shape[-2:-1] + b.shape[-1:], a.dtype), ()


_gemm = Operator("gemm", "Gemm", "c a b", _plan_gemm).call
_MUL_MAT = Operator("mul_mat", "MulMat", "y w x", _plan_mul_mat)
_mul_mat = _MUL_MAT.run
_mul_mat_id = Operator("mul_mat_id", "MulMatId", "y w x ids", _plan_mul_mat_id).run


def mul_mat(
    w: Input[T] | QuantizedArray,
    x: Input[T],
    *,
    activations: Literal["q8", "q8_fast", "float32"] = "q8",
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """x @ w.T, as ggml's mul_mat: w [M, K] and x [N, K] or [K] give [N, M] or [M].

    Both may have up to two batch axes in front. Each batch of w then serves a group of consecutive
    batches of x, as in grouped-query attention. Both are float16, bfloat16 or float32, and w may be
    a QuantizedArray. The result is float32, unless ``out`` has another of those types.

    Beside quantized weights, x is rounded to 8 bits unless ``activations`` is "float32". With
    "q8_fast", it may be rounded up to four times as coarsely where that is faster.
    """
    return _mul_mat(handle, out, (activations,), w, x)


def mul_mat_id(
    w: Input[T] | QuantizedArray,
    x: Input[T],
    ids: Input[T],
    *,
    activations: Literal["q8", "q8_fast", "float32"] = "q8",
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """y[n, u] = w[ids[n, u]] @ x[n, u], as ggml's mul_mat_id, for a mixture of experts.

    w is [E, M, K], ids [N, U], x [N, U, K] and y [N, U, M]. Axis 1 of x may be any divisor of U,
    and is then tiled: ``x[:, None]`` gives one row to all of a token's experts. An id of -1 gives
    zeros. The types and ``activations`` are those of ``mul_mat``.
    """
    return _mul_mat_id(handle, out, (activations,), w, x, ids)


def mul_mat_path(
    w: ArrayLike | QuantizedArray, x: ArrayLike, *, handle: Handle | None = None
) -> str:
    """The name of the kernel that ``mul_mat`` uses for arrays like these.

    It is "matrix-vector" (GEMV), "general" or "batched" for float weights, and "quantised
    matrix-vector", "quantised matrix-matrix" or "packed" for a QuantizedArray. Which shapes take
    which may change between releases.
    """
    layouts = borrow("mul_mat: w", w)[2], borrow("mul_mat: x", x)[2], None
    _, descriptor, _, _ = _MUL_MAT.prepare(handle_for("cpu", handle), layouts, ("q8",))
    return text(query("const char *", lib.infiniopGetMulMatPath, descriptor))


def gemm(
    a: Input[T],
    b: Input[T],
    alpha: float = 1.0,
    beta: float = 0.0,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """alpha * a @ b + beta * out, for a [M, K] and b [K, N], with an optional batch axis in front.

    All are of one type: float16, bfloat16 or float32. ``out`` is needed, and read, only if beta is
    not 0.
    """
    alpha, beta = single("gemm: alpha", alpha), single("gemm: beta", beta)
    if out is None and beta != 0:
        raise wrong_type("gemm: out", out, "an array, since beta is not 0")
    result: T = _gemm(handle, [out], (), (a, b), (alpha, beta))[0]
    return result


def quantize(x: ArrayLike, dtype: str, *, handle: Handle | None = None) -> QuantizedArray:
    """x in the format "q4_0", "q4_1", "q5_0", "q5_1" or "q8_0", in blocks along its last axis.

    That axis is a multiple of 32. The bytes are those of the gguf package. A NaN, an infinity or a
    scale that overflows float16 is refused.
    """
    dtype, length, size = block_of("quantize: dtype", dtype)
    if dtype in PACKED:
        message = f"quantize: dtype is {dtype}, which only `pack` makes"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    shape = shape_of("quantize: x", x)
    TensorDescriptor(shape, dtype)  # C refuses rows that are not whole blocks
    row_bytes = shape[-1] // length * size
    data = new_array("quantize: the result", (*shape[:-1], row_bytes), np.uint8)
    blocks = QuantizedArray(data, dtype)
    cpy(x, blocks, handle=handle)
    return blocks


def pack(q: QuantizedArray, *, handle: Handle | None = None) -> QuantizedArray:
    """A copy of quantized weights with their rows interleaved, for a faster ``mul_mat``.

    The number of rows is a multiple of 16. Only ``mul_mat`` reads the copy, and then always rounds
    x, but ``cpy`` turns it back into the plain format. Its layout may change between releases, so
    it cannot be pickled.
    """
    if not isinstance(q, QuantizedArray):
        raise wrong_type("pack: q", q, "a QuantizedArray")
    if (dtype := f"{q.dtype}_packed") not in PACKED:
        message = f"pack: q has dtype {q.dtype}, expected one that is not packed"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    packed = QuantizedArray(new_array("pack: the result", q.data.shape, np.uint8), dtype)
    cpy(q, packed, handle=handle)
    return packed


def dequantize(
    q: QuantizedArray, dtype: DType = "float32", *, handle: Handle | None = None
) -> NumPyArray:
    """The values of q, as a NumPy array of a float type."""
    if not isinstance(q, QuantizedArray):
        raise wrong_type("dequantize: q", q, "a QuantizedArray")
    dtype = numpy_dtype(dtype_name("dequantize: the result", dtype))
    return cpy(q, new_array("dequantize: the result", q.shape, dtype), handle=handle)
