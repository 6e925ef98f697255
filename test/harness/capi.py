"""The C API without the Python layer, which would mend or reject some of what tests pass."""

import numpy as np

from infiniop._core.native import ffi, lib
from reference.dtypes import c_name_of
from reference.matmul import Blocks

WITHOUT_WORKSPACE = ("Rearrange", "Embedding", "SelectLastTokenHidden")
# How many outputs have no descriptor.
UNDESCRIBED = {"Topksoftmax": 2, "Topkrouter": 2}


class CallError(Exception):
    """A status other than success."""

    def __init__(self, status):
        self.status = ffi.string(lib.infiniStatusName(status)).decode()
        self.message = ffi.string(lib.infiniLastError()).decode()
        super().__init__(f"{self.status}: {self.message}")


def check(status):
    if status != lib.INFINI_STATUS_SUCCESS:
        raise CallError(status)


def create(kind, call, destroy):
    """The object that `call` writes to its argument, destroyed when it is collected."""
    out = ffi.new(f"{kind} *")
    check(call(out))
    return ffi.gc(out[0], destroy)


def dtype_code(dtype):
    """An infiniDtype_t, from a NumPy type, an enumerator's suffix such as "F32", or a number."""
    if isinstance(dtype, int):
        return dtype
    if not isinstance(dtype, str):
        dtype = c_name_of(np.dtype(dtype))
    return getattr(lib, f"INFINI_DTYPE_{dtype}")


def tensor(shape, dtype, strides=None):
    strides = ffi.NULL if strides is None else strides
    return create(
        "infiniopTensorDescriptor_t",
        lambda out: lib.infiniopCreateTensorDescriptor(
            out, len(shape), shape, strides, dtype_code(dtype)
        ),
        lib.infiniopDestroyTensorDescriptor,
    )


def describe(array):
    if array is None:
        return ffi.NULL
    if isinstance(array, Blocks):
        return tensor(array.shape, array.dtype, array.strides)
    return tensor(array.shape, array.dtype, [step // array.itemsize for step in array.strides])


def address(array):
    return ffi.NULL if array is None else ffi.cast("char *", array.ctypes.data)


def parameter(value):
    """An array or None stands for a pointer."""
    is_pointer = value is None or isinstance(value, np.ndarray)
    return ffi.cast("void *", address(value)) if is_pointer else value


class Operator:
    """A descriptor of the operator that the headers spell `name`, such as "RandomSample"."""

    def __init__(self, name, handle, *arguments):
        self._name, self._run = name, getattr(lib, f"infiniop{name}")
        values = list(map(parameter, arguments[UNDESCRIBED.get(name, 0) :]))
        self.pointer = create(
            "infiniopOperatorDescriptor_t",
            lambda out: getattr(lib, f"infiniopCreate{name}Descriptor")(handle, out, *values),
            getattr(lib, f"infiniopDestroy{name}Descriptor", lib.infiniopDestroyDescriptor),
        )
        size = ffi.new("size_t *")
        check(lib.infiniopGetWorkspaceSize(self.pointer, size))
        self.workspace_size = size[0]

    def __call__(self, *arguments):
        """Runs it on the default stream. The arguments start with a workspace and its size."""
        if self._name in WITHOUT_WORKSPACE:
            assert self.workspace_size == 0
            arguments = arguments[2:]
        check(self._run(self.pointer, *arguments, ffi.NULL))

    def on(self, arrays, *settings):
        """Runs it on the arrays' own memory, unguarded. A workspace of no bytes is NULL."""
        workspace = np.empty(self.workspace_size, np.uint8) if self.workspace_size else None
        self(address(workspace), self.workspace_size, *map(address, arrays), *settings)
