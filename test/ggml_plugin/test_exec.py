"""What `infiniop exec` gives a program, whichever it is."""

import os
import signal
import subprocess

import pytest

from harness import run

from .launcher import EXEC


def spawn(*words, **settings):
    done = subprocess.run([*EXEC, *words], env=os.environ | settings, capture_output=True)
    return done.returncode, done.stdout, done.stderr.decode()


def test_it_names_the_plugin_that_config_prints():
    path = run(*EXEC[:-1], "config", "--ggml-plugin")
    assert os.path.isfile(path)
    assert run(*EXEC, "printenv", "GGML_BACKEND_PATH") == path
    assert run(*EXEC, *EXEC, "printenv", "GGML_BACKEND_PATH") == path


def test_an_override_of_the_users_stays():
    name = "LLAMA_ARG_OVERRIDE_TENSOR"
    assert run(*EXEC, "printenv", name) == "^$=CPU"
    assert run(*EXEC, "printenv", name, env={name: "exps=CPU"}) == "exps=CPU"


def test_a_program_that_loads_its_backends_gets_no_override(tmp_path):
    program = tmp_path / "release" / "llama-server"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "${LLAMA_ARG_OVERRIDE_TENSOR-none}"')
    program.chmod(0o755)
    (tmp_path / "link").symlink_to(program)
    search = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    program.with_name("libggml-cpu.so").touch()
    assert run(*EXEC, "link", env=search) == "^$=CPU"
    program.with_name("libggml-cpu-haswell.so").touch()
    assert run(*EXEC, "link", env=search) == "none"


@pytest.mark.parametrize("before", [[], ["--"]])
def test_arguments_pass_unchanged(before):
    words = [b"--help", b"-h", b"--", b"", b"a b", b"--version", b"\xff"]
    assert spawn(*before, "printf", "%s|", *words) == (0, b"|".join(words) + b"|", "")


def test_the_status_and_the_signals_are_the_programs():
    assert spawn("sh", "-c", "exit 7")[0] == 7
    assert spawn("sh", "-c", "kill -PIPE $$")[0] == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("words", "settings", "status", "message"),
    [
        ([], {}, 2, "give a program to run"),
        ([""], {}, 2, "give a program to run"),
        (["no-such-server"], {}, 127, "cannot run no-such-server: No such file"),
        ([__file__], {}, 126, "Permission denied"),
        (["true"], {"GGML_BACKEND_PATH": "libggml-x.so"}, 1, "already names libggml-x.so"),
    ],
)
def test_refusals(words, settings, status, message):
    found, out, error = spawn(*words, **settings)
    assert (found, out) == (status, b"") and message in error and error.count("\n") == 1
