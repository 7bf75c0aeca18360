"""What the planner and the model share about scans and top-k, the reductions in which order matters."""

from symfuse.algebra import Axis
from symfuse.cuda.distribute import Walk, coalesced
from symfuse.cuda.layout import LANE_BITS, BitSpace, Layout
from symfuse.tile.program import Rank, Reduce, Scan, TileProgram


def is_running(program: TileProgram, node: Reduce) -> bool:
    """Whether it is a scan whose axis a block walks from the start, over elements that stay the same."""
    if not isinstance(node, Scan) or node.along in program.grid or node.along.extent != node.axes[0].extent:
        return False
    own = (loop for loop in program.loops if loop.axis == node.along)
    return not any(loop.window or loop.part or loop.changes(node.unmasked) for loop in own)


def scans(program: TileProgram) -> list[Scan]:
    """Those that take linear time."""
    found = (node for node in program.reductions.values() if isinstance(node, Scan))
    return [node for node in found if is_running(program, node)]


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


def for_ranking(space: BitSpace, walk: Walk, depth: int) -> Layout:
    """The lanes of a warp share a row, since they hold its best elements between them."""
    along, rows = ([bit for bit in walk.bits if bool(bit & depth) == side] for side in (True, False))
    vector = min(walk.vector, max(0, len(along) - LANE_BITS)) if along[:1] == [*walk.bits[:1]] else 0
    return coalesced(space, Walk((*along, *rows), vector), ~depth, fill=True)
