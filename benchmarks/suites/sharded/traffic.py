"""Counts what a rank receives through torch.distributed, from outside the code that is measured."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch


@contextmanager
def rounds() -> Iterator[list[tuple[str, int]]]:
    """For each collective in the block, its kind and the bytes that came from other ranks."""
    import torch.distributed as dist

    seen: list[tuple[str, int]] = []
    all_gather, all_to_all = dist.all_gather_single, dist.all_to_all_single

    def gathering(output: Any, own: Any, group: Any = None) -> None:
        seen.append(("gather", output.nbytes - own.nbytes))
        all_gather(output, own, group)

    def dealing(output: Any, own: Any, received: list[int], sent: list[int], group: Any) -> None:
        kept = received[dist.get_rank(group)] * output.element_size()
        seen.append(("all-to-all", output.nbytes - kept))
        all_to_all(output, own, received, sent, group)

    with patch.multiple(dist, all_gather_single=gathering, all_to_all_single=dealing):
        yield seen
