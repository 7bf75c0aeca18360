"""The three ways to spread a tile over threads: along memory, as register tiles, and as tensor cores want."""

from collections.abc import Sequence
from dataclasses import dataclass

from symfuse.cuda.atoms import Atom
from symfuse.cuda.layout import LANE_BITS, WARPGROUP_BITS, BitSpace, Layout, log2


@dataclass(frozen=True)
class Walk:
    """A value's bits in memory order, of which one load can cover the first `vector`."""

    bits: tuple[int, ...]
    vector: int = 0

    @property
    def mask(self) -> int:
        return sum(self.bits)


def _padded(bits: Sequence[int], count: int) -> Layout:
    return Layout([*bits, *[0] * count][:count])


def coalesced(space: BitSpace, walk: Walk, warps_first: int = 0, fill: bool = False) -> Layout:
    """Neighbouring lanes take neighbouring vectors; warps prefer the bits of `warps_first`.

    With `fill`, the vectors shrink until every thread has one.
    """
    vector = min(walk.vector, max(0, len(walk.bits) - space.thread_bits)) if fill else walk.vector
    bits = walk.bits[vector:]
    warps = sorted(bits[LANE_BITS:], key=lambda bit: not bit & warps_first)
    return _padded([*bits[:LANE_BITS], *warps], space.thread_bits)


def by_rows(space: BitSpace, walk: Walk, depth: int) -> Layout:
    """For a reduction of a tile in shared memory: as few lanes to each result as keeps all threads busy."""
    kept = [bit for bit in walk.bits if not bit & depth]
    along = [bit for bit in walk.bits[walk.vector :] if bit & depth]
    return _padded([*along[: max(0, space.thread_bits - len(kept))], *kept], space.thread_bits)


def register_tiles(space: BitSpace, a: Walk, b: Walk, depth: int, slices: int | None) -> Layout:
    """For a contraction by fma: each thread gets a near-square tile of results, to reuse its operands.

    `slices` thread bits go to the depth. With None, the partial results would have to be folded in every
    step, so the depth gets only those that would leave a thread fewer than four results.
    """
    batch, rows, columns = a.mask & b.mask & ~depth, a.mask & ~b.mask, b.mask & ~a.mask
    left = {"batch": batch.bit_count(), "rows": rows.bit_count(), "columns": columns.bit_count()}
    spare = space.thread_bits - sum(left.values())
    quota = dict.fromkeys(left, 0)
    quota["depth"] = min(depth.bit_count(), max(0, spare + 2 * (slices is None), slices or 0))
    for _ in range(min(space.thread_bits - quota["depth"], sum(left.values()))):
        side = "batch" if left["batch"] else max(("rows", "columns"), key=left.__getitem__)
        left[side] -= 1
        quota[side] += 1
    sides = {"batch": batch, "rows": rows, "columns": columns, "depth": depth}
    vectors = [*b.bits[: b.vector][::-1], *a.bits[: a.vector][::-1]]
    chosen = []
    for bit in dict.fromkeys([*(bit for bit in (*a.bits, *b.bits) if bit not in vectors), *vectors]):
        side = next(name for name, mask in sides.items() if mask & bit)
        if quota[side]:
            quota[side] -= 1
            chosen.append(bit)
    # Where a vector had to shrink, the first lanes take its place, so that they still read neighbours.
    return _padded(sorted(chosen, key=[*a.bits, *b.bits].index), space.thread_bits)


@dataclass(frozen=True)
class Fragments:
    """The layouts of an atom's operands and result, and the register bits within one instruction.

    By the PTX manual, lane l holds, of A, rows l / 4 + {0, 8} and the quarter l % 4 of the depths; of B,
    those depths and column l / 4; of C, those rows and columns 2 (l % 4) + {0, 1}. Any bit of the tile may
    play any of these parts, as long as A and B agree on the depth. A part that no bit plays is padding.
    """

    atom: Atom
    a: Layout
    b: Layout
    c: Layout
    row: int
    column: int
    depth: tuple[int, ...]


