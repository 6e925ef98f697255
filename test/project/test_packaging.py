"""From the sources to an sdist, a wheel and a new environment, used outside the checkout."""

import json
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


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """`build` makes the wheel from the sdist, which shows that the sdist is complete."""
    folder = tmp_path_factory.mktemp("dist")
    env = CLEAN | build_settings()
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, env=env)
    return folder


@pytest.fixture(scope="module")
def wheel(dist):
    [path] = dist.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Runs a program of an environment that holds only the wheel and its dependencies."""
    home = tmp_path_factory.mktemp("home")
    programs = home / "venv" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-compile", wheel, env=CLEAN)
    return lambda program, *arguments: run(programs / program, *arguments, cwd=home, env=CLEAN)


def run_client(flags, folder):
    run("gcc", "-std=c99", CLIENT, "-o", folder / "client", *shlex.split(flags))
    return run(folder / "client", env=CLEAN)


def test_the_sdist_holds_nothing_built(dist):
    with tarfile.open(dist / f"infiniop-{infiniop.__version__}.tar.gz") as archive:
        names = archive.getnames()
    assert [name for name in names if re.search(r"\.(so|o|pyc)$|/_ffi\.py$", name)] == []


def test_the_wheel_fits_any_python_of_one_platform(wheel):
    assert re.fullmatch(rf"infiniop-{infiniop.__version__}-py3-none-linux_\w+\.whl", wheel.name)


def test_the_wheel_holds_the_headers_and_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    headers = {f"infiniop/{path.relative_to(ROOT)}" for path in (ROOT / "include").rglob("*.h")}
    assert {name for name in names if name.endswith(".h")} == headers
    assert f"infiniop-{infiniop.__version__}.dist-info/licenses/LICENSE" in names


def test_the_package_loads_its_own_libraries(installed):
    code = "import infiniop as op; print(op.random_sample([0., 2, 1], 0.95), op.root())"
    token, root = installed("python", "-c", code).split(maxsplit=1)
    assert token == "0"
    assert "site-packages" in Path(root).parts
    maps = installed("python", "-c", "import infiniop; print(open('/proc/self/maps').read())")
    assert set(re.findall(r"(/.*)/libinfini\w+\.so", maps)) == {f"{root}/lib"}


def test_the_command_samples_the_shipped_logits(installed):
    assert json.loads(installed("infiniop", "sample", "--json"))
    assert infiniop.__version__ in installed("python", "-m", "infiniop", "info")


def test_the_wheel_holds_the_bang_backend(installed):
    code = "import infiniop; print(infiniop.random_sample([0, 2, 1], 0.8, device='bang'))"
    assert installed("python", "-c", code) == "2"


def test_the_wheel_holds_the_mindspore_plugin(installed):
    plugin = "ctypes.CDLL(infiniop.mindspore_plugin())"
    code = f"import ctypes, infiniop; print({plugin}.GetRegisteredOpCount())"
    assert installed("python", "-c", code) == "1"


def test_a_c_client_builds_with_infiniop_config(installed, tmp_path):
    flags = " ".join(installed("infiniop", "config", option) for option in ("--cflags", "--libs"))
    assert run_client(flags, tmp_path) == f"infiniop {infiniop.__version__}"


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_a_c_client_builds_with_pkg_config(installed, tmp_path):
    env = {"PKG_CONFIG_PATH": installed("infiniop", "config", "--root") + "/lib/pkgconfig"}
    assert run("pkg-config", "--modversion", "infiniop", env=env) == infiniop.__version__
    flags = run("pkg-config", "--cflags", "--libs", "infiniop", env=env)
    assert run_client(flags, tmp_path) == f"infiniop {infiniop.__version__}"
