"""Other ways to write a loop, in which more of its iterations are parallel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product

from symfuse.algebra import Axis, DType, Tensor, Term, apply, index, indices, substitute, tensors_of
from symfuse.algebra import replace as replace_terms
from symfuse.lift.statements import (
    UNBOUNDED,
    Body,
    Declare,
    Expect,
    Fill,
    If,
    Statement,
    Store,
    Variable,
    While,
    flatten,
    map_bodies,
    modified,
    source_name,
)
from symfuse.lift.synthesis import sequential
from symfuse.lift.synthesis.execute import Execution
from symfuse.lift.synthesis.facts import Access, Facts, all_of, is_positional
from symfuse.lift.synthesis.layout import same_element


def _outermost(access: Access) -> Axis:
    """Loops are numbered as they are entered."""
    return min(access.facts.axes, key=lambda axis: int(axis.name.rpartition("#")[2].rstrip("'")))


def split(loop: While, execution: Execution, accesses: Sequence[Access]) -> tuple[While, While] | None:
    """Two loops, which part after the iteration that stores to an element that all the others read."""
    counters = {counter: step for counter, step in sequential.counters(loop).items() if step.op == "const"}
    inside = [access for access in accesses if len(access.facts.axes) == 1]
    if loop.head or not counters or sequential.has_loops(loop.body):
        return None
    for store, load in product(inside, inside):
        if not store.is_store or load.is_store or store.variable != load.variable:
            continue
        for stored, loaded in zip(store.subscripts, load.subscripts):
            slope = indices.stride(stored, axis := _outermost(store))
            if (
                slope in (1, -1)
                and is_positional(stored - loaded)
                and not any(t.free for t in load.subscripts)
            ):
                last = (loaded - substitute(stored, {axis: 0})) * slope
                counter, step = next(iter(counters.items()))
                done = (counter[()] - execution.value(counter[()])) * (1 if step.attr > 0 else -1)
                return replace(loop, condition=loop.condition & (done <= last * abs(step.attr))), replace(
                    loop
                )
    return None


def are_independent(accesses: Sequence[Access], facts: Facts) -> bool:
    """Whether no element that one iteration of the outermost loop stores is touched by another."""
    accesses = list(dict.fromkeys(accesses))
    stores = [access for access in accesses if access.is_store]
    for store, other in product(stores, accesses):
        if store.variable != other.variable:
            continue
        if not (store.facts.axes and other.facts.axes) or (loop := _outermost(store)) != _outermost(other):
            return False
        twins = {axis: Axis(facts.session.name("other"), axis.extent) for axis in other.facts.axes}
        conditions = [*store.facts.conditions, *(substitute(test, twins) for test in other.facts.conditions)]
        known = facts.within(*store.facts.axes, *twins.values()).given(*filter(is_positional, conditions))
        meets = all_of(
            same_element(ours, substitute(theirs, twins), known)
            for ours, theirs in zip(store.subscripts, other.subscripts)
            if is_positional(ours) and is_positional(theirs)
        )
        if not known.given(meets, apply("ne", index(loop), twins[loop])).is_impossible():
            return False
    return True


@dataclass
class Interchange:
    """Moves a loop inside the loops of its body. That is right only if its iterations `are_independent`.

        before:  for i: { s = 0;  for j: s = f(s, x[i][j]); }
        after:   for i: s[i] = 0;  for j: for i: s[i] = f(s[i], x[i][j]);

    The numbers that steer the inner loops are `uniform`: the same in every iteration, so computed once.
    Positions that follow from the counters are computed again in each piece. Other numbers become arrays.
    """

    loop: While
    execution: Execution
    uniform: set[Tensor] = field(default_factory=set)
    positions: list[Store] = field(default_factory=list)
    arrays: dict[Tensor, Variable] = field(default_factory=dict)

    def statements(self, count: Term) -> Body | None:
        loop, live, steps = self.loop, self.execution.live, sequential.counters(self.loop)
        body = loop.body
        while body and isinstance(last := body[-1], Store) and last.target in steps:
            body = body[:-1]
        private = {variable for variable in modified(body) if not variable.shape}
        # An array that is made inside the loop has its length set there.
        if loop.head or private & {*live.before(loop), *steps, *live.owners}:
            return None
        self._find_uniform(body, private, set(modified((loop,))))
        self._find_positions(body, private, set(modified(body)))
        if not any(map(self._is_hoisted, body)):
            return None
        for variable in sorted(private - self.uniform - {store.target for store in self.positions}, key=repr):
            if any(variable in live.before(piece[0]) for piece in self._pieces(body)):
                if variable.dtype is DType.INDEX:
                    return None
                name = self.execution.facts.session.name(source_name(variable))
                length = Tensor(f"the length of {name}", (), DType.INDEX)
                self.arrays[variable] = Variable(Tensor(name, (UNBOUNDED,), variable.dtype), (length,))
        starts = {counter: self.execution.value(counter[()]) for counter in steps}
        trips = apply("maximum", count, 0)

        def counters_at(number: Term) -> Body:
            return tuple(Store(c, (), starts[c] + number * step, loop.location) for c, step in steps.items())

        turn = Tensor(self.execution.facts.session.name("a counter"), (), DType.INDEX)

        def across(piece: Body) -> Body:
            inside = *counters_at(turn[()]), *self.positions, *self._expanded(piece, turn[()])
            again = Store(turn, (), turn[()] + 1, loop.location)
            return Store(turn, (), index(0), loop.location), While(
                (), turn[()] < count, (*inside, again), loop.location
            )

        def spread(statements: Body, is_outermost: bool) -> Iterator[Statement]:
            for is_once, run in self._runs(statements, is_outermost):
                for statement in run if is_once else across(run):
                    is_inner = is_once and isinstance(statement, While)
                    yield (
                        map_bodies(statement, lambda inner: tuple(spread(inner, False)))
                        if is_inner
                        else statement
                    )

        allocations = (
            s for array in self.arrays.values() for s in (Declare(array.data), Fill(array.lengths[0], trips))
        )
        return *allocations, *spread(body, True), *counters_at(trips)

    def _find_uniform(self, body: Body, private: set[Tensor], changed: set[Tensor]) -> None:
        self.uniform = {variable for variable in private if variable.dtype is DType.INDEX}
        while True:
            once = {id(s) for statement in body for s in (statement, *self._hoisted_body(statement))}
            varying = changed - self.uniform
            lost = {
                store.target
                for store in flatten(body)
                if isinstance(store, Store)
                and (id(store) not in once or any(t.shape or t in varying for t in tensors_of(store.value)))
            }
            if not lost & self.uniform:
                return
            self.uniform -= lost

    def _find_positions(self, body: Body, private: set[Tensor], changed: set[Tensor]) -> None:
        stores = Counter(store.target for store in flatten(body) if isinstance(store, Store))
        for store in body:
            if (
                isinstance(store, Store)
                and store.target in private - self.uniform
                and stores[store.target] == 1
            ):
                unknown = changed - {earlier.target for earlier in self.positions}
                if store.target.dtype is DType.INDEX and unknown.isdisjoint(tensors_of(store.value)):
                    self.positions.append(store)

    def _is_hoisted(self, statement: Statement) -> bool:
        if not isinstance(statement, While) or statement.head:
            return False
        varying = set(modified((self.loop,))) - self.uniform
        return varying.isdisjoint(tensors_of(statement.condition))

    def _hoisted_body(self, statement: Statement) -> Body:
        return statement.body if isinstance(statement, While) and self._is_hoisted(statement) else ()

    def _runs(self, body: Body, is_outermost: bool) -> list[tuple[bool, Body]]:
        """Runs of statements that are done once, and of those that are done for each iteration."""
        replayed = {store.target for store in self.positions}

        def is_once(statement: Statement) -> bool:
            is_uniform = isinstance(statement, Store | Declare) and statement.target in self.uniform
            return is_uniform or (is_outermost and self._is_hoisted(statement))

        rest = (s for s in body if not (isinstance(s, Store | Declare) and s.target in replayed))
        return [(once, tuple(run)) for once, run in groupby(rest, is_once)]

    def _pieces(self, body: Body) -> list[Body]:
        runs = self._runs(body, True)
        runs += [run for statement in body for run in self._runs(self._hoisted_body(statement), False)]
        return [run for is_once, run in runs if not is_once]

    def _expanded(self, body: Body, turn: Term) -> Body:
        elements = {variable[()]: array.data[turn] for variable, array in self.arrays.items()}

        def statement(old: Statement) -> Statement:
            if isinstance(old, Store):
                subscripts = tuple(replace_terms(subscript, elements) for subscript in old.subscripts)
                old = replace(old, subscripts=subscripts, value=replace_terms(old.value, elements))
                if old.target in self.arrays:
                    return replace(old, target=self.arrays[old.target].data, subscripts=(turn,))
            elif isinstance(old, If | While | Expect):
                old = replace(old, condition=replace_terms(old.condition, elements))
            return map_bodies(old, lambda inner: self._expanded(inner, turn))

        return tuple(map(statement, body))
