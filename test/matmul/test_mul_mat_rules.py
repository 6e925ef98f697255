"""What MulMat refuses and what it just accepts, its paths, and its Python functions."""

import numpy as np
import pytest

import infiniop
from cases.support.notation import DTYPE, SHAPE, STRIDES
from harness import check, raises, refused, tensor
from infiniop._core.native import ffi, lib
from matmul.calls import F32, Q8, create, path_of
from reference import matmul as reference


def mul_mat(y=None, w=([5, 64], "F32"), x=([3, 64], "F32"), mode=Q8, checks="default"):
    y = y or ([*x[0][:-1], *w[0][-2:-1]], "F32")
    return create("MulMat", y, w, x, mode, checks=checks)


def f32(*shape, strides=None):
    return list(shape), "F32", strides


def batches(w, x):
    return dict(w=f32(*w, 5, 64), x=f32(*x, 3, 64))


# A call that breaks one rule, the refusal, and the nearest call that keeps it.
RULES = [
    (dict(mode=2), "BAD_PARAM", "activations is 2", dict(mode=F32)),
    (dict(mode=2**32 - 1), "BAD_PARAM", "activations is -1", dict(mode=Q8)),
    (dict(w=([5, 64], "F64")), DTYPE, "w has dtype F64", dict(w=([5, 64], "BF16"))),
    (dict(w=([5, 64], "I8")), DTYPE, "w has dtype I8", dict(w=([5, 64], "Q8_0"))),
    (dict(x=([3, 64], "F64")), DTYPE, "x has dtype F64", dict(x=([3, 64], "F16"))),
    (dict(x=([3, 64], "Q8_0")), DTYPE, "x has dtype Q8_0", dict(x=([3, 64], "BF16"))),
    (dict(y=([3, 5], "I32")), DTYPE, "y has dtype I32", dict(y=([3, 5], "F16"))),
    (dict(x=f32()), SHAPE, "x has shape []", dict(x=f32(64))),
    (dict(x=f32(1, 1, 1, 3, 64)), SHAPE, "rank 1 to 4", dict(x=f32(1, 1, 3, 64))),
    (dict(w=f32(64)), SHAPE, "w has shape [64]", dict(w=f32(1, 64))),
    (dict(w=f32(1, 5, 64)), SHAPE, "w has shape", dict(w=f32(1, 5, 64), x=f32(1, 3, 64))),
    (dict(x=f32(3, 63)), SHAPE, "expected [3, 64]", dict(w=f32(5, 63), x=f32(3, 63))),
    (dict(y=f32(5, 3)), SHAPE, "expected [3, 5]", dict(y=f32(3, 5, strides=[1, 3]))),
    (dict(y=f32(1, 3, 5)), SHAPE, "y has shape", dict(y=f32(1, 3, 5), x=f32(1, 3, 64))),
    (dict(y=f32(3, 5, strides=[4, 1])), STRIDES, "overlap", dict(y=f32(3, 5, strides=[5, 1]))),
    *(
        (batches(w, bad), SHAPE, "divide", batches(w, good))
        for w, bad, good in [([2], [3], [4]), ([2], [1], [2]), ([0], [1], [0])]
    ),
    (batches([2, 1], [3, 2]), SHAPE, "divide", batches([2, 1], [4, 3])),
]

HALF_W, HALF_X, HALF_BATCH = ([5, 64], "F16"), ([1, 64], "F16"), ([2, 3, 64], "F16")
HALVES = dict(w=HALF_W, x=HALF_BATCH)
GAPPED_ROW, GAPPED_W = f32(1, 64, strides=[128, 2]), f32(5, 64, strides=[128, 2])
ODD_DEPTH = dict(w=f32(5, 63), x=f32(1, 63, strides=[128, 2]))
Q4_W, X_COLUMNS = ([5, 64], "Q4_0"), {n: f32(n, 64, strides=[1, n]) for n in (8, 9)}
# The same, but the last is the change that mends the call.
GGML_CUDA_LIMITS = [
    (dict(y=([3, 5], "F16")), DTYPE, "y has dtype F16", dict(y=None, x=([3, 64], "F16"))),
    (dict(x=HALF_BATCH), DTYPE, "F32 in a batch", dict(x=([1, 3, 64], "F16"))),
    (HALVES | dict(w=([5, 64], "BF16")), DTYPE, "F32 in a batch", HALVES),
    (HALVES | dict(w=(*HALF_W, [1, 5])), DTYPE, "transposed", dict(x=f32(2, 3, 64))),
    (
        HALVES | dict(x=(*HALF_BATCH, [192, 1, 3])),
        DTYPE,
        "transposed",
        dict(x=(*HALF_BATCH, [64, 128, 1])),
    ),
    (dict(x=GAPPED_ROW), STRIDES, "x has strides", dict(x=f32(2, 64, strides=[128, 2]))),
    (dict(x=GAPPED_ROW), STRIDES, "x has strides", ODD_DEPTH),
    (dict(w=GAPPED_W, x=f32(1, 64)), STRIDES, "w has strides", dict(x=HALF_X)),
    (dict(y=f32(5, strides=[2]), x=f32(64)), STRIDES, "y has strides", dict(y=None)),
    (dict(w=Q4_W, x=X_COLUMNS[8]), STRIDES, "x has strides", dict(x=X_COLUMNS[9])),
    (
        dict(w=([5, 64], "F32", [-64, 1])),
        STRIDES,
        "w has strides",
        dict(w=([5, 64], "F32", [0, 1])),
    ),
]


