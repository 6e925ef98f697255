"""The norms."""

import itertools
from dataclasses import replace
from math import inf, nan

import ml_dtypes
import numpy as np

from cases.copy import aligned_shape
from cases.support import declare, ggml_cuda
from cases.support.calls import SUM_ULPS, Call, Source
from cases.support.data import gradient, normal, torch_images
from cases.support.notation import ALL, DTYPE, PARAM, SHAPE, STRIDES, M
from reference.dtypes import EPSILON, F32, F64, FLOATS, NARROW, computed_in, wide, wider


def _mean(x):
    return x.sum(-1, keepdims=True) / x.shape[-1]


def rms_norm(x, eps):
    return x / np.sqrt(_mean(x * x) + eps)


def standardized(x, eps):
    centred = x - _mean(x)
    return rms_norm(centred - _mean(centred), eps)


def l2_norm(x, eps):
    return x / np.maximum(np.sqrt((x * x).sum(-1, keepdims=True)), eps)


def standardized_groups(x, groups, eps):
    if not x.size:
        return x
    channels, height, width = aligned_shape(x.shape, 3)[-3:]
    samples = x.reshape(-1, channels * height * width)
    size = -(-channels // groups) * height * width
    parts = [standardized(samples[:, i : i + size], eps) for i in range(0, samples.shape[1], size)]
    return np.concatenate(parts, 1).reshape(x.shape)


def rms_norm_gradient(dy, x, eps):
    """The gradient, and the size of the terms that cancel in it."""
    square = _mean(x * x) + eps
    size = np.abs(dy) + np.abs(x) * _mean(np.abs(x * dy)) / square
    return (dy - x * _mean(x * dy) / square) / np.sqrt(square), size / np.sqrt(square)


FORMULAS = {"norm": standardized, "rms_norm": rms_norm, "l2_norm": l2_norm}
ROW_NORMS = list(FORMULAS)
NORMS = [*ROW_NORMS, "group_norm", "rms_norm_back"]
EPS = 1e-5


def draw_eps(source):
    return source.choice([2.0**-17, 0.0, 4.0])


def draw_weight(source, x):
    if not source.integer(0, 1):
        return None
    dtype = F64 if x.dtype == F64 else source.choice(NARROW)
    return source.array(x.shape[-1:], dtype, edges=False)


def norm_call(name, x, eps, weight=None):
    expected = FORMULAS[name](x.astype(np.longdouble), eps)
    if weight is not None:
        expected = expected * wide(weight)
    inputs, named = ([x, weight], ("weight",)) if name == "rms_norm" else ([x], ())
    absolute = 4 * EPSILON if name == "norm" else 0
    return Call(inputs, wide(expected), x.dtype, (eps,), {"eps": eps}, 8, absolute, (0,), named)


@declare.case("norm", "Norm", {"y": M, "x": M, "eps": EPS}, kind="norm")
@declare.case("rms_norm", "RMSNorm", {"y": M, "x": M, "w": None, "eps": EPS}, kind="rms_norm")
@declare.case("l2_norm", "L2Norm", {"y": M, "x": M, "eps": EPS}, kind="l2_norm")
def norm(source, kind):
    x = source.array(source.shape(1), source.dtype(), edges=False)
    weight = draw_weight(source, x) if kind == "rms_norm" else None
    return norm_call(kind, x, draw_eps(source), weight)


@declare.case("group_norm", "GroupNorm", {"y": M, "x": M, "groups": 2, "eps": EPS})
def group_norm(source):
    x = source.array(source.shape(1), source.dtype(), edges=False)
    groups, eps = source.choice([2, 1, 3, 32, 2**31 - 1]), draw_eps(source)
    expected = wide(standardized_groups(x.astype(np.longdouble), groups, eps))
    keywords = {"groups": groups, "eps": eps}
    return Call([x], expected, x.dtype, (groups, eps), keywords, 8, 4 * EPSILON, (0,))


def rms_norm_back_call(dy, x, eps):
    expected, size = rms_norm_gradient(dy.astype(np.longdouble), x.astype(np.longdouble), eps)
    absolute = wide(8 * EPSILON * size)
    return Call([dy, x], wide(expected), x.dtype, (eps,), {"eps": eps}, 1, absolute, (0, 1))


@declare.case("rms_norm_back", "RMSNormBack", {"dx": M, "dy": M, "x": M, "eps": EPS})
def rms_norm_back(source):
    shape, dtype = source.shape(1), source.dtype()
    dy, x = (source.array(shape, dtype, edges=False) for _ in range(2))
    return rms_norm_back_call(dy, x, draw_eps(source))


@declare.case(
    "add_rms_norm",
    "AddRMSNorm",
    {"y": M, "residual_out": M, "a": M, "b": M, "w": None, "eps": EPS},
    examples=40,
)
def add_rms_norm(source):
    shape, dtype = source.shape(1), source.dtype()
    a, b = (source.array(shape, dtype, edges=False) for _ in range(2))
    weight, real = draw_weight(source, a), computed_in(dtype)
    total = (a.astype(real) + b.astype(real)).astype(dtype)
    call = norm_call("rms_norm", total, draw_eps(source), weight)
    residual = Call([], total, dtype, in_place=(0, 1))
    return replace(call, inputs=[a, b, weight], in_place=(0, 1), others=(residual,))


def layer_norm_call(x, eps, weight, bias, statistics):
    xhat = norm_call("norm", x, eps)
    gain, shift = 1 if weight is None else wide(weight), 0 if bias is None else wide(bias)
    # xhat's error, and the roundings of its product here and in the kernel.
    absolute = np.abs(gain) * ((xhat.ulps + 1) * EPSILON * np.abs(xhat.expected) + xhat.absolute)
    std = Call([], wide(np.sqrt(wider(x).var(-1) + eps)), x.dtype, ulps=SUM_ULPS)
    return replace(
        xhat,
        inputs=[x, weight, bias],
        expected=xhat.expected * gain + shift,
        keywords={"eps": eps, "statistics": statistics},
        ulps=1,
        absolute=absolute,
        named=("weight", "bias"),
        others=(xhat, std) if statistics else (None, None),
    )


@declare.case(
    "layer_norm",
    "LayerNorm",
    {"y": M, "xhat": None, "std": None, "x": M, "w": None, "bias": None, "eps": EPS},
)
def layer_norm(source):
    *batch, width = source.shape(1)
    x = source.array((*batch, max(width, 1)), source.dtype(), edges=False)
    weight, bias = draw_weight(source, x), draw_weight(source, x)
    return layer_norm_call(x, draw_eps(source), weight, bias, source.integer(0, 2) > 0)


declare.rules(
    ([*NORMS, "add_rms_norm", "layer_norm"], ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    ([*ROW_NORMS, "group_norm", "add_rms_norm", "layer_norm"], "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    ([*ROW_NORMS, "group_norm", "add_rms_norm", "layer_norm"], "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    ("rms_norm_back", "dx", "F32", "F16", DTYPE, "dx has dtype F16, expected F32"),
    ("rms_norm_back", "dx", "[4,6]", "[6]", SHAPE, "dx has shape [6], expected [4, 6]"),
    ("rms_norm_back", "dx dy", "F32", "F16", DTYPE, "as for"),
    ("rms_norm_back", "dx dy", "[4,6]", "[1,6]", SHAPE, "since"),
    (NORMS, ALL, "[1]", "[]", SHAPE, "x has shape [], expected rank 1 to 8"),
    ([*NORMS, "add_rms_norm", "layer_norm"], "eps", 0, -1e-45, PARAM, "expected a finite value of 0 or more"),
    (NORMS, "eps", 3e38, inf, PARAM, "eps is inf"),
    (NORMS, "eps", 1, nan, PARAM, "eps is nan"),
    (["rms_norm", "add_rms_norm", "layer_norm"], "w", "BF16 [6]", "F64 [6]", DTYPE, "w has dtype F64, expected"),
    ("rms_norm", "w", "F64 [6]", "F32 [6]", DTYPE, "w has dtype F32, expected F64 as for x", {ALL: "F64"}),
    (["rms_norm", "add_rms_norm", "layer_norm"], "w", "F32 [6]", "F32 [3]", SHAPE, "w has shape [3], expected [6]"),
    ("group_norm", "groups", 1, 0, PARAM, "groups is 0, expected 1 or more"),
    (["add_rms_norm", "layer_norm"], ALL, "[1]", "[]", SHAPE, "has shape [], expected rank 1 to 8"),
    (["add_rms_norm", "layer_norm"], "eps", 3e38, nan, PARAM, "eps is nan"),
    (["add_rms_norm", "layer_norm"], "w", "F64 [6]", "F32 [6]", DTYPE, "w has dtype F32, expected F64", {ALL: "F64"}),
    ("add_rms_norm", "b", "F32", "F16", DTYPE, "b has dtype F16, expected F32 as for a"),
    ("add_rms_norm", "b", "[4,6]", "[6]", SHAPE, "b has shape [6], expected [4, 6]"),
    ("add_rms_norm", "residual_out", "F32", "F16", DTYPE, "residual_out has dtype F16, expected F32"),
    ("add_rms_norm", "residual_out", "[4,6]", "[6]", SHAPE, "residual_out has shape [6], expected [4, 6]"),
    ("layer_norm", ALL, "[0,1]", "[4,0]", SHAPE, "x has shape [4, 0], expected a last axis that is not empty"),
    ("layer_norm", "xhat", M, "F16 [4,6]", DTYPE, "xhat has dtype F16, expected F32"),
    ("layer_norm", "xhat", M, "F32 [6]", SHAPE, "xhat has shape [6], expected [4, 6]"),
    ("layer_norm", "std", "F32 [4]", "F16 [4]", DTYPE, "std has dtype F16, expected F32"),
    ("layer_norm", "std", "F32 [4]", "F32 [4,1]", SHAPE, "std has shape [4, 1], expected [4]"),
    ("layer_norm", "std", "F32 [4] /[2]", "F32 [4] /[0]", STRIDES, "an output must not overlap itself"),
    ("layer_norm", "bias", "F16 [6]", "F64 [6]", DTYPE, "bias has dtype F64, expected"),
    ("layer_norm", "bias", "F32 [6]", "F32 [1]", SHAPE, "bias has shape [1], expected [6]"),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.contiguous("group_norm", "x"),
    ggml_cuda.only_f32(NORMS),
    ggml_cuda.dense_rows(ROW_NORMS, "x"),
    ggml_cuda.contiguous("rms_norm_back", "dy"),
    ("rms_norm", "w", "F32 [6]", "F16 [6]", DTYPE, "w has dtype F16"),
    ggml_cuda.four_axes("norm"),
    ggml_cuda.no_negative_stride("norm"),
)  # fmt: skip

declare.huge([*NORMS, "add_rms_norm"])
declare.huge("layer_norm", {ALL: "[2**25,2**25]/[1,2**25]"})
declare.non_temporal("norm", lambda op, x, out: op.norm(x, 0.5, out=out))
declare.non_temporal(
    "group_norm", lambda op, x, out: op.group_norm(x[:, None], len(x), 0.5, out=out[:, None])
)
declare.non_temporal("rms_norm_back", lambda op, x, out: op.rms_norm_back(x, x, 0.5, out=out))


def hard_rows(dtype, width):
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(width)
    noise = rng.uniform(-1, 1, width)
    most, least, eps = float(info.max), float(info.smallest_subnormal), float(info.eps)
    scales = 2.0 ** np.linspace(info.minexp, info.maxexp - 1, 41).round()
    rows = [noise * scale for scale in (*scales, most, least * 8, 0)]
    for mean in (1, -1000.1, most / 2, float(info.tiny) * 3, least, *scales[::4] * 1.1):
        rows += [mean * (1 + spread * noise) for spread in (0, eps, 64 * eps, 0.1)]
    rows.append(np.where(noise > 0.9, -most, most))
    for odd in (most, np.inf, -np.inf, np.nan):
        rows.append(np.where(np.arange(width) == width // 2, odd, noise))
    return np.array(rows).astype(dtype)


@declare.special(name=[*ROW_NORMS, "rms_norm_back"], dtype=FLOATS)
def huge_tiny_constant_and_offset_rows(name, dtype):
    for width in (1, 37, 1000):
        x = hard_rows(dtype, width)
        dy = Source.seeded(1).values(x.shape, dtype, edges=False)
        for eps in (0.0, 2.0**-149, 2.0**-17, 2.0**127):
            yield (
                name,
                norm_call(name, x, eps) if name in FORMULAS else rms_norm_back_call(dy, x, eps),
            )


@declare.replayed(dtype=FLOATS)
def with_a_weight_and_either_statistic(dtype):
    for width in (1, 7, 16, 95):
        x, weight, bias = normal(5, width, dtype=dtype), *normal(2, width, dtype=dtype)
        yield "rms_norm", norm_call("rms_norm", x, 0.25, weight)
        call = layer_norm_call(x, 2.0**-17, weight, bias, True)
        for others in itertools.product(*((None, result) for result in call.others)):
            yield "layer_norm", replace(call, others=others)


@declare.special(scale=[1e-30, 1e30])
def layer_norm_of_values_whose_squares_leave_the_range(scale):
    x = normal(3, 70, scale=scale) + F32.type(100 * scale)
    yield "layer_norm", layer_norm_call(x, 0.0, normal(70), None, True)


@declare.special(dtype=FLOATS, seed=[0, 1])
def add_rms_norm_of_long_rows(dtype, seed):
    yield "add_rms_norm", add_rms_norm(Source.seeded(seed, (3, 1100), dtype))


@declare.check()
def a_long_sum_of_squares_does_not_drift(op):
    x = np.full(2**21 + 3, 0.1, F32)
    Call([], np.ones(5), F32, ulps=SUM_ULPS).check(op.rms_norm(x, 0)[:5])


@declare.beside_torch()
def norms(op, torch):
    x, w, f = torch_images(torch), torch.randn(9), torch.nn.functional
    yield op.norm(x, 0.1), f.layer_norm(x, [9], eps=0.1)
    yield op.rms_norm(x, 0.1, w), f.rms_norm(x, [9], w, 0.1)
    yield op.l2_norm(x, 3), f.normalize(x, dim=-1, eps=3)
    yield op.group_norm(x, 3, 0.1), f.group_norm(x, 3, eps=0.1)
    x, dy = torch.randn(2, 6, 35)
    yield op.rms_norm_back(dy, x, 0.1), gradient(lambda v: f.rms_norm(v, [35], eps=0.1), x, dy)


@declare.benchmark()
def norm_rows(b):
    (x, dy), out, width, op, torch = b.source, b.out(), b.shape[1], b.op, b.torch

    def numpy_rms_norm(x, out):
        return np.multiply(x, 1 / np.sqrt(np.vecdot(x, x)[:, None] / width + EPS), out=out)

    def torch_rms_norm(x, out):
        return torch.rms_norm(x, (width,), eps=EPS)

    def with_eps(name):
        return b.bound(getattr(op, name), EPS), b.node(name, EPS)

    yield b.row(
        "norm", out, (x,), *with_eps("norm"), lambda x, out: torch.layer_norm(x, (width,), eps=EPS),
        lambda x, out: numpy_rms_norm(np.subtract(x, x.mean(-1, keepdims=True), out=out), out),
    )  # fmt: skip
    yield b.row("rms_norm", out, (x, None), *with_eps("rms_norm"), torch_rms_norm, numpy_rms_norm)
    yield b.row(
        "l2_norm", out, (x,), *with_eps("l2_norm"),
        lambda x, out: torch.nn.functional.normalize(x, eps=EPS, out=out),
        lambda x, out: np.divide(x, np.sqrt(np.vecdot(x, x)[:, None]).clip(EPS), out=out),
    )  # fmt: skip
    images = x.reshape(-1, 64, 8, 8) if len(x) == 1 else x.reshape(-1, 512, 64, 64)
    yield b.row(
        "group_norm", b.out(*images.shape), (images,), b.bound(op.group_norm, 32, EPS),
        b.node("group_norm", 32, EPS), lambda x, out: torch.group_norm(x, 32, eps=EPS),
    )  # fmt: skip
    yield b.row("rms_norm_back", out, (dy, x), *with_eps("rms_norm_back"), None)
    for name, (x, _) in b.halves.items():
        out, ours = b.out(dtype=x.dtype), b.bound(op.rms_norm, EPS)
        yield b.row(f"rms_norm, {name}", out, (x, None), ours, None, torch_rms_norm)


@declare.decoder_benchmark()
def fused_norm_rows(b):
    width, op, torch = b.shape[1], b.op, b.torch
    (x, y), (w, bias) = b.values(2, *b.shape), b.values(2, width)
    out, total = b.empty(*b.shape), b.empty(*b.shape)

    def ggml_add_rms_norm(graph, x, y, w):
        added = b.placed(graph.call("add", x, y), total)
        return graph.call("mul", b.placed(graph.call("rms_norm", added, EPS), out), w)

    yield b.row(
        f"add_rms_norm {list(b.shape)}", out, (x, y, w),
        lambda x, y, w, out, handle: op.add_rms_norm(x, y, EPS, w, out=(out, total), handle=handle),
        ggml_add_rms_norm, lambda x, y, w, out: torch.rms_norm(x + y, (width,), w, EPS),
        one_node=False,
    )  # fmt: skip

    def ggml_layer_norm(graph, x, w, bias):
        scaled = graph.call("mul", b.placed(graph.call("norm", x, EPS), out), w)
        return graph.call("add", b.placed(scaled, out), bias)

    yield b.row(
        f"layer_norm {list(b.shape)}", out, (x, w, bias),
        lambda x, w, bias, **options: op.layer_norm(x, EPS, w, bias, **options), ggml_layer_norm,
        lambda x, w, bias, out: torch.layer_norm(x, (width,), w, bias, EPS), one_node=False,
    )  # fmt: skip
