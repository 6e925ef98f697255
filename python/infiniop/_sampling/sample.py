"""The two paths of `sample`, whose signature is in _sample.py.in."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Layout, borrow
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.native import ffi, lib
from .._core.runtime import Handle, default_handles, handle_for
from .._core.scalars import flag
from .._core.workspace import scratch, workspace
from .params import PARAMS, Requests
from .random_sample import borrow_logits
from .results import UNWRITTEN, SampleResult, failure

_LOGITS = "sample: logits"
_OUTPUTS = ("tokens", "logprobs", "top_tokens", "top_logprobs", "probs", "status")
# The shape and dtype of one of those, or None if it is not wanted.
_Output: TypeAlias = tuple[tuple[int, ...], type[np.generic]] | None

_NULL = ffi.NULL
_run = lib.infiniopSample
_from_buffer = ffi.from_buffer


def draw_tokens(logits: object, params: bytes, handle: Handle | None) -> SampleResult | None:
    """The fast path: only tokens, with one packed struct for all rows.

    It returns None if C refuses, or if `draw` has not yet made a descriptor for such logits.
    """
    try:
        cache = (default_handles["cpu"] if handle is None else handle)._cache
    except (AttributeError, KeyError):
        return None
    _owner, data, layout = borrow(_LOGITS, logits)
    descriptor = cache.get((draw, layout))
    if descriptor is None:
        return None
    shape, size = layout[1], descriptor._workspace_size
    batch = np.empty(shape[0], np.int64) if len(shape) > 1 else None
    tokens = scratch.token if batch is None else _from_buffer(batch)
    refused = _run(
        descriptor._pointer, workspace(size), size, tokens, _NULL, _NULL, _NULL, _NULL, _NULL,
        data, _from_buffer(PARAMS, params), 1, _NULL,
    )  # fmt: skip
    if refused:
        return None
    result = SampleResult()
    result.tokens = tokens[0] if batch is None else batch
    return result


def draw(
    logits: object, settings: Mapping[str, object], probs: bool, status: bool, handle: Handle | None
) -> SampleResult:
    """The general path: any outputs, and settings of any kind, for all rows or for each."""
    handle = handle_for("cpu", handle)
    _owner, data, layout = borrow_logits(_LOGITS, logits)
    probs, status = flag("sample: probs", probs), flag("sample: status", status)
    shape = tuple(layout[1])
    batch = shape[:-1]
    if len(shape) not in (1, 2):
        _prepare(handle, layout, [(batch, np.int64), *[None] * 5])  # C refuses the rank
    requests = Requests(settings, batch[0] if batch else 1, status)

    top = (*batch, min(requests.top_count, shape[-1]))
    wanted: list[_Output] = [
        (batch, np.int64),
        (batch, np.float32) if requests.want_logprobs else None,
        (top, np.int64) if requests.top_count else None,
        (top, np.float32) if requests.top_count else None,
        (shape, np.float32) if probs else None,
        (batch, np.int32) if status else None,
    ]
    key: tuple[object, ...] = (draw, layout, *wanted[1:]) if any(wanted[1:]) else (draw, layout)
    descriptor = handle._cache.get(key) or handle._remember(key, _prepare(handle, layout, wanted))
    outputs: list[Any] = [None if output is None else np.empty(*output) for output in wanted]
    tokens = outputs[0]
    tokens.fill(UNWRITTEN)

    size = descriptor._workspace_size
    pointers = [_NULL if output is None else _from_buffer(output) for output in outputs]
    refused = _run(
        descriptor._pointer, workspace(size), size, *pointers,
        data, requests.structs, len(requests.structs), _NULL,
    )  # fmt: skip
    if refused:
        raise failure(refused, tokens)
    result = SampleResult()
    for name, output in zip(_OUTPUTS, outputs, strict=True):
        if output is not None:
            setattr(result, name, output if output.ndim else output.item())
    return result


def _prepare(handle: Handle, logits: Layout, outputs: list[_Output]) -> OperatorDescriptor:
    described = [None if output is None else TensorDescriptor(*output) for output in outputs]
    return OperatorDescriptor(
        lib.infiniopCreateSampleDescriptor, handle, *described, tensor_descriptor(_LOGITS, logits)
    )
