"""The plugin through its C convention and, with --mindspore, inside MindSpore."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from math import inf, nan

import numpy as np
import pytest

import infiniop
from cases.support.calls import assert_same
from harness import FLOATS, INTEGERS, SANITIZED, run
from infiniop import Status
from reference.linspace import linspace

PATH = infiniop.mindspore_plugin()
plugin = ctypes.CDLL(PATH)


def c_array(kind, values):
    return (kind * len(values))(*values)


def call(start, end, y, *, dtype_slot=True, **changes):
    """Calls LinSpaceExt as MindSpore does, but for `changes`."""
    slots = [np.array(start), np.array(end), np.array(y.size), *[None] * dtype_slot, y]
    shapes = [np.array(np.shape(slot), np.int64) for slot in slots]
    names = [b"none" if slot is None else slot.dtype.name.encode() for slot in slots]
    arguments = {
        "count": len(slots),
        "data": c_array(ctypes.c_void_p, [None if s is None else s.ctypes.data for s in slots]),
        "ranks": c_array(ctypes.c_int, [shape.size for shape in shapes]),
        "shapes": c_array(ctypes.c_void_p, [s.ctypes.data if s.size else None for s in shapes]),
        "types": c_array(ctypes.c_char_p, names),
    }
    return plugin.LinSpaceExt(*(arguments | changes).values(), None, None)


def test_it_exports_what_mindspore_looks_up_and_links_no_framework():
    exports = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", PATH).split()
    assert exports == [
        "GetAllRegisteredOps",
        "GetRegisteredOpCount",
        "IsKernelRegistered",
        "LinSpaceExt",
    ]
    needed = set(re.findall(r"NEEDED.*\[lib([\w+]+)\.so", run("readelf", "--dynamic", PATH)))
    system = {"c", "m", "pthread", "gcc_s", "stdc++", *(["asan", "ubsan"] if SANITIZED else [])}
    assert needed - system == {"infiniop", "infinirt"}


def test_it_registers_linspace_alone():
    plugin.GetAllRegisteredOps.restype = ctypes.POINTER(ctypes.c_char_p)
    plugin.IsKernelRegistered.restype = ctypes.c_bool
    assert plugin.GetAllRegisteredOps()[: plugin.GetRegisteredOpCount()] == [b"LinSpaceExt"]
    assert plugin.IsKernelRegistered(b"LinSpaceExt")
    assert not plugin.IsKernelRegistered(b"LinSpace")
    assert not plugin.IsKernelRegistered(None)


def test_the_helper_sets_the_variable_only_when_asked(monkeypatch):
    monkeypatch.setenv("MS_OP_PLUGIN_PATH", "another.so")
    assert infiniop.mindspore_plugin().is_file()
    assert os.environ["MS_OP_PLUGIN_PATH"] == "another.so"
    assert str(infiniop.mindspore_plugin(enable=True)) == os.environ["MS_OP_PLUGIN_PATH"]


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize("dtype_slot", [True, False], ids=["mint", "custom"])
def test_each_type_of_output_and_end_point(dtype, dtype_slot):
    for start, end in [(np.float32(0.1), 100), (99.9, True), (np.array([3]), np.float32(7))]:
        y = np.ones(37, dtype)
        assert call(start, end, y, dtype_slot=dtype_slot) == 0
        assert_same(y, linspace(np.asarray(start).item(), end, 37, dtype))


def test_threads_may_call_it_at_once_and_end():
    ys = np.ones((8, 100_000), np.float32)
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda end: call(0, end, ys[end]), range(8))] == [0] * 8
    for end, y in enumerate(ys):
        assert_same(y, infiniop.linspace(0, end, y.size))


NULLS = c_array(ctypes.c_void_p, [None] * 5)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        *[({"count": count}, Status.BAD_PARAM) for count in (-1, 0, 3, 6)],
        *[({name: None}, Status.BAD_PARAM) for name in ("data", "ranks", "shapes", "types")],
        ({"data": NULLS}, Status.NULL_POINTER),
        ({"shapes": NULLS}, Status.NULL_POINTER),
        ({"types": NULLS}, Status.BAD_TENSOR_DTYPE),
        ({"ranks": c_array(ctypes.c_int, [0, 0, 0, 0, -1])}, Status.BAD_TENSOR_SHAPE),
        ({"ranks": c_array(ctypes.c_int, [1, 0, 0, 0, 1])}, Status.BAD_PARAM),
        ({"start": [0, 1]}, Status.BAD_PARAM),
        ({"start": 1j}, Status.BAD_TENSOR_DTYPE),
        ({"end": 1e39}, Status.BAD_PARAM),
        ({"end": nan, "y": np.ones(4, np.int32)}, Status.BAD_PARAM),
        ({"y": np.ones(4, bool)}, Status.BAD_TENSOR_DTYPE),
        ({"y": np.ones(4, np.complex64)}, Status.BAD_TENSOR_DTYPE),
        ({"y": np.ones((2, 2))}, Status.BAD_TENSOR_SHAPE),
    ],
)
def test_a_bad_argument_gives_a_status_and_writes_nothing(change, status):
    arguments = {"start": 0, "end": 9, "y": np.ones(4, np.float32)} | change
    assert call(**arguments) == status
    assert (arguments["y"] == 1).all()


@pytest.fixture(scope="module")
def ms():
    infiniop.mindspore_plugin(enable=True)
    import mindspore

    # Under NumPy 2, MindSpore's first operator may fail if it takes integer scalars.
    (mindspore.Tensor(1.0) + mindspore.Tensor(1.0)).asnumpy()
    return mindspore


def compiled(ms, function):
    return ms.jit(function, backend="ms_backend", jit_level="O0")


@pytest.fixture(params=["pynative", "jit"])
def mint_linspace(request, ms):
    def forward(start, end, steps, dtype):
        return ms.mint.linspace(start, end, steps, dtype=dtype)

    function = compiled(ms, forward) if request.param == "jit" else forward
    return lambda start, end, steps, dtype=None: function(
        start, end, steps, dtype and getattr(ms, dtype)
    ).asnumpy()


def torch_linspace(start, end, steps, dtype=None):
    import torch

    return torch.linspace(start, end, steps, dtype=dtype and getattr(torch, dtype)).numpy()


def random_cases(seed, descending=False):
    random = np.random.default_rng(seed)
    for _ in range(5):
        ends = sorted(random.uniform(-100, 100, 2).tolist(), reverse=descending)
        yield *ends, int(random.integers(2, 300))


@pytest.mark.mindspore
@pytest.mark.xdist_group("mindspore")
class TestInMindSpore:
    @pytest.mark.parametrize("dtype", [None, "float32"])
    def test_standard(self, mint_linspace, dtype):
        for case in [*random_cases(0), (1, 10, 4), (2.5, 7, 1), (0, 1.0, 100_000)]:
            assert_same(mint_linspace(*case, dtype), torch_linspace(*case, dtype))

    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
    def test_dtypes(self, mint_linspace, dtype):
        for *ends, steps in random_cases(1):
            y, narrowed = mint_linspace(*ends, steps, dtype), np.float32(ends).tolist()
            # In F16 torch rounds every intermediate, so the measure is its F64, rounded once.
            expected = torch_linspace(*narrowed, steps, "float64" if dtype == "float16" else dtype)
            assert_same(y, expected.astype(dtype))

    def test_reversed(self, mint_linspace):
        for case in random_cases(2, descending=True):
            assert_same(mint_linspace(*case), torch_linspace(*case))

    @pytest.mark.parametrize("ends", [(0, 1), (-5, 5), (-1e3, 1e3), (-1e-5, 1e-5)], ids=str)
    def test_ranges(self, mint_linspace, ends):
        y = mint_linspace(*ends, 50)
        assert_same(y, torch_linspace(*ends, 50))
        assert_same(y[[0, -1]], np.float32(ends))

    @pytest.mark.parametrize("ends", [(nan, 1.0), (0.0, nan), (inf, 1.0), (-inf, -1.0)], ids=str)
    def test_special_values(self, mint_linspace, ends):
        assert_same(mint_linspace(*ends, 5), torch_linspace(*ends, 5))

    def test_float64_tensors_keep_their_bits_under_jit(self, ms):
        def forward(start, end):
            return ms.mint.linspace(start, end, 50, dtype=ms.float64)

        y = compiled(ms, forward)(ms.Tensor(0.1, ms.float64), ms.Tensor(0.7, ms.float64))
        assert_same(y.asnumpy(), torch_linspace(0.1, 0.7, 50, "float64"))
