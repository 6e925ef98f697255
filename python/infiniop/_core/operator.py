"""One C operator as a Python call: it borrows the arrays, makes the outputs, caches the descriptor.

An operator's `plan` takes a Spec for each input (None for an absent one), one for each output (None
unless the caller gave it) and the parameters. It returns the output's Spec, or a list of them with
None for one that is left out, and C's further arguments for creating the descriptor. It judges
nothing: any answer will do for a call that C goes on to refuse.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import arrays as _arrays
from .arrays import borrow, borrow_output, is_tensor, no_memory_for, refuse_copy
from .descriptors import OperatorDescriptor, named_tensor, tensor_descriptor
from .dtypes import numpy_dtype
from .errors import Status, check, refusal, wrong_type
from .graph import captures, capturing
from .native import ffi, lib
from .quantized import QuantizedArray
from .runtime import Handle, handle_for
from .workspace import workspace

_NULL = ffi.NULL
_from_buffer = ffi.from_buffer
_ndarray = np.ndarray
_cast = ffi.cast
_POINTER = ffi.typeof("void *")
_ABSENT: Any = None, _NULL, None


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


Planned = tuple[Spec | list[Spec | None], Sequence[Any]]
Plan = Callable[..., Planned]


def like_first(first: Spec, *rest: Any) -> Planned:
    """The plan of an operator without parameters whose output is like its first input."""
    return first, ()


class Operator:
    def __init__(
        self,
        name: str,
        c_name: str,
        tensors: str,
        plan: Plan = like_first,
        *,
        outputs: int = 1,
        workspace: bool = True,
    ) -> None:
        """`tensors` names the outputs, then the inputs, as C does. An input "w?" may be None, and
        "cache!" is also written. `workspace` is whether C's run call has those two arguments."""
        names = [f"{name}: {tensor.rstrip('?!')}" for tensor in tensors.split()]
        self._outputs, self._inputs = names[:outputs], names[outputs:]
        self._marks = [tensor[-1] for tensor in tensors.split()[outputs:]]
        self._c_name = c_name
        self._plan = plan
        self._takes_workspace = workspace

    def run(self, handle: Handle | None, out: Any, parameters: Any, *arrays: Any) -> Any:
        """`call`, for an operator that writes one tensor and has no settings."""
        handle = handle_for("cpu", handle)
        if captures:
            return self.call(handle, [out], parameters, arrays)[0]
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
                elif type(array) is QuantizedArray:
                    key += (array._layout,)
                    pointers.append(array._pointer)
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
        return self.call(handle, [out], parameters, arrays, short_key=key)[0]

    def call(
        self,
        handle: Handle | None,
        outs: Sequence[Any],
        parameters: Any,
        arrays: Sequence[Any],
        settings: Sequence[Any] = (),
        short_key: Any = (),
    ) -> list[Any]:
        """`settings` end C's run call. `short_key` is what `run` looked for, if anything."""
        handle = handle_for("cpu", handle)
        inputs = [
            _ABSENT if array is None else (borrow_output if mark == "!" else borrow)(name, array)
            for name, mark, array in zip(self._inputs, self._marks, arrays, strict=True)
        ]
        targets = [
            _ABSENT if out is None else borrow_output(name, out)
            for name, out in zip(self._outputs, outs, strict=True)
        ]
        layouts = tuple([layout for _, _, layout in inputs + targets])
        cacheable = _is_plain(parameters)
        key = layouts, self, parameters
        entry = handle._cache.get(key) if cacheable else None
        if entry is None:
            entry = self._prepare(handle, layouts, parameters)
            if cacheable:
                handle._remember(key, entry)
        run, descriptor, size, specs = entry
        as_tensor = any(map(is_tensor, arrays))

        if short_key and cacheable:
            # That key says nothing of copies that stood in for arrays, nor of `out`'s strides.
            as_given = all(held[0] is array for held, array in zip(inputs, arrays, strict=True))
            if as_given and (type(outs[0]) is not _ndarray or outs[0].flags.c_contiguous):
                handle._remember(
                    short_key, (run, descriptor, size, _allocator(specs[0], as_tensor))
                )

        results = list(outs)
        for i, (name, spec) in enumerate(zip(self._outputs, specs, strict=True)):
            if spec and results[i] is None:
                try:
                    results[i] = _allocator(spec, as_tensor)()
                except (MemoryError, RuntimeError, ValueError) as error:
                    raise no_memory_for(name, spec.shape) from error
                targets[i] = borrow(name, results[i])

        if graph := capturing():
            for name, array, held in zip(self._inputs, arrays, inputs, strict=True):
                refuse_copy(name, array, held[0], "a graph cannot follow it")
            graph._keep(*[array for array, _, _ in inputs + targets])
        scratch = graph._workspace(size) if graph else workspace(size)
        pointers = [pointer for _, pointer, _ in targets + inputs]
        check(run(descriptor, scratch, size, *pointers, *settings, _NULL))
        return results

    def _prepare(self, handle: Handle, layouts: Any, parameters: Any) -> Any:
        tensors = [
            None if layout is None else tensor_descriptor(name, layout)
            for name, layout in zip(self._inputs + self._outputs, layouts, strict=True)
        ]
        inputs, given = tensors[: len(self._inputs)], tensors[len(self._inputs) :]
        for name, tensor, mark in zip(self._inputs, inputs, self._marks, strict=True):
            if tensor is None and mark != "?":
                raise wrong_type(name, None, "an array")
        planned, arguments = self._plan(
            *[t and Spec(t.shape, t.dtype) for t in tensors], *parameters
        )
        specs = [planned] if isinstance(planned, Spec) else planned
        outputs = [
            tensor or (named_tensor(name, *spec) if spec else None)
            for name, tensor, spec in zip(self._outputs, given, specs, strict=True)
        ]
        create = getattr(lib, f"infiniopCreate{self._c_name}Descriptor")
        made = OperatorDescriptor(create, handle, *outputs, *inputs, *arguments)
        # C cannot know of a shape that the caller gave both as a parameter and by the output.
        for name, output, spec in zip(self._outputs, outputs, specs, strict=True):
            if output and spec and output.shape != spec.shape:
                message = f"{name} has shape {list(output.shape)}, expected {list(spec.shape)}"
                raise refusal(Status.BAD_TENSOR_SHAPE, message)
        run = getattr(lib, f"infiniop{self._c_name}")
        if not self._takes_workspace:
            run = functools.partial(_without_workspace, run)
        return run, made._pointer, made.workspace_size, specs


