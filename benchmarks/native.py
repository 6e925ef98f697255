"""Compiles and loads a suite's C++ loops, which time a call without Python's overhead."""

import functools
import hashlib
import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from numpy.typing import NDArray

import infiniop
from infiniop._core.errors import check

from . import CACHE, machine
from .timing import Job

ffi = cffi.FFI()

_COMPILE = ("g++", "-std=c++17", "-O3", "-march=native", "-Wall", "-Wextra", "-shared", "-fPIC")
_CACHE_LINE = 64


@functools.cache
def load(source: Path, *flags: str) -> Any:
    """The `extern "C"` functions of `source`, whose signatures may use only C's own types."""
    code = source.read_text()
    paths = *Path(__file__).parent.glob("*.h"), *(infiniop.root() / "include").rglob("*.h")
    headers = [path.read_text() for path in sorted(paths)]
    inputs = code, headers, _COMPILE, flags, machine.processor()
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    library = CACHE / f"{source.stem}-{key[:12]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = library.with_suffix(".tmp")
        subprocess.run([*_COMPILE, source, "-o", unfinished, *flags], check=True)
        unfinished.replace(library)
    loader = cffi.FFI()
    loader.cdef("".join(f"{found};" for found in re.findall(r'^extern "C" ([^{]+)', code, re.M)))
    return loader.dlopen(str(library))


def with_infiniop() -> tuple[str, ...]:
    return _link(infiniop.root(), "infiniop", "infinirt")


def with_llama_cpp() -> tuple[str, ...]:
    prefix = Path(str(distribution("llama-cpp-python").locate_file("")))
    return _link(prefix, "llama", "ggml", "ggml-base", "ggml-cpu")


def _link(prefix: Path, *libraries: str) -> tuple[str, ...]:
    paths = f"-isystem{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"
    return *paths, *(f"-l{name}" for name in libraries)


def pointer(array: NDArray[Any]) -> Any:
    """Keeps the array alive, and converts to any C pointer type."""
    return ffi.gc(ffi.cast("void *", array.ctypes.data), lambda _: array)


def pointers(*arguments: object) -> list[object]:
    """The arguments of a C function, with a pointer for each array and NULL for None."""
    present = (ffi.NULL if argument is None else argument for argument in arguments)
    return [pointer(value) if isinstance(value, np.ndarray) else value for value in present]


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no figure depends on the allocator's luck."""
    storage = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    start = -storage.ctypes.data % _CACHE_LINE
    copy = storage[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Runner:
    """A descriptor and its workspace."""

    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self._workspace = aligned(np.zeros(descriptor.workspace_size, np.uint8))

    def job(self, loop: Any, *arguments: object, calls: int = 1) -> Job:
        """`loop` takes the descriptor, the workspace, its size, `arguments` and the passes."""
        values = pointers(self._workspace, len(self._workspace), *arguments)
        return Job(lambda passes: check(loop(self.descriptor._pointer, *values, passes)), calls)
