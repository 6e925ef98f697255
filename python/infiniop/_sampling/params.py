"""The samplers' arguments, each one value or one for each row, as C's parameter structs."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, get_args

import numpy as np

from .._core.arrays import shape_of, to_numpy
from .._core.errors import BadValueError, Error, Status, check, refusal, shown, wrong_type
from .._core.limits import SEQUENCES, require_length
from .._core.native import CData, ffi, lib
from .._core.scalars import PLAIN, count, integer, single, word
from .._core.types import NDArray, NumPyArray
from .settings import SETTINGS, Kind, Order

FRESH = lib.INFINIOP_RANDOM_FRESH
SEEDED = lib.INFINIOP_RANDOM_SEEDED
GIVEN = lib.INFINIOP_RANDOM_GIVEN
ORDERS: dict[object, int] = {
    name: getattr(lib, f"INFINIOP_SAMPLE_ORDER_{name.upper().replace('.', '_')}")
    for name in get_args(Order)
}
_LOGPROBS: dict[str | bool, int] = {
    False: lib.INFINIOP_LOGPROBS_NONE,
    True: lib.INFINIOP_LOGPROBS_RAW,
    "raw": lib.INFINIOP_LOGPROBS_RAW,
    "processed": lib.INFINIOP_LOGPROBS_PROCESSED,
}
_INT32S = ffi.typeof("int32_t[]")
_SEQUENCES = (*SEQUENCES, array)
_MOST_TOKENS = lib.INFINIOP_MAX_REQUEST_LENGTH
_MOST_MASK_WORDS = lib.INFINIOP_MAX_VOCABULARY // 32
_REFUSED = 2**64 - 1  # a vocab_size that C is sure to refuse

PARAMS = ffi.typeof("infiniopSampleParams_t *")


def _defaults() -> CData:
    """C's defaults, except that logprobs have to be asked for."""
    params = ffi.new(PARAMS)
    check(lib.infiniopInitSampleParams(params, ffi.sizeof(params[0])))
    params.logprobs, params.top_logprobs = lib.INFINIOP_LOGPROBS_NONE, 0
    return params[0]


_DEFAULTS = _defaults()
DEFAULT_BYTES = bytes(ffi.buffer(ffi.addressof(_DEFAULTS)))

are_plain = PLAIN.issuperset


def has_axes(value: object, rank: int) -> bool:
    """Whether `value` has more axes than `rank`, 0 or 1. A list's first entry speaks for all."""
    if not isinstance(value, _SEQUENCES):
        axes = getattr(value, "ndim", 0)
        return isinstance(axes, int) and axes > rank
    return rank == 0 or (bool(value) and (value[0] is None or has_axes(value[0], 0)))


def length_of(name: str, value: object) -> int:
    """The length of the first axis, or 0 if there is none. Nothing is copied or iterated."""
    if isinstance(value, list | tuple | array):
        return len(value)
    shape = shape_of(name, value)
    return shape[0] if shape else 0


def split_rows(name: str, value: Any, rows: int, rank: int = 0) -> list[object] | None:
    """The rows' values, or None if `value` is one for all. One value has `rank` axes."""
    if not has_axes(value, rank):
        return None
    if (length := length_of(name, value)) != rows:
        message = f"{name} has {shown(length)} rows, expected one value or {rows}, one for each row"
        raise refusal(Status.BAD_TENSOR_SHAPE if rank else Status.BAD_PARAM, message)
    if isinstance(value, _SEQUENCES):
        return list(value)
    values = to_numpy(name, value)
    # Rows that have axes stay views, so that their sizes are judged before they are copied.
    return list(values) if values.ndim > 1 else list(values.tolist())


def token_ids(name: str, value: object) -> "array[int]":
    """A copy of some ids. The original could not grow while C, or a traceback, held its buffer."""
    require_length(name, length_of(name, value), _MOST_TOKENS, Status.BAD_PARAM)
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


def _int32s(name: str, values: NumPyArray) -> NDArray[np.int32]:
    if values.ndim != 1:
        message = f"{name} has shape {list(values.shape)}, expected one axis for each row"
        raise refusal(Status.BAD_TENSOR_SHAPE, message)
    dense = np.ascontiguousarray(values, np.int32)
    return dense if dense.flags.aligned else dense.copy()


def both_sources(name: str) -> Error:
    return refusal(Status.BAD_PARAM, f"{name} is given together with a seed, expected only one")


