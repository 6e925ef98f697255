"""Scratch memory for the functions that take arrays.

Each thread has a block of its own. A signal handler or a finalizer may share it with the call that
it interrupts, since Python runs neither while that call is in C, and nothing is left in the block.
"""

from threading import get_ident

from .native import CData, ffi

# The bytes that all threads together keep between calls, so that an outsize tensor or a crowd of
# threads is not paid for for ever.
KEEP_LIMIT = 256 << 20

_allocator = ffi.new_allocator(should_clear_after_alloc=False)
_kept: dict[int, tuple[int, CData]] = {}  # a size and a block, by thread
_NOTHING = 0, ffi.NULL


def allocate(size: int) -> CData:
    try:
        return _allocator("char[]", size)
    except MemoryError:
        raise MemoryError(f"the workspace needs {size} bytes") from None


def workspace(size: int) -> CData:
    kept_size, memory = _kept.get(get_ident(), _NOTHING)
    if size <= kept_size:
        return memory
    memory = allocate(size)
    if size <= KEEP_LIMIT:
        _kept.pop(get_ident(), None)
        if size + sum(other for other, _ in _kept.copy().values()) > KEEP_LIMIT:
            _kept.clear()  # a call that is under way holds its own block
        _kept[get_ident()] = size, memory
    return memory
