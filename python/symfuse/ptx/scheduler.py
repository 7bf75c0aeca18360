"""Runs a batch of blocks, one array lane a thread.

Threads at the same instruction run together. A branch splits them; the group that is earliest in the kernel
runs first, so groups meet again where their paths do. A group that reaches a barrier or a warp-wide
instruction without its partners waits there until nothing else can run.
"""

import time
from math import prod

import numpy as np

from symfuse.ptx.domain import Value, spread
from symfuse.ptx.findings import Endless
from symfuse.ptx.launch import Launch
from symfuse.ptx.machine import Machine
from symfuse.ptx.memory import Memory
from symfuse.ptx.profile import count_warps
from symfuse.ptx.program import Program
from symfuse.ptx.signals import Signals
from symfuse.ptx.syntax import WARP
from symfuse.ptx.threads import Threads

Groups = dict[int, np.ndarray]


def _join(groups: Groups, index: int, positions: np.ndarray) -> None:
    groups[index] = np.sort(np.concatenate((groups[index], positions))) if index in groups else positions


class Scheduler(Machine):
    def __init__(self, program: Program, launch: Launch, blocks: np.ndarray) -> None:
        super().__init__(launch, blocks, program.has_masked_syncs)
        self.program, self.steps = program, 0
        self.addressed = [region for name, region in self.regions.items() if name in program.holders]
        self.memory, self.signals, self.products = Memory(self), Signals(self), program.products.sites

    def run(self) -> None:
        lanes = np.flatnonzero(self.alive)
        if self.profile:
            self.profile.warps += self.width // WARP
        with np.errstate(all="ignore"):
            self.run_until(Threads(self.domain, lanes), 0, self.program.flow.end)

    def run_until(self, everyone: Threads, start: int, stop: int) -> None:
        """Run threads from one instruction until all have reached another, or have exited."""
        flow = self.program.flow
        ready: Groups = {start: np.arange(everyone.width)}
        waiting: Groups = {}
        while True:
            ready.pop(stop, None)
            ready.pop(flow.end, None)
            released = not ready
            if ready:
                index = min(ready, key=flow.rank)
                positions = ready.pop(index)
            elif waiting and (freed := self._release(everyone, waiting)):
                index, positions = freed
            else:
                return
            threads = everyone if len(positions) == everyone.width else everyone.subset(positions)
            index, taken = self._advance(threads, index, stop, ready, released)
            if taken is not None:
                targets = {flow.targets[index]: positions[taken]}
                _join(targets, index + 1, positions[~taken])
            else:
                targets = {index: positions}
            if threads is not everyone:
                threads.close(frozenset().union(*map(self.program.live, targets)))
            waits = taken is None and self.program.waits(index)
            for target, group in targets.items():
                if target == flow.end:
                    self.exit(everyone.lanes[group])
                is_parked = waits and target != stop and target not in ready
                _join(waiting if is_parked else ready, target, group)

    def exit(self, lanes: np.ndarray) -> None:
        self.alive[lanes] = False

    def _advance(
        self, threads: Threads, index: int, stop: int, ready: Groups, released: bool
    ) -> tuple[int, np.ndarray | None]:
        """Run one group until it must yield. Returns where, and which threads jump if it has diverged."""
        program, flow = self.program, self.program.flow
        warps = count_warps(threads.lanes) if self.profile else 0
        while index != stop and index != flow.end and (released or index not in ready):
            self.index = index
            if program.waits(index) and not released and not self.partners_arrived(threads, index).all():
                break
            released = False
            self.steps += 1
            if self.profile:
                self.profile.site(index, self.instruction).executions += warps
            guard = program.guards[index]
            condition = guard(self, threads) if guard else None
            truth = self.domain.condition(condition) if guard else _ALWAYS
            if truth is None:
                index = self.fork(threads, condition)
            elif guard and not truth.any():
                index += 1
            elif index in flow.targets:
                if guard and not truth.all():
                    return index, truth
                if flow.targets[index] <= index:
                    self.check_progress(threads)
                index = flow.targets[index]
                if ready and index != flow.end and flow.rank(index) > min(map(flow.rank, ready)):
                    break
            elif guard and not truth.all():
                chosen = threads.subset(np.flatnonzero(truth))
                self.check_nobody_skips(chosen)
                self.perform(chosen)
                chosen.close()
                index += 1
            else:
                if index in program.barriers:
                    self._check_nobody_left(threads)
                self.perform(threads)
                index += 1
        return index, None

    def perform(self, threads: Threads) -> None:
        self.program.steps[self.index](self, threads)

    def check_nobody_skips(self, chosen: Threads) -> None:
        """For the threads whose guard lets them run the current instruction."""
        if self.program.waits(self.index) and not self.partners_arrived(chosen, self.index).all():
            self.report("divergent-barrier", chosen.lanes[0], "waits here for threads that skip it")

    def fork(self, threads: Threads, condition: Value) -> int:
        """Run the current instruction under a condition that the domain cannot decide; return the next."""
        raise NotImplementedError

    def check_progress(self, threads: Threads) -> None:
        launch = self.launch
        if self.steps > launch.max_steps:
            message = f"a loop has not ended after {launch.max_steps:,} instructions a thread"
            raise Endless(message, self.location)
        if time.monotonic() > launch.deadline:
            message = f"time ran out in a loop that has not ended after {self.steps:,} instructions a thread"
            raise Endless(message, self.location)

    def partners_arrived(self, threads: Threads, index: int) -> np.ndarray:
        """For each thread, whether all of the living threads that it waits for are in the group."""
        if index in self.program.gates:
            return self._is_open(threads, index)
        if threads.width == np.count_nonzero(self.alive) or (
            index in self.program.members and threads.whole_warps
        ):
            return _ALWAYS
        missing = self.alive.copy()
        missing[threads.lanes] = False
        if index in self.program.barriers:
            return ~np.asarray(missing.reshape(-1, self.stride).any(axis=1))[threads.lanes // self.stride]
        if index in self.program.warpgroups:
            leaders = self.signals.leaders
            return ~np.isin(leaders(threads.lanes), leaders(np.flatnonzero(missing)))
        mask = self.domain.resolve(self.program.members[index](self, threads), "a member mask")
        return np.packbits(missing, bitorder="little").view(np.uint32)[threads.lanes // WARP] & mask == 0

    def _is_open(self, threads: Threads, index: int) -> np.ndarray:
        gate, guard = self.program.gates[index], self.program.guards[index]
        if guard is None:
            return gate.is_open(self, threads)
        found = ~spread(self.domain.resolve(guard(self, threads), "a wait"), threads.width)
        if len(guarded := np.flatnonzero(~found)):
            found[guarded] = gate.is_open(self, threads.subset(guarded))
        return found

    def _release(self, everyone: Threads, waiting: Groups) -> tuple[int, np.ndarray] | None:
        """Take threads whose partners have all arrived out of `waiting`; failing that, report a deadlock."""
        order = sorted(waiting, key=self.program.flow.rank)
        # To look at a barrier is to arrive at it, which may free a group that was looked at before.
        for index in order * (2 if self.program.gates else 1):
            self.index, positions = index, waiting[index]
            arrived = spread(self.partners_arrived(everyone.subset(positions), index), len(positions))
            if arrived.any():
                del waiting[index]
                if not arrived.all():
                    waiting[index] = positions[~arrived]
                return index, positions[arrived]
        if stuck := [index for index in order if index in self.program.gates]:
            self.index = stuck[0]
            places = [
                self.kernel.locate(self.kernel.instructions[index]) for index in order if index != stuck[0]
            ]
            rest = f"the others wait at {', '.join(places)}" if places else "no other thread is running"
            self.report("deadlock", everyone.lanes[waiting[stuck[0]][0]], f"waits here for ever: {rest}")
            return None
        self.index = index = order[0]
        others = [self.kernel.locate(self.kernel.instructions[other]) for other in order[1:2]]
        where = f"wait at {others[0]}" if others else "never arrive"
        self.report(
            "divergent-barrier", everyone.lanes[waiting[index][0]], f"waits here for threads that {where}"
        )
        return index, waiting.pop(index)

    def _check_nobody_left(self, threads: Threads) -> None:
        size = prod(self.launch.block)
        if self.launch.allow_early_exit or threads.width == size * len(self.blocks):
            return
        counts = np.bincount(threads.lanes // self.stride)[threads.lanes // self.stride]
        if (counts != size).any():
            lane = threads.lanes[(counts != size).argmax()]
            self.report("divergent-barrier", lane, "reaches a barrier that part of its block skips")


_ALWAYS = np.ones(1, bool)
