"""C's operators for shards, on a job."""

from collections.abc import Sequence

import numpy as np

from .._core.arrays import Layout, borrow, dense_copy
from .._core.descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from .._core.errors import check
from .._core.native import CData, ffi, lib
from .._core.runtime import Handle
from .._core.types import NumPyArray
from .._core.workspace import workspace
from .jobs import Job, Outputs

UNDECIDED = lib.INFINIOP_TOKEN_UNDECIDED
# In the order of C's arguments.
MERGED = "tokens", "logprobs", "top_tokens", "top_logprobs", "status", "state"

_ADVICE = ffi.typeof("infiniopShardAdvice_t *")


def advise(structs: CData, vocabulary: int, top_count: int = 0, given_count: int = 0) -> CData:
    advice = ffi.new(_ADVICE)
    check(
        lib.infiniopAdviseShards(advice, structs, len(structs), vocabulary, top_count, given_count)
    )
    return advice


def write_records(job: Job, start: int, vocabulary: int, record_bytes: int) -> NumPyArray:
    records = np.empty((job.rows, record_bytes), np.uint8)
    arrays = records, job.logits, job.given
    create, run = lib.infiniopCreateSampleShardDescriptor, lib.infiniopSampleShard
    _call(job, create, run, arrays, start, vocabulary)
    return records


def merge_records(job: Job, records: NumPyArray, vocabulary: int) -> Outputs:
    """`records` is [ranks, rows, bytes]. Even a score has `tokens`, to mark the undecided rows."""
    forms = {"tokens": ((job.rows,), np.int64), **job.forms(job.rows, vocabulary)}
    outputs = {name: np.empty(*form) for name, form in forms.items() if form}
    arrays = *map(outputs.get, MERGED), records, job.given
    _call(job, lib.infiniopCreateMergeShardsDescriptor, lib.infiniopMergeShards, arrays, vocabulary)
    return outputs


def _call(
    job: Job, create: CData, run: CData, arrays: Sequence[NumPyArray | None], *parameters: int
) -> None:
    owners, pointers, layouts = zip(*(_lend(job.name, array) for array in arrays), strict=True)
    descriptor = _descriptor(job.handle, job.name, create, layouts, parameters)
    size, structs = descriptor._workspace_size, job.structs
    check(
        run(descriptor._pointer, workspace(size), size, *pointers, structs, len(structs), ffi.NULL)
    )
    del owners  # which had to outlive the run


def _lend(name: str, array: NumPyArray | None) -> tuple[object, CData, Layout | None]:
    if array is None:
        return None, ffi.NULL, None
    borrowed = borrow(name, array, "read rows")
    return dense_copy(name, array) if borrowed[1] is None else borrowed


def _descriptor(
    handle: Handle,
    name: str,
    create: CData,
    layouts: tuple[Layout | None, ...],
    parameters: tuple[int, ...],
) -> OperatorDescriptor:
    key = create, layouts, parameters
    descriptor: OperatorDescriptor | None = handle._cache.get(key)
    if descriptor is None:
        tensors: list[TensorDescriptor | None] = [
            layout and tensor_descriptor(name, layout) for layout in layouts
        ]
        descriptor = OperatorDescriptor(create, handle, *tensors, *parameters)
        handle._remember(key, descriptor, descriptor._pointer)
    return descriptor
