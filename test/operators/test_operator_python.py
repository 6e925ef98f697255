"""What the Python layer adds to the operators: numbers as operands, defaults and a cache."""

import numpy as np
import pytest

import infiniop
from cases import CASES
from harness import FLOATS, INTEGERS, raises
from harness.calls import F32, Source, assert_same, packed, unpacked

X = np.arange(1, 13, dtype=F32).reshape(2, 6)


def arguments_of(name):
    source = Source.seeded(1, (2, 6), F32)
    call = CASES[name].draw(source)
    inputs, keywords = list(call.inputs), dict(call.keywords)
    for argument in reversed(call.named):
        keywords[argument] = inputs.pop()
    return inputs, keywords | {"out": packed(source.outputs(call))}


def outcome(name, inputs, keywords):
    """Any exception but ours fails the test."""
    try:
        returned = getattr(infiniop, CASES[name].function)(*inputs, **keywords)
        return b"".join(np.asarray(array).tobytes() for array in unpacked(returned))
    except infiniop.Error as error:
        return error.status


def lookalikes(value):
    """Values that equal this one, so that a careless cache would take them for it."""
    if isinstance(value, tuple | list):
        return [tuple(map(float, value))] if all(type(item) is int for item in value) else []
    return [float(value), complex(value)] if type(value) in (int, float, bool) else []


# fmt: off
ODD = [
    None, "z", "\ud800", b"z", object(), {}, [], [None], [[1], [2, 3]], [[[[1]]]], -1, 2**31, 2**63,
    10**5000, [10**5000], 1.5, 1j, np.nan, np.array(2), np.array([1, 2]), np.array([[1.5]]),
    np.array(["a"]), np.array([None]), np.zeros(2, "M8[s]"), np.zeros(2, "i4,i4"), np.zeros(2, "g"),
    float,
]
# fmt: on


@pytest.mark.parametrize("name", [n for n in CASES if CASES[n].examples > 12 or n == "exp"])
def test_an_odd_argument_fares_the_same_after_a_good_call_and_raises_only_our_errors(name):
    inputs, keywords = arguments_of(name)
    used = infiniop.Handle()
    assert isinstance(outcome(name, inputs, keywords | {"handle": used}), bytes)
    calls = [
        ([*inputs[:i], odd, *inputs[i + 1 :]], keywords) for i in range(len(inputs)) for odd in ODD
    ]
    for key, value in keywords.items():
        odd_ones = [odd for odd in ODD if not (key == "out" and isinstance(odd, np.ndarray))]
        calls += [(inputs, keywords | {key: odd}) for odd in odd_ones + lookalikes(value)]
    for arrays, settings in calls:
        first = outcome(name, arrays, settings | {"handle": infiniop.Handle()})
        assert outcome(name, arrays, settings | {"handle": used}) == first


def test_a_cached_call_still_checks_its_memory_and_ids():
    store, ids = np.ones(13, F32), np.array([0, 1])
    infiniop.neg(store[:12], out=np.empty(12, F32))
    with raises(ValueError, "BAD_PARAM", "which would corrupt the result"):
        infiniop.neg(store[:12], out=store[1:])
    store.flags.writeable = False
    with raises(ValueError, "BAD_PARAM", "neg: y is read-only"):
        infiniop.neg(np.ones(12, F32), out=store[:12])
    infiniop.get_rows(X, ids)
    with raises(ValueError, "BAD_PARAM", "ids holds 2 at position 1"):
        infiniop.get_rows(X, ids + 1)


def test_a_cached_call_is_not_taken_for_one_of_another_layout():
    square = X[:, :2].copy()
    misaligned = np.frombuffer(b"\0" + square.tobytes(), F32, offset=1).reshape(2, 2)
    for x in (square, square.T, square[::-1], square.astype(">f4"), misaligned, square):
        assert_same(infiniop.neg(x), -x.astype(F32))


def test_the_cache_tells_the_two_zeros_apart():
    for zero in (0.0, -0.0):
        assert np.signbit(infiniop.pad(X, [1], value=zero)[0, -1]) == np.signbit(zero)
        assert np.signbit(infiniop.leaky_relu(-X, zero)[0, 0]) != np.signbit(zero)


def test_checks_belong_to_the_handle():
    strict = infiniop.Handle("cpu", checks="ggml-cuda")
    assert (strict.checks, infiniop.Handle().checks) == ("ggml-cuda", "default")
    assert_same(infiniop.neg(X, handle=strict), -X)
    assert_same(infiniop.neg(X.T), -X.T)
    with raises(ValueError, "BAD_TENSOR_STRIDES", "neg: x has strides [1, 6], but ggml-cuda needs"):
        infiniop.neg(X.T, handle=strict)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=str)
