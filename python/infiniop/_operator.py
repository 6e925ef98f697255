"""One C operator as a Python call: it borrows the arrays, makes the output, caches the descriptor.

An operator's `plan` takes a Spec for each input (None for an absent one), the output's Spec (None
unless the caller gave an output) and the parameters. It returns the output's Spec, and C's further
arguments for creating the descriptor. It judges nothing: any answer will do for a call that C goes
on to refuse.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _arrays
from ._arrays import borrow, borrow_output, is_tensor, no_memory_for
from ._descriptors import OperatorDescriptor, named_tensor, tensor_descriptor
from ._dtypes import numpy_dtype
from ._errors import Status, check, refusal, wrong_type
from ._native import ffi, lib
from ._runtime import Handle, handle_for
from ._workspace import workspace

_NULL = ffi.NULL
_from_buffer = ffi.from_buffer
_ndarray = np.ndarray
_cast = ffi.cast
_POINTER = ffi.typeof("void *")


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


Plan = Callable[..., tuple[Spec, Sequence[Any]]]


def like_first(first: Spec, *rest: Any) -> tuple[Spec, Sequence[Any]]:
    """The plan of an operator without parameters whose output is like its first input."""
    return first, ()


class Operator:
    def __init__(self, name: str, c_name: str, tensors: str, plan: Plan = like_first) -> None:
        """`tensors` names the output, then the inputs, as C does. "w?" may be None."""
        self._output, *self._inputs = (f"{name}: {t.rstrip('?')}" for t in tensors.split())
        self._optional = [tensor.endswith("?") for tensor in tensors.split()[1:]]
        self._c_name = c_name
        self._plan = plan

    def run(self, handle: Handle | None, out: Any, parameters: Any, *arrays: Any) -> Any:
        handle = handle_for("cpu", handle)
        # Dense NumPy arrays and torch tensors that have been seen before take this path, where
        # every step shows. Anything else, and whatever fails here, takes the other.
        key: tuple[Any, ...] = (self, parameters)
        pointers = []
        try:
            for array in arrays:
                if type(array) is _ndarray:
                    key += (array.dtype, array.shape)
                    pointers.append(_from_buffer(array))
                elif array is None:
                    key += (None,)
                    pointers.append(_NULL)
                elif type(array) is _arrays._tensor_type and array.is_cpu and not array.is_neg():
                    key += (array.dtype, array.shape, array.stride())
                    pointers.append(_cast(_POINTER, array.data_ptr()))
                else:
                    raise TypeError
            if type(out) is _ndarray and out.flags.writeable:
                key += (out.dtype, out.shape)
            elif type(out) is _arrays._tensor_type and _is_writable(out):
                key += (out.dtype, out.shape, out.stride())
            elif out is not None:
                raise TypeError
            if entry := handle._cache.get(key):
                run, descriptor, size, allocate = entry
                result = allocate() if out is None else out
                if type(result) is _ndarray:
                    target = _from_buffer(result)
                else:
                    target = _cast(_POINTER, result.data_ptr())
                scratch = workspace(size) if size else _NULL
                if not run(descriptor, scratch, size, target, *pointers, _NULL):
                    return result
        except (MemoryError, RuntimeError, TypeError, ValueError):
            key = ()
        return self._call(handle, out, parameters, arrays, key)

    def _call(
        self, handle: Handle, out: Any, parameters: Any, arrays: Sequence[Any], short_key: Any
    ) -> Any:
        """`short_key` is what `run` looked for, or empty if it cannot take these arrays."""
        inputs = [
            (None, _NULL, None) if array is None else borrow(name, array)
            for name, array in zip(self._inputs, arrays, strict=True)
        ]
        target = None if out is None else borrow_output(self._output, out)
        layouts = tuple([layout for _, _, layout in inputs])
        out_layout = target and target[2]
        cacheable = _is_plain(parameters)
        key = self, parameters, layouts, out_layout
        entry = handle._cache.get(key) if cacheable else None
        if entry is None:
            entry = self._prepare(handle, layouts, out_layout, parameters)
            if cacheable:
                handle._remember(key, entry)

        run, descriptor, size, shape, dtype = entry
        allocate = _allocator(shape, dtype, any(map(is_tensor, arrays)))
        # The short key says nothing of copies that stood in for arrays, nor of `out`'s strides.
        as_given = all(borrowed[0] is array for borrowed, array in zip(inputs, arrays, strict=True))
        out_dense = type(out) is not _ndarray or out.flags.c_contiguous
        if short_key and cacheable and as_given and out_dense:
            handle._remember(short_key, (run, descriptor, size, allocate))

        if target is None:
            try:
                out = allocate()
            except (MemoryError, RuntimeError, ValueError) as error:
                raise no_memory_for(shape) from error
            target = borrow(self._output, out)
        scratch = workspace(size) if size else _NULL
        check(run(descriptor, scratch, size, target[1], *[data for _, data, _ in inputs], _NULL))
        return out

    def _prepare(self, handle: Handle, layouts: Any, out_layout: Any, parameters: Any) -> Any:
        tensors = [
            None if layout is None else tensor_descriptor(name, layout)
            for name, layout in zip(self._inputs, layouts, strict=True)
        ]
        output = None if out_layout is None else tensor_descriptor(self._output, out_layout)
        specs = [tensor and Spec(tensor.shape, tensor.dtype) for tensor in (*tensors, output)]
        for name, tensor, optional in zip(self._inputs, tensors, self._optional, strict=True):
            if tensor is None and not optional:
                raise wrong_type(name, None, "an array")
        spec, arguments = self._plan(*specs, *parameters)
        output = output or named_tensor(self._output, *spec)
        create = getattr(lib, f"infiniopCreate{self._c_name}Descriptor")
        made = OperatorDescriptor(create, handle, output, *tensors, *arguments)
        # C cannot know of a shape that the caller gave both as a parameter and by the output.
        if output.shape != spec.shape:
            message = f"has shape {list(output.shape)}, expected {list(spec.shape)}"
            raise refusal(Status.BAD_TENSOR_SHAPE, f"{self._output} {message}")
        run = getattr(lib, f"infiniop{self._c_name}")
        return run, made._pointer, made.workspace_size, spec.shape, numpy_dtype(spec.dtype)


def _is_writable(tensor: Any) -> bool:
    return bool(tensor.is_cpu and not (tensor.requires_grad or tensor.is_neg()))


def _is_plain(value: Any) -> bool:
    """Whether a parameter can key a cache: it cannot change, and equal ones mean the same."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number | np.dtype | type | None)


def _allocator(shape: tuple[int, ...], dtype: np.dtype[Any], as_tensor: bool) -> Callable[[], Any]:
    if not as_tensor:
        return functools.partial(np.empty, shape, dtype)
    torch = sys.modules["torch"]
    # torch parses separate lengths faster than a tuple, and a device faster than its name.
    options = {"dtype": _torch_dtype(dtype), "device": torch.device("cpu")}
    return functools.partial(torch.empty, *(shape or [()]), **options)


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
