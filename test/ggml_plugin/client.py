"""A program of one's own on ggml's public API, which checks its graphs against float64 NumPy.

usage: client.py LIBGGML PLUGIN SCENARIO

It runs in a process of its own, since a plug-in cannot be unloaded. ggml is opened before NumPy,
which would bring an older libstdc++ than ggml may need, and with RTLD_LOCAL, as Python hosts do.
"""

import ctypes
import os
import sys
import threading
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

library = ctypes.CDLL(sys.argv[1])

import gguf  # noqa: E402
import numpy as np  # noqa: E402

Type = gguf.GGMLQuantizationType
random = np.random.default_rng(0)


class Settings(ctypes.Structure):
    _fields_ = ("bytes", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)


def call(name, *arguments, returns=c_void_p):
    """An int is passed in 64 bits, which serves for every kind of integer, and for pointers."""
    function = library[name if name.startswith("gguf_") else f"ggml_{name}"]
    function.restype = returns
    kinds = {int: c_int64, float: c_float}
    return function(*(kinds[type(a)](a) if type(a) in kinds else a for a in arguments))


def load_plugin():
    return call("backend_load", sys.argv[2].encode())


def cpu():
    if not call("backend_reg_count"):
        call("backend_load_all")
    return call("backend_dev_by_type", 0)


def cpu_function(name, *signature):
    registry = call("backend_dev_backend_reg", cpu())
    address = call("backend_reg_get_proc_address", registry, f"ggml_backend_{name}".encode())
    return ctypes.CFUNCTYPE(*signature)(address)


def first_extension():
    return cpu_function("dev_get_extra_bufts", ctypes.POINTER(c_void_p), c_void_p)(cpu())[0]


def new_context():
    return call("init", Settings(1 << 20, None, True))


def new_tensor(context, type, shape):
    lengths = (c_int64 * len(shape))(*reversed(shape))
    return call("new_tensor", context, int(type), len(shape), lengths)


def write(tensor, array, offset=0):
    call("backend_tensor_set", tensor, array.ctypes.data, offset, array.nbytes)


def read(tensor, dtype):
    raw = np.empty(call("nbytes", tensor), np.uint8)
    call("backend_tensor_get", tensor, raw.ctypes.data, 0, raw.nbytes)
    return raw.view(dtype)


