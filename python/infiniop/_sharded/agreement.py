"""Whether the ranks have made the same call, and one Error for all of them if they have not."""

import hashlib
from typing import Any, TypeAlias

from .._core.errors import Error, Status, refusal, shown
from .._core.limits import out_of_memory
from .._sampling.params import Params
from .jobs import Job
from .ranks import Header, Ranks
from .records import advise

# A value in words, which can be sent whatever its type.
_Spelt: TypeAlias = "str | list[_Spelt]"


def digest_of(job: Job, settings_digest: int) -> int:
    text = repr((job.facts(), settings_digest))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def first_error(ranks: Ranks, error: Exception | None) -> Error:
    """That of the first rank that has one. This is a collective."""
    if isinstance(error, MemoryError):
        error = out_of_memory(ranks.name, error)
    elif error is not None and not isinstance(error, Error):
        error = refusal(Status.BAD_PARAM, f"{ranks.name}: an argument raised {error!r}")
    errors: list[Error | None] = ranks.compare_notes(error)
    rank, first = next((rank, own) for rank, own in enumerate(errors) if own is not None)
    if all(own is not None and own.message == first.message for own in errors):
        return first
    return type(first)(first.status, f"{first.message} (on rank {rank})")


def difference(ranks: Ranks, job: Job, headers: list[Header]) -> Error:
    """Names an argument in which two ranks differ. This is a collective."""
    rank = next(rank for rank, own in enumerate(headers) if own.digest != headers[0].digest)
    notes = ranks.compare_notes(_notes_on(job))
    first, other = notes[0], notes[rank]
    problem = f"the settings differ between rank 0 and rank {rank}"
    for name in first | other:
        (key, value), (other_key, other_value) = (
            own.get(name, (None, "not given")) for own in (first, other)
        )
        if key != other_key:
            name, value, other_value = _narrowed(name, value, other_value)
            problem = f"{name} is {value} on rank 0 and {other_value} on rank {rank}"
            break
    return refusal(Status.BAD_PARAM, f"{ranks.name}: {problem}, expected the same on every rank")


def _notes_on(job: Job) -> dict[str, tuple[object, _Spelt]]:
    """For each argument, a key that does not depend on its spelling, and its value."""

    def key_of(settings: dict[str, object]) -> int:
        params = Params(job.name, settings, job.batch, job.wanted.status)
        return int(advise(params.structs, 1).digest)

    notes = {name: (value, _spelt(value)) for name, value in job.facts().items()}
    for name, value in job.settings.items():
        if (key := key_of({name: value})) != key_of({}):
            notes[name] = key, _spelt(value)
    return notes


def _spelt(value: Any) -> _Spelt:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_spelt, value)) if isinstance(value, list) else shown(value)


def _narrowed(name: str, first: _Spelt, other: _Spelt) -> tuple[str, str, str]:
    """Where two values first differ, and what each has there. Histories part at their ends."""
    if not (isinstance(first, list) and isinstance(other, list)):
        first, other = ("a list" if isinstance(own, list) else own for own in (first, other))
        return name, first, other
    for index, pair in enumerate(zip(first, other, strict=False)):
        if pair[0] != pair[1]:
            return _narrowed(f"{name}[{index}]", *pair)
    return f"the length of {name}", str(len(first)), str(len(other))
