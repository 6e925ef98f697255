"""The CPU backend's worker threads, and its settings from the environment."""

import os

import pytest

import infiniop
from harness import run_python

# Defines batch(), whose rows are spread over three threads, and workers().
PRELUDE = """
        import os, pathlib, sys, threading, time
        import numpy as np
        import infiniop

        logits = np.random.default_rng(0).normal(0, 3, (16, 50_000)).astype("f4")

        def batch(handle=infiniop.Handle(threads=3)):
            return infiniop.random_sample(logits, 0.7, 0.95, handle=handle).tolist()

        def workers():
            tasks = pathlib.Path("/proc/self/task").iterdir()
            return [task for task in tasks if (task / "comm").read_text() == "infiniop\\n"]

        expected = batch(infiniop.Handle(threads=1))
"""


def run_after_prelude(code):
    return run_python(PRELUDE + code)


def test_workers_start_on_demand_and_are_shared():
    code = """
        print(len(workers()))
        batch()
        print(len(workers()))
        batch(infiniop.Handle(threads=2)), batch(infiniop.Handle(threads=3))
        print(len(workers()))
    """
    assert run_after_prelude(code).split() == ["0", "2", "2"]


def test_idle_workers_sleep_and_wake():
    # A worker that spins stays in state R, and one that polls keeps switching context.
    code = """
        def activity():
            lines = [line for w in workers() for line in (w / "status").read_text().splitlines()]
            return [line for line in lines if line.startswith(("State", "voluntary"))]

        def fall_asleep():
            for _ in range(1000):
                before = activity()
                time.sleep(0.05)
                if activity() == before and sum("sleeping" in line for line in before) == 2:
                    return True

        print(batch() == expected, fall_asleep(), batch() == expected, fall_asleep())
    """
    assert run_after_prelude(code) == "True True True True"


def test_a_child_forked_during_a_call_gets_its_own_workers():
    code = """
        import signal

        def keep_busy():
            while not done.is_set():
                batch()

        done = threading.Event()
        batch()
        (thread := threading.Thread(target=keep_busy)).start()
        statuses = set()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(120)
                os._exit(batch() != expected or len(workers()) != 2)
            statuses.add(os.waitpid(child, 0)[1])
        done.set()
        thread.join()
        print(statuses, batch() == expected)
    """
    assert run_after_prelude(code) == "{0} True"


def test_calls_work_while_the_interpreter_exits():
    code = """
        import atexit

        def forever():
            while True:
                batch()

        atexit.register(lambda: print(batch() == expected))
        threading.Thread(target=forever, daemon=True).start()
    """
    assert run_after_prelude(code) == "True"


@pytest.mark.peers
def test_workers_coexist_with_those_of_torch():
    code = """
        import torch

        torch.set_num_threads(2)
        ones = torch.ones(300, 300)
        print({((ones @ ones).min().item(), batch() == expected) for _ in range(20)})
        print(torch.get_num_threads())
    """
    assert run_after_prelude(code).splitlines() == ["{(300.0, True)}", "2"]


def test_the_default_count_follows_the_affinity(monkeypatch):
    monkeypatch.delenv("INFINIOP_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    assert 1 <= infiniop.Handle().threads <= len(allowed)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert infiniop.Handle().threads == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    "load", ["ctypes.CDLL('libgomp.so.1')", pytest.param("import torch", marks=pytest.mark.peers)]
)
def test_a_main_thread_that_openmp_has_pinned_does_not_confine_the_pool(load):
    code = f"""
        import ctypes
        before = infiniop.Handle().threads, os.sched_getaffinity(0)
        os.environ["OMP_PROC_BIND"] = "true"
        {load}
        pinned = os.sched_getaffinity(0)
        batch()
        cores = [os.sched_getaffinity(int(worker.name)) for worker in workers()]
        print(len(pinned), infiniop.Handle().threads == before[0], cores == [before[1]] * 2)
        print(os.sched_getaffinity(0) == pinned)
    """
    assert run_after_prelude(code).split() == ["1", "True", "True", "True"]


@pytest.mark.parametrize(
    ("text", "count"),
    [("1", 1), (" 5 ", 5), ("7,2", 7), ("9999", 256), ("", None), ("0", None), ("many", None)],
)
def test_the_thread_count_of_openmp_is_followed(monkeypatch, text, count):
    monkeypatch.delenv("INFINIOP_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = infiniop.Handle().threads
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert infiniop.Handle().threads == (count or cores)


def test_the_environment_sets_the_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("INFINIOP_NUM_THREADS", "5")
    assert infiniop.Handle().threads == 5
    assert infiniop.Handle(threads=2).threads == 2


@pytest.mark.parametrize("isa", infiniop.available_isas())
def test_the_environment_sets_the_instruction_set(monkeypatch, isa):
    monkeypatch.setenv("INFINIOP_ISA", isa)
    assert infiniop.Handle().isa == isa
    assert infiniop.Handle(isa="portable").isa == "portable"


def test_the_default_instruction_set_is_the_widest_of_the_processor(monkeypatch):
    monkeypatch.setenv("INFINIOP_ISA", "")
    with open("/proc/cpuinfo") as file:
        flags = set(file.read().split())
    needs = {"portable": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512bw", "avx512vl"}}
    present = [isa for isa in needs if needs[isa] <= flags]
    assert list(infiniop.available_isas()) == present
    assert infiniop.Handle().isa == present[-1]


@pytest.mark.skipif("avx512" in infiniop.available_isas(), reason="this processor has them all")
def test_an_instruction_set_that_the_processor_lacks_is_refused():
    with pytest.raises(infiniop.Error, match='isa is "avx512"') as caught:
        infiniop.Handle(isa="avx512")
    assert caught.value.status == infiniop.Status.DEVICE_ARCHITECTURE_NOT_SUPPORTED


@pytest.mark.parametrize(
    ("name", "text"),
    [("INFINIOP_NUM_THREADS", text) for text in ("0", "-1", "257", "two", "2x", "1" + "0" * 20)]
    + [("INFINIOP_ISA", "mmx")],
)
def test_a_bad_variable_is_refused_by_name(monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(infiniop.Error, match=f'{name} is "?{text}') as caught:
        infiniop.Handle()
    assert caught.value.status == infiniop.Status.BAD_PARAM
