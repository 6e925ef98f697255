"""Linspace beside torch's, called directly and through MindSpore."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product

import numpy as np

import infiniop

from ..bench import Bench
from ..table import Row, at_least, at_most
from ..timing import Job, python_job, torch_job

# scripts/bench does not install MindSpore, for its size; scripts/test --mindspore does.
HAS_MINDSPORE = find_spec("mindspore") is not None

PEERS = ("torch", "mindspore") if HAS_MINDSPORE else ("torch",)

# By steps, the least that torch's time divided by ours should be.
LEADS = {10: 1, 100_000: 8, 10_000_000: 1}


def _torch(steps: int, threads: int) -> Job:
    import torch

    return torch_job(lambda: torch.linspace(-1.5, 2.5, steps), threads)


def direct(bench: Bench) -> Iterator[Row]:
    """Microseconds a call from Python, for a new F32 array."""

    def jobs(case: tuple[int, int]) -> dict[str, Job]:
        steps, threads = case
        handle = infiniop.Handle(threads=threads)
        return {
            "infiniop": python_job(lambda: infiniop.linspace(-1.5, 2.5, steps, handle=handle)),
            "np.full": python_job(lambda: np.full(steps, 2.5, np.float32)),
            **({"torch": _torch(steps, threads)} if bench.peers else {}),
        }

    cases = product(LEADS, sorted({1, infiniop.Handle().threads}))
    for (steps, threads), times in bench.best(cases, jobs):
        row: Row = {"steps": steps, "threads": threads, **times}
        if bench.peers:
            lead = times["torch"] / times["infiniop"]
            row = {**row, "lead": lead, **at_least(lead, LEADS[steps])}
        yield row


def through_mindspore(bench: Bench) -> Iterator[Row]:
    """Microseconds a call of `mint.linspace` in PyNative mode, F32, on every thread."""
    if not (bench.peers and HAS_MINDSPORE):
        return
    infiniop.mindspore_plugin(enable=True)
    from mindspore import mint

    def queued(steps: int, calls: int = 500) -> Job:
        # Calls run in order on another thread. Waiting for it takes far longer than one of them.
        def run(passes: int) -> None:
            for _ in range(passes * calls):
                result = mint.linspace(-1.5, 2.5, steps)
            result.asnumpy()

        return Job(run, calls)

    def jobs(steps: int) -> dict[str, Job]:
        torch = _torch(steps, infiniop.Handle().threads)
        return {"MindSpore": queued(steps), "fixed cost": queued(2), "torch": torch}

    for steps, times in bench.best([100_000], jobs):
        ratio = (times["MindSpore"] - times["fixed cost"]) / times["torch"]
        yield {"steps": steps, **times, "ratio": ratio, **at_most(ratio, 1.1)}


TABLES = (direct, through_mindspore)
