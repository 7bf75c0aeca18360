"""Calls a compiled module through the IREE runtime."""

import contextlib
import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import iree.runtime as runtime
import numpy as np
from iree.runtime.array_interop import map_dtype_to_element_type

Value = np.ndarray | int | float

SERIAL_KEY = "symfuse.serial"
"""In the reflection of a function that has work for only one thread."""


def use_threads(count: int) -> None:
    """Set the number of IREE's CPU workers. It must be called before the first module is loaded."""
    # Unlike an exact group count, a limit leaves each worker pinned to its core, as IREE has it by default.
    runtime.flags.parse_flags(f"--task_topology_max_group_count={count}")


@contextlib.contextmanager
def behind_workers() -> Iterator[None]:
    """While this thread waits for a call, waking it does not interrupt the worker that does so.

    Otherwise IREE 3.14 spins in the woken thread until that worker runs again, often for a millisecond.
    """
    is_ordinary = os.sched_getscheduler(0) == os.SCHED_OTHER
    if is_ordinary:
        _schedule_as(os.SCHED_BATCH)
    try:
        yield
    finally:
        if is_ordinary:
            _schedule_as(os.SCHED_OTHER)


def _schedule_as(policy: int) -> None:
    # Some sandboxes allow only one policy, which costs time and nothing else.
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, policy, os.sched_param(0))


@functools.cache
def _device(driver: str, threads: int | None) -> Any:
    """IREE pins a worker to each core of the machine. Any other number of threads are left to the system,
    which keeps them inside the process's affinity mask."""
    if threads == 1:
        return _device("local-sync", None)
    if threads is None:
        return _open(driver)
    with _flags:
        runtime.flags.parse_flags(
            f"--task_topology_group_count={threads}", f"--task_worker_local_memory={_LOCAL_BYTES}"
        )
        try:
            return _open(driver)
        finally:
            runtime.flags.parse_flags("--task_topology_group_count=0", "--task_worker_local_memory=0")


def _open(driver: str) -> Any:
    # IREE's own cache of drivers would give a forked child the parent's, whose threads it does not have.
    made = runtime._binding.create_hal_driver(driver)
    _drivers.extend((made, device := made.create_device_by_uri(driver)))
    return device


def _workers(wanted: int) -> int | None:
    """None where IREE's own choice suits: the caller wants every core, and may use every processor."""
    allowed = len(os.sched_getaffinity(0))
    return None if allowed == os.cpu_count() and wanted >= _cores() > 1 else min(wanted, allowed)


@functools.cache
def _cores() -> int:
    lists = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
    return len({path.read_text() for path in lists})


# More than any kernel's scratch. IREE knows the size of a worker's cache only if it has pinned the worker.
_LOCAL_BYTES = 2 << 20
_flags = threading.Lock()
_drivers: list[Any] = []
_modules: "weakref.WeakSet[Loaded]" = weakref.WeakSet()


