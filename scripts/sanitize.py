"""Runs the tests under g++'s sanitizers, in folders of their own below build/sanitize."""

import argparse
import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from native_build import PACKAGE, ROOT, locked

FOLDER = ROOT / "build" / "sanitize"

# What each fault of test/sanitizers/misuse.cc must be reported as.
REPORTS = {
    "address": {
        "overrun": "AddressSanitizer: heap-buffer-overflow",
        "leak": "LeakSanitizer: detected memory leaks",
        "misalignment": "runtime error: store to misaligned address",
    },
    "thread": {"race": "ThreadSanitizer: data race"},
}
OVERRUN_IN_PYTHON = """
import numpy, infiniop
infiniop.neg(numpy.lib.stride_tricks.as_strided(numpy.zeros(1024, "f4"), [1088]))
"""

# The tests ask for more memory than there is, and expect a status.
SETTINGS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1",
    "TSAN_OPTIONS": "allocator_may_return_null=1:halt_on_error=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def expect_report(
    report: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
) -> None:
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    # The report must be about the library, and name its sources.
    if done.returncode == 0 or report not in done.stderr or " src/" not in done.stderr:
        raise SystemExit(f'{done.stderr}A deliberate fault was not reported as "{report}"')
    print(f"A deliberate fault is caught: {report}", file=sys.stderr)


def test_native(sanitizer: str, folder: Path, options: Sequence[str]) -> None:
    print(f"Building with --sanitize={sanitizer} in {folder}", file=sys.stderr)
    with locked(folder, options) as build:
        build.test()
    [misuse] = folder.glob("linux/*/*/misuse")
    for fault, report in REPORTS[sanitizer].items():
        expect_report(report, [misuse, fault])


def test_python(folder: Path, options: Sequence[str], arguments: Sequence[str]) -> int:
    package = folder / "python" / PACKAGE.name
    built = shutil.ignore_patterns("lib", "include", "_ffi.py")
    with locked(folder, options) as build:
        shutil.rmtree(package, ignore_errors=True)
        shutil.copytree(PACKAGE, package, ignore=built)
        build.install(package)

    # ASan must be loaded first, and looks for libstdc++'s `throw` only as it starts.
    compiler = os.environ.get("CXX", "g++")
    preloaded = [
        subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    # The interpreter frees little at its exit. An abort makes pytest name the test that ran.
    environment = os.environ | {
        "LD_PRELOAD": ":".join(preloaded),
        "PYTHONPATH": f"{package.parent}:{os.environ.get('PYTHONPATH', '')}",
        "ASAN_OPTIONS": f"detect_leaks=0:abort_on_error=1:{os.environ['ASAN_OPTIONS']}",
        "UBSAN_OPTIONS": f"abort_on_error=1:{os.environ['UBSAN_OPTIONS']}",
    }
    python = [sys.executable, "-P"]
    expect_report(REPORTS["address"]["overrun"], [*python, "-c", OVERRUN_IN_PYTHON], environment)
    # The default capture would swallow a report.
    pytest = [*python, "-m", "pytest", "-n", "2", "--dist", "loadgroup", "--capture=sys"]
    return subprocess.run([*pytest, *arguments], cwd=ROOT, env=environment).returncode


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/test --sanitize",
        description=__doc__,
        epilog="Other arguments go to pytest.",
        allow_abbrev=False,
    )
    parser.add_argument("--quick", action="store_true", help="portable kernels, one native part")
    parser.add_argument("--only", choices=["address", "thread", "python"], help="run one part")
    chosen, for_pytest = parser.parse_known_args()
    if chosen.quick and (for_pytest or chosen.only == "python"):
        parser.error("--quick does not run pytest")
    part = chosen.only or ("address" if chosen.quick else None)

    for name, settings in SETTINGS.items():
        os.environ[name] = f"{settings}:{os.environ.get(name, '')}"
    # The sanitizers of g++ 12 and 13 crash under the wider address randomisation of newer kernels.
    # A container may refuse this call, which matters only on such a kernel.
    addr_no_randomize = 0x40000
    ctypes.CDLL(None).personality(addr_no_randomize)

    def setup(sanitizer: str) -> tuple[Path, list[str]]:
        options = [f"--sanitize={sanitizer}"]
        if chosen.quick:
            return FOLDER / f"{sanitizer}-quick", [*options, "--isa=portable"]
        return FOLDER / sanitizer, [*options, "--isa=native"]

    for sanitizer in REPORTS:
        if part in (None, sanitizer):
            test_native(sanitizer, *setup(sanitizer))
    if part not in (None, "python"):
        return 0
    return test_python(*setup("address"), for_pytest)


if __name__ == "__main__":
    sys.exit(main())
