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
from .arrays import (
    Borrowed,
    Layout,
    Use,
    borrow,
    dense_copy,
    dense_strides,
    is_tensor,
    mark_written,
)
from .descriptors import OperatorDescriptor, TensorDescriptor, named_tensor, tensor_descriptor
from .dtypes import numpy_dtype
from .errors import Status, check, refusal, wrong_type
from .graph import captures, capturing
from .graph_memory import GraphMemory
from .limits import no_memory_for, out_of_memory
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
_BYTES = ffi.typeof("char[]")

_PLAIN_PARAMETERS = int, float, str, np.number, np.dtype, type, type(None)
_ABSENT: Any = None, _NULL, None  # in place of a Borrowed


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
        described: bool = True,
    ) -> None:
        """`tensors` names the outputs, then the inputs, as C does. An input "w?" may be None, and
        "cache!" is also written. `workspace` is whether C's run call has those two arguments, and
        `described` whether its outputs have descriptors."""
        names = [f"{name}: {tensor.rstrip('?!')}" for tensor in tensors.split()]
        self._outputs, self._inputs = names[:outputs], names[outputs:]
        marks = [tensor[-1] for tensor in tensors.split()[outputs:]]
        self._optional = [mark == "?" for mark in marks]
        self._uses: list[Use] = ["write" if mark == "!" else "read" for mark in marks]
        self._graph_uses: list[Use] = ["write" if mark == "!" else "follow" for mark in marks]
        self._written_inputs = [place for place, mark in enumerate(marks) if mark == "!"]
        self._name = name
        self._c_name = c_name
        self._plan = plan
        self._takes_workspace = workspace
        self._described = described

    def run(
        self, handle: Handle | None, out: Out[T], parameters: tuple[object, ...], *arrays: object
    ) -> T:
        """`call`, with a fast path, for an operator that writes one array and takes no scalars.

        The fast path is a cache of `call`, which makes an entry only if `borrow` has lent every
        array where it lies. An exact ndarray cannot hit that entry and deserve another verdict: its
        dtype and shape are in the key, cffi refuses it unless it is dense and, for `out`, writable,
        and C refuses it if it is misaligned. A tensor is put to `borrow` each time. Whatever goes
        wrong is left for `call` to meet again and explain.
        """
        key: tuple[object, ...] = (self, parameters)
        result: Any = out
        try:
            pointers = []
            for array in arrays:
                if type(array) is _ndarray:
                    key += (array.dtype, array.shape)
                    pointers.append(_from_buffer(array))
                elif array is None:
                    key += (None,)
                    pointers.append(_NULL)
                elif type(array) is QuantizedArray:
                    key += (array._layout,)
                    pointers.append(array._pointer)
                else:
                    pointer, layout = _lent_tensor(array, "read")
                    key += layout
                    pointers.append(pointer)
            writes_tensor = False
            if type(out) is _ndarray:
                key += (out.dtype, out.shape)
                target = _from_buffer(_BYTES, out, True)
            elif out is not None:
                target, layout = _lent_tensor(out, "write")
                key += layout
                writes_tensor = True

            cache = (default_handles["cpu"] if handle is None else handle)._cache
            if not captures and (entry := cache.get(key)):
                run, descriptor, size, allocate = entry
                scratch = workspace(size) if size else _NULL
                if out is None:
                    result = allocate()
                    target = _from_buffer(result) if type(result) is _ndarray else _address(result)
                status = None
                try:
                    status = run(descriptor, scratch, size, target, *pointers, _NULL)
                finally:
                    if writes_tensor and not status:
                        mark_written((out,))
                if not status:
                    return result  # type: ignore[no-any-return]
            fast_key = key
        except (AttributeError, KeyError, MemoryError, RuntimeError, TypeError, ValueError):
            fast_key = None
        result = self.call(handle, [out], parameters, arrays, fast_key=fast_key)[0]
        return result  # type: ignore[no-any-return]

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
        try:
            handle = handle_for("cpu", handle)
            graph = capturing() if captures else None
            uses = self._graph_uses if graph else self._uses
            inputs = [
                _ABSENT if array is None else borrow(name, array, use)
                for name, array, use in zip(self._inputs, arrays, uses, strict=True)
            ]
            targets = [
                _ABSENT if out is None else borrow(name, out, "write")
                for name, out in zip(self._outputs, outs, strict=True)
            ]
            layouts = tuple([layout for _, _, layout in inputs + targets])
            run, descriptor, size, specs = self._prepared(handle, layouts, parameters)
            as_tensor = any(map(is_tensor, arrays))
            if fast_key and specs[0] and _is_plain(parameters) and _in_place(arrays, inputs):
                entry = run, descriptor, size, _allocator(specs[0], as_tensor)
                handle._remember(fast_key, entry, descriptor)

            scratch = graph.workspace(size) if graph else workspace(size)
            results = list(outs)
            for i, spec in enumerate(specs):
                if spec and results[i] is None:
                    results[i] = _new_output(self._outputs[i], spec, as_tensor)
                    targets[i] = borrow(self._outputs[i], results[i], "write")
            for i, (array, pointer, _) in enumerate(inputs):
                if pointer is None:
                    inputs[i] = dense_copy(self._inputs[i], array)
            if graph:
                self._keep(graph, [*results, *arrays], targets + inputs)

            pointers = [pointer for _, pointer, _ in targets + inputs]
            status = None
            try:
                status = run(descriptor, scratch, size, *pointers, *scalars, _NULL)
            finally:
                # Ctrl-C during a kernel arrives as that returns, and before `status` is set.
                if _arrays.tensor_type and not (status or graph):
                    mark_written([*outs, *[arrays[place] for place in self._written_inputs]])
            check(status)
            return results
        except MemoryError as error:
            raise out_of_memory(self._name, error) from None

    def _keep(self, graph: GraphMemory, values: list[object], borrowed: list[Borrowed]) -> None:
        """Both lists have the outputs, then the inputs."""
        uses: list[Use] = ["write" for _ in self._outputs]
        names = self._outputs + self._inputs
        for argument in zip(names, values, borrowed, uses + self._graph_uses, strict=True):
            graph.keep(*argument)

    def _prepared(
        self, handle: Handle, layouts: tuple[Layout | None, ...], parameters: tuple[object, ...]
    ) -> _Prepared:
        """`prepare`, through the handle's cache."""
        if not _is_plain(parameters):
            return self.prepare(handle, layouts, parameters)
        key = layouts, self, parameters
        prepared: _Prepared | None = handle._cache.get(key)
        if prepared is None:
            prepared = self.prepare(handle, layouts, parameters)
            handle._remember(key, prepared, prepared[1])
        return prepared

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
        described = outputs + inputs if self._described else inputs
        descriptor = OperatorDescriptor(create, handle, *described, *arguments)
        # C cannot know of a shape that the caller gave both as a parameter and by the output.
        for name, output, spec in zip(self._outputs, outputs, specs, strict=True):
            if output and spec and output.shape != spec.shape:
                message = f"{name} has shape {list(output.shape)}, expected {list(spec.shape)}"
                raise refusal(Status.BAD_TENSOR_SHAPE, message)
            if output and spec and not self._described:
                _require_dense(name, output, spec)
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


