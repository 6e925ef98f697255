"""Sampling for transformers' `generate`. It imports neither transformers nor torch."""

from typing import Any

import numpy as np

from ._errors import Status, refusal
from ._sampler import Sampler


class _Processor:
    """A logits processor that leaves only the drawn token for a greedy `generate` to find."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._sampler = Sampler(**settings)
        self._expected: Any = None  # the last step's input

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = input_ids.cpu()
        if self._expected is None or not ids[:, :-1].equal(self._expected):
            self._start(ids)
        self._expected = ids
        tokens = scores.new_tensor(self._sampler.sample(scores.cpu()).tokens, dtype=ids.dtype)
        return scores.new_full(scores.shape, -np.inf).scatter_(1, tokens[:, None], 0.0)

    def _start(self, prompts: Any) -> None:
        settings = {"prompt": prompts.numpy().astype(np.int32), **self._settings}
        if isinstance(seed := settings.get("seed"), int | np.integer):
            # Or else num_return_sequences would give one sequence many times.
            settings["seed"] = [(int(seed) + row) % 2**64 for row in range(len(prompts))]
        self._sampler = Sampler(**settings)


def generate_options(**settings: Any) -> dict[str, Any]:
    """Arguments that make `generate` sample with infiniop, given the settings of `sample`:

    model.generate(**inputs, **infiniop.generate_options(temperature=0.8, top_p=0.95))

    They replace the sampling settings of the model's generation_config. With one seed for a batch,
    row i uses seed + i.
    """
    if settings.get("status"):
        message = "generate_options: status is set, but `generate` cannot go on without a token"
        raise refusal(Status.BAD_PARAM, message)
    return {
        "logits_processor": [_Processor(settings)],
        "do_sample": False,
        "num_beams": 1,
        "repetition_penalty": 1.0,
    }
