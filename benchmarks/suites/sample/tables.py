"""Sample's tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, product

import numpy as np

import infiniop

from ...bench import Bench
from ...table import Row, at_least, at_most
from ...timing import Job, python_job
from ..sampler import cases
from ..sampler.cases import Rows, Setting, synthetic
from ..sampler.ours import read
from ..sampler.tables import comparison
from .cases import CHAT, EDITED, MIN_P, NUCLEUS, REQUESTS, Request
from .ours import row_job, rows_job
from .peers import llama_chain, llama_probs


def requests(bench: Bench) -> Iterator[Row]:
    """Microseconds a token. V = 151,936, F32, N(0, 3^2), one thread."""
    rows = synthetic()

    def jobs(request: Request) -> dict[str, Job]:
        peer = {"llama.cpp": llama_chain(rows[0], request).job(rows)} if bench.peers else {}
        return {"ours": row_job(rows[0], request), "read": read(rows), **peer}

    for request, times in bench.measure(REQUESTS, jobs):
        yield comparison(request, times, REQUESTS[request])


def logprobs(bench: Bench) -> Iterator[Row]:
    """Microseconds a token without and with the raw logprobs of the token and of the best 20."""
    rows = synthetic()

    def jobs(request: Request) -> dict[str, Job]:
        return {
            "without": row_job(rows[0], request),
            "with": row_job(rows[0], replace(request, top_logprobs=20)),
            "read": read(rows),
        }

    for request, times in bench.best(REQUESTS, jobs):
        added = (times["with"] - times["without"]) / times["read"]
        yield {"setting": str(request), **times, "reads added": added, **at_most(added, 5)}


def batches(bench: Bench) -> Iterator[Row]:
    """Microseconds for B different rows, which take the settings of the first table in turn."""

    def jobs(count: int) -> dict[str, Job]:
        job = partial(rows_job, synthetic(count=count), list(islice(cycle(REQUESTS), count)))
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
        rows = synthetic(width=64, count=4 if "batch" in kind else 1)
        logits = rows if "batch" in kind else rows[0]
        if "torch" in kind:
            import torch

            logits = torch.from_numpy(logits)
        # Greedy, so that the C call's time is small and does not depend on the draw.
        call = partial(infiniop.sample, logits, temperature=0.8, top_k=1, top_p=0.9, seed=7, step=3)
        return {
            "from C": rows_job(rows, [Request(cases.GREEDY)] * len(rows), batch=True),
            "from Python": python_job(call),
        }

    kinds = ["NumPy row", "NumPy batch of 4"] + ["torch row"] * bench.peers
    for kind, times in bench.best(kinds, jobs):
        added = times["from Python"] - times["from C"]
        yield {"logits": kind, **times, "added": added, **at_most(added, 5)}


def kept_sets(bench: Bench) -> Iterator[Row]:
    """The tokens kept with `order="llama.cpp"`, against llama.cpp's chain, on eight rows each."""
    if not bench.peers:
        return
    all_filters = Request(Setting(40, 0.95, 1.5), min_p=0.05)
    sources = "N(0, 3^2)", *cases.MODELS
    for source, request in bench.each(
        product(sources, (CHAT, EDITED, MIN_P, all_filters, NUCLEUS))
    ):
        rows = cases.real(source) if source in cases.MODELS else synthetic(count=8)
        ours = np.array([_our_probs(row, request) for row in rows])
        theirs = np.array([llama_probs(row, request) for row in rows])
        differences = ((ours > 0) != (theirs > 0)).sum(1)
        yield {
            "rows": source,
            "setting": str(request),
            "equal sets": int((differences == 0).sum()),
            "tokens kept": int(np.count_nonzero(ours)),
            "tokens that differ": int(differences.sum()),
            "largest gap in probability": f"{abs(ours - theirs).max():.0e}",
        }


def _our_probs(row: Rows, request: Request) -> Rows:
    result = infiniop.sample(row, **request.arguments(row), order="llama.cpp", probs=True)
    return np.asarray(result.probs)


TABLES = (requests, logprobs, batches, calls, kept_sets)
