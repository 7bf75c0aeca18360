"""A GPU for the torch.compile back end, whose memory is that of CPU tensors. Mark its tests `cuda_toolkit`.

NVIDIA's own bindings call it, through stand_in/in_process.cpp, and it runs each launch in the PTX
interpreter. As a driver does, it copies a launch's parameters when it is called, needs a current context, and
refuses to wait during a capture. A pointer must lie in a tensor that is still alive.
"""

import contextlib
import ctypes
import functools
import itertools
import re
import subprocess
import tempfile
import threading
import types
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cuda.bindings import driver
from cuda.bindings._internal import driver as loader
from torch.multiprocessing.reductions import StorageWeakRef

from symfuse import ptx
from symfuse.errors import SymfuseError
from symfuse.pytorch import devices, kernel, on_gpu, tensors
from symfuse.runtime.gpu.driver import open_gpu
from symfuse.toolkit import find_tool

Status = driver.CUresult
H100 = {
    **{"COMPUTE_CAPABILITY_MAJOR": 9, "COMPUTE_CAPABILITY_MINOR": 0, "MULTIPROCESSOR_COUNT": 132},
    **{"L2_CACHE_SIZE": 50 << 20, "MEMORY_CLOCK_RATE": 2_619_000, "GLOBAL_MEMORY_BUS_WIDTH": 5120},
    **{"MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 228 << 10},
    **{"MAX_THREADS_PER_MULTIPROCESSOR": 2048, "MAX_BLOCKS_PER_MULTIPROCESSOR": 32},
}
_HANDLER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int)
_WITHOUT_CONTEXT = ("version", "name", "attribute", "retain", "push")
_FOLDER = tempfile.TemporaryDirectory(prefix="symfuse-tests-")


@functools.cache
def _library():
    source, path = Path(__file__).with_name("stand_in") / "in_process.cpp", Path(_FOLDER.name, "driver.so")
    flags = ["-std=c++17", "-shared", "-cudart=none", "-Xcompiler=-fPIC", "-o", path]
    subprocess.run([find_tool("nvcc"), source, *flags, "-ldl"], check=True)
    return ctypes.CDLL(str(path))


