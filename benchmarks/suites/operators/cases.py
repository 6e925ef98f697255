"""Each operator's tensors, and how each library spells it."""

import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import infiniop as op

from ... import ggml, native

Array = NDArray[Any]
Call = Callable[..., Any]

WIDTH = 4096
EPS = 1e-5
HALVES: dict[str, DTypeLike] = {"F16": np.float16, "BF16": ml_dtypes.bfloat16}


@dataclass(frozen=True)
class Case:
    """`ours`, `torch` and `numpy` take the inputs and `out=`; a peer may return a new array
    instead. `ggml` takes a graph and the inputs. A library that has no short way is left out."""

    name: str
    out: Array
    inputs: tuple[Array | None, ...]  # as the C function takes them
    ours: Call
    ggml: Call | None
    torch: Call | None
    numpy: Call | None
    memory_bound: bool = True
    one_node: bool = True  # whether ggml has it as a single operator

    def __str__(self) -> str:
        return self.name

    @property
    def given(self) -> list[Array]:
        return [array for array in self.inputs if array is not None]

    @property
    def traffic(self) -> int:
        """The bytes read and written."""
        return sum(array.nbytes for array in (self.out, *self.given))


class Memory:
    """All contenders and the copy use these buffers, and so meet the same caches and pages."""

    def __init__(self, rows: int) -> None:
        self.shape = rows, WIDTH
        values = np.random.default_rng(0).standard_normal((2, *self.shape), np.float32)
        values[values == 0] = 1  # They are divisors too.
        self.source = native.aligned(values)
        self.target = native.aligned(values)

    def out(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        shape = shape or self.shape
        return self.target.reshape(-1).view(dtype)[: math.prod(shape)].reshape(shape)


class Absent:
    """Stands in for torch in a run without peers."""

    def __getattr__(self, name: str) -> "Absent":
        return self


def cases(memory: Memory, peers: bool) -> list[Case]:
    torch: Any = importlib.import_module("torch") if peers else Absent()
    families = _unary, _binary, _norms, _copies, _reductions, _sequences, _halves
    return [case for family in families for case in family(memory, torch)]


def as_node(name: str, *parameters: object) -> Call:
    return lambda graph, *tensors: graph.call(name, *tensors, *parameters)


def bound(function: Call, *parameters: object) -> Call:
    return lambda *arrays, **options: function(*arrays, *parameters, **options)


def _sigmoid(x: Array, out: Array) -> Any:
    np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(out, 1, out=out), out=out)


def _unary(memory: Memory, torch: Any) -> Iterator[Case]:
    nn = torch._C._nn  # the functions behind torch.nn.functional, which take out=
    # ggml's round takes halves away from 0 as ours does, and the others' take them to even.
    simple: dict[str, tuple[Call | None, Call | None]] = {
        "abs": (torch.abs, np.abs),
        "neg": (torch.neg, np.negative),
        "sqr": (torch.square, np.square),
        "sgn": (torch.sign, np.sign),
        "step": (lambda x, out: torch.gt(x, 0, out=out), lambda x, out: np.greater(x, 0, out=out)),
        "floor": (torch.floor, np.floor),
        "ceil": (torch.ceil, np.ceil),
        "trunc": (torch.trunc, np.trunc),
        "round": (torch.round, np.rint),
        "relu": (
            lambda x, out: torch.clamp_min(x, 0, out=out),
            lambda x, out: np.maximum(x, 0, out=out),
        ),
        "leaky_relu": (nn.leaky_relu, None),
        "hardsigmoid": (nn.hardsigmoid, None),
        "hardswish": (nn.hardswish, None),
    }
    costly: dict[str, tuple[Call | None, Call | None]] = {
        "sqrt": (torch.sqrt, np.sqrt),
        "exp": (torch.exp, np.exp),
        "expm1": (torch.expm1, np.expm1),
        "log": (torch.log, np.log),
        "sin": (torch.sin, np.sin),
        "cos": (torch.cos, np.cos),
        "tanh": (torch.tanh, np.tanh),
        "elu": (nn.elu, None),
        "sigmoid": (torch.sigmoid, _sigmoid),
        "silu": (nn.silu, None),
        "softplus": (nn.softplus, None),
        "gelu": (nn.gelu, None),
        "gelu_tanh": (lambda x, out: nn.gelu(x, approximate="tanh", out=out), None),
        "gelu_quick": (lambda x, out: torch.mul(x, 1.702, out=out).sigmoid_().mul_(x), None),
    }
    nodes = {
        "gelu": as_node("gelu_erf"),
        "gelu_tanh": as_node("gelu"),
        "leaky_relu": as_node("leaky_relu", 0.01, False),
    }
    positive = native.aligned(np.abs(memory.source[0]) + np.float32(0.01))
    for name, peers in (simple | costly).items():
        x = positive if name in ("sqrt", "log") else memory.source[0]
        node = nodes.get(name, as_node(name))
        yield Case(name, memory.out(), (x,), getattr(op, name), node, *peers, name in simple)


