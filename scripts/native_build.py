"""Drives xmake for the scripts and for pip."""

import argparse
import contextlib
import fcntl
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "python" / "infiniop"
# What xmake prints even when there is nothing to do.
ROUTINE = re.compile(r"checking for |\[100%\]: build ok|installing |install ok")


def native_isa() -> str:
    """The widest instruction set that this processor runs."""
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx512vl" in flags:
        return "avx512"
    return "avx2" if "avx2" in flags else "portable"


class Build:
    """A build in `folder`, which holds all of xmake's state."""

    def __init__(self, folder: Path, options: Sequence[str] = (), root: Path = ROOT) -> None:
        self.folder, self.root = folder, root
        if subprocess.run(["sh", ROOT / "scripts/check_compiler", *options]).returncode != 0:
            raise SystemExit(1)
        standing = shlex.split(os.environ.get("INFINIOP_XMAKE_OPTIONS", ""))
        # xmake keeps the compiler that it found first, unless it is told to look again.
        compiler, record = os.environ.get("CXX", ""), folder / "CXX"
        if not record.exists() or record.read_text() != compiler:
            options = ["--check", *options]
        native = {"--isa=native": f"--isa={native_isa()}"}
        chosen = [native.get(option, option) for option in (*standing, *options)]
        self.xmake("config", "-o", str(folder), *chosen)
        record.write_text(compiler)

    def xmake(self, task: str, *arguments: str) -> None:
        """Runs one task, and shows its progress."""
        environment = os.environ | {
            "XMAKE_STATS": "false",  # or it goes online
            "XMAKE_ROOT": "y",  # or it refuses to run as root
            "XMAKE_THEME": "plain",  # or it colours even a pipe
            "XMAKE_CONFIGDIR": str(self.folder),
            "XMAKE_GLOBALDIR": str(self.folder / "global"),
            "XMAKE_TMPDIR": str(self.folder / "tmp"),
        }
        command = ["xmake", task, "--yes", "-P", str(self.root), *arguments]
        with subprocess.Popen(
            command, cwd=self.root, env=environment, stdout=subprocess.PIPE, errors="replace"
        ) as process:
            assert process.stdout
            for line in process.stdout:
                if not ROUTINE.match(line):
                    print(line, end="", file=sys.stderr)
        if process.returncode != 0:
            raise SystemExit(f"xmake {task} failed")

    def install(self, package: Path) -> list[Path]:
        """Builds lib/, include/ and the generated modules into `package`; returns those files."""
        self.xmake("build")
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            stage = Path(name)
            self.xmake("install", "-o", name)
            files = [file.relative_to(stage) for file in stage.rglob("*") if file.is_file()]
            for file in files:
                # A new file, not new contents: a running process may have the old one mapped.
                (package / file).parent.mkdir(parents=True, exist_ok=True)
                (package / file).unlink(missing_ok=True)
                shutil.move(stage / file, package / file)
        # Loaded by its path, since scripts/ is not on sys.path when pip builds.
        generated = runpy.run_path(str(ROOT / "scripts" / "bindings.py"))["generate"](package)
        return [*(package / file for file in files), *generated]

    def test(self) -> None:
        # Only --verbose shows why a program failed, and it would show each compiler command too.
        self.xmake("build", "--all")
        self.xmake("test", "--verbose")


@contextlib.contextmanager
def locked(folder: Path, options: Sequence[str]) -> Iterator[Build]:
    """Waits until no other build uses the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Build(folder, options)


def install_afresh(package: Path) -> list[Path]:
    """Builds afresh, as pip does, and leaves nothing else in the checkout.

    The compiler cache goes by the preprocessed text, which names generated sources by their path
    from the root. With the layout of a checkout, this build can share the cache of scripts/build.
    """
    with tempfile.TemporaryDirectory(prefix="infiniop-") as name:
        root = Path(name)
        for part in ("xmake.lua", "include", "src"):
            (root / part).symlink_to(ROOT / part)
        return Build(root / "build", root=root).install(package)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/build", epilog="Other options go to `xmake config`.", allow_abbrev=False
    )
    parser.add_argument("--tests", action="store_true", help="also run the native tests")
    parser.add_argument("--folder", type=Path, help="build there, and install nothing")
    parser.add_argument("--all", action="store_true", help="also build the native programs")
    chosen, options = parser.parse_known_args()
    with locked((chosen.folder or ROOT / "build").resolve(), options) as build:
        if chosen.folder:
            build.xmake("build")
        else:
            build.install(PACKAGE)
        if chosen.all:
            build.xmake("build", "--all")
        if chosen.tests:
            build.test()


if __name__ == "__main__":
    main()
