"""Times rivals against each other."""

import gc
import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")


class Job(NamedTuple):
    """`run(n)` makes n passes of `calls` calls each. A native job loops in C."""

    run: Callable[[int], object]
    calls: int = 1


class Timing(NamedTuple):
    """Microseconds a call."""

    best: float
    median: float


def python_job(call: Callable[[], object]) -> Job:
    def run(passes: int) -> None:
        for _ in itertools.repeat(None, passes):
            call()

    return Job(run)


def torch_job(call: Callable[[], object], threads: int) -> Job:
    """torch's thread count is global, so each turn sets it."""
    import torch

    job = python_job(call)

    def run(passes: int) -> None:
        torch.set_num_threads(threads)
        job.run(passes)

    return Job(run)


def elapsed(job: Job, passes: int = 1) -> float:
    """Seconds."""
    start = time.perf_counter()
    job.run(passes)
    return time.perf_counter() - start


def measure(jobs: Mapping[Key, Job], rounds: Iterable[object], turn: float) -> dict[Key, Timing]:
    """The jobs take turns of `turn` seconds, so that a noisy neighbour slows them all alike."""
    samples: dict[Key, list[float]] = {key: [] for key in jobs}
    gc.disable()
    try:
        passes = {key: _passes_to_fill(job, turn) for key, job in jobs.items()}
        for _ in rounds:
            for key, job in jobs.items():
                if passes[key] > 1:  # Wins the cache back from the job before.
                    job.run(passes[key])
                samples[key].append(elapsed(job, passes[key]) / (passes[key] * job.calls) * 1e6)
    finally:
        gc.enable()
    return {key: Timing(min(times), statistics.median(times)) for key, times in samples.items()}


def _passes_to_fill(job: Job, seconds: float) -> int:
    job.run(1)  # The first pass pays for page faults and lazy set-up.
    passes = 1
    while (taken := elapsed(job, passes)) < seconds / 4:
        passes *= 4
    return math.ceil(passes * seconds / taken)
