"""A sampler that remembers."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from typing import Any, NamedTuple, SupportsIndex, Unpack

from .._core.arrays import shape_of, to_numpy
from .._core.errors import Error, Status, refusal, wrong_type
from .._core.limits import out_of_memory, reports_memory, require_length
from .._core.native import lib
from .._core.runtime import Handle
from .._core.scalars import PLAIN, word
from .._core.types import ArrayLike, Integers
from .._sample import SampleSettings, sample
from .params import has_axes, length_of, token_ids
from .results import SampleResult

__all__ = ["Sampler"]

# The format of the pickled state. A later release has to go on reading each earlier one.
_FORMAT = 1


class SamplerSettings(SampleSettings, total=False):
    probs: bool
    status: bool


class _State(NamedTuple):
    """A Sampler after some steps. Nothing changes its rows once it is made."""

    steps: int
    rows: list[array[int]]
    batched: bool

    def after(self, tokens: int | array[int]) -> _State:
        ids = [tokens] if isinstance(tokens, int) else tokens
        batched = self.batched or ids is tokens
        rows = self.rows * len(ids) if batched and not self.batched else self.rows
        if len(ids) != len(rows):
            message = f"Sampler: there are {len(ids)} tokens, expected {len(rows)} as before"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        pairs = zip(rows, ids, strict=True)
        longer = [row if token == -1 else row + array("i", (token,)) for row, token in pairs]
        return _State(self.steps + 1, longer, batched)

    def history(self) -> list[int] | list[list[int]]:
        return [row.tolist() for row in self.rows] if self.batched else self.rows[0].tolist()


class Sampler:
    """Calls ``sample`` with these settings, counting the steps and recording the tokens.

    It serves one sequence, or one batch whose rows keep their places and all start from what it
    has recorded so far. ``step`` and ``history`` say where it starts. It can be pickled, and a
    seeded copy then draws what the original would. Threads may share it: each step is drawn once,
    from the history before it.
    """

    # A step is taken by one atomic insertion into `_log`, and whoever loses that race draws again.
    # With no lock to be left held, a signal handler, a fork or Ctrl-C may come at any moment.
    # `_latest` only saves replaying the log, and may lag behind it.

    @reports_memory("Sampler")
    def __init__(self, **settings: Unpack[SamplerSettings]) -> None:
        step = settings.pop("step", None)
        history: Any = settings.pop("history", None)
        self._first_step = 0 if step is None else word("Sampler: step", step)
        name, batched = "Sampler: history", has_axes(history, 1)
        if batched:
            limit = lib.INFINIOP_MAX_BATCH
            require_length(name, length_of(name, history), limit, Status.BAD_TENSOR_SHAPE)
            history = history if isinstance(history, list | tuple) else to_numpy(name, history)
        rows = [
            token_ids(name, () if row is None else row)
            for row in (history if batched else [history])
        ]
        self._latest = _State(0, rows, batched)
        self._log: dict[int, tuple[int | array[int]]] = {}
        self._settings = own_settings("Sampler", settings)

    @property
    def step(self) -> int:
        """The step of the next draw."""
        return self._step_of(self._state())

    @property
    def history(self) -> list[int] | list[list[int]]:
        """The tokens so far: a list, or for a batch a list for each row."""
        return self._state().history()

    def sample(
        self,
        logits: ArrayLike,
        *,
        handle: Handle | None = None,
        **overrides: Unpack[SamplerSettings],
    ) -> SampleResult:
        """Draws and records the next token. Overrides, such as ``mask``, last for this step."""
        _require_known("Sampler", overrides)
        try:
            while True:
                state = self._state()
                history = state.rows if state.batched else state.rows[0]
                position = {"history": history, "step": self._step_of(state)}
                settings = {**self._settings, **position, **overrides}
                result = sample(logits, handle=handle, **settings)
                tokens = result.tokens
                if self._record(state, tokens if isinstance(tokens, int) else _ids(tokens)):
                    return result
        except MemoryError as error:
            raise out_of_memory("Sampler", error) from None

    @reports_memory("Sampler")
    def accept(self, tokens: SupportsIndex | Integers) -> None:
        """Records a step's token, or one for each row, that was chosen elsewhere. -1 is none."""
        batched = has_axes(tokens, 0)
        ids = _ids(tokens if batched else [tokens])
        if (least := min(ids, default=0)) < -1:
            raise refusal(Status.BAD_PARAM, f"Sampler: a token is {least}, expected -1 or more")
        while not self._record(self._state(), ids if batched else ids[0]):
            pass

    def _state(self) -> _State:
        state = self._latest
        while entry := self._log.get(state.steps):
            state = self._latest = state.after(*entry)
        return state

    def _step_of(self, state: _State) -> int:
        return (self._first_step + state.steps) % 2**64

    def _record(self, state: _State, tokens: int | array[int]) -> bool:
        """Takes the step after `state`, unless another call has."""
        following, entry = state.after(tokens), (tokens,)  # a new tuple is this call's alone
        if self._log.setdefault(state.steps, entry) is not entry:
            return False
        self._latest = following
        return True

    def __getstate__(self) -> dict[str, object]:
        state = self._state()
        settings = {**self._settings, "step": self._step_of(state), "history": state.history()}
        return {"format": _FORMAT, "settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            message = f"Sampler: the pickle has format {state['format']}, from a later release"
            raise refusal(Status.BAD_PARAM, message)
        Sampler.__init__(self, **state["settings"])


def _ids(tokens: object) -> array[int]:
    return token_ids("Sampler: tokens", tokens)


def own_settings(caller: str, settings: Mapping[str, object]) -> dict[str, Any]:
    """A copy of some settings of `sample`, to keep."""
    _require_known(caller, settings)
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
        return [item if type(item) in PLAIN else _own(name, item) for item in value]
    if not hasattr(value, "__dlpack__"):
        return deepcopy(value)
    longest = max(shape_of(name, value), default=0)
    require_length(name, longest, lib.INFINIOP_MAX_REQUEST_LENGTH, Status.BAD_PARAM)
    return to_numpy(name, value).copy()


def _require_known(caller: str, settings: Mapping[str, object]) -> None:
    for name in settings:
        if name not in SamplerSettings.__optional_keys__:
            raise wrong_type(f"{caller}: an argument", name, "a setting of `sample`")
