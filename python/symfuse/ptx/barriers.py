"""Semantics of the barriers at which a thread can arrive without waiting: `mbarrier`, those with a count of
threads, and that of a cluster."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from symfuse.ptx.causality import parties
from symfuse.ptx.domain import Value, spread
from symfuse.ptx.machine import Machine
from symfuse.ptx.operands import Gated, NotModelled, Reader, Step, operands, reader, writer
from symfuse.ptx.signals import Barrier
from symfuse.ptx.syntax import WARP, Immediate, Instruction
from symfuse.ptx.threads import Threads
from symfuse.ptx.transfers import place_of

_MOST_COUNT = (1 << 20) - 1
_NAMES = 16
_TILE_NAMES = range(0x5F0000, 0x5F0020)
"""No device has these. The checker's `cooperative_groups.h` gives one to each tile of several warps."""


def _numbers(machine: Machine, threads: Threads, read: Reader, use: str) -> np.ndarray:
    return spread(machine.domain.resolve(read(machine, threads), use), threads.width).astype(np.int64)


def barriers_at(
    machine: Machine, lanes: np.ndarray, address: Value, space: str, track: bool = True
) -> Iterator[tuple[Barrier, np.ndarray]]:
    """Each mbarrier that the lanes name, with their positions. A use counts as a read."""
    for access in machine.memory.locate("read", lanes, address, space, 8):
        if track:
            machine.memory.check_races(access, "read")
        for offset, where in parties(access.offsets):
            if barrier := machine.signals.barriers.get((access.region, offset)):
                yield barrier, where if access.positions is None else access.positions[where]
            else:
                machine.report(
                    "undefined", access.lanes[where[0]], "uses an mbarrier that is not initialized"
                )


def _initialize(instruction: Instruction) -> Step:
    starts = instruction.modifiers[0] == "init"
    place, *rest = operands(instruction, 1 + starts)
    (space, address), read_count = (
        place_of(instruction, place),
        reader(rest[0] if rest else Immediate(1), "u32"),
    )

    def step(machine: Machine, threads: Threads) -> None:
        counts, known = (
            _numbers(machine, threads, read_count, "an mbarrier's count"),
            machine.signals.barriers,
        )
        if (wrong := (counts < 1) | (counts > _MOST_COUNT)).any():
            what = f"gives an mbarrier a count of {counts[wrong][0]}, which is not from 1 to {_MOST_COUNT}"
            machine.report("undefined", threads.lanes[wrong][0], what)
        # The bits are opaque. They differ between the two, so that either counts as a change.
        bits = machine.domain.known(np.array([starts], np.uint64))
        for access in machine.memory.store(threads.lanes, address(machine, threads), space, 64, [bits]):
            mine = counts if access.positions is None else counts[access.positions]
            for offset, count in zip(access.offsets.tolist(), mine.tolist(), strict=True):
                known.pop((access.region, offset), None)
                if starts:
                    known[access.region, offset] = Barrier(machine.vector_clock, count)

    return step


def _arrive(instruction: Instruction) -> Step:
    """`arrive`, `arrive.expect_tx` and `expect_tx`."""
    arrives, expects = instruction.modifiers[0] == "arrive", "expect_tx" in instruction.modifiers
    found = operands(instruction, *((2,) if not arrives else (3,) if expects else (2, 3)))
    write = writer(found[0], "b64") if arrives else None
    space, address = place_of(instruction, found[arrives])
    read_amount = reader((*found, Immediate(1))[1 + arrives], "u32")

    def step(machine: Machine, threads: Threads) -> None:
        amounts, phases = _numbers(machine, threads, read_amount, "an arrival"), np.zeros(threads.width, "u8")
        for barrier, where in barriers_at(machine, threads.lanes, address(machine, threads), space):
            total, phases[where] = int(amounts[where].sum()), barrier.phase.number
            arrivals = len(where) * arrives if expects else total
            if arrivals > barrier.pending:
                what = (
                    f"is among {arrivals} arrivals at an mbarrier whose phase expects {barrier.pending} more"
                )
                machine.report("race", threads.lanes[where[0]], what)
            if arrives and "relaxed" not in instruction.modifiers:
                barrier.phase.hear(threads.lanes[where])
            barrier.advance(min(arrivals, barrier.pending), total * expects)
        if write:
            write(machine, threads, machine.domain.known(phases))

    return step


