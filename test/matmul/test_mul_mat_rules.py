"""MulMat's paths, workspace and Python functions. cases/matmul.py has its rules."""

import numpy as np
import pytest

import infiniop
from cases.support.notation import DTYPE, SHAPE
from harness import check, raises, refused
from infiniop._core.native import ffi, lib
from matmul.calls import Q8, create, path_of
from reference import matmul as reference


def mul_mat(w=([5, 64], "F32"), x=([3, 64], "F32")):
    return create("MulMat", ([*x[0][:-1], w[0][-2]], "F32"), w, x, Q8)


def f32(*shape, strides=None):
    return list(shape), "F32", strides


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
        (([5, 256], "BF16"), f32(28, 256), "matrix-vector"),
        (([5, 256], "BF16"), f32(29, 256), "general"),
        (([5, 256], "BF16"), ([9, 256], "BF16"), "general"),
        (f32(5, 64, strides=[128, 2]), f32(1, 64), "general"),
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
    assert mul_mat(w=([5, 256], kind), x=f32(2**40, 256)).workspace_size < 2**20
    assert mul_mat(w=([1, 2**40], kind), x=f32(31, 2**40)).workspace_size >= 31 * 2**40
    assert mul_mat(w=([0, 32], kind), x=f32(2**20, 2**20, 5, 32)).workspace_size == 0
    assert mul_mat(w=([2**25, 0], kind), x=f32(2**25, 0)).workspace_size < 2**20
    with refused(SHAPE, "workspace of more than 2^56 bytes"):
        mul_mat(w=([1, 2**51], kind), x=f32(31, 2**51, strides=[0, 1]))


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
