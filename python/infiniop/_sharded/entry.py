"""From a call's arguments to a job on a group, and from its outputs to a result."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch.distributed as dist

from .._core.arrays import is_dtensor
from .._core.errors import Status, refusal, wrong_type
from .._core.limits import reports_memory
from .._core.runtime import Handle
from .._core.types import NDArray
from .._sampling.outputs import result_of
from .._sampling.results import SampleResult
from .jobs import Job, Outputs, SampleJob, ScoreJob
from .protocol import perform
from .ranks import Ranks


@reports_memory("sample")
def sample(
    logits: object, group: Any, settings: dict[str, object], handle: Handle | None
) -> SampleResult:
    return result_of(_run("sample", logits, group, lambda own: SampleJob(own, settings, handle)))


@reports_memory("score")
def score(
    logits: object,
    tokens: object,
    group: Any,
    settings: Mapping[str, object],
    handle: Handle | None,
) -> float | NDArray[np.float32]:
    outputs = _run("score", logits, group, lambda own: ScoreJob(own, tokens, settings, handle))
    return outputs["logprobs"] if outputs["logprobs"].ndim else float(outputs["logprobs"])


def _run(name: str, logits: object, group: Any, make_job: Callable[[object], Job]) -> Outputs:
    if is_dtensor(logits):
        logits, group = _slice_and_group(name, logits, group)
    if group is None and (group := dist.group.WORLD) is None:
        problem = "group is None, but torch.distributed.init_process_group has not been called"
        raise refusal(Status.BAD_PARAM, f"{name}: {problem}")
    if not isinstance(group, dist.ProcessGroup):  # `new_group` gives outsiders an integer
        raise wrong_type(f"{name}: group", group, "a process group that has this rank")
    return perform(Ranks(name, group), lambda: make_job(logits))


def _slice_and_group(name: str, logits: Any, group: Any) -> tuple[object, Any]:
    """A DTensor's placements are alike on all its ranks, so each can refuse them by itself."""
    from torch.distributed.tensor import Replicate, Shard

    by_vocabulary = (Shard(logits.ndim - 1),)
    if logits.ndim and logits.placements == (Replicate(),):
        logits = logits.redistribute(placements=by_vocabulary)  # which sends nothing
    if logits.placements != by_vocabulary:
        problem = f"logits is a DTensor with the placements {logits.placements}"
        rule = f"expected {by_vocabulary}; or pass its to_local() and a group"
        raise refusal(Status.BAD_PARAM, f"{name}: {problem}, {rule}")
    if group not in (None, own := logits.device_mesh.get_group()):
        raise wrong_type(f"{name}: group", group, "None or the DTensor's own")
    return logits.to_local(), own
