"""Jobs that call RandomSample and Sample, and the read."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import infiniop
from infiniop._core.descriptors import OperatorDescriptor
from infiniop._core.native import lib
from infiniop._sampling.params import Params

from ... import native
from ...timing import Job
from .cases import DRAWS, Rows, Setting


def _loops() -> Any:
    return native.load(Path(__file__).with_name("loops.cc"), *native.with_infiniop())


def read(rows: Rows) -> Job:
    read_rows, data = _loops().read_rows, native.pointer(rows)
    assert read_rows(data, *rows.shape, 1) == rows[-1].max()
    return Job(lambda passes: read_rows(data, *rows.shape, passes), len(rows))


def from_python(rows: Rows, setting: Setting) -> Job:
    """`infiniop.sample`, whose default order of filters is that of the peers."""
    k, p, t = setting.topk, setting.topp, setting.temperature
    calls = list(product(rows, DRAWS.tolist()))

    def run(passes: int) -> None:
        for row, u in calls * passes:
            infiniop.sample(row, temperature=t, top_k=k, top_p=p, uniform=u)

    return Job(run, len(calls))


class Sampler(native.Runner):
    """RandomSample, for `rows` one at a time or as a batch."""

    def __init__(
        self, rows: Rows, *, batch: bool = False, threads: int = 1, isa: str | None = None
    ) -> None:
        shape = rows.shape if batch else rows.shape[1:]
        descriptor = infiniop.RandomSampleDescriptor(
            infiniop.Handle(threads=threads, isa=isa),
            infiniop.TensorDescriptor(shape[:-1], np.int64),
            infiniop.TensorDescriptor(shape, rows.dtype),
        )
        super().__init__(descriptor)
        self._rows = rows

    def row_job(self, setting: Setting, draws: ArrayLike = DRAWS) -> Job:
        rows, values = self._rows, np.array(draws, np.float32, ndmin=1)
        arguments = rows, len(rows), rows[0].nbytes, values, len(values)
        parameters = setting.topp, setting.topk, setting.temperature
        calls = len(rows) * len(values)
        return self.job(_loops().sample_rows, *arguments, *parameters, calls=calls)

    def batch_job(self, setting: Setting) -> Job:
        count = len(self._rows)
        arrays = (
            np.empty(count, np.int64),
            self._rows,
            np.resize(DRAWS, count),
            np.full(count, setting.topp, np.float32),
            np.full(count, setting.topk, np.int32),
            np.full(count, setting.temperature, np.float32),
        )
        return self.job(_loops().sample_batch, *arrays, count)


def sample_row(row: Rows, setting: Setting | dict[str, Any]) -> Job:
    """The time of one call of Sample, on average over the draws."""
    rows = np.broadcast_to(row, (len(DRAWS), len(row)))
    arguments = setting if isinstance(setting, dict) else setting.arguments(row)
    return _sample(rows, [arguments] * len(rows), 1, 1)._replace(calls=len(rows))


def sample_rows(rows: Rows, settings: Sequence[Setting], *, batch: bool, threads: int = 1) -> Job:
    """The time of all the rows, in one call or in a call each."""
    arguments = [setting.arguments(row) for setting, row in zip(settings, rows, strict=True)]
    return _sample(rows, arguments, len(rows) if batch else 1, threads)


def _sample(rows: Rows, arguments: Sequence[dict[str, Any]], batch: int, threads: int) -> Job:
    columns = {key: [row.get(key) for row in arguments] for key in set().union(*arguments)}
    uniforms = np.resize(DRAWS, len(rows))
    requests = Params("sample", {**columns, "uniform": uniforms}, (len(rows),), False)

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
    # The structs point into arrays that `requests` owns, so their pointer keeps it alive.
    structs = native.ffi.gc(native.ffi.cast("void *", requests.structs), lambda _: requests)
    calls = rows, batch * rows.strides[0], structs, batch, len(rows) // batch
    return native.Runner(descriptor).job(_loops().sample_calls, *outputs, *calls)
