"""The block formats in tensor descriptors, Dup, Cpy and GetRows, against the `gguf` package."""

import platform
import re

import gguf
import numpy as np
import pytest

import infiniop
from cases.support.notation import DTYPE, SHAPE, STRIDES
from harness import CPUS, FLOATS, LAYOUTS, check, refused, tensor
from infiniop._core.native import ffi, lib
from matmul.calls import run, views
from reference import matmul as reference
from reference.matmul import FORMATS, WRITABLE, Blocks, block_of, random, values

each_format = pytest.mark.parametrize("name", FORMATS)
each_writable = pytest.mark.parametrize("name", WRITABLE)


@np.errstate(all="ignore")
def quantize(x, name):
    return Blocks(gguf.quants.quantize(x, gguf.GGMLQuantizationType[name]), name)


def blank(shape, name):
    length, size = block_of(name)
    return Blocks(np.full((*shape[:-1], shape[-1] // length * size), 0xA5, np.uint8), name)


def cpy(cpu, dst, src, **options):
    return run(cpu, "Cpy", dst, [src], **options)


def check_quantizing(cpu, x, name, dst=None, **options):
    dst = cpy(cpu, dst or blank(x.shape, name), x, **options)
    expected = quantize(x.astype(np.float32).reshape(dst.shape), name)
    np.testing.assert_array_equal(dst.data, expected.data)


def check_values(result, exact):
    np.testing.assert_array_equal(values(result), values(exact.astype(result.dtype)))


@each_writable
def test_bytes_at_every_magnitude(cpu, name, rng):
    x = rng.standard_normal((3000, 32)) + rng.choice([0, 0, 5, -5], (3000, 1))
    x *= 10 ** rng.uniform(-30, 3.5, (3000, 1))
    check_quantizing(cpu, x.astype(np.float32), name, threads=3)


@each_writable
def test_bytes_of_ties(cpu, name, rng):
    """Values at and beside the middle of two codes, and both signs of the largest magnitude."""
    for top in 8, 16, 7.5, 15.5, 127:
        x = rng.integers(-2 * top, 2 * top + 1, (300, 32)).astype(np.float32) / 2
        x[:, :2] = top, -top
        x = rng.permuted(x, axis=1)
        nudged = np.nextafter(x, rng.choice(np.float32([-999, 999]), x.shape))
        for ties in x, x * np.float32(0.3), np.where(abs(x) == top, x, nudged):
            check_quantizing(cpu, ties, name)
            assert np.array_equal(reference.quantize(ties, name).data, quantize(ties, name).data)


@each_writable
def test_bytes_of_flat_blocks(cpu, name):
    flat = np.float32([0, -0.0, 1, -3, 65504])[:, None].repeat(32, 1)
    spikes = np.eye(32, dtype=np.float32)
    check_quantizing(cpu, np.concatenate([flat, spikes, -spikes]), name)


@each_writable
def test_the_first_zero_gives_its_sign(cpu, name, rng):
    """As in ggml's C. For a minimum, `gguf` leaves the choice to NumPy's vector code."""
    x = rng.choice(np.float32([0, -0.0]), (50, 32))
    expected = quantize(x[:, :1].repeat(32, 1), name)
    np.testing.assert_array_equal(cpy(cpu, blank(x.shape, name), x).data, expected.data)


@each_writable
@pytest.mark.parametrize("scale", [1e-36, 1e-37, 1e-38, 1e-42, 1e-45])
def test_scales_too_small_to_invert(cpu, name, scale, rng):
    x = (rng.standard_normal((50, 32)) * scale).astype(np.float32)
    assert not values(cpy(cpu, blank(x.shape, name), x)).any()
    if platform.machine() == "x86_64":  # `gguf` casts infinities to integers here
        check_quantizing(cpu, x, name)


@each_writable
def test_quantizing_any_float_and_layout(cpu, name, rng):
    x = rng.standard_normal((2, 3, 96))
    for dtype, layout in zip(FLOATS, LAYOUTS[1:], strict=True):
        check_quantizing(cpu, x.astype(dtype), name, layout=layout)
    x = x.astype(np.float32)
    for src, dst in zip(views(x), views(blank((3, 3, 64), name)), strict=True):
        check_quantizing(cpu, src, name, dst)
    check_quantizing(cpu, x.reshape(-1, 3), name, blank([576], name))


@each_format
def test_dequantizing(cpu, name, rng):
    length = block_of(name)[0]
    for blocks in *range(1, 10), 64, 65:
        src = random(rng, (3, blocks * length), name)
        for dtype in FLOATS:
            check_values(cpy(cpu, np.empty(src.shape, dtype), src), values(src))
    src = random(rng, (1001, 7 * length), name)
    check_values(cpy(cpu, np.empty(src.shape, np.float32), src, threads=3), values(src))


@each_format
@np.errstate(all="ignore")
def test_dequantizing_any_bytes_gives_the_bits_of_gguf(cpu, name, rng):
    """That includes the sign of a zero, and infinities. A NaN may have any payload."""
    length, size = block_of(name)
    blocks = rng.integers(0, 256, (512, size), np.uint8)
    blocks[:256, 0] = range(256)  # every exponent of MXFP4
    for row, half in enumerate([0, -0.0, 6e-8, 65504, np.inf, -np.inf], 256):
        blocks[row, : size // 2 * 2].view(np.float16)[:] = half
    src = Blocks(blocks.reshape(32, -1), name)
    exact = gguf.quants.dequantize(src.data, gguf.GGMLQuantizationType[name])
    result = cpy(cpu, np.empty((32, 16 * length), np.float32), src)
    np.testing.assert_array_equal(result, exact)
    assert (np.signbit(result) == np.signbit(exact))[~np.isnan(exact)].all()
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(values(src)[finite], exact[finite])


@each_format
def test_copies_with_strides_and_reshapes(cpu, name, rng):
    src = random(rng, (2, 3, 512), name)
    for view in views(src):
        for dst in views(np.empty((8, 48, 8), np.float32)):
            check_values(cpy(cpu, dst, view), values(src).reshape(dst.shape))
        for dst in views(blank((2, 2, 768), name)):
            assert cpy(cpu, dst, view).data.tobytes() == src.data.tobytes()
        assert run(cpu, "Dup", blank(src.shape, name), [view]).data.tobytes() == src.data.tobytes()


@each_format
def test_get_rows(cpu, name, rng):
    table = random(rng, (2, 5, 2304), name)
    ids = np.int32([[4, 0, 4], [1, 2, 4]])
    exact = np.take_along_axis(values(table), ids[..., None], 1)
    for view, dtype in zip(views(table), FLOATS, strict=True):
        for y in np.empty(exact.shape, dtype), views(np.empty(exact.shape, dtype))[-1]:
            check_values(run(cpu, "GetRows", y, [view, ids]), exact)
    y = np.zeros(exact.shape, np.float32)
    with refused("BAD_PARAM", "ids"):
        run(cpu, "GetRows", y, [table, ids + 1])
    assert not y.any()


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "Q6_K"])
def test_embedding_and_rearrange(name, rng):
    weight, ids = random(rng, (5, 512), name), np.array([[4, 0, 4]])
    for cpu in CPUS:
        out = run(cpu, "Embedding", np.empty((1, 3, 512), np.float32), [ids, weight])
        assert np.array_equal(out, values(weight)[ids])
    array = infiniop.QuantizedArray(weight.data, name.lower())
    assert infiniop.embedding(ids, array).tobytes() == out.tobytes()
    assert np.array_equal(infiniop.rearrange(array).data, weight.data)


@each_writable
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e7, -1e7, 3e38])
def test_values_that_no_block_holds_are_refused(cpu, name, bad):
    for position in 0, 31, 40_013, 63_999:
        x, dst = np.ones(64_000, np.float32), blank([64_000], name)
        x[[position, -1]] = bad  # the first is reported, whichever thread meets it
        with refused("BAD_PARAM", f"at position {position},"):
            cpy(cpu, dst, x, threads=3)
        assert (dst.data == 0xA5).all()


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("Q4_0", 8),
        ("Q5_0", 16),
        ("Q8_0", 127),
        ("Q4_1", 15),
        ("Q5_1", 31),
        ("Q4_1", -1),
        ("Q5_1", -1),
    ],
)
def test_the_largest_scale_and_minimum(cpu, name, steps):
    x = np.zeros(32, np.float32)
    x[7] = 65519 * steps
    check_quantizing(cpu, x, name)
    x[7] = 65520 * steps  # rounds to infinity
    with refused("BAD_PARAM", "at position 7,"):
        cpy(cpu, blank([32], name), x)


