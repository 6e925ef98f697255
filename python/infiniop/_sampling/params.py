"""The samplers' arguments, each one value or one for each row, as C's parameter structs."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._core.arrays import to_numpy
from .._core.errors import BadValueError, Error, Status, check, last_error, refusal, wrong_type
from .._core.native import CData, ffi, lib
from .._core.scalars import count, integer, real, word

ORDERS: dict[str, int] = {
    "transformers": lib.INFINIOP_SAMPLE_ORDER_TRANSFORMERS,
    "vllm": lib.INFINIOP_SAMPLE_ORDER_VLLM,
    "llama.cpp": lib.INFINIOP_SAMPLE_ORDER_LLAMA_CPP,
    "joint": lib.INFINIOP_SAMPLE_ORDER_JOINT,
}
_LOGPROBS: dict[str | bool, int] = {
    False: lib.INFINIOP_LOGPROBS_NONE,
    True: lib.INFINIOP_LOGPROBS_RAW,
    "raw": lib.INFINIOP_LOGPROBS_RAW,
    "processed": lib.INFINIOP_LOGPROBS_PROCESSED,
}
_INT32S = ffi.typeof("int32_t[]")
_SEQUENCES = (list, tuple, range, array)
_REFUSED = 2**64 - 1  # a vocab_size that C is sure to refuse

UNWRITTEN = -2  # neither a token nor a failed row's -1


def failure(status: int, tokens: Any) -> Error:
    """The exception for a run that was given `tokens` full of UNWRITTEN."""
    error = last_error(status)
    if (tokens != UNWRITTEN).any():
        error.tokens = tokens if tokens.ndim else tokens.item()
    return error


def has_axes(value: Any, rank: int) -> bool:
    """Whether `value` has more axes than `rank`, 0 or 1. A list's first entry speaks for all."""
    if not isinstance(value, _SEQUENCES):
        return isinstance(axes := getattr(value, "ndim", 0), int) and axes > rank
    return rank == 0 or (len(value) > 0 and (value[0] is None or has_axes(value[0], 0)))


def split_rows(name: str, value: Any, rows: int, rank: int = 0) -> list[Any] | None:
    """The rows' values, or None if `value` is one for all. One value has `rank` axes."""
    if not has_axes(value, rank):
        return None
    if not isinstance(value, _SEQUENCES):
        value = to_numpy(name, value)
        value = value if rank else value.tolist()
    if len(value) != rows:
        message = f"{name} has {len(value)} rows, expected one value or {rows}, one for each row"
        raise refusal(Status.BAD_TENSOR_SHAPE if rank else Status.BAD_PARAM, message)
    return list(value)


def token_ids(name: str, value: Any) -> "array[int]":
    """A copy: while C borrows an array, or a traceback remembers that it did, it cannot grow."""
    if isinstance(value, _SEQUENCES):
        try:
            return array("i", value)
        except (OverflowError, RuntimeError, TypeError):
            return array("i", [integer(f"{name}: a token id", token) for token in value])
    ids = to_numpy(name, value)
    if ids.dtype.kind not in ("iu" if ids.size else "iuf"):  # np.array([]) holds floats
        raise wrong_type(name, value, "a list of token ids")
    narrowed = _int32s(name, ids)
    if ids.dtype != np.int32 and (narrowed != ids).any():
        return token_ids(name, ids.tolist())  # which names the id
    return array("i", narrowed.tobytes())


def _int32s(name: str, values: Any) -> Any:
    if values.ndim != 1:
        message = f"{name} has shape {list(values.shape)}, expected one axis for each row"
        raise refusal(Status.BAD_TENSOR_SHAPE, message)
    dense = np.ascontiguousarray(values, np.int32)
    return dense if dense.flags.aligned else dense.copy()


def both_sources(name: str) -> Error:
    return refusal(Status.BAD_PARAM, f"{name} is given together with a seed, expected only one")


def _choice(name: str, value: Any, choices: Mapping[Any, int]) -> int:
    if isinstance(value, str | bool) and value in choices:
        return choices[value]
    names = ", ".join(f'"{choice}"' for choice in choices if isinstance(choice, str))
    if not isinstance(value, str | bool):
        raise wrong_type(name, value, f"one of {names}")
    raise refusal(Status.BAD_PARAM, f"{name} is {value!r}, expected one of {names}")


