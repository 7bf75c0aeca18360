"""Runs a compiled piece on PyTorch's CPU threads."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from symfuse.pytorch.compiled import CompiledPiece
from symfuse.pytorch.kernel import Call, Kernel
from symfuse.pytorch.tensors import address_of
from symfuse.pytorch.weights import Folding
from symfuse.runtime.cpu import CpuKernels, Threads

CPU = torch.device("cpu")
_THREADS = Threads(torch._C.__file__, torch.get_num_threads)
# It skips the dispatcher, as in Inductor's code.
_empty_strided = torch._C._dynamo.guards._empty_strided_cpu


def on_cpu(piece: CompiledPiece) -> Callable[..., Sequence[torch.Tensor]]:
    return (_FoldingKernel if piece.module.weights else _CpuKernel)(piece).run


class _CpuKernel(Kernel):
    def __init__(self, piece: CompiledPiece) -> None:
        super().__init__(piece, CPU)
        self._kernels = CpuKernels(piece.module, _THREADS)

    @functools.cached_property
    def _state(self) -> torch.Tensor:
        """Not made while PyTorch compiles, when every new tensor is fake."""
        return self.new_state()

    def new_state(self, arguments: Sequence[int] = ()) -> torch.Tensor:
        """`arguments` has the addresses of those that the module's setup reads, among others."""
        state, setup = (
            self.bytes_on_device(self.module.constants, self.module.state_bytes),
            self.module.setup.table(),
        )
        if setup and setup.words.size:
            addresses = [0, address_of(state), 0, *arguments]
            self._kernels.bind(setup, len(addresses))(addresses)
        return state

    def _call_for(self, sizes: Sequence[int]) -> Call:
        call = super()._call_for(sizes)
        data = self.bytes_on_device(call.table.path.data, len(call.table.path.data))
        call.launcher = self._kernels.bind(call.table, self.first_result + len(call.results)), data
        return call

    def run(self, *given: Any, state: torch.Tensor | None = None) -> Sequence[torch.Tensor]:
        call = self.call_for(given[self.interface.tensors :])
        _tensors, addresses = self.readable(call, given)
        results, (launch, data) = [_empty_strided(*result) for result in call.results], call.launcher
        kept = self._state if state is None else state
        launch([0, address_of(kept), address_of(data), *addresses, *map(address_of, results)])
        for _ in self.interface.errors:
            if not results.pop():
                return self.in_pytorch(*given)  # It raises PyTorch's own error.
        return self.with_gaps(call, results) if call.gaps else results


class _FoldingKernel:
    """Its module keeps what it makes of its weights, in a state for each set of them."""

    def __init__(self, piece: CompiledPiece) -> None:
        self._piece, self._kernel, self._folding = piece, _CpuKernel(piece), Folding()
        self._weights = [piece.interface.read[place] for place in piece.module.weights]

    @functools.cached_property
    def _plain(self) -> _CpuKernel:
        assert self._piece.plain
        return _CpuKernel(replace(self._piece, module=self._piece.plain()))

    def run(self, *given: Any) -> Sequence[torch.Tensor]:
        kernel = self._kernel

        def fold() -> torch.Tensor:
            _tensors, addresses = kernel.readable(kernel.call_for(given[kernel.interface.tensors :]), given)
            return kernel.new_state(addresses)

        state = self._folding.state_for([given[position] for position in self._weights], fold)
        return self._plain.run(*given) if state is None else kernel.run(*given, state=state)
