"""Jobs that call our product from C, and the machine's ceilings."""

import functools
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import infiniop
from infiniop._core.descriptors import OperatorDescriptor
from infiniop._core.dtypes import PACKED
from infiniop._core.native import lib

from ... import native
from ...timing import Job
from .cases import FLOATS, ROTATION_BYTES, Array, Case, Operands, Shape, weight_copies
from .rounds import best_times

Pattern = tuple[int, int]  # the streams of a read, and how many bytes ahead it prefetches


def loops() -> Any:
    return native.load(Path(__file__).with_name("loops.cc"), "-fopenmp", *native.with_infiniop())


@functools.lru_cache(1)
def packed_copies(shape: Shape, type_name: str) -> Array:
    plain = weight_copies(shape, type_name)
    one = infiniop.pack(infiniop.QuantizedArray(plain[0], type_name)).data
    return native.aligned(np.broadcast_to(one, plain.shape))


def mul_mat(case: Case, operands: Operands) -> dict[str, Job]:
    """A job for each layout that the type has."""
    jobs = {"plain": _product(case, operands, FLOATS.get(case.type, case.type))}
    if (dtype := f"{case.type}_packed") in PACKED:
        weights = packed_copies(case.shape, case.type)[: len(operands.weights)]
        jobs["packed"] = _product(case, operands._replace(weights=weights), dtype)
    return jobs


def _product(case: Case, operands: Operands, dtype: str) -> Job:
    weights, x, y = operands
    descriptor = OperatorDescriptor(
        lib.infiniopCreateMulMatDescriptor,
        infiniop.Handle(threads=case.threads),
        infiniop.TensorDescriptor(y.shape, y.dtype),
        infiniop.TensorDescriptor(case.shape, dtype),
        infiniop.TensorDescriptor(x.shape, x.dtype),
        lib.INFINIOP_ACTIVATIONS_Q8,
    )
    copies = weights, len(weights), weights[0].nbytes
    return native.Runner(descriptor).job(loops().mul_mat, y, *copies, x, calls=len(weights))


def read(copies: Array, threads: int, pattern: Pattern) -> Job:
    memory = native.pointer(copies), copies.nbytes
    return Job(functools.partial(loops().read_memory, *memory, threads, *pattern), len(copies))


@functools.cache
def fastest_read(threads: int) -> tuple[Pattern, float]:
    """And its GB/s. One plain stream leaves many cores short of what they can fetch."""
    memory = native.aligned(np.ones((1, ROTATION_BYTES), np.uint8))
    patterns = product((1, 2, 4, 8), (0, 1024))
    times = best_times({p: read(memory, threads, p) for p in patterns}, rounds=4)
    best = min(times, key=times.__getitem__)
    return best, memory.nbytes / times[best] / 1e3


@functools.cache
def peak_rate(threads: int) -> float:
    """GFLOP/s in F32."""
    loop, steps = functools.partial(loops().multiply_add, 0.5, threads), 1_000_000
    time = best_times({"fma": Job(lambda passes: loop(passes * steps))}, rounds=20)["fma"]
    return int(loop(steps)) / time / 1e3
