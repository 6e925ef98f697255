"""Operators on rows chosen by index."""

import itertools
import math

import numpy as np

from cases.support import declare, ggml_cuda
from cases.support.calls import SUM_ULPS, Call
from cases.support.data import gradient, ids_outside, normal, small_matrix
from cases.support.notation import DTYPE, SHAPE, STRIDES, M
from reference.dtypes import ANY_DTYPE, EPSILON, F16, F32, FLOATS, INTEGERS, convert, wide


def gathered(table, ids):
    return table[(*np.indices(ids.shape, sparse=True)[: table.ndim - 2], ids.astype(int))]


def scattered(dy, ids, rows):
    dtable = np.zeros((rows, dy.shape[-1]), np.longdouble)
    for row, values in zip(ids.ravel(), dy.reshape(ids.size, dy.shape[-1]), strict=True):
        dtable[row] += values
    return dtable.astype(float)


@declare.case("get_rows", "GetRows", {"y": M, "table": "F32 [9,6]", "ids": "I32 [4]"})
def get_rows(source):
    *ids_shape, width = source.shape(1)
    batch = ids_shape[: source.integer(0, max(len(ids_shape) - 1, 0))]
    table = source.array((*batch, source.integer(1, 5), width), source.dtype(ANY_DTYPE))
    ids = source.ids(ids_shape, table.shape[-2])
    dtype = source.dtype() if table.dtype in FLOATS else table.dtype
    return Call([table, ids], convert(gathered(table, ids), dtype), dtype)


@declare.case("get_rows_back", "GetRowsBack", {"dtable": "F32 [9,6]", "dy": M, "ids": "I32 [4]"})
def get_rows_back(source):
    dy = source.array(source.shape(1), source.dtype(), edges=False)
    rows = source.choice([math.prod(dy.shape[:-1]) + 1, 1, 3])
    ids = source.ids(dy.shape[:-1], rows)
    expected, size = (scattered(v, ids, rows) for v in (wide(dy), np.abs(wide(dy))))
    return Call([dy, ids], expected, dy.dtype, (), {"rows": rows}, 1, SUM_ULPS * EPSILON * size)


@declare.case(
    "embedding", "Embedding", {"out": M, "ids": "I32 [4]", "weight": "F32 [9,6]"}, examples=40
)
def embedding(source):
    *ids_shape, width = source.shape(1)
    weight = source.array((source.integer(1, 5), width), source.dtype(ANY_DTYPE))
    ids = source.ids(ids_shape, len(weight))
    dtype = source.dtype() if weight.dtype in FLOATS else weight.dtype
    return Call([ids, weight], convert(weight[ids], dtype), dtype)


LAST = "select_last_token_hidden"


@declare.case(
    LAST,
    "SelectLastTokenHidden",
    {"out": M, "hidden": "F32 [10,6]", "offsets": "I32 [5]"},
    examples=30,
)
def select_last_token_hidden(source):
    *sequences, width = source.shape(1)
    batch = source.choice([(2,), (1,), ()])
    hidden = source.array((*batch, source.integer(1, 5), width), source.dtype())
    rows = hidden.reshape(math.prod(hidden.shape[:-1]), width)
    ends = np.sort(source.rng.integers(1, len(rows) + 1, math.prod(sequences)))
    offsets = source.strided(np.append(0, ends).astype(source.choice(INTEGERS)), repeats=False)
    return Call([hidden, offsets], rows[ends - 1][None] if batch else rows[ends - 1], hidden.dtype)


