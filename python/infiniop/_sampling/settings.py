"""The settings of `sample`.

SETTINGS yields the signature and the docstring of `sample`, the way into C's struct and the flags
of the command. A new setting is a row in GROUPS and a key of SampleSettings, for type checkers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias, TypedDict

from .._core.native import lib
from .._core.types import Array, PerRow

__all__ = ["SampleSettings"]

Order: TypeAlias = Literal["transformers", "vllm", "llama.cpp", "joint"]
ORDERS: dict[str, int] = {
    "transformers": lib.INFINIOP_SAMPLE_ORDER_TRANSFORMERS,
    "vllm": lib.INFINIOP_SAMPLE_ORDER_VLLM,
    "llama.cpp": lib.INFINIOP_SAMPLE_ORDER_LLAMA_CPP,
    "joint": lib.INFINIOP_SAMPLE_ORDER_JOINT,
}

# params.py writes each kind to the struct, and the command parses each from text.
Kind: TypeAlias = Literal[
    "real", "count", "size", "order", "tokens", "bias", "mask", "seed", "step", "uniform",
    "logprobs", "top_count",
]  # fmt: skip


class Setting(NamedTuple):
    name: str  # also that of its member, or the stem of its members, in infiniopSampleParams_t
    kind: Kind
    default: float | str | None  # as shown to users; infiniopInitSampleParams applies it
    help: str


GROUPS = {
    "filters": [
        Setting("temperature", "real", 1.0, "divides the logits; 0 is greedy"),
        Setting("top_k", "count", 0, "keeps this many of the best tokens; 0 keeps all"),
        Setting("top_p", "real", 1.0, "keeps the nucleus: the fewest tokens with this probability"),
        Setting("min_p", "real", 0.0, "keeps tokens at least this times as likely as the best"),
        Setting("order", "order", "transformers", f"of the filters: {', '.join(ORDERS)}"),
    ],
    "edits, which come before the filters": [
        Setting("mask", "mask", None, "an int32 grammar bitmask, as from xgrammar or llguidance"),
        Setting("bias", "bias", None, "token ids and what to add to their logits; -inf forbids"),
        Setting("history", "tokens", None, "the token ids generated so far"),
        Setting("prompt", "tokens", None, "token ids that only the repetition penalty counts"),
        Setting("repetition_penalty", "real", 1.0, "scales a seen token's logit down by this"),
        Setting("frequency_penalty", "real", 0.0, "subtracted for each use in the history"),
        Setting("presence_penalty", "real", 0.0, "subtracted for any use in the history"),
        Setting("vocab_size", "size", None, "the logits from here on are padding"),
    ],
    "randomness": [
        Setting("seed", "seed", None, "a 64-bit integer that, with the step, fixes the draw"),
        Setting("step", "step", 0, "the position in the seed's sequence, one for each token"),
        Setting("uniform", "uniform", None, "in place of a seed: from 0 (best) to 1 (last kept)"),
    ],
    "logprobs": [
        Setting("logprobs", "logprobs", None, "adds the token's log-probability: raw or processed"),
        Setting("top_logprobs", "top_count", None, "adds this many likeliest tokens, with theirs"),
    ],
}
SETTINGS = {setting.name: setting for group in GROUPS.values() for setting in group}

Integers: TypeAlias = Sequence[SupportsIndex] | Array


class SampleSettings(TypedDict, total=False):
    """The settings of ``sample``, as the type of a dict that is passed on with ``**``."""

    temperature: PerRow[SupportsFloat]
    top_k: PerRow[SupportsIndex]
    top_p: PerRow[SupportsFloat]
    min_p: PerRow[SupportsFloat]
    order: PerRow[Order]
    mask: PerRow[Integers]
    bias: PerRow[Mapping[int, float]]
    history: PerRow[Integers]
    prompt: PerRow[Integers]
    repetition_penalty: PerRow[SupportsFloat]
    frequency_penalty: PerRow[SupportsFloat]
    presence_penalty: PerRow[SupportsFloat]
    vocab_size: PerRow[SupportsIndex]
    seed: PerRow[SupportsIndex]
    step: PerRow[SupportsIndex]
    uniform: PerRow[SupportsFloat]
    logprobs: PerRow[bool | Literal["raw", "processed"]]
    top_logprobs: PerRow[SupportsIndex]


class SamplerSettings(SampleSettings, total=False):
    probs: bool
    status: bool
