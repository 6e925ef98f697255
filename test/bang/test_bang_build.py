"""The build for a card, against a stand-in for Cambricon's toolkit. No real cncc is involved."""

import os
import re
import subprocess
import sys

import pytest

from harness import ROOT, build_settings, run

pytestmark = [
    pytest.mark.xdist_group("bang_build"),
    pytest.mark.unsanitized("it builds other libraries, and runs none"),
]

PARTS = ["bin/cncc", "include/cnrt.h", "lib64/libcnrt.so"]
# Records its arguments and where it would look first, and compiles a launcher that does nothing.
CNCC = """#!/bin/sh
printf '%s\\n' "$@" "${PATH%%:*}" "${LD_LIBRARY_PATH%%:*}" >>"$NEUWARE_HOME/calls"
exec g++ -std=c++17 -fPIC -Isrc -I"$NEUWARE_HOME/include" -c "$NEUWARE_HOME/launch.cc" -o "$4"
"""
LAUNCH = """#include "bang/kernels/random_sample.h"
cnrtRet_t infiniop::bang::launch_random_sample(const SampleBatch &, int, cnrtQueue_t) { return {}; }
"""


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "neuware"
    for part in PARTS:
        (folder / part).parent.mkdir(parents=True)
        (folder / part).touch()
    return folder


def build(folder, home, options, step="install_afresh(folder / 'package')"):
    """By default as pip does it."""
    code = (
        f"import native_build, pathlib; folder = pathlib.Path({str(folder)!r}); native_build.{step}"
    )
    variables = os.environ | {
        "PYTHONPATH": str(ROOT / "scripts"),
        "NEUWARE_HOME": str(home),
        **build_settings(f"--cambricon-mlu=y {options}"),
    }
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def refusal(*arguments):
    done = build(*arguments)
    assert done.returncode == 1
    return done.stderr


def test_what_is_missing_is_named(tmp_path, home):
    assert "NEUWARE_HOME is not set" in refusal(tmp_path, "", "")
    assert '--bang-arch names "mtp_290"' in refusal(tmp_path, home, "--bang-arch=mtp_290")
    (home / "bin/cncc").unlink()
    (home / "lib64/libcnrt.so").unlink()
    assert f"{home}, which lacks bin/cncc, lib64/libcnrt.so" in refusal(tmp_path, home, "")


@pytest.mark.parametrize(("lacks", "archs"), [("290", "mtp_372,mtp_592"), ("372", "mtp_592")])
def test_the_mlu370_is_built_for_if_cncc_has_it(tmp_path, home, lacks, archs):
    (home / "bin/cncc").write_text(f'#!/bin/sh\n[ "$5" != --bang-mlu-arch=mtp_{lacks} ]\n')
    (home / "bin/cncc").chmod(0o755)
    configure = "Build(folder / 'build')"
    assert f"kernels for {archs}\n" in build(tmp_path, home, "", configure).stderr


def install_cnrt(home):
    """Its calls do nothing, and it needs a library that lies beside it, as CNRT needs CNDrv."""
    header = (ROOT / "src/bang/sim/include/cnrt.h").read_text()
    (home / "include/cnrt.h").write_text(header)
    link = "g++", "-std=c++17", "-shared", "-fPIC", "-Wl,--no-as-needed", f"-L{home / 'lib64'}"
    run(*link, "-xc++", os.devnull, "-o", home / "lib64/libcndrv.so")
    (home / "cnrt.cc").write_text(header.replace(");\n", ") { return {}; }\n"))
    run(*link, home / "cnrt.cc", "-lcndrv", "-o", home / "lib64/libcnrt.so")


def test_cncc_compiles_the_kernel_and_cnrt_replaces_the_simulator(tmp_path, home):
    (home / "bin/cncc").write_text(CNCC)
    (home / "bin/cncc").chmod(0o755)
    (home / "launch.cc").write_text(LAUNCH)
    install_cnrt(home)

    done = build(tmp_path, home, "--bang-arch=mtp_372,mtp_613")
    assert done.returncode == 0, done.stderr
    arguments = (home / "calls").read_text().splitlines()
    assert arguments[:3] == ["-c", "src/bang/kernels/random_sample.mlu", "-o"]
    *options, sources, toolkit, programs, their_libraries = arguments[4:]
    assert options == [
        *["--bang-mlu-arch=mtp_372", "--bang-mlu-arch=mtp_613"],
        *["-O3", "-fPIC", "-Wall", "-std=c++17", "-pthread", f"--neuware-path={home}"],
    ]
    assert re.fullmatch("-I/.*/src", sources)
    assert toolkit == f"-I{home / 'include'}"
    assert (programs, their_libraries) == (f"{home}/bin", f"{home}/lib64")
    libraries = sorted((tmp_path / "package/lib").glob("*.so"))
    assert [path.name for path in libraries] == [
        "libggml-infiniop.so",
        "libinfiniccl.so",
        "libinfiniop.so",
        "libinfiniop_mindspore.so",
        "libinfinirt.so",
    ]
    for library in libraries:
        found = run("ldd", library, env={"LD_LIBRARY_PATH": None})
        assert re.findall(r"libcn\w+\.so => (\S+)", found) == [
            f"{home}/lib64/libcnrt.so",
            f"{home}/lib64/libcndrv.so",
        ]
