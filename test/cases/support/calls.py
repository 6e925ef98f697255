"""What a case is made of: a source of arguments, and a call with its right answer."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from reference.dtypes import F32, F64, FLOATS, INTEGERS, computed_in, edge_values, ulp

# Sums along a row are within this many ulps.
SUM_ULPS = 8


def finite(x):
    return np.where(np.isfinite(x), x, 0)


@np.errstate(invalid="ignore")
def assert_same(found, expected):
    """Bit for bit, but for which NaN it is."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    raw = f"u{found.itemsize}"
    wrong = (found.view(raw) != expected.view(raw)) & ((found == found) | (expected == expected))
    assert not wrong.any(), f"{found[wrong]} for {expected[wrong]} at {np.argwhere(wrong)[:4]}"


@dataclass
class Call:
    """Arguments, and what the first output must then hold."""

    inputs: list
    expected: np.ndarray  # float64, or of `dtype` if there is no tolerance
    dtype: np.dtype
    parameters: tuple = ()  # for C, after the tensors; an array or None stands for a pointer
    keywords: dict = field(default_factory=dict)  # for Python
    # The error allowed before a 16-bit result is rounded: ulps of the result, plus an absolute term
    # that is given for F32 and shrinks with the precision for F64.
    ulps: float = 0
    absolute: float | np.ndarray = 0
    in_place: tuple = ()  # the inputs that the output may be
    named: tuple = ()  # the names of the last inputs, if Python takes them after its parameters
    others: tuple = ()  # the further outputs: a Call without inputs for each, or None to omit it
    settings: tuple = ()  # for C, at the end of the run call
    updated: dict = field(default_factory=dict)  # (before, after) by the place of a written input
    before: np.ndarray | None = None  # what an output holds first, if the call keeps some of it
    undescribed: bool = False  # whether an output has no descriptor, and so is dense
    dense_rows: tuple = ()  # the inputs that need a last stride of 1
    alternatives: tuple = ()  # in a replay, the further values that each element may have
    also: Callable | None = None  # asserts more about the first output

    @property
    def results(self):
        return [self, *self.others]

    def run(self, target, c_name, outputs, inputs=None, **options):
        """Makes the call through the C API, in guarded memory. Returns the outputs."""
        inputs = self.inputs if inputs is None else inputs
        options |= {"parameters": self.parameters, "updated": self.updated}
        target.run(c_name, outputs, inputs, *self.settings, **options)
        return outputs

    def check_all(self, outputs, inputs=None):
        """Checks all that a call wrote, and restores the written inputs for the next."""
        for result, found in zip(self.results, outputs, strict=True):
            if result:
                result.check(found)
        for place, (before, after) in self.updated.items():
            array = (self.inputs if inputs is None else inputs)[place]
            assert_same(array, after)
            array[...] = before

    def refill(self, outputs):
        """Readies the outputs for another run."""
        for result, out in zip(self.results, outputs, strict=True):
            if result:
                out[...] = np.ones((), out.dtype) if result.before is None else result.before

    def python_arguments(self, **options):
        """Those by place and those by name. Outputs that a call keeps some of come first."""
        first = unpacked(options.pop("out")) if self.before is not None else ()
        required = self.inputs[: len(self.inputs) - len(self.named)]
        named = dict(zip(self.named, self.inputs[len(required) :], strict=True))
        return [*first, *required], named | self.keywords | options

    def through(self, function, **options):
        """Makes the call from Python."""
        arrays, keywords = self.python_arguments(**options)
        return function(*arrays, **keywords)

    @cached_property
    @np.errstate(all="ignore")
    def bounds(self):
        """The least and the greatest that each element may be. Both are NaN where it must be."""
        expected, real = np.asarray(self.expected), computed_in(self.dtype)

        def rounded(values):
            return np.asarray(values).astype(real).astype(self.dtype)

        if not self.ulps:
            exact = expected if expected.dtype == self.dtype else rounded(expected)
            return exact, exact
        slack = self.ulps * ulp(expected, real) + self.absolute * (2.0**-29 if real == F64 else 1)

        def bound(sign):
            end = rounded(expected + sign * slack)
            if self.dtype == real:  # No rounding follows, so none may widen the range.
                beyond = np.isfinite(end) & (sign * (end - expected) > slack)
                end = np.where(beyond, np.nextafter(end, real.type(-sign * np.inf)), end)
            end = np.where(np.isnan(end), rounded(expected), end)
            return np.where(end == 0, rounded(sign * 0.0), end)  # Either zero will do.

        return bound(-1), bound(1)

    @np.errstate(all="ignore")
    def check(self, found):
        low, high = self.bounds
        if self.ulps:
            assert (found.shape, found.dtype) == (low.shape, self.dtype)
            wrong = ~((low <= found) & (found <= high) | np.isnan(found) & np.isnan(low))
            expected = np.asarray(self.expected)
            assert not wrong.any(), (
                f"{found[wrong]} for {expected[wrong]} at {np.argwhere(wrong)[:4]}"
            )
        else:
            assert_same(found, low)
        if self.also:
            self.also(found)


