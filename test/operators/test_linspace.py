"""Linspace, through C on every instruction set, and through Python."""

from itertools import product
from math import inf, nan

import ml_dtypes
import numpy as np
import pytest

import infiniop
from cases.support.calls import assert_same
from harness import CPUS, FLOATS, INTEGERS, LAYOUTS, raises, refused
from reference.dtypes import NUMBERS
from reference.linspace import linspace

# Around a vector, two halves of one, and a block of conversions.
LENGTHS = (0, 1, 2, 3, 7, 16, 17, 33, 100, 1031)
SPECIAL = [*product((nan, inf, -inf, 0.0, -0.0, 1.0), repeat=2)]


def each(name, values):
    return pytest.mark.parametrize(name, values, ids=str)


@pytest.fixture
def fill(cpu):
    def fill(start, end, steps, dtype, stride=1, **options):
        y = np.ones(steps * abs(stride), dtype)[::stride]
        cpu.run("Linspace", [y], [np.array(start), np.array(end)], **options)
        return y

    return fill


def ranges(dtype, count):
    """Random end points that the type holds, in either order."""
    random = np.random.default_rng(0)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return random.uniform(max(info.min, -(2**53)), min(info.max, 2**53), (count, 2)).tolist()
    return (random.uniform(-1, 1, (count, 2)) * 10 ** random.uniform(-6, 4, (count, 1))).tolist()


@each("dtype", NUMBERS)
def test_values_are_those_of_the_fused_formula(fill, dtype):
    cases = [*product(LENGTHS, (1, -2))]
    for n, (ends, (steps, stride)) in enumerate(zip(ranges(dtype, len(cases)), cases, strict=True)):
        y = fill(*ends, steps, dtype, stride, layout=LAYOUTS[n % len(LAYOUTS)])
        assert_same(y, linspace(*ends, steps, dtype))


@each("dtype", ["float16", "float32", "float64", "int16"])
def test_the_thread_count_changes_no_bit(fill, dtype):
    steps = 300_007
    alone, at = fill(-1234.56, 789.1, steps, dtype), np.arange(0, steps, 101)
    assert_same(alone[at], linspace(-1234.56, 789.1, steps, dtype, at))
    for threads in (2, 3, 4):
        assert fill(-1234.56, 789.1, steps, dtype, threads=threads).tobytes() == alone.tobytes()


def test_indices_that_float32_cannot_count(cpu):
    steps = 2**25 + 1001
    y = infiniop.linspace(-0.7, 0.7, steps, handle=infiniop.Handle(isa=cpu.isa, threads=3))
    at = np.r_[0:steps:9973, steps // 2 - 1000 : steps // 2 + 1000, steps - 1]
    assert_same(y[at], linspace(-0.7, 0.7, steps, "float32", at))


@each("dtype", INTEGERS)
def test_integers_truncate_their_ends_and_their_values(fill, dtype):
    assert fill(0, 3, 13, dtype).tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3]
    assert fill(0.9, 5.9, 4, dtype).tolist() == [0, 1, 3, 5]
    if dtype.kind == "i":
        assert fill(-5, 5, 4, dtype).tolist() == [-5, -1, 1, 5]


@each("dtype", NUMBERS)
def test_end_points_may_be_of_any_number_type(fill, dtype):
    assert fill(dtype.type(100), 0, 3, "float32").tolist() == [100, 50, 0]
    assert fill(0.0, dtype.type(100), 3, "int8").tolist() == [0, 50, 100]


def test_an_integer_end_point_is_rounded_to_float32_once(fill):
    # In F64 this would become a tie, and then round down.
    assert fill(0, 2**60 + 2**36 + 1, 2, "float32").tolist() == [0, 2**60 + 2**37]


@each("dtype", FLOATS)
def test_infinities_nans_and_zeros(fill, dtype):
    for ends in SPECIAL:
        assert_same(fill(*ends, 5, dtype), linspace(*ends, 5, dtype))
    assert_same(fill(inf, 1, 5, dtype), np.array([nan, nan, inf, inf, nan], dtype))


