"""What the hosts have in common in their use of `sample`'s settings."""

from collections.abc import Mapping
from typing import Any

from .._core.scalars import word
from .._sampling.columns import has_axes

# The settings that belong to whoever runs the loop.
OF_THE_LOOP = frozenset(
    ("mask", "state", "prompt", "history", "step", "uniform", "logprobs", "top_logprobs")
)
# The settings that read the prompt, and those that read only what has been generated.
READ_PROMPT = frozenset(
    ("repetition_penalty", "penalty_last_n", "dry_multiplier", "no_repeat_ngram_size", "bad_words")
)
READ_HISTORY = READ_PROMPT | {"frequency_penalty", "presence_penalty", "min_tokens"}


def seeds_of(name: str, seed: object, rows: int) -> Any:
    """Row i gets seed + i, or else a batch of equal prompts would give one text many times."""
    if has_axes(seed, 0):
        return seed
    first = word(name, seed)
    return first if rows == 1 else [(first + row) % 2**64 for row in range(rows)]


def given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
