"""Sample beside llama.cpp's chain, with the rows, jobs and read of the `sampler` suite."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, product

import numpy as np

import infiniop

from ..bench import Bench
from ..table import Row, at_least, at_most
from ..timing import Job, python_job
from .sampler import cases
from .sampler.cases import CHAT, GREEDY, NUCLEUS, Edits, Setting, synthetic
from .sampler.methods import agreement, from_python, methods
from .sampler.ours import read, sample_row, sample_rows
from .sampler.peers import LlamaChain, llama_cpp
from .sampler.tables import comparison, overheads, short_rows

PEERS = "llama-cpp-python", "transformers", "torch"

EDITED = replace(CHAT, edits=Edits(likely_history=False, allowed=0.5))
MIN_P = Setting(min_p=0.05)
# Each with its target, in reads.
REQUESTS = {
    GREEDY: 1.3,
    CHAT: 2,
    EDITED: 4,
    replace(CHAT, edits=Edits(likely_history=True, allowed=0.5)): 4,
    replace(CHAT, edits=Edits(likely_history=True, allowed=0.01)): 4,
    MIN_P: 3,
    NUCLEUS: 9,
    Setting(): 9,
}


def requests(bench: Bench) -> Iterator[Row]:
    """Microseconds a token. V = 151,936, F32, N(0, 3^2), one thread."""
    rows = synthetic()

    def jobs(request: Setting) -> dict[str, Job]:
        peer = {"llama.cpp": llama_cpp(rows, request)} if bench.peers else {}
        return {"ours": sample_row(rows[0], request), "read": read(rows), **peer}

    for request, times in bench.measure(REQUESTS, jobs):
        yield comparison(request, times, REQUESTS[request])


def logprobs(bench: Bench) -> Iterator[Row]:
    """Microseconds a token without and with the raw logprobs of the token and of the best 20."""
    rows = synthetic()

    def jobs(request: Setting) -> dict[str, Job]:
        return {
            "without": sample_row(rows[0], request),
            "with": sample_row(rows[0], replace(request, top_logprobs=20)),
            "read": read(rows),
        }

    for request, times in bench.best(REQUESTS, jobs):
        added = (times["with"] - times["without"]) / times["read"]
        yield {"setting": str(request), **times, "reads added": added, **at_most(added, 5)}


def batches(bench: Bench) -> Iterator[Row]:
    """Microseconds for B different rows, which take the settings of the first table in turn."""

    def jobs(count: int) -> dict[str, Job]:
        job = partial(sample_rows, synthetic(count=count), list(islice(cycle(REQUESTS), count)))
        return {
            "a call each": job(batch=False),
            "1 thread": job(batch=True),
            "2 threads": job(batch=True, threads=2),
        }

    for count, times in bench.best([64], jobs):
        cost = times["1 thread"] / times["a call each"]
        gain = times["1 thread"] / times["2 threads"]
        for measure, before, after, ratio, verdict in (
            ("batch / a call each", "a call each", "1 thread", cost, at_most(cost, 1)),
            ("gain from 2 threads", "1 thread", "2 threads", gain, at_least(gain, 1.8)),
        ):
            pair = {"before": times[before], "after": times[after]}
            yield {"B": count, "measure": measure, **pair, "ratio": ratio, **verdict}


def calls(bench: Bench) -> Iterator[Row]:
    """Microseconds that `sample` adds to the C call, with scalar settings and a seed."""

    def jobs(kind: str) -> dict[str, Job]:
        rows, logits = short_rows(kind)
        # Greedy, so that the C call's time is small and does not depend on the draw.
        call = partial(infiniop.sample, logits, temperature=0.8, top_k=1, top_p=0.9, seed=7, step=3)
        return {
            "from C": sample_rows(rows, [GREEDY] * len(rows), batch=True),
            "from Python": python_job(call),
        }

    return overheads(bench, ["NumPy row", "NumPy batch of 4"], jobs, limit=5)


def kept_sets(bench: Bench) -> Iterator[Row]:
    """The tokens kept with `order="llama.cpp"`, against llama.cpp's chain, on eight rows each."""
    if not bench.peers:
        return
    all_filters = Setting(40, 0.95, 1.5, min_p=0.05)
    sources = "N(0, 3^2)", *cases.MODELS
    for source, request in bench.each(
        product(sources, (CHAT, EDITED, MIN_P, all_filters, NUCLEUS))
    ):
        rows = cases.real(source) if source in cases.MODELS else synthetic(count=8)
        ours, theirs = np.zeros_like(rows), np.zeros_like(rows)
        for i, row in enumerate(rows):
            arguments = request.arguments(row)
            ours[i] = infiniop.sample(row, **arguments, order="llama.cpp", probs=True).probs
            LlamaChain(row, request).call("write_probs", row, theirs[i])
        differences = ((ours > 0) != (theirs > 0)).sum(1)
        yield {
            "rows": source,
            "setting": str(request),
            "equal sets": int((differences == 0).sum()),
            "tokens kept": int(np.count_nonzero(ours)),
            "tokens that differ": int(differences.sum()),
            "largest gap in probability": f"{abs(ours - theirs).max():.0e}",
        }


TABLES = (requests, from_python, methods, logprobs, batches, calls, kept_sets, agreement)
