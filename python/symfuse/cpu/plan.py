"""A block's program for one core: vector loops that pass tiles to one another through scratch buffers.

A plan has no tile sizes in it. The emitter puts one choice in, and the cost model thousands at once.
In its terms, every named tile is a buffer.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from symfuse.algebra import Axis, Term
from symfuse.cpu.atoms import Atom
from symfuse.cpu.joints import Joint, reach
from symfuse.tile.program import Loop, Recurrence, Reduce, Scan, Store


@dataclass(frozen=True)
class Strategy:
    """The choices that change a plan's structure.

    Contractions lay their vectors along the axis named `lanes` where they have it, and otherwise along the
    rows of their larger operand. With `pack`, an operand that is read as vectors is first copied to panels.
    A whole axis that is longer than `chunk` is walked in pieces of that length. A contraction takes the first
    of the named `atoms` that holds its factors.
    """

    lanes: str = ""
    pack: bool = False
    chunk: int = 2048
    atoms: tuple[str, ...] = ()

    @property
    def layout(self) -> str:
        return f"lanes_{self.lanes}" if self.lanes else "lanes"

    @property
    def options(self) -> dict[str, int | str]:
        named: dict[str, int | str] = {"atoms": " ".join(self.atoms)} if self.atoms else {}
        return {"pack": int(self.pack), "chunk": self.chunk, **named}

    @staticmethod
    def of(layout: str, options: Mapping[str, int | str]) -> Strategy:
        lanes = layout.removeprefix("lanes").removeprefix("_")
        chunk = max(1, int(options.get("chunk", Strategy.chunk)))
        return Strategy(lanes, bool(options.get("pack")), chunk, tuple(str(options.get("atoms", "")).split()))


class Words(NamedTuple):
    """An axis that is counted in words of `group` elements. See `symfuse.cpu.dots`."""

    axis: Axis
    group: int


@dataclass(frozen=True)
class Buffer:
    """A tile in scratch memory, with the last of its axes contiguous.

    With `panels`, that axis is cut into strips as wide as a register tile, one after another. A buffer
    holds only one register tile's rows of its `narrow` axis. One that is `overread` is read in vectors
    longer than a register, of which the last may end beyond it.
    """

    axes: tuple[Axis, ...]
    panels: bool = False
    narrow: Axis | None = None
    words: Words | None = None
    overread: bool = False

    @property
    def lane(self) -> Axis | None:
        return self.axes[-1] if self.axes else None

    def step(self, axis: Axis | None) -> int:
        """How far apart it holds the indices of an axis within a row; 0 if they are in different rows."""
        parts: dict[Axis | None, int] = dict(self.lane.parts) if isinstance(self.lane, Joint) else {}
        return parts.get(axis, int(axis == self.lane))


@dataclass(frozen=True)
class Sweep:
    """Element-wise work: each target, a buffer or a store, gets its term at every point of `axes`.

    Vectors lie along the last axis. The subterms in `crossed` are contiguous along `across` instead: they
    are computed that way, a square at a time, and transposed in registers.
    """

    axes: tuple[Axis, ...]
    writes: tuple[tuple[Term | Store, Term], ...]
    across: Axis | None = None
    crossed: tuple[Term, ...] = ()

    @property
    def words(self) -> Words | None:
        return next((term.attr for _, term in self.writes if term.op == "words"), None)


@dataclass(frozen=True, kw_only=True)
class Running(Sweep):
    """A scan: its first target gets the fold of its term so far. `totals` has that from tile to tile.

    A recurrence has its decay as a second term.
    """

    node: Scan | Recurrence
    totals: Term


@dataclass(frozen=True, kw_only=True)
class Best(Sweep):
    """Takes its one term, along the last axis, into the best values and their positions that are `kept`."""

    kept: tuple[Term, Term]
    slot: Axis | None
    descending: bool


@dataclass(frozen=True)
class Fold:
    """Runs a reduction into `targets`, a register tile at a time, and combines it with `initials`.

    Both have an entry for each part of the state, as have `terms`, which are the node's over buffers.
    If `lane` is the last depth, each of the tile's `row` by `column` points has a vector of partial results,
    whose lanes are combined at the end. Otherwise `lane` is `column`, and each lane has a result of its own.
    `axes` are the targets', in loop order. `panel` runs before each group of rows. `streams` are the loads
    that are read once, and worth prefetching. With an `atom`, the factors are words.
    """

    node: Reduce
    targets: tuple[Term, ...]
    initials: tuple[Term, ...]
    terms: tuple[Term, ...]
    axes: tuple[Axis, ...]
    depths: tuple[Axis, ...]
    lane: Axis
    row: Axis | None
    column: Axis | None
    panel: Sweep | None = None
    streams: tuple[Term, ...] = ()
    atom: Atom | None = None

    @property
    def words(self) -> Words | None:
        return Words(self.depths[-1], self.atom.group) if self.atom else None

    def step_bytes(self, load: Term) -> float:
        """What a load moves for each lane of a step along the depth."""
        return load.dtype.bytes * (self.atom.group if self.atom else 1)

    @property
    def horizontal(self) -> bool:
        return self.lane != self.column

    @property
    def factors(self) -> tuple[Term, ...]:
        """The operands of the fused multiply-add that takes each step, if one can."""
        return self.terms[0].args if self.node.reduction.linear and self.terms[0].op == "mul" else ()


@dataclass(frozen=True)
class Repeat:
    """Steps that run once for each tile of a loop's axis."""

    loop: Loop
    steps: tuple[Step, ...]


Step = Sweep | Fold | Repeat


@dataclass(frozen=True)
class VectorPlan:
    """`chunks` has the tile size of every axis that is whole or held. `listed` holds a group's rows."""

    steps: tuple[Step, ...]
    buffers: Mapping[Term, Buffer]
    chunks: Mapping[Axis, int]
    listed: Term | None = None

    @cached_property
    def joints(self) -> set[Joint]:
        return {axis for buffer in self.buffers.values() for axis in buffer.axes if isinstance(axis, Joint)}

    def with_joints(self, tiles: Mapping[Axis, Any]) -> Mapping[Axis, Any]:
        return {**tiles, **{joint: reach(joint.parts, tiles) for joint in self.joints}}


def flattened(steps: tuple[Step, ...]) -> Iterator[Sweep | Fold]:
    for step in steps:
        if isinstance(step, Repeat):
            yield from flattened(step.steps)
        else:
            yield step
