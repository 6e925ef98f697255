"""Each rule of Sample's parameters, broken alone."""

import numpy as np
import pytest

import infiniop
from harness import check, refused
from infiniop._core.native import ffi, lib
from reference.sample import Request
from sampling.method_settings import method_members
from sampling.requests import TINY, sample_members
from sampling.rows import repeated
from sampling.sample_calls import CPUS, UNWRITTEN, Call, Outputs

CPU = CPUS[-1]
ROW = np.arange(40, dtype=np.float32)
SIZE = ffi.sizeof("infiniopSampleParams_t")
WORDS = ffi.new("int32_t[]", 4)
TWELVE = ffi.new("int32_t *", 12)
MISALIGNED = ffi.cast("int32_t *", ffi.cast("char *", WORDS) + 1)


def bad(status="BAD_PARAM", members=None, **settings):
    return status, Request(0)._replace(**settings), members or {}


def later(**settings):
    """For the members that the first release lacked."""
    return "BAD_PARAM", settings, {}


# "{}" is where the row is named.
BAD_PARAMS = {
    "temperature is -1e-45{}, expected": bad(temperature=-TINY),
    "temperature is inf{}": bad(temperature=np.inf),
    "top_p is 1.0000001{}": bad(top_p=1 + 2**-23),
    "top_p is -1e-45{}": bad(top_p=-TINY),
    "min_p is 1.5{}": bad(min_p=1.5),
    "min_p is -1e-45{}": bad(min_p=-TINY),
    "uniform is 2{}": bad(uniform=2),
    "uniform is -1{}": bad(uniform=-1),
    "repetition_penalty is 0{}": bad(repetition_penalty=0),
    "repetition_penalty is inf{}": bad(repetition_penalty=np.inf),
    "frequency_penalty is -inf{}": bad(frequency_penalty=-np.inf),
    "presence_penalty is inf{}": bad(presence_penalty=np.inf),
    **{
        f"{name} is nan{{}}": bad(**{name: np.nan})
        for name, kind in Request.__annotations__.items()
        if kind in (float, float | None)
    },
    "order is 4{}": bad(members={"order": 4}),
    "order is -1{}": bad(members={"order": -1}),
    "random_source is 3{}": bad(members={"random_source": 3}),
    "logprobs is 3{}": bad(members={"logprobs": 3}),
    "top_logprobs is -1{}": bad(top_logprobs=-1),
    "vocab_size is 41{}, expected at most the 40": bad(vocab_size=41),
    "history holds 40{}, expected token ids from 0 to 39": bad(history=[0] * 70 + [40]),
    "history holds -2{}": bad(history=[39, -1, -2, 50]),
    "prompt holds -2147483648{}": bad(prompt=[-(2**31)]),
    "bias holds 40{}": bad(bias=[(40, 1)]),
    "bias is nan for token 7{}": bad(bias=[(1, 1), (7, np.nan)]),
    "history has length 2147483648{}": bad(members={"history_length": 2**31}, history=[0]),
    "history is NULL{}, but has length 2": bad("NULL_POINTER", {"history_length": 2}),
    "prompt is NULL{}": bad("NULL_POINTER", {"prompt_length": 1}),
    "bias is NULL{}": bad("NULL_POINTER", {"bias_length": 1}),
    "bias_values is NULL{}": bad("NULL_POINTER", {"bias_values": ffi.NULL}, bias=[(1, 1)]),
    "mask is NULL{}": bad("NULL_POINTER", {"mask_words": 1}),
    "mask has 7 words{}, expected 1 to 6 for 40": bad("BAD_TENSOR_SHAPE", mask=np.int32([1] * 7)),
    "mask has 0 words{}": bad("BAD_TENSOR_SHAPE", {"mask": WORDS}),
    "typical_p is 0{}, expected a value in (0, 1]": later(typical_p=0),
    **{
        f"{name} is {value}{{}}, expected": later(**{name: value})
        for names, values in [
            ("typical_p xtc_probability xtc_threshold epsilon_cutoff", [-1, 1.5, np.nan]),
            ("eta_cutoff top_h adaptive_decay", [-1, 1.5, np.nan]),
            ("dynatemp_range dynatemp_exponent mirostat_tau mirostat_eta", [-1, np.inf, np.nan]),
            ("dry_multiplier dry_base", [-1, np.inf, np.nan]),
            ("top_n_sigma adaptive_target", [np.inf, np.nan]),
            ("state", [-np.inf]),
            ("min_keep dry_allowed_length no_repeat_ngram_size min_tokens mirostat", [-1]),
            ("penalty_last_n dry_penalty_last_n", [-2]),
            ("mirostat adaptive_target", [3]),
        ]
        for name in names.split()
        for value in values
    },
    "keep_ties is 3{}": ("BAD_PARAM", {}, {"keep_ties": 3}),
    "adaptive_target is 0{} and mirostat is 1": later(adaptive_target=0, mirostat=1),
    "min_tokens is 2{}, but there are no stop_tokens": later(min_tokens=2),
    "allowed_tokens is empty{}": ("BAD_PARAM", {}, {"allowed_tokens": WORDS}),
    "allowed_tokens holds -1{}": later(allowed_tokens=[1, -1]),
    "stop_tokens holds 16777216{}": later(stop_tokens=[2**24]),
    "bad_words holds -2{}": later(bad_words=[[1, -2]]),
    "dry_breakers holds -2{}": later(dry_breakers=[-2]),
    "bad_words is NULL{}": ("NULL_POINTER", {}, {"bad_words_length": 1}),
    "the order has the step top_k twice{}": later(order=["top_k", "xtc", "top_k"]),
    "top_p is on{}, but the order has no step for it": later(top_p=0.5, order=["top_k"]),
    "a step is 12{}": ("BAD_PARAM", {}, {"steps": TWELVE, "steps_length": 1}),
    "{}, expected an address aligned": bad(members={"mask": MISALIGNED, "mask_words": 1}),
}


