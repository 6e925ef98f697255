"""VerifyDraft: the accept-or-resample step of speculative decoding."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from .._core.arrays import Layout, dense_copy, shape_of, to_numpy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.errors import BadTypeError, BadValueError, Status, refusal, shown, wrong_type
from .._core.limits import reports_memory
from .._core.native import CData, ffi, lib
from .._core.rounding import narrowed_array
from .._core.runtime import Handle, handle_for
from .._core.scalars import flag, integer, word
from .._core.types import ArrayLike, NumPyArray, PerRow
from .columns import split_rows
from .params import both_sources
from .random_sample import borrow_logits
from .results import UNWRITTEN, DraftVerdict, failure
from .tokens import borrow_ids

__all__ = ["verify_draft"]

_TARGET_PROBS = "verify_draft: target_probs"
_DRAFT_TOKENS = "verify_draft: draft_tokens"
_DRAFT_PROBS = "verify_draft: draft_probs"
_UNIFORM = "verify_draft: uniform"


@reports_memory("verify_draft")
def verify_draft(
    target_probs: ArrayLike,
    draft_tokens: ArrayLike,
    draft_probs: ArrayLike | None = None,
    *,
    lengths: PerRow[SupportsIndex] = None,
    seed: PerRow[SupportsIndex] = None,
    step: PerRow[SupportsIndex] = 0,
    uniform: ArrayLike | None = None,
    status: bool = False,
    handle: Handle | None = None,
) -> DraftVerdict:
    """Speculative decoding: accepts a prefix of a draft, and draws one more token.

    The tokens are distributed as if the target model had drawn them one by one. ``target_probs`` is
    [N + 1, V], ``draft_tokens`` [N], and ``draft_probs`` [N, V], or None for a draft that is not
    random; each may have a batch axis in front. The two models' V may differ. A row's draft ends
    after its ``lengths``, or at its first -1.

    ``seed``, ``step`` and ``status`` are as for ``sample``, and ``uniform`` is N + 1 numbers in
    [0, 1].
    """
    handle = handle_for("cpu", handle)
    target_owner, target_data, target = borrow_logits(_TARGET_PROBS, target_probs)
    ids_owner, ids_data, drafted = borrow_ids(_DRAFT_TOKENS, draft_tokens)
    draft_owner, draft_data, draft = (
        (None, ffi.NULL, None) if draft_probs is None else borrow_logits(_DRAFT_PROBS, draft_probs)
    )
    status = flag("verify_draft: status", status)
    key = verify_draft, target, drafted, draft, status
    if (descriptor := handle._cache.get(key)) is None:
        descriptor = _prepare(handle, target, drafted, draft, status)
        handle._remember(key, descriptor, descriptor._pointer)
    if target_data is None:
        target_owner, target_data, _ = dense_copy(_TARGET_PROBS, target_owner)
    if ids_data is None:
        ids_owner, ids_data, _ = dense_copy(_DRAFT_TOKENS, ids_owner)
    if draft_data is None:
        draft_owner, draft_data, _ = dense_copy(_DRAFT_PROBS, draft_owner)

    shape = tuple(target[1][:-1])
    params, _owner = _params(shape, lengths, seed, step, uniform, status)
    tokens, accepted = np.full(shape, UNWRITTEN, np.int64), np.empty(shape[:-1], np.int64)
    statuses = np.empty(shape[:-1], np.int32)
    refused = lib.infiniopVerifyDraftEx(
        descriptor._pointer, ffi.NULL, 0, *map(ffi.from_buffer, (tokens, accepted, statuses)),
        target_data, ids_data, draft_data, params, len(params), ffi.NULL,
    )  # fmt: skip
    if refused:
        raise failure(refused, tokens)
    verdict = DraftVerdict(tokens, accepted if accepted.ndim else int(accepted))
    if status:
        verdict.status = statuses if statuses.ndim else int(statuses)
    return verdict


def _prepare(
    handle: Handle, target: Layout, drafted: Layout, draft: Layout | None, status: bool
) -> OperatorDescriptor:
    shape = target[1]
    return OperatorDescriptor(
        lib.infiniopCreateVerifyDraftExDescriptor,
        handle,
        TensorDescriptor(shape[:-1], "int64"),
        TensorDescriptor(shape[:-2], "int64"),
        TensorDescriptor(shape[:-2], "int32") if status else None,
        tensor_descriptor(_TARGET_PROBS, target),
        tensor_descriptor(_DRAFT_TOKENS, drafted),
        None if draft is None else tensor_descriptor(_DRAFT_PROBS, draft),
    )


def _uniforms(value: object, shape: tuple[int, ...], rows: int) -> NumPyArray:
    """The caller's random numbers, as dense float32 [rows, N + 1]."""
    if (found := shape_of(_UNIFORM, value)) not in (shape, shape[-1:]):
        message = f"{_UNIFORM} has shape {shown(list(found))}, expected {list(shape)}"
        raise refusal(Status.BAD_TENSOR_SHAPE, message)
    numbers = to_numpy(_UNIFORM, value)
    if numbers.shape != found or not np.can_cast(numbers.dtype, np.float32, "same_kind"):
        raise wrong_type(_UNIFORM, numbers, "numbers")
    return narrowed_array(np.broadcast_to(numbers, (rows, shape[-1])))


def _params(
    shape: tuple[int, ...],
    lengths: object,
    seed: object,
    step: object,
    uniform: object,
    status: bool,
) -> tuple[CData, NumPyArray | None]:
    """A struct for each row, and the array that they point into."""
    rows = shape[0] if len(shape) > 1 else 1
    positions = shape[-1]
    if uniform is not None and seed is not None:
        raise both_sources(_UNIFORM)
    uniforms = None if uniform is None else _uniforms(uniform, shape, rows)

    params = ffi.new("infiniopVerifyDraftParams_t[]", rows)
    columns = [
        split_rows(f"verify_draft: {name}", value, shape[:-1]) or [value] * rows
        for name, value in (("lengths", lengths), ("seed", seed), ("step", step))
    ]
    for row, (entry, *values) in enumerate(zip(params, *columns, strict=True)):
        entry.size = ffi.sizeof(entry)
        try:
            _fill(entry, f" in row {row}" if len(shape) > 1 else "", positions, *values)
        except (BadTypeError, BadValueError):
            if not status:
                raise
            entry.padding = -1  # which C refuses
        if uniforms is not None:
            entry.random_source = lib.INFINIOP_RANDOM_GIVEN
            entry.uniforms = ffi.from_buffer("float[]", uniforms[row])
    return params, uniforms


def _fill(
    entry: CData, where: str, positions: int, length: object, seed: object, step: object
) -> None:
    if length is not None:
        name = f"verify_draft: lengths{where}"
        if not 0 <= (length := integer(name, length)) < positions:
            raise refusal(Status.BAD_PARAM, f"{name} is {length}, expected 0 to {positions - 1}")
        entry.padding = positions - 1 - length
    if step is not None:
        entry.step = word(f"verify_draft: step{where}", step)
    if seed is not None:
        entry.random_source = lib.INFINIOP_RANDOM_SEEDED
        entry.seed = word(f"verify_draft: seed{where}", seed)
