"""A kernel, decoded into steps that any value domain can run."""

from functools import cached_property

from symfuse.errors import Unsupported, UsageError
from symfuse.ptx import (
    barriers,
    bulk,
    collectives,
    placement,
    scalar,
    spaces,
    tensor_maps,
    transfers,
    wgmma,
    wmma,
)
from symfuse.ptx.flow import Flow
from symfuse.ptx.in_flight import RegisterUses
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import Gated, Malformed, NotModelled, Reader, Step, reader
from symfuse.ptx.syntax import Immediate, Instruction, Kernel, Symbol
from symfuse.ptx.threads import Threads

_DECODERS = scalar.DECODERS | spaces.DECODERS | transfers.DECODERS | collectives.DECODERS | wmma.DECODERS
_DECODERS |= barriers.DECODERS | bulk.DECODERS | tensor_maps.DECODERS | wgmma.DECODERS
_BRANCHES = ("bra", "ret", "exit")
_WHOLE_WARP = (Immediate(-1), Immediate(0xFFFFFFFF))


class Program:
    """`members[i]` reads the mask of lanes that instruction i waits for; `barriers` wait for the block,
    `warpgroups` for four warps, and `gates` for a signal.

    `holders` may hold the address of a variable, and `may_inspect` says that the kernel may look at one.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.flow = kernel, Flow(kernel)
        self.steps: list[Step] = []
        self.guards = [reader(item.guard, "pred") if item.guard else None for item in kernel.instructions]
        self.members: dict[int, Reader] = {}
        self.barriers: set[int] = set()
        self.warpgroups: set[int] = set()
        self.gates: dict[int, Gated] = {}
        self.products = RegisterUses(kernel)
        self.holders = placement.address_holders(kernel)
        self.may_inspect = self.has_masked_syncs = False
        for index, instruction in enumerate(kernel.instructions):
            try:
                step = self._decode(instruction)
                watched = placement.watched(instruction, step, self.holders)
                self.may_inspect |= watched is not step
                self._note_waiting(index, instruction, step)
                self.steps.append(self.products.watched(instruction, watched))
            except NotModelled:
                self.steps.append(_refuse)
            except Malformed as error:
                place = f"{kernel.origin}:{instruction.line}"
                raise UsageError(f"malformed PTX: {instruction.name} {error}", place) from None

    def _decode(self, instruction: Instruction) -> Step:
        called = Symbol("__assertfail") in instruction.operands
        if instruction.opcode == "trap" or called:
            return _trap
        if instruction.opcode in _BRANCHES or Symbol("vprintf") in instruction.operands:
            return lambda machine, threads: None
        if instruction.is_bulk_copy:
            return bulk.decode(instruction)
        if self._is_signal(instruction):
            return barriers.decode(instruction)
        if instruction.opcode not in _DECODERS:
            raise NotModelled
        return _DECODERS[instruction.opcode](instruction)

    def _is_signal(self, instruction: Instruction) -> bool:
        """Warps with roles of their own may meet at a `barrier.sync` that each has in another place."""
        is_unaligned = instruction.opcode == "barrier" and {"aligned", "red"}.isdisjoint(
            instruction.modifiers
        )
        return instruction.is_partial_barrier or (is_unaligned and self.kernel.has_signals)

    def _note_waiting(self, index: int, instruction: Instruction, step: Step) -> None:
        if isinstance(step, Gated):
            self.gates[index] = step
        elif self._is_signal(instruction):
            return
        elif instruction.opcode == "wgmma":
            self.warpgroups.add(index)
        elif instruction.opcode in ("bar", "barrier") and "warp" not in instruction.modifiers:
            self.barriers.add(index)
        elif (
            instruction.opcode in ("mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")
            or "cp_fenceproxy" in instruction.modifiers
        ):
            self.members[index] = reader(Immediate(-1), "b32")
        elif instruction.opcode in ("shfl", "vote", "elect", "redux", "bar", "barrier"):
            if not instruction.operands:
                raise Malformed("needs a member mask")
            mask = instruction.operands[-1]
            self.members[index] = reader(mask, "b32")
            self.has_masked_syncs |= "warp" in instruction.modifiers and mask not in _WHOLE_WARP

    def waits(self, index: int) -> bool:
        """Whether an instruction waits for other threads."""
        return (
            index in self.barriers or index in self.members or index in self.gates or index in self.warpgroups
        )

    def synchronizes(self, index: int) -> bool:
        """Whether an instruction orders accesses, or depends on which threads run it together."""
        instruction = self.kernel.instructions[index]
        orders_copies = instruction.opcode == "cp" and {"ca", "cg"}.isdisjoint(instruction.modifiers)
        signals = self.kernel.has_signals and instruction.opcode in (
            "mbarrier",
            "bar",
            "barrier",
            "fence",
            "tensormap",
        )
        return self.waits(index) or orders_copies or signals or instruction.opcode == "activemask"

    def is_peek(self, index: int) -> bool:
        """Whether it polls an mbarrier and may go on if that fails, so that timing picks the path."""
        instructions = self.kernel.instructions
        if index not in self.gates or instructions[index].opcode != "mbarrier":
            return False
        waiting, seen = [index + 1], set()
        while waiting:
            at = waiting.pop()
            if at in seen or at == self.flow.end:
                continue
            seen.add(at)
            if at in self.flow.targets:
                waiting += [self.flow.targets[at]] + [at + 1] * (instructions[at].guard is not None)
            elif instructions[at].opcode in ("selp", "setp", "not", "mov", "nanosleep"):
                waiting.append(at + 1)
        return index not in seen

    def live(self, index: int) -> frozenset[str]:
        """The registers that may be read at or after an instruction, and perhaps a few more."""
        if index >= self.flow.end:
            return frozenset()
        block = self.flow.block_of[index]
        return self._live_in[block] if index == block else self._live_in[block] | self._uses[block][1]

    @cached_property
    def _uses(self) -> dict[int, tuple[set[str], set[str], set[str]]]:
        """For each block: the registers read before any write, those written, and those surely written."""
        uses: dict[int, tuple[set[str], set[str], set[str]]] = {
            b: (set(), set(), set()) for b in self.flow.starts
        }
        for block, instruction in zip(self.flow.block_of, self.kernel.instructions, strict=True):
            read, written, killed = uses[block]
            sources, targets = instruction.registers
            read |= sources - killed
            written |= targets
            killed.update(() if instruction.guard else targets)
        return uses

    @cached_property
    def _live_in(self) -> dict[int, frozenset[str]]:
        live = dict.fromkeys(self.flow.starts, frozenset[str]())
        changed = True
        while changed:
            changed = False
            for block in sorted(self.flow.starts, reverse=True):
                read, _, killed = self._uses[block]
                after = frozenset[str]().union(*(live[other] for other in self.flow.successors[block]))
                found = (after - killed) | read
                changed |= found != live[block]
                live[block] = found
        return live


def _refuse(machine: Machine, threads: Threads) -> None:
    instruction = machine.instruction
    callee = [
        item.name
        for item in instruction.operands
        if isinstance(item, Symbol) and instruction.opcode == "call"
    ]
    raise Unsupported(
        f"the instruction {' '.join([instruction.name, *callee])} is not modelled", machine.location
    )


def _trap(machine: Machine, threads: Threads) -> None:
    machine.report("trap", threads.lanes[0], "traps or fails an assertion")
