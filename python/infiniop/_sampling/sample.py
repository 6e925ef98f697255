"""Sample: everything between a row of logits and its token."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import Parameter, cleandoc, signature
from typing import Any, TypeAlias, Unpack

import numpy as np

from .._core.arrays import Layout, borrow
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.native import ffi, lib
from .._core.runtime import Handle, handle_for
from .._core.scalars import flag
from .._core.types import ArrayLike
from .._core.workspace import scratch, workspace
from .params import Requests, plain_params, require_known
from .random_sample import borrow_logits
from .results import UNWRITTEN, SampleResult, failure
from .settings import SETTINGS, SampleSettings

__all__ = ["sample"]

_LOGITS = "sample: logits"
_OUTPUTS = ("tokens", "logprobs", "top_tokens", "top_logprobs", "probs", "status")
# The shape and dtype of one of those, or None if it is not wanted.
_Output: TypeAlias = tuple[tuple[int, ...], type[np.generic]] | None

_NULL = ffi.NULL
_run = lib.infiniopSample
_from_buffer = ffi.from_buffer


def sample(
    logits: ArrayLike,
    *,
    probs: bool = False,
    status: bool = False,
    handle: Handle | None = None,
    **settings: Unpack[SampleSettings],
) -> SampleResult:
    """Draws a token from float logits [V], or one from each row of [B, V].

    The mask, the bias and the penalties edit a copy of the logits. Then temperature, top-k, top-p
    and min-p filter them, in the chosen order. Each setting is one value, or a list of one for each
    row in which None is the default.

    With neither ``seed`` nor ``uniform``, every call draws afresh. One seed and step always give
    the same random number, so in a loop advance ``step``, or use a Sampler.

    A row with a NaN, or with no token left, raises an Error whose ``tokens`` holds the result.

    :param probs: adds the whole distribution that was drawn from
    :param status: adds a Status for each row; a bad row then gets -1 instead of raising
    """
    handle = handle_for("cpu", handle)
    array, data, layout = borrow(_LOGITS, logits)

    # The fast path is for what a decoding loop asks: only tokens, with plain numbers as settings,
    # from logits of a layout seen before. The general path repeats and explains any failure.
    descriptor = handle._cache.get((sample, layout))
    if descriptor and probs is False and status is False and (params := plain_params(settings)):
        shape, size = layout[1], descriptor._workspace_size
        batch = np.empty(shape[0], np.int64) if len(shape) > 1 else None
        tokens = scratch.token if batch is None else _from_buffer(batch)
        refused = _run(
            descriptor._pointer, workspace(size), size,
            tokens, _NULL, _NULL, _NULL, _NULL, _NULL, data, params, 1, _NULL,
        )  # fmt: skip
        if not refused:
            result = SampleResult()
            result.tokens = tokens[0] if batch is None else batch
            return result

    require_known("sample", settings, SETTINGS)
    source = logits if isinstance(logits, list | tuple | range) else array
    probs, status = flag("sample: probs", probs), flag("sample: status", status)
    return _sample(handle, source, settings, probs, status)


def _sample(
    handle: Handle, logits: object, settings: Mapping[str, object], probs: bool, status: bool
) -> SampleResult:
    _owner, data, layout = borrow_logits(_LOGITS, logits)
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
    key: tuple[object, ...] = (sample, layout, *wanted[1:]) if any(wanted[1:]) else (sample, layout)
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


def _list_settings(function: Any) -> None:
    """Spells out `**settings` in the signature and the docstring, for help() and the reference."""
    declared = signature(function)
    logits, *others, _ = declared.parameters.values()
    settings, lines = [], [cleandoc(function.__doc__ or "")]
    for name, _, default, text in SETTINGS.values():
        type_name = SampleSettings.__annotations__[name].__forward_arg__
        settings += [Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=type_name)]
        lines += [f":param {name}: {text}"]
    function.__doc__ = "\n".join(lines)
    function.__signature__ = declared.replace(parameters=[logits, *settings, *others])


_list_settings(sample)
