"""Issues the `wgmma` instructions of one contraction."""

from symfuse.cuda import elements, hopper, instructions, nodes
from symfuse.cuda.code import Register, Registers
from symfuse.cuda.distribute import Fragments
from symfuse.cuda.layout import WARPGROUP_BITS, points, spanned
from symfuse.cuda.memory import Memory
from symfuse.cuda.threads import Frame


def multiply(
    memory: Memory,
    frame: Frame,
    node: nodes.Fold,
    fragments: Fragments,
    totals: dict[int, tuple[Register, ...]],
) -> None:
    """Add the product to `totals`, and wait for it. Meanwhile the other warpgroup has the tensor cores."""
    code, atom, (a, b) = memory.code, fragments.atom, node.operands
    assert isinstance(b, nodes.Described)
    # One instruction's totals count through the first column, the row, and the other columns.
    order = spanned([b.across[0], fragments.row, *b.across[3:]])
    corners, zero = points(node.registers & ~order[-1]), elements.constant(code, 0, atom.accumulator)
    (pair, half), reduced = fragments.depth, node.reduced & ~sum(fragments.depth)
    depths = memory.space.live_points(reduced)

    def left(point: int) -> Registers:
        if isinstance(a, nodes.Described):
            return [_descriptor(memory, frame, a, point)]
        starts = (point | offset for offset in spanned([fragments.row, half]))
        values = [memory.element(frame, a, start | offset) for start in starts for offset in (0, pair)]
        return elements.pack(code, values, a.dtype)

    factors = {
        (corner, depth): (left(corner | depth), _descriptor(memory, frame, b, corner | depth))
        for depth in depths
        for corner in corners
    }
    held = [totals[corner | offset][0] for corner in corners for offset in order]
    is_fresh = all(total is zero for total in held)
    words = [word for words, _ in factors.values() for word in words if len(words) > 1]
    held = [*hopper.pinning(code, "wgmma.fence.sync.aligned;", [] if is_fresh else held, words)]
    sums = {corner: held[at * len(order) :][: len(order)] for at, corner in enumerate(corners)}
    name = atom.instruction.format(columns=1 << len(b.across))
    transposed = [operand.is_transposed for operand in (a, b) if isinstance(operand, nodes.Described)]
    for (corner, _), pair_of_factors in factors.items():
        sums[corner] = [
            *hopper.multiply(code, name, sums[corner] or len(order), *pair_of_factors, transposed)
        ]
    instructions.statement(code, "wgmma.commit_group.sync.aligned;")
    done = hopper.pinning(
        code, "wgmma.wait_group.sync.aligned 0;", [it for row in sums.values() for it in row]
    )
    for point, total in zip((corner | offset for corner in corners for offset in order), done, strict=True):
        totals[point] = (total,)


def _descriptor(memory: Memory, frame: Frame, operand: nodes.Described, point: int) -> Register:
    thread, tile = memory.thread, operand.tile
    _, slot = memory.readable(frame, operand.write)
    own = thread.by_warpgroup([tile.plain(bit) for bit in operand.layout[WARPGROUP_BITS:]])
    start = thread.shared + own + slot * tile.tile_bytes + (tile.offset + tile.plain(point))
    return hopper.descriptor(memory.code, start, tile.row_bytes, tile.panel_bytes * operand.is_transposed)
