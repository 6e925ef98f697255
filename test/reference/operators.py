"""The operators that are not element-wise, as plainly as NumPy can put them."""

import math

import ml_dtypes
import numpy as np


@np.errstate(all="ignore")
def convert(x, dtype):
    """One rounding to a float; from a float to an integer, truncation that saturates."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype or (x.dtype.kind in "iu" and dtype.kind in "iu"):
        return x.astype(dtype)
    exact = (x if x.dtype.kind in "iu" else x.astype(float)).astype(np.longdouble)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.asarray(np.clip(np.nan_to_num(exact), info.min, info.max)).astype(dtype)
    if dtype.itemsize == 2:
        # The libraries' own casts may round twice, by way of float32.
        info = ml_dtypes.finfo(dtype)
        exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
        exact = np.ldexp(np.rint(np.ldexp(exact, -exponent)), exponent).astype(float)
    return np.asarray(exact).astype(dtype)


def _aligned(shape, rank):
    return (1,) * (rank - len(shape)) + tuple(shape)


def tile(x, shape):
    lengths = _aligned(x.shape, len(shape))
    return np.tile(x, [n // max(m, 1) for n, m in zip(shape, lengths, strict=True)]).reshape(shape)


def repeat_back(dy, shape):
    pairs = zip(dy.shape, _aligned(shape, dy.ndim), strict=True)
    split = [length for n, m in pairs for length in (n // max(m, 1), m)]
    sums = dy.astype(np.longdouble).reshape(split).sum(tuple(range(0, len(split), 2)))
    return np.asarray(sums, float).reshape(shape)


def pad(x, widths, mode, value):
    if not x.ndim:
        return x.copy()
    widths = [(0, 0)] * (x.ndim - len(widths)) + widths
    if mode == "constant":
        return np.pad(x, widths, constant_values=value)
    return np.pad(x, widths, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))


def acc(a, b, offset, strides):
    places = np.full(b.shape, offset)
    for index, stride in zip(np.indices(b.shape, sparse=True), strides, strict=True):
        places += index * stride
    y = a.flatten()
    y[places.ravel()] = y[places.ravel()] + b.ravel()
    return y.reshape(a.shape)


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


def get_rows(table, ids):
    return table[(*np.indices(ids.shape, sparse=True)[: table.ndim - 2], ids.astype(int))]


def get_rows_back(dy, ids, rows):
    dtable = np.zeros((rows, dy.shape[-1]), np.longdouble)
    for row, values in zip(ids.ravel(), dy.reshape(ids.size, dy.shape[-1]), strict=True):
        dtable[row] += values
    return dtable.astype(float)


def _mean(x):
    return x.sum(-1, keepdims=True) / x.shape[-1]


def rms_norm(x, eps):
    return x / np.sqrt(_mean(x * x) + eps)


def norm(x, eps):
    centred = x - _mean(x)
    return rms_norm(centred - _mean(centred), eps)


def l2_norm(x, eps):
    return x / np.maximum(np.sqrt((x * x).sum(-1, keepdims=True)), eps)


def group_norm(x, groups, eps):
    if not x.size:
        return x
    channels, height, width = _aligned(x.shape, 3)[-3:]
    samples = x.reshape(-1, channels * height * width)
    size = -(-channels // groups) * height * width
    parts = [norm(samples[:, i : i + size], eps) for i in range(0, samples.shape[1], size)]
    return np.concatenate(parts, 1).reshape(x.shape)


def rms_norm_back(dy, x, eps):
    """The gradient, and the size of the terms that cancel in it."""
    square = _mean(x * x) + eps
    size = np.abs(dy) + np.abs(x) * _mean(np.abs(x * dy)) / square
    return (dy - x * _mean(x * dy) / square) / np.sqrt(square), size / np.sqrt(square)


def arange(start, stop, step, real):
    start, stop, step = map(real.type, (start, stop, step))
    return float(start) + np.arange(math.ceil((stop - start) / step)) * float(step)


def timestep_embedding(t, dim, max_period):
    half = dim // 2
    angles = t[..., None] * float(max_period) ** (-np.arange(half) / max(half, 1))
    return np.concatenate([np.cos(angles), np.sin(angles), np.zeros((*t.shape, dim % 2))], -1)
