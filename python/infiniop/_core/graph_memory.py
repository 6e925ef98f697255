"""The memory whose addresses a graph holds. It has to stay put, and serves one run at a time."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from threading import RLock
from typing import Any

import numpy as np

from .arrays import Borrowed, Use, borrow, is_tensor, mark_written
from .errors import Status, refusal
from .native import CData, ffi
from .quantized import QuantizedArray
from .workspace import allocate

_NULL = ffi.NULL


class _Turn:
    """The lock of one workspace. A signal handler may take it again: it never runs inside C."""

    def __init__(self) -> None:
        self.lock = RLock()
        _turns.add(weakref.ref(self, _turns.discard))


# No WeakSet, whose finalizer is Python code and so could swallow a Ctrl-C.
_turns: set[weakref.ref[_Turn]] = set()


def _renew_locks() -> None:
    """A forked child lacks the threads that held them."""
    for reference in list(_turns):
        if turn := reference():
            turn.lock = RLock()


os.register_at_fork(after_in_child=_renew_locks)


class GraphMemory:
    def __init__(self) -> None:
        self._kept: list[object] = []
        self._scratch: CData = allocate(0)
        # With those of the graphs that this one runs, and in one order, which rules out deadlock.
        self._turns = [_Turn()]
        # For each owner that can move its memory: an argument's name, and whether it has not.
        self._movable: dict[object, tuple[str, Callable[[], bool]]] = {}
        self._written: dict[int, object] = {}

    def workspace(self, size: int) -> CData:
        scratch = self._scratch
        if size > len(scratch):
            scratch = allocate(size)
            self._kept.append(scratch)
            self._scratch = scratch
        return scratch

    def keep(self, name: str, value: object, borrowed: Borrowed, use: Use) -> None:
        """Holds on to an argument of a call that is being recorded."""
        array, pointer, _ = borrowed
        self._kept.append(array)
        if use == "write" and is_tensor(array):
            self._written[id(array)] = array
        is_foreign = not (isinstance(value, np.ndarray) or is_tensor(value))
        if is_foreign and hasattr(value, "__dlpack__") and array.size:
            self._watch(id(value), name, lambda: borrow(name, value, use)[1] == pointer)

        owner: Any = array.data if isinstance(array, QuantizedArray) else array
        while isinstance(owner, np.ndarray):
            # NumPy will not resize an array that has a weak reference, even with refcheck=False.
            self._kept.append(weakref.ref(owner))
            owner = owner.base
        if is_tensor(owner):
            # A tensor can be given another storage, as Module.to does, so this one is held.
            storage = owner.untyped_storage()
            place = storage.data_ptr(), storage.nbytes()
            key = id(storage), place
            self._watch(key, name, lambda: (storage.data_ptr(), storage.nbytes()) == place)

    def keep_constants(self, *constants: object) -> None:
        self._kept += constants

    def _watch(self, key: object, name: str, is_in_place: Callable[[], bool]) -> None:
        if not is_in_place():
            message = f"{name} lends other memory each time, so a graph cannot follow it"
            raise refusal(Status.BAD_PARAM, message)
        self._movable.setdefault(key, (name, is_in_place))

    def include(self, inner: GraphMemory) -> None:
        """Takes on the memory of a graph that this one runs."""
        self._kept.append(inner)
        self._turns = sorted({*self._turns, *inner._turns}, key=id)
        self._movable |= inner._movable
        self._written |= inner._written

    def lend_to(self, launch: CData, graph: CData) -> int:
        """Waits for this thread's turn, checks the addresses, and returns the launch's status."""
        try:
            for turn in self._turns:
                turn.lock.acquire()
            if self._movable:
                self._require_in_place()
                mark_written(self._written.values())
            status: int = launch(graph, _NULL)
            for turn in self._turns:
                turn.lock.release()
        except BaseException:
            # Unlike `finally`, this also covers Ctrl-C during the release.
            for turn in self._turns:
                with suppress(RuntimeError):  # from a lock that this thread does not hold
                    turn.lock.release()
            raise
        return status

    def _require_in_place(self) -> None:
        for name, is_in_place in self._movable.values():
            if not is_in_place():
                problem = "has been moved, resized or freed since the capture"
                raise refusal(Status.BAD_PARAM, f"graph: the memory of {name} {problem}")
