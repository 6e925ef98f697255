"""Every array is read and written as its owner would, or refused with the reason."""

import ctypes
import warnings
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infiniop as op
from harness import raises
from python.test_python_arrays import OldProducer, Producer

DTYPES = "bool int8 uint8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


def random_slices(rng, shape, steps):
    return tuple(slice(int(rng.integers(2)) or None, None, int(rng.choice(steps))) for _ in shape)


def numpy_view(rng):
    """Some bytes, and an array in them with any offset, strides, byte order and flags."""
    name = rng.choice(DTYPES.split())
    dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    if name != "bfloat16" and rng.random() < 0.15:
        dtype = dtype.newbyteorder()
    # A field of a record, with a gap on each side that may or may not keep it aligned.
    before, after = rng.choice([0, 0, 0, 0, 1, dtype.itemsize // 2, dtype.itemsize], 2)
    shape = tuple(rng.choice([1, 2, 3, 3], rng.integers(4)))
    record = {"names": ["x"], "formats": [dtype], "offsets": [before]}
    record = np.dtype(record | {"itemsize": before + dtype.itemsize + after})
    memory = np.full(int(np.prod(shape)) * record.itemsize, 0xA5, np.uint8)
    view = memory.view(record).reshape(shape)["x"]
    values = rng.integers(-9, 9, shape)
    view[...] = values + 1j * rng.integers(9, size=shape) if dtype.kind == "c" else values
    moves = [
        lambda x: x[(*random_slices(rng, x.shape, [1, 2, -1, -2]), ...)],
        lambda x: x.transpose(rng.permutation(x.ndim)),
        lambda x: x[None],
        lambda x: np.broadcast_to(x, (2, *x.shape)),
        lambda x: np.lib.stride_tricks.as_strided(x, (2, *x.shape), (0, *x.strides)),
        lambda x: x.diagonal() if x.ndim > 1 else x,
        lambda x: x.imag if x.dtype.kind == "c" else x,
    ]
    for move in rng.choice(len(moves), rng.integers(3)):
        view = moves[move](view)
    return memory, view


def offset_in(memory, view):
    return view.ctypes.data - memory.ctypes.data if view.size else 0


def repeats_elements(shape, strides):
    return 0 not in shape and any(n > 1 and not s for n, s in zip(shape, strides, strict=True))


WRAPPERS = {
    "plain": lambda x: x,
    "subclass": lambda x: x.view(type("Subclass", (np.ndarray,), {})),
    "masked": np.ma.array,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_numpy_views_are_read_and_written_as_numpy_does(rng, wrap):
    handle, written = op.Handle(), 0
    for _ in range(500):
        memory, view = numpy_view(rng)
        clean = view.astype(view.dtype.newbyteorder("="), order="C")
        # The clean call leaves an entry of the fast path, which the view must not misuse.
        for x in clean, wrap(view), wrap(view):
            assert op.dup(x, handle=handle).tobytes() == clean.tobytes()

        new, expected = np.ones_like(clean), memory.copy()
        op.dup(new, out=clean, handle=handle)
        steps = [step for n, step in zip(view.shape, view.strides, strict=True) if n > 1]
        whole = not any(n % view.itemsize for n in (view.ctypes.data, *steps)) or not view.size
        usable = view.flags.writeable and view.dtype.isnative and whole
        if usable and not repeats_elements(view.shape, view.strides):
            twin = np.ndarray(
                view.shape, view.dtype, expected, offset_in(memory, view), view.strides
            )
            twin[...] = new
            op.dup(new, out=wrap(view), handle=handle)
            written += 1
        else:
            with pytest.raises(op.Error, match="dup: y"):
                op.dup(new, out=wrap(view), handle=handle)
        assert_array_equal(memory, expected)
    assert 100 < written < 400


def test_dlpack_lends_what_numpy_sees(rng):
    lent = 0
    for _ in range(400):
        _, view = numpy_view(rng)
        try:
            view.__dlpack__()
        except BufferError:
            continue
        lent += 1
        for producer in Producer, OldProducer:
            assert_array_equal(op.dup(producer(view)), view, strict=True)
    assert lent > 100


def test_a_field_whose_stride_is_no_multiple_of_its_size():
    records = np.zeros(4, [("z", "c8"), ("t", "f4")])
    records["z"], records["t"] = [1, 2, 3, 4], 9
    assert op.dup(records["z"]).tolist() == [1, 2, 3, 4]
    with raises(ValueError, "BAD_PARAM", "dup: y is misaligned"):
        op.dup(np.zeros(4, "c8"), out=records["z"])
    assert records.tolist() == [(1, 9), (2, 9), (3, 9), (4, 9)]


class Versioned:
    """A producer of DLPack 1.0 on its own, since NumPy 1.26 has only the older kind."""

    def __init__(self, array, flags=0, major=1, device=1):
        self.array, self.shape = array, np.int64(array.shape)
        words = [major, 0, 0, flags, array.ctypes.data, device, 1 | 2 << 32 | 32 << 40 | 1 << 48]
        self.managed = np.uint64([*words, self.shape.ctypes.data, 0, 0])

    def __dlpack__(self, max_version):
        types = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
        new = ctypes.PYFUNCTYPE(ctypes.py_object, *types)(("PyCapsule_New", ctypes.pythonapi))
        return new(self.managed.ctypes.data, b"dltensor_versioned", None)


def test_dlpack_is_written_only_if_its_producer_says_that_it_may_be():
    x, y = np.float32([1, 2]), np.zeros(2, np.float32)
    for out, reason in [
        (OldProducer(y), "y comes by a DLPack older than 1.0"),
        (Versioned(y, flags=1), "y is read-only"),
        (Versioned(y, flags=2), "y gives DLPack a copy of itself"),
        (Versioned(y, major=2), "DLPack version 2"),
        (Versioned(y, device=2), "on a device of DLPack's type 2"),
    ]:
        with raises(ValueError, "BAD_PARAM", reason):
            op.neg(x, out=out)
    assert y.tolist() == [0, 0]
    op.neg(x, out=Versioned(y))
    assert y.tolist() == [-1, -2]


def test_a_graph_refuses_a_producer_whose_memory_does_not_stay():
    class Copier(Producer):
        def __dlpack__(self, **options):
            return self.source.copy().__dlpack__(**options)

    x = Producer(np.ones(2))
    with op.capture() as graph:
        y = op.neg(x)
        with raises(ValueError, "BAD_PARAM", "x lends other memory each time"):
            op.neg(Copier(np.ones(2)))
    graph.run()
    assert y.tolist() == [-1, -1]
    x.source = np.zeros(2)
    with raises(ValueError, "BAD_PARAM", "the memory of neg: x has been moved"):
        graph.run()


@pytest.mark.parametrize("use", [lambda x: x, lambda x: x[1:]], ids=["array", "view"])
def test_numpy_cannot_resize_what_a_graph_holds(use):
    y = np.zeros(4)
    with op.capture() as graph:
        op.linspace(1, 1, len(use(y)), out=use(y))
    with pytest.raises(ValueError, match="cannot resize"):
        y.resize(1 << 20, refcheck=False)
    graph.run()
    graph.close()
    y.resize(8, refcheck=False)
    assert y[3] == 1


@pytest.mark.filterwarnings("error")
def test_masked_elements_are_never_read():
    row, hidden = np.float32([0, 2, 1]), np.ma.array([1, 1, 1], np.int32, mask=[0, 1, 0])
    op.random_sample(row, 0.5)
    for call in [
        lambda: op.dup([hidden, hidden]),
        lambda: op.dup([1.0, np.ma.masked]),
        lambda: op.sample([hidden]),
        lambda: op.sample(row, history=hidden),
        lambda: op.sample(np.zeros(96), mask=hidden),
        lambda: op.Sampler(prompt=hidden),
        lambda: op.random_sample(row, np.ma.array(0.5, mask=True)),
        lambda: op.random_sample(row, 0.5, topk=np.ma.array(1, mask=True)),
    ]:
        with raises(ValueError, "BAD_PARAM", "masked elements"):
            call()


@pytest.mark.parametrize(
    "numbers",
    [
        range(0),
        range(5),
        range(9, -9, -4),
        range(-(2**63) + 1, 2**63, 2**62),
        range(2**63, 2**63 + 2),
    ],
    ids=str,
)
def test_a_range_is_read_as_its_list(numbers):
    assert_array_equal(op.dup(numbers), np.array(list(numbers)), strict=True)


def test_python_objects_are_no_workspace():
    tensors = op.TensorDescriptor((), "int64"), op.TensorDescriptor([3], "float64")
    descriptor = op.RandomSampleDescriptor(op.Handle(), *tensors)
    objects = np.empty(descriptor.workspace_size, object)
    with raises(TypeError, "BAD_PARAM", "holds no Python objects"):
        descriptor.run(objects, np.zeros((), np.int64), np.zeros(3), 0.5)


@pytest.mark.parametrize("kind", [int, np.int64, np.array, Fraction, Decimal])
def test_a_number_that_a_double_rounds_is_refused_for_integers(kind):
    x, odd = np.zeros(1, np.int64), kind(2**53 + 1)
    assert op.pad(x, [1], value=kind(2**53))[1] == 2**53
    assert op.pad(x, [1], value=kind(2**62))[1] == 2**62
    assert op.pad(x.astype(float), [1], value=odd)[1] == 2.0**53
    with raises(ValueError, "BAD_PARAM", "which does not hold that"):
        op.pad(x, [1], value=odd)
    with raises(ValueError, "BAD_PARAM", "arange: start is"):
        op.arange(odd, 2**53 - 2, -1, "int64")
    with raises(ValueError, "BAD_PARAM", "arange: stop is"):
        op.arange(2**53 - 2, odd, 1, "int64")


def descriptor_run(logits, result):
    tensors = op.TensorDescriptor((), "int64"), op.TensorDescriptor(logits.shape, "float32")
    descriptor = op.RandomSampleDescriptor(op.Handle(), *tensors)
    descriptor.run(bytearray(descriptor.workspace_size), result, logits, 0.5)


def replayed(call):
    with op.capture() as graph:
        call()
    graph.run()


# Each way in for an array of three float32.
READERS = {
    "operator": op.neg,
    "general path": lambda x: op.topk(x, 1),
    "list": lambda x: op.neg([x, x]),
    "sample": lambda x: op.sample(x),
    "random_sample": lambda x: op.random_sample(x, 0.5),
    "settings": lambda x: op.sample(np.zeros((3, 2)), temperature=x),
    "columns": lambda x: op.random_sample(np.zeros((3, 2)), x),
    "history": lambda x: op.sample(np.zeros(9), history=x),
    "mask": lambda x: op.sample(np.zeros(96), mask=x),
    "Sampler": lambda x: op.Sampler(prompt=x),
    "shape": lambda x: op.repeat(np.zeros(1), x),
    "verify_draft": lambda x: op.verify_draft(np.ones((3, 2)), [0, 0], uniform=x),
    "graph": lambda x: replayed(lambda: op.neg(x)),
}
WRITERS = {
    "operator": lambda y: op.neg(np.ones(3, np.float32), out=y),
    "general path": lambda y: op.layer_norm(np.ones(3, np.float32), 1, out=y),
    "linspace": lambda y: op.linspace(0, 1, 3, out=y),
    "graph": lambda y: replayed(lambda: op.neg(np.ones(3, np.float32), out=y)),
}


@pytest.mark.peers
class TestTorch:
    def view(self, torch, rng):
        dtype = getattr(torch, rng.choice(DTYPES.split()))
        shape = rng.choice([1, 2, 3, 3], rng.integers(4)).tolist()
        values = rng.integers(1, 9, shape) + (1j if dtype.is_complex else 0)
        base = view = torch.tensor(values).to(dtype)
        moves = [
            lambda x: x[random_slices(rng, x.shape, [1, 2])],
            lambda x: x.permute(rng.permutation(x.ndim).tolist()),
            lambda x: x.expand(2, *x.shape),
            lambda x: x.diagonal() if x.ndim > 1 else x,
            lambda x: x.unfold(0, 1, 2) if x.ndim and len(x) else x,
            lambda x: x.conj(),
            lambda x: x.conj().imag if x.is_complex() else x,
            lambda x: torch._neg_view(x) if x.is_floating_point() else x,
        ]
        for move in rng.choice(len(moves), rng.integers(4)):
            view = moves[move](view)
        return base, view

    def test_views_are_read_and_written_as_torch_does(self, torch, rng):
        handle, written = op.Handle(), 0
        for _ in range(600):
            base, view = self.view(torch, rng)
            # It differs from the view only by its flags, and fills the fast path's cache first.
            twin = torch.zeros(99, dtype=view.dtype).as_strided(view.shape, view.stride())
            op.dup(twin, handle=handle)
            for _ in range(2):
                assert op.dup(view, handle=handle).tolist() == view.tolist()

            new, before = torch.zeros(view.shape, dtype=view.dtype), base.clone()
            repeats = repeats_elements(view.shape, view.stride())
            if not repeats:
                op.dup(new, out=twin, handle=handle)
            if repeats or view.is_neg() or view.is_conj():
                with pytest.raises(op.Error, match="dup: y"):
                    op.dup(new, out=view, handle=handle)
                assert base._version == 0
            else:
                op.dup(new, out=view, handle=handle)
                assert view.tolist() == new.tolist() and base._version == 1
                written += 1
            changed = int((base != before).sum())
            assert changed == (view.numel() * base._version)
        assert 200 < written < 550

    def test_tensors_that_need_a_copy_or_seem_to(self, torch):
        with torch.inference_mode():
            inference = torch.tensor([0.0, 2, 1])
        bytes_ = bytearray(b"\0" + np.float32([0, 2, 1]).tobytes())
        for x in [
            inference,
            inference.clone().as_subclass(type("Subclass", (torch.Tensor,), {})),
            torch.frombuffer(bytes_, dtype=torch.float32, offset=1),
            torch._efficientzerotensor(3),
            torch._efficientzerotensor(5)[2:],
            inference.clone()._lazy_clone(),
        ]:
            values = x.clone().tolist()
            for _ in range(2):
                assert op.dup(x).tolist() == values
                assert op.sample(x, temperature=0).tokens == np.argmax(values)
                assert op.random_sample(x, 0, topk=1) == np.argmax(values)

    def test_writing_spares_a_lazy_clone_and_takes_an_inference_tensor(self, torch):
        with torch.inference_mode():
            inference = torch.ones(3)
        y = torch.ones(3)
        clone = y._lazy_clone()
        for out in y, inference:
            op.neg(torch.ones(3), out=out)
        assert (y.tolist(), inference.tolist(), clone.tolist()) == ([-1] * 3, [-1] * 3, [1] * 3)

    def unreadable(self, torch):
        from torch._subclasses import FakeTensorMode

        freed, shrunk, offset = torch.ones(3), torch.ones(3), torch.ones(4)[1:]
        for tensor, size in (freed, 0), (shrunk, 11), (offset, 12):
            tensor.untyped_storage().resize_(size)
        ones = torch.ones(3)
        with warnings.catch_warnings(action="ignore"):
            return [
                (freed, "freed, shrunk or absent"),
                (shrunk, "freed, shrunk or absent"),
                (offset, "freed, shrunk or absent"),
                (ones.to("meta"), "on the device meta"),
                (ones.to_sparse(), "not a strided tensor"),
                (ones[None].to_sparse_csr(), "not a strided tensor"),
                (ones.to_mkldnn(), "not a strided tensor"),
                (torch.nested.nested_tensor([ones]), "not a strided tensor"),
                (torch.nested.nested_tensor([ones], layout=torch.jagged), "its own operators"),
                (torch.masked.masked_tensor(ones, ones > 0), "its own operators"),
                (FakeTensorMode().from_tensor(ones), "its own operators"),
                (torch.nn.UninitializedParameter(), "not a strided tensor"),
                (torch.quantize_per_tensor(ones, 1.0, 0, torch.qint8), "qint8|QUInt|QInt"),
            ]

    @pytest.mark.parametrize(
        "call", [*READERS.values(), *WRITERS.values()], ids=[*READERS, *WRITERS]
    )
    def test_what_has_no_plain_memory_is_refused_everywhere(self, torch, call):
        for _ in range(2):  # fills the caches, where the call takes floats
            try:
                call(torch.ones(3))
            except TypeError:
                break
        for tensor, reason in self.unreadable(torch):
            with pytest.raises(op.Error, match=reason):
                call(tensor)
        for transform in torch.func.vmap, torch.func.grad, torch.func.functionalize:
            with pytest.raises(op.Error, match="storage"):
                transform(call)(torch.ones(1, 3) if transform is torch.func.vmap else torch.ones(3))

    @pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
    @pytest.mark.parametrize("call", [op.neg, op.sample, lambda x: op.topk(x, 1)])
    def test_a_trace_is_refused(self, torch, call):
        """It would record the result's allocation, and not what fills it."""
        x = torch.ones(3)
        call(x)
        with raises(TypeError, "BAD_PARAM", "is being traced"):
            torch.jit.trace(call, x)

    @pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
    def test_autograd_learns_of_a_write(self, torch, write):
        for _ in range(3):  # the later ones take the fast path
            w, x = torch.ones(3, requires_grad=True), torch.full([3], 3.0)
            loss = (w * x).sum()
            write(x)
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()
        with raises(ValueError, "BAD_PARAM", "requires a gradient"):
            write(w)
        with raises(ValueError, "BAD_PARAM", "zero tensor"):
            write(torch._efficientzerotensor(3))

    def test_only_what_is_written_gets_a_new_version(self, torch):
        q, k_cache, v_cache = (torch.ones(1, 1, 4) for _ in range(3))
        op.attention(q, q, q, k_cache, v_cache, 0)
        token, y = torch.tensor(0), torch.ones(1, 1, 4)
        descriptor_run(torch.ones(3), token)
        assert [x._version for x in (q, k_cache, v_cache, token)] == [0, 1, 1, 1]
        with raises(ValueError, "BAD_PARAM", "pos is 5"):
            op.attention(q, q, q, k_cache, v_cache, 5, out=y)
        with op.capture() as graph:
            op.neg(q, out=y)
        assert y._version == 0
        with op.capture() as outer:
            graph.run()
        outer.run()
        assert (q._version, y._version) == (0, 1)

    @pytest.mark.parametrize("lend", [lambda y: y, Producer], ids=["tensor", "dlpack"])
    @pytest.mark.parametrize(
        "move",
        [
            lambda y: y.share_memory_(),
            lambda y: y.resize_(1 << 20),
            lambda y: y.untyped_storage().resize_(0),
        ],
        ids=["shared", "resized", "freed"],
    )
    def test_a_graph_refuses_storage_that_has_moved(self, torch, lend, move):
        y = torch.zeros(1 << 16)
        with op.capture() as graph:
            op.neg(torch.ones(1 << 16), out=lend(y))
        with op.capture() as outer:
            graph.run()
        graph.run()
        move(y)
        for each in graph, outer:
            with pytest.raises(op.Error, match="neg: y"):
                each.run()
