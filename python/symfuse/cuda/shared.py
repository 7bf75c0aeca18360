"""Tiles in shared memory, each swizzled to suit the threads that write and read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from symfuse.algebra import DType
from symfuse.cuda.access import VECTOR_BYTES
from symfuse.cuda.boxes import LONGEST_SIDE
from symfuse.cuda.layout import LANE_BITS, Layout, bits_of, log2

# The bits of a byte address that pick one of the eight 16-byte groups of banks.
BANK_GROUPS = 0x70
_ROW_BYTES = 128
# The hardware's widest swizzle repeats after so many bytes.
SWIZZLE_PERIOD = 1024


@dataclass(frozen=True)
class Matrices:
    """An `ldmatrix`: the bits that count a matrix's rows, a word's two elements, and the matrices."""

    rows: tuple[int, ...]
    pair: int
    matrices: tuple[int, ...]
    transposed: bool


@dataclass(eq=False)
class SharedTile:
    """`copies` tiles whose elements count through the bits of `order`, the first fastest.

    The copies are the stages of a pipeline, or the partial results of several warps.
    """

    dtype: DType
    order: tuple[int, ...]
    copies: int = 1
    offset: int = 0
    _phases: list[tuple[int, ...]] = field(default_factory=list)

    @property
    def tile_bytes(self) -> int:
        return max(VECTOR_BYTES, int(self.dtype.bytes * (1 << len(self.order))))

    @property
    def bytes(self) -> int:
        return -(-self.tile_bytes * self.copies // _ROW_BYTES) * _ROW_BYTES

    def vector(self, layout: Layout, width: int = 32) -> tuple[int, ...]:
        """The bits that one access of a thread covers, for at most `width` elements."""
        most = min(len(self.order), log2(min(width, int(VECTOR_BYTES / self.dtype.bytes))))
        return self.order[: next((at for at in range(most) if self.order[at] in layout), most)]

    def matrices(self, layout: Layout, first: Sequence[int] = ()) -> Matrices | None:
        """The `ldmatrix` that gives each lane its elements in this layout, if there is one.

        Its words count through the bits of `first`, so that they land in the order in which `mma` takes them.
        """
        lanes, row = layout[:LANE_BITS], self.order[:3]
        if self.dtype.bytes != 2 or not all(lanes) or len(row) < 3:
            return None
        spare = bits_of(layout.registers(sum(self.order)))
        if lanes[:2] == row[1:] and row[0] in spare:
            rows, pair, transposed = lanes[2:], row[0], False
        elif lanes[2:] == row and lanes[0] >> 1 in spare:
            rows, pair, transposed = (lanes[0] >> 1, *lanes[:2]), lanes[0] >> 1, True
        else:
            return None
        others = [bit for bit in dict.fromkeys([*first, *spare]) if bit in spare and bit != pair]
        return Matrices(rows, pair, tuple(others[:2]), transposed)

    def expect(self, layout: Layout, width: int = 32, reading: bool = False) -> None:
        """Note an access, for the swizzle. The banks serve 128 bytes of a warp's access at a time."""
        if reading and (matrices := self.matrices(layout)):
            self._phases.append(matrices.rows)
        else:
            size = max(4, int(self.dtype.bytes * (1 << len(self.vector(layout, width)))))
            self._phases.append(tuple(bit for bit in layout[: log2(_ROW_BYTES // size)] if bit))

    @cached_property
    def swizzle(self) -> Layout:
        """From a point to its byte address.

        A bit that counts whole rows of banks also flips bank groups. Lanes that are served together meet no
        conflict if their bits flip independent groups, so each bit takes the flip that leaves most
        independent.
        """
        plain = {bit: int(self.dtype.bytes * (1 << at)) for at, bit in enumerate(self.order)}
        images = dict(plain)

        def spread() -> int:
            return sum(Layout(images[bit] & BANK_GROUPS for bit in phase).rank for phase in self._phases)

        served = {bit for phase in self._phases for bit in phase}
        contested = [bit for bit in self.order if plain[bit] >= _ROW_BYTES and bit in served]
        # The second round lets the first bits answer the flips of the later ones.
        for bit in contested * 2:
            scores = {}
            for flip in range(0, _ROW_BYTES, VECTOR_BYTES):
                images[bit] = plain[bit] | flip
                scores[images[bit]] = spread()
            images[bit] = max(scores, key=scores.__getitem__)
        return Layout(images.get(1 << at, 0) for at in range(sum(self.order).bit_length()))


@dataclass(eq=False)
class PanelTile(SharedTile):
    """A tile as TMA writes it and `wgmma` reads it: panels of rows that are `row_bytes` wide, in the
    hardware's swizzle. With 0 it has none. `panel` are the bits that count through one panel."""

    row_bytes: int = 0
    panel: int = 0

    @staticmethod
    def of(dtype: DType, along: Sequence[int], down: Sequence[int], copies: int) -> "PanelTile":
        """`along` are the bits of the contiguous axis, and `down` those that count rows."""
        row_bytes = min(_ROW_BYTES, int(dtype.bytes) << len(along))
        row_bytes *= row_bytes > VECTOR_BYTES and len(down) >= 3
        row = along[: log2(row_bytes // int(dtype.bytes) or LONGEST_SIDE)]
        order = (*row, *down, *along[len(row) :])
        return PanelTile(dtype, order, copies, row_bytes=row_bytes, panel=sum(row) + sum(down))

    @property
    def used_bytes(self) -> int:
        return int(self.dtype.bytes) << len(self.order)

    @property
    def tile_bytes(self) -> int:
        return max(_ROW_BYTES, self.used_bytes)

    @property
    def panel_bytes(self) -> int:
        return int(self.dtype.bytes) << self.panel.bit_count()

    @property
    def is_read_by_threads(self) -> bool:
        return bool(self._phases)

    def plain(self, point: int) -> int:
        """A point's byte before the swizzle."""
        return sum(int(self.dtype.bytes) << at for at, bit in enumerate(self.order) if bit & point)

    @cached_property
    def swizzle(self) -> Layout:
        places = (self.plain(1 << at) for at in range(sum(self.order).bit_length()))
        return Layout(byte ^ (byte >> 3 & max(0, self.row_bytes - VECTOR_BYTES)) for byte in places)