@pytest.mark.parametrize("words", BAD_PARAMS)
def test_a_bad_parameter_refuses_the_call_or_with_a_status_only_its_row(words):
    status, request, members = BAD_PARAMS[words]
    call, outputs = Call(CPU), Outputs.all_for((3, len(ROW)), top=2)
    to_members = method_members if isinstance(request, dict) else sample_members
    greedy = sample_members(Request(0))
    params = call.params("Sample", [greedy, to_members(request), greedy])
    for name, value in members.items():
        setattr(params[1], name, value)

    with refused(status, words.format("")):
        check(lib.infiniopCheckSampleParams(params + 1, len(ROW)))
    with refused(status, words.format(" in row 1")):
        call.run("Sample", outputs._replace(status=None), [repeated(ROW, 3)], params)
    assert all((output == UNWRITTEN).all() for output in outputs)

    call.run("Sample", outputs, [repeated(ROW, 3)], params)
    assert outputs.status.tolist() == [0, infiniop.Status[status], 0]
    assert outputs.tokens.tolist() == [39, -1, 39]
    assert outputs.top_tokens.tolist() == [[39, 38], [-1, -1], [39, 38]]
    assert np.isnan(outputs.logprobs).tolist() == [False, True, False]
    assert outputs.probs.sum(axis=1).tolist() == [1, 0, 1]


def test_the_struct_has_its_defaults_and_its_size():
    params = ffi.new("infiniopSampleParams_t *")
    ffi.buffer(params)[:] = b"\xff" * SIZE
    check(lib.infiniopInitSampleParams(params, SIZE))
    members = {name: getattr(params, name) for name in dir(params)}
    assert np.isnan(members.pop("state"))
    assert {name: value for name, value in members.items() if value} == {
        "size": SIZE,
        "temperature": 1,
        "top_p": 1,
        "repetition_penalty": 1,
        "logprobs": lib.INFINIOP_LOGPROBS_RAW,
        "top_logprobs": 2**31 - 1,
        "typical_p": 1,
        "xtc_threshold": np.float32(0.1),
        "dynatemp_exponent": 1,
        "mirostat_tau": 5,
        "mirostat_eta": np.float32(0.1),
        "adaptive_target": -1,
        "adaptive_decay": np.float32(0.9),
        "penalty_last_n": -(2**31),
        "dry_base": 1.75,
        "dry_allowed_length": 2,
        "dry_penalty_last_n": 64,
    }
    check(lib.infiniopCheckSampleParams(params, 2**24))
    for vocabulary in (0, 2**24 + 1):
        with refused("BAD_PARAM", f"vocabulary is {vocabulary}"):
            check(lib.infiniopCheckSampleParams(params, vocabulary))
    with refused("BAD_PARAM", f"params has size {SIZE + 8}, expected its sizeof, {SIZE}"):
        check(lib.infiniopInitSampleParams(params, SIZE + 8))
    with refused("NULL_POINTER", "params is NULL"):
        check(lib.infiniopInitSampleParams(ffi.NULL, SIZE))
    with refused("NULL_POINTER", "params is NULL"):
        check(lib.infiniopCheckSampleParams(ffi.NULL, 4))


def test_a_wrong_size_or_count_refuses_the_call_even_with_a_status():
    call, outputs = Call(CPU), Outputs.all_for((3, len(ROW)))
    params = call.sample_params([Request()] * 3)
    for count in (0, 2):
        with refused("BAD_PARAM", f"params_count is {count}, expected 1 or the number of rows, 3"):
            call.run("Sample", outputs, [repeated(ROW, 3)], params[0:count])
    params[2].size = 0
    with refused("BAD_PARAM", "params has size 0 in row 2"):
        call.run("Sample", outputs, [repeated(ROW, 3)], params)
