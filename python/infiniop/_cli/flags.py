"""The settings of `sample` as flags: how each is read, and how it is spelt again."""

import argparse
from collections.abc import Callable
from typing import Any

from .._sampling.settings import GROUPS, Kind


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**64:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2^64 - 1")
    return int(text)


def token_ids(text: str) -> list[int]:
    try:
        return [int(token) for token in text.split(",")] if text else []
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not token ids such as 7,42,7") from None


def numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers such as 0,-1.5,-inf") from None


def _sequences(text: str) -> list[list[int]]:
    try:
        entries = text.split(",") if text else []
        return [[int(token) for token in entry.split("+")] for entry in entries]
    except ValueError:
        message = f"{text!r} is not sequences of token ids such as 7,42+5+9"
        raise argparse.ArgumentTypeError(message) from None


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
    "order": (str, "ORDER"),
    "tokens": (token_ids, "ID,..."),
    "token_set": (token_ids, "ID,..."),
    "sequences": (_sequences, "ID+ID,..."),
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


def add_settings(parser: argparse.ArgumentParser) -> None:
    for heading, settings in GROUPS.items():
        group = parser.add_argument_group(heading, _NOTES.get(heading))
        for name, kind, default, text, _ in settings:
            if kind == "ties":
                group.add_argument(flag(name), action="store_true", default=None, help=text)
                continue
            parse, placeholder = _SYNTAX[kind]
            group.add_argument(
                flag(name),
                type=parse,
                action="extend" if placeholder.endswith("...") else "store",
                metavar=placeholder,
                help=text if default is None else f"{text} (default: {default})",
            )


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def spell(name: str, value: Any) -> list[str]:
    if value is True:
        return [flag(name)]
    if name == "bias":
        value = [f"{token}={bias}" for token, bias in value]
    elif isinstance(value, list):
        value = ["+".join(map(str, v)) if isinstance(v, list) else v for v in value]
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # On its own, argparse would take a value such as -1e-05 for a flag.
    return [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
