"""Calls that reach every format and kernel of the matrix products, few enough for an emulator."""

import itertools

import numpy as np

from cases.support.calls import Call, within
from reference import matmul as reference
from reference.dtypes import F32
from reference.matmul import FORMATS, NARROW, WRITABLE, Blocks, block_of, on_grid, random

# infiniopActivations_t
ROUNDED, UNROUNDED, FAST = 0, 1, 2


def _weights(rng, rows, depth, name):
    """The first three rows have the codes that overflow sums soonest."""
    w = random(rng, (rows, depth), name)
    for row, fill in enumerate([0xFF, 0x80, 0x00]):
        w.data[row] = random(rng, (depth,), name, fill).data
    return w


def _products(w, x, mode, seen):
    """`seen` is x as the kernel must round it. Its rows go up to two of the widest panels and 1."""
    exact, bound = reference.mul_mat(w, seen, rounds=False)
    for n in 1, 2, 3, 4, 5, 6, 8, 9, 33:
        yield within(exact[:n], bound[:n], inputs=[w, x[:n]], parameters=(mode,))


def _quantized_products(rng, name, depth):
    # x lies within 0.4 steps of an 8-bit grid, so what it is rounded to is known.
    grid = on_grid(rng, (33, depth))
    grid[1:3] = [[127 / 64], [-127 / 64]]
    largest = abs(grid).reshape(33, -1, 32).max(-1).repeat(32, -1)
    noise = rng.uniform(-0.4, 0.4, grid.shape) * largest / 127
    x = np.where(abs(grid) < largest, grid + noise, grid).astype(F32)

    w = _weights(rng, 13, depth, name)  # a strip and a row
    yield from _products(w, x, ROUNDED, grid)
    yield from _products(w, x, UNROUNDED, x)
    w = _weights(rng, 48, depth, name)  # three tiles
    yield from _packed(_products(w, x, ROUNDED, grid))
    if name in reference.WIDE:
        x = reference.on_sparse_grid(rng, x.shape)
        yield from _packed(_products(w, x, FAST, x))


def _packed(calls):
    for call in calls:
        call.inputs[0] = Blocks(call.inputs[0].data, f"{call.inputs[0].dtype}_PACKED")
        yield call


def _long_packed_products(rng):
    """Enough tiles for every stream to have two, and depth for several pieces and panels."""
    for name, (m, n, k) in ("Q4_K", (272, 2, 256)), ("Q8_0", (48, 126, 1312)):
        w, x = random(rng, (m, k), name), on_grid(rng, (n, k))
        call = within(*reference.mul_mat(w, x, rounds=False), inputs=[w, x], parameters=(ROUNDED,))
        yield from _packed([call])


def _routed_products(rng):
    """The experts get 1, 0, 4 and 29 slots, which reach both kernels, and two slots get none."""
    ids = rng.permutation(np.repeat(np.int32([-1, 0, 2, 3]), [2, 1, 4, 29])).reshape(18, 2)
    x = on_grid(rng, (18, 1, 288))
    for kind in NARROW[1], "Q8_0", "Q4_0_PACKED":
        w = random(rng, (4, 16, 288), kind if kind in NARROW else kind.removesuffix("_PACKED"))
        exact, bound = reference.mul_mat_id(w, x, ids, rounds=False)
        w = w if kind in NARROW else Blocks(w.data, kind)
        yield "MulMatId", kind, within(exact, bound, inputs=[w, x, ids], parameters=(ROUNDED,))


def _values_to_quantize(rng):
    """Quarters are full of ties, both between codes and for the largest magnitude."""
    x = np.float32([rng.integers(-16, 17, (12, 32)) / 4, rng.uniform(-13, 13, (12, 32))])
    x[0, 0] = 0
    x[0, 1] = np.resize([-0.0, 0, 0], 32)
    return x.reshape(1, -1)


def calls():
    """Yields the C name, a label and a Call."""
    rng = np.random.default_rng(0)
    # Each depth is a whole chunk, and as ragged a second one as the type allows.
    for dtype in NARROW:
        # Past the widest tile of columns by a vector and a few. BF16 by BF16 has an instruction.
        w, x = random(rng, (83, 347), dtype), random(rng, (33, 347), dtype)
        operands = (w[:13], x.astype(F32), ROUNDED), (w, x, UNROUNDED), (w.T.copy().T, x, UNROUNDED)
        for call in itertools.chain(*(_products(*each, seen=x) for each in operands)):
            yield "MulMat", dtype, call
    for name in FORMATS:
        depth = 347 + -347 % block_of(name)[0]
        for call in _quantized_products(rng, name, depth):
            yield "MulMat", call.inputs[0].dtype, call
        w = _weights(rng, 5, depth, name)
        yield "Cpy", f"from {name}", within(reference.values(w), 0, inputs=[w])
        w = _weights(rng, 16, depth, name)
        yield "Cpy", f"unpacking {name}", Call([Blocks(w.data, f"{name}_PACKED")], w, name)
    for call in _long_packed_products(rng):
        yield "MulMat", call.inputs[0].dtype, call
    yield from _routed_products(rng)
    for name in WRITABLE:
        x = _values_to_quantize(rng)
        yield "Cpy", f"to {name}", Call([x], reference.quantize(x, name), name)
