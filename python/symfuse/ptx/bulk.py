"""Semantics of `cp.async.bulk`, with and without a tensor map, and of the fences that go with it.

The data moves at once; the sanitizer keeps everyone away from it until the copy is known to have ended.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from symfuse.ptx import tensor_maps
from symfuse.ptx.addresses import in_block
from symfuse.ptx.arithmetic import operation
from symfuse.ptx.barriers import barriers_at
from symfuse.ptx.causality import Completion, parties
from symfuse.ptx.domain import Value
from symfuse.ptx.hazards import IN_FLIGHT
from symfuse.ptx.machine import Machine
from symfuse.ptx.memory import Access
from symfuse.ptx.operands import Malformed, NotModelled, Step, address_reader, groups_left, moved, reader
from symfuse.ptx.proxy import CELL
from symfuse.ptx.syntax import Address, Instruction, Operand
from symfuse.ptx.threads import Threads

_BOX_ALIGNMENT = 128


@dataclass(frozen=True)
class _Pieces:
    """A copy, as pieces of `count` elements of `bits`. Those that are `inside` the tensor have `addresses`
    in global memory, and all have `places` in shared memory."""

    addresses: Value
    inside: np.ndarray
    places: np.ndarray
    bits: int
    count: int


Shape = Callable[[Machine, Threads, int], _Pieces | None]


def _one(machine: Machine, value: Value, use: str) -> int:
    return int(machine.domain.resolve(value, use)[0])


def _run_of_bytes(place: Operand, amount: Operand) -> Shape:
    address, read_size = address_reader(place), reader(amount, "u32")

    def shape(machine: Machine, thread: Threads, start: int) -> _Pieces | None:
        size = _one(machine, read_size(machine, thread), "the size of a copy")
        if size % CELL or start % CELL:
            machine.report(
                "misaligned", thread.lanes[0], f"copies in bulk what is not a multiple of {CELL} bytes"
            )
            return None
        offsets = np.arange(0, size, CELL)
        addresses = moved(machine.domain, address(machine, thread), offsets)
        return _Pieces(addresses, np.arange(len(offsets)), start + offsets, 32, CELL // 4) if size else None

    return shape


def _box(place: Operand, rank: int) -> Shape:
    if not isinstance(place, Address) or len(place.coordinates) != rank:
        raise Malformed(f"needs a tensor map with {rank} coordinates")
    address, reads = (
        address_reader(Address(place.base, place.offset)),
        [reader(c, "s32") for c in place.coordinates],
    )
    below, widen = operation("lt", "pred", "u32"), operation("cvt", "s64", "s32")
    multiply, add = operation("mul", "s64"), operation("add", "s64")

    def shape(machine: Machine, thread: Threads, start: int) -> _Pieces | None:
        domain, lane = machine.domain, thread.lanes
        if (found := tensor_maps.read_map(machine, lane, address(machine, thread), rank)) is None:
            return None
        corner, size = [read(machine, thread) for read in reads], found.strides[0]
        excess = domain.apply(
            operation("and", "b32"), corner[0], domain.known(np.array([CELL // size - 1], "u4"))
        )
        if start % _BOX_ALIGNMENT or _one(machine, excess, "a box's corner"):
            what = f"{_BOX_ALIGNMENT} bytes in shared memory, and of {CELL} in the tensor"
            machine.report("misaligned", lane[0], f"copies a box that does not start at a multiple of {what}")
            return None
        # A row that ends within a cell goes element by element.
        run = 1 if found.sizes[0] * size % CELL else CELL // size
        steps = [np.arange(0, side, 1 if at else run) for at, side in enumerate(found.box)]
        first = domain.known(np.array([found.address], np.uint64))
        offsets, inside = np.zeros(1, np.int64), np.ones(1, bool)
        for origin, along, limit, stride in zip(corner, steps, found.sizes, found.strides, strict=True):
            test = domain.apply(
                below, moved(domain, origin, along, "u32"), domain.known(np.array([limit], "u4"))
            )
            exists = np.broadcast_to(domain.resolve(test, "a box's corner"), along.shape)
            offsets, inside = np.add.outer(along * stride, offsets).ravel(), np.outer(exists, inside).ravel()
            distance = domain.apply(
                multiply, domain.apply(widen, origin), domain.known(np.array([stride], "u8"))
            )
            first = domain.apply(add, first, distance)
        places = tensor_maps.swizzled(start + np.arange(prod(map(len, steps))) * run * size, found.swizzle)
        bits = 32 if size == 1 and run > 1 else 8 * size
        addresses = moved(domain, first, offsets[inside]) if inside.any() else None
        return _Pieces(addresses, np.flatnonzero(inside), places, bits, 8 * run * size // bits)

    return shape


def _in_shared(
    machine: Machine, lane: np.ndarray, places: np.ndarray, size: int, kind: str, completion: Completion
) -> Access | None:
    """The access to all the places, unless some are out of bounds."""
    address = machine.domain.known(places.astype(np.uint32))
    accesses = list(machine.memory.locate(kind, lane.repeat(len(places)), address, "shared", size))
    if len(accesses) != 1 or accesses[0].positions is not None:
        return None
    (access,) = accesses
    machine.memory.proxy.start(
        access.region, access.offsets[access.offsets % CELL == 0], lane, kind, completion
    )
    return access


def _load(instruction: Instruction, shape: Shape, target: Operand, rest: tuple[Operand, ...]) -> Step:
    to, signal = address_reader(target), address_reader(rest[0])
    read_mask = reader(rest[1], "b16") if "multicast::cluster" in instruction.modifiers else None

    def copy(machine: Machine, thread: Threads) -> None:
        domain, lane = machine.domain, thread.lanes
        start, flag = (_one(machine, read(machine, thread), "an address") for read in (to, signal))
        if (pieces := shape(machine, thread, start)) is None:
            return
        width, size = len(pieces.places), pieces.bits // 8 * pieces.count
        values = [domain.known(np.zeros(1, f"u{pieces.bits // 8}"))] * pieces.count
        if len(inside := pieces.inside):
            loaded = machine.memory.load(
                lane.repeat(len(inside)), pieces.addresses, "global", pieces.bits, pieces.count
            )
            padded = (domain.put(zero, inside, new, width) for zero, new in zip(values, loaded, strict=True))
            values = loaded if len(inside) == width else list(padded)
        targets = [(pieces.places, np.array([flag]))]
        if read_mask:
            mask = _one(machine, read_mask(machine, thread), "a multicast's mask")
            ranks = [rank for rank in range(mask.bit_length()) if mask >> rank & 1]
            targets = [(in_block(pieces.places, rank), in_block(targets[0][1], rank)) for rank in ranks]
        for places, at in targets:
            for barrier, _ in barriers_at(machine, lane, domain.known(at.astype(np.uint32)), "shared"):
                if access := _in_shared(machine, lane, places, size, "write", barrier.phase):
                    machine.memory.write(access, pieces.bits, values)
                barrier.advance(expected_bytes=-width * size)

    return partial(_each_thread, copy)


def _store(shape: Shape, source: Operand) -> Step:
    origin = address_reader(source)

    def copy(machine: Machine, thread: Threads) -> None:
        memory, lane = machine.memory, thread.lanes
        pieces = shape(machine, thread, _one(machine, origin(machine, thread), "an address"))
        if pieces is None or not len(pieces.inside):
            return
        group, places = machine.signals.copies.open(int(lane[0])), pieces.places[pieces.inside]
        if not (access := _in_shared(machine, lane, places, pieces.bits // 8 * pieces.count, "read", group)):
            return
        values = memory.read(access, pieces.bits, pieces.count)
        for written in memory.store(access.lanes, pieces.addresses, "global", pieces.bits, values):
            if (hazards := written.region.hazards) and hazards.has_writes:
                retime = partial(hazards.retime, written.offsets, written.size)
                retime(IN_FLIGHT)
                group.on_end.append(partial(_land, machine, retime))

    return partial(_each_thread, copy)


def _land(machine: Machine, retime: Callable[[int], None]) -> None:
    retime(machine.clock.now)


def _each_thread(copy: Step, machine: Machine, threads: Threads) -> None:
    for position in range(threads.width):
        copy(machine, threads.subset(np.array([position])))


def decode(instruction: Instruction) -> Step:
    modifiers, found = instruction.modifiers, instruction.operands
    if "commit_group" in modifiers:
        return lambda machine, threads: np.add.at(machine.signals.copies.committed, threads.lanes, 1)
    if "wait_group" in modifiers:
        newest, to_end = groups_left(instruction), "read" not in modifiers
        return lambda machine, threads: machine.signals.copies.wait(
            threads.lanes, threads.lanes, newest, to_end
        )
    if "prefetch" in modifiers:
        return lambda machine, threads: None
    spaces = [name.partition("::")[0] for name in modifiers if name.startswith(("global", "shared"))]
    is_tiled = not any(name.startswith(("im2col", "tile::", "cta_group", "cp_mask")) for name in modifiers)
    if modifiers[0] != "async" or sorted(spaces) != ["global", "shared"] or not is_tiled:
        raise NotModelled
    loads, rank = spaces[0] == "shared", next((at for at in range(1, 6) if f"{at}d" in modifiers), 0)
    wanted = 2 + (not rank) + loads + ("multicast::cluster" in modifiers) + ("L2::cache_hint" in modifiers)
    if len(found) != wanted:
        raise Malformed(f"takes {wanted} operands, not {len(found)}")
    shape = _box(found[loads], rank) if rank else _run_of_bytes(found[loads], found[2])
    return _load(instruction, shape, found[0], found[2 + (not rank) :]) if loads else _store(shape, found[1])


def _fence(instruction: Instruction) -> Step:
    """The interpreter's threads see each other's writes at once, so only the proxies need a fence."""
    modifiers = instruction.modifiers
    if "tensormap::generic" in modifiers and "acquire" in modifiers:
        return tensor_maps.acquire(instruction)

    def step(machine: Machine, threads: Threads) -> None:
        if not machine.kernel.has_signals:
            return
        clock, initialized = machine.vector_clock, machine.signals.initialized
        if modifiers[:2] == ("proxy", "async") and "global" not in modifiers:
            clock.fence(threads.lanes)
        for cluster, where in parties(threads.lanes // clock.span) if "mbarrier_init" in modifiers else ():
            initialized[cluster] = np.maximum(
                initialized.get(cluster, 0), clock.release(threads.lanes[where])
            )

    return step


DECODERS: dict[str, Callable[[Instruction], Step]] = {"fence": _fence}
