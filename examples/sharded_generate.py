"""Generates text with a model whose output matrix is split across the ranks by vocabulary.

    torchrun --standalone --nproc-per-node 2 examples/sharded_generate.py

To stay short, it lets every rank run all the other layers, and keeps no cache. Needs torch and
transformers (the `peers` extra), and downloads the model.
"""

import argparse
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import infiniop
import infiniop.distributed

QUESTIONS = "Why is the sky blue?", "Describe a lighthouse at night."
SAMPLING: dict[str, Any] = {"temperature": 0.8, "top_k": 50, "top_p": 0.9, "seed": [1, 2]}


def unsharded_tokens(local_logits: Any, settings: dict[str, Any]) -> Any:
    """The usual way: every logit goes to every rank."""
    slices = [None] * dist.get_world_size()
    dist.all_gather_object(slices, local_logits)
    return infiniop.sample(torch.cat(slices, dim=-1), **settings).tokens


def generate(options: argparse.Namespace) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    slices = model.lm_head.weight.tensor_split(size)
    start, weight = sum(map(len, slices[:rank])), slices[rank]
    print(f"rank {rank} holds the tokens {start} to {start + len(weight) - 1}", flush=True)

    chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    ids, mask, prompt_length = inputs.input_ids, inputs.attention_mask, inputs.input_ids.shape[1]
    for step in range(options.tokens):
        positions = (mask.cumsum(-1) - 1).clamp(min=0)
        hidden = model.base_model(ids, attention_mask=mask, position_ids=positions)[0]
        local_logits = hidden[:, -1] @ weight.T

        history = ids[:, prompt_length:]
        settings = {**SAMPLING, "step": step, "repetition_penalty": 1.1, "history": history}
        tokens = infiniop.distributed.sample(local_logits, **settings).tokens  # alike on all ranks

        if options.check and (tokens != unsharded_tokens(local_logits, settings)).any():
            raise SystemExit(f"step {step} differs from the unsharded sampler's")
        ids = torch.column_stack([ids, torch.from_numpy(tokens)])
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)

    if rank == 0:
        replies = ids[:, prompt_length:]
        for question, reply in zip(QUESTIONS, tokenizer.batch_decode(replies), strict=True):
            print(f"{question}\n  {reply.partition(tokenizer.eos_token)[0]!r}")
        if options.check:
            print(f"all {replies.numel()} tokens are the unsharded sampler's")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Samples from logits that are sharded across ranks."
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=32, help="for each reply")
    parser.add_argument("--check", action="store_true", help="also sample from whole rows")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    try:
        with torch.inference_mode():
            generate(options)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
