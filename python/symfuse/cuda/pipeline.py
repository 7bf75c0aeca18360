"""What a phase does, as data. While a step reads one slot of a ring of tiles, copies fill the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from symfuse.cuda.nodes import Phase, Ring, SharedStore, Stream


@dataclass(frozen=True)
class Copy:
    """Start bringing the tile that is so many steps `ahead` into its slot. Past the last step, do nothing."""

    write: SharedStore
    ahead: int


@dataclass(frozen=True)
class Role:
    """Copies that only some warps or lanes make: the threads whose number has none of the bits of `idle`."""

    idle: int
    copies: Sequence[Copy]


@dataclass(frozen=True)
class Commit:
    """Close a group of copies."""


@dataclass(frozen=True)
class Land:
    """Store the rows that were too ill-aligned for an asynchronous copy, and came through registers."""


@dataclass(frozen=True)
class Wait:
    """Wait until no more than so many of the thread's groups are in flight."""

    groups: int


@dataclass(frozen=True)
class Barrier:
    """Wait for the whole block, after which it may read the tiles that this `publishes`.

    One that only `frees` what the step has written is left out if that is nothing, or no step follows.
    """

    publishes: Sequence[SharedStore] = ()
    frees: bool = False


@dataclass(frozen=True)
class Compute:
    """Make the phase's updates and stores."""


@dataclass(frozen=True)
class Prime:
    """Start the first copies of a walk that goes on through the loop's steps."""

    stream: Stream


@dataclass(frozen=True)
class Take:
    """Wait until the producer has filled the ring's next slot."""

    ring: Ring


@dataclass(frozen=True)
class Release:
    """Give the slot back to the producer."""

    ring: Ring


@dataclass(frozen=True)
class Overlap:
    """As `Compute`, but with the last product a step behind; then release the previous step's slot."""


Action = Overlap | Prime | Take | Release | Role | Commit | Land | Wait | Barrier | Compute


@dataclass(frozen=True)
class Pipeline:
    prologue: Sequence[Action]
    step: Sequence[Action]
    slots: int = 0
    epilogue: Sequence[Action] = ()


def of(phase: Phase, reuses_memory: bool) -> Pipeline:
    own = _of_own_copies(phase, reuses_memory)
    whole, each = ([phase.rings[level]] if level in phase.rings else [] for level in (0, 1))
    step = [*map(Take, each), *([Overlap()] if phase.chain else [*own.step, *map(Release, each)])]
    primes = (Prime(stream) for stream in phase.streams if stream.steps)
    return Pipeline([*own.prologue, *primes, *map(Take, whole)], step, own.slots, [*map(Release, whole)])


def _of_own_copies(phase: Phase, reuses_memory: bool) -> Pipeline:
    """Every step commits a group, even an empty one, so the number in flight tells which tile has landed."""
    prologue: list[Action] = [Barrier()] if reuses_memory else []
    if not phase.staged:
        return Pipeline(prologue, [Compute(), Barrier(frees=True)])

    def fetch(ahead: int) -> list[Action]:
        # A tile with fewer vectors than the block has threads leaves some of them idle.
        return [*(Role(write.layout.repeats, [Copy(write, ahead)]) for write in phase.staged), Commit()]

    slots, arrived = phase.staged[0].tile.copies, Barrier(phase.staged)
    # A ring with room for every step starts all their copies at once, and is never refilled.
    refills = phase.most_steps > slots
    if not (ahead := slots - refills):
        return Pipeline(prologue, [Barrier(), *fetch(0), Land(), Wait(0), arrived, Compute()], slots)
    prologue += (action for slot in range(ahead) for action in (*fetch(slot), Land()))
    # One barrier serves twice: behind it, everyone's copies have landed and everyone has left the last step.
    # What comes through registers lands after the arithmetic, when its latency has passed.
    refill = fetch(ahead) if refills else [Commit()]
    return Pipeline(prologue, [Wait(ahead - 1), arrived, *refill, Compute(), Land()], slots)
