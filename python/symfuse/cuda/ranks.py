"""Emits top-k.

The lanes that share a row keep its best elements in order, in their registers. In a *round*, each lane offers
the best element that it has left, and a bitonic network sorts the offers and merges them in. A tile's rounds
end when no lane can beat the last element kept, so most tiles of a long row take none. The lists of several
warps meet at the end, by the same network.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

from symfuse.algebra import DType
from symfuse.cuda import butterfly, elements, instructions, linear, nodes
from symfuse.cuda.code import Code, Register, Registers
from symfuse.cuda.instructions import WORD
from symfuse.cuda.layout import LANE_BITS, bits_of, points
from symfuse.cuda.memory import Memory
from symfuse.cuda.threads import Element, Frame, Thread

# An element and its position as unsigned integers, the better entry the greater. Zeros stand for no element.
Entry = tuple[Register, ...]
_SIGNED = {32: DType.I32, 64: DType.I64}
_SHORT = (1 << 31) - 1


@dataclass(frozen=True)
class _Keys:
    """Turns elements into entries and back.

    Both zeros have one key, and so do all NaNs. The sign of a zero follows the position in the *tag*.
    """

    code: Code
    dtype: DType
    descending: bool
    tag: DType

    @property
    def wide(self) -> DType:
        if self.dtype.bits == 64:
            return self.dtype
        return DType.F32 if self.dtype.is_float else DType.I32

    @property
    def parts(self) -> list[DType]:
        own = [elements.UNSIGNED[self.wide.bits], self.tag]
        return [DType.U64] if own == [DType.U32] * 2 else own

    def _flipped(self, bits: Register) -> Register:
        """Signed integers in the order of the floats with these bits, and back."""
        code, top = self.code, self.wide.bits - 1
        return code.apply("xor", bits, code.apply("and", code.apply("shr", bits, top), (1 << top) - 1))

    def _turned(self, key: Register) -> Register:
        """From the order of signed integers to that of entries, and back."""
        sign = 1 << self.wide.bits - 1
        return self.code.apply("xor", key, -sign if self.descending else sign - 1)

    def encode(self, value: Register, position: Register) -> Entry:
        code, signed = self.code, _SIGNED[self.wide.bits]
        value = elements.convert(code, value, self.dtype, self.wide)
        key, tag = code.bitcast(value, signed), code.apply("shl", code.cast(position, self.tag), 1)
        if self.wide.is_float:
            lowest, highest = map(int, signed.limits)
            is_negative_zero = code.apply("eq", key, lowest)
            tag = code.apply("or", tag, code.cast(is_negative_zero, self.tag))
            key = code.select(is_negative_zero, code.constant(0, signed), self._flipped(key))
            key = code.select(code.apply("eq", value, value), key, code.constant(highest, signed))
        key = code.bitcast(self._turned(key), elements.UNSIGNED[signed.bits])
        tag = code.apply("xor", tag, self.tag.limits[1])
        return (key, tag) if len(self.parts) > 1 else (*elements.unpack(code, [tag, key], DType.U64, 1),)

    def decode(self, entry: Entry) -> tuple[Register, Register]:
        """No element has position 0, so that a read through it stays within its array."""
        code, signed = self.code, _SIGNED[self.wide.bits]
        key, tag = entry if len(entry) > 1 else elements.pack(code, entry, DType.U64)[::-1]
        tag = code.select(code.apply("eq", tag, 0), tag, code.apply("xor", tag, self.tag.limits[1]))
        bits = self._turned(code.bitcast(key, signed))
        if self.wide.is_float:
            is_negative_zero = code.apply("ne", code.apply("and", tag, 1), 0)
            bits = code.select(is_negative_zero, code.constant(signed.limits[0], signed), self._flipped(bits))
        value = elements.convert(code, code.bitcast(bits, elements.held(self.wide)), self.wide, self.dtype)
        return value, code.cast(code.apply("shr", tag, 1), DType.I64)


def _entries(row: Registers, parts: int) -> list[Entry]:
    return [tuple(row[at : at + parts]) for at in range(0, len(row), parts)]


class _Network:
    """Sorted lists whose ranks count through the thread bits `lanes` and then through a thread's entries.

    Lanes that differ in the bits `copies` have other elements of the row, and the same list.
    """

    def __init__(self, thread: Thread, lanes: Sequence[int], copies: Sequence[int], mailbox: int) -> None:
        self.thread, self.code, self.lanes, self.copies = thread, thread.code, lanes, copies
        self.mailbox = mailbox

    def beats(self, a: Entry, b: Entry) -> Register:
        code, greater = self.code, self.code.apply("lt", b[0], a[0])
        if len(a) == 1:
            return greater
        on_tie = code.all_of([code.apply("eq", a[0], b[0]), self.beats(a[1:], b[1:])])
        return code.apply("or", greater, on_tie)

    def either(self, condition: Register, a: Entry, b: Entry) -> Entry:
        return tuple(self.code.select(condition, x, y) for x, y in zip(a, b, strict=True))

    def better(self, a: Entry, b: Entry) -> Entry:
        return self.either(self.beats(a, b), a, b)

    def _swapped(self, entries: Sequence[Entry], distance: int) -> list[Entry]:
        given = butterfly.swapped(self.thread, [*chain(*entries)], distance, self.mailbox)
        return _entries(given, len(entries[0]))

    def _compared(self, entries: Sequence[Entry], lanes: Sequence[int]) -> list[Entry]:
        """Of two threads that differ in these bits, the one that lacks the last keeps the better entry."""
        is_first, others = self.thread.lacks(lanes[-1]), self._swapped(entries, sum(lanes))
        swaps = (self.code.apply("xor", is_first, self.beats(a, b)) for a, b in zip(entries, others))
        return [*map(self.either, swaps, others, entries)]

    def _cleaned(self, entries: Sequence[Entry], lanes: Sequence[int]) -> list[Entry]:
        """A list that falls and then rises, or the other way round, in order."""
        found = [*entries]
        for distance in bits_of(len(found) - 1)[::-1]:
            for at in (at for at in range(len(found)) if not at & distance):
                a, b = found[at], found[at | distance]
                stays = self.beats(a, b)
                found[at], found[at | distance] = self.either(stays, a, b), self.either(stays, b, a)
        for lane in lanes[::-1]:
            found = self._compared(found, [lane])
        return found

    def merged(self, kept: Sequence[Entry], other: Sequence[Entry], distance: int = 0) -> list[Entry]:
        """The best of a list and of one no longer than it, which the threads at this `distance` hold."""
        backward = self._swapped(other[::-1], distance | sum(self.lanes))
        first = len(kept) - len(other)
        return self._cleaned([*kept[:first], *map(self.better, kept[first:], backward)], self.lanes)

    def with_offers(self, kept: Sequence[Entry], offer: Entry) -> list[Entry]:
        offers = [offer]
        for level in range(len(self.lanes)):
            offers = self._cleaned(self._compared(offers, self.lanes[: level + 1]), self.lanes[:level])
        for lane in self.copies:
            offers = self.merged(offers, offers, lane)
        return self.merged(kept, offers)

    def _is_wanted(self, offer: Entry, kept: Sequence[Entry]) -> Register:
        """1 if any lane's offer beats the last entry of its list, and otherwise 0."""
        code, last = self.code, list[Register]()
        holder = code.apply("or", code.apply("and", self.thread.number, 31), sum(self.lanes))
        for part in kept[-1]:
            words = [_from_lane(code, word, holder) for word in elements.pack(code, [part], part.dtype)]
            last += elements.unpack(code, words, part.dtype, 1)
        return code.cast(_in_any_lane(code, self.beats(offer, tuple(last))), DType.I32)

    def with_tile(self, kept: Sequence[Entry], waiting: Sequence[Entry]) -> list[Entry]:
        code, zero = self.code, self.code.constant(0)
        offer, nothing = reduce(self.better, waiting), tuple(code.constant(0, it.dtype) for it in kept[0])
        wanted = self._is_wanted(offer, kept)
        most = code.apply("mul", wanted, len(waiting))
        with code.loop(zero, most, [*chain(*kept), *offer, wanted]) as rounds:
            with code.loop(zero, rounds.carried[-1], rounds.carried) as one:
                *kept, offer = _entries(one.carried[:-1], len(offer))
                kept = self.with_offers(kept, offer)
                offer = reduce(self.better, (self.either(self.beats(offer, x), x, nothing) for x in waiting))
                one.kept = [*chain(*kept), *offer, self._is_wanted(offer, kept)]
            rounds.kept = one.results
        return _entries(rounds.results[:-1], len(offer))[:-1]


