"""Normalization."""

from __future__ import annotations

from typing import Literal, overload

from .._core.operator import Operator, Planned, Spec, several
from .._core.runtime import Handle
from .._core.scalars import flag, integer, real, whole
from .._core.types import Input, Out, T

__all__ = [
    "add_rms_norm", "group_norm", "l2_norm", "layer_norm", "norm", "rms_norm", "rms_norm_back",
]  # fmt: skip


def _plan_with_eps(first: Spec, *rest: object) -> Planned:
    eps = rest[-1]
    return first, [eps]


def _plan_add_rms_norm(a: Spec, *rest: object) -> Planned:
    eps = rest[-1]
    return [a, a], [eps]


def _plan_layer_norm(x: Spec, *rest: object) -> Planned:
    eps, statistics = rest[-2:]
    if statistics:
        return [x, x, Spec(x.shape[:-1], x.dtype)], [eps]
    return [x, None, None], [eps]


def _plan_group_norm(x: Spec, _: Spec | None, groups: object, eps: float) -> Planned:
    return x, [integer("group_norm: groups", groups), eps]


_norm = Operator("norm", "Norm", "y x", _plan_with_eps).run
_rms_norm = Operator("rms_norm", "RMSNorm", "y x w?", _plan_with_eps).run
_l2_norm = Operator("l2_norm", "L2Norm", "y x", _plan_with_eps).run
_rms_norm_back = Operator("rms_norm_back", "RMSNormBack", "dx dy x", _plan_with_eps).run
_group_norm = Operator("group_norm", "GroupNorm", "y x", _plan_group_norm).run
_add_rms_norm = Operator(
    "add_rms_norm", "AddRMSNorm", "y residual_out a b w?", _plan_add_rms_norm, outputs=2
).call
_layer_norm = Operator(
    "layer_norm", "LayerNorm", "y xhat std x w? bias?", _plan_layer_norm, outputs=3
).call


def norm(x: Input[T], eps: float, *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """(x - mean) / sqrt(variance + eps) along the last axis of a float array. ``out`` may be x.

    The variance is the biased one. In every norm, eps is finite and not negative.
    """
    return _norm(handle, out, (real("norm: eps", eps),), x)


def rms_norm(
    x: Input[T],
    eps: float,
    weight: Input[T] | None = None,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """weight * x / sqrt(mean(x ** 2) + eps) along the last axis of x [..., D]. ``out`` may be x.

    ``weight`` is [D]: float64 if x is, and else of any other float type.
    """
    return _rms_norm(handle, out, (real("rms_norm: eps", eps),), x, weight)


def add_rms_norm(
    a: Input[T],
    b: Input[T],
    eps: float,
    weight: Input[T] | None = None,
    *,
    out: tuple[Out[T], Out[T]] | None = None,
    handle: Handle | None = None,
) -> tuple[T, T]:
    """A residual connection and its norm: returns ``rms_norm`` of a + b, and that sum.

    a and b have one shape and dtype. ``out`` is a pair, either of which may be a, b or None.
    """
    outs = several("add_rms_norm", out, 2)
    y, residual = _add_rms_norm(handle, outs, (real("add_rms_norm: eps", eps),), (a, b, weight))
    return y, residual


@overload
def layer_norm(
    x: Input[T], eps: float, weight: Input[T] | None = None, bias: Input[T] | None = None, *,
    statistics: Literal[False] = False, out: Out[T] = None, handle: Handle | None = None,
) -> T: ...  # fmt: skip
@overload
def layer_norm(
    x: Input[T], eps: float, weight: Input[T] | None = None, bias: Input[T] | None = None, *,
    statistics: Literal[True], out: tuple[Out[T], ...] | None = None, handle: Handle | None = None,
) -> tuple[T, T, T]: ...  # fmt: skip
@overload
def layer_norm(
    x: Input[T], eps: float, weight: Input[T] | None = None, bias: Input[T] | None = None, *,
    statistics: bool, out: Out[T] | tuple[Out[T], ...] = None, handle: Handle | None = None,
) -> T | tuple[T, T, T]: ...  # fmt: skip
def layer_norm(
    x: Input[T],
    eps: float,
    weight: Input[T] | None = None,
    bias: Input[T] | None = None,
    *,
    statistics: bool = False,
    out: Out[T] | tuple[Out[T], ...] = None,
    handle: Handle | None = None,
) -> T | tuple[T, T, T]:
    """weight * norm(x) + bias, for x [..., D], and weight and bias [D]. ``out`` may be x.

    With ``statistics``, the result and ``out`` are tuples of three: that value, norm(x), and
    sqrt(variance + eps), which lacks the last axis.
    """
    statistics = flag("layer_norm: statistics", statistics)
    outs = several("layer_norm", out, 3) if statistics else (out, None, None)
    parameters = real("layer_norm: eps", eps), statistics
    y, normalized, deviation = _layer_norm(handle, outs, parameters, (x, weight, bias))
    return (y, normalized, deviation) if statistics else y


def l2_norm(x: Input[T], eps: float, *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """x / max(sqrt(sum(x ** 2)), eps) along the last axis of a float array. ``out`` may be x."""
    return _l2_norm(handle, out, (real("l2_norm: eps", eps),), x)


def group_norm(
    x: Input[T], groups: int, eps: float, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """``norm`` over each group of ceil(C / groups) channels of x [..., C, H, W].

    ``groups`` need not divide C. ``out`` may be x.
    """
    parameters = whole("group_norm: groups", groups, 0), real("group_norm: eps", eps)
    return _group_norm(handle, out, parameters, x)


def rms_norm_back(
    dy: Input[T], x: Input[T], eps: float, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """The gradient of ``rms_norm`` without a weight, at x, given the gradient dy of its result.

    dy and x have one shape and float type. ``out`` may be either.
    """
    return _rms_norm_back(handle, out, (real("rms_norm_back: eps", eps),), dy, x)
