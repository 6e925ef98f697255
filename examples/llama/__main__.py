"""Answers a prompt, and says how fast."""

import argparse
import os
import sys
import time
from collections.abc import Iterator

import infiniop

if __name__ == "__main__":
    # transformers is here for text. It would spend seconds on torch, or warn that there is none.
    sys.modules["torch"] = None  # type: ignore[assignment]
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

from .checkpoint import load
from .model import Llama
from .settings import Refusal
from .tensors import Array
from .weights import TYPES


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/chat",
        description=__doc__,
        allow_abbrev=False,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sky blue?", help="a user's message")
    add(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name, a folder or a GGUF file",
    )
    add("--type", type=str.lower, choices=TYPES, help="convert the matrices on loading")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--tokens", type=int, default=256, help="the most to generate")
    add("--threads", type=int, help="by default, one for each core")
    add("--temperature", type=float, default=0.6, help="0 is greedy")
    add("--top-k", type=int, default=50, help="0 keeps all")
    add("--top-p", type=float, default=0.9, help="1 keeps all")
    add("--seed", type=int, help="for a repeatable answer")
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error(f"--tokens is {options.tokens}, expected 1 or more")
    return options


def answer(options: argparse.Namespace) -> None:
    settings = infiniop.SampleSettings(
        temperature=options.temperature, top_k=options.top_k, top_p=options.top_p, seed=options.seed
    )
    infiniop.sample([0.0], **settings)  # Refuses a bad setting before the model is loaded.
    sampler = infiniop.Sampler(**settings)
    checkpoint = load(options.model)
    prompt = checkpoint.text.encode(options.prompt, chat=not options.raw)
    longest = checkpoint.sizes.context
    if not 0 < len(prompt) <= longest:
        raise Refusal(f"the prompt has {len(prompt)} tokens, but the model takes 1 to {longest}")
    context = min(len(prompt) + options.tokens - 1, longest)
    model = Llama(checkpoint, context, options.type, options.threads)

    def generate(logits: Array) -> Iterator[int]:
        while (token := int(sampler.sample(logits).tokens)) not in checkpoint.text.stops:
            yield token
            if model.position == context:
                return
            logits = model.feed([token])

    start = time.perf_counter()
    logits = model.feed(prompt)
    prefilled = time.perf_counter()
    for piece in checkpoint.text.stream(generate(logits)):
        print(piece, end="", flush=True)
    finished = time.perf_counter()
    print()
    if sampler.history[-1] not in checkpoint.text.stops:
        print("cut off by --tokens or by the model's context", file=sys.stderr)
    report("prefill", len(prompt), prefilled - start)
    report("decode", model.position - len(prompt), finished - prefilled)


def report(phase: str, tokens: int, seconds: float) -> None:
    print(f"{phase}: {tokens} tokens, {tokens / seconds:.1f} tokens/s", file=sys.stderr)


def main(arguments: list[str]) -> None:
    try:
        answer(parse_options(arguments))
    except (Refusal, infiniop.Error, MemoryError) as error:
        sys.exit(f"error: {' '.join(str(error).split()) or 'out of memory'}")
    except (BrokenPipeError, KeyboardInterrupt):
        os._exit(1)  # Python would try to flush the pipe again.


if __name__ == "__main__":
    main(sys.argv[1:])
