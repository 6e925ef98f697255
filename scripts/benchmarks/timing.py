"""Times rivals against each other."""

import gc
import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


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


def elapsed(job: Job, passes: int = 1) -> float:
    """Seconds."""
    start = time.perf_counter()
    job.run(passes)
    return time.perf_counter() - start


def measure(jobs: Mapping[str, Job], rounds: int, turn_seconds: float) -> dict[str, Timing]:
    """The jobs take turns, so that a noisy neighbour or a change of clock falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    gc.disable()
    try:
        passes = {name: _passes_to_fill(job, turn_seconds) for name, job in jobs.items()}
        for _ in range(rounds):
            for name, job in jobs.items():
                samples[name].append(elapsed(job, passes[name]) / (passes[name] * job.calls) * 1e6)
    finally:
        gc.enable()
    return {name: Timing(min(times), statistics.median(times)) for name, times in samples.items()}


def _passes_to_fill(job: Job, seconds: float) -> int:
    job.run(1)  # The first pass pays for page faults and lazy set-up.
    passes = 1
    while (taken := elapsed(job, passes)) < seconds / 4:
        passes *= 4
    return math.ceil(passes * seconds / taken)
