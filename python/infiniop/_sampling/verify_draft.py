"""VerifyDraft."""

from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Layout, borrow, to_numpy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.errors import Status, refusal, wrong_type
from .._core.native import CData, ffi, lib
from .params import UNWRITTEN, both_sources, failure, split_rows
from .._core.runtime import Handle, handle_for
from .random_sample import borrow_logits
from .._core.scalars import integer, word

_TARGET_PROBS = "verify_draft: target_probs"
_DRAFT_TOKENS = "verify_draft: draft_tokens"
_DRAFT_PROBS = "verify_draft: draft_probs"


class DraftVerdict(NamedTuple):
    tokens: Any  # [..., N + 1]: the accepted tokens, one more, then -1
    accepted: Any  # how many of the draft's were accepted


def verify_draft(
    target_probs: Any,
    draft_tokens: Any,
    draft_probs: Any = None,
    *,
    lengths: Any = None,
    seed: Any = None,
    step: Any = 0,
    uniform: Any = None,
    handle: Handle | None = None,
) -> DraftVerdict:
    """Accepts a prefix of a draft and draws one more token, as the target model would have.

    `target_probs` is [N + 1, V], `draft_tokens` [N] and `draft_probs` [N, V], or None for a draft
    that is not random; each may have a batch axis before those. `lengths` says how much of each
    row's draft is real. `seed` and `step` are as for `sample`, and `uniform` is N + 1 numbers.
    """
    handle = handle_for("cpu", handle)
    if isinstance(draft_tokens, list | tuple | range):
        ids = to_numpy(_DRAFT_TOKENS, draft_tokens)
        draft_tokens = ids if ids.size else ids.astype(np.int64)  # np.array([]) holds floats
    _target, target_data, target = borrow_logits(_TARGET_PROBS, target_probs)
    _ids, ids_data, drafted = borrow(_DRAFT_TOKENS, draft_tokens)
    _draft, draft_data, draft = (
        (None, ffi.NULL, None) if draft_probs is None else borrow_logits(_DRAFT_PROBS, draft_probs)
    )
    key = verify_draft, target, drafted, draft
    descriptor = handle._cache.get(key) or handle._remember(key, _prepare(handle, *key[1:]))

    shape = tuple(target[1][:-1])
    params, _uniforms = _params(shape, lengths, seed, step, uniform)
    tokens, accepted = np.full(shape, UNWRITTEN, np.int64), np.empty(shape[:-1], np.int64)
    status = lib.infiniopVerifyDraft(
        descriptor._pointer, ffi.NULL, 0, ffi.from_buffer(tokens), ffi.from_buffer(accepted),
        target_data, ids_data, draft_data, params, len(params), ffi.NULL,
    )  # fmt: skip
    if status:
        raise failure(status, tokens)
    return DraftVerdict(tokens, accepted if accepted.ndim else int(accepted))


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


def _params(
    shape: tuple[int, ...], lengths: Any, seed: Any, step: Any, uniform: Any
) -> tuple[CData, Any]:
    """A struct for each row, and the array that they point into."""
    rows, positions = shape[0] if len(shape) > 1 else 1, shape[-1]
    if uniform is not None:
        name = "verify_draft: uniform"
        if seed is not None:
            raise both_sources(name)
        uniform = to_numpy(name, uniform)
        if not np.can_cast(uniform.dtype, np.float32, "same_kind"):
            raise wrong_type(name, uniform, "numbers")
        if uniform.shape not in (shape, (positions,)):
            message = f"{name} has shape {list(uniform.shape)}, expected {list(shape)}"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        with np.errstate(over="ignore"):  # C refuses the infinity by name
            uniform = np.broadcast_to(uniform, (rows, positions)).astype(np.float32, order="C")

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
            if not 0 <= (length := integer(name, length)) < positions:
                message = f"{name} is {length}, expected 0 to {positions - 1}"
                raise refusal(Status.BAD_PARAM, message)
            entry.padding = positions - 1 - length
        if row_step is not None:
            entry.step = word(f"verify_draft: step{where}", row_step)
        if row_seed is not None:
            entry.random_source = lib.INFINIOP_RANDOM_SEEDED
            entry.seed = word(f"verify_draft: seed{where}", row_seed)
        if uniform is not None:
            entry.random_source = lib.INFINIOP_RANDOM_GIVEN
            entry.uniforms = ffi.from_buffer("float[]", uniform[row])
    return params, uniform
