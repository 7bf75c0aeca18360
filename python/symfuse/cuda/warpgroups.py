"""Starts the `wgmma` instructions of one contraction, and waits for them."""

from collections.abc import Mapping, Sequence

from symfuse.cuda import elements, hopper, instructions, nodes
from symfuse.cuda.code import Code, Register, Registers
from symfuse.cuda.layout import WARPGROUP_BITS, points, spanned
from symfuse.cuda.memory import Memory
from symfuse.cuda.threads import Frame

WORDS_OF_A = 4
Totals = Mapping[int, Register]


def _instructions(memory: Memory, node: nodes.Fold) -> tuple[Sequence[int], list[tuple[int, int]]]:
    """The points of one instruction's totals, in its order; and each instruction's corner and depth."""
    fragments, b = node.fragments, node.operands[1]
    assert fragments is not None and isinstance(b, nodes.Described)
    order = spanned([b.across[0], fragments.row, *b.across[3:]])
    depths = memory.space.live_points(node.reduced & ~sum(fragments.depth))
    return order, [(corner, depth) for depth in depths for corner in points(node.registers & ~order[-1])]


def words_of_a(memory: Memory, frame: Frame, node: nodes.Fold) -> list[Register]:
    """Those of each instruction in turn; none if A is in shared memory."""
    fragments, a = node.fragments, node.operands[0]
    if fragments is None or isinstance(a, nodes.Described):
        return []
    offsets = spanned([*fragments.depth[:-1], fragments.row, fragments.depth[-1]])
    starts = (corner | depth for corner, depth in _instructions(memory, node)[1])
    values = [memory.element(frame, a, start | offset) for start in starts for offset in offsets]
    return elements.pack(memory.code, values, a.dtype)


def start(memory: Memory, frame: Frame, node: nodes.Fold, totals: Totals | None, words: Registers) -> Totals:
    """Start adding the product to the totals, or to zeros. Nothing may use the result before `finish`."""
    assert node.fragments is not None
    code, (order, steps) = memory.code, _instructions(memory, node)
    described = [operand for operand in node.operands if isinstance(operand, nodes.Described)]
    descriptors = [
        [_descriptor(memory, frame, it, corner | depth) for it in described] for corner, depth in steps
    ]
    given = totals or {}
    sums = dict(zip(given, hopper.pinning(code, "wgmma.fence.sync.aligned;", [*given.values()], words)))
    atom = node.fragments.atom
    name = atom.spelled(node.operands[0].dtype, node.operands[1].dtype, 2 * len(order))
    # Only floats have signs to give their operands, and only those of 16 bits can be transposed.
    flags = [1, 1] * atom.operand.is_float + [it.is_transposed for it in described if atom.operand.bits == 16]
    for number, ((corner, _), (*a, b)) in enumerate(zip(steps, descriptors, strict=True)):
        own = [corner | offset for offset in order]
        before = [sums[point] for point in own] if corner in sums else len(own)
        left = a or words[WORDS_OF_A * number :][:WORDS_OF_A]
        sums.update(
            zip(own, hopper.multiply(code, name, atom.accumulator, before, left, b, flags), strict=True)
        )
    instructions.statement(code, "wgmma.commit_group.sync.aligned;")
    return sums


def finish(code: Code, sums: Totals, newer: int = 0, kept: Registers = ()) -> Totals:
    """Wait for a product, but not for so many `newer` ones. What is `kept` is in its registers until then."""
    return dict(
        zip(sums, hopper.pinning(code, f"wgmma.wait_group.sync.aligned {newer};", [*sums.values()], kept))
    )


def add(memory: Memory, frame: Frame, node: nodes.Fold, totals: Totals | None) -> Totals:
    """The totals, or zeros, plus the product."""
    code, words = memory.code, words_of_a(memory, frame, node)
    if totals is None or not (node.fragments and node.fragments.atom.coarse):
        return finish(code, start(memory, frame, node, totals, words))
    sums = finish(code, start(memory, frame, node, None, words))
    return {point: code.apply("add", total, sums[point]) for point, total in totals.items()}


def _descriptor(memory: Memory, frame: Frame, operand: nodes.Described, point: int) -> Register:
    thread, tile = memory.thread, operand.tile
    _, slot = memory.readable(frame, operand.write)
    own = thread.by_warpgroup([tile.plain(bit) for bit in operand.layout[WARPGROUP_BITS:]])
    first = thread.shared + own + slot * tile.tile_bytes + (tile.offset + tile.plain(point))
    return hopper.descriptor(memory.code, first, tile.row_bytes, tile.panel_bytes * operand.is_transposed)
