"""Emits a whole kernel: its grid, its loops and their steps."""

import math
from collections.abc import Mapping

from symfuse.algebra import Axis
from symfuse.cpu import groups, memory, scratch
from symfuse.cpu.block import Block, Span
from symfuse.cpu.core import Core
from symfuse.cpu.folds import emit_fold
from symfuse.cpu.joints import Joint
from symfuse.cpu.orientation import block_order
from symfuse.cpu.plan import Best, Fold, Repeat, Running, Step, Strategy, Sweep
from symfuse.cpu.planner import plan
from symfuse.cpu.point import Point
from symfuse.cpu.ranks import emit_best
from symfuse.cpu.scans import emit_scan
from symfuse.cpu.sweeps import emit_sweep
from symfuse.errors import TooLarge, Unsupported
from symfuse.lower.builder import Index, Value, ceil_div, loop, maximum, when
from symfuse.lower.executable import executable
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Schedule
from symfuse.tile.program import Sizes, TileProgram, covers

# An IREE worker takes this many blocks at once, unless the grid has fewer than that for each worker.
_TAKEN_AT_ONCE = 8


def sizes(program: TileProgram, schedule: Schedule, device: Device) -> Sizes:
    tiles = dict(plan(program, Strategy.of(schedule.layout, schedule.options)).chunks)
    for axis in program.tiled:
        size = schedule.tiles[axis.name]
        tiles.setdefault(axis, max(1, min(size, axis.extent)) if isinstance(axis.extent, int) else size)
    return tiles


def emit(program: TileProgram, schedule: Schedule, name: str, device: Device) -> None:
    core, tiles = Core.of(device), sizes(program, schedule, device)
    planned = plan(program, strategy := Strategy.of(schedule.layout, schedule.options))
    if lacking := set(strategy.atoms) - {dot.name for dot in device.dots}:
        raise Unsupported(f"the schedule uses the atom {min(lacking)}, which the target {device.name} lacks")
    if (needed := scratch.total_bytes(planned, tiles, core)) > core.scratch_bytes:
        raise TooLarge(f"the tiles need {needed} bytes of scratch, and a core has {core.scratch_bytes}")
    spacing = _spacing(program, tiles, device)

    def blocks(extents: Mapping[Axis, Index]) -> list[Index]:
        return [math.prod(_count(program, axis, extents[axis], tiles) for axis in program.grid) * spacing]

    with executable(program, name, blocks, storage=memory.storage_type) as entry:
        block = Block(planned, tiles, core, entry)
        for axis, size in planned.chunks.items():
            if covers(tiles, axis):
                block.spans[axis] = Span.of(0, block.scalars.extent(axis.extent), size)
        with when(entry.block_id(0) % spacing < 1):
            numbers = _place(program, block, entry.block_id(0) // spacing)
            if grouping := program.grouping:
                groups.each_tile(block, grouping, numbers[grouping.rows], lambda: _run(block, planned.steps))
            else:
                _run(block, planned.steps)


def _count(program: TileProgram, axis: Axis, extent: Index, tiles: Sizes) -> Index:
    """The blocks along a grid axis."""
    grouping = program.grouping
    return grouping.count if grouping and axis == grouping.rows else ceil_div(extent, tiles[axis])


def _spacing(program: TileProgram, tiles: Sizes, device: Device) -> int:
    """How far apart our blocks stand in IREE's grid, so that workers take them one at a time.

    With no empty blocks between them, one of two cores would get 16 of 24.
    """
    counts = [-(-axis.extent // tiles[axis]) for axis in program.grid if isinstance(axis.extent, int)]
    is_few = len(counts) == len(program.grid) and math.prod(counts) < device.processors
    return 1 if is_few and not program.grouping else _TAKEN_AT_ONCE


def _place(program: TileProgram, block: Block, number: Value) -> dict[Axis, Value]:
    """Find the block's tile of each grid axis, and give the tiles' numbers."""
    order, numbers = block_order(program), {}
    for axis in reversed(order):
        extent = block.scalars.extent(axis.extent)
        count = maximum(_count(program, axis, extent, block.tiles), 1)
        own, number = (number if axis == order[0] else number % count), number // count
        # Workers take blocks in order, so the longest come first and the short ones fill the gaps.
        if program.growth.get(axis, 0) > 0:
            own = count - 1 - own
        block.spans[axis] = Span.of(own * block.tiles[axis], extent, block.tiles[axis])
        numbers[axis] = own
    return numbers


def _run(block: Block, steps: tuple[Step, ...]) -> None:
    for step in steps:
        match step:
            case Running():
                emit_scan(block, step)
            case Best():
                emit_best(block, step)
            case Sweep():
                for joint in (axis for axis in step.axes if isinstance(axis, Joint)):
                    block.spans[joint] = Span.joining(joint, block.spans)
                emit_sweep(block.counting(step.words), step)
            case Fold():
                emit_fold(block.counting(step.words), step)
            case Repeat(walk, body):
                corner, size = Point(block, dict.fromkeys(block.spans, 0)), block.tiles[walk.axis]
                extent = corner.extent(walk.axis.extent)
                bounds: list[Index] = [0, extent]
                if walk.window or walk.part:
                    bounds = [corner(number * size) for number in walk.steps(block.tiles)]
                with loop(bounds[0], bounds[1], size) as tile:
                    block.spans[walk.axis] = Span.of(tile.index, extent, size)
                    _run(block, body)
