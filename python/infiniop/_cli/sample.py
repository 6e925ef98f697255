"""`infiniop sample`: its flags, the draw and the report."""

import argparse
import json
import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import Error, Handle, SampleResult, beam_step, devices, random_sample, sample, score
from .._core.native import lib
from .._core.types import NumPyArray, Tokens
from .._sampling.settings import SETTINGS
from . import flags, logits_file
from .report import beam_reports, describe, row_report, token_reports

_TIMING_SECONDS = 0.02  # Long enough to warm the caches, too short to notice.


_OUTPUTS = "entropy", "kept", "score", "beam_scores"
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
    flags.add_settings(parser)
    more = parser.add_argument_group("further outputs")
    more.add_argument(
        "--entropy", action="store_true", default=None, help="raw, unless --logprobs is processed"
    )
    more.add_argument(
        "--kept", action="store_true", default=None, help="the tokens that the filters keep"
    )
    more.add_argument(
        "--score",
        type=flags.token_ids,
        action="extend",
        metavar="ID,...",
        help="these tokens' logprobs in each row: processed, unless --logprobs is raw",
    )
    more.add_argument(
        "--beam-scores",
        type=flags.numbers,
        action="extend",
        metavar="X,...",
        help="takes the rows for beams with these scores, and lists their best continuations",
    )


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
    report: dict[str, Any] = {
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
        "rows": [row_report(logits, result, row, options.vocab_size) for row in range(count)],
    }
    if options.score and not failure:
        tokens = np.tile(options.score, (count, 1))
        chosen = {k: v for k, v in _arguments(settings, count).items() if k in SETTINGS}
        scores = np.asarray(score(rows, tokens, **chosen | {"mask": mask}, handle=handle))
        for row, logprobs in zip(report["rows"], scores, strict=True):
            row["scored"] = token_reports(logits, tokens[0], logprobs)
    if options.beam_scores and not failure:
        best = beam_step(rows[:, : options.vocab_size], options.beam_scores, handle=handle)
        report["beams"] = beam_reports(logits, best)
    print(json.dumps(report) if options.json else describe(report))
    if failure:
        raise failure


def _settings(options: argparse.Namespace, on_cpu: bool) -> dict[str, Any]:
    """The flags that were given, and the order and the seed that stand in for missing ones."""
    given = {name: getattr(options, name) for name in (*SETTINGS, *_OUTPUTS)}
    settings = {name: value for name, value in given.items() if value is not None}
    if "uniform" not in settings:
        settings.setdefault("seed", secrets.randbits(32))
    elif "seed" in settings or "step" in settings:
        options.refuse("--uniform is not allowed with --seed or --step")
    settings.setdefault("order", "transformers" if on_cpu else "joint")
    if not on_cpu:
        refused = [flags.flag(name) for name in settings if name not in _ON_ANY_DEVICE]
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
    for name in ("array", "mask_array", *SETTINGS, *_OUTPUTS):
        if values[name] is not None:
            words += flags.spell(name, values[name])
    return words


def _row_seeds(settings: dict[str, Any], rows: int) -> list[int]:
    return [(settings["seed"] + row) % 2**64 for row in range(rows)]


def _arguments(settings: dict[str, Any], rows: int) -> dict[str, Any]:
    """The flags as `sample` takes them."""
    arguments = {k: v for k, v in settings.items() if k not in ("score", "beam_scores")}
    if "seed" in settings:
        arguments["seed"] = _row_seeds(settings, rows)
    if "bias" in settings:
        totals: dict[int, float] = {}
        for token, bias in settings["bias"]:
            totals[token] = totals.get(token, 0) + bias
        arguments["bias"] = totals
    return arguments


def _with_sample(
    rows: NumPyArray, settings: dict[str, Any], handle: Handle
) -> Callable[..., SampleResult]:
    return partial(sample, rows, **_arguments(settings, len(rows)), handle=handle)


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
