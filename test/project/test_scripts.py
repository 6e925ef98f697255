"""What the scripts do before and while they build."""

import os
import subprocess
import sys

import pytest

from harness import ROOT, run

pytestmark = pytest.mark.unsanitized("it runs none of the libraries")


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def compiler(folder, *macros):
    """The settings that choose a stand-in, which is g++ with other predefined macros."""
    flags = " ".join(f"-D{macro}" for macro in macros)
    stand_in = program(folder / "a compiler", f'exec g++ -U__GNUC__ {flags} "$@"')
    return {"CXX": stand_in, "INFINIOP_XMAKE_OPTIONS": ""}


def refusal(*command, env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("script", ["run", "build", "test", "chat", "bench", "wheel"])
def test_an_old_gcc_is_refused_before_anything_is_installed(tmp_path, script):
    env = compiler(tmp_path, "__GNUC__=11") | {"INFINIOP_VENV": str(tmp_path / "venv")}
    message = refusal(ROOT / "scripts" / script, env=env)
    assert f"needs g++ 12 or later, but {env['CXX']} is GCC 11." in message
    assert not (tmp_path / "venv").exists()


def test_pip_refuses_an_old_gcc(tmp_path):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index"]
    assert "is GCC 10." in refusal(
        *pip, "-w", tmp_path, ROOT, env=compiler(tmp_path, "__GNUC__=10")
    )


def test_what_is_no_compiler_is_named(tmp_path):
    check, env = ROOT / "scripts/check_compiler", compiler(tmp_path)
    assert "a compiler is neither GCC nor clang" in refusal(check, env=env)
    assert "absent does not run" in refusal(check, env=env | {"CXX": str(tmp_path / "absent")})


@pytest.mark.parametrize(
    ("macros", "options"),
    [
        (["__GNUC__=12"], []),
        (["__GNUC__=4", "__clang__"], []),
        (["__GNUC__=10"], ["--toolchain=clang"]),
    ],
)
def test_other_compilers_pass(tmp_path, macros, options):
    run(ROOT / "scripts/check_compiler", *options, env=compiler(tmp_path, *macros))


def test_a_build_follows_a_change_of_compiler(tmp_path):
    for name in ("first", "second"):
        text = f'case "$*" in *" src/"* | *.gens/*) echo "{name} compiler" >&2; exit 1; esac'
        env = {"CXX": program(tmp_path / f"{name}-g++", f'{text}; exec g++ "$@"')}
        build = [sys.executable, ROOT / "scripts/native_build.py", "--folder", tmp_path]
        assert f"{name} compiler" in refusal(*build, env=env)


def test_progress_reaches_a_pipe_while_the_build_runs(tmp_path):
    """A stand-in for xmake goes on only once its first line has been read."""
    steps = ["echo '[  1%]: compiling'", "read answer", "echo '[100%]: build ok'"]
    program(tmp_path / "xmake", f'[ "$1" = build ] || exit 0; {"; ".join(steps)}')
    with subprocess.Popen(
        ["timeout", "600", sys.executable, ROOT / "scripts/native_build.py", "--folder", tmp_path],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as build:
        assert build.stderr.readline() == "[  1%]: compiling\n"
        assert build.communicate("go on\n") == (None, "")
    assert build.returncode == 0