@dataclass
class Function:
    kernel: ptx.Kernel
    text: str
    most_shared_bytes: int = 48 << 10

    @functools.cached_property
    def widths(self):
        return [int(bits) // 8 for bits in re.findall(r"\.param \.\w(\d+)", self.text.partition(")")[0])]


@dataclass(frozen=True)
class Launch:
    function: Function
    values: tuple[int, ...]
    shared_bytes: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    is_dependent: bool = False


class _Refusal(Exception):
    pass


def _store(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


class LentGpu:
    """`calls` has the driver's calls by name, and `ran` each stream and launch. `stream` is PyTorch's current
    one.

    `edit` may change each module's PTX, or raise a ValueError for the assembler's log.
    """

    def __init__(self, monkeypatch, name="NVIDIA H100 80GB HBM3", version=13000, **attributes):
        self.stream, self.edit = 0, lambda text: text
        self.calls, self.ran, self.texts, self.errors = [], [], [], []
        self._model, self._driver_version, self._attributes = name, version, H100 | attributes
        self._objects, self._numbers, self._captures = {}, itertools.count(0x1000, 0x10), {}
        self._memory, self._pool, self._contexts, self._fault = {}, [], threading.local(), None
        self._handler = _HANDLER(self._handle)
        _library().setHandler(self._handler)
        found = types.SimpleNamespace(_handle_uint=_library()._handle)
        monkeypatch.setattr(loader, "load_nvidia_dynamic_lib", lambda name: found)
        monkeypatch.setattr(devices, "cuda_index", lambda device: 0)
        monkeypatch.setattr(devices, "current_stream", lambda device: self.stream)
        for module in (kernel, on_gpu):
            monkeypatch.setattr(module, "address_of", self.address_of)
        open_gpu.cache_clear()

    def address_of(self, tensor):
        storage = tensor.untyped_storage()
        start = tensors.address_of(tensor) - tensor.storage_offset() * tensor.element_size()
        self._memory[start] = storage.nbytes(), StorageWeakRef(storage)
        if self.stream in self._captures:  # PyTorch keeps a captured graph's memory in a pool.
            self._pool.append(storage)
        return tensors.address_of(tensor)

    @contextlib.contextmanager
    def capturing(self):
        """As `torch.cuda.graph`. It gives the function that replays what the block launched."""
        self._captures[self.stream] = launches = {}
        yield lambda: [self._run(launch, self.stream) for launch in launches.values()]
        del self._captures[self.stream]

    def _handle(self, name, words, count):
        self.calls.append(name := name.decode())
        try:
            if name not in _WITHOUT_CONTEXT and not getattr(self._contexts, "depth", 0):
                raise _Refusal(Status.CUDA_ERROR_INVALID_CONTEXT)
            getattr(self, f"_{name}")(*words[:count])
        except _Refusal as refusal:
            return int(refusal.args[0])
        except Exception as error:  # It cannot pass through C.
            self.errors.append(error)
            return int(Status.CUDA_ERROR_UNKNOWN)
        return 0

    def _new(self, address, value):
        self._objects[number := next(self._numbers)] = value
        _store(address, number)

    def _version(self, result):
        _store(result, self._driver_version, ctypes.c_int)

    def _name(self, result, size):
        (ctypes.c_char * size).from_address(result).value = self._model.encode()

    def _attribute(self, result, which):
        name = driver.CUdevice_attribute(which).name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        _store(result, self._attributes[name], ctypes.c_int)

    def _retain(self, result, device):
        self._new(result, "context")

    def _push(self, context):
        assert self._objects[context] == "context"
        self._contexts.depth = getattr(self._contexts, "depth", 0) + 1

    def _pop(self):
        self._contexts.depth -= 1

    def _create_stream(self, result, flags):
        assert flags == driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._new(result, "stream")

    def _synchronize(self, stream):
        assert stream not in self._captures
        if self._fault:
            raise _Refusal(Status.CUDA_ERROR_ILLEGAL_ADDRESS)

    def _is_capturing(self, stream, result):
        _store(result, stream in self._captures, ctypes.c_int)

    def _begin_capture(self, stream):
        assert stream and stream not in self._captures
        self._captures[stream] = {}

    def _last_node(self, stream, result):
        _store(result, list(self._captures[stream])[-1])

    def _end_capture(self, stream, result):
        self._new(result, self._captures.pop(stream))

    def _instantiate(self, result, graph):
        self._new(result, dict(self._objects[graph]))

    def _destroy(self, handle):
        del self._objects[handle]

    def _load(self, result, image, log, size):
        try:
            self.texts.append(text := self.edit(ctypes.string_at(image).decode()))
        except ValueError as complaint:
            (ctypes.c_char * size).from_address(log).value = str(complaint).encode()
            raise _Refusal(Status.CUDA_ERROR_INVALID_PTX) from None
        self._new(result, text)

    def _function(self, result, module, name):
        name, text = ctypes.string_at(name).decode(), self._objects[module]
        (own,) = (part for part in re.split(r"\.entry\s+", text) if part.startswith(f"{name}("))
        self._new(result, Function(_parsed(text)[name], own))

    def _allow_shared(self, function, size):
        assert size <= self._attributes["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"]
        self._objects[function].most_shared_bytes = size

    def _described(self, handle, parameters, shared_bytes, *sizes):
        function = self._objects[handle]
        assert shared_bytes <= function.most_shared_bytes and all(sizes)
        places = (ctypes.c_uint64 * len(function.widths)).from_address(parameters)
        values = (int.from_bytes(ctypes.string_at(*it), "little") for it in zip(places, function.widths))
        return Launch(function, tuple(values), shared_bytes, sizes[:3], sizes[3:])

    def _launch(self, stream, is_dependent, *description):
        launch = replace(self._described(*description), is_dependent=bool(is_dependent))
        if stream in self._captures:
            self._captures[stream][next(self._numbers)] = launch
        else:
            self._run(launch, stream)

    def _set_node(self, executable, node, *description):
        old, new = self._objects[executable][node], self._described(*description)
        assert old.function is new.function
        self._objects[executable][node] = replace(new, is_dependent=old.is_dependent)

    def _replay(self, executable, stream):
        assert stream not in self._captures
        for launch in self._objects[executable].values():
            self._run(launch, stream)

    def room(self, address):
        """The bytes from an address to the end of its tensor's memory."""
        live = ((start, size) for start, (size, storage) in self._memory.items() if not storage.expired())
        return next(start + size - address for start, size in live if start <= address < start + size)

    def _run(self, launch, stream):
        self.ran.append((stream, launch))
        if launch.is_dependent:
            early = launch.function.text.partition("griddepcontrol.wait")[0]
            assert not re.search(r"\b(ld|st|atom|red)\.global|cp\.async\.c", early)
            assert ".nc" not in launch.function.text
        arguments = []
        for value, width in zip(launch.values, launch.function.widths):
            if width == 8:
                assert value % 16 == 0 or launch.function.kernel.name.startswith("symfuse_")
                arguments.append(
                    np.frombuffer((ctypes.c_char * self.room(value)).from_address(value), np.uint8)
                )
            else:
                arguments.append(np.uint32(value))
        try:
            ptx.run(
                launch.function.kernel, launch.grid, launch.block, arguments, shared_bytes=launch.shared_bytes
            )
        except SymfuseError as fault:  # As on a device, it shows at a later call.
            self._fault = fault


@functools.cache
def _parsed(text):
    return ptx.parse(text, "module.ptx")
