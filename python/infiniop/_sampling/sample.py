"""The two paths of `sample`, whose signature is in _sample.py.in."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Layout, dense_copy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.limits import reports_memory
from .._core.native import ffi, lib
from .._core.runtime import Handle, default_handles, handle_for
from .._core.scalars import flag
from .._core.workspace import workspace
from .params import PARAMS, Requests
from .random_sample import borrow_logits, recall_logits
from .results import UNWRITTEN, SampleResult, failure, spare_tokens

_LOGITS = "sample: logits"
_OUTPUTS = ("tokens", "logprobs", "top_tokens", "top_logprobs", "probs", "status")
# The shape and dtype of one of those, or None if it is not wanted.
_Output: TypeAlias = tuple[tuple[int, ...], type[np.generic]] | None
_NO_EXTRAS = (None,) * (len(_OUTPUTS) - 1)

_NULL = ffi.NULL
_run = lib.infiniopSample
_from_buffer = ffi.from_buffer


def draw_tokens(logits: object, params: bytes, handle: Handle | None) -> SampleResult | None:
    """The fast path: only tokens, with one packed struct for all rows.

    It returns None if C refuses, if the logits need a copy, or if `draw` has not yet made a
    descriptor for such logits.
    """
    try:
        cache = (default_handles["cpu"] if handle is None else handle)._cache
        _owner, data, layout = recall_logits(_LOGITS, logits)
        descriptor = cache[draw, layout]
        if data is None:
            return None
        shape, size = layout[1], descriptor._workspace_size
        batch = None
        if len(shape) > 1:
            batch = np.empty(shape[0], np.int64)
            tokens = _from_buffer(batch)
        else:
            try:
                tokens = spare_tokens.pop()
            except IndexError:
                tokens = ffi.new("int64_t *")
        refused = _run(
            descriptor._pointer, workspace(size), size, tokens, _NULL, _NULL, _NULL, _NULL, _NULL,
            data, _from_buffer(PARAMS, params), 1, _NULL,
        )  # fmt: skip
    except (AttributeError, KeyError, MemoryError, TypeError, ValueError):
        return None
    if refused:
        return None
    result = SampleResult()
    if batch is None:
        result.tokens = tokens[0]
        spare_tokens.append(tokens)
    else:
        result.tokens = batch
    return result


@reports_memory("sample")
def draw(
    logits: object, settings: Mapping[str, object], probs: bool, status: bool, handle: Handle | None
) -> SampleResult:
    """The general path: any outputs, and settings of any kind, for all rows or for each."""
    handle = handle_for("cpu", handle)
    owner, data, layout = borrow_logits(_LOGITS, logits)
    probs, status = flag("sample: probs", probs), flag("sample: status", status)
    shape = tuple(layout[1])
    batch = shape[:-1]
    # C judges the logits' shape before there is work for each row.
    descriptor = _descriptor(handle, (draw, layout), layout, [(batch, np.int64), *_NO_EXTRAS])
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
    if any(wanted[1:]):
        descriptor = _descriptor(handle, (draw, layout, *wanted[1:]), layout, wanted)
    if data is None:
        owner, data, _ = dense_copy(_LOGITS, owner)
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


def _descriptor(
    handle: Handle, key: tuple[object, ...], logits: Layout, outputs: list[_Output]
) -> OperatorDescriptor:
    descriptor: OperatorDescriptor | None = handle._cache.get(key)
    if descriptor is None:
        tensor = tensor_descriptor(_LOGITS, logits)
        described = [None if output is None else TensorDescriptor(*output) for output in outputs]
        create = lib.infiniopCreateSampleDescriptor
        descriptor = OperatorDescriptor(create, handle, *described, tensor)
        handle._remember(key, descriptor, descriptor._pointer)
    return descriptor
