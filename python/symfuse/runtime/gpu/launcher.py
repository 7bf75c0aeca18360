"""Runs a launch table on a CUDA stream: launch by launch, or as a graph pointed at each call's memory."""

import functools
import math
import re
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfuse.runtime.cuda import DriverError
from symfuse.runtime.gpu import moves, overlap
from symfuse.runtime.gpu.driver import Gpu, call
from symfuse.runtime.tables import WORKSPACE, Export, Launch, Module, Table

# A caller that keeps its last results gets the next ones elsewhere, so addresses come round in short cycles.
_MOST_GRAPHS = 3
_SLOT_BYTES = 8


class GpuKernels:
    """A module's kernels, loaded. Like all here, it needs the GPU's context to be current."""

    def __init__(self, module: Module, gpu: Gpu) -> None:
        self.gpu, self.exports = gpu, module.kernels
        self.functions = _load(gpu, [binary.decode() for binary in module.binaries], module.kernels)


def _load(gpu: Gpu, texts: Sequence[str], kernels: Sequence[Export]) -> list[Any]:
    found: dict[str, Any] = {}
    for text in texts:
        names = re.findall(r"\.entry\s+([\w$]+)", text)
        try:
            loaded = gpu.load(overlap.overlapping(text) if overlap.is_possible(gpu.facts) else text)
        except DriverError as error:
            raise DriverError(f"cannot load {', '.join(names)}: {error}") from None
        found |= dict.fromkeys(names, loaded)
    functions = []
    for kernel in kernels:
        try:
            functions.append(gpu.function(found[kernel.name], kernel.name, kernel.shared_bytes))
        except DriverError as error:
            raise DriverError(f"cannot load {kernel.name}: {error}") from None
    return functions


@functools.cache
def _movers(gpu: Gpu) -> list[Any]:
    return _load(gpu, [moves.PTX], moves.KERNELS)


@dataclass(frozen=True)
class _Step:
    """A launch whose parameters start at the slot `first`."""

    kernel: Export
    function: Any
    launch: Launch
    first: int


@dataclass
class _Graph:
    executable: Any
    nodes: list[Any]
    addresses: Sequence[int]


