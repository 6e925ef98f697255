"""A sampler that remembers."""

from array import array
from collections.abc import Set
from copy import deepcopy
from typing import Any

from .._core.errors import Status, refusal, wrong_type
from .params import has_axes, token_ids
from .sample import DEFAULTS, SampleResult, sample
from .._core.scalars import word

# Of the pickled state. A later release has to go on reading each earlier one.
_FORMAT = 1
_ARGUMENTS = frozenset(DEFAULTS)


class Sampler:
    """Calls `sample` with these settings, counting the steps and recording the tokens.

    It serves one sequence, or one batch whose rows keep their places and all start from what it
    has recorded so far. It can be pickled, and a seeded copy then draws what the original would.
    """

    __module__ = "infiniop"

    def __init__(self, **settings: Any) -> None:
        step, history = settings.pop("step", None), settings.pop("history", None)
        self._step = 0 if step is None else word("Sampler: step", step)
        self._batched = has_axes(history, 1)
        self._rows = [
            token_ids("Sampler: history", () if row is None else row)
            for row in (history if self._batched else [history])
        ]
        self._settings = own_settings("Sampler", settings)

    @property
    def step(self) -> int:
        return self._step

    @property
    def history(self) -> Any:
        """The tokens so far: a list, or for a batch a list for each row."""
        return [row.tolist() for row in self._rows] if self._batched else self._rows[0].tolist()

    def sample(self, logits: Any, **overrides: Any) -> SampleResult:
        """Draws the next token. `overrides`, such as `mask`, hold for this step only."""
        _require_known("Sampler", overrides, _ARGUMENTS)
        state = {"history": self._rows if self._batched else self._rows[0], "step": self._step}
        result = sample(logits, **{**self._settings, **state, **overrides})
        self.accept(result.tokens)
        return result

    def accept(self, tokens: Any) -> None:
        """Records a step's token, or one for each row, that was chosen elsewhere. -1 is none."""
        batched = has_axes(tokens, 0)
        ids = token_ids("Sampler: tokens", tokens if batched else [tokens])
        if (least := min(ids, default=0)) < -1:
            raise refusal(Status.BAD_PARAM, f"Sampler: a token is {least}, expected -1 or more")
        if batched and not self._batched:
            self._rows, self._batched = [array("i", self._rows[0]) for _ in ids], True
        if len(ids) != len(self._rows):
            message = f"Sampler: there are {len(ids)} tokens, expected {len(self._rows)} as before"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        for row, token in zip(self._rows, ids, strict=True):
            if token != -1:
                row.append(token)
        self._step = (self._step + 1) % 2**64

    def __getstate__(self) -> dict[str, Any]:
        state = {**self._settings, "step": self._step, "history": self.history}
        return {"format": _FORMAT, "settings": state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            message = f"Sampler: the pickle has format {state['format']}, from a later release"
            raise refusal(Status.BAD_PARAM, message)
        Sampler.__init__(self, **state["settings"])


def own_settings(caller: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A copy of some settings of `sample`, to keep."""
    _require_known(caller, settings, _ARGUMENTS - {"handle"})
    try:
        return deepcopy(settings)
    except (RuntimeError, TypeError) as error:
        message = f"{caller}: a setting cannot be copied: {error}"
        raise refusal(Status.BAD_PARAM, message) from error


def _require_known(caller: str, arguments: dict[str, Any], known: Set[str]) -> None:
    for name in arguments:
        if name not in known:
            raise wrong_type(f"{caller}: an argument", name, "a setting of `sample`")
