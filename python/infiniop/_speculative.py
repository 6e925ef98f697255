"""VerifyDraft."""

from typing import Any, NamedTuple

import numpy as np

from ._arrays import borrow, to_numpy
from ._descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from ._errors import Status, last_error, refusal, wrong_type
from ._native import CData, ffi, lib
from ._requests import both_sources, split_rows, word
from ._runtime import Handle, handle_for
from ._sampling import borrow_logits
from ._scalars import integer

_UNWRITTEN = -2  # neither a token nor a failed row's -1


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
    if isinstance(draft_tokens, list | tuple) and not np.size(draft_tokens):
        draft_tokens = np.asarray(draft_tokens, np.int64)
    inputs = {
        "target_probs": borrow_logits("verify_draft: target_probs", target_probs),
        "draft_tokens": borrow("verify_draft: draft_tokens", draft_tokens),
    }
    if draft_probs is not None:
        inputs["draft_probs"] = borrow_logits("verify_draft: draft_probs", draft_probs)
    shape = tuple(inputs["target_probs"][2][1][:-1])

    key = (verify_draft, *(layout for _, _, layout in inputs.values()))
    if (descriptor := handle._cache.get(key)) is None:
        tensors: list[Any] = [
            TensorDescriptor(shape, "int64"),
            TensorDescriptor(shape[:-1], "int64"),
        ]
        tensors += [tensor_descriptor(f"verify_draft: {k}", v[2]) for k, v in inputs.items()]
        create = lib.infiniopCreateVerifyDraftDescriptor
        descriptor = handle._remember(
            key, OperatorDescriptor(create, handle, *[*tensors, None][:5])
        )

    params, _uniforms = _params(shape, lengths, seed, step, uniform)
    tokens, accepted = np.full(shape, _UNWRITTEN, np.int64), np.empty(shape[:-1], np.int64)
    pointers = [*(pointer for _, pointer, _ in inputs.values()), ffi.NULL][:3]
    outputs = ffi.from_buffer(tokens), ffi.from_buffer(accepted)
    status = lib.infiniopVerifyDraft(
        descriptor._pointer, ffi.NULL, 0, *outputs, *pointers, params, len(params), ffi.NULL
    )
    if status:
        error = last_error(status)
        error.tokens = None if (tokens == _UNWRITTEN).all() else tokens
        raise error
    return DraftVerdict(tokens, accepted if accepted.ndim else int(accepted))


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
        uniform = np.broadcast_to(uniform, (rows, positions)).astype(np.float32, order="C")

    params = ffi.new("infiniopVerifyDraftParams_t[]", rows)
    columns = [
        split_rows(f"verify_draft: {name}", value, rows) or [value] * rows
        for name, value in (("lengths", lengths), ("seed", seed), ("step", step))
    ]
    for row, (entry, length, row_seed, row_step) in enumerate(zip(params, *columns, strict=True)):
        entry.size, entry.step = ffi.sizeof(entry), word("verify_draft: step", row_step)
        if length is not None:
            if not 0 <= integer("verify_draft: lengths", length) < positions:
                rule = f"expected 0 to {positions - 1}"
                raise refusal(Status.BAD_PARAM, f"verify_draft: lengths holds {length}, {rule}")
            entry.padding = positions - 1 - length
        if row_seed is not None:
            entry.random_source = lib.INFINIOP_RANDOM_SEEDED
            entry.seed = word("verify_draft: seed", row_seed)
        if uniform is not None:
            entry.random_source = lib.INFINIOP_RANDOM_GIVEN
            entry.uniforms = ffi.from_buffer("float[]", uniform[row])
    return params, uniform
