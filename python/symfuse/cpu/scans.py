"""Emits scans."""

from collections.abc import Sequence

from symfuse.algebra import Axis, index
from symfuse.cpu import prefetch, vectors
from symfuse.cpu.block import Block, chunks
from symfuse.cpu.plan import Running
from symfuse.cpu.point import Point
from symfuse.cpu.sweeps import At, each_point
from symfuse.lower.builder import Index, Value, as_value, cast, compute, constant, fma, select
from symfuse.tile.program import Recurrence


def emit_scan(block: Block, scan: Running) -> None:
    row = _recur if isinstance(scan.node, Recurrence) else _row
    each_point(block, scan.axes[:-1], lambda at: row(block, scan, at, scan.axes[-1]))


def _recur(block: Block, scan: Running, at: At, lane: Axis) -> None:
    """Step by step, as the source: a product of several decays may leave the range that the state keeps."""
    (target, added), (_, decay) = scan.writes

    def step(point: Point) -> None:
        # The first step has no state to scale, whatever its decay.
        is_first = point.first(index(scan.node.along)) < 1
        state = select(
            is_first, point.vector(added), fma(point(decay), point.vector(scan.totals), point(added))
        )
        point.put(scan.totals, state)
        point.put(target, state)

    if lane == scan.node.along:
        each_point(block, [lane], lambda own: step(Point(block, {**at, **own})))
    else:
        chunks(
            block.spans[lane],
            1,
            block.core.lanes,
            lambda n, _, valid, __: step(Point(block, {**at, lane: n}, lane, valid)),
        )


def _row(block: Block, scan: Running, at: At, lane: Axis) -> None:
    ((target, term),), lanes, wide = scan.writes, block.core.lanes, scan.totals.dtype
    reduction = scan.node.reduction
    # A product of a few elements may leave the range that the running one keeps.
    local = term.dtype if reduction.linear else wide

    def combine(a: Value, b: Value) -> Value:
        return reduction.combine(vectors.operate, [a], [b])[0]

    def step(offset: Index, units: int, valid: Index | None, carry: Sequence[Value]) -> list[Value]:
        point = Point(block, {**at, lane: offset}, lane, valid)
        prefetch.next_lines(scan, point, [term])
        if lane != scan.node.along:
            point.put(
                scan.totals, totals := combine(point.vector(scan.totals), cast(point.vector(term), wide))
            )
            point.put(target, cast(totals, term.dtype))
            return []
        nothing, own = constant(reduction.identity(local), local, (lanes,)), cast(point.vector(term), local)
        own = own if point.mask is None else select(point.mask, own, nothing)
        for level in range(lanes.bit_length() - 1):
            # The upper half of each group of lanes takes the last of its lower half.
            picks = [(n >> level << level) - 1 if n >> level & 1 else lanes for n in range(lanes)]
            own = combine(vectors.shuffle(own, nothing, picks), own)
        point.put(target, cast(combine(as_value(cast(carry[0], local), shape=(lanes,)), own), term.dtype))
        last = compute("vector.extract", [own], local, static_position=f"array<i64: {lanes - 1}>")
        return [combine(carry[0], cast(last, wide))]

    if lane != scan.node.along:
        chunks(block.spans[lane], 1, lanes, step)
    else:
        row = Point(block, at)
        row.put(scan.totals, *chunks(block.spans[lane], 1, lanes, step, [row(scan.totals)]))
