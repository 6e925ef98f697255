"""The harness catches the faults that it exists to catch."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from harness import ROOT, Layout, check
from harness.memory import BangBlock, HostBlock
from infiniop._core.native import lib
from infiniop._core.runtime import current_device


@pytest.mark.parametrize("offset", [-1, 4, 12], ids=["before", "between", "after"])
def test_a_stray_write_is_noticed(offset):
    block = HostBlock(np.zeros(4, np.int32)[::2], Layout(gap=1), writable=True)
    block.pointer[offset] = b"x"
    with pytest.raises(AssertionError, match="guard byte"):
        block.take()


@pytest.mark.parametrize(
    ("at_end", "access"), [(True, "p[3]"), (False, "p[-1]"), (True, "p[0] = b'x'")]
)
def test_a_stray_access_to_an_input_faults(at_end, access):
    code = f"""if True:
        import resource, numpy
        from harness.memory import HostBlock, Layout
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        block = HostBlock(numpy.zeros(3, "u1"), Layout(at_end={at_end}), writable=False)
        p = block.pointer
        print(p[0] + p[2], flush=True)
        {access}
    """
    # AddressSanitizer would take the signal.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0:handle_segv=0"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=ROOT / "test", env=env, capture_output=True)
    assert done.stdout, done.stderr
    assert done.returncode == -signal.SIGSEGV


@pytest.mark.parametrize(("offset", "look"), [(4, BangBlock.take), (0, BangBlock.release)])
def test_a_stray_write_on_a_device_is_noticed(offset, look):
    block = BangBlock(np.zeros(4, np.int32)[::2], Layout(), writable=False)
    with current_device("bang", 0):
        check(lib.infinirtMemset(block.pointer + offset, 1, 1))
    with pytest.raises(AssertionError, match="overwritten"):
        look(block)
