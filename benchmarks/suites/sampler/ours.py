"""Jobs that call our sampler, and the read."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import infiniop
from infiniop._core.errors import check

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


class Sampler:
    """A descriptor and its workspace, for `rows` one at a time or as a batch."""

    def __init__(
        self, rows: Rows, *, batch: bool = False, threads: int = 1, isa: str | None = None
    ) -> None:
        shape = rows.shape if batch else rows.shape[1:]
        self.descriptor = infiniop.RandomSampleDescriptor(
            infiniop.Handle(threads=threads, isa=isa),
            infiniop.TensorDescriptor(shape[:-1], np.int64),
            infiniop.TensorDescriptor(shape, rows.dtype),
        )
        self._rows = rows
        self._workspace = native.aligned(np.zeros(self.descriptor.workspace_size, np.uint8))

    def row_job(self, setting: Setting, draws: ArrayLike = DRAWS) -> Job:
        rows, values = self._rows, np.array(draws, np.float32, ndmin=1)
        arguments = native.pointer(rows), len(rows), rows[0].nbytes
        spread = native.pointer(values), len(values)
        parameters = setting.topp, setting.topk, setting.temperature
        calls = len(rows) * len(values)
        return self._job(_loops().sample_rows, calls, *arguments, *spread, *parameters)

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
        return self._job(_loops().sample_batch, 1, *map(native.pointer, arrays), count)

    def _job(self, loop: Any, calls: int, *arguments: object) -> Job:
        workspace = native.pointer(self._workspace), len(self._workspace)
        return Job(
            lambda passes: check(loop(self.descriptor._pointer, *workspace, *arguments, passes)),
            calls,
        )
