"""The `infiniop` command."""

import argparse
import io
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import Error, Handle, __version__, available_isas, devices, root
from .._ggml import plugin_path
from . import array_file, launch, sample, selftest


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 if the input was refused. A malformed command exits with 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A token may be any character.
    try:
        try:
            options = _parser().parse_args(arguments)
            options.command(options)
        finally:
            _flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (Error, array_file.BadFile, OSError, MemoryError) as error:
        _complain(error.message if isinstance(error, Error) else str(error) or "out of memory")
        return 1
    return 0


def _flush() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Or Python would try again as it exits, and report that failure in its own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _complain(message: str) -> None:
    print("infiniop:", *message.splitlines(), file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would become ambiguous with the next flag.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        _complain(f"{message} (see `{self.prog} --help`)")
        self.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="infiniop", description="A small, fast operator runtime.")
    parser.add_argument("--version", action="version", version=f"infiniop {__version__}")
    parser.set_defaults(command=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        child = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        child.set_defaults(command=run, refuse=child.error, complain=_complain)
        return child

    sample.add_arguments(command("sample", sample.run))
    launch.add_arguments(command("exec", launch.run))
    command("info", _info)
    selftest.add_arguments(command("selftest", selftest.run))

    config = command("config", _config)
    config.add_argument("--root", action="store_true", help="the folder of lib/ and include/")
    config.add_argument("--cmake-dir", action="store_true", help="infiniop_DIR, for find_package")
    config.add_argument("--cflags", action="store_true", help="flags for the compiler")
    config.add_argument("--libs", action="store_true", help="flags for the linker")
    config.add_argument("--ggml-plugin", action="store_true", help="the backend for llama.cpp")
    config.epilog = (
        "A folder is printed as it is. Flags are quoted where a shell needs it, so if the path has "
        'a space, write: eval "cc app.c $(infiniop config --cflags --libs)"'
    )
    return parser


def _info(options: argparse.Namespace) -> None:
    """show the version, the instruction set and the devices"""
    handle = Handle()
    print(f"version:          {__version__}")
    print(f"instruction set:  {handle.isa} (available: {', '.join(available_isas())})")
    print(f"threads:          {handle.threads}")
    for device in devices():
        print(f"device:           {device.type} {device.id} ({device.name})")


def _config(options: argparse.Namespace) -> None:
    """print what a C or C++ build needs, or where the ggml plug-in is"""
    asked = [options.root, options.cmake_dir, options.ggml_plugin, options.cflags or options.libs]
    if asked.count(True) != 1:
        options.refuse(
            "give either --root, or --cmake-dir, or --ggml-plugin, or --cflags, --libs or both"
        )
    lib = root() / "lib"
    if options.root:
        print(root())
    elif options.cmake_dir:
        print(lib / "cmake" / "infiniop")
    elif options.ggml_plugin:
        print(plugin_path())
    else:
        cflags = [f"-I{root() / 'include'}"] if options.cflags else []
        libs = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-linfiniop", "-linfinirt"] if options.libs else []
        print(shlex.join(cflags + libs))
