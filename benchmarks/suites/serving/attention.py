"""Paged attention beside our dense kernel, and beside torch's."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import infiniop

from ... import native
from ...bench import Bench
from ...table import Row, at_least, at_most
from ...timing import Job, python_job, torch_job
from ..matmul.rounds import best_times

Array = NDArray[Any]

HEADS, KV_HEADS, WIDTH = 32, 8, 128
TYPES: dict[str, DTypeLike] = {"F16": np.float16, "BF16": ml_dtypes.bfloat16, "F32": np.float32}
THREADS = 1, 2
# A pass goes through this many bytes of caches, as a model's layers do, so none stays in the L3.
PASS_BYTES = 256 << 20


def values(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """A random pattern of a prime length, repeated, which is quicker to make than gigabytes."""
    pattern = np.random.default_rng(0).standard_normal(100_003, np.float32).astype(dtype)
    return native.aligned(np.resize(pattern, shape))


def as_tensor(array: Array) -> Any:
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def captured(calls: list[Callable[..., object]], threads: int) -> Job:
    handle = infiniop.Handle(threads=threads)
    with infiniop.capture() as graph:
        for call in calls:
            call(handle=handle)
    return Job(python_job(graph.run).run, len(calls))


class Batch:
    """The caches of some layers. Their memory serves both as pages and as dense caches."""

    def __init__(self, lengths: list[int], page: int, dtype: DTypeLike, queries: DTypeLike) -> None:
        self.lengths = np.array(lengths, np.int32)
        counts = -(-self.lengths // page)
        shape = 2, counts.sum(), KV_HEADS, page, WIDTH
        self.bytes = 2 * sum(lengths) * KV_HEADS * WIDTH * np.dtype(dtype).itemsize
        self.layers = values(-(-PASS_BYTES // self.bytes), *shape, dtype=dtype)
        self.tables = np.zeros((len(lengths), counts.max()), np.int32)
        used = np.arange(counts.max()) < counts[:, None]
        self.tables[used] = np.random.default_rng(0).permutation(counts.sum())
        self.q = values(len(lengths), HEADS, WIDTH, dtype=queries)
        self.out = np.zeros_like(self.q)

    def paged(self, threads: int) -> Job:
        attend = partial(infiniop.paged_attention, self.q, out=self.out)
        return captured(
            [partial(attend, k, v, self.tables, self.lengths) for k, v in self.layers], threads
        )

    def dense(self, threads: int) -> Job:
        """For equal lengths."""
        attend = partial(infiniop.flash_attention, self.q[:, :, None], out=self.out[:, :, None])
        caches = self.layers.reshape(len(self.layers), 2, len(self.q), KV_HEADS, -1, WIDTH)
        return captured([partial(attend, k, v) for k, v in caches], threads)

    def with_torch(self) -> dict[str, Callable[[], object]]:
        """One call for each sequence, on a dense cache of its own, so torch gathers nothing."""
        import torch

        q, sizes = as_tensor(self.q), (self.lengths * KV_HEADS * WIDTH).tolist()
        sequences = [
            (q[r], k.view(1, KV_HEADS, -1, WIDTH), v.view(1, KV_HEADS, -1, WIDTH))
            for layer in as_tensor(self.layers).flatten(2)
            for r, (k, v) in enumerate(layer[:, : sum(sizes)].split(sizes, 1))
        ]
        by_head = [(q.view(1, HEADS, 1, WIDTH), k, v) for q, k, v in sequences]
        # A group's heads can stand in for tokens, and then its keys are read once.
        by_group = [(q.view(1, KV_HEADS, -1, WIDTH), k, v) for q, k, v in sequences]
        attend = torch.nn.functional.scaled_dot_product_attention
        return {
            "heads": lambda: [attend(*call, enable_gqa=True) for call in by_head],
            "groups": lambda: [attend(*call) for call in by_group],
        }


def paged(bench: Bench) -> Iterator[Row]:
    """Microseconds to decode one token of each sequence, over an F16 cache. Lengths are equal."""
    for sequences, length, page in bench.each(product((1, 8, 32), (128, 1024, 8192), (16, 128))):
        batch = Batch([length] * sequences, page, np.float16, np.float32)
        forms = {"paged": batch.paged, "dense": batch.dense}
        jobs = {(name, n): make(n) for name, make in forms.items() for n in THREADS}
        times = best_times(jobs, 3 if bench.quick else 15)
        for n in THREADS:
            row = {"sequences": sequences, "length": length, "page": page, "threads": n}
            ratio = times["paged", n] / times["dense", n]
            figures = {name: times[name, n] for name in forms} | {"ratio": ratio}
            rate = {"GB/s": batch.bytes / times["paged", n] / 1e3}
            yield {**row, **figures, **at_most(ratio, 1.1), **rate}


def ragged(bench: Bench) -> Iterator[Row]:
    """Microseconds to decode one token of each sequence, in pages of 16. The lengths are evenly
    spaced in their logarithm, from 128 to the longest."""
    cases = product(TYPES, (1, 8, 32), (128, 1024, 8192)) if bench.peers else ()
    for type, sequences, longest in bench.each(cases):
        lengths = np.geomspace(longest, 128, sequences).round().astype(int).tolist()
        batch = Batch(lengths, 16, TYPES[type], TYPES[type])
        jobs = {("ours", n): batch.paged(n) for n in THREADS}
        for (way, call), n in product(batch.with_torch().items(), THREADS):
            jobs[way, n] = Job(torch_job(call, n).run, len(batch.layers))
        times = best_times(jobs, 3 if bench.quick else 15)
        for n in THREADS:
            theirs = min(time for key, time in times.items() if key[0] != "ours" and key[1] <= n)
            row: Row = {"type": type, "sequences": sequences, "longest": longest, "threads": n}
            lead = theirs / times["ours", n]
            figures = {"infiniop": times["ours", n], "torch": theirs, "lead": lead}
            rate = {"GB/s": batch.bytes / times["ours", n] / 1e3}
            yield {**row, **figures, **at_least(lead, 1.5), **rate}
