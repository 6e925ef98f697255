"""Element types: NumPy's and torch's names for them, and C's values."""

import contextlib
from typing import Any

import numpy as np

from .errors import Status, refusal, shown
from .native import enumerators, lib

CODES: dict[str, int] = {
    "bool": lib.INFINI_DTYPE_BOOL,
    "int8": lib.INFINI_DTYPE_I8,
    "int16": lib.INFINI_DTYPE_I16,
    "int32": lib.INFINI_DTYPE_I32,
    "int64": lib.INFINI_DTYPE_I64,
    "uint8": lib.INFINI_DTYPE_U8,
    "uint16": lib.INFINI_DTYPE_U16,
    "uint32": lib.INFINI_DTYPE_U32,
    "uint64": lib.INFINI_DTYPE_U64,
    "float16": lib.INFINI_DTYPE_F16,
    "bfloat16": lib.INFINI_DTYPE_BF16,
    "float32": lib.INFINI_DTYPE_F32,
    "float64": lib.INFINI_DTYPE_F64,
    "complex64": lib.INFINI_DTYPE_C64,
    "complex128": lib.INFINI_DTYPE_C128,
}
# ggml's block formats are numbered from 1000.
_FORMATS = {
    name: code
    for name, code in enumerators("infiniDtype_t", "INFINI_DTYPE_").items()
    if code >= 1000
}
CODES |= _FORMATS
PACKED = tuple(name for name in _FORMATS if name.endswith("_packed"))
QUANTIZED = tuple(name for name in sorted(_FORMATS, key=CODES.__getitem__) if name not in PACKED)


def dtype_name(name: str, dtype: Any) -> str:
    """The name of a NumPy or torch dtype, or of anything that np.dtype takes."""
    spelling = shown(dtype) if isinstance(dtype, int | list) else str(dtype).removeprefix("torch.")
    if spelling not in CODES and dtype is not None:
        with contextlib.suppress(SyntaxError, TypeError, ValueError):
            spelling = str(np.dtype(dtype))
    if spelling not in CODES:
        message = f"{name} has dtype {spelling}, which is not an element type of infiniop"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    return spelling


def result_dtype(name: str, asked: object, of_out: str | None) -> str:
    """For a function with both `dtype=` and `out=`, which have to agree; float32 by default."""
    if asked is None:
        return of_out or "float32"
    spelling = dtype_name(name, asked)
    if of_out not in (None, spelling):
        raise refusal(Status.BAD_TENSOR_DTYPE, f"{name} has dtype {of_out}, expected {spelling}")
    return spelling


def numpy_dtype(spelling: str) -> np.dtype[Any]:
    if spelling == "bfloat16":
        import ml_dtypes  # on demand: it would double the time of `import infiniop`

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype("uint8" if spelling in _FORMATS else spelling)
