"""Operators that move elements."""

import math
from typing import Any

import numpy as np

from .._core.descriptors import integers
from .._core.dtypes import QUANTIZED
from .._core.errors import Status, refusal, shown, wrong_type
from .._core.native import ffi, lib
from .._core.operator import Operator, Planned, Spec
from .._core.quantized import QuantizedArray
from .._core.runtime import Handle
from .._core.scalars import flag, integer, real, whole

_UPSCALE_MODES = {
    ("nearest", False): lib.INFINIOP_UPSCALE_NEAREST,
    ("bilinear", False): lib.INFINIOP_UPSCALE_BILINEAR,
    ("bilinear", True): lib.INFINIOP_UPSCALE_BILINEAR_ALIGN_CORNERS,
}


def _plan_concat(a: Spec, b: Spec, _: Spec | None, axis: Any) -> Planned:
    axis, shape = integer("concat: axis", axis), list(a.shape)
    if -len(shape) <= axis < len(shape) == len(b.shape):
        shape[axis] += b.shape[axis]
    return Spec(tuple(shape), a.dtype), [axis]


def _plan_pad(x: Spec, _: Spec | None, widths: Any, mode: Any, value: Any, sign: float) -> Planned:
    if not isinstance(mode, str):
        raise wrong_type("pad: mode", mode, 'a name such as "constant"')
    entries = None if type(widths) is int else [integers("pad: widths", entry) for entry in widths]
    if entries is None or any(len(entry) not in (1, 2) for entry in entries):
        raise wrong_type(
            "pad: widths", widths, "a width or a (before, after) for each of the last axes"
        )
    pairs = [[integer("pad: widths", n) for n in (0, *entry)[-2:]] for entry in reversed(entries)]
    shape = list(x.shape)
    for axis, pair in zip(reversed(range(len(shape))), pairs, strict=False):
        shape[axis] += max(sum(pair), 0)
    pad = ffi.new("int[]", [width for pair in pairs for width in pair])
    arguments = pad, ffi.sizeof(pad), mode.encode("unicode_escape"), value
    return Spec(tuple(shape), x.dtype), arguments


def _plan_acc(a: Spec, b: Spec, _: Spec | None, offset: Any, strides: Any) -> Planned:
    if isinstance(offset, tuple):
        index = integers("acc: offset", offset)
        if len(index) != len(a.shape) or not all(
            0 <= i < max(n, 1) for i, n in zip(index, a.shape, strict=True)
        ):
            raise refusal(
                Status.BAD_PARAM, f"acc: offset is {index}, expected an index into {list(a.shape)}"
            )
        offset = sum(i * math.prod(a.shape[axis + 1 :]) for axis, i in enumerate(index))
    if strides is not None and len(strides := integers("acc: strides", strides)) != len(b.shape):
        raise refusal(
            Status.BAD_PARAM, f"acc: strides is {list(strides)}, expected one for each axis of b"
        )
    return a, [strides, integer("acc: offset", offset, 64) % 2**64]


def _plan_upscale(x: Spec, _: Spec | None, shape: Any, mode: Any, align_corners: Any) -> Planned:
    if not isinstance(mode, str) or (mode, align_corners) not in _UPSCALE_MODES:
        found = f"mode is {shown(mode)}{' with align_corners' if align_corners else ''}"
        raise refusal(Status.BAD_PARAM, f'upscale: {found}, expected "nearest" or "bilinear"')
    last = integers("upscale: shape", shape)
    first = x.shape[: max(len(x.shape) - len(last), 0)]
    return Spec(first + last, x.dtype), [_UPSCALE_MODES[mode, align_corners]]


def _plan_get_rows(table: Spec, ids: Spec, _: Spec | None) -> Planned:
    dtype = "float32" if table.dtype in ("float16", "bfloat16", *QUANTIZED) else table.dtype
    return Spec(ids.shape + table.shape[-1:], dtype), ()


def _plan_embedding(ids: Spec, weight: Spec, _: Spec | None) -> Planned:
    dtype = "float32" if weight.dtype in QUANTIZED else weight.dtype
    return Spec(ids.shape + weight.shape[-1:], dtype), ()


