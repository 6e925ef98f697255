"""Each rule, broken alone and met narrowly. Only descriptors are made, so sizes cost nothing."""

import math

import pytest

from cases import CASES
from cases.support.declare import RULES
from cases.support.notation import PARAM, STRIDES, arguments_of
from harness import CPUS, ROOT, Operator, refused, run_python, tensor


def create(op, *changes, checks="default"):
    arguments = arguments_of(CASES[op].valid, *changes)
    values = [tensor(**value) if isinstance(value, dict) else value for value in arguments]
    return Operator(CASES[op].c_name, CPUS[-1].handle(threads=4, checks=checks), *values)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.label)
def test_a_rule(rule):
    create(rule.name, *rule.inside, checks=rule.checks)
    for words in (rule.words, f"{rule.name}: "):
        with refused(rule.status, words):
            create(rule.name, *rule.outside, checks=rule.checks)
    if rule.checks != "default":
        create(rule.name, *rule.outside)


@pytest.mark.parametrize("op", CASES)
def test_every_tensor_is_required(op):
    for name in (name for name, value in CASES[op].valid.items() if isinstance(value, str)):
        with refused("NULL_POINTER", f"{op}: the descriptor of {name} is NULL"):
            create(op, {name: None})


def has_an_output_with_axes(op):
    first = arguments_of(CASES[op].valid)[0]
    return first and first["shape"]


@pytest.mark.parametrize("op", list(filter(has_an_output_with_axes, CASES)))
def test_an_output_may_not_overlap_itself(op):
    name, shape = next(iter(CASES[op].valid)), arguments_of(CASES[op].valid)[0]["shape"]
    touching = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    overlapping = [touching[0] - 1, *touching[1:]]
    create(op, {name: f"/{touching}"})
    with refused(STRIDES, f"strides {overlapping}, but an output must not overlap itself"):
        create(op, {name: f"/{overlapping}"})


def test_checks_are_named():
    with refused(PARAM, 'checks is "cuda", expected default or ggml-cuda'):
        CPUS[0].handle(checks="cuda")


@pytest.mark.unsanitized("shadow memory alone is far beyond the limit")
def test_huge_tensors_neither_wrap_a_size_nor_take_memory():
    program = f"""
import resource, sys
sys.path.insert(0, {str(ROOT / "test")!r})
from cases.support.declare import HUGE
from operators.test_operator_rules import create
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
sizes = [create(*call).workspace_size for call in HUGE]
print(2**52 <= max(sizes) < 2**56)
"""
    assert run_python(program) == "True"
