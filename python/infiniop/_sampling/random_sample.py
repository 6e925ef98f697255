"""RandomSample: InfiniCore's sampler, which has four parameters and also runs on other devices."""

from __future__ import annotations

import functools
from operator import index

import numpy as np

from .._core.arrays import Borrowed, Layout, borrow, dense_copy, mark_written, to_numpy
from .._core.descriptors import (
    OperatorDescriptor,
    TensorDescriptor,
    tensor_descriptor,
    writable_bytes,
)
from .._core.errors import Status, check, wrong_type
from .._core.limits import SEQUENCES, out_of_memory, outline, reports_memory, require_length
from .._core.native import CData, ffi, lib
from .._core.rounding import TINY, narrowed_array
from .._core.runtime import Handle, default_handles, handle_for
from .._core.scalars import PLAIN, Column
from .._core.types import Array, ArrayLike, NumPyArray, Tokens
from .._core.workspace import workspace
from .results import UNWRITTEN, failure, spare_tokens

__all__ = ["RandomSampleDescriptor", "random_sample"]

_LOGITS = "random_sample: logits"
_random_val = Column("random_sample: random_val", "float")
_topp = Column("random_sample: topp", "float")
_topk = Column("random_sample: topk", "int")
_temperature = Column("random_sample: temperature", "float")

_NULL = ffi.NULL
_ndarray = np.ndarray
_from_buffer = ffi.from_buffer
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
        if self._batched:
            super().__init__(lib.infiniopCreateRandomSampleBatchDescriptor, handle, result, logits)
        else:
            super().__init__(lib.infiniopCreateRandomSampleDescriptor, handle, result, logits)

    @reports_memory("random_sample")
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
        _result, out = self._result._data("random_sample: result", result, "write")
        _logits, data = self._logits._data(_LOGITS, logits, "read")
        try:
            check(self._call(memory, size, out, data, random_val, topp, topk, temperature))
        finally:
            mark_written((result,))  # a call that fails on one row has written the others

    def _draw(self, data: CData, *settings: object) -> Tokens:
        """For a descriptor whose result is dense int64."""
        tokens, size = np.empty(self._rows, np.int64), self._workspace_size
        tokens.fill(UNWRITTEN)
        if status := self._call(workspace(size), size, _from_buffer(tokens), data, *settings):
            raise failure(status, tokens if self._batched else tokens.reshape(()))
        return tokens if self._batched else int(tokens[0])

    def _call(self, memory: CData, size: int, out: CData, data: CData, *settings: object) -> CData:
        if self._device is None:
            return self._launch(size, settings, memory, out, data)
        from .._core.staging import run_staged  # on demand: the CPU never needs it

        launch = functools.partial(self._launch, size, settings)
        tensors = [(self._result, out)], [(self._logits, data)]
        return run_staged(launch, self._device, self._workspace_size, *tensors)

    def _launch(
        self, size: int, settings: tuple[object, ...], memory: CData, out: CData, data: CData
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
    # The fast path is for logits that have a descriptor on the CPU, and quickest for what a
    # decoding loop asks. Whatever fails in it is left for the general path to meet and explain.
    try:
        cache = (default_handles[device] if handle is None else handle)._cache
        owner, data, layout = recall_logits(_LOGITS, logits)
        descriptor: RandomSampleDescriptor = cache[RandomSampleDescriptor, layout]
        if data is not None and descriptor._device is None and device == "cpu":
            if descriptor._batched or not (
                type(random_val) in PLAIN
                and type(topp) in PLAIN
                and type(topk) in PLAIN
                and type(temperature) in PLAIN
                and 1.0 + TINY == 1.0 - TINY  # the caller rounds to nearest
            ):
                return descriptor._draw(data, random_val, topp, topk, temperature)
            try:
                place = spare_tokens.pop()
            except IndexError:
                place = ffi.new("int64_t *")
            size = descriptor._workspace_size
            status = _run_row(
                descriptor._pointer, workspace(size), size, place, data,
                random_val, topp, index(topk), temperature, _NULL,  # type: ignore[arg-type]
            )  # fmt: skip
            token: int = place[0]
            spare_tokens.append(place)
            if not status:
                return token
    except (AttributeError, KeyError, MemoryError, OverflowError, TypeError, ValueError):
        pass

    try:
        handle = handle_for(device, handle)
        owner, data, layout = borrow_logits(_LOGITS, logits, handle._device)
        descriptor = handle._cache.get((RandomSampleDescriptor, layout)) or _prepare(handle, layout)
        if data is None:
            owner, data, _ = dense_copy(_LOGITS, owner)
        return descriptor._draw(data, random_val, topp, topk, temperature)
    except MemoryError as error:
        raise out_of_memory("random_sample", error) from None


def recall_logits(name: str, logits: object) -> Borrowed:
    """`borrow_logits` for a fast path, which goes on only if the layout has a descriptor already.

    An exact ndarray of such a layout deserves the same verdict as the first one did, unless it is
    misaligned, and then C refuses it.
    """
    if type(logits) is not _ndarray:
        return borrow_logits(name, logits)
    if logits.ndim == 1 or logits.flags.c_contiguous:  # cffi refuses a row with gaps
        return logits, _from_buffer(logits), (logits.dtype, logits.shape, logits.strides)
    return borrow(name, logits, "read rows")


def borrow_logits(name: str, logits: object, device: str = "cpu") -> Borrowed:
    """Logits as C takes them: floats, even if a list spells them as integers, and in dense rows."""
    if isinstance(logits, SEQUENCES):
        # Only a pass over a list would tell its dtype, without which C cannot judge its shape.
        row_length = outline(logits)[-1]
        limit = lib.INFINIOP_MAX_VOCABULARY
        require_length(f"{name}: a row", row_length, limit, Status.BAD_TENSOR_SHAPE)
        array = logits = to_numpy(name, logits)
        if device != "cpu" and array.dtype.kind in "iuf":
            logits = narrowed_array(array)  # only the CPU has float64
        elif array.dtype.kind in "iu":
            logits = array.astype(np.float64)
    return borrow(name, logits, "read rows")


def _prepare(handle: Handle, layout: Layout) -> RandomSampleDescriptor:
    logits = tensor_descriptor(_LOGITS, layout)
    result = TensorDescriptor(logits.shape[:-1], "int64")
    descriptor = RandomSampleDescriptor(handle, result, logits)
    return handle._remember((RandomSampleDescriptor, layout), descriptor, descriptor._pointer)
