"""Sample."""

import struct
from typing import Any

import numpy as np

from .._core.arrays import Layout, borrow
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.native import ffi, lib
from .params import ORDERS, UNWRITTEN, Requests, failure
from .._core.runtime import Handle, handle_for
from .random_sample import borrow_logits
from .._core.scalars import flag
from .._core.workspace import scratch, workspace

_LOGITS = "sample: logits"
_OUTPUTS = ("tokens", "logprobs", "top_tokens", "top_logprobs", "probs", "status")

_NULL = ffi.NULL
_run = lib.infiniopSample
_from_buffer = ffi.from_buffer
_PARAMS = ffi.typeof("infiniopSampleParams_t *")
_PARAMS_SIZE = ffi.sizeof(_PARAMS.item)
# The struct's scalar settings, from `size` to `presence_penalty`; the rest are zeros. Packing them
# takes a third of the time that cffi does, and refuses what cffi would truncate.
_pack_scalars = struct.Struct(
    f"NfiffiiQQffff{_PARAMS_SIZE - ffi.offsetof(_PARAMS.item, 'logprobs')}x"
).pack
# It would also take an array of one element, or a masked one, for a number.
_are_plain = frozenset(
    (int, float, str, type(None), np.int32, np.int64, np.float32, np.float64)
).issuperset
_SEEDED, _GIVEN = lib.INFINIOP_RANDOM_SEEDED, lib.INFINIOP_RANDOM_GIVEN


class SampleResult:
    """What `sample` found. Whatever was not asked for is None.

    For one row, `tokens`, `logprobs` and `status` are plain numbers; otherwise all are arrays.
    """

    __module__ = "infiniop"

    tokens: Any = None
    logprobs: Any = None
    top_tokens: Any = None
    top_logprobs: Any = None
    probs: Any = None
    status: Any = None

    def __repr__(self) -> str:
        return f"SampleResult({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def sample(
    logits: Any,
    *,
    temperature: Any = 1.0,
    top_k: Any = 0,
    top_p: Any = 1.0,
    min_p: Any = 0.0,
    repetition_penalty: Any = 1.0,
    frequency_penalty: Any = 0.0,
    presence_penalty: Any = 0.0,
    history: Any = None,
    prompt: Any = None,
    bias: Any = None,
    mask: Any = None,
    seed: Any = None,
    step: Any = 0,
    uniform: Any = None,
    order: Any = "transformers",
    vocab_size: Any = None,
    logprobs: Any = None,
    top_logprobs: Any = None,
    probs: bool = False,
    status: bool = False,
    handle: Handle | None = None,
) -> SampleResult:
    """Draws a token from logits [V], or one from each row of [B, V].

    Each setting is one value or a list of one for each row, where None is the default.

    history, prompt  Token ids. Repetition counts both; frequency and presence, only the history.
    bias             A mapping from token ids to what is added to their logits.
    mask             A grammar bitmask of int32 words, as xgrammar and llguidance write it.
    seed, step       The draw depends on these alone. Or give `uniform`, a number in [0, 1]; with
                     neither, every call draws afresh.
    order            "transformers", "vllm", "llama.cpp" or "joint".
    vocab_size       Logits from here on are padding.
    logprobs         "raw" (or True) or "processed": adds the token's log-probability.
    top_logprobs     Adds this many of the likeliest tokens, with theirs.
    probs            Adds the whole processed distribution.
    status           Adds a Status for each row, and lets bad rows get -1 instead of raising.
    """
    handle = handle_for("cpu", handle)
    array, data, layout = borrow(_LOGITS, logits)

    # One row with plain numbers is what a decoding loop calls, and every step here shows in it.
    # Whatever goes wrong is tried again below, where it is explained.
    if (
        history is prompt is bias is mask is vocab_size is logprobs is top_logprobs is None
        and probs is status is False
        and (seed is None or uniform is None)
        and (descriptor := handle._cache.get((sample, layout)))
        and _are_plain((
            type(temperature), type(top_k), type(top_p), type(min_p), type(order), type(seed),
            type(step), type(uniform), type(repetition_penalty), type(frequency_penalty),
            type(presence_penalty),
        ))
    ):  # fmt: skip
        try:
            packed = _pack_scalars(
                _PARAMS_SIZE, temperature, top_k, top_p, min_p, ORDERS[order],
                _SEEDED if seed is not None else 0 if uniform is None else _GIVEN,
                0 if seed is None else seed, step, 0.0 if uniform is None else uniform,
                repetition_penalty, frequency_penalty, presence_penalty,
            )  # fmt: skip
        except (KeyError, OverflowError, struct.error):
            pass
        else:
            size, batched = descriptor._workspace_size, len(layout[1]) > 1
            tokens = np.empty(layout[1][0], np.int64) if batched else scratch.integer
            if not _run(
                descriptor._pointer, workspace(size), size,
                _from_buffer(tokens) if batched else tokens, _NULL, _NULL, _NULL, _NULL, _NULL,
                data, _from_buffer(_PARAMS, packed), 1, _NULL,
            ):  # fmt: skip
                result = SampleResult()
                result.tokens = tokens if batched else tokens[0]
                return result

    settings = {
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "order": order,
        "repetition_penalty": repetition_penalty,
        "frequency_penalty": frequency_penalty,
        "presence_penalty": presence_penalty,
        "history": history,
        "prompt": prompt,
        "bias": bias,
        "mask": mask,
        "vocab_size": vocab_size,
        "seed": seed,
        "uniform": uniform,
        "step": step,
        "logprobs": logprobs,
        "top_logprobs": top_logprobs,
    }
    given = {key: value for key, value in settings.items() if value is not DEFAULTS[key]}
    source = logits if isinstance(logits, list | tuple | range) else array
    probs, status = flag("sample: probs", probs), flag("sample: status", status)
    return _sample(handle, source, given, probs, status)


DEFAULTS: dict[str, Any] = sample.__kwdefaults__ or {}


def _sample(
    handle: Handle, logits: Any, settings: dict[str, Any], probs: bool, status: bool
) -> SampleResult:
    _owner, data, layout = borrow_logits(_LOGITS, logits)
    shape = tuple(layout[1])
    batch = shape[:-1]
    if len(shape) not in (1, 2):
        _prepare(handle, layout, [(batch, np.int64), *[None] * 5])  # C refuses it
    requests = Requests(settings, batch[0] if batch else 1, status)

    top = (*batch, min(requests.top_count, shape[-1]))
    wanted = [
        (batch, np.int64),
        (batch, np.float32) if requests.want_logprobs else None,
        (top, np.int64) if requests.top_count else None,
        (top, np.float32) if requests.top_count else None,
        (shape, np.float32) if probs else None,
        (batch, np.int32) if status else None,
    ]
    key = (sample, layout, *wanted[1:]) if any(wanted[1:]) else (sample, layout)
    descriptor = handle._cache.get(key) or handle._remember(key, _prepare(handle, layout, wanted))
    outputs = [None if output is None else np.empty(*output) for output in wanted]
    tokens: Any = outputs[0]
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


def _prepare(handle: Handle, logits: Layout, outputs: list[Any]) -> OperatorDescriptor:
    described = [None if output is None else TensorDescriptor(*output) for output in outputs]
    return OperatorDescriptor(
        lib.infiniopCreateSampleDescriptor, handle, *described, tensor_descriptor(_LOGITS, logits)
    )
