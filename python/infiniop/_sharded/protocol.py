"""The rounds of a call. Every choice follows from what all ranks know, so they choose alike."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from .._core.native import CData, lib
from .._core.types import NumPyArray
from .agreement import difference, digest_of, first_error
from .jobs import Job, Outputs
from .ranks import Header, Ranks
from .records import UNDECIDED, advise, merge_records, write_records

# With fewer bytes of whole rows than this, a round costs more than the bytes that it could save.
_WORTH_A_ROUND = 4 << 20


class Route(Enum):
    RECORDS = auto()  # all ranks merge all records; the undecided rows go on by another route
    GATHER = auto()  # every rank gets every row
    SHARE = auto()  # each rank gets some of the rows, and then all get the outputs


def perform(ranks: Ranks, make_job: Callable[[], Job]) -> Outputs:
    job, route, payloads = _agree(ranks, make_job)
    lengths = ranks.settled.lengths
    if route is Route.GATHER:
        return job.run(_joined(payloads, lengths))

    if route is Route.SHARE:
        outputs = _share(ranks, job, np.arange(job.rows))
    else:
        outputs = merge_records(job, payloads, sum(lengths))
        if len(rows := (outputs["tokens"] == UNDECIDED).nonzero()[0]):
            if _is_large(ranks, job, len(rows)):
                found = _share(ranks, job, rows)
            else:
                found = job.run_rows(_gather(ranks, job.logits[rows]), rows)
            for name, values in found.items():
                outputs[name][rows] = values
    if not job.wanted.status and np.count_nonzero(outputs["status"]):
        return job.run(_gather(ranks, job.logits))  # which raises what the unsharded call does
    return job.shaped(outputs)


def _agree(ranks: Ranks, make_job: Callable[[], Job]) -> tuple[Job, Route, NumPyArray]:
    """The opening round, twice if the slices' lengths are new. Returns the route's payloads."""
    job = None
    while True:
        error, lengths = None, ranks.settled.lengths
        header, route, payload = Header(-1), Route.GATHER, None
        try:
            job = job or make_job()
            header = Header(job.logits.shape[1])
            if lengths and header.length == lengths[ranks.rank]:
                digest, route, payload = _opening(ranks, job)
                header = Header(header.length, digest)
        except Exception as raised:  # The others are waiting, so this rank has to join them.
            error, header = raised, header._replace(failed=True)
        headers = ranks.open(header, payload)

        found = tuple(own.length for own in headers)
        if found != lengths and min(found) >= 0:
            ranks.settled.lengths = found
        elif any(own.failed for own in headers):
            raise first_error(ranks, error) from error
        else:
            assert job is not None and payload is not None
            if any(own.digest != header.digest for own in headers):
                raise difference(ranks, job, headers)
            return job, route, ranks.payloads(payload)


def _opening(ranks: Ranks, job: Job) -> tuple[int, Route, NumPyArray]:
    """The digest of the call, its route, and this rank's payload for that."""
    lengths = ranks.settled.lengths
    job.use_seed(ranks.settled.seed)
    # A vocabulary that no operator takes is left for `run` to refuse.
    vocabulary = min(max(sum(lengths), 1), lib.INFINIOP_MAX_VOCABULARY)
    given_count = 0 if job.given is None else job.given.shape[1]
    advice = advise(job.structs, vocabulary, job.wanted.top_count, given_count)
    route = _route(ranks, job, advice) if vocabulary == sum(lengths) else Route.GATHER
    if route is Route.RECORDS:
        payload = write_records(job, sum(lengths[: ranks.rank]), vocabulary, advice.record_bytes)
    else:
        payload = _padded(job.logits if route is Route.GATHER else job.logits[:0], lengths)
    return digest_of(job, advice.digest), route, payload


def _route(ranks: Ranks, job: Job, advice: CData) -> Route:
    wanted, count = job.wanted, len(job.structs)
    if wanted.probs or wanted.scores or job.rows == 0:
        return Route.GATHER  # Those outputs are larger than the rows.
    is_large = _is_large(ranks, job, job.rows)
    have_outputs = not (wanted.entropy or wanted.rank or wanted.kept)
    can_hold = job.logits.itemsize < 8 and (job.given is None or job.given.size > 0)
    are_small = advice.record_bytes < max(ranks.settled.lengths) * job.logits.itemsize
    # A hope that fails costs a round, which only a large batch can afford.
    are_likely = advice.sure == count or (is_large and advice.sure + advice.hopeful > count / 2)
    if have_outputs and can_hold and are_small and are_likely:
        return Route.RECORDS
    return Route.SHARE if is_large else Route.GATHER


def _is_large(ranks: Ranks, job: Job, rows: int) -> bool:
    size = rows * sum(ranks.settled.lengths) * job.logits.itemsize
    return ranks.size > 1 and rows > 1 and size >= _WORTH_A_ROUND


def _padded(slices: NumPyArray, lengths: tuple[int, ...]) -> NumPyArray:
    """An all-gather takes one length from all."""
    missing = max(lengths) - slices.shape[1]
    return np.pad(slices, ((0, 0), (0, missing))) if missing else slices


def _joined(padded: NumPyArray, lengths: tuple[int, ...]) -> NumPyArray:
    return np.hstack([part[:, :length] for part, length in zip(padded, lengths, strict=True)])


def _gather(ranks: Ranks, slices: NumPyArray) -> NumPyArray:
    lengths = ranks.settled.lengths
    return _joined(ranks.all_gather(_padded(slices, lengths)), lengths)


def _share(ranks: Ranks, job: Job, rows: NumPyArray) -> Outputs:
    """Deals the rows out by an all-to-all, and gathers their outputs."""
    lengths, most = ranks.settled.lengths, -(-len(rows) // ranks.size)
    shares = [rows[rank * most :][:most] for rank in range(ranks.size)]
    own = shares[ranks.rank]
    sent = [len(share) * lengths[ranks.rank] for share in shares]
    received = [len(own) * length for length in lengths]
    slices = job.logits if len(rows) == job.rows else job.logits[rows]
    parts = np.split(ranks.all_to_all(slices, sent, received), np.cumsum(received[:-1]))

    forms = job.forms(most, sum(lengths))
    fields = [(name, form[1], form[0][1:]) for name, form in forms.items() if form]
    table = np.zeros(most, fields)
    if len(own):
        whole = np.hstack([part.reshape(len(own), -1) for part in parts])
        for name, values in job.run_rows(whole, own).items():
            table[name][: len(own)] = values
    table = ranks.all_gather(table).reshape(-1)[: len(rows)]
    return {name: table[name].copy() for name, *_ in fields}
