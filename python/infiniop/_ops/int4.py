"""The 4-bit weights of AWQ and GPTQ checkpoints."""

from __future__ import annotations

from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle
from .._core.types import Input, Out, T

__all__ = ["dequantize_awq", "dequantize_gptq"]


def _plan_awq(qweight: Spec, scales: Spec, *_: Spec | None) -> Planned:
    return Spec(qweight.shape[:1] + scales.shape[-1:], scales.dtype), ()


def _plan_gptq(qweight: Spec, scales: Spec, zeros: Spec, g_idx: Spec, _: Spec | None) -> Planned:
    return Spec(g_idx.shape[:1] + scales.shape[-1:], scales.dtype), ()


_awq = Operator("dequantize_awq", "DequantizeAWQ", "out qweight scales zeros", _plan_awq).run
_gptq = Operator(
    "dequantize_gptq", "DequantizeGPTQ", "out qweight scales zeros g_idx", _plan_gptq
).run


def dequantize_awq(
    qweight: Input[T],
    scales: Input[T],
    zeros: Input[T],
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """An AWQ matrix as [K, N], of the dtype of ``scales`` [G, N]: float16, bfloat16 or float32.

    ``qweight`` [K, N / 8] and ``zeros`` [G, N / 8] are int32, and G divides K.
    """
    return _awq(handle, out, (), qweight, scales, zeros)


def dequantize_gptq(
    qweight: Input[T],
    scales: Input[T],
    zeros: Input[T],
    g_idx: Input[T],
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """A GPTQ matrix as [K, N], of the dtype of ``scales`` [G, N]: float16, bfloat16 or float32.

    ``qweight`` [ceil(K / 8), N], ``zeros`` [G, ceil(N / 8)] and ``g_idx`` [K] are int32. Row k is
    of group g_idx[k] % G. The zeros are stored less 1, as in the format's first version.
    """
    return _gptq(handle, out, (), qweight, scales, zeros, g_idx)
