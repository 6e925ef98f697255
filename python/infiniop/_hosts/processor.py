"""The logits processor of an accelerated model. Each call of `generate` makes its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._core.errors import Error, Status, refusal
from .._sample import sample
from .settings import READ_HISTORY, seeds_of


@dataclass(frozen=True)
class Sequences:
    """What one call of `generate` says of its rows."""

    prompt_length: int
    attention_mask: Any
    greedy: bool
    keeps_scores: bool
    seed: object

    def tokens(self, input_ids: Any) -> dict[str, Any]:
        """The prompt, with -1 for padding and for the placeholders of images, and the history."""
        ids = np.maximum(input_ids.numpy(force=True), -1).astype(np.int32)
        prompt, history = np.hsplit(ids, [self.prompt_length])
        mask = self.attention_mask
        # An assistant may have other tokens, and a prompt may have come as embeddings.
        if getattr(mask, "ndim", 0) == 2 and mask.shape[1] == prompt.shape[1]:
            prompt[np.repeat(mask.numpy(force=True) == 0, len(ids) // len(mask), axis=0)] = -1
        return {"prompt": prompt, "history": history}


class Processor:
    """Its scores depend on its arguments alone, so a loop may go back or reorder the rows.

    :param stock: transformers' processors that do the same, or None if it has none
    :param draw: the settings of the draw, or None if other processors come before that
    """

    def __init__(
        self,
        sequences: Sequences,
        settings: dict[str, Any],
        stock: list[Any] | None,
        draw: dict[str, Any] | None,
    ) -> None:
        self._sequences, self._settings, self._stock, self._draw = sequences, settings, stock, draw
        self._state: object = None  # Mirostat's or adaptive-p's

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        from .deferred import deferred_scores

        is_stock = self._stock is not None and not self._draw and self._sequences.seed is None
        if is_stock and (not scores.is_cpu or scores.requires_grad):
            return self._stock_scores(input_ids, scores)
        if self._draw is None:
            return self._scores(input_ids, scores)
        evaluate = partial(self._scores_for_another_draw, input_ids, scores)
        draw = partial(self._tokens, input_ids, scores)
        return deferred_scores(scores, evaluate, draw, self._sequences.greedy)

    def _scores_for_another_draw(self, input_ids: Any, logits: Any) -> Any:
        draw = self._draw or {}
        is_on = {
            "adaptive_target": np.any(np.greater_equal(draw.get("adaptive_target", -1), 0)),
            "mirostat": np.any(draw.get("mirostat")),
            "seed": self._sequences.seed is not None,
        }
        if name := next(filter(is_on.get, is_on), None):
            raise refusal(
                Status.BAD_PARAM,
                f"generate: {name} is set, but this loop makes its own draw, which follows "
                "set_seed, as with beams or assisted decoding",
            )
        return self._scores(input_ids, logits)

    def _scores(self, input_ids: Any, logits: Any) -> Any:
        if not self._settings:
            return logits
        if self._stock is not None and "top_p" in self._settings and _is_flat(logits):
            # Prompt lookup tries its draft on equal logits, so it depends on how top-p cuts ties.
            return self._stock_scores(input_ids, logits)
        # Only XTC's coin is random here. Otherwise torch's generator is left as it is.
        tosses = "xtc_probability" in self._settings
        random = self._random(input_ids, logits) if tosses else {"seed": 0}
        try:
            return _like(logits, self._sample(input_ids, logits, scores=True, **random).scores)
        except Error:
            if self._stock is not None:
                return self._stock_scores(input_ids, logits)
            # A beam that other processors have left no token stays dead.
            if not (dead := logits.isneginf().all(-1, keepdim=True)).any():
                raise
            return self._scores(input_ids, logits.masked_fill(dead, 0)).masked_fill(dead, -np.inf)

    def _tokens(self, input_ids: Any, logits: Any) -> tuple[Any, Any]:
        import torch

        greedy, keeps_scores = self._sequences.greedy, self._sequences.keeps_scores
        if greedy:
            draw: dict[str, Any] = {"temperature": 0.0, "seed": 0}
        else:
            draw = {**(self._draw or {}), **self._random(input_ids, logits)}
            if self._state is not None:
                draw["state"] = self._state
            if keeps_scores:
                draw["scores"] = True
        try:
            result = self._sample(input_ids, logits, **draw)
        except Error:
            # Such as a row with a NaN: whatever transformers makes of it.
            if self._stock is None or self._draw or self._sequences.seed is not None:
                raise
            scores = self._stock_scores(input_ids, logits)
            return scores.argmax(-1) if greedy else scores.softmax(-1).multinomial(1)[:, 0], scores
        self._state = result.state
        tokens = torch.from_numpy(result.tokens).to(logits.device)
        if not keeps_scores:
            return tokens, None
        return tokens, self._scores(input_ids, logits) if greedy else _like(logits, result.scores)

    def _random(self, input_ids: Any, logits: Any) -> dict[str, Any]:
        from .deferred import new_seed

        if (seed := self._sequences.seed) is None:
            seed = new_seed()
        else:
            _require_ids("seed", input_ids, logits)
        step = max(input_ids.shape[1] - self._sequences.prompt_length, 0)
        return {"seed": seeds_of("generate: seed", seed, len(logits)), "step": step}

    def _sample(self, input_ids: Any, logits: Any, **more: Any) -> Any:
        if names := READ_HISTORY.intersection(self._settings):
            _require_ids(min(names), input_ids, logits)
            more |= self._sequences.tokens(input_ids)
        return sample(logits.cpu(), **(self._settings | more))

    def _stock_scores(self, input_ids: Any, scores: Any) -> Any:
        for warper in self._stock or ():
            scores = warper(input_ids, scores)
        return scores


def _require_ids(name: str, input_ids: Any, logits: Any) -> None:
    """A model of audio has several codebooks, and its ids do not line up with its scores."""
    if input_ids.ndim != 2 or len(input_ids) != len(logits):
        found = f"input_ids has shape {list(input_ids.shape)}"
        rule = f"expected a row of tokens for each of the {len(logits)} rows of scores"
        raise refusal(Status.BAD_TENSOR_SHAPE, f"generate: {name} is set, but {found}, {rule}")


def _is_flat(logits: Any) -> bool:
    return bool(logits[0, 0] == logits[0, -1] and logits.min() == logits.max())


def _like(logits: Any, scores: object) -> Any:
    import torch

    return torch.from_numpy(scores).to(logits)
