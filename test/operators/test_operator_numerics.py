"""Accuracy over the whole range, exact conversions, and the rows and sizes that take rare paths."""

import ml_dtypes
import numpy as np
import pytest

import infiniop
from cases import CASES
from cases.general import norm_call, rms_norm_back_call, silu_back_call, unary_call
from harness import CPUS, FLOATS, INTEGERS, refused
from harness.calls import BF16, F16, F32, F64, NUMBERS, Call, Source, assert_same, edge_values
from reference.functions import FUNCTIONS
from reference.operators import convert

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
HANDLES = [infiniop.Handle(isa=target.isa) for target in CPUS]


def every(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def sweep(dtype):
    """Bit patterns from every binade, and more of them where the functions bend."""
    if dtype.itemsize == 2:
        return every(dtype)
    raw = np.dtype(f"u{dtype.itemsize}")
    count = 2**17 if dtype == F32 else 2**13
    patterns = np.arange(count, dtype=raw) * raw.type(np.iinfo(raw).max // count - 2)
    near_zeros = (np.arange(1, 3000) * (np.pi / 2)).astype(dtype)
    ranges = [np.linspace(-end, end, count // 2, dtype=dtype) for end in (6, 110)]
    return np.concatenate([patterns.view(dtype), *ranges, near_zeros, edge_values(dtype)])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", [*FUNCTIONS, "silu_back"])
def test_a_function_keeps_its_bound_over_the_whole_range(name, dtype):
    x = sweep(dtype)
    call = silu_back_call(np.ones_like(x), x) if name == "silu_back" else unary_call(name, x)
    for handle in HANDLES:
        found = getattr(infiniop, name)(*call.inputs, handle=handle)
        call.check(found)
        zeros = (x == 0) & (call.expected == 0)
        assert_same(found[zeros], call.expected[zeros].astype(dtype))


def around(values):
    return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])


def awkward_values(dtype):
    """The values of a type at which some conversion rounds a tie or leaves its range."""
    if dtype in (F16, BF16):
        return every(dtype)
    if dtype in INTEGERS:
        ties = [
            (1 << top) + (k << top - bits)
            for top in range(64)
            for bits in (8, 11, 24, 53)
            if top >= bits
            for k in (1, 3)
        ]
        near = [
            s * n + d
            for n in [*ties, *(1 << k for k in range(65))]
            for s in (1, -1)
            for d in (-1, 0, 1)
        ]
        return np.array([n for n in near if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype)
    grids = [np.unique(np.nan_to_num(every(half).astype(F32)).astype(F64)) for half in (F16, BF16)]
    ties = [((grid[1:] + grid[:-1]) / 2)[::7] for grid in grids]
    limits = [sign * 2.0 ** np.arange(66) + d for sign in (1, -1) for d in (0, -0.5, -1)]
    values = np.concatenate([*ties, *limits, [65520, 1 + 2.0**-24, 2.0**-150, 2.0**128 - 2.0**103]])
    return np.concatenate([around(values.astype(dtype)), edge_values(dtype)])


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_a_conversion_rounds_once_or_saturates(source):
    x = awkward_values(source)
    for dtype in NUMBERS:
        expected = convert(x, dtype)
        for handle in HANDLES:
            assert_same(infiniop.cpy(x, np.empty(x.shape, dtype), handle=handle), expected)


def test_the_reference_conversion_on_known_values():
    assert convert(np.array([1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-8]), BF16).tolist() == [1 + 2**-7, 1]
    assert convert(np.array([-1e9, -1.9, np.nan, 127.9, 128]), np.int8).tolist() == [
        -128,
        -1,
        0,
        127,
        127,
    ]


def test_a_copy_keeps_the_bits_of_every_nan():
    for x in map(every, (F16, BF16)):
        assert infiniop.dup(x[::-1]).tobytes() == x[::-1].tobytes()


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


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["norm", "rms_norm", "l2_norm", "rms_norm_back"])
def test_norms_of_huge_tiny_constant_and_offset_rows(name, dtype):
    for width in (1, 37, 1000):
        x = hard_rows(dtype, width)
        dy = Source.seeded(1).values(x.shape, dtype, edges=False)
        for eps in (0.0, 2.0**-149, 2.0**-17, 2.0**127):
            is_gradient = name == "rms_norm_back"
            call = rms_norm_back_call(dy, x, eps) if is_gradient else norm_call(name, x, eps)
            for handle in HANDLES:
                call.check(getattr(infiniop, name)(*[dy, x][not is_gradient :], eps, handle=handle))


@pytest.mark.parametrize("handle", HANDLES, ids=lambda handle: handle.isa)
def test_long_sums_do_not_drift(handle):
    x = np.full(2**21 + 3, 0.1, F32)
    total = np.array([x.size * float(x[0])])
    Call([], total, F32, ulps=8).check(infiniop.repeat_back(x, [1], handle=handle))
    rows = infiniop.get_rows_back(x[:, None], np.zeros(x.size, np.int8), 1, handle=handle)
    Call([], total, F32, ulps=8).check(rows[0])
    Call([], np.ones(5), F32, ulps=8).check(infiniop.rms_norm(x, 0, handle=handle)[:5])
    for dtype in (np.int8, np.int16, F16):
        ones = np.ones(x.size, dtype)
        assert infiniop.count_equal(ones, ones, handle=handle) == x.size
        ones[-2:] = 2
        assert infiniop.argmax(ones, handle=handle) == x.size - 2


# Each makes an output like x [rows, 1031], whose rows but the first do not start a cache line.
STREAMED = {
    "neg": lambda x, **o: infiniop.neg(x, **o),
    "add": lambda x, **o: infiniop.add(x, x[0], **o),
    "dup": lambda x, **o: infiniop.dup(x, **o),
    "cpy": lambda x, **o: infiniop.cpy(x.astype(BF16), **o),
    "repeat": lambda x, **o: infiniop.repeat(x[:, :1], x.shape, **o),
    "concat": lambda x, **o: infiniop.concat(x[:, 500:], x[:, :500], 1, **o),
    "pad": lambda x, **o: infiniop.pad(x[:, 9:], [(4, 5)], "reflect", **o),
    "acc": lambda x, **o: infiniop.acc(x, x[:, 5:], 2, **o),
    "nearest": lambda x, **o: infiniop.upscale(x[:, :400], x.shape, **o),
    "bilinear": lambda x, **o: infiniop.upscale(x[:, :400], x.shape, "bilinear", **o),
    "get_rows": lambda x, **o: infiniop.get_rows(x, np.arange(len(x)), **o),
    "get_rows_back": lambda x, **o: infiniop.get_rows_back(x, np.arange(len(x)), len(x), **o),
    "norm": lambda x, **o: infiniop.norm(x, 0.5, **o),
    "group_norm": lambda x, **o: infiniop.group_norm(
        x[:, None], len(x), 0.5, out=o["out"][:, None], handle=o["handle"]
    ),
    "rms_norm_back": lambda x, **o: infiniop.rms_norm_back(x, x, 0.5, **o),
    "timestep_embedding": lambda x, **o: infiniop.timestep_embedding(x[:, 0], 1031, **o),
}


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@pytest.mark.parametrize("name", STREAMED)
def test_an_output_above_16_mib_is_what_a_small_one_is(name, dtype):
    small = Source.seeded(0).values((7, 1031), dtype, edges=False)
    x, raw = np.tile(small, (2400 // dtype.itemsize, 1)), f"u{dtype.itemsize}"
    assert x.nbytes > 16 << 20
    for handle in HANDLES:
        expected, store = np.empty_like(small), np.full(x.size + 65, 77, raw)
        STREAMED[name](small, out=expected, handle=handle)
        STREAMED[name](x, out=store[1:-64].view(dtype).reshape(x.shape), handle=handle)
        assert (store[1:-64].reshape(-1, small.size) == expected.view(raw).ravel()).all()
        assert store[0] == 77 and (store[-64:] == 77).all()


@pytest.mark.parametrize("handle", HANDLES, ids=lambda handle: handle.isa)
def test_a_range_above_16_mib(handle):
    assert np.array_equal(infiniop.arange(0, 4_200_001, handle=handle), np.arange(4_200_001))


@pytest.mark.parametrize("ids_dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("name", ["get_rows", "get_rows_back"])
def test_a_bad_id_leaves_the_output_alone(name, ids_dtype):
    x, info = np.ones((5, 3), F32), np.iinfo(ids_dtype)
    for bad in {5, info.max, info.min or 6, -1 if info.min else 7}:
        out, ids = np.full((5, 3), 9, F32), np.array([0, 4, 1, 2, bad], ids_dtype)
        with refused(
            "BAD_PARAM", f"{name}: ids holds {bad} at position 4, expected an id in [0, 5)"
        ):
            CPUS[-1].run(CASES[name].c_name, [out], [x, ids])
        assert (out == 9).all()


def test_nearest_divides_by_the_factor_as_ggml_does():
    assert infiniop.upscale(np.arange(2), 82)[40:42].tolist() == [0, 1]