def _binary(memory: Memory, torch: Any) -> Iterator[Case]:
    (a, b), out = memory.source, memory.out()
    yield Case("add", out, (a, b), op.add, as_node("add"), torch.add, np.add)
    yield Case("sub", out, (a, b), op.sub, as_node("sub"), torch.sub, np.subtract)
    yield Case("mul", out, (a, b), op.mul, as_node("mul"), torch.mul, np.multiply)
    yield Case("div", out, (a, b), op.div, as_node("div"), torch.div, np.divide)
    yield Case("mul, by a row", out, (a, b[0]), op.mul, as_node("mul"), torch.mul, np.multiply)
    yield Case(
        "silu_back", out, (a, b), op.silu_back, as_node("silu_back"),
        lambda dy, x, out: torch.ops.aten.silu_backward.grad_input(dy, x, grad_input=out),
        None, memory_bound=False,
    )  # fmt: skip


def _numpy_rms_norm(x: Array, out: Array) -> Any:
    return np.multiply(x, 1 / np.sqrt(np.vecdot(x, x)[:, None] / WIDTH + EPS), out=out)


def _norms(memory: Memory, torch: Any) -> Iterator[Case]:
    (x, dy), out = memory.source, memory.out()
    yield Case(
        "norm", out, (x,), bound(op.norm, EPS), as_node("norm", EPS),
        lambda x, out: torch.layer_norm(x, (WIDTH,), eps=EPS),
        lambda x, out: _numpy_rms_norm(np.subtract(x, x.mean(-1, keepdims=True), out=out), out),
    )  # fmt: skip
    yield Case(
        "rms_norm", out, (x, None), bound(op.rms_norm, EPS), as_node("rms_norm", EPS),
        lambda x, out: torch.rms_norm(x, (WIDTH,), eps=EPS), _numpy_rms_norm,
    )  # fmt: skip
    yield Case(
        "l2_norm", out, (x,), bound(op.l2_norm, EPS), as_node("l2_norm", EPS),
        lambda x, out: torch.nn.functional.normalize(x, eps=EPS, out=out),
        lambda x, out: np.divide(x, np.sqrt(np.vecdot(x, x)[:, None]).clip(EPS), out=out),
    )  # fmt: skip
    images = x.reshape(-1, 64, 8, 8) if len(x) == 1 else x.reshape(-1, 512, 64, 64)
    yield Case(
        "group_norm", memory.out(*images.shape), (images,), bound(op.group_norm, 32, EPS),
        as_node("group_norm", 32, EPS), lambda x, out: torch.group_norm(x, 32, eps=EPS), None,
    )  # fmt: skip
    yield Case(
        "rms_norm_back", out, (dy, x), bound(op.rms_norm_back, EPS), as_node("rms_norm_back", EPS),
        None, None,
    )  # fmt: skip


def _assign(x: Array, out: Array) -> Array:
    out[...] = x
    return out


def _ids(rows: int, repeated: bool) -> Array:
    return np.random.default_rng(1).choice(rows, rows, replace=repeated).astype(np.int32)


