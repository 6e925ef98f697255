"""Where the command gets its logits: a user's .npy file, or the rows shipped in the package."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._core.types import NumPyArray


class BadFile(Exception):
    """The message names the file and says what is wrong with it."""


class Logits(NamedTuple):
    source: str
    rows: NumPyArray  # [B, V]
    prompts: list[str] | None = None
    vocabulary: list[str] | None = None


def shipped() -> Logits:
    with np.load(Path(__file__).parents[1] / "data" / "demo.npz") as archive:
        text = json.loads(archive["text"].tobytes())
        return Logits(text["model"], archive["logits"], text["prompts"], text["vocabulary"])


def load(path: str) -> Logits:
    array = read_npy(path)
    if array.dtype == "V2":  # The format has no name for bfloat16: numpy.save writes raw pairs.
        import ml_dtypes

        array = array.view(ml_dtypes.bfloat16)
    elif array.dtype.name not in ("float16", "float32", "float64"):
        raise BadFile(f"{path} holds {array.dtype}, expected float16, bfloat16, float32 or float64")
    if array.ndim not in (1, 2) or array.size == 0:
        raise BadFile(f"{path} has shape {list(array.shape)}, expected [V] or [B, V], not empty")
    return Logits(path, np.atleast_2d(array))


def read_npy(path: str) -> NumPyArray:
    # Not numpy.load, which cannot read a pipe and takes any unknown file for a pickle.
    try:
        with open(path, "rb") as file:
            magic = file.read(len(np.lib.format.MAGIC_PREFIX))
            if magic != np.lib.format.MAGIC_PREFIX:
                raise BadFile(f"{path} is {_kind(magic)}, expected an array written by numpy.save")
            contents = io.BytesIO(magic + file.read())
    except OSError as error:
        raise BadFile(f"cannot read {path}: {error.strerror}") from error
    try:
        array: NumPyArray = np.lib.format.read_array(contents, allow_pickle=False)
    except Exception as error:  # A damaged header raises anything from SyntaxError to MemoryError.
        if "allow_pickle" in str(error):
            raise BadFile(f"{path} holds pickled objects, expected numbers") from error
        raise BadFile(f"{path} is truncated or damaged ({error})") from error
    return array


def _kind(magic: bytes) -> str:
    if not magic:
        return "empty"
    if magic.startswith(b"PK"):
        return "a zip archive (.npz or .pt)"
    return "a pickle" if magic.startswith(b"\x80") else "not a .npy file"
