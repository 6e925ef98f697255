"""What the samplers return."""

from collections import deque
from typing import NamedTuple

import numpy as np

from .._core.errors import Error, last_error
from .._core.native import CData
from .._core.types import NDArray, Tokens

__all__ = ["BeamCandidates", "DraftVerdict", "SampleResult"]

UNWRITTEN = -2  # neither a token nor a failed row's -1

# Places for the token of one row, which cost less to reuse than to make. A call takes one out while
# it uses it, since a signal handler may sample between C's writing it and Python's reading it.
spare_tokens: deque[CData] = deque(maxlen=256)


class SampleResult:
    """What ``sample`` found. Whatever was not asked for is None.

    For logits [V], ``tokens``, ``logprobs``, ``status``, ``entropy``, ``rank`` and ``state`` are
    plain numbers. For [..., V] they are NumPy arrays [...], and the others have those axes too. A
    type checker cannot tell which, so write ``int(result.tokens)`` or ``np.asarray(result.tokens)``
    for it.

    ``top_tokens`` and ``top_logprobs`` are [n]: the likeliest tokens, best first, and then -1 and
    -inf if there are fewer. ``probs`` is [V]: the distribution that was drawn from. ``kept`` is its
    tokens as a bitmask, and ``scores`` [V] its logits. ``state`` comes with Mirostat and
    adaptive-p, for the next call to take.

    ``errors`` comes from ``sample_batch``: for each row, None or why it failed.
    """

    tokens: Tokens = None  # type: ignore[assignment]  # `sample` always sets it
    logprobs: float | NDArray[np.float32] | None = None
    top_tokens: NDArray[np.int64] | None = None
    top_logprobs: NDArray[np.float32] | None = None
    probs: NDArray[np.float32] | None = None
    status: int | NDArray[np.int32] | None = None
    entropy: float | NDArray[np.float32] | None = None
    rank: int | NDArray[np.int64] | None = None
    kept: NDArray[np.int32] | None = None
    scores: NDArray[np.float32] | None = None
    state: float | NDArray[np.float32] | None = None
    errors: list[Error | None] | None = None

    def __repr__(self) -> str:
        return f"SampleResult({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


class _Verdict(NamedTuple):
    tokens: NDArray[np.int64]
    accepted: int | NDArray[np.int64]


class DraftVerdict(_Verdict):
    """What ``verify_draft`` found: a pair of ``tokens`` and ``accepted``.

    ``tokens`` is [..., N + 1]: the accepted tokens, one more, and then -1. ``accepted`` counts the
    draft's accepted tokens: an int, or an array for a batch. ``status`` is None unless it was asked
    for.
    """

    status: int | NDArray[np.int32] | None = None


class BeamCandidates(NamedTuple):
    """What ``beam_step`` found, each [..., k] and best first; then -inf, -1 and -1."""

    scores: NDArray[np.float32]
    beams: NDArray[np.int64]
    tokens: NDArray[np.int64]


def failure(status: int, tokens: NDArray[np.int64]) -> Error:
    """The exception for a run that was given `tokens` full of UNWRITTEN."""
    error = last_error(status)
    if (tokens != UNWRITTEN).any():
        error.tokens = tokens if tokens.ndim else tokens.item()
    return error
