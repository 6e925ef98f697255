"""The rows and the parameters that the sampler is measured on."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from make_demo_logits import MODEL, PROMPTS, next_token_logits

from ... import CACHE, native

Rows = NDArray[Any]  # [B, V], dense

VOCABULARY = 151_936  # Qwen's
# Our time depends on the draw, so it is averaged over the midpoints of 32 equal intervals,
# shuffled so that one draw does not train the branch predictor for the next.
DRAWS = np.random.default_rng(0).permutation((np.arange(32, dtype=np.float32) + 0.5) / 32)
HISTORY_LENGTH, BIAS_COUNT = 1024, 50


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
class Setting:
    topk: int = 0
    topp: float = 1.0
    temperature: float = 1.0
    # Only Sample has these.
    min_p: float = 0.0
    edits: Edits | None = None
    top_logprobs: int = 0

    @property
    def greedy(self) -> bool:
        return self.topk == 1

    def arguments(self, row: Rows) -> dict[str, Any]:
        """For `infiniop.sample`."""
        return {
            "temperature": self.temperature,
            "top_k": self.topk,
            "top_p": self.topp,
            "min_p": self.min_p,
            "top_logprobs": self.top_logprobs,
            **(self.edits.arguments(row) if self.edits else {}),
        }

    def __str__(self) -> str:
        values = {"k": self.topk, "p": self.topp, "T": self.temperature, "min-p": self.min_p}
        off = {"k": 0, "p": 1, "T": 1, "min-p": 0}
        changed = " ".join(f"{name}={v:g}" for name, v in values.items() if v != off[name])
        filters = "greedy" if self.greedy else changed or "no filter"
        return f"{filters}, {self.edits}" if self.edits else filters


GREEDY = Setting(topk=1)
CHAT = Setting(50, 0.9, 0.8)
NUCLEUS = Setting(topp=0.95)
SETTINGS = (GREEDY, CHAT, Setting(1000, 0.95), NUCLEUS, Setting())

# Each reshapes rows of N(0, 3^2) so as to defeat one shortcut that a sampler might take.
SHAPES: dict[str, Callable[[Rows, np.random.Generator], Rows]] = {
    "normal": lambda x, _: x,
    "flat": lambda x, _: np.zeros_like(x),
    "nearly flat": lambda x, _: x / 300,
    "tied": lambda x, _: np.round(x),
    "ascending": lambda x, _: np.sort(x),
    "descending": lambda x, _: -np.sort(-x),
    "shifted": lambda x, _: x - 300,
    "one peak": lambda x, _: np.where(x == x.max(), 100, x),
    "99% masked": lambda x, random: np.where(random.random(x.shape) < 0.99, -np.inf, x),
}

MODELS = {"SmolLM2": MODEL, "GPT-2": "openai-community/gpt2"}
REAL_PROMPTS = (
    *PROMPTS,
    "The committee met on Tuesday and decided that",
    "Q: Why is the sky blue?\nA:",
    "import numpy as np\n\ndef softmax(x):\n    return",
    "She opened the door. The",
)


@functools.cache
def synthetic(
    shape: str = "normal", width: int = VOCABULARY, count: int = 1, dtype: Any = np.float32
) -> Rows:
    random = np.random.default_rng(0)
    rows = SHAPES[shape](random.normal(0, 3, (count, width)), random)
    return native.aligned(rows.astype(dtype))


def cache_file(model: str) -> Path:
    return CACHE / f"{model}-{zlib.crc32(repr(REAL_PROMPTS).encode()):08x}.npy"


def models_at_hand(peers: bool) -> list[str]:
    # Computing the rows takes transformers; once they are cached, nothing does.
    return [model for model in MODELS if peers or cache_file(model).exists()]


def real(model: str) -> Rows:
    path = cache_file(model)
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, next_token_logits(MODELS[model], REAL_PROMPTS))
    return native.aligned(np.load(path))
