"""Calls that are checked once and run often, without passing through Python again."""

from __future__ import annotations

import functools
import operator
import os
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Thread, current_thread
from typing import Any

from .errors import Status, check, refusal
from .graph_memory import GraphMemory
from .limits import out_of_memory, reports_memory
from .native import CData, ffi, lib
from .runtime import Resource

__all__ = ["Graph", "capture"]

_NULL = ffi.NULL
_launch = lib.infinirtGraphLuanch


class Graph(Resource):
    """The calls that ``capture`` recorded, which ``run`` replays in one call into C.

    A graph keeps the calls' arrays alive and has a workspace of its own, until it is closed or
    collected. Meanwhile NumPy refuses to resize those arrays, and ``run`` refuses a tensor whose
    storage has moved. Threads that run it take turns.
    """

    def __init__(self) -> None:
        # A weak reference: the pointer holds the memory, so that `close` frees both.
        self._memory: Callable[[], Any] = lambda: None

    def run(self) -> None:
        """Makes the calls, on what their arrays hold now. It stops at one that refuses its data."""
        if not (pointer := self._pointer):
            raise refusal(Status.BAD_PARAM, "graph: it is closed, or its capture did not finish")
        memory: GraphMemory = self._memory()
        try:
            if captures and (outer := capturing()):
                outer.include(memory)
                status = _launch(pointer, _NULL)
            else:
                status = memory.lend_to(_launch, pointer)
        except MemoryError as error:
            raise out_of_memory("graph", error) from None
        if status:
            check(status)


class _Recording:
    """One thread's capture. It is in `captures` from before C's begins until after that ends."""

    def __init__(self) -> None:
        self.memory = GraphMemory()
        self.abandoned = False
        self._watched: list[object] = []

    def begin(self) -> None:
        if capturing() or current_thread() in captures or lib.infinirtIsCapturing():
            raise refusal(Status.BAD_PARAM, "capture: this thread is already capturing")
        self.abandoned = False
        captures[current_thread()] = self
        check(lib.infinirtStreamBeginCapture(_NULL, lib.INFINIRT_STREAM_CAPTURE_MODE_THREAD_LOCAL))

    def end(self) -> CData | None:
        """C's graph, or None if this thread has no such capture. It may be called again."""
        if captures.get(current_thread()) is not self:
            self.abandoned = True  # only its own thread can end it, and `capturing` will
            return None
        made = ffi.new("void **")
        lib.infinirtStreamEndCapture(_NULL, made)  # which leaves NULL if it has ended already
        del captures[current_thread()]
        self._watched.clear()
        return ffi.gc(made[0], lib.infinirtGraphDestroy)

    def end_with(self, owner: object) -> None:
        """Ends the capture when `owner` is freed, unless it has ended by then."""
        self._watched.append(weakref.ref(owner, lambda _: self.end()))


# The open captures. A dict, since every call tests it and an empty one tests quickly.
captures: dict[Thread, _Recording] = {}


def _forget_other_threads() -> None:
    """A forked child has only the thread that forked."""
    for thread in captures.keys() - {current_thread()}:
        del captures[thread]


os.register_at_fork(after_in_child=_forget_other_threads)


def capturing() -> GraphMemory | None:
    """The memory of the graph that this thread's calls go to, if any."""
    if (recording := captures.get(current_thread())) is None:
        return None
    if recording.abandoned:
        recording.end()
    return recording.memory if lib.infinirtIsCapturing() else None


class _GuardedExit:
    """An `__exit__` that ends the capture even if Ctrl-C comes before its first line.

    No `try` can cover that moment. But a `with` statement drops the method that it looked up
    however it is left, and no traceback holds that object, so the capture can end with it.
    """

    def __get__(self, manager: _Capture | None, _: type) -> Callable[..., None]:
        if manager is None:
            return _Capture._leave
        leave = functools.partial(_Capture._leave, manager)
        if manager._graph is None:
            manager._recording.end_with(leave)
        return leave


class _Capture:
    def __init__(self) -> None:
        self._recording = _Recording()
        self._graph: Graph | None = None

    @reports_memory("capture")
    def __enter__(self) -> Graph:
        if self._graph is not None:
            raise refusal(Status.BAD_PARAM, "capture: it has been entered before; call it anew")
        self._graph = Graph()
        self._recording.end_with(self)  # for a caller other than `with`
        self._recording.begin()
        return self._graph

    @reports_memory("capture")
    def _leave(self, failure: type[BaseException] | None, *_: object) -> None:
        recorded = self._recording.end()
        if failure is not None:
            return
        if recorded is None or self._graph is None:
            raise refusal(Status.BAD_PARAM, "capture: it did not begin in this thread")
        made, memory = ffi.new("void **"), self._recording.memory
        check(lib.infinirtGraphInstantiate(made, recorded, _NULL, _NULL, 0))
        self._graph._memory = weakref.ref(memory)
        # The pointer holds the arrays, so they outlive a run that another thread's close overtakes.
        # Their holder is a finalizer that does nothing, in C: a lambda could swallow a Ctrl-C.
        executable = ffi.gc(made[0], lib.infinirtGraphExecDestroy)
        self._graph._pointer = ffi.gc(executable, functools.partial(operator.is_, memory))
        self._recording = _Recording()  # so that closing the graph frees the memory

    __exit__: Any = _GuardedExit()


def capture() -> AbstractContextManager[Graph, None]:
    """Records this thread's operator calls in a Graph, instead of running them::

        with infiniop.capture() as graph:
            y = infiniop.silu(x)
        graph.run()

    The calls' results exist, but hold nothing until ``Graph.run``. Parameters, numbers and lists
    are fixed now; only the arrays that are an operator's tensors are read at each run. The samplers
    are refused, as is an array that would have to be copied. NumPy's and torch's own work runs at
    once. An exception in the block, Ctrl-C included, ends the capture and leaves no graph.
    """
    return _Capture()
