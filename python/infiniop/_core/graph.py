"""Calls that are checked once and run often, without passing through Python again."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from .arrays import is_tensor
from .errors import Status, check, refusal
from .native import CData, ffi, lib
from .runtime import Resource
from .workspace import allocate

__all__ = ["Graph", "capture"]


class Graph(Resource):
    """The calls that ``capture`` recorded, which ``run`` replays in one call into C.

    A graph keeps the calls' arrays alive and has a workspace of its own, until it is closed or
    collected. Do not resize those arrays meanwhile. Any thread may run it, but one at a time.
    """

    def __init__(self) -> None:
        self._kept: list[object] = []
        self._scratch: CData = allocate(0)

    def run(self) -> None:
        """Makes the calls, on what their arrays hold now. It stops at one that refuses its data."""
        if not (pointer := self._pointer):
            raise refusal(Status.BAD_PARAM, "graph: it is closed, or its capture did not finish")
        if outer := capturing():
            outer._kept.append(pointer)
        check(lib.infinirtGraphLuanch(pointer, ffi.NULL))

    def _keep(self, *arrays: Any) -> None:
        # A tensor can be given other memory, as Module.to does, so its storage is held instead.
        self._kept += [array.untyped_storage() if is_tensor(array) else array for array in arrays]

    def _workspace(self, size: int) -> CData:
        if size > len(self._scratch):
            self._scratch = allocate(size)
            self._kept.append(self._scratch)
        return self._scratch


# The open captures, by thread. A dict, since every call tests it and an empty one tests quickly.
captures: dict[int, Graph] = {}


def _forget_other_threads() -> None:
    """A forked child has only the thread that forked, and reuses the others' identities."""
    for thread in captures.keys() - {get_ident()}:
        del captures[thread]


os.register_at_fork(after_in_child=_forget_other_threads)


def capturing() -> Graph | None:
    return captures.get(get_ident())


@contextmanager
def capture() -> Iterator[Graph]:
    """Records this thread's operator calls in a Graph, instead of running them::

        with infiniop.capture() as graph:
            y = infiniop.silu(x)
        graph.run()

    The calls' results exist, but hold nothing until ``Graph.run``. Parameters, numbers and lists
    are fixed now; only the arrays that are an operator's tensors are read at each run. The samplers
    are refused, as is an array that would have to be copied. NumPy's and torch's own work runs at
    once. An exception in the block leaves no graph.
    """
    graph, made = Graph(), ffi.new("void **")
    check(lib.infinirtStreamBeginCapture(ffi.NULL, lib.INFINIRT_STREAM_CAPTURE_MODE_THREAD_LOCAL))
    captures[get_ident()] = graph
    try:
        yield graph
    finally:
        del captures[get_ident()]
        status = lib.infinirtStreamEndCapture(ffi.NULL, made)
        recorded = ffi.gc(made[0], lib.infinirtGraphDestroy)
    check(status)
    check(lib.infinirtGraphInstantiate(made, recorded, ffi.NULL, ffi.NULL, 0))
    # The pointer holds the arrays, so they outlive a run that another thread's close overtakes.
    kept, graph._kept = graph._kept, []
    graph._pointer = ffi.gc(made[0], lambda exec, _=kept: lib.infinirtGraphExecDestroy(exec))
    graph._scratch = ffi.NULL
