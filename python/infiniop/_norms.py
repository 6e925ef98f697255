"""Normalisation."""

from typing import Any

from ._operator import Operator
from ._runtime import Handle
from ._scalars import integer, real, whole


def _with_eps(name: str, c_name: str, tensors: str) -> Any:
    return Operator(name, c_name, tensors, lambda first, *rest: (first, rest[-1:])).run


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