@pytest.mark.parametrize(("broken", "status", "words", "kept"), RULES)
def test_rules(broken, status, words, kept):
    with refused(status, words):
        mul_mat(**broken)
    mul_mat(**kept)


@pytest.mark.parametrize(("broken", "status", "words", "kept"), GGML_CUDA_LIMITS)
def test_ggml_cuda_limits(broken, status, words, kept):
    with refused(status, words):
        mul_mat(**broken, checks="ggml-cuda")
    mul_mat(**broken)
    mul_mat(**broken | kept, checks="ggml-cuda")


@pytest.mark.parametrize(
    ("w", "x", "name"),
    [
        (f32(5, 64), f32(64), "matrix-vector"),
        (([5, 64], "BF16"), f32(8, 64), "matrix-vector"),
        (f32(2, 5, 64), f32(2, 4, 64), "matrix-vector"),
        (([5, 64], "Q4_0"), f32(4, 64), "quantised matrix-vector"),
        (([5, 64], "Q4_0"), f32(5, 64), "quantised matrix-matrix"),
        (([2, 5, 64], "Q4_0"), f32(2, 5, 64), "quantised matrix-matrix"),
        (f32(2, 5, 64), f32(2, 9, 64), "batched"),
        (f32(5, 64), f32(9, 64), "general"),
        (GAPPED_W, f32(1, 64), "general"),
        (([5, 64], "F32", [1, 5]), f32(8, 64), "matrix-vector"),
        # Batches that share their weights count as rows, if their strides allow it.
        (f32(5, 64), f32(3, 3, 1, 64), "general"),
        (f32(2, 5, 64), f32(6, 3, 64), "batched"),
        (f32(5, 64), ([3, 3, 64], "F32", [256, 64, 1]), "matrix-vector"),
    ],
)
def test_paths(w, x, name):
    assert path_of(mul_mat(w=w, x=x)) == name


def test_only_a_product_has_a_path():
    with refused("BAD_PARAM", "created for dup"):
        path_of(create("Dup", f32(3), f32(3)))
    with refused("NULL_POINTER", "desc"):
        check(lib.infiniopGetMulMatPath(ffi.NULL, ffi.new("const char **")))
    operator = mul_mat()
    with refused("NULL_POINTER", "name"):
        check(lib.infiniopGetMulMatPath(operator.pointer, ffi.NULL))


@pytest.mark.parametrize("kind", ["F32", "Q4_0"])
def test_huge_shapes_do_not_wrap_round(kind):
    assert mul_mat(w=([2**40, 256], kind), x=f32(5, 256)).workspace_size < 2**20
    assert mul_mat(w=([5, 256], kind), x=f32(2**40, 256)).workspace_size >= 2**48
    assert mul_mat(w=([1, 2**40], kind), x=f32(9, 2**40)).workspace_size >= 9 * 2**40
    assert mul_mat(w=([0, 32], kind), x=f32(2**20, 2**20, 5, 32)).workspace_size == 0
    assert mul_mat(w=([2**25, 0], kind), x=f32(2**25, 0)).workspace_size < 2**20
    with refused(SHAPE, "workspace of more than 2^56 bytes"):
        mul_mat(w=([1, 32], kind), x=f32(2**22, 2**23, 9, 32))


