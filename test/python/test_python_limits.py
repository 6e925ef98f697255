"""Limits come before work, caches are bounded in bytes, and a lack of memory is an Error."""

import itertools
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import infiniop as op
from harness import raises, run_python
from infiniop._core import workspace

ROW, BATCH = np.float32([0, 2, 1]), np.zeros((2, 3), np.float32)
ENDLESS = range(2**40)
BLOCK = np.zeros(34, np.uint8)


def broadcast(dtype, *shape):
    return np.broadcast_to(np.zeros((), dtype), shape)


def cube(length):
    return [[[0.0] * length] * length] * length


PAST_A_LIMIT = {
    "logits": (lambda: op.sample(broadcast("f4", 2**29)), "16777216"),
    "swapped logits": (lambda: op.random_sample(broadcast(">f4", 2**29), 0.5), "16777216"),
    "range of logits": (lambda: op.sample(range(2**29)), "16777216"),
    "ranges of logits": (lambda: op.random_sample([range(2**29)], 0.5), "16777216"),
    "batch": (lambda: op.sample(broadcast("f4", 2**40, 1), seed=ENDLESS), "2147483647"),
    "random batch": (lambda: op.random_sample(broadcast("f4", 2**40, 2), 0.5), "2147483647"),
    "target": (lambda: op.verify_draft(broadcast("f4", 2, 2**29), [0]), "16777216"),
    "draft": (lambda: op.verify_draft(BATCH, ENDLESS), "draft_tokens"),
    "draft_probs": (lambda: op.verify_draft(BATCH, [0], broadcast("f4", 1, 2**29)), "draft_probs"),
    "uniform": (lambda: op.verify_draft(BATCH, [0], uniform=range(2**29)), "uniform has shape"),
    "history": (lambda: op.sample(ROW, history=ENDLESS), "at most 2147483647"),
    "longer than len": (lambda: op.sample(ROW, history=range(2**70)), "2^64 or more"),
    "prompt": (lambda: op.sample(BATCH, prompt=[[], broadcast("i8", 2**31)]), "prompt in row 1"),
    "mask": (lambda: op.sample(ROW, mask=broadcast("i4", 2**29)), "mask has length"),
    "rows": (lambda: op.sample(BATCH, top_p=broadcast("f4", 2**29)), "536870912 rows"),
    "wide rows": (lambda: op.sample(BATCH, top_p=broadcast("f4", 2, 2**29)), "expected a number"),
    "range of rows": (lambda: op.sample(BATCH, seed=range(2**70)), "rows"),
    "column": (lambda: op.random_sample(BATCH, range(2**29)), "random_val has shape"),
    "Sampler": (lambda: op.Sampler(history=ENDLESS), "at most 2147483647"),
    "Sampler's rows": (lambda: op.Sampler(history=broadcast("i4", 2**40, 1)), "at most"),
    "Sampler's prompt": (lambda: op.Sampler(prompt=broadcast("i1", 2**31)), "at most"),
    "accept": (lambda: op.Sampler().accept(ENDLESS), "at most 2147483647"),
    "shape": (lambda: op.repeat(ROW, ENDLESS), "at most 8 axes"),
    "widths": (lambda: op.pad(ROW, [broadcast("i8", 2**40)]), "at most 8 axes"),
    "generator": (lambda: op.TensorDescriptor(itertools.count(), "f4"), "at most 8 axes"),
    "topk": (lambda: op.topk(broadcast(">f2", 2**31), 1), "2147483647"),
    "mismatch": (lambda: op.add(broadcast(">f4", 2**29), ROW), "add"),
}


