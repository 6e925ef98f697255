"""From a call's arguments to a job on a group, and from its outputs to a result."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch.distributed as dist

from .._core.arrays import is_dtensor
from .._core.errors import Error, Status, refusal, wrong_type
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


def _run(name: str, logits: Any, group: Any, make_job: Callable[[object], Job]) -> Outputs:
    if is_dtensor(logits):
        ranks = Ranks(name, _group_of(name, logits.device_mesh, group))
        return perform(ranks, lambda: make_job(_slice_of(ranks, logits)))
    if group is None and (group := dist.group.WORLD) is None:
        problem = "group is None, but torch.distributed.init_process_group has not been called"
        raise refusal(Status.BAD_PARAM, f"{name}: {problem}")
    if not isinstance(group, dist.ProcessGroup):  # `new_group` gives outsiders an integer
        raise wrong_type(f"{name}: group", group, "a process group that has this rank")
    return perform(Ranks(name, group), lambda: make_job(logits))


def _group_of(name: str, mesh: Any, given: Any) -> Any:
    if mesh.ndim != 1 or mesh.get_coordinate() is None:
        raise _bad_dtensor(name, f"on {mesh}", "a mesh of one dimension that has this rank")
    if given not in (None, group := mesh.get_group()):
        raise wrong_type(f"{name}: group", given, "None or the DTensor's own")
    return group


def _slice_of(ranks: Ranks, logits: Any) -> object:
    from torch.distributed.tensor import Replicate, Shard

    mesh, by_vocabulary = logits.device_mesh, (Shard(logits.ndim - 1),)
    if mesh.get_coordinate()[0] != ranks.rank:
        raise _bad_dtensor(ranks.name, f"on the ranks {mesh.mesh.tolist()}", "them to ascend")
    if logits.ndim and logits.placements == (Replicate(),):
        logits = logits.redistribute(placements=by_vocabulary)  # which sends nothing
    if logits.placements != by_vocabulary:
        found = f"with the placements {logits.placements}"
        raise _bad_dtensor(ranks.name, found, f"{by_vocabulary}: redistribute it")
    return logits.to_local()


def _bad_dtensor(name: str, found: str, expected: str) -> Error:
    return refusal(Status.BAD_PARAM, f"{name}: logits is a DTensor {found}, expected {expected}")
