"""Every case in `cases`, in every way that an operator can be run."""

import itertools
import mmap
import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import infiniop
from cases import CASES
from cases.support.calls import Source, assert_same, packed, unpacked
from cases.support.declare import REFUSED_RUNS
from harness import BANG, CPUS, FLOATS, LAYOUTS, ROOT, Operator, refused
from harness.capi import address, describe
from harness.operators import check_in_place, every_case, every_entry, thorough_cases
from infiniop._core.native import ffi, lib
from reference.dtypes import F16, F32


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
            call.refill(outs)
        check_in_place(case, call, outs, source.choice(CPUS), layout=layout)

    test()


@thorough_cases
def test_every_length_up_to_70(case):
    for length in range(1, 71):
        source = Source.seeded(length, (2, length), FLOATS[length % 3])
        call = case.draw(source)
        for target in CPUS:
            outs = source.outputs(call)
            call.check_all(call.run(target, case.c_name, outs, layout=LAYOUTS[length % 2]))


@thorough_cases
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


@thorough_cases
def test_offsets_past_2_to_the_31(case):
    for seed in range(3):
        source = Source.seeded(seed, (3, 2, 19))
        call = case.draw(source)
        outs = [out if call.undescribed else far_apart(out) for out in source.outputs(call)]
        check_unguarded(case, call, [*outs, *map(far_apart, call.inputs)])


@thorough_cases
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
        # The output starts at byte 2**15, and the other's last element holds that or a later one.
        store, arrays = np.zeros(2**16, np.uint8), list(tensors)
        arrays[first] = np.ndarray(out.shape, out.dtype, store, 2**15)
        shared = 2**15 + 4 * (out.nbytes > 4)
        start = (shared // array.itemsize + 1 - array.size) * array.itemsize
        arrays[second] = np.ndarray(array.shape, array.dtype, store, start)
        with refused("BAD_PARAM", "which would corrupt the result"):
            run_unguarded(case, call, arrays)
        assert not store.any()


@thorough_cases
def test_views_may_interleave(case):
    source = Source.seeded(0, (4, 6), F32)
    call = case.draw(source)
    arrays = [*source.outputs(call), *call.inputs]
    store = np.zeros((1024, max(len(arrays), 3), 8), np.uint8)
    for lane, array in enumerate(arrays):
        place = lane - len(call.results)
        if array is not None and not (place in call.dense_rows or (place < 0 and call.undescribed)):
            view = store[: array.size, lane, : array.itemsize].view(array.dtype)
            arrays[lane] = view.reshape(array.shape)
            arrays[lane][...] = array
    check_unguarded(case, call, arrays)


@thorough_cases
def test_a_run_with_bad_memory_writes_nothing(case):
    source = Source.seeded(1, (4, 6), F32)
    call = case.draw(source)
    # Transposed, the first output needs a workspace if anything does.
    order = "C" if call.undescribed else "F"
    outs = [out if out is None else out.copy(order) for out in source.outputs(call)]
    tensors = [*outs, *call.inputs]
    written = [*unpacked(packed(outs)), *(call.inputs[place] for place in call.updated)]
    before = [array.copy() for array in written]
    operator = create(CPUS[-1].handle(), case, call, tensors)
    workspace, pointers = np.empty(operator.workspace_size, np.uint8), list(map(address, tensors))

    def run(pointers, size=workspace.size):
        operator(address(workspace), size, *pointers, *call.settings)

    for place in (place for place, array in enumerate(tensors) if array is not None and array.size):
        with refused("NULL_POINTER", "is NULL"):
            run([*pointers[:place], ffi.NULL, *pointers[place + 1 :]])
    if outs[0].itemsize > 1:
        with refused("BAD_PARAM", "expected an address aligned"):
            run([pointers[0] + 1, *pointers[1:]])
    if workspace.size:
        with refused("INSUFFICIENT_WORKSPACE", f"{case.name}: "):
            run(pointers, workspace.size - 1)
    for pair in zip(written, before, strict=True):
        assert_same(*pair)
    run(pointers)
    call.check_all(outs)


@every_entry(REFUSED_RUNS)
def test_a_run_with_bad_data_writes_nothing(function):
    for name, call, words in function():
        outs = Source.seeded(0).outputs(call)
        before = [out.copy() for out in outs]
        with refused("BAD_PARAM", words):
            call.run(CPUS[-1], CASES[name].c_name, outs, threads=3)
        for pair in zip(outs, before, strict=True):
            assert_same(*pair)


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
        if not case.needs_out:
            made = (unpacked(call.through(function, handle=handle)) for _ in range(2))
            results = filter(None, call.results)
            for result, out, first, again in zip(results, given, *made, strict=True):
                assert type(first) is np.ndarray and first.shape == out.shape
                assert first is not again
                assert_same(again, first)
                if first.dtype == result.dtype:
                    result.check(first)


def test_every_operator_has_a_case_a_fuzz_recipe_and_a_python_function():
    def text_of(pattern):
        return "".join(path.read_text() for path in ROOT.glob(pattern))

    headers = text_of("include/infiniop/ops/*.h")
    declared = set(re.findall(r"infiniopCreate(\w+)Descriptor\(", headers))
    assert all(callable(getattr(lib, name)) for name in re.findall(r"(infiniop\w+)\(", headers))

    # These take settings with each run, and have test files of their own.
    apart = {"RandomSample", "RandomSampleBatch", "Sample", "SampleEx", "SampleBatch", "Score"}
    apart |= {"BeamStep", "VerifyDraft", "VerifyDraftEx", "Gemm", "Linspace"}
    apart |= {"SampleShard", "MergeShards"}
    assert {case.c_name for case in CASES.values()} == declared - apart
    assert {case.function for case in CASES.values()} <= set(infiniop.__all__)
    sources = text_of("test/fuzz/*.h") + text_of("src/ops/unary.def")
    starts = r'FUZZ\(|UNARY\(|FUZZ_WITH_MESSAGES_OF\("\w+", '
    recipes = re.findall(rf"^(?:{starts})(\w+),", sources, re.MULTILINE)
    # requests.h tries the first. The second refuses random bytes, so its tests damage real records.
    assert sorted(recipes) == sorted(declared - {"SampleBatch", "MergeShards"})
