"""Linspace beside torch's, called directly and through MindSpore."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

import infiniop

from ..bench import Bench
from ..table import Row, at_least, at_most
from ..timing import Job, python_job

# scripts/bench does not install MindSpore, for its size; scripts/test --mindspore does.
HAS_MINDSPORE = find_spec("mindspore") is not None

PAGE = "linspace.md"
PEERS = ("torch", "mindspore") if HAS_MINDSPORE else ("torch",)

# By steps, the least that torch's time divided by ours should be.
LEADS = {10: 1, 100_000: 8, 10_000_000: 1}


def _torch(steps: int) -> Job:
    import torch

    torch.set_num_threads(infiniop.Handle().threads)
    return python_job(lambda: torch.linspace(-1.5, 2.5, steps))


def direct(bench: Bench) -> Iterator[Row]:
    """Microseconds a call from Python, for a new F32 array. Both libraries have every thread."""

    def jobs(steps: int) -> dict[str, Job]:
        return {
            "infiniop": python_job(lambda: infiniop.linspace(-1.5, 2.5, steps)),
            "np.full": python_job(lambda: np.full(steps, 2.5, np.float32)),
            **({"torch": _torch(steps)} if bench.peers else {}),
        }

    for steps, times in bench.best(LEADS, jobs):
        row: Row = {"steps": steps, **times}
        if bench.peers:
            lead = times["torch"] / times["infiniop"]
            row = {**row, "lead": lead, **at_least(lead, LEADS[steps])}
        yield row


def through_mindspore(bench: Bench) -> Iterator[Row]:
    """Microseconds a call of `mint.linspace` in PyNative mode, with each F32 result awaited."""
    if not (bench.peers and HAS_MINDSPORE):
        return
    infiniop.mindspore_plugin(enable=True)
    from mindspore import mint

    def awaited(steps: int) -> Job:
        return python_job(lambda: mint.linspace(-1.5, 2.5, steps).asnumpy())

    for steps, times in bench.best(
        [100_000], lambda n: {"MindSpore": awaited(n), "fixed cost": awaited(2), "torch": _torch(n)}
    ):
        ratio = (times["MindSpore"] - times["fixed cost"]) / times["torch"]
        yield {"steps": steps, **times, "ratio": ratio, **at_most(ratio, 1.1)}


TABLES = (direct, through_mindspore)
