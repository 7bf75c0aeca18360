"""What the planner and the model share about scans and top-k, the reductions in which order matters."""

from typing import TypeGuard

from symfuse.algebra import Axis, Term
from symfuse.cuda.distribute import Walk, coalesced
from symfuse.cuda.layout import LANE_BITS, BitSpace, Layout
from symfuse.tile.program import Rank, Recurrence, Reduce, Scan, TileProgram

Running = Scan | Recurrence


def is_running(node: Reduce | None, program: TileProgram) -> TypeGuard[Running]:
    """Whether it is a scan whose axis a block walks from the start, over elements that stay the same."""
    if (
        not isinstance(node, Running)
        or node.along in program.grid
        or node.along.extent != node.axes[0].extent
    ):
        return False
    own = [loop for loop in program.loops if loop.axis == node.along]
    states = {carry.state for loop in own for carry in loop.carries}
    is_steady = not states or states.isdisjoint(program.subterms(*inputs(node)))
    return is_steady and not any(loop.window or loop.part for loop in own)


def inputs(node: Running) -> tuple[Term, ...]:
    """What a scan takes in at each index."""
    return (node.running, node.decay) if isinstance(node, Recurrence) else (node.running,)


def scans(program: TileProgram) -> list[Running]:
    """Those that take linear time."""
    return [node for node in program.reductions.values() if is_running(node, program)]


def slots(program: TileProgram) -> frozenset[Axis]:
    """The axes that count ranks. One tile covers each."""
    rankings = (node.order for node in program.reductions.values() if isinstance(node, Rank))
    return frozenset(found.slot for found in rankings if found.slot)


def for_scan(space: BitSpace, walk: Walk, along: int) -> Layout:
    """Warps take rows of their own if they can, and otherwise whole runs, so that few totals cross them."""
    lanes = coalesced(space, walk, fill=True)[:LANE_BITS]
    rest = [bit for bit in walk.bits[::-1] if bit not in lanes]
    warps = [*sorted(rest, key=lambda bit: bool(bit & along)), *[0] * space.thread_bits]
    return Layout([*lanes, *warps][: space.thread_bits])


def for_recurrence(space: BitSpace, walk: Walk, along: int) -> Layout:
    """Each thread takes the steps of its own rows."""
    rows = tuple(bit for bit in walk.bits if not bit & along)
    return coalesced(space, Walk(rows, walk.vector * (rows[:1] == walk.bits[:1])), fill=True)


def for_ranking(space: BitSpace, walk: Walk, depth: int) -> Layout:
    """The lanes of a warp share a row, since they hold its best elements between them."""
    along, rows = ([bit for bit in walk.bits if bool(bit & depth) == side] for side in (True, False))
    vector = min(walk.vector, max(0, len(along) - LANE_BITS)) if along[:1] == [*walk.bits[:1]] else 0
    return coalesced(space, Walk((*along, *rows), vector), ~depth, fill=True)
