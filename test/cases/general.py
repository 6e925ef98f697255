"""The operators that ggml has."""

import math

import numpy as np

from cases.registry import EPSILON, case, wide
from harness import FLOATS, INTEGERS
from harness.calls import ANY_DTYPE, F64, NUMBERS, Call, computed_in
from infiniop._core.native import ffi
from reference import operators as reference
from reference.functions import FUNCTIONS, silu_slope, softplus


def unary_call(name, x):
    _, formula, ulps, absolute = FUNCTIONS[name]
    parameters = (1.0, 20.0) if name == "softplus" else ()
    return Call([x], formula(wide(x)), x.dtype, parameters, {}, ulps, absolute, in_place=(0,))


def silu_back_call(dy, x):
    expected, absolute = wide(dy) * silu_slope(wide(x)), EPSILON * np.abs(wide(dy))
    return Call([dy, x], expected, x.dtype, ulps=4, absolute=absolute, in_place=(0, 1))


def unary(source, function):
    return unary_call(function, source.array(source.shape(), source.dtype()))


for name, function in FUNCTIONS.items():
    case(name, function.c_name, examples=12, function=name)(unary)


@case("leaky_relu", "LeakyRelu", examples=20)
def leaky_relu(source):
    x, slope = source.array(source.shape(), source.dtype()), source.choice([0.125, 0.0, -3.0])
    expected = np.where(x > 0, wide(x), wide(x) * slope)
    return Call([x], expected, x.dtype, (slope,), {"slope": slope}, in_place=(0,))


@case("softplus", "Softplus", examples=30)
def softplus_with_parameters(source):
    x = source.array(source.shape(), source.dtype())
    settings = {"beta": source.choice([1, 0.5, -1]), "threshold": source.choice([20, 1, np.inf])}
    expected, ulps = softplus(wide(x), **settings), FUNCTIONS["softplus"].ulps
    return Call([x], expected, x.dtype, (*settings.values(),), settings, ulps, 0, in_place=(0,))


@case("silu_back", "SiluBack", examples=30)
def silu_back(source):
    shape, dtype = source.shape(), source.dtype()
    return silu_back_call(source.array(shape, dtype, edges=False), source.array(shape, dtype))


@case("add", "Add", operation=np.add)
@case("sub", "Sub", operation=np.subtract)
@case("mul", "Mul", operation=np.multiply)
@case("div", "Div", operation=np.divide)
def binary(source, operation):
    shape, dtype = source.shape(), source.dtype(FLOATS if operation is np.divide else NUMBERS)
    mixed = dtype in FLOATS and source.integer(0, 2) == 2
    dtypes = [source.dtype() if mixed else dtype for _ in "abc"]
    b_shape = source.choice([shape, source.tile_of(shape)])
    aligned = (None,) * (len(shape) - len(b_shape)) + b_shape
    a_shape = [
        source.choice([n, n, 1]) if n == m else n for n, m in zip(shape, aligned, strict=True)
    ]
    a, b = source.array(a_shape, dtypes[0]), source.array(b_shape, dtypes[1])
    real = computed_in(*dtypes) if dtype in FLOATS else dtype
    exact = np.asarray(operation(a.astype(real), reference.tile(b, shape).astype(real)))
    return Call([a, b], reference.convert(exact, dtypes[2]), dtypes[2], in_place=(0, 1))


@case("dup", "Dup")
def dup(source):
    x = source.array(source.shape(), source.dtype(ANY_DTYPE))
    return Call([x], x.copy(), x.dtype, in_place=(0,))


@case("cpy", "Cpy", examples=150)
def cpy(source):
    x, dtype = source.array(source.shape(), source.dtype(NUMBERS)), source.choice(NUMBERS)
    shape = source.choice([x.shape, x.shape[::-1], (x.size,)])
    return Call([x], reference.convert(x, dtype).reshape(shape), dtype, in_place=(0,))


@case("repeat", "Repeat")
def repeat(source):
    shape = source.shape()
    x = source.array(source.tile_of(shape), source.dtype(ANY_DTYPE))
    return Call([x], reference.tile(x, shape), x.dtype, (), {"shape": shape}, in_place=(0,))


@case("repeat_back", "RepeatBack", examples=100)
def repeat_back(source):
    dy = source.array(source.shape(), source.dtype(), edges=False)
    shape = source.tile_of(dy.shape)
    expected, size = (reference.repeat_back(v, shape) for v in (wide(dy), np.abs(wide(dy))))
    return Call([dy], expected, dy.dtype, (), {"shape": shape}, 1, 8 * EPSILON * size, (0,))


@case("concat", "Concat")
def concat(source):
    shape, dtype = source.shape(1), source.dtype(ANY_DTYPE)
    axis = source.integer(-len(shape), len(shape) - 1)
    parts = np.split(source.values(shape, dtype), [source.integer(0, shape[axis])], axis)
    a, b = (source.strided(part.copy()) for part in parts)
    return Call([a, b], np.concatenate([a, b], axis), dtype, (axis,), {"axis": axis})