def _poll(instruction: Instruction) -> Step:
    """A device may be slow, so a poll fails once unless the thread knows that the phase has ended. The
    second poll waits."""
    target, place, token, *_ = operands(instruction, 3, 4)
    write, (space, address) = writer(target, "pred"), place_of(instruction, place)
    read_token = reader(token, "u32" if "parity" in instruction.modifiers else "u64")

    def polls(
        machine: Machine, threads: Threads, track: bool
    ) -> Iterator[tuple[Barrier, np.ndarray, np.ndarray]]:
        tokens = _numbers(machine, threads, read_token, "an mbarrier's phase")
        for barrier, where in barriers_at(machine, threads.lanes, address(machine, threads), space, track):
            yield barrier, where, (tokens[where] ^ barrier.phase.number) & 1 == 1

    def is_open(machine: Machine, threads: Threads) -> np.ndarray:
        found = np.ones(threads.width, bool)
        for barrier, where, has_ended in polls(machine, threads, track=False):
            found[where] = has_ended | ~barrier.refused[threads.lanes[where] % barrier.clock.span]
        return found

    def step(machine: Machine, threads: Threads) -> None:
        outcome = np.ones(threads.width, bool)
        for barrier, where, passes in polls(machine, threads, track=True):
            lanes, ended = threads.lanes[where], barrier.ended
            own = lanes % barrier.clock.span
            if ended and not barrier.refused[own].all():
                passes &= barrier.refused[own] | ended[-1].is_known(lanes)
            barrier.refused[own], outcome[where] = ~passes, passes
            if not ended or not passes.any():
                continue
            if len(ended) > 1 and not (knows := ended[0].is_known(lanes[passes])).all():
                what = f"waits for phase {ended[1].number} of an mbarrier, but may pass two phases early"
                machine.report("race", lanes[passes][knows.argmin()], what)
            if "relaxed" not in instruction.modifiers:
                ended[-1].tell(lanes[passes])
        write(machine, threads, machine.domain.known(outcome))

    return Gated(step, is_open)


def _memory_barrier(instruction: Instruction) -> Step:
    decoders = {"init": _initialize, "inval": _initialize, "arrive": _arrive, "expect_tx": _arrive}
    decoders |= {"try_wait": _poll, "test_wait": _poll}
    if not instruction.modifiers or instruction.modifiers[0] not in decoders:
        raise NotModelled
    return decoders[instruction.modifiers[0]](instruction)


Meetings = Callable[[Machine, Threads], Iterator[tuple[Barrier, np.ndarray]]]


def _join(machine: Machine, barrier: Barrier, lanes: np.ndarray, releases: bool = True) -> np.ndarray:
    """Arrive, a phase's worth of threads at a time. Gives the phase of each."""
    phases, done = np.zeros(len(lanes), np.int64), 0
    while done < len(lanes):
        some = slice(done, done + barrier.pending)
        phases[some], done = barrier.phase.number, done + barrier.pending
        if releases:
            barrier.phase.hear(lanes[some])
        barrier.advance(len(lanes[some]))
    if len(lanes) > barrier.count:
        what = (
            f"is among {len(lanes)} threads at a barrier for {barrier.count}, so a device chooses who meets"
        )
        machine.report("divergent-barrier", lanes[0], what)
    return phases


