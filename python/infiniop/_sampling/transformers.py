"""Sampling for transformers' `generate`. It imports neither transformers nor torch."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from .._core.errors import Status, refusal
from .._core.scalars import flag, word
from .._core.types import NumPyArray
from .._sample import SampleSettings, sample
from .columns import has_axes
from .sampler import own_settings

__all__ = ["generate_options"]


class _Processor:
    """A logits processor that leaves only the drawn token for a greedy `generate` to find.

    It reads the step and the history from its input, since assisted decoding goes back on both.
    Pickles hold its name and those of its attributes.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        step = settings.pop("step", None)
        self._first_step = 0 if step is None else word("generate_options: step", step)
        self._settings = settings
        self._ids: NumPyArray = np.empty((0, 0))  # the previous call's input
        self._prompt_length = 0

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = input_ids.cpu().numpy().astype(np.int32)
        rows, length = ids.shape
        known = self._ids[:, : length - 1]
        if length <= self._prompt_length or not np.array_equal(ids[:, :-1], known):
            self._prompt_length = length  # another call of `generate` has begun
        self._ids = ids

        prompt, history = np.hsplit(ids, [self._prompt_length])
        settings = {"prompt": prompt, **self._settings}
        if (seed := settings.get("seed")) is not None and not has_axes(seed, 0):
            # Or else a batch of equal prompts would give one sequence many times.
            first = word("generate_options: seed", seed)
            settings["seed"] = [(first + row) % 2**64 for row in range(rows)]
        step = (self._first_step + history.shape[1]) % 2**64
        tokens = sample(scores.cpu(), history=history, step=step, **settings).tokens
        chosen = input_ids.new_tensor(tokens).unsqueeze(1)
        return scores.new_full(scores.shape, -np.inf).scatter_(1, chosen, 0.0)


def generate_options(**settings: Unpack[SampleSettings]) -> dict[str, Any]:
    """Arguments that make transformers' ``generate`` sample with infiniop::

        model.generate(**inputs, **infiniop.generate_options(temperature=0.8, top_p=0.95))

    It takes the settings of ``sample``, except ``history``, in place of those in the model's
    generation_config. With one seed for a batch, row i uses seed + i. ``generate`` runs in its
    greedy mode, so there is no beam search and no ``num_return_sequences``: repeat the prompt.
    """
    if flag("generate_options: status", settings.get("status")):
        message = "generate_options: status is set, but `generate` cannot go on without a token"
        raise refusal(Status.BAD_PARAM, message)
    for name in "mirostat", "adaptive_target":
        if settings.get(name) is not None:
            message = f"generate_options: {name} is set, but a processor cannot keep its state"
            raise refusal(Status.BAD_PARAM, message)
    if settings.pop("history", None) is not None:
        message = "generate_options: history is set, but it is whatever `generate` has drawn"
        raise refusal(Status.BAD_PARAM, message)
    return {
        "logits_processor": [_Processor(own_settings("generate_options", settings))],
        "do_sample": False,
        "num_beams": 1,
        "repetition_penalty": 1.0,
    }
