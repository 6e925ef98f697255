"""One array from a user's file. The suffix chooses the format, and no file can run code."""

import io
import math
import pickle
import shlex
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

import numpy as np

from .._core.arrays import is_tensor, to_numpy
from .._core.dtypes import numpy_dtype
from .._core.errors import Error
from .._core.native import lib
from .._core.types import NumPyArray

_NPY_HEADER_BYTES = 2**14  # NumPy itself refuses a header of more than 10,000.
_SAFETENSORS_DTYPES = {
    "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64",
    "I32": "int32", "U32": "uint32", "BOOL": "bool",
}  # fmt: skip


class BadFile(Exception):
    """The message names the file and says what is wrong with it."""


class _Stored(NamedTuple):
    """An array that is still in its file, so that it can be refused before it is copied."""

    name: str
    dtype: str
    shape: Sequence[int]
    read: Callable[[], NumPyArray]

    def __str__(self) -> str:
        return f"{self.name or 'an unnamed array'} ({self.dtype} {list(self.shape)})"


def read(path: str, name: str | None, flag: str, dtypes: Sequence[str]) -> NumPyArray:
    """The array that `flag` named, or else the file's only one. It has one of these dtypes."""
    suffix = Path(path).suffix if Path(path).suffix in _FORMATS else ".npy"
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            if not file.peek():
                raise BadFile(f"{path} is empty")
            if file.peek().startswith(np.lib.format.MAGIC_PREFIX):
                suffix = ".npy"  # Programs rely on this format being read under any name.
            if suffix != ".npy" and not file.seekable():
                raise BadFile(f"{path} is a pipe, which can only carry .npy")
            array = _pick(path, list(_FORMATS[suffix](file)), name, flag)
            _check(path, array, dtypes)
            return array.read()
    except (BadFile, Error):
        raise
    except Exception as error:  # On a damaged file, the loaders raise nearly any type.
        raise BadFile(_explain(path, suffix, error)) from error


def _explain(path: str, suffix: str, error: Exception) -> str:
    if isinstance(error, OSError) and error.filename == path:
        return f"cannot read {path}: {error.strerror}"
    if isinstance(error, ModuleNotFoundError):
        install = shlex.join([sys.executable, "-m", "pip", "install", str(error.name)])
        return f"{path} needs {error.name} to be read: run `{install}`"
    if isinstance(error, pickle.UnpicklingError):  # Torch's own words suggest an unsafe load.
        return f"{path} is damaged or holds pickled objects, expected tensors in dicts or lists"
    if isinstance(error, MemoryError):
        return f"{path} is damaged or too large for the memory"
    reason = str(error).partition("\n")[0]
    return f"{path} is truncated, damaged or not a {suffix} file ({reason})"


def _pick(path: str, arrays: list[_Stored], name: str | None, flag: str) -> _Stored:
    matches = [array for array in arrays if name in (None, array.name)]
    if len(matches) == 1:
        return matches[0]
    if not arrays:
        raise BadFile(f"{path} holds no arrays")
    listing = ", ".join(map(str, arrays))
    if name is None:
        raise BadFile(f"{path} holds {len(arrays)} arrays; pick one with {flag}: {listing}")
    raise BadFile(f"{path} has {len(matches) or 'no'} arrays named {name!r}; it holds {listing}")


def _check(path: str, array: _Stored, dtypes: Sequence[str]) -> None:
    if array.dtype not in dtypes:
        found = "pickled objects" if array.dtype == "object" else array.dtype
        raise BadFile(f"{path} holds {found}, expected {', '.join(dtypes[:-1])} or {dtypes[-1]}")
    shape = list(array.shape)
    if min(shape, default=0) < 1:
        raise BadFile(f"{path} has shape {shape}, expected at least one axis, and none empty")
    rows, length = lib.INFINIOP_MAX_BATCH, lib.INFINIOP_MAX_VOCABULARY
    if math.prod(shape[:-1]) > rows or shape[-1] > length:
        raise BadFile(f"{path} has shape {shape}, expected at most {rows} rows of {length} values")


def _npy(file: IO[bytes], name: str = "") -> Iterator[_Stored]:
    # Not numpy.load, which cannot read a pipe and takes any unknown file for a pickle.
    npy = np.lib.format
    start = io.BytesIO(file.read(_NPY_HEADER_BYTES))
    version = npy.read_magic(start)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(start)
    if dtype == "V2":  # The format has no name for bfloat16: numpy.save writes raw pairs.
        dtype = numpy_dtype("bfloat16")
    start.seek(0)
    rewound = SimpleNamespace(read=lambda size: start.read(size) or file.read(size))
    yield _Stored(
        name, dtype.name, shape, lambda: npy.read_array(rewound, allow_pickle=False).view(dtype)
    )


def _npz(file: IO[bytes]) -> Iterator[_Stored]:
    # The members are opened here because NpzFile tells a shape only by inflating the array.
    archive = zipfile.ZipFile(file)
    for member in archive.namelist():
        if member.endswith(".npy"):
            yield from _npy(archive.open(member), member.removesuffix(".npy"))


def _safetensors(file: IO[bytes]) -> Iterator[_Stored]:
    import safetensors

    archive = safetensors.safe_open(file.name, "numpy")
    for name in archive.keys():  # noqa: SIM118
        header = archive.get_slice(name)
        dtype = _SAFETENSORS_DTYPES.get(header.get_dtype(), header.get_dtype())
        yield _Stored(name, dtype, header.get_shape(), partial(archive.get_tensor, name))


def _pt(file: IO[bytes]) -> Iterator[_Stored]:
    import torch

    # Mapping copies nothing, but torch would take compressed bytes for the tensor's own.
    if any(member.compress_type for member in zipfile.ZipFile(file).infolist()):
        raise BadFile(f"{file.name} is compressed, expected a file as torch.save writes it")
    saved = torch.load(file.name, map_location="cpu", weights_only=True, mmap=True)
    return _tensors(file.name, saved, "")


def _tensors(path: str, value: Any, name: str) -> Iterator[_Stored]:
    """The tensors in nested dicts and lists, under names such as `outputs.0`."""
    if is_tensor(value):
        dtype = str(value.dtype).removeprefix("torch.")
        yield _Stored(name, dtype, value.shape, partial(to_numpy, path, value))
    elif isinstance(value, list | tuple) and _are_steps(value):
        [first] = _tensors(path, value[0], name)
        shape = len(value), *first.shape
        yield _Stored(
            name, first.dtype, shape, lambda: np.stack([to_numpy(path, x) for x in value])
        )
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(path, item, f"{name}.{key}" if name else str(key))


def _are_steps(values: Sequence[Any]) -> bool:
    """Whether they are tensors of one kind, as `generate` returns, which make one array."""
    return all(map(is_tensor, values)) and len({(x.dtype, x.shape) for x in values}) == 1


_FORMATS: dict[str, Callable[[IO[bytes]], Iterator[_Stored]]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".safetensors": _safetensors,
    ".pt": _pt,
    ".pth": _pt,
}
