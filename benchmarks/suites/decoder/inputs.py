"""The model, its GGUF files and the text."""

import functools
from pathlib import Path

from ... import CACHE
from . import llama_cpp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# The opening of Newton's Opticks (fourth edition, 1730; public domain), as transcribed by Suzanne
# Lybarger, Steve Harris, Josephine Paolucci and the Online Distributed Proofreading Team. From
# Go's src/testdata, with the lines of a paragraph joined and the marks for italics removed.
TEXT = Path(__file__).with_name("opticks.txt")


@functools.cache
def folder() -> Path:
    import huggingface_hub

    patterns = ["*.json", "model.safetensors"]
    return Path(huggingface_hub.snapshot_download(MODEL, allow_patterns=patterns))


def gguf_file(type: str) -> Path:
    """Made on first use. The quantised files are llama.cpp's own work."""
    from .convert import write_gguf

    path = CACHE / f"{MODEL.partition('/')[2]}-{type}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        if type == "f16":
            write_gguf(folder(), unfinished, lambda _: "F16")
        else:
            llama_cpp.quantize(gguf_file("f16"), unfinished, type)
        unfinished.replace(path)
    return path


def tokens(count: int) -> list[int]:
    """The text's first."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder() / "tokenizer.json"))
    ids: list[int] = tokenizer.encode(TEXT.read_text()).ids
    assert len(ids) >= count
    return ids[:count]
