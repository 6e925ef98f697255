"""Sampling for one call of transformers' `generate`, through its arguments alone."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np

from .._core.errors import Status, refusal
from .._core.scalars import flag, word
from .._core.types import NumPyArray
from .._sample import SampleSettings, sample
from .._sampling.sampler import own_settings
from .._sampling.settings import FILTERS
from .settings import READ_PROMPT, given, seeds_of

__all__ = ["generate_options"]

# The score of a token that we dropped. Prompt lookup would not propose one at -inf.
_DROPPED = -1e30
_KEEP_THE_BEST = "temperature", "top_k", "top_p", "min_p"


def _is_greedy(settings: dict[str, Any]) -> bool:
    """Whether the token is the argmax of the edited logits, which `generate` can find itself."""
    temperature = settings.get("temperature")
    filters = given(settings).keys() & {setting.name for setting in FILTERS}
    return (
        isinstance(temperature, int | float) and temperature == 0 and filters <= {*_KEEP_THE_BEST}
    )


class _Processor:
    """Makes a greedy `generate` find the token that we draw.

    It reads the step and the history from its input, since assisted decoding goes back on both.
    Pickles hold its name and those of its attributes; release 0.1.0 had only the first four.
    """

    _width: int | None = None  # of the rows that it serves
    _assistant: _Processor | None = None  # serves those of an assistant with other tokens
    _seed: int | None = None  # of this call, if the settings have none
    _began_with_draw = False

    def __init__(self, settings: dict[str, Any]) -> None:
        step = settings.pop("step", None)
        self._first_step = 0 if step is None else word("generate_options: step", step)
        self._settings = settings
        self._ids: NumPyArray = np.empty((0, 0))  # the previous call's input
        self._prompt_length = 0

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        from .deferred import deferred_scores

        self._width = self._width or scores.shape[-1]
        if scores.shape[-1] != self._width:
            self._assistant = self._assistant or self.unused()
            return self._assistant(input_ids, scores)
        ids = input_ids.cpu().numpy().astype(np.int32)
        length = ids.shape[1]
        if length <= self._prompt_length or not np.array_equal(
            ids[:, :-1], self._ids[:, : length - 1]
        ):
            self._prompt_length = length  # a call of `generate` begins, or goes back to its start
        self._ids = ids
        step = *np.hsplit(ids, [self._prompt_length]), scores
        if _is_greedy(self._settings):
            return self._edited_scores(*step)
        noisy, draw = partial(self._noisy_scores, *step), partial(self._tokens, *step)
        return deferred_scores(scores, noisy, draw, greedy=True)

    def unused(self) -> _Processor:
        return _Processor({**self._settings, "step": self._first_step})

    def _edited_scores(self, prompt: NumPyArray, history: NumPyArray, logits: Any) -> Any:
        import torch

        settings = self._step(prompt, history, is_draw=True)
        settings |= dict.fromkeys(_KEEP_THE_BEST)
        return torch.from_numpy(sample(logits.cpu(), **settings).scores).to(logits)

    def _tokens(self, prompt: NumPyArray, history: NumPyArray, logits: Any) -> tuple[Any, Any]:
        import torch

        result = sample(logits.cpu(), **self._step(prompt, history, is_draw=True))
        tokens, scores = torch.from_numpy(result.tokens), torch.from_numpy(result.scores)
        return tokens.to(logits.device), scores.to(logits)

    def _noisy_scores(self, prompt: NumPyArray, history: NumPyArray, logits: Any) -> Any:
        """Log-probabilities plus Gumbel noise, given that our token comes out on top.

        If a watermark adds its bias to them, the argmax is a true draw with that bias.
        """
        import torch

        warnings.warn(
            "generate_options: the scores are used before the draw, as by a watermark or assisted "
            "decoding, so they carry its noise. That spoils output_scores and SynthID's mark: "
            "for those, use infiniop.accelerate",
            stacklevel=1,
        )
        settings = self._step(prompt, history, is_draw=False)
        result: Any = sample(logits.cpu(), probs=True, **settings)
        noisy = np.where(logits.cpu().isneginf().numpy(), -np.inf, _DROPPED).astype(np.float32)
        seeds = np.broadcast_to(np.asarray(settings["seed"], object), len(noisy))
        for row, probs, token, seed in zip(noisy, result.probs, result.tokens, seeds, strict=True):
            random = np.random.default_rng([int(seed or 0) % 2**64, settings["step"]])
            kept, top = np.flatnonzero(probs), np.float32(random.gumbel())
            below = -np.logaddexp(-top, -np.log(probs[kept]) - random.gumbel(size=len(kept)))
            row[kept] = np.minimum(below, np.nextafter(top, np.float32(-np.inf)))
            row[token] = top
        return torch.from_numpy(noisy).to(logits.device)

    def _step(self, prompt: NumPyArray, history: NumPyArray, is_draw: bool) -> dict[str, Any]:
        """The arguments of `sample`."""
        from .deferred import new_seed

        settings = given(self._settings)
        if not history.size:
            if (
                len(prompt) > 1
                and "prompt" not in settings
                and (names := READ_PROMPT & {*settings})
            ):
                warnings.warn(
                    f"generate_options: {min(names)} takes any padding of these prompts for "
                    "tokens: pass `prompt`, or use infiniop.accelerate",
                    stacklevel=1,
                )
            # Checking an assistant's draft goes back to the start, and needs the draft's seed.
            if is_draw or not self._began_with_draw:
                self._seed = None
            self._began_with_draw = is_draw
        seed = settings.get("seed")
        if seed is None and "uniform" not in settings:
            seed = self._seed = new_seed() if self._seed is None else self._seed
        return {
            "prompt": prompt,
            **self._settings,
            "history": history,
            "seed": seed if seed is None else seeds_of("generate_options: seed", seed, len(prompt)),
            "step": (self._first_step + history.shape[1]) % 2**64,
            "scores": is_draw,
        }


class _Processors(list[Any]):
    """Whoever iterates over it, as each call of `generate` does, gets a _Processor of their own."""

    def __iter__(self) -> Iterator[Any]:
        return (item.unused() if isinstance(item, _Processor) else item for item in self[:])


def generate_options(
    *, logits_processor: Iterable[Any] = (), **settings: Unpack[SampleSettings]
) -> dict[str, Any]:
    """Arguments that make one call of transformers' ``generate`` sample with infiniop::

        model.generate(**inputs, **infiniop.generate_options(temperature=0.8, top_p=0.95))

    It takes the settings of ``sample``, except ``history``, in place of those in the model's
    generation_config. With one seed for a batch, row i uses seed + i. Your own ``logits_processor``
    list goes here. It acts before these settings, but after transformers' repetition penalty.

    ``generate`` runs in its greedy mode, so there are no beams and no ``num_return_sequences``.
    ``accelerate`` has no such limits.
    """
    if flag("generate_options: status", settings.get("status")):
        message = "generate_options: status is set, but `generate` cannot go on without a token"
        raise refusal(Status.BAD_PARAM, message)
    for name in "mirostat", "adaptive_target":
        if settings.get(name) is not None:
            message = f"generate_options: {name} is set, but only `accelerate` can keep its state"
            raise refusal(Status.BAD_PARAM, message)
    if settings.pop("history", None) is not None:
        message = "generate_options: history is set, but it is whatever `generate` has drawn"
        raise refusal(Status.BAD_PARAM, message)
    own = own_settings("generate_options", settings)
    penalty = _take_penalty(own)
    return {
        "logits_processor": _Processors([*logits_processor, _Processor(own)]),
        "do_sample": False,
        "num_beams": 1,
        "repetition_penalty": penalty,
    }


def _take_penalty(settings: dict[str, Any]) -> float:
    """Only transformers can tell padding from a prompt, so it applies the penalty where it can."""
    penalty = settings.get("repetition_penalty")
    is_plain = isinstance(penalty, int | float) and 0 < penalty < math.inf
    listed = not isinstance(order := settings.get("order") or "", str) or "penalties" in order
    if not is_plain or listed or given(settings).keys() & {"prompt", "penalty_last_n", "bias"}:
        return 1.0
    return float(settings.pop("repetition_penalty"))
