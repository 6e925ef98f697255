"""Times transformers' `generate` with its own sampler and with infiniop's.

Needs torch and transformers (the `peers` extra), and downloads the model.
"""

import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import infiniop

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [{"role": "user", "content": "Tell me a long story about a lighthouse keeper."}]
SAMPLING = {"do_sample": True, "temperature": 0.8, "top_p": 0.95, "repetition_penalty": 1.1}
NEW_TOKENS = 24
ROUNDS = 3


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)

    def generate(batch: int) -> tuple[float, str]:
        """Tokens a second, the prompt's time included, and the first reply."""
        inputs = tokenizer([prompt] * batch, return_tensors="pt")
        length = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        start = time.perf_counter()
        ids = model.generate(**inputs, **length, **SAMPLING)
        rate = batch * NEW_TOKENS / (time.perf_counter() - start)
        return rate, tokenizer.decode(ids[0, -NEW_TOKENS:])

    def both_ways(batch: int) -> list[tuple[float, str]]:
        before = generate(batch)
        infiniop.accelerate(model)  # the one line
        after = generate(batch)
        infiniop.restore(model)
        return [before, after]

    for name, (_, reply) in zip(("transformers", "infiniop"), both_ways(1), strict=True):
        print(f"{name}: {reply!r}")  # This has also warmed the model up.
    for batch in (1, 8):
        # The samplers take turns and the best round counts, since noise only ever slows one.
        rounds = [[rate for rate, _ in both_ways(batch)] for _ in range(ROUNDS)]
        before, after = map(max, zip(*rounds, strict=True))
        print(f"batch of {batch}: {before:.1f} tokens a second before, {after:.1f} after")


if __name__ == "__main__":
    main()
