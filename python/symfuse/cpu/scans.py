"""Emits scans."""

from collections.abc import Sequence

from symfuse.algebra import Axis
from symfuse.cpu import prefetch, vectors
from symfuse.cpu.block import Block, chunks
from symfuse.cpu.plan import Running
from symfuse.cpu.point import Point
from symfuse.cpu.sweeps import At, each_point
from symfuse.lower.builder import Index, Value, as_value, cast, compute, constant, select


def emit_scan(block: Block, scan: Running) -> None:
    each_point(block, scan.axes[:-1], lambda at: _row(block, scan, at, scan.axes[-1]))


def _row(block: Block, scan: Running, at: At, lane: Axis) -> None:
    ((target, term),), lanes, wide = scan.writes, block.core.lanes, scan.totals.dtype
    reduction = scan.node.reduction

    def combine(a: Value, b: Value) -> Value:
        return reduction.combine(vectors.operate, [a], [b])[0]

    def step(offset: Index, units: int, valid: Index | None, carry: Sequence[Value]) -> list[Value]:
        point = Point(block, {**at, lane: offset}, lane, valid)
        prefetch.next_lines(scan, point, [term])
        elements = cast(point.vector(term), wide)
        if lane != scan.node.along:
            point.put(scan.totals, totals := combine(point.vector(scan.totals), elements))
            point.put(target, cast(totals, term.dtype))
            return []
        nothing = constant(reduction.identity(wide), wide, (lanes,))
        own = elements if point.mask is None else select(point.mask, elements, nothing)
        for level in range(lanes.bit_length() - 1):
            # The upper half of each group of lanes takes the last of its lower half.
            picks = [(n >> level << level) - 1 if n >> level & 1 else lanes for n in range(lanes)]
            own = combine(vectors.shuffle(own, nothing, picks), own)
        point.put(target, cast(combine(carry[0], own), term.dtype))
        return [combine(carry[0], vectors.shuffle(own, own, [lanes - 1] * lanes))]

    if lane != scan.node.along:
        chunks(block.spans[lane], 1, lanes, step)
        return
    row = Point(block, at)
    (total,) = chunks(block.spans[lane], 1, lanes, step, [as_value(row(scan.totals), shape=(lanes,))])
    row.put(scan.totals, compute("vector.extract", [total], wide, static_position="array<i64: 0>"))
