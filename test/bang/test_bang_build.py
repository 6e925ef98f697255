"""The build for a card, against a stand-in for Cambricon's toolkit. No real cncc is involved."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import ROOT, build_settings, run

pytestmark = [
    pytest.mark.xdist_group("bang_build"),
    pytest.mark.unsanitized("it builds other libraries, and runs none"),
]

PARTS = ["bin/cncc", "include/cnrt.h", "lib64/libcnrt.so"]
# Records its arguments, and compiles a launcher that does nothing.
CNCC = """#!/bin/sh
printf '%s\\n' "$@" >>"$NEUWARE_HOME/calls"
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


def test_cncc_compiles_the_kernel_and_cnrt_replaces_the_simulator(tmp_path, home):
    simulator = ROOT / "src/bang/sim"
    (home / "bin/cncc").write_text(CNCC)
    (home / "bin/cncc").chmod(0o755)
    (home / "launch.cc").write_text(LAUNCH)
    shutil.copy(simulator / "include/cnrt.h", home / "include")
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ROOT / 'src'}", f"-I{simulator / 'include'}"]
    run(
        "g++",
        *flags,
        "-D__BANG_ARCH__=592",
        *simulator.glob("*.cc"),
        "-o",
        home / "lib64/libcnrt.so",
    )

    done = build(tmp_path, home, "--bang-arch=mtp_372,mtp_613")
    assert done.returncode == 0, done.stderr
    arguments = (home / "calls").read_text().splitlines()
    assert arguments[:3] == ["-c", "src/bang/kernels/random_sample.mlu", "-o"]
    *options, sources, toolkit = arguments[4:]
    assert options == [
        *["--bang-mlu-arch=mtp_372", "--bang-mlu-arch=mtp_613"],
        *["-O3", "-fPIC", "-Wall", "-std=c++17", "-pthread"],
    ]
    assert re.fullmatch("-I/.*/src", sources)
    assert toolkit == f"-I{home / 'include'}"
    libraries = sorted((tmp_path / "package/lib").glob("*.so"))
    assert [path.name for path in libraries] == [
        "libggml-infiniop.so",
        "libinfiniop.so",
        "libinfiniop_mindspore.so",
        "libinfinirt.so",
    ]
    for library in libraries:
        assert f"libcnrt.so => {home}/lib64/libcnrt.so" in run("ldd", library)
