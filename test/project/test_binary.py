"""The built libraries and their headers, as a linker and a compiler see them."""

import ctypes
import re
from pathlib import Path

import pytest

import infiniop
from harness import ROOT, SIMULATED, check, refused, run
from harness.absent import ABSENT

INCLUDE = ROOT / "include"
HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.h"))
LIBRARIES = Path(infiniop.root(), "lib")
C99 = ["gcc", "-xc", "-std=c99", "-Wstrict-prototypes"]
CXX17 = ["g++", "-xc++", "-std=c++17"]


def declared(header):
    """The functions that a C client gets from a header."""
    return set(re.findall(r"\b(infini\w+)\s*\((?!\*)", run(*C99, "-E", "-P", INCLUDE / header)))


def symbols(path, *options):
    """Pairs of nm's type letter and a name."""
    lines = run("nm", "--defined-only", *options, path).splitlines()
    return [tuple(line.split(maxsplit=2)[1:]) for line in lines]


def exported(library):
    return {name for _, name in symbols(LIBRARIES / library, "--dynamic")}


def test_the_exports_are_the_declared_functions():
    assert exported("libinfinirt.so") == declared("infinirt.h")
    assert exported("libinfiniccl.so") == declared("infiniccl.h") - declared("infinirt.h")
    operators = declared("infiniop.h") - declared("infinicore.h")
    assert exported("libinfiniop.so") == operators | ABSENT and not operators & ABSENT


def test_an_absent_call_refuses_under_its_own_name():
    library = ctypes.CDLL(LIBRARIES / "libinfiniop.so")
    assert {"infiniopCreateConvDescriptor", "infiniopFlashAttention"} <= ABSENT
    for name in ABSENT:
        with refused("NOT_IMPLEMENTED", f"{name}: this library lacks that call"):
            check(getattr(library, name)(None, None, 3))


def test_the_umbrella_header_includes_every_operator_header():
    included = run(*C99, "-MM", INCLUDE / "infiniop.h")
    assert [name for name in HEADERS if name.startswith("infiniop/") and name not in included] == []


@pytest.mark.parametrize("compiler", [C99, CXX17], ids=["c99", "c++17"])
def test_each_header_compiles_alone_and_twice(compiler, tmp_path):
    sources = [tmp_path / name.replace("/", "_") for name in HEADERS]
    for name, source in zip(HEADERS, sources, strict=True):
        source.write_text(f"#include <{name}>\n" * 2 + "typedef int not_empty;\n")
    strict = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    assert run(*compiler, *strict, f"-I{INCLUDE}", *sources) == ""


@pytest.mark.skipif(not SIMULATED, reason="built for a card")
def test_the_simulator_stands_alone_and_cannot_displace_a_real_cnrt():
    library = LIBRARIES / "libinfinisim.so"
    names = [name for _, name in symbols(library, "--dynamic", "--demangle")]
    assert "infiniop::sim::cnrt::cnrtSyncDevice()" in names
    assert [name for name in names if not name.startswith("infiniop::sim::")] == []
    assert "infini" not in run("nm", "--dynamic", "--undefined-only", library)


@pytest.mark.parametrize("library", sorted(path.name for path in LIBRARIES.glob("*.so")))
def test_a_library_never_prints_or_exits(library):
    imports = run("nm", "--dynamic", "--undefined-only", LIBRARIES / library)
    assert "__cxa_finalize" in imports
    pattern = r"\b(?:_*f?printf(?:_chk)?|f?puts|perror|_?exit|__assert_fail|_ZSt4c(?:out|err))\b"
    # The plug-in says whether it is active, and infinirt obeys INFINIOP_LOG.
    prints = library in ("libggml-infiniop.so", "libinfinirt.so")
    assert re.findall(pattern, imports) == (["fprintf"] if prints else [])


@pytest.mark.skipif(run("uname", "-m") != "x86_64", reason="only x86-64 has optional ISAs")
@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_wide_instructions_stay_in_their_namespace(isa):
    folder = ROOT / "build" / ".objs"
    assert any((folder / "portable").rglob("*.o")), "scripts/build makes these"
    objects = list((folder / isa).rglob("*.o"))
    if not objects and isa not in infiniop.available_isas():
        pytest.skip(f"the build left out {isa}")
    assert objects
    found = [symbol for path in objects for symbol in symbols(path, "--demangle")]
    # The linker keeps one copy of a weak function, and might give this one to every processor.
    assert [name for kind, name in found if kind in "TW" and f"{isa}::" not in name] == []
    # A constructor would run on every processor, at load time.
    assert [name for _, name in found if name.startswith("_GLOBAL__sub_I")] == []
