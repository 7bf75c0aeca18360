"""Semantics of loads, stores, atomics and asynchronous copies."""

from collections.abc import Callable

import numpy as np

from symfuse.errors import Unsupported
from symfuse.ptx.addresses import APERTURES
from symfuse.ptx.arithmetic import implementation, operation
from symfuse.ptx.domain import Value, spread
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import (
    Malformed,
    NotModelled,
    Reader,
    Step,
    address_reader,
    choice,
    groups_left,
    items,
    last_type,
    operands,
    reader,
    writer,
)
from symfuse.ptx.syntax import BITS, Address, Immediate, Instruction, Operand, Register, Symbol
from symfuse.ptx.threads import Threads

_ATOMICS = {"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}


def space_of(instruction: Instruction) -> str:
    for modifier in instruction.modifiers:
        space = modifier.partition("::")[0]
        if space in ("global", "shared", "local", "const", "param"):
            return space
    return "generic"


def place_of(instruction: Instruction, place: Operand) -> tuple[str, Reader]:
    """The space that an instruction accesses, and its address there."""
    space, address = space_of(instruction), address_reader(place)
    if space != "generic" or not isinstance(place, Address) or not isinstance(name := place.base, Symbol):
        return space, address

    def generic(machine: Machine, threads: Threads) -> Value:
        # In a generic access, the name of a variable stands for its generic address.
        own = address(machine, threads)
        aperture = APERTURES[machine.regions[name.name].space] if name.name in machine.regions else 0
        return machine.domain.apply(
            operation("add", "u64"), own, machine.domain.known(np.array([aperture], np.uint64))
        )

    return space, generic


def _count(instruction: Instruction) -> int:
    return next((int(name[1]) for name in instruction.modifiers if name in ("v2", "v4", "v8")), 1)


def _stored_type(instruction: Instruction) -> str:
    if "async" in instruction.modifiers or "bulk" in instruction.modifiers:
        raise NotModelled
    if (type := last_type(instruction)) == "pred":
        raise Malformed("cannot keep a predicate in memory")
    return type


def _hints(instruction: Instruction) -> int:
    return int("L2::cache_hint" in instruction.modifiers)


def _load(instruction: Instruction) -> Step:
    target, place, *_ = operands(instruction, 2 + _hints(instruction))
    type, (space, address) = _stored_type(instruction), place_of(instruction, place)
    writes = [writer(item, type) for item in items(target, _count(instruction))]
    is_argument = space == "param" and isinstance(place, Address) and isinstance(place.base, Symbol)

    def step(machine: Machine, threads: Threads) -> None:
        # A kernel's arguments are the same for every thread, so one lane reads them for all.
        uniform = is_argument and place.base.name in machine.launch.argument_names  # type: ignore[union-attr]
        lanes = threads.lanes[:1] if uniform else threads.lanes
        values = machine.memory.load(lanes, address(machine, threads), space, BITS[type], len(writes))
        for write, value in zip(writes, values, strict=True):
            write(machine, threads, value)

    return step


def _store(instruction: Instruction) -> Step:
    place, source, *_ = operands(instruction, 2 + _hints(instruction))
    type, (space, address) = _stored_type(instruction), place_of(instruction, place)
    reads = [reader(item, type) for item in items(source, _count(instruction))]

    def step(machine: Machine, threads: Threads) -> None:
        values = [read(machine, threads) for read in reads]
        machine.memory.store(threads.lanes, address(machine, threads), space, BITS[type], values)

    return step


def _atomic(instruction: Instruction) -> Step:
    type, name = _stored_type(instruction), choice(instruction, _ATOMICS)
    if _count(instruction) > 1:
        raise NotModelled
    if name not in ("exch", "cas") and implementation(operation(name, type.removesuffix("x2"))) is None:
        raise NotModelled
    returns, count = instruction.opcode == "atom", 2 if name == "cas" else 1
    found = operands(instruction, returns + 1 + count + _hints(instruction))
    write = writer(found[0] if returns else Symbol("_"), type)
    (space, address), op = place_of(instruction, found[returns]), operation(name, type)
    reads = [reader(item, type) for item in found[returns + 1 :][:count]]

    def step(machine: Machine, threads: Threads) -> None:
        values = [read(machine, threads) for read in reads]
        write(
            machine,
            threads,
            machine.memory.update(threads.lanes, address(machine, threads), space, op, values),
        )

    return step


def _copy(instruction: Instruction) -> Step:
    form = instruction.modifiers[:2]
    if form == ("async", "commit_group"):
        return lambda machine, threads: np.add.at(machine.memory.commits, threads.lanes, 1)
    if form == ("async", "wait_all"):
        return lambda machine, threads: machine.memory.wait_for_copies(threads.lanes, -1)
    if form == ("async", "wait_group"):
        groups = groups_left(instruction)
        return lambda machine, threads: machine.memory.wait_for_copies(threads.lanes, groups)
    if form not in (("async", "ca"), ("async", "cg")):
        raise NotModelled
    return _asynchronous_copy(instruction)


def _asynchronous_copy(instruction: Instruction) -> Step:
    """The data moves at once; the sanitizer keeps everyone away from it until the thread has waited."""
    hints = _hints(instruction)
    found = operands(instruction, 3 + hints, 4 + hints)
    target, source, amount, *limit = found[: len(found) - hints]
    if not isinstance(amount, Immediate) or amount.value not in (4, 8, 16):
        raise Malformed("copies 4, 8 or 16 bytes")
    if amount.value != 16 and "cg" in instruction.modifiers:
        raise Malformed("copies 16 bytes")
    size, to, origin = int(amount.value), address_reader(target), address_reader(source)
    ignores = bool(limit) and isinstance(limit[0], Register) and limit[0].bits == 1
    read_limit = reader(limit[0] if limit else amount, "pred" if ignores else "u32")

    def step(machine: Machine, threads: Threads) -> None:
        domain, memory = machine.domain, machine.memory
        given = domain.resolve(read_limit(machine, threads), "the size of a copy")
        sizes = np.where(given, 0, size) if ignores else given
        address, bits = origin(machine, threads), 32
        if (sizes == size).all():
            values = memory.load(threads.lanes, address, "global", bits, size // 4)
        else:
            sizes, bits = spread(sizes, threads.width), 16 if (sizes % 4).any() else 32
            if (sizes % 2).any() or (sizes > size).any():
                raise Unsupported(
                    f"cp.async of {size} bytes with an odd or larger source size", machine.location
                )
            values = [domain.known(np.zeros(1, f"u{bits // 8}"))] * (size * 8 // bits)
            if len(whole := np.flatnonzero(sizes == size)):
                loaded = memory.load(
                    threads.lanes[whole], domain.take(address, whole), "global", bits, len(values)
                )
                values = [
                    domain.put(zero, whole, new, threads.width)
                    for zero, new in zip(values, loaded, strict=True)
                ]
            for index in range(len(values)):
                start = index * bits // 8
                if len(part := np.flatnonzero((sizes > start) & (sizes < size))):
                    offset = domain.known(np.array([start], np.uint64))
                    place = domain.apply(operation("add", "u64"), domain.take(address, part), offset)
                    (piece,) = memory.load(threads.lanes[part], place, "global", bits, 1)
                    values[index] = domain.put(values[index], part, piece, threads.width)
        memory.start_copies(memory.store(threads.lanes, to(machine, threads), "shared", bits, values))

    return step


def _without_effect(instruction: Instruction) -> Step:
    return lambda machine, threads: None


DECODERS: dict[str, Callable[[Instruction], Step]] = {
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "atom": _atomic,
    "red": _atomic,
    "cp": _copy,
    **dict.fromkeys(
        ("membar", "griddepcontrol", "prefetch", "prefetchu", "nanosleep", "createpolicy"), _without_effect
    ),
}
