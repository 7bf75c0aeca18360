"""The tile program of one block: every value with its layout, and every move between threads spelled out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from symfuse.algebra import Axis, DType, Term
from symfuse.lower.cuda.access import Access
from symfuse.lower.cuda.shared import SharedTile
from symfuse.lower.cuda.space import Layout, register_bits


@dataclass(eq=False)
class Node:
    """A tile of values over the bits of `mask`. It changes only when a tile of one of `depends` does."""

    dtype: DType
    mask: int
    layout: Layout
    depends: frozenset[Axis]

    @property
    def registers(self) -> int:
        """The bits that count one thread's elements."""
        return register_bits(self.layout, self.mask)

    @property
    def words(self) -> int:
        """The 32-bit registers that a thread needs for all its elements."""
        return max(1, int(self.dtype.bytes * (1 << self.registers.bit_count()) / 4))


@dataclass(eq=False)
class Map(Node):
    """A term's operator on tiles in the same layout; with no operands, a constant, an axis or a scalar."""

    term: Term
    operands: Sequence[Node]


@dataclass(eq=False)
class Place:
    """Where the elements of a tile lie in a tensor, and the conditions under which they do."""

    access: Access
    address: Node
    conditions: Sequence[Node]
    vector: Sequence[int]


@dataclass(eq=False)
class Load(Node):
    """From global memory into registers. An element with a false condition is zero."""

    place: Place


@dataclass(eq=False)
class Write(Node):
    """Puts `source` into shared memory. Warps that differ in the thread bits `parts` each write a copy."""

    source: Node
    tile: SharedTile
    parts: Sequence[int] = ()


@dataclass(eq=False)
class Read(Node):
    """From shared memory into registers, folding the copies of partial results with `operator`.

    `first` are the register bits that its user takes together.
    """

    write: Write
    operator: str = ""
    first: Sequence[int] = ()


@dataclass(eq=False)
class Fold(Node):
    """Reduces, within each thread, the bits that its operands have and it lacks. Two operands are multiplied.

    Threads that differ in a reduced bit are left with partial results. `chunks` are axes that it walks tile
    by tile.
    """

    reduction: str
    operands: Sequence[Node]
    reduced: int
    initial: Node | None
    chunks: Sequence[Axis]


@dataclass(eq=False)
class MatrixProduct(Fold):
    """A fold on tensor cores. An instruction covers the lanes and these register bits; zero is padding."""

    kind: str
    row: int
    column: int
    depth: Sequence[int]


@dataclass(eq=False)
class Shuffle(Node):
    """Folds the partial results of lanes that differ in the thread bits `lanes`; all get the total."""

    source: Node
    operator: str
    lanes: Sequence[int]


@dataclass(eq=False)
class State(Node):
    """A loop's carried value, during the loop or after it."""


@dataclass(eq=False)
class Carried:
    initial: Node
    during: State
    update: Node
    after: State


@dataclass(eq=False)
class Store:
    value: Node
    place: Place
    mask: int
    layout: Layout
    chunks: Sequence[Axis]


@dataclass(eq=False)
class Phase:
    """A loop, or with no `axis` the final stores. Phases take turns to use the same shared memory.

    `staged` are the loads that run ahead of the arithmetic. The ends of the `window`, and the limits of the
    `masks`, are indices of the axis: each is a node and the point at which to take it. Below its limit, a
    mask has one value throughout the block, so the steps there run a copy of the loop without it.
    """

    axis: Axis | None
    window: Sequence[tuple[Node, int] | None] = (None, None)
    masks: dict[Term, tuple[bool, tuple[Node, int]]] = field(default_factory=dict)
    carried: list[Carried] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    staged: list[Write] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    shared_bytes: int = 0
