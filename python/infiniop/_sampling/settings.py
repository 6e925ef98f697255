"""The settings of `sample`. A new one is a row of GROUPS, named as its member in C.

The table yields the parameters, types, docstring and fast path of `sample`, the setters of its
general path, and the flags of the command. scripts/bindings.py reads it before the package is
built, so this module imports nothing else of it.
"""

from typing import Literal, NamedTuple, TypeAlias, get_args

Order: TypeAlias = Literal["transformers", "vllm", "llama.cpp", "joint"]

# Each kind has a type in scripts/bindings.py, a setter in params.py and a parser in _cli/sample.py.
Kind: TypeAlias = Literal[
    "real", "count", "size", "order", "tokens", "bias", "mask", "seed", "step", "uniform",
    "logprobs", "top_count",
]  # fmt: skip


class Setting(NamedTuple):
    name: str  # also that of its member, or the stem of its members, in infiniopSampleParams_t
    kind: Kind
    default: float | str | None  # that of infiniopInitSampleParams; None if the setting is off
    help: str


GROUPS = {
    "filters": [
        Setting("temperature", "real", 1.0, "divides the logits; 0 is greedy"),
        Setting("top_k", "count", 0, "keeps this many of the best tokens; 0 keeps all"),
        Setting("top_p", "real", 1.0, "keeps the nucleus: the fewest tokens with this probability"),
        Setting("min_p", "real", 0.0, "keeps tokens at least this times as likely as the best"),
        Setting("order", "order", "transformers", f"one of {', '.join(get_args(Order))}"),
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