def _choice(name: str, value: object, choices: Mapping[Any, int]) -> int:
    if isinstance(value, str | bool) and value in choices:
        return choices[value]
    names = ", ".join(f'"{choice}"' for choice in choices if isinstance(choice, str))
    if not isinstance(value, str | bool):
        raise wrong_type(name, value, f"one of {names}")
    raise refusal(Status.BAD_PARAM, f"{name} is {value!r}, expected one of {names}")


# A setter writes a value to the struct's `member`, and calls it `name` in a refusal. It returns any
# memory that the struct then points to.
_Setter: TypeAlias = Callable[[CData, str, str, object], object]


def _scalar(convert: Callable[[str, object], float]) -> _Setter:
    return lambda params, member, name, value: setattr(params, member, convert(name, value))


def _set_size(params: CData, member: str, name: str, value: object) -> None:
    if (size := integer(name, value, 64)) < 1:
        raise refusal(Status.BAD_PARAM, f"{name} is {size}, expected 1 or more")
    setattr(params, member, max(size, getattr(params, member)))  # _REFUSED stays


def _set_randomness(params: CData, member: str, name: str, value: object) -> None:
    if params.random_source != FRESH:
        raise both_sources(name.replace("seed", "uniform"))
    if member == "seed":
        params.random_source, params.seed = SEEDED, word(name, value)
    else:
        params.random_source, params.uniform = GIVEN, single(name, value)


def _set_tokens(params: CData, member: str, name: str, value: object) -> CData:
    tokens = ffi.from_buffer(_INT32S, token_ids(name, value))
    setattr(params, member, tokens)
    setattr(params, f"{member}_length", len(tokens))
    return tokens


def _set_bias(params: CData, member: str, name: str, value: object) -> CData:
    if not isinstance(value, Mapping):
        raise wrong_type(name, value, "a mapping from token ids to numbers")
    require_length(name, len(value), _MOST_TOKENS, Status.BAD_PARAM)
    biases = dict(value)  # another thread may be changing it
    values = ffi.new("float[]", [single(name, bias) for bias in biases.values()])
    tokens = ffi.from_buffer(_INT32S, token_ids(name, list(biases)))
    params.bias_tokens, params.bias_values, params.bias_length = tokens, values, len(tokens)
    return tokens, values


def _set_mask(params: CData, member: str, name: str, value: object) -> CData:
    require_length(name, length_of(name, value), _MOST_MASK_WORDS, Status.BAD_TENSOR_SHAPE)
    words = to_numpy(name, value)
    if isinstance(value, list | tuple) and words.dtype.kind in "iu":
        if words.size and not -(2**31) <= words.min() <= words.max() < 2**32:
            raise refusal(Status.BAD_PARAM, f"{name} holds a word of more than 32 bits")
        words = words.astype(np.int32)
    if words.dtype.kind not in "iu" or words.itemsize != 4:
        message = f"{name} has dtype {words.dtype}, expected int32 words of 32 bits each"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    mask = ffi.from_buffer(_INT32S, _int32s(name, words))
    params.mask, params.mask_words = mask, words.size
    return mask


_KIND_SETTERS: dict[Kind, _Setter] = {
    "real": _scalar(single),
    "count": _scalar(count),
    "size": _set_size,
    "order": _scalar(lambda name, value: _choice(name, value, ORDERS)),
    "tokens": _set_tokens,
    "bias": _set_bias,
    "mask": _set_mask,
    "seed": _set_randomness,
    "step": _scalar(word),
    "uniform": _set_randomness,
    "logprobs": _scalar(lambda name, value: _choice(name, value, _LOGPROBS)),
    "top_count": _scalar(count),
}
_SETTERS = {name: _KIND_SETTERS[setting.kind] for name, setting in SETTINGS.items()}
# One value of these settings has an axis already.
_LISTS = {name for name, setting in SETTINGS.items() if setting.kind in ("tokens", "mask")}


class Requests:
    """`structs` has one entry, or one for each row. It points into memory that this object owns.

    With `per_row_status`, a value that no struct can hold fails its rows only, as in C.
    """

    def __init__(self, settings: Mapping[str, object], rows: int, per_row_status: bool) -> None:
        self._per_row_status = per_row_status
        self._owned: list[object] = []
        shared = ffi.new(PARAMS, _DEFAULTS)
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
                self.top_count = max(self.top_count, params.top_logprobs)
                self.want_logprobs = True
                params.logprobs = params.logprobs or lib.INFINIOP_LOGPROBS_RAW

    def _set(self, params: CData, key: str, name: str, value: object) -> None:
        try:
            self._owned.append(_SETTERS[key](params, key, name, value))
        except BadValueError:
            if not self._per_row_status:
                raise
            params.vocab_size = _REFUSED
