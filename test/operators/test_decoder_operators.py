"""What random cases seldom meet in a decoder's operators: extreme rows, and refused runs."""

import itertools

import numpy as np
import pytest

import infiniop
from cases import CASES
from cases.decoder import NARROW, layer_norm_call, rope_call, softmax_call, topk_call
from harness import CPUS, FLOATS, INTEGERS, LAYOUTS, Operator, refused
from harness.calls import F16, F32, Call, Source, assert_same, edge_values, packed, unpacked
from harness.capi import address, describe
from infiniop._core.native import ffi
from harness.matmul_calls import run as run_quantised
from reference import matmul

SOFTMAXES = ["softmax", "log_softmax", "causal_softmax"]
DECODER = [*SOFTMAXES, "rearrange", "embedding", "swiglu", "add_rms_norm", "layer_norm", "rope"]
DECODER += ["attention", "attention_at", "topk"]


def check(name, call):
    """On every instruction set, and once in place if it may be. Returns the last outputs."""
    source, c_name = Source.seeded(0, (1,)), CASES[name].c_name
    for target, layout in zip(CPUS, LAYOUTS, strict=False):
        outs = call.run(target, c_name, source.outputs(call), layout=layout)
        call.check_all(outs)
    if call.in_place:
        outs[0][...] = call.inputs[0]
        call.check_all(call.run(CPUS[-1], c_name, outs, [outs[0], *call.inputs[1:]]))
    return outs


def normal(*shape, dtype=F32, scale=1):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(dtype)


@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax_of_long_rows(name, dtype):
    # A 16-bit row keeps up to 4096 terms, and computes more than that twice.
    for length in (4095, 4096, 4097, 20_011):
        check(name, softmax_call(name, normal(3, length, dtype=dtype, scale=4)))


