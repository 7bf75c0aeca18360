"""What the steps of a block share while they are emitted: the range of each axis, and the scratch buffers."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from symfuse.algebra import Axis, DType, Term, state
from symfuse.cpu import scratch
from symfuse.cpu.core import LINE_BYTES, STACK_BYTES, Core
from symfuse.cpu.dots import in_words
from symfuse.cpu.joints import Joint, reach
from symfuse.cpu.plan import VectorPlan, Words
from symfuse.cpu.registers import MOST_ROWS, panel_vectors
from symfuse.lower.builder import (
    Elementwise,
    Index,
    Value,
    ceil_div,
    compute,
    create,
    element_type,
    loop,
    minimum,
)
from symfuse.lower.executable import Entry
from symfuse.tile.program import Store

_LOCAL = "#iree_codegen.workgroup_local"
# Names the scratch in which transposes gather their rows.
SQUARES = state("'squares", (), DType.F32)


@dataclass(frozen=True)
class Span:
    """The current tile of an axis. `start` is a multiple of `alignment`, and `count` of `divisor`.

    Offsets into it, and its `count`, are in units of `step` indices. Those of a tile that is `listed` are
    places in that buffer, which has the indices.
    """

    start: Index
    count: Index
    alignment: int = 0
    divisor: int = 1
    step: int = 1
    listed: Term | None = None

    @staticmethod
    def of(start: Index, extent: Index, tile: int) -> "Span":
        if not isinstance(extent, int):
            return Span(start, 1 if tile == 1 else minimum(extent - start, tile), tile)
        if extent <= tile:
            return Span(0, extent, 0, extent)
        count = tile if extent % tile == 0 else minimum(extent - start, tile)
        return Span(start, count, tile, math.gcd(extent, tile))

    @staticmethod
    def joining(joint: Joint, spans: Mapping[Axis, "Span"]) -> "Span":
        """From the first index that the parts' tiles give, to the last."""
        own = {axis: spans[axis] for axis, _ in joint.parts}
        counts = {axis: span.count for axis, span in own.items()}
        known = reach(joint.parts, {axis: n if isinstance(n, int) else 0 for axis, n in counts.items()})
        varying = (
            step * own[axis].divisor for axis, step in joint.parts if not isinstance(counts[axis], int)
        )
        alignment = math.gcd(*(step * own[axis].alignment for axis, step in joint.parts))
        start = joint.offset({axis: span.start for axis, span in own.items()})
        return Span(start, reach(joint.parts, counts), alignment, math.gcd(known, *varying))


Chunk = Callable[[Index, int, Index | None, Sequence[Value]], Sequence[Value] | None]


def chunks(span: Span, size: int, unit: int, body: Chunk, carry: Sequence[Value] = ()) -> Sequence[Value]:
    """Cover a span with groups of `size` units of `unit` indices, then with what is left.

    The body gets a group's offset, its number of units, how many of its indices exist (None if all), and
    the carried values.
    """
    count, step = span.count, size * unit

    def run(start: Index, stop: Index, units: int, ragged: bool, carry: Sequence[Value]) -> Sequence[Value]:
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= units * unit:
            valid = stop - start if ragged else None
            return (body(start, units, valid, carry) or ()) if stop > start else carry
        with loop(start, stop, units * unit, carry) as group:
            group.keep(*body(group.index, units, stop - group.index if ragged else None, group.carried) or ())
        return group.results

    if span.divisor % step == 0:
        return run(0, count, size, False, carry)
    whole = count // step * step
    carry = run(0, whole, size, False, carry)
    if isinstance(count, int):
        return run(whole, count, -(-(count % step) // unit), count % unit > 0, carry)
    ragged = span.divisor % unit > 0
    return run(whole, count, 1 if ragged else math.gcd(span.divisor // unit, size), ragged, carry)


class Block:
    def __init__(self, plan: VectorPlan, tiles: Mapping[Axis, int], core: Core, entry: Entry) -> None:
        self.plan, self.tiles, self.core, self.entry = plan, plan.with_joints(tiles), core, entry
        self.scalars = Elementwise(entry.scalars)
        self.spans: dict[Axis, Span] = {}
        # For each buffer that holds one panel of rows, the first of them.
        self.origins: dict[Term | Store, Index] = {}
        # Each buffer's memref, which all of one type share, and its first element there.
        self.memory: dict[Term, Any] = {}
        self.starts: dict[Term, Value] = {}
        self.in_elements = self
        for dtype in scratch.buffer_types(plan):
            self._allocate(dtype)

    def counting(self, words: Words | None) -> "Block":
        """The block as a step sees it that counts an axis in words."""
        if words is None:
            return self
        (axis, group), view = words, copy.copy(self)
        span, view.tiles = self.spans[axis], in_words(self.tiles, words)
        count = ceil_div(span.count, group)
        divisor = count if isinstance(count, int) else 1 if span.divisor % group else span.divisor // group
        view.spans = {**self.spans, axis: Span(span.start, count, span.alignment, divisor, group)}
        return view

    def _allocate(self, dtype: DType) -> None:
        sizes = {
            leaf: int(scratch.allotted_bytes(leaf, buffer, self.tiles, self.core))
            for leaf, buffer in self.plan.buffers.items()
            if scratch.buffer_type(leaf.dtype) is dtype
        }
        if dtype is DType.F32:
            sizes[SQUARES] = scratch.square_bytes(self.plan, self.core)
        width = dtype.bits // 8
        on_stack = self.core.scratch_bytes <= STACK_BYTES
        shape = f"{(sum(sizes.values()) + LINE_BYTES) // width}x{element_type(dtype)}"
        memref = ir.Type.parse(f"memref<{shape}>" if on_stack else f"memref<{shape}, {_LOCAL}>")
        name = "memref.alloca" if on_stack else "memref.alloc"
        arena = create(name, [], [memref], operandSegmentSizes="array<i32: 0, 0>").result
        # IREE's single-threaded driver aligns local memory to 16 bytes only, whatever the allocation asks.
        address = compute("memref.extract_aligned_pointer_as_index", [arena], DType.INDEX)
        start = (-address & (LINE_BYTES - 1)) // width
        for leaf, size in sizes.items():
            self.memory[leaf], self.starts[leaf] = arena, start
            start += size // width

    def position(self, leaf: Term, at: Mapping[Axis, Index]) -> Index:
        """Where a buffer holds a point, given as offsets into the current tiles."""
        buffer = self.plan.buffers[leaf]
        if buffer.lane is None:
            return self.starts[leaf]
        joints = (axis for axis in buffer.axes if isinstance(axis, Joint) and axis not in at)
        at = {**at, **{joint: joint.offset(at) for joint in joints}}
        row: Index = 0
        rows = 1
        for axis in buffer.axes[:-1]:
            narrow = axis == buffer.narrow
            count = MOST_ROWS if narrow else self.tiles[axis]
            row, rows = row * count + (at[axis] - self.origins[leaf] if narrow else at[axis]), rows * count
        if not buffer.panels:
            pitch = scratch.row_length(buffer, self.tiles, self.core)
            return self.starts[leaf] + row * pitch + at[buffer.lane]
        lanes = self.core.lanes
        width = lanes * int(panel_vectors(-(-self.tiles[buffer.lane] // lanes), self.core))
        return self.starts[leaf] + (at[buffer.lane] // width * rows + row) * width + at[buffer.lane] % width
