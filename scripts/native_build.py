"""Drives xmake for both scripts/build and pip."""

import contextlib
import fcntl
import os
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


def xmake(build_dir: Path, task: str, *arguments: str) -> None:
    """Runs one xmake task offline, with all its state in `build_dir`."""
    environment = os.environ | {
        "XMAKE_STATS": "false",
        "XMAKE_ROOT": "y",
        "XMAKE_THEME": "plain",
        "XMAKE_CONFIGDIR": str(build_dir),
        "XMAKE_GLOBALDIR": str(build_dir / "global"),
        "XMAKE_TMPDIR": str(build_dir / "tmp"),
    }
    command = ["xmake", task, "--yes", "-P", str(ROOT), *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = done.stdout.decode(errors="replace")
    if done.returncode != 0 or task == "test" or "warning:" in output:
        sys.stderr.write(output)
    if done.returncode != 0:
        raise SystemExit(f"xmake {task} failed")


def configure(build_dir: Path, options: Sequence[str]) -> None:
    if not shutil.which(os.environ.get("CXX", "g++")):
        raise SystemExit("infiniop is built from source and needs g++; install it, or set CXX")
    standing = shlex.split(os.environ.get("INFINIOP_XMAKE_OPTIONS", ""))
    xmake(build_dir, "config", "-o", str(build_dir), *standing, *options)


def build(build_dir: Path, package: Path, options: Sequence[str] = ()) -> list[Path]:
    """Puts lib/, include/ and the generated modules into `package`, and returns those files."""
    configure(build_dir, options)
    xmake(build_dir, "build")
    with tempfile.TemporaryDirectory(dir=build_dir) as name:
        stage = Path(name)
        xmake(build_dir, "install", "-o", name)
        files = [file.relative_to(stage) for file in stage.rglob("*") if file.is_file()]
        for file in files:
            # A new file, not new contents: a running process may have the old one mapped.
            (package / file).parent.mkdir(parents=True, exist_ok=True)
            (package / file).unlink(missing_ok=True)
            shutil.move(stage / file, package / file)
    # Loaded by its path, since scripts/ is not on sys.path when pip builds.
    generated = runpy.run_path(str(ROOT / "scripts" / "bindings.py"))["generate"](package)
    return [*(package / file for file in files), *generated]


def test(build_dir: Path) -> None:
    # Only --verbose shows why a program failed, and it would show each compiler command too.
    xmake(build_dir, "build", "--all")
    xmake(build_dir, "test", "--verbose")


@contextlib.contextmanager
def locked(build_dir: Path) -> Iterator[None]:
    """Makes the folder, and waits until no other build uses it."""
    build_dir.mkdir(parents=True, exist_ok=True)
    with open(build_dir / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def main(arguments: Sequence[str]) -> None:
    build_dir = ROOT / "build"
    if not build_dir.exists():
        print("Building the libraries", file=sys.stderr)
    with locked(build_dir):
        build(build_dir, PACKAGE, [option for option in arguments if option != "--tests"])
        if "--tests" in arguments:
            test(build_dir)


if __name__ == "__main__":
    main(sys.argv[1:])
