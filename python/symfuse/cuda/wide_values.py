"""The routes that only the `wgmma` layout has: loads by TMA, operands that stay in shared memory, and changes
of layout that need none."""

from collections.abc import Callable, Sequence

from symfuse.algebra import Axis, Term
from symfuse.cuda import boxes, distribute, nodes, operands
from symfuse.cuda.layout import LANE_BITS, WARPGROUP_BITS, Layout, bits_of, log2
from symfuse.cuda.nodes import Distributed, SharedStore
from symfuse.cuda.order_values import OrderValues
from symfuse.cuda.settings import Settings
from symfuse.cuda.shared import SWIZZLE_PERIOD, PanelTile
from symfuse.cuda.values import Result
from symfuse.errors import Unsupported
from symfuse.tile.program import Reduce, TileProgram


class WideValues(OrderValues):
    """`folding` is the walked reduction whose operands are being planned, and `maps` counts tensor maps."""

    def __init__(self, program: TileProgram, chosen: Settings) -> None:
        super().__init__(program, chosen)
        self.folding: Reduce | None = None
        self.maps = 0

    def _fetch(self, term: Term, layout: Layout) -> Distributed:
        if not term.free.isdisjoint(self.scope) and (fetch := self._by_tma(term)):
            return self._read([fetch], layout, None)
        return super()._fetch(term, layout)

    def _moved(self, result: Result, layout: Layout, inner: Sequence[Axis]) -> Distributed:
        if self.settings.blocks and not result.spread and (exchanged := self._exchanged(result.node, layout)):
            return exchanged
        return super()._moved(result, layout, inner)

    def _fold(self, node: Reduce, initial: Distributed | None = None) -> nodes.Fold:
        outer = self.folding
        self.folding = node if self._walked(node.chunks) else outer
        fold, self.folding = super()._fold(node, initial), outer
        if (ring := self.phase.rings.get(2)) and ring.owner is node:
            if any(isinstance(other, nodes.Fold) and other.ring for other in self.phase.nodes):
                raise Unsupported(
                    "a step computes twice the reduction that a ring feeds; choose the mma layout"
                )
            fold.ring = ring
        return fold

    def _factor(self, term: Term, layout: Layout, product: Reduce, is_left: bool) -> Distributed:
        found = self.arranger.of_reduction(product)
        is_wide = found.fragments is not None and found.fragments.atom.warps > 1
        described = self._described(term, layout, found.depth, is_left) if is_wide else None
        return described or super()._factor(term, layout, product, is_left)

    def _ring(self, load: Term) -> nodes.Ring | None:
        """The ring that would bring a load. The producer follows a loop, and one reduction in its step."""
        loop, stages = self.arranger.loop, self.settings.stages
        if not self.settings.blocks or loop is None:
            return None
        chunks = [axis for axis in load.free - {loop.axis} if self.arranger.is_walked(axis)]
        if not chunks:
            is_streamed = loop.axis in load.free
            ring = nodes.Ring([loop.axis], stages) if is_streamed else nodes.Ring([], 1)
            return self.phase.rings.get(len(ring.axes), ring)
        owner, ring = self.folding, self.phase.rings.get(2, nodes.Ring([*self.scope], stages, self.folding))
        walked = self._walked(owner.chunks) if owner and loop.changes(owner.value) else []
        is_followed = {*walked} == {*chunks} and self.scope == [loop.axis, *walked] and ring.owner is owner
        return ring if is_followed and all(isinstance(axis.extent, int) for axis in chunks) else None

    def _by_tma(self, load: Term, suits: Callable[[PanelTile], bool] = bool) -> nodes.Fetch | None:
        space, ring = self.space, self._ring(load)
        if ring is None or (found := boxes.boxed(load, space.sizes, self.program.grid)) is None:
            return None
        if earlier := next((fetch for fetch in ring.fetches if fetch.boxed == found), None):
            return earlier if suits(earlier.tile) else None
        along, down = space.bits(found.axes[:1]), space.bits(found.axes[1:])
        if not suits(tile := PanelTile.of(load.dtype, along, down, ring.slots)):
            return None
        is_shared = self.settings.paired and self.settings.paired not in load.free and bool(ring.axes)
        halved = tile.order[-1] if is_shared and down and tile.used_bytes >= 2 * SWIZZLE_PERIOD else 0
        box = tile.panel & ~sum(down[log2(boxes.LONGEST_SIDE) :]) & ~halved
        # Each box must start at a multiple of 128 bytes.
        if box != sum(tile.order) and load.dtype.bytes * (1 << box.bit_count()) < boxes.MAP_BYTES:
            return None
        corner = [self._uniform(position) for position in found.corner]
        common = load.dtype, space.mask(load.free), space.everywhere, load.free | {*ring.axes}
        ring.fetches.append(nodes.Fetch(*common, found, tile, corner, self.maps, box, halved))
        self.phase.rings[min(2, len(ring.axes))], self.maps = ring, self.maps + 1
        return ring.fetches[-1]

    def _described(self, term: Term, layout: Layout, depth: int, is_left: bool) -> nodes.Described | None:
        """An operand of `wgmma` in shared memory. If TMA cannot bring it, threads put B there, and keep A."""
        mask, groups = self.space.mask(term.free), sum(layout[WARPGROUP_BITS:])
        sides = bits_of(mask & depth), self.arranger.across(term, depth)
        across = [bit for bit in sides[1] if not bit & groups][: 6 if is_left else log2(boxes.LONGEST_SIDE)]

        def suits(tile: PanelTile) -> bool:
            can_turn = term.dtype.bits == 16 and 2 << len(across) >= tile.row_bytes
            is_plain = tile.order[0] & depth > 0
            wanted = PanelTile.of(term.dtype, sides[not is_plain], sides[is_plain], 1)
            return bool(tile.row_bytes) and (is_plain or can_turn) and tile.order == wanted.order

        stored = operands.as_stored(term)
        write: nodes.Fetch | SharedStore | None = self._by_tma(stored, suits) if stored.op == "load" else None
        if write is None and is_left:
            return None
        if write is None:
            walk = self.arranger.walk_through(term, [self.space.axis_of(sides[0][0])])
            source = self.value(term, distribute.coalesced(self.space, walk, fill=True))
            turned = PanelTile.of(term.dtype, sides[1], sides[0], 1)
            tile = (
                turned if not walk.bits[0] & depth and suits(turned) else PanelTile.of(term.dtype, *sides, 1)
            )
            tile.offset = self.phase.shared_bytes + -self.phase.shared_bytes % SWIZZLE_PERIOD
            self.phase.shared_bytes = tile.offset + tile.bytes
            write = SharedStore(term.dtype, mask, source.layout, source.depends, source, tile)
        assert isinstance(write.tile, PanelTile)
        return nodes.Described(term.dtype, 0, layout, write.depends, write, write.tile, across)

    def _exchanged(self, source: Distributed, layout: Layout) -> Distributed | None:
        """A value in another layout, if lanes reach that by swapping words."""
        lanes, registers = bits_of(source.layout.compare(layout)), source.registers
        entering = sum(map(layout, lanes))
        is_swap = all(
            lane >> LANE_BITS == 0 and source.layout(lane) and layout(lane) & registers for lane in lanes
        )
        if not is_swap or source.dtype.bits != 16 or not registers & ~entering:
            return None
        for lane in lanes:
            next_layout = Layout(
                layout[at] if 1 << at == lane else bit for at, bit in enumerate(source.layout)
            )
            source = self._add(
                nodes.Exchange(source.dtype, source.mask, next_layout, source.depends, source, lane)
            )
        return source
