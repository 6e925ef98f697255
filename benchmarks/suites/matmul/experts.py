"""MulMatId beside ggml's mul_mat_id."""

import functools
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import infiniop
from infiniop._core.descriptors import OperatorDescriptor
from infiniop._core.native import lib

from ... import ggml, native
from ...bench import Bench
from ...table import Cell, Row
from ...timing import Job
from . import ours, peers
from .cases import FLOATS, THREADS, Array, weight_copies
from .rounds import best_times

EXPERTS, CHOICES = 32, 4
# A token's experts share its row of x on the way up, and each has its own on the way down.
SHAPES = {"up": (768, 2048), "down": (2048, 768)}
ROWS_OF_X = {"up": 1, "down": CHOICES}
TYPES = "f16", "q8_0", "q4_k", "mxfp4"
TOKENS = 1, 8, 512


class Case(NamedTuple):
    matrix: str
    type: str
    tokens: int
    threads: int


class Operands(NamedTuple):
    ids: Array  # for each call of a pass; call i takes layer i of the weights, round and round
    x: Array
    y: Array


def _operands(case: Case) -> Operands:
    (m, k), random = SHAPES[case.matrix], np.random.default_rng(1)
    # Enough calls that a pass reads more than any cache holds.
    calls = max(64 // case.tokens, 1)
    ids = random.random((calls, case.tokens, EXPERTS)).argsort()[..., :CHOICES].astype(np.int32)
    x = random.standard_normal((case.tokens, ROWS_OF_X[case.matrix], k), np.float32)
    y = np.zeros((case.tokens, CHOICES, m), np.float32)
    return Operands(*map(native.aligned, (ids, x, y)))


def _shape(case: Case) -> tuple[int, int, int]:
    return EXPERTS, *SHAPES[case.matrix]


def _ours(case: Case, operands: Operands, layers: Array, dtype: str) -> Job:
    ids, x, y = operands
    descriptor = OperatorDescriptor(
        lib.infiniopCreateMulMatIdDescriptor,
        infiniop.Handle(threads=case.threads),
        infiniop.TensorDescriptor(y.shape, y.dtype),
        infiniop.TensorDescriptor(_shape(case), dtype),
        infiniop.TensorDescriptor(x.shape, x.dtype),
        infiniop.TensorDescriptor(ids[0].shape, ids.dtype),
        lib.INFINIOP_ACTIVATIONS_Q8,
    )
    arguments = y, layers, len(layers), layers[0].nbytes, x, ids, len(ids), ids[0].size
    return native.Runner(descriptor).job(ours.loops().mul_mat_id, *arguments, calls=len(ids))


def _ggml_nodes(operands: Operands, graph: ggml.Graph, layers: list[Any]) -> list[ggml.Tensor]:
    x = graph.tensor(operands.x)
    return [
        graph.call("mul_mat_id", layers[call % len(layers)], x, graph.tensor(ids))
        for call, ids in enumerate(operands.ids)
    ]


def _row(bench: Bench, case: Case) -> Row:
    operands, shape = _operands(case), _shape(case)
    plain = weight_copies(shape, case.type)
    jobs = {"infiniop": _ours(case, operands, plain, FLOATS.get(case.type, case.type))}
    if case.type not in FLOATS:
        packed = ours.packed_copies(shape, case.type)
        jobs["packed"] = _ours(case, operands, packed, f"{case.type}_packed")
    nodes = functools.partial(_ggml_nodes, operands)
    ways = peers.ggml_ways(shape, case.type, case.threads, nodes, operands.y) if bench.peers else ()
    rivals = {("ggml", way.name): way for way in ways}
    for job in jobs.values():
        peers.check_agreement(str(case), case.type, job, operands.y, rivals)

    everyone = {("ours", name): job for name, job in jobs.items()}
    everyone |= {key: way.job for key, way in rivals.items()}
    times = best_times(everyone, 3 if bench.quick else 5)
    row: dict[str, Cell] = {**case._asdict(), "type": case.type.upper()}
    row |= {name: times.get(("ours", name), "") for name in ("infiniop", "packed")}
    if rivals:
        fastest = min(rivals, key=times.__getitem__)
        lead = times[fastest] / min(times["ours", name] for name in jobs)
        row |= {"ggml": times[fastest], "its layout": fastest[1], "lead": lead}
    return row


def experts(bench: Bench) -> Iterator[Row]:
    """Microseconds a mul_mat_id, with 4 of 32 experts of [768, 2048] up and [2048, 768] down."""
    for case in bench.each(Case(*each) for each in product(SHAPES, TYPES, TOKENS, THREADS)):
        yield _row(bench, case)
