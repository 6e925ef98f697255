"""Runs operators through the C API, in memory that exposes any stray access."""

from harness.capi import Operator, check, tensor
from harness.errors import raises, refused
from harness.memory import LAYOUTS, Layout
from harness.process import ROOT, SANITIZED, build_settings, run, run_python
from harness.target import BANG, CARDS, CPUS, SIMULATED, TARGETS, Target
from reference.dtypes import FLOATS, INTEGERS

__all__ = [
    "BANG",
    "CARDS",
    "CPUS",
    "FLOATS",
    "INTEGERS",
    "LAYOUTS",
    "ROOT",
    "SANITIZED",
    "SIMULATED",
    "TARGETS",
    "Layout",
    "Operator",
    "Target",
    "build_settings",
    "check",
    "raises",
    "refused",
    "run",
    "run_python",
    "tensor",
]
