"""infiniop.distributed on real gloo processes, against the unsharded calls.

A function that takes `rank` and `size` runs in each rank.
"""

import datetime
import os
import sys

import ml_dtypes
import numpy as np
import pytest

import infiniop
from benchmarks.suites.sharded.cluster import Cluster
from benchmarks.suites.sharded.traffic import rounds
from drop_in import models
from harness import FLOATS, ROOT, raises, run, run_python
from sampling.method_settings import random_settings
from sampling.rows import SHAPES, make_row

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("distributed")]

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
V = 151_936
USUAL = {"top_k": 50, "top_p": 0.9, "temperature": 0.8}
OUTPUTS = [
    {"logprobs": "raw"}, {"logprobs": "processed"}, {"top_logprobs": 3}, {"probs": True},
    {"entropy": True, "rank": True}, {"kept": True}, {"scores": True}, {"status": True},
]  # fmt: skip


@pytest.fixture(scope="module", params=[2, 3, 4], ids="{} ranks".format)
def cluster(request, tmp_path_factory):
    with Cluster(request.param, tmp_path_factory.mktemp("ranks")) as started:
        yield started


def model_like(*shape, dtype=ml_dtypes.bfloat16):
    return (np.random.default_rng(shape).standard_normal(shape, np.float32) * 4).astype(dtype)


def own(logits, rank, size):
    return np.array_split(logits, size, axis=-1)[rank]


def outcome(function, *arguments, **settings):
    try:
        result = function(*arguments, **settings)
    except infiniop.Error as error:
        return {"error": (type(error), error.status, error.message, error.tokens)}
    return vars(result) if isinstance(result, infiniop.SampleResult) else {"logprobs": result}


def compared(name, logits, local, *tokens, **settings):
    """The sharded call's outcome, which must be the unsharded one's."""
    found = outcome(getattr(infiniop.distributed, name), local, *tokens, **settings)
    expected = outcome(getattr(infiniop, name), logits, *tokens, **settings)
    assert found.keys() == expected.keys(), (found, expected, settings)
    for key, value in expected.items():
        assert type(found[key]) is type(value)
        if "logprobs" in key:
            np.testing.assert_allclose(found[key], value, 2**-22, 1e-5, strict=True)
        else:
            np.testing.assert_equal(found[key], value, err_msg=str(settings))
    return found


def assert_alike(results):
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])


def _random_calls(rank, size):
    rng, found = np.random.default_rng(size), []
    for trial in range(120):
        if trial % 4 == 0:  # Slices of any length, which change now and then.
            length = int(rng.choice([1, 3, 2000, 9001, 9001]))
            edges = [0, *sorted(rng.choice([0, *rng.integers(length, size=5)], size - 1)), length]
        batch = [(), (1,), (5,), (2, 3), (0,), (130,)][rng.integers(6)]
        row = make_row(rng.choice(list(SHAPES)), length, FLOATS[rng.integers(4)], trial)
        logits = np.broadcast_to(row, (*batch, length))
        settings = random_settings(rng, row) | (USUAL if trial % 2 else {})
        if batch:
            settings["seed"] = rng.integers(2**40, size=batch)
        local = logits[..., edges[rank] : edges[rank + 1]]
        extra = OUTPUTS[rng.integers(len(OUTPUTS))] if rng.random() < 0.6 else {}
        found.append(compared("sample", logits, local, **settings, **extra))
        tokens = rng.choice([row.argmax(), 0, -1], batch + [(), (2,), (0,)][rng.integers(3)])
        kind = rng.choice(["raw", "processed"]).item()
        found.append(compared("score", logits, local, tokens, logprobs=kind, **settings))
    return found


def test_any_settings_outputs_and_slices(cluster):
    results = cluster.run(_random_calls)
    assert_alike(results)
    assert sum("error" in one for one in results[0]) < 24


def _traffic(rank, size, batch, settings):
    logits = model_like(batch, V)
    for step in range(2):
        with rounds() as seen:
            compared("sample", logits, own(logits, rank, size), step=step, **settings)
    return seen


@pytest.mark.parametrize(
    "batch, settings, kinds, share",
    [
        (32, USUAL, ["gather"], 1 / 30),
        (1, {"temperature": 0}, ["gather"], 1 / 500),
        (1, {"top_p": 0.9}, ["gather"], 1.001),
        (32, {"top_p": 0.5, "temperature": 0.3}, ["gather"], 1 / 30),
        (16, {"top_p": 0.95, "temperature": 9}, ["gather", "all-to-all", "gather"], 0.51),
        (16, {"typical_p": 0.9, "kept": True}, ["gather", "all-to-all", "gather"], 0.6),
        (4, {"top_k": [5, 5, 5, 5], "keep_ties": True}, ["gather"], 1 / 30),
        (16, {"top_k": [5] * 15 + [0], "typical_p": 0.9}, ["gather", "gather"], 1 / 15),
    ],
    ids=str,
)
def test_rounds_and_bytes(cluster, batch, settings, kinds, share):
    """`share` is of the bytes that an all-gather of the logits would bring."""
    cluster.run(_traffic, 4, {"probs": True, "seed": 0})  # after which no padding is kept
    for seen in cluster.run(_traffic, batch, settings | {"seed": list(range(batch))}):
        assert [kind for kind, _ in seen] == kinds
        assert sum(size for _, size in seen) <= share * batch * V * 2 * (1 - 1 / cluster.size)


