"""A sequential loop on several cores, inside one kernel. IREE would copy the arrays of a loop on the host.

The loop is a series of *phases*: a large nest, cut into parts, or the small actions between two of those. The
parts of all phases are numbered in order. Each worker walks the whole loop, waits until the parts before a
phase are done, and then takes parts of it while any are left. It waits only for parts that a running worker
has taken, so one worker alone finishes too.

Each worker owns the same share of every phase, whose data is then in its own cache from step to step. It
takes parts of another's share only when that one is late.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir
from iree.compiler.dialects import arith

from symfuse.algebra import DType, Tensor, Term
from symfuse.lift.backend.regions import repeated
from symfuse.lift.kernels import nests
from symfuse.lift.kernels.actions import Action, Actions, For, Nest, Repeat, When, all_actions
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.kernels.running import Runner
from symfuse.lift.kernels.values import Values
from symfuse.lift.statements import UNBOUNDED
from symfuse.lower import builder
from symfuse.lower.builder import Value, as_value, cast, compute, constant

PROGRESS = Tensor("the progress", (UNBOUNDED,), DType.I64)
# Its places, each on cache lines of its own: the parts done, where the loop ended, and the parts that are
# taken of each worker's share.
_APART = 16
_DONE, _END, _TAKEN = 0, _APART, 2 * _APART
# How often a worker that has done its share looks for the end of the phase before it helps.
_PATIENCE = 32
_PARTS_PER_CORE = 4
# Below this many elements, passing them between caches costs more than a second core saves.
_WORTH_IN_A_LOOP = 30_000


def progress_length(cores: int) -> int:
    return _TAKEN + cores * _APART


@dataclass(frozen=True)
class Phase:
    actions: Actions
    parts: int = 1


@dataclass(frozen=True)
class Shared:
    """A loop whose head and body are phases. With a condition, it is not inside another."""

    loop: For | Repeat
    head: tuple[Phase | Shared, ...]
    body: tuple[Phase | Shared, ...]


@dataclass(frozen=True)
class Sharing:
    """Finds the nests of at least `worth` elements, which `cores` share."""

    layout: Layout
    cores: int
    worth: int

    def _work(self, action: Action) -> int:
        if isinstance(action, For):
            return self.layout.typical(action.count) * sum(map(self._work, action.body))
        return nests.work(action, self.layout) if isinstance(action, Nest) else 0

    def _parts(self, action: Action) -> int:
        is_nest = isinstance(action, Nest) and action.axes and not action.is_ordered
        if not is_nest and not (isinstance(action, For) and action.is_parallel):
            return 1
        return self.cores * min(self._work(action) // self.worth, _PARTS_PER_CORE) or 1

    def _pieces(self, actions: Actions) -> Iterator[Action]:
        """A branch that holds a large nest is taken apart, and each piece tests the condition."""
        for action in actions:
            if not isinstance(action, When) or all(
                self._parts(inner) == 1 for inner in all_actions(action.body)
            ):
                yield action
                continue
            for piece in self._pieces(action.body):
                if isinstance(piece, For) and not piece.is_parallel and self.layout.is_on_host(piece.count):
                    yield replace(piece, body=(When(action.condition, piece.body),))
                else:
                    yield When(action.condition, (piece,))

    def phases(self, actions: Actions, within: frozenset[Term] | None = None) -> tuple[Phase | Shared, ...]:
        """`within` has the iterations of the loops around, if there are any."""
        phases: list[Phase | Shared] = []
        for action in self._pieces(actions):
            inner = action
            while isinstance(inner, When) and len(inner.body) == 1:
                inner = inner.body[0]
            phase = self._shared(action, within) or Phase((action,), self._parts(inner))
            if (
                isinstance(phase, Phase)
                and phases
                and isinstance(last := phases[-1], Phase)
                and last.parts == phase.parts == 1
            ):
                phases[-1] = Phase((*last.actions, action))
            else:
                phases.append(phase)
        return tuple(phases)

    def _shared(self, loop: Action, within: frozenset[Term] | None) -> Shared | None:
        """Every worker must find the same trips, however late it comes."""
        inner, around = replace(self, worth=_WORTH_IN_A_LOOP), within or frozenset()
        if isinstance(loop, For) and not loop.is_parallel and self.layout.is_on_host(loop.count, around):
            shared = Shared(loop, (), inner.phases(loop.body, around | {loop.iteration}))
        elif isinstance(loop, Repeat) and within is None:
            shared = Shared(loop, inner.phases(loop.head, around), inner.phases(loop.body, around))
        else:
            return None
        return (
            shared
            if any(isinstance(each, Shared) or each.parts > 1 for each in shared.head + shared.body)
            else None
        )


@dataclass(frozen=True)
class Team:
    """The code of one worker. Each step takes the number of parts before it, and returns the new number."""

    runner: Runner
    worker: Value
    workers: int

    def _atomic(self, kind: arith.AtomicRMWKind, place: Value | int, operand: Value | int) -> Value:
        buffer, number = self.runner.memory.buffers[PROGRESS.name], cast(as_value(operand), DType.I64)
        return cast(
            compute(
                "memref.atomic_rmw", [number, buffer, as_value(place)], DType.I64, kind=f"{int(kind)} : i64"
            ),
            DType.INDEX,
        )

    def _add(self, place: int, amount: int = 0) -> Value:
        return self._atomic(arith.AtomicRMWKind.addi, place, amount)

    def _await(self, parts: Value) -> None:
        repeated([], lambda _: [(self._add(_DONE) < parts).ir], lambda _: [])

    def _is_late(self, parts: Value, looks: Value) -> Value:
        """Whether some of these parts are still not done after so many further looks."""

        def head(left: Sequence[ir.Value]) -> list[ir.Value]:
            is_late = self._add(_DONE) < parts
            return [(is_late & (Value(left[0], DType.INDEX) > 0)).ir, left[0], is_late.ir]

        ended = repeated([looks.ir], head, lambda passed: [(Value(passed[0], DType.INDEX) - 1).ir])
        return Value(ended[1], DType.BOOL)

    def _take(self, owner: Value, start: Value, stop: Value, work: Callable[[Value], None]) -> None:
        """Do those parts of a share that nobody else has taken."""

        def head(wanted: Sequence[ir.Value]) -> list[ir.Value]:
            return [(Value(wanted[0], DType.INDEX) < stop).ir, wanted[0]]

        def body(wanted: Sequence[ir.Value]) -> list[ir.Value]:
            part = Value(wanted[0], DType.INDEX)
            taken = self._atomic(arith.AtomicRMWKind.maxs, owner * _APART + _TAKEN, part + 1)
            with builder.when(taken <= part):
                work(part)
                self._add(_DONE, 1)
            return [builder.apply("maximum", taken, part + 1).ir]

        repeated([start.ir], head, body)

    def _phase(self, before: Value, parts: int, work: Callable[[Value], None]) -> Value:
        self._await(before)
        with builder.loop(0, self.workers) as turn:
            owner = (self.worker + turn.index) % self.workers
            with builder.when(turn.index > 0, [constant(True, DType.BOOL)]) as helps:
                helps.keep(
                    self._is_late(
                        before + parts,
                        builder.apply("select", turn.index < 2, constant(_PATIENCE), constant(0)),
                    )
                )
            with builder.when(helps.results[0]):
                start, stop = (before + share * parts // self.workers for share in (owner, owner + 1))
                self._take(owner, start, stop, lambda part: work(part - before))
        return before + parts

    def run(self, phases: Sequence[Phase | Shared], known: Mapping[Term, Value], before: Value) -> Value:
        for phase in phases:
            if isinstance(phase, Phase):
                before = self._actions(phase, known, before)
            elif isinstance(loop := phase.loop, For):
                with builder.loop(0, Values(known, self.runner.memory)(loop.count), carry=[before]) as step:
                    step.keep(self.run(phase.body, {**known, loop.iteration: step.index}, step.carried[0]))
                (before,) = step.results
            else:
                before = self._repeat(phase, loop.condition, known, before)
        return before

    def _actions(self, phase: Phase, known: Mapping[Term, Value], before: Value) -> Value:
        def work(part: Value) -> None:
            with builder.when(self.runner.is_well()):
                replace(self.runner, part=(part, phase.parts) if phase.parts > 1 else None).run(
                    phase.actions, known
                )

        return self._phase(before, phase.parts, work)

    def _repeat(self, loop: Shared, condition: Term, known: Mapping[Term, Value], before: Value) -> Value:
        """One worker tests the condition, and notes for the others where the loop ended."""

        def head(carried: Sequence[ir.Value]) -> list[ir.Value]:
            tested = self.run(loop.head, known, Value(carried[0], DType.INDEX))

            def test(_: Value) -> None:
                with builder.when((Values(known, self.runner.memory)(condition) & self.runner.is_well()) ^ 1):
                    self._atomic(arith.AtomicRMWKind.maxs, _END, tested + 1)

            self._await(decided := self._phase(tested, 1, test))
            return [builder.apply("ne", self._add(_END), decided).ir, decided.ir]

        def body(passed: Sequence[ir.Value]) -> list[ir.Value]:
            return [self.run(loop.body, known, Value(passed[0], DType.INDEX)).ir]

        return Value(repeated([before.ir], head, body)[0], DType.INDEX)
