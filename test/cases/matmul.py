"""MulMat and MulMatId of floats, and their rules. test/matmul has their sizes and formats."""

import numpy as np

from cases.support import declare
from cases.support.calls import Call
from cases.support.notation import DTYPE, PARAM, SHAPE, STRIDES
from reference.dtypes import EPSILON, F32, INTEGERS, NARROW, wide
from reference.matmul import product, routed_product

PRODUCT = {"y": "F32 [3,5]", "w": "F32 [5,64]", "x": "F32 [3,64]", "activations": 0}


@declare.case("mul_mat", "MulMat", PRODUCT)
def mul_mat(source):
    *batch, depth = source.shape(1, 4)[-4:]
    grouped = source.tile_of(tuple(batch[:-1]))
    w = source.array((*grouped, source.choice([5, 1, 13]), depth), source.dtype(NARROW), False)
    x = source.array((*batch, depth), source.dtype(NARROW), False)
    # Each of `depth` additions rounds a partial sum by at most half an epsilon.
    absolute = depth * EPSILON / 2 * product(np.abs(wide(w)), np.abs(wide(x)))
    return Call([w, x], product(wide(w), wide(x)), source.dtype(NARROW), (0,), {}, 1, absolute)


ROUTED = {"y": "F32 [3,2,5]", "w": "F32 [4,5,64]", "x": "F32 [3,1,64]", "ids": "I32 [3,2]"}


@declare.case("mul_mat_id", "MulMatId", ROUTED | {"activations": 0})
def mul_mat_id(source):
    *_, tokens, depth = 1, *source.shape(2, 2)
    experts, choices = source.choice([3, 1, 9]), source.choice([2, 1, 4])
    w = source.array((experts, source.choice([5, 1, 13]), depth), source.dtype(NARROW), False)
    shared = source.choice([1, choices, min(choices, 2)])
    x = source.array((tokens, shared, depth), source.dtype(NARROW), False)
    index = source.choice(INTEGERS)
    least = -1 if index.kind == "i" else 0
    ids = source.strided(source.rng.integers(least, experts, (tokens, choices)).astype(index))
    absolute = depth * EPSILON / 2 * routed_product(np.abs(wide(w)), np.abs(wide(x)), ids)
    expected = routed_product(wide(w), wide(x), ids)
    return Call([w, x, ids], expected, source.dtype(NARROW), (0,), {}, 1, absolute)


@declare.refused_run()
def expert_that_w_lacks():
    w, x = np.ones((4, 5, 64), F32), np.ones((3, 1, 64), F32)
    for dtype in INTEGERS:
        for bad in (
            4,
            np.iinfo(dtype).max,
            *([-2, np.iinfo(dtype).min] if dtype.kind == "i" else []),
        ):
            ids = np.array([[0, 1], [2, 3], [0, bad]], dtype)
            words = f"ids holds {bad} at position 5, expected -1 or an id in [0, 4)"
            yield "mul_mat_id", Call([w, x, ids], np.zeros((3, 2, 5)), F32, (0,)), words


def rows(*shape):
    """The shapes of y and x, for so many rows of x."""
    return f"{[*shape, 5]}", f"{[*shape, 64]}"


