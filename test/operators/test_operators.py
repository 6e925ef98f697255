"""Every case in `cases`, in every way that an operator can be run."""

import itertools
import mmap
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import infiniop
from cases import CASES
from harness import BANG, CPUS, FLOATS, LAYOUTS, ROOT, Operator, refused
from harness.calls import F16, F32, Source, assert_same, packed, unpacked
from harness.capi import describe
from infiniop._core.native import lib
from reference.functions import FUNCTIONS

# The functions of one element share all but their formula, so a few can stand for the rest.
FAMILIES = [name for name in CASES if name not in FUNCTIONS or name in ("neg", "silu")]
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
every_family = pytest.mark.parametrize("case", [CASES[name] for name in FAMILIES], ids=FAMILIES)


def create(handle, case, call, arrays):
    return Operator(case.c_name, handle, *map(describe, arrays), *call.parameters)


def run_unguarded(case, call, arrays):
    create(CPUS[-1].handle(), case, call, arrays).on(arrays, *call.settings)


def check_unguarded(case, call, arrays):
    run_unguarded(case, call, arrays)
    call.check_all(arrays[: len(call.results)], arrays[len(call.results) :])


@every_case
def test_any_call_gives_the_reference(case):
    # A profile that asks for more examples gets that many times more.
    @settings(max_examples=case.examples * settings.default.max_examples // 100)
    @given(st.data())
    def test(data):
        source = Source(lambda least, most: data.draw(st.integers(least, most)))
        call, layout = case.draw(source), source.choice(LAYOUTS)
        outs = source.outputs(call)
        for target in CPUS:
            call.check_all(call.run(target, case.c_name, outs, layout=layout))
            for out in unpacked(packed(outs)):
                out[...] = np.ones((), out.dtype)

        for result, out in zip(call.results, outs, strict=True):
            for place in result.in_place if result else ():
                inputs = list(call.inputs)
                if (inputs[place].shape, inputs[place].dtype) == (out.shape, out.dtype):
                    out[...], inputs[place] = inputs[place], out
                    call.run(source.choice(CPUS), case.c_name, outs, inputs, layout=layout)
                    call.check_all(outs)

    test()


@every_family
def test_every_length_up_to_70(case):
    for length in range(1, 71):
        source = Source.seeded(length, (2, length), FLOATS[length % 3])
        call = case.draw(source)
        for target in CPUS:
            outs = source.outputs(call)
            call.check_all(call.run(target, case.c_name, outs, layout=LAYOUTS[length % 2]))


@pytest.mark.parametrize("name", [*FUNCTIONS, "leaky_relu"])
@pytest.mark.parametrize("target", CPUS, ids=str)
def test_a_tail_is_computed_as_the_body_is(name, target):
    function, handle = getattr(infiniop, name), infiniop.Handle(isa=target.isa)
    for dtype in FLOATS:
        x = Source.seeded(1).values((256,), dtype)
        whole = function(x, handle=handle)
        for length in range(1, 71):
            assert_same(function(x[:length], handle=handle), whole[:length])


@every_family
def test_threads_change_no_bit(case):
    for seed, shape in enumerate([(3, 67, 1031), (1, 200_003), (5, 9001, 3)]):
        source = Source.seeded(seed, shape)
        call = case.draw(source)
        first = call.run(CPUS[-1], case.c_name, source.outputs(call))
        call.check_all(first)
        for threads in (2, 5):
            outs = call.run(CPUS[-1], case.c_name, source.outputs(call), threads=threads)
            for pair in zip(unpacked(packed(outs)), unpacked(packed(first)), strict=True):
                assert_same(*pair)


def far_apart(array):
    """A copy whose first axis spans more than 2^31 elements, in pages that are never touched."""
    if array is None or not array.ndim or len(array) < 2:
        return array
    step = (2**31 // (len(array) - 1) + 1) * array.itemsize
    no_reserve = 0x4000
    pages = mmap.mmap(-1, step * len(array), mmap.MAP_PRIVATE | no_reserve)
    view = np.ndarray(array.shape, array.dtype, pages, 0, (step, *array.copy().strides[1:]))
    view[...] = array
    return view


@every_family
def test_offsets_past_2_to_the_31(case):
    for seed in range(3):
        source = Source.seeded(seed, (3, 2, 19))
        call = case.draw(source)
        arrays = [far_apart(array) for array in (*source.outputs(call), *call.inputs)]
        check_unguarded(case, call, arrays)


@every_family
def test_an_output_may_not_overlap_another_tensor(case):
    source = Source.seeded(0, (4, 6), F32)
    call = case.draw(source)
    tensors = [*source.outputs(call), *call.inputs]
    count = len(call.results)
    written = [*range(count), *(count + place for place in call.updated)]
    for first, second in itertools.product(written, range(len(tensors))):
        out, array = tensors[first], tensors[second]
        if first == second or any(tensor is None or not tensor.size for tensor in (out, array)):
            continue
        # The output starts at byte 2040, and the other's last element holds byte 2040 or 2044.
        store, arrays = np.zeros(4096, np.uint8), list(tensors)
        arrays[first] = np.ndarray(out.shape, out.dtype, store, 2040)
        shared = 2044 if out.nbytes > 4 else 2040
        start = (shared // array.itemsize + 1 - array.size) * array.itemsize
        arrays[second] = np.ndarray(array.shape, array.dtype, store, start)
        with refused("BAD_PARAM", "which would corrupt the result"):
            run_unguarded(case, call, arrays)
        assert not store.any()


@every_family
def test_views_may_interleave(case):
    source = Source.seeded(0, (4, 6), F32)
    call = case.draw(source)
    arrays = [*source.outputs(call), *call.inputs]
    store = np.zeros((1000, max(len(arrays), 3), 8), np.uint8)
    for lane, array in enumerate(arrays):
        if array is not None and lane - len(call.results) not in call.dense_rows:
            view = store[: array.size, lane, : array.itemsize].view(array.dtype)
            arrays[lane] = view.reshape(array.shape)
            arrays[lane][...] = array
    check_unguarded(case, call, arrays)


@every_case
def test_bang_declines(case):
    source = Source.seeded(0, (2, 3), F16)
    call = case.draw(source)
    with refused("NOT_IMPLEMENTED", f"{case.name}: "):
        create(BANG.handle(), case, call, [*source.outputs(call), *call.inputs])


@every_case
def test_python_gives_the_reference_on_the_first_call_and_from_its_cache(case):
    function, handle = getattr(infiniop, case.function), infiniop.Handle()
    for seed in range(10):
        source = Source.seeded(seed, (2, 6) if seed % 2 else None)
        call = case.draw(source)
        for _ in range(2):
            outs = source.outputs(call)
            given = unpacked(packed(outs))
            returned = unpacked(call.through(function, out=packed(outs), handle=handle))
            assert list(map(id, returned)) == list(map(id, given))
            call.check_all(outs)
        if case.name != "cpy":
            made = (unpacked(call.through(function, handle=handle)) for _ in range(2))
            results = filter(None, call.results)
            for result, out, first, again in zip(results, given, *made, strict=True):
                assert type(first) is np.ndarray and first.shape == out.shape
                assert first is not again
                assert_same(again, first)
                if first.dtype == result.dtype:
                    result.check(first)


def test_headers_exports_python_cases_and_docs_name_the_same_operators():
    headers = "".join(path.read_text() for path in (ROOT / "include/infiniop/ops").glob("*.h"))
    # These take settings with each run, and have test files of their own.
    apart = {"RandomSample", "RandomSampleBatch", "Sample", "VerifyDraft", "Gemm", "Linspace"}
    declared = set(re.findall(r"infiniopCreate(\w+)Descriptor\(", headers)) - apart
    assert declared == {case.c_name for case in CASES.values()}
    assert all(callable(getattr(lib, name)) for name in re.findall(r"(infiniop\w+)\(", headers))
    assert {case.function for case in CASES.values()} <= set(infiniop.__all__)

    page = (ROOT / "docs/operators.md").read_text()
    pages = page + (ROOT / "docs/decoder.md").read_text()
    rows = re.findall(r"^\| `(\w+)\(.*?\)` \| ([\w, ]+) \|", pages, re.MULTILINE)
    documented = [(name, c_name) for name, c_names in rows for c_name in c_names.split(", ")]
    assert sorted(documented) == sorted((case.function, case.c_name) for case in CASES.values())
    bounds = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| ([\de.-]+) \|", page, re.MULTILINE)
    stated = {name: (float(ulps), float(absolute)) for name, ulps, absolute in bounds}
    assert stated == {name: f[2:] for name, f in FUNCTIONS.items() if f.ulps}
