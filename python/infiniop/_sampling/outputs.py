"""Which outputs a draw is to have beside its tokens, and the arrays for them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.native import lib
from .._core.scalars import flag
from .._core.types import NumPyArray
from .columns import Batch
from .params import Params
from .results import UNWRITTEN, SampleResult

# The outputs that an argument of True asks for.
FLAGS = frozenset(("probs", "status", "entropy", "rank", "kept", "scores"))

Form: TypeAlias = tuple[tuple[int, ...], type[Any]]  # a shape and a dtype


class Wanted(NamedTuple):
    logprobs: bool = False
    top_count: int = 0
    probs: bool = False
    status: bool = False
    entropy: bool = False
    rank: bool = False
    kept: bool = False
    scores: bool = False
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
            "scores": ((*batch, size), np.float32) if self.scores else None,
            "state": (batch, np.float32) if self.state else None,
        }


ONLY_TOKENS = Wanted()


def take_flags(caller: str, settings: dict[str, Any]) -> Wanted:
    """Removes the arguments that FLAGS names."""
    if FLAGS.isdisjoint(settings):
        return ONLY_TOKENS
    names = FLAGS.intersection(settings)
    return Wanted(**{name: flag(f"{caller}: {name}", settings.pop(name)) for name in names})


def wanted_of(params: Params, flags: Wanted, state: bool = False) -> Wanted:
    """Also has the rows name a distribution, if an output needs one."""
    if flags.entropy or flags.rank:
        params.default_to(lib.INFINIOP_LOGPROBS_RAW)
    return Wanted._make((params.has_logprobs, params.top_count, *flags[2:-1], state))


def new_outputs(forms: dict[str, Form | None]) -> dict[str, NumPyArray]:
    outputs = {name: np.empty(*form) for name, form in forms.items() if form}
    outputs["tokens"].fill(UNWRITTEN)
    return outputs


def result_of(outputs: dict[str, NumPyArray]) -> SampleResult:
    result = SampleResult()
    for name, output in outputs.items():
        setattr(result, name, output if output.ndim else output.item())
    return result
