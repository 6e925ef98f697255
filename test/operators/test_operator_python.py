"""What the Python layer adds to the operators: its handling of odd arguments, and a cache."""

import numpy as np
import pytest

import infiniop
from cases import CASES
from cases.support.calls import Source, assert_same, packed, unpacked
from cases.support.data import misaligned, small_matrix
from cases.support.declare import PYTHON_REFUSALS
from harness import raises
from harness.operators import THOROUGH
from reference.dtypes import F32

X = small_matrix()


def arguments_of(name):
    source = Source.seeded(1, (2, 6), F32)
    call = CASES[name].draw(source)
    return call.python_arguments(out=packed(source.outputs(call)))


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


@pytest.mark.parametrize("name", THOROUGH)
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
    for x in (square, square.T, square[::-1], square.astype(">f4"), misaligned(square), square):
        assert_same(infiniop.neg(x), -x.astype(F32))


def test_checks_belong_to_the_handle():
    strict = infiniop.Handle("cpu", checks="ggml-cuda")
    assert (strict.checks, infiniop.Handle().checks) == ("ggml-cuda", "default")
    assert_same(infiniop.neg(X, handle=strict), -X)
    assert_same(infiniop.neg(X.T), -X.T)
    with raises(ValueError, "BAD_TENSOR_STRIDES", "neg: x has strides [1, 6], but ggml-cuda needs"):
        infiniop.neg(X.T, handle=strict)


def test_too_many_axes():
    with raises(ValueError, "BAD_TENSOR_SHAPE", "neg: x: ndim is 9"):
        infiniop.neg(np.ones([1] * 9))


@pytest.mark.parametrize(("function", "kind", "status", "words"), PYTHON_REFUSALS)
def test_what_python_refuses(function, kind, status, words):
    with raises(kind, status, words):
        function(infiniop)
