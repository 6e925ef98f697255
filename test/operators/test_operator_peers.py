"""The operators beside torch and its autograd. This also holds the references to account."""

import numpy as np
import pytest

import infiniop
from cases import CASES
from cases.support.calls import Source, assert_same, unpacked
from cases.support.declare import BESIDE_TORCH
from harness.operators import every_entry
from reference.dtypes import BF16, FLOATS

pytestmark = pytest.mark.peers


@every_entry(BESIDE_TORCH)
def test_torch_agrees(torch, function):
    torch.manual_seed(0)
    for found, expected in function(infiniop, torch):
        torch.testing.assert_close(found, expected, equal_nan=True)


def takes_and_makes_arrays(case):
    return not case.needs_out and case.draw(Source.seeded(0)).inputs


@pytest.mark.parametrize("name", [name for name in CASES if takes_and_makes_arrays(CASES[name])])
def test_tensors_give_a_tensor_with_what_arrays_give(torch, name):
    def to_tensor(array):
        if array is not None and array.dtype == BF16:
            return to_tensor(array.view(np.int16)).view(torch.bfloat16)
        return array if array is None else torch.from_numpy(array)

    for seed, dtype in enumerate(FLOATS):
        call = CASES[name].draw(Source.seeded(seed, (2, 6), dtype))
        function = getattr(infiniop, CASES[name].function)
        arrays = unpacked(call.through(function))
        call.inputs = list(map(to_tensor, call.inputs))
        returned = call.through(function)
        for found, expected in zip(unpacked(returned), arrays, strict=True):
            assert type(found) is torch.Tensor and found.dtype == to_tensor(expected).dtype
            raw = found.reshape(-1).view(torch.uint8).numpy()
            assert_same(raw.view(expected.dtype).reshape(found.shape), expected)
        again = call.through(function, out=returned)
        assert list(map(id, unpacked(again))) == list(map(id, unpacked(returned)))
