"""Host arrays on a device with memory of its own, for the length of one call."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeAlias

from .descriptors import TensorDescriptor
from .dtypes import numpy_dtype
from .errors import Status, check, last_error
from .native import CData, ffi, lib
from .runtime import current_device

HostTensor: TypeAlias = tuple[TensorDescriptor, CData]


def run_staged(
    launch: Callable[..., int],
    device: tuple[str, int],
    workspace_size: int,
    outputs: Sequence[HostTensor],
    inputs: Sequence[HostTensor],
) -> int:
    """Calls `launch` with device pointers to a workspace, the outputs and the inputs.

    The outputs go to the device too, so that what a call leaves unwritten stays as it was.
    """
    switch = current_device(*device)
    try:
        with switch:
            return _run_on_copies(launch, workspace_size, outputs, inputs)
    except BaseException:
        switch.restore()  # Ctrl-C may have come just as `with` was doing so
        raise


def _run_on_copies(
    launch: Callable[..., int],
    workspace_size: int,
    outputs: Sequence[HostTensor],
    inputs: Sequence[HostTensor],
) -> int:
    with ExitStack() as blocks:
        workspace = _allocate(blocks, workspace_size)
        copies = [_DeviceCopy(blocks, *tensor) for tensor in (*outputs, *inputs)]
        status = launch(workspace, *(copy.pointer for copy in copies))
        for copy in copies[: len(outputs)]:
            copy.download()
    return status


def _allocate(blocks: ExitStack, size: int) -> CData:
    block = ffi.new("void **")
    if status := lib.infinirtMalloc(block, size):
        error = last_error(status)
        raise MemoryError(error.message) if status == Status.INTERNAL_ERROR else error
    blocks.callback(lambda: check(lib.infinirtFree(block[0])))
    return ffi.cast("char *", block[0])


class _DeviceCopy:
    """A tensor on the device, with the same strides. Gaps between the elements are not touched."""

    def __init__(self, blocks: ExitStack, tensor: TensorDescriptor, host: CData) -> None:
        self._host = ffi.cast("char *", host)
        self._starts, self._length = _dense_runs(tensor)
        lowest, highest = min(self._starts, default=0), max(self._starts, default=0)
        self.pointer = _allocate(blocks, highest - lowest + self._length) - lowest
        self._copy(self.pointer, self._host, lib.INFINIRT_MEMCPY_H2D)

    def download(self) -> None:
        self._copy(self._host, self.pointer, lib.INFINIRT_MEMCPY_D2H)

    def _copy(self, dst: CData, src: CData, kind: int) -> None:
        for start in self._starts:
            check(lib.infinirtMemcpy(dst + start, src + start, self._length, kind))


def _dense_runs(tensor: TensorDescriptor) -> tuple[set[int], int]:
    """Where each unbroken stretch of elements starts, and the length of one, in bytes."""
    axes, length = list(zip(tensor.shape, tensor.strides, strict=True)), 1
    while axes and (axes[-1][0] == 1 or axes[-1][1] == length):
        length *= axes.pop()[0]
    item = numpy_dtype(tensor.dtype).itemsize
    starts = {0}
    for count, stride in axes:
        starts = {start + i * stride * item for start in starts for i in range(count)}
    return starts, length * item