def _waiting(meetings: Meetings, kind: str, arrives: bool) -> Step:
    def is_open(machine: Machine, threads: Threads) -> np.ndarray:
        found, tickets = np.ones(threads.width, bool), machine.signals.tickets[kind]
        for barrier, where in meetings(machine, threads):
            lanes = threads.lanes[where]
            if arrives and len(fresh := lanes[tickets[lanes] < 0]):
                tickets[fresh] = _join(machine, barrier, fresh)
            found[where] = (tickets[lanes] >= 0) & (tickets[lanes] < barrier.phase.number)
        return found

    def step(machine: Machine, threads: Threads) -> None:
        tickets = machine.signals.tickets[kind]
        for barrier, where in meetings(machine, threads):
            lanes = threads.lanes[where]
            for phase in barrier.ended:
                if len(leaving := lanes[tickets[lanes] == phase.number]):
                    phase.tell(leaving)
            tickets[lanes] = -1

    return Gated(step, is_open)


def _named(instruction: Instruction) -> Step:
    """`bar.sync` and `bar.arrive`."""
    if "red" in instruction.modifiers:
        raise NotModelled
    name, *count = operands(instruction, 1, 2)
    read_name, read_count = reader(name, "u32"), reader(count[0] if count else Immediate(0), "u32")

    def meetings(machine: Machine, threads: Threads) -> Iterator[tuple[Barrier, np.ndarray]]:
        names, counts = (_numbers(machine, threads, read, "a barrier") for read in (read_name, read_count))
        of_tiles = (names >= _TILE_NAMES.start) & (names < _TILE_NAMES.stop)
        if (wrong := (names >= _NAMES) & ~of_tiles | (counts % WARP != 0)).any():
            what = f"needs a barrier below {_NAMES}, and a count of threads that is a multiple of {WARP}"
            machine.report("undefined", threads.lanes[wrong][0], what)
        if (apart := (np.diff(names) != 0) & (np.diff(threads.lanes // WARP) == 0)).any():
            machine.report(
                "divergent-barrier", threads.lanes[apart.argmax()], "names another barrier than its warp"
            )
        known = machine.signals.named
        names = np.where(of_tiles, _NAMES + names - _TILE_NAMES.start, names % _NAMES)
        for key, where in parties(threads.lanes // machine.stride * (_NAMES + len(_TILE_NAMES)) + names):
            wanted = int(counts[where[0]]) or prod(machine.launch.block)
            if key not in known:
                known[key] = Barrier(machine.vector_clock, wanted)
            elif (barrier := known[key]).pending == barrier.count:
                barrier.pending = barrier.count = wanted
            yield known[key], where

    def arrive(machine: Machine, threads: Threads) -> None:
        for barrier, where in meetings(machine, threads):
            _join(machine, barrier, threads.lanes[where])

    return arrive if "arrive" in instruction.modifiers else _waiting(meetings, "block", arrives=True)


def _of_cluster(instruction: Instruction) -> Step:
    def meetings(machine: Machine, threads: Threads) -> Iterator[tuple[Barrier, np.ndarray]]:
        clock, known = machine.vector_clock, machine.signals.named
        for cluster, where in parties(threads.lanes // clock.span):
            if ("cluster", cluster) not in known:
                known["cluster", cluster] = Barrier(
                    clock, prod(machine.launch.block) * machine.launch.cluster_size
                )
            yield known["cluster", cluster], where

    def arrive(machine: Machine, threads: Threads) -> None:
        for barrier, where in meetings(machine, threads):
            lanes, releases = threads.lanes[where], "relaxed" not in instruction.modifiers
            if not releases:
                # It still publishes what `fence.mbarrier_init` has fenced.
                published = machine.signals.initialized.get(int(lanes[0]) // barrier.clock.span, 0)
                np.maximum(barrier.phase.message, published, out=barrier.phase.message)
            machine.signals.tickets["cluster"][lanes] = _join(machine, barrier, lanes, releases)

    return arrive if "arrive" in instruction.modifiers else _waiting(meetings, "cluster", arrives=False)


def decode(instruction: Instruction) -> Step:
    """A `bar` or `barrier` that need not be for the whole block, at one place."""
    return (_of_cluster if "cluster" in instruction.modifiers else _named)(instruction)


DECODERS: dict[str, Callable[[Instruction], Step]] = {"mbarrier": _memory_barrier}