@each("dtype", FLOATS)
def test_one_step_is_start_whatever_end_is(fill, dtype):
    for start, end in [(2.5, nan), (-0.0, 1e300), (inf, 0)]:
        assert_same(fill(start, end, 1, dtype), np.array([start], dtype))


@each("dtype", FLOATS)
def test_the_widest_float_range_stays_finite(fill, dtype):
    info = ml_dtypes.finfo(dtype)
    for end, steps in product((float(info.max), float(info.min)), (2, 3, 4, 5, 101)):
        y = fill(-end, end, steps, dtype).astype(np.float64)
        assert (y[0], y[-1]) == (-end, end)
        assert np.abs(y / end - np.linspace(-1, 1, steps)).max() <= 2 * float(info.eps)


@each("dtype", INTEGERS)
def test_the_widest_integer_range_keeps_its_ends(fill, dtype):
    info = np.iinfo(dtype)
    for start, end in [(info.min, info.max), (info.max - 1, info.min + 1)]:
        y = fill(start, end, 9, dtype, stride=-1).tolist()
        assert (y[0], y[-1]) == (start, end)
        assert y == sorted(set(y), reverse=start > end)


@each("dtype", FLOATS[:2])
def test_halves_do_not_collapse(fill, dtype):
    for end, steps in [(1, 70_000), (1, 200_000), (1e-5, 1000)]:
        y = fill(0, end, steps, dtype)
        assert (np.diff(y.astype(np.float32)) >= 0).all()
        at = np.arange(0, steps, 97)
        assert_same(y[at], linspace(0, end, steps, dtype, at))


@each("dtype", FLOATS[:2])
def test_halves_are_rounded_once(fill, dtype):
    eps = float(ml_dtypes.finfo(dtype).eps)
    past_a_tie = 1 + eps / 2 + 2**-40
    assert fill(0, 2 * past_a_tie, 3, dtype).tolist() == [0, 1 + eps, 2 + 2 * eps]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        *[("float16", 65505), (ml_dtypes.bfloat16, 3.4e38), ("float32", -1e39)],
        *[("int8", 128), ("int8", -129.0), ("uint8", -1), ("int32", nan), ("int32", -inf)],
        *[("int64", 2**63), ("int64", 2.0**63), ("int64", -1e19), ("uint64", 2.0**64)],
    ],
)
def test_an_end_point_that_the_type_cannot_hold_is_refused(dtype, value):
    y = np.ones(4, dtype)
    for name, ends in {"start": (value, 0), "end": (0, value)}.items():
        with refused("BAD_PARAM", f"linspace: {name} is"):
            CPUS[0].run("Linspace", [y], [*map(np.array, ends)])
    assert y.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("y", "start", "status", "words"),
    [
        (np.ones((2, 2)), 0, "BAD_TENSOR_SHAPE", "y has"),
        (np.ones(2, np.complex64), 0, "BAD_TENSOR_DTYPE", "y has dtype C64"),
        (np.ones(2), [0, 1], "BAD_TENSOR_SHAPE", "expected one element"),
        (np.ones(2), np.complex64(0), "BAD_TENSOR_DTYPE", "start has dtype C64"),
    ],
)
def test_bad_tensors_are_refused(y, start, status, words):
    with refused(status, words):
        CPUS[0].run("Linspace", [y], [np.array(start), np.array(1)])


@each("dtype", NUMBERS)
def test_python_gives_each_dtype(dtype):
    for steps, spelling in product((0, 1, 13), (dtype, dtype.name, dtype.type)):
        assert_same(infiniop.linspace(3, 0.0, steps, spelling), linspace(3, 0, steps, dtype))


