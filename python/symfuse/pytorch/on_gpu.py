"""Runs a compiled piece on PyTorch's current CUDA stream, and checks its first call against PyTorch."""

import functools
import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from symfuse.errors import SymfuseError
from symfuse.pytorch import devices
from symfuse.pytorch.comparison import first_difference
from symfuse.pytorch.compiled import CompiledPiece
from symfuse.pytorch.kernel import Call, Kernel
from symfuse.pytorch.tensors import address_of
from symfuse.runtime.cuda import DriverError
from symfuse.runtime.gpu.driver import Gpu
from symfuse.runtime.gpu.launcher import GpuKernels, Replayer
from symfuse.runtime.tables import Module, Path

_KEPT_WORKSPACE = 64 << 20
_NAMED_KERNELS = 4


class _Workspaces(threading.local):
    """Calls on one stream run one after another, so they can share temporaries, at an address that stays."""

    def __init__(self) -> None:
        self.by_stream: dict[tuple[torch.device, int], torch.Tensor] = {}


_workspaces = _Workspaces()
_loaded: "weakref.WeakKeyDictionary[Module, GpuKernels]" = weakref.WeakKeyDictionary()
# Memory that a user's CUDA graph reads. Nothing tells when that graph is gone.
_captured: dict[int, torch.Tensor] = {}


class GpuKernel(Kernel):
    """A piece changes nothing but its results, so running it twice for the check repeats no side effect."""

    # Each has CUDA graphs, which take memory on the device.
    remembered_sizes = 64

    def __init__(self, piece: CompiledPiece, device: torch.device, gpu: Gpu) -> None:
        super().__init__(piece, device)
        self._gpu, self._has_failed = gpu, False
        # For each path whose kernels have passed the check: the module's state, and the path's data.
        self._checked: weakref.WeakKeyDictionary[Path, list[torch.Tensor]] = weakref.WeakKeyDictionary()

    def run(self, *given: Any) -> Sequence[torch.Tensor]:
        call = self.call_for(given[self.interface.tensors :])
        if self._has_failed:
            return self.in_pytorch(*given)
        stream = devices.current_stream(self.device)
        with self._gpu:
            is_capturing = self._gpu.is_capturing(stream)
            if (constants := self._checked.get(call.table.path)) is None:
                # The check waits for the device, which a capture cannot.
                return self.in_pytorch(*given) if is_capturing else self._first(call, given, stream)
            if is_capturing:
                _captured.update((id(memory), memory) for memory in constants)
            # Sizes that come only once are not worth a graph.
            results = self._enqueue(call, given, constants, stream, is_capturing, bool(call.count))
        for error in reversed(self.interface.errors):
            torch._assert_async(results.pop(), error)
        return self.with_gaps(call, results)

    def _enqueue(
        self,
        call: Call,
        given: Sequence[Any],
        constants: Sequence[torch.Tensor],
        stream: int,
        is_capturing: bool,
        as_graph: bool,
    ) -> list[torch.Tensor]:
        if call.launcher is None:
            call.launcher = Replayer(self._kernels, call.table, self.first_result)
        _tensors, addresses = self.readable(call, given)
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=self.device)
            for shape, strides, dtype in call.results
        ]
        own = [self._workspace(call.table.workspace_bytes, stream, is_capturing), *constants]
        enqueue = call.launcher.replay if as_graph and not is_capturing else call.launcher.launch
        enqueue([*map(address_of, own), *addresses, *map(address_of, results)], stream)
        call.count += 1
        return results

    def _workspace(self, size: int, stream: int, is_capturing: bool) -> torch.Tensor:
        """In a capture, it must come from the pool that PyTorch keeps for the user's graph."""
        if is_capturing or size > _KEPT_WORKSPACE:
            return torch.empty(size, dtype=torch.uint8, device=self.device)
        kept = _workspaces.by_stream.get(key := (self.device, stream))
        if kept is None or kept.numel() < size:
            kept = _workspaces.by_stream[key] = self.bytes_on_device(b"", 1 << (size - 1).bit_length())
        return kept

    @functools.cached_property
    def _kernels(self) -> GpuKernels:
        if self.module not in _loaded:
            _loaded[self.module] = GpuKernels(self.module, self._gpu)
        return _loaded[self.module]

    def _first(self, call: Call, given: Sequence[Any], stream: int) -> Sequence[torch.Tensor]:
        """Run the kernels as later calls will, and then PyTorch."""
        try:
            constants = self._constants(call.table.path, stream)
            results = self._enqueue(call, given, constants, stream, is_capturing=False, as_graph=True)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Bindings that do not suit the driver raise errors of their own.
            return self._give_up(str(error), given)
        try:
            self._gpu.synchronize(stream)
        except DriverError as error:  # After a fault the context is lost, to PyTorch too.
            names = ", ".join(kernel.name for kernel in self.module.kernels)
            raise SymfuseError(
                f"the GPU failed in or before {names}: {error}", self.interface.place
            ) from None
        flags = [bool(results.pop()) for _ in self.interface.errors]
        try:
            eager = self.in_pytorch(*given)
            found = first_difference(results, eager, lambda: self.in_pytorch(*given))
        except torch.OutOfMemoryError:
            message = "PyTorch has too little memory to compute them"
            warnings.warn(
                f"symfuse did not check the results of {self.interface.place}: {message}", stacklevel=2
            )
            found = None
        if found or not all(flags):
            position = found[0] if found else len(results) + flags[::-1].index(False)
            writer, *earlier = call.launcher.kernels_behind(position) or ["that is missing"]
            fault = (
                f"differs from PyTorch's by {found[1]:.1e}"
                if found
                else "reports an error that PyTorch does not"
            )
            sources = f" (its inputs come from {', '.join(earlier[:_NAMED_KERNELS])})" if earlier else ""
            return self._give_up(f"the result of the kernel {writer}{sources} {fault}", given)
        self._checked[call.table.path] = constants
        return self.with_gaps(call, results)

    def _constants(self, path: Path, stream: int) -> list[torch.Tensor]:
        state, setup = (
            self.bytes_on_device(self.module.constants, self.module.state_bytes),
            self.module.setup.table(),
        )
        if setup and setup.words.size:
            Replayer(self._kernels, setup, self.first_result).launch([0, address_of(state)], stream)
        return [state, self.bytes_on_device(path.data, len(path.data))]

    def _give_up(self, reason: str, given: Sequence[Any]) -> Sequence[torch.Tensor]:
        self._has_failed = True
        warnings.warn(
            f"symfuse runs the part that ends at {self.interface.place} in PyTorch: {reason}", stacklevel=2
        )
        return self.in_pytorch(*given)
