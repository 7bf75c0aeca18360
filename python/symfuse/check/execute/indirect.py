"""Loads, stores and atomics at addresses that depend on data.

A load from an input is one node, whatever the table's size. Any other access is made at every place that the
index can reach, so a race or an access out of bounds there is only a suspect, until an input is found for it.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from symfuse.check.arrays import members
from symfuse.check.execute import building, integers
from symfuse.check.execute.bounds import bounds, facts_of
from symfuse.check.execute.bundle import Known
from symfuse.check.execute.graph import ZERO, is_poison, one
from symfuse.check.execute.memory import Branch, SymbolicMemory
from symfuse.check.execute.storage import SymbolicStorage
from symfuse.check.execute.values import Real, Value, integer_classes
from symfuse.errors import Unsupported
from symfuse.ptx.addresses import Region, window_of
from symfuse.ptx.arithmetic import Operation, operation
from symfuse.ptx.domain import spread
from symfuse.ptx.memory import Access
from symfuse.ptx.syntax import BITS

_MOST_PLACES, _MOST_STORES = 1 << 24, 1 << 12


@dataclass(frozen=True)
class _Reach:
    """Each lane's address is `start + scale * index`, with an index from `low` to `high`."""

    region: Region
    start: Known
    scale: int
    index: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, index: np.ndarray, lanes: np.ndarray | slice = slice(None)) -> Known:
        bits = self.start.bits
        return Known(bits[lanes] + (self.scale * index).astype(bits.dtype), self.start.drift)

    def everywhere(self) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's position, once for each of its indices, and those indices."""
        counts = self.high - self.low + 1
        positions = np.repeat(np.arange(len(counts)), counts)
        return positions, np.arange(len(positions)) - (np.cumsum(counts) - counts - self.low)[positions]


