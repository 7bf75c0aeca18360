"""Emits the search for a group's rows. See `symfuse.tile.grouping`.

Each thread looks at its own share of the keys. It counts its matches once, which tells it where in the group
they stand. For each tile it then lists those that fall within it.
"""

from collections.abc import Callable
from dataclasses import replace

from symfuse.algebra import DType, index
from symfuse.cuda import butterfly, instructions, linear, nodes
from symfuse.cuda.butterfly import WORD_BYTES
from symfuse.cuda.code import Register, Registers
from symfuse.cuda.linear import MOST_COUNT, Linear
from symfuse.cuda.threads import Frame
from symfuse.cuda.unroll import Unroller

_Visit = Callable[[Register, Linear, Register], None]


def each_tile(
    unroller: Unroller, search: nodes.Search, block: Frame, body: Callable[[Frame], object]
) -> None:
    """Run the body on the rows of the block's group, a tile of them at a time."""
    code, thread, rows = unroller.code, unroller.thread, search.grouping.rows
    size, zero = unroller.space.sizes[rows], code.constant(0)
    number = linear.divide(code, block.origins[rows], Linear.of(size))[0]
    thread.given[search.grouping.number] = linear.value(code, number, DType.I64)
    extent, listed = unroller.size(index(rows.extent)), thread.shared + search.offset

    before, total = zero, _matches(unroller, search, block, zero)
    for distance in (1 << at for at in range(unroller.space.thread_bits)):
        (other,) = butterfly.swapped(thread, [total], distance, search.offset + size * WORD_BYTES)
        before = code.select(thread.lacks(distance), before, code.apply("add", before, other))
        total = code.apply("add", total, other)
    members = Linear.of(total, (0, MOST_COUNT))
    tiles = linear.divide(code, members + (size - 1), Linear.of(size))[0]

    def note(place: Register, row: Linear, matches: Register) -> None:
        fits = code.all_of([matches, code.apply("le", 0, place), code.apply("lt", place, size)])
        word = code.bitcast(linear.value(code, row, DType.I32), instructions.WORD)
        thread.store_shared(listed + Linear.of(place) * WORD_BYTES, WORD_BYTES, [word], fits)

    with code.loop(zero, linear.value(code, tiles, DType.I32), []) as loop:
        first = Linear.of(loop.index, (0, MOST_COUNT // size)) * size
        thread.barrier()  # The last tile has left the list, and all other shared memory.
        _matches(unroller, search, block, linear.value(code, Linear.of(before) - first, DType.I32), note)
        after = [thread.barrier()]

        def row_at(place: Linear) -> Linear:
            """Past the group's end it is the axis's extent, which every access takes for a ragged end."""
            (word,) = instructions.load_shared(code, listed + place * WORD_BYTES, WORD_BYTES, after)
            exists, past = (
                linear.compare("lt", code, first + place, members),
                linear.value(code, extent, DType.I32),
            )
            return Linear.of(code.select(exists, code.bitcast(word, DType.I32), past), (0, extent.bounds[1]))

        thread.listed[rows] = row_at
        origins = {**block.origins, rows: Linear.of(0)}
        body(replace(block, origins=origins, scope=code.current, marker=after[0], known={}, tokens={}))


def _matches(
    unroller: Unroller, search: nodes.Search, block: Frame, start: Register, visit: _Visit | None = None
) -> Register:
    """Count the thread's matches on from `start`. `visit` gets each key's count so far, row and outcome."""
    code, layout = unroller.code, search.tests[0].layout

    def step(frame: Frame, carried: Registers) -> Registers:
        (count,), own = carried, unroller.space.live_points(search.tests[0].registers)
        found = [
            code.all_of([unroller.element(frame, test, point) for test in search.tests]) for point in own
        ]
        for point, matches in zip(own, found):
            if visit:
                visit(count, unroller.thread.coordinate(frame, layout, point, search.axis), matches)
            count = code.apply("add", count, code.cast(matches, DType.I32))
        return [count]

    return unroller.walk(block, [search.axis], [start], step)[0]
