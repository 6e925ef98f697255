"""Matrix products, and the way into and out of the quantised formats."""

from typing import Any

import numpy as np

from .._core.arrays import borrow, new_array
from .copy import cpy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.dtypes import PACKED, dtype_name, numpy_dtype
from .._core.errors import Status, refusal, shown, wrong_type
from .._core.native import lib, text
from .._core.operator import Operator, Planned, Spec
from .._core.quantized import QuantizedArray, block_of
from .._core.runtime import Handle, handle_for, query
from .._core.scalars import real

_ACTIVATIONS = {"q8": lib.INFINIOP_ACTIVATIONS_Q8, "float32": lib.INFINIOP_ACTIVATIONS_F32}


def _plan_mul_mat(w: Spec, x: Spec, _: Spec | None, activations: Any) -> Planned:
    if not isinstance(activations, str) or activations not in _ACTIVATIONS:
        message = f'mul_mat: activations is {shown(activations)}, expected "q8" or "float32"'
        raise refusal(Status.BAD_PARAM, message)
    return Spec(x.shape[:-1] + w.shape[-2:-1], "float32"), [_ACTIVATIONS[activations]]


def _plan_gemm(a: Spec, b: Spec, c: Spec | None) -> Planned:
    batch = b.shape[:-2] if a.shape[:-2] in ((), (1,)) and len(b.shape) > 2 else a.shape[:-2]
    return c or Spec(batch + a.shape[-2:-1] + b.shape[-1:], a.dtype), ()


_gemm = Operator("gemm", "Gemm", "c a b", _plan_gemm).call
_mul_mat = Operator("mul_mat", "MulMat", "y w x", _plan_mul_mat).run


def mul_mat(
    w: Any, x: Any, *, activations: str = "q8", out: Any = None, handle: Handle | None = None
) -> Any:
    """x @ w.T as float32, where each batch of w serves a group of consecutive batches of x.

    Beside a QuantizedArray, x is rounded to 8 bits unless `activations` is "float32".
    """
    return _mul_mat(handle, out, (activations,), w, x)


def mul_mat_path(w: Any, x: Any, *, handle: Handle | None = None) -> str:
    """The name of the path that `mul_mat` takes for arrays like these."""
    inputs = [
        tensor_descriptor(name, borrow(name, array)[2])
        for name, array in (("mul_mat: w", w), ("mul_mat: x", x))
    ]
    w_spec, x_spec = (Spec(tensor.shape, tensor.dtype) for tensor in inputs)
    y, arguments = _plan_mul_mat(w_spec, x_spec, None, "q8")
    made = OperatorDescriptor(
        lib.infiniopCreateMulMatDescriptor,
        handle_for("cpu", handle),
        TensorDescriptor(*y),
        *inputs,
        *arguments,
    )
    return text(query("const char *", lib.infiniopGetMulMatPath, made._pointer))


def gemm(
    a: Any,
    b: Any,
    alpha: float = 1.0,
    beta: float = 0.0,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """alpha * a @ b + beta * out."""
    factors = real("gemm: alpha", alpha), real("gemm: beta", beta)
    if out is None and factors[1] != 0:
        raise wrong_type("gemm: out", out, "an array, since beta is not 0")
    return _gemm(handle, [out], (), (a, b), factors)[0]


def quantize(x: Any, dtype: str, *, handle: Handle | None = None) -> QuantizedArray:
    """x in the format "q4_0", "q4_1", "q5_0", "q5_1" or "q8_0", in blocks along its last axis."""
    dtype, length, size = block_of("quantize: dtype", dtype)
    if dtype in PACKED:
        raise refusal(
            Status.BAD_TENSOR_DTYPE, f"quantize: dtype is {dtype}, which only `pack` makes"
        )
    _, _, (_, shape, _) = borrow("quantize: x", x)
    TensorDescriptor(shape, dtype)  # C refuses rows that are not whole blocks
    data = new_array(
        "quantize: the result", (*shape[:-1], shape[-1] // length * size), numpy_dtype(dtype)
    )
    blocks = QuantizedArray(data, dtype)
    cpy(x, blocks, handle=handle)
    return blocks


def pack(q: QuantizedArray, *, handle: Handle | None = None) -> QuantizedArray:
    """A copy of q4_0 or q8_0 weights that `mul_mat` reads faster. The rows come in sixteens."""
    if not isinstance(q, QuantizedArray):
        raise wrong_type("pack: q", q, "a QuantizedArray")
    if (dtype := f"{q.dtype}_packed") not in PACKED:
        raise refusal(
            Status.BAD_TENSOR_DTYPE, f"pack: q has dtype {q.dtype}, expected q4_0 or q8_0"
        )
    packed = QuantizedArray(new_array("pack: the result", q.data.shape, np.uint8), dtype)
    cpy(q, packed, handle=handle)
    return packed


def dequantize(q: QuantizedArray, dtype: Any = "float32", *, handle: Handle | None = None) -> Any:
    """The values of q, as a NumPy array."""
    if not isinstance(q, QuantizedArray):
        raise wrong_type("dequantize: q", q, "a QuantizedArray")
    dtype = numpy_dtype(dtype_name("dequantize: the result", dtype))
    return cpy(q, new_array("dequantize: the result", q.shape, dtype), handle=handle)
