"""The interpreter's scheduler, extended to bundles of blocks and to branches on data."""

import numpy as np

from symfuse.check.execute.bundle import Known
from symfuse.check.execute.domain import Symbolic
from symfuse.check.execute.graph import ONE, ZERO, Sameness, is_constant
from symfuse.check.execute.indirect import IndirectMemory
from symfuse.check.execute.memory import BlocksInteract, Branch, Effects
from symfuse.check.execute.polls import is_a_wait
from symfuse.check.execute.values import Derived, Value
from symfuse.errors import Unsupported
from symfuse.ptx.arithmetic import operation
from symfuse.ptx.batch import CLOCKS
from symfuse.ptx.domain import spread
from symfuse.ptx.findings import Endless, KernelFault
from symfuse.ptx.launch import Launch
from symfuse.ptx.program import Program
from symfuse.ptx.scheduler import Scheduler
from symfuse.ptx.syntax import Symbol
from symfuse.ptx.threads import Threads

_DEEPEST_BRANCH = 48


class SymbolicScheduler(Scheduler):
    """With a bundle of several blocks, `blocks` lists them all and only the first is run."""

    memory: IndirectMemory
    domain: Symbolic

    def __init__(
        self, program: Program, launch: Launch, blocks: np.ndarray, effects: Effects, same: Sameness
    ) -> None:
        assert isinstance(launch.domain, Symbolic)
        if launch.cluster_size > 1 and launch.domain.bundle.count > 1:
            raise BlocksInteract
        self.members, self.effects = blocks, effects
        super().__init__(program, launch, blocks[:1] if launch.domain.bundle.count > 1 else blocks)
        self.memory = IndirectMemory(self, effects, same)
        self.path = self.memory.path
        self._earlier: tuple[int, object, dict[str, Known]] = 0, None, {}
        places = [f"{self.kernel.locate(item)} ({item.name})" for item in self.kernel.instructions]
        self.domain.place = lambda: places[self.index]

    def block_coordinate(self, axis: int, threads: Threads) -> Value:
        if self.domain.bundle.count == 1:
            return super().block_coordinate(axis, threads)
        coordinates = np.unravel_index(self.members, self.launch.grid, order="F")[axis].astype(np.uint32)
        return Known(coordinates[:1], self.domain.bundle.drift(coordinates - coordinates[0]))

    def symbol(self, symbol: Symbol, bits: int, threads: Threads) -> Value:
        if symbol.name in CLOCKS:
            return self.domain.poisoned(int(self.domain.unmodelled("reads a clock")[0]), bits)
        return super().symbol(symbol, bits, threads)

    def report(self, kind: str, lane: int, what: str) -> None:
        finding = self.finding(kind, lane, what)
        if self.memory.is_doubtful or not all(
            ids[0] == (ONE if holds else ZERO) for ids, holds in self.memory.conditions(np.array([lane]))
        ):
            self.effects.suspects.append(finding)
        elif kind in ("out-of-bounds", "misaligned"):
            raise KernelFault(finding)
        else:
            self.launch.report(finding)

    def check_progress(self, threads: Threads) -> None:
        """Data never steers a loop here, so one that comes round to the same integers will never end."""
        super().check_progress(threads)
        if self.path:
            return
        live = self.program.live(self.program.flow.targets[self.index])
        state = {name: value for name in live if isinstance(value := threads.registers.get(name), Known)}
        when, where, earlier = self._earlier
        repeats = (
            where == (self.index, threads, self.memory.integer_stores) and state.keys() == earlier.keys()
        )
        if repeats and all(_identical(value, earlier[name]) for name, value in state.items()):
            raise Endless("a loop never ends: each iteration leaves its counters as they were", self.location)
        if self.steps > 2 * when:
            self._earlier = self.steps, (self.index, threads, self.memory.integer_stores), state

    def partners_arrived(self, threads: Threads, index: int) -> np.ndarray:
        self._refuse_on_data_path()
        return super().partners_arrived(threads, index)

    def perform(self, threads: Threads) -> None:
        if self.path and self.program.synchronizes(self.index):
            self._refuse_on_data_path()
        if self.instruction.opcode == "activemask":
            advice = "give a mask from __ballot_sync, or a constant"
            raise Unsupported(
                f"the device chooses which threads run {self.domain.place()} together; {advice}"
            )
        if self.program.is_peek(self.index) and not is_a_wait(self.program, self.index):
            raise Unsupported(f"the outcome of {self.domain.place()} depends on timing; poll it in a loop")
        super().perform(threads)

    def _refuse_on_data_path(self) -> None:
        """Every thread is run down both arms of such a path, so which of them meet there is not known."""
        if self.path:
            raise Unsupported(f"threads synchronize on a path that depends on data: {self.domain.place()}")

    def fork(self, threads: Threads, condition: Value) -> int:
        """Run both ways up to where they meet, then select between their registers."""
        index, flow, domain = self.index, self.program.flow, self.domain
        if len(self.path) >= _DEEPEST_BRANCH:
            raise Unsupported(f"a loop's number of iterations depends on data: {domain.place()}")
        ids = spread(domain.ids(condition, "pred"), threads.width)
        if not self.path:
            domain.refuse_undefined(ids, "a branch")
        # Inside a library routine every lane goes both ways, so that the routine stays one expression.
        decided = is_constant(ids)
        if isinstance(condition, Derived) and decided.any() and not self._touches_memory(index):
            decided = np.zeros_like(decided)
        meeting = flow.meeting_point(index) if index in flow.targets else index + 1
        alive, arms, depth = self.alive.copy(), [], len(self.path)
        for holds, start in ((True, flow.targets.get(index)), (False, index + 1)):
            arms.append(arm := threads.subset(None))
            taking = np.flatnonzero(~decided | (ids == (ONE if holds else ZERO)))
            if len(taking):
                chosen = arm.subset(taking)
                self.path += [] if decided.all() else [Branch(condition, holds, threads.lanes)]
                if start is None:
                    self.index = index
                    self.check_nobody_skips(chosen)
                    self.perform(chosen)
                else:
                    self.run_until(chosen, start, meeting)
                del self.path[depth:]
                chosen.close(self.program.live(meeting) if index in flow.targets else None)
                self.alive = alive.copy()
        self.index = index
        for register in (arms[0].written | arms[1].written).values():
            taken, skipped = (arm.get(register) for arm in arms)
            if not _identical(taken, skipped):
                choice = Known(ids == ONE) if decided.all() else condition
                type = "pred" if register.bits == 1 else f"b{register.bits}"
                taken = domain.apply(operation("select", type), taken, skipped, choice)
            threads.set(register, taken)
        return meeting

    def _touches_memory(self, branch: int) -> bool:
        flow = self.program.flow
        if branch not in flow.targets:
            return True
        meeting, seen, stack = flow.meeting_point(branch), set(), list(flow.successors[flow.block_of[branch]])
        while stack:
            if (block := stack.pop()) not in seen and block != meeting:
                seen.add(block)
                stack += flow.successors[block]
        instructions = zip(flow.block_of, self.kernel.instructions, strict=True)
        return any(
            block in seen and item.opcode in ("ld", "st", "atom", "red", "cp") for block, item in instructions
        )


def _identical(a: Value, b: Value) -> bool:
    if isinstance(a, Known) and isinstance(b, Known):
        return a.drift == b.drift and bool((a.bits == b.bits).all())
    return a is b
