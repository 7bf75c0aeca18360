"""The interpreter's memory, extended to addresses that drift and to stores on paths that depend on data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from symfuse.check.arrays import members
from symfuse.check.execute import building, integers
from symfuse.check.execute.bundle import Known, Split
from symfuse.check.execute.domain import Symbolic
from symfuse.check.execute.graph import CODES, ZERO, Sameness, one
from symfuse.check.execute.storage import SymbolicStorage
from symfuse.check.execute.values import Real, Value, bits_of, integer_classes
from symfuse.errors import Unsupported
from symfuse.ptx.addresses import Region
from symfuse.ptx.arithmetic import Operation, operation
from symfuse.ptx.batch import Batch
from symfuse.ptx.domain import spread
from symfuse.ptx.findings import Finding
from symfuse.ptx.hazards import Conflict
from symfuse.ptx.memory import Access, Memory
from symfuse.ptx.syntax import BITS, FLOATS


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
class Branch:
    """A branch on data that `lanes` are inside."""

    condition: Value
    holds: bool
    lanes: np.ndarray


class SymbolicMemory(Memory):
    """`path` has the branches on data that the running threads are inside, outermost first.

    `is_doubtful` while an access is made at places that no input may lead it to.
    """

    domain: Symbolic

    def __init__(self, batch: Batch, effects: Effects, same: Sameness) -> None:
        super().__init__(batch)
        self.effects, self.same = effects, same
        self.path: list[Branch] = []
        self.integer_stores = 0
        self.is_doubtful = False

    def conditions(self, lanes: np.ndarray) -> list[tuple[np.ndarray, bool]]:
        """The conditions of the path, for some of its threads."""
        found = []
        for branch in self.path:
            ids = spread(self.domain.ids(branch.condition, "pred"), len(branch.lanes))
            found.append((ids[np.searchsorted(branch.lanes, lanes)], branch.holds))
        return found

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
            storage.drift, storage.name, storage.same = known.drift, region.name, self.same
            yield access

    @property
    def _has_raced(self) -> bool:
        """Once a race is known, only an access out of bounds can change the verdict."""
        return any(finding.kind in ("race", "async-read") for finding in self.batch.launch.findings)

    def _track(self, access: Access, kind: str) -> list[Conflict]:
        return [] if self._has_raced else super()._track(access, kind)

    def _report(self, access: Access, kind: str, conflicts: list[Conflict], only: str | None = None) -> None:
        """Values that are chosen by data may be equal though they are spelled apart, so two threads that
        write them to one place race only once an input shows it."""
        was_doubtful, made = self.is_doubtful, self.domain.graph.made
        for conflict in conflicts:
            both_write = (
                kind == "write" and conflict.kind in ("write", "same") and not conflict.in_flight.any()
            )
            self.is_doubtful = was_doubtful or (both_write and CODES["select"] in made)
            super()._report(access, kind, [conflict], only)
        self.is_doubtful = was_doubtful

    def start_copies(self, accesses: list[Access]) -> None:
        super().start_copies([] if self._has_raced else accesses)

    def _note_global(self, access: Access, kind: str, drift: int) -> None:
        footprints = self.effects.footprints
        if access.region.hazards is None:
            if kind != "read":
                raise WritesInput(access.region)
        elif footprints is not None:
            earlier = footprints.setdefault(access.region, [])
            if earlier and earlier[0][0] != drift:
                raise BlocksInteract
            earlier.append((drift, access.offsets, access.size))

    def write(self, access: Access, bits: int, values: Sequence[Value]) -> None:
        if self.path:
            olds = self.read(access, bits, len(values))
            values = [self._guarded(access.lanes, new, old) for new, old in zip(values, olds, strict=True)]
        self.integer_stores += any(isinstance(value, Known) for value in values)
        super().write(access, bits, values)

    def _guarded(self, lanes: np.ndarray, new: Value, old: Value) -> Value:
        """The new value where the path is taken, and the old one elsewhere."""
        domain, graph, bits = self.domain, self.domain.graph, bits_of(new)
        type = (
            domain.type_of(new)
            or domain.type_of(old)
            or domain.guess_type(new if domain.looks_integral([new]) else old)
        )
        if BITS[type] < bits:
            halves = zip(*(domain.unpack(v, BITS[type], bits // BITS[type]) for v in (new, old)), strict=True)
            return domain.pack([self._guarded(lanes, *half) for half in halves], BITS[type])
        olds, conditions = [domain.ids(old, type)], self.conditions(lanes)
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
        is_counter = op.type not in FLOATS and isinstance(operands[0], Known) and not self.path
        if op.name != "add" or op.type.endswith("x2") or is_counter:
            return super().update(lanes, address, space, op, operands)
        type = op.type.replace("u", "s")
        addends = spread(domain.ids(operands[0], type), len(lanes))
        if type not in FLOATS:
            addends = integers.unwrapped(graph, addends, 1 << bits)
        for condition, holds in reversed(self.conditions(lanes)):
            addends = building.select(graph, condition, *(addends, one(ZERO))[:: 1 if holds else -1])
        for access in self.locate("update", lanes, address, space, bits // 8):
            self.check_atomic(access, op)
            ids = addends if access.positions is None else addends[access.positions]
            order = np.argsort(access.offsets, kind="stable")
            offsets, starts, counts = np.unique(access.offsets[order], return_index=True, return_counts=True)
            totals = np.zeros(len(offsets), np.int32)
            for where in members(counts):
                totals[where] = building.fold(
                    graph, "sum", ids[order[starts[where, None] + np.arange(counts[where[0]])]]
                )
            (old,) = access.region.storage.read(offsets, bits, 1)
            total: Value = Real(totals, type)
            if type in FLOATS:
                total = Real(building.apply(graph, "add", domain.ids(old, type), totals), type)
            else:
                total = domain.apply(operation("add", type), old, total)
            access.region.storage.write(offsets, bits, [total])
        return self.returned(None, [], len(lanes), bits)

    def check_atomic(self, access: Access, op: Operation) -> None:
        """One order of the threads stands for all, so only atomics that commute may meet."""
        batch = self.batch
        is_narrow = not {"cta", "cluster"}.isdisjoint(batch.instruction.modifiers)
        if is_narrow and access.region.space == "global" and max(batch.launch.grid) > 1:
            raise Unsupported(f"{self.domain.place()} is not atomic between blocks")
        type = (
            op.type.removesuffix("x2")
            if op.name in ("min", "max") or op.type[0] not in "su"
            else f"b{BITS[op.type]}"
        )
        self.check_races(access, f"atomically applies {op.name}.{type} to")

    def returned(
        self, result: Value | None, olds: list[tuple[np.ndarray, Value]], width: int, bits: int
    ) -> Value:
        poison = self.domain.unmodelled("returns a value that depends on the order of threads")
        return self.domain.poisoned(int(poison[0]), bits)
