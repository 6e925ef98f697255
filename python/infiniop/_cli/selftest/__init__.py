"""`infiniop selftest`: its flags, the order of its checks, and the report."""

import argparse
import os
import platform
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ... import Error, Handle, __version__, devices
from ..sample import is_simulated
from . import bang, timing, tokens
from .verdict import Verdict

# What each type of device is trusted to do, though no manual promises it.
ASSUMPTIONS = {"bang": bang.ASSUMPTIONS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="see `infiniop info` (default: cpu)")
    parser.epilog = "The exit status is 1 if a check fails."


def run(options: argparse.Namespace) -> None:
    """check a device's sampler, and print a report to paste into a bug"""
    handle = Handle(options.device)
    _describe(handle)
    passed = []
    if assumptions := ASSUMPTIONS.get(handle.device):
        _say("\nAssumptions")
        passed += [_try(name, partial(probe, handle)) for name, probe in assumptions.items()]

    _say(f"\nTokens, for {tokens.coverage()}")
    for dtype in tokens.dtypes(handle):
        passed.append(_try(dtype, partial(tokens.compare, handle, dtype)))
    passed.append(_try("rows that have no token", partial(tokens.failed_rows, handle)))

    if is_simulated(handle):
        _say("\nThis ran on a simulator, so there is no time to report.")
    else:
        _say(f"\nTime, for {timing.METHOD}")
        for name, settings in timing.SETTINGS.items():
            passed.append(_try(name, partial(timing.measure, handle, settings)))

    if not all(passed):
        _say(f"\nFAILED: {passed.count(False)} of {len(passed)} checks")
        raise SystemExit(1)
    _say(f"\nPassed all {len(passed)} checks" + " on the simulator" * is_simulated(handle))


def _say(text: str) -> None:
    """At once, so that a device which hangs or crashes still leaves a report up to that point."""
    print(text, flush=True)


def _try(name: str, check: Callable[[], Verdict]) -> bool:
    try:
        passed, details = check()
    except (Error, MemoryError) as error:
        passed, details = False, str(error)
    line = f"  {'ok' if passed else 'FAILED':6}  {name}" + (f": {details}" if details else "")
    _say(line.replace("\n", "\n" + " " * 12))
    return passed


def _describe(handle: Handle) -> None:
    name = next(d.name for d in devices() if (d.type, d.id) == (handle.device, handle.device_id))
    facts = {
        "infiniop": __version__,
        "system": platform.platform(),
        "python": f"{platform.python_version()}, NumPy {np.__version__}",
        "device": f"{handle.device} {handle.device_id} ({name})",
    }
    if handle.device == "cpu":
        facts["kernels"] = f"{handle.isa}, up to {handle.threads} threads"
    # The name of CNRT's file holds its release.
    elif runtime := re.search(r"libcnrt\.so\S*", Path("/proc/self/maps").read_text()):
        facts["runtime"] = runtime[0]
    if is_simulated(handle):
        chosen = (f"{k}={v}" for k, v in os.environ.items() if k.startswith("INFINIOP_BANG_"))
        facts["settings"] = " ".join(sorted(chosen))
    for key, value in facts.items():
        _say(f"{key + ':':10}{value}")
    if handle.device == "bang":
        _say(f"\n{bang.SIMULATED if is_simulated(handle) else bang.UNTRIED}")
