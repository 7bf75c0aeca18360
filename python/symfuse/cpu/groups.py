"""Emits the search for a group's rows. See `symfuse.tile.grouping`."""

from collections.abc import Callable

from symfuse.algebra import DType
from symfuse.cpu import memory
from symfuse.cpu.block import Block, Span
from symfuse.cpu.plan import Fold, flattened
from symfuse.cpu.point import Point
from symfuse.lower.builder import Value, apply, cast, ceil_div, constant, loop, minimum, select, when
from symfuse.tile.program import Grouping


def each_tile(block: Block, grouping: Grouping, number: Value, body: Callable[[], None]) -> None:
    """Run the body on the rows of one group, a tile of them at a time."""
    rows, listed, tile = grouping.rows, block.plan.listed, block.tiles[grouping.rows]
    assert listed is not None
    extent = block.scalars.extent(rows.extent)
    block.scalars.known[grouping.number] = number
    # A register tile of a single row runs at half speed, so a last tile repeats a row instead.
    in_lanes = any(isinstance(step, Fold) and step.lane == rows for step in flattened(block.plan.steps))
    unit = next(size for size in (block.core.lanes if in_lanes else 2, 1) if tile % size == 0)

    def note(place: Value, row: Value) -> None:
        memory.write(block.memory[listed], block.position(listed, {rows: place}), cast(row, DType.I64))

    with loop(0, extent, carry=[constant(0)]) as row:
        block.spans[rows] = Span(0, extent)
        note(row.carried[0], row.index)
        found = row.carried[0] + cast(
            apply("eq", Point(block, {rows: row.index})(grouping.key), number), DType.INDEX
        )
        is_due = apply("eq", found, tile) | (apply("eq", row.index + 1, extent) & (found > 0))
        with when(is_due):
            count = minimum(ceil_div(found, unit) * unit, tile)
            first = memory.read(block.memory[listed], block.position(listed, {rows: 0}), DType.I64)
            with loop(found, count) as spare:
                note(spare.index, first)
            block.spans[rows] = Span(0, count, 1, unit, listed=listed)
            body()
        row.keep(select(is_due, 0, found))
