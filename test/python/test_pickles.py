"""Whatever a release could pickle must load in every later one."""

import io
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest

import infiniop
from harness import run_python
from infiniop import Status

# Written by release 0.1.0, and never to be written again. It is a dict of one of each kind of
# object, and under "names" of every public function, class and method.
STORED = Path(__file__).with_name("release_0_1_0.pickle")
ROWS = np.float32([[0, 2, 1], [5, 1, 4]])


@pytest.fixture(params=["stored", "pickled again"])
def loaded(request):
    stored = pickle.loads(STORED.read_bytes())
    return stored if request.param == "stored" else pickle.loads(pickle.dumps(stored))


def test_functions_classes_and_methods(loaded):
    assert len(loaded["names"]) > 89
    for name, value in loaded["names"].items():
        assert value == operator.attrgetter(name)(infiniop), name
    assert loaded["partial"](ROWS).tokens.tolist() == [1, 0]


def test_errors(loaded):
    kinds = ValueError, TypeError, RuntimeError, Exception
    statuses = "BAD_PARAM", "BAD_TENSOR_DTYPE", "INTERNAL_ERROR", "NULL_POINTER"
    words = "holds a NaN", "silu", "no memory", "a message"
    for error, kind, status, word in zip(loaded["errors"], kinds, statuses, words, strict=True):
        assert isinstance(error, infiniop.Error) and isinstance(error, kind)
        assert error.status is Status[status] and word in error.message == str(error)
    assert loaded["errors"][0].tokens.tolist() == [1, -1]
    assert loaded["status"] is Status.BAD_TENSOR_SHAPE


def test_values(loaded):
    assert loaded["device"]._asdict() == {"type": "cpu", "id": 0, "name": "a name"}
    assert (loaded["verdict"].tokens.tolist(), loaded["verdict"].accepted) == ([1, 2, -1], 1)
    assert {name: value.tolist() for name, value in vars(loaded["result"]).items()} == {
        "tokens": [1, 0],
        "logprobs": [0, 0],
        "top_tokens": [[1], [0]],
        "top_logprobs": [[0], [0]],
        "probs": [[0, 1, 0], [1, 0, 0]],
        "status": [0, 0],
    }
    assert infiniop.dequantize(loaded["quantized"]).tolist() == [list(range(-127, 129, 8))]


def test_a_sampler_of_format_1(loaded):
    assert (loaded["sampler"].step, loaded["sampler"].history) == (3, [[1], [2, 0]])
    settings = {"seed": [7, 8], "top_k": 2, "temperature": 0.8, "bias": {0: -1.5}}
    for step in range(3, 23):
        expected = infiniop.sample(ROWS, step=step, probs=True, **settings)
        np.testing.assert_equal(vars(loaded["method"](ROWS, probs=True)), vars(expected))


@pytest.mark.peers
def test_options_of_generate_in_the_middle_of_a_sequence(loaded, torch):
    [processor] = loaded["options"]["logits_processor"]
    scores = processor(torch.tensor([[1, 2, 0]]), torch.zeros(1, 999))
    assert torch.argmax(scores, dim=-1) == infiniop.sample(np.zeros(999), seed=7, step=3).tokens


def test_loading_needs_no_earlier_import():
    code = f"import pickle; print(pickle.load(open({str(STORED)!r}, 'rb'))['status'].name)"
    assert run_python(code) == "BAD_TENSOR_SHAPE"


def test_new_pickles_name_no_private_module(loaded):
    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    everything = loaded, [getattr(infiniop, name) for name in infiniop.__all__]
    Recorder(io.BytesIO(pickle.dumps(everything))).load()
    assert {module for module in modules if module.startswith("infiniop")} == {"infiniop"}