@dataclass
class Structs:
    """In a replay, the parameter struct of the header of that name, with the members of each row."""

    operator: str
    rows: list


def within(expected, absolute, inputs=(), **options):
    """A call whose F32 result has only an absolute error. Without any ulps it would be exact."""
    return Call(list(inputs), expected, F32, ulps=2.0**-30, absolute=absolute, **options)


def packed(outputs):
    """The outputs as Python takes and returns them: one array, or a tuple of several."""
    present = tuple(out for out in outputs if out is not None)
    return present if len(present) > 1 else present[0]


def unpacked(returned):
    return returned if isinstance(returned, tuple) else (returned,)


class Source:
    """Chooses a call's arguments. Every choice comes from `integer(least, most)`.

    Given a shape, it uses that one and makes dense arrays; given a dtype, it prefers that one.
    """

    def __init__(self, integer, shape=None, dtype=None):
        self.integer, self._shape, self._dtype = integer, shape, dtype
        self.rng = np.random.default_rng(integer(0, 999))
        self.took_dtype = False

    @classmethod
    def seeded(cls, seed, shape=None, dtype=None):
        return cls(random.Random(seed).randint, shape, dtype)

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def dtype(self, options=FLOATS):
        if self._dtype is None or self._dtype not in options:
            return self.choice(options)
        self.took_dtype = True
        return self._dtype

    def shape(self, least_rank=0, most_rank=8, empty=True):
        if self._shape:
            return self._shape
        rank = min(max(self.choice([2, 1, 3, 2, 4, 3, 0, 5, 6, 7, 8]), least_rank), most_rank)
        shape, room = [], 4000
        for _ in range(rank):
            shape.append(min(self.choice([3, 2, 1, 5, 8, 17, 33, 70, 1100]), room))
            room //= shape[-1]
        self.rng.shuffle(shape)
        if empty and rank and self.integer(0, 11) == 11:
            shape[self.integer(0, rank - 1)] = 0
        return tuple(shape)

    def tile_of(self, shape):
        """A shape that tiles this one."""
        kept = shape[self.choice([0, 0, self.integer(0, len(shape))]) :]
        divisors = [[d for d in (n, 1, 2, 3, 5, n // 2) if d and n % d == 0] for n in kept]
        return tuple(map(self.choice, divisors))

    def values(self, shape, dtype, edges=True):
        if dtype not in FLOATS:
            most = 2 if dtype.kind == "b" else 256
            raw = self.rng.integers(0, most, math.prod(shape) * dtype.itemsize, np.uint8)
            return raw.view(dtype).reshape(shape)
        values = np.asarray(self.rng.normal(0, self.choice([1, 8, 0.01]), shape)).astype(dtype)
        if edges and values.size and self.integer(0, 1):
            places = self.rng.integers(0, values.size, min(values.size // 8 + 1, 64))
            values.reshape(-1)[places] = self.rng.choice(edge_values(dtype), len(places))
        return values

    def array(self, shape, dtype, edges=True):
        return self.strided(self.values(shape, dtype, edges))

    def ids(self, shape, rows):
        dtype = self.choice(INTEGERS)
        return self.strided(np.asarray(self.rng.integers(0, min(rows, 128), shape), dtype))

    def strided(self, values, repeats=True, dense_rows=False):
        """These values with any strides. If `repeats`, an axis may get a stride of 0."""
        if self._shape or not values.ndim or not self.integer(0, 2):
            return values
        order = self.rng.permutation(values.ndim) if self.integer(0, 1) else range(values.ndim)
        steps = [1] * values.ndim
        for _ in range(2):
            steps[self.integer(0, values.ndim - 1)] = self.choice([1, -1, 2, -3])
        if dense_rows:
            order, steps[-1] = sorted(order, key=lambda axis: axis == values.ndim - 1), 1
        store = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
        view = store.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
        view[...] = values
        if repeats and self.integer(0, 3) == 3:
            first = (slice(None),) * self.integer(0, values.ndim - 1 - dense_rows) + (slice(1),)
            return np.broadcast_to(view[first], values.shape)
        return view

    def output(self, call):
        """An array for the result, full of other values."""
        values = self.values(np.shape(call.expected), call.dtype)
        if call.before is not None:
            values[...] = call.before
        return values if call.undescribed else self.strided(values, repeats=False)

    def outputs(self, call):
        return [result and self.output(result) for result in call.results]
