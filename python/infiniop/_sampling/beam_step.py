"""BeamStep: one step of beam search."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from .._core.arrays import dense_copy, shape_of, to_numpy
from .._core.descriptors import OperatorDescriptor, named_tensor, tensor_descriptor
from .._core.errors import Status, check, refusal, wrong_type
from .._core.limits import new_array, reports_memory
from .._core.native import ffi, lib
from .._core.rounding import narrowed_array
from .._core.runtime import Handle, handle_for
from .._core.scalars import integer
from .._core.types import ArrayLike
from .._core.workspace import workspace
from .random_sample import borrow_logits
from .results import BeamCandidates

__all__ = ["beam_step"]

_LOGITS, _SCORES, _RESULT = "beam_step: logits", "beam_step: beam_scores", "beam_step: the result"
_DTYPES = np.float32, np.int64, np.int64


@reports_memory("beam_step")
def beam_step(
    logits: ArrayLike,
    beam_scores: ArrayLike,
    k: SupportsIndex | None = None,
    *,
    handle: Handle | None = None,
) -> BeamCandidates:
    """The best ``k`` continuations of n beams, by their score plus the log-softmax of the logits.

    ``logits`` is [..., n, V] and ``beam_scores`` [..., n], with -inf for a beam that is not live.
    ``k`` is 2n by default, which leaves n even if every beam's end token is among them. Equal
    scores go by beam, and then by token.
    """
    handle = handle_for("cpu", handle)
    owner, data, layout = borrow_logits(_LOGITS, logits)
    beams = shape_of(_SCORES, beam_scores)
    count = (
        2 * beams[-1] if k is None and beams else integer("beam_step: k", 0 if k is None else k, 64)
    )
    if count < 0:
        raise refusal(Status.BAD_PARAM, f"beam_step: k is {count}, expected 0 or more")
    shape = (*layout[1][:-2], count)
    key = beam_step, layout, beams, count
    if (descriptor := handle._cache.get(key)) is None:
        outputs = [named_tensor(_RESULT, shape, dtype.__name__) for dtype in _DTYPES]
        inputs = tensor_descriptor(_LOGITS, layout), named_tensor(_SCORES, beams, "float32")
        create = lib.infiniopCreateBeamStepDescriptor
        descriptor = OperatorDescriptor(create, handle, *outputs, *inputs)
        handle._remember(key, descriptor, descriptor._pointer)
    if data is None:
        owner, data, _ = dense_copy(_LOGITS, owner)
    scores = to_numpy(_SCORES, beam_scores)
    if scores.shape != beams or not np.can_cast(scores.dtype, np.float32, "same_kind"):
        raise wrong_type(_SCORES, beam_scores, "numbers")

    best = BeamCandidates(*(new_array(_RESULT, shape, dtype) for dtype in _DTYPES))
    size = descriptor._workspace_size
    status = lib.infiniopBeamStep(
        descriptor._pointer, workspace(size), size, *map(ffi.from_buffer, best),
        data, ffi.from_buffer(narrowed_array(scores)), ffi.NULL,
    )  # fmt: skip
    check(status)
    return best
