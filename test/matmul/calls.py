"""Calls of the C API with tensors that may be quantized."""

import numpy as np

import infiniop
from harness import CPUS, Operator, check, tensor
from infiniop._core.native import ffi, lib
from reference.matmul import Blocks, block_of

Q8, F32 = lib.INFINIOP_ACTIVATIONS_Q8, lib.INFINIOP_ACTIVATIONS_F32
Q8_FAST = lib.INFINIOP_ACTIVATIONS_Q8_FAST


def run(cpu, name, out, inputs, *settings, **options):
    cpu.run(name, [out], inputs, *settings, **options)
    return out


def create(name, *arguments):
    """A descriptor. A tuple stands for the arguments of `tensor`."""
    handle = CPUS[-1].handle(2)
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


def packed(blocks):
    return infiniop.pack(infiniop.QuantizedArray(blocks.data, blocks.dtype))
