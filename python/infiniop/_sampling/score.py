"""Score: the log-probabilities of given tokens."""

from __future__ import annotations

from typing import SupportsIndex, Unpack

import numpy as np

from .._core.arrays import dense_copy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.errors import check
from .._core.limits import reports_memory
from .._core.native import ffi, lib
from .._core.runtime import Handle, handle_for
from .._core.types import ArrayLike, NDArray
from .._core.workspace import workspace
from .._sample import SampleSettings
from .params import Params, require_known
from .random_sample import borrow_logits
from .tokens import borrow_ids

__all__ = ["score"]

_LOGITS, _TOKENS = "score: logits", "score: tokens"


@reports_memory("score")
def score(
    logits: ArrayLike,
    tokens: SupportsIndex | ArrayLike,
    *,
    handle: Handle | None = None,
    **settings: Unpack[SampleSettings],
) -> float | NDArray[np.float32]:
    """The log-probability with which ``sample`` would draw each token, given these settings.

    For logits [..., V], ``tokens`` and the result are [...], or [..., n] for several of each row.
    A token that the settings rule out gets -inf, and the placeholder -1 gets NaN. With
    ``logprobs="raw"`` it is the log-softmax of the logits as they are.
    """
    require_known("score", settings)
    handle = handle_for("cpu", handle)
    logits_owner, logits_data, rows = borrow_logits(_LOGITS, logits)
    tokens_owner, tokens_data, ids = borrow_ids(_TOKENS, tokens)
    key = score, rows, ids
    if (descriptor := handle._cache.get(key)) is None:
        inputs = tensor_descriptor(_LOGITS, rows), tensor_descriptor(_TOKENS, ids)
        output = TensorDescriptor(ids[1], "float32")
        create = lib.infiniopCreateScoreDescriptor
        descriptor = OperatorDescriptor(create, handle, output, None, *inputs)
        handle._remember(key, descriptor, descriptor._pointer)
    params = Params("score", {**settings, "top_logprobs": None}, tuple(rows[1][:-1]), False)
    params.default_to(lib.INFINIOP_LOGPROBS_PROCESSED)
    if logits_data is None:
        logits_owner, logits_data, _ = dense_copy(_LOGITS, logits_owner)
    if tokens_data is None:
        tokens_owner, tokens_data, _ = dense_copy(_TOKENS, tokens_owner)

    logprobs, size = np.empty(ids[1], np.float32), descriptor._workspace_size
    status = lib.infiniopScore(
        descriptor._pointer, workspace(size), size, ffi.from_buffer(logprobs), ffi.NULL,
        logits_data, tokens_data, params.structs, len(params.structs), ffi.NULL,
    )  # fmt: skip
    check(status)
    return logprobs if logprobs.ndim else float(logprobs)
