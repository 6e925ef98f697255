"""Every way in which a peer can compute a case. Its fastest way counts."""

import ctypes
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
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
        product = graph.call("mul_mat", plain[0], graph.tensor(np.zeros((1, shape[1]), np.float32)))
        if buffer := backend.create_repack_buffer(product):
            self._buffer = native.ffi.gc(buffer, backend.destroy_buffer)
            size = backend.repacked_bytes(buffer, plain[0])
            self._memory = native.aligned(np.zeros((len(copies), size), np.uint8))
            self.layouts["repacked"] = tensors()
            for tensor, to in zip(self.layouts["repacked"], self._memory, strict=True):
                backend.repack(buffer, tensor, native.pointer(to))


_ggml_weights = functools.lru_cache(1)(_GgmlWeights)


class _GgmlProducts:
    """One graph for a whole pass, since a model starts a graph once in hundreds of products."""

    def __init__(self, case: Case, operands: Operands, layout: str) -> None:
        backend = self._backend = _backend()
        self._weights, self._graph = _ggml_weights(case.shape, case.type), ggml.Graph()
        x, self._y = self._graph.tensor(operands.x), native.pointer(operands.y)
        weights = self._weights.layouts[layout][: len(operands.weights)]
        nodes = [self._graph.call("mul_mat", w, x) for w in weights]
        created = backend.create_products(nodes, len(nodes), self._y, case.threads)
        self._products = native.ffi.gc(created, backend.destroy_products)

    def run(self, passes: int) -> None:
        self._backend.compute_products(self._products, passes)


def with_ggml(case: Case, operands: Operands) -> Iterator[Way]:
    for layout in _ggml_weights(case.shape, case.type).layouts:
        job = Job(_GgmlProducts(case, operands, layout).run, len(operands.weights))
        yield Way(layout, job, lambda: operands.y)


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