def _from_lane(code: Code, word: Register, lane: Register) -> Register:
    text = "shfl.sync.idx.b32 $0, $1, $2, 31, 0xffffffff;"
    return code.pure(text, [word, lane], WORD, instructions.assembly(text, [WORD], pinned=True))


def _in_any_lane(code: Code, test: Register) -> Register:
    text = "vote.sync.any.pred $0, $1, 0xffffffff;"
    return code.pure(text, [test], DType.BOOL, instructions.assembly(text, [DType.BOOL], pinned=True))


def best(memory: Memory, frame: Frame, node: nodes.Selection) -> dict[int, Element]:
    """The value and the position of each rank that the thread holds."""
    code, space, source, (axis,) = memory.code, memory.space, node.source, node.rank.axes
    is_short = isinstance(axis.extent, int) and axis.extent < _SHORT
    keys = _Keys(code, source.dtype, node.rank.order.descending, DType.U32 if is_short else DType.U64)
    depth, nothing = space.mask([axis]), tuple(code.constant(0, part) for part in keys.parts)
    sharing = [1 << at for at, bit in enumerate(node.among) if bit & depth]
    lanes = [lane for lane in sharing if node.layout(lane)]
    copies = [lane for lane in sharing if lane not in lanes and not lane >> LANE_BITS]
    network = _Network(memory.thread, lanes, copies, node.mailbox)
    rows, ranks = space.live_points(node.registers & source.mask), points(node.registers & ~source.mask)

    def entry(inner: Frame, point: int) -> Entry:
        position = memory.thread.coordinate(inner, node.among, point, axis)
        found = keys.encode(memory.element(inner, source, point), linear.value(code, position))
        exists = code.all_of([memory.element(inner, test, point) for test in node.conditions])
        return network.either(exists, found, nothing)

    def by_row(carried: Registers) -> dict[int, list[Entry]]:
        entries = _entries(carried, len(nothing))
        return {row: entries[at * len(ranks) :][: len(ranks)] for at, row in enumerate(rows)}

    def step(inner: Frame, carried: Registers) -> Registers:
        lists = by_row(carried)
        for row, kept in lists.items():
            waiting = [entry(inner, row | at) for at in space.live_points(node.among.registers(depth))]
            lists[row] = network.with_tile(kept, waiting)
        return [part for kept in lists.values() for part in chain(*kept)]

    found: dict[int, Element] = {}
    for row, kept in by_row(memory.walk(frame, node.chunks, nothing * len(rows) * len(ranks), step)).items():
        for warp in (bit for bit in sharing if bit >> LANE_BITS):
            kept = network.merged(kept, kept, warp)
        found |= {row | rank: keys.decode(own) for rank, own in zip(ranks, kept, strict=True)}
    return found
