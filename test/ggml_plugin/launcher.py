"""Runs programs as `infiniop exec` does."""

import os
import subprocess
import sys

# The tests hold on any processor, even where the plug-in would rather leave the work to ggml.
SETTINGS = {"INFINIOP_GGML_FORCE": "1", "INFINIOP_GGML_VERBOSE": "1"}
EXEC = sys.executable, "-m", "infiniop", "exec"


def finish(*command, **settings):
    """The finished process, which must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | SETTINGS | settings,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def lines(log):
    """What the plug-in printed."""
    return [line.partition("infiniop: ")[2] for line in log.splitlines() if "infiniop: " in line]