@each_format
def test_descriptors_hold_whole_blocks(name):
    length, size = block_of(name)
    sizes = ffi.new("size_t[2]")
    check(lib.infiniopGetDtypeBlock(getattr(lib, f"INFINI_DTYPE_{name}"), sizes, sizes + 1))
    assert list(sizes) == [length, size]
    for shape in [], [length - 1], [2, length // 2], [0, length + 1]:
        with refused(SHAPE, "blocks"):
            tensor(shape, name)
    for strides in [length + 1, 1], [2 * length, 2], [length, -1], [length, 0]:
        with refused(STRIDES, "blocks"):
            tensor([2, length], name, strides)
    for step in 0, -length, 3 * length:
        tensor([2, length], name, [step, 1])


@pytest.mark.parametrize("name", FORMATS)
def test_packing_loses_no_bit(rng, name):
    length, size = block_of(name)
    w = Blocks(rng.integers(0, 256, (2, 48, 768 // length * size), np.uint8), name)
    first = None
    for cpu in CPUS:
        for source, target in zip(views(w), views(Blocks(0 * w.data, name))[::-1], strict=True):
            packed = run(cpu, "Cpy", Blocks(0 * w.data, f"{name}_PACKED"), [source], threads=3)
            # Handles with different instruction sets share packed weights.
            first = first or packed
            np.testing.assert_array_equal(packed.data, first.data)
            np.testing.assert_array_equal(run(cpu, "Cpy", target, [packed]).data, w.data)


def test_packed_descriptors_hold_whole_tiles():
    for shape in [8, 32], [32]:
        with refused(SHAPE, "multiple of 16 rows"):
            tensor(shape, "Q4_0_PACKED")
    with refused(STRIDES, "no gaps"):
        tensor([16, 32], "Q4_0_PACKED", [64, 1])


def test_blocks_of_other_types():
    sizes = ffi.new("size_t[2]")
    check(lib.infiniopGetDtypeBlock(lib.INFINI_DTYPE_F16, sizes, sizes + 1))
    assert list(sizes) == [1, 2]
    for code in 0, 34, 1000, 1009, 1015:
        with refused(DTYPE, "names no element type"):
            check(lib.infiniopGetDtypeBlock(code, sizes, sizes + 1))
    with refused("NULL_POINTER", "bytes"):
        check(lib.infiniopGetDtypeBlock(lib.INFINI_DTYPE_F16, sizes, ffi.NULL))


OTHERS = sorted(
    {match[1] for name in dir(lib) if (match := re.fullmatch("infiniopCreate(.+)Descriptor", name))}
    - {"Tensor", "Dup", "Rearrange", "Cpy", "GetRows", "Embedding", "MulMat", "MulMatId"}
)


@pytest.mark.parametrize("name", OTHERS)
def test_every_other_operator_refuses_each_quantized_operand(name):
    make = getattr(lib, f"infiniopCreate{name}Descriptor")
    kinds = ffi.typeof(make).args[2:]
    is_tensor = [kind is ffi.typeof("infiniopTensorDescriptor_t") for kind in kinds]
    handle, out = CPUS[0].handle(), ffi.new("infiniopOperatorDescriptor_t *")
    plain, quantized = tensor([32, 32], "F32"), tensor([32, 32], "Q8_0")
    for place in np.flatnonzero(is_tensor):
        arguments = [
            plain if flag else ffi.cast(kind, 0)
            for kind, flag in zip(kinds, is_tensor, strict=True)
        ]
        arguments[place] = quantized
        with refused(DTYPE, "Q8_0"):
            check(make(handle, out, *arguments))
