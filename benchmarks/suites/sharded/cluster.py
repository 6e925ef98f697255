"""Real gloo ranks on this machine, each a process that runs the functions that it is sent."""

import datetime
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Self

_TIMEOUT = datetime.timedelta(seconds=60)  # of one collective


def _join(store: Path, rank: int, size: int) -> None:
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{store}", _TIMEOUT, size, rank)


class Cluster:
    def __init__(self, size: int, folder: Path) -> None:
        self.size = size
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch.distributed.tensor"])
        self._ranks = [
            ProcessPoolExecutor(1, context, _join, (folder / "store", rank, size))
            for rank in range(size)
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for rank in self._ranks:
            rank.shutdown()

    def attempt(self, function: Callable[..., object], *arguments: object) -> list[Any]:
        """What `function(rank, size, *arguments)` returns or raises, on each rank."""
        futures = [
            process.submit(function, rank, self.size, *arguments)
            for rank, process in enumerate(self._ranks)
        ]
        return [future.exception() or future.result() for future in futures]

    def run(self, function: Callable[..., object], *arguments: object) -> list[Any]:
        results = self.attempt(function, *arguments)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results
