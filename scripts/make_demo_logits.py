"""Writes the rows of real logits that `infiniop sample` uses when it is given no file.

Needs torch and transformers (the `peers` extra), and downloads the model.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M"
OUTPUT = Path(__file__).resolve().parent.parent / "python" / "infiniop" / "data" / "demo.npz"
# From nearly certain to wide open, so that the sampler's parameters make a visible difference.
PROMPTS = (
    "The Eiffel Tower stands in the city of",
    "for (int i = 0; i <",
    "For breakfast I usually have a bowl of",
    "Once upon a time, there was a little",
)


def next_token_logits(model_name: str, prompts: Sequence[str]) -> NDArray[np.float32]:
    """One row for each prompt: the logits of the token that follows it."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    model = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)
    with torch.inference_mode():
        outputs = [model(**tokenizer(prompt, return_tensors="pt")) for prompt in prompts]
    return np.array([output.logits[0, -1].numpy() for output in outputs], np.float32)


def token_texts(model_name: str) -> list[str]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    return [tokenizer.decode([token]) for token in range(len(tokenizer))]


def main() -> None:
    # JSON, because NumPy's own strings are padded to the longest and lose a trailing NUL.
    text = json.dumps({"model": MODEL, "prompts": PROMPTS, "vocabulary": token_texts(MODEL)})
    np.savez_compressed(
        OUTPUT,
        logits=next_token_logits(MODEL, PROMPTS),
        text=np.frombuffer(text.encode(), np.uint8),
    )
    print(f"{OUTPUT}: {OUTPUT.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