def several(name: str, out: Any, count: int) -> Sequence[Any]:
    """The `out` of an operator with several outputs, any of which may be None."""
    if out is None:
        return [None] * count
    if not isinstance(out, tuple | list) or len(out) != count:
        raise wrong_type(f"{name}: out", out, f"a tuple of {count} arrays")
    return out


def _without_workspace(run: Any, descriptor: Any, _scratch: Any, _size: int, *rest: Any) -> Any:
    return run(descriptor, *rest)


def _is_writable(tensor: Any) -> bool:
    return bool(tensor.is_cpu and not (tensor.requires_grad or tensor.is_neg()))


def _is_plain(value: Any) -> bool:
    """Whether a parameter can key a cache: it cannot change, and equal ones mean the same."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number | np.dtype | type | None)


def _allocator(spec: Spec, as_tensor: bool) -> Callable[[], Any]:
    shape, dtype = spec.shape, numpy_dtype(spec.dtype)
    if not as_tensor:
        return functools.partial(np.empty, shape, dtype)
    torch = sys.modules["torch"]
    # torch parses separate lengths faster than a tuple, and a device faster than its name.
    options = {"dtype": _torch_dtype(dtype), "device": torch.device("cpu")}
    return functools.partial(torch.empty, *(shape or [()]), **options)


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
