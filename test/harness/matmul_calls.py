"""Calls of the C API with tensors that may be quantized."""

import numpy as np

from harness import CPUS, LAYOUTS, Operator, check, tensor
from harness.capi import describe as describe_array
from infiniop._core.native import ffi, lib
from reference.matmul import Blocks, block_of

Q8, F32 = lib.INFINIOP_ACTIVATIONS_Q8, lib.INFINIOP_ACTIVATIONS_F32


def describe(array):
    if not isinstance(array, Blocks):
        return describe_array(array)
    length, size = block_of(array.dtype)
    strides = [step // size * length for step in array.data.strides[:-1]]
    return tensor(array.shape, array.dtype, [*strides, 1])


def run(cpu, name, out, inputs, create=(), call=(), threads=1, layout=LAYOUTS[0]):
    """As Target.run, with further arguments for creating the descriptor. Returns `out`."""
    tensors = [out, *inputs]
    operator = Operator(name, cpu.handle(threads), *map(describe, tensors), *create)
    # As 16-bit words, blocks keep their alignment in every layout.
    arrays = [t.data.view(np.uint16) if isinstance(t, Blocks) else t for t in tensors]
    dirt = np.full(operator.workspace_size, layout.dirt, np.uint8)
    workspace = cpu.block(dirt, layout, writable=True)
    blocks = [cpu.block(array, layout, writable=i == 0) for i, array in enumerate(arrays)]
    try:
        operator(workspace.pointer, dirt.size, *(block.pointer for block in blocks), *call)
    finally:
        workspace.take()
        arrays[0][...] = blocks[0].take()
    return out


def create(name, *arguments, checks="default"):
    """A descriptor. A tuple stands for the arguments of `tensor`."""
    handle = CPUS[-1].handle(threads=2)
    check(lib.infiniopSetChecks(handle, checks.encode()))
    return Operator(name, handle, *(tensor(*a) if isinstance(a, tuple) else a for a in arguments))


def path_of(operator):
    name = ffi.new("const char **")
    check(lib.infiniopGetMulMatPath(operator.pointer, name))
    return ffi.string(name[0]).decode()


def views(array):
    """The same values in other layouts. The rows of Blocks stay dense."""
    quantized = isinstance(array, Blocks)
    data = array.data if quantized else array
    axes = range(data.ndim - quantized)

    def stored(order):
        return np.ascontiguousarray(data.transpose(order)).transpose(np.argsort(order))

    margin = block_of(array.dtype)[1] if quantized else 3
    layouts = [
        np.concatenate([data, data[..., :margin]], -1)[..., : data.shape[-1]],
        np.flip(np.flip(data, axes).copy(), axes),
        stored([*reversed(axes), *range(len(axes), data.ndim)]),
        np.stack([data, data], len(axes))[(slice(None),) * len(axes) + (0,)],
    ]
    return [Blocks(view, array.dtype) if quantized else view for view in layouts]
