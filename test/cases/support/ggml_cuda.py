"""Rows of declare.ggml_cuda_rules that many operators have. Tensors are [4, 6] in F32."""

from cases.support.notation import ALL, DTYPE, SHAPE, STRIDES


def contiguous(operators, name):
    words = f"{name} has strides [8, 1], but ggml-cuda needs it contiguous"
    return operators, name, "/[6,1]", "/[8,1]", STRIDES, words


def dense_rows(operators, name):
    words = f"{name} has strides [12, 2], but ggml-cuda needs a last stride of 1"
    return operators, name, "/[8,1]", "/[12,2]", STRIDES, words


def no_negative_stride(operators):
    words = "y has strides [-6, 1], but ggml-cuda needs none to be negative"
    return operators, "y", "/[8,1]", "/[-6,1]", STRIDES, words


def four_axes(operators):
    return operators, ALL, "[1,2,2,2,2]", "[2,2,2,2,2]", SHAPE, "needs at most 4 axes"


def only_f32(operators):
    return operators, ALL, "F32", "F16", DTYPE, "has dtype F16, but ggml-cuda needs F32"
