"""The memory of a launch, and the checks on each access."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symfuse.ptx.addresses import (
    APERTURES,
    BUFFER_ALIGNMENT,
    REMOTE_SHIFT,
    Region,
    global_origin,
    misuse,
    window_of,
    windows_of,
)
from symfuse.ptx.arithmetic import Operation, operation
from symfuse.ptx.batch import Batch
from symfuse.ptx.causality import parties
from symfuse.ptx.domain import Value, spread
from symfuse.ptx.hazards import IN_FLIGHT, Conflict, Hazards, Use
from symfuse.ptx.profile import count_conflicts, count_sectors
from symfuse.ptx.proxy import AsyncProxy
from symfuse.ptx.syntax import BITS, WARPGROUP

ROW_ALIGNMENT = 16
"""Of the rows of a matrix that `wmma` moves."""
_VERBS = {"read": "reads", "write": "writes", "same": "writes", "update": "atomically updates"}


def global_base(number: int) -> int:
    """The address of a buffer, which is aligned no better than it must be."""
    return global_origin(number) + BUFFER_ALIGNMENT


@dataclass
class Access:
    """The lanes of a request that fall properly inside one region. `positions` is None for all lanes."""

    region: Region
    positions: np.ndarray | None
    lanes: np.ndarray
    offsets: np.ndarray
    size: int


@dataclass
class _Copy:
    access: Access
    groups: np.ndarray


class Memory:
    def __init__(self, batch: Batch) -> None:
        self.batch, self.domain = batch, batch.domain
        self.regions = {window: region for region in batch.regions.values() for window in region.windows()}
        self.commits = np.zeros(batch.width, np.int64)
        self.copies: list[_Copy] = []
        self.proxy = AsyncProxy(batch)

    def load(self, lanes: np.ndarray, address: Value, space: str, bits: int, count: int) -> list[Value]:
        results = [self.domain.undefined(bits)] * count
        for access in self.locate("read", lanes, address, space, bits // 8 * count):
            self.check_races(access, "read")
            if access.region.hazards and "nc" in self.batch.instruction.modifiers:
                self._check_unchanged(access, access.region.hazards)
            values = self.read(access, bits, count)
            if access.positions is None:
                return values
            pairs = zip(results, values, strict=True)
            results = [self.domain.put(old, access.positions, new, len(lanes)) for old, new in pairs]
        return results

    def _check_unchanged(self, access: Access, hazards: Hazards) -> None:
        """The read-only cache need not see what the same launch has written, even by the same thread."""
        for position in hazards.written(access.offsets, access.size)[:1]:
            what = f"byte {access.offsets[position]} of {access.region.name}, which this launch has written"
            self.batch.report("race", access.lanes[position], f"reads through the read-only cache {what}")

    def store(
        self, lanes: np.ndarray, address: Value, space: str, bits: int, values: Sequence[Value]
    ) -> list[Access]:
        accesses = list(self.locate("write", lanes, address, space, bits // 8 * len(values)))
        for access in accesses:
            mine = [self._restrict(value, access.positions) for value in values]
            conflicts = self._track(access, "write")
            self._report(access, "write", [self._changing(access, c, bits, mine, "write") for c in conflicts])
            self.write(access, bits, mine)
            same = [conflict for conflict in conflicts if conflict.kind == "same"]
            self._report(
                access, "write", [self._changing(access, c, bits, mine, "same") for c in same], "same"
            )
        return accesses

    def update(
        self, lanes: np.ndarray, address: Value, space: str, op: Operation, operands: Sequence[Value]
    ) -> Value:
        """An atomic read-modify-write; lanes that share an address go in order. Returns the old values."""
        bits = BITS[op.type]
        result = self.domain.undefined(bits)
        for access in self.locate("update", lanes, address, space, bits // 8):
            self.check_atomic(access, op)
            order = np.argsort(access.offsets, kind="stable")
            ordered = access.offsets[order]
            turn = np.arange(len(order)) - np.searchsorted(ordered, ordered)
            rounds = np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
            olds = []
            for chosen in rounds:
                positions = chosen if access.positions is None else access.positions[chosen]
                part = Access(access.region, positions, lanes[positions], access.offsets[chosen], access.size)
                (old,) = self.read(part, bits, 1)
                self.write(
                    part, bits, [self._combine(op, old, [self.domain.take(v, positions) for v in operands])]
                )
                olds.append((positions, old))
            if self.batch.instruction.opcode == "atom":
                result = self.returned(result, olds, len(lanes), bits)
        return result

    def check_atomic(self, access: Access, op: Operation) -> None:
        self.check_races(access, "update")

    def returned(self, result: Value, olds: list[tuple[np.ndarray, Value]], width: int, bits: int) -> Value:
        """What an atomic hands back, from what each round of lanes saw."""
        for positions, old in olds:
            result = self.domain.put(result, positions, old, width)
        return result

    def _combine(self, op: Operation, old: Value, operands: list[Value]) -> Value:
        domain = self.domain
        if op.name == "exch":
            return operands[0]
        if op.name == "cas":
            matches = domain.apply(operation("eq", "pred", op.type), old, operands[0])
            return domain.apply(operation("select", op.type), operands[1], old, matches)
        if op.type.endswith("x2"):
            halves = zip(domain.unpack(old, 16, 2), domain.unpack(operands[0], 16, 2), strict=True)
            return domain.pack([domain.apply(operation(op.name, op.type[:-2]), *pair) for pair in halves], 16)
        return domain.apply(op, old, *operands)

    def read(self, access: Access, bits: int, count: int) -> list[Value]:
        return access.region.storage.read(access.offsets, bits, count)

    def write(self, access: Access, bits: int, values: Sequence[Value]) -> None:
        access.region.storage.write(access.offsets, bits, values)

    def start_copies(self, accesses: list[Access]) -> None:
        """Mark stores as asynchronous: their data may not be touched before the thread has waited for it."""
        for access in accesses:
            if access.region.hazards:
                access.region.hazards.retime(access.offsets, access.size, IN_FLIGHT)
                self.copies.append(_Copy(access, self.commits[access.lanes]))

    def wait_for_copies(self, lanes: np.ndarray, newest_groups: int) -> None:
        """Land the threads' committed copies, but for those in their newest groups."""
        limit = np.full(len(self.commits), -1)
        limit[lanes] = self.commits[lanes] - newest_groups
        copies, self.copies = self.copies, []
        for copy in copies:
            access = copy.access
            landed = copy.groups < limit[access.lanes]
            if not landed.any():
                self.copies.append(copy)
                continue
            assert access.region.hazards is not None
            access.region.hazards.retime(access.offsets[landed], access.size, self.batch.clock.now)
            if not landed.all():
                rest = Access(
                    access.region, None, access.lanes[~landed], access.offsets[~landed], access.size
                )
                self.copies.append(_Copy(rest, copy.groups[~landed]))

    def addresses(self, address: Value) -> np.ndarray:
        return self.domain.resolve(address, "an address")

    def locate(self, kind: str, lanes: np.ndarray, address: Value, space: str, size: int) -> Iterator[Access]:
        """Split a request by region. Lanes that are out of bounds or misaligned are reported and left out."""
        addresses = spread(self.addresses(address), len(lanes)).astype(np.int64)
        addresses, blocks = self._in_cluster(lanes, addresses, space)
        window = window_of(int(addresses.min()))
        if window == window_of(int(addresses.max())):
            parts: list[tuple[int, np.ndarray | None]] = [(window, None)]
        else:
            windows = windows_of(addresses)
            parts = [(int(window), np.flatnonzero(windows == window)) for window in np.unique(windows)]
        for window, positions in parts:
            mine = slice(None) if positions is None else positions
            region = self.regions.get((space, window))
            if region is None:
                first = int(addresses[mine][0])
                where = misuse(self.batch.regions.values(), first, space) or (
                    f"address {first:#x}, which is in no {space} buffer or variable"
                )
                self.batch.report("out-of-bounds", lanes[mine][0], f"{_VERBS[kind]} {where}")
                continue
            if refusal := self._refusal(kind, region):
                self.batch.report("out-of-bounds", lanes[mine][0], refusal)
                continue
            # The window is the region's own, moved by the aperture if the address is generic.
            start = region.base + window - window_of(region.base)
            access = Access(region, positions, lanes[mine], addresses[mine] - start, size)
            if self._keep_valid(access, kind, space):
                self._count(access, kind)
                if region.stride:
                    owner = access.lanes // self.batch.stride if region.space == "shared" else access.lanes
                    if blocks is not None and region.space == "shared":
                        owner = blocks if access.positions is None else blocks[access.positions]
                    access.offsets += owner * region.stride
                if region.lead:
                    access.offsets += region.lead
                yield access

    def _in_cluster(
        self, lanes: np.ndarray, addresses: np.ndarray, space: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Addresses that `mapa` has made, as a block's own; and the block whose memory each lane reaches."""
        batch, size = self.batch, self.batch.launch.cluster_size
        if not batch.kernel.has_signals or (
            space != "generic" and "shared::cluster" not in batch.instruction.modifiers
        ):
            return addresses, None
        marks, own = (
            addresses - APERTURES["shared"] * (space == "generic") >> REMOTE_SHIFT,
            lanes // batch.stride,
        )
        marks = np.where((marks > 0) & (marks <= size), marks, 0)
        return addresses - (marks << REMOTE_SHIFT), np.where(marks, own - own % size + marks - 1, own)

    def _refusal(self, kind: str, region: Region) -> str | None:
        """Why the current instruction cannot be used on a region's space, if it cannot."""
        if region.space == "shared":
            return None
        opcode = self.batch.instruction.opcode
        if kind != "read" and region.space in ("const", "param") and not region.stride:
            return f"writes the constant {region.name}"
        if opcode in ("ldmatrix", "stmatrix", "mbarrier") or (
            region.space != "global" and opcode in ("atom", "red", "wmma")
        ):
            return f"uses {opcode} on {region.name}, which is {region.space} memory"
        return None

    def _keep_valid(self, access: Access, kind: str, space: str) -> bool:
        region, offsets, size, batch = access.region, access.offsets, access.size, self.batch
        needed = ROW_ALIGNMENT if batch.instruction.opcode == "wmma" else size
        outside = offsets.view(np.uint64) > region.size - size
        misaligned = offsets & size - 1 != -region.lead & size - 1
        is_presumed = needed > region.alignment and needed > batch.launch.alignment_of(region)
        if not (is_presumed or outside.any() or misaligned.any()):
            return True

        def report(fault: str, wrong: np.ndarray, why: str) -> None:
            first = int(wrong.argmax())
            where = f"{size} bytes at byte {offsets[first]} of {region.name}, {why}"
            if region.space == "global":  # Its window is so wide that a wrong cvta does not leave it.
                where = misuse([region], region.base + int(offsets[first]), space) or where
            batch.report(fault, access.lanes[first], f"{_VERBS[kind]} {where}")

        if outside.any():
            report("out-of-bounds", outside, f"which has {region.size} bytes")
        if is_presumed:
            misaligned = np.ones_like(misaligned)
            promise = f"which is declared with an alignment of {region.alignment}"
            report("misaligned", misaligned, f"{promise}; this needs {needed}, as from __align__({needed})")
        elif misaligned.any():
            report("misaligned", misaligned, f"at an address that is not a multiple of {size}")
        valid = np.flatnonzero(~(outside | misaligned))
        access.positions = valid if access.positions is None else access.positions[valid]
        access.lanes, access.offsets = access.lanes[valid], offsets[valid]
        return len(valid) > 0

    def _count(self, access: Access, kind: str) -> None:
        profile = self.batch.profile
        if profile is None:
            return
        site = profile.site(self.batch.index, self.batch.instruction)
        if access.region.space == "shared":
            if site.name.startswith(("wgmma", "cp.async.bulk")):  # These do not go through a warp's banks.
                return
            site.conflicts += count_conflicts(access.lanes, access.offsets, access.size)
        elif access.region.space == "global":
            sectors = count_sectors(access.lanes, access.offsets)
            site.sectors += sectors
            (profile.sectors_read if kind == "read" else profile.sectors_written)[access.region.name] += (
                sectors
            )

    def check_races(self, access: Access, kind: str) -> None:
        self._report(access, kind, self._track(access, kind))

    def _restrict(self, value: Value, positions: np.ndarray | None) -> Value:
        return value if positions is None else self.domain.take(value, positions)

    def _track(self, access: Access, kind: str) -> list[Conflict]:
        hazards, batch = access.region.hazards, self.batch
        if hazards is None:
            return []
        use = Use(kind, by_warp=batch.instruction.opcode == "wmma")
        if batch.kernel.has_signals and hazards.is_shared:
            self.proxy.check(access.region, access.offsets, access.lanes, kind)
            if kind == "read":
                return [*self._track_warpgroups(access, hazards, use)]
        return hazards.access(use, access.offsets, access.size, access.lanes, batch.clock, batch.index)

    def _track_warpgroups(self, access: Access, hazards: Hazards, use: Use) -> Iterator[Conflict]:
        batch, clock = self.batch, self.batch.vector_clock
        for party, where in parties(access.lanes % clock.span // WARPGROUP):
            offsets, lanes = access.offsets[where], access.lanes[where]
            for conflict in hazards.access(
                use._replace(party=party), offsets, access.size, lanes, clock, batch.index
            ):
                yield replace(conflict, positions=where[conflict.positions])

    def _changing(
        self, access: Access, conflict: Conflict, bits: int, values: list[Value], kind: str
    ) -> Conflict:
        """Threads may write the same value to one place: keep the writes that disagree."""
        if conflict.kind != kind:
            return conflict
        mine = [self.domain.take(value, conflict.positions) for value in values]
        keep = access.region.storage.differs(access.offsets[conflict.positions], bits, mine)
        return Conflict(
            conflict.positions[keep],
            kind,
            conflict.threads[keep],
            conflict.sites[keep],
            conflict.in_flight[keep],
        )

    def _report(self, access: Access, kind: str, conflicts: list[Conflict], only: str | None = None) -> None:
        batch, region = self.batch, access.region
        for conflict in conflicts:
            if not len(conflict.positions) or (conflict.kind == "same") != (only == "same"):
                continue
            first = int(conflict.in_flight.argmax())
            position = conflict.positions[first]
            offset = access.offsets[position] % region.stride if region.stride else access.offsets[position]
            other = batch.describe_thread(int(conflict.threads[first]) - batch.clock.first)
            site = batch.kernel.locate(batch.kernel.instructions[conflict.sites[first]])
            what = f"{_VERBS.get(kind, kind)} byte {offset - region.lead} of {region.name}"
            if conflict.in_flight[first]:
                message = f"{what} before the asynchronous copy of {other} at {site} has landed"
                batch.report("async-read" if kind == "read" else "race", access.lanes[position], message)
            else:
                message = f"{what}, which {other} {_VERBS.get(conflict.kind, conflict.kind)} at {site}"
                batch.report("race", access.lanes[position], f"{message}, with no barrier between them")