def _copies(memory: Memory, torch: Any) -> Iterator[Case]:
    (x, y), out, (rows, _) = memory.source, memory.out(), memory.shape
    copies = lambda x, out: out.copy_(x), _assign
    yield Case("dup", out, (x,), op.dup, as_node("dup"), *copies)
    columns = x.reshape(64, 64).T if rows == 1 else x.T
    yield Case(
        "dup, transposed", memory.out(*columns.shape), (columns,), op.dup, as_node("cont"), *copies
    )
    for name, dtype in HALVES.items():
        yield Case(
            f"cpy, to {name}", memory.out(dtype=dtype), (x,), op.cpy,
            lambda graph, x, name=name: graph.call("cast", x, ggml.type_code(name.lower())),
            *copies,
        )  # fmt: skip
    yield Case(
        "repeat", out, (x[:1],), bound(op.repeat, out.shape),
        as_node("repeat_4d", WIDTH, rows, 1, 1), *copies,
    )  # fmt: skip

    a, b = x.reshape(2, rows, -1)
    yield Case(
        "concat", out, (a, b), bound(op.concat, 1), as_node("concat", 0),
        lambda a, b, out: torch.cat((a, b), 1, out=out),
        lambda a, b, out: np.concatenate((a, b), 1, out=out),
    )  # fmt: skip

    def pad(x: Any, out: Any) -> Any:
        out[:, :WIDTH], out[:, WIDTH:] = x, 0
        return out

    padded = memory.out(rows, WIDTH + 64)
    yield Case("pad", padded, (x,), bound(op.pad, (64,)), as_node("pad", 64, 0, 0, 0), pad, pad)

    def acc(add: Call, a: Any, b: Any, out: Any) -> Any:
        add(a[:, : WIDTH // 2], b, out=out[:, : WIDTH // 2])
        out[:, WIDTH // 2 :] = a[:, WIDTH // 2 :]
        return out

    yield Case(
        "acc", out, (x, y.reshape(2, rows, -1)[0]), op.acc,
        as_node("acc", x.strides[0], x.nbytes, x.nbytes, 0),
        partial(acc, torch.add), partial(acc, np.add),
    )  # fmt: skip

    small = x.reshape(-1, 1, rows, 32, 32)[0]
    for code, mode in enumerate(("nearest", "bilinear")):
        kernel = getattr(torch._C._nn, f"upsample_{mode}2d")
        options = (False,) * code  # align_corners
        yield Case(
            f"upscale, {mode}", memory.out(1, rows, 64, 64), (small,),
            bound(op.upscale, (64, 64), mode), as_node("interpolate", 64, 64, rows, 1, code),
            bound(kernel, (64, 64), *options), None, memory_bound=mode == "nearest",
        )  # fmt: skip
    yield Case(
        "get_rows", out, (x, _ids(rows, repeated=False)), op.get_rows, as_node("get_rows"),
        lambda table, ids, out: torch.index_select(table, 0, ids, out=out),
        lambda table, ids, out: table.take(ids, 0, out, "clip"),  # "raise" would buffer out
    )  # fmt: skip


def _reductions(memory: Memory, torch: Any) -> Iterator[Case]:
    x, (rows, _) = memory.source[0], memory.shape
    yield Case(
        "get_rows_back", memory.out(), (x, _ids(rows, repeated=True)),
        bound(op.get_rows_back, rows),
        lambda graph, dy, ids: graph.call("get_rows_back", dy, ids, dy),
        lambda dy, ids, out: out.zero_().index_add_(0, ids, dy), None,
    )  # fmt: skip
    tiles = x.reshape(8, -1) if rows == 1 else x
    row = memory.out(1, tiles.shape[1])
    yield Case(
        "repeat_back", row, (tiles,), bound(op.repeat_back, row.shape),
        lambda graph, dy: graph.call("repeat_back", dy, graph.tensor(row)),
        lambda dy, out: torch.sum(dy, 0, True, out=out),
        lambda dy, out: np.add.reduce(dy, 0, out=out, keepdims=True),
    )  # fmt: skip
    yield Case(
        "argmax", memory.out(rows, dtype=np.int32), (x,), op.argmax, as_node("argmax"),
        lambda x, out: x.argmax(-1), lambda x, out: x.argmax(-1),
    )  # fmt: skip
    yield Case(
        "count_equal", memory.out(1, dtype=np.int64),
        tuple(native.aligned(memory.source.astype(np.int32))), op.count_equal,
        as_node("count_equal"),
        lambda a, b, out: torch.count_nonzero(a == b), lambda a, b, out: np.count_nonzero(a == b),
    )  # fmt: skip


def _sequences(memory: Memory, torch: Any) -> Iterator[Case]:
    rows, count, half = memory.shape[0], math.prod(memory.shape), WIDTH // 2
    yield Case(
        "arange", memory.out(count), (), bound(op.arange, 0, count), as_node("arange", 0, count, 1),
        bound(lambda stop, out: torch.arange(stop, out=out), count),
        lambda out: np.arange(count, dtype=np.float32),
    )  # fmt: skip

    def embed(library: Any, rates: Any, t: Any, out: Any) -> Any:
        angles = library.multiply(t[:, None], rates, out=out[:, half:])
        library.cos(angles, out=out[:, :half])
        library.sin(angles, out=angles)
        return out

    rates = (10000 ** (-np.arange(half) / half)).astype(np.float32)
    yield Case(
        "timestep_embedding", memory.out(), (np.linspace(999, 0, rows, dtype=np.float32),),
        bound(op.timestep_embedding, WIDTH), as_node("timestep_embedding", WIDTH, 10000),
        lambda t, out: embed(torch, torch.from_numpy(rates), t, out), partial(embed, np, rates),
        memory_bound=False,
    )  # fmt: skip


def _halves(memory: Memory, torch: Any) -> Iterator[Case]:
    """NumPy converts halves one at a time, so it is no contender."""
    for name, dtype in HALVES.items():
        (a, b), out = native.aligned(memory.source.astype(dtype)), memory.out(dtype=dtype)
        yield Case(f"add, {name}", out, (a, b), op.add, as_node("add"), torch.add, None)
        node = as_node("silu") if name == "F16" else None
        yield Case(f"silu, {name}", out, (a,), op.silu, node, torch._C._nn.silu, None, False)
        yield Case(
            f"rms_norm, {name}", out, (a, None), bound(op.rms_norm, EPS), None,
            lambda x, out: torch.rms_norm(x, (WIDTH,), eps=EPS), None,
        )  # fmt: skip
