"""Every way in which a peer can compute a case. Its fastest way counts."""

import ctypes
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import ggml, native
from ...timing import Job
from .cases import FLOATS, Array, Case, Operands, Shape, weight_copies
from .rounds import best_times

# A half type that takes torch this many times as long as F32 has no kernel on this processor.
_HOPELESS = 4


class Way(NamedTuple):
    name: str
    job: Job
    result: Callable[[], Array]  # of the job's last run


def check_agreement(
    label: str, type_name: str, job: Job, y: Array, ways: Mapping[tuple[str, str], Way]
) -> None:
    """Loosely, since ggml rounds x to 8 bits in groups of up to 256, and torch rounds y."""
    job.run(1)
    expected = y.copy()
    limit = (1e-4 if type_name == "f32" else 0.02) * np.linalg.norm(expected)
    for key, way in ways.items():
        y.fill(np.nan)
        way.job.run(1)
        if not np.linalg.norm(way.result() - expected) <= limit:
            raise SystemExit(f"{label}: {', '.join(key)} disagrees with infiniop")


def _backend() -> Any:
    return native.load(Path(__file__).with_name("backend.cc"), *native.with_llama_cpp())


class _GgmlWeights:
    """A tensor for each copy, in each layout that ggml has for the type."""

    def __init__(self, shape: Shape, type_name: str) -> None:
        backend, copies = _backend(), weight_copies(shape, type_name)
        graph = self._graph = ggml.Graph()

        def tensors() -> list[ggml.Tensor]:
            return [graph.blocks(copy, type_name.replace("_k", "_K"), shape) for copy in copies]

        plain = tensors()
        self.layouts = {"plain": plain}
        x = graph.tensor(np.zeros((1, shape[-1]), np.float32))
        if len(shape) == 2:
            product = graph.call("mul_mat", plain[0], x)
        else:
            product = graph.call("mul_mat_id", plain[0], x, graph.tensor(np.zeros(1, np.int32)))
        if buffer := backend.create_repack_buffer(product):
            self._buffer = native.ffi.gc(buffer, backend.destroy_buffer)
            size = backend.repacked_bytes(buffer, plain[0])
            self._memory = native.aligned(np.zeros((len(copies), size), np.uint8))
            self.layouts["repacked"] = tensors()
            for tensor, to in zip(self.layouts["repacked"], self._memory, strict=True):
                backend.repack(buffer, tensor, native.pointer(to))


_ggml_weights = functools.lru_cache(1)(_GgmlWeights)


# From a graph and a tensor for each copy of the weights to the products of one pass.
Nodes = Callable[[ggml.Graph, list[ggml.Tensor]], list[ggml.Tensor]]


class _GgmlProducts:
    """One graph for a whole pass, since a model starts a graph once in hundreds of products."""

    def __init__(
        self, weights: _GgmlWeights, layout: str, nodes_of: Nodes, y: Array, threads: int
    ) -> None:
        backend = self._backend = _backend()
        self._weights, self._graph, self._y = weights, ggml.Graph(), native.pointer(y)
        nodes = nodes_of(self._graph, weights.layouts[layout])
        created = backend.create_products(nodes, len(nodes), self._y, threads)
        self._products = native.ffi.gc(created, backend.destroy_products)
        self.calls = len(nodes)

    def run(self, passes: int) -> None:
        self._backend.compute_products(self._products, passes)


def ggml_ways(shape: Shape, type_name: str, threads: int, nodes: Nodes, y: Array) -> Iterator[Way]:
    weights = _ggml_weights(shape, type_name)
    for layout in weights.layouts:
        products = _GgmlProducts(weights, layout, nodes, y, threads)
        yield Way(layout, Job(products.run, products.calls), lambda: y)


def with_ggml(case: Case, operands: Operands) -> Iterator[Way]:
    def nodes(graph: ggml.Graph, weights: list[ggml.Tensor]) -> list[ggml.Tensor]:
        x = graph.tensor(operands.x)
        return [graph.call("mul_mat", w, x) for w in weights[: len(operands.weights)]]

    return ggml_ways(case.shape, case.type, case.threads, nodes, operands.y)


def _python_way(name: str, call: Callable[[Any], Any], weights: Sequence[Any]) -> Way:
    """`call` takes one copy of the weights and returns an array or a tensor."""
    last: Any = None

    def run(passes: int) -> None:
        nonlocal last
        for _ in range(passes):
            for w in weights:
                last = call(w)

    def result() -> Array:
        return last if isinstance(last, np.ndarray) else np.asarray(last.float())

    return Way(name, Job(run, len(weights)), result)


def _blas_ways(matmul: Any, weights: Sequence[Any], x: Any, y: Any) -> Iterator[Way]:
    """With few rows a BLAS may be much faster at the transposed product, whose view serves too."""
    yield _python_way("x @ w.T", functools.partial(matmul, x, out=y), [w.T for w in weights])
    if 1 < len(x) <= 64:
        columns, out = x.T, y.reshape(y.T.shape)
        yield _python_way("w @ x.T", lambda w: matmul(w, columns, out=out).T, weights)


def _set_numpy_threads(threads: int) -> None:
    # The extension's handle also finds the symbols of the BLAS that it links.
    blas = ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    for name in "scipy_openblas_set_num_threads64_", "openblas_set_num_threads":
        if hasattr(blas, name):
            getattr(blas, name)(threads)
            return
    raise SystemExit("cannot set NumPy's threads: it does not use OpenBLAS")


def with_numpy(case: Case, operands: Operands) -> Iterator[Way]:
    if case.type == "f32":
        _set_numpy_threads(case.threads)
        yield from _blas_ways(np.matmul, list(operands.weights), operands.x, operands.y)


@functools.cache
def _torch_is_usable(type_name: str, rows: int) -> bool:
    import torch

    def probe(name: str) -> Job:
        x, w = (torch.ones(n, 1024, dtype=getattr(torch, FLOATS[name])) for n in (rows, 256))
        return _python_way(name, functools.partial(torch.matmul, x), [w.T]).job

    torch.set_num_threads(1)
    times = best_times({name: probe(name) for name in ("f32", type_name)}, rounds=3)
    return times[type_name] < _HOPELESS * times["f32"]


def with_torch(case: Case, operands: Operands) -> Iterator[Way]:
    if case.type not in FLOATS or not _torch_is_usable(case.type, min(case.rows, 64)):
        return
    import torch

    torch.set_num_threads(case.threads)
    dtype = getattr(torch, FLOATS[case.type])
    weights = list(torch.from_numpy(operands.weights.view(np.uint8)).view(dtype))
    x, y = (torch.from_numpy(array).to(dtype) for array in (operands.x, operands.y))
    yield from _blas_ways(torch.matmul, weights, x, y)
    if case.type == "f32" and torch.backends.mkldnn.is_available():
        # What torch.compile can call in place of MKL, which is not at its best on every processor.
        linear = torch.ops.mkldnn._linear_pointwise.default
        yield _python_way("oneDNN", lambda w: linear(x, w, None, "none", [], ""), weights)


PEERS = {"ggml": with_ggml, "NumPy": with_numpy, "torch": with_torch}
