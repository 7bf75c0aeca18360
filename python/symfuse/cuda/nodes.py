"""A tile program spread over a block: every value with its layout, and every move between threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from symfuse.algebra import Axis, DType, Term
from symfuse.cuda.access import Access
from symfuse.cuda.boxes import Boxed
from symfuse.cuda.distribute import Fragments
from symfuse.cuda.layout import Layout
from symfuse.cuda.shared import PanelTile, SharedTile
from symfuse.tile.program import Grouping, Rank, Recurrence, Reduce, Scan


@dataclass(eq=False)
class Distributed:
    """A tile of values over the bits of `mask`. It changes only when a tile of one of `depends` does."""

    dtype: DType
    mask: int
    layout: Layout
    depends: frozenset[Axis]

    @property
    def registers(self) -> int:
        """The bits that count one thread's elements."""
        return self.layout.registers(self.mask)

    @property
    def words(self) -> int:
        """The 32-bit registers that a thread needs for all its elements."""
        return max(1, int(self.dtype.bytes * (1 << self.registers.bit_count()) / 4))


@dataclass(eq=False)
class Pointwise(Distributed):
    """A term's operator on tiles in the same layout; with no operands, a constant, an axis or a scalar."""

    term: Term
    operands: Sequence[Distributed]


@dataclass(eq=False)
class Place:
    """Where the elements of a tile lie in a tensor, and the conditions under which they do."""

    access: Access
    address: Distributed
    conditions: Sequence[Distributed]
    vector: Sequence[int]


@dataclass(eq=False)
class GlobalLoad(Distributed):
    """From global memory into registers. An element with a false condition is zero."""

    place: Place


@dataclass(eq=False)
class SharedStore(Distributed):
    """Puts a `part` of `source` into shared memory. Warps that differ in `spread` each write a copy."""

    source: Distributed
    tile: SharedTile
    spread: int = 0
    part: int = 0


@dataclass(eq=False)
class Fetch(Distributed):
    """A tile that TMA brings into a ring, a `box` of bits at a time, through the block's map `number`.

    `corner` are its coordinates there. If it is `halved` at a bit, each block of the cluster brings one half
    for both.
    """

    boxed: Boxed
    tile: PanelTile
    corner: Sequence[Distributed]
    number: int
    box: int
    halved: int
    spread: int = 0


@dataclass(eq=False)
class Ring:
    """The tiles that arrive together for each tile of some walked `axes`; with none, once for the loop.

    One for the chunks of a reduction has that `owner`. Its mbarriers start at the byte `barriers`.
    """

    axes: Sequence[Axis]
    slots: int
    owner: Reduce | None = None
    fetches: list[Fetch] = field(default_factory=list)
    barriers: int = 0

    @property
    def is_shared(self) -> bool:
        return any(fetch.halved for fetch in self.fetches)


@dataclass(eq=False)
class Stream:
    """The loads that `cp.async` brings for each tile of some walked `axes`, so many tiles `ahead`.

    With `steps`, the first axis is the loop's, and those are its ends.
    """

    axes: Sequence[Axis]
    steps: Sequence[Distributed]
    slots: int
    ahead: int
    staged: dict[Term, SharedStore] = field(default_factory=dict)


@dataclass(eq=False)
class Described(Distributed):
    """An operand that `wgmma` reads where it lies. One instruction covers the bits `across` the depth."""

    write: Fetch | SharedStore
    tile: PanelTile
    across: Sequence[int]

    @property
    def is_transposed(self) -> bool:
        return self.tile.order[0] == self.across[0]


@dataclass(eq=False)
class Exchange(Distributed):
    """The value in a layout where the thread bit `lane` stands for what was a bit of `source`'s registers."""

    source: Distributed
    lane: int


@dataclass(eq=False)
class SharedLoad(Distributed):
    """From shared memory into registers. Copies are partial states of `reduce`, with a write for each part.

    `first` are the register bits that its user takes together.
    """

    writes: Sequence[SharedStore | Fetch]
    reduce: Reduce | None = None
    first: Sequence[int] = ()


