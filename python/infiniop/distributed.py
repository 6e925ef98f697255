"""``sample`` and ``score`` on logits that the ranks of torch.distributed split by vocabulary.

Each rank holds a slice of every row, in the order of the ranks. Slices may differ in length, or be
empty. The functions are collectives: all ranks of the group call them in the same order, with the
same settings, and all get the same result or the same Error. Ids and masks are of the whole row.

Importing this imports torch.
"""

from __future__ import annotations

from typing import Any, SupportsIndex, Unpack

import numpy as np

from ._core.runtime import Handle
from ._core.types import ArrayLike, NDArray
from ._sample import SampleSettings
from ._sampling.results import SampleResult
from ._sharded import entry

__all__ = ["sample", "score"]


def sample(
    local_logits: ArrayLike, group: Any = None, *, handle: Handle | None = None, **settings: object
) -> SampleResult:
    """What ``infiniop.sample`` gives for the whole rows, with all its settings and outputs.

    ``local_logits`` is this rank's [..., slice] in host memory, or a DTensor. ``group`` is a
    process group, by default that of all ranks or the DTensor's. A draw without a ``seed`` or a
    ``uniform`` takes its randomness from the group's first rank.
    """
    return entry.sample(local_logits, group, settings, handle)


def score(
    local_logits: ArrayLike,
    tokens: SupportsIndex | ArrayLike,
    group: Any = None,
    *,
    handle: Handle | None = None,
    **settings: Unpack[SampleSettings],
) -> float | NDArray[np.float32]:
    """What ``infiniop.score`` gives for the whole rows. No gradient is recorded."""
    return entry.score(local_logits, tokens, group, settings, handle)
