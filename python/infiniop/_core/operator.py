"""One C operator as a Python call: it borrows the arrays, makes the outputs, caches the descriptor.

An operator's `plan` takes a Spec for each input (None for an absent one), one for each output (None
unless the caller gave it) and the parameters. It returns the output's Spec, or a list of them with
None for one that is left out, and C's further arguments for creating the descriptor. A plan
validates nothing: any answer will do for a call that C goes on to refuse.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import arrays as _arrays
from .arrays import Borrowed, Layout, borrow, borrow_output, is_tensor, no_memory_for, refuse_copy
from .descriptors import OperatorDescriptor, named_tensor, tensor_descriptor
from .dtypes import numpy_dtype
from .errors import Status, check, refusal, wrong_type
from .graph import captures, capturing
from .native import CData, ffi, lib
from .quantized import QuantizedArray
from .runtime import Handle, default_handles, handle_for
from .types import Out, T
from .workspace import workspace

# Bound once, since each attribute lookup shows in the time of a small call.
_NULL = ffi.NULL
_from_buffer = ffi.from_buffer
_ndarray = np.ndarray
_cast = ffi.cast
_POINTER = ffi.typeof("void *")

_ABSENT = None, _NULL, None  # in place of a Borrowed


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


Planned: TypeAlias = tuple[Spec | list[Spec | None], Sequence[object]]
# C's run function, its descriptor, the bytes of workspace, and the outputs.
_Prepared: TypeAlias = tuple[CData, CData, int, list[Spec | None]]


def like_first(first: Spec, *rest: object) -> Planned:
    """The plan of an operator without parameters whose output is like its first input."""
    return first, ()


class Operator:
    def __init__(
        self,
        name: str,
        c_name: str,
        tensors: str,
        plan: Callable[..., Planned] = like_first,
        *,
        outputs: int = 1,
        workspace: bool = True,
    ) -> None:
        """`tensors` names the outputs, then the inputs, as C does. An input "w?" may be None, and
        "cache!" is also written. `workspace` is whether C's run call has those two arguments."""
        names = [f"{name}: {tensor.rstrip('?!')}" for tensor in tensors.split()]
        self._outputs, self._inputs = names[:outputs], names[outputs:]
        marks = [tensor[-1] for tensor in tensors.split()[outputs:]]
        self._optional = [mark == "?" for mark in marks]
        self._borrowers = [borrow_output if mark == "!" else borrow for mark in marks]
        self._c_name = c_name
        self._plan = plan
        self._takes_workspace = workspace

    def run(
        self, handle: Handle | None, out: Out[T], parameters: tuple[object, ...], *arrays: object
    ) -> T:
        """`call`, with a fast path, for an operator with one output and no run-time scalars.

        The fast path only repeats what `call` has done before for arrays of the same layouts.
        Whatever goes wrong in it is left for `call` to meet again and explain.
        """
        key = None
        result: Any
        try:
            cache = (default_handles["cpu"] if handle is None else handle)._cache
            key, pointers = self._fast_key(out, parameters, arrays)
            if not captures and (entry := cache.get(key)):
                run, descriptor, size, allocate = entry
                result = allocate() if out is None else out
                if type(result) is _ndarray:
                    target = _from_buffer(result)
                else:
                    target = _cast(_POINTER, result.data_ptr())
                scratch = workspace(size) if size else _NULL
                status = run(descriptor, scratch, size, target, *pointers, _NULL)
                if not status:
                    return result  # type: ignore[no-any-return]
        except (AttributeError, KeyError, MemoryError, RuntimeError, TypeError, ValueError):
            key = None
        result = self.call(handle, [out], parameters, arrays, fast_key=key)[0]
        return result  # type: ignore[no-any-return]

    def _fast_key(
        self, out: Any, parameters: tuple[object, ...], arrays: tuple[Any, ...]
    ) -> tuple[Hashable, list[CData]]:
        """The fast path's cache key, and the inputs' pointers. The key is None for odd arrays."""
        key: tuple[object, ...] = (self, parameters)
        pointers = []
        for array in arrays:
            if type(array) is _ndarray:
                key += (array.dtype, array.shape)
                pointers.append(_from_buffer(array))  # raises ValueError unless it is dense
            elif array is None:
                key += (None,)
                pointers.append(_NULL)
            elif type(array) is _arrays.tensor_type and array.is_cpu and not array.is_neg():
                key += (array.dtype, array.shape, array.stride())
                pointers.append(_cast(_POINTER, array.data_ptr()))
            elif type(array) is QuantizedArray:
                key += (array._layout,)
                pointers.append(array._pointer)
            else:
                return None, []
        if out is None:
            return key, pointers
        if type(out) is _ndarray and out.flags.writeable:
            key += (out.dtype, out.shape)
        elif type(out) is _arrays.tensor_type and _is_writable(out):
            key += (out.dtype, out.shape, out.stride())
        else:
            return None, []
        return key, pointers

    def call(
        self,
        handle: Handle | None,
        outs: Sequence[object],
        parameters: tuple[object, ...],
        arrays: Sequence[object],
        scalars: Sequence[object] = (),
        fast_key: Hashable = None,
    ) -> list[Any]:
        """Runs the operator on arrays of any kind, and returns its outputs.

        `parameters` go to the plan, and `scalars` to C's run call. `fast_key` is what `run` missed.
        """
        handle = handle_for("cpu", handle)
        inputs = [
            _ABSENT if array is None else borrower(name, array)
            for name, borrower, array in zip(self._inputs, self._borrowers, arrays, strict=True)
        ]
        targets = [
            _ABSENT if out is None else borrow_output(name, out)
            for name, out in zip(self._outputs, outs, strict=True)
        ]
        layouts = tuple([layout for _, _, layout in inputs + targets])
        cacheable = _is_plain(parameters)
        key = layouts, self, parameters
        prepared = handle._cache.get(key) if cacheable else None
        if prepared is None:
            prepared = self.prepare(handle, layouts, parameters)
            if cacheable:
                handle._remember(key, prepared)
        run, descriptor, size, specs = prepared
        as_tensor = any(map(is_tensor, arrays))
        if fast_key and cacheable and specs[0] and _fast_key_suffices(arrays, inputs, outs[0]):
            handle._remember(fast_key, (run, descriptor, size, _allocator(specs[0], as_tensor)))

        results = list(outs)
        for i, (name, spec) in enumerate(zip(self._outputs, specs, strict=True)):
            if spec and results[i] is None:
                try:
                    results[i] = _allocator(spec, as_tensor)()
                except (MemoryError, RuntimeError, ValueError) as error:
                    raise no_memory_for(name, spec.shape) from error
                targets[i] = borrow(name, results[i])

        if graph := capturing():
            for name, array, (borrowed, _, _) in zip(self._inputs, arrays, inputs, strict=True):
                refuse_copy(name, array, borrowed, "a graph cannot follow it")
            graph._keep(*[array for array, _, _ in inputs + targets])
        scratch = graph._workspace(size) if graph else workspace(size)
        pointers = [pointer for _, pointer, _ in targets + inputs]
        check(run(descriptor, scratch, size, *pointers, *scalars, _NULL))
        return results

    def prepare(
        self, handle: Handle, layouts: Sequence[Layout | None], parameters: tuple[object, ...]
    ) -> _Prepared:
        """Creates the descriptor. `layouts` has the inputs', then the outputs' or None for each."""
        tensors = [
            None if layout is None else tensor_descriptor(name, layout)
            for name, layout in zip(self._inputs + self._outputs, layouts, strict=True)
        ]
        inputs, given = tensors[: len(self._inputs)], tensors[len(self._inputs) :]
        for name, tensor, optional in zip(self._inputs, inputs, self._optional, strict=True):
            if tensor is None and not optional:
                raise wrong_type(name, None, "an array")
        known = [Spec(tensor.shape, tensor.dtype) if tensor else None for tensor in tensors]
        planned, arguments = self._plan(*known, *parameters)
        specs: list[Spec | None] = [planned] if isinstance(planned, Spec) else planned
        outputs = [
            named_tensor(name, *spec) if spec and not tensor else tensor
            for name, tensor, spec in zip(self._outputs, given, specs, strict=True)
        ]
        create = getattr(lib, f"infiniopCreate{self._c_name}Descriptor")
        descriptor = OperatorDescriptor(create, handle, *outputs, *inputs, *arguments)
        # C cannot know of a shape that the caller gave both as a parameter and by the output.
        for name, output, spec in zip(self._outputs, outputs, specs, strict=True):
            if output and spec and output.shape != spec.shape:
                message = f"{name} has shape {list(output.shape)}, expected {list(spec.shape)}"
                raise refusal(Status.BAD_TENSOR_SHAPE, message)
        run = getattr(lib, f"infiniop{self._c_name}")
        if not self._takes_workspace:
            run = functools.partial(_without_workspace, run)
        return run, descriptor._pointer, descriptor.workspace_size, specs


