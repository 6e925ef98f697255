"""Operators that move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np

from .._core.descriptors import integers
from .._core.dtypes import QUANTIZED
from .._core.errors import Status, refusal, shown, wrong_type
from .._core.limits import new_array
from .._core.native import ffi, lib
from .._core.operator import Operator, Planned, Spec
from .._core.quantized import QuantizedArray
from .._core.runtime import Handle
from .._core.scalars import flag, integer, real, require_exact, rounded_off, whole
from .._core.types import ArrayLike, Input, Out, Shape, T

__all__ = [
    "acc", "concat", "cpy", "dup", "embedding", "get_rows", "pad", "rearrange", "repeat",
    "select_last_token_hidden", "upscale",
]  # fmt: skip

_UPSCALE_MODES = {
    ("nearest", False): lib.INFINIOP_UPSCALE_NEAREST,
    ("bilinear", False): lib.INFINIOP_UPSCALE_BILINEAR,
    ("bilinear", True): lib.INFINIOP_UPSCALE_BILINEAR_ALIGN_CORNERS,
}


def _plan_concat(a: Spec, b: Spec, _: Spec | None, axis: int) -> Planned:
    axis, shape = integer("concat: axis", axis), list(a.shape)
    if len(b.shape) == len(shape) and -len(shape) <= axis < len(shape):
        shape[axis] += b.shape[axis]
    return Spec(tuple(shape), a.dtype), [axis]


def _plan_pad(
    x: Spec, _: Spec | None, widths: Any, mode: str, value: float, sign: float, inexact: str | None
) -> Planned:
    if not isinstance(mode, str):
        raise wrong_type("pad: mode", mode, 'a name such as "constant"')
    if mode == "constant":
        require_exact(x.dtype, inexact)
    entries = None if type(widths) is int else [integers("pad: widths", entry) for entry in widths]
    if entries is None or any(len(entry) not in (1, 2) for entry in entries):
        expected = "a width or a (before, after) for each of the last axes"
        raise wrong_type("pad: widths", widths, expected)
    margins = [entry if len(entry) == 2 else (0, *entry) for entry in entries]
    # C lists the last axis first.
    pairs = [[integer("pad: widths", width) for width in pair] for pair in reversed(margins)]
    shape = list(x.shape)
    for axis, pair in zip(reversed(range(len(shape))), pairs, strict=False):
        shape[axis] += max(sum(pair), 0)
    pad = ffi.new("int[]", [width for pair in pairs for width in pair])
    arguments = pad, ffi.sizeof(pad), mode.encode("unicode_escape"), value
    return Spec(tuple(shape), x.dtype), arguments


def _plan_acc(a: Spec, b: Spec, _: Spec | None, offset: object, strides: object) -> Planned:
    if isinstance(offset, tuple):
        index = integers("acc: offset", offset)
        if len(index) != len(a.shape) or not all(
            0 <= i < max(n, 1) for i, n in zip(index, a.shape, strict=True)
        ):
            message = f"acc: offset is {index}, expected an index into {list(a.shape)}"
            raise refusal(Status.BAD_PARAM, message)
        offset = sum(i * math.prod(a.shape[axis + 1 :]) for axis, i in enumerate(index))
    steps = None if strides is None else integers("acc: strides", strides)
    if steps is not None and len(steps) != len(b.shape):
        message = f"acc: strides is {list(steps)}, expected one for each axis of b"
        raise refusal(Status.BAD_PARAM, message)
    return a, [steps, integer("acc: offset", offset, 64) % 2**64]


def _plan_upscale(x: Spec, _: Spec | None, shape: Shape, mode: str, align_corners: bool) -> Planned:
    if not isinstance(mode, str) or (mode, align_corners) not in _UPSCALE_MODES:
        found = f"mode is {shown(mode)}{' with align_corners' if align_corners else ''}"
        raise refusal(Status.BAD_PARAM, f'upscale: {found}, expected "nearest" or "bilinear"')
    last = integers("upscale: shape", shape)
    first = x.shape[: max(len(x.shape) - len(last), 0)]
    return Spec(first + last, x.dtype), [_UPSCALE_MODES[mode, align_corners]]


def _plan_repeat(x: Spec, _: Spec | None, shape: Shape) -> Planned:
    return Spec(integers("repeat: shape", shape), x.dtype), ()


def _plan_get_rows(table: Spec, ids: Spec, _: Spec | None) -> Planned:
    dtype = "float32" if table.dtype in ("float16", "bfloat16", *QUANTIZED) else table.dtype
    return Spec(ids.shape + table.shape[-1:], dtype), ()


def _plan_last_token(hidden: Spec, offsets: Spec, _: Spec | None) -> Planned:
    batch, rows = (1,) * len(hidden.shape[:-2]), max(sum(offsets.shape[:1]) - 1, 0)
    return Spec((*batch, rows, *hidden.shape[-1:]), hidden.dtype), ()


def _plan_embedding(ids: Spec, weight: Spec, _: Spec | None) -> Planned:
    dtype = "float32" if weight.dtype in QUANTIZED else weight.dtype
    return Spec(ids.shape + weight.shape[-1:], dtype), ()


_rearrange = Operator("rearrange", "Rearrange", "dst src", workspace=False).run
_embedding = Operator(
    "embedding", "Embedding", "out ids weight", _plan_embedding, workspace=False
).run
_last_token = Operator(
    "select_last_token_hidden",
    "SelectLastTokenHidden",
    "out hidden offsets",
    _plan_last_token,
    workspace=False,
).run
_dup = Operator("dup", "Dup", "y x").run
_cpy = Operator("cpy", "Cpy", "dst src", lambda _, dst: (dst, ())).run
_repeat = Operator("repeat", "Repeat", "y x", _plan_repeat).run
_concat = Operator("concat", "Concat", "y a b", _plan_concat).run
_pad = Operator("pad", "Pad", "y x", _plan_pad).run
_acc = Operator("acc", "Acc", "y a b", _plan_acc).run
_upscale = Operator("upscale", "Upscale", "y x", _plan_upscale).run
_get_rows = Operator("get_rows", "GetRows", "y table ids", _plan_get_rows).run


def dup(x: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """A dense copy of x, which may be a QuantizedArray. ``out`` has x's shape and dtype."""
    return _dup(handle, _copy_target("dup: y", x, out), (), x)


