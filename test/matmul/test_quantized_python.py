"""QuantizedArray, and the Python functions that take one."""

import pickle

import gguf
import numpy as np
import pytest

import infiniop
from cases.support.notation import DTYPE, SHAPE, STRIDES
from harness import raises
from infiniop import QuantizedArray
from matmul.calls import packed
from reference import matmul as reference
from reference.matmul import on_grid, random


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((3, 4, 64), np.float32)


@pytest.fixture
def q(x):
    return infiniop.quantize(x, "q4_0")


@pytest.mark.parametrize("name", reference.WRITABLE)
def test_there_and_back(x, name):
    q, expected = infiniop.quantize(x, name), reference.quantize(x, name)
    assert (q.dtype, q.shape, q.ndim, q.nbytes) == (name.lower(), x.shape, 3, expected.data.size)
    assert repr(q) == f"QuantizedArray(shape=(3, 4, 64), dtype='{name.lower()}')"
    np.testing.assert_array_equal(q.data, expected.data)
    for dtype in np.float32, np.float16:
        values = reference.values(expected).astype(dtype)
        np.testing.assert_array_equal(infiniop.dequantize(q, dtype), values, strict=True)


@pytest.mark.parametrize("shape", [(0,), (0, 64), (3, 0), (2, 0, 32)])
def test_empty_arrays(shape):
    q = infiniop.quantize(np.empty(shape, np.float32), "q8_0")
    assert q.shape == infiniop.dequantize(q).shape == infiniop.dup(q).shape == shape


