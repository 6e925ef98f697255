"""infiniop.torch: its operators pass torch's own checks, and compile whole."""

import importlib

import numpy as np
import pytest

import infiniop

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("torch_operators")]

SETTINGS = [
    {},
    {"top_p": 0.9, "temperature": 0.7, "top_k": 20, "keep_ties": True, "logprobs": True},
    {"top_logprobs": 3, "probs": True, "kept": True, "entropy": True, "rank": True, "status": True},
    {"bias": {3: 2.0, 4: -np.inf}, "bad_words": [5, [1, 6]], "history": [2, 1], "scores": True},
    {"order": ["min_p", "temperature"], "min_p": 0.1, "mirostat": 2, "allowed_tokens": [1, 2, 3]},
]


@pytest.fixture(scope="module")
def ops():
    return importlib.import_module("infiniop.torch")


@pytest.fixture
def logits(torch, rng):
    torch.compiler.reset()
    return torch.from_numpy(rng.normal(0, 2, (3, 70)).astype(np.float32))


def calls(torch, module, logits):
    """The same calls for `infiniop` and for `infiniop.torch`."""
    seed, step, tokens = torch.tensor([1, 2, 3]), torch.tensor(4), torch.tensor([[1, 2]] * 3)
    probs = logits.softmax(-1)
    return [
        module.sample(logits, seed=seed, step=step, top_p=seed / 4).tokens,
        module.score(logits, tokens, temperature=0.5),
        module.random_sample(logits, seed / 4, 0.9, 10),
        *module.verify_draft(probs, tokens[0], probs.flip(0)[:2], seed=seed[0], step=step),
        *module.beam_step(logits, seed.float()),
    ]


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: min(settings, default="none"))
@pytest.mark.parametrize("rows", [0, slice(None)], ids=["row", "batch"])
def test_a_compiled_sample_is_the_plain_one(torch, ops, logits, settings, rows):
    def step(logits, seed, step):
        return ops.sample(logits, seed, step, **settings)

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    found = vars(compiled(logits[rows], torch.tensor(7), torch.tensor(2)))
    expected = vars(infiniop.sample(logits[rows], seed=7, step=2, **settings))
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(found[name], value, name)


def test_every_operator_compiles_with_the_default_backend(torch, ops, logits):
    compiled = torch.compile(lambda x: calls(torch, ops, x), fullgraph=True)
    for found, expected in zip(compiled(logits), calls(torch, infiniop, logits), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_one_graph_serves_every_seed_step_and_shape(torch, ops, logits):
    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def step(logits, seed, step):
        return ops.sample(logits, seed, step, top_p=0.9).tokens

    step(logits.clone(), torch.tensor(0), torch.tensor(0))
    with torch.compiler.set_stance("fail_on_recompile"):
        for n in range(1, 4):
            rows = logits.repeat(n, n)
            expected = infiniop.sample(rows, seed=n, step=2 * n, top_p=0.9).tokens
            assert step(rows, torch.tensor(n), torch.tensor(2 * n)).tolist() == expected.tolist()


def test_opcheck(torch, ops, logits):
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "infiniop":
                seen.append((operator, args, kwargs))
            return operator(*args, **(kwargs or {}))

    with Recorder():
        calls(torch, ops, logits)
        for settings in SETTINGS:
            ops.sample(logits.bfloat16(), 1, 2, **settings)
    assert {operator.name() for operator, *_ in seen} == {f"infiniop::{n}" for n in ops.__all__}
    for call in seen:
        assert set(torch.library.opcheck(*call).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"top_p": -1}, "top_p is -1"), ({"topp": 1}, "'topp'"), ({"top_k": 1.5}, "top_k")],
)
def test_refusals_keep_their_messages(ops, logits, settings, message):
    with pytest.raises(infiniop.Error, match=message):
        ops.sample(logits, 1, 2, **settings)


def test_arguments_that_are_not_tensors_keep_their_values(torch, ops, logits):
    assert ops.beam_step(torch.zeros(2, 2), [-0.9, -0.1], 1).beams.tolist() == [1]
    for seed, settings in [
        (2**63 + 5, {}),
        ([1, 2**64 - 1, 3], {"bias": {"3": 2.0}}),
        (1, {"temperature": False}),
    ]:
        expected = infiniop.sample(logits, seed=seed, step=2, **settings).tokens
        assert ops.sample(logits.numpy(), seed, 2, **settings).tokens.tolist() == expected.tolist()
    for seed in 1.5, None:
        with pytest.raises(infiniop.Error, match="sample: seed is"):
            ops.sample(logits, seed, 0)
