"""Inputs and helpers that several families use."""

import numpy as np

from reference.dtypes import F32


def normal(*shape, dtype=F32, scale=1):
    return np.random.default_rng(shape).normal(0, scale, shape).astype(dtype)


def small_matrix():
    return np.arange(1, 13, dtype=F32).reshape(2, 6)


def gradient(function, x, dy):
    """By torch's autograd."""
    x = x.clone().requires_grad_()
    function(x).backward(dy)
    return x.grad


def torch_images(torch):
    """[2, 6, 5, 9], with a NaN and an infinity in the first."""
    x = torch.randn(2, 6, 5, 9)
    x[0, 0, 0, 3], x[0, 0, 1, 2] = torch.nan, torch.inf
    return x


def ids_outside(rows, dtype):
    info = np.iinfo(dtype)
    # The last would pass for row 1 if it were cut to 32 bits.
    ids = {rows, rows + 1, -1, info.min or rows, info.max, 2**32 + 1}
    return sorted(n for n in ids if info.min <= n <= info.max)


def misaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
