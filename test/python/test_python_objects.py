"""Handles, descriptors and errors in Python."""

import copy
import re

import numpy as np
import pytest

import infiniop
from harness import ROOT, raises
from infiniop import Handle, RandomSampleDescriptor, Status, TensorDescriptor

LOGITS = np.float32([0, 2, 1])


def make_descriptor(handle):
    return RandomSampleDescriptor(
        handle, TensorDescriptor((), "int32"), TensorDescriptor((3,), "f4")
    )


def test_the_version_and_the_statuses_are_those_of_the_headers():
    header = (ROOT / "include" / "infinicore.h").read_text()
    assert f'#define INFINI_VERSION "{infiniop.__version__}"' in header
    declared = {name: int(n) for name, n in re.findall(r"INFINI_STATUS_(\w+) = (\d+)", header)}
    assert {status.name: status for status in Status} == declared


def test_the_cpu_is_the_first_device():
    cpu = infiniop.devices()[0]
    assert (cpu.type, cpu.id) == ("cpu", 0)
    assert cpu.name


def test_a_handle_keeps_its_settings():
    handle = Handle(threads=3, isa="portable")
    assert (handle.device, handle.device_id, handle.threads, handle.isa) == (
        "cpu",
        0,
        3,
        "portable",
    )


@pytest.mark.parametrize(
    ("arguments", "kind", "status", "words"),
    [
        ({"device": "tpu"}, ValueError, "DEVICE_TYPE_NOT_SUPPORTED", "tpu"),
        ({"device": "nvidia"}, ValueError, "DEVICE_TYPE_NOT_SUPPORTED", "NVIDIA"),
        ({"device": 0}, TypeError, "BAD_PARAM", "device"),
        ({"device_id": 1}, ValueError, "DEVICE_NOT_FOUND", "device_id is 1"),
        ({"device_id": 2**32}, ValueError, "BAD_PARAM", "device_id is 4294967296"),
        ({"threads": 0}, ValueError, "BAD_PARAM", "is 0"),
        ({"threads": 1.5}, TypeError, "BAD_PARAM", "threads"),
        ({"isa": "mmx"}, ValueError, "BAD_PARAM", "mmx"),
        ({"isa": "portable\0x"}, ValueError, "BAD_PARAM", "isa"),
        ({"isa": 2}, TypeError, "BAD_PARAM", "isa"),
    ],
)
def test_bad_handles(arguments, kind, status, words):
    with raises(kind, status, words):
        Handle(**arguments)


@pytest.mark.parametrize(
    ("arguments", "kind", "status", "words"),
    [
        (((-1,), "f4"), ValueError, "BAD_TENSOR_SHAPE", "[-1]"),
        (((1,) * 9, "f4"), ValueError, "BAD_TENSOR_SHAPE", "ndim is 9"),
        (((2**64 + 1,), "f4"), ValueError, "BAD_PARAM", "shape"),
        (((1.0,), "f4"), TypeError, "BAD_PARAM", "shape"),
        (((2,), "U3"), TypeError, "BAD_TENSOR_DTYPE", "U3"),
        (((2,), ">f4"), TypeError, "BAD_TENSOR_DTYPE", ">f4"),
        (((2,), None), TypeError, "BAD_TENSOR_DTYPE", "None"),
        (((2, 2), "f4", (1,)), ValueError, "BAD_TENSOR_STRIDES", "strides is [1]"),
    ],
)
def test_bad_tensor_descriptors(arguments, kind, status, words):
    with raises(kind, status, words):
        TensorDescriptor(*arguments)


def test_a_descriptor_outlives_what_it_was_made_from(target):
    with (
        Handle(target.device, isa=target.isa) as handle,
        TensorDescriptor((2,), np.uint8, (2,)) as result,
        TensorDescriptor((2, 3), np.float32, (0, 1)) as logits,
    ):
        descriptor = RandomSampleDescriptor(handle, result, logits)
    tokens, rows = np.full(3, 9, np.uint8), np.broadcast_to(LOGITS, (2, 3))
    descriptor.run(bytearray(descriptor.workspace_size), tokens[::2], rows, [0.8, 0.95], 1, 0, 1)
    assert tokens.tolist() == [2, 9, 0]


def test_closed_objects_are_refused():
    handle = Handle()
    descriptor = make_descriptor(handle)
    assert infiniop.random_sample(LOGITS, 0, handle=handle) == 1
    for _ in range(2):
        handle.close()
        descriptor.close()
    with raises(ValueError, "NULL_POINTER", "handle"):
        infiniop.random_sample(LOGITS, 0, handle=handle)
    with raises(ValueError, "NULL_POINTER", "desc"):
        descriptor.run(bytearray(descriptor.workspace_size), np.zeros((), "i4"), LOGITS, 0)


def test_an_owner_of_a_c_object_cannot_be_copied():
    with pytest.raises(TypeError, match="Handle"):
        copy.copy(Handle())


@pytest.mark.parametrize(
    ("name", "value", "kind", "status"),
    [
        ("workspace", bytearray(1), ValueError, "INSUFFICIENT_WORKSPACE"),
        ("workspace", None, ValueError, "INSUFFICIENT_WORKSPACE"),
        ("workspace", bytes(1 << 16), TypeError, "BAD_PARAM"),
        ("result", 0, TypeError, "BAD_PARAM"),
        ("result", np.zeros((), "i2"), TypeError, "BAD_TENSOR_DTYPE"),
        ("result", np.zeros(0, "i4"), ValueError, "BAD_TENSOR_SHAPE"),
        ("result", np.zeros((), ">i4"), ValueError, "BAD_PARAM"),
        ("result", np.broadcast_to(np.int32(0), ()), ValueError, "BAD_PARAM"),
        ("logits", np.zeros(3, "f2"), TypeError, "BAD_TENSOR_DTYPE"),
        ("logits", LOGITS[:2], ValueError, "BAD_TENSOR_SHAPE"),
        ("logits", LOGITS[::-1], ValueError, "BAD_TENSOR_STRIDES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_run_refuses_arrays_that_c_would_misuse(handle, name, value, kind, status):
    descriptor = make_descriptor(handle)
    good = {
        "workspace": bytearray(descriptor.workspace_size),
        "result": np.zeros((), "i4"),
        "logits": LOGITS,
    }
    with raises(kind, status, name):
        descriptor.run(**good | {name: value}, random_val=0.8)
    descriptor.run(**good, random_val=0.8)
    assert good["result"] == 2
