"""ggml's formats by way of the `gguf` package, and float64 products with their error bounds."""

from dataclasses import dataclass

import gguf
import ml_dtypes
import numpy as np

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
NARROW = (np.dtype(np.float32), *HALVES)
WRITABLE = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0")
FORMATS = (*WRITABLE, "Q4_K", "Q5_K", "Q6_K")

ROUNDOFF = 2.0**-24
# The bytes of a block that hold F16 factors.
_FACTORS = {name: slice(0, 2 if name.endswith("0") else 4) for name in FORMATS}
_FACTORS["Q6_K"] = slice(208, 210)
# Where the codes begin, in the formats that have offsets.
_CODES = {"Q4_0": 2, "Q4_1": 4, "Q5_0": 2, "Q5_1": 4, "Q4_K": 16, "Q5_K": 16}


def block_of(kind):
    """The values and the bytes in a block of a format, or of a NumPy type."""
    if kind in NARROW:
        return 1, kind.itemsize
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]


@dataclass
class Blocks:
    """A quantized tensor, with a row's bytes along the last axis of `data`."""

    data: np.ndarray
    dtype: str

    @property
    def shape(self):
        length, size = block_of(self.dtype)
        return (*self.data.shape[:-1], self.data.shape[-1] // size * length)

    def __getitem__(self, index):
        return Blocks(self.data[index], self.dtype)


def quantize(x, name):
    with np.errstate(all="ignore"):
        return Blocks(gguf.quants.quantize(x, gguf.GGMLQuantizationType[name]), name)


def values(array):
    """Blocks or an array, as float64."""
    if not isinstance(array, Blocks):
        return array.astype(np.float64)
    if array.data.size == 0:
        return np.zeros(array.shape)
    kind = gguf.GGMLQuantizationType[array.dtype]
    return gguf.quants.dequantize(np.ascontiguousarray(array.data), kind).astype(np.float64)


def random(rng, shape, kind, fill=None):
    """Normal floats, or blocks of any bytes (or only `fill`) under finite factors."""
    if kind in NARROW:
        return rng.standard_normal(shape, np.float32).astype(kind)
    length, size = block_of(kind)
    blocks = rng.integers(0, 256, (*shape[:-1], shape[-1] // length, size), np.uint8)
    if fill is not None:
        blocks[...] = fill
    factors = blocks[..., _FACTORS[kind]].view(np.float16)
    factors[...] = rng.normal(0, 1 / length**1.5, factors.shape)
    return Blocks(blocks.reshape(*shape[:-1], shape[-1] // length * size), kind)


def magnitudes(w):
    """|scale * code| + |offset| for each weight, since kernels may add the two up apart."""
    if not isinstance(w, Blocks) or w.dtype not in _CODES:
        return abs(values(w))
    blocks = w.data.copy().reshape(-1, block_of(w.dtype)[1])
    blocks[:, _CODES[w.dtype] :] = 0
    offsets = values(Blocks(blocks.reshape(w.data.shape), w.dtype))
    return abs(values(w) - offsets) + abs(offsets)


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


def mul_mat(w, x, rounds):
    """The exact product, and how far from it a result in F32 may be."""
    weights, x = values(w), values(x)
    moved = rounding_error(x) if rounds else np.zeros_like(x)
    # A term meets at most K additions, and 8 more roundings cover the scales.
    sums = (x.shape[-1] + 8) * ROUNDOFF * product(magnitudes(w), abs(x) + moved)
    return product(weights, x), sums + product(abs(weights), moved)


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
