"""Timing for jobs that may take a second, and whose threads spin after them."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from ...timing import Job, Key, elapsed

# Seconds.
_TURN, _LONG, _VERY_LONG = 0.008, 0.04, 0.5

_STATE, _CORE = 0, 36  # indices into _status


def _status(thread: int) -> list[str]:
    """The fields of its stat file that follow the name."""
    return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(") ")[2].split()


def _workers_are_asleep() -> bool:
    """Also moves them off the caller's core. Linux may wake a worker there and leave it for
    milliseconds behind a caller that spins, waiting for it."""
    caller, cores = threading.get_native_id(), os.sched_getaffinity(0)
    other_cores, asleep = cores - {int(_status(caller)[_CORE])} or cores, True
    for worker in set(map(int, os.listdir("/proc/self/task"))) - {caller}:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            os.sched_setaffinity(worker, other_cores)
            asleep &= _status(worker)[_STATE] != "R"
    return asleep


def _alone(job: Job, passes: int) -> float:
    """Seconds a pass, once the threads of the job before have stopped spinning."""
    deadline = time.monotonic() + 5
    while not _workers_are_asleep():
        if time.monotonic() > deadline:
            raise SystemExit("a library's threads never stop spinning; is OMP_WAIT_POLICY set?")
    return elapsed(job, passes) / passes


def best_times(jobs: Mapping[Key, Job], rounds: int) -> dict[Key, float]:
    """Microseconds a call. The jobs take turns, and all get the same number of rounds."""
    best = {key: _alone(job, 1) for key, job in jobs.items()}
    for done in range(1, rounds):
        typical = sorted(best.values())[(len(best) - 1) // 2]
        if (done >= 2 and typical > _VERY_LONG) or (done >= 3 and typical > _LONG):
            break
        for key, job in jobs.items():
            best[key] = min(best[key], _alone(job, math.ceil(_TURN / best[key])))
    return {key: seconds / jobs[key].calls * 1e6 for key, seconds in best.items()}