def rearrange(x: Input[T], *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """``dup``, under InfiniCore's name."""
    return _rearrange(handle, _copy_target("rearrange: dst", x, out), (), x)


def _copy_target(name: str, x: object, out: Out[T]) -> Out[T]:
    if out is None and isinstance(x, QuantizedArray):
        return cast(T, QuantizedArray(new_array(name, x.data.shape, np.uint8), x.dtype))
    return out


def cpy(
    src: ArrayLike | QuantizedArray,
    dst: Out[T] = None,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """Copies src to dst in row-major order, converting to dst's dtype and shape, and returns dst.

    Both have as many elements, and either may be a QuantizedArray. ``out`` is another name for dst.
    """
    if (dst is None) == (out is None):
        raise wrong_type("cpy: dst", dst, "an array to write to, as either dst or out")
    return _cpy(handle, out if dst is None else dst, (), src)


def repeat(x: Input[T], shape: Shape, *, out: Out[T] = None, handle: Handle | None = None) -> T:
    """x tiled to ``shape``. With the last axes aligned, each length of x divides the result's."""
    return _repeat(handle, out, (whole("repeat: shape", shape),), x)


def concat(
    a: Input[T], b: Input[T], axis: int = 0, *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """a, then b, along an axis. They have one dtype, and equal lengths along the other axes."""
    return _concat(handle, out, (whole("concat: axis", axis, 0),), a, b)


def pad(
    x: Input[T],
    widths: Sequence[Shape],
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0.0,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """x with margins.

    ``widths`` has an entry for each of the last axes, in their order: (before, after), or one width
    to append as ggml does. The modes are torch's, and "constant" fills with ``value``. For an
    integer x, that is a number which both x's dtype and a double hold.
    """
    margins, fill = whole("pad: widths", widths, 2), real("pad: value", value)
    inexact = None if fill is value else rounded_off("pad: value", value)
    # The sign keeps -0.0 apart from 0.0 in the cache.
    return _pad(handle, out, (margins, mode, fill, math.copysign(1, fill), inexact), x)


def acc(
    a: Input[T],
    b: Input[T],
    offset: Shape = 0,
    strides: Shape | None = None,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """a, with b added into a window of it. ``out`` may be a.

    The window starts at ``offset``: an index into a, or a count of its elements in row-major order.
    ``strides`` counts those too, and by default lays b along a's last axes.
    """
    steps = None if strides is None else whole("acc: strides", strides)
    return _acc(handle, out, (whole("acc: offset", offset), steps), a, b)


def upscale(
    x: Input[T],
    shape: Shape,
    mode: Literal["nearest", "bilinear"] = "nearest",
    align_corners: bool = False,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """x resampled so that its last axes have ``shape``, which may be larger or smaller.

    "nearest" follows ggml; for some sizes torch picks the neighbouring pixel. "bilinear" takes
    floats, changes at most the last two axes, and has torch's ``align_corners``.
    """
    align_corners = flag("upscale: align_corners", align_corners)
    return _upscale(handle, out, (whole("upscale: shape", shape), mode, align_corners), x)


def get_rows(
    table: Input[T] | QuantizedArray,
    ids: Input[T],
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """The rows of table [V, D] that ids [...] names, as [..., D]. Each id is in [0, V).

    The table may have batch axes in front, with which ids then starts too. A 16-bit float or
    quantized table gives float32, as in ggml, unless ``out`` has another float type.
    """
    return _get_rows(handle, out, (), table, ids)


def embedding(
    ids: Input[T],
    weight: Input[T] | QuantizedArray,
    *,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """The rows of weight [V, D] that ids [...] names, as [..., D]. Each id is in [0, V).

    The result has the weight's dtype, or float32 if that is quantized.
    """
    return _embedding(handle, out, (), ids, weight)


def select_last_token_hidden(
    hidden: Input[T], offsets: Input[T], *, out: Out[T] = None, handle: Handle | None = None
) -> T:
    """The last token of each of R packed sequences: rows offsets[1:] - 1 of a float array.

    ``hidden`` is [V, D], which gives [R, D], or [B, S, D], which counts as B * S rows and gives
    [1, R, D].
    """
    return _last_token(handle, out, (), hidden, offsets)