def _start_afresh() -> None:
    """A forked child never releases what its parent loaded: that would wait for the parent's threads."""
    inherited = [*_drivers, *(module.unload() for module in _modules)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    _device.cache_clear()


os.register_at_fork(after_in_child=_start_afresh)


def opened_module(instance: Any, module: bytes | Path) -> Any:
    if isinstance(module, bytes):
        return runtime.VmModule.copy_buffer(instance, module)
    return runtime.VmModule.mmap(instance, str(module))


def _is_serial(module: Any) -> bool:
    names = (name for name in module.function_names if not name.startswith("__"))
    return {SERIAL_KEY in module.lookup_function(name).reflection for name in names} == {True}


class Loaded:
    """A `.vmfb`, for any thread. A forked child loads it again at its first call.

    `providers` give its external weights. `threads` is the most threads that a call may use.
    """

    def __init__(
        self,
        module: bytes | Path,
        driver: str = "local-task",
        providers: Sequence[Any] = (),
        threads: int | None = None,
    ) -> None:
        self.driver, self._providers = driver, providers
        self._instance = runtime.VmInstance()
        self._module = opened_module(self._instance, module)
        # Handing a call to a worker and back takes longer than many small functions do.
        is_serial = driver == "local-task" and _is_serial(self._module)
        self._workers = 1 if is_serial else _workers(threads) if threads else None
        self._turn = threading.Lock()
        self._context = self._load()
        _modules.add(self)

    @property
    def device(self) -> Any:
        return _device(self.driver, self._workers)

    def function(self, name: str) -> Any:
        if (function := self._module.lookup_function(name)) is None:
            raise LookupError(f"the module has no function '{name}'")
        return function

    def invoke(self, function: Any, arguments: Any) -> Any:
        """From one `VmVariantList` to another."""
        results = runtime.VmVariantList(1)
        with self._turn, contextlib.nullcontext() if self._workers == 1 else behind_workers():
            if self._context is None:
                self._context = self._load()
            self._context.invoke(function, arguments, results)
        return results

    def unload(self) -> Any:
        """Give up the module's state, and return it."""
        context, self._context, self._turn = self._context, None, threading.Lock()
        return context

    def _load(self) -> Any:
        modules = [runtime.create_hal_module(self._instance, self.device), self._module]
        if self._providers:
            modules.insert(0, runtime.create_io_parameters_module(self._instance, *self._providers))
        return runtime.VmContext(self._instance, modules)


class Function:
    """An entry point on NumPy arrays. `parameters` has its external weights, by scope and key."""

    def __init__(
        self,
        module: bytes | Loaded,
        name: str = "main",
        driver: str = "local-task",
        parameters: Mapping[tuple[str, str], np.ndarray] | None = None,
    ) -> None:
        self._loaded = (
            module if isinstance(module, Loaded) else Loaded(module, driver, _providers(parameters or {}))
        )
        self._on_host, self._parameters = self._loaded.driver.startswith("local"), parameters
        self._invoke = functools.partial(self._loaded.invoke, self._loaded.function(name))

    @property
    def _device(self) -> Any:
        return self._loaded.device

    def __call__(self, *arguments: Value) -> list[np.ndarray]:
        """The outputs. The arguments are copied, so a function that writes to one does no harm."""
        return self._fetch_all(self._invoke(self._pack(arguments, share=False)))

    def in_place(self, arguments: Sequence[Value], updated: Sequence[int]) -> list[np.ndarray]:
        """The outputs. Arguments are copied only if they must be, and those at `updated` are changed."""
        packed = self._pack(arguments, share=self._on_host)
        results = self._fetch_all(self._invoke(packed))
        for position in updated:
            array = np.asarray(arguments[position])
            if not (self._on_host and _can_share(array)):
                array[...] = self._fetch(packed.get_variant(position)).view(array.dtype)
        return results

    def bind(self, *arguments: Value) -> Callable[[], object]:
        """The call to time: it copies nothing, and returns when the device has finished."""
        packed = self._pack(arguments, share=self._on_host)
        # IREE does not keep alive an array whose memory it shares.
        return functools.partial(lambda _: self._invoke(packed), arguments)

    def _fetch_all(self, results: Any) -> list[np.ndarray]:
        return [self._fetch(results.get_variant(number)) for number in range(len(results))]

    def _pack(self, arguments: Sequence[Value], share: bool) -> Any:
        packed = runtime.VmVariantList(len(arguments))
        for argument in arguments:
            if isinstance(argument, int):
                packed.push_int(argument)
            elif isinstance(argument, float):
                packed.push_float(argument)
            else:
                contiguous = np.asarray(argument, order="C")
                packed.push_ref(self._view(contiguous, share and contiguous is argument))
        return packed

    def _view(self, array: np.ndarray, share: bool) -> Any:
        allocator, usage = self._device.allocator, runtime.BufferUsage.DEFAULT
        element_type = map_dtype_to_element_type(array.dtype)
        if share and _can_share(array):
            # The peers read the same pages: NumPy asks for huge ones, and IREE's allocator does not.
            memory = runtime.MemoryType.DEVICE_LOCAL | runtime.MemoryType.HOST_VISIBLE
            buffer = allocator.import_host_allocation(_bytes(array), memory, usage)
        else:
            memory = runtime.MemoryType.DEVICE_LOCAL
            buffer = allocator.allocate_buffer_copy(memory, usage, self._device, _bytes(array))
        return runtime.HalBufferView(buffer, array.shape, element_type)

    def _fetch(self, result: Any) -> np.ndarray:
        if not isinstance(result, runtime.VmRef):
            return np.asarray(result)
        return np.array(runtime.DeviceArray(self._device, result.deref(runtime.HalBufferView)).to_host())


def _can_share(array: np.ndarray) -> bool:
    return (
        array.size > 0 and array.flags.c_contiguous and array.flags.writeable and array.ctypes.data % 64 == 0
    )


def _bytes(array: np.ndarray) -> np.ndarray:
    """The buffer protocol does not know bfloat16."""
    return array.reshape(-1).view(np.uint8)


def _providers(parameters: Mapping[tuple[str, str], np.ndarray]) -> list[Any]:
    indices = {scope: runtime.ParameterIndex() for scope, _ in parameters}
    for (scope, key), array in parameters.items():
        indices[scope].add_buffer(key, _bytes(array))
    return [index.create_provider(scope=scope) for scope, index in indices.items()]
