"""Answers prompts, several at once, and says how fast."""

import argparse
import os
import sys

import infiniop

if __name__ == "__main__":
    # transformers is here for text. It would spend seconds on torch, or warn that there is none.
    sys.modules["torch"] = None  # type: ignore[assignment]
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

from .checkpoint import load
from .model import Llama
from .server import Request, Server, Work
from .settings import Refusal
from .weights import TYPES


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/chat",
        description=__doc__,
        allow_abbrev=False,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("prompts", nargs="*", default=["Why is the sky blue?"], help="users' messages")
    add(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name, a folder or a GGUF file",
    )
    add("--type", type=str.lower, choices=TYPES, help="convert the matrices on loading")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--tokens", type=int, default=256, help="the most to generate")
    add("--batch", type=int, default=8, help="the most prompts to answer at once")
    add("--threads", type=int, help="by default, one for each core")
    add("--temperature", type=float, default=0.6, help="0 is greedy")
    add("--top-k", type=int, default=50, help="0 keeps all")
    add("--top-p", type=float, default=0.9, help="1 keeps all")
    add("--seed", type=int, help="for a repeatable answer")
    options = parser.parse_intermixed_args(arguments)
    for name in "tokens", "batch":
        if (value := getattr(options, name)) < 1:
            parser.error(f"--{name} is {value}, expected 1 or more")
    return options


def answer(options: argparse.Namespace) -> None:
    settings = infiniop.SampleSettings(
        temperature=options.temperature, top_k=options.top_k, top_p=options.top_p, seed=options.seed
    )
    infiniop.sample([0.0], **settings)  # Refuses a bad setting before the model is loaded.
    checkpoint = load(options.model)
    text, longest, requests = checkpoint.text, checkpoint.sizes.context, []
    for prompt in (text.encode(prompt, chat=not options.raw) for prompt in options.prompts):
        if not 0 < len(prompt) <= longest:
            raise Refusal(f"a prompt has {len(prompt)} tokens, but the model takes 1 to {longest}")
        requests.append(Request(prompt, infiniop.Sampler(**settings), options.tokens, text.stops))
    context = min(max(len(request.prompt) for request in requests) + options.tokens - 1, longest)
    batch = min(options.batch, len(requests))
    server = Server(Llama(checkpoint, context, options.type, options.threads, batch))
    server.waiting += requests

    for number, request in enumerate(requests, 1):
        if len(requests) > 1:
            print(f"--- answer {number}")
        for piece in text.stream(server.stream(request)):
            print(piece, end="", flush=True)
        print(flush=True)
        if not (request.stopped or request.error):
            print("cut off by --tokens or by the model's context", file=sys.stderr)
    for error in filter(None, (request.error for request in requests)):
        raise error
    report("prefill", server.prefill)
    report("decode", server.decode)


def report(phase: str, work: Work) -> None:
    rate = work.tokens and work.tokens / work.seconds
    print(f"{phase}: {work.tokens} tokens, {rate:.1f} tokens/s", file=sys.stderr)


def main(arguments: list[str]) -> None:
    try:
        answer(parse_options(arguments))
    except (Refusal, infiniop.Error, MemoryError) as error:
        sys.exit(f"error: {' '.join(str(error).split()) or 'out of memory'}")
    except (BrokenPipeError, KeyboardInterrupt):
        os._exit(1)  # Python would try to flush the pipe again.


if __name__ == "__main__":
    main(sys.argv[1:])
