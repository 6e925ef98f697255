"""Normalisation."""

from typing import Any

from .._core.operator import Operator, Planned, Spec, several
from .._core.runtime import Handle
from .._core.scalars import flag, integer, real, whole


def _with_eps(name: str, c_name: str, tensors: str) -> Any:
    return Operator(name, c_name, tensors, lambda first, *rest: (first, rest[-1:])).run


def _plan_layer_norm(x: Spec, *rest: Any) -> Planned:
    eps, statistics = rest[-2:]
    return [x, *([x, Spec(x.shape[:-1], x.dtype)] if statistics else [None, None])], [eps]


_layer_norm = Operator(
    "layer_norm", "LayerNorm", "y xhat std x w? bias?", _plan_layer_norm, outputs=3
).call
_add_rms_norm = Operator(
    "add_rms_norm",
    "AddRMSNorm",
    "y residual_out a b w?",
    lambda a, *rest: ([a, a], rest[-1:]),
    outputs=2,
).call
_norm = _with_eps("norm", "Norm", "y x")
_rms_norm = _with_eps("rms_norm", "RMSNorm", "y x w?")
_l2_norm = _with_eps("l2_norm", "L2Norm", "y x")
_rms_norm_back = _with_eps("rms_norm_back", "RMSNormBack", "dx dy x")
_group_norm = Operator(
    "group_norm",
    "GroupNorm",
    "y x",
    lambda x, _, groups, eps: (
        x,
        [integer("group_norm: groups", groups), eps],
    ),
).run


def norm(x: Any, eps: float, *, out: Any = None, handle: Handle | None = None) -> Any:
    """(x - mean) / sqrt(variance + eps) along the last axis."""
    return _norm(handle, out, (real("norm: eps", eps),), x)


def rms_norm(
    x: Any, eps: float, weight: Any = None, *, out: Any = None, handle: Handle | None = None
) -> Any:
    """weight * x / sqrt(mean(x ** 2) + eps) along the last axis."""
    return _rms_norm(handle, out, (real("rms_norm: eps", eps),), x, weight)


def add_rms_norm(
    a: Any, b: Any, eps: float, weight: Any = None, *, out: Any = None, handle: Handle | None = None
) -> tuple[Any, Any]:
    """`rms_norm` of a + b, and then that sum. `out` is a pair."""
    outs = several("add_rms_norm", out, 2)
    y, residual = _add_rms_norm(handle, outs, (real("add_rms_norm: eps", eps),), (a, b, weight))
    return y, residual


def layer_norm(
    x: Any,
    eps: float,
    weight: Any = None,
    bias: Any = None,
    *,
    statistics: bool = False,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """weight * norm(x) + bias.

    With `statistics`, the result and `out` are three: that, norm(x) and sqrt(variance + eps).
    """
    statistics = flag("layer_norm: statistics", statistics)
    outs = several("layer_norm", out, 3) if statistics else (out, None, None)
    parameters = real("layer_norm: eps", eps), statistics
    results = _layer_norm(handle, outs, parameters, (x, weight, bias))
    return tuple(results) if statistics else results[0]


def l2_norm(x: Any, eps: float, *, out: Any = None, handle: Handle | None = None) -> Any:
    """x / max(sqrt(sum(x ** 2)), eps) along the last axis."""
    return _l2_norm(handle, out, (real("l2_norm: eps", eps),), x)


def group_norm(
    x: Any, groups: int, eps: float, *, out: Any = None, handle: Handle | None = None
) -> Any:
    """`norm` over each group of ceil(C / groups) channels of x [..., C, H, W]."""
    parameters = whole("group_norm: groups", groups, 0), real("group_norm: eps", eps)
    return _group_norm(handle, out, parameters, x)


def rms_norm_back(
    dy: Any, x: Any, eps: float, *, out: Any = None, handle: Handle | None = None
) -> Any:
    """The gradient of `rms_norm` without a weight."""
    return _rms_norm_back(handle, out, (real("rms_norm_back: eps", eps),), dy, x)