declare.rules(
    ("mul_mat", "activations", 2, 3, PARAM, "activations is 3"),
    ("mul_mat", "activations", 0, 2**32 - 1, PARAM, "activations is -1"),
    ("mul_mat", "activations", 0, 1, PARAM, "activations is F32", {"w": "Q4_0_PACKED [16,64]", "y": "[3,16]"}),
    ("mul_mat", "w", "BF16", "F64", DTYPE, "w has dtype F64"),
    ("mul_mat", "w", "Q8_0", "I8", DTYPE, "w has dtype I8"),
    ("mul_mat", "x", "F16", "F64", DTYPE, "x has dtype F64"),
    ("mul_mat", "x", "BF16", "Q8_0", DTYPE, "x has dtype Q8_0"),
    ("mul_mat", "y", "F16", "I32", DTYPE, "y has dtype I32"),
    ("mul_mat", "x", "[64]", "[]", SHAPE, "x has shape []", {"y": "[5]"}),
    ("mul_mat", "y x", rows(1, 1, 3), rows(1, 1, 1, 3), SHAPE, "rank 1 to 4"),
    ("mul_mat", "y w", ("[3,1]", "[1,64]"), ("[3]", "[64]"), SHAPE, "w has shape [64]"),
    ("mul_mat", "y x", rows(1, 3), rows(3), SHAPE, "w has shape", {"w": "[1,5,64]"}),
    ("mul_mat", "w", "[5,63]", "[5,64]", SHAPE, "expected [3, 64]", {"x": "[3,63]"}),
    ("mul_mat", "y", "/[1,3]", "[5,3]", SHAPE, "expected [3, 5]"),
    ("mul_mat", "x", "[1,3,64]", "[3,64]", SHAPE, "y has shape", {"y": "[1,3,5]"}),
    ("mul_mat", "y x", rows(4, 3), rows(3, 3), SHAPE, "divide", {"w": "[2,5,64]"}),
    ("mul_mat", "y x", rows(2, 3), rows(1, 3), SHAPE, "divide", {"w": "[2,5,64]"}),
    ("mul_mat", "y x", rows(0, 3), rows(1, 3), SHAPE, "divide", {"w": "[0,5,64]"}),
    ("mul_mat", "y x", rows(4, 3, 3), rows(3, 2, 3), SHAPE, "divide", {"w": "[2,1,5,64]"}),
    ("mul_mat_id", "activations", 2, 3, PARAM, "activations is 3"),
    ("mul_mat_id", "activations", 0, 1, PARAM, "activations is F32", {"w": "Q4_0_PACKED [4,16,64]", "y": "[3,2,16]"}),
    ("mul_mat_id", "w", "MXFP4", "F64", DTYPE, "w has dtype F64"),
    *[("mul_mat_id", name, "BF16", "Q8_0", DTYPE, f"{name} has dtype Q8_0", {"y": "[3,2,32]", "w": "[4,32,64]"}) for name in "yx"],
    ("mul_mat_id", "ids", "U8", "F32", DTYPE, "ids has dtype F32"),
    ("mul_mat_id", "w", "[0,5,64]", "[5,64]", SHAPE, "w has shape [5, 64], expected rank 3"),
    ("mul_mat_id", "x", "[3,2,64]", "[3,64]", SHAPE, "x has shape [3, 64], expected rank 3"),
    ("mul_mat_id", "ids", "/[1,3]", "[6]", SHAPE, "ids has shape [6], expected rank 2"),
    ("mul_mat_id", "x", "[3,1,64]", "[3,1,63]", SHAPE, "expected [3, 1, 64] since w"),
    ("mul_mat_id", "x", "[3,1,64]", "[1,1,64]", SHAPE, "expected [3, 1, 64] since ids"),
    *[("mul_mat_id", "x", "[3,2,64]", f"[3,{length},64]", SHAPE, "divides") for length in (0, 3, 4)],
    ("mul_mat_id", "y", "[3,2,5]", "[3,1,5]", SHAPE, "expected [3, 2, 5] since ids"),
    ("mul_mat_id", "y", "[3,2,5]", "[3,2,4]", SHAPE, "expected [3, 2, 5] since w"),
)  # fmt: skip
BATCH_OF_HALVES = {"y x": rows(2, 3), "w x": "F16"}
declare.ggml_cuda_rules(
    ("mul_mat", "y x", ("F32", "F16"), ("F16", "F32"), DTYPE, "y has dtype F16"),
    ("mul_mat", "y x", rows(1, 3), rows(2, 3), DTYPE, "F32 in a batch", {"x": "F16"}),
    ("mul_mat", "w", "F16", "BF16", DTYPE, "F32 in a batch", BATCH_OF_HALVES),
    ("mul_mat", "x", "F32", "F16", DTYPE, "transposed", BATCH_OF_HALVES, {"w": "/[1,5]"}),
    ("mul_mat", "x", "/[64,128,1]", "/[192,1,3]", DTYPE, "transposed", BATCH_OF_HALVES),
    ("mul_mat", "y x", rows(2), rows(1), STRIDES, "x has strides", {"x": "/[128,2]"}),
    ("mul_mat", "w x", ("[5,63]", "[1,63]"), ("[5,64]", "[1,64]"), STRIDES, "x has strides", {"y": "[1,5]", "x": "/[128,2]"}),
    ("mul_mat", "x", "F16", "F32", STRIDES, "w has strides", {"y x": rows(1), "w": "/[128,2]"}),
    ("mul_mat", "y", "/[1]", "/[2]", STRIDES, "y has strides", {"y x": rows()}),
    ("mul_mat", "y x", ("[9,5]", "[9,64]/[1,9]"), ("[8,5]", "[8,64]/[1,8]"), STRIDES, "x has strides", {"w": "Q4_0"}),
    ("mul_mat", "w", "/[0,1]", "/[-64,1]", STRIDES, "w has strides"),
    *[("mul_mat_id", name, "F32", "F16", DTYPE, f"{name} has dtype F16") for name in "yx"],
    ("mul_mat_id", "ids", "I32", "I64", DTYPE, "ids has dtype I64"),
    ("mul_mat_id", "w", "Q4_0", "Q4_0_PACKED", DTYPE, "w has dtype", {"w": "[4,16,64]", "y": "[3,2,16]"}),
    ("mul_mat_id", "w", "/[640,128,1]", "/[640,128,2]", STRIDES, "w has strides"),
    ("mul_mat_id", "x", "/[128,128,1]", "/[128,128,2]", STRIDES, "x has strides"),
    ("mul_mat_id", "y", "/[20,10,1]", "/[20,10,2]", STRIDES, "y has strides"),
)  # fmt: skip
declare.huge("mul_mat_id", {"y": "[2**40,2,1]", "w": "[2**40,1,64]", "x": "[2**40,1,64]", "ids": "[2**40,2]"})  # fmt: skip

W = np.ones((64, 64), F32)
declare.python_refuses(
    *[(lambda op, name=name: op.mul_mat(W, W, activations=name), ValueError, PARAM, "activations") for name in ("f32", None, ["q8"])],
    (lambda op: op.mul_mat_id(W[None], W[:, None], np.zeros((64, 1), int), activations="f32"), ValueError, PARAM, "mul_mat_id: activations"),
    (lambda op: op.mul_mat(W, W, out=W), ValueError, PARAM, "overlaps"),
    (lambda op: op.mul_mat(W, W, out=op.quantize(W, "q8_0")), TypeError, DTYPE, "y has dtype Q8_0"),
)  # fmt: skip