class Replayer:
    """One table on one GPU, for any thread. The bases from `first_result` on are results."""

    def __init__(self, kernels: GpuKernels, table: Table, first_result: int) -> None:
        self._gpu = gpu = kernels.gpu
        self._overlaps, self._first_result = overlap.is_possible(gpu.facts), first_result
        self._steps: list[_Step] = []
        self._users: dict[int, set[int]] = defaultdict(set)
        values: list[int] = []
        bases: dict[int, int] = {}
        for launch in table.launches():
            exports, functions = kernels.exports, kernels.functions
            if launch.kernel < 0:
                launch, exports, functions = moves.as_kernel(launch), moves.KERNELS, _movers(gpu)
            if not math.prod(launch.grid):
                continue
            kernel, parts = exports[launch.kernel], [launch]
            if self._overlaps:
                unchanging = range(WORKSPACE + 1, first_result)
                parts.append(overlap.prologue_parameters(launch, kernel, unchanging, gpu.facts))
            self._steps.append(_Step(kernel, functions[launch.kernel], launch, len(values)))
            for part in parts:
                for base, offset, _ in part.bindings:
                    self._users[base].add(len(self._steps) - 1)
                    bases[len(values)] = base
                    values.append(offset)
                values += part.constants
        # Each parameter has a slot, of which the driver reads as many low bytes as the kernel declares.
        self._slots = np.array(values, np.int64)
        self._pointers = self._slots.ctypes.data + _SLOT_BYTES * np.arange(len(values), dtype=np.int64)
        self._parameters = self._pointers.ctypes.data
        self._places, self._bases = np.array(list(bases), np.intp), np.array(list(bases.values()), np.intp)
        self._offsets = self._slots[self._places]
        self._graphs: list[_Graph] = []
        self._nodes: dict[int, Any] = {}
        self._turn = threading.Lock()

    def launch(self, addresses: Sequence[int], stream: int) -> None:
        """Each kernel by itself, which is what a stream that is being captured takes."""
        with self._turn:
            self._point_at(addresses)
            for step in self._steps:
                self._launch(step, stream)

    def replay(self, addresses: Sequence[int], stream: int) -> None:
        if len(self._steps) < 2:  # One launch costs less than changing a graph.
            return self.launch(addresses, stream)
        with self._turn:
            graph = next((graph for graph in self._graphs if graph.addresses == addresses), None)
            if graph is None:
                self._point_at(addresses)
                graph = self._record(addresses) if len(self._graphs) < _MOST_GRAPHS else self._move(addresses)
            call(self._gpu.api.cuGraphLaunch, graph.executable, stream)

    def kernels_behind(self, result: int) -> list[str]:
        """The kernel that writes a result, and then those that it may depend on, the latest first."""
        wanted = [(self._first_result + result, 0, math.inf)]
        names: dict[str, None] = {}
        steps = self._steps
        # A result's first user makes it. Later ones read it, or make further parts.
        if users := self._users.get(self._first_result + result):
            steps = steps[: min(users) + 1]
        for step in reversed(steps):
            written = [it for it in step.launch.bindings if not WORKSPACE < it[0] < self._first_result]
            if any(_overlap(own, other) for own in written for other in wanted):
                names[step.kernel.name] = None
                wanted += written
        return list(names)

    def _point_at(self, addresses: Sequence[int]) -> None:
        self._slots[self._places] = np.array(addresses, np.int64)[self._bases] + self._offsets

    def _launch(self, step: _Step, stream: Any) -> None:
        api = self._gpu.api
        configuration = _shaped(api.CUlaunchConfig(), step)
        configuration.hStream = stream
        # The first kernel follows someone else's, which may write our arguments and never says when.
        if self._overlaps and step is not self._steps[0]:
            dependent = api.CUlaunchAttribute()
            dependent.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            dependent.value.programmaticStreamSerializationAllowed = 1
            configuration.attrs, configuration.numAttrs = [dependent], 1
        try:
            call(api.cuLaunchKernelEx, configuration, step.function, self._parameters_of(step), 0)
        except DriverError as error:
            raise DriverError(f"cannot launch {step.kernel.name}: {error}") from None

    def _parameters_of(self, step: _Step) -> int:
        return int(self._parameters + _SLOT_BYTES * step.first)

    def _record(self, addresses: Sequence[int]) -> _Graph:
        source, executable, nodes = self._gpu.record(
            [functools.partial(self._launch, it) for it in self._steps]
        )
        self._graphs.append(graph := _Graph(executable, nodes, addresses))
        weakref.finalize(graph, self._gpu.retire, source, executable)
        return graph

    def _move(self, addresses: Sequence[int]) -> _Graph:
        """Point the graph that needs the fewest changes at these addresses. Queued replays are not
        affected."""

        def stale(graph: _Graph) -> set[int]:
            moved = (base for base, (old, new) in enumerate(zip(graph.addresses, addresses)) if old != new)
            return set().union(*(self._users[base] for base in moved))

        api, graph = self._gpu.api, min(self._graphs, key=lambda graph: len(stale(graph)))
        # If this fails half-way, the graph is lost and not reused.
        self._graphs = [other for other in self._graphs if other is not graph]
        for number in stale(graph):
            if (node := self._nodes.get(number)) is None:
                node = self._nodes[number] = _shaped(
                    api.CUDA_KERNEL_NODE_PARAMS(), step := self._steps[number]
                )
                node.func, node.kernelParams = step.function, self._parameters_of(step)
            call(api.cuGraphExecKernelNodeSetParams, graph.executable, graph.nodes[number], node)
        graph.addresses = addresses
        self._graphs.append(graph)
        return graph


def _shaped(description: Any, step: _Step) -> Any:
    description.gridDimX, description.gridDimY, description.gridDimZ = step.launch.grid
    description.blockDimX, description.blockDimY, description.blockDimZ = step.kernel.block
    description.sharedMemBytes = step.kernel.shared_bytes
    return description


def _overlap(first: Sequence[Any], second: Sequence[Any]) -> bool:
    (base, start, size), (other_base, other_start, other_size) = first, second
    return bool(base == other_base and start < other_start + other_size and other_start < start + size)
