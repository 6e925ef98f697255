"""The package as mypy and an editor see it."""

import inspect
import re
import shutil
import sys
import typing

import cffi
import pytest

import bindings
import infiniop
from harness import run
from infiniop._sampling.params import Params
from infiniop._sampling.settings import SETTINGS

# A line with `type: ignore` is a mistake that mypy must find: --strict reports a needless one.
PROGRAM = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import infiniop


class Tensor:  # as much of torch's as matters
    def __dlpack__(self, *, stream: int | None = None) -> object: ...
    def __array__(self) -> NDArray[Any]:
        raise NotImplementedError


x, t = np.ones((2, 32), np.float32), Tensor()
q = infiniop.quantize(x, "q4_0")
assert_type(infiniop.silu(x), NDArray[Any])
assert_type(infiniop.silu([1.0, 2.0]), NDArray[Any])
assert_type(infiniop.silu(t), Tensor)
assert_type(infiniop.silu(x, out=t), Tensor)
assert_type(infiniop.add(x, 1), NDArray[Any])
assert_type(infiniop.add(x, t), Tensor)
assert_type(infiniop.mul_mat(q, x), NDArray[Any])
assert_type(infiniop.mul_mat(q[:1], t), Tensor)
assert_type(infiniop.dup(q), infiniop.QuantizedArray)
assert_type(infiniop.topk(t, 2), tuple[Tensor, Tensor])
assert_type(infiniop.layer_norm(t, 1e-5, statistics=True), tuple[Tensor, Tensor, Tensor])
assert_type(infiniop.arange(0, 4, dtype=np.int32), NDArray[Any])

settings: infiniop.SampleSettings = {"top_k": 50, "order": "vllm"}
infiniop.sample(x, temperature=[0, None], history=[[1], []], bias={7: -1}, probs=True)
infiniop.sample(t, top_p=np.float32(0.9), seed=np.arange(2), mask=t, logprobs="raw")
infiniop.generate_options(**settings)
sampler = infiniop.Sampler(status=True, **settings)
sampler.accept(infiniop.sample(x, **settings).tokens)
assert_type(sampler.sample(x, mask=[1], handle=None).tokens, int | NDArray[np.int64])

infiniop.sample(x, temprature=1)  # type: ignore[call-arg]
infiniop.Sampler(topk=1)  # type: ignore[call-arg]
sampler.sample(x, masks=[1])  # type: ignore[call-arg]
infiniop.generate_options(topp=1)  # type: ignore[call-arg]
infiniop.sample(x, top_k=0.5)  # type: ignore[arg-type]
infiniop.sample(x, temperature="1")  # type: ignore[arg-type]
infiniop.sample(x, order="hf")  # type: ignore[arg-type]
infiniop.sample("logits.npy")  # type: ignore[arg-type]
infiniop.rope(x, x, x, x, "neox")  # type: ignore[arg-type]
infiniop.silu(x, output=x)  # type: ignore[call-arg]
infiniop.swish(x)  # type: ignore[attr-defined]
"""


@pytest.mark.unsanitized("it runs no C code")
def test_mypy_accepts_right_calls_and_finds_wrong_ones(tmp_path):
    exports = f"from infiniop import {', '.join(infiniop.__all__)}\n"
    (tmp_path / "program.py").write_text(PROGRAM + exports)
    # mypy finds the package on PYTHONPATH, and takes it for an installed one.
    assert "Success" in run(sys.executable, "-m", "mypy", "--strict", "program.py", cwd=tmp_path)


def test_every_export_has_a_docstring_and_every_function_real_types():
    for name in infiniop.__all__:
        value = getattr(infiniop, name)
        assert value.__doc__ and value.__name__ == name
        if inspect.isfunction(value):
            signature = inspect.signature(value)
            types = [parameter.annotation for parameter in signature.parameters.values()]
            assert not {"Any", typing.Any, signature.empty} & {*types, signature.return_annotation}


def test_a_generated_function_has_the_comment_of_its_header():
    assert re.match(r"x \* sigmoid\(1\.702 \* x\)[^*/]*Element-wise", infiniop.gelu_quick.__doc__)


def test_the_stated_defaults_are_those_of_c():
    def members(settings):
        owner = Params("sample", settings, (), False)
        return bytes(cffi.FFI().buffer(owner.structs))

    assert members({name: setting.default for name, setting in SETTINGS.items()}) == members({})


def test_a_new_setting_is_one_row_and_other_members_keep_their_defaults(tmp_path, monkeypatch):
    """The generator, on a header whose struct has grown by two members."""
    header = bindings.declarations().replace(
        "tokens_length;\n}", "tokens_length; float unlisted, added;}"
    )
    ffi = cffi.FFI()
    ffi.cdef(header)
    table = (bindings.PACKAGE / "_sampling" / "settings.py").read_text()
    row = '_common("added", "real", 0.5, "a new setting"),'
    (tmp_path / "_sampling").mkdir()
    (tmp_path / "_sampling" / "settings.py").write_text(
        table.replace('"filters": [', f'"filters": [{row}')
    )
    shutil.copy(bindings.PACKAGE / "_sample.py.in", tmp_path)
    monkeypatch.setattr(bindings, "PACKAGE", tmp_path)
    defaults = ffi.new("infiniopSampleParams_t *", {"unlisted": 1})
    monkeypatch.setattr("infiniop._sampling.params.DEFAULT_BYTES", bytes(ffi.buffer(defaults)))
    module = {"__package__": "infiniop", "__name__": "infiniop._sample"}
    exec(bindings.sample_module(ffi), module)
    module["draw_tokens"] = lambda _, packed, *__: ffi.from_buffer(ffi.typeof(defaults), packed)

    assert module["sample"]([0]).added == 0.5
    params = module["sample"]([0], added=2, top_k=3)
    assert (params.added, params.top_k, params.unlisted) == (2, 3, 1)
    assert "added" in module["SampleSettings"].__annotations__
    assert ":param added: a new setting" in module["sample"].__doc__