@dataclass(eq=False)
class Fold(Distributed):
    """Reduces the register bits `reduced` within each thread, on tensor cores if it has `fragments`.

    Its operands are the parts of a state, or the factors of one. Threads that differ in a reduced bit are
    left with partial states. `chunks` are the axes that it walks tile by tile.
    """

    reduce: Reduce
    operands: Sequence[Distributed]
    reduced: int
    initial: Distributed | None
    chunks: Sequence[Axis]
    fragments: Fragments | None
    ring: Ring | None = None
    stream: Stream | None = None

    @property
    def is_wide(self) -> bool:
        """Whether `wgmma` does it."""
        return self.fragments is not None and self.fragments.atom.warps > 1


@dataclass(eq=False)
class Prefix(Distributed):
    """A scan of its elements, which a recurrence has its decays beside, in the type `working`.

    Totals pass between warps at the byte `mailbox`.
    """

    scan: Scan | Recurrence
    sources: Sequence[Distributed]
    working: DType
    mailbox: int = 0


@dataclass(eq=False)
class Selection(Distributed):
    """The best elements of `source` that meet the `conditions`, each a pair of its value and its position.

    The threads hold them `among` themselves in that layout. Lists pass between warps at the byte `mailbox`.
    """

    rank: Rank
    source: Distributed
    among: Layout
    conditions: Sequence[Distributed]
    chunks: Sequence[Axis]
    mailbox: int


@dataclass(eq=False)
class Part(Distributed):
    """One part of a value whose elements are tuples."""

    source: Distributed
    part: int


@dataclass(eq=False)
class Shuffle(Distributed):
    """Combines the partial states of lanes that differ in the thread bits `lanes`; all get the total."""

    source: Distributed
    reduce: Reduce
    lanes: int


@dataclass(eq=False)
class State(Distributed):
    """A loop's carried value, during the loop or after it."""


@dataclass(eq=False)
class Carried:
    initial: Distributed
    during: State
    update: Distributed
    after: State


class Chain(NamedTuple):
    """Two products by `wgmma` in one step. The first feeds the second, which updates the state `lagging`."""

    first: Fold
    second: Fold
    lagging: Carried


@dataclass(eq=False)
class GlobalStore:
    value: Distributed
    place: Place
    mask: int
    layout: Layout
    chunks: Sequence[Axis]


@dataclass(eq=False)
class Search:
    """Finds a group's rows: those of `axis` that pass the `tests`. It lists a tile of them at `offset`."""

    grouping: Grouping
    axis: Axis
    tests: Sequence[Distributed]
    offset: int


@dataclass(eq=False)
class Phase:
    """A loop, or with no `axis` the final stores. Phases take turns to use the same shared memory.

    `steps` are the numbers of a block's first tile and of the one past its last. `staged` are the loads that
    run ahead of the arithmetic. Below its limit, each of the `masks` has the given value throughout the
    block, so the steps there run a copy of the loop without it. `rings` are by the number of their axes. The
    products of a `chain` are overlapped.
    """

    axis: Axis | None
    steps: Sequence[Distributed] = ()
    most_steps: float = 1
    masks: dict[Term, tuple[bool, Distributed]] = field(default_factory=dict)
    carried: list[Carried] = field(default_factory=list)
    stores: list[GlobalStore] = field(default_factory=list)
    staged: list[SharedStore] = field(default_factory=list)
    rings: dict[int, Ring] = field(default_factory=dict)
    chain: Chain | None = None
    nodes: list[Distributed] = field(default_factory=list)
    shared_bytes: int = 0

    @property
    def streams(self) -> list[Stream]:
        return [node.stream for node in self.nodes if isinstance(node, Fold) and node.stream]

    @property
    def copies(self) -> list[SharedStore]:
        """All the loads that run ahead, with the loop or with a walk."""
        return [*self.staged, *(write for stream in self.streams for write in stream.staged.values())]
