"""Calls a compiled piece on PyTorch's own memory: what is common to the CPU and to CUDA."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from symfuse.errors import CompileError
from symfuse.pytorch.compiled import CompiledPiece
from symfuse.pytorch.tensors import address_of, dense_strides, lie_alike
from symfuse.runtime.tables import FIRST_ARGUMENT, Module, Table

_SHAPE_AND_TYPE = operator.attrgetter("shape", "dtype")
_FLAG = ((), (), torch.int64)


@dataclass
class Call:
    """All that a piece's sizes decide.

    Arguments with the `expected` shapes and types, and the `usual` strides, are read where they lie. `dense`
    has the strides that their copies would get. `results` has the arguments of `empty_strided` for each, and
    `gaps` the strides that some must then be copied to.
    """

    table: Table
    expected: list[tuple[tuple[int, ...], torch.dtype]]
    usual: list[tuple[int, ...] | None]
    dense: list[tuple[int, ...]]
    results: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]
    gaps: dict[int, tuple[int, ...]]
    launcher: Any = None
    count: int = 0


class Kernel:
    """A piece that takes and gives tensors as its nodes do in PyTorch."""

    remembered_sizes = 256

    def __init__(self, piece: CompiledPiece, device: torch.device) -> None:
        self.interface, self.module, self.device = piece.interface, piece.module, device
        self.first_result = FIRST_ARGUMENT + len(piece.interface.arguments)
        self._alignment, self._positions = (
            piece.alignment,
            piece.interface.read[: len(piece.interface.arguments)],
        )
        self.call_for = functools.lru_cache(self.remembered_sizes)(self._call_for)

    @functools.cached_property
    def in_pytorch(self) -> Callable[..., Any]:
        return self.interface.in_pytorch.function()

    def _call_for(self, sizes: Sequence[int]) -> Call:
        interface = self.interface
        table = _table(self.module, tuple(interface.module_arguments(sizes)))
        call, (arguments, results) = Call(table, [], [], [], [], {}), interface.layouts(sizes)
        for operand, (shape, strides) in zip(interface.arguments, arguments):
            call.dense.append(dense := dense_strides(shape, operand.order))
            call.expected.append((shape, operand.dtype))
            is_usable = strides is not None and lie_alike(shape, strides, dense) and not operand.needs_copy
            call.usual.append(strides if is_usable else None)
        for position, (operand, (shape, strides)) in enumerate(zip(interface.results, results)):
            dense = dense_strides(shape, operand.order)
            if strides is None or not all(stride > 0 for stride in strides):
                strides = dense
            elif not lie_alike(shape, strides, dense):
                call.gaps[position], strides = strides, dense
            call.results.append((shape, strides, operand.dtype))
        call.results += [_FLAG] * len(interface.errors)
        if table.result_bytes != [math.prod(shape) * dtype.itemsize for shape, _, dtype in call.results]:
            raise CompileError(f"the module for {interface.place} gives results of other sizes than PyTorch")
        return call

    def readable(self, call: Call, given: Sequence[Any]) -> tuple[list[torch.Tensor], list[int]]:
        """The module's tensors, which the caller keeps alive, and their addresses."""
        tensors = [given[position] for position in self._positions]
        if list(map(_SHAPE_AND_TYPE, tensors)) != call.expected:
            raise self._mismatch(call, tensors)
        if list(map(torch.Tensor.stride, tensors)) == call.usual:
            addresses = list(map(address_of, tensors))
            if math.gcd(self._alignment, *addresses) == self._alignment:
                return tensors, addresses
        tensors = list(map(self._dense, tensors, call.dense))
        return tensors, list(map(address_of, tensors))

    def _dense(self, tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
        if (
            tensor.device != self.device
        ):  # A scalar. Unlike a copy, a fill neither waits nor spoils a capture.
            return torch.full((), tensor.item(), dtype=tensor.dtype, device=self.device)
        is_placed = (
            lie_alike(tensor.shape, tensor.stride(), strides) and address_of(tensor) % self._alignment == 0
        )
        if is_placed and not tensor.is_neg():
            return tensor
        return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor.detach())

    def _mismatch(self, call: Call, tensors: Sequence[torch.Tensor]) -> RuntimeError:
        (shape, dtype), (traced_shape, traced_type) = next(
            pair for pair in zip(map(_SHAPE_AND_TYPE, tensors), call.expected) if pair[0] != pair[1]
        )
        return RuntimeError(
            f"{self.interface.place} was traced for {traced_type}{list(traced_shape)}, and is given "
            f"{dtype}{list(shape)}; check the fake implementations of the custom operators before it"
        )

    @staticmethod
    def with_gaps(call: Call, results: list[torch.Tensor]) -> list[torch.Tensor]:
        for position, strides in call.gaps.items():
            dense = results[position]
            results[position] = dense.new_empty_strided(dense.shape, strides).copy_(dense)
        return results

    def bytes_on_device(self, data: bytes, size: int) -> torch.Tensor:
        """So much memory, which starts with `data`."""
        with torch.inference_mode(False):
            memory = torch.empty(size, dtype=torch.uint8, device=self.device)
            if data:
                memory[: len(data)].copy_(torch.frombuffer(bytearray(data), dtype=torch.uint8))
        return memory


@functools.lru_cache(Kernel.remembered_sizes)
def _table(module: Module, arguments: tuple[Any, ...]) -> Table:
    """A model's layers share a module, and meet new sizes one after another."""
    if (table := module.table(arguments)) is None:
        from symfuse.runtime.tracing import add_path

        add_path(module, arguments)
        table = module.table(arguments)
    assert table is not None
    return table
