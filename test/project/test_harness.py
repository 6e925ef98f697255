"""The harness catches the faults that it exists to catch."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cases import CASES
from cases.support import replay
from cases.support.calls import Source
from harness import CPUS, ROOT, Layout, check
from harness.memory import BangBlock, HostBlock
from harness.programs import built_program
from infiniop._core.native import lib
from infiniop._core.runtime import current_device
from reference.dtypes import FLOATS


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


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["neg", "softmax"], ids=["exact", "bounded"])
def test_a_wrong_element_is_noticed_here_and_in_a_replay(name, dtype, tmp_path):
    def replayed(call):
        replay.write(tmp_path / "calls", [replay.record(CASES[name].c_name, "", call, outs)])
        command = [built_program("test_replay"), tmp_path / "calls"]
        return subprocess.run(command, capture_output=True, text=True)

    source = Source.seeded(2, (2, 6), dtype)
    call = CASES[name].draw(source)
    outs = call.run(CPUS[0], CASES[name].c_name, source.outputs(call))
    assert replayed(call).returncode == 0
    for factor in (0.97, 1.03, -1, np.nan):
        wrong = replace(call, expected=call.expected.copy())
        wrong.expected[1, 1] *= factor
        with pytest.raises(AssertionError, match=r"at \[\[1 1\]\]"):
            wrong.check_all(outs)
        done = replayed(wrong)
        assert done.returncode == 1 and "element 7 has the bits" in done.stderr
