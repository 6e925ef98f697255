"""Samplers that remember: thin wrappers of C's requests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar, Unpack

import numpy as np

from .._core.arrays import shape_of, to_numpy
from .._core.errors import (
    BadTypeError,
    BadValueError,
    Error,
    Status,
    refusal,
)
from .._core.limits import out_of_memory, reports_memory, require_length
from .._core.native import ffi, lib
from .._core.runtime import Handle
from .._core.scalars import PLAIN
from .._core.types import ArrayLike, Integers
from .._sample import SampleSettings
from .columns import Batch, has_axes, is_column, length_of, split_rows
from .outputs import FLAGS, ONLY_TOKENS, result_of, take_flags, wanted_of
from .params import STRUCTS, Params, require_known
from .requests import Logits, Requests, draw_one, state_of
from .results import SampleResult
from .settings import SETTINGS
from .tokens import masks_of, token_ids

__all__ = ["Sampler"]

_T = TypeVar("_T")

# The format of the pickled state. A later release has to go on reading each earlier one.
_FORMAT = 1
# The settings that say how far a request has come. C alone keeps them.
_POSITION = "step", "state", "prompt", "history"


class SamplerSettings(SampleSettings, total=False):
    probs: bool
    status: bool
    entropy: bool
    rank: bool
    kept: bool
    scores: bool


class Sampler:
    """Draws as ``sample`` does with these settings, counting the steps and recording the tokens.

    It serves one sequence, or one batch whose rows keep their places and all start from what it
    has recorded so far. For a batch that changes, give each sequence its own and call
    ``sample_batch``. ``step``, ``history`` and ``state`` say where it starts.

    Bad settings are refused here, unless ``status`` asks for them to fail their rows. It can be
    pickled, and a seeded copy then draws what the original would. Threads may share it: each step
    is drawn once, from the history before it.
    """

    # Each step is one call of C, so a signal handler, a fork or Ctrl-C may come at any moment.

    @reports_memory("Sampler")
    def __init__(self, **settings: Unpack[SamplerSettings]) -> None:
        self._start(own_settings("Sampler", settings), lenient=False)

    def _start(self, settings: dict[str, Any], lenient: bool) -> None:
        rows = _rows_of(settings)
        batch = () if rows is None else (rows,)
        position = {name: settings.pop(name, None) for name in _POSITION}
        # Why C would not take the settings. They then go along with each step, to fail there.
        self._refusal: Error | None = None
        flags = take_flags("Sampler", chosen := dict(settings))
        try:
            params = Params("Sampler", chosen | position, batch, per_row_status=False)
            self._wanted = wanted_of(params, flags)
            requests = Requests.create(params.structs)
        except (BadTypeError, BadValueError) as error:
            if not (lenient or flags.status):
                raise
            self._refusal, self._wanted = error.with_traceback(None), ONLY_TOKENS
            params = Params("Sampler", position, batch, per_row_status=False)
            requests = Requests.create([*params.structs] * ((rows or 1) // len(params.structs)))
        self._settings, self._has_columns = settings, rows is not None
        self._adopt(requests, is_batch=is_column(position["history"], "tokens"))

    def _adopt(self, requests: Requests, is_batch: bool) -> None:
        self._first = requests
        # Once it serves a batch, this holds that batch's requests. Only one thread can put them in.
        self._batch: dict[None, Requests] = {None: requests} if is_batch else {}
        self._is_plain = not any(self._wanted) and self._refusal is None and len(requests) == 1

    @property
    def step(self) -> int | Any:
        """The step of the next draw; a list only if a batch's rows differ in it."""
        return _shared([params.step for params in self._requests().params()])

    @property
    def history(self) -> list[int] | list[list[int]]:
        """The tokens so far: a list, or for a batch a list for each row."""
        rows = self._requests().tokens("history")
        return rows if self._batch or not rows else rows[0]

    @property
    def state(self) -> float | list[float | None] | None:
        """Mirostat's mu or adaptive-p's average, or a list for a batch. None is the start."""
        states = [state_of(params) for params in self._requests().params()]
        return states if len(states) != 1 or self._batch else states[0]

    def sample(
        self,
        logits: ArrayLike,
        *,
        handle: Handle | None = None,
        **overrides: Unpack[SamplerSettings],
    ) -> SampleResult:
        """Draws and records the next token. Overrides, such as ``mask``, last for this step."""
        mask = overrides.get("mask")
        only_mask = len(overrides) == (mask is not None)
        if only_mask and self._is_plain and not self._batch:
            token = draw_one(self._first.pointers, logits, mask, handle)
            if token >= 0:
                result = SampleResult()
                result.tokens = token
                return result
        try:
            rows = Logits("Sampler", logits, handle)
            is_new = not self._batch
            requests = self._requests_for(rows.batch)
            before = self.step if is_new and rows.batch else None
            try:
                return self._draw(rows, requests, dict(overrides), only_mask)
            except Error:
                if before == self.step:  # A step that fails does not make it a batch.
                    self._batch.clear()
                raise
        except MemoryError as error:
            raise out_of_memory("Sampler", error) from None

    def _draw(
        self, rows: Logits, requests: Requests, overrides: dict[str, Any], only_mask: bool
    ) -> SampleResult:
        outputs = None
        if only_mask and self._refusal is None:
            errors: list[Error | None] = [None] * len(requests)
            masks = masks_of("Sampler: mask", overrides.get("mask"), rows.batch, errors)
            if not any(errors):  # Or else the general way reports them, for a row or for all.
                outputs = rows.draw(requests.pointers, self._wanted, masks)
        if outputs is None:
            require_known("Sampler", overrides, *FLAGS)
            # C takes an empty list for itself, and NULL for the request's own.
            emptied = {k: () for k in ("prompt", "history") if overrides.get(k, ()) is None}
            settings = self._settings | overrides | emptied
            flags = take_flags("Sampler", settings)
            params = Params("Sampler", settings, rows.batch, per_row_status=flags.status)
            wanted = wanted_of(params, flags)
            count = len(requests) // len(params.structs) if requests else 0
            structs = ffi.new(STRUCTS, [*params.structs] * count)
            if "step" in overrides:  # C adds the request's own
                for override, own in zip(structs, requests.params(), strict=True):
                    override.step = (override.step - own.step) % 2**64
            outputs = rows.draw(requests.pointers, wanted, overrides=structs)
        if "status" in outputs and outputs["status"].any():
            requests.skip_step(np.flatnonzero(outputs["status"]).tolist())
        return result_of(outputs)

    @reports_memory("Sampler")
    def accept(self, tokens: SupportsIndex | Integers) -> None:
        """Records a step's token, or one for each row, that was chosen elsewhere. -1 is none.

        For several tokens of one sequence, such as those of ``verify_draft``, call ``extend``.
        """
        is_batch = has_axes(tokens, 0)
        ids = token_ids("Sampler: tokens", tokens if is_batch else [tokens])
        if (least := min(ids, default=0)) < -1:
            raise refusal(Status.BAD_PARAM, f"Sampler: a token is {least}, expected -1 or more")
        requests = self._requests_for((len(ids),)) if is_batch or self._batch else self._first
        requests.accept(ids if is_batch else ids * len(requests))

    @reports_memory("Sampler")
    def extend(self, tokens: Integers | Sequence[Integers]) -> None:
        """Records tokens that were chosen elsewhere, and takes a step for each. -1 is skipped.

        They continue its one sequence, or every row alike, unless there is a list for each row.
        As with ``accept``, ``state`` stays as it is, since it depends on the logits.
        """
        name = "Sampler: tokens"
        batch = (length_of(name, tokens),) if is_column(tokens, "tokens") else ()
        lists = split_rows(name, tokens, batch, "tokens") or [tokens]
        rows = [token_ids(name, () if row is None else row) for row in lists]
        padded = np.full((len(rows), max(map(len, rows))), -1, np.int32)
        for place, row in zip(padded, rows, strict=True):
            place[: len(row)] = row
        if (least := padded.min(initial=0)) < -1:
            raise refusal(Status.BAD_PARAM, f"Sampler: a token is {least}, expected -1 or more")
        requests = self._requests_for(batch) if batch else self._requests()
        requests.extend(padded if batch else np.repeat(padded, len(requests), axis=0))

    @reports_memory("Sampler")
    def copy(self) -> Sampler:
        """A sampler that goes on from here by itself. If it is seeded, it draws the same."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        batch = self._batch.get(None)
        twin._adopt((self._first if batch is None else batch).copy(), batch is not None)
        return twin

    def __copy__(self) -> Sampler:
        return self.copy()

    def _requests(self) -> Requests:
        return self._batch.get(None, self._first)

    def _requests_for(self, batch: Batch) -> Requests:
        """The first step of a batch makes its requests."""
        count, requests = batch[0] if batch else 1, self._requests()
        if batch and requests is self._first and (len(requests) == count or not self._has_columns):
            require_length(
                "Sampler: the batch", count, lib.INFINIOP_MAX_BATCH, Status.BAD_TENSOR_SHAPE
            )
            made = requests if len(requests) == count else requests.repeated(count)
            requests = self._batch.setdefault(None, made)
        if len(requests) != count:
            message = f"Sampler: there are {count} rows, expected {len(requests)} as before"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        return requests

    def __getstate__(self) -> dict[str, object]:
        twin = self.copy()
        requests = twin._requests()
        states, prompts = list(map(state_of, requests.params())), requests.tokens("prompt")
        position: dict[str, object] = {"step": twin.step, "history": twin.history}
        if any(state is not None for state in states):
            position["state"] = _shared(states)
        if any(prompts):
            position["prompt"] = _shared(prompts)
        return {"format": _FORMAT, "settings": self._settings | position}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            message = f"Sampler: the pickle has format {state['format']}, from a later release"
            raise refusal(Status.BAD_PARAM, message)
        # Release 0.1.0 did not check the settings until it drew.
        self._start(own_settings("Sampler", state["settings"]), lenient=True)


def _rows_of(settings: Mapping[str, object]) -> int | None:
    """The length of the settings' columns, if they have any. That of masks may be longer."""
    for name in sorted(settings, key="mask".__eq__):
        if name in SETTINGS and is_column(settings[name], SETTINGS[name].kind):
            rows = length_of(f"Sampler: {name}", settings[name])
            require_length(
                f"Sampler: {name}", rows, lib.INFINIOP_MAX_BATCH, Status.BAD_TENSOR_SHAPE
            )
            return rows
    return None


