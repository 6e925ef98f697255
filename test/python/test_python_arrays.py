"""The kinds of array that the Python API takes."""

import array
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import infiniop
from cases.support.data import misaligned
from harness import FLOATS, run_python
from reference.sample import Draw, Ranks
from sampling.rows import make_row

DRAW = Draw(0.8, 0.95, 0, 2.0)
# Whole numbers, which every dtype holds, and so the tokens are the same in all.
LOGITS = np.stack([make_row("tied", 300, seed=seed) for seed in range(4)])


class Producer:
    """Offers DLPack and nothing else."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


class OldProducer(Producer):
    """From before DLPack had versions."""

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def padded(x):
    return np.concatenate([x, np.full_like(x, 99)], axis=-1)[..., : x.shape[-1]]


# Each makes an equal array of another kind. C can read the first group where it lies.
BORROWED = {str(dtype): lambda x, dtype=dtype: x.astype(dtype) for dtype in FLOATS} | {
    "read-only": read_only,
    "padded": padded,
    "padded bfloat16": lambda x: padded(x.astype(ml_dtypes.bfloat16)),
    "subclass": lambda x: x.view(np.recarray),
    "memoryview": memoryview,
    "dlpack": Producer,
    "padded dlpack": lambda x: Producer(padded(x)),
    "read-only dlpack": lambda x: Producer(read_only(x)),
    "old dlpack": OldProducer,
}
COPIED = {
    "list": lambda x: x.tolist(),
    "list of integers": lambda x: x.astype(int).tolist(),
    "tuple": tuple,
    "strided": lambda x: x.repeat(2, axis=-1)[..., ::2],
    "strided bfloat16": lambda x: x.astype(ml_dtypes.bfloat16).repeat(2, axis=-1)[..., ::2],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "column-major": np.asfortranarray,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": misaligned,
}


def check_kind(make):
    # The second round finds its descriptors in the cache.
    for _ in range(2):
        tokens = infiniop.random_sample(make(LOGITS), *DRAW)
        for row, token in zip(LOGITS, tokens, strict=True):
            assert token in Ranks(row).acceptable(DRAW.request())
        assert infiniop.random_sample(make(LOGITS[1]), *DRAW) == tokens[1]


def peak_bytes(logits):
    infiniop.random_sample(logits, *DRAW)
    tracemalloc.start()
    try:
        infiniop.random_sample(logits, *DRAW)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", BORROWED | COPIED)
def test_each_kind_gives_the_same_tokens(kind):
    check_kind((BORROWED | COPIED)[kind])


@pytest.mark.parametrize("kind", [*BORROWED, "strided"])
def test_only_what_c_cannot_read_is_copied(kind):
    logits = np.tile(LOGITS, 200)
    copied = peak_bytes((BORROWED | COPIED)[kind](logits)) > logits.size
    assert copied == (kind in COPIED)


def test_other_sequences_and_broadcasts():
    assert infiniop.random_sample(array.array("f", [0, 2, 1]), 0.8) == 2
    assert infiniop.random_sample(range(3), 0) == 2
    rows = np.broadcast_to(np.float32([0, 2, 1]), (3, 3))
    assert infiniop.random_sample(rows, [0.5, 0.8, 0.95]).tolist() == [1, 2, 0]
    assert infiniop.random_sample(np.broadcast_to(np.float32(1), 8), 0.5) == 4


def test_arrays_that_differ_only_in_layout_do_not_share_a_descriptor():
    storage = np.float32([[0, 1, 9], [5, 2, 0], [0, 7, 1]])
    views = [storage[:2, :2], storage[::2, :2], storage[:2, :2].T, storage[:2, :2].copy()]
    for view in views * 2:
        assert infiniop.random_sample(view, 0).tolist() == view.argmax(axis=1).tolist()


def test_import_loads_nothing_heavy():
    code = "import sys, infiniop; print(*sys.modules)"
    loaded = set(run_python(code).split())
    assert "infiniop" in loaded
    assert not loaded & {"torch", "ml_dtypes", "pycparser", "argparse"}


@pytest.mark.peers
class TestTorch:
    @pytest.mark.parametrize("name", [dtype.name for dtype in FLOATS])
    @pytest.mark.parametrize(
        "wrap", [lambda x: x, Producer, OldProducer], ids=["tensor", "dlpack", "old"]
    )
    def test_dtypes(self, torch, name, wrap):
        check_kind(lambda x: wrap(torch.tensor(x).to(getattr(torch, name))))

    def test_views_and_gradients(self, torch):
        check_kind(lambda x: torch.tensor(x, requires_grad=True))
        check_kind(lambda x: torch.nn.Parameter(torch.tensor(x)))
        check_kind(lambda x: torch.tensor(np.stack([-x, x], axis=-2))[..., -1, :])
        check_kind(lambda x: torch.tensor(x).repeat_interleave(2, -1)[..., ::2])
        check_kind(lambda x: torch._neg_view(torch.tensor(-x)))

    def test_no_copy(self, torch):
        logits = torch.tensor(np.tile(LOGITS, 200)).bfloat16()[::2]
        with torch.profiler.profile(profile_memory=True) as profile:
            assert peak_bytes(logits) < logits.numel()
        assert sum(max(event.cpu_memory_usage, 0) for event in profile.events()) == 0

    def test_tensors_as_parameters(self, torch):
        logits = torch.tensor([[0.0, 2, 1]] * 2)
        tokens = infiniop.random_sample(
            logits, torch.tensor([0.8, 0.95]), topk=torch.tensor([1, 0])
        )
        assert tokens.tolist() == [1, 0]
        assert infiniop.random_sample(logits[0], torch.tensor(0.95), topk=torch.tensor(2)) == 2

    def test_refusals(self, torch):
        for logits, kind in [
            (torch.zeros(3, device="meta"), ValueError),
            (torch.zeros(3).to_sparse(), TypeError),
            (torch.zeros(3, dtype=torch.int32), TypeError),
            (torch.zeros(3, dtype=torch.float8_e4m3fn), TypeError),
        ]:
            with pytest.raises(kind, match="logits") as caught:
                infiniop.random_sample(logits, 0.5)
            assert isinstance(caught.value, infiniop.Error)
