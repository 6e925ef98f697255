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

from ._arrays import borrow, borrow_output, is_tensor
from ._descriptors import OperatorDescriptor, TensorDescriptor, tensor_descriptor
from ._dtypes import numpy_dtype
from ._errors import Status, check, refusal, wrong_type
from ._native import ffi, lib
from ._runtime import Handle, handle_for
from ._workspace import workspace

_NULL = ffi.NULL
_from_buffer = ffi.from_buffer
_ndarray = np.ndarray
_empty = np.empty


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
        # Dense NumPy arrays that have been seen before take this path, where every step shows.
        # Anything else, and whatever fails here, takes the other.
        try:
            key: tuple[Any, ...] = (self, parameters)
            pointers = []
            for array in arrays:
                if type(array) is _ndarray:
                    key += (array.dtype, array.shape)
                    pointers.append(_from_buffer(array))
                elif array is None:
                    key += (None,)
                    pointers.append(_NULL)
                else:
                    raise KeyError
            if out is None:
                run, descriptor, size, shape, dtype = handle._cache[key]
                result = _empty(shape, dtype)
            elif type(out) is _ndarray and out.flags.writeable:
                run, descriptor, size, _, _ = handle._cache[key, out.dtype, out.shape]
                result = out
            else:
                raise KeyError
            scratch = workspace(size) if size else _NULL
            if not run(descriptor, scratch, size, _from_buffer(result), *pointers, _NULL):
                return result
        except (KeyError, TypeError, ValueError):
            pass
        return self._call(handle, out, parameters, arrays)

    def _call(self, handle: Handle, out: Any, parameters: Any, arrays: Sequence[Any]) -> Any:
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
                self._remember_dense(handle, entry, parameters, [a for a, _, _ in inputs], target)

        run, descriptor, size, shape, dtype = entry
        if target is None:
            out = _allocate(shape, dtype, any(map(is_tensor, arrays)))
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
        output = output or TensorDescriptor(*spec)
        create = getattr(lib, f"infiniopCreate{self._c_name}Descriptor")
        made = OperatorDescriptor(create, handle, output, *tensors, *arguments)
        # C cannot know of a shape that the caller gave both as a parameter and by the output.
        if output.shape != spec.shape:
            message = f"has shape {list(output.shape)}, expected {list(spec.shape)}"
            raise refusal(Status.BAD_TENSOR_SHAPE, f"{self._output} {message}")
        run = getattr(lib, f"infiniop{self._c_name}")
        return run, made._pointer, made.workspace_size, spec.shape, numpy_dtype(spec.dtype)

    def _remember_dense(
        self, handle: Handle, entry: Any, parameters: Any, arrays: list[Any], target: Any
    ) -> None:
        given = [array for array in (*arrays, target and target[0]) if array is not None]
        if all(type(array) is _ndarray and array.flags.c_contiguous for array in given):
            key: tuple[Any, ...] = (self, parameters)
            for array in arrays:
                key += (None,) if array is None else (array.dtype, array.shape)
            handle._remember((key, target[0].dtype, target[0].shape) if target else key, entry)


def _is_plain(value: Any) -> bool:
    """Whether a parameter can key a cache: it cannot change, and equal ones mean the same."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number | np.dtype | type | None)


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any], as_tensor: bool) -> Any:
    try:
        if not as_tensor:
            return _empty(shape, dtype)
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=_torch_dtype(dtype), device="cpu")
    except (MemoryError, RuntimeError, ValueError) as error:
        message = f"there is no memory for an output of shape {list(shape)}"
        raise refusal(Status.INTERNAL_ERROR, message) from error


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