@case("pad", "Pad", examples=100)
def pad(source):
    mode = source.choice(["constant", "reflect", "replicate", "circular"])
    x = source.array(source.shape(empty=mode == "constant"), source.dtype(NUMBERS))
    value = source.choice([0, 7, -0.0, -np.inf] if x.dtype in FLOATS else [0, 7])
    widths = []
    for n in x.shape[source.integer(max(x.ndim - 3, 0), x.ndim) :]:
        most = min({"reflect": n - 1, "circular": n}.get(mode, 3), 3)
        widths.append((source.integer(0, most), source.integer(0, most)))
    margins = ffi.new("int[]", [width for pair in reversed(widths) for width in pair])
    parameters = margins, ffi.sizeof(margins), mode.encode(), value
    keywords = {"widths": widths, "mode": mode, "value": value}
    return Call([x], reference.pad(x, **keywords), x.dtype, parameters, keywords)


@case("acc", "Acc", examples=100)
def acc(source):
    a = source.array(source.shape(empty=False), source.dtype(NUMBERS))
    axes = range(source.integer(0, a.ndim), a.ndim)
    shape = [source.choice([a.shape[i], source.integer(0, a.shape[i])]) for i in axes]
    dense = [math.prod(a.shape[axis + 1 :]) for axis in axes]
    given = source.choice([None, [source.choice([s, -s, s // 2]) for s in dense]])
    strides = dense if given is None else given
    reaches = [max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True)]
    offset = source.integer(0, a.size - 1 - sum(map(abs, reaches))) - sum(
        min(r, 0) for r in reaches
    )
    b = source.array(shape, a.dtype)
    parameters = ffi.NULL if given is None else given, offset
    expected = reference.acc(a, b, offset, strides)
    return Call(
        [a, b], expected, a.dtype, parameters, {"offset": offset, "strides": given}, in_place=(0,)
    )


@case("upscale", "Upscale", examples=150)
def upscale(source):
    mode, shape = source.integer(0, 2), source.shape(empty=False)
    before = list(shape)
    for axis in range(-min(len(shape), 2 if mode else 4), 0):
        n = shape[axis]
        before[axis] = source.choice([-(-n // 2), n, source.integer(1, n + 3)])
    x = source.array(before, source.dtype(FLOATS if mode else ANY_DTYPE), edges=not mode)
    keywords = {
        "shape": shape,
        "mode": "bilinear" if mode else "nearest",
        "align_corners": mode == 2,
    }
    if not mode:
        return Call([x], reference.nearest(x, shape), x.dtype, (mode,), keywords)
    # A position is an F64, so its fraction is only as good as that many ulps.
    ulps = 4 + (4 * max(before[-2:], default=0) if x.dtype == F64 else 0)
    expected, absolute = reference.bilinear(wide(x), shape, mode == 2), np.abs(wide(x)).max()
    return Call([x], expected, x.dtype, (mode,), keywords, 1, ulps * EPSILON * absolute)


def draw_ids(source, shape, rows):
    dtype = source.dtype(INTEGERS)
    return source.strided(np.asarray(source.rng.integers(0, min(rows, 128), shape), dtype))


@case("get_rows", "GetRows")
def get_rows(source):
    *ids_shape, width = source.shape(1)
    batch = ids_shape[: source.integer(0, max(len(ids_shape) - 1, 0))]
    table = source.array((*batch, source.integer(1, 5), width), source.dtype(ANY_DTYPE))
    ids = draw_ids(source, ids_shape, table.shape[-2])
    dtype = source.dtype() if table.dtype in FLOATS else table.dtype
    return Call([table, ids], reference.convert(reference.get_rows(table, ids), dtype), dtype)


@case("get_rows_back", "GetRowsBack")
def get_rows_back(source):
    dy = source.array(source.shape(1), source.dtype(), edges=False)
    rows = source.choice([math.prod(dy.shape[:-1]) + 1, 1, 3])
    ids = draw_ids(source, dy.shape[:-1], rows)
    expected, size = (reference.get_rows_back(v, ids, rows) for v in (wide(dy), np.abs(wide(dy))))
    return Call([dy, ids], expected, dy.dtype, (), {"rows": rows}, 1, 8 * EPSILON * size)


@case("argmax", "Argmax", examples=100)
def argmax(source):
    *batch, width = source.shape(1)
    dtype = source.dtype(NUMBERS)
    values = source.values((*batch, max(width, 1)), dtype)
    ties = dtype in FLOATS and source.integer(0, 1)
    x = source.strided(np.floor(values) if ties else values)
    index = source.choice([d for d in INTEGERS if np.iinfo(d).max >= width - 1])
    return Call([x], np.asarray((wide(x) if dtype in FLOATS else x).argmax(-1), index), index)


@case("count_equal", "CountEqual")
def count_equal(source):
    shape, dtype = source.shape(), source.dtype(ANY_DTYPE[:-1])
    a, other = source.array(shape, dtype), source.values(shape, dtype)
    b = source.strided(np.where(source.rng.random(shape) < 0.7, a, other))
    return Call([a, b], np.asarray(np.sum(a == b), np.int64), np.dtype(np.int64))


def draw_eps(source):
    return source.choice([2.0**-17, 0.0, 4.0])


def draw_weight(source, x):
    if not source.integer(0, 1):
        return None
    dtype = F64 if x.dtype == F64 else source.choice(FLOATS[:3])
    return source.array(x.shape[-1:], dtype, edges=False)


def norm_call(name, x, eps, weight=None):
    expected = getattr(reference, name)(x.astype(np.longdouble), eps)
    if weight is not None:
        expected = expected * wide(weight)
    inputs, named = ([x, weight], ("weight",)) if name == "rms_norm" else ([x], ())
    absolute = 4 * EPSILON if name == "norm" else 0
    return Call(inputs, wide(expected), x.dtype, (eps,), {"eps": eps}, 8, absolute, (0,), named)


@case("norm", "Norm", kind="norm")
@case("rms_norm", "RMSNorm", kind="rms_norm")
@case("l2_norm", "L2Norm", kind="l2_norm")
def norm(source, kind):
    x = source.array(source.shape(1), source.dtype(), edges=False)
    weight = draw_weight(source, x) if kind == "rms_norm" else None
    return norm_call(kind, x, draw_eps(source), weight)


@case("group_norm", "GroupNorm")
def group_norm(source):
    x = source.array(source.shape(1), source.dtype(), edges=False)
    groups, eps = source.choice([2, 1, 3, 32, 2**31 - 1]), draw_eps(source)
    expected = wide(reference.group_norm(x.astype(np.longdouble), groups, eps))
    keywords = {"groups": groups, "eps": eps}
    return Call([x], expected, x.dtype, (groups, eps), keywords, 8, 4 * EPSILON, (0,))


def rms_norm_back_call(dy, x, eps):
    expected, size = reference.rms_norm_back(dy.astype(np.longdouble), x.astype(np.longdouble), eps)
    absolute = wide(8 * EPSILON * size)
    return Call([dy, x], wide(expected), x.dtype, (eps,), {"eps": eps}, 1, absolute, (0, 1))


@case("rms_norm_back", "RMSNormBack")
def rms_norm_back(source):
    shape, dtype = source.shape(1), source.dtype()
    dy, x = (source.array(shape, dtype, edges=False) for _ in range(2))
    return rms_norm_back_call(dy, x, draw_eps(source))


@case("arange", "Arange")
def arange(source):
    count, dtype = math.prod(source.shape()), source.dtype(NUMBERS)
    if dtype in FLOATS:
        start, step = source.choice([0.0, -3.5, 0.1]), source.choice([1.0, 0.1, -0.3])
    else:
        start, step = source.choice([(0, 1), (127, -1), (5, 3)])
        count = min(count, 40 if dtype.itemsize < 4 or step < 0 else count)
    numbers = {"start": start, "stop": start + count * step, "step": step}
    expected = reference.arange(**numbers, real=computed_in(dtype) if dtype in FLOATS else F64)
    parameters, keywords = (*numbers.values(),), numbers | {"dtype": dtype}
    if dtype != F64:
        return Call([], reference.convert(expected, dtype), dtype, parameters, keywords)
    return Call([], expected, dtype, parameters, keywords, 1, EPSILON * abs(start))


@case("timestep_embedding", "TimestepEmbedding")
def timestep_embedding(source):
    *batch, dim = source.shape(1)
    dim, dtype, period = max(dim, 1), source.dtype(), source.choice([10000, 1, 2.5])
    times = source.rng.uniform(0, source.choice([1, 1000]), batch)
    t = source.strided(reference.convert(np.asarray(times), source.dtype(NUMBERS)))
    expected = reference.timestep_embedding(wide(t), dim, period)
    # The angle is an F64 product of two roundings.
    absolute = 4 * EPSILON * wide(t)[..., None] * (1 if dtype == F64 else 2.0**-29)
    keywords = {"dim": dim, "max_period": period, "dtype": dtype}
    return Call([t], expected, dtype, (period,), keywords, FUNCTIONS["sin"].ulps, absolute)


@case("mul_mat", "MulMat")
def mul_mat(source):
    *batch, depth = source.shape(1, 4)[-4:]
    grouped = source.tile_of(tuple(batch[:-1]))
    w = source.array((*grouped, source.choice([5, 1, 13]), depth), source.dtype(FLOATS[:3]), False)
    x = source.array((*batch, depth), source.dtype(FLOATS[:3]), False)
    weights = wide(w)
    for axis in range(-3, -w.ndim - 1, -1):
        weights = weights.repeat(x.shape[axis] // w.shape[axis], axis)
    weights = weights.swapaxes(-1, -2)
    # Each of `depth` additions rounds a partial sum by at most half an epsilon.
    absolute = depth * EPSILON / 2 * (np.abs(wide(x)) @ np.abs(weights))
    return Call([w, x], wide(x) @ weights, source.dtype(FLOATS[:3]), (0,), {}, 1, absolute)
