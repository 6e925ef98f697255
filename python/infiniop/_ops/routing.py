"""The routers of a mixture of experts."""

from __future__ import annotations

from typing import Any

from .._core.operator import Operator, Planned, Spec, several
from .._core.rounding import narrowed
from .._core.runtime import Handle
from .._core.scalars import flag, real, unsigned
from .._core.types import Input, Out, T

__all__ = ["topkrouter", "topksoftmax"]


def _plan(x: Spec, *rest: Any) -> Planned:
    """The last of `rest` is topk. Only the run refuses a bad one, so that must get so far."""
    shape = (*x.shape[:-1], max(min((rest[-1], *x.shape[-1:])), 1))
    return [Spec(shape, "float32"), Spec(shape, "int32")], ()


_topksoftmax = Operator(
    "topksoftmax", "Topksoftmax", "values indices x", _plan, outputs=2, described=False
).call
_topkrouter = Operator(
    "topkrouter", "Topkrouter", "values indices x bias", _plan, outputs=2, described=False
).call


def topksoftmax(
    x: Input[T],
    topk: int,
    norm: bool = False,
    *,
    out: tuple[Out[T], Out[T]] | None = None,
    handle: Handle | None = None,
) -> tuple[T, T]:
    """The ``topk`` largest of each row's softmax, as float32 and int32 indices, both [N, topk].

    x is [N, E], of float16, bfloat16 or float32. The best comes first, and among equals the first
    wins. With ``norm``, a row's values add up to 1. ``out`` is a pair of dense arrays.
    """
    topk = unsigned("topksoftmax: topk", topk)
    scalars = topk, flag("topksoftmax: norm", norm)
    values, indices = _topksoftmax(handle, several("topksoftmax", out, 2), (topk,), (x,), scalars)
    return values, indices


def topkrouter(
    x: Input[T],
    bias: Input[T],
    factor: float,
    topk: int,
    *,
    out: tuple[Out[T], Out[T]] | None = None,
    handle: Handle | None = None,
) -> tuple[T, T]:
    """DeepSeek-V3's router, for x [N, 256] and a float32 bias [256]. It returns as ``topksoftmax``.

    sigmoid(x) + bias chooses the experts, and counts as 0 outside the best 4 of 8 groups. Their
    values are their sigmoids, scaled to add up to ``factor``.
    """
    topk = unsigned("topkrouter: topk", topk)
    scalars = narrowed(real("topkrouter: factor", factor)), topk
    outs = several("topkrouter", out, 2)
    values, indices = _topkrouter(handle, outs, (topk,), (x, bias), scalars)
    return values, indices
