"""Resampling."""

import itertools

import numpy as np

from cases.support import declare, ggml_cuda
from cases.support.calls import Call, Source, assert_same
from cases.support.data import normal, small_matrix, torch_images
from cases.support.notation import ALL, DTYPE, HUGE_LAYOUTS, PARAM, SHAPE, M
from reference.dtypes import ANY_DTYPE, EPSILON, F64, FLOATS, INTEGERS, wide


def nearest(x, shape):
    for axis, (n, m) in enumerate(zip(x.shape, shape, strict=True)):
        sources = np.arange(m, dtype=np.float32) / (np.float32(m) / np.float32(n))
        x = x.take(sources.astype(int), axis, mode="clip")
    return x


def bilinear(x, shape, align_corners):
    for axis in range(-min(x.ndim, 2), 0):
        n, m, i = x.shape[axis], shape[axis], np.arange(shape[axis])
        at = i * (n - 1) / max(m - 1, 1) if align_corners else (i + 0.5) * n / m - 0.5
        fraction, whole = np.modf(np.clip(at, 0, n - 1))
        fraction = fraction.reshape([-1] + [1] * (-1 - axis))
        low, high = (x.take(whole.astype(int) + k, axis, mode="clip") for k in (0, 1))
        x = low * (1 - fraction) + high * fraction
    return x


def upscale_call(x, shape, mode):
    name = "bilinear" if mode else "nearest"
    keywords = {"shape": shape, "mode": name, "align_corners": mode == 2}
    if not mode:
        return Call([x], nearest(x, shape), x.dtype, (mode,), keywords)
    # A position is an F64, so its fraction is only as good as that many ulps.
    ulps = 4 + (4 * max(x.shape[-2:], default=0) if x.dtype == F64 else 0)
    expected, absolute = bilinear(wide(x), shape, mode == 2), np.abs(wide(x)).max()
    return Call([x], expected, x.dtype, (mode,), keywords, 1, ulps * EPSILON * absolute)


@declare.case("upscale", "Upscale", {"y": M, "x": "F32 [2,3]", "mode": 0}, examples=150)
def upscale(source):
    mode, shape = source.integer(0, 2), source.shape(empty=False)
    before = list(shape)
    for axis in range(-min(len(shape), 2 if mode else 4), 0):
        n = shape[axis]
        before[axis] = source.choice([-(-n // 2), n, source.integer(1, n + 3)])
    x = source.array(before, source.dtype(FLOATS if mode else ANY_DTYPE), edges=not mode)
    return upscale_call(x, shape, mode)


declare.rules(
    ("upscale", "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    ("upscale", "mode", 2, 3, PARAM, "mode is 3, expected an infiniopUpscaleMode_t"),
    ("upscale", "mode", 0, 2**32 - 1, PARAM, "mode is -1"),
    ("upscale", "mode", 0, 1, DTYPE, "x has dtype U8, expected", {ALL: "U8"}),
    ("upscale", "y", "[0,6]", "[1,4,6]", SHAPE, "y has shape [1, 4, 6], expected rank 2"),
    ("upscale", "x", "[1,1]", "[0,1]", SHAPE, "x has shape [0, 1], expected one that is not empty"),
    ("upscale", "mode", 0, 1, SHAPE, "only the last two axes", {"y": "[2,4,6]", "x": "[1,4,6]"}),
    ("upscale", "y", "[2**24,6]", "[2**24+1,6]", SHAPE, "expected at most 16777216 on an axis that changes"),
    ("upscale", "x", "[2,2**24]", "[2,2**24+1]", SHAPE, "expected at most 16777216"),
    ("upscale", ALL, "F16 [2,2**50]", "F16 [2,2**54]", SHAPE, "these shapes need a workspace of more than", {"mode": 1}),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.only_f32("upscale"),
    ggml_cuda.four_axes("upscale"),
    ggml_cuda.no_negative_stride("upscale"),
)  # fmt: skip

declare.huge("upscale", *({ALL: layout} for layout in HUGE_LAYOUTS[:3]))
declare.huge("upscale", {ALL: "F16 [2,2**50]", "mode": 1}, {"y": "[2**24,2**24]", "mode": 1})
declare.non_temporal("nearest", lambda op, x, out: op.upscale(x[:, :400], x.shape, out=out))
declare.non_temporal(
    "bilinear", lambda op, x, out: op.upscale(x[:, :400], x.shape, "bilinear", out=out)
)


@declare.replayed()
def whole_factors():
    for length in (1, 7, 16, 95):
        for dtype, factor in itertools.product(INTEGERS[:4], (2, 4)):
            x = Source.seeded(length).values((length,), dtype)
            yield "upscale", upscale_call(x, (factor * length,), 0)
        for dtype in FLOATS:
            yield "upscale", upscale_call(normal(3, length, dtype=dtype), (5, 2 * length - 1), 2)


@declare.check()
def nearest_divides_by_the_factor_as_ggml_does(op):
    assert op.upscale(np.arange(2), 82)[40:42].tolist() == [0, 1]


@declare.check()
def one_length_is_that_of_the_last_axis(op):
    assert_same(op.upscale(small_matrix(), 12), small_matrix().repeat(2, 1))


declare.python_refuses(
    (lambda op: op.upscale(small_matrix(), 3, "cubic"), ValueError, PARAM, "mode is 'cubic'")
)


@declare.beside_torch()
def interpolate(op, torch):
    x, f = torch_images(torch), torch.nn.functional
    yield op.upscale(x, (10, 27)), f.interpolate(x, (10, 27))
    for corners in (False, True):
        expected = f.interpolate(x[1:], (13, 4), mode="bilinear", align_corners=corners)
        yield op.upscale(x[1:], (13, 4), "bilinear", corners), expected


@declare.benchmark()
def upscale_rows(b):
    rows = b.shape[0]
    small = b.source[0].reshape(-1, 1, rows, 32, 32)[0]
    for code, mode in enumerate(("nearest", "bilinear")):
        kernel = getattr(b.torch._C._nn, f"upsample_{mode}2d")
        options = (False,) * code  # align_corners
        yield b.row(
            f"upscale, {mode}", b.out(1, rows, 64, 64), (small,),
            b.bound(b.op.upscale, (64, 64), mode), b.node("interpolate", 64, 64, rows, 1, code),
            b.bound(kernel, (64, 64), *options), memory_bound=mode == "nearest",
        )  # fmt: skip