def test_a_gguf_file_is_used_where_it_lies(tmp_path, rng):
    tensors = {name: reference.random(rng, (7, 512), name) for name in reference.FORMATS}
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    for name, blocks in tensors.items():
        writer.add_tensor(name, blocks.data, raw_dtype=gguf.GGMLQuantizationType[name])
    writer.add_tensor("norm", np.ones(512, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    *quantized, norm = gguf.GGUFReader(tmp_path / "model.gguf").tensors
    assert [tensor.name for tensor in quantized] == list(tensors)
    x = rng.standard_normal((5, 512), np.float32)
    for tensor in quantized:
        w, blocks = QuantizedArray.from_gguf(tensor), tensors[tensor.name]
        assert w.data.ctypes.data == tensor.data.ctypes.data
        reference.assert_within(infiniop.mul_mat(w, x), *reference.mul_mat(blocks, x, True))
        rows = reference.values(blocks)[[6, 0]].astype(np.float32)
        np.testing.assert_array_equal(infiniop.get_rows(w, [6, 0]), rows, strict=True)
        with pytest.raises(infiniop.Error, match="cpy: dst"):  # the mapping is read-only
            infiniop.cpy(infiniop.dup(w), w)
    with raises(TypeError, DTYPE, "'F32'"):
        QuantizedArray.from_gguf(norm)


@pytest.mark.parametrize(
    "index",
    np.s_[1, :, ..., None, ::-1, [2, 0], 1:1, (1, 2), (1, ...), ()]
    + (np.s_[:, 1::2], np.s_[:, [3, 0]], np.s_[1, 2, :], np.s_[..., 1, :], np.s_[..., :]),
    ids=str,
)
def test_indexing_means_what_it_does_for_the_values(q, index):
    np.testing.assert_array_equal(
        infiniop.dequantize(q[index]), infiniop.dequantize(q)[index], strict=True
    )


def test_indexing_leaves_rows_whole(q):
    for index in np.s_[..., :32], np.s_[..., 0]:
        with raises(ValueError, "BAD_PARAM", "rows whole"):
            q[index]
    with pytest.raises(IndexError):
        q[:, :, :18]


def test_a_slice_can_be_written(x, q):
    expected = q.data.copy()
    expected[1, ::2] = expected[0, :2]
    infiniop.cpy(x[0, :2], q[1, ::2])
    np.testing.assert_array_equal(q.data, expected)


def test_copies(q):
    for copy in infiniop.dup(q[::-1]), pickle.loads(pickle.dumps(q[::-1])):
        assert copy.dtype == q.dtype
        assert not np.shares_memory(copy.data, q.data)
        np.testing.assert_array_equal(copy.data, q.data[::-1])


def test_buffers_that_are_not_blocks_are_refused():
    data = np.zeros((4, 72), np.uint8)
    with raises(ValueError, SHAPE, "rows of 71 bytes"):
        QuantizedArray(data[:, :71], "q4_0")
    for view in data[:, ::2], data[:, ::-1], np.zeros((4, 19), np.uint8)[:, :18]:
        with raises(ValueError, STRIDES, "strides"):
            QuantizedArray(view, "q4_0")
    for other in data.view(np.int8), bytes(18), np.zeros((), np.uint8):
        with pytest.raises(infiniop.Error, match="a uint8 NumPy array"):
            QuantizedArray(other, "q4_0")
    with raises(ValueError, "BAD_PARAM", "aligned"):
        infiniop.dequantize(QuantizedArray(data[0, 1:19], "q4_0"))
    with pytest.raises(infiniop.Error, match="GGUFReader"):
        QuantizedArray.from_gguf(data)


def test_refusals(x, q):
    for name in "iq2_xs", "float32", None, ["q4_0"]:
        with raises(TypeError, DTYPE, "expected one of q4_0"):
            infiniop.quantize(x, name)
    with raises(TypeError, DTYPE, "Q4_K"):
        infiniop.quantize(x.reshape(3, 256), "q4_k")
    with raises(TypeError, DTYPE, "Q4_0"):
        infiniop.quantize(x.astype(int), "q4_0")
    for partial in x[..., :48], x[0, 0, 0]:
        with raises(ValueError, SHAPE, "blocks"):
            infiniop.quantize(partial, "q4_0")
    with raises(ValueError, "BAD_PARAM", "nan"):
        infiniop.quantize(x * np.nan, "q4_0")
    with pytest.raises(infiniop.Error, match="a QuantizedArray"):
        infiniop.dequantize(x)
    for dtype in np.int32, "q8_0", "no such type":
        with pytest.raises(infiniop.Error, match="dtype"):
            infiniop.dequantize(q, dtype)


def test_a_result_too_large_for_memory_is_refused(x, q):
    rows = (2**45,)
    with pytest.raises(infiniop.Error, match="no memory"):
        infiniop.quantize(np.broadcast_to(x[0, 0], (*rows, 64)), "q4_0")
    with pytest.raises(infiniop.Error, match="no memory"):
        infiniop.dequantize(QuantizedArray(np.broadcast_to(q.data[0, 0], (*rows, 36)), "q4_0"))


@pytest.mark.parametrize(
    "call",
    [
        infiniop.relu,
        infiniop.argmax,
        lambda q: infiniop.norm(q, 1e-5),
        infiniop.sample,
        lambda q: infiniop.add(q, q),
        lambda q: infiniop.concat(q, q, 0),
        lambda q: infiniop.repeat(q, (8, 64)),
        lambda q: infiniop.pad(q, (32, 0)),
        lambda q: infiniop.random_sample(q[0], 0.5),
    ],
)
def test_other_functions_refuse_one(q, call):
    with pytest.raises(infiniop.Error, match=r"(?i)q4_0|QuantizedArray"):
        call(q[0])


def test_packed_arrays(rng):
    w, x = random(rng, (2, 16, 64), "Q8_0"), on_grid(rng, (3, 64))
    experts = packed(w)
    assert (experts.shape, experts.dtype) == (w.shape, "q8_0_packed")
    assert infiniop.mul_mat_path(experts[1], x) == "packed"
    reference.assert_within(
        infiniop.mul_mat(experts[1], x), *reference.mul_mat(w[1], x, rounds=False)
    )
    for index in (0, 1), (slice(None), slice(16)):
        with raises(ValueError, "BAD_PARAM", "packed matrices whole"):
            experts[index]
    with raises(ValueError, "BAD_PARAM", "packed matrices whole"):
        experts[0][:16]
    with raises(TypeError, DTYPE, "pack: q has dtype q8_0_packed"):
        infiniop.pack(experts)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(experts)
