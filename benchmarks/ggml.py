"""ggml's CPU backend as a peer: one operator on NumPy's memory, in a graph that is timed from C.

graph = Graph()
job = graph.job(graph.call("rms_norm", graph.tensor(x), 1e-5), out, threads=2)
"""

import functools
import re
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import cffi
from numpy.typing import NDArray

from . import native
from .timing import Job

Tensor = Any  # a ggml_tensor *

_TYPE_NAMES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int32": "i32"}
_RANK = 4


@functools.cache
def _glue() -> Any:
    return native.load(Path(__file__).with_suffix(".cc"), *native.with_llama_cpp())


@functools.cache
def _library_with(function: str) -> Any:
    """Declares a function that makes a tensor, with the parameters that ggml.h gives it."""
    prefix = Path(str(distribution("llama-cpp-python").locate_file("")))
    header = (prefix / "include" / "ggml.h").read_text()
    (parameters,) = re.findall(
        rf"GGML_API struct ggml_tensor \* {function}\((.*?)\);", header, re.S
    )
    parameters = re.sub(r"enum\s+\w+", "int", re.sub(r"struct\s+\w+", "void", parameters))
    loader = cffi.FFI()
    loader.cdef(f"void *{function}({parameters});")
    return loader.dlopen(str(prefix / "lib" / "libggml-base.so"))


def type_code(name: str) -> int:
    """For a name of NumPy's, or of ggml's such as "q4_0"."""
    return int(_glue().type_named(_TYPE_NAMES.get(name, name).encode()))


class Graph:
    def __init__(self) -> None:
        self._context = native.ffi.gc(_glue().create_context(), _glue().destroy_context)
        self._borrowed: list[Any] = []

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """A view of the array, whose last axis is ggml's first."""
        steps = [*reversed(array.strides), *[array.nbytes] * (_RANK - array.ndim)]
        return self._wrap(array, array.dtype.name, array.shape, steps)

    def blocks(self, data: NDArray[Any], type_name: str, shape: tuple[int, ...]) -> Tensor:
        """A dense tensor of a quantised type. `shape` counts values."""
        tensor = self._wrap(data, type_name, shape, native.ffi.NULL)
        assert _glue().bytes_of(tensor) == data.nbytes
        return tensor

    def call(self, operator: str, *arguments: object) -> Tensor:
        """ggml_OPERATOR(context, *arguments)"""
        function = f"ggml_{operator}"
        return getattr(_library_with(function), function)(self._context, *arguments)

    def job(self, result: Tensor, out: NDArray[Any], threads: int, repeats: int = 1) -> Job:
        """Computes `result` into `out`. A model pays for starting a graph once in hundreds of
        operators, so a short one should be in the graph `repeats` times."""
        glue = _glue()
        assert out.flags.c_contiguous
        assert glue.bytes_of(result) == out.nbytes
        created = glue.create_computation(self._context, result, self._hold(out), repeats, threads)
        self._borrowed.append(native.ffi.gc(created, glue.destroy_computation))
        return Job(functools.partial(self._compute, created), repeats)

    def _compute(self, computation: Any, passes: int) -> None:
        _glue().compute(computation, passes)

    def _wrap(self, data: NDArray[Any], name: str, shape: tuple[int, ...], steps: Any) -> Tensor:
        lengths = [*reversed(shape), *[1] * (_RANK - len(shape))]
        return _glue().wrap(self._context, type_code(name), lengths, steps, self._hold(data))

    def _hold(self, array: NDArray[Any]) -> Any:
        self._borrowed.append(native.pointer(array))
        return self._borrowed[-1]
