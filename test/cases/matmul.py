"""MulMat of floats, as one operator among the others. test/matmul has its sizes and formats."""

import numpy as np

from cases.support import declare
from cases.support.calls import Call
from cases.support.notation import (
    M,
)
from reference.dtypes import EPSILON, NARROW, wide


@declare.case("mul_mat", "MulMat", {"y": M, "w": "F32 [6,8]", "x": "F32 [4,8]", "activations": 0})
def mul_mat(source):
    *batch, depth = source.shape(1, 4)[-4:]
    grouped = source.tile_of(tuple(batch[:-1]))
    w = source.array((*grouped, source.choice([5, 1, 13]), depth), source.dtype(NARROW), False)
    x = source.array((*batch, depth), source.dtype(NARROW), False)
    weights = wide(w)
    for axis in range(-3, -w.ndim - 1, -1):
        weights = weights.repeat(x.shape[axis] // w.shape[axis], axis)
    weights = weights.swapaxes(-1, -2)
    # Each of `depth` additions rounds a partial sum by at most half an epsilon.
    absolute = depth * EPSILON / 2 * (np.abs(wide(x)) @ np.abs(weights))
    return Call([w, x], wide(x) @ weights, source.dtype(NARROW), (0,), {}, 1, absolute)