QUANTIZED = {"y": "[4,256]", "table": "Q4_0 [16,256]"}
declare.rules(
    ("get_rows", "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    (["get_rows", "get_rows_back", "embedding"], "ids", "U8", "F32", DTYPE, "ids has dtype F32, expected"),
    ("get_rows", "y", "F64", "I32", DTYPE, "y has dtype I32, expected"),
    ("get_rows", "y", "I32", "F32", DTYPE, "y has dtype F32, expected I32 as for table", {"table": "I32"}),
    *[("get_rows", "y", "F32", name, DTYPE, f"y has dtype {name}", QUANTIZED) for name in ("Q4_0", "I32")],
    ("get_rows", "table", "Q4_0", "Q4_0_PACKED", DTYPE, "not packed", QUANTIZED),
    ("get_rows", "table", "[1,6]", "[6]", SHAPE, "table has shape [6], expected rank 2 to 8"),
    ("get_rows", "table", "[4,9,6]", "[3,9,6]", SHAPE, "ids has shape [4], expected [3] since table"),
    ("get_rows", "table", "[4,9,6]", "[4,1,9,6]", SHAPE, "ids has shape [4], expected rank 2 to 7"),
    ("get_rows_back", "dtable dy", "F64", "I32", DTYPE, "dy has dtype I32, expected"),
    ("get_rows_back", "dtable", "F32", "F16", DTYPE, "dtable has dtype F16, expected F32 as for dy"),
    ("get_rows_back", "dy", "[6]", "[]", SHAPE, "dy has shape [], expected rank 1 to 8", {"ids": "[]"}),
    ("get_rows_back", "ids", "[4]", "[5]", SHAPE, "ids has shape [5], expected [4]"),
    ("get_rows_back", "dtable", "[9,6]", "[1,9,6]", SHAPE, "expected rank 2"),
    ("get_rows_back", "dtable", "[9,6]", "[9,5]", SHAPE, "dtable has shape [9, 5], expected [9, 6]"),
    ("get_rows_back", "dtable", "[1,6]", "[0,6]", SHAPE, "expected a row or more"),
    (LAST, "out hidden", "F64", "I32", DTYPE, "hidden has dtype I32, expected"),
    (LAST, "out", "F32", "F16", DTYPE, "out has dtype F16, expected F32 as for hidden"),
    (LAST, "offsets", "U8", "F32", DTYPE, "offsets has dtype F32, expected"),
    (LAST, "hidden", "[9,6]", "[6]", SHAPE, "hidden has shape [6], expected rank 2 to 3"),
    (LAST, "offsets", "", "[1,5]", SHAPE, "offsets has shape [1, 5], expected rank 1"),
    (LAST, "offsets", "[1]", "[0]", SHAPE, "expected one entry or more", {"out": "[0,6]"}),
    (LAST, "out", "", "[5,6]", SHAPE, "out has shape [5, 6], expected [4, 6] since offsets"),
    (LAST, "out", "[1,4,6]", "[4,6]", SHAPE, "out has shape [4, 6], expected [1, 4, 6] since hidden", {"hidden": "[2,5,6]"}),
    ("embedding", "out", "F16", "I32", DTYPE, "out has dtype I32, expected"),
    ("embedding", "out", "I32", "F32", DTYPE, "out has dtype F32, expected I32 as for weight", {"weight": "I32"}),
    ("embedding", "weight", "[1,6]", "[4,9,6]", SHAPE, "weight has shape [4, 9, 6], expected rank 2"),
    ("embedding", "ids", "[4]", "[5]", SHAPE, "out has shape [4, 6], expected [5, 6]"),
    ("embedding", "ids", "[1]*7", "[1]*8", SHAPE, "expected rank 0 to 7", {"out": "[1]*7+[6]"}),
)  # fmt: skip
declare.ggml_cuda_rules(
    ggml_cuda.dense_rows("get_rows", "y"),
    (["get_rows", "get_rows_back"], "ids", "I32", "I64", DTYPE, "ids has dtype I64, but ggml-cuda needs I32"),
    (["get_rows", "get_rows_back"], "ids", "/[1]", "/[2]", STRIDES, "ids has strides [2]"),
    ("get_rows", "table", "F16", "BF16", DTYPE, "table has dtype BF16"),
    ("get_rows", "y", "F32", "F16", DTYPE, "y has dtype F16, but ggml-cuda needs F32"),
    ("get_rows", "table", "Q8_0", "Q6_K", DTYPE, "ggml-cuda needs", QUANTIZED),
    ("get_rows", "y", "F32", "F16", DTYPE, "ggml-cuda needs", QUANTIZED),
    ggml_cuda.dense_rows("get_rows", "table"),
    ("get_rows", "y table ids", ("[2,2,4,6]", "[2,2,9,6]", "[2,2,4]"), ("[2,2,2,4,6]", "[2,2,2,9,6]", "[2,2,2,4]"), SHAPE, "ids has shape [2, 2, 2, 4], but ggml-cuda needs at most 3 axes"),
    ("get_rows", "y ids", ("[1,4,6]", "[1,4]"), ("[2,4,6]", "[2,4]"), SHAPE, "one axis after the table's batch axes"),
    ("get_rows_back", "dtable dy", "F32", "F16", DTYPE, "dy has dtype F16"),
    ggml_cuda.contiguous("get_rows_back", "dtable"),
    ggml_cuda.contiguous("get_rows_back", "dy"),
    ("get_rows_back", "dy ids", ("[1,4,6]", "[1,4]"), ("[2,4,6]", "[2,4]"), SHAPE, "at most 2 axes"),
)  # fmt: skip

declare.huge("get_rows", {"y": "[2**49,1]", "table": "[2**50,1]", "ids": "I8 [2**49]"})
declare.huge("get_rows_back", {"dtable": "[2**50,1]", "dy": "[2**49,1]", "ids": "I8 [2**49]"})
declare.huge("embedding", {"out": "[2**49,1]", "ids": "I8 [2**49]", "weight": "[2**50,1]"})
declare.huge(LAST, {"out hidden offsets": ("[1,2**48,6]", "[2**24,2**24,6]", "[2**48+1]")})
declare.non_temporal("get_rows", lambda op, x, out: op.get_rows(x, np.arange(len(x)), out=out))
declare.non_temporal(
    "get_rows_back", lambda op, x, out: op.get_rows_back(x, np.arange(len(x)), len(x), out=out)
)


@declare.refused_run(index=INTEGERS)
def an_id_out_of_range(index):
    ids, table, rows = np.full((2, 300), 8, index), normal(9, 4), normal(2, 300, 4)
    calls = {
        "get_rows": Call([table, ids], rows, F32),
        "get_rows_back": Call([rows, ids], table, F32),
        "embedding": Call([ids, table], rows, F16),
    }
    for (name, call), value in itertools.product(calls.items(), ids_outside(9, index)):
        ids[-1, -1] = value
        yield name, call, f"{name}: ids holds {value} at position 599, expected an id in [0, 9)"


@declare.refused_run(index=INTEGERS)
def a_last_token_out_of_range(index):
    offsets = np.array([0, 3, 10], index)
    call = Call([normal(2, 5, 4), offsets], normal(1, 2, 4), F32)
    for offsets[2] in (0, *ids_outside(11, index)):
        yield LAST, call, f"offsets holds {offsets[2]} at position 2, expected 1 to 10"


@declare.refused_run()
def no_id_is_in_an_empty_table():
    call = Call([np.zeros(1, np.int32), np.empty((0, 2), F32)], np.empty((1, 2)), F32)
    yield "embedding", call, "expected an id in [0, 0)"


@declare.check()
def a_long_sum_of_rows_does_not_drift(op):
    dy = np.full((2**21 + 3, 1), 0.1, F32)
    total = Call([], len(dy) * wide(dy[:1]), F32, ulps=SUM_ULPS)
    total.check(op.get_rows_back(dy, np.zeros(len(dy), np.int8), 1))


@declare.check()
def rows_of_halves_are_f32(op):
    assert op.get_rows(small_matrix().astype(F16), [0]).dtype == F32


@declare.beside_torch()
def get_rows_back_is_autograd(op, torch):
    (x, dy), ids = torch.randn(2, 6, 35), torch.tensor([3, 0, 3, 3, 5, 0])
    yield op.get_rows_back(dy, ids, 6), gradient(lambda v: v[ids], x, dy)


def random_ids(rows, repeated):
    return np.random.default_rng(1).choice(rows, rows, replace=repeated).astype(np.int32)


@declare.benchmark()
def indexing_rows(b):
    x, rows, torch = b.source[0], b.shape[0], b.torch
    yield b.row(
        "get_rows", b.out(), (x, random_ids(rows, repeated=False)), b.op.get_rows,
        b.node("get_rows"), lambda table, ids, out: torch.index_select(table, 0, ids, out=out),
        lambda table, ids, out: table.take(ids, 0, out, "clip"),  # "raise" would buffer out
    )  # fmt: skip
    yield b.row(
        "get_rows_back", b.out(), (x, random_ids(rows, repeated=True)),
        b.bound(b.op.get_rows_back, rows),
        lambda graph, dy, ids: graph.call("get_rows_back", dy, ids, dy),
        lambda dy, ids, out: out.zero_().index_add_(0, ids, dy),
    )  # fmt: skip


@declare.decoder_benchmark()
def embedding_rows(b):
    table, ids, torch = b.values(*b.shape), random_ids(b.tokens, repeated=False), b.torch
    yield b.row(
        f"embedding {list(b.shape)}", b.empty(*b.shape), (ids, table), b.op.embedding,
        lambda graph, ids, table: graph.call("get_rows", table, ids),
        lambda ids, table, out: torch.index_select(table, 0, ids, out=out),
    )  # fmt: skip