def _classes(a: Walk, b: Walk, depth: int) -> tuple[list[int], list[int], list[int], list[int]]:
    longer = max(a, b, key=lambda walk: len(walk.bits))
    return (
        [bit for bit in a.bits if bit & b.mask & ~depth],
        [bit for bit in a.bits if not bit & b.mask],
        [bit for bit in b.bits if not bit & a.mask],
        [bit for bit in longer.bits if bit & depth],
    )


def _own_depth(atom: Atom) -> int:
    """The bits of the depth that count a lane's registers; two more count the lanes."""
    return log2(atom.least_depth) - 2


def _fragments(
    atom: Atom, a: Walk, b: Walk, depth: int, lanes: Sequence[int], warps: Sequence[int]
) -> Fragments:
    """Complete the layouts, given A's lanes and the warps."""
    of_a = Layout([*lanes, *warps])
    _, rows, columns, depths = ([bit for bit in bits if bit not in of_a] for bits in _classes(a, b, depth))
    across = _padded(columns, 3)
    of_b, of_c = Layout([*lanes[:2], *across, *warps]), Layout([*across[1:], *lanes[2:], *warps])
    within = _padded(rows, 1)[0], across[0], tuple(depths[: _own_depth(atom)])
    return Fragments(atom, of_a.restrict(a.mask), of_b.restrict(b.mask), of_c, *within)


def tensor_core(
    space: BitSpace, atom: Atom, a: Walk, b: Walk, depth: int, slices: int, feeds: bool, skip: int
) -> Fragments:
    """Warps take `slices` bits of the depth, and near-square tiles of the result.

    If the result `feeds` a contraction over its columns, they take whole rows where they can, and repeat
    work sooner than split the depth. Lanes pass over the first `skip` bits of the depth, which lets each
    read a longer vector than `ldmatrix` would give it.
    """
    batch, rows, columns, depths = _classes(a, b, depth)
    first = max(1, min(skip, len(depths) - 2))
    lanes = (*depths[first : first + 2], *_padded(rows, 3))
    spare_depths = [bit for bit in depths if bit not in lanes][_own_depth(atom) :]
    spare_rows, spare_columns = rows[4:], columns[4 if feeds else 3 :]
    warps = []
    for at in range(space.thread_bits - LANE_BITS):
        sides = [spare_rows, spare_columns]
        if not feeds and len(spare_columns) > len(spare_rows) + 1:
            sides.reverse()
        choices = [spare_depths if at < slices else [], batch, *sides, [] if feeds else spare_depths]
        warps.append(next((bits.pop() for bits in choices if bits), 0))
    return _fragments(atom, a, b, depth, lanes, warps)


def continuing(atom: Atom, a: Walk, b: Walk, depth: int, layout: Layout) -> Fragments | None:
    """The fragments in which A is an earlier result in its own layout, so that it stays in registers."""
    _, rows, columns, depths = _classes(a, b, depth)
    lanes, spare = layout[:LANE_BITS], columns[3:]
    if not all(bit & depth for bit in lanes[:2]) or not all(bit in (0, *rows) for bit in lanes[2:]):
        return None
    if sum(bit not in layout for bit in depths) < _own_depth(atom):
        return None
    warps = [bit or (spare.pop() if spare else 0) for bit in layout[LANE_BITS:]]
    return _fragments(atom, a, b, depth, lanes, warps)


def warpgroups(space: BitSpace, atom: Atom, a: Walk, b: Walk, depth: int, feeds: bool) -> Fragments | None:
    """The fragments of `wgmma`, whose bits play their parts in order, since shared memory is read so.

    Warpgroups take rows of their own. With too few rows they take columns, unless the result `feeds` a
    contraction over those.
    """
    _, rows, columns, depths = _classes(a, b, depth)
    spare = [*([] if feeds else columns[3:]), *rows[6:]][::-1]
    if len(rows) < 6 or len(columns) < 3 or len(spare) < space.thread_bits - WARPGROUP_BITS:
        return None
    warps = [*rows[4:6], *spare[: space.thread_bits - WARPGROUP_BITS]]
    in_word = log2(32 // atom.operand.bits)
    return _fragments(atom, a, b, depth, [*depths[in_word : in_word + 2], *rows[:3]], warps)
