"""Writes calls of every operator, and their results, for test/native/replay.cc.

usage: python -m cases.support.replay FILE

A number is 8 bytes, little-endian, and a string is its length and its bytes. The file is a number
of calls, and for each: the C name, a label, the tensors, the Create parameters and the run
parameters. Each of those three lists starts with its length.
"""

import ctypes
import itertools
import random
import re
import struct
import sys
from pathlib import Path

import numpy as np

from cases.support.calls import Call, Source, Structs
from cases.support.declare import CASES, REPLAYED
from matmul import replayed as products
from reference.dtypes import F32, F64, FLOATS, INTEGERS, c_name_of
from reference.linspace import linspace
from reference.matmul import Blocks
from sampling import replayed as samplers

# Rows below, at and past a vector of each width, and of several vectors with a tail.
SHAPES = (1, 1), (3, 7), (2, 16), (1, 33), (2, 64), (1, 95), (2, 301)
STRIDED_CALLS = 4

_INCLUDE = Path(__file__).resolve().parents[3] / "include"
_CODES = dict(re.findall(r"INFINI_DTYPE_(\w+) = (\d+)", (_INCLUDE / "infinicore.h").read_text()))


def _numbers(*values):
    return struct.pack(f"<{len(values)}q", *values)


def _string(data):
    return _numbers(len(data)) + data


def _list(items):
    return _numbers(len(items)) + b"".join(items)


def _elements(array):
    """In row-major order, with all bits set in a NaN. The reader repeats a broadcast row."""
    if isinstance(array, Blocks):
        array = array.data
    if array.ndim > 1 and array.strides[0] == 0:
        array = array[:1]
    raw = array.flatten().view(f"u{array.itemsize}")
    if array.dtype in FLOATS:
        raw[np.isnan(array).ravel()] = np.iinfo(raw.dtype).max
    return _string(raw.tobytes())


def _tensor(layout, before=None, bounds=None, alternatives=()):
    """The dtype's code, which is 0 for an absent tensor; the rank, shape and strides; the elements
    before the call; the least and the greatest that they may be after it; and a list of what else
    each may be. An input has no bounds, and most outputs no elements."""
    if layout is None:
        return _numbers(0)
    if isinstance(layout, Blocks):
        name, strides = layout.dtype, layout.strides
    else:
        name, strides = c_name_of(layout.dtype), [s // layout.itemsize for s in layout.strides]
    arrays = [before, *(bounds or (None, None))]
    data = [_string(b"") if array is None else _elements(array) for array in arrays]
    head = _numbers(int(_CODES[name]), len(layout.shape), *layout.shape, *strides)
    return head + b"".join(data) + _list(list(map(_elements, alternatives)))


def _output(result, layout):
    if result is None:
        return _tensor(None)
    if isinstance(layout, Blocks):
        return _tensor(layout, bounds=(layout, layout))
    return _tensor(layout, result.before, result.bounds, result.alternatives)


def _structs(structs):
    """Their bytes, and for each pointer in them its offset and what it points to."""
    header = (_INCLUDE / "infiniop" / "ops" / f"{structs.operator}.h").read_text()
    body = re.search(r"typedef struct \{(.*?)\}", header, re.DOTALL)[1]
    fields = [
        (name, getattr(ctypes, "c_void_p" if star else f"c_{kind}"))
        for kind, star, name in re.findall(r"(size_t|float|u?int\d\d)(?:_t)? (\*?)(\w+);", body)
    ]
    layout = type("Params", (ctypes.Structure,), {"_fields_": fields})
    data, pointers = b"", []
    for members in structs.rows:
        params = layout(size=ctypes.sizeof(layout))
        for name, value in members.items():
            if isinstance(value, np.ndarray):
                offset = len(data) + getattr(layout, name).offset
                pointers.append(_numbers(offset) + _string(value.tobytes()))
            else:
                setattr(params, name, value)
        data += bytes(params)
    return _string(data) + _list(pointers)


def _parameter(value):
    """An integer, a double, a string and a list of the pointers in it. C takes the string if it is
    not empty, or else the number of its parameter's kind."""
    if isinstance(value, Structs):
        return struct.pack("<qd", 0, 0) + _structs(value)
    if isinstance(value, list):
        value = np.array(value, np.intp)
    if isinstance(value, np.ndarray | bytes):
        return struct.pack("<qd", 0, 0) + _string(bytes(value) + b"\0") + _list([])
    value = 0 if value is None else value
    number = struct.pack("<qd", 0 if isinstance(value, float) else value, value)
    return number + _string(b"") + _list([])


def _dense_output(result):
    if isinstance(result.expected, Blocks):
        return result.expected
    return np.empty(np.shape(result.expected), result.dtype)


def record(c_name, label, call, outputs=None):
    outputs = outputs or [result and _dense_output(result) for result in call.results]
    tensors = [_output(*pair) for pair in zip(call.results, outputs, strict=True)]
    for place, array in enumerate(call.inputs):
        before, after = call.updated.get(place, (array, None))
        tensors.append(_tensor(array, before, None if after is None else (after, after)))
    names = _string(c_name.encode()) + _string(str(label).encode())
    parameters = (list(map(_parameter, values)) for values in (call.parameters, call.settings))
    return names + b"".join(map(_list, (tensors, *parameters)))


def _lines():
    ends = {F32: (-0.1, 7.3), F64: (7.3, -0.1), INTEGERS[0]: (0, 3), INTEGERS[3]: (9e15, -5.5)}
    for dtype, steps in itertools.product(ends, [2, 13, 32, 67, 1031, 70_001]):
        inputs = [np.array(end, F64) for end in ends[dtype]]
        yield "Linspace", f"{dtype} {steps}", Call(inputs, linspace(*inputs, steps, dtype), dtype)


def records():
    for case in CASES.values():
        seeds = random.Random(case.name)
        for dtype in (*FLOATS, *INTEGERS[:4]):
            for shape in SHAPES:
                source = Source.seeded(seeds.random(), shape, dtype)
                call = case.draw(source)
                if not source.took_dtype:
                    break
                yield record(case.c_name, f"{dtype} {shape}", call)
        for seed in range(STRIDED_CALLS if case.thorough else 0):
            source = Source.seeded(seed)
            call = case.draw(source)
            yield record(case.c_name, f"seed {seed}", call, source.outputs(call))
    for label, calls in REPLAYED:
        for name, call in calls():
            yield record(CASES[name].c_name, label, call)
    yield from itertools.starmap(
        record, itertools.chain(_lines(), products.calls(), samplers.calls())
    )


def write(path, calls):
    Path(path).write_bytes(_list(list(calls)))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        write(sys.argv[1], records())
