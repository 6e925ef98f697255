"""A sampler that remembers."""

from array import array
from copy import deepcopy
from typing import Any

import numpy as np

from ._errors import Status, refusal, wrong_type
from ._requests import split_rows
from ._sample import SampleResult, sample
from ._scalars import integer

# Of the pickled state. A later release has to go on reading each earlier one.
_FORMAT = 1


class Sampler:
    """Calls `sample` with these settings, counting the steps and recording the tokens.

    It serves one sequence, or one batch whose rows keep their places. It can be pickled, and a
    seeded copy then goes on to draw what the original would.
    """

    __module__ = "infiniop"

    def __init__(self, **settings: Any) -> None:
        for name in settings:
            if name not in sample.__kwdefaults__ or name == "handle":  # type: ignore[operator]
                raise wrong_type("Sampler: an argument", name, "a setting of `sample`")
        self._step: int = integer("Sampler: step", settings.pop("step", 0), 64)
        self._start = deepcopy(settings.pop("history", None))
        self._settings = deepcopy(settings)
        self._rows: list[array[int]] | None = None  # the first call tells how many there are
        self._batched = False

    @property
    def step(self) -> int:
        return self._step

    @property
    def history(self) -> Any:
        """The tokens so far: a list, or for a batch a list for each row."""
        if self._rows is None:
            return [] if self._start is None else deepcopy(self._start)
        return [row.tolist() for row in self._rows] if self._batched else self._rows[0].tolist()

    def sample(self, logits: Any, **overrides: Any) -> SampleResult:
        """Draws the next token. `overrides`, such as `mask`, hold for this step only."""
        history = self._start if self._rows is None else self._rows
        result = sample(
            logits, **{**self._settings, "history": history, "step": self._step, **overrides}
        )
        self.accept(result.tokens)
        return result

    def accept(self, tokens: Any) -> None:
        """Records a step's token, or one for each row, that was chosen elsewhere. -1 is none."""
        batched = np.ndim(tokens) > 0
        ids = [integer("Sampler: a token", token) for token in (tokens if batched else [tokens])]
        if self._rows is None:
            starts = split_rows("Sampler: history", self._start, len(ids), 1)
            starts = [self._start] * len(ids) if starts is None else starts
            self._rows = [array("i", [] if start is None else list(start)) for start in starts]
            self._batched, self._start = batched, None
        if len(ids) != len(self._rows):
            message = f"Sampler: there are {len(ids)} tokens, expected {len(self._rows)} as before"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        for row, token in zip(self._rows, ids, strict=True):
            if token != -1:
                row.append(token)
        self._step += 1

    def __getstate__(self) -> dict[str, Any]:
        state = {**self._settings, "step": self._step, "history": self.history}
        return {"format": _FORMAT, "settings": state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            message = f"Sampler: the pickle has format {state['format']}, from a later release"
            raise refusal(Status.BAD_PARAM, message)
        Sampler.__init__(self, **state["settings"])