def test_python_takes_any_kind_of_number():
    for start in (1, 1.0, True, np.int8(1), np.float16(1), np.array(1), np.array(1.0)):
        assert_same(infiniop.linspace(start, 2, np.int64(3)), np.float32([1, 1.5, 2]))
    for ends, dtype in [([-(2**63), 2**63 - 1], "int64"), ([2**64 - 1, 2**63 + 1], "uint64")]:
        assert infiniop.linspace(*ends, 2, dtype).tolist() == ends
        assert infiniop.linspace(*np.array(ends, dtype), 2, dtype).tolist() == ends


def test_python_writes_to_out():
    whole = np.zeros(5, np.int16)
    out = whole[::-2]
    assert infiniop.linspace(1, 3, 3, out=out) is out
    assert whole.tolist() == [3, 0, 2, 0, 1]


@pytest.mark.parametrize(
    ("change", "kind", "status", "words"),
    [
        ({"steps": -1}, ValueError, "BAD_PARAM", "steps is -1, expected 0 or more"),
        ({"steps": 2.5}, TypeError, "BAD_PARAM", "steps is 2.5, expected an integer"),
        ({"steps": 3.0}, TypeError, "BAD_PARAM", "steps is 3.0, expected an integer"),
        ({"steps": True}, TypeError, "BAD_PARAM", "steps is True, expected an integer"),
        ({"steps": 2**64}, ValueError, "BAD_PARAM", "does not fit in 64 bits"),
        ({"start": "0"}, TypeError, "BAD_PARAM", "start is '0', expected a number"),
        ({"end": 1j}, TypeError, "BAD_PARAM", "end is 1j, expected a number"),
        ({"end": np.arange(2)}, TypeError, "BAD_PARAM", "expected a number"),
        ({"end": 1e39}, ValueError, "BAD_PARAM", "expected a value that F32 holds"),
        ({"start": -(2**63) - 1, "dtype": "int64"}, ValueError, "BAD_PARAM", "64 bits"),
        ({"dtype": "bool"}, TypeError, "BAD_TENSOR_DTYPE", "y has dtype BOOL"),
        ({"dtype": []}, TypeError, "BAD_TENSOR_DTYPE", "not an element type"),
        ({"out": np.ones(4)}, ValueError, "BAD_TENSOR_SHAPE", "shape [4], expected [3]"),
        ({"out": np.ones(3), "dtype": "int8"}, TypeError, "BAD_TENSOR_DTYPE", "expected int8"),
    ],
)
def test_python_refusals(change, kind, status, words):
    good = {"start": 0, "end": 1, "steps": 3}
    infiniop.linspace(**good)  # A cached descriptor must not let its look-alikes through.
    with raises(kind, status, words):
        infiniop.linspace(**good | change)


@pytest.fixture
def torch_linspace(torch):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("torch is known to fuse the multiply-add only with AVX2 or AVX-512")

    def torch_linspace(start, end, steps, dtype):
        y = torch.linspace(start, end, steps, dtype=getattr(torch, dtype.name))
        return y.view(torch.uint8).numpy().view(dtype) if steps else np.empty(0, dtype)

    return torch_linspace


@pytest.mark.peers
@each("dtype", FLOATS[2:] + INTEGERS[:5])
def test_bits_are_torchs(fill, torch_linspace, dtype):
    cases = [*zip(ranges(dtype, 31), (*LENGTHS * 3, 200_001), strict=True), ((0, 3), 13)]
    if dtype.kind == "f":
        cases += product(SPECIAL, (1, 2, 37))
    for ends, steps in cases:
        assert_same(fill(*ends, steps, dtype, threads=2), torch_linspace(*ends, steps, dtype))


@pytest.mark.peers
@each("dtype", FLOATS[:2])
def test_no_half_is_further_from_the_truth_than_torchs(torch_linspace, dtype):
    for ends, steps in product(ranges(dtype, 20), LENGTHS[2:]):
        exact = np.linspace(*ends, steps, dtype=np.longdouble)
        ours, theirs = (
            np.abs(make(*ends, steps, dtype).astype(np.float64) - exact)
            for make in (infiniop.linspace, torch_linspace)
        )
        assert (ours <= theirs).all()
