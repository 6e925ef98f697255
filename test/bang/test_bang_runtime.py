"""infinirt on BANG: devices, memory, streams and events."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import SIMULATED, check, refused, run_python, tensor
from harness.capi import Operator
from infiniop import Handle, capture, random_sample
from infiniop._core.native import ffi, lib
from infiniop._core.runtime import current_device, query
from reference.sample import Draw

pytestmark = pytest.mark.usefixtures("card")
simulator_only = pytest.mark.skipif(not SIMULATED, reason="built for a card")

BANG, NULL = lib.INFINI_DEVICE_BANG, ffi.NULL
H2H, H2D, D2H, D2D = range(4)


def call(name, *arguments):
    check(getattr(lib, f"infinirt{name}")(*arguments))


@pytest.fixture
def make():
    """Makes a block, a stream or an event on BANG device 0, the test's current device."""
    undo = {
        "Malloc": "Free",
        "MallocHost": "FreeHost",
        "StreamCreate": "StreamDestroy",
        "EventCreate": "EventDestroy",
    }
    made = []

    def make(name, *arguments):
        out = ffi.new("void **")
        call(name, out, *arguments)
        made.append((undo[name], out[0]))
        return ffi.cast("char *", out[0])

    with current_device("bang", 0):
        yield make
        for name, pointer in made:
            call(name, pointer)


def read(block, size):
    host = ffi.new("char[]", size)
    call("Memcpy", host, block, size, D2H)
    return ffi.unpack(host, size)


def free_bytes(device_id=0):
    free, total = ffi.new("size_t *"), ffi.new("size_t *")
    call("GetMemInfo", BANG, device_id, free, total)
    assert 0 < free[0] <= total[0]
    return free[0]


def current():
    device, device_id = ffi.new("infiniDevice_t *"), ffi.new("int *")
    call("GetDevice", device, device_id)
    return device[0], device_id[0]


def test_blocking_copies_and_fills(make):
    first, second = make("Malloc", 6), make("Malloc", 6)
    assert int(ffi.cast("uintptr_t", first)) % 64 == 0
    call("Memcpy", first, b"abcdef", 6, H2D)
    call("Memset", second, ord("."), 6)
    call("Memcpy", second + 1, first + 2, 3, D2D)
    assert read(second, 6) == b".cde.."


def test_a_stream_keeps_its_order_and_can_wait_for_another(make):
    block, pinned, copy = make("Malloc", 4), make("MallocHost", 4), ffi.new("char[5]")
    writer, reader = make("StreamCreate"), make("StreamCreate")
    start, written = make("EventCreate"), make("EventCreate")
    call("EventRecord", start, writer)
    call("MemsetAsync", block, ord("a"), 4, writer)
    call("MemsetAsync", block + 1, ord("b"), 2, writer)
    call("EventRecord", written, writer)
    call("StreamWaitEvent", reader, written)
    call("MemcpyAsync", pinned, block, 4, D2H, reader)
    call("MemcpyAsync", copy, pinned, 4, H2H, reader)
    call("StreamSynchronize", reader)
    assert ffi.string(copy) == b"abba"
    assert query("infinirtEventStatus_t", lib.infinirtEventQuery, written) == 0
    milliseconds = ffi.new("float *", -1)
    call("EventElapsedTime", milliseconds, start, written)
    assert milliseconds[0] >= 0


def test_elapsed_time_spans_streams_and_idleness(make):
    start, end = make("EventCreate"), make("EventCreate")
    began = time.perf_counter()
    for event in (start, end):
        call("EventRecord", event, make("StreamCreate"))
        call("EventSynchronize", event)
        time.sleep(0.01)
    milliseconds = ffi.new("float *")
    call("EventElapsedTime", milliseconds, start, end)
    assert 10 <= milliseconds[0] <= 1000 * (time.perf_counter() - began)


def test_the_sampler_follows_the_work_in_its_stream(make):
    handle = Handle("bang")
    operator = Operator("RandomSample", handle._pointer, tensor((), "U8"), tensor((3,), "F32"))
    size, stream = operator.workspace_size, make("StreamCreate")
    workspace, token, logits = (make("Malloc", n) for n in (size, 1, 12))
    row = np.float32([0, 2, 1])
    call("MemcpyAsync", logits, ffi.from_buffer(row), 12, H2D, stream)
    arguments = workspace, size, token, logits, *Draw(0.8), stream
    check(lib.infiniopRandomSample(operator.pointer, *arguments))
    assert read(token, 1) == b"\2"


def test_it_captures_no_graph(make):
    with refused("DEVICE_TYPE_NOT_SUPPORTED", "only the CPU captures graphs"):
        call("StreamBeginCapture", NULL, lib.INFINIRT_STREAM_CAPTURE_MODE_GLOBAL)


def test_its_work_is_no_part_of_a_graph_of_the_cpu():
    with capture(), current_device("bang", 0):
        assert random_sample(np.float32([0, 2, 1]), 0.8, device="bang") == 2


def test_a_device_or_a_size_that_there_is_not(make):
    count = query("int", lib.infinirtGetDeviceCount, BANG)
    with refused("DEVICE_NOT_FOUND", f"device_id is {count}"):
        call("SetDevice", BANG, count)
    with refused("INTERNAL_ERROR", "cnrtMalloc failed"):
        make("Malloc", 2**60)


