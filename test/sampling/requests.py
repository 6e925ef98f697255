"""Seeded settings for the samplers, and the C structs that carry them."""

import itertools

import numpy as np

from reference.sample import ORDERS, Draw, Request, pack_mask
from sampling.rows import natural_temperature

TINY, HUGE = 2.0**-149, float(np.finfo(np.float32).max)
# infiniopRandomSource_t
FRESH, SEEDED, GIVEN = range(3)


def spread_of_draws(row, count, seed=0):
    """A seeded choice from small and large k, p and T, each with a u of its own."""
    rng = np.random.default_rng(seed)
    ks = [0, 0, 0, 2, 7, 50, 300, 1500, len(row) // 3, len(row) - 1]
    ps = [1, 1, 0.99999, 0.95, 0.9, 0.5, 0.02]
    ts = [1, 0.8, 0.05, 1.5, 30, natural_temperature(row)]
    settings = list(itertools.product(ps, ks, ts))
    us = np.where(rng.random(count) < 0.2, rng.choice([1, 0.9999, 1e-4], count), rng.random(count))
    return [Draw(u, *settings[rng.integers(len(settings))]) for u in us.tolist()]


def random_mask(rng, length):
    width = length if rng.random() < 0.7 else rng.integers(1, length + 1)
    share = rng.choice([0.002, 0.1, 0.5, 0.99, 1])
    return pack_mask(rng.random(width) < share, spare=rng.random() < 0.5)


def random_edits(rng, row):
    """Edits that favour the best tokens, since those are what a shortcut would miss."""

    def some_tokens(counts):
        count = rng.choice(counts)
        return np.where(
            rng.random(count) < 0.3, rng.choice(best, count), rng.integers(len(row), size=count)
        ).tolist()

    def one_of(*values):
        return values[rng.integers(len(values))]

    best = np.argsort(-row.astype(np.float64))[:20]
    biases = one_of([-1.5, 0.25, 4, 20], [-np.inf, -100, 3], [-np.inf, np.inf, 1], [-HUGE, HUGE, 2])
    return {
        "history": some_tokens([0, 3, 300]),
        "prompt": some_tokens([0, 3, 300]),
        "bias": [(token, one_of(*biases)) for token in dict.fromkeys(some_tokens([0, 0, 2, 50]))],
        "repetition_penalty": one_of(1, 1, 1.1, 2, 0.5, HUGE, TINY),
        "frequency_penalty": one_of(0, 0, 0, 0.3, -0.3, HUGE),
        "presence_penalty": one_of(0, 0, 0, 1.5, -4, -HUGE),
        "mask": random_mask(rng, len(row)) if rng.random() < 0.5 else None,
        "vocab_size": one_of(None, None, None, len(row), int(rng.integers(len(row))) + 1),
    }


def spread_of_requests(row, count, seed=0):
    """A seeded choice from small and large settings, half of them with edits."""
    rng = np.random.default_rng(seed)
    choices = {
        "temperature": [1, 1, 0.8, 0.8, 0.05, 1.5, 30, natural_temperature(row), 0],
        "top_k": [0, 0, 0, 2, 7, 50, 300, 1500, len(row) // 3, len(row) - 1],
        "top_p": [1, 1, 0.99999, 0.95, 0.9, 0.5, 0.02],
        "min_p": [0, 0, 0, 1e-8, 1e-3, 0.05, 0.5, 1],
        "order": list(ORDERS),
        "logprobs": ["raw", "processed"],
    }
    return [
        Request(
            uniform=rng.choice([1, 0.9999, 0]) if rng.random() < 0.2 else rng.random(),
            **{name: values[rng.integers(len(values))] for name, values in choices.items()},
            **(random_edits(rng, row) if rng.random() < 0.5 else {}),
        )
        for _ in range(count)
    ]


def random_source(seed, uniform):
    if uniform is not None:
        return GIVEN
    return FRESH if seed is None else SEEDED


def sample_members(request):
    """Those of infiniopSampleParams_t but its size. An array stands for a pointer."""
    members = {name: value for name, value in request._asdict().items() if value is not None}
    bias, mask = members.pop("bias"), members.get("mask", ())
    return members | {
        "order": list(ORDERS).index(request.order),
        "logprobs": [None, "raw", "processed"].index(request.logprobs),
        "random_source": random_source(request.seed, request.uniform),
        "history": np.int32(request.history),
        "history_length": len(request.history),
        "prompt": np.int32(request.prompt),
        "prompt_length": len(request.prompt),
        "bias_tokens": np.int32([token for token, _ in bias]),
        "bias_values": np.float32([value for _, value in bias]),
        "bias_length": len(bias),
        "mask_words": len(mask),
    }


def verify_members(**members):
    """The same for infiniopVerifyDraftParams_t."""
    if "uniforms" in members:
        members["uniforms"] = np.float32(members["uniforms"])
    return {"random_source": random_source(members.get("seed"), members.get("uniforms"))} | members
