"""Token ids and masks, in whatever form users have them, as C's arrays of int32."""

from array import array
from collections.abc import Set
from typing import Any

import numpy as np

from .._core.arrays import Borrowed, borrow, to_numpy
from .._core.errors import BadTypeError, BadValueError, Error, Status, refusal, wrong_type
from .._core.limits import SEQUENCES, outline, require_length
from .._core.native import lib
from .._core.scalars import integer
from .._core.types import NDArray, NumPyArray
from .columns import BYTES, Batch, has_axes, length_of, split_rows

MOST_TOKENS = lib.INFINIOP_MAX_REQUEST_LENGTH


def token_ids(name: str, value: object) -> "array[int]":
    """A copy of some ids. The original could not grow while C, or a traceback, held its buffer."""
    require_length(name, length_of(name, value), MOST_TOKENS, Status.BAD_PARAM)
    if isinstance(value, (*SEQUENCES, array)):
        try:
            return array("i", value)
        except (OverflowError, RuntimeError, TypeError):
            return array("i", [integer(f"{name}: a token id", token) for token in value])
    ids = to_numpy(name, value)
    if ids.dtype.kind not in ("iu" if ids.size else "iuf"):  # np.array([]) holds floats
        raise wrong_type(name, value, "a list of token ids")
    narrowed = _int32s(name, ids)
    if ids.dtype != np.int32 and (narrowed != ids).any():
        return token_ids(name, ids.tolist())  # which names the id
    return array("i", narrowed.tobytes())


def borrow_ids(name: str, ids: object) -> Borrowed:
    """A tensor of ids, which a list may spell."""
    if isinstance(ids, SEQUENCES):
        require_length(name, max(outline(ids)), MOST_TOKENS, Status.BAD_TENSOR_SHAPE)
        listed = to_numpy(name, ids)
        ids = listed if listed.size else listed.astype(np.int64)  # np.array([]) holds floats
    return borrow(name, ids)


def token_set(name: str, value: object) -> "array[int]":
    """Ids whose order does not matter, or a single one."""
    if isinstance(value, Set):
        return token_ids(name, list(value))
    return token_ids(name, value if has_axes(value, 0) else [value])


def token_sequences(name: str, value: Any) -> "array[int]":
    """Ids, or sequences of them, with -1 after each."""
    if isinstance(value, Set):
        value = list(value)
    if not has_axes(value, 0):
        raise wrong_type(name, value, "a list of token ids, or of sequences of them")
    require_length(name, length_of(name, value), MOST_TOKENS // 2, Status.BAD_PARAM)
    joined = array("i")
    for entry in value if isinstance(value, (*SEQUENCES, array)) else to_numpy(name, value):
        if isinstance(entry, (str, *BYTES)):
            raise wrong_type(f"{name}: an entry", entry, "token ids, from the model's tokenizer")
        joined += token_ids(name, entry if has_axes(entry, 0) else [entry])
        joined.append(-1)
    if joined.count(-1) > length_of(name, value):
        raise refusal(Status.BAD_PARAM, f"{name} holds -1, expected token ids of 0 or more")
    return joined


def mask_words(name: str, value: object) -> NDArray[np.int32]:
    """A bitmask, from its words or its bytes, or from a bool for each token."""
    limit = lib.INFINIOP_MAX_VOCABULARY
    require_length(name, length_of(name, value), limit, Status.BAD_TENSOR_SHAPE)
    if isinstance(value, BYTES):
        return _words_of(bytes(value))
    words = to_numpy(name, value)
    if words.dtype.kind == "b" and words.ndim == 1:
        return _words_of(np.packbits(words, bitorder="little").tobytes())
    if isinstance(value, list | tuple) and words.dtype.kind in "iu":
        if words.size and not -(2**31) <= words.min() <= words.max() < 2**32:
            raise refusal(Status.BAD_PARAM, f"{name} holds a word of more than 32 bits")
        words = words.astype(np.int32)
    if words.dtype.kind != "b" and (words.dtype.kind not in "iu" or words.itemsize != 4):
        message = f"{name} has dtype {words.dtype}, expected bool, or int32 words of 32 bits each"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    return _int32s(name, words)


def masks_of(
    name: str, masks: object, batch: Batch, errors: list[Error | None]
) -> list[NDArray[np.int32] | None] | None:
    """Each row's words, from one mask or a column of them. A row's refusal goes to `errors`."""
    if masks is None:
        return None
    count = len(errors)
    if type(masks) is np.ndarray and masks.dtype == np.int32 and masks.ndim == 2:
        as_it_is = masks.flags.c_contiguous and masks.flags.aligned
        if as_it_is and len(masks) >= count:
            return list(masks[:count])
    if (column := split_rows(name, masks, batch, "mask")) is None:
        return [mask_words(name, masks)] * count
    words: list[NDArray[np.int32] | None] = [None] * count
    for row, mask in enumerate(column):
        try:
            words[row] = None if mask is None else mask_words(f"{name} in row {row}", mask)
        except (BadTypeError, BadValueError) as error:
            errors[row] = errors[row] or error
    return words


def _words_of(bits: bytes) -> NDArray[np.int32]:
    return np.frombuffer(bits + bytes(-len(bits) % 4), np.int32)


def _int32s(name: str, values: NumPyArray) -> NDArray[np.int32]:
    if values.ndim != 1:
        message = f"{name} has shape {list(values.shape)}, expected one axis for each row"
        raise refusal(Status.BAD_TENSOR_SHAPE, message)
    dense = np.ascontiguousarray(values, np.int32)
    return dense if dense.flags.aligned else dense.copy()
