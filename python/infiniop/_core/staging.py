"""Host arrays on a device with memory of its own, for the length of one call."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

from .descriptors import TensorDescriptor
from .dtypes import numpy_dtype
from .errors import check
from .native import CData, ffi, lib
from .runtime import current_device

HostTensor: TypeAlias = tuple[TensorDescriptor, CData]


@contextmanager
def staged(
    device: str,
    device_id: int,
    workspace_size: int,
    outputs: Sequence[HostTensor],
    inputs: Sequence[HostTensor],
) -> Iterator[list[CData]]:
    """Device pointers to a workspace, the outputs and the inputs. The outputs then come back.

    The outputs go to the device too, so that what a call leaves unwritten stays as it was.
    """
    with current_device(device, device_id), ExitStack() as blocks:
        workspace = _allocate(blocks, workspace_size)
        copies = [_DeviceCopy(blocks, *tensor) for tensor in (*outputs, *inputs)]
        yield [workspace, *(copy.pointer for copy in copies)]
        for copy in copies[: len(outputs)]:
            copy.download()


def _allocate(blocks: ExitStack, size: int) -> CData:
    block = ffi.new("void **")
    check(lib.infinirtMalloc(block, size))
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