class Requests:
    """`structs` has one entry, or one for each row. It points into memory that this object owns.

    With `per_row_status`, a value that no struct can hold fails its rows only, as in C.
    """

    def __init__(self, settings: Mapping[str, Any], rows: int, per_row_status: bool) -> None:
        self._per_row_status = per_row_status
        self._owned: list[Any] = []
        shared = ffi.new("infiniopSampleParams_t *")
        check(lib.infiniopInitSampleParams(shared, ffi.sizeof(shared[0])))
        shared.logprobs, shared.top_logprobs = lib.INFINIOP_LOGPROBS_NONE, 0

        columns = {}
        for key, value in settings.items():
            if value is not None:
                name = f"sample: {key}"
                if (column := split_rows(name, value, rows, key in _LISTS)) is None:
                    self._set(shared, key, name, value)
                else:
                    columns[key] = column
        self.structs = ffi.new("infiniopSampleParams_t[]", [shared[0]] * (rows if columns else 1))
        for key, column in columns.items():
            for row, value in enumerate(column):
                if value is not None:
                    self._set(self.structs[row], key, f"sample: {key} in row {row}", value)

        self.top_count = 0
        self.want_logprobs = "logprobs" in columns or bool(shared.logprobs)
        for params in self.structs:
            if params.top_logprobs > 0:
                self.top_count, self.want_logprobs = max(self.top_count, params.top_logprobs), True
                params.logprobs = params.logprobs or lib.INFINIOP_LOGPROBS_RAW

    def _set(self, params: CData, key: str, name: str, value: Any) -> None:
        try:
            _SETTERS[key](self, params, key, name, value)
        except BadValueError:
            if not self._per_row_status:
                raise
            params.vocab_size = _REFUSED

    def _real(self, params: CData, key: str, name: str, value: Any) -> None:
        setattr(params, key, real(name, value))

    def _count(self, params: CData, key: str, name: str, value: Any) -> None:
        setattr(params, key, count(name, value))

    def _order(self, params: CData, key: str, name: str, value: Any) -> None:
        params.order = _choice(name, value, ORDERS)

    def _logprobs(self, params: CData, key: str, name: str, value: Any) -> None:
        params.logprobs = _choice(name, value, _LOGPROBS)

    def _vocab_size(self, params: CData, key: str, name: str, value: Any) -> None:
        if (size := integer(name, value, 64)) < 1:
            raise refusal(Status.BAD_PARAM, f"{name} is {size}, expected 1 or more")
        params.vocab_size = max(size, params.vocab_size)  # _REFUSED stays

    def _step(self, params: CData, key: str, name: str, value: Any) -> None:
        params.step = word(name, value)

    def _randomness(self, params: CData, key: str, name: str, value: Any) -> None:
        if params.random_source != lib.INFINIOP_RANDOM_FRESH:
            raise both_sources(name.replace("seed", "uniform"))
        if key == "seed":
            params.random_source, params.seed = lib.INFINIOP_RANDOM_SEEDED, word(name, value)
        else:
            params.random_source, params.uniform = lib.INFINIOP_RANDOM_GIVEN, real(name, value)

    def _tokens(self, params: CData, key: str, name: str, value: Any) -> None:
        tokens = token_ids(name, value)
        setattr(params, key, self._lend(tokens))
        setattr(params, f"{key}_length", len(tokens))

    def _bias(self, params: CData, key: str, name: str, value: Any) -> None:
        if not isinstance(value, Mapping):
            raise wrong_type(name, value, "a mapping from token ids to numbers")
        values = ffi.new("float[]", [real(name, bias) for bias in value.values()])
        self._owned.append(values)
        params.bias_tokens = self._lend(token_ids(name, list(value)))
        params.bias_values, params.bias_length = values, len(value)

    def _mask(self, params: CData, key: str, name: str, value: Any) -> None:
        words = to_numpy(name, value)
        if isinstance(value, list | tuple) and words.dtype.kind in "iu":
            if words.size and not -(2**31) <= words.min() <= words.max() < 2**32:
                raise refusal(Status.BAD_PARAM, f"{name} holds a word of more than 32 bits")
            words = words.astype(np.int32)
        if words.dtype.kind not in "iu" or words.itemsize != 4:
            message = f"{name} has dtype {words.dtype}, expected int32 words of 32 bits each"
            raise refusal(Status.BAD_TENSOR_DTYPE, message)
        params.mask, params.mask_words = self._lend(_int32s(name, words)), words.size

    def _lend(self, int32s: Any) -> CData:
        self._owned.append(pointer := ffi.from_buffer(_INT32S, int32s))
        return pointer


_LISTS = {"history", "prompt", "mask"}
_SETTERS: dict[str, Callable[[Requests, CData, str, str, Any], None]] = {
    "temperature": Requests._real,
    "top_k": Requests._count,
    "top_p": Requests._real,
    "min_p": Requests._real,
    "order": Requests._order,
    "repetition_penalty": Requests._real,
    "frequency_penalty": Requests._real,
    "presence_penalty": Requests._real,
    "history": Requests._tokens,
    "prompt": Requests._tokens,
    "bias": Requests._bias,
    "mask": Requests._mask,
    "vocab_size": Requests._vocab_size,
    "seed": Requests._randomness,
    "uniform": Requests._randomness,
    "step": Requests._step,
    "logprobs": Requests._logprobs,
    "top_logprobs": Requests._count,
}
