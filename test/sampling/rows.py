"""Seeded rows of logits and of probabilities."""

import runpy
from pathlib import Path

import numpy as np

# By its path, since the calls that the native tests replay are recorded without the package.
_shipped = runpy.run_path(str(Path(__file__).parents[2] / "python/infiniop/_cli/selftest/rows.py"))
SHAPES, make_row = _shipped["SHAPES"], _shipped["make_row"]
natural_temperature = _shipped["natural_temperature"]


def random_probs(rng, shape):
    weights = np.exp(rng.normal(0, rng.choice([0.1, 3]), shape))
    weights *= rng.random(shape) < rng.choice([0.01, 0.5, 1])
    weights[..., rng.integers(shape[-1])] += 1
    return weights / weights.sum(axis=-1, keepdims=True)


def repeated(logits, rows):
    """One row of logits serves a whole batch, by a row stride of 0."""
    return np.broadcast_to(logits, (rows, logits.shape[-1]))