class IndirectMemory(SymbolicMemory):
    def _reach(self, lanes: np.ndarray, address: Value, space: str, size: int) -> _Reach | None:
        """None for an address with no data in it."""
        domain, graph = self.domain, self.domain.graph
        if integer_classes(address) is not None:
            return None
        parts = domain.integers.lift(address)
        start, index = (
            Known(spread(parts.known.bits, len(lanes)), parts.known.drift),
            spread(parts.index, len(lanes)),
        )
        domain.refuse_undefined(index, "an address")
        windows = {window_of(int(end)) for end in (start.bits.min(), start.bits.max())}
        region = self.regions.get((space, min(windows)))
        if (
            region is None
            or len(windows) > 1
            or is_poison(index).any()
            or not parts.scale
            or parts.scale % size
        ):
            raise Unsupported(
                f"an address depends on data, and is not an array plus an index: {domain.place()}"
            )
        scale = abs(parts.scale)
        index = index if parts.scale > 0 else building.apply(graph, "neg", index)
        offsets = start.bits.astype(np.int64) - (region.base + min(windows) - window_of(region.base))
        moved = domain.bundle.signed(start.drift)
        first, last = (
            -((offsets + moved.min()) // scale),
            (region.size - size - offsets - moved.max()) // scale,
        )
        facts = [fact for ids, holds in self.conditions(lanes) for fact in facts_of(graph, ids, holds)]
        low, high = bounds(graph, index, facts)
        if (outside := (low < first) | (high > last)).any():
            what = f"may reach outside {region.name}, at an index that depends on data"
            self.effects.suspects.append(self.batch.finding("out-of-bounds", lanes[outside.argmax()], what))
        last = np.maximum(first, last)
        low = np.ceil(low).clip(first, last).astype(np.int64)
        return _Reach(region, start, scale, index, low, np.floor(high).clip(low, last).astype(np.int64))

    @contextlib.contextmanager
    def _doubting(self) -> Iterator[None]:
        self.is_doubtful = True
        try:
            yield
        finally:
            self.is_doubtful = False

    def _check_size(self, count: int, limit: int) -> None:
        if count > limit:
            raise Unsupported(
                f"an address depends on data, and may be any of too many: {self.domain.place()}"
            )

    def load(self, lanes: np.ndarray, address: Value, space: str, bits: int, count: int) -> list[Value]:
        if (reach := self._reach(lanes, address, space, bits // 8 * count)) is None:
            return super().load(lanes, address, space, bits, count)
        domain, graph, storage = self.domain, self.domain.graph, reach.region.storage
        assert isinstance(storage, SymbolicStorage)
        with self._doubting():
            if (
                storage.input
                and storage.source
                and BITS[storage.source[1]] == bits
                and not reach.region.hazards
            ):
                type, stride = storage.source[1], reach.scale // (bits // 8)
                base = (
                    np.zeros_like(reach.low) if self._starts_inside(reach, bits // 8 * count) else reach.low
                )
                index = building.apply(graph, "sub", reach.index, graph.constants(base))
                firsts = super().load(lanes, reach.at(base), space, bits, count)
                return [
                    Real(building.gather(graph, domain.ids(first, type), index, stride), type)
                    for first in firsts
                ]
            self._check_size(int((reach.high - reach.low + 1).sum()), _MOST_PLACES)
            positions, indices = reach.everywhere()
            tables = super().load(lanes[positions], reach.at(indices, positions), space, bits, count)
        index, results = building.apply(graph, "sub", reach.index, graph.constants(reach.low)), []
        for table in tables:
            type = domain.type_of(table) or domain.guess_type(table)
            if BITS[type] != bits:
                raise Unsupported(
                    f"packed values are read at an address that depends on data: {domain.place()}"
                )
            ids = spread(domain.ids(table, type), len(positions))
            results.append(Real(building.pick(graph, ids, reach.high - reach.low + 1, index), type))
        return results  # type: ignore[return-value]

    def _starts_inside(self, reach: _Reach, size: int) -> bool:
        offsets = reach.start.bits.astype(np.int64) - reach.region.base
        low, high = self.domain.bundle.span(Known(offsets, reach.start.drift))
        return low >= 0 and high + size <= reach.region.size

    def store(
        self, lanes: np.ndarray, address: Value, space: str, bits: int, values: Sequence[Value]
    ) -> list[Access]:
        if (reach := self._reach(lanes, address, space, bits // 8 * len(values))) is None:
            return super().store(lanes, address, space, bits, values)
        for where, place in self._in_turn(lanes, reach):
            super().store(
                lanes[where], place, space, bits, [self.domain.take(value, where) for value in values]
            )
        return []

    def _in_turn(self, lanes: np.ndarray, reach: _Reach) -> Iterator[tuple[np.ndarray, Known]]:
        """Each place and the lanes that may go there, on the path on which they do."""
        graph = self.domain.graph
        self._check_size(int(reach.high.max() - reach.low.min()), _MOST_STORES)
        positions, indices = reach.everywhere()
        for turn in members(indices - indices.min()):
            where = positions[turn]
            is_here = integers.compare(graph, "eq", reach.index[where], graph.constants(indices[turn]))
            self.path.append(Branch(Real(is_here, "pred"), True, lanes[where]))
            yield where, reach.at(indices[turn], where)
            self.path.pop()

    def update(
        self, lanes: np.ndarray, address: Value, space: str, op: Operation, operands: Sequence[Value]
    ) -> Value:
        domain, graph, bits = self.domain, self.domain.graph, BITS[op.type]
        if (reach := self._reach(lanes, address, space, bits // 8)) is None:
            return super().update(lanes, address, space, op, operands)
        if op.name != "add" or op.type.endswith("x2"):
            for where, place in self._in_turn(lanes, reach):
                super().update(
                    lanes[where], place, space, op, [domain.take(value, where) for value in operands]
                )
            return self.returned(None, [], len(lanes), bits)
        self._check_size(int((reach.high - reach.low + 1).sum()), _MOST_PLACES)
        positions, indices = reach.everywhere()
        type = op.type.replace("u", "s")
        is_here = integers.compare(graph, "eq", reach.index[positions], graph.constants(indices))
        addends = spread(domain.ids(operands[0], type), len(lanes))[positions]
        with self._doubting():
            addend = Real(building.select(graph, is_here, addends, one(ZERO)), type)
            return super().update(
                lanes[positions], reach.at(indices, positions), space, operation("add", type), [addend]
            )
