"""The samplers' settings, each one value or one for each row, as C's parameter structs."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, get_args

import numpy as np

from .._core.errors import BadTypeError, BadValueError, Error, Status, check, refusal, wrong_type
from .._core.limits import require_length
from .._core.native import CData, enumerators, ffi, lib
from .._core.scalars import PLAIN, count, integer, single, word
from .columns import Batch, split_rows
from .settings import SETTINGS, Kind, Order
from .tokens import MOST_TOKENS, mask_words, token_ids, token_sequences, token_set

FRESH = lib.INFINIOP_RANDOM_FRESH
SEEDED = lib.INFINIOP_RANDOM_SEEDED
GIVEN = lib.INFINIOP_RANDOM_GIVEN
ORDERS: dict[object, int] = {
    name: getattr(lib, f"INFINIOP_SAMPLE_ORDER_{name.upper().replace('.', '_')}")
    for name in get_args(Order)
}
_STEPS = enumerators("infiniopSampleStep_t", "INFINIOP_STEP_")
_STEPS["typ_p"] = _STEPS["typical_p"]
LOGPROBS: dict[object, int] = {
    None: lib.INFINIOP_LOGPROBS_NONE,
    False: lib.INFINIOP_LOGPROBS_NONE,
    True: lib.INFINIOP_LOGPROBS_RAW,
    "raw": lib.INFINIOP_LOGPROBS_RAW,
    "processed": lib.INFINIOP_LOGPROBS_PROCESSED,
}
_TIES: dict[object, int] = {
    False: lib.INFINIOP_KEEP_TIES_NONE,
    True: lib.INFINIOP_KEEP_TIES_ALL,
    "top_k": lib.INFINIOP_KEEP_TIES_TOP_K,
}
_REFUSED = 2**64 - 1  # a vocab_size that C is sure to refuse

_FLOATS = float, np.floating

INT32S = ffi.typeof("int32_t[]")
PARAMS = ffi.typeof("infiniopSampleParams_t *")
STRUCTS = ffi.typeof("infiniopSampleParams_t[]")


def _defaults() -> CData:
    """C's defaults, except that logprobs have to be asked for."""
    params = ffi.new(PARAMS)
    check(lib.infiniopInitSampleParams(params, ffi.sizeof(params[0])))
    params.logprobs, params.top_logprobs = lib.INFINIOP_LOGPROBS_NONE, 0
    return params[0]


_DEFAULTS = _defaults()
DEFAULT_BYTES = bytes(ffi.buffer(ffi.addressof(_DEFAULTS)))

are_plain = PLAIN.issuperset


def both_sources(name: str) -> Error:
    return refusal(Status.BAD_PARAM, f"{name} is given together with a seed, expected only one")


def require_known(caller: str, settings: Mapping[str, object], *others: str) -> None:
    for name in settings:
        if name not in SETTINGS and name not in others:
            raise wrong_type(f"{caller}: an argument", name, "a setting of `sample`")


def _choice(name: str, value: object, choices: Mapping[Any, int], others: str) -> int:
    if isinstance(value, np.bool_):
        value = bool(value)
    if isinstance(value, str | bool) and value in choices:
        return choices[value]
    names = ", ".join(f'"{choice}"' for choice in choices if isinstance(choice, str))
    if not isinstance(value, str | bool):
        raise wrong_type(name, value, f"one of {names}, or {others}")
    raise refusal(Status.BAD_PARAM, f"{name} is {value!r}, expected one of {names}, or {others}")


def _whole(value: object) -> object:
    """JSON has no integers of its own, so 40.0 stands for 40."""
    if isinstance(value, _FLOATS) and abs(number := float(value)) <= 2**53:
        return int(number) if number.is_integer() else value
    return value


# A setter writes a value to the struct's `member`, and calls it `name` in a refusal. It returns any
# memory that the struct then points to.
_Setter: TypeAlias = Callable[[CData, str, str, object], object]


def _scalar(convert: Callable[[str, object], float]) -> _Setter:
    return lambda params, member, name, value: setattr(params, member, convert(name, value))


def _array(convert: Callable[[str, object], object], length: str = "length") -> _Setter:
    def set_array(params: CData, member: str, name: str, value: object) -> CData:
        entries = ffi.from_buffer(INT32S, convert(name, value))
        setattr(params, member, entries)
        setattr(params, f"{member}_{length}", len(entries))
        return entries

    return set_array


def _set_size(params: CData, member: str, name: str, value: object) -> None:
    if (size := integer(name, _whole(value), 64)) < 1:
        raise refusal(Status.BAD_PARAM, f"{name} is {size}, expected 1 or more")
    setattr(params, member, max(size, getattr(params, member)))  # _REFUSED stays


