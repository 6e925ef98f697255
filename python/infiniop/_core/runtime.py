"""Devices and handles."""

from collections.abc import Hashable
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

from .errors import Status, check, refusal, wrong_type
from .native import CData, enumerators, ffi, lib, text
from .scalars import integer

__all__ = ["Device", "Handle", "available_isas", "devices"]

_T = TypeVar("_T")

_DEVICE_CODES = enumerators("infiniDevice_t", "INFINI_DEVICE_")
del _DEVICE_CODES["type_count"]
_DEVICE_NAMES = {code: name for name, code in _DEVICE_CODES.items() if name != "cambricon"}

# A model has a few dozen distinct calls for each length of prompt, and a descriptor is about 2 kB.
CACHE_LIMIT = 1024
# A few also hold tables, which grow with the tensors.
TABLE_LIMIT = 32 << 20


class Device(NamedTuple):
    """A device's ``type`` and ``id``, as Handle takes them, and its product ``name``."""

    type: str
    id: int
    name: str


def version() -> str:
    return text(lib.infiniVersion())


def available_isas() -> list[str]:
    """The instruction sets that this processor runs, narrowest first."""
    names: list[str] = []
    while name := lib.infiniopAvailableIsa(len(names)):
        names.append(text(name))
    return names


def devices() -> list[Device]:
    """Every device that a handle can be made on."""
    return [
        Device(kind, n, text(query("const char *", lib.infinirtGetDeviceName, code, n)))
        for code, kind in sorted(_DEVICE_NAMES.items())
        for n in range(query("int", lib.infinirtGetDeviceCount, code))
    ]


class current_device:
    """Points this thread's infinirt calls at a device, and afterwards back."""

    def __init__(self, device: str, device_id: int) -> None:
        self._wanted = _DEVICE_CODES[device], device_id
        code, number = ffi.new("infiniDevice_t *"), ffi.new("int *")
        check(lib.infinirtGetDevice(code, number))
        self._previous = code[0], number[0]

    def __enter__(self) -> None:
        check(lib.infinirtSetDevice(*self._wanted))

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def restore(self) -> None:
        check(lib.infinirtSetDevice(*self._previous))


def query(c_type: str, function: CData, *arguments: object) -> CData:
    """Calls a C function whose last argument receives its answer."""
    answer = ffi.new(f"{c_type} *")
    check(function(*arguments, answer))
    return answer[0]


class Resource:
    """A C object that is freed when it is closed or collected."""

    _pointer: CData = ffi.NULL

    def close(self) -> None:
        """Frees the C object now, as leaving a ``with`` block does."""
        # A call that is under way in another thread holds the pointer, and frees it as it ends.
        self._pointer = ffi.NULL

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied")


class Handle(Resource):
    """A device, with the thread count and instruction set that CPU operators use on it.

    ``device`` is "cpu" or "bang". ``threads`` and ``isa``, one of ``available_isas()``, default to
    INFINIOP_NUM_THREADS and INFINIOP_ISA, or else to what the machine has. With
    ``checks="ggml-cuda"``, operators also refuse whatever ggml's CUDA kernels cannot run.

    Pass it to a call as ``handle``. It caches the descriptors of up to 1,024 distinct calls, with
    up to 32 MiB of tables among them.
    """

    def __init__(
        self,
        device: str = "cpu",
        device_id: int = 0,
        *,
        threads: int | None = None,
        isa: str | None = None,
        checks: str | None = None,
    ) -> None:
        if not isinstance(device, str):
            raise wrong_type("handle: device", device, 'a name such as "cpu"')
        if (code := _DEVICE_CODES.get(device.lower())) is None:
            message = f'handle: device is "{device}", expected "cpu" or "bang"'
            raise refusal(Status.DEVICE_TYPE_NOT_SUPPORTED, message)
        self._device = _DEVICE_NAMES[code]
        self._device_id = integer("handle: device_id", device_id)
        self._cache: dict[Hashable, Any] = {}
        self._table_sizes: dict[CData, int] = {}  # of the cached descriptors

        created = ffi.new("infiniopHandle_t *")
        check(lib.infiniopCreateHandleOnDevice(created, code, self._device_id))
        self._pointer = ffi.gc(created[0], lib.infiniopDestroyHandle)
        if threads is not None:
            check(lib.infiniopSetThreadCount(self._pointer, integer("handle: threads", threads)))
        for name, value, setter in (
            ("isa", isa, lib.infiniopSetIsa),
            ("checks", checks, lib.infiniopSetChecks),
        ):
            if value is not None:
                if not isinstance(value, str):
                    raise wrong_type(f"handle: {name}", value, "a name")
                check(setter(self._pointer, value.encode("unicode_escape")))

    @property
    def device(self) -> str:
        """The type of the device."""
        return self._device

    @property
    def device_id(self) -> int:
        """The device's number among those of its type."""
        return self._device_id

    @property
    def threads(self) -> int:
        """The most threads that a call uses."""
        return int(query("int", lib.infiniopGetThreadCount, self._pointer))

    @property
    def isa(self) -> str:
        """The instruction set of the CPU kernels."""
        return text(query("const char *", lib.infiniopGetIsa, self._pointer))

    @property
    def checks(self) -> str:
        """The name of the limits that operators enforce."""
        return text(query("const char *", lib.infiniopGetChecks, self._pointer))

    def close(self) -> None:
        """Frees the handle and its cached descriptors now."""
        super().close()
        self._forget()

    def __repr__(self) -> str:
        settings = f"threads={self.threads}, isa={self.isa!r}" if self._pointer else "closed"
        return f"Handle({self.device!r}, {self.device_id}, {settings})"

    def _remember(self, key: Hashable, value: _T, descriptor: CData) -> _T:
        """Caches a value that holds a C descriptor, unless that alone is too large."""
        size = query("size_t", lib.infiniopGetDescriptorTableSize, descriptor)
        if size > TABLE_LIMIT:
            return value
        # Starting afresh needs no lock and no bookkeeping on a hit, and refilling is cheap.
        if len(self._cache) >= CACHE_LIMIT:
            self._forget()
        if size and descriptor not in self._table_sizes:
            if size + sum(self._table_sizes.values()) > TABLE_LIMIT:
                self._forget()
            self._table_sizes[descriptor] = size
        self._cache[key] = value
        return value

    def _forget(self) -> None:
        self._cache = {}
        self._table_sizes = {}


default_handles: dict[str, Handle] = {}


def handle_for(device: str, handle: Handle | None) -> Handle:
    """The handle that a call with these two arguments uses."""
    if handle is None:
        try:
            return default_handles[device]
        except (KeyError, TypeError):
            created = Handle(device)
            return default_handles.setdefault(device, created)
    if not isinstance(handle, Handle):
        raise wrong_type("handle", handle, "a Handle")
    if device != "cpu" and handle.device != (named := handle_for(device, None).device):
        raise refusal(Status.BAD_PARAM, f"device is {named}, but the handle is on {handle.device}")
    return handle
