"""Emits scans in linear time: a tree within a tile, and a running total from one tile to the next."""

from collections.abc import Sequence

from symfuse.algebra import DType
from symfuse.cuda import butterfly, elements, linear, nodes
from symfuse.cuda.code import Register
from symfuse.cuda.layout import points
from symfuse.cuda.linear import Linear
from symfuse.cuda.memory import Memory
from symfuse.cuda.threads import Frame
from symfuse.tile.program import Recurrence

Values = dict[int, Register]


def emit(memory: Memory, frame: Frame, node: nodes.Prefix) -> Values:
    return (_recurrence if isinstance(node.scan, Recurrence) else _prefixes)(memory, frame, node)


def _is_a_step(frame: Frame, node: nodes.Prefix) -> bool:
    """Whether the frame is the body of a loop along the scan, so that other tiles come before it."""
    return (
        frame.parent is not None and frame.axis == node.scan.along and frame.scope is not frame.parent.scope
    )


def _recurrence(memory: Memory, frame: Frame, node: nodes.Prefix) -> Values:
    """Step by step, as the source: a product of several decays may leave the range that the state keeps."""
    code, along, found = memory.code, memory.space.mask([node.scan.along]), Values()
    zero = elements.constant(code, 0, node.dtype)
    is_first = linear.compare("eq", code, frame.origins.get(node.scan.along, Linear.of(0)), Linear.of(0))
    for row in memory.space.live_points(node.registers & ~along):
        running = code.running(frame.scope, zero) if _is_a_step(frame, node) else None
        state = running.carried if running else zero
        for step in memory.space.live_points(along):
            added, decay = (memory.element(frame, source, row | step) for source in node.sources)
            if node.dtype in (DType.F32, DType.F64):
                state = elements.multiply_add(code, decay, state, added)
            else:
                kept = elements.apply(code, "mul", [decay, state], node.dtype)
                state = elements.apply(code, "add", [kept, added], node.dtype)
            # The first step has no state to scale, whatever its decay.
            found[row | step] = state = state if step else code.select(is_first, added, state)
        if running:
            running.kept = state
    return found


def _prefixes(memory: Memory, frame: Frame, node: nodes.Prefix) -> Values:
    """What lies past a ragged end needs no mask, since it reaches only later elements."""
    code, thread, reduction, dtype = memory.code, memory.thread, node.scan.reduction, node.working
    along = memory.space.bits([node.scan.along])
    tile_totals: Values = {}

    def combine(a: Register, b: Register, dtype: DType = dtype) -> Register:
        return elements.apply(code, reduction.operator, [a, b], dtype)

    def before(totals: Values, bits: Sequence[int]) -> Values:
        """Given the totals of runs, that of the earlier runs of the tile. The `bits` count the runs."""
        if not bits:
            tile_totals.update(totals)
            return dict.fromkeys(totals, elements.constant(code, reduction.identity(dtype), dtype))
        bit, rest = bits[0], bits[1:]
        if bit not in node.layout:
            firsts = [point for point in totals if not point & bit]
            outer = before({at: combine(totals[at], totals[at | bit]) for at in firsts}, rest)
            return outer | {at | bit: combine(outer[at], totals[at]) for at in firsts}
        distance = 1 << node.layout.index(bit)
        others = dict(zip(totals, butterfly.swapped(thread, [*totals.values()], distance, node.mailbox)))
        outer = before({at: combine(totals[at], others[at]) for at in totals}, rest)
        is_first = thread.lacks(distance)
        return {at: code.select(is_first, it, combine(it, others[at])) for at, it in outer.items()}

    own = {
        point: elements.convert(code, memory.element(frame, node.sources[0], point), node.dtype, dtype)
        for point in points(node.registers)
    }
    found = {point: combine(earlier, own[point]) for point, earlier in before(own, along).items()}
    if _is_a_step(frame, node):
        # No pairwise order holds down the error of a total that grows tile by tile.
        wide = DType.F64 if dtype is DType.F32 and not reduction.selects else dtype
        start, reached = elements.constant(code, reduction.identity(dtype), wide), Values()
        for row, total in tile_totals.items():
            running = code.running(frame.scope, start)
            running.kept = combine(running.carried, elements.convert(code, total, dtype, wide), wide)
            reached[row] = elements.convert(code, running.carried, wide, dtype)
        found = {point: combine(reached[point & ~sum(along)], value) for point, value in found.items()}
    return {point: elements.convert(code, value, dtype, node.dtype) for point, value in found.items()}
