"""The requests that Sample is measured on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..sampler import cases
from ..sampler.cases import Rows, Setting

HISTORY_LENGTH = 1024
BIAS_COUNT = 50


@dataclass(frozen=True)
class Edits:
    """Penalties over 1,024 tokens, 50 biases and a mask."""

    likely_history: bool  # drawn from the row itself, so that the penalties hit its best tokens
    allowed: float  # the share of tokens that the mask allows, at random

    def arguments(self, row: Rows) -> dict[str, Any]:
        random, width = np.random.default_rng(1), len(row)
        weights = np.exp(row.astype(np.float64) - row.max())
        odds = weights / weights.sum() if self.likely_history else None
        biased = random.choice(width, BIAS_COUNT, replace=False)
        bits = random.random(-(-width // 32) * 32) < self.allowed
        return {
            "repetition_penalty": 1.1,
            "frequency_penalty": 0.1,
            "presence_penalty": 0.1,
            "history": random.choice(width, HISTORY_LENGTH, p=odds).astype(np.int32),
            "bias": dict(zip(biased.tolist(), random.uniform(-5, 5, BIAS_COUNT), strict=True)),
            "mask": np.packbits(bits, bitorder="little").view(np.int32),
        }

    def __str__(self) -> str:
        history = "likely" if self.likely_history else "random"
        return f"{history} history, {self.allowed:.0%} allowed"


@dataclass(frozen=True)
class Request:
    setting: Setting
    min_p: float = 0.0
    edits: Edits | None = None
    top_logprobs: int = 0

    def arguments(self, row: Rows) -> dict[str, Any]:
        """For `infiniop.sample`."""
        return {
            "temperature": self.setting.temperature,
            "top_k": self.setting.topk,
            "top_p": self.setting.topp,
            "min_p": self.min_p,
            "top_logprobs": self.top_logprobs,
            **(self.edits.arguments(row) if self.edits else {}),
        }

    def __str__(self) -> str:
        filters = str(self.setting)
        if self.min_p:
            filters = f"{filters.removesuffix('no filter')} min-p={self.min_p:g}".strip()
        return f"{filters}, {self.edits}" if self.edits else filters


CHAT = Request(cases.CHAT)
EDITED = replace(CHAT, edits=Edits(likely_history=False, allowed=0.5))
MIN_P = Request(Setting(), min_p=0.05)
NUCLEUS = Request(cases.NUCLEUS)

# Each with its target, in reads.
REQUESTS = {
    Request(cases.GREEDY): 1.3,
    CHAT: 2,
    EDITED: 4,
    replace(CHAT, edits=Edits(likely_history=True, allowed=0.5)): 4,
    replace(CHAT, edits=Edits(likely_history=True, allowed=0.01)): 4,
    MIN_P: 3,
    NUCLEUS: 12,
    Request(Setting()): 12,
}