def _set_randomness(params: CData, member: str, name: str, value: object) -> None:
    if params.random_source != FRESH:
        raise both_sources(name.replace("seed", "uniform"))
    if member == "seed":
        params.random_source, params.seed = SEEDED, word(name, _whole(value))
    else:
        params.random_source, params.uniform = GIVEN, single(name, value)


def _set_order(params: CData, member: str, name: str, value: object) -> CData:
    if isinstance(value, str) and (";" in value or "," in value or value in _STEPS):
        value = re.findall(r"[^;,\s]+", value)
    if not isinstance(value, list | tuple):
        params.order = _choice(name, value, ORDERS, "a list of steps")
        return None
    # Wherever llama.cpp's list has adaptive-p, it replaces the draw.
    listed = [step for step in value if not (isinstance(step, str) and step == "adaptive_p")]
    codes = [_choice(f"{name}: a step", step, _STEPS, '"adaptive_p"') for step in listed]
    steps = params.steps = ffi.new(INT32S, [*codes, 0])  # which is not NULL even without a step
    params.steps_length = len(codes)
    return steps


def _set_bias(params: CData, member: str, name: str, value: object) -> CData:
    if not isinstance(value, Mapping):
        raise wrong_type(name, value, "a mapping from token ids to numbers")
    require_length(name, len(value), MOST_TOKENS, Status.BAD_PARAM)
    biases = dict(value)  # another thread may be changing it
    values = ffi.new("float[]", [single(name, bias) for bias in biases.values()])
    # JSON's keys are strings.
    ids = [int(key) if type(key) is str and _is_id(key) else key for key in biases]
    tokens = ffi.from_buffer(INT32S, token_ids(name, ids))
    params.bias_tokens, params.bias_values, params.bias_length = tokens, values, len(tokens)
    return tokens, values


def _is_id(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,20}", text) is not None


_set_count = _scalar(lambda name, value: count(name, _whole(value)))
_KIND_SETTERS: dict[Kind, _Setter] = {
    "real": _scalar(single),
    "count": _set_count,
    "size": _set_size,
    "order": _set_order,
    "ties": _scalar(lambda name, value: _choice(name, value, _TIES, "True or False")),
    "tokens": _array(token_ids),
    "token_set": _array(token_set),
    "sequences": _array(token_sequences),
    "bias": _set_bias,
    "mask": _array(mask_words, "words"),
    "seed": _set_randomness,
    "step": _scalar(lambda name, value: word(name, _whole(value))),
    "uniform": _set_randomness,
    "logprobs": _scalar(lambda name, value: _choice(name, value, LOGPROBS, "True or False")),
    "top_count": _set_count,
}
_SETTERS = {name: _KIND_SETTERS[setting.kind] for name, setting in SETTINGS.items()}


class Params:
    """`structs` has one entry, or one for each row. It points into memory that this object owns.

    With `per_row_status`, a value that no struct can hold fails its rows only, as in C.
    """

    def __init__(
        self, caller: str, settings: Mapping[str, object], batch: Batch, per_row_status: bool
    ) -> None:
        self._owned: list[object] = []
        self.structs = first = ffi.new(STRUCTS, [_DEFAULTS])
        shared, columns = first[0], {}
        # A value of the wrong type for all rows is a fault of the program, not of one request.
        spared = (BadValueError,) if per_row_status else ()
        for key, value in settings.items():
            if value is not None:
                name = f"{caller}: {key}"
                if (column := split_rows(name, value, batch, SETTINGS[key].kind)) is None:
                    self._set(shared, key, name, value, spared)
                else:
                    columns[key] = column
        self.has_logprobs = "logprobs" in columns or bool(shared.logprobs)
        if columns:
            self.structs = ffi.new(STRUCTS, [shared] * math.prod(batch))
        spared_in_row = (*spared, BadTypeError) if per_row_status else ()
        for key, column in columns.items():
            for row, value in enumerate(column):
                if value is not None:
                    name = f"{caller}: {key} in row {row}"
                    self._set(self.structs[row], key, name, value, spared_in_row)

        self.top_count = 0
        if settings.get("top_logprobs") is not None:
            for params in self.structs:
                if params.top_logprobs > 0:
                    self.top_count = max(self.top_count, params.top_logprobs)
                    self.has_logprobs = True
                    params.logprobs = params.logprobs or lib.INFINIOP_LOGPROBS_RAW

    def default_to(self, kind: int) -> None:
        """Gives that kind of logprobs to the rows that name none."""
        for params in self.structs:
            params.logprobs = params.logprobs or kind

    def _set(
        self, params: CData, key: str, name: str, value: object, spared: tuple[type[Error], ...]
    ) -> None:
        try:
            self._owned.append(_SETTERS[key](params, key, name, value))
        except spared:
            params.vocab_size = _REFUSED
