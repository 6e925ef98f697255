"""C's requests, and the call that draws for any number of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.arrays import borrow_tensor, dense_copy, is_tensor
from .._core.descriptors import OperatorDescriptor, named_tensor
from .._core.dtypes import dtype_name
from .._core.errors import Status, last_error, refusal
from .._core.native import CData, ffi, lib
from .._core.runtime import Handle, default_handles, handle_for
from .._core.types import NDArray, NumPyArray
from .._core.workspace import workspace
from .outputs import Wanted, new_outputs
from .params import INT32S, PARAMS, STRUCTS
from .random_sample import borrow_logits, recall_logits
from .results import failure, spare_tokens

REQUESTS = ffi.typeof("infiniopRequest_t[]")
_OPTIONS = ffi.typeof("infiniopSampleBatchOptions_t *")
_OPTIONS_SIZE = ffi.sizeof(_OPTIONS.item)
_MASKS, _LENGTHS = ffi.typeof("int32_t *[]"), ffi.typeof("size_t[]")
_INT32 = np.dtype(np.int32)

_NULL = ffi.NULL
_ndarray = np.ndarray
_new = ffi.new
_from_buffer = ffi.from_buffer
_run = lib.infiniopSampleBatch


class Requests:
    """Owns the requests that `pointers` lists. Each method is atomic."""

    def __init__(self, pointers: CData) -> None:
        self.pointers = pointers
        self._owners = [ffi.gc(pointer, lib.infiniopDestroyRequest) for pointer in pointers]

    @classmethod
    def create(cls, structs: Sequence[CData]) -> Requests:
        pointers = _new(REQUESTS, len(structs))
        try:
            for row, params in enumerate(structs):
                if status := lib.infiniopCreateRequest(pointers + row, ffi.addressof(params)):
                    name = f"Sampler: row {row}" if len(structs) > 1 else "Sampler"
                    message = last_error(status).message.replace("request", name, 1)
                    raise refusal(Status(status), message)
        finally:
            requests = cls(pointers)
        return requests

    def __len__(self) -> int:
        return len(self.pointers)

    def copy(self) -> Requests:
        copies = _new(REQUESTS, len(self))
        _check(lib.infiniopCopyRequests(copies, self.pointers, len(self)))
        return Requests(copies)

    def repeated(self, count: int) -> Requests:
        """`count` copies of its one request."""
        original, copies = self.copy(), _new(REQUESTS, count)
        try:
            for row in range(count):
                _check(lib.infiniopCopyRequests(copies + row, original.pointers, 1))
        finally:
            requests = Requests(copies)
        return requests

    def accept(self, tokens: object) -> None:
        _check(lib.infiniopAcceptRequests(self.pointers, len(self), _from_buffer(INT32S, tokens)))

    def extend(self, tokens: NDArray[np.int32]) -> None:
        """`tokens` is dense, with a row for each request."""
        ids = _from_buffer(INT32S, tokens)
        _check(lib.infiniopExtendRequests(self.pointers, len(self), ids, tokens.shape[1]))

    def skip_step(self, rows: Sequence[int]) -> None:
        chosen = [self.pointers[row] for row in rows]
        _check(lib.infiniopAcceptRequests(chosen, len(chosen), [-1] * len(chosen)))

    def params(self) -> CData:
        """A struct for each request. Its arrays are sure to last only on a private copy."""
        structs = _new(STRUCTS, len(self))
        for row, pointer in enumerate(self.pointers):
            _check(lib.infiniopGetRequestParams(pointer, structs + row, ffi.sizeof(PARAMS.item)))
        return structs

    def tokens(self, member: str) -> list[list[int]]:
        """Each request's "prompt" or "history"."""
        private = self.copy()
        arrays = [(getattr(p, member), getattr(p, f"{member}_length")) for p in private.params()]
        return [ffi.unpack(tokens, length) if length else [] for tokens, length in arrays]


def state_of(params: CData) -> float | None:
    return float(params.state) if params.state == params.state else None


def _check(status: int) -> None:
    if status:
        raise refusal(Status(status), last_error(status).message.replace("request", "Sampler", 1))


