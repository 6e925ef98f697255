"""The operators beside torch and its autograd. This also holds the references to account."""

import numpy as np
import pytest

import infiniop
from cases import CASES
from harness import FLOATS
from harness.calls import BF16, F32, F64, Source, assert_same, edge_values, unpacked
from reference.functions import FUNCTIONS

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def torch_function(torch, name):
    f = torch.nn.functional
    unlike = {
        "sqr": torch.square,
        "step": lambda x: (x > 0).to(x.dtype),
        "round": lambda x: torch.where(x.frac().abs() == 0.5, x + x.frac(), x.round()),
        "gelu_tanh": lambda x: f.gelu(x, approximate="tanh"),
        "gelu_quick": lambda x: x * torch.sigmoid(1.702 * x),
    }
    return unlike.get(name) or getattr(torch, name, None) or getattr(f, name)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", [*FUNCTIONS, "leaky_relu"])
def test_functions_and_their_special_values(torch, name, dtype):
    x = torch.from_numpy(
        np.concatenate([edge_values(dtype), np.linspace(-30, 30, 999, dtype=dtype)])
    )
    if name == "hardswish":
        x = x[x != np.finfo(dtype).max]  # torch overflows on the way to a finite result
    if name == "gelu":
        # torch's own kernels disagree on whether these overflow, and on the sign of a zero.
        x = x[~(x > 1e38) & (x != 0)]
    found, expected = getattr(infiniop, name)(x), torch_function(torch, name)(x)
    torch.testing.assert_close(found, expected, equal_nan=True)
    assert torch.equal(found[x == 0].signbit(), expected[x == 0].signbit())


def gradient(function, x, dy):
    x = x.clone().requires_grad_()
    function(x).backward(dy)
    return x.grad


def test_backward_operators_are_autograd(torch):
    f, close = torch.nn.functional, torch.testing.assert_close
    torch.manual_seed(0)
    x, dy = torch.randn(2, 6, 35)
    ids = torch.tensor([3, 0, 3, 3, 5, 0])
    close(infiniop.silu_back(dy, x), gradient(f.silu, x, dy))
    close(
        infiniop.rms_norm_back(dy, x, 0.1), gradient(lambda v: f.rms_norm(v, [35], eps=0.1), x, dy)
    )
    close(infiniop.repeat_back(dy, (2, 7)), gradient(lambda v: v.repeat(3, 5), x[:2, :7], dy))
    close(infiniop.get_rows_back(dy, ids, 6), gradient(lambda v: v[ids], x, dy))


def test_forward_operators(torch):
    f, close = torch.nn.functional, torch.testing.assert_close
    torch.manual_seed(0)
    x, w = torch.randn(2, 6, 5, 9), torch.randn(9)
    x[0, 0, 0, 3], x[0, 0, 1, 2] = torch.nan, torch.inf
    pairs = [
        (infiniop.norm(x, 0.1), f.layer_norm(x, [9], eps=0.1)),
        (infiniop.rms_norm(x, 0.1, w), f.rms_norm(x, [9], w, 0.1)),
        (infiniop.l2_norm(x, 3), f.normalize(x, dim=-1, eps=3)),
        (infiniop.group_norm(x, 3, 0.1), f.group_norm(x, 3, eps=0.1)),
        (infiniop.softplus(x, 2, 1), f.softplus(x, 2, 1)),
        (infiniop.argmax(x), x.argmax(-1)),
        (infiniop.count_equal(x, x), (x == x).sum()),
        (infiniop.div(2, x), 2 / x),
        (infiniop.sub(x, w), x - w),
        (infiniop.concat(x, x, -2), torch.cat([x, x], -2)),
        (infiniop.upscale(x, (10, 27)), f.interpolate(x, (10, 27))),
    ]
    for mode in ("constant", "reflect", "replicate", "circular"):
        pairs.append((infiniop.pad(x, [(1, 2), (4, 3)], mode), f.pad(x, [4, 3, 1, 2], mode)))
    for corners in (False, True):
        expected = f.interpolate(x[1:], (13, 4), mode="bilinear", align_corners=corners)
        pairs.append((infiniop.upscale(x[1:], (13, 4), "bilinear", corners), expected))
    for found, expected in pairs:
        close(found, expected, equal_nan=True)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("arange", "cpy")])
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
