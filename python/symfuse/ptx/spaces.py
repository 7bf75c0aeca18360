"""Semantics of the instructions that convert an address between spaces, or ask which it is in."""

from collections.abc import Callable

import numpy as np

from symfuse.ptx.addresses import APERTURES, FIRST_GLOBAL, SMALL_SPAN, in_block
from symfuse.ptx.arithmetic import operation
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import Malformed, NotModelled, Step, choice, operands, reader, writer
from symfuse.ptx.syntax import Immediate, Instruction
from symfuse.ptx.threads import Threads
from symfuse.ptx.transfers import space_of


def _named_space(instruction: Instruction) -> str:
    if (space := space_of(instruction)) == "generic":
        raise Malformed("needs a state space")
    if instruction.opcode == "isspacep" and "shared::cluster" in instruction.modifiers:
        raise NotModelled
    return space


def _convert(instruction: Instruction) -> Step:
    target, source = operands(instruction, 2)
    type, aperture = choice(instruction, ("u32", "u64")), APERTURES[_named_space(instruction)]
    write, read = writer(target, type), reader(source, type)
    if not aperture:
        return lambda machine, threads: write(machine, threads, read(machine, threads))
    move = operation("sub" if "to" in instruction.modifiers else "add", type)
    distance = reader(Immediate(aperture), type)
    return lambda machine, threads: write(
        machine, threads, machine.domain.apply(move, read(machine, threads), distance(machine, threads))
    )


def _is_in_space(instruction: Instruction) -> Step:
    target, source = operands(instruction, 2)
    space, write, read = _named_space(instruction), writer(target, "pred"), reader(source, "u64")
    bounds = (FIRST_GLOBAL, 1 << 62) if space == "global" else (APERTURES[space], SMALL_SPAN)
    start, span = (reader(Immediate(bound), "u64") for bound in bounds)
    subtract, is_below = operation("sub", "u64"), operation("lt", "pred", "u64")

    def step(machine: Machine, threads: Threads) -> None:
        offset = machine.domain.apply(subtract, read(machine, threads), start(machine, threads))
        write(machine, threads, machine.domain.apply(is_below, offset, span(machine, threads)))

    return step


def _in_other_block(instruction: Instruction) -> Step:
    target, source, block = operands(instruction, 3)
    type, aperture = (
        choice(instruction, ("u32", "u64")),
        APERTURES["shared"] * (space_of(instruction) == "generic"),
    )
    write, reads = writer(target, type), (reader(source, type), reader(block, "u32"))

    def step(machine: Machine, threads: Threads) -> None:
        address, rank = (
            machine.domain.resolve(read(machine, threads), "mapa").astype(np.int64) for read in reads
        )
        remote = in_block(address - aperture, rank) + aperture
        write(machine, threads, machine.domain.known(remote.astype(f"u{int(type[1:]) // 8}")))

    return step


DECODERS: dict[str, Callable[[Instruction], Step]] = {
    "cvta": _convert,
    "isspacep": _is_in_space,
    "mapa": _in_other_block,
}
