"""VerifyDraft: the accept-or-resample step of speculative decoding."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from .._core.arrays import Borrowed, Layout, borrow, dense_copy, shape_of, to_numpy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.errors import Status, refusal, shown, wrong_type
from .._core.limits import SEQUENCES, outline, reports_memory, require_length
from .._core.native import CData, ffi, lib
from .._core.rounding import narrowed_array
from .._core.runtime import Handle, handle_for
from .._core.scalars import integer, word
from .._core.types import ArrayLike, NumPyArray, PerRow
from .params import both_sources, split_rows
from .random_sample import borrow_logits
from .results import UNWRITTEN, DraftVerdict, failure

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
    handle: Handle | None = None,
) -> DraftVerdict:
    """Speculative decoding: accepts a prefix of a draft, and draws one more token.

    The tokens are distributed as if the target model had drawn them one by one. ``target_probs`` is
    [N + 1, V], ``draft_tokens`` [N], and ``draft_probs`` [N, V], or None for a draft that is not
    random; each may have a batch axis in front. ``lengths`` says how much of each row's draft is
    real. ``seed`` and ``step`` are as for ``sample``, and ``uniform`` is N + 1 numbers in [0, 1].
    """
    handle = handle_for("cpu", handle)
    target_owner, target_data, target = borrow_logits(_TARGET_PROBS, target_probs)
    ids_owner, ids_data, drafted = _borrow_ids(draft_tokens)
    draft_owner, draft_data, draft = (
        (None, ffi.NULL, None) if draft_probs is None else borrow_logits(_DRAFT_PROBS, draft_probs)
    )
    key = verify_draft, target, drafted, draft
    if (descriptor := handle._cache.get(key)) is None:
        descriptor = _prepare(handle, target, drafted, draft)
        handle._remember(key, descriptor, descriptor._pointer)
    if target_data is None:
        target_owner, target_data, _ = dense_copy(_TARGET_PROBS, target_owner)
    if ids_data is None:
        ids_owner, ids_data, _ = dense_copy(_DRAFT_TOKENS, ids_owner)
    if draft_data is None:
        draft_owner, draft_data, _ = dense_copy(_DRAFT_PROBS, draft_owner)

    shape = tuple(target[1][:-1])
    params, _owner = _params(shape, lengths, seed, step, uniform)
    tokens, accepted = np.full(shape, UNWRITTEN, np.int64), np.empty(shape[:-1], np.int64)
    status = lib.infiniopVerifyDraft(
        descriptor._pointer, ffi.NULL, 0, ffi.from_buffer(tokens), ffi.from_buffer(accepted),
        target_data, ids_data, draft_data, params, len(params), ffi.NULL,
    )  # fmt: skip
    if status:
        raise failure(status, tokens)
    return DraftVerdict(tokens, accepted if accepted.ndim else int(accepted))


def _borrow_ids(draft_tokens: object) -> Borrowed:
    if isinstance(draft_tokens, SEQUENCES):
        limit = lib.INFINIOP_MAX_REQUEST_LENGTH
        require_length(_DRAFT_TOKENS, max(outline(draft_tokens)), limit, Status.BAD_TENSOR_SHAPE)
        ids = to_numpy(_DRAFT_TOKENS, draft_tokens)
        draft_tokens = ids if ids.size else ids.astype(np.int64)  # np.array([]) holds floats
    return borrow(_DRAFT_TOKENS, draft_tokens)


def _prepare(
    handle: Handle, target: Layout, drafted: Layout, draft: Layout | None
) -> OperatorDescriptor:
    shape = target[1]
    return OperatorDescriptor(
        lib.infiniopCreateVerifyDraftDescriptor,
        handle,
        TensorDescriptor(shape[:-1], "int64"),
        TensorDescriptor(shape[:-2], "int64"),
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
    shape: tuple[int, ...], lengths: object, seed: object, step: object, uniform: object
) -> tuple[CData, NumPyArray | None]:
    """A struct for each row, and the array that they point into."""
    rows = shape[0] if len(shape) > 1 else 1
    positions = shape[-1]
    if uniform is not None and seed is not None:
        raise both_sources(_UNIFORM)
    uniforms = None if uniform is None else _uniforms(uniform, shape, rows)

    params = ffi.new("infiniopVerifyDraftParams_t[]", rows)
    columns = [
        split_rows(f"verify_draft: {name}", value, rows) or [value] * rows
        for name, value in (("lengths", lengths), ("seed", seed), ("step", step))
    ]
    for row, (entry, length, row_seed, row_step) in enumerate(zip(params, *columns, strict=True)):
        entry.size = ffi.sizeof(entry)
        where = f" in row {row}" if len(shape) > 1 else ""
        if length is not None:
            name = f"verify_draft: lengths{where}"
            length = integer(name, length)
            if not 0 <= length < positions:
                message = f"{name} is {length}, expected 0 to {positions - 1}"
                raise refusal(Status.BAD_PARAM, message)
            entry.padding = positions - 1 - length
        if row_step is not None:
            entry.step = word(f"verify_draft: step{where}", row_step)
        if row_seed is not None:
            entry.random_source = lib.INFINIOP_RANDOM_SEEDED
            entry.seed = word(f"verify_draft: seed{where}", row_seed)
        if uniforms is not None:
            entry.random_source = lib.INFINIOP_RANDOM_GIVEN
            entry.uniforms = ffi.from_buffer("float[]", uniforms[row])
    return params, uniforms
