"""Writes calls of every case, and their results, for test/native/replay.cc.

usage: python -m cases.support.replay FILE

A number is 8 bytes, little-endian, and a string is its length and its bytes. The file is a number
of calls, and for each: the C name, a label, the tensors, the Create parameters and the run
parameters. Each of those three lists starts with its length.
"""

import random
import re
import struct
import sys
from pathlib import Path

import numpy as np

from cases.support.calls import Source
from cases.support.declare import CASES, REPLAYED
from reference.dtypes import FLOATS, INTEGERS, c_name_of

# Rows below, at and past a vector of each width, and of several vectors with a tail.
SHAPES = (1, 1), (3, 7), (2, 16), (1, 33), (2, 64), (1, 95), (2, 301)
STRIDED_CALLS = 4

_HEADER = Path(__file__).resolve().parents[3] / "include" / "infinicore.h"
_CODES = dict(re.findall(r"INFINI_DTYPE_(\w+) = (\d+)", _HEADER.read_text()))


def _numbers(*values):
    return struct.pack(f"<{len(values)}q", *values)


def _string(data):
    return _numbers(len(data)) + data


def _list(items):
    return _numbers(len(items)) + b"".join(items)


def _elements(array):
    """In row-major order, with all bits set in a NaN. The reader repeats a broadcast row."""
    if array.ndim > 1 and array.strides[0] == 0:
        array = array[:1]
    raw = array.flatten().view(f"u{array.itemsize}")
    if array.dtype in FLOATS:
        raw[np.isnan(array).ravel()] = np.iinfo(raw.dtype).max
    return _string(raw.tobytes())


def _tensor(layout, before=None, bounds=None):
    """The dtype's code, which is 0 for an absent tensor; the rank, shape and strides; the elements
    before the call; and the least and the greatest that they may be after it. An input has no
    bounds, and an output no elements."""
    if layout is None:
        return _numbers(0)
    code = int(_CODES[c_name_of(layout.dtype)])
    strides = [step // layout.itemsize for step in layout.strides]
    arrays = [before, *(bounds or (None, None))]
    data = [_string(b"") if array is None else _elements(array) for array in arrays]
    return _numbers(code, layout.ndim, *layout.shape, *strides) + b"".join(data)


def _parameter(value):
    """An integer, a double and a string. C takes the string if it is not empty, or else the number
    of its parameter's kind."""
    if isinstance(value, list):
        value = np.array(value, np.intp)
    if isinstance(value, np.ndarray | bytes):
        return struct.pack("<qd", 0, 0) + _string(bytes(value) + b"\0")
    value = 0 if value is None else value
    return struct.pack("<qd", 0 if isinstance(value, float) else value, value) + _string(b"")


def record(name, label, call, outputs):
    tensors = [
        _tensor(out, bounds=result and result.bounds)
        for result, out in zip(call.results, outputs, strict=True)
    ]
    for place, array in enumerate(call.inputs):
        before, after = call.updated.get(place, (array, None))
        tensors.append(_tensor(array, before, None if after is None else (after, after)))
    names = _string(CASES[name].c_name.encode()) + _string(label.encode())
    parameters = (list(map(_parameter, values)) for values in (call.parameters, call.settings))
    return names + b"".join(map(_list, (tensors, *parameters)))


def _dense_outputs(call):
    return [result and np.empty(np.shape(result.expected), result.dtype) for result in call.results]


def records():
    for case in CASES.values():
        seeds = random.Random(case.name)
        for dtype in (*FLOATS, *INTEGERS[:4]):
            for shape in SHAPES:
                source = Source.seeded(seeds.random(), shape, dtype)
                call = case.draw(source)
                if not source.took_dtype:
                    break
                yield record(case.name, f"{dtype} {shape}", call, _dense_outputs(call))
        for seed in range(STRIDED_CALLS if case.thorough else 0):
            source = Source.seeded(seed)
            call = case.draw(source)
            yield record(case.name, f"seed {seed}", call, source.outputs(call))
    for label, calls in REPLAYED:
        for name, call in calls():
            yield record(name, label, call, _dense_outputs(call))


def write(path, calls):
    Path(path).write_bytes(_list(list(calls)))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        write(sys.argv[1], records())
