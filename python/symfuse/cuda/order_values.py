"""Plans scans and top-k."""

from collections.abc import Sequence
from itertools import takewhile

from symfuse.algebra import Axis, DType, reduce
from symfuse.cuda import nodes, operands, orders
from symfuse.cuda.butterfly import WORD_BYTES
from symfuse.cuda.layout import LANE_BITS, Layout
from symfuse.cuda.nodes import Distributed
from symfuse.cuda.values import Result, Values
from symfuse.errors import TooLarge, Unsupported
from symfuse.tile.program import Rank, Reduce, covers

# A thread's share of a row's best elements, and all that it holds of a tile, in bits.
_MOST_RANK_BITS, _MOST_ELEMENT_BITS = 4, 6
_ENTRY_WORDS = 4


class OrderValues(Values):
    def _reduced(self, node: Reduce) -> Result:
        if isinstance(node, Rank):
            best = self._selection(node)
            part = int(node.reduction.name == "argnth")
            return Result(nodes.Part(node.value.dtype, best.mask, best.layout, best.depends, best, part))
        if orders.is_running(node, self.program) and self._is_in_order(node):
            return Result(self._prefix(node))
        return super()._reduced(node)

    def _is_in_order(self, node: orders.Running) -> bool:
        """Whether a row's next tile follows at once. If not, a scan is the masked fold that spells it."""
        if self.settings.blocks or self.settings.sharing > 1:
            return False
        *_, depends = self._of(node.value, self.space.everywhere)
        walked = [axis for axis in self.scope if axis in depends]
        return covers(self.space.sizes, node.along) or walked[-1:] == [node.along]

    def _mailbox(self, layout: Layout, along: Sequence[Axis], words: int) -> int:
        """Room for each thread to pass so many words to another warp, if they share a row."""
        start = self.phase.shared_bytes
        if sum(layout[LANE_BITS:]) & self.space.mask(along):
            self.phase.shared_bytes += words * WORD_BYTES << self.space.thread_bits
        return start

    def _prefix(self, node: orders.Running) -> nodes.Prefix:
        layout, dtype = self.arranger.of_scan(node), node.value.dtype
        sources = [self.value(term, layout) for term in orders.inputs(node)]
        # A product of neighbours may overflow where the running product does not.
        multiplies = not (node.reduction.linear or node.reduction.selects)
        working = DType.F64 if dtype is DType.F32 and multiplies else dtype
        found = nodes.Prefix(*self._of(node.value, layout), node, sources, working)
        # The bits below the first that counts warps are summed up before any total crosses.
        summed = takewhile(lambda bit: bit not in layout[LANE_BITS:], self.space.bits([node.along]))
        totals = 1 << (found.registers & ~sum(summed)).bit_count()
        found.mailbox = self._mailbox(layout, [node.along], totals * -(-working.bits // 32))
        return self._add(found)

    def _selection(self, node: Rank) -> Distributed:
        """The values and the positions of one ranking share it."""
        key = reduce("nth", node.axes[0], node.element)
        if key not in self.results:
            best = Result(self._select(node))
            self.results[key] = best
        return self.results[key].node

    def _select(self, node: Rank) -> nodes.Selection:
        space, (axis,), (element, slot, _) = self.space, node.axes, node.order
        if self.settings.blocks or self.settings.sharing > 1:
            raise Unsupported("a top-k needs the mma or the simt layout, and no cluster")
        if axis in self.program.tiled and not covers(space.sizes, axis):
            raise Unsupported("a block must see all the elements of a top-k")
        depth, ranks = space.mask([axis]), space.bits([slot] if slot else [])
        layout = orders.for_ranking(space, self.arranger.walk_through(element, node.axes), depth)
        with self._streaming(node, chunks := self._walked(node.chunks)):
            source = self.value(element, layout)
            tests = [operands.inside(axis)] * space.is_ragged(axis)
            conditions = [self.value(test, layout) for test in tests]
        lanes = [(ranks.pop(0) if ranks else 0) if bit & depth else bit for bit in layout[:LANE_BITS]]
        common = self._of(node.value, Layout([*lanes, *layout[LANE_BITS:]]))
        held = layout.registers(space.mask([axis, *element.free]))
        if len(ranks) > _MOST_RANK_BITS or held.bit_count() > _MOST_ELEMENT_BITS:
            raise TooLarge("a thread would hold too much of a top-k; use other tiles or more warps")
        mailbox = self._mailbox(layout, node.axes, _ENTRY_WORDS << len(ranks))
        return self._add(nodes.Selection(*common, node, source, layout, conditions, chunks, mailbox))
