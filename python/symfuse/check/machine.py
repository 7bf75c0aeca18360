"""The interpreter's machine, extended to bundles of blocks and to branches on data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from symfuse.check import building
from symfuse.check.arrays import members
from symfuse.check.bundle import Known, Split
from symfuse.check.domain import Symbolic
from symfuse.check.graph import ONE, ZERO, Sameness, is_constant
from symfuse.check.storage import SymbolicStorage
from symfuse.check.values import Derived, Real, Value, bits_of, integer_classes
from symfuse.errors import Unsupported
from symfuse.ptx.arithmetic import Operation, operation
from symfuse.ptx.domain import spread
from symfuse.ptx.findings import Endless, Finding, KernelFault
from symfuse.ptx.hazards import Conflict
from symfuse.ptx.launch import Launch
from symfuse.ptx.machine import Machine
from symfuse.ptx.memory import Access, Memory, Region
from symfuse.ptx.syntax import BITS, FLOATS
from symfuse.ptx.threads import Threads

_DEEPEST_BRANCH = 48


class WritesInput(Exception):
    """A buffer that was taken to be read-only is written: run again, tracking it."""

    def __init__(self, region: Region) -> None:
        self.region = region


class BlocksInteract(Exception):
    """Blocks touch the same writable memory, so they cannot be judged apart."""


@dataclass
class Effects:
    """`footprints` lists, for each writable buffer, the drift, offsets and size of each access.

    `suspects` are findings on paths that depend on data, which no input may be able to take.
    """

    footprints: dict[Region, list[tuple[int, np.ndarray, int]]] | None = None
    suspects: list[Finding] = field(default_factory=list)


@dataclass
class _Branch:
    condition: Value
    holds: bool
    lanes: np.ndarray


class SymbolicMemory(Memory):
    machine: "SymbolicMachine"
    domain: Symbolic

    def addresses(self, address: Value) -> np.ndarray:
        return self.domain.steering(address, "an address").bits

    def load(self, lanes: np.ndarray, address: Value, space: str, bits: int, count: int) -> list[Value]:
        labels, domain = integer_classes(address), self.domain
        if isinstance(address, Known) or labels is None or labels.min() < 0:
            return super().load(lanes, address, space, bits, count)
        results = [domain.undefined(bits)] * count
        for where in members(labels):
            values = super().load(lanes[where], domain.take(address, where), space, bits, count)
            results = [
                domain.put(old, where, new, len(lanes)) for old, new in zip(results, values, strict=True)
            ]
        return results

    def locate(self, kind: str, lanes: np.ndarray, address: Value, space: str, size: int) -> Iterator[Access]:
        known, bundle = self.domain.steering(address, "an address"), self.domain.bundle
        for access in super().locate(kind, lanes, known, space, size):
            region, storage = access.region, access.region.storage
            assert isinstance(storage, SymbolicStorage)
            if region.space != "global" or storage.initial:
                bundle.fixed(known)
            elif known.drift:
                moved = bundle.signed(known.drift)
                low, high = bundle.span(Known(access.offsets, known.drift))
                if low < 0 or high + size > region.size or (moved % size).any():
                    outside = (moved + access.offsets.min() < 0) | (
                        moved + access.offsets.max() + size > region.size
                    )
                    raise Split(outside | (moved % size != 0))
            if region.space == "global":
                self._note_global(access, kind, known.drift)
            storage.drift, storage.name, storage.same = known.drift, region.name, self.machine.same
            yield access

    @property
    def _has_raced(self) -> bool:
        """Once a race is known, only an access out of bounds can change the verdict."""
        return any(finding.kind in ("race", "async-read") for finding in self.machine.launch.findings)

    def _track(self, access: Access, kind: str) -> list[Conflict]:
        return [] if self._has_raced else super()._track(access, kind)

    def start_copies(self, accesses: list[Access]) -> None:
        super().start_copies([] if self._has_raced else accesses)

    def _note_global(self, access: Access, kind: str, drift: int) -> None:
        footprints = self.machine.effects.footprints
        if access.region.hazards is None:
            if kind != "read":
                raise WritesInput(access.region)
        elif footprints is not None:
            earlier = footprints.setdefault(access.region, [])
            if earlier and earlier[0][0] != drift:
                raise BlocksInteract
            earlier.append((drift, access.offsets, access.size))

    def write(self, access: Access, bits: int, values: Sequence[Value]) -> None:
        if self.machine.path:
            olds = self.read(access, bits, len(values))
            values = [self._guarded(access.lanes, new, old) for new, old in zip(values, olds, strict=True)]
        self.machine.integer_stores += any(isinstance(value, Known) for value in values)
        super().write(access, bits, values)

    def _guarded(self, lanes: np.ndarray, new: Value, old: Value) -> Value:
        """The new value where the path is taken, and the old one elsewhere."""
        domain, graph, bits = self.domain, self.domain.graph, bits_of(new)
        type = domain.type_of(new) or domain.type_of(old) or f"f{bits}"
        if BITS[type] < bits:
            halves = zip(*(domain.unpack(v, BITS[type], bits // BITS[type]) for v in (new, old)), strict=True)
            return domain.pack([self._guarded(lanes, *half) for half in halves], BITS[type])
        olds, conditions = [domain.ids(old, type)], self.machine.conditions(lanes)
        for condition, holds in conditions:
            olds.append(building.restrict(graph, olds[-1], condition, holds))
        result = domain.ids(new, type)
        for (condition, holds), other in reversed(list(zip(conditions, olds, strict=False))):
            result = building.select(graph, condition, *((result, other) if holds else (other, result)))
        return Real(result, type)

    def update(
        self, lanes: np.ndarray, address: Value, space: str, op: Operation, operands: Sequence[Value]
    ) -> Value:
        domain, graph, bits = self.domain, self.domain.graph, BITS[op.type]
        if op.name in ("exch", "cas"):
            raise Unsupported(f"the outcome of {domain.place()} depends on the order of threads")
        if op.name != "add" or op.type not in FLOATS or self.machine.path:
            return super().update(lanes, address, space, op, operands)
        addends = spread(domain.ids(operands[0], op.type), len(lanes))
        for access in self.locate("update", lanes, address, space, bits // 8):
            self.check_races(access, "update")
            ids = addends if access.positions is None else addends[access.positions]
            order = np.argsort(access.offsets, kind="stable")
            offsets, starts, counts = np.unique(access.offsets[order], return_index=True, return_counts=True)
            totals = np.zeros(len(offsets), np.int32)
            for where in members(counts):
                totals[where] = building.fold(
                    graph, "sum", ids[order[starts[where, None] + np.arange(counts[where[0]])]]
                )
            (old,) = access.region.storage.read(offsets, bits, 1)
            total = building.apply(graph, "add", domain.ids(old, op.type), totals)
            access.region.storage.write(offsets, bits, [Real(total, op.type)])
        return self.returned(None, [], len(lanes), bits)

    def returned(
        self, result: Value | None, olds: list[tuple[np.ndarray, Value]], width: int, bits: int
    ) -> Value:
        poison = self.domain.unmodelled("returns a value that depends on the order of threads")
        return self.domain.poisoned(int(poison[0]), bits)


class SymbolicMachine(Machine):
    """With a bundle of several blocks, `blocks` lists them all and only the first is run."""

    memory_type = SymbolicMemory
    domain: Symbolic

    def __init__(self, launch: Launch, blocks: np.ndarray, effects: Effects, same: Sameness) -> None:
        assert isinstance(launch.domain, Symbolic)
        self.members, self.effects, self.same = blocks, effects, same
        super().__init__(launch, blocks[:1] if launch.domain.bundle.count > 1 else blocks)
        self.path: list[_Branch] = []
        self.integer_stores = 0
        self._earlier: tuple[int, object, dict[str, Known]] = 0, None, {}
        places = [f"{self.kernel.locate(item)} ({item.name})" for item in self.kernel.instructions]
        self.domain.place = lambda: places[self.index]

    def block_coordinate(self, axis: int, threads: Threads) -> Value:
        if self.domain.bundle.count == 1:
            return super().block_coordinate(axis, threads)
        coordinates = np.unravel_index(self.members, self.launch.grid, order="F")[axis].astype(np.uint32)
        return Known(coordinates[:1], self.domain.bundle.drift(coordinates - coordinates[0]))

    def conditions(self, lanes: np.ndarray) -> list[tuple[np.ndarray, bool]]:
        """The branches on data that some threads are inside, outermost first."""
        found = []
        for branch in self.path:
            ids = spread(self.domain.ids(branch.condition, "pred"), len(branch.lanes))
            found.append((ids[np.searchsorted(branch.lanes, lanes)], branch.holds))
        return found

    def report(self, kind: str, lane: int, what: str) -> None:
        finding = Finding(
            kind, f"{self.describe_thread(int(lane))} {what}", self.location, self.instruction.line
        )
        if not all(ids[0] == (ONE if holds else ZERO) for ids, holds in self.conditions(np.array([lane]))):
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
        repeats = where == (self.index, threads, self.integer_stores) and state.keys() == earlier.keys()
        if repeats and all(_identical(value, earlier[name]) for name, value in state.items()):
            raise Endless("a loop never ends: each iteration leaves its counters as they were", self.location)
        if self.steps > 2 * when:
            self._earlier = self.steps, (self.index, threads, self.integer_stores), state

    def partners_arrived(self, threads: Threads, index: int) -> np.ndarray:
        if self.path:
            raise Unsupported(f"threads synchronize on a path that depends on data: {self.domain.place()}")
        return super().partners_arrived(threads, index)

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
        alive, arms = self.alive.copy(), []
        for holds, start in ((True, flow.targets.get(index)), (False, index + 1)):
            arms.append(arm := threads.subset(None))
            taking = np.flatnonzero(~decided | (ids == (ONE if holds else ZERO)))
            if len(taking):
                chosen = arm.subset(taking)
                self.path += [] if decided.all() else [_Branch(condition, holds, threads.lanes)]
                if start is None:
                    self.program.steps[index](self, chosen)
                else:
                    self.run_until(chosen, start, meeting)
                self.path = self.path if decided.all() else self.path[:-1]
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
