"""The public interface against api.txt, which has a line for each promise.

A released line is never changed or removed. To add the new ones: python -m project.test_api
"""

import argparse
import ast
import enum
import inspect
import re
import typing
from pathlib import Path

import infiniop
from harness import run
from harness.absent import ABSENT
from infiniop._cli import _parser
from infiniop._core.native import ffi, lib

PROMISES = Path(__file__).with_name("api.txt")
LIBRARIES = "libinfinirt.so", "libinfiniop.so", "libinfiniccl.so"
LIBRARIES += "libinfiniop_mindspore.so", "libggml-infiniop.so"


def exported():
    for library in LIBRARIES:
        path = str(infiniop.root() / "lib" / library)
        table, opened = run("nm", "-D", "--defined-only", path), ffi.dlopen(path)
        for name in set(re.findall(r" T (\w+)$", table, re.M)) - ABSENT:
            declared = ffi.typeof(getattr(opened, name)).cname if hasattr(opened, name) else ""
            yield f"{library} {name} {declared.replace('struct ', '').replace('(*)', '')}".strip()


def constants():
    for name in dir(lib):
        if name.isupper():
            yield f"constant {name} = {getattr(lib, name)}"


def types():
    for name in ffi.list_types()[0]:
        c_type = ffi.typeof(name)
        if c_type.kind == "struct":  # It may grow: its first member is its size.
            for member, field in c_type.fields:
                yield f"struct {name} {member} at {field.offset}: {field.type.cname}"
        else:
            yield f"type {name}: {c_type.kind} of {ffi.sizeof(c_type)} bytes"


def parameters(name, function):
    """One line each, so that a new parameter is an addition."""
    yield f"python {name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        spelt = str(parameter.replace(annotation=inspect.Parameter.empty))
        by_name = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        yield f"python {name}({spelt}) {'by name' if by_name else f'at {place}'}"


def python():
    for name in infiniop.__all__:
        value = getattr(infiniop, name)
        if not inspect.isclass(value):
            yield from parameters(name, value)
        elif typing.is_typeddict(value):
            yield from (f"python {name}[{key}]" for key in value.__annotations__)
        elif issubclass(value, enum.Enum):
            yield from (f"python {name}.{member.name} = {member.value}" for member in value)
        else:
            yield from parameters(name, value)
            own = [base for base in value.__mro__ if base.__module__.startswith("infiniop")]
            members = {n for base in own for n in (*vars(base), *inspect.get_annotations(base))}
            for member in (member for member in members if not member.startswith("_")):
                if inspect.isroutine(method := getattr(value, member, None)) and callable(method):
                    yield from parameters(f"{name}.{member}", method)
                else:
                    yield f"python {name}.{member}"


def torch_functions():
    """From the source, since torch is optional."""
    for module in "torch", "distributed":
        source = Path(infiniop.__file__).with_name(f"{module}.py").read_text()
        for function in ast.parse(source).body:
            if isinstance(function, ast.FunctionDef) and not function.name.startswith("_"):
                name = f"python {module}.{function.name}"
                yield from (f"{name}({a.arg}) at {n}" for n, a in enumerate(function.args.args))
                yield from (f"{name}({a.arg}) by name" for a in function.args.kwonlyargs)


def flags(parser, command="infiniop"):
    for action in parser._actions:
        yield from (f"command {command} {flag}" for flag in action.option_strings)
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from flags(inner, f"{command} {name}")


def interface():
    return {*exported(), *constants(), *types(), *python(), *torch_functions(), *flags(_parser())}


def promised():
    return set(PROMISES.read_text().splitlines())


def test_nothing_is_removed_or_changed():
    assert sorted(promised() - interface()) == []


def test_whatever_is_public_is_listed():
    assert sorted(interface() - promised()) == []


if __name__ == "__main__":
    PROMISES.write_text("".join(f"{line}\n" for line in sorted(promised() | interface())))
