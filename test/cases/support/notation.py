"""A short notation for Create calls, for the changes to them that test a rule, and for statuses."""

import re

DTYPE, SHAPE, STRIDES = "BAD_TENSOR_DTYPE", "BAD_TENSOR_SHAPE", "BAD_TENSOR_STRIDES"
PARAM = "BAD_PARAM"

# In a valid call, a tensor is "DTYPE [shape] /[strides]". A change to it gives any of those parts.
M = "F32 [4,6]"
ALL = "*"  # in a change, every tensor of the call; "y x" changes those two
HUGE_LAYOUTS = ["[2**50]", "[2**25,2**25]/[1,2**25]", "[2**50,1]", "[0,2**50]", "[2**50,0]"]


def _parse(text):
    """The parts that a tensor's text gives, by name."""
    dtype, shape, strides = re.fullmatch(r"(\w*) ?([^/]*)/?(.*)", text).groups()
    parts = {key: eval(part) for key, part in (("shape", shape), ("strides", strides)) if part}
    return parts | {"dtype": dtype} if dtype else parts


def arguments_of(valid, *changes):
    """The valid call after these changes, with a dict for each tensor. A tuple has a value for each
    of a change's arguments."""
    arguments = {}
    for change in (valid, *changes):
        for keys, values in change.items():
            tensors = [key for key, value in arguments.items() if isinstance(value, dict)]
            for place, key in enumerate(tensors if keys == ALL else keys.split()):
                value = values[place] if isinstance(values, tuple) else values
                if isinstance(value, str):
                    value = (arguments.get(key) or {}) | _parse(value)
                arguments[key] = value
    return list(arguments.values())
