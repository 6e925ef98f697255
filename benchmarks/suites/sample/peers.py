"""llama.cpp's chain for a request."""

import numpy as np

from ..sampler.cases import Rows
from ..sampler.peers import LlamaChain
from .cases import Request


def llama_chain(row: Rows, request: Request) -> LlamaChain:
    chain, setting = LlamaChain(len(row)), request.setting
    if request.edits:
        edits = request.edits.arguments(row)
        history, bias = edits["history"], edits["bias"]
        chain.call("set_mask", edits["mask"])
        biases = np.fromiter(bias, np.int32), np.fromiter(bias.values(), np.float32)
        chain.call("add_bias", *biases, len(bias))
        if setting.topk > 0:
            # Its penalties look up every candidate, so its header advises a top-k before them.
            # They only lower logits here, so one this wide does not change the result.
            chain.call("add_top_k", setting.topk + len(set(history)))
        penalties = (edits[f"{kind}_penalty"] for kind in ("repetition", "frequency", "presence"))
        chain.call("add_penalties", history, len(history), *penalties)
    chain.call("add_draw", setting.topk, setting.topp, request.min_p, setting.temperature)
    return chain


def llama_probs(row: Rows, request: Request) -> Rows:
    probs = np.zeros_like(row)
    llama_chain(row, request).call("write_probs", row, probs)
    return probs