@pytest.mark.parametrize("name", SOFTMAXES[:2])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax_with_an_extreme_value_anywhere(name, dtype):
    most = edge_values(dtype)[-6]
    for length in (1, 5, 67, 4100):
        places = sorted({*range(0, min(length, 67), 3), length // 2, length - 1})
        places = places[-2:] if length > 100 else places
        specials = [np.nan, np.inf, -np.inf, most, -most, 200]
        x = normal(len(specials) + 2, len(places), length, dtype=dtype)
        x[-2:] = -np.inf
        for rows, value in zip(x, [*specials, -300, -np.inf], strict=True):
            rows[range(len(places)), places] = value
        y = check(name, softmax_call(name, x))[0].astype(float)
        assert np.isnan(y[[0, 1, -1]]).all()
        assert set(y[-2].flat) <= ({0, 1} if name == "softmax" else {0, -np.inf})


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_causal_softmax_ignores_what_it_hides(dtype):
    for rows, columns in [(1, 1), (37, 37), (20, 70)]:
        x, hidden = (
            normal(2, rows, columns, dtype=dtype),
            ~np.tri(rows, columns, columns - rows, bool),
        )
        x[0, hidden], x[1, hidden] = np.nan, np.inf
        y = check("causal_softmax", softmax_call("causal_softmax", x))[0]
        assert np.isfinite(y).all() and not y[:, hidden].view(f"u{y.itemsize}").any()


@pytest.mark.parametrize(
    "present", list(itertools.product([False, True], repeat=2)), ids="xhat={0[0]} std={0[1]}".format
)
def test_layer_norm_writes_either_statistic_alone(present):
    for dtype in FLOATS:
        x, weight, bias = normal(5, 37, dtype=dtype), *normal(2, 37, dtype=dtype)
        call = layer_norm_call(x, 2.0**-17, weight, bias, True)
        call.others = tuple(
            r if kept else None for r, kept in zip(call.others, present, strict=True)
        )
        check("layer_norm", call)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_layer_norm_of_values_whose_squares_leave_the_range(scale):
    x = normal(3, 70, scale=scale) + F32.type(100 * scale)
    check("layer_norm", layer_norm_call(x, 0.0, normal(70), None, True))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_add_rms_norm_with_both_outputs_in_place(dtype):
    for seed, order in enumerate([1, -1]):
        call = CASES["add_rms_norm"].draw(Source.seeded(seed, (3, 1100), dtype))
        a, b, weight = call.inputs
        call.check_all(call.run(CPUS[-1], "AddRMSNorm", [a, b][::order], [a, b, weight]))


def rows_for_topk(length, dtype):
    ramp, noise = np.arange(length) - length // 2, normal(length)
    odd = np.resize(edge_values(dtype), length)
    rows = [ramp, -ramp, ramp // 7, np.ones(length), noise, np.floor(noise), odd, odd[::-1]]
    rows += [np.where(ramp % 2, 0.0, -0.0), np.where(noise > 2, np.nan, noise)]
    for value in (np.nan, np.inf, -np.inf):
        rows += [np.full(length, value), np.where(ramp < 0, value, noise)]
        rows += [np.where(ramp < 0, noise, value)]
    return np.array([row.astype(dtype) for row in rows])


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_topk_with_ties_nans_and_sorted_input(dtype, largest):
    for length, ks in [(1, [0, 1, 2]), (33, [1, 16, 33, 2**63 - 1]), (2500, [1, 40, 700, 2499])]:
        x = rows_for_topk(length, dtype)
        for k in ks:
            check("topk", topk_call(x, k, largest=largest))


def test_a_run_of_topk_may_change_the_flags():
    x = rows_for_topk(1500, F32)
    tensors = [np.empty((len(x), 50), F32), np.empty((len(x), 50), np.int32), x]
    operator = Operator("TopK", CPUS[-1].handle(), *map(describe, tensors), 50, 1, True, False)
    for largest in (False, True):
        call = topk_call(x, 50, largest=largest)
        operator.on(tensors, 50, 1, largest, True)
        call.check_all(tensors[:2])
        operator.on(tensors, 50, 1, largest, False)
        assert_same(np.sort(tensors[1]), np.sort(call.others[0].expected))
        assert_same(tensors[0], np.take_along_axis(x, tensors[1], 1))


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0", "Q6_K"])
def test_embedding_and_rearrange_take_quantised_rows(kind):
    weight, ids = matmul.random(np.random.default_rng(0), (5, 512), kind), np.array([[4, 0, 4]])
    for target in CPUS:
        out = run_quantised(target, "Embedding", np.empty((1, 3, 512), F32), [ids, weight])
        assert np.array_equal(out, matmul.values(weight)[ids])
    array = infiniop.QuantizedArray(weight.data, kind.lower())
    assert_same(infiniop.embedding(ids, array), out)
    assert_same(infiniop.rearrange(array).data, weight.data)


def assert_refused(name, call, status, words):
    outs = Source.seeded(0).outputs(call)
    before = [out.copy() for out in outs]
    with refused(status, words):
        call.run(CPUS[-1], CASES[name].c_name, outs, threads=3)
    for pair in zip(outs, before, strict=True):
        assert_same(*pair)


def outside(index, rows):
    info = np.iinfo(index)
    # The last would pass for row 1 if it were cut to 32 bits.
    return [
        n for n in (rows, -1, info.min or rows, info.max, 2**32 + 1) if info.min <= n <= info.max
    ]


@pytest.mark.parametrize("index", INTEGERS, ids=str)
def test_an_id_or_a_position_out_of_range_writes_nothing(index):
    ids = np.full((2, 300), 8, index)
    calls = {
        "embedding": Call([ids, normal(9, 4)], np.empty((2, 300, 4)), F16),
        "rope": rope_call(normal(2, 300, 1, 4), ids, *normal(2, 9, 2), "gpt_j"),
    }
    for (name, call), value in itertools.product(calls.items(), outside(index, 9)):
        ids[-1, -1] = value
        words = f"holds {value} at position 599, expected an id in [0, 9)"
        assert_refused(name, call, "BAD_PARAM", words)


def test_no_id_is_in_an_empty_table():
    ids, table = np.zeros(1, np.int32), np.empty((0, 2), F32)
    for name, inputs, shape, parameters in [
        ("embedding", [ids, table], (1, 2), ()),
        ("rope", [normal(1, 1, 4), ids, table, table], (1, 1, 4), (0,)),
    ]:
        call = Call(inputs, np.empty(shape), F32, parameters)
        assert_refused(name, call, "BAD_PARAM", "expected an id in [0, 0)")


@pytest.mark.parametrize(
    ("k", "axis", "words"), [(3, 1, "k is 3, expected 2"), (2, 0, "axis is 0")]
)
def test_a_run_of_topk_must_repeat_k_and_axis(k, axis, words):
    call = topk_call(normal(4, 4), 2)
    call.settings = k, axis, True, True
    assert_refused("topk", call, "BAD_PARAM", words)


@pytest.mark.parametrize("name", DECODER)
def test_a_run_with_bad_memory_writes_nothing(name):
    source, c_name = Source.seeded(1, (4, 6), F32), CASES[name].c_name
    call = CASES[name].draw(source)
    # Transposed, the first output needs a workspace if anything does.
    outs = [out if out is None else np.asfortranarray(out) for out in source.outputs(call)]
    tensors = [*outs, *call.inputs]
    written = [*unpacked(packed(outs)), *(call.inputs[place] for place in call.updated)]
    before = [array.copy() for array in written]
    operator = Operator(c_name, CPUS[-1].handle(), *map(describe, tensors), *call.parameters)
    workspace, pointers = np.empty(operator.workspace_size, np.uint8), list(map(address, tensors))

    def run(pointers, size=workspace.size):
        operator(address(workspace), size, *pointers, *call.settings)

    for place in (place for place, array in enumerate(tensors) if array is not None):
        with refused("NULL_POINTER", "is NULL"):
            run([*pointers[:place], ffi.NULL, *pointers[place + 1 :]])
    with refused("BAD_PARAM", "expected an address aligned"):
        run([pointers[0] + 1, *pointers[1:]])
    if workspace.size:
        with refused("INSUFFICIENT_WORKSPACE", f"{name}: "):
            run(pointers, workspace.size - 1)
    for pair in zip(written, before, strict=True):
        assert_same(*pair)
    run(pointers)
    call.check_all(outs)