@simulator_only
@pytest.mark.parametrize("wait", ["StreamSynchronize", "DeviceSynchronize", "EventSynchronize"])
def test_work_is_not_done_until_something_waits(make, wait):
    block, stream, event = make("Malloc", 2), make("StreamCreate"), make("EventCreate")
    call("MemsetAsync", block, 1, 2, stream)
    call("EventRecord", event, stream)
    assert read(block, 2) == b"\xff\xff"
    call(wait, *{"StreamSynchronize": [stream], "EventSynchronize": [event]}.get(wait, []))
    assert read(block, 2) == b"\1\1"


@simulator_only
def test_each_thread_has_a_null_stream_of_its_own(make):
    def fill():
        with current_device("bang", 0):
            call("MemsetAsync", block, 1, 1, NULL)

    block = make("Malloc", 1)
    with ThreadPoolExecutor(1) as other:
        other.submit(fill).result()
    call("StreamSynchronize", NULL)
    assert read(block, 1) == b"\xff"
    call("DeviceSynchronize")
    assert read(block, 1) == b"\1"


@simulator_only
def test_a_forked_child_has_no_device():
    code = """
        import infiniop, os
        infiniop.Handle("bang")
        if os.fork() == 0:
            try:
                infiniop.Handle("bang")
            except infiniop.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "CNRT does not survive a fork" in run_python(code)


@simulator_only
@pytest.mark.parametrize("seed", ["0", "1"], ids=["NotReady", "Busy"])
def test_polling_an_event_ends(make, monkeypatch, seed):
    monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_SEED", seed)
    event = make("EventCreate")
    call("EventRecord", event, NULL)
    assert [query("infinirtEventStatus_t", lib.infinirtEventQuery, event) for _ in "ab"] == [1, 0]


@simulator_only
def test_misuse_is_named(make):
    block, stream, host = make("Malloc", 8), make("StreamCreate"), ffi.new("char[9]")
    for words, name, *arguments in [
        ("not device memory", "Memcpy", host, block, 8, H2D),
        ("not host memory", "Memcpy", block, host, 8, D2H),
        ("not device memory", "MemcpyAsync", block, host, 8, D2D, stream),
        ("9 bytes at offset 0 of 8", "Memcpy", host, block, 9, D2H),
        ("is no block of device 0", "Free", block + 1),
        ("not from cnrtHostMalloc", "FreeHost", host),
        ("is no queue of device 0", "StreamSynchronize", host),
    ]:
        with refused("BAD_PARAM", words):
            call(name, *arguments)
    with current_device("bang", 1):
        with refused("BAD_PARAM", "in no live block of device 1"):
            read(block, 8)
        with refused("BAD_PARAM", "is no queue of device 1"):
            call("StreamSynchronize", stream)


@simulator_only
def test_a_block_freed_under_a_stream_is_reported(make):
    stream, block = make("StreamCreate"), ffi.new("void **")
    call("Malloc", block, 8)
    call("MemsetAsync", block[0], 0, 8, stream)
    call("Free", block[0])
    with refused("BAD_PARAM", "in no live block"):
        call("StreamSynchronize", stream)


@simulator_only
@pytest.mark.parametrize("sign", [1, -1])
def test_rows_further_apart_than_32_bits_reach(make, sign):
    # The simulator leaves a MiB between blocks.
    first, *_, last = [make("Malloc", 12) for _ in range(4100)][::sign]
    call("Memcpy", first, ffi.from_buffer(np.float32([0, 2, 1])), 12, H2D)
    call("Memcpy", last, ffi.from_buffer(np.float32([0, 1, 2])), 12, H2D)
    assert abs(last - first) > 2**32
    logits, handle = tensor((2, 3), "F32", ((last - first) // 4, 1)), Handle("bang")
    operator = Operator("RandomSampleBatch", handle._pointer, tensor((2,), "U8"), logits)
    size = operator.workspace_size
    workspace, tokens = make("Malloc", size), make("Malloc", 2)
    operator(workspace, size, tokens, first, [0, 0], [1, 1], [0, 0], [1, 1], 2)
    assert read(tokens, 2) == b"\1\2"


@simulator_only
def test_a_handle_uses_its_own_device_and_leaves_the_current_one(make):
    handle, row = Handle("bang", 1), np.float32([0, 2, 1])
    operator = Operator("RandomSample", handle._pointer, tensor((), "U8"), tensor((3,), "F32"))
    mine, before, block = make("Malloc", 1), free_bytes(1), ffi.new("void **")
    with current_device("bang", 1):
        call("Malloc", block, 1024)
        there = ffi.cast("char *", block[0])
        call("Memcpy", there, ffi.from_buffer(row), 12, H2D)
    assert free_bytes(1) == before - 1024

    operator(there + 512, operator.workspace_size, there + 12, there, *Draw(0.8))
    assert random_sample(row, 0.8, handle=handle) == 2
    assert current() == (BANG, 0)
    assert read(mine, 1) == b"\xff"  # CNRT's own current device is back too
    with current_device("bang", 1):
        assert read(there + 12, 1) == b"\2"
        call("Free", there)
    assert free_bytes(1) == before
