"""Times the sampler on logits that are already on the device."""

import numpy as np

from ... import Handle, RandomSampleDescriptor, TensorDescriptor
from ..._core.errors import check
from ..._core.native import CData, ffi
from ..._core.staging import run_staged
from ..sample import best_time
from .rows import make_row
from .verdict import Verdict

_VOCABULARY, _BATCH = 151_936, 32
METHOD = f"the quickest call, launch and wait included, on float32 rows of {_VOCABULARY:,}"
# u, p, k and T.
SETTINGS = {
    "greedy": (0.7, 1, 1, 1),
    "k=50, p=0.9, T=0.8": (0.7, 0.9, 50, 0.8),
    "p=0.95": (0.7, 0.95, 0, 1),
    "no filter": (0.7, 1, 0, 1),
}


def measure(handle: Handle, settings: tuple[float, ...]) -> Verdict:
    one, batch = (_seconds(handle, rows, settings) * 1e6 for rows in (1, _BATCH))
    return Verdict(True, f"{one:,.1f} microseconds for 1 row, {batch:,.1f} for {_BATCH}")


def _seconds(handle: Handle, rows: int, settings: tuple[float, ...]) -> float:
    logits = np.stack([make_row("normal", _VOCABULARY, seed=row) for row in range(rows)])
    tokens = np.zeros(rows, np.int64)
    result, source = (TensorDescriptor(array.shape, array.dtype) for array in (tokens, logits))
    sampler = RandomSampleDescriptor(handle, result, source)
    size, times = sampler.workspace_size, []

    def launch(*pointers: CData) -> int:
        # Twice, because a device may take all of the first spell to load the kernel.
        for _ in range(2):
            times.append(best_time(lambda: check(sampler._launch(size, settings, *pointers))))
        return 0

    tensors = [(result, ffi.from_buffer(tokens))], [(source, ffi.from_buffer(logits))]
    run_staged(launch, (handle.device, handle.device_id), size, *tensors)
    return min(times)