def test_memory_is_checked_before_anything_is_written():
    operator = mul_mat(w=([5, 64], "Q4_0"))
    size = operator.workspace_size
    memory = np.zeros(4096 + size, np.uint8)
    start = ffi.cast("char *", memory.ctypes.data)
    w, x, workspace = start, start + 1024, start + 4096
    y = w + 5 * 2 * 18  # a quantized tensor ends with its last block
    memory[180:240] = 0xFF
    for arguments, status, words in [
        ((workspace, size - 1, y, w, x), "INSUFFICIENT_WORKSPACE", "workspace"),
        ((workspace, size, y - 4, w, x), "BAD_PARAM", "overlaps w"),
        ((workspace, size, x, w, x), "BAD_PARAM", "overlaps x"),
        ((workspace, size, y, w + 2049, x), "BAD_PARAM", "aligned"),
        ((workspace, size, y, ffi.NULL, x), "NULL_POINTER", "w"),
    ]:
        with refused(status, words):
            operator(*arguments)
        assert np.count_nonzero(memory) == 60
    operator(workspace, size, y, w, x)
    assert not memory[:4096].any()


def test_python_products(rng):
    x = rng.standard_normal((2, 7, 64), np.float32)
    blocks = reference.random(rng, (5, 64), "Q5_0")
    w, halves = infiniop.QuantizedArray(blocks.data, "q5_0"), x[0].astype(np.float16)
    out = np.empty((2, 7, 5), np.float16)
    for _ in range(2):  # the second time from the cache
        for result, expected in [
            (infiniop.mul_mat(w, x), (blocks, x, True)),
            (infiniop.mul_mat(w, x, activations="float32"), (blocks, x, False)),
            (infiniop.mul_mat(w[::-2], x[0, 0]), (blocks[::-2], x[0, 0], True)),
            (infiniop.mul_mat(halves, x), (halves, x, False)),
        ]:
            assert result.dtype == np.float32
            reference.assert_within(result, *reference.mul_mat(*expected))
        assert infiniop.mul_mat(w, x, out=out) is out
        reference.assert_within(out, *reference.mul_mat(blocks, x, True))
    assert infiniop.mul_mat_path(w, x) == "quantised matrix-matrix"
    assert infiniop.mul_mat_path(halves, x[0, 0]) == "matrix-vector"


@pytest.mark.parametrize("function", [infiniop.mul_mat, infiniop.mul_mat_path])
def test_python_refuses_operands(function):
    w = np.ones((5, 64), np.float32)
    with raises(ValueError, SHAPE, "x has shape [5, 32]"):
        function(w, w[:, :32])
    with raises(ValueError, SHAPE, "w has shape [64]"):
        function(w[0], w)
    with raises(TypeError, DTYPE, "x has dtype F64"):
        function(w, w.astype(float))
    with raises(TypeError, DTYPE, "x has dtype Q8_0"):
        function(w, infiniop.quantize(w, "q8_0"))
    with pytest.raises(infiniop.Error, match="mul_mat: w"):
        function(None, w)


def test_python_refuses_options():
    w = np.ones((64, 64), np.float32)
    for activations in "f32", None, ["q8"]:
        with raises(ValueError, "BAD_PARAM", "activations"):
            infiniop.mul_mat(w, w, activations=activations)
    with raises(ValueError, "BAD_PARAM", "overlaps"):
        infiniop.mul_mat(w, w, out=w)
    with raises(TypeError, DTYPE, "y has dtype Q8_0"):
        infiniop.mul_mat(w, w, out=infiniop.quantize(w, "q8_0"))


def test_rules_of_packed_weights():
    w, x, y = ([16, 32], "Q4_0_PACKED"), ([1, 32], "F32"), ([1, 16], "F32")
    for status, words, call in [
        (SHAPE, "multiple of 16 rows", lambda: tensor([8, 32], "Q4_0_PACKED")),
        (SHAPE, "multiple of 16 rows", lambda: tensor([32], "Q4_0_PACKED")),
        (STRIDES, "no gaps", lambda: tensor([16, 32], "Q4_0_PACKED", [64, 1])),
        ("BAD_PARAM", "activations is F32", lambda: create("MulMat", y, w, x, F32)),
        (DTYPE, "src has dtype Q8_0", lambda: create("Cpy", w, ([16, 32], "Q8_0"))),
        (SHAPE, "dst has shape", lambda: create("Cpy", w, ([8, 64], "Q4_0"))),
        (DTYPE, "not packed", lambda: create("Cpy", ([16, 32], "F32"), w)),
        (DTYPE, "not packed", lambda: create("GetRows", x, w, ([1], "I32"))),
    ]:
        with refused(status, words):
            call()
