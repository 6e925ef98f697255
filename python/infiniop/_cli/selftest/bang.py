"""What the BANG backend assumes beyond Cambricon's manuals, and a probe of each assumption.

The probes go through the sampler and infinirt, so they try the very code that depends on them.
"""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from ... import Handle, RandomSampleDescriptor, TensorDescriptor, random_sample
from ..._core.dtypes import numpy_dtype
from ..._core.errors import check
from ..._core.native import CData, ffi, lib
from ..._core.runtime import current_device
from ..._core.types import NumPyArray
from .verdict import Verdict, none_of

_HISTORY = "The project has run its BANG code on a simulator only, never under cncc or on an MLU."
SIMULATED = f"{_HISTORY}\nThis is that simulator, so a pass says nothing about a card."
UNTRIED = f"{_HISTORY}\nPlease send us this report, whether it passes or not."


def _kernel_runs(handle: Handle) -> Verdict:
    token = random_sample([0, 2, 1], 0.8, handle=handle)
    return Verdict(token == 2, "" if token == 2 else f"token {token}, expected 2")


def _pow2_is_accurate(handle: Handle) -> Verdict:
    """A row has one best token, and equal ones that weigh about as much between them. The u at
    which the best stops being drawn is its share of the row, which gives the others' weight."""
    exponents = np.linspace(0.1, 12, 32)
    logits, counts = (-np.log(2) * exponents).astype(np.float32), np.round(2**exponents)
    ids = np.arange(1 + counts.max())
    rows = np.where(ids <= counts[:, None], logits[:, None], -np.inf).astype(np.float32)
    rows[:, 0] = 0
    share = np.zeros(len(rows))
    for step in 0.5 ** np.arange(1, 25):
        share += step * (random_sample(rows, share + step, handle=handle) == 0)
    weights = (1 / (share + 2**-25) - 1) / counts
    error = np.abs(weights / np.exp(logits.astype(np.float64)) - 1).max()
    # As much again as pow2 is allowed, for rounding the exponent, the sum and u.
    return Verdict(bool(error <= 4e-6), f"weights are off by up to {error:.1e}, of 4e-06 allowed")


def _pow2_of_zero_is_one(handle: Handle) -> Verdict:
    """Only then is each of these u exactly on the boundary between two equal tokens."""
    tokens = np.arange(1, 256)
    u = (tokens / 256).astype(np.float32)
    draws, expected = np.append(u, np.nextafter(u, np.float32(0))), np.append(tokens, tokens - 1)
    rows = np.ones((len(draws), 256), np.float32)
    wrong = np.count_nonzero(random_sample(rows, draws, handle=handle) != expected)
    return none_of(int(wrong), len(draws), "draws")


def _neighbours_differ(handle: Handle, bits: NumPyArray, dtype: str) -> Verdict:
    """Of each of these positive floats and the next one, the second must be the best."""
    kind = numpy_dtype(dtype)
    rows = np.stack([bits, bits + 1], axis=1).astype(f"u{kind.itemsize}").view(kind)
    wrong = np.count_nonzero(random_sample(rows, 0, handle=handle) != 1)
    return none_of(int(wrong), len(rows), "comparisons")


def _products_are_exact(handle: Handle) -> Verdict:
    bits = np.random.default_rng(0).integers(0x00800000, 0x7F7FFFFF, 256)
    return _neighbours_differ(handle, bits, "float32")


def _bytes_can_be_shared(handle: Handle) -> Verdict:
    """Clusters take rows in turn, so neighbouring results come from different ones."""
    rng, rows, wrong = np.random.default_rng(0), 256, 0
    dtypes = ["uint8", "int16", "int32", "int64"] * 4
    for dtype in dtypes:
        expected, result = rng.integers(16, size=rows), np.full(rows, 99, dtype)
        logits = np.eye(16, dtype=np.float32)[expected]
        tensors = TensorDescriptor(result.shape, dtype), TensorDescriptor(logits.shape, "float32")
        sampler = RandomSampleDescriptor(handle, *tensors)
        sampler.run(bytearray(sampler.workspace_size), result, logits, 0)
        wrong += int(np.count_nonzero(result != expected))
    return none_of(wrong, rows * len(dtypes), "results")


def _allocate(blocks: ExitStack, size: int) -> CData:
    block = ffi.new("void **")
    check(lib.infinirtMalloc(block, size))
    blocks.callback(lib.infinirtFree, block[0])
    return block[0]


def _pageable_memory_is_copied(handle: Handle) -> Verdict:
    sent = np.random.default_rng(0).integers(1, 256, 100_003, np.uint8)
    back, size = np.zeros_like(sent), len(sent)
    source, destination = ffi.from_buffer(sent), ffi.from_buffer(back)
    with current_device(handle.device, handle.device_id), ExitStack() as blocks:
        block = _allocate(blocks, size)
        try:
            check(lib.infinirtMemcpyAsync(block, source, size, lib.INFINIRT_MEMCPY_H2D, ffi.NULL))
            check(
                lib.infinirtMemcpyAsync(destination, block, size, lib.INFINIRT_MEMCPY_D2H, ffi.NULL)
            )
        finally:
            check(lib.infinirtStreamSynchronize(ffi.NULL))
    return none_of(int(np.count_nonzero(back != sent)), size, "bytes")


def _blocks_are_aligned(handle: Handle) -> Verdict:
    with current_device(handle.device, handle.device_id), ExitStack() as blocks:
        starts = [int(ffi.cast("uintptr_t", _allocate(blocks, 3**n))) for n in range(13)]
    return none_of(sum(start % 64 != 0 for start in starts), len(starts), "addresses")


def _exit_is_clean(handle: Handle) -> Verdict:
    code = "import infiniop; infiniop.random_sample([0, 2, 1], 0.8, device='bang')"
    try:
        child = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return Verdict(False, "the process hung")
    if child.returncode == 0:
        return Verdict(True)
    complaint = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
    return Verdict(False, "\n".join([f"exit status {child.returncode}", *complaint]))


# As docs/internals/bang.md lists them.
ASSUMPTIONS: dict[str, Callable[[Handle], Verdict]] = {
    "The kernel compiles, fits in NRAM and runs": _kernel_runs,
    "__bang_pow2 is within 2e-6": _pow2_is_accurate,
    "__bang_pow2 gives exactly 1 for 0": _pow2_of_zero_is_one,
    "__bang_mul keeps all 32 bits of an integer": _products_are_exact,
    "Widening keeps the subnormals of F16": lambda h: _neighbours_differ(
        h, np.arange(1024), "float16"
    ),
    "Widening keeps the subnormals of BF16": lambda h: _neighbours_differ(
        h, np.arange(128), "bfloat16"
    ),
    "Clusters may store to neighbouring bytes at once": _bytes_can_be_shared,
    "An asynchronous copy takes pageable memory": _pageable_memory_is_copied,
    "cnrtMalloc aligns blocks to 64 bytes": _blocks_are_aligned,
    "A process may exit with the library still loaded": _exit_is_clean,
}
