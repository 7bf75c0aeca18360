"""Emits element-wise steps, with their transposes."""

from collections.abc import Callable, Mapping, Sequence

from symfuse.algebra import Axis, DType, Term
from symfuse.cpu import memory, prefetch, vectors
from symfuse.cpu.access import cost
from symfuse.cpu.block import SQUARES, Block, chunks
from symfuse.cpu.plan import Sweep
from symfuse.cpu.point import Point
from symfuse.cpu.scratch import held_type
from symfuse.lower.builder import Index, Value, bitcast, cast, loop, minimum

At = Mapping[Axis, Index]
Runs = Mapping[Axis, tuple[Index, int]]
# Terms up to this cost are repeated for each row of a square, which then never leaves the registers.
_UNROLLED_COST = 2


def each_index(start: Index, count: Index, body: Callable[[Index], object]) -> None:
    if isinstance(count, int) and count == 1:
        body(start)
    else:
        with loop(start, start + count) as step:
            body(step.index)


def each_point(
    block: Block, axes: Sequence[Axis], body: Callable[[At], None], within: Runs | None = None
) -> None:
    def nest(at: At) -> None:
        if len(at) == len(axes):
            return body(at)
        axis = axes[len(at)]
        start, count = (within or {}).get(axis, (0, block.spans[axis].count))
        each_index(start, count, lambda offset: nest({**at, axis: offset}))

    nest({})


def emit_sweep(block: Block, sweep: Sweep, within: Runs | None = None) -> None:
    """`within` narrows some of the outer axes to a run of their tile, which a fold has prefetched."""

    def innermost(at: At) -> None:
        if not sweep.axes:
            _write(sweep, Point(block, at))
        elif sweep.across is not None:
            _squares(block, sweep, at, sweep.axes[-1], sweep.across)
        else:
            _row(block, sweep, at, sweep.axes[-1], streaming=within is None)

    each_point(block, [axis for axis in sweep.axes[:-1] if axis != sweep.across], innermost, within)


def _write(sweep: Sweep, point: Point) -> None:
    for target, value in [(target, point.vector(term)) for target, term in sweep.writes]:
        point.put(target, value)


def _row(block: Block, sweep: Sweep, at: At, lane: Axis, streaming: bool) -> None:
    def body(offset: Index, units: int, valid: Index | None, carry: Sequence[Value]) -> None:
        point = Point(block, {**at, lane: offset}, lane, valid)
        if streaming:
            prefetch.next_lines(sweep, point, [term for _, term in sweep.writes])
        _write(sweep, point)

    chunks(block.spans[lane], 1, block.core.lanes, body)


def _squares(block: Block, sweep: Sweep, at: At, lane: Axis, across: Axis) -> None:
    lanes = block.core.lanes
    # The side that is in a tensor is walked along its rows.
    outer, inner = (lane, across) if isinstance(sweep.writes[0][0], Term) else (across, lane)
    with loop(0, block.spans[outer].count, lanes) as i, loop(0, block.spans[inner].count, lanes) as j:
        corner = {**at, outer: i.index, inner: j.index}
        ragged = (axis for axis in (lane, across) if block.spans[axis].divisor % lanes)
        valid = {axis: minimum(block.spans[axis].count - corner[axis], lanes) for axis in ragged}

        def line(along: Axis, other: Axis, offset: Index) -> Point:
            return Point(block, {**corner, other: corner[other] + offset}, along, valid.get(along))

        def slot(number: int, row: Index) -> Index:
            return block.starts[SQUARES] + (row + number * lanes) * lanes

        def word(term: Term, row: Index) -> Value:
            point = line(across, lane, row)
            prefetch.next_lines(sweep, point, [term])
            return _as_word(point.vector(term))

        columns = []
        for number, term in enumerate(sweep.crossed):
            if lane not in valid and cost(term) <= _UNROLLED_COST:
                rows = [word(term, row) for row in range(lanes)]
            else:
                with loop(0, valid.get(lane, lanes)) as step:
                    memory.write(block.memory[SQUARES], slot(number, step.index), word(term, step.index))
                slots = (slot(number, row) for row in range(lanes))
                rows = [memory.read(block.memory[SQUARES], at, DType.F32, lanes) for at in slots]
            columns.append(vectors.transpose(rows))

        def finish(offset: Index, words: Sequence[Value]) -> None:
            point = line(lane, across, offset)
            point.known = {term: _from_word(word, term.dtype) for term, word in zip(sweep.crossed, words)}
            _write(sweep, point)

        if across not in valid and all(term in sweep.crossed for _, term in sweep.writes):
            for offset, words in enumerate(zip(*columns)):
                finish(offset, words)
            return
        for number, square in enumerate(columns):
            for row, column in enumerate(square):
                memory.write(block.memory[SQUARES], slot(number, row), column)
        with loop(0, valid.get(across, lanes)) as step:
            places = [slot(number, step.index) for number in range(len(columns))]
            finish(step.index, [memory.read(block.memory[SQUARES], at, DType.F32, lanes) for at in places])


def _as_word(value: Value) -> Value:
    return value if value.dtype is DType.F32 else bitcast(cast(value, DType.U32), DType.F32)


def _from_word(word: Value, dtype: DType) -> Value:
    return word if dtype.is_float else cast(bitcast(word, DType.U32), held_type(dtype))
