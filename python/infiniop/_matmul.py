"""Matrix products, and the way into and out of the quantised formats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import borrow, borrow_output, new_array
from ._copying import cpy
from ._descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from ._dtypes import PACKED, dtype_name, numpy_dtype
from ._errors import Status, check, refusal, wrong_type
from ._native import ffi, lib, text
from ._operator import Operator, Spec
from ._quantized import QuantizedArray, block_of
from ._runtime import Handle, handle_for, query
from ._scalars import real
from ._workspace import workspace

_ACTIVATIONS = {"q8": lib.INFINIOP_ACTIVATIONS_Q8, "float32": lib.INFINIOP_ACTIVATIONS_F32}


def _plan_mul_mat(w: Spec, x: Spec, _: Spec | None, activations: Any) -> tuple[Spec, Sequence[Any]]:
    if not isinstance(activations, str) or activations not in _ACTIVATIONS:
        raise refusal(
            Status.BAD_PARAM, f'mul_mat: activations is {activations!r}, expected "q8" or "float32"'
        )
    return Spec(x.shape[:-1] + w.shape[-2:-1], "float32"), [_ACTIVATIONS[activations]]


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
    c: Any, a: Any, b: Any, alpha: float = 1.0, beta: float = 0.0, *, handle: Handle | None = None
) -> Any:
    """Sets c to alpha * a @ b + beta * c, and returns it."""
    handle = handle_for("cpu", handle)
    names = "gemm: c", "gemm: a", "gemm: b"
    _owners, pointers, layouts = zip(
        borrow_output(names[0], c), borrow(names[1], a), borrow(names[2], b), strict=True
    )
    descriptor = handle._cache.get((gemm, layouts)) or handle._remember(
        (gemm, layouts),
        OperatorDescriptor(
            lib.infiniopCreateGemmDescriptor, handle, *map(tensor_descriptor, names, layouts)
        ),
    )
    size = descriptor.workspace_size
    factors = real("gemm: alpha", alpha), real("gemm: beta", beta)
    check(
        lib.infiniopGemm(descriptor._pointer, workspace(size), size, *pointers, *factors, ffi.NULL)
    )
    return c


def quantize(x: Any, dtype: str, *, handle: Handle | None = None) -> QuantizedArray:
    """x in the format "q4_0", "q4_1", "q5_0", "q5_1" or "q8_0", in blocks along its last axis."""
    dtype, length, size = block_of("quantize: dtype", dtype)
    x, _, (_, shape, _) = borrow("quantize: x", x)
    TensorDescriptor(shape, dtype)  # C refuses rows that are not whole blocks
    data = new_array((*shape[:-1], shape[-1] // length * size), numpy_dtype(dtype))
    blocks = QuantizedArray(data, dtype)
    cpy(x, blocks, handle=handle)
    return blocks


def pack(q: QuantizedArray, *, handle: Handle | None = None) -> QuantizedArray:
    """A copy of q4_0 or q8_0 weights, of a multiple of 16 rows, that only `mul_mat` reads, faster."""
    if not isinstance(q, QuantizedArray):
        raise wrong_type("pack: q", q, "a QuantizedArray")
    if (dtype := f"{q.dtype}_packed") not in PACKED:
        raise refusal(
            Status.BAD_TENSOR_DTYPE, f"pack: q has dtype {q.dtype}, expected q4_0 or q8_0"
        )
    packed = QuantizedArray(new_array(q.data.shape, np.uint8), dtype)
    cpy(q, packed, handle=handle)
    return packed


def dequantize(q: QuantizedArray, dtype: Any = "float32", *, handle: Handle | None = None) -> Any:
    """The values of q, as a NumPy array."""
    if not isinstance(q, QuantizedArray):
        raise wrong_type("dequantize: q", q, "a QuantizedArray")
    dtype = numpy_dtype(dtype_name("dequantize: the result", dtype))
    return cpy(q, new_array(q.shape, dtype), handle=handle)
