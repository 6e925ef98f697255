"""The rows of the tables. Each operator spells its own in test/cases, with these tools."""

import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

import infiniop

from ... import ROOT, ggml, native

Array = NDArray[Any]
Call = Callable[..., Any]

WIDTH = 4096
PREFILL = 256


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
    numpy: Call | None = None
    memory_bound: bool = True
    one_node: bool = True  # whether ggml has it as a single operator
    disputed: float = 0  # the share of elements on which a peer may mean something else

    def __str__(self) -> str:
        return self.name

    @property
    def given(self) -> list[Array]:
        return [array for array in self.inputs if array is not None]

    @property
    def traffic(self) -> int:
        """The bytes read and written."""
        return sum(array.nbytes for array in (self.out, *self.given))


class Absent:
    """Stands in for torch in a run without peers."""

    def __getattr__(self, name: str) -> "Absent":
        return self


class Libraries:
    op = infiniop
    aligned = staticmethod(native.aligned)

    def __init__(self, rows: int, peers: bool) -> None:
        self.shape = rows, WIDTH
        self.torch = importlib.import_module("torch") if peers else Absent()

    @staticmethod
    def bound(function: Call, *parameters: object) -> Call:
        """The function, with these parameters after its arrays."""
        return lambda *arrays, **options: function(*arrays, *parameters, **options)

    @staticmethod
    def node(name: str, *parameters: object) -> Call:
        """ggml's operator of that name, with these parameters after its tensors."""
        return lambda graph, *tensors: graph.call(name, *tensors, *parameters)

    @staticmethod
    def cast(type_name: str) -> Call:
        return lambda graph, x: graph.call("cast", x, ggml.type_code(type_name.lower()))

    @staticmethod
    def placed(tensor: ggml.Tensor, memory: Array) -> ggml.Tensor:
        """Gives an intermediate result of ggml's its memory, which the caller keeps alive."""
        nodes = native.load(Path(__file__).with_name("nodes.cc"), *native.with_llama_cpp())
        nodes.place(tensor, native.pointer(memory))
        return tensor


class Tools(Libraries):
    """All contenders and the copy use these buffers, and so meet the same caches and pages."""

    row = Case

    def __init__(self, rows: int, peers: bool) -> None:
        super().__init__(rows, peers)
        values = np.random.default_rng(0).standard_normal((2, *self.shape), np.float32)
        values[values == 0] = 1  # They are divisors too.
        self.source = native.aligned(values)
        self.target = native.aligned(values)

    def out(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        shape = shape or self.shape
        return self.target.reshape(-1).view(dtype)[: math.prod(shape)].reshape(shape)

    @cached_property
    def halves(self) -> dict[str, Array]:
        """`source` in 16 bits. NumPy converts those one at a time, so it is no contender."""
        types: dict[str, DTypeLike] = {"F16": np.float16, "BF16": ml_dtypes.bfloat16}
        return {name: native.aligned(self.source.astype(dtype)) for name, dtype in types.items()}

    def cases(self) -> list[Case]:
        return [case for _, rows in _declared().BENCHMARKS for case in rows(self)]


class DecoderTools(Libraries):
    """One step of a model with 32 heads of 128 and 8 KV heads: a token or a prompt."""

    heads, kv_heads, head, hidden, vocabulary, context = 32, 8, 128, 14336, 32000, 1024
    row = staticmethod(partial(Case, memory_bound=False))

    def __init__(self, tokens: int, peers: bool) -> None:
        super().__init__(tokens, peers)
        self.tokens = tokens
        self.keys = self.context if tokens == 1 else tokens
        self._random = np.random.default_rng(0)

    def values(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        values = self._random.random(shape, np.float32) * 4 - 2
        return native.aligned(values.astype(dtype))

    def empty(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        return native.aligned(np.zeros(shape, dtype))

    def logits(self) -> Array:
        return self.values(min(self.tokens, 32), self.vocabulary)

    def mask(self, dtype: DTypeLike) -> Array:
        hidden = np.full((self.tokens, self.keys), -np.inf, dtype)
        return np.triu(hidden, self.keys - self.tokens + 1)

    def cases(self) -> list[Case]:
        return [case for _, rows in _declared().DECODER_BENCHMARKS for case in rows(self)]


def _declared() -> Any:
    sys.path.append(str(ROOT / "test"))
    return importlib.import_module("cases.support.declare")
