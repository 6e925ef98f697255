"""The `infiniop` command."""

import argparse
import io
import json
import os
import secrets
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import Error, Handle, __version__, _logits_file, available_isas, devices, random_sample, root

_TIMING_SECONDS = 0.02  # Long enough to warm the caches, too short to notice.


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
    except (Error, _logits_file.BadFile, OSError, MemoryError) as error:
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
        child.set_defaults(command=run, refuse=child.error)
        return child

    sample = command("sample", _sample)
    sample.add_argument(
        "file",
        nargs="?",
        metavar="FILE.npy",
        help="logits of shape [V] or [B, V] (default: four rows from SmolLM2-135M)",
    )
    sample.add_argument(
        "--top-k", type=int, default=0, metavar="K", help="keep the K best tokens (default: 0, all)"
    )
    sample.add_argument(
        "--top-p",
        type=float,
        default=1.0,
        metavar="P",
        help="keep the fewest best tokens that hold P of the probability (default: 1, all)",
    )
    sample.add_argument(
        "--temperature",
        type=float,
        default=1.0,
        metavar="T",
        help="divide the logits by T; 0 picks the best token (default: 1)",
    )
    draw = sample.add_mutually_exclusive_group()
    draw.add_argument(
        "--seed", type=_seed, metavar="N", help="seed of the draws (default: a new one, printed)"
    )
    draw.add_argument(
        "--random-val",
        type=float,
        metavar="U",
        help="draw every row at U, from 0 (the best token) to 1 (the last one kept)",
    )
    sample.add_argument("--device", default="cpu", help="see `infiniop info` (default: cpu)")
    sample.add_argument("--json", action="store_true", help="print one JSON object")

    command("info", _info)

    config = command("config", _config)
    config.add_argument("--root", action="store_true", help="the folder of lib/ and include/")
    config.add_argument("--cflags", action="store_true", help="flags for the compiler")
    config.add_argument("--libs", action="store_true", help="flags for the linker")
    return parser


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _sample(options: argparse.Namespace) -> None:
    """draw a token from each row of logits"""
    logits = _logits_file.shipped() if options.file is None else _logits_file.load(options.file)
    handle = Handle(options.device)
    count = len(logits.rows)
    seed = options.seed
    if options.random_val is None:
        seed = secrets.randbits(32) if seed is None else seed
        draws = np.random.default_rng(seed).random(count)
    else:
        draws = np.full(count, options.random_val)

    def draw() -> Any:
        parameters = options.top_p, options.top_k, options.temperature
        return random_sample(logits.rows, draws, *parameters, handle=handle)

    failure = seconds = None
    try:
        tokens = draw()
        seconds = _best_time(draw)
    except Error as error:
        if error.tokens is None:
            raise
        failure, tokens = error, error.tokens  # The sound rows still have their tokens.

    rows = [
        {"token": int(token), "rank": _rank(logits.rows[row], token), "random_val": float(value)}
        | ({"prompt": logits.prompts[row]} if logits.prompts else {})
        | ({"text": logits.vocabulary[token]} if logits.vocabulary else {})
        for row, (token, value) in enumerate(zip(tokens, draws, strict=True))
    ]
    report = {
        "source": logits.source,
        "dtype": logits.rows.dtype.name,
        "vocabulary_size": logits.rows.shape[1],
        "top_k": options.top_k,
        "top_p": options.top_p,
        "temperature": options.temperature,
        "seed": seed,
        "device": handle.device,
        "isa": handle.isa,
        "threads": min(handle.threads, count),
        "microseconds_per_token": None if seconds is None else round(seconds / count * 1e6, 2),
        "rows": rows,
    }
    print(json.dumps(report) if options.json else _describe(report))
    if failure:
        raise failure


def _rank(row: NDArray[Any], token: int) -> int | None:
    """1 for the best token. It shows a reader how unlikely an odd choice was."""
    if token < 0:
        return None
    return int((row[: token + 1] >= row[token]).sum() + (row[token + 1 :] > row[token]).sum())


def _best_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while (start := time.perf_counter()) < deadline or not times:
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _describe(report: dict[str, Any]) -> str:
    rows, seed = report["rows"], report["seed"]
    draw = f"--random-val {rows[0]['random_val']}" if seed is None else f"--seed {seed}"
    lines = [
        f"{report['source']}: {_count(len(rows), 'row')} of "
        + _count(report["vocabulary_size"], f"{report['dtype']} logit"),
        "--top-k {top_k} --top-p {top_p} --temperature {temperature} ".format_map(report) + draw,
        "",
    ]
    labels = [row.get("prompt", f"row {index}") for index, row in enumerate(rows)]
    width = max(map(len, labels))
    for label, row in zip(labels, rows, strict=True):
        token = "token {token} (rank {rank:,})".format_map(row) if row["rank"] else "failed"
        if "text" in row:
            token = f"{row['text']!r:16} {token}"
        lines.append(f"  {label:>{width}}  ->  {token}")
    if (microseconds := report["microseconds_per_token"]) is not None:
        where = f"{report['device']} ({report['isa']}, {_count(report['threads'], 'thread')})"
        lines += ["", f"{microseconds:,.1f} microseconds a token on {where}"]
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _info(options: argparse.Namespace) -> None:
    """show the version, the instruction set and the devices"""
    handle = Handle()
    print(f"version:          {__version__}")
    print(f"instruction set:  {handle.isa} (available: {', '.join(available_isas())})")
    print(f"threads:          {handle.threads}")
    for device in devices():
        print(f"device:           {device.type} {device.id} ({device.name})")


def _config(options: argparse.Namespace) -> None:
    """print what a C or C++ build needs"""
    if options.root == (options.cflags or options.libs):
        options.refuse("give either --root, or --cflags, --libs or both")
    flags = []
    if options.cflags:
        flags += [f"-I{root() / 'include'}"]
    if options.libs:
        flags += [f"-L{root() / 'lib'}", f"-Wl,-rpath,{root() / 'lib'}", "-linfiniop", "-linfinirt"]
    print(root() if options.root else shlex.join(flags))
