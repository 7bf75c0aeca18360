"""Symbolic memory."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from symfuse.check.execute.bundle import Known
from symfuse.check.execute.graph import Graph, Sameness
from symfuse.check.execute.meaning import Meaning
from symfuse.check.execute.packing import fixed_cells
from symfuse.check.execute.values import POISON_TAG, Real, Value, raw_cells, settle
from symfuse.errors import Unsupported
from symfuse.ptx.arithmetic import operation
from symfuse.ptx.domain import Bytes
from symfuse.ptx.pages import Pages, grown
from symfuse.ptx.syntax import BITS

Source = Callable[[np.ndarray, int], np.ndarray]
"""Gives the ids of a tensor's elements, from their positions and the drift of those."""


@dataclass(frozen=True)
class Elements:
    """The source that is input `number` itself."""

    graph: Graph
    number: int
    size: int

    def __call__(self, positions: np.ndarray, drift: int) -> np.ndarray:
        return self.graph.elements(self.number, drift, self.size, positions)


class SymbolicStorage:
    """Cells, over what the memory held at first: the elements of `source`, known bytes, or nothing defined.

    `drift` is that of the access being served, in bytes. `written` is indexed by the places of `pages`.
    Memory that is written a byte at a time has a cell for each in `bytes`.
    """

    def __init__(self, domain: Meaning, size: int, initial: bytes | None = None) -> None:
        self.domain, self.size, self.name = domain, size, "memory"
        self.initial = (
            None if initial is None else Bytes(np.frombuffer(initial.ljust(size + size % 2, b"\0"), np.uint8))
        )
        self.source: tuple[Source, str] | None = None
        self.written: np.ndarray | None = None
        self.pages = Pages(size)
        self.drift = 0
        self.same: Sameness = np.equal
        self.bytes: SymbolicStorage | None = None

    @property
    def input(self) -> Elements | None:
        """The input that it holds, if that is all it does."""
        source = self.source[0] if self.source and self.written is None and self.bytes is None else None
        return source if isinstance(source, Elements) else None

    def snapshot(self) -> "SymbolicStorage":
        other = copy.copy(self)
        other.written = None if self.written is None else self.written.copy()
        other.pages, other.bytes = self.pages.copy(), self.bytes and self.bytes.snapshot()
        return other

    def _elements(self, positions: np.ndarray) -> np.ndarray:
        assert self.source is not None
        (source, type), bundle = self.source, self.domain.bundle
        size = BITS[type] // 8
        if self.drift and (bundle.signed(self.drift) % size).any():
            bundle.fixed(Known(positions, self.drift))
        drift = bundle.derived(("elements", size, self.drift), lambda: bundle.signed(self.drift) // size)
        return source(positions, drift)

    def _first_cells(self, places: np.ndarray) -> np.ndarray:
        domain = self.domain
        if self.source:
            element, piece = np.divmod(places, max(BITS[self.source[1]] // 16, 1))
            cells = domain.encode(self._elements(element), self.source[1])
            return cells[piece, np.arange(len(places)) % cells.shape[1]]
        if self.initial:
            return raw_cells(Known(self.initial.read(2 * places, 16, 1)[0]))[0]
        reader = domain.place()
        what = (
            f"{reader} reads {self.name} where nothing was written"
            if reader
            else f"nothing writes that part of {self.name}"
        )
        poison = domain.graph.poison("undefined", what)
        return np.full(len(places), poison << 8 | POISON_TAG)

    def cells(self, offsets: np.ndarray, count: int) -> np.ndarray:
        if self.bytes:
            raise Unsupported(f"{self.name} is written in bytes and read in words: {self.domain.place()}")
        places = offsets // 2 + np.arange(count)[:, None]
        if self.written is None:
            return self._first_cells(places.ravel()).reshape(places.shape)
        cells = self.written[self.pages.find(2 * places) // 2]
        if not cells.all():
            cells[cells == 0] = self._first_cells(places[cells == 0])
        return cells

    def read(self, offsets: np.ndarray, bits: int, count: int) -> list[Value]:
        if bits == 8 and (self.bytes or not (self.source or self.initial)):
            narrow = operation("cvt", "u8", "u16")
            return [
                self.domain.apply(narrow, *self._bytes().read(2 * (offsets + n), 16, 1)) for n in range(count)
            ]
        if self.bytes is None and self.written is None and self.initial:
            self.domain.bundle.fixed(Known(offsets, self.drift))
            return [Known(value) for value in self.initial.read(offsets, bits, count)]
        if self.bytes is None and self.written is None and self.source and BITS[self.source[1]] == bits:
            first = offsets // (bits // 8)
            return [Real(self._elements(first + index), self.source[1]) for index in range(count)]
        cells, width = self.cells(offsets, self._pieces(bits) * count), bits // 16
        return [settle(cells[width * index :][:width], mixed=True) for index in range(count)]

    def _bytes(self) -> "SymbolicStorage":
        if self.written is not None or (self.source and BITS[self.source[1]] != 8):
            raise Unsupported(f"{self.name} is used both in bytes and in words: {self.domain.place()}")
        if self.bytes is None:
            initial = None
            if self.initial:
                initial = self.initial.read(np.arange(self.size), 8, 1)[0].astype(np.uint16).tobytes()
            self.bytes = SymbolicStorage(self.domain, 2 * self.size, initial)
            self.bytes.source = self.source and (self.source[0], f"{self.source[1][0]}16")
        bundle, drift = self.domain.bundle, self.drift
        self.bytes.drift = bundle.derived(("doubled", drift), lambda: 2 * bundle.signed(drift))
        self.bytes.name, self.bytes.same = self.name, self.same
        return self.bytes

    def _widened(self, values: Sequence[Value]) -> list[Value]:
        return [self.domain.apply(operation("cvt", "u16", "u8"), value) for value in values]

    def _pieces(self, bits: int) -> int:
        if bits < 16:
            raise Unsupported(f"single bytes of wider data are not modelled: {self.domain.place()}")
        return bits // 16

    def _given(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> np.ndarray:
        shape = self._pieces(bits), len(offsets)
        return np.concatenate([np.broadcast_to(fixed_cells(self.domain, value), shape) for value in values])

    def write(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> None:
        if bits == 8:
            for number, value in enumerate(self._widened(values)):
                self._bytes().write(2 * (offsets + number), 16, [value])
        else:
            self.write_cells(offsets, self._given(offsets, bits, values))

    def write_cells(self, offsets: np.ndarray, cells: np.ndarray) -> None:
        if self.bytes:
            raise Unsupported(f"{self.name} is used both in bytes and in words: {self.domain.place()}")
        places = self.pages.claim(offsets + 2 * np.arange(len(cells))[:, None]) // 2
        held = np.zeros(0, np.int64) if self.written is None else self.written
        self.written = grown(held, -(-self.pages.size // 2))
        self.written[places] = cells

    def differs(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> np.ndarray:
        if bits == 8:
            return self._bytes().differs(2 * offsets, 16, self._widened(values))
        new = self._given(offsets, bits, values)
        return np.asarray(self._unequal(self.cells(offsets, len(new)), new).any(axis=0))

    def _unequal(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        unequal, tags = old != new, old & 255
        # Threads that each computed a value have different nodes, which may still be the same expression.
        nodes = unequal & (tags == new & 255) & (tags > POISON_TAG)
        if nodes.any():
            unequal[nodes] = ~self.same(
                (old[nodes] >> 8).astype(np.int32), (new[nodes] >> 8).astype(np.int32)
            )
        return unequal

    def _written_offsets(self) -> np.ndarray:
        if self.written is None:
            return np.zeros(0, np.int64)
        return self.pages.offsets(2 * np.flatnonzero(self.written))

    def _written_cells(self, offsets: np.ndarray) -> np.ndarray:
        return np.zeros_like(offsets) if self.written is None else self.written[self.pages.find(offsets) // 2]

    def reconcile(self, other: "SymbolicStorage", poison: int) -> None:
        """Keep what another run from the same start agrees with, and poison the rest."""
        if self.bytes or other.bytes:
            return self._bytes().reconcile(other._bytes(), poison)
        offsets = np.union1d(self._written_offsets(), other._written_offsets())
        ours, theirs = self._written_cells(offsets), other._written_cells(offsets)
        if len(where := np.flatnonzero(self._unequal(ours, theirs) & (ours & 255 != POISON_TAG))):
            cells = np.where(theirs[where] & 255 == POISON_TAG, theirs[where], poison << 8 | POISON_TAG)
            self.write_cells(offsets[where], cells[None])
