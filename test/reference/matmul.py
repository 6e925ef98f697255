"""ggml's formats, and float64 products with their error bounds.

The recorder of replays cannot import `gguf`, so test_quantized.py compares this module with it.
"""

from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
NARROW = (np.dtype(np.float32), *HALVES)
_BYTES = {"Q4_0": 18, "Q4_1": 20, "Q5_0": 22, "Q5_1": 24, "Q8_0": 34}
WRITABLE = tuple(_BYTES)
_BYTES |= {"Q2_K": 84, "Q3_K": 110, "Q4_K": 144, "Q5_K": 176, "Q6_K": 210}
_BYTES |= {"IQ4_NL": 18, "IQ4_XS": 136, "MXFP4": 17}
FORMATS = tuple(_BYTES)
WIDE = ("Q8_0", "IQ4_NL", "IQ4_XS")  # whose integer values take 8 bits

ROUNDOFF = 2.0**-24
# The bytes of a block that hold F16 factors.
_FACTORS = {name: slice(0, 2 if name.endswith("0") else 4) for name in FORMATS}
_FACTORS |= {"Q2_K": slice(80, 84), "Q3_K": slice(108, 110), "Q6_K": slice(208, 210)}
_FACTORS |= {"IQ4_NL": slice(0, 2), "IQ4_XS": slice(0, 2), "MXFP4": slice(0, 0)}
# What the 4-bit codes of the IQ4 formats stand for, and twice what those of MXFP4 do.
_NON_LINEAR = np.int8([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
_E2M1 = np.outer([1, -1], [0, 1, 2, 3, 4, 6, 8, 12]).astype(np.int8).ravel()


def block_of(kind):
    """The values and the bytes in a block of a format, or of a NumPy type."""
    if kind in NARROW:
        return 1, kind.itemsize
    return 256 if "_K" in kind or "_XS" in kind else 32, _BYTES[kind.removesuffix("_PACKED")]


@dataclass
class Blocks:
    """A quantized tensor, with a row's bytes along the last axis of `data`."""

    data: np.ndarray
    dtype: str

    @property
    def shape(self):
        length, size = block_of(self.dtype)
        return (*self.data.shape[:-1], self.data.shape[-1] // size * length)

    @property
    def strides(self):
        """In values, as a tensor descriptor counts them."""
        length, size = block_of(self.dtype)
        return [*(step // size * length for step in self.data.strides[:-1]), 1]

    def __getitem__(self, index):
        return Blocks(self.data[index], self.dtype)


def quantize(x, name):
    """As ggml's C does it, in float32: of several extremes, the first counts."""
    v, bits = x.reshape(-1, 32), int(name[1])
    low, high, extreme = (
        np.take_along_axis(v, key.argmax(1)[:, None], 1) for key in (-v, v, abs(v))
    )
    if name.endswith("1"):
        factors, v, zero = [(high - low) / (2**bits - 1), low], v - low, 0
    else:
        zero = 2 ** (bits - 1)
        factors = [abs(extreme) / 127 if bits == 8 else extreme / -zero]
    v = v * (1 / np.where(factors[0], factors[0], np.inf))
    if bits == 8:
        fields = [np.trunc(v + np.copysign(0.5, v, dtype=float)).astype(np.int8)]
    else:
        codes = np.minimum(v + (zero + 0.5), 2**bits - 1).astype(np.uint8)
        fifth_bits = [np.packbits(codes >> 4, 1, "little")] if bits == 5 else []
        fields = [*fifth_bits, codes[:, :16] & 15 | codes[:, 16:] << 4]
    fields = [np.hstack(factors).astype(np.float16), *fields]
    data = np.hstack([field.view(np.uint8) for field in fields])
    return Blocks(data.reshape(*x.shape[:-1], -1), name)


def _unpack(data, bits, run):
    """Each `run` bytes hold their lowest fields in a row, then their next ones, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    return (data.reshape(len(data), -1, 1, run) >> shifts & 2**bits - 1).reshape(len(data), -1)


def _terms(w):
    """scale * code and the offset, for each value of some blocks."""
    name = w.dtype
    blocks = np.ascontiguousarray(w.data).reshape(-1, _BYTES[name])
    factors = blocks[:, _FACTORS[name]].view(np.float16).astype(np.float32)
    scale, offset = factors[:, :1], np.float32(0)
    if name == "Q8_0":
        codes = blocks[:, 2:].view(np.int8)
    elif name == "Q6_K":
        codes = _unpack(blocks[:, :128], 4, 64) | _unpack(blocks[:, 128:192], 2, 32) << 4
        codes = codes.view(np.int8) - 32
        scale = scale * blocks[:, 192:208].view(np.int8).repeat(16, 1)
    elif name == "Q2_K":
        codes = _unpack(blocks[:, 16:80], 2, 32)
        scale = scale * (blocks[:, :16] & 15).repeat(16, 1)
        offset = -factors[:, 1:] * (blocks[:, :16] >> 4).repeat(16, 1)
    elif name == "Q3_K":
        codes = _unpack(blocks[:, 32:96], 2, 32) | _unpack(blocks[:, :32], 1, 32) << 2
        codes = codes.view(np.int8) - 4
        scales = _unpack(blocks[:, 96:104], 4, 8) | _unpack(blocks[:, 104:108], 2, 4) << 4
        scale = scale * (scales.view(np.int8) - 32).repeat(16, 1)
    elif name == "IQ4_NL":
        codes = _NON_LINEAR[_unpack(blocks[:, 2:], 4, 16)]
    elif name == "IQ4_XS":
        codes = _NON_LINEAR[_unpack(blocks[:, 8:], 4, 16)]
        scales = _unpack(blocks[:, 4:8], 4, 1) | _unpack(blocks[:, 2:4], 2, 1) << 4
        scale = scale * (scales.view(np.int8) - 32).repeat(32, 1)
    elif name == "MXFP4":
        codes = _E2M1[_unpack(blocks[:, 1:], 4, 16)] + 12
        scale = 2.0 ** (blocks[:, :1] - 128.0)  # in float64, where no term overflows
        offset = -12 * scale
    elif name in WRITABLE:
        bits = int(name[1])
        codes = _unpack(blocks[:, -16:], 4, 16)
        if bits == 5:
            codes |= _unpack(blocks[:, -20:-16], 1, 1) << 4
        offset = factors[:, 1:] if name.endswith("1") else -scale * 2 ** (bits - 1)
    else:
        codes = _unpack(blocks[:, -128:], 4, 32)
        if name == "Q5_K":
            codes |= _unpack(blocks[:, 16:48], 1, 32) << 4
        scales, minimums, rest = np.split(blocks[:, 4:16], 3, 1)
        scale = scale * np.hstack([scales & 63, rest & 15 | scales >> 6 << 4]).repeat(32, 1)
        minimums = np.hstack([minimums & 63, rest >> 4 | minimums >> 6 << 4])
        offset = -factors[:, 1:] * minimums.repeat(32, 1)
    return [term.reshape(w.shape) for term in np.broadcast_arrays(scale * codes, offset)]


def values(array):
    """Blocks or an array, as float64."""
    if not isinstance(array, Blocks):
        return array.astype(np.float64)
    if array.data.size == 0:
        return np.zeros(array.shape)
    return np.add(*_terms(array)).astype(np.float64)


def random(rng, shape, kind, fill=None):
    """Normal floats, or blocks of any bytes (or only `fill`) under finite factors."""
    if kind in NARROW:
        return rng.standard_normal(shape, np.float32).astype(kind)
    length, size = block_of(kind)
    blocks = rng.integers(0, 256, (*shape[:-1], shape[-1] // length, size), np.uint8)
    if fill is not None:
        blocks[...] = fill
    if kind == "MXFP4":
        blocks[..., 0] = rng.integers(117, 123, blocks.shape[:-1])
    else:
        factors = blocks[..., _FACTORS[kind]].view(np.float16)
        factors[...] = rng.normal(0, 1 / length**1.5, factors.shape)
    return Blocks(blocks.reshape(*shape[:-1], shape[-1] // length * size), kind)


def magnitudes(w):
    """|scale * code| + |offset| for each weight, since kernels may add the two up apart."""
    if not isinstance(w, Blocks) or w.data.size == 0:
        return abs(values(w))
    return sum(abs(values(term)) for term in _terms(w))


def product(w, x):
    """x @ w.T, where each batch of w serves a group of x's."""
    for axis in range(-w.ndim, -2):
        w = np.repeat(w, x.shape[axis] // max(w.shape[axis], 1), axis)
    with np.errstate(invalid="ignore"):
        return x @ w.swapaxes(-1, -2)


def rounding_error(x):
    """How far rounding to 8 bits may move each element."""
    groups = abs(x).reshape(*x.shape[:-1], x.shape[-1] // 32, 32)
    largest = groups.max(-1, keepdims=True)
    moved = np.where(largest > 2.0**-120, largest / 254, largest)
    return np.broadcast_to(moved, groups.shape).reshape(x.shape)


def mul_mat(w, x, rounds, product=product):
    """The exact product, and how far from it a result in F32 may be."""
    weights, x = values(w), values(x)
    moved = rounding_error(x) if rounds else np.zeros_like(x)
    # A term meets at most K additions, and 8 more roundings cover the scales.
    sums = (x.shape[-1] + 8) * ROUNDOFF * product(magnitudes(w), abs(x) + moved)
    return product(weights, x), sums + product(abs(weights), moved)


def routed_product(w, x, ids):
    """y[n, u] = w[ids[n, u]] @ x[n, u % U'], or zeros for an id of -1."""
    y = np.zeros((*ids.shape, w.shape[1]))
    for expert, matrix in enumerate(w):
        tokens, choices = np.nonzero(ids == expert)
        y[tokens, choices] = product(matrix, x[tokens, choices % max(x.shape[1], 1)])
    return y


def mul_mat_id(w, x, ids, rounds):
    return mul_mat(w, x, rounds, partial(routed_product, ids=ids))


def assert_within(result, exact, bound):
    """Allows for one more rounding, to the result's type."""
    info = ml_dtypes.finfo(result.dtype)
    bound = bound + (abs(exact) + bound) * float(info.eps) / 2 + float(info.smallest_subnormal) / 2
    assert result.shape == exact.shape
    np.testing.assert_array_less(abs(values(result) - exact), bound)


def on_grid(rng, shape):
    """Activations that rounding to 8 bits leaves as they are, so that it hides no fault."""
    codes = rng.integers(-127, 128, (*shape[:-1], shape[-1] // 32, 32))
    np.put_along_axis(codes, rng.integers(0, 32, (*codes.shape[:-1], 1)), 127, -1)
    steps = rng.choice([-1, 1, -0.5, 0.5, 0.25], (*codes.shape[:-1], 1)) / 64
    return (codes * steps).reshape(shape).astype(np.float32)


def on_sparse_grid(rng, shape):
    """As on_grid, and so small beside each group's largest that Q8_FAST leaves them as well."""
    codes = rng.integers(-20, 21, (*shape[:-1], shape[-1] // 32, 32))
    largest = rng.integers(0, 32, (*codes.shape[:-1], 1))
    np.put_along_axis(codes, largest, 127, -1)
    np.put_along_axis(codes, largest ^ 1, -1, -1)
    steps = rng.choice([-1, 1, -0.5, 0.5, 0.25], (*codes.shape[:-1], 1)) / 64
    return (codes * steps).reshape(shape).astype(np.float32)
