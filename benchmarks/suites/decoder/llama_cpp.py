"""llama.cpp, driven from C."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import native


def _glue() -> Any:
    return native.load(Path(__file__).with_name("llama.cc"), *native.with_llama_cpp())


def _require(result: Any, action: str) -> Any:
    if not result:
        raise SystemExit(f"llama.cpp cannot {action}")
    return result


def quantize(source: Path, target: Path, type: str) -> None:
    bits = {"q4_0": 4, "q8_0": 8}[type]
    _require(_glue().quantize(bytes(source), bytes(target), bits) == 0, f"quantise {source}")


class LlamaCpp:
    """A `Runner` with its own copy of the model."""

    def __init__(self, file: Path, tokens: list[int], threads: int, *, flash: bool) -> None:
        glue = self._glue = _glue()
        model = _require(glue.load_model(bytes(file)), f"load {file}")
        sequence = _require(glue.create(model, len(tokens), threads, flash), "make a context")
        self._sequence = native.ffi.gc(
            sequence, lambda s: (glue.destroy(s), glue.free_model(model))
        )
        self._tokens = tokens

    def __call__(self, begin: int, end: int, step: int) -> NDArray[np.float32]:
        logits = self._glue.feed(self._sequence, self._tokens, begin, end, step)
        size = 4 * self._glue.vocabulary(self._sequence)
        buffer = native.ffi.buffer(_require(logits, "decode"), size)
        return np.frombuffer(bytes(buffer), np.float32)
