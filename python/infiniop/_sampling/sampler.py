"""A sampler that remembers."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from typing import Any, SupportsIndex, Unpack

from .._core.errors import Status, refusal, wrong_type
from .._core.runtime import Handle
from .._core.scalars import word
from .._core.types import ArrayLike, Integers
from .._sample import SampleSettings, sample
from .params import has_axes, token_ids
from .results import SampleResult

__all__ = ["Sampler"]

# The format of the pickled state. A later release has to go on reading each earlier one.
_FORMAT = 1


class SamplerSettings(SampleSettings, total=False):
    probs: bool
    status: bool


class Sampler:
    """Calls ``sample`` with these settings, counting the steps and recording the tokens.

    It serves one sequence, or one batch whose rows keep their places and all start from what it
    has recorded so far. ``step`` and ``history`` say where it starts. It can be pickled, and a
    seeded copy then draws what the original would.
    """

    def __init__(self, **settings: Unpack[SamplerSettings]) -> None:
        step = settings.pop("step", None)
        history: Any = settings.pop("history", None)
        self._step = 0 if step is None else word("Sampler: step", step)
        self._batched = has_axes(history, 1)
        self._rows = [
            token_ids("Sampler: history", () if row is None else row)
            for row in (history if self._batched else [history])
        ]
        self._settings = own_settings("Sampler", settings)

    @property
    def step(self) -> int:
        """The step of the next draw."""
        return self._step

    @property
    def history(self) -> list[int] | list[list[int]]:
        """The tokens so far: a list, or for a batch a list for each row."""
        return [row.tolist() for row in self._rows] if self._batched else self._rows[0].tolist()

    def sample(
        self,
        logits: ArrayLike,
        *,
        handle: Handle | None = None,
        **overrides: Unpack[SamplerSettings],
    ) -> SampleResult:
        """Draws and records the next token. Overrides, such as ``mask``, last for this step."""
        _require_known("Sampler", overrides)
        state = {"history": self._rows if self._batched else self._rows[0], "step": self._step}
        settings = {**self._settings, **state, **overrides}
        result = sample(logits, handle=handle, **settings)
        self.accept(result.tokens)
        return result

    def accept(self, tokens: SupportsIndex | Integers) -> None:
        """Records a step's token, or one for each row, that was chosen elsewhere. -1 is none."""
        batched = has_axes(tokens, 0)
        ids = token_ids("Sampler: tokens", tokens if batched else [tokens])
        if (least := min(ids, default=0)) < -1:
            raise refusal(Status.BAD_PARAM, f"Sampler: a token is {least}, expected -1 or more")
        if batched and not self._batched:
            self._rows = [array("i", self._rows[0]) for _ in ids]
            self._batched = True
        if len(ids) != len(self._rows):
            message = f"Sampler: there are {len(ids)} tokens, expected {len(self._rows)} as before"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        for row, token in zip(self._rows, ids, strict=True):
            if token != -1:
                row.append(token)
        self._step = (self._step + 1) % 2**64

    def __getstate__(self) -> dict[str, object]:
        state = {**self._settings, "step": self._step, "history": self.history}
        return {"format": _FORMAT, "settings": state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            message = f"Sampler: the pickle has format {state['format']}, from a later release"
            raise refusal(Status.BAD_PARAM, message)
        Sampler.__init__(self, **state["settings"])


def own_settings(caller: str, settings: Mapping[str, object]) -> dict[str, Any]:
    """A copy of some settings of `sample`, to keep."""
    from copy import deepcopy  # on demand, to keep `import infiniop` quick

    _require_known(caller, settings)
    try:
        return deepcopy(dict(settings))
    except (RuntimeError, TypeError) as error:
        message = f"{caller}: a setting cannot be copied: {error}"
        raise refusal(Status.BAD_PARAM, message) from error


def _require_known(caller: str, settings: Mapping[str, object]) -> None:
    for name in settings:
        if name not in SamplerSettings.__optional_keys__:
            raise wrong_type(f"{caller}: an argument", name, "a setting of `sample`")
