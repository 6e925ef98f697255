"""Softmax, rotary embedding and attention."""

from typing import Any

import numpy as np

from .._core.errors import Status, refusal, shown
from .._core.native import lib
from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle
from .._core.scalars import integer, whole

_LAYOUTS = {"gpt_j": lib.INFINIOP_ROPE_ALGO_GPT_J, "gpt_neox": lib.INFINIOP_ROPE_ALGO_GPT_NEOX}


def _along_axis(name: str, c_name: str) -> Any:
    return Operator(
        name, c_name, "y x", lambda x, _, axis: (x, [integer(f"{name}: axis", axis)])
    ).run


def _plan_rope(x: Spec, pos: Spec, sin: Spec, cos: Spec, _: Spec | None, layout: Any) -> Planned:
    if not isinstance(layout, str) or layout not in _LAYOUTS:
        message = f'rope: layout is {shown(layout)}, expected "gpt_j" or "gpt_neox"'
        raise refusal(Status.BAD_PARAM, message)
    return x, [_LAYOUTS[layout]]


_softmax = _along_axis("softmax", "Softmax")
_log_softmax = _along_axis("log_softmax", "LogSoftmax")
_causal_softmax = Operator("causal_softmax", "CausalSoftmax", "y x").run
_rope = Operator("rope", "RoPE", "y x pos sin cos", _plan_rope).run
_attention = Operator(
    "attention_at",
    "AttentionAt",
    "out q k v k_cache! v_cache! pos",
    lambda q, *_: (Spec((*q.shape[1::-1], *q.shape[2:]), q.dtype), ()),
).call


def softmax(x: Any, axis: int = -1, *, out: Any = None, handle: Handle | None = None) -> Any:
    """exp(x) / sum(exp(x)) along an axis."""
    return _softmax(handle, out, (whole("softmax: axis", axis, 0),), x)


def log_softmax(x: Any, axis: int = -1, *, out: Any = None, handle: Handle | None = None) -> Any:
    """x - log(sum(exp(x))) along an axis."""
    return _log_softmax(handle, out, (whole("log_softmax: axis", axis, 0),), x)


def causal_softmax(x: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """For x [..., S, T], row i is a softmax of its first T - S + i + 1 columns, and then zeros."""
    return _causal_softmax(handle, out, (), x)


def rope(
    x: Any,
    pos: Any,
    sin: Any,
    cos: Any,
    layout: str,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """Turns the pairs of x [S, H, D] or [B, S, H, D] by the rows `pos` of the tables [L, D / 2].

    With layout "gpt_j" a pair is two neighbours. With "gpt_neox" they lie D / 2 apart.
    """
    return _rope(handle, out, (layout,), x, pos, sin, cos)


def attention(
    q: Any,
    k: Any,
    v: Any,
    k_cache: Any,
    v_cache: Any,
    pos: Any,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """Stores k and v [Hkv, S, D] in the caches from row `pos`, and attends causally to those.

    q is [Hq, S, D], and the result [S, Hq, D]. `pos` is an integer, or an array of one.
    """
    if type(pos) is int:
        pos = np.array(integer("attention_at: pos", pos, 64))
    return _attention(handle, [out], (), (q, k, v, k_cache, v_cache, pos))[0]