def test_a_number_takes_the_type_of_the_array(dtype):
    assert_same(infiniop.add(X.astype(dtype), 3), (X + 3).astype(dtype))
    assert_same(infiniop.sub(20, X.astype(dtype)), (20 - X).astype(dtype))


def test_numbers_at_the_edges():
    for dtype in ("<f8", ">f8"):
        assert_same(infiniop.mul(X.astype(dtype), 0.1), X.astype(float) * 0.1)
    assert_same(infiniop.add(X.astype(">i4"), 1), (X + 1).astype(np.int32))
    assert infiniop.add(np.zeros(1, np.uint64), 2**64 - 1) == 2**64 - 1
    assert infiniop.add([1, 2], 3).tolist() == [4, 5]
    assert np.isneginf(infiniop.mul(X, -1e300)).all()
    with raises(ValueError, "BAD_PARAM", "add: b is 128, expected a number that int8 holds"):
        infiniop.add(X.astype(np.int8), 128)
    with raises(ValueError, "BAD_PARAM", "add: b is too long to print"):
        infiniop.add(X.astype(np.int8), 10**5000)
    with raises(TypeError, "BAD_TENSOR_DTYPE", "add: b has dtype F32, expected I8"):
        infiniop.add(X.astype(np.int8), 0.5)
    with raises(ValueError, "BAD_PARAM", "add: a cannot be read as an array"):
        infiniop.add([[1], [2, 3]], 1)


def test_the_dtypes_of_results():
    half = X.astype(np.float16)
    assert infiniop.add(half, X).dtype == infiniop.add(half, X.astype(FLOATS[1])).dtype == F32
    assert infiniop.add(half, X.astype(float)).dtype == np.float64
    assert infiniop.get_rows(half, [0]).dtype == infiniop.arange(0, 3).dtype == F32
    assert infiniop.timestep_embedding([1, 2], 4).dtype == F32
    assert infiniop.argmax(X).dtype == infiniop.count_equal(X, X).dtype == np.int64


def test_short_forms_of_parameters():
    assert_same(infiniop.pad(X, [1, 2]), np.pad(X, [(0, 1), (0, 2)]))
    assert_same(infiniop.pad(X, np.array([[1, 2]])), np.pad(X, [(0, 0), (1, 2)]))
    assert_same(infiniop.acc(X, X[0, :2], (1, 3)), infiniop.acc(X, X[0, :2], 9))
    assert_same(infiniop.upscale(X, 12), X.repeat(2, 1))
    assert_same(infiniop.cpy(X, np.empty(12)), X.ravel().astype(float))


@pytest.mark.parametrize(
    ("call", "kind", "status", "words"),
    [
        (lambda: infiniop.cpy(X), TypeError, "BAD_PARAM", "cpy: dst"),
        (lambda: infiniop.pad(X, [(1, 2, 3)]), TypeError, "BAD_PARAM", "pad: widths"),
        (lambda: infiniop.acc(X, X[0], (2, 0)), ValueError, "BAD_PARAM", "acc: offset is (2, 0)"),
        (lambda: infiniop.acc(X, X, 0, [1]), ValueError, "BAD_PARAM", "acc: strides is [1]"),
        (lambda: infiniop.upscale(X, 3, "cubic"), ValueError, "BAD_PARAM", "mode is 'cubic'"),
        (
            lambda: infiniop.repeat(X, (2, 6), out=np.empty((4, 6), F32)),
            ValueError,
            "BAD_TENSOR_SHAPE",
            "repeat: y has shape [4, 6], expected [2, 6]",
        ),
        (
            lambda: infiniop.repeat(X, (2, -6)),
            ValueError,
            "BAD_TENSOR_SHAPE",
            "repeat: y: shape is [2, -6]",
        ),
        (
            lambda: infiniop.neg(np.ones([1] * 9)),
            ValueError,
            "BAD_TENSOR_SHAPE",
            "neg: x: ndim is 9",
        ),
        (
            lambda: infiniop.arange(0, 2, dtype=int, out=X[0, :2]),
            TypeError,
            "BAD_TENSOR_DTYPE",
            "arange: y has dtype float32, expected int64",
        ),
        (lambda: infiniop.topk(X, -1), ValueError, "BAD_PARAM", "topk: k is -1"),
        (lambda: infiniop.topk(X, 1, -3), ValueError, "BAD_PARAM", "topk: axis is -3"),
        (lambda: infiniop.topk(X, 1, out=X), TypeError, "BAD_PARAM", "a tuple of 2 arrays"),
        (lambda: infiniop.rope(X, [0], X, X, "neox"), ValueError, "BAD_PARAM", "layout is 'neox'"),
        (lambda: infiniop.arange(0, 2**53), infiniop.Error, "INTERNAL_ERROR", "no memory"),
    ],
)
def test_what_python_refuses(call, kind, status, words):
    with raises(kind, status, words):
        call()
