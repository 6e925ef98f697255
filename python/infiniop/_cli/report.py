"""What `infiniop sample` found, as data and as text."""

import math
import shlex
from typing import Any

import numpy as np

from .. import BeamCandidates, SampleResult
from .._core.types import NumPyArray
from .logits_file import Logits

_KEPT_SHOWN = 20  # in the text; JSON has them all


def _entry(logits: Logits, token: int, **numbers: float | None) -> dict[str, Any]:
    found: dict[str, Any] = {"token": int(token)}
    if logits.vocabulary and 0 <= token < len(logits.vocabulary):
        found["text"] = logits.vocabulary[token]
    return found | {name: _json(value) for name, value in numbers.items() if value is not None}


def _json(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def row_report(
    logits: Logits, result: SampleResult, row: int, vocab_size: int | None
) -> dict[str, Any]:
    numbers = {"logprob": result.logprobs, "entropy": result.entropy, "state": result.state}
    own = {name: np.asarray(rows)[row] for name, rows in numbers.items() if rows is not None}
    report = _entry(logits, np.asarray(result.tokens)[row], **own)
    report["rank"] = _rank(logits.rows[row, :vocab_size], report["token"])
    if len(logits.leading_axes) > 1:
        report["index"] = [int(i) for i in np.unravel_index(row, logits.leading_axes)]
    if logits.prompts:
        report["prompt"] = logits.prompts[row]
    if result.top_tokens is not None and result.top_logprobs is not None:
        report["top"] = token_reports(logits, result.top_tokens[row], result.top_logprobs[row])
    if result.kept is not None:
        bits = np.unpackbits(result.kept[row].view(np.uint8), bitorder="little")
        report["kept"] = np.flatnonzero(bits).tolist()
    return report


def token_reports(logits: Logits, tokens: NumPyArray, logprobs: NumPyArray) -> list[dict[str, Any]]:
    pairs = zip(tokens, logprobs, strict=True)
    return [_entry(logits, token, logprob=logprob) for token, logprob in pairs if token >= 0]


def beam_reports(logits: Logits, best: BeamCandidates) -> list[dict[str, Any]]:
    return [
        {"beam": int(beam)} | _entry(logits, token, score=score)
        for score, beam, token in zip(*best, strict=True)
        if token >= 0
    ]


def _rank(row: NumPyArray, token: int) -> int | None:
    """1 for the best of the unedited logits. It shows a reader how unlikely an odd choice was."""
    if token < 0:
        return None
    return int((row[: token + 1] >= row[token]).sum() + (row[token + 1 :] > row[token]).sum())


def describe(report: dict[str, Any]) -> str:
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
        details = [_describe_token(top) for top in row.get("top", ())]
        details += [_describe_score(scored) for scored in row.get("scored", ())]
        if kept := row.get("kept"):
            more = ", ..." if len(kept) > _KEPT_SHOWN else ""
            details.append(f"kept {len(kept):,}: {', '.join(map(str, kept[:_KEPT_SHOWN]))}{more}")
        lines += [f"  {'':{width}}      {detail}" for detail in details]
    if beams := report.get("beams"):
        lines += ["", *(f"  beam {best['beam']}  +  {_describe_token(best)}" for best in beams)]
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
    for name in "logprob", "entropy", "state", "score":
        if entry.get(name) is not None:
            notes.append(f"{name} {entry[name]:.4f}")
    return f"{text}token {entry['token']}" + (f" ({', '.join(notes)})" if notes else "")


def _describe_score(entry: dict[str, Any]) -> str:
    return f"scored {_describe_token(entry)}" + (" (ruled out)" if entry["logprob"] is None else "")


def _count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