def _require_dense(name: str, output: TensorDescriptor, spec: Spec) -> None:
    """For an output whose layout C takes on trust."""
    if output.dtype != spec.dtype:
        message = f"{name} has dtype {output.dtype}, expected {spec.dtype}"
        raise refusal(Status.BAD_TENSOR_DTYPE, message)
    if not output._has_strides(dense := dense_strides(spec.shape)):
        message = f"{name} has strides {list(output.strides)}, expected {list(dense)}"
        raise refusal(Status.BAD_TENSOR_STRIDES, message)


def _without_workspace(run: CData, descriptor: CData, _: CData, _size: int, *rest: CData) -> CData:
    return run(descriptor, *rest)


def _lent_tensor(value: object, use: Use) -> tuple[CData, Layout]:
    """For the fast path, which a KeyError leaves: it has no key for any other kind of array."""
    if type(value) is _arrays.tensor_type:
        _, pointer, layout = _arrays.borrow_tensor("", value, use)
        if pointer is not None:
            return pointer, layout
    raise KeyError


def _address(new_tensor: Any) -> CData:
    return _cast(_POINTER, new_tensor.data_ptr())


def _is_plain(value: object) -> bool:
    """Whether a parameter can key a cache: it cannot change, and equal ones mean the same."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN_PARAMETERS)


def _in_place(arrays: Sequence[object], inputs: Sequence[Borrowed]) -> bool:
    """Whether C reads each array itself, rather than a copy, of which a fast key says nothing."""
    pairs = zip(arrays, inputs, strict=True)
    return all(lent is array and pointer is not None for array, (lent, pointer, _) in pairs)


def _new_output(name: str, spec: Spec, as_tensor: bool) -> object:
    try:
        return _allocator(spec, as_tensor)()
    except (MemoryError, RuntimeError, ValueError) as error:
        raise no_memory_for(name, spec.shape) from error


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
