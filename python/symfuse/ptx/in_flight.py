"""Watches the registers of each `wgmma`, which nothing else may touch until it has been waited for.

Compilers do `mov` a total before that, and ptxas takes it for a new name. So the copy is watched in turn.
"""

from collections import defaultdict

import numpy as np

from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import Step
from symfuse.ptx.syntax import Group, Instruction, Kernel, registers_in
from symfuse.ptx.threads import Threads


class RegisterUses:
    """For each register, the products that accumulate in it, and those that read it as A. `copies` are the
    registers that moves can reach from a total."""

    def __init__(self, kernel: Kernel) -> None:
        self.sites = [index for index, item in enumerate(kernel.instructions) if item.is_async_product]
        self.results: dict[str, set[int]] = defaultdict(set)
        self.factors: dict[str, set[int]] = defaultdict(set)
        for site in self.sites:
            for uses, operand in zip((self.results, self.factors), kernel.instructions[site].operands):
                for name in registers_in(operand) if isinstance(operand, Group) else ():
                    uses[name].add(site)
        moves = defaultdict[str, set[str]](set)
        for read, written in (
            item.registers for item in kernel.instructions if self.sites and item.opcode == "mov"
        ):
            for name in read:
                moves[name] |= written
        self.copies, waiting = set[str](), list(self.results)
        while waiting:
            reached = moves.pop(waiting.pop(), set())
            self.copies |= reached
            waiting += reached

    def watched(self, instruction: Instruction, step: Step) -> Step:
        """The step, made to report a touch of a register that a product in flight uses."""
        if not self.sites:
            return step
        read, written = instruction.registers
        if instruction.is_async_product:  # Products may follow each other in one accumulator.
            read, written = read - written, set()
        changed = {
            site for name in written for uses in (self.results, self.factors) for site in uses.get(name, ())
        }
        sources = {site for name in read for site in self.results.get(name, ())}
        copied, targets, is_move = read & self.copies, written & self.copies, instruction.opcode == "mov"

        def watching(machine: Machine, threads: Threads) -> None:
            signals = machine.signals
            leaders = signals.leaders(threads.lanes)
            ended = signals.products.ended[leaders]
            awaited = [signals.issued[site][leaders] for site in sources]
            awaited += (signals.copied[name][threads.lanes] for name in copied)
            last = np.max([np.full(threads.width, -1), *awaited], axis=0)
            if not is_move and (early := last >= ended).any():
                machine.report(
                    "async-read", threads.lanes[early][0], "reads a total before it has waited for its wgmma"
                )
            for site in changed:
                if (early := signals.issued[site][leaders] >= ended).any():
                    place = machine.kernel.locate(machine.kernel.instructions[site])
                    what = f"writes a register of the wgmma at {place} before it has waited for that"
                    machine.report("race", threads.lanes[early][0], what)
                signals.fenced[site][leaders] = False
            for name in targets:
                signals.copied[name][threads.lanes] = last if is_move else -1
            step(machine, threads)

        return watching if changed or sources or copied or targets else step
