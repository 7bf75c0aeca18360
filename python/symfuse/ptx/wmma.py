"""Semantics of `wmma`.

PTX leaves the layout of its fragments open, so a correct kernel works with any. Here a lane holds consecutive
elements in row-major order; a fragment with room to spare repeats them.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from symfuse.ptx.arithmetic import operation
from symfuse.ptx.collectives import has_whole_warps
from symfuse.ptx.domain import Value
from symfuse.ptx.operands import NotModelled, Step, address_reader, items, operands, reader, writer
from symfuse.ptx.syntax import BITS, WARP, Address, Immediate, Instruction, Operand, Register
from symfuse.ptx.threads import Threads
from symfuse.ptx.transfers import space_of

if TYPE_CHECKING:
    from symfuse.ptx.machine import Machine

_TYPES = ("f16", "bf16", "tf32", "f32")


class _Fragment:
    def __init__(self, operand: Operand, rows: int, columns: int, type: str) -> None:
        self.columns, self.bits, self.each = columns, BITS[type], rows * columns // WARP
        self.registers = items(operand)
        self.reads = [reader(register, "b32") for register in self.registers]
        self.writes = [writer(register, "b32") for register in self.registers]

    def get(self, machine: "Machine", threads: Threads) -> list[Value]:
        values = [read(machine, threads) for read in self.reads]
        if self.bits == 16:
            values = [half for value in values for half in machine.domain.unpack(value, 16, 2)]
        return values[: self.each]

    def matrices(self, machine: "Machine", threads: Threads) -> Value:
        joined = machine.domain.concatenate(self.get(machine, threads), threads.width)
        return machine.domain.take(
            joined, np.arange(self.each * threads.width).reshape(self.each, -1).T.ravel()
        )

    def set(self, machine: "Machine", threads: Threads, values: list[Value]) -> None:
        if self.bits == 16:
            values = [machine.domain.pack(values[start : start + 2], 16) for start in range(0, self.each, 2)]
        for number, write in enumerate(self.writes):
            write(machine, threads, values[number % len(values)])


def _decode(instruction: Instruction) -> Step:
    shape = re.search(r"\.m(\d+)n(\d+)k(\d+)", instruction.name)
    if not shape or not instruction.types or any(type not in _TYPES for type in instruction.types):
        raise NotModelled
    m, n, k = map(int, shape.groups())
    if instruction.modifiers[0] == "mma":
        return _multiply(instruction, m, n, k)
    return _transfer(instruction, *{"a": (m, k), "b": (k, n)}.get(instruction.modifiers[1], (m, n)))


def _multiply(instruction: Instruction, m: int, n: int, k: int) -> Step:
    result, *inputs, accumulator = instruction.types
    types = result, inputs[0] if inputs else "f16", accumulator
    shapes = [(m, n, result), (m, k, types[1]), (k, n, types[1]), (m, n, accumulator)]
    target, *sources = (
        _Fragment(item, *shape) for item, shape in zip(operands(instruction, 4), shapes, strict=True)
    )

    def step(machine: "Machine", threads: Threads) -> None:
        if has_whole_warps(machine, threads):
            a, b, c = (source.matrices(machine, threads) for source in sources)
            product = machine.domain.matmul(a, b, c, (threads.width // WARP, m, n, k), types)
            parts = [slice(first, None, target.each) for first in range(target.each)]
            target.set(machine, threads, [machine.domain.take(product, part) for part in parts])

    return step


def _transfer(instruction: Instruction, rows: int, columns: int) -> Step:
    loads, by_rows = instruction.modifiers[0] == "load", "row" in instruction.modifiers
    first, second, *rest = operands(instruction, 2, 3)
    registers, place = (first, second) if loads else (second, first)
    fragment, space = _Fragment(registers, rows, columns, instruction.types[-1]), space_of(instruction)
    address, read_stride = (
        address_reader(place),
        reader(rest[0] if rest else Immediate(columns if by_rows else rows), "u32"),
    )
    is_short = isinstance(place, Address) and isinstance(place.base, Register) and place.base.bits == 32
    add, size = operation("add", "u32" if is_short else "u64"), fragment.bits // 8

    def step(machine: "Machine", threads: Threads) -> None:
        if not has_whole_warps(machine, threads):
            return
        domain, base = machine.domain, address(machine, threads)
        stride = domain.resolve(read_stride(machine, threads), "a matrix's stride").astype(np.int64)
        values = [] if loads else fragment.get(machine, threads)
        for number in range(fragment.each):
            row, column = np.divmod(threads.lanes % WARP * fragment.each + number, columns)
            offset = size * (row * stride + column if by_rows else column * stride + row)
            at = domain.apply(add, base, domain.known(offset.astype(np.uint32 if is_short else np.uint64)))
            if loads:
                values += machine.memory.load(threads.lanes, at, space, fragment.bits, 1)
            else:
                machine.memory.store(threads.lanes, at, space, fragment.bits, [values[number]])
        if loads:
            fragment.set(machine, threads, values)

    def converged(machine: "Machine", threads: Threads) -> None:
        # Which lane moves which element is open, so the warp's accesses are ordered around the instruction.
        machine.clock.pass_warp_sync(threads.lanes)
        step(machine, threads)
        machine.clock.pass_warp_sync(threads.lanes)

    return converged


DECODERS: dict[str, Callable[[Instruction], Step]] = {"wmma": _decode}
