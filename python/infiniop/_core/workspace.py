"""Scratch memory for the functions that take arrays. Each thread has its own."""

import threading

from .native import CData, ffi

# A larger workspace is freed after its call, so that one outsize tensor is not paid for for ever.
KEEP_LIMIT = 256 << 20

_allocator = ffi.new_allocator(should_clear_after_alloc=False)


def allocate(size: int) -> CData:
    return _allocator("char[]", size)


class _Scratch(threading.local):
    size = 0
    memory: CData = ffi.NULL

    def __init__(self) -> None:
        self.token: CData = ffi.new("int64_t *")  # a sampler's result for one row


scratch = _Scratch()


def workspace(size: int) -> CData:
    if size <= scratch.size:
        return scratch.memory
    memory = allocate(size)
    if size <= KEEP_LIMIT:
        scratch.memory = memory
        scratch.size = size
    return memory
