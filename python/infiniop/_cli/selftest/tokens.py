"""Compares a device's tokens with the CPU's, and both with the sampling rule in float64."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from ... import Error, Handle, random_sample
from ..._core.dtypes import numpy_dtype
from ..._core.types import NumPyArray
from .rows import SHAPES, make_row, natural_temperature
from .verdict import Verdict

# Fewer logits than cores, a tail, and past each size at which the BANG kernel changes its method.
SIZES = (1, 3, 101, 4099, 32_773, 151_936, 163_845)
# How far u and p may seem to be off, as the manual promises.
_CPU_MARGIN, _DEVICE_MARGIN = 2e-6, 1e-5
_MOST_SHOWN = 5


class Draw(NamedTuple):
    u: float
    p: float
    k: int
    t: float


def coverage() -> str:
    return f"{len(SHAPES)} shapes of row and {len(SIZES)} sizes up to {max(SIZES):,}"


def dtypes(handle: Handle) -> list[str]:
    return ["float16", "bfloat16", "float32"] + ["float64"] * (handle.device == "cpu")


def compare(handle: Handle, dtype: str) -> Verdict:
    """A token may differ from the CPU's only where u or p is within the margin of a boundary."""
    on_cpu = handle.device == "cpu"
    peer, margin = Handle(isa="portable"), _CPU_MARGIN if on_cpu else _DEVICE_MARGIN
    peer_name = "the portable kernels" if on_cpu else "the CPU"
    rng, total, same, wrong = np.random.default_rng(0), 0, 0, []
    for shape, size in itertools.product(SHAPES, SIZES):
        row = make_row(shape, size, numpy_dtype(dtype))
        draws, ranking = _draws(rng, natural_temperature(row)), _Ranking(row)
        batch = [np.broadcast_to(row, (len(draws), size)), *map(np.array, zip(*draws, strict=True))]
        try:
            found = np.asarray(random_sample(*batch, handle=handle))
        except Error as error:
            return Verdict(False, f"{shape} row of {size:,}: {error}")
        peers = np.asarray(random_sample(*batch, handle=peer))
        total, same = total + len(draws), same + int(np.count_nonzero(found == peers))
        for draw, token, other in zip(draws, found, peers, strict=True):
            if not np.isin([token, other], ranking.acceptable(draw, margin)).all():
                wrong.append(
                    f"{shape} row of {size:,}, {draw}: {token}, and {other} on {peer_name}"
                )
    summary = f"{same:,} of {total:,} as on {peer_name}"
    if wrong:
        return Verdict(False, "\n".join([f"{summary}; {len(wrong):,} wrong", *wrong[:_MOST_SHOWN]]))
    return Verdict(True, f"{summary}, and all within {margin:.0e} of the rule")


def failed_rows(handle: Handle) -> Verdict:
    """A row with a NaN or with nothing but -inf gets -1, and spares the others."""
    logits = np.array([[0, np.nan, 1], [0, 2, 1], [-np.inf] * 3, [1, 0, -np.nan]])
    for dtype in dtypes(handle):
        try:
            found = random_sample(logits.astype(numpy_dtype(dtype)), 0.5, handle=handle)
        except Error as error:
            if error.tokens is None:
                raise
            found = error.tokens
        if not np.array_equal(found, [-1, 1, -1, -1]):
            return Verdict(False, f"{dtype} gave {found}, expected [-1 1 -1 -1]")
    return Verdict(True)


def _draws(rng: np.random.Generator, temperature: float) -> list[Draw]:
    """One for each way through a kernel, as the floats that C receives."""
    settings = [
        (1, 1, 1),
        (1, 0, temperature),
        (0.9, 50, 0.8),
        (0.95, 0, 1),
        (0.99, 2000, temperature),
    ]
    return [
        Draw(float(rng.random(dtype=np.float32)), float(np.float32(p)), k, float(np.float32(t)))
        for p, k, t in settings
    ]


class _Ranking:
    """The rule of docs/reference/sampling.md, by sorting."""

    def __init__(self, row: NumPyArray) -> None:
        logits = row.astype(np.float64)
        self._tokens = np.argsort(-logits, kind="stable")
        self._logits = logits[self._tokens]

    def acceptable(self, draw: Draw, margin: float) -> NumPyArray:
        """The tokens for any u and p within the margin. The drawn rank rises with both."""
        top = self._logits[0]
        with np.errstate(all="ignore"):
            weights = np.where(self._logits == top, 1, np.exp((self._logits - top) / draw.t))
        mass = weights[weights > 0].cumsum()

        def rank(slack: float) -> int:
            kept = mass[: draw.k or None]
            if draw.p < 1:
                kept = kept[: mass.searchsorted((draw.p + slack) * mass[-1]) + 1]
            return int(kept[:-1].searchsorted((draw.u + slack) * kept[-1], "right"))

        return self._tokens[rank(-margin) : rank(margin) + 1]
