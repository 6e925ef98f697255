"""A case as a job for each library."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import infiniop
from infiniop._core.errors import check
from infiniop._core.native import lib

from ... import ggml, native
from ...timing import Job, python_job, torch_job
from .cases import Array, Case, Tools


class Contender(NamedTuple):
    job: Job
    result: Callable[[], Any]  # computes it afresh


@functools.cache
def loops() -> Any:
    return native.load(Path(__file__).with_name("loops.cc"), "-fopenmp")


def copy(case: Case, tools: Tools, threads: int) -> Job:
    """Reads and writes as many bytes in all as the case does."""
    buffers = native.pointer(tools.target), native.pointer(tools.source)
    return Job(functools.partial(loops().copy, *buffers, case.traffic // 2, threads))


def _into_out(case: Case, job: Job) -> Contender:
    def result() -> Array:
        case.out.fill(-1)
        job.run(1)
        return case.out

    return Contender(job, result)


def ours(case: Case, threads: int) -> Contender:
    # A call from Python leaves its descriptor in the handle's cache.
    handle = infiniop.Handle(threads=threads)
    case.ours(*case.given, out=case.out, handle=handle)
    run, descriptor, size, *_ = next(iter(handle._cache.values()))
    function = int(native.ffi.cast("uintptr_t", run))
    workspace = native.pointer(native.aligned(np.zeros(size, np.uint8)))
    data = native.pointers(case.out, *case.inputs)
    loop = functools.partial(loops().run_operator, function, descriptor, workspace, size, data)
    return _into_out(case, Job(lambda passes: check(loop(len(data), passes))))


def ours_captured(case: Case, threads: int) -> Contender:
    """For an operator with any C signature: a graph of that one call, launched from C."""
    with infiniop.capture() as graph:
        case.ours(*case.given, out=case.out, handle=infiniop.Handle(threads=threads))
    launch = int(native.ffi.cast("uintptr_t", lib.infinirtGraphLuanch))
    loop = functools.partial(loops().run_graph, launch, graph._pointer)
    return _into_out(case, Job(lambda passes: check(loop(passes))))


def with_ggml(case: Case, threads: int) -> Contender | None:
    if not case.ggml:
        return None
    graph = ggml.Graph()
    node = case.ggml(graph, *map(graph.tensor, case.given))
    # Only the last node would be repeated.
    repeats = 32 if case.traffic < 1 << 20 and case.one_node else 1
    return _into_out(case, graph.job(node, case.out, threads, repeats))


def with_torch(case: Case, threads: int) -> Contender | None:
    import torch

    def tensor(array: Array) -> Any:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    if not case.torch:
        return None
    call = functools.partial(case.torch, *map(tensor, case.given), out=tensor(case.out))
    return Contender(torch_job(call, threads), lambda: call().double().numpy())


def with_numpy(case: Case, threads: int) -> Contender | None:
    if not case.numpy or threads > 1:
        return None
    call = functools.partial(case.numpy, *case.given, out=case.out)
    return Contender(python_job(call), call)


PEERS = {"ggml": with_ggml, "torch": with_torch, "NumPy": with_numpy}


def check_agreement(case: Case, own: Contender) -> None:
    """Loosely, since ggml reads gelu from a table of F16 and a half rounds at 2^-9."""
    expected = np.array(own.result(), np.float32).ravel()
    for name, make in PEERS.items():
        if peer := make(case, 1):
            found = np.asarray(peer.result(), np.float32).ravel()
            wrong = np.mean(~(np.abs(found - expected) <= 2e-3 + 1e-2 * np.abs(expected)))
            if wrong > case.disputed:
                raise SystemExit(f"{case}: {name} disagrees on {wrong:.2%} of the elements")
