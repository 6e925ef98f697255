"""RandomSample: InfiniCore's sampler, which has four parameters and also runs on other devices."""

from __future__ import annotations

from operator import index

import numpy as np

from .._core.arrays import Borrowed, Layout, borrow, describe, is_tensor
from .._core.descriptors import (
    OperatorDescriptor,
    TensorDescriptor,
    tensor_descriptor,
    writable_bytes,
)
from .._core.errors import check, wrong_type
from .._core.native import CData, ffi, lib
from .._core.runtime import Handle, handle_for
from .._core.scalars import Column
from .._core.types import Array, ArrayLike, NumPyArray, Tokens
from .._core.workspace import scratch, workspace
from .results import UNWRITTEN, failure

__all__ = ["RandomSampleDescriptor", "random_sample"]

_LOGITS = "random_sample: logits"
_random_val = Column("random_sample: random_val", "float")
_topp = Column("random_sample: topp", "float")
_topk = Column("random_sample: topk", "int")
_temperature = Column("random_sample: temperature", "float")

_NULL = ffi.NULL
_run_row = lib.infiniopRandomSample
_run_batch = lib.infiniopRandomSampleBatch


class RandomSampleDescriptor(OperatorDescriptor):
    """``random_sample``, prepared for given layouts as in the C API. Threads may share it.

    ``logits`` is [V] with a scalar ``result``, or [B, V] with [B]. The result has any integer type
    that holds V - 1.
    """

    def __init__(self, handle: Handle, result: TensorDescriptor, logits: TensorDescriptor) -> None:
        for name, tensor in (("result", result), ("logits", logits)):
            if not isinstance(tensor, TensorDescriptor):
                raise wrong_type(f"random_sample: {name}", tensor, "a TensorDescriptor")
        self._result, self._logits = result, logits
        self._batched = len(logits.shape) > 1
        self._rows = logits.shape[0] if self._batched else 1
        self._device = None if handle.device == "cpu" else (handle.device, handle.device_id)
        self._one_cpu_row = not self._batched and self._device is None
        if self._batched:
            super().__init__(lib.infiniopCreateRandomSampleBatchDescriptor, handle, result, logits)
        else:
            super().__init__(lib.infiniopCreateRandomSampleDescriptor, handle, result, logits)

    def run(
        self,
        workspace: bytearray | memoryview | NumPyArray | None,
        result: Array,
        logits: ArrayLike,
        random_val: ArrayLike,
        topp: ArrayLike = 1.0,
        topk: ArrayLike = 0,
        temperature: ArrayLike = 1.0,
    ) -> None:
        """Writes the tokens to ``result``. Both arrays have the layouts of their descriptors.

        ``workspace`` has ``workspace_size`` bytes or more. All three buffers are host memory; for
        another device they are copied there and back.
        """
        memory, size = writable_bytes("random_sample: workspace", workspace)
        _result, out = self._result._data("random_sample: result", result, written=True)
        _logits, data = self._logits._data(_LOGITS, logits)
        check(self._call(memory, size, out, data, random_val, topp, topk, temperature))

    def _call(self, memory: CData, size: int, out: CData, data: CData, *settings: object) -> CData:
        if self._device is None:
            return self._launch(memory, size, out, data, settings)
        from .._core.staging import staged  # on demand: the CPU never needs it

        tensors = [(self._result, out)], [(self._logits, data)]
        with staged(*self._device, self._workspace_size, *tensors) as (memory, out, data):
            return self._launch(memory, size, out, data, settings)

    def _launch(
        self, memory: CData, size: int, out: CData, data: CData, settings: tuple[object, ...]
    ) -> CData:
        rows = self._rows
        u, p = _random_val(settings[0], rows), _topp(settings[1], rows)
        k, t = _topk(settings[2], rows), _temperature(settings[3], rows)
        if self._batched:
            return _run_batch(self._pointer, memory, size, out, data, u, p, k, t, rows, _NULL)
        return _run_row(self._pointer, memory, size, out, data, u[0], p[0], k[0], t[0], _NULL)


def random_sample(
    logits: ArrayLike,
    random_val: ArrayLike,
    topp: ArrayLike = 1.0,
    topk: ArrayLike = 0,
    temperature: ArrayLike = 1.0,
    *,
    device: str = "cpu",
    handle: Handle | None = None,
) -> Tokens:
    """Draws a token from logits [V], as an int, or one from each row of [B, V], as int64s.

    Of the ``topk`` best tokens (all, if it is 0), the fewest are kept that hold ``topp`` of the
    whole row's probability at this temperature. ``random_val`` chooses among those: give a new
    uniform number in [0, 1] for each token. In a batch each setting is one value or one a row.

    The logits are host memory; for device="bang" each call copies them there.

    A row with a NaN, or with nothing but -inf, raises an Error whose ``tokens`` holds the result.
    """
    handle = handle_for(device, handle)
    _owner, data, layout = borrow(_LOGITS, logits)
    descriptor = handle._cache.get((RandomSampleDescriptor, layout))
    if descriptor is None:
        is_list = isinstance(logits, list | tuple | range) and _owner.dtype.kind in "if"
        if is_list and handle.device != "cpu":
            logits = _owner.astype(np.float32)  # they would be float64, which only the CPU has
        _owner, data, layout = borrow_logits(_LOGITS, logits)
        key = RandomSampleDescriptor, layout
        descriptor = handle._cache.get(key) or handle._remember(key, _prepare(handle, layout))
    size = descriptor._workspace_size

    # The fast path is for what a decoding loop asks: one row, with plain numbers as settings.
    if descriptor._one_cpu_row:
        token = scratch.token
        try:
            status = _run_row(
                descriptor._pointer, workspace(size), size, token, data,
                random_val, topp, index(topk), temperature, _NULL,  # type: ignore[arg-type]
            )  # fmt: skip
            if not status:
                return token[0]  # type: ignore[no-any-return]
        except (TypeError, OverflowError):
            pass

    tokens = np.empty(descriptor._rows, np.int64)
    tokens.fill(UNWRITTEN)
    out = ffi.from_buffer(tokens)
    status = descriptor._call(workspace(size), size, out, data, random_val, topp, topk, temperature)
    if status:
        raise failure(status, tokens if descriptor._batched else tokens.reshape(()))
    return tokens if descriptor._batched else int(tokens[0])


def borrow_logits(name: str, logits: object) -> Borrowed:
    """Logits as C takes them: floats, even if a list spells them as integers, and in dense rows."""
    array, _, layout = borrowed = borrow(name, logits)
    shape, dtype, strides = describe(name, layout)
    if isinstance(logits, list | tuple | range) and "int" in dtype:
        return borrow(name, array.astype(np.float64))
    if shape and shape[-1] > 1 and strides[-1] != 1:
        return borrow(name, array.contiguous() if is_tensor(array) else np.ascontiguousarray(array))
    return borrowed


def _prepare(handle: Handle, layout: Layout) -> RandomSampleDescriptor:
    logits = tensor_descriptor(_LOGITS, layout)
    return RandomSampleDescriptor(handle, TensorDescriptor(logits.shape[:-1], "int64"), logits)