@pytest.mark.parametrize(("call", "words"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_limit_comes_before_any_copy(call, words):
    tracemalloc.start()
    try:
        with pytest.raises(op.Error) as caught:
            call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert words in caught.value.message and not isinstance(caught.value, MemoryError)
    assert peak < 1 << 20


def test_with_a_status_a_history_past_the_limit_fails_only_its_row():
    assert op.sample(BATCH, history=[ENDLESS, []], top_k=1, status=True).tokens.tolist() == [-1, 0]


def test_a_list_that_holds_itself():
    items = []
    items.append(items)
    with pytest.raises(op.Error, match="neg: x"):
        op.neg(items)


@pytest.mark.unsanitized("the sanitizer aborts on an impossible allocation")
@pytest.mark.parametrize(
    "call",
    [
        lambda: op.neg(broadcast("f4", 2**50)),
        lambda: op.argmax(broadcast(">f4", 2**50)),
        lambda: op.dup(range(2**50)),
        lambda: op.dup(range(2**70)),
        lambda: op.neg(cube(2**17)),
        lambda: op.linspace(0, 1, 2**50),
        lambda: op.sample(broadcast("f4", 2**30, 2**24), probs=True),
        lambda: op.random_sample(broadcast("f4", 2**30, 2**24), 0.5),
        lambda: op.verify_draft(broadcast("f4", 2**30, 2**24), broadcast("i4", 2**30 - 1)),
        lambda: op.Sampler(prompt=broadcast("i4", 2**25, 2**25)),
        lambda: op.dup(op.QuantizedArray(np.broadcast_to(BLOCK, (2**45, 34)), "q8_0")),
    ],
)
def test_what_no_memory_holds_is_a_memory_error(call):
    with raises(MemoryError, "INTERNAL_ERROR", "memory") as caught:
        call()
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, op.Error) and isinstance(error, MemoryError)
        assert isinstance(error, RuntimeError) and error.message == caught.value.message


@pytest.mark.unsanitized("the sanitizer needs its address space")
def test_a_process_that_runs_out_of_memory_gets_errors_and_goes_on():
    code = """
        import resource
        import numpy as np
        import infiniop as op

        handle = op.Handle(threads=1)
        row, pixel = np.zeros(1 << 24, np.float32), np.ones((1, 2), np.float32)

        def captured():
            with op.capture():
                op.softmax(row[::2], out=row[::2], handle=handle)

        calls = [
            lambda: op.sample(row, top_p=0.9, handle=handle),
            lambda: op.random_sample(row, 0.5, handle=handle),
            lambda: op.softmax(row[::2], out=row[::2], handle=handle),
            lambda: op.upscale(pixel, 1 << 24, "bilinear", out=row[None], handle=handle),
            lambda: op.Sampler(history=row.view(np.int32)),
            captured,
        ]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (16 << 20), resource.RLIM_INFINITY))
        for call in calls * 2:
            try:
                call()
            except op.Error as error:
                print(isinstance(error, MemoryError), error.message.split(":")[0])
        print(op.random_sample(pixel[0], 0.9, handle=handle))
    """
    names = "sample", "random_sample", "softmax", "upscale", "Sampler", "softmax"
    assert run_python(code).splitlines() == [f"True {name}" for name in names * 2] + ["1"]


@pytest.mark.unsanitized("the sanitizer has its own allocator")
def test_a_handle_keeps_a_bounded_size_of_tables():
    code = """
        import ctypes
        import numpy as np
        import infiniop as op

        class Counts(ctypes.Structure):
            _fields_ = [("fields", ctypes.c_size_t * 10)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Counts

        def in_use():
            fields = mallinfo().fields
            return fields[4] + fields[7]  # mapped, and in the heap

        x, before, most = np.ones((1, 2), np.float32), in_use(), 0
        for width in [*range(100_000, 100_060), 1 << 22]:
            assert op.upscale(x, width, "bilinear")[0, -1] == 1
            most = max(most, in_use() - before - 8 * width)  # less the scratch that it may keep
        print(most >> 20)
    """
    assert int(run_python(code)) <= 36


def test_all_threads_together_keep_a_bounded_scratch(monkeypatch):
    row, crowd = np.zeros(50_000, np.float32), threading.Barrier(8)
    monkeypatch.setattr(workspace, "_kept", {})
    op.random_sample(row, 0.5)
    [(size, _)] = workspace._kept.values()
    monkeypatch.setattr(workspace, "KEEP_LIMIT", 3 * size)
    turn = threading.Lock()

    def draw(_):
        crowd.wait()
        with turn:
            assert op.random_sample(row, 0.5) == 25_000
            return sum(len(block) for _, block in workspace._kept.values())

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(draw, range(8))) == 3 * size
