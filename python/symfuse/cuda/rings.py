"""The two ends of a ring of tiles that TMA fills: the producer's, and that of the warps that compute.

A slot has two mbarriers. The first ends a phase when the slot is full, and the second when every warp has
left it. Turn n uses slot n % slots, in phase n // slots of both.
"""

from dataclasses import replace

from symfuse.algebra import DType
from symfuse.cuda import hopper, instructions, linear
from symfuse.cuda.boxes import MAP_BYTES
from symfuse.cuda.hopper import BARRIER_BYTES
from symfuse.cuda.layout import points
from symfuse.cuda.linear import Linear
from symfuse.cuda.memory import Memory
from symfuse.cuda.nodes import Ring
from symfuse.cuda.threads import Frame, Thread


def barriers(thread: Thread, ring: Ring, slot: Linear) -> tuple[Linear, Linear]:
    full = thread.shared + ring.barriers + slot * BARRIER_BYTES
    return full, full + ring.slots * BARRIER_BYTES


def _slot_and_phase(thread: Thread, ring: Ring, frame: Frame) -> tuple[Linear, Linear]:
    turn = Linear.of(linear.value(thread.code, frame.turn, DType.I32), (0, linear.MOST_COUNT))
    phase, slot = linear.divide(thread.code, turn, Linear.of(ring.slots))
    return slot, phase


def _parity(thread: Thread, phase: Linear) -> Linear:
    return linear.divide(thread.code, phase, Linear.of(2))[1]


def fill(memory: Memory, ring: Ring, frame: Frame) -> None:
    thread, code, space = memory.thread, memory.code, memory.space
    slot, phase = _slot_and_phase(thread, ring, frame)
    full, empty = barriers(thread, ring, slot)
    # A fresh barrier counts as having ended the phase before its first, so the ring starts empty.
    hopper.wait(code, empty, _parity(thread, phase + 1))
    hopper.expect(code, full, sum(fetch.tile.used_bytes for fetch in ring.fetches))
    for fetch in ring.fetches:
        tile, tensor_map = fetch.tile, thread.tensor_maps() + fetch.number * MAP_BYTES
        half = thread.rank() if fetch.halved else Linear.of(0)
        for point in points(fetch.mask & ~fetch.box & ~fetch.halved):
            corner = [memory.index(frame, node, 0) for node in fetch.corner]
            for axis in fetch.boxed.axes:
                at = fetch.boxed.sides.index(axis)
                corner[at] += half * space.coordinate(fetch.halved, axis) + space.coordinate(point, axis)
            target = thread.shared + slot * tile.tile_bytes + half * tile.plain(fetch.halved)
            target += tile.offset + tile.plain(point)
            hopper.copy_box(code, target, tensor_map, corner, full, to_both=bool(fetch.halved))


def take(thread: Thread, ring: Ring, frame: Frame) -> None:
    slot, phase = _slot_and_phase(thread, ring, frame)
    token = hopper.wait(thread.code, barriers(thread, ring, slot)[0], _parity(thread, phase))
    frame.landed |= dict.fromkeys(ring.fetches, (token, slot))


def previous(thread: Thread, ring: Ring, frame: Frame) -> Frame:
    """A frame for the tiles of the turn before, which were taken and are not yet released."""
    behind = replace(frame, turn=frame.turn - 1, known={})
    behind.landed = dict.fromkeys(ring.fetches, (frame.marker, _slot_and_phase(thread, ring, behind)[0]))
    return behind


def release(thread: Thread, ring: Ring, frame: Frame) -> None:
    code, empty = thread.code, barriers(thread, ring, _slot_and_phase(thread, ring, frame)[0])[1]
    if any(fetch.tile.is_read_by_threads for fetch in ring.fetches):
        instructions.statement(code, "fence.proxy.async.shared::cta;")
    instructions.statement(code, "bar.warp.sync 0xffffffff;")
    # Where both blocks fill the slot, a lane tells each.
    if ring.is_shared:
        hopper.arrive(code, empty, thread.lacks(0b11110), rank=thread.bits[0])
    else:
        hopper.arrive(code, empty, thread.lacks(0b11111))
