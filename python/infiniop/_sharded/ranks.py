"""A process group's collectives on NumPy arrays, and the opening round of a call.

A collective needs messages of one size, but the ranks cannot know that they agree until they have
talked. So a call opens with a message whose size the calls before it have settled: a header, and
room for a payload. In a steady loop the payload fits, and that one round carries all.
"""

import os
import struct
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist

from .._core.types import NumPyArray

# Past this many bytes of all ranks' payloads, one more round adds little to their cost.
_MOST_ROOM = 16 << 20
# This much padding from all ranks costs less than the round that a growing batch would need.
_MOST_PADDING = 64 << 10

_HEADER = struct.Struct("<qQ?7x8s")

# torch has renamed it.
_ALL_GATHER = (
    "all_gather_single" if hasattr(dist, "all_gather_single") else "all_gather_into_tensor"
)


class Header(NamedTuple):
    length: int  # of the rank's slice, or -1 if it cannot tell
    digest: int = 0  # of all that the ranks must have in common
    failed: bool = False


class _Messages:
    """The opening round's buffers. They are kept, since new ones would cost page faults."""

    def __init__(self, room: int, ranks: int) -> None:
        self.room = room
        own = np.zeros(_HEADER.size + -(-room // 8) * 8, np.uint8)
        gathered = np.empty((ranks, len(own)), np.uint8)
        with torch.inference_mode(False):  # or else no later call outside it could write to them
            self.tensors = _bytes_of(gathered), _bytes_of(own)
        self.header, self.payload = np.split(own, [_HEADER.size])
        self.headers, self.payloads = np.hsplit(gathered, [_HEADER.size])


@dataclass
class _Settled:
    """What the ranks of a group have learnt together, and so hold alike."""

    messages: _Messages
    lengths: tuple[int, ...] = ()
    seed: int = 0


_groups: "weakref.WeakKeyDictionary[Any, _Settled]" = weakref.WeakKeyDictionary()


class Ranks:
    """A group, during one call of the function `name`."""

    def __init__(self, name: str, group: Any) -> None:
        self.name, self._group = name, group
        self.rank: int = group.rank()
        self.size: int = group.size()
        if group not in _groups:
            _groups[group] = _Settled(_Messages(0, self.size))
        self.settled = _groups[group]

    def open(self, header: Header, payload: NumPyArray | None) -> list[Header]:
        """Also sends the payload if there is room, and renews the seed."""
        messages = self.settled.messages
        _HEADER.pack_into(messages.header.data, 0, *header, os.urandom(8))
        if payload is not None and (size := payload.nbytes) <= messages.room:
            messages.payload[:size].view(payload.dtype).reshape(payload.shape)[...] = payload
        getattr(dist, _ALL_GATHER)(*messages.tensors, self._group)
        fields = list(_HEADER.iter_unpack(messages.headers.tobytes()))
        self.settled.seed = int.from_bytes(fields[0][-1])
        return [Header(*own[:-1]) for own in fields]

    def payloads(self, payload: NumPyArray) -> NumPyArray:
        """All ranks', once the headers show that they have one shape. They last until `open`."""
        size, messages = payload.nbytes, self.settled.messages
        room = size if size * self.size <= _MOST_ROOM else 0
        if not 0 <= (messages.room - room) * self.size <= _MOST_PADDING:
            self.settled.messages = _Messages(room, self.size)
        if size > messages.room:
            return self.all_gather(payload)
        return messages.payloads[:, :size].view(payload.dtype).reshape(self.size, *payload.shape)

    def all_gather(self, own: NumPyArray) -> NumPyArray:
        gathered = np.empty((self.size, *own.shape), own.dtype)
        getattr(dist, _ALL_GATHER)(_bytes_of(gathered), _bytes_of(own), self._group)
        return gathered

    def all_to_all(self, own: NumPyArray, sent: list[int], received: list[int]) -> NumPyArray:
        """The lists count elements, for each rank. The result is flat."""
        result = np.empty(sum(received), own.dtype)
        splits = ([count * own.itemsize for count in counts] for counts in (received, sent))
        dist.all_to_all_single(_bytes_of(result), _bytes_of(own), *splits, self._group)
        return result

    def compare_notes(self, own: object) -> list[Any]:
        """Slow, and only for explaining a failure."""
        notes = [None] * self.size
        dist.all_gather_object(notes, own, self._group)
        return notes


def _bytes_of(array: NumPyArray) -> Any:
    """torch takes only writable arrays."""
    if not (array.flags.c_contiguous and array.flags.writeable):
        array = array.copy()
    return torch.from_numpy(array.reshape(-1).view(np.uint8))
