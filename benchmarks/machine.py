"""What the figures were measured on."""

import platform
import re
import subprocess
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import infiniop


def processor() -> str:
    """With family and model, because a virtual machine often hides the product's name."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    if "model name" not in fields:
        return platform.machine()
    numbers = ", ".join(f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields)
    return f"{fields['model name']} ({numbers})"


def describe(peers: Iterable[str]) -> str:
    handle = infiniop.Handle()
    compiler = subprocess.check_output(["g++", "-dumpfullversion"], text=True).strip()
    software = [
        f"infiniop {infiniop.__version__}",
        f"g++ {compiler}",
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in ("numpy", *peers)),
    ]
    return f"{processor()}, {handle.threads} threads, {handle.isa}.\n{', '.join(software)}."
