"""From the sources to an sdist, a wheel and a new environment, used outside the checkout."""

import json
import platform
import re
import shlex
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import infiniop
from harness import ROOT, build_settings, run

pytestmark = [
    pytest.mark.xdist_group("packaging"),  # one process, so that the wheel is built once
    pytest.mark.unsanitized("a wheel has its own libraries, which are not instrumented"),
]

CLEAN = {"PYTHONPATH": None, "LD_LIBRARY_PATH": None}
CLIENT = ROOT / "test" / "native" / "c99_client.c"
VERSION = infiniop.__version__
CMAKE_CLIENT = f"""
project(client C)
find_package(infiniop {VERSION} REQUIRED)
find_package(infiniop REQUIRED) # as a subproject might
add_executable(client "{CLIENT}")
target_link_libraries(client PRIVATE infiniop::infiniop)
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The wheel is made from the sdist, which shows that the sdist is complete."""
    folder = tmp_path_factory.mktemp("dist")
    environment = CLEAN | build_settings() | {"INFINIOP_VENV": sys.prefix}
    run(ROOT / "scripts/wheel", folder, env=environment)
    return folder


@pytest.fixture(scope="module")
def wheel(dist):
    [path] = dist.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Runs a program of an environment that holds only the wheel and its dependencies."""
    home = tmp_path_factory.mktemp("home") / "with a space"
    programs = home / "venv" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-compile", wheel, env=CLEAN)
    return lambda program, *arguments: run(programs / program, *arguments, cwd=home, env=CLEAN)


def run_client(flags, folder):
    run("gcc", "-std=c99", CLIENT, "-o", folder / "client", *shlex.split(flags))
    return run(folder / "client", env=CLEAN)


def cmake(folder, project, *options):
    """Configures a project in folder/build, and returns what CMake printed."""
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.19)\n{project}")
    return run("cmake", "-S", folder, "-B", folder / "build", *options, env=CLEAN)


def run_cmake_client(option, folder):
    cmake(folder, CMAKE_CLIENT, option)
    run("cmake", "--build", folder / "build")
    return run(folder / "build/client", env=CLEAN)


def test_the_sdist_holds_nothing_built(dist):
    with tarfile.open(dist / f"infiniop-{VERSION}.tar.gz") as archive:
        names = archive.getnames()
    assert [
        name for name in names if re.search(r"\.(so|o|pyc)$|/_(ffi|sample|unary)\.py$", name)
    ] == []


def test_the_wheel_is_manylinux_for_any_python(wheel):
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    [tag] = re.findall(r'is consistent with the following platform tag: "(.*?)"', report)
    assert re.fullmatch(rf"manylinux_2_\d+_{platform.machine()}", tag)
    assert wheel.name.startswith(f"infiniop-{VERSION}-py3-none-")
    assert tag in wheel.name


def test_the_wheel_holds_the_headers_and_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    headers = {f"infiniop/{path.relative_to(ROOT)}" for path in (ROOT / "include").rglob("*.h")}
    assert {name for name in names if name.endswith(".h")} == headers
    assert f"infiniop-{VERSION}.dist-info/licenses/LICENSE" in names


def test_the_package_loads_its_own_libraries(installed):
    code = "import infiniop as op; print(op.random_sample([0., 2, 1], 0.95), op.root())"
    token, root = installed("python", "-c", code).split(maxsplit=1)
    assert token == "0"
    assert "site-packages" in Path(root).parts
    maps = installed("python", "-c", "import infiniop; print(open('/proc/self/maps').read())")
    assert set(re.findall(r"(/.*)/libinfini\w+\.so", maps)) == {f"{root}/lib"}


def test_the_command_samples_the_shipped_logits(installed):
    assert json.loads(installed("infiniop", "sample", "--json"))
    assert VERSION in installed("python", "-m", "infiniop", "info")


def test_the_wheel_holds_the_bang_backend(installed):
    code = "import infiniop; print(infiniop.random_sample([0, 2, 1], 0.8, device='bang'))"
    assert installed("python", "-c", code) == "2"


def test_the_wheel_holds_the_mindspore_plugin(installed):
    plugin = "ctypes.CDLL(infiniop.mindspore_plugin())"
    code = f"import ctypes, infiniop; print({plugin}.GetRegisteredOpCount())"
    assert installed("python", "-c", code) == "1"


def test_the_wheel_holds_the_ggml_plugin(installed):
    plugin = installed("infiniop", "config", "--ggml-plugin")
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", plugin))
    assert "libinfiniop.so" in needed and not any("ggml" in name for name in needed)
    # Python exports nothing of ggml's, so the plug-in loads and declines.
    code = f"import ctypes; print(ctypes.CDLL({plugin!r}).ggml_backend_score())"
    assert installed("python", "-c", code) == "0"


def test_a_c_client_builds_with_infiniop_config(installed, tmp_path):
    flags = " ".join(installed("infiniop", "config", option) for option in ("--cflags", "--libs"))
    assert run_client(flags, tmp_path) == f"infiniop {VERSION}"


def test_a_c_client_builds_with_cmake(installed, tmp_path):
    option = "-Dinfiniop_DIR=" + installed("infiniop", "config", "--cmake-dir")
    assert run_cmake_client(option, tmp_path) == f"infiniop {VERSION}"


def test_cmake_finds_a_prefix_that_was_moved(tmp_path):
    """These two folders are what `xmake install` wrote."""
    prefix = tmp_path / "moved prefix"
    for name in ("lib", "include"):
        shutil.copytree(infiniop.root() / name, prefix / name)
    assert run_cmake_client(f"-DCMAKE_PREFIX_PATH={prefix}", tmp_path) == f"infiniop {VERSION}"
    assert f"libinfiniop.so => {prefix}/lib/" in run("ldd", tmp_path / "build/client", env=CLEAN)


@pytest.mark.parametrize(
    ("request_", "found"),
    [
        ("0.0.1", 1),
        ("99", 0),
        (f"{VERSION} EXACT", 1),
        ("0.0.1 EXACT", 0),
        (f"0.0.1...{VERSION}", 1),
        (f"0.0.1...<{VERSION}", 0),
        ("0.0.1...0.0.2", 0),
    ],
)
def test_cmake_compares_versions(tmp_path, request_, found):
    project = f"""
        project(client NONE)
        find_package(infiniop {request_} QUIET)
        message(STATUS "found: ${{infiniop_FOUND}}")
    """
    assert f"found: {found}" in cmake(tmp_path, project, f"-DCMAKE_PREFIX_PATH={infiniop.root()}")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_a_c_client_builds_with_pkg_config(installed, tmp_path):
    env = {"PKG_CONFIG_PATH": installed("infiniop", "config", "--root") + "/lib/pkgconfig"}
    assert run("pkg-config", "--modversion", "infiniop", env=env) == VERSION
    flags = run("pkg-config", "--cflags", "--libs", "infiniop", env=env)
    assert run_client(flags, tmp_path) == f"infiniop {VERSION}"