def _shared(values: list[_T]) -> _T | list[_T]:
    """The value that all rows have, or else the column."""
    return values[0] if values and values.count(values[0]) == len(values) else values


def own_settings(caller: str, settings: Mapping[str, object]) -> dict[str, Any]:
    """A copy of some settings of `sample`, to keep."""
    require_known(caller, settings, *FLAGS)
    try:
        return {name: _own(f"{caller}: {name}", value) for name, value in settings.items()}
    except MemoryError as error:
        raise out_of_memory(caller, error) from None
    except Error:
        raise
    except (RuntimeError, TypeError) as error:
        message = f"{caller}: a setting cannot be copied: {error}"
        raise refusal(Status.BAD_PARAM, message) from error


def _own(name: str, value: object) -> object:
    from copy import deepcopy  # on demand, to keep `import infiniop` quick

    if isinstance(value, list | tuple):
        if PLAIN.issuperset(map(type, value)):
            return list(value)
        return [item if type(item) in PLAIN else _own(name, item) for item in value]
    if not hasattr(value, "__dlpack__"):
        return deepcopy(value)
    longest = max(shape_of(name, value), default=0)
    require_length(name, longest, lib.INFINIOP_MAX_REQUEST_LENGTH, Status.BAD_PARAM)
    return to_numpy(name, value).copy()
