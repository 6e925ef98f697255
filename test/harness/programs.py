"""The native programs that scripts/test builds."""

import os

import pytest

from harness.process import ROOT


def built_program(name):
    programs = list(ROOT.glob(f"build/linux/*/*/{name}"))
    if not programs:
        pytest.skip(f"scripts/test builds {name}")
    return max(programs, key=os.path.getmtime)
