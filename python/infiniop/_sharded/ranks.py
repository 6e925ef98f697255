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

# Past this, a round of its own costs a payload less than a copy into the message does.
_MOST_ROOM = 8 << 20
# Up to this, padding costs less than the round that a batch which grows again would need.
_MOST_PADDING = 32 << 10

_HEADER = struct.Struct("<qQ?7x8s")
_NOTHING = np.empty(0, np.uint8)

# The older name of `all_gather_single`.
_ALL_GATHER = (
    "all_gather_single" if hasattr(dist, "all_gather_single") else "all_gather_into_tensor"
)


class Header(NamedTuple):
    length: int  # of the rank's slice, or -1 if it cannot tell
    digest: int = 0  # of all that the ranks must have in common
    failed: bool = False


@dataclass
class _Settled:
    """What the ranks of a group have learnt together, and so hold alike."""

    lengths: tuple[int, ...] = ()
    seed: int = 0
    room: int = 0


_groups: "weakref.WeakKeyDictionary[Any, _Settled]" = weakref.WeakKeyDictionary()


class Ranks:
    """A group, during one call of the function `name`."""

    def __init__(self, name: str, group: Any) -> None:
        self.name, self._group = name, group
        self.rank: int = group.rank()
        self.size: int = group.size()
        self.settled = _groups.get(group) or _groups.setdefault(group, _Settled())

    def open(self, header: Header, payload: NumPyArray | None) -> tuple[list[Header], NumPyArray]:
        """Returns all headers, and what `payloads` takes. It also renews the seed."""
        room, own = self.settled.room, _NOTHING if payload is None else payload
        message = np.empty(_HEADER.size + room, np.uint8)
        _HEADER.pack_into(message.data, 0, *header, os.urandom(8))
        used = own.nbytes if own.nbytes <= room else 0
        if used:
            message[_HEADER.size :][:used].view(own.dtype).reshape(own.shape)[...] = own
        message[_HEADER.size + used :] = 0
        messages = self.all_gather(message)
        fields = list(_HEADER.iter_unpack(messages[:, : _HEADER.size].tobytes()))
        self.settled.seed = int.from_bytes(fields[0][-1])
        return [Header(*own[:-1]) for own in fields], messages[:, _HEADER.size :]

    def payloads(self, payload: NumPyArray, opened: NumPyArray) -> NumPyArray:
        """All ranks' payloads, once the headers have shown that they have one shape."""
        size, room = payload.nbytes, self.settled.room
        if not 0 <= room - size <= _MOST_PADDING:
            self.settled.room = -(-size // 8) * 8 if size <= _MOST_ROOM else 0
        if size > room:
            return self.all_gather(payload)
        return opened[:, :size].view(payload.dtype).reshape(self.size, *payload.shape)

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
