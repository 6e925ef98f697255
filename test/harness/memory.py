"""All raw memory of the tests. A device with its own address space needs a twin of HostBlock."""

import ctypes
import mmap
from dataclasses import dataclass

import numpy as np

from infiniop._native import ffi

PAGE = mmap.PAGESIZE
PROT_NONE = 0

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@dataclass(frozen=True)
class Layout:
    """Where a block lies between its two unmapped pages, and what lies around it."""

    at_end: bool = True  # measured from the upper page, or else from the lower
    gap: int = 0  # in elements; a workspace's are bytes
    dirt: int = 0xFF  # 0xFF reads as NaN or -1, and 0x7F as a huge number


LAYOUTS = (
    Layout(at_end=True, gap=0, dirt=0xFF),
    Layout(at_end=False, gap=0, dirt=0x7F),
    Layout(at_end=False, gap=1, dirt=0xFF),
    Layout(at_end=True, gap=7, dirt=0x7F),
    Layout(at_end=False, gap=63, dirt=0x00),
)


class HostBlock:
    """A copy of an array, strides and all, with guard bytes round and between its elements."""

    def __init__(self, array, layout, writable):
        reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
        below = -sum(reach for reach in reaches if reach < 0) if array.size else 0
        span = sum(map(abs, reaches)) + array.itemsize if array.size else 0
        gap = layout.gap * array.itemsize
        size = ((span + gap) // PAGE + 1) * PAGE

        pages = np.frombuffer(mmap.mmap(-1, PAGE + size + PAGE), np.uint8)
        self._dirt = layout.dirt
        self._bytes = pages[PAGE:-PAGE]
        self._bytes[:] = layout.dirt
        first = below + (size - span - gap if layout.at_end else gap)
        # Raw elements, so that a copy keeps every bit of a NaN.
        raw = np.dtype(f"u{array.itemsize}")
        self._elements = np.ndarray(array.shape, raw, self._bytes, first, array.strides)
        self._elements[...] = array.view(raw)
        self._dtype = array.dtype
        self.pointer = ffi.cast("char *", self._bytes.ctypes.data + first)

        _protect(pages[:PAGE], PROT_NONE)
        _protect(pages[-PAGE:], PROT_NONE)
        if not writable:
            _protect(self._bytes, mmap.PROT_READ)

    def take(self):
        """Returns the elements, which the block then forgets, and checks the guard bytes."""
        elements = self._elements.copy()
        self._elements[...] = int.from_bytes([self._dirt] * elements.itemsize)
        assert (self._bytes == self._dirt).all(), "a guard byte was overwritten"
        return elements.view(self._dtype)


def _protect(pages, access):
    assert _mprotect(pages.ctypes.data, pages.size, access) == 0
