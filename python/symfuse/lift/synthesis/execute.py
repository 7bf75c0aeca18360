"""Symbolic execution. A loop's body runs once, for any iteration, and the loop becomes its invariant."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from symfuse.algebra import (
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    as_size,
    cast,
    index,
    reduce,
    select,
    substitute,
    tensors_of,
    walk,
)
from symfuse.lift.statements import (
    UNBOUNDED,
    Abort,
    Body,
    Copy,
    Declare,
    Expect,
    Fill,
    If,
    Refusal,
    Statement,
    Store,
    While,
    is_intermediate,
    modified,
    source_name,
)
from symfuse.lift.synthesis import hints, memory, sequential, trips
from symfuse.lift.synthesis.facts import FALSE, TRUE, Access, Facts, all_of, conjuncts, in_range, is_static
from symfuse.lift.synthesis.invariants import Iteration
from symfuse.lift.synthesis.liveness import Liveness
from symfuse.lift.synthesis.memory import Contents, Write
from symfuse.lift.synthesis.prefixes import masked
from symfuse.lift.synthesis.simplify import is_undefined, simplify, undefined

# A short loop inside another is unrolled if it has no invariant, as in Horner's rule.
_MOST_UNROLLED = 16
# One that runs once or twice, as the counters around it decide, always is.
_MOST_GUARDED = 2

CountersAt = Callable[[Term], dict[Tensor, Term]]
Action = Callable[["Execution"], object]


@dataclass
class Execution:
    """The variables at one point of the program.

    While `guessing`, only integers are followed and nothing is proved: that is how the counters and the trip
    count of a loop are found.
    """

    facts: Facts
    live: Liveness
    contents: dict[Tensor, Contents] = field(default_factory=dict)
    floors: dict[Tensor, int] = field(default_factory=dict)
    stand_ins: frozenset[Tensor] = frozenset()
    guessing: bool = False

    def branch(self, facts: Facts, guessing: bool = False) -> Execution:
        """A copy that keeps its own writes apart from those so far."""
        floors = {variable: len(writes) for variable, writes in self.contents.items()}
        return Execution(
            facts, self.live, dict(self.contents), floors, self.stand_ins, guessing or self.guessing
        )

    def own(self, variable: Tensor) -> Contents:
        return self.contents.get(variable, ())[self.floors.get(variable, 0) :]

    def value(self, term: Term) -> Term:
        def read(load: Term, facts: Facts) -> Term:
            self._note(load.attr, False, load.args, facts)
            return memory.read(self.contents.get(load.attr, ()), load.args, load.dtype, facts)

        return simplify(term, self.facts, read)

    def _note(self, variable: Tensor, is_store: bool, subscripts: tuple[Term, ...], facts: Facts) -> None:
        if variable.shape and not self.guessing:
            facts.session.accesses.append(Access(variable, is_store, subscripts, facts))

    def write(self, variable: Tensor, write: Write) -> None:
        contents, floor = self.contents.get(variable, ()), self.floors.get(variable, 0)
        self.contents[variable] = memory.store(contents, write, floor, self.facts)

    def set(self, variable: Tensor, value: Term) -> None:
        self.write(variable, memory.everywhere(len(variable.shape), lambda _: value))

    def fail(self, variable: Tensor, refusal: Refusal) -> None:
        session, rank = self.facts.session, len(variable.shape)
        self.write(variable, memory.everywhere(rank, lambda at: session.failure(refusal, variable.dtype, at)))

    def run(self, body: Body) -> None:
        for statement in body:
            try:
                self._step(statement)
            except Refusal as refusal:
                raise refusal.placed(getattr(statement, "location", None)) from None

    def _step(self, statement: Statement) -> None:
        match statement:
            case Declare(target):
                self.set(target, undefined(target.dtype))
            case Store(target, _, _, location) if self.guessing and target.dtype.is_float:
                self.fail(target, _data_dependent(location))
            case Store(target, subscripts, value, location):
                write = Write((), tuple(map(self.value, subscripts)), self.value(value), TRUE, location)
                self._note(target, True, write.cells, self.facts)
                self.write(target, write)
            case Fill(target, value):
                self.set(target, self.value(value))
            case Copy(target, source):
                self._note(source, False, (), self.facts)
                self._note(target, True, (), self.facts)
                writes = self.contents.get(source, ())
                self.set(target, undefined(target.dtype))
                for write in writes:
                    self.write(target, write)
            case If():
                self._branch(statement)
            case While():
                self._loop(statement)
            case Abort():
                self._abort(statement)
            case Expect(condition) if not self.guessing:
                hints.follow(replace(statement, condition=self.value(condition)), self.facts)

    def _branch(self, statement: If) -> None:
        then, otherwise = statement.then, statement.otherwise
        condition = self.value(statement.condition)
        self._either(
            condition, lambda side: side.run(then), lambda side: side.run(otherwise), then + otherwise
        )

    def _either(self, condition: Term, first: Action, second: Action, statements: Body) -> None:
        """Do one thing or another, which run some of the `statements`."""
        if condition.op == "const":
            facts = self.facts
            (first if condition is TRUE else second)(self)
            self.facts = facts
            return
        then, otherwise = (self.branch(self.facts.given(test)) for test in (condition, ~condition))
        first(then)
        second(otherwise)
        for variable in modified(statements):
            for write in memory.either(condition, then.own(variable), otherwise.own(variable), self.facts):
                self.write(variable, write)

    def _abort(self, statement: Abort) -> None:
        """The parameters must be such that the source does not get here."""
        if self.guessing or self.facts.is_impossible():
            return
        decided = all(
            map(is_static, (*self.facts.conditions, *(index(axis.extent) for axis in self.facts.axes)))
        )
        reasons = self.facts.conditions - self.facts.session.ranges
        # An error may depend on the data. A message that does is part of a normal run.
        symbols = (node.attr for node in walk(*reasons) if node.op in ("size", "scalar"))
        if decided and reasons and not (statement.prints and any(map(is_intermediate, symbols))):
            self.facts.session.preconditions.append(~self.facts.reached())
        elif not statement.may_continue:
            raise Refusal(statement.reason, statement.location)

    def counting(self, loop: While) -> tuple[dict[Tensor, Term], CountersAt]:
        """Guess the steps of a loop's counters, and so their values at any iteration."""
        steps = self._counters(loop, modified((loop,)))
        starts = {variable: self.value(variable[()]) for variable in steps}
        steps = {variable: step for variable, step in steps.items() if not is_undefined(starts[variable])}
        return steps, lambda iteration: {
            counter: starts[counter] + iteration * step for counter, step in steps.items()
        }

    def _loop(self, loop: While) -> None:
        changed, (steps, counters_at) = modified((loop,)), self.counting(loop)
        bound, is_search = self.trip_count(loop, counters_at)
        count = bound
        if self.guessing:
            outcome: dict[Tensor, Contents | Refusal] = dict.fromkeys(changed, _data_dependent(loop.location))
            steps = {} if is_search else steps
        elif is_search:
            count, outcome = self._search(loop, changed, bound, counters_at)
        elif count.bounds[1] <= (_MOST_GUARDED if count.free else 1) and (count.free or count.op == "const"):
            return self._unroll(loop, count)
        else:
            accesses = len(self.facts.session.accesses)
            iteration, _ = self._summarize(loop, changed, count, counters_at)
            outcome = iteration.after(index(iteration.counter.extent))
            needed = [found for written, found in outcome.items() if self._is_used_after(written, loop)]
            is_short = bool(self.facts.axes) and count.op == "const" and count.attr <= _MOST_UNROLLED
            if is_short and any(isinstance(found, Refusal) for found in needed):
                del self.facts.session.accesses[accesses:]
                return self._unroll(loop, count)
        for variable in (other for other in changed if other not in steps):
            if isinstance(found := outcome.get(variable), Refusal):
                self.fail(variable, found)
            elif found is None:
                self.fail(
                    variable,
                    Refusal(f"'{source_name(variable)}' is not known after this loop", loop.location),
                )
            else:
                for write in found:
                    self.write(variable, write.simplified(self.facts))

        def move(execution: Execution, trips: Term) -> None:
            for variable in steps:
                execution.set(
                    variable, simplify(counters_at(apply("maximum", trips, 0))[variable], execution.facts)
                )

        def end(execution: Execution) -> None:
            move(execution, bound)
            execution._test(loop, FALSE)

        def leave(execution: Execution) -> None:
            move(execution, count)
            execution._decide(loop, FALSE)

        self._either(count < bound, leave, end, (loop,))

    def _search(
        self, loop: While, changed: list[Tensor], bound: Term, counters_at: CountersAt
    ) -> tuple[Term, dict[Tensor, Contents | Refusal]]:
        """A loop that the data may end early runs until the first iteration whose condition fails.

        Up to there it does what a loop with no exit does, so that loop's invariants give the condition.
        """
        if bound.free:
            raise _data_dependent(loop.location)
        iteration, condition = self._summarize(loop, changed, bound, counters_at, is_search=True)
        if (goes_on := iteration.at_start(condition)) is None:
            raise _data_dependent(loop.location)
        # One point more stands for the loop's own end, so that there is always an exit.
        trips = apply("maximum", bound, 0)
        axis = Axis(self.facts.session.name("k"), as_size(trips + 1))
        exits = select(axis < bound, ~substitute(goes_on, {iteration.counter: axis}), TRUE)
        count = apply("maximum", apply("minimum", reduce("argmax", axis, cast(exits, DType.U8)), trips), 0)

        def bounded(term: Term) -> Term:
            if (found := masked(term, bound, ("sum", "prod", "max", "min"))) is None:
                raise _data_dependent(loop.location)
            return found

        return count, {
            variable: found if isinstance(found, Refusal) else tuple(write.map(bounded) for write in found)
            for variable, found in iteration.after(count).items()
        }

    def _decide(self, loop: While, outcome: Term) -> Term:
        """Run a loop's head where its condition is known to have an outcome. Returns the condition."""
        self.run(loop.head)
        condition = self.value(loop.condition)
        self.facts = self.facts.given(condition if outcome is TRUE else ~condition)
        for variable in modified(loop.head):
            kept = self.contents.get(variable, ())[: self.floors.get(variable, 0)]
            simplified = (write.simplified(self.facts) for write in self.own(variable))
            self.contents[variable] = (*kept, *(write for write in simplified if write.guard is not FALSE))
        return condition

    def _test(self, loop: While, expected: Term) -> None:
        """Run a loop's head, and prove what its condition comes to."""
        self.run(loop.head)
        if not self.guessing:
            condition = self.value(loop.condition)
            if (
                not self.facts.holds(condition if expected is TRUE else ~condition)
                and not self.facts.is_impossible()
            ):
                raise Refusal("the number of iterations of this loop cannot be proved", loop.location)

    def _unroll(self, loop: While, count: Term, done: int = 0) -> None:
        def again(execution: Execution) -> None:
            execution._test(loop, TRUE)
            execution.run(loop.body)
            execution._unroll(loop, count, done + 1)

        self._either(
            simplify(count > done, self.facts), again, lambda ended: ended._test(loop, FALSE), (loop,)
        )

    def _iteration(
        self, changed: list[Tensor], counters: dict[Tensor, Term], facts: Facts, guessing: bool
    ) -> tuple[Execution, dict[Tensor, Tensor]]:
        """The start of some iteration: what the loop changes is unknown, but for the counters."""
        stand_ins = {
            replace(other, name=facts.session.name(other.name)): other
            for other in changed
            if other not in counters
        }
        execution = self.branch(facts, guessing)
        execution.stand_ins |= set(stand_ins)
        for stand_in, variable in stand_ins.items():
            execution.contents[variable] = (memory.everywhere(len(variable.shape), stand_in.__getitem__),)
        execution.contents |= {variable: (Write((), (), value),) for variable, value in counters.items()}
        execution.floors |= dict.fromkeys(changed, 1)
        return execution, stand_ins

    def _counters(self, loop: While, changed: list[Tensor]) -> dict[Tensor, Term]:
        """Guess which variables move by a fixed step, and by how much."""
        # Where the text shows them all, the body need not run, nor the loops in it once for each level.
        plain = {variable: step for variable, step in sequential.counters(loop).items() if step.op == "const"}
        carried = (variable for variable in changed if variable in self.live.at_test(loop))
        if all(
            variable in plain for variable in carried if variable.dtype is DType.INDEX and not variable.shape
        ):
            return plain
        execution, stand_ins = self._iteration(changed, {}, self.facts, guessing=True)
        # The loops within may assume more than they need, since they do not know this one's range yet.
        with self.facts.session.tentatively():
            execution._decide(loop, TRUE)
            execution.run(loop.body)
        steps = {}
        for stand_in, variable in stand_ins.items():
            if variable.dtype is DType.INDEX and not variable.shape:
                step = trips.unwrapped(execution.value(variable[()])) - stand_in[()]
                unknown = set(tensors_of(step)) & {*stand_ins, *self.facts.session.failures}
                if not unknown and not any(map(is_undefined, walk(step))):
                    steps[variable] = step
        return steps

    def trip_count(self, loop: While, counters_at: CountersAt) -> tuple[Term, bool]:
        """Guess how often a loop runs, and say whether the data may end it sooner."""
        changed = modified((loop,))
        iteration = Axis(self.facts.session.name("iteration"), UNBOUNDED)
        execution, stand_ins = self._iteration(
            changed, counters_at(index(iteration)), self.facts, guessing=True
        )
        execution.run(loop.head)
        condition = execution.value(loop.condition)
        if condition is FALSE:
            return index(0), False
        is_unknown = set(tensors_of(condition)) & set(stand_ins) or (
            not self.guessing and self._is_unknown(condition)
        )
        if not is_unknown and (count := trips.trip_count(condition, iteration, self.facts)) is not None:
            return count, False
        limit = all_of(test for test in conjuncts(condition) if not tensors_of(test))
        if limit is not condition and (count := trips.trip_count(limit, iteration, self.facts)) is not None:
            return count, True
        if tensors_of(condition):
            raise _data_dependent(loop.location)
        raise Refusal("this loop's counter does not move toward its limit by a fixed step", loop.location)

    def _is_unknown(self, term: Term) -> bool:
        unknown = self.facts.session.failure_in(term) or self.stand_ins.intersection(tensors_of(term))
        return bool(unknown) or any(map(is_undefined, walk(term)))

    def _is_used_after(self, variable: Tensor, loop: While) -> bool:
        return variable in self.live.at_exit(loop)

    def _summarize(
        self,
        loop: While,
        changed: list[Tensor],
        count: Term,
        counters_at: CountersAt,
        is_search: bool = False,
    ) -> tuple[Iteration, Term]:
        """The solved iteration, and the condition that a search takes for granted in it."""
        # A loop whose length varies with the counters around it runs to a bound, with its body under a guard.
        bound = trips.upper_bound(count, self.facts) if count.free else count
        # With both ends from the data, as in a sparse matrix, nearly all of the bound would be idle.
        is_sparse = sum(node.op == "load" and bool(node.free) for node in walk(count)) > 1
        if bound is None or is_sparse or (count.free and tensors_of(bound)):
            raise _data_dependent(loop.location)
        counter = Axis(self.facts.session.name("i"), as_size(bound))
        # In `for (j = i; j < n; j++)` it is the last iteration that stays in place.
        ends = zip(counters_at(index(0)).values(), counters_at(count).values())
        idle = bound - count if any(first.free and not last.free for first, last in ends) else index(0)
        iteration = counter - idle
        active = in_range(iteration, count) if count.free else TRUE
        active = simplify(active, self.facts.within(counter))
        inside = self.facts.within(counter).given(active)
        execution, stand_ins = self._iteration(changed, counters_at(iteration), inside, guessing=False)
        condition = TRUE
        if is_search:
            condition = execution._decide(loop, TRUE)
        else:
            execution._test(loop, TRUE)
        execution.run(loop.body)
        moved = all_of(
            apply("eq", execution.value(counter[()]), value)
            for counter, value in counters_at(iteration + 1).items()
        )
        if not inside.holds(moved):
            raise Refusal("the counters of this loop cannot be proved to move by a fixed step", loop.location)
        steps = {
            variable: tuple(replace(write, guard=active & write.guard) for write in execution.own(variable))
            for variable in stand_ins.values()
        }
        wanted = {step for step in steps if self._is_used_after(step, loop)}
        solved = Iteration(counter, self.facts, dict(self.contents), stand_ins, steps)
        solved.solve(wanted | {stand_ins[tensor] for tensor in tensors_of(condition) if tensor in stand_ins})
        return solved, condition


def _data_dependent(location: str) -> Refusal:
    return Refusal("the number of iterations of this loop depends on the data", location)
