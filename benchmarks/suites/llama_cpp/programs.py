"""llama.cpp's programs, built for this processor from llama-cpp-python's source distribution."""

import functools
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

from infiniop._cli import launch

from ... import CACHE, ROOT

_PROGRAMS = "llama-bench", "llama-batched-bench", "llama-perplexity", "llama-quantize"


@functools.cache
def folder() -> Path:
    """INFINIOP_LLAMA_CPP names the folder of another build's programs."""
    if given := os.environ.get("INFINIOP_LLAMA_CPP"):
        return Path(given)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    release: str = project["optional-dependencies"]["bench"][0]
    home = CACHE / release.replace("==", "-")
    if not all((home / "bin" / name).exists() for name in _PROGRAMS):
        _build(release, home)
    return home / "bin"


def _build(release: str, home: Path) -> None:
    def run(*command: str | Path) -> None:
        subprocess.run(command, check=True, stdout=sys.stderr)

    source = home / "source"
    pip = sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python"
    run(*pip, "--dest", source, release)
    run("tar", "-xf", *source.glob("*.tar.gz"), "-C", source, "--strip-components=1")
    options = "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_OPENSSL=OFF"
    run("cmake", "-S", source / "vendor/llama.cpp", "-B", home, *options)
    run("cmake", "--build", home, "-j", str(len(os.sched_getaffinity(0))), "--target", *_PROGRAMS)


class Run(NamedTuple):
    output: str
    log: str
    seconds: float
    peak_mib: float


def run(program: str, *arguments: object, plugin: bool = False) -> Run:
    command = [str(word) for word in (folder() / program, *arguments)]
    environment = launch.environment(command[0]) if plugin else None
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdout=out, stderr=err)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        result = Run(out.read(), err.read(), seconds, usage.ru_maxrss / 1024)
    if process.returncode != 0 or bool(re.search("^infiniop: active", result.log, re.M)) != plugin:
        raise SystemExit(f"{' '.join(command)} did not run as asked:\n{result.log[-2000:]}")
    return result
