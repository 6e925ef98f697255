"""`infiniop exec`."""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

from .._ggml import plugin_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] PROGRAM [ARGS...]"
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="PROGRAM", help="such as llama-server"
    )


def loads_its_backends(program: str) -> bool:
    """Only a build with GGML_BACKEND_DL, such as a release, has variants of the CPU backend."""
    path = shutil.which(program)
    return path is not None and any(Path(path).resolve().parent.glob("libggml-cpu-*.so"))


def environment(program: str) -> dict[str, str]:
    # A llama.cpp with its backends linked in reads GGML_BACKEND_PATH only when it parses the option
    # that this variable sets. The pattern matches no tensor, but any pattern keeps --fit from
    # moving layers, and several GPUs from working as a pipeline.
    unless_set = {} if loads_its_backends(program) else {"LLAMA_ARG_OVERRIDE_TENSOR": "^$=CPU"}
    return unless_set | dict(os.environ) | {"GGML_BACKEND_PATH": str(plugin_path())}


def run(options: argparse.Namespace) -> None:
    """run a program of llama.cpp with infiniop's kernels"""
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not words or not words[0]:
        options.refuse("give a program to run, as in: infiniop exec llama-server -m model.gguf")

    other = os.environ.get("GGML_BACKEND_PATH")
    if other and os.path.basename(other) != plugin_path().name:
        options.complain(f"GGML_BACKEND_PATH already names {other}, and ggml takes only one")
        sys.exit(1)

    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, environment(words[0]))
    except OSError as error:
        options.complain(f"cannot run {words[0]}: {error.strerror}")
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does