_rearrange = Operator("rearrange", "Rearrange", "dst src", workspace=False).run
_embedding = Operator(
    "embedding", "Embedding", "out ids weight", _plan_embedding, workspace=False
).run
_dup = Operator("dup", "Dup", "y x").run
_cpy = Operator("cpy", "Cpy", "dst src", lambda _, dst: (dst, ())).run
_repeat = Operator(
    "repeat",
    "Repeat",
    "y x",
    lambda x, _, shape: (Spec(integers("repeat: shape", shape), x.dtype), ()),
).run
_concat = Operator("concat", "Concat", "y a b", _plan_concat).run
_pad = Operator("pad", "Pad", "y x", _plan_pad).run
_acc = Operator("acc", "Acc", "y a b", _plan_acc).run
_upscale = Operator("upscale", "Upscale", "y x", _plan_upscale).run
_get_rows = Operator("get_rows", "GetRows", "y table ids", _plan_get_rows).run


def dup(x: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """A dense copy."""
    return _dup(handle, _copy_target(x, out), (), x)


def rearrange(x: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """`dup`, under InfiniCore's name."""
    return _rearrange(handle, _copy_target(x, out), (), x)


def _copy_target(x: Any, out: Any) -> Any:
    if out is None and isinstance(x, QuantizedArray):
        return QuantizedArray(np.empty(x.data.shape, np.uint8), x.dtype)
    return out


def cpy(src: Any, dst: Any = None, *, out: Any = None, handle: Handle | None = None) -> Any:
    """Copies to `dst` in row-major order, converting to its dtype and shape, and returns it.

    `out` is another name for `dst`.
    """
    if (dst is None) == (out is None):
        raise wrong_type("cpy: dst", dst, "an array to write to, as either dst or out")
    return _cpy(handle, out if dst is None else dst, (), src)


def repeat(x: Any, shape: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """x tiled to `shape`."""
    return _repeat(handle, out, (whole("repeat: shape", shape),), x)


def concat(a: Any, b: Any, axis: int = 0, *, out: Any = None, handle: Handle | None = None) -> Any:
    """a, then b, along an axis."""
    return _concat(handle, out, (whole("concat: axis", axis, 0),), a, b)


def pad(
    x: Any,
    widths: Any,
    mode: str = "constant",
    value: float = 0.0,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """x with margins.

    `widths` has an entry for each of the last axes, in their order: (before, after), or one number
    to append as ggml does. `mode` is "constant", "reflect", "replicate" or "circular", as in torch.
    """
    widths, value = whole("pad: widths", widths, 2), real("pad: value", value)
    # The sign keeps -0.0 apart from 0.0 in the cache.
    return _pad(handle, out, (widths, mode, value, math.copysign(1, value)), x)


def acc(
    a: Any,
    b: Any,
    offset: Any = 0,
    strides: Any = None,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """a, with b added into a window of it.

    The window starts at `offset`: an index into a, or a count of its elements in row-major order.
    `strides` counts those too, and by default lays b along a's last axes.
    """
    steps = None if strides is None else whole("acc: strides", strides)
    return _acc(handle, out, (whole("acc: offset", offset), steps), a, b)


def upscale(
    x: Any,
    shape: Any,
    mode: str = "nearest",
    align_corners: bool = False,
    *,
    out: Any = None,
    handle: Handle | None = None,
) -> Any:
    """x resampled so that its last axes have `shape`. "bilinear" changes at most the last two."""
    align_corners = flag("upscale: align_corners", align_corners)
    return _upscale(handle, out, (whole("upscale: shape", shape), mode, align_corners), x)


def get_rows(table: Any, ids: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """The rows of table [..., V, D] that `ids` names. Narrow types give float32, as in ggml."""
    return _get_rows(handle, out, (), table, ids)


def embedding(ids: Any, weight: Any, *, out: Any = None, handle: Handle | None = None) -> Any:
    """The rows of weight [V, D] that `ids` names, in its dtype; float32 if it is quantised."""
    return _embedding(handle, out, (), ids, weight)
