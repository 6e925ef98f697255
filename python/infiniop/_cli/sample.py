"""`infiniop sample`: its flags, the draw and the report."""

import argparse
import json
import math
import secrets
import shlex
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import Error, Handle, SampleResult, devices, random_sample, sample
from .._core.native import lib
from .._core.types import NumPyArray, Tokens
from .._sampling.settings import GROUPS, SETTINGS, Kind
from . import logits_file

_TIMING_SECONDS = 0.02  # Long enough to warm the caches, too short to notice.


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**64:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2^64 - 1")
    return int(text)


def _token_ids(text: str) -> list[int]:
    try:
        return [int(token) for token in text.split(",")] if text else []
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not token ids such as 7,42,7") from None


def _biases(text: str) -> list[tuple[int, float]]:
    try:
        pairs = (pair.split("=") for pair in text.split(","))
        return [(int(token), float(value)) for token, value in pairs]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not pairs such as 7=1.5,42=-inf") from None


# For each kind of setting, its parser and its placeholder in the help.
_SYNTAX: dict[Kind, tuple[Callable[[str], object], str]] = {
    "real": (float, "X"),
    "count": (int, "N"),
    "size": (int, "N"),
    "order": (str, "NAME"),
    "tokens": (_token_ids, "ID,..."),
    "bias": (_biases, "ID=VALUE,..."),
    "mask": (str, "FILE"),
    "seed": (_seed, "N"),
    "step": (int, "N"),
    "uniform": (float, "U"),
    "logprobs": (str, "KIND"),
    "top_count": (int, "N"),
}
_NOTES = {
    "filters": "On other devices than the CPU, the order is joint.",
    "randomness": "Row i draws with the seed + i. The default is a new seed, which is printed.",
}
# What RandomSample, the only sampler on other devices than the CPU, can do. Its order is joint.
_ON_ANY_DEVICE = ("temperature", "top_k", "top_p", "order", "seed", "uniform")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="logits of shape [..., V], in a .npy, .npz, .safetensors, .pt or .pth file; any other "
        "name is read as .npy (default: four rows from SmolLM2-135M)",
    )
    parser.add_argument("--array", metavar="NAME", help="which array, if FILE holds several")
    parser.add_argument("--mask-array", metavar="NAME", help="likewise for the file of --mask")
    parser.add_argument(
        "--probs", action="store_true", help="FILE holds probabilities; 0 forbids a token"
    )
    parser.add_argument("--device", default="cpu", help="see `infiniop info` (default: cpu)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    for heading, settings in GROUPS.items():
        group = parser.add_argument_group(heading, _NOTES.get(heading))
        for name, kind, default, text in settings:
            parse, placeholder = _SYNTAX[kind]
            group.add_argument(
                _flag(name),
                type=parse,
                action="extend" if kind in ("tokens", "bias") else "store",
                metavar=placeholder,
                help=text if default is None else f"{text} (default: {default})",
            )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def run(options: argparse.Namespace) -> None:
    """draw a token from each row of logits"""
    on_cpu = options.device.lower() == "cpu"
    settings = _settings(options, on_cpu)
    logits, rows, mask = _inputs(options, on_cpu)
    handle, count = Handle(options.device), len(logits.rows)
    prepare = _with_sample if on_cpu else _with_random_sample
    draw = prepare(rows, settings | {"mask": mask}, handle)

    failure = seconds = None
    try:
        result = draw()
        if not is_simulated(handle):
            seconds = best_time(draw)
    except Error as error:
        if error.tokens is None:
            raise
        failure = error  # The sound rows still have their answers.
        result = draw(status=True) if on_cpu else _result(error.tokens)

    if not options.probs:
        _warn_of_probs(options, logits)
    report = {
        "source": logits.source,
        "dtype": logits.rows.dtype.name,
        "vocabulary_size": logits.rows.shape[1],
        "flags": _flags(options, settings),
        "order": settings["order"],
        "seed": settings.get("seed"),
        "device": handle.device,
        "simulated": is_simulated(handle),
        "isa": handle.isa if on_cpu else None,
        "max_threads": min(handle.threads, count) if on_cpu else None,
        "microseconds_per_token": None if seconds is None else round(seconds / count * 1e6, 2),
        "rows": [_row_report(logits, result, row, options.vocab_size) for row in range(count)],
    }
    print(json.dumps(report) if options.json else _describe(report))
    if failure:
        raise failure


def _settings(options: argparse.Namespace, on_cpu: bool) -> dict[str, Any]:
    """The flags that were given, and the order and the seed that stand in for missing ones."""
    settings = {name: value for name in SETTINGS if (value := getattr(options, name)) is not None}
    if "uniform" not in settings:
        settings.setdefault("seed", secrets.randbits(32))
    elif "seed" in settings or "step" in settings:
        options.refuse("--uniform is not allowed with --seed or --step")
    settings.setdefault("order", "transformers" if on_cpu else "joint")
    if not on_cpu:
        refused = [_flag(name) for name in settings if name not in _ON_ANY_DEVICE]
        if settings["order"] != "joint":
            refused.append(f"--order {settings['order']}")
        if refused:
            options.refuse(
                f"only --device cpu has {', '.join(refused)}; other devices have --temperature, "
                "--top-k and --top-p, in joint order"
            )
    return settings


def _inputs(
    options: argparse.Namespace, on_cpu: bool
) -> tuple[logits_file.Logits, NumPyArray, NumPyArray | None]:
    """The rows as they were saved, the logits to draw from, and the mask."""
    if options.file is None and (options.probs or options.array is not None):
        options.refuse("--array and --probs need a FILE")
    if options.mask is None and options.mask_array is not None:
        options.refuse("--mask-array needs --mask")
    if options.file is None:
        logits = logits_file.shipped()
    else:
        logits = logits_file.load(options.file, options.array)
    rows, mask = logits.rows, None
    if options.probs:
        logs = logits_file.log_of_probs(logits, options.vocab_size)
        rows = logs if on_cpu else logs.astype(np.float32)  # Only the CPU has float64.
    if options.mask is not None:
        mask = logits_file.load_mask(options.mask, options.mask_array, logits)
    return logits, rows, mask


def _warn_of_probs(options: argparse.Namespace, logits: logits_file.Logits) -> None:
    suspects = logits_file.rows_like_probs(logits.rows[:, : options.vocab_size])
    if suspects.size:
        options.complain(
            f"warning: row {suspects[0]} of {logits.source} is non-negative and sums to 1, but is "
            "read as logits; for probabilities, give --probs"
        )


def _flags(options: argparse.Namespace, settings: dict[str, Any]) -> list[str]:
    """The flags that repeat the run."""
    values = vars(options) | settings
    words = ["--probs"] if options.probs else []
    for name in ("array", "mask_array", *SETTINGS):
        if values[name] is not None:
            words += _spell(name, values[name])
    return words


def _spell(name: str, value: Any) -> list[str]:
    if name == "bias":
        value = [f"{token}={bias}" for token, bias in value]
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # On its own, argparse would take a value such as -1e-05 for a flag.
    return [f"{_flag(name)}={text}"] if text.startswith("-") else [_flag(name), text]


def _row_seeds(settings: dict[str, Any], rows: int) -> list[int]:
    return [(settings["seed"] + row) % 2**64 for row in range(rows)]


def _with_sample(
    rows: NumPyArray, settings: dict[str, Any], handle: Handle
) -> Callable[..., SampleResult]:
    arguments = dict(settings)
    if "seed" in settings:
        arguments["seed"] = _row_seeds(settings, len(rows))
    if "bias" in settings:
        totals: dict[int, float] = {}
        for token, bias in settings["bias"]:
            totals[token] = totals.get(token, 0) + bias
        arguments["bias"] = totals
    return partial(sample, rows, **arguments, handle=handle)


def _with_random_sample(
    rows: NumPyArray, settings: dict[str, Any], handle: Handle
) -> Callable[..., SampleResult]:
    get = settings.get
    if (draws := get("uniform")) is None:
        draws = [lib.infiniopSeededUniform(seed, 0) for seed in _row_seeds(settings, len(rows))]
    filters = get("top_p", 1.0), get("top_k", 0), get("temperature", 1.0)
    return lambda: _result(random_sample(rows, draws, *filters, handle=handle))


def _result(tokens: Tokens) -> SampleResult:
    result = SampleResult()
    result.tokens = tokens
    return result


def is_simulated(handle: Handle) -> bool:
    """A simulator's time says nothing about the device."""
    names = {(device.type, device.id): device.name for device in devices()}
    return "simulator" in names[handle.device, handle.device_id].lower()


def best_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while (start := time.perf_counter()) < deadline or not times:
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _row_report(
    logits: logits_file.Logits, result: SampleResult, row: int, vocab_size: int | None
) -> dict[str, Any]:
    def entry(token: int, logprob: float | None) -> dict[str, Any]:
        found: dict[str, Any] = {"token": int(token)}
        if logits.vocabulary and token >= 0:
            found["text"] = logits.vocabulary[token]
        if logprob is not None:
            found["logprob"] = float(logprob) if math.isfinite(logprob) else None  # as JSON has it
        return found

    logprob = None if result.logprobs is None else np.asarray(result.logprobs)[row]
    report = entry(np.asarray(result.tokens)[row], logprob)
    report["rank"] = _rank(logits.rows[row, :vocab_size], report["token"])
    if len(logits.leading_axes) > 1:
        report["index"] = [int(i) for i in np.unravel_index(row, logits.leading_axes)]
    if logits.prompts:
        report["prompt"] = logits.prompts[row]
    if result.top_tokens is not None and result.top_logprobs is not None:
        top = zip(result.top_tokens[row], result.top_logprobs[row], strict=True)
        report["top"] = [entry(token, logprob) for token, logprob in top if token >= 0]
    return report


def _rank(row: NumPyArray, token: int) -> int | None:
    """1 for the best of the unedited logits. It shows a reader how unlikely an odd choice was."""
    if token < 0:
        return None
    return int((row[: token + 1] >= row[token]).sum() + (row[token + 1 :] > row[token]).sum())


def _describe(report: dict[str, Any]) -> str:
    rows = report["rows"]
    noun = "probability" if "--probs" in report["flags"] else "logit"
    lines = [
        f"{report['source']}: {_count(len(rows), 'row')} of "
        + _count(report["vocabulary_size"], f"{report['dtype']} {noun}"),
        shlex.join(report["flags"]),
        "",
    ]
    labels = [_label(number, row) for number, row in enumerate(rows)]
    width = max(map(len, labels))
    for label, row in zip(labels, rows, strict=True):
        lines.append(f"  {label:>{width}}  ->  {_describe_token(row)}")
        lines += [f"  {'':{width}}      {_describe_token(top)}" for top in row.get("top", ())]
    if (microseconds := report["microseconds_per_token"]) is not None:
        where = report["device"]
        if threads := report["max_threads"]:
            how_many = f"up to {threads:,} threads" if threads > 1 else "1 thread"
            where += f" ({report['isa']}, {how_many})"
        lines += ["", f"{microseconds:,.1f} microseconds a token on {where}"]
    if report["simulated"]:
        note = f"This ran on a simulator of {report['device']}, so there is no time to report."
        lines += ["", note]
    return "\n".join(lines)


def _label(number: int, row: dict[str, Any]) -> str:
    if "index" in row:
        return f"row {number} {row['index']}"
    return str(row.get("prompt", f"row {number}"))


def _describe_token(entry: dict[str, Any]) -> str:
    if entry["token"] < 0:
        return "failed"
    text = f"{entry['text']!r:16} " if "text" in entry else ""
    notes = [f"rank {entry['rank']:,}"] if "rank" in entry else []
    if entry.get("logprob") is not None:
        notes.append(f"logprob {entry['logprob']:.4f}")
    return f"{text}token {entry['token']}" + (f" ({', '.join(notes)})" if notes else "")


def _count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
