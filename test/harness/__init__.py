"""Runs operators through the C API, in memory that exposes any stray access."""

from harness.capi import FLOATS, INTEGERS, Operator, check, tensor
from harness.errors import raises, refused
from harness.memory import LAYOUTS, Layout
from harness.process import ROOT, run, run_python
from harness.target import BANG, CPUS, SIMULATED, TARGETS, Target

__all__ = [
    "BANG",
    "CPUS",
    "FLOATS",
    "INTEGERS",
    "LAYOUTS",
    "ROOT",
    "SIMULATED",
    "TARGETS",
    "Layout",
    "Operator",
    "Target",
    "check",
    "raises",
    "refused",
    "run",
    "run_python",
    "tensor",
]
