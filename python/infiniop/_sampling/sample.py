"""The two paths of `sample`, whose signature is in _sample.py.in."""

import numpy as np

from .._core.arrays import Borrowed, Layout, dense_copy, is_dtensor
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.limits import reports_memory
from .._core.native import CData, ffi, lib
from .._core.runtime import Handle, default_handles, handle_for
from .._core.types import NumPyArray
from .._core.workspace import workspace
from .outputs import ONLY_TOKENS, Wanted, new_outputs, result_of, take_flags, wanted_of
from .params import PARAMS, Params, require_known
from .random_sample import borrow_logits, recall_logits
from .results import SampleResult, failure, spare_tokens

_LOGITS = "sample: logits"
_WITH_LOGPROBS = Wanted(logprobs=True)

_NULL = ffi.NULL
_FLOAT = ffi.typeof("float *")
_run = lib.infiniopSample
_from_buffer = ffi.from_buffer


def draw_tokens(
    logits: object, params: bytes, with_logprobs: bool, handle: Handle | None
) -> SampleResult | None:
    """The fast path: tokens and perhaps their logprobs, with one packed struct for all rows.

    It returns None if C refuses, if the logits need a copy, or if `draw` has not yet made a
    descriptor for such logits.
    """
    result = SampleResult()
    try:
        cache = (default_handles["cpu"] if handle is None else handle)._cache
        _owner, data, layout = recall_logits(_LOGITS, logits)
        descriptor = cache[(draw, layout, _WITH_LOGPROBS) if with_logprobs else (draw, layout)]
        if data is None:
            return None
        shape, size, logprobs = layout[1], descriptor._workspace_size, _NULL
        if is_batch := len(shape) > 1:
            result.tokens = batch = np.empty(shape[:-1], np.int64)
            tokens = _from_buffer(batch)
            if with_logprobs:
                result.logprobs = np.empty(shape[:-1], np.float32)
                logprobs = _from_buffer(result.logprobs)
        else:
            try:
                tokens = spare_tokens.pop()
            except IndexError:
                tokens = ffi.new("int64_t *")
            if with_logprobs:
                logprobs = ffi.new(_FLOAT)
        refused = _run(
            descriptor._pointer, workspace(size), size, tokens, logprobs, _NULL, _NULL, _NULL,
            _NULL, data, _from_buffer(PARAMS, params), 1, _NULL,
        )  # fmt: skip
    except (AttributeError, KeyError, MemoryError, TypeError, ValueError):
        return None
    if refused:
        return None
    if not is_batch:
        result.tokens = tokens[0]
        spare_tokens.append(tokens)
        if with_logprobs:
            result.logprobs = logprobs[0]
    return result


@reports_memory("sample")
def draw(logits: object, settings: dict[str, object], handle: Handle | None) -> SampleResult:
    """The general path: any outputs, and settings of any kind, for all rows or for each."""
    if is_dtensor(logits):
        from .._sharded.entry import sample  # on demand, since it imports torch

        return sample(logits, None, settings, handle)
    handle = handle_for("cpu", handle)
    borrowed = borrow_logits(_LOGITS, logits)
    params, wanted = read_settings(handle, borrowed[2], settings)
    return result_of(run_sample(handle, borrowed, params.structs, wanted))


def read_settings(
    handle: Handle, logits: Layout, settings: dict[str, object]
) -> tuple[Params, Wanted]:
    """Takes the flags out of `settings`."""
    asked = take_flags("sample", settings)
    require_known("sample", settings)
    # C judges the logits' shape before there is work for each row.
    _descriptor(handle, logits, ONLY_TOKENS)
    params = Params("sample", settings, tuple(logits[1][:-1]), per_row_status=asked.status)
    may_have_state = "mirostat" in settings or "adaptive_target" in settings
    has_state = may_have_state and any(p.mirostat or p.adaptive_target >= 0 for p in params.structs)
    return params, wanted_of(params, asked, has_state)


def run_sample(
    handle: Handle, logits: Borrowed, structs: CData, wanted: Wanted
) -> dict[str, NumPyArray]:
    owner, data, layout = logits
    *batch, length = layout[1]
    wanted = wanted._replace(top_count=length) if wanted.top_count > length else wanted
    descriptor = _descriptor(handle, layout, wanted)
    if data is None:
        owner, data, _ = dense_copy(_LOGITS, owner)
    forms = wanted.forms(tuple(batch), length)
    outputs = new_outputs(forms)

    size = descriptor._workspace_size
    pointers = [_from_buffer(outputs[name]) if form else _NULL for name, form in forms.items()]
    refused = lib.infiniopSampleEx(
        descriptor._pointer, workspace(size), size, *pointers, data, structs, len(structs), _NULL
    )
    if refused:
        raise failure(refused, outputs["tokens"])
    return outputs


def _descriptor(handle: Handle, logits: Layout, wanted: Wanted) -> OperatorDescriptor:
    key = (draw, logits, wanted) if any(wanted) else (draw, logits)
    descriptor: OperatorDescriptor | None = handle._cache.get(key)
    if descriptor is None:
        tensor = tensor_descriptor(_LOGITS, logits)
        forms = wanted.forms(tensor.shape[:-1], tensor.shape[-1] if tensor.shape else 0)
        described = [form and TensorDescriptor(*form) for form in forms.values()]
        create = lib.infiniopCreateSampleExDescriptor
        descriptor = OperatorDescriptor(create, handle, *described, tensor)
        handle._remember(key, descriptor, descriptor._pointer)
    return descriptor
