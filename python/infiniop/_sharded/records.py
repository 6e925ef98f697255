"""C's operators for shards, on a job."""

from collections.abc import Sequence

import numpy as np

from .._core.arrays import first_element
from .._core.descriptors import OperatorDescriptor, tensor_descriptor
from .._core.errors import check
from .._core.native import CData, ffi, lib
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
    """The arrays are a job's or new, so C can use them where they lie."""
    layouts = [None if one is None else (one.dtype, one.shape, one.strides) for one in arrays]
    key = create, *layouts, *parameters
    if (descriptor := job.handle._cache.get(key)) is None:
        tensors = [layout and tensor_descriptor(job.name, layout) for layout in layouts]
        descriptor = OperatorDescriptor(create, job.handle, *tensors, *parameters)
        job.handle._remember(key, descriptor, descriptor._pointer)
    pointers = map(_pointer, arrays)
    size, structs = descriptor._workspace_size, job.structs
    check(
        run(descriptor._pointer, workspace(size), size, *pointers, structs, len(structs), ffi.NULL)
    )


def _pointer(array: NumPyArray | None) -> CData:
    if array is None:
        return ffi.NULL
    return ffi.from_buffer(array if array.flags.c_contiguous else first_element(array))
