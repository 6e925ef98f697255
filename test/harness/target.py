"""The places where kernels run. A new backend joins the whole suite by an entry in TARGETS."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import infiniop
from harness.capi import Operator, check, create, describe
from harness.memory import LAYOUTS, BangBlock, HostBlock
from infiniop._core.native import ffi, lib
from reference.dtypes import FLOATS
from reference.matmul import Blocks


def _memory(array):
    """As 16-bit words, quantized blocks keep their alignment in every layout. MXFP4 has none."""
    if not isinstance(array, Blocks):
        return array
    return array.data if "MXFP4" in array.dtype else array.data.view(np.uint16)


@dataclass(frozen=True)
class Target:
    device: str
    isa: str | None = None
    floats: tuple = FLOATS
    sampling_tolerance: float = 2e-6
    block: type = HostBlock
    card: str | None = None  # which of its cards the BANG simulator is to be

    def __repr__(self):
        return self.isa or "-".join(filter(None, [self.device, self.card]))

    def handle(self, threads=1, checks="default"):
        """An infiniopHandle_t."""
        device = getattr(lib, f"INFINI_DEVICE_{self.device.upper()}")
        handle = create(
            "infiniopHandle_t",
            lambda out: lib.infiniopCreateHandleOnDevice(out, device, 0),
            lib.infiniopDestroyHandle,
        )
        check(lib.infiniopSetThreadCount(handle, threads))
        check(lib.infiniopSetChecks(handle, checks.encode()))
        if self.isa:
            check(lib.infiniopSetIsa(handle, self.isa.encode()))
        return handle

    def run(
        self,
        name,
        outputs,
        inputs,
        *run_arguments,
        parameters=(),
        updated=(),
        threads=1,
        layout=LAYOUTS[0],
    ):
        """Runs an operator on guarded copies of the arrays, with a dirty workspace.

        `parameters` follow the tensors when the descriptor is created. Any array may be None. An
        input may be one of the outputs, to run in place; `updated` lists the places of inputs that
        the operator also writes. What is written is copied back even if the call fails.
        """
        arrays = [*outputs, *inputs]
        outputs = [array for array in outputs if array is not None] + [inputs[i] for i in updated]
        operator = Operator(name, self.handle(threads), *map(describe, arrays), *parameters)
        dirt = np.full(operator.workspace_size, layout.dirt, np.uint8)
        workspace = self.block(dirt, layout, writable=True)
        written = [self.block(_memory(array), layout, writable=True) for array in outputs]
        blocks = dict(zip(map(id, outputs), written, strict=True))
        read = {
            id(array): self.block(_memory(array), layout, writable=False)
            for array in inputs
            if array is not None and id(array) not in blocks
        }
        blocks |= read
        pointers = [ffi.NULL if array is None else blocks[id(array)].pointer for array in arrays]
        try:
            operator(workspace.pointer, operator.workspace_size, *pointers, *run_arguments)
        finally:
            workspace.take()
            for block in read.values():
                block.release()
            for array, block in zip(outputs, written, strict=True):
                _memory(array)[...] = block.take()


CPUS = [Target("cpu", isa) for isa in infiniop.available_isas()]
# The simulator, or a card if the library was built for one. No bound on its exp is published.
BANG = Target("bang", floats=FLOATS[:3], sampling_tolerance=1e-5, block=BangBlock)
SIMULATED = "libinfinisim.so" in Path("/proc/self/maps").read_text()
CARDS = ["mtp_372", "mtp_592"] if SIMULATED else [None]
TARGETS = [*CPUS, *(replace(BANG, card=card) for card in CARDS)]
