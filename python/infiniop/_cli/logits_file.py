"""The command's rows: a user's logits or probabilities, or the logits shipped in the package."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._core.types import NumPyArray
from . import array_file


class Logits(NamedTuple):
    source: str
    rows: NumPyArray  # [B, V]
    leading_axes: tuple[int, ...] = ()  # those of a user's array, which B runs through
    prompts: list[str] | None = None
    vocabulary: list[str] | None = None


def shipped() -> Logits:
    with np.load(Path(__file__).parents[1] / "data" / "demo.npz") as archive:
        text = json.loads(archive["text"].tobytes())
        return Logits(text["model"], archive["logits"], (), text["prompts"], text["vocabulary"])


def load(path: str, name: str | None) -> Logits:
    array = array_file.read(path, name, "--array", ("float16", "bfloat16", "float32", "float64"))
    return Logits(path, array.reshape(-1, array.shape[-1]), array.shape[:-1])


def load_mask(path: str, name: str | None, logits: Logits) -> NumPyArray:
    mask = array_file.read(path, name, "--mask-array", ("int32", "uint32", "bool"))
    if mask.ndim > 2 and mask.shape[:-1] == logits.leading_axes:
        return mask.reshape(-1, mask.shape[-1])
    return mask


def log_of_probs(probs: Logits, vocab_size: int | None) -> NumPyArray:
    """In float64, where close probabilities stay apart. A zero becomes -inf, which forbids."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs: NumPyArray = np.log(probs.rows.astype(np.float64))
    valid = logs[:, :vocab_size] < np.inf  # The log of a negative number is NaN.
    if not valid.all():
        row, token = np.unravel_index(valid.argmin(), valid.shape)
        raise array_file.BadFile(
            f"{probs.source} has {probs.rows[row, token]!s} for token {token} in row {row}, "
            "but --probs expects finite values of 0 or more"
        )
    return logs


def rows_like_probs(rows: NumPyArray) -> NumPyArray:
    """The indices of the rows that are non-negative and sum to 1, but for rounding."""
    # The dtype rounds each value. Each term also adds up to 2^-24, by float16's underflow or by a
    # softmax that sums in float32; past 2^18 terms that bound is too wide to mean anything.
    tolerance = float(np.spacing(rows.dtype.type(1))) + min(rows.shape[1], 2**18) * 2**-24
    with np.errstate(invalid="ignore", over="ignore"):
        sum_to_one = abs(rows.sum(axis=1, dtype=np.float64) - 1) <= tolerance
        return np.flatnonzero(sum_to_one & (rows >= 0).all(axis=1))
