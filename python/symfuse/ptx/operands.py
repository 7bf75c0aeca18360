"""Operands, decoded once into functions that read or write them for a group of threads."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from symfuse.ptx.arithmetic import operation
from symfuse.ptx.domain import Domain, Value
from symfuse.ptx.machine import Machine
from symfuse.ptx.syntax import (
    BITS,
    RAW,
    Address,
    Group,
    Immediate,
    Instruction,
    Operand,
    Register,
    Symbol,
    encode,
)
from symfuse.ptx.threads import Threads

Reader = Callable[[Machine, Threads], Value]
Writer = Callable[[Machine, Threads, Value], None]
Step = Callable[[Machine, Threads], None]


@dataclass(frozen=True)
class Gated:
    """A step at which each thread waits until `is_open` says that it may go on."""

    step: Step
    is_open: Callable[[Machine, Threads], np.ndarray]

    def __call__(self, machine: Machine, threads: Threads) -> None:
        self.step(machine, threads)


class Malformed(Exception):
    """An instruction whose operands do not fit its opcode."""


class NotModelled(Exception):
    """An instruction, or a form of one, that has no semantics here."""


def operands(instruction: Instruction, *counts: int) -> tuple[Operand, ...]:
    if len(instruction.operands) not in counts:
        raise Malformed(f"takes {' or '.join(map(str, counts))} operands, not {len(instruction.operands)}")
    return instruction.operands


def groups_left(instruction: Instruction) -> int:
    """How many groups a `wait_group` leaves in flight."""
    (groups,) = operands(instruction, 1)
    if not isinstance(groups, Immediate) or groups.value not in range(1 << 16):
        raise Malformed("needs a constant number of groups")
    return int(groups.value)


def moved(domain: Domain, start: Value, offsets: np.ndarray, type: str = "") -> Value:
    """An integer plus each of some offsets, in its own `type`."""
    type = type or f"u{8 * domain.peek(start).itemsize}"
    return domain.apply(operation("add", type), start, domain.known(offsets.astype(RAW[BITS[type]])))


def last_type(instruction: Instruction) -> str:
    if not instruction.types:
        raise NotModelled
    return instruction.types[-1]


def choice(instruction: Instruction, among: Collection[str]) -> str:
    """The one modifier that an instruction has out of some."""
    found = [modifier for modifier in instruction.modifiers if modifier in among]
    if len(found) != 1:
        raise NotModelled
    return found[0]


def items(operand: Operand, count: int | None = None) -> tuple[Operand, ...]:
    found = operand.items if isinstance(operand, Group) else (operand,)
    if count is not None and len(found) != count:
        raise Malformed(f"needs {count} registers in braces, not {len(found)}")
    return found


def _divides(group: Group, bits: int) -> bool:
    return len(group.items) in (2, 4) and bits // len(group.items) >= 8


def reader(operand: Operand, type: str) -> Reader:
    bits = BITS[type]
    if isinstance(operand, Immediate):
        if not operand.fits(type):
            raise Malformed(f"has a literal that cannot be read as .{type}")
        literal = encode(operand, type)
        return lambda machine, threads: machine.domain.known(literal)
    if isinstance(operand, Symbol) and bits > 1:
        return lambda machine, threads: machine.symbol(operand, bits, threads)
    if isinstance(operand, Group) and _divides(operand, bits):
        width = bits // len(operand.items)
        parts = [reader(item, f"b{width}") for item in operand.items]
        return lambda machine, threads: machine.domain.pack([part(machine, threads) for part in parts], width)
    if not isinstance(operand, Register) or operand.bits < bits or (bits == 1) != (operand.bits == 1):
        raise Malformed(f"has an operand that cannot be read as .{type}")
    if operand.negated and bits > 1:
        raise Malformed("negates an operand that is no predicate")
    if operand.negated or operand.bits > bits:
        fit = (
            operation("not", "pred") if operand.negated else operation("cvt", f"u{bits}", f"u{operand.bits}")
        )
        return lambda machine, threads: machine.domain.apply(fit, threads.get(operand))
    return lambda machine, threads: threads.get(operand)


def writer(operand: Operand, type: str) -> Writer:
    bits = BITS[type]
    if operand == Symbol("_"):
        return lambda machine, threads, value: None
    if isinstance(operand, Group) and _divides(operand, bits):
        width = bits // len(operand.items)
        parts = [writer(item, f"b{width}") for item in operand.items]

        def scatter(machine: Machine, threads: Threads, value: Value) -> None:
            for part, piece in zip(parts, machine.domain.unpack(value, width, len(parts)), strict=True):
                part(machine, threads, piece)

        return scatter
    if not isinstance(operand, Register) or operand.bits < bits or (bits == 1) != (operand.bits == 1):
        raise Malformed(f"has a destination that cannot hold .{type}")
    if operand.bits > bits:
        kind = "s" if type[0] == "s" else "u"
        extend = operation("cvt", f"{kind}{operand.bits}", f"{kind}{bits}")
        return lambda machine, threads, value: threads.set(operand, machine.domain.apply(extend, value))
    return lambda machine, threads, value: threads.set(operand, value)


def address_reader(operand: Operand) -> Reader:
    if not isinstance(operand, Address) or operand.coordinates:
        raise Malformed("needs an address in brackets")
    type = f"u{operand.base.bits}" if isinstance(operand.base, Register) else "u64"
    if type not in ("u32", "u64"):
        raise Malformed("needs a 32-bit or 64-bit address")
    base = reader(operand.base, type)
    if not operand.offset:
        return base
    offset, add = reader(Immediate(operand.offset), type), operation("add", type)
    return lambda machine, threads: machine.domain.apply(
        add, base(machine, threads), offset(machine, threads)
    )
