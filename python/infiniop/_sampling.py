"""RandomSample."""

from operator import index
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Borrowed, borrow, dense_copy, describe
from ._descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor, writable_bytes
from ._errors import check, last_error, wrong_type
from ._native import CData, ffi, lib
from ._runtime import Handle, handle_for
from ._scalars import counts_per_row, floats_per_row
from ._workspace import workspace

_LOGITS = "random_sample: logits"
_UNWRITTEN = -2  # neither a token nor a failed row's -1

_NULL = ffi.NULL
_TOKEN = ffi.typeof("int64_t *")
_new = ffi.new
_run_row = lib.infiniopRandomSample


class RandomSampleDescriptor(OperatorDescriptor):
    """RandomSample for logits [V] and a scalar result, or its batch form for [B, V] and [B]."""

    def __init__(self, handle: Handle, result: TensorDescriptor, logits: TensorDescriptor) -> None:
        for name, tensor in (("result", result), ("logits", logits)):
            if not isinstance(tensor, TensorDescriptor):
                raise wrong_type(f"random_sample: {name}", tensor, "a TensorDescriptor")
        self._result, self._logits = result, logits
        self._batched = len(logits.shape) > 1
        if self._batched:
            super().__init__(lib.infiniopCreateRandomSampleBatchDescriptor, handle, result, logits)
        else:
            super().__init__(lib.infiniopCreateRandomSampleDescriptor, handle, result, logits)

    def run(
        self,
        workspace: Any,
        result: Any,
        logits: Any,
        random_val: ArrayLike,
        topp: ArrayLike = 1.0,
        topk: ArrayLike = 0,
        temperature: ArrayLike = 1.0,
    ) -> None:
        """Writes the tokens to `result`. Both arrays have the layouts of their descriptors."""
        scratch, size = writable_bytes("random_sample: workspace", workspace)
        result, out = self._result._data("random_sample: result", result, written=True)
        logits, data = self._logits._data(_LOGITS, logits)
        check(self._call(scratch, size, out, data, random_val, topp, topk, temperature))

    def _call(self, scratch: CData, size: int, out: CData, data: CData, *settings: Any) -> int:
        rows = self._logits.shape[0] if self._batched else 1
        random_val, topp, topk, temperature = settings
        columns = [
            ffi.from_buffer(
                "float[]", floats_per_row("random_sample: random_val", random_val, rows)
            ),
            ffi.from_buffer("float[]", floats_per_row("random_sample: topp", topp, rows)),
            ffi.from_buffer("int[]", counts_per_row("random_sample: topk", topk, rows)),
            ffi.from_buffer(
                "float[]", floats_per_row("random_sample: temperature", temperature, rows)
            ),
        ]
        buffers = self._pointer, scratch, size, out, data
        if self._batched:
            return int(lib.infiniopRandomSampleBatch(*buffers, *columns, rows, _NULL))
        return int(_run_row(*buffers, *(column[0] for column in columns), _NULL))


def random_sample(
    logits: Any,
    random_val: ArrayLike,
    topp: ArrayLike = 1.0,
    topk: ArrayLike = 0,
    temperature: ArrayLike = 1.0,
    *,
    device: str = "cpu",
    handle: Handle | None = None,
) -> Any:
    """Draws a token from logits [V], as an int, or one from each row of [B, V], as int64s.

    Of the `topk` best tokens (all, if it is 0), the fewest are kept that hold `topp` of the row's
    probability at this temperature. `random_val`, a uniform number in [0, 1], chooses among those.
    For a batch each setting is one value or one for each row.

    A row with a NaN, or with nothing but -inf, raises an Error whose `tokens` holds the result.
    """
    handle = handle_for(device, handle)
    array, data, layout = borrow(_LOGITS, logits)
    descriptor = handle._cache.get((RandomSampleDescriptor, layout))
    if descriptor is None:
        array, data, layout = borrow_logits(_LOGITS, logits)
        key = RandomSampleDescriptor, layout
        descriptor = handle._cache.get(key) or handle._remember(key, _prepare(handle, layout))
    size = descriptor._workspace_size

    # One row with plain numbers is what a decoding loop calls, and every step here shows in it.
    if not descriptor._batched:
        token = _new(_TOKEN)
        try:
            status = _run_row(
                descriptor._pointer,
                workspace(size),
                size,
                token,
                data,
                random_val,
                topp,
                index(topk),  # type: ignore[arg-type]
                temperature,
                _NULL,
            )
            if not status:
                return token[0]
        except (TypeError, OverflowError):
            pass

    tokens: NDArray[np.int64] = np.full(array.shape[:-1], _UNWRITTEN, np.int64)
    out = ffi.from_buffer(tokens)
    status = descriptor._call(workspace(size), size, out, data, random_val, topp, topk, temperature)
    result = tokens if descriptor._batched else int(tokens)
    if status:
        error = last_error(status)
        error.tokens = None if (tokens == _UNWRITTEN).all() else result
        raise error
    return result


def borrow_logits(name: str, logits: Any) -> Borrowed:
    """Logits as C takes them: floats, even if a list spells them as integers, and in dense rows."""
    array, _, layout = borrowed = borrow(name, logits)
    shape, dtype, strides = describe(name, layout)
    if isinstance(logits, list | tuple | range) and "int" in dtype:
        return borrow(name, array.astype(np.float64))
    if shape and shape[-1] > 1 and strides[-1] != 1:
        return borrow(name, dense_copy(array))
    return borrowed


def _prepare(handle: Handle, layout: Any) -> RandomSampleDescriptor:
    logits = tensor_descriptor(_LOGITS, layout)
    return RandomSampleDescriptor(handle, TensorDescriptor(logits.shape[:-1], "int64"), logits)
