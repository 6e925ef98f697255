"""Child processes, for what one process cannot show: start-up, exit, forks and compilers."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Only turns a hang into a failure.
TIMEOUT_SECONDS = 600


# Under scripts/test --sanitize.
SANITIZED = "/libasan.so" in Path("/proc/self/maps").read_text()


def build_settings(options=""):
    """The environment of another build, with the options and compiler cache of scripts/build.

    The cache goes by the preprocessed text, so that build still needs every source and header.
    """
    cache = shlex.quote(f"--ccachedir={ROOT / 'build' / '.build_cache'}")
    standing = os.environ.get("INFINIOP_XMAKE_OPTIONS", "")
    return {"INFINIOP_XMAKE_OPTIONS": f"--isa=native {standing} {cache} {options}"}


def run(*command, env=None, **options):
    """The output of a command that must succeed. In `env`, None unsets a variable."""
    variables = {
        name: text for name, text in (os.environ | (env or {})).items() if text is not None
    }
    done = subprocess.run(
        command, env=variables, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def run_python(code, env=None):
    """The output of `code` in a new interpreter, under the library's default settings."""
    defaults = {"INFINIOP_ISA": None, "INFINIOP_NUM_THREADS": None}
    return run(sys.executable, "-c", textwrap.dedent(code), env=defaults | (env or {}))
