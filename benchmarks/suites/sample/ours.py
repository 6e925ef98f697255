"""Jobs that call Sample from C."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import infiniop
from infiniop._core.descriptors import OperatorDescriptor
from infiniop._core.errors import check
from infiniop._core.native import lib
from infiniop._sampling.params import Requests

from ... import native
from ...timing import Job
from ..sampler.cases import DRAWS, Rows
from .cases import Request


def row_job(row: Rows, request: Request) -> Job:
    """The time of one call, on average over the draws."""
    rows = np.broadcast_to(row, (len(DRAWS), len(row)))
    return _job(rows, [request.arguments(row)] * len(rows), 1, 1)._replace(calls=len(rows))


def rows_job(rows: Rows, requests: Sequence[Request], *, batch: bool, threads: int = 1) -> Job:
    """The time of all the rows, in one call or in a call each."""
    arguments = [request.arguments(row) for request, row in zip(requests, rows, strict=True)]
    return _job(rows, arguments, len(rows) if batch else 1, threads)


def _job(rows: Rows, arguments: Sequence[dict[str, Any]], batch: int, threads: int) -> Job:
    columns = {key: [row.get(key) for row in arguments] for key in set().union(*arguments)}
    uniforms = np.resize(DRAWS, len(rows))
    requests = Requests({**columns, "uniform": uniforms, "logprobs": None}, len(rows), False)

    outputs: list[Any] = [np.empty(batch, np.int64), None, None, None]
    if requests.top_count:
        top = batch, requests.top_count
        outputs[1:] = np.empty(batch, np.float32), np.empty(top, int), np.empty(top, np.float32)
    tensors = [
        None if array is None else infiniop.TensorDescriptor(array.shape, array.dtype)
        for array in (*outputs, None, None, rows[:batch])
    ]
    handle = infiniop.Handle(threads=threads)
    descriptor = OperatorDescriptor(lib.infiniopCreateSampleDescriptor, handle, *tensors)
    workspace = native.aligned(np.zeros(descriptor.workspace_size, np.uint8))

    loop = native.load(Path(__file__).with_name("loops.cc"), *native.with_infiniop()).sample_calls
    memory = (
        *(native.pointer(workspace), len(workspace)),
        *(native.ffi.NULL if array is None else native.pointer(array) for array in outputs),
        *(native.pointer(rows), batch * rows.strides[0]),
    )
    calls = len(rows) // batch
    return Job(
        lambda n: check(loop(descriptor._pointer, *memory, requests.structs, batch, calls, n))
    )