def draw_one(request: CData, logits: object, mask: Any, handle: Handle | None) -> int:
    """The fast path: only the token, from one row. `request` is an array of one.

    It returns -1, and the request is as it was, if C refuses, if the logits or the mask need
    converting, or if `Logits` has not yet made a descriptor for such a row.
    """
    try:
        cache = (default_handles["cpu"] if handle is None else handle)._cache
        _owner, data, (dtype, (length,), _) = recall_logits("Sampler: logits", logits)
        descriptor = cache[Logits, dtype, length]
        if data is None:
            return -1
        options = _NULL
        if mask is not None:
            if type(mask) is _ndarray and mask.dtype is _INT32:
                words, shape = _from_buffer(INT32S, mask), mask.shape
            elif type(mask) is bytes and not len(mask) % 4:
                words, shape = _from_buffer(INT32S, mask), (len(mask) // 4,)
            elif is_tensor(mask) and str(mask.dtype) == "torch.int32":
                _mask, address, (_, shape, _) = borrow_tensor("Sampler: mask", mask, "read rows")
                words = ffi.cast("int32_t *", address)
            else:
                return -1
            if len(shape) != 1 and (len(shape) != 2 or not shape[0]):
                return -1
            masks, lengths = _new(_MASKS, [words]), _new(_LENGTHS, [shape[-1]])
            options = _new(_OPTIONS, [_OPTIONS_SIZE, masks, lengths])
        try:
            place = spare_tokens.pop()
        except IndexError:
            place = _new("int64_t *")
        size = descriptor._workspace_size
        refused = _run(
            descriptor._pointer, workspace(size), size, place, data, 0, request, 1, options, _NULL
        )
    except (AttributeError, KeyError, MemoryError, TypeError, ValueError):
        return -1
    token: int = place[0]
    spare_tokens.append(place)
    return -1 if refused else token


class Logits:
    """One row or a batch of them, with a descriptor that serves any number of such rows."""

    def __init__(self, caller: str, logits: object, handle: Handle | None) -> None:
        name, handle = f"{caller}: logits", handle_for("cpu", handle)
        self._owner, self._data, (dtype, shape, strides) = borrow_logits(name, logits)
        if len(shape) not in (1, 2):
            message = f"{name} has shape {list(shape)}, expected 1 to 2 axes"
            raise refusal(Status.BAD_TENSOR_SHAPE, message)
        self.batch, self._length, self._name = tuple(shape[:-1]), shape[-1], name
        self._stride = strides[0] // (dtype.itemsize if isinstance(dtype, np.dtype) else 1)
        key = Logits, dtype, self._length
        if (descriptor := handle._cache.get(key)) is None:
            row = named_tensor(name, [self._length], dtype_name(name, dtype))
            descriptor = OperatorDescriptor(lib.infiniopCreateSampleBatchDescriptor, handle, row)
            handle._remember(key, descriptor, descriptor._pointer)
        self._descriptor: OperatorDescriptor = descriptor

    def draw(
        self,
        requests: CData,
        wanted: Wanted,
        masks: Sequence[NDArray[np.int32] | None] | None = None,
        overrides: CData = _NULL,
    ) -> dict[str, NumPyArray]:
        """Takes a step of each request, and returns the outputs by their names."""
        if self._data is None:
            self._owner, self._data, _ = dense_copy(self._name, self._owner)
        outputs = new_outputs(wanted.forms(self.batch, self._length))
        pointers = {name: _pointer_to(output) for name, output in outputs.items()}
        tokens = pointers.pop("tokens")
        if masks is not None:
            words = [_NULL if mask is None else _from_buffer(INT32S, mask) for mask in masks]
            pointers["masks"] = _new(_MASKS, words)
            pointers["mask_words"] = _new(_LENGTHS, [0 if m is None else len(m) for m in masks])
        counts = {"size": _OPTIONS_SIZE, "top_count": min(wanted.top_count, self._length)}
        options = _new(_OPTIONS, pointers | counts | {"overrides": overrides})

        size = self._descriptor._workspace_size
        refused = _run(
            self._descriptor._pointer, workspace(size), size, tokens, self._data, self._stride,
            requests, len(requests), options, _NULL,
        )  # fmt: skip
        if refused:
            raise failure(refused, outputs["tokens"])
        return outputs


_ARRAYS = {"f": ffi.typeof("float[]"), "i": INT32S, "l": ffi.typeof("int64_t[]")}


def _pointer_to(output: NumPyArray) -> CData:
    return _from_buffer(_ARRAYS[output.dtype.char], output)
