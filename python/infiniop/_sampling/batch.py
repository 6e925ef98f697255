"""One step for a batch whose requests join and leave."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._core.errors import Error, Status, last_error, refusal, wrong_type
from .._core.limits import reports_memory
from .._core.native import ffi, lib
from .._core.runtime import Handle
from .._core.types import ArrayLike, Integers, PerRow
from .outputs import Wanted, result_of
from .requests import REQUESTS, Logits, Requests
from .results import SampleResult
from .sampler import Sampler
from .tokens import masks_of

__all__ = ["sample_batch"]


@reports_memory("sample_batch")
def sample_batch(
    logits: ArrayLike,
    samplers: Sequence[Sampler | None],
    masks: PerRow[Integers] = None,
    *,
    handle: Handle | None = None,
) -> SampleResult:
    """Takes a step of each sampler, from its row of logits [B, V], in one call.

    Each sampler serves one sequence, and draws what it would alone, so the batch may change from
    step to step. A row whose sampler is None is skipped. ``masks`` is like ``sample``'s ``mask``.

    A request that fails does so alone, and is left as it was. Its token is -1, and its entries in
    ``status`` and ``errors`` say why. The result has each output that any sampler asks for.
    """
    rows = Logits("sample_batch", logits, handle)
    if not isinstance(samplers, list | tuple):
        raise wrong_type("sample_batch: samplers", samplers, "a list of Samplers")
    if rows.batch != (len(samplers),):
        found = f"{rows.batch[0]} rows" if rows.batch else "no batch axis"
        message = f"sample_batch: logits has {found}, expected one row for each of"
        raise refusal(Status.BAD_TENSOR_SHAPE, f"{message} the {len(samplers)} samplers")

    errors: list[Error | None] = [None] * len(samplers)
    owners: list[Requests | None] = []
    wanted = Wanted(status=True)
    for row, sampler in enumerate(samplers):
        if sampler is None:
            owners.append(None)
            continue
        if not isinstance(sampler, Sampler):
            raise wrong_type(f"sample_batch: sampler {row}", sampler, "a Sampler of one sequence")
        owners.append(requests := sampler._requests())
        if len(requests) != 1:  # as when a request's JSON has a list in a number's place
            problem = f"has settings or tokens for {len(requests)} rows, expected one sequence"
            errors[row] = refusal(Status.BAD_PARAM, f"sample_batch: sampler {row} {problem}")
        elif not sampler._is_plain:
            errors[row] = sampler._refusal
            wanted = Wanted._make(map(max, wanted, sampler._wanted))
    words = masks_of("sample_batch: masks", masks, rows.batch, errors)
    pointers = ffi.new(
        REQUESTS,
        [
            ffi.NULL if error or not o else o.pointers[0]
            for o, error in zip(owners, errors, strict=True)
        ],
    )

    outputs = rows.draw(pointers, wanted, words)
    status = outputs["status"]
    for row in np.flatnonzero(status).tolist() if status.any() else ():
        errors[row] = last_error(lib.infiniopGetRequestStatus(pointers[row]))
    for row, error in enumerate(errors) if any(errors) else ():
        status[row] = error.status if error else Status.SUCCESS
    result = result_of(outputs)
    result.errors = errors
    return result
