"""What a register holds in symbolic execution: `Known` bits, or one of the kinds here."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from symfuse.check.execute.bundle import Known
from symfuse.ptx.arithmetic import Operation
from symfuse.ptx.syntax import BITS

# A cell describes 16 bits as `payload << 8 | tag`, and 0 is memory that was never written.
RAW_TAG = 1
"""The payload is the bits, with the drift of the whole value above them."""
POISON_TAG = 2
"""The payload is a poison. Any higher tag is `TAGS[type] + piece`: that piece of the node in the payload."""
TYPES = ["f16", "bf16", "f32", "f64", "s16", "u16", "s32", "u32", "s64", "u64"]
TAGS = {type: 4 * (number + 1) for number, type in enumerate(TYPES)}


@dataclass(eq=False, slots=True)
class Real:
    """Nodes of the graph, each encoded as `type`. `mixed` says that lanes may share nodes."""

    ids: np.ndarray
    type: str
    mixed: bool = False

    @property
    def bits(self) -> int:
        return BITS[self.type]


class Affine(Real):
    """An integer that is congruent to `known + scale * index`, where only `index` depends on data."""

    __slots__ = ("_read", "_readings", "index", "known", "scale")

    def __init__(
        self, known: Known, scale: int, index: np.ndarray, read: Callable[["Affine", str], np.ndarray]
    ) -> None:
        self.type, self.mixed = f"s{8 * known.bits.itemsize}", False
        self.known, self.scale, self.index, self._read = known, scale, index, read
        self._readings: dict[str, np.ndarray] = {}

    def read_as(self, type: str) -> np.ndarray:
        if type not in self._readings:
            self._readings[type] = self._read(self, type)
        return self._readings[type]

    @property
    def ids(self) -> np.ndarray:  # type: ignore[override]
        return self.read_as(self.type)


@dataclass(eq=False, slots=True)
class Cells:
    """Anything else, as [piece, lane]: packed halves, or lanes that differ in kind."""

    cells: np.ndarray
    mixed: bool = False
    readings: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def bits(self) -> int:
        return 16 * len(self.cells)


@dataclass(eq=False, slots=True)
class Derived:
    """An operation on at most two `roots`, kept back so that a whole math-library routine can be recognised.

    `irregular` says that more than smooth arithmetic is involved; `size` bounds the depth.
    """

    operation: Operation
    operands: tuple["Value", ...]
    roots: tuple["Real | Cells", ...]
    irregular: bool
    size: int
    place: str
    readings: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def bits(self) -> int:
        return BITS[self.operation.type]


Value = Known | Real | Cells | Derived


def bits_of(value: Value) -> int:
    if isinstance(value, Known):
        return 1 if value.bits.dtype == bool else 8 * value.bits.itemsize
    return value.bits


def raw_cells(value: Known) -> np.ndarray:
    pieces = np.ascontiguousarray(value.bits).view(np.uint16).reshape(len(value.bits), -1).T
    return (pieces.astype(np.int64) | value.drift << 16) << 8 | RAW_TAG


def raw_bits(cells: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((cells >> 8).astype(np.uint16).T).view(f"u{2 * len(cells)}").reshape(-1)


def settle(cells: np.ndarray, mixed: bool = False) -> Known | Cells:
    """Cells as known bits, if that is all they are."""
    if cells[0, 0] & 255 == RAW_TAG and (cells & ~0xFFFF00 == cells[0, 0] & ~0xFFFF00).all():
        return Known(raw_bits(cells), int(cells[0, 0] >> 24))
    return Cells(cells, mixed)


def integer_classes(value: Value) -> np.ndarray | None:
    """For a value with no data in it, a label for each lane such that lanes with one label settle or are
    one poison. None for a value with data."""
    if isinstance(value, Known):
        return np.zeros(1, np.int64)
    if not isinstance(value, Cells) or value.cells[0, 0] & 255 > POISON_TAG:
        return None
    tags = value.cells & 255
    if (tags > POISON_TAG).any() or (tags != tags[0]).any():
        return None
    return np.where(tags[0] == RAW_TAG, value.cells[0] >> 24, -(value.cells[0] >> 8))
