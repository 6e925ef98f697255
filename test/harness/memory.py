"""All raw memory of the tests."""

import ctypes
import mmap
from dataclasses import dataclass

import numpy as np

from harness.capi import check
from infiniop._core.native import ffi, lib
from infiniop._core.runtime import current_device

PAGE = mmap.PAGESIZE
PROT_NONE = 0

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@dataclass(frozen=True)
class Layout:
    """Where a block lies within its pages, and what lies around it."""

    at_end: bool = True  # measured from their end, or else from their start
    gap: int = 0  # in elements; a workspace's are bytes
    dirt: int = 0xFF  # 0xFF reads as NaN or -1, and 0x7F as a huge number


LAYOUTS = (
    Layout(at_end=True, gap=0, dirt=0xFF),
    Layout(at_end=False, gap=0, dirt=0x7F),
    Layout(at_end=False, gap=1, dirt=0xFF),
    Layout(at_end=True, gap=7, dirt=0x7F),
    Layout(at_end=False, gap=63, dirt=0x00),
)


class Block:
    """A copy of an array, strides and all, with guard bytes round and between its elements."""

    def __init__(self, array, layout):
        reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
        below = -sum(reach for reach in reaches if reach < 0) if array.size else 0
        span = sum(map(abs, reaches)) + array.itemsize if array.size else 0
        gap = layout.gap * array.itemsize
        size = ((span + gap) // PAGE + 1) * PAGE

        self._pages = np.frombuffer(mmap.mmap(-1, PAGE + size + PAGE), np.uint8)
        self._dirt = layout.dirt
        self._bytes = self._pages[PAGE:-PAGE]
        self._bytes[:] = layout.dirt
        self._first = below + (size - span - gap if layout.at_end else gap)
        # Raw elements, so that a copy keeps every bit of a NaN.
        raw = np.dtype(f"u{array.itemsize}")
        self._elements = np.ndarray(array.shape, raw, self._bytes, self._first, array.strides)
        self._elements[...] = array.view(raw)
        self._dtype = array.dtype

    def peek(self):
        return self._elements.copy()

    def take(self):
        """Returns the elements, which the block then forgets, and checks the guard bytes."""
        elements = self.peek()
        self._elements[...] = int.from_bytes([self._dirt] * elements.itemsize)
        assert (self._bytes == self._dirt).all(), "a guard byte was overwritten"
        return elements.view(self._dtype)


class HostBlock(Block):
    """Between two unmapped pages."""

    def __init__(self, array, layout, writable):
        super().__init__(array, layout)
        self.pointer = ffi.cast("char *", self._bytes.ctypes.data + self._first)
        _protect(self._pages[:PAGE], PROT_NONE)
        _protect(self._pages[-PAGE:], PROT_NONE)
        if not writable:
            _protect(self._bytes, mmap.PROT_READ)

    def release(self):
        """For an input, after its call."""


class BangBlock(Block):
    """In an allocation of its own on BANG device 0, whose bounds the simulator checks."""

    def __init__(self, array, layout, writable):
        super().__init__(array, layout)
        block = ffi.new("void **")
        _on_bang(lib.infinirtMalloc, block, self._bytes.size)
        self._device = ffi.gc(block[0], lambda block: _on_bang(lib.infinirtFree, block))
        self.pointer = ffi.cast("char *", self._device) + self._first
        self._copy(self._device, ffi.from_buffer(self._bytes), lib.INFINIRT_MEMCPY_H2D)

    def peek(self):
        self._copy(ffi.from_buffer(self._bytes), self._device, lib.INFINIRT_MEMCPY_D2H)
        return super().peek()

    def release(self):
        """Device memory cannot be made read-only, so an input is compared instead."""
        after = np.empty_like(self._bytes)
        self._copy(ffi.from_buffer(after), self._device, lib.INFINIRT_MEMCPY_D2H)
        assert np.array_equal(after, self._bytes), "an input was overwritten"

    def _copy(self, dst, src, kind):
        _on_bang(lib.infinirtMemcpy, dst, src, self._bytes.size, kind)


def _on_bang(function, *arguments):
    with current_device("bang", 0):
        check(function(*arguments))


def _protect(pages, access):
    assert _mprotect(pages.ctypes.data, pages.size, access) == 0
