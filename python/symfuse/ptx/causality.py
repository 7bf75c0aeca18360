"""Happens-before for kernels whose threads signal each other, and do not all meet at each barrier."""

from collections.abc import Iterator

import numpy as np

from symfuse.ptx.hazards import IN_FLIGHT, Clock
from symfuse.ptx.syntax import WARP

ORDERED, FENCED = 0, 1


def parties(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, with the positions that have it."""
    if (keys == keys[0]).all():
        yield int(keys[0]), np.arange(len(keys))
        return
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    yield from zip(distinct.tolist(), np.split(order, starts[1:]))


class VectorClock(Clock):
    """`known[lane, ORDERED, other]` is the time before which the accesses of thread `other` of the same
    cluster happen before those of `lane`. In the row `FENCED`, a proxy fence also lies between them.

    A *message* is what some threads know together. `span` counts the threads of a cluster.
    """

    def __init__(self, first: int, blocks: int, stride: int, cluster: int) -> None:
        super().__init__(first, blocks, stride, has_masks=False)
        self.span = stride * cluster
        self.known = np.zeros((blocks * stride, 2, self.span), np.int32)

    def silence(self) -> np.ndarray:
        return np.zeros((2, self.span), np.int32)

    def release(self, lanes: np.ndarray) -> np.ndarray:
        self.now += 1
        self.known[lanes, ORDERED, lanes % self.span] = self.now
        return np.asarray(self.known[_compact(lanes)].max(axis=0))

    def acquire(self, lanes: np.ndarray, message: np.ndarray) -> None:
        rows = _compact(lanes)
        self.known[rows] = np.maximum(self.known[rows], message)

    def fence(self, lanes: np.ndarray) -> None:
        self.release(lanes)
        self.known[lanes, FENCED] = self.known[lanes, ORDERED]

    def pass_barrier(self, lanes: np.ndarray) -> None:
        for block, members in parties(lanes // self.stride):
            message, first = self.release(lanes[members]), block * self.stride % self.span
            message[ORDERED, first : first + self.stride] = self.now
            self.acquire(lanes[members], message)
            if self.span == self.stride:  # In a cluster, other blocks reach this one's memory too.
                self.barrier[block] = self.now

    def pass_warp_sync(self, lanes: np.ndarray) -> None:
        self.pass_masked_sync(lanes, np.zeros(1, np.uint32))

    def pass_masked_sync(self, lanes: np.ndarray, masks: np.ndarray) -> None:
        for _, members in parties(lanes // WARP << WARP | masks.astype(np.int64)):
            self.acquire(lanes[members], self.release(lanes[members]))

    def ordered(self, earlier: np.ndarray, time: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        own = (earlier - self.first == lanes) & (time != IN_FLIGHT)
        return np.asarray(own | self._precedes(ORDERED, earlier, time, lanes))

    def fenced(self, earlier: np.ndarray, time: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        return self._precedes(FENCED, earlier, time, lanes)

    def _precedes(self, row: int, earlier: np.ndarray, time: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        other = earlier - self.first
        together = other // self.span == lanes // self.span
        return np.asarray(together & (time < self.known[lanes, row, other % self.span]))

    def ordered_with_warp(
        self, earlier: np.ndarray, time: np.ndarray, lanes: np.ndarray, by_warp: tuple[bool, bool]
    ) -> np.ndarray:
        same_warp = (earlier - self.first) // WARP == lanes // WARP
        return np.asarray(self._precedes(ORDERED, earlier, time, lanes) | (same_warp & all(by_warp)))

    def between(self, lowest: np.ndarray, highest: np.ndarray) -> list[np.ndarray]:
        inner = (lowest + WARP * step for step in (1, 2))
        return [np.where(thread // WARP < highest // WARP, thread, highest) for thread in inner]


def _compact(lanes: np.ndarray) -> np.ndarray | slice:
    """Ascending lanes, as a slice if they leave no gap."""
    return slice(lanes[0], lanes[-1] + 1) if lanes[-1] - lanes[0] + 1 == len(lanes) else lanes


class Completion:
    """The end of some asynchronous work. A thread knows of it by waiting for it, or from one that has."""

    def __init__(self, clock: VectorClock) -> None:
        self.clock, self.witnessed = clock, np.full(clock.span, IN_FLIGHT, np.int32)

    def witness(self, lanes: np.ndarray) -> None:
        threads = lanes % self.clock.span
        self.witnessed[threads] = np.minimum(self.witnessed[threads], self.clock.now)

    def is_known(self, lanes: np.ndarray) -> np.ndarray:
        found = self.witnessed[lanes % self.clock.span] != IN_FLIGHT
        if not found.all():
            others, where = np.unique(lanes[~found], return_inverse=True)
            found[~found] = (self.witnessed < self.clock.known[others, ORDERED]).any(axis=1)[where]
        return found
