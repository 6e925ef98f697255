"""Which outputs a draw is to have beside its tokens, and the arrays for them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.native import lib
from .._core.scalars import flag
from .._core.types import NumPyArray
from .columns import Batch
from .params import Params
from .results import SampleResult

# The outputs that an argument of True asks for.
FLAGS = "probs", "status", "entropy", "rank", "kept"

Form: TypeAlias = tuple[tuple[int, ...], type[Any]]  # a shape and a dtype


class Wanted(NamedTuple):
    logprobs: bool = False
    top_count: int = 0
    probs: bool = False
    status: bool = False
    entropy: bool = False
    rank: bool = False
    kept: bool = False
    state: bool = False

    def forms(self, batch: Batch, size: int) -> dict[str, Form | None]:
        """For rows of `size` logits, in the order of C's arguments."""
        top = (*batch, min(self.top_count, size))
        return {
            "tokens": (batch, np.int64),
            "logprobs": (batch, np.float32) if self.logprobs else None,
            "top_tokens": (top, np.int64) if self.top_count else None,
            "top_logprobs": (top, np.float32) if self.top_count else None,
            "probs": ((*batch, size), np.float32) if self.probs else None,
            "status": (batch, np.int32) if self.status else None,
            "entropy": (batch, np.float32) if self.entropy else None,
            "rank": (batch, np.int64) if self.rank else None,
            "kept": ((*batch, (size + 31) // 32), np.int32) if self.kept else None,
            "state": (batch, np.float32) if self.state else None,
        }


ONLY_TOKENS = Wanted()


def read_flags(caller: str, values: Iterable[object]) -> list[bool]:
    """The arguments that FLAGS names."""
    pairs = zip(FLAGS, values, strict=True)
    return [value is not False and flag(f"{caller}: {name}", value) for name, value in pairs]


def wanted_of(params: Params, flags: list[bool], state: bool = False) -> Wanted:
    """Also has the rows name a distribution, if an output needs one."""
    probs, status, entropy, rank, kept = flags
    if entropy or rank:
        params.default_to(lib.INFINIOP_LOGPROBS_RAW)
    return Wanted(params.has_logprobs, params.top_count, probs, status, entropy, rank, kept, state)


def result_of(outputs: dict[str, NumPyArray]) -> SampleResult:
    result = SampleResult()
    for name, output in outputs.items():
        setattr(result, name, output if output.ndim else output.item())
    return result
