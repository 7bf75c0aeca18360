"""Lift a function whole if it has a closed form, and otherwise in stages.

A loop with no closed form stays a loop. Its body is lifted for an arbitrary iteration, from storage that may
hold anything, so by induction the stages compute what the source does for any number of iterations.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from symfuse.algebra import Axis, DType, Tensor, Term, apply, const, index, scalar, size, walk
from symfuse.algebra import replace as replace_terms
from symfuse.lift import limits
from symfuse.lift.frontend.positions import retype
from symfuse.lift.statements import (
    UNBOUNDED,
    Body,
    Function,
    If,
    Parameter,
    Refusal,
    Statement,
    Store,
    Variable,
    While,
    flatten,
    modified,
    source_name,
    terms_of,
)
from symfuse.lift.synthesis import memory, reorder, sequential, trips
from symfuse.lift.synthesis.execute import Execution
from symfuse.lift.synthesis.facts import TRUE, Access, Facts, Session, conjuncts, is_positional
from symfuse.lift.synthesis.liveness import Live, Liveness
from symfuse.lift.synthesis.memory import Write
from symfuse.lift.synthesis.outputs import current_shape, new_output, update_of
from symfuse.lift.synthesis.simplify import is_undefined, simplify
from symfuse.lift.synthesis.storage import Cut, are_equal, is_lasting, resized_arrays
from symfuse.lift.synthesis.summary import (
    Branch,
    Loop,
    Merge,
    Output,
    Sizes,
    Step,
    Summary,
    all_steps,
    argument,
    overwritten,
    shape_of,
    terms_in,
)

_NO_OTHER_ORDER = Refusal("no other order of these iterations is better")


def summarize(function: Function, sizes: Sizes) -> Summary:
    function = retype(function)
    try:
        loops = [statement for statement in flatten(function.body) if isinstance(statement, While)]
        if deep := next((loop for loop in loops if sequential.depth(loop) > limits.LOOP_DEPTH), None):
            raise Refusal(f"loops are nested more than {limits.LOOP_DEPTH} deep", deep.location)
        if any(map(sequential.plainly_sequential, loops)):
            return _Stager(function, sizes, function.arrays).in_stages(None)
        if len(loops) > limits.LOOPS_AT_ONCE:
            with suppress(Refusal):
                return _Stager(function, sizes, function.arrays).in_stages(None)
        try:
            whole = _Stager(function, sizes, ()).whole()
        except Refusal as refusal:
            return _Stager(function, sizes, function.arrays).in_stages(refusal)
        if _searches_for_writes(whole):
            with suppress(Refusal):
                if not (staged := in_stages(whole)).sequential and not _searches_for_writes(staged):
                    return staged
        return whole
    except Refusal as refusal:
        raise refusal.placed(function.location) from None


def _searches_for_writes(summary: Summary) -> bool:
    """Whether a reduction divides positions by a size, to find the iteration that set an element.

    Such a reduction is computed anew for each element that reads it.
    """
    reductions = (node for stage in summary.stages for node in walk(*terms_in(stage)) if node.is_reduction)
    return any(
        part.op == "floordiv" and part.free and is_positional(part) and part.args[1].op != "const"
        for part in walk(*reductions)
    )


def in_stages(whole: Summary) -> Summary:
    """A function that has a closed form, with a stage for each of its loops."""
    return _Stager(whole.function, whole.sizes, whole.function.arrays).in_stages(None)


@dataclass
class _State:
    """One point of the program. The first `checked` preconditions belong to earlier stages."""

    execution: Execution
    stored: dict[Tensor, Parameter]
    shapes: dict[Variable, tuple[Term, ...]]
    steps: list[Step]
    checked: int = 0
    lifted: int = 0

    def copy(self) -> _State:
        execution = self.execution
        execution = replace(execution, contents=dict(execution.contents), floors=dict(execution.floors))
        return _State(
            execution, dict(self.stored), dict(self.shapes), list(self.steps), self.checked, self.lifted
        )


class _Stager:
    def __init__(self, function: Function, sizes: Sizes, arrays: Sequence[Variable]) -> None:
        self.function, self.sizes, self.session = function, sizes, Session(function.is_python)
        self.shared = [parameter for parameter in function.parameters if parameter.shared]
        self.live, self.resized = Liveness(arrays), resized_arrays(function)
        outputs = [*function.results, *(parameter.variable for parameter in self.shared)]
        self.live.analyze(function.body, frozenset(t for each in outputs for t in (each.data, *each.lengths)))
        execution = Execution(Facts(self.session), self.live)
        for parameter in function.parameters:
            _receive(execution, parameter, sizes)
        stored = {parameter.variable.data: parameter for parameter in self.shared if parameter.shape}
        shapes = {parameter.variable: shape_of(parameter, sizes) for parameter in function.parameters}
        self.state = _State(execution.branch(execution.facts), stored, shapes, [])

    @property
    def execution(self) -> Execution:
        return self.state.execution

    def whole(self) -> Summary:
        self.session.budget = limits.QUERIES_AT_ONCE
        for statement in self.function.body:
            self._execute(statement)
        results = tuple(new_output(self.execution, result) for result in self.function.results)
        updates = (update_of(self.execution, parameter, self.sizes) for parameter in self.shared)
        summary = Summary(
            self.function, results, tuple(filter(None, updates)), self.execution.facts, self.sizes
        )
        self._require_arguments()
        return summary

    def in_stages(self, refusal: Refusal | None) -> Summary:
        """`refusal` says why there is no closed form."""
        self._run(self.function.body)
        results = tuple(new_output(self.execution, result) for result in self.function.results)
        summary = self._stage(tuple(filter(None, map(self._update, self.shared))))
        summary = replace(summary, results=results, steps=tuple(self.state.steps))
        self._require_arguments()
        if summary.sequential and not self.state.lifted:
            innermost = summary.sequential[-1]
            raise refusal or Refusal(innermost.reason, innermost.location)
        return summary

    def _require_arguments(self) -> None:
        if self.execution.facts.is_impossible():
            raise Refusal("no arguments meet all that this function needs of them")

    def _update(self, parameter: Parameter) -> Output | None:
        variable = parameter.variable
        if not {variable.data, *variable.lengths} & set(modified(self.function.body)):
            return None
        if self.state.stored.get(variable.data) != parameter:
            return replace(new_output(self.execution, variable), parameter=parameter)
        update = update_of(self.execution, parameter, self.sizes)
        if update is None and parameter in overwritten(tuple(self.state.steps)):
            return Output(shape_of(parameter, self.sizes), parameter.dtype, (), parameter, in_place=True)
        return update

    def _execute(self, statement: Statement) -> None:
        """Run a statement symbolically. What is read after it must have a closed form."""
        self.execution.run((statement,))
        for variable in modified((statement,)):
            terms = (term for write in self.execution.own(variable) for term in write.terms)
            if variable in self.live.after(statement) and (failure := self.session.failure_in(*terms)):
                raise failure

    def _attempt(self, action: Callable[[], object], queries: int = limits.SOLVER_QUERIES) -> Refusal | None:
        """Do something, or else leave no trace and say why not."""
        session, state = self.session, self.state.copy()
        saved = list(session.preconditions), dict(session.narrowed)
        budget, session.budget = session.budget, min(session.budget, session.queries + queries)
        try:
            action()
        except Refusal as refusal:
            self.state, session.simplified = state, {}
            session.preconditions, session.narrowed = saved
            if session.queries > budget:
                raise
            return refusal
        finally:
            session.budget = budget
        return None

    def _run(self, body: Body) -> None:
        for statement in body:
            if isinstance(statement, While | Store) and self._ends_stage(statement):
                self._attempt(lambda: self._cut(self.live.before(statement)))  # noqa: B023
            if isinstance(statement, While):
                self._loop(statement)
            elif isinstance(statement, If):
                self._conditional(statement)
            elif self._attempt(lambda: self._execute(statement)):  # noqa: B023
                # What the statement needs of the data can be checked once that is computed.
                self._cut(self.live.before(statement))
                self._execute(statement)

    def _ends_stage(self, statement: While | Store) -> bool:
        """Whether to store what has been computed, so that a statement need not repeat or look through it."""
        if isinstance(statement, Store) and not statement.subscripts:
            return False
        loads = [
            node for inner in flatten((statement,)) for node in walk(*terms_of(inner)) if node.op == "load"
        ]
        for variable in self.live.before(statement):
            writes = [write for write in self.execution.own(variable) if not is_undefined(write.value)]
            is_passing = variable not in self.live.after(statement) and len(writes) == 1
            if variable.dtype is DType.INDEX:
                is_due = not all(is_lasting(write.value) for write in writes)
            elif (
                is_passing and variable.shape and len({load for load in loads if load.attr == variable}) == 1
            ):
                is_due = False
            elif isinstance(statement, Store):
                is_due = bool(variable.shape) and any(
                    write.axes or write.subscripts is None for write in writes
                )
            else:
                nodes = (node for write in writes for node in walk(*write.terms))
                is_due = any(write.axes or write.subscripts is None for write in writes)
                is_due = is_due or any(node.is_reduction for node in nodes)
                # Or else each point of the loop would test for a boundary element that was just set.
                is_read = variable in self.state.stored and any(load.attr == variable for load in loads)
                is_due = is_due or bool(variable.shape and writes and is_read)
            if is_due:
                return True
        return False

    def _stage(self, outputs: tuple[Output, ...]) -> Summary:
        """A stage that checks what was assumed since the last one."""
        session, own = self.session, self.session.forked()
        own.axioms = [*session.axioms, *session.preconditions[: self.state.checked]]
        del own.preconditions[: self.state.checked]
        self.state.checked, session.narrowed, session.simplified = len(session.preconditions), {}, {}
        return Summary(
            self.function, (), outputs, replace(self.execution.facts, session=own), self.sizes, (), True
        )

    def _cut(self, live: Live, settled: Collection[Tensor] = (), test: Term = TRUE) -> Term:
        """End the stage. Returns the value of a `test`, which the stage may have to compute."""
        cut = Cut(self.execution, self.state.stored, self.state.shapes, self.resized)
        test = cut.number(self.execution.value(test), Tensor("condition", (), DType.BOOL))
        if is_undefined(test):
            raise Refusal("this condition depends on a variable that is read before it is set")
        cut.collect(live, settled)
        cut.commit()
        stage = self._stage(tuple(cut.outputs))
        if stage.updates or stage.preconditions or stage.facts.session.narrowed:
            self.state.steps.append(stage)
        return test

    @contextmanager
    def _nested(self, facts: Facts) -> Iterator[_State]:
        """A list of steps of its own, which starts and ends with a cut."""
        outer, inner = self.state, self.state.copy()
        inner.steps, inner.execution.facts = [], facts
        self.state = inner
        try:
            yield inner
            vars(inner).update(vars(self.state))
            outer.lifted = inner.lifted
        finally:
            self.state = outer
            del self.session.preconditions[outer.checked :]

    def _assign(self, values: Mapping[Tensor, Term]) -> None:
        for variable, value in values.items():
            self.execution.contents[variable], self.execution.floors[variable] = (Write((), (), value),), 1

    def _values(self, variables: Collection[Tensor]) -> list[Term]:
        """After a cut. A variable that holds no value may hold any."""
        values = (self.execution.value(variable[()]) for variable in variables)
        return [const(0, value.dtype) if is_undefined(value) else value for value in values]

    def _symbols(self, variables: Collection[Tensor]) -> dict[Tensor, Term]:
        names = self.session.intermediate
        return {variable: scalar(names(variable), variable.dtype) for variable in variables}

    def _changed_array(self, ours: _State, theirs: _State, tensors: Collection[Tensor]) -> str | None:
        """One of some arrays that has another shape or other storage in one state than in another."""
        for array in dict.fromkeys(self.live.owners[t] for t in tensors if t in self.live.owners):
            old, new = (current_shape(state.execution, array) for state in (ours, theirs))
            is_moved = array.data in tensors and ours.stored.get(array.data) != theirs.stored.get(array.data)
            if is_moved or not are_equal(old, new, theirs.execution.facts):
                return source_name(array.data)
        return None

    def _conditional(self, statement: If) -> None:
        condition = self.execution.value(statement.condition)
        if condition.op == "const":
            self._run(statement.then if condition.attr else statement.otherwise)
        elif not sequential.has_loops((statement,)):
            if self._attempt(lambda: self._execute(statement)):
                self._branch(statement)
        elif refusal := self._attempt(lambda: self._branch(statement)):
            if self._attempt(lambda: self._execute(statement), limits.QUERIES_AT_ONCE):
                raise refusal
            self.state.lifted += 1

    def _branch(self, statement: If) -> None:
        after, changed = self.live.after(statement), modified((statement,))
        condition = self._cut(self.live.before(statement), changed, statement.condition)
        changed = [variable for variable in changed if variable in after]
        numbers = [variable for variable in changed if variable not in self.live.owners]
        sides, values = [], []
        for test, body in ((condition, statement.then), (~condition, statement.otherwise)):
            with self._nested(self.execution.facts.given(test)) as side:
                self._run(body)
                self._cut(after)
                values.append(self._values(numbers))
            sides.append(side)
        if name := self._changed_array(self.state, sides[0], changed) or self._changed_array(
            self.state, sides[1], changed
        ):
            raise Refusal(f"the length of '{name}' depends on the path taken")
        symbols = self._symbols(numbers)
        merged = tuple(map(Merge, symbols.values(), *values))
        self._assign({v: m.first if m.first is m.second else m.symbol for v, m in zip(numbers, merged)})
        merged = tuple(merge for merge in merged if merge.first is not merge.second)
        self.state.steps.append(Branch(condition, tuple(sides[0].steps), tuple(sides[1].steps), merged))

    def _loop(self, loop: While) -> None:
        start, refusal = len(self.session.accesses), sequential.plainly_sequential(loop)
        if refusal is None:
            if (refusal := self._attempt(lambda: self._lift(loop), limits.QUERIES_AT_ONCE)) is None:
                return
            accesses = self.session.accesses[start:]
            for reordered in (lambda: self._split(loop, accesses), lambda: self._interchange(loop)):
                if self._attempt(reordered, limits.QUERIES_AT_ONCE) is None:
                    return
        refusal = refusal.placed(loop.location)
        if not sequential.exchanged(loop) or self._attempt(lambda: self._keep(loop, refusal, exchanges=True)):
            self._keep(loop, refusal)

    def _lift(self, loop: While) -> None:
        self._execute(loop)
        computed = set(modified((loop,))) & self.live.after(loop) - set(sequential.counters(loop))
        owners = self.live.owners
        is_work = any(tensor not in owners or owners[tensor].data == tensor for tensor in computed)
        self.state.lifted += is_work

    def _split(self, loop: While, accesses: Sequence[Access]) -> None:
        self._cut(self.live.before(loop))
        if (parts := reorder.split(loop, self.execution, accesses)) is None:
            raise _NO_OTHER_ORDER
        self.live.analyze(parts, self.live.after(loop))
        for part in parts:
            self._cut(self.live.before(part))
            self._lift(part)

    def _interchange(self, loop: While) -> None:
        if not sequential.has_loops(loop.body):
            raise _NO_OTHER_ORDER
        self._cut(self.live.before(loop))
        count, is_search = self.execution.trip_count(loop, self.execution.counting(loop)[1])
        interchange, start = reorder.Interchange(loop, self.execution), len(self.session.accesses)
        if is_search or not is_positional(count) or (body := interchange.statements(count)) is None:
            raise _NO_OTHER_ORDER
        # This run proves the count, and notes every access.
        self.execution.branch(self.execution.facts).run((loop,))
        if not reorder.are_independent(self.session.accesses[start:], self.execution.facts):
            raise _NO_OTHER_ORDER
        self.live.include(interchange.arrays.values())
        self.live.analyze(body, self.live.after(loop))
        done = len(self.state.steps)
        has_twin = any(
            isinstance(inner, While) and inner.location == loop.location for inner in flatten(loop.body)
        )
        self._run(body)
        if any(
            isinstance(step, Loop) and step.location == loop.location and not has_twin
            for step in all_steps(tuple(self.state.steps[done:]))
        ):
            raise _NO_OTHER_ORDER

    def _keep(self, loop: While, refusal: Refusal, exchanges: bool = False) -> None:
        """With `exchanges`, prove and use that some pointers only take each other's places."""
        live, changed = self.live.before(loop), modified((loop,))
        self._cut(live, changed)
        changed = [variable for variable in changed if variable in live]
        numbers = [variable for variable in changed if variable not in self.live.owners]
        starts = dict(zip(numbers, self._values(numbers)))
        steps = {
            v: self.execution.value(step) for v, step in sequential.counters(loop).items() if v in starts
        }
        steps = {variable: step for variable, step in steps.items() if is_positional(step)}
        carried = self._symbols([variable for variable in numbers if variable not in steps])
        iteration = size(self.session.intermediate(Tensor("step", (), DType.INDEX)))

        def counters_at(number: Term) -> dict[Tensor, Term]:
            return {variable: starts[variable] + number * step for variable, step in steps.items()}

        self._assign(carried | counters_at(iteration))
        count = None if loop.head else self._trip_count(loop.condition, iteration, set(carried.values()))
        self._cut(live)
        outside, condition = self.execution.facts, TRUE
        swapped = [
            v for v in sequential.exchanged(loop) if exchanges and v in carried and starts[v].op == "const"
        ]

        def invariant(values: Mapping[Tensor, Term]) -> Term:
            return sequential.permuted([values[v] for v in swapped], [starts[v] for v in swapped])

        self.session.ranges.update(conjuncts(invariant(carried)))
        with self._nested(outside.given(invariant(carried))) as head:
            if count is None:
                self._run(loop.head)
                condition = self._cut(self.live.at_test(loop), test=loop.condition)
            inside = condition if count is None else iteration < count
            self.session.ranges.update(conjuncts(inside))
            with self._nested(self.execution.facts.given(inside)) as body:
                self._run(loop.body)
                self._cut(live)
                ends = self._values(carried)
                if not self.execution.facts.holds(invariant(dict(zip(carried, ends)))):
                    raise refusal
                if not are_equal(
                    self._values(steps), [*counters_at(iteration + 1).values()], body.execution.facts
                ):
                    raise refusal
        if self._changed_array(self.state, body, changed):
            raise refusal
        merges = tuple(map(Merge, carried.values(), (starts[variable] for variable in carried), ends))
        kept = iteration, count, tuple(head.steps), condition, tuple(body.steps), merges
        self.state.steps.append(Loop(*kept, loop.location, refusal.message))
        self.state = replace(head, steps=self.state.steps, checked=self.state.checked)
        self.execution.facts = outside
        if count is not None:
            self._assign(
                {v: simplify(end, outside) for v, end in counters_at(apply("maximum", count, 0)).items()}
            )

    def _trip_count(self, test: Term, iteration: Term, carried: set[Term]) -> Term | None:
        """The proved number of iterations, if that is known before the first."""
        session, facts, axis = self.session, self.execution.facts, Axis("iteration#0", UNBOUNDED)
        narrowed, condition, count = dict(session.narrowed), self.execution.value(test), None
        if is_positional(condition) and carried.isdisjoint(walk(condition)):
            count = trips.trip_count(replace_terms(condition, {iteration: index(axis)}), axis, facts)
        if count is not None:
            end = apply("maximum", count, 0)
            inside, beyond = facts.given(iteration < count), facts.given(apply("eq", iteration, end))
            if inside.holds(simplify(condition, inside)) and beyond.holds(simplify(~condition, beyond)):
                session.counts[iteration] = count
                narrowed = {
                    (replace_terms(value, {iteration: number}), dtype): None
                    for value, dtype in session.narrowed
                    for number in (index(0), end)
                }
        session.narrowed, session.simplified = narrowed, {}
        return session.counts.get(iteration)


def _receive(execution: Execution, parameter: Parameter, sizes: Sizes) -> None:
    variable = parameter.variable
    if variable.rank:
        execution.write(variable.data, memory.everywhere(variable.rank, parameter.tensor.__getitem__))
        for lengths, length in zip(variable.lengths, shape_of(parameter, sizes)):
            execution.set(lengths, length)
        return
    fixed = sizes.get(parameter.name)
    value = const(fixed, variable.data.dtype) if isinstance(fixed, int) else argument(parameter)
    execution.set(variable.data, value)
    if value.dtype is DType.INDEX and parameter.dtype.bits < 32:
        execution.facts.session.axioms += [
            value >= parameter.dtype.limits[0],
            value <= parameter.dtype.limits[1],
        ]
