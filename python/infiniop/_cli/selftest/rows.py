"""Seeded rows of logits, in the shapes that models make and in those that defeat shortcuts.

The tests use these too, some before the library is built, so this imports nothing of the package.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _scatter(
    rng: np.random.Generator, row: NDArray[Any], count: int, value: object
) -> NDArray[Any]:
    row[rng.choice(len(row), min(count, len(row)), replace=False)] = value
    return row


def _sparse(rng: np.random.Generator, n: int, count: int) -> NDArray[Any]:
    count = min(count, n)
    return _scatter(rng, np.full(n, -np.inf), count, rng.normal(0, 3, count))


def _clustered(rng: np.random.Generator, n: int, _: object) -> NDArray[Any]:
    row = rng.normal(0, 1, n)
    start = rng.integers(n)
    row[start : start + 200] += 10
    return row


# Each takes a generator, a length and the finfo of the type that the row will have.
SHAPES: dict[str, Callable[[np.random.Generator, int, Any], NDArray[Any]]] = {
    "normal": lambda rng, n, _: rng.normal(0, 3, n),
    "flat": lambda rng, n, _: rng.normal(0, 0.01, n),
    "equal": lambda rng, n, _: np.full(n, rng.normal(0, 3)),
    "tied": lambda rng, n, _: rng.normal(0, 3, n).round(),
    "few_valued": lambda rng, n, _: rng.choice([-2.0, 0.5, 1.0], n, p=[0.7, 0.29, 0.01]),
    "ascending": lambda rng, n, _: np.linspace(-10, 10, n),
    "descending": lambda rng, n, _: np.sort(rng.normal(0, 3, n))[::-1],
    # Vectors, blocks and strided samples all have a power of two as their period.
    "periodic": lambda rng, n, _: np.resize(rng.normal(0, 3, 2 ** rng.integers(2, 10)), n),
    "comb": lambda rng, n, _: rng.normal(0, 1, n) + 6 * (np.arange(n) % 64 == 0),
    "clustered": _clustered,
    "shifted": lambda rng, n, _: rng.normal(rng.choice([-320, 1000]), 3, n),
    "mostly_masked": lambda rng, n, _: _sparse(rng, n, n // 20 + 1),
    "nearly_all_masked": lambda rng, n, _: _sparse(rng, n, 5),
    "finitely_masked": lambda rng, n, info: np.maximum(_sparse(rng, n, 70), float(info.min)),
    "heavy_tailed": lambda rng, n, _: rng.standard_t(2, n).clip(-6e4, 6e4),
    # Half of the mass lies in weights that a careless F32 sum would drop.
    "spike": lambda rng, n, _: _scatter(rng, rng.normal(-np.log(n), 0.1, n), 1, 0),
    "huge_range": lambda rng, n, info: rng.uniform(-1, 1, n) * float(info.max),
    "every_exponent": lambda rng, n, info: np.ldexp(
        rng.uniform(-1, 1, n), rng.integers(info.minexp, info.maxexp, n)
    ),
    "subnormal": lambda rng, n, info: rng.integers(-99, 99, n) * float(info.smallest_subnormal),
    # In F64, these differ only in bits that F32 lacks.
    "neighbours": lambda rng, n, info: 1 + rng.integers(0, 99, n) * float(info.eps),
    "infinite": lambda rng, n, _: _scatter(rng, rng.normal(0, 3, n), n // 50 + 2, np.inf),
    "signed_zeros": lambda rng, n, _: rng.choice([-0.0, 0.0, -1.0], n),
}


def make_row(shape: str, length: int, dtype: Any = np.float32, seed: int = 0) -> NDArray[Any]:
    import ml_dtypes  # on demand: it would slow the start of every command

    rng = np.random.default_rng([seed, length])
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return SHAPES[shape](rng, length, info).astype(dtype)


def natural_temperature(row: NDArray[Any]) -> float:
    """A temperature at which the row's weights differ but do not vanish, if F32 has one."""
    finite = row.astype(np.float64)
    finite = finite[np.isfinite(finite)]
    spread = finite.max() / 8 - finite.min() / 8 if finite.size else 1.0
    return float(np.clip(spread, 1e-45, 3e38))