def several(name: str, out: object, count: int) -> Sequence[object]:
    """The `out` of an operator with several outputs, any of which may be None."""
    if out is None:
        return [None] * count
    if not isinstance(out, tuple | list) or len(out) != count:
        raise wrong_type(f"{name}: out", out, f"a tuple of {count} arrays")
    return out


def _without_workspace(run: CData, descriptor: CData, _: CData, _size: int, *rest: CData) -> CData:
    return run(descriptor, *rest)


def _is_writable(tensor: Any) -> bool:
    return bool(tensor.is_cpu and not (tensor.requires_grad or tensor.is_neg()))


def _is_plain(value: object) -> bool:
    """Whether a parameter can key a cache: it cannot change, and equal ones mean the same."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number | np.dtype | type | None)


def _fast_key_suffices(
    arrays: Sequence[object], inputs: Sequence[Borrowed | tuple[None, CData, None]], out: object
) -> bool:
    """A fast key says nothing of copies that stood in for inputs, nor of a NumPy `out`'s gaps."""
    uncopied = all(borrowed[0] is array for borrowed, array in zip(inputs, arrays, strict=True))
    return uncopied and (type(out) is not _ndarray or out.flags.c_contiguous)


def _allocator(spec: Spec, as_tensor: bool) -> Callable[[], object]:
    shape, dtype = spec.shape, numpy_dtype(spec.dtype)
    if not as_tensor:
        return functools.partial(np.empty, shape, dtype)
    torch = sys.modules["torch"]
    # torch parses separate lengths faster than a tuple, and a device faster than its name.
    options = {"dtype": _torch_dtype(dtype), "device": torch.device("cpu")}
    return functools.partial(torch.empty, *(shape or [()]), **options)


@functools.cache
def _torch_dtype(dtype: np.dtype[np.generic]) -> object:
    return getattr(sys.modules["torch"], dtype.name)