def _fresh(rank, size, settings):
    logits = np.tile(np.log(np.float32([0.5, 0.3, 0.2]).repeat(1000)), (300, 1))
    local = own(logits, rank, size)
    return np.stack([infiniop.distributed.sample(local, **settings).tokens for _ in range(2)])


@pytest.mark.parametrize("settings", [{}, {"top_k": 8}], ids=str)
def test_fresh_draws_are_shared_by_the_ranks_but_not_by_rows_or_calls(cluster, settings):
    assert_alike(results := cluster.run(_fresh, settings))
    first, second = results[0]
    assert (first == second).mean() < 0.5 and len(set(first)) > 5
    if not settings:  # within 7 standard deviations
        np.testing.assert_allclose(np.bincount(results[0].ravel() // 1000), [300, 180, 120], 0, 86)


def _with_a_nan(rank, size, place):
    logits = model_like(16, V)  # enough rows for the all-to-all
    logits[5, place] = np.nan
    local, found = own(logits, rank, size), []
    for settings in USUAL, {"typical_p": 0.5}, {"probs": True}:
        for status in False, True:
            found.append(compared("sample", logits, local, seed=1, status=status, **settings))
    return [*found, compared("score", logits, local, [0] * 16)]


@pytest.mark.parametrize("place", [0, -1])
def test_a_nan_on_one_rank_fails_its_row_on_all(cluster, place):
    assert_alike(results := cluster.run(_with_a_nan, place))
    assert all("row 5 of logits holds a NaN" in one["error"][2] for one in results[0][::2])
    assert all(np.flatnonzero(one["status"]).tolist() == [5] for one in results[0][1::2])


class Unreadable:
    def __array__(self, *_, **__):
        raise KeyError("no")


def _last_differs(rank, size, changes):
    arguments = {"local_logits": own(model_like(2, 5000), rank, size), "seed": 1, "top_k": 5}
    arguments |= {"history": [1, 2]} if rank else {"history": np.int16([1, 2]), "top_p": 1}
    arguments["bias"] = {7: 1.0, 8: 2.0} if rank else {8: 2.0, 7: 1.0}
    infiniop.distributed.sample(**arguments)
    arguments |= changes if rank == size - 1 else {}
    function = infiniop.distributed.score if "tokens" in arguments else infiniop.distributed.sample
    return outcome(function, **arguments)


def test_a_fault_of_one_rank_is_the_same_error_on_all(cluster):
    last = f"rank {cluster.size - 1}"
    for changes, words in [
        ({"top_k": "5"}, f"sample: top_k is '5', expected an integer (on {last})"),
        ({"topk": 5}, f"is 'topk', expected a setting of `sample` (on {last})"),
        ({"local_logits": None}, "sample: logits is None"),
        ({"local_logits": np.zeros((2, 9), int)}, "sample: logits has dtype I64"),
        ({"local_logits": Unreadable()}, f"an argument raised KeyError('no') (on {last})"),
        ({"seed": 2}, f"sample: seed is 1 on rank 0 and 2 on {last}, expected the same"),
        ({"seed": None}, f"seed is 1 on rank 0 and not given on {last}"),
        ({"top_p": 7}, f"top_p is not given on rank 0 and 7 on {last}"),
        ({"bias": {7: 2.0, 8: 1.0}}, "bias is {7: 1.0, 8: 2.0} on rank 0 and {7: 2.0, 8: 1.0}"),
        ({"top_k": 500}, "top_k is 5 on rank 0 and 500"),
        ({"history": [1, 3]}, f"history[1] is 2 on rank 0 and 3 on {last}"),
        ({"history": [1, 2, 3]}, "the length of history is 2 on rank 0 and 3"),
        ({"logprobs": [False] * 2}, "whether logprobs are returned is False on rank 0 and True"),
        ({"probs": True}, "probs is False on rank 0 and True"),
        ({"local_logits": model_like(3, 9)}, "the batch of logits is (2,) on rank 0 and (3,)"),
        ({"local_logits": np.zeros((2, 9))}, "the dtype of logits is 'bfloat16' on rank 0"),
        ({"tokens": [0, 0]}, "the function is 'sample' on rank 0 and 'score'"),
    ]:
        results = cluster.run(_last_differs, changes)
        assert all(words in result["error"][2] for result in results), results
        if "tokens" not in changes:
            assert_alike(results)


def _bad_everywhere(rank, size):
    logits = model_like(2, 5000)
    local = own(logits, rank, size)
    return [
        compared("sample", logits, local, seed=1, top_k=5, top_p=[0.5, 2]),
        compared("sample", logits, local, seed=1, top_k=5, history=[5000], presence_penalty=1),
        compared("sample", logits, local, seed=1, top_k=5, mask=np.zeros(5000, bool)),
        compared("sample", logits[:, :0], local[:, :0]),
        compared("score", logits, local, [1, 5000]),
        compared("score", logits, local, np.uint64([1, 2**63])),
    ]


def test_a_bad_request_gets_the_unsharded_error(cluster):
    assert all("error" in one for one in cluster.run(_bad_everywhere)[0])


def _tensors(rank, size):
    import torch
    from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Replicate, Shard

    mesh = DeviceMesh("cpu", [*range(size)])
    for length in 9001, 2:  # The last slices are short, and then empty.
        whole = torch.from_numpy(model_like(2, 3, length, dtype=np.float32)).bfloat16()
        copies = DTensor.from_local(whole.requires_grad_(), mesh, [Replicate()])
        for logits in copies.redistribute(placements=[Shard(-1)]), copies:
            for function, arguments in (infiniop.sample, ()), (infiniop.score, ([[1] * 3] * 2,)):
                expected = outcome(function, whole, *arguments, seed=3, **USUAL)
                assert "error" not in expected
                np.testing.assert_equal(
                    outcome(function, logits, *arguments, seed=3, **USUAL), expected
                )
    for placement in Partial(), Shard(0):
        with raises(ValueError, "BAD_PARAM", "logits is a DTensor with the placements"):
            infiniop.sample(DTensor.from_local(whole, mesh, [placement]))
    backwards = DTensor.from_local(whole, DeviceMesh("cpu", [*range(size)][::-1]), [Replicate()])
    with raises(ValueError, "BAD_PARAM", "expected them to ascend"):
        infiniop.sample(backwards)

    whole = torch.from_numpy(model_like(2, 600, dtype=np.float32))
    summands = DTensor.from_local(whole, mesh, [Partial()])
    pending = summands.redistribute(placements=[Shard(1)], async_op=True)
    assert infiniop.sample(pending, temperature=0).tokens.tolist() == whole.argmax(1).tolist()

    whole = torch.from_numpy(model_like(9001, 2, dtype=np.float32))
    for local in whole.chunk(size)[rank].T, whole.chunk(size)[rank].T.numpy().astype(">f4"):
        for settings in USUAL, {"typical_p": 0.5}:
            assert "tokens" in compared("sample", whole.T, local, seed=1, **settings)


def test_dtensors_and_awkward_slices(cluster):
    cluster.run(_tensors)


def _in_and_out_of_inference_mode(rank, size):
    import torch
    import torch.distributed as dist

    logits, group = model_like(2, 5000), dist.new_group()
    for inferring in True, False:
        with torch.inference_mode(inferring):
            found = infiniop.distributed.sample(own(logits, rank, size), group, temperature=0)
        assert found.tokens.tolist() == logits.argmax(-1).tolist()


def test_inference_mode_leaves_no_trace(cluster):
    cluster.run(_in_and_out_of_inference_mode)


def _subgroup(rank, size):
    import torch.distributed as dist

    logits, group = model_like(3, 4000), dist.new_group(range(1, size))
    if rank == 0:
        with raises(TypeError, "BAD_PARAM", "expected a process group that has this rank"):
            infiniop.distributed.sample(logits, group)
    else:
        found = infiniop.distributed.sample(own(logits, rank - 1, size - 1), group, seed=4, **USUAL)
        np.testing.assert_equal(found.tokens, infiniop.sample(logits, seed=4, **USUAL).tokens)
    compared("sample", logits, own(logits, rank, size), seed=4, **USUAL)


def test_a_group_of_some_ranks(cluster):
    cluster.run(_subgroup)


def _one_dies(rank, size):
    import torch.distributed as dist

    group = dist.new_group(timeout=datetime.timedelta(seconds=20))
    local = own(model_like(2, 5000), rank, size)
    infiniop.distributed.sample(local, group, **USUAL)
    dist.barrier()
    if rank == 1:
        os._exit(1)
    return infiniop.distributed.sample(local, group, **USUAL)


def test_a_dead_rank_raises_on_the_others(tmp_path):
    with Cluster(3, tmp_path) as doomed:
        first, _, last = doomed.attempt(_one_dies)
    assert all(isinstance(one, RuntimeError) and "gloo" in str(one) for one in (first, last))


def test_without_a_process_group():
    said = run_python("""
        import infiniop
        try:
            infiniop.distributed.sample([0.0])
        except infiniop.Error as error:
            print(error)
    """)
    assert said.endswith("init_process_group has not been called")


def test_the_example_under_torchrun(tmp_path):
    models.causal().save_pretrained(tmp_path)
    tokenizer = models.tokenizer([f"w{i}" for i in range(models.VOCABULARY)])
    tokenizer.pad_token, tokenizer.eos_token = "w0", "w99"
    tokenizer.chat_template = "{% for word in messages[0].content.split() %}w7 {% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    launch = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    example = ROOT / "examples/sharded_generate.py", "--model", tmp_path, "--tokens=8", "--check"
    said = run(sys.executable, *launch, "--nproc-per-node=2", *example, env=LOOPBACK)
    assert f"rank 1 holds the tokens {models.VOCABULARY // 2} to {models.VOCABULARY - 1}" in said
    assert "all 16 tokens are the unsharded sampler's" in said
