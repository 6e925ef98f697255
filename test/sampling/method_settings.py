"""Seeded settings that combine the sampler's methods, under the names of `infiniop.sample`."""

import numpy as np

from reference.methods import DEFAULTS, ORDERS
from reference.sample import pack_mask
from sampling.requests import SEEDED

FILTERS = {
    "temperature": [0.7, 1.5, 4.0, 0.0],
    "top_k": [1, 3, 40, 40, 700],
    "top_p": [0.0, 0.3, 0.9, 0.99],
    "min_p": [0.3, 0.05, 1e-4],
    "typical_p": [0.05, 0.5, 0.9, 0.99],
    "top_n_sigma": [0.5, 1.5, 3.5],
    "xtc_probability": [1.0, 1.0, 0.5],
    "epsilon_cutoff": [0.2, 3e-3, 1e-5],
    "eta_cutoff": [0.2, 3e-3, 1e-5],
    "top_h": [0.1, 0.6, 1.0],
    "dynatemp_range": [0.5, 2.0],
}
OPTIONS = {
    "xtc_threshold": [0.0, 1e-4, 0.01, 0.1, 0.6],
    "dynatemp_exponent": [0.0, 0.5, 2.0],
    "min_keep": [1, 2, 5, 300],
    "keep_ties": [True, True, "top_k"],
}
DRAWS = [
    {"mirostat": 1},
    {"mirostat": 1, "mirostat_tau": 2.0, "state": 3.5},
    {"mirostat": 2, "mirostat_eta": 0.3},
    {"mirostat": 2, "state": -1.0},
    {"adaptive_target": 0.2},
    {"adaptive_target": 0.4, "adaptive_decay": 1.0, "state": 0.7},
]
EDITS = {
    "repetition_penalty": [1.3, 0.8],
    "frequency_penalty": [0.4],
    "presence_penalty": [1.5, -1.0],
    "penalty_last_n": [-1, 0, 1, 7, 64],
    "dry_multiplier": [0.8, 0.8, 3.0],
    "dry_base": [1.0, 1.1, 0.5],
    "dry_allowed_length": [0, 1, 3],
    "dry_penalty_last_n": [-1, -1, 0, 9],
    "no_repeat_ngram_size": [1, 2, 3, 5],
}
STEPS = [
    "temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "xtc", "epsilon_cutoff",
    "eta_cutoff", "top_h", "penalties", "dry",
]  # fmt: skip


def _one_of(rng, values):
    return values[rng.integers(len(values))]


def _some(rng, choices, share):
    return {name: _one_of(rng, values) for name, values in choices.items() if rng.random() < share}


def random_filters(rng):
    settings = _some(rng, FILTERS, _one_of(rng, [0.1, 0.2, 0.4])) | _some(rng, OPTIONS, 0.35)
    orders = ["transformers", "vllm", "llama.cpp", "joint", rng.permutation(STEPS).tolist()]
    settings["order"] = _one_of(rng, [*orders, orders[-1]])
    return settings | (_one_of(rng, DRAWS) if rng.random() < 0.2 else {})


def random_history(rng, row):
    """Tokens that repeat a great deal, of a few among the best, and settings that look at them."""
    best = np.argsort(-row.astype(np.float64), kind="stable")[:12]
    few = rng.choice(best, _one_of(rng, [1, 2, 3, 8])).tolist()

    def tokens(lengths, *others):
        return rng.choice(few * 4 + list(others), _one_of(rng, lengths)).tolist()

    settings = _some(rng, EDITS, 0.4)
    settings["prompt"] = tokens([0, 5, 90], -1, len(row) + 7)
    settings["history"] = tokens([0, 1, 12, 300], -1)
    extras = {
        "dry_breakers": [[tokens([1, 1, 2, 3]) for _ in range(rng.integers(1, 3))]],
        "bad_words": [[tokens([1, 2, 3, 9]) for _ in range(4)]],
        "allowed_tokens": [rng.integers(len(row) + 9, size=len(row) // 2 + 1).tolist()],
        "mask": [rng.random(len(row)) < 0.6],
        "bias": [{few[0]: -2.5, int(best[-1]): 1.25}],
    }
    if rng.random() < 0.2:
        settings |= {"min_tokens": _one_of(rng, [1, 12, 13]), "stop_tokens": best[:2].tolist()}
    return settings | _some(rng, extras, 0.25)


def random_settings(rng, row):
    history = random_history(rng, row) if rng.random() < 0.5 else {}
    return random_filters(rng) | history | {"seed": int(rng.integers(2**40))}


def method_members(settings):
    """Those of infiniopSampleParams_t but its size. An array stands for a pointer."""
    members = DEFAULTS | settings | {"random_source": SEEDED}
    order, bias, mask = members.pop("order"), members.pop("bias"), members.pop("mask")
    if not isinstance(order, str):
        members["steps"], order = list(map(STEPS.index, order)), "transformers"
    for name in "dry_breakers", "bad_words":
        members[name] = [token for word in members[name] for token in (*np.ravel(word), -1)]
    for name, value in list(members.items()):
        if isinstance(value, list | tuple):
            members |= {name: np.int32(value), f"{name}_length": len(value)}
    if mask is not None:
        members |= {"mask": pack_mask(mask), "mask_words": len(pack_mask(mask))}
    unset = {"state": np.nan, "penalty_last_n": -(2**31)}
    return (
        unset
        | {name: value for name, value in members.items() if value is not None}
        | {
            "order": list(ORDERS).index(order),
            "keep_ties": [False, True, "top_k"].index(members["keep_ties"]),
            "bias_tokens": np.int32(list(bias)),
            "bias_values": np.float32(list(bias.values())),
            "bias_length": len(bias),
            "logprobs": 2,
            "top_logprobs": 2**31 - 1,
        }
    )
