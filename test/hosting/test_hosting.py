"""What a long-lived host does to the library: churn, threads, exit and unloading."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import infiniop
from harness import run_python

COUNTING = """
        import ctypes, gc, sys
        import numpy as np
        import infiniop

        class Usage(ctypes.Structure):  # glibc's mallinfo2, whose eighth field is the bytes in use
            _fields_ = [("fields", ctypes.c_size_t * 10)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Usage
"""


@pytest.mark.unsanitized("mallinfo2 knows only glibc's allocator")
def test_changing_shapes_do_not_grow_memory():
    # Three fills of the descriptor cache by default. The counts are exact enough to show a leak.
    cycles = int(os.environ.get("INFINIOP_TEST_CYCLES", 1536))
    code = f"""
        handle, x = infiniop.Handle(), np.ones((101, 103), np.float32)
        calls = infiniop.silu, infiniop.softmax, infiniop.argmax

        def peak(cycles):
            most = 0, 0
            for n in range(cycles):
                calls[n % 3](x[: 1 + n % 101, : 1 + n % 103].copy(), handle=handle)
                if n % 512 == 511:  # each call adds two entries, so the cache is full
                    gc.collect()
                    most = np.maximum(most, (mallinfo().fields[7], sys.getallocatedblocks()))
            return most

        before = peak(1024)
        print(*(peak({cycles + 1024}) - before))
    """
    more_bytes, more_objects = map(int, run_python(COUNTING + code).split())
    # One descriptor lost in each cycle would be megabytes, and one object 1,536.
    assert more_bytes < 256 << 10
    assert more_objects < 1000


def test_objects_free_themselves():
    code = """
        for _ in range(2):
            before = mallinfo().fields[7]
            for _ in range(2000):
                tensors = infiniop.TensorDescriptor((), "i8"), infiniop.TensorDescriptor([9], "f4")
                infiniop.RandomSampleDescriptor(infiniop.Handle(), *tensors)
        print(mallinfo().fields[7] - before)
    """
    # The least leak would be a 32-byte block each time.
    assert int(run_python(COUNTING + code)) < 2000 * 16


def test_many_threads_share_a_handle_and_its_cache():
    handle, w = infiniop.Handle(threads=5), np.ones((200, 256), np.float32)

    def work(caller):
        for rows in range(1, 24):
            y = infiniop.mul_mat(w, np.full((rows, 256), caller, np.float32), handle=handle)
            assert (infiniop.add(y, y, handle=handle) == 512 * caller).all()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))


def test_the_interpreter_exits_with_everything_alive():
    code = """
        import numpy as np
        import infiniop

        handle, x = infiniop.Handle(threads=3), np.ones(1 << 20, np.float32)
        tensors = infiniop.TensorDescriptor((), "int32"), infiniop.TensorDescriptor([9], "float32")
        cycle = [infiniop.RandomSampleDescriptor(handle, *tensors)]
        cycle.append(cycle)
        with infiniop.capture() as graph:
            infiniop.neg(x, out=x, handle=handle)
        graph.run()
        unfinished = infiniop.capture()
        unfinished.__enter__()
        infiniop.neg(x, out=x, handle=handle)
        print(x[-1])
    """
    assert run_python(code) == "-1.0"


def test_the_library_can_be_closed_and_opened_again():
    # Its workers are still spinning when it is closed.
    code = f"""
        import _ctypes, time
        from ctypes import CDLL, byref, c_float, c_size_t, c_void_p

        x = (c_float * (1 << 20))(1)
        for _ in range(5):
            lib = CDLL({str(infiniop.root() / "lib" / "libinfiniop.so")!r})
            handle, row, desc = c_void_p(), c_void_p(), c_void_p()
            length = byref(c_size_t(len(x)))
            assert not any([
                lib.infiniopCreateHandle(byref(handle)),
                lib.infiniopSetThreadCount(handle, 3),
                lib.infiniopCreateTensorDescriptor(byref(row), c_size_t(1), length, None, 13),
                lib.infiniopCreateNegDescriptor(handle, byref(desc), row, row),
                lib.infiniopNeg(desc, None, c_size_t(0), x, x, None),
                lib.infiniopDestroyDescriptor(desc),
                lib.infiniopDestroyTensorDescriptor(row),
                lib.infiniopDestroyHandle(handle),
            ])
            _ctypes.dlclose(lib._handle)
            time.sleep(0.01)
        print(x[0])
    """
    assert run_python(code) == "-1.0"


@pytest.mark.parametrize("setting", [None, "", "0", "1"])
def test_refusals_are_printed_only_on_request(setting):
    code = """
        import os, infiniop
        from infiniop._core.native import ffi, lib
        os.dup2(1, 2)
        infiniop.silu([1.0])
        lib.infinirtMalloc(ffi.NULL, 1)
        try:
            infiniop.softmax([1.0], 5)
        except infiniop.Error:
            pass
    """
    lines = run_python(code, {"INFINIOP_LOG": setting}).splitlines()
    starts = ["infiniop: infinirtMalloc: ptr is NULL", "infiniop: softmax: axis is 5"]
    assert [line.split(",")[0] for line in lines] == (starts if setting == "1" else [])
