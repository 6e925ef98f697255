"""Softmax, rotary embedding and attention."""

from __future__ import annotations

from typing import Literal

import numpy as np

from .._core.errors import Status, refusal, shown
from .._core.native import lib
from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle
from .._core.scalars import integer, real, whole
from .._core.types import Input, Out, T

__all__ = ["attention", "causal_softmax", "flash_attention", "log_softmax", "rope", "softmax"]

_LAYOUTS = {"gpt_j": lib.INFINIOP_ROPE_ALGO_GPT_J, "gpt_neox": lib.INFINIOP_ROPE_ALGO_GPT_NEOX}


def _along_axis(name: str, c_name: str) -> Operator:
    return Operator(name, c_name, "y x", lambda x, _, axis: (x, [integer(f"{name}: axis", axis)]))


def _plan_rope(x: Spec, pos: Spec, sin: Spec, cos: Spec, _: Spec | None, layout: object) -> Planned:
    if not isinstance(layout, str) or layout not in _LAYOUTS:
        message = f'rope: layout is {shown(layout)}, expected "gpt_j" or "gpt_neox"'
        raise refusal(Status.BAD_PARAM, message)
    return x, [_LAYOUTS[layout]]


def _plan_attention(q: Spec, *_: Spec | None) -> Planned:
    return Spec((*reversed(q.shape[:2]), *q.shape[2:]), q.dtype), ()


def plan_scaled_attention(q: Spec, v: Spec, scale: float | None, *others: float) -> Planned:
    if scale is None:
        scale = max((1, *q.shape[-1:])) ** -0.5
    return Spec((*q.shape[:-1], *v.shape[-1:]), q.dtype), (scale, *others)


def _plan_flash_attention(
    q: Spec, k: Spec, v: Spec, _mask: Spec | None, _sinks: Spec | None, _rows: Spec | None,
    _out: Spec | None, scale: float | None, soft_cap: float,
) -> Planned:  # fmt: skip
    return plan_scaled_attention(q, v, scale, soft_cap)


_softmax = _along_axis("softmax", "Softmax").run
_log_softmax = _along_axis("log_softmax", "LogSoftmax").run
_causal_softmax = Operator("causal_softmax", "CausalSoftmax", "y x").run
_rope = Operator("rope", "RoPE", "y x pos sin cos", _plan_rope).run
_attention = Operator(
    "attention_at", "AttentionAt", "out q k v k_cache! v_cache! pos", _plan_attention
).call
_flash_attention = Operator(
    "flash_attention", "FlashAttnExt", "out q k v mask? sinks? rows?", _plan_flash_attention
).run


def softmax(x: Input[T], axis: int = -1, *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """exp(x) / sum(exp(x)) along an axis of a float array. ``out`` may be x.

    A row that holds NaN or +inf, or only -inf, gives NaN.
    """
    return _softmax(handle, out, (whole("softmax: axis", axis, 0),), x)


def log_softmax(
    x: Input[T], axis: int = -1, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """x - log(sum(exp(x))) along an axis of a float array. ``out`` may be x."""
    return _log_softmax(handle, out, (whole("log_softmax: axis", axis, 0),), x)


def causal_softmax(x: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """A softmax under a causal mask, of x [..., S, T] with T >= S. ``out`` may be x.

    Row i is a softmax of its first T - S + i + 1 columns, and then zeros.
    """
    return _causal_softmax(handle, out, (), x)


def rope(
    x: Input[T],
    pos: Input[T],
    sin: Input[T],
    cos: Input[T],
    layout: Literal["gpt_j", "gpt_neox"],
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """Rotary position embedding of x [S, H, D] or [B, S, H, D]. ``out`` may be x.

    ``pos`` is [S] or [B, S], and holds rows of the tables ``sin`` and ``cos``, which are [L, D / 2]
    and of x's dtype, or float32 if that is narrower. Pair i of each head is rotated by the angle in
    column i. With the layout "gpt_j" that pair is elements 2i and 2i + 1, and with "gpt_neox" it is
    i and i + D / 2.
    """
    return _rope(handle, out, (layout,), x, pos, sin, cos)


def attention(
    q: Input[T],
    k: Input[T],
    v: Input[T],
    k_cache: Input[T],
    v_cache: Input[T],
    pos: Input[T],
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """Causal grouped-query attention over a KV cache, scaled by 1 / sqrt(D). Returns [S, Hq, D].

    q is [Hq, S, D], and k and v are [Hkv, S, D], where Hkv divides Hq. The call stores k and v in
    rows pos to pos + S - 1 of the caches, [Hkv, at least pos + S, D], and attends to the rows up to
    there. All are float16, bfloat16 or float32, and the caches may have another of these than q.

    ``pos`` is an integer, or an array of one, which a Graph reads anew at each run.
    """
    if type(pos) is int:
        pos = np.array(integer("attention_at: pos", pos, 64))
    result: T = _attention(handle, [out], (), (q, k, v, k_cache, v_cache, pos))[0]
    return result


def flash_attention(
    q: Input[T],
    k: Input[T],
    v: Input[T],
    mask: Input[T] | None = None,
    sinks: Input[T] | None = None,
    rows: Input[T] | None = None,
    *,
    scale: float | None = None,
    soft_cap: float = 0.0,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """Grouped-query attention under an additive mask. Returns [B, Hq, S, Dv], of q's dtype.

    q is [B, Hq, S, D], k is [B, Hkv, T, D] and v is [B, Hkv, T, Dv], where Hkv divides Hq; B may be
    left out. ``mask`` is [1 or B, 1 or Hq, S, T], with or without its leading axes. Each is
    float16, bfloat16 or float32. ``sinks``, float32 [Hq], gives each head a score of value 0.

    A score is scale * q.k, which a ``soft_cap`` above 0 turns into soft_cap * tanh(score /
    soft_cap), plus the mask. ``scale`` is 1 / sqrt(D) by default. A mask of -inf hides a key, and a
    query that sees none gives zeros. Keys that are hidden from every query may hold anything.

    With the integers ``rows``, [B, T], the batches share one cache: k is [1, Hkv, R, D], v
    likewise, and key t of batch b is its row rows[b, t]. A hidden key's entry may be anything.
    """
    if scale is not None:
        scale = real("flash_attention: scale", scale)
    parameters = scale, real("flash_attention: soft_cap", soft_cap)
    return _flash_attention(handle, out, parameters, q, k, v, mask, sinks, rows)
