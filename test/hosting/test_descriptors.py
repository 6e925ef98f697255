"""Handles and tensor descriptors in the C API."""

import pytest

from harness import Operator, check, refused, tensor
from infiniop._core.native import ffi, lib

NULL = ffi.NULL


@pytest.mark.parametrize(
    ("shape", "dtype", "strides", "status", "words"),
    [
        ((2,), "INVALID", None, "DTYPE", "dtype is 0"),
        ((2,), 20, None, "DTYPE", "dtype is 20"),
        ((1,) * 9, "F32", None, "SHAPE", "ndim is 9, expected at most 8"),
        ((2**64 - 1,), "F32", None, "SHAPE", "shape is [-1]"),
        ((2**56 + 1,), "U8", (0,), "SHAPE", "at most 2^56 elements"),
        ((2**32, 2**32), "U8", None, "SHAPE", "at most 2^56 elements"),
        ((0, 2**40, 2**40), "U8", None, "SHAPE", "at most 2^56 elements"),
        ((2**54 + 1,), "F32", None, "SHAPE", "more than 2^56 bytes"),
        ((2,), "U8", (2**56,), "STRIDES", "more than 2^56 bytes"),
        ((2, 2), "U8", (2**55, -(2**55)), "STRIDES", "more than 2^56 bytes"),
        ((3,), "F64", (-(2**63),), "STRIDES", "more than 2^56 bytes"),
    ],
)
def test_bad_tensor_descriptors(shape, dtype, strides, status, words):
    with refused(f"BAD_TENSOR_{status}", words):
        tensor(shape, dtype, strides)


@pytest.mark.parametrize(
    ("shape", "dtype", "strides"),
    [
        ((1,) * 8, "F32", None),
        ((2**56,), "U8", None),
        ((2**54,), "F32", None),
        ((2,), "U8", (1 - 2**56,)),
        ((1, 2), "F64", (2**63 - 1, 1)),  # the stride of a single element is never used
        ((0, 2), "F64", (2**63 - 1, 2**63 - 1)),
    ],
)
def test_tensor_descriptors_at_the_limits(shape, dtype, strides):
    assert tensor(shape, dtype, strides) != NULL


@pytest.mark.parametrize(
    ("shape", "dtype", "given", "strides"),
    [
        ([2, 3, 4], "F16", None, [12, 4, 1]),
        ([2, 3], "I64", [0, -5], [0, -5]),
        ([3, 64], "Q4_0", [96, 1], [96, 1]),
        ([], "F32", None, []),
    ],
)
def test_a_tensor_descriptor_tells_what_it_holds(shape, dtype, given, strides):
    described, code, ndim = (
        tensor(shape, dtype, given),
        ffi.new("infiniDtype_t *"),
        ffi.new("size_t *"),
    )
    lengths, steps = ffi.new("size_t[]", [7] * 4), ffi.new("ptrdiff_t[]", [7] * 4)
    check(lib.infiniopGetTensorDtype(described, code))
    check(lib.infiniopGetTensorNdim(described, ndim))
    check(lib.infiniopGetTensorShape(described, lengths))
    check(lib.infiniopGetTensorStrides(described, steps))
    assert (code[0], ndim[0]) == (getattr(lib, f"INFINI_DTYPE_{dtype}"), len(shape))
    untouched = [7] * (4 - len(shape))
    assert (list(lengths), list(steps)) == (shape + untouched, strides + untouched)


@pytest.mark.parametrize(
    ("device", "device_id", "status", "words"),
    [
        (lib.INFINI_DEVICE_CPU, 1, "DEVICE_NOT_FOUND", "device_id is 1"),
        (lib.INFINI_DEVICE_CPU, -1, "DEVICE_NOT_FOUND", "device_id is -1"),
        (lib.INFINI_DEVICE_NVIDIA, 0, "DEVICE_TYPE_NOT_SUPPORTED", "NVIDIA"),
        (lib.INFINI_DEVICE_TYPE_COUNT, 0, "DEVICE_TYPE_NOT_SUPPORTED", "device is 11"),
    ],
)
def test_absent_devices(device, device_id, status, words):
    out = ffi.new("infiniopHandle_t *")
    with refused(status, words):
        check(lib.infiniopCreateHandleOnDevice(out, device, device_id))
    assert out[0] == NULL


def test_a_refused_setting_leaves_the_old_one(target):
    handle, count = target.handle(threads=256), ffi.new("int *")
    for bad in (-1, 0, 257):
        with refused("BAD_PARAM", f"is {bad}, expected 1 to 256"):
            check(lib.infiniopSetThreadCount(handle, bad))
    check(lib.infiniopGetThreadCount(handle, count))
    assert count[0] == 256

    before, after = ffi.new("char **"), ffi.new("char **")
    check(lib.infiniopGetIsa(handle, before))
    with refused("BAD_PARAM", 'isa is "mmx"'):
        check(lib.infiniopSetIsa(handle, b"mmx"))
    check(lib.infiniopGetIsa(handle, after))
    assert ffi.string(after[0]) == ffi.string(before[0])


def test_each_null_pointer_is_refused(target):
    handle, result, logits = target.handle(), tensor((), "I32"), tensor((4,), "F32")
    operator = Operator("RandomSample", handle, result, logits)
    out, number = ffi.cast("void *", memory := ffi.new("size_t *")), ffi.new("int *")
    good_calls = {
        "CreateHandle": [out],
        "CreateHandleOnDevice": [out, 0, 0],
        "GetThreadCount": [handle, number],
        "SetThreadCount": [handle, 1],
        "GetIsa": [handle, out],
        "SetIsa": [handle, ffi.new("char[]", b"portable")],
        "CreateTensorDescriptor": [out, 1, ffi.new("size_t *", 4), NULL, lib.INFINI_DTYPE_F32],
        **{f"GetTensor{part}": [logits, out] for part in ("Dtype", "Ndim", "Shape", "Strides")},
        "CreateRandomSampleDescriptor": [handle, out, result, logits],
        "GetRandomSampleWorkspaceSize": [operator.pointer, out],
        "GetDescriptorDeviceType": [operator.pointer, out],
        "GetDescriptorDeviceId": [operator.pointer, number],
    }
    for name, arguments in good_calls.items():
        for at, argument in enumerate(arguments):
            if isinstance(argument, ffi.CData) and argument != NULL:
                with refused("NULL_POINTER", "is NULL"):
                    check(
                        getattr(lib, f"infiniop{name}")(*arguments[:at], NULL, *arguments[at + 1 :])
                    )
    assert memory[0] == 0
    with refused("NULL_POINTER", "desc is NULL"):
        check(lib.infiniopRandomSample(NULL, NULL, 0, NULL, NULL, 0, 0, 0, 0, NULL))


def test_every_destructor_accepts_null():
    names = [name for name in dir(lib) if name.startswith("infiniopDestroy")]
    assert {getattr(lib, name)(NULL) for name in names} == {lib.INFINI_STATUS_SUCCESS}
