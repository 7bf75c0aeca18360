"""The state of the objects through which the threads of a batch signal each other, and wait for work."""

from collections import defaultdict
from collections.abc import Callable, Hashable

import numpy as np

from symfuse.ptx.addresses import Region
from symfuse.ptx.batch import Batch
from symfuse.ptx.causality import Completion, VectorClock, parties
from symfuse.ptx.syntax import WARPGROUP


class Phase(Completion):
    """One use of a barrier. `message` is what its arrivals have released."""

    def __init__(self, clock: VectorClock, number: int) -> None:
        super().__init__(clock)
        self.number, self.message = number, clock.silence()

    def hear(self, lanes: np.ndarray) -> None:
        np.maximum(self.message, self.clock.release(lanes), out=self.message)

    def tell(self, lanes: np.ndarray) -> None:
        self.clock.acquire(lanes, self.message)
        self.witness(lanes)


class Barrier:
    """A phase ends when no arrival and no byte is `pending`. `ended` are the last two that have.

    `refused` are the threads whose last poll failed.
    """

    def __init__(self, clock: VectorClock, count: int) -> None:
        self.clock, self.count = clock, count
        self.pending, self.pending_bytes = count, 0
        self.phase = Phase(clock, 0)
        self.ended: list[Phase] = []
        self.refused = np.zeros(clock.span, bool)

    def advance(self, arrivals: int = 0, expected_bytes: int = 0) -> None:
        self.pending -= arrivals
        self.pending_bytes += expected_bytes
        if not self.pending and not self.pending_bytes:
            self.ended = [*self.ended[-1:], self.phase]
            self.phase, self.pending = Phase(self.clock, self.phase.number + 1), self.count


class Group(Completion):
    """Asynchronous work that one `commit_group` closes. `on_end` runs when all of it has been waited for."""

    def __init__(self, clock: VectorClock) -> None:
        super().__init__(clock)
        self.on_end: list[Callable[[], None]] = []


class Groups:
    """The groups of each owner, which is a thread or a warpgroup, by their number."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.committed, self.ended = np.zeros((2, batch.width), np.int64)
        self.groups: dict[int, dict[int, Group]] = defaultdict(dict)

    def open(self, owner: int) -> Group:
        groups, number = self.groups[owner], int(self.committed[owner])
        if number not in groups:
            groups[number] = Group(self.batch.vector_clock)
        return groups[number]

    def wait(self, owners: np.ndarray, lanes: np.ndarray, newest: int, to_end: bool = True) -> None:
        """All but the `newest` groups have read their sources; with `to_end`, they are over."""
        self.ended[owners] = np.maximum(self.ended[owners], self.committed[owners] - newest)
        busy = np.isin(owners, [owner for owner, groups in self.groups.items() if groups])
        for owner, where in parties(owners[busy]) if busy.any() else ():
            groups = self.groups[owner]
            for number in [number for number in groups if number < self.committed[owner] - newest]:
                groups[number].witness(lanes[busy][where])
                for finish in groups.pop(number).on_end if to_end else ():
                    finish()


class Signals:
    """`barriers` are the mbarriers by their place, and `named` the others by their block or cluster.

    A thread's `ticket` is the phase of a named barrier that it has arrived in and not yet left. `acquired`
    has the fences through which a block has taken up each tensor map. For each `wgmma` and each warpgroup's
    first lane, `issued` is the group that it last joined, and `fenced` says that no other instruction has
    written its registers since a `wgmma.fence`. `registers` are what `setmaxnreg` has given up or taken.
    `initialized` is what each cluster's `fence.mbarrier_init` has released. `copied` is the group whose
    total a `mov` has put in a register.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.barriers: dict[tuple[Region, int], Barrier] = {}
        self.named: dict[Hashable, Barrier] = {}
        self.tickets: dict[Hashable, np.ndarray] = defaultdict(lambda: np.full(batch.width, -1))
        self.initialized: dict[int, np.ndarray] = {}
        self.acquired: dict[tuple[int, int], Completion] = {}
        self.copies, self.products = Groups(batch), Groups(batch)
        self.issued: dict[int, np.ndarray] = defaultdict(lambda: np.full(batch.width, -1))
        self.copied: dict[str, np.ndarray] = defaultdict(lambda: np.full(batch.width, -1))
        self.fenced: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(batch.width, bool))
        self.registers = np.zeros(batch.width, np.int64)

    def leaders(self, lanes: np.ndarray) -> np.ndarray:
        """The first lane of each thread's warpgroup."""
        return lanes - lanes % self.batch.stride % WARPGROUP
