"""The arguments of `sample`, each one value or one for each row, as C's parameter structs."""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import index
from typing import Any

import numpy as np

from ._arrays import to_numpy
from ._errors import Status, check, refusal, wrong_type
from ._native import CData, ffi, lib
from ._scalars import INT_MAX, count, integer, real

ORDERS: dict[str, int] = {
    "transformers": lib.INFINIOP_SAMPLE_ORDER_TRANSFORMERS,
    "vllm": lib.INFINIOP_SAMPLE_ORDER_VLLM,
    "llama.cpp": lib.INFINIOP_SAMPLE_ORDER_LLAMA_CPP,
    "joint": lib.INFINIOP_SAMPLE_ORDER_JOINT,
}
_LOGPROBS: dict[str | bool | None, int] = {
    None: lib.INFINIOP_LOGPROBS_NONE,
    False: lib.INFINIOP_LOGPROBS_NONE,
    True: lib.INFINIOP_LOGPROBS_RAW,
    "raw": lib.INFINIOP_LOGPROBS_RAW,
    "processed": lib.INFINIOP_LOGPROBS_PROCESSED,
}
_INT32S = ffi.typeof("int32_t[]")


def split_rows(name: str, value: Any, rows: int, rank: int = 0) -> Sequence[Any] | None:
    """The rows' values, or None if `value` is one for all. One value has `rank` axes."""
    if isinstance(value, list | tuple | range):
        # A list of ids is one value, and a list of lists, or of Nones, is not.
        if rank and not (value and (value[0] is None or np.ndim(value[0]) > 0)):
            return None
    elif getattr(value, "ndim", 0) > rank:
        value = to_numpy(name, value)
        value = value if rank else value.tolist()
    else:
        return None
    if len(value) != rows:
        message = f"{name} has {len(value)} rows, expected one value or {rows}, one for each row"
        raise refusal(Status.BAD_TENSOR_SHAPE if rank else Status.BAD_PARAM, message)
    return list(value)


def word(name: str, value: Any) -> int:
    """A seed or a step. A negative one wraps, as torch's seeds do."""
    try:
        number = index(value)
    except (RuntimeError, TypeError):
        raise wrong_type(name, value, "an integer") from None
    if not -(2**63) <= number < 2**64:
        raise refusal(Status.BAD_PARAM, f"{name} is {number}, which does not fit in 64 bits")
    return number % 2**64


def both_sources(name: str) -> Exception:
    return refusal(Status.BAD_PARAM, f"{name} is given together with a seed, expected only one")


def _choice(name: str, value: Any, choices: Mapping[Any, int]) -> int:
    if isinstance(value, str | bool | None) and value in choices:
        return choices[value]
    names = ", ".join(f'"{choice}"' for choice in choices if isinstance(choice, str))
    raise refusal(Status.BAD_PARAM, f"{name} is {value!r}, expected one of {names}")


class Requests:
    """`structs` has one entry, or one for each row. It points into memory that this object owns.

    With `per_row_status`, an id that C's int32 cannot hold is left for C to refuse in its row.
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
                column = split_rows(f"sample: {key}", value, rows, key in _LISTS)
                if column is None:
                    _SETTERS[key](self, shared, key, f"sample: {key}", value)
                else:
                    columns[key] = column
        self.structs = ffi.new("infiniopSampleParams_t[]", [shared[0]] * (rows if columns else 1))
        for key, column in columns.items():
            setter = _SETTERS[key]
            for row, value in enumerate(column):
                if value is not None:
                    setter(self, self.structs[row], key, f"sample: {key} in row {row}", value)

        self.top_count = 0
        self.want_logprobs = (
            settings["logprobs"] not in (None, False) if "logprobs" not in columns else True
        )
        for params in self.structs:
            if params.top_logprobs > 0:
                self.top_count, self.want_logprobs = max(self.top_count, params.top_logprobs), True
                params.logprobs = params.logprobs or lib.INFINIOP_LOGPROBS_RAW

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
        params.vocab_size = size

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
        tokens = self._token_ids(name, value)
        setattr(params, key, tokens)
        setattr(params, f"{key}_length", len(tokens))

    def _bias(self, params: CData, key: str, name: str, value: Any) -> None:
        if not isinstance(value, Mapping):
            raise wrong_type(name, value, "a mapping from token ids to numbers")
        values = self._own(ffi.new("float[]", [real(name, bias) for bias in value.values()]))
        params.bias_tokens = self._token_ids(name, list(value))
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
        params.mask, params.mask_words = self._int32s(name, words), words.size

    def _token_ids(self, name: str, value: Any) -> CData:
        if isinstance(value, array) and value.typecode == "i":
            return self._own(ffi.from_buffer(_INT32S, value))
        if isinstance(value, list | tuple | range | set):
            try:
                return self._own(ffi.from_buffer(_INT32S, array("i", value)))
            except OverflowError:
                return self._token_ids(name, self._narrowed(name, value))
            except (RuntimeError, TypeError):
                raise wrong_type(name, value, "a list of token ids") from None
        ids = to_numpy(name, value)
        if ids.size and ids.dtype.kind not in "iu":
            raise wrong_type(name, value, "a list of token ids")
        if ids.size and ids.dtype != np.int32 and not -INT_MAX <= ids.min() <= ids.max() <= INT_MAX:
            return self._token_ids(name, self._narrowed(name, ids.ravel().tolist()))
        return self._int32s(name, ids)

    def _narrowed(self, name: str, ids: Iterable[Any]) -> list[int]:
        convert = count if self._per_row_status else integer
        return [convert(f"{name}: a token id", token) for token in ids]

    def _int32s(self, name: str, values: Any) -> CData:
        if values.ndim != 1:
            message = f"{name} has shape {list(values.shape)}, expected one axis for each row"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        if values.dtype != np.int32 or not (values.flags.c_contiguous and values.flags.aligned):
            values = values.astype(np.int32)
        return self._own(ffi.from_buffer(_INT32S, values))

    def _own(self, memory: CData) -> CData:
        self._owned.append(memory)
        return memory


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
