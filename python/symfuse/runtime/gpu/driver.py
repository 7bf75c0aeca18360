"""A GPU as NVIDIA's `cuda.bindings` shows it, in the primary context that PyTorch uses too."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from symfuse.errors import Unsupported
from symfuse.runtime.cuda import DriverError

_LOG_BYTES = 4096
_ATTRIBUTES = {
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "minor": "COMPUTE_CAPABILITY_MINOR",
    "multiprocessors": "MULTIPROCESSOR_COUNT",
    "cache_bytes": "L2_CACHE_SIZE",
    "block_bytes": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "shared_bytes": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "threads": "MAX_THREADS_PER_MULTIPROCESSOR",
    "blocks": "MAX_BLOCKS_PER_MULTIPROCESSOR",
    "memory_kilohertz": "MEMORY_CLOCK_RATE",
    "memory_bits": "GLOBAL_MEMORY_BUS_WIDTH",
}


@dataclass(frozen=True)
class Facts:
    """`driver` is 12050 for CUDA 12.5. `shared_bytes`, `threads` and `blocks` are a multiprocessor's."""

    name: str
    driver: int
    major: int
    minor: int
    multiprocessors: int
    cache_bytes: int
    block_bytes: int
    shared_bytes: int
    threads: int
    blocks: int
    memory_kilohertz: int
    memory_bits: int

    @property
    def architecture(self) -> int:
        return 10 * self.major + self.minor


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The one result of a function of the bindings, or a list of them. They return the status first."""
    status, *results = function(*arguments)
    if status:
        raise DriverError(f"{function.__name__}: {status.name}")
    return results[0] if len(results) == 1 else results


class Gpu:
    """Inside a `with` block its context is current on this thread. `api` is `cuda.bindings.driver`."""

    def __init__(self, index: int) -> None:
        try:
            from cuda.bindings import driver as api
        except ImportError:
            raise Unsupported("CUDA tensors need NVIDIA's bindings: pip install cuda-bindings") from None
        self.api = api
        try:
            call(api.cuInit, 0)
            device = call(api.cuDeviceGet, index)
            self._context = call(api.cuDevicePrimaryCtxRetain, device)
            names = {key: f"CU_DEVICE_ATTRIBUTE_{name}" for key, name in _ATTRIBUTES.items()}
            self.facts = Facts(
                call(api.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(),
                call(api.cuDriverGetVersion),
                **{
                    key: call(api.cuDeviceGetAttribute, getattr(api.CUdevice_attribute, name), device)
                    for key, name in names.items()
                },
            )
        except (DriverError, RuntimeError) as error:  # The bindings raise the second if there is no driver.
            raise Unsupported(f"the CUDA driver cannot be used: {error}") from None
        self._recording = threading.Lock()
        self._private_stream: Any = None
        self._retired: list[tuple[Any, Any]] = []

    def __enter__(self) -> None:
        call(self.api.cuCtxPushCurrent, self._context)

    def __exit__(self, *_: object) -> None:
        self.api.cuCtxPopCurrent()

    def is_capturing(self, stream: int) -> bool:
        return bool(call(self.api.cuStreamIsCapturing, stream))

    def synchronize(self, stream: int) -> None:
        call(self.api.cuStreamSynchronize, stream)

    def load(self, ptx: str) -> Any:
        """The module is never unloaded, since a graph that the user has captured may hold its kernels."""
        option, log = self.api.CUjit_option, bytearray(_LOG_BYTES)
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        values = [log, _LOG_BYTES]
        try:
            return call(self.api.cuModuleLoadDataEx, ptx.encode() + b"\0", len(options), options, values)
        except DriverError as error:
            complaint = log.partition(b"\0")[0].decode(errors="replace")
            raise DriverError(f"{error} {complaint}".strip()) from None

    def function(self, module: Any, name: str, shared_bytes: int) -> Any:
        function = call(self.api.cuModuleGetFunction, module, name.encode())
        if shared_bytes:
            limit = self.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(self.api.cuFuncSetAttribute, function, limit, shared_bytes)
        return function

    def record(self, launches: list[Callable[[Any], None]]) -> tuple[Any, Any, list[Any]]:
        """Capture functions that each launch one kernel on the stream that they are given.

        The result is the graph, its executable, and each kernel's node. The stream is not the caller's,
        because the default stream cannot be captured.
        """
        api, nodes = self.api, []
        with self._recording:
            while self._retired:
                graph, executable = self._retired.pop()
                call(api.cuGraphExecDestroy, executable)
                call(api.cuGraphDestroy, graph)
            if self._private_stream is None:
                self._private_stream = call(api.cuStreamCreate, api.CUstream_flags.CU_STREAM_NON_BLOCKING)
            stream = self._private_stream
            call(api.cuStreamBeginCapture, stream, api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                for launch in launches:
                    launch(stream)
                    # The bindings' object is a view of the driver's list, which the next launch changes.
                    nodes.append(api.CUgraphNode(int(call(api.cuStreamGetCaptureInfo, stream)[3][0])))
            except BaseException:
                api.cuStreamEndCapture(stream)
                raise
            graph = call(api.cuStreamEndCapture, stream)
        return graph, call(api.cuGraphInstantiate, graph, 0), nodes

    def retire(self, graph: Any, executable: Any) -> None:
        """They are destroyed later: the collector may run during a capture, which that would spoil."""
        self._retired.append((graph, executable))


@functools.cache
def open_gpu(index: int) -> Gpu:
    return Gpu(index)