class Weight:
    """Random weights that ggml has quantized, in the plug-in's buffer."""

    def __init__(self, type, *shape):
        values = random.standard_normal(shape, np.float32)
        row_bytes = call("row_size", int(type), shape[-1])
        self.type, self.blocks = type, np.empty((*shape[:-1], row_bytes), np.uint8)
        pointers = values.ctypes.data, self.blocks.ctypes.data
        call("quantize_chunk", int(type), *pointers, 0, values.size // shape[-1], shape[-1], None)

        context, buffer_type = new_context(), first_extension()
        assert call("backend_buft_name", buffer_type, returns=c_char_p) == b"infiniop"
        self.tensor = new_tensor(context, type, shape)
        self.buffer = call("backend_alloc_ctx_tensors_from_buft", context, buffer_type)
        write(self.tensor, self.blocks)

    @property
    def values(self):
        return gguf.dequantize(self.blocks, self.type).astype(np.float64)


class Graph:
    def __init__(self, threads=3):
        self.context, self.inputs = new_context(), []
        self.backend = call("backend_dev_init", cpu(), None)
        cpu_function("set_n_threads", None, c_void_p, c_int)(self.backend, threads)

    def __call__(self, op, *arguments):
        """Adds a node. An array becomes an input."""
        return call(op, self.context, *map(self.input, arguments))

    def input(self, array):
        if not isinstance(array, np.ndarray):
            return array
        type = {"float32": Type.F32, "float16": Type.F16, "int32": Type.I32}[array.dtype.name]
        self.inputs.append((new_tensor(self.context, type, array.shape), array))
        return self.inputs[-1][0]

    def finish(self, node):
        graph = call("new_graph", self.context)
        call("build_forward_expand", graph, node)
        call("backend_alloc_ctx_tensors", self.context, self.backend)
        for tensor, array in self.inputs:
            write(tensor, array)
        return graph

    def check(self, node, expected, error=0.01, repeats=1):
        """Activations in 127 steps err by some 0.006 of a product, in the Euclidean norm."""
        graph = self.finish(node)
        for _ in range(repeats):
            write(node, np.full(expected.shape, np.nan, np.float32))
            assert call("backend_graph_compute", self.backend, graph, returns=c_int) == 0
            gap = read(node, np.float32).reshape(expected.shape) - expected
            assert np.linalg.norm(gap) <= error * np.linalg.norm(expected)


def normal(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def multiply(weight, rows=5, threads=3, repeats=1):
    graph, x = Graph(threads), normal(rows, weight.values.shape[-1])
    # Beside IQ4 the plug-in asks for Q8_FAST, whose steps are 1.8 times as large for a normal x.
    error = 0.018 if weight.type.name.startswith("IQ4") else 0.01
    graph.check(graph("mul_mat", weight.tensor, x), x @ weight.values.T, error, repeats)


def products():
    for name in sys.argv[4:]:
        weight = Weight(Type[name], 272, 512)
        for rows, threads in (1, 1), (1, 3), (7, 2), (70, 3):
            multiply(weight, rows, threads)
        assert read(weight.tensor, np.uint8).tobytes() == weight.blocks.tobytes()


def experts():
    weight = Weight(Type.Q4_K, 6, 48, 256)
    for tokens, shared in (1, True), (40, True), (40, False):
        graph, x = Graph(), normal(tokens, 1 if shared else 2, 256)
        ids = np.int32([random.permutation(6)[:2] for _ in range(tokens)])
        expected = (weight.values[ids] @ x[..., None])[..., 0]
        graph.check(graph("mul_mat_id", weight.tensor, x, ids), expected)


def attention():
    for tokens, cap in (1, 0.0), (20, 3.0):
        q, k, v = normal(6, tokens, 64), *normal(2, 2, 256, 64, dtype=np.float16)
        seen = np.arange(256) <= 100 + np.arange(tokens)[:, None]
        mask, sinks = np.where(seen, 0, -np.inf).astype(np.float16), normal(6)
        graph = Graph()
        node = graph("flash_attn_ext", q, k, v, mask, 0.2, 0.0, cap)
        call("flash_attn_ext_add_sinks", node, graph.input(sinks))

        scores = 0.2 * np.float64(q) @ k.repeat(3, 0).swapaxes(1, 2)
        shares = np.exp((cap * np.tanh(scores / cap) if cap else scores) + mask)
        totals = shares.sum(-1, keepdims=True) + np.exp(sinks)[:, None, None]
        graph.check(node, (shares / totals @ v.repeat(3, 0)).swapaxes(0, 1), error=1e-5)


def attention_by_rows():
    """Two sequences take turns in one cache, and the second has padding."""
    q, k, v = normal(2, 6, 3, 64), *normal(2, 2, 256, 64, dtype=np.float16)
    rows = np.int32([np.arange(0, 256, 2), np.r_[1:200:2, [-1] * 28]])
    mask = np.where(rows < 0, -np.inf, 0).astype(np.float16)[:, None, None].repeat(3, 2)
    graph = Graph()
    node = graph("flash_attn_ext_rows", q, k, v, mask, rows, 0.2, 0.0, 0.0)

    keys, values = (cache.repeat(3, 0)[:, rows].swapaxes(0, 1) for cache in (k, v))
    shares = np.exp(0.2 * np.float64(q) @ keys.swapaxes(2, 3) + mask)
    graph.check(node, (shares / shares.sum(-1, keepdims=True) @ values).swapaxes(1, 2), error=1e-5)


def looked_up():
    weight, ids = Weight(Type.Q4_0, 64, 256), np.int32([5, 63, 17])
    multiply(weight)
    graph = Graph()
    graph.check(graph("get_rows", weight.tensor, ids), weight.values[ids], error=0)
    multiply(weight)


def viewed():
    weight, x = Weight(Type.Q4_0, 64, 256), normal(5, 256)
    multiply(weight)
    graph, row_bytes = Graph(), weight.blocks.shape[1]
    view = graph("view_2d", weight.tensor, 256, 32, row_bytes, 3 * row_bytes)
    graph.check(graph("mul_mat", view, x), x @ weight.values[3:35].T)


def written_after_planning():
    weight, ids = Weight(Type.Q4_0, 64, 256), np.int32([5, 63, 17])
    multiply(weight)
    graph = Graph()
    node = graph("get_rows", weight.tensor, ids)
    plan = call("backend_graph_plan_create", graph.backend, graph.finish(node))
    weight.blocks = weight.blocks[::-1].copy()
    write(weight.tensor, weight.blocks)
    assert call("backend_graph_plan_compute", graph.backend, plan, returns=c_int) == 0
    assert read(node, np.float32).tolist() == weight.values[ids].ravel().tolist()
    multiply(weight)


def cleared():
    weight = Weight(Type.Q4_0, 64, 256)
    multiply(weight)
    weight.blocks[:] = 0x1B
    call("backend_buffer_clear", weight.buffer, 0x1B)
    multiply(weight)


def read_in_part():
    weight = Weight(Type.Q4_0, 64, 256)
    row_bytes = weight.blocks.shape[1]
    view = call("view_2d", new_context(), weight.tensor, 256, 40, row_bytes, 3 * row_bytes)
    part = np.zeros(5000, np.uint8)
    call("backend_tensor_get", view, part.ctypes.data, 7, part.size)
    assert part.tobytes() == weight.blocks[3:].tobytes()[7:5007]
    multiply(weight)


def saved():
    """ggml reads the weight through a copy of its tensor."""
    weight, file = Weight(Type.Q4_0, 64, 256), call("gguf_init_empty")
    call("gguf_add_tensor", file, call("set_name", weight.tensor, b"w"))
    assert call("gguf_write_to_file", file, sys.argv[4].encode(), 0, returns=c_bool)
    assert gguf.GGUFReader(sys.argv[4]).tensors[0].data.tobytes() == weight.blocks.tobytes()
    multiply(weight)


def written_in_part():
    weight = Weight(Type.Q4_0, 64, 256)
    multiply(weight)
    weight.blocks[5:30] = weight.blocks[35:60]
    write(weight.tensor, weight.blocks[5:30], 5 * weight.blocks.shape[1])
    multiply(weight)


def shared_by_threads():
    """The lookup unpacks the weight under the others."""
    weight, failures = Weight(Type.Q8_0, 512, 512), []
    threading.excepthook = failures.append
    threads = [threading.Thread(target=multiply, args=(weight, 3, 2, 200)) for _ in range(3)]
    for thread in threads:
        thread.start()
    graph = Graph()
    graph.check(graph("get_rows", weight.tensor, np.int32([9])), weight.values[9:10], error=0)
    for thread in threads:
        thread.join()
    assert failures == []


def aborted():
    weight, graph = Weight(Type.Q4_0, 256, 256), Graph()
    twice = graph("mul_mat", weight.tensor, graph("mul_mat", weight.tensor, normal(5, 256)))
    stop = ctypes.CFUNCTYPE(c_bool, c_void_p)(lambda _: True)
    cpu_function("set_abort_callback", None, *3 * [c_void_p])(graph.backend, stop, None)
    assert call("backend_graph_compute", graph.backend, graph.finish(twice), returns=c_int) == 1
    multiply(weight)


def unloaded():
    weight = Weight(Type.Q4_0, 64, 256)
    call("backend_unload", load_plugin())
    multiply(weight)
    call("backend_buffer_free", weight.buffer)


def exiting():
    """C's exit handlers run after the main thread's own objects have been destroyed."""

    @ctypes.CFUNCTYPE(None, c_void_p)
    def handler(_):
        multiply(Weight(Type.Q4_0, 64, 256))
        os._exit(0)

    multiply(Weight(Type.Q4_0, 64, 256))
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](handler, None, None)
    libc.exit(1)


def too_late():
    first = first_extension()
    assert not load_plugin()
    assert first_extension() == first
    graph, w, x = Graph(), normal(32, 64), normal(5, 64)
    graph.check(graph("mul_mat", w, x), np.float64(x) @ w.T, error=1e-5)


if __name__ == "__main__":
    if sys.argv[3] != "too_late":
        cpu()
        assert load_plugin() == load_plugin() is not None
    globals()[sys.argv[3]]()
