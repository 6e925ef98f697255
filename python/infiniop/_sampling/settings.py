"""The settings of `sample`. A new one is a row of GROUPS, named as its member in C.

The table yields the parameters, types, docstring and fast path of `sample`, the setters of its
general path, and the flags of the command. scripts/bindings.py reads it before the package is
built, so this module imports nothing else of it.
"""

from typing import Literal, NamedTuple, TypeAlias, get_args

Order: TypeAlias = Literal["transformers", "vllm", "llama.cpp", "joint"]
# The steps of an order of one's own, and then llama.cpp's names for them.
Step: TypeAlias = Literal[
    "temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "xtc", "epsilon_cutoff",
    "eta_cutoff", "top_h", "penalties", "dry", "typ_p", "adaptive_p",
]  # fmt: skip

# Each kind has a type in scripts/bindings.py, a setter in params.py and a parser in _cli/flags.py.
Kind: TypeAlias = Literal[
    "real", "count", "size", "order", "ties", "tokens", "token_set", "sequences", "bias", "mask",
    "seed", "step", "uniform", "logprobs", "top_count",
]  # fmt: skip


class Setting(NamedTuple):
    name: str  # also that of its member, or the stem of its members, in infiniopSampleParams_t
    kind: Kind
    default: float | str | None  # that of infiniopInitSampleParams; None if the setting is off
    help: str
    # The fast path packs these in every call, and they show their defaults. The others show None.
    common: bool = False


def _common(name: str, kind: Kind, default: float | str | None, text: str) -> Setting:
    return Setting(name, kind, default, text, common=True)


_ORDER_HELP = f"one of {', '.join(get_args(Order))}; or steps, as in llama.cpp's --samplers"

GROUPS = {
    "filters": [
        _common("temperature", "real", 1.0, "divides the logits; 0 is greedy"),
        _common("top_k", "count", 0, "keeps this many of the best tokens; 0 keeps all"),
        _common("top_p", "real", 1.0, "keeps the nucleus: the fewest tokens with this probability"),
        _common("min_p", "real", 0.0, "keeps tokens at least this times as likely as the best"),
        _common("order", "order", "transformers", _ORDER_HELP),
        Setting("typical_p", "real", 1.0, "keeps this much probability, nearest the mean surprise"),
        Setting("top_n_sigma", "real", 0.0, "keeps logits within so many deviations of the best"),
        Setting("xtc_probability", "real", 0.0, "the chance that XTC drops the likeliest tokens"),
        Setting("xtc_threshold", "real", 0.1, "XTC drops all tokens this likely, but the last"),
        Setting("epsilon_cutoff", "real", 0.0, "keeps tokens with at least this probability"),
        Setting("eta_cutoff", "real", 0.0, "likewise, but lower where the entropy is high"),
        Setting("top_h", "real", 0.0, "keeps this share of the best 100 tokens' entropy"),
        Setting("min_keep", "count", 0, "the fewest tokens that a filter leaves"),
        Setting("keep_ties", "ties", None, "a cut keeps all that tie with its last token"),
        Setting("dynatemp_range", "real", 0.0, "how far the entropy may move the temperature"),
        Setting("dynatemp_exponent", "real", 1.0, "the power of the entropy in that"),
    ],
    "draws with a state, which follow the filters": [
        Setting("mirostat", "count", 0, "Mirostat's version, 1 or 2; 0 is off"),
        Setting("mirostat_tau", "real", 5.0, "the surprise that it aims at, in bits"),
        Setting("mirostat_eta", "real", 0.1, "its learning rate"),
        Setting("adaptive_target", "real", None, "adaptive-p favours tokens of this probability"),
        Setting("adaptive_decay", "real", 0.9, "the decay of its moving average"),
        Setting("state", "real", None, "Mirostat's mu or that average, as the last step gave it"),
    ],
    "edits, which come before the filters": [
        Setting("mask", "mask", None, "a grammar's int32 bitmask, or a bool for each token"),
        Setting("allowed_tokens", "token_set", None, "the only token ids that may be drawn"),
        Setting("bias", "bias", None, "token ids and what to add to their logits; -inf forbids"),
        Setting("history", "tokens", None, "the token ids generated so far"),
        Setting("prompt", "tokens", None, "the token ids before those"),
        _common("repetition_penalty", "real", 1.0, "scales a seen token's logit down by this"),
        _common("frequency_penalty", "real", 0.0, "subtracted for each use in the history"),
        _common("presence_penalty", "real", 0.0, "subtracted for any use in the history"),
        Setting("penalty_last_n", "count", None, "the three count so many tokens, prompt included"),
        Setting("dry_multiplier", "real", 0.0, "DRY subtracts this for extending a repeat"),
        Setting("dry_base", "real", 1.75, "and this times more for each further token of it"),
        Setting("dry_allowed_length", "count", 2, "the shortest repeat that DRY penalises"),
        Setting("dry_penalty_last_n", "count", 64, "the tokens that DRY looks at; -1 is all"),
        Setting("dry_breakers", "sequences", None, "ids, or sequences of them, that end a repeat"),
        Setting("no_repeat_ngram_size", "count", 0, "forbids repeating so many tokens in a row"),
        Setting("bad_words", "sequences", None, "ids, or sequences of them, that are forbidden"),
        Setting("min_tokens", "count", 0, "forbids the stop tokens until the history is so long"),
        Setting("stop_tokens", "token_set", None, "the token ids that end a text"),
        Setting("vocab_size", "size", None, "the logits from here on are padding"),
    ],
    "randomness": [
        _common("seed", "seed", None, "a 64-bit integer that, with the step, fixes the draw"),
        _common("step", "step", 0, "the position in the seed's sequence, one for each token"),
        _common("uniform", "uniform", None, "in place of a seed: from 0 (best) to 1 (last kept)"),
    ],
    "logprobs": [
        _common("logprobs", "logprobs", None, "adds the token's log-probability: raw or processed"),
        Setting("top_logprobs", "top_count", None, "adds this many likeliest tokens, with theirs"),
    ],
}
FILTERS, STATEFUL, *_ = GROUPS.values()
SETTINGS = {setting.name: setting for group in GROUPS.values() for setting in group}
