"""Score: the log-probabilities of given tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import SupportsIndex, Unpack

import numpy as np

from .._core.arrays import Borrowed, Layout, dense_copy, is_dtensor
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.errors import check
from .._core.limits import reports_memory
from .._core.native import CData, ffi, lib
from .._core.runtime import Handle, handle_for
from .._core.types import ArrayLike, NDArray, NumPyArray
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

    A DTensor that is sharded by vocabulary goes to ``infiniop.distributed.score``.
    """
    if is_dtensor(logits):
        from .._sharded import entry  # on demand, since it imports torch

        return entry.score(logits, tokens, None, settings, handle)
    handle = handle_for("cpu", handle)
    rows, ids = borrow_logits(_LOGITS, logits), borrow_ids(_TOKENS, tokens)
    params = read_settings(handle, rows[2], ids[2], settings)
    logprobs = run_score(handle, rows, ids, params.structs)
    return logprobs if logprobs.ndim else float(logprobs)


def read_settings(
    handle: Handle, logits: Layout, tokens: Layout, settings: Mapping[str, object]
) -> Params:
    require_known("score", settings)
    # C judges the shapes before there is work for each row.
    _descriptor(handle, logits, tokens, False)
    params = Params("score", {**settings, "top_logprobs": None}, tuple(logits[1][:-1]), False)
    params.default_to(lib.INFINIOP_LOGPROBS_PROCESSED)
    return params


def run_score(
    handle: Handle,
    logits: Borrowed,
    tokens: Borrowed,
    structs: CData,
    status: NumPyArray | None = None,
) -> NDArray[np.float32]:
    """`status`, if given, is dense."""
    descriptor = _descriptor(handle, logits[2], tokens[2], status is not None)
    if logits[1] is None:
        logits = dense_copy(_LOGITS, logits[0])
    if tokens[1] is None:
        tokens = dense_copy(_TOKENS, tokens[0])
    logprobs, size = np.empty(tokens[2][1], np.float32), descriptor._workspace_size
    refused = lib.infiniopScore(
        descriptor._pointer, workspace(size), size, ffi.from_buffer(logprobs),
        ffi.NULL if status is None else ffi.from_buffer(status),
        logits[1], tokens[1], structs, len(structs), ffi.NULL,
    )  # fmt: skip
    check(refused)
    return logprobs


def _descriptor(handle: Handle, logits: Layout, tokens: Layout, status: bool) -> OperatorDescriptor:
    key = score, logits, tokens, status
    descriptor: OperatorDescriptor | None = handle._cache.get(key)
    if descriptor is None:
        inputs = tensor_descriptor(_LOGITS, logits), tensor_descriptor(_TOKENS, tokens)
        logprobs = TensorDescriptor(tokens[1], "float32")
        statuses = TensorDescriptor(logits[1][:-1], "int32") if status else None
        create = lib.infiniopCreateScoreDescriptor
        descriptor = OperatorDescriptor(create, handle, logprobs, statuses, *inputs)
        handle._remember(key, descriptor, descriptor._pointer)
    return descriptor
