"""From what one iteration does, find and prove what any number of iterations do.

The invariant of a variable is its contents on entry, followed by one write for each that the body makes:
a write that moves with the counter is *swept* over the iterations so far, and one that stays in place is
*held* at a closed form from the grammar. An element that no earlier iteration wrote has its value on entry.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, islice

from symfuse.algebra import Axis, Tensor, Term, const, index, scalar, select, tensors_of, walk
from symfuse.algebra import replace as replace_terms
from symfuse.lift.statements import Refusal, source_name
from symfuse.lift.synthesis import memory, verify
from symfuse.lift.synthesis.facts import TRUE, Facts, all_of, conjuncts
from symfuse.lift.synthesis.grammar import Recurrence, candidates, summed
from symfuse.lift.synthesis.memory import Contents, Write
from symfuse.lift.synthesis.prefixes import masked
from symfuse.lift.synthesis.simplify import added_by, simplify
from symfuse.lift.synthesis.winners import Carried, winner

Invariant = Callable[[Term], Contents]
"""The writes that a number of iterations have made."""

_FEWEST_CANDIDATES, _MOST_CANDIDATES = 30, 600
# A candidate's test takes time in proportion to the update's terms, of which a reduction counts for many.
_EFFORT, _FOLD_SIZE = 10_000, 60


@dataclass
class Iteration:
    """One run of a loop's body. `steps` are its writes, which read old values from stand-ins."""

    counter: Axis
    facts: Facts
    entry: Mapping[Tensor, Contents]
    stand_ins: Mapping[Tensor, Tensor]
    steps: dict[Tensor, Contents]
    solved: dict[Tensor, Invariant | Refusal] = field(default_factory=dict)

    @property
    def inside(self) -> Facts:
        return self.facts.within(self.counter)

    def solve(self, wanted: Collection[Tensor]) -> None:
        """Find the invariant of each wanted variable, or why that is not known."""
        needed = set(wanted)
        while (
            more := self._carried(*(write for variable in needed for write in self.steps[variable])) - needed
        ):
            needed |= more
        pending = [variable for variable in self.steps if variable in needed]
        numbers = list(filter(self._is_number, pending))
        for variable in numbers:
            self._resolve(variable)
        numbers = list(filter(self._is_number, numbers))
        self.solved |= {variable: found for variable in numbers if (found := self._winner(variable))}
        pending = [variable for variable in pending if variable not in self.solved]
        while pending:
            before = dict(self.steps)
            for variable in pending:
                self._resolve(variable)
                if self._carried(*self.steps[variable]) <= {variable}:
                    self.solved[variable] = self._attempt(variable)
            waiting = [variable for variable in pending if variable not in self.solved]
            if waiting == pending and before == self.steps:
                self.solved |= {
                    variable: self._recurrence(variable, self.steps[variable][-1]) for variable in waiting
                }
                break
            pending = waiting

    def _resolve(self, variable: Tensor) -> None:
        """Put into a variable's writes what is known of the stand-ins."""
        if self._carried(*self.steps[variable]):
            self.steps[variable] = tuple(
                write.simplified(self.inside, self._read) for write in self.steps[variable]
            )

    def after(self, count: Term) -> dict[Tensor, Contents | Refusal]:
        """What a number of iterations write. It is no more than the counter's extent."""
        return {
            variable: found if isinstance(found, Refusal) else found(count)
            for variable, found in self.solved.items()
        }

    def at_start(self, term: Term) -> Term | None:
        """A term over stand-ins as one over the counter, if their invariants are known."""
        term = simplify(term, self.inside, self._read)
        return None if self._stand_ins_of(term) or self.facts.session.failure_in(term) else term

    def _is_number(self, variable: Tensor) -> bool:
        """Whether the loop writes one number of a variable, the same in every iteration."""
        if len(steps := self.steps[variable]) != 1 or (step := steps[0]).subscripts is None:
            return False
        return not (step.axes or step.accumulates or self._moves(step) or self._stand_ins_of(*step.cells))

    def _winner(self, variable: Tensor) -> Invariant | None:
        numbers = {}
        for number in filter(self._is_number, self.steps):
            (step,), entry = self.steps[number], self.entry.get(number, ())
            initial = memory.read(entry, step.cells, number.dtype, self.facts)
            old = self._old(number, step)
            numbers[old] = Carried(initial, select(step.guard, step.value, old))
        (step,) = self.steps[variable]
        update = numbers[old := self._old(variable, step)].update
        others = replace_terms(update, {load: const(0, load.dtype) for load in numbers})
        if self._stand_ins_of(others) or self.facts.session.failure_in(update):
            return None
        value = winner(old, numbers, self.counter, self.inside)
        return value and (lambda count: (replace(step, value=value(count), guard=TRUE),))

    def _carried(self, *writes: Write) -> set[Tensor]:
        return self._stand_ins_of(*(term for write in writes for term in write.terms))

    def _stand_ins_of(self, *terms: Term) -> set[Tensor]:
        return {self.stand_ins[tensor] for tensor in tensors_of(*terms) if tensor in self.stand_ins}

    def _swept(self, step: Write) -> Write:
        axis = Axis(self.facts.session.name("i"), self.counter.extent)
        return replace(step.at({self.counter: axis}), axes=(axis, *step.axes))

    def _is_untouched(self, variable: Tensor, element: tuple[Term, ...], facts: Facts) -> bool:
        """Whether no earlier iteration wrote an element."""
        for step in self.steps[variable]:
            if not element or any(tensor in self.stand_ins for tensor in tensors_of(*step.cells)):
                return False
            swept = self._swept(replace(step, value=TRUE))
            if self._moves(step) and not step.accumulates and not self._is_accumulation(variable, step):
                memory.is_invertible(swept, self.facts, assuming=True)
            if not memory.misses(swept, element, facts, where=swept.axes[0] < self.counter):
                return False
        return True

    def _moves(self, step: Write) -> bool:
        return any(self.counter in subscript.free for subscript in step.subscripts or ())

    def _old(self, variable: Tensor, step: Write) -> Term:
        stand_in = next(copy for copy, original in self.stand_ins.items() if original == variable)
        return stand_in[step.cells[: len(variable.shape)]]

    def _is_accumulation(self, variable: Tensor, step: Write) -> bool:
        return step.value.op == "add" and self._old(variable, step) in step.value.args

    def _read(self, load: Term, facts: Facts) -> Term:
        """The value that a load of a stand-in has at the start of the iteration, where that is known yet."""
        if (variable := self.stand_ins.get(load.attr)) is None:
            return load
        entry = self.entry.get(variable, ())
        if self._is_untouched(variable, load.args, facts):
            return memory.read(entry, load.args, load.dtype, facts)
        if (invariant := self.solved.get(variable)) is None:
            return load
        if isinstance(invariant, Refusal):
            return facts.session.failure(invariant, load.dtype, load.args)
        value = memory.read(entry + invariant(index(self.counter)), load.args, load.dtype, facts)
        if (prefix := masked(value, index(self.counter.extent))) is None:
            reason = f"the running value of '{source_name(variable)}' is used in its loop: a recurrence"
            return facts.session.failure(
                Refusal(reason, self.steps[variable][-1].location), load.dtype, load.args
            )
        return prefix

    def _recurrence(self, variable: Tensor, step: Write) -> Refusal:
        reason = (
            "depends on an earlier iteration, by a recurrence that is no sum, product, maximum or minimum"
        )
        return Refusal(f"'{source_name(variable)}' {reason}", step.location)

    def _attempt(self, variable: Tensor) -> Invariant | Refusal:
        steps = self.steps[variable]
        if failure := self.facts.session.failure_in(*(term for step in steps for term in step.terms)):
            return failure
        try:
            return self._invariant(variable, steps)
        except Refusal as refusal:
            return refusal

    def _invariant(self, variable: Tensor, steps: Contents) -> Invariant:
        if (
            not self._carried(*steps)
            and not any(self.counter in t.free for s in steps for t in (*s.cells, s.guard))
            and variable.shape
            and not any(step.accumulates for step in steps)
        ):
            # Each iteration overwrites all that the one before it wrote.
            return partial(self._overwritten, steps)
        if any(step.subscripts is None for step in steps):
            raise Refusal(
                f"'{source_name(variable)}' is replaced as a whole inside a loop", steps[-1].location
            )
        steps = tuple(self._as_accumulation(variable, step, steps[:n]) for n, step in enumerate(steps))
        if len(steps) == 1:
            steps = (self._as_prefix_sum(variable, steps[0]),)
        # An element may be set by its own iteration, and then added to by later ones.
        orders = dict.fromkeys((steps, tuple(sorted(steps, key=lambda step: step.accumulates))))
        if (ordered := next((order for order in orders if self._can_follow(order, steps)), None)) is None:
            raise self._collision(variable, steps[-1])
        steps, swept = ordered, list(map(self._swept, ordered))
        parts = [
            self._sweep(variable, step, whole) if self._moves(step) else self._hold(variable, step)
            for step, whole in zip(steps, swept)
        ]
        return lambda count: tuple(part(count) for part in parts)

    def _overwritten(self, steps: Contents, count: Term) -> Contents:
        return tuple(
            replace(step.at({self.counter: count - 1}), guard=(count > 0) & step.guard) for step in steps
        )

    def _can_follow(self, order: Contents, source: Contents) -> bool:
        return all(
            (earlier.accumulates and later.accumulates)
            or self._commute(earlier, later, is_swapped=source.index(later) < source.index(earlier))
            for earlier, later in combinations(order, 2)
        )

    def _commute(self, earlier: Write, later: Write, is_swapped: bool) -> bool:
        """Whether all iterations of one store can come first. If it `is_swapped`, the body has it second."""
        all_earlier, all_later = self._swept(earlier), self._swept(later)
        if not self._moves(earlier) or not (self._moves(later) or later.accumulates):
            return memory.are_disjoint(all_earlier, all_later, self.facts)
        here = self.inside.within(*earlier.axes).given(earlier.guard)
        return memory.misses(
            all_later, earlier.cells, here, where=all_later.axes[0] < self.counter + int(is_swapped)
        )

    def _as_prefix_sum(self, variable: Tensor, step: Write) -> Write:
        """`y[i] = y[i - 1] + x[i]` with no read of `y` but the element before the first."""
        before = step.at({self.counter: self.counter - 1})
        old, dtype = self._old(variable, before), step.value.dtype
        is_chain = self._moves(step) and not step.accumulates and self.counter not in step.guard.free
        rest = *step.cells, step.guard, replace_terms(step.value, {old: const(0, dtype)})
        if not is_chain or old not in walk(step.value) or self._stand_ins_of(*rest):
            return step
        facts = self.facts.within(*step.axes).given(step.guard)
        first = memory.read(self.entry.get(variable, ()), step.at({self.counter: -1}).cells, dtype, facts)
        # The element moves, so the proof names it. That no other iteration writes it is proved later.
        running = scalar("#previous", dtype)
        update = replace_terms(step.value, {old: running})
        recurrence = Recurrence(self.counter, running, update, first, facts.within(self.counter))
        candidate = summed(recurrence)
        if not verify.holds_throughout(candidate, recurrence):
            return step
        value = masked(candidate.value(self.counter + 1), index(self.counter.extent))
        return step if value is None else replace(step, value=value)

    def _collision(self, variable: Tensor, step: Write) -> Refusal:
        reason = f"different iterations may store to the same element of '{source_name(variable)}'"
        return Refusal(reason, step.location)

    def _as_accumulation(self, variable: Tensor, step: Write, earlier: Contents) -> Write:
        """`x[p] += y` as a write that accumulates, where several iterations may have the same p."""
        old = self._old(variable, step)
        if (
            step.accumulates
            or not any(map(self._moves, self.steps[variable]))
            or old not in set(walk(step.value))
            or not old.dtype.bits > 1
        ):
            return step
        # The amount is added to what the element holds then, which must still be its old value.
        if not all(memory.are_disjoint(write, step, self.inside) for write in earlier):
            return step
        facts = self.inside.within(*step.axes).given(step.guard)
        added = added_by(step.value, old, facts)
        if not verify.discharge(verify.Obligation(old + added, step.value, tuple(facts.all()))):
            return step
        return replace(step, value=added, accumulates=True)

    def _sweep(self, variable: Tensor, step: Write, whole: Write) -> Callable[[Term], Write]:
        if self._carried(step):
            raise self._recurrence(variable, step)
        if not step.accumulates and not memory.is_invertible(whole, self.facts, assuming=True):
            raise self._collision(variable, step)
        if not verify.sweeps(whole, step, self.counter, self.inside):
            raise Refusal(f"the stores to '{source_name(variable)}' cannot be proved", step.location)
        trips = index(self.counter.extent)
        return lambda count: (
            whole if count is trips else replace(whole, guard=(whole.axes[0] < count) & whole.guard)
        )

    def _hold(self, variable: Tensor, step: Write) -> Callable[[Term], Write]:
        """For a write that accumulates, the value that is held is the amount added so far."""
        dtype, parts = step.value.dtype, conjuncts(step.guard)
        old = scalar("#amount", dtype) if step.accumulates else self._old(variable, step)
        varying = [part for part in parts if self.counter in part.free or self._stand_ins_of(part)]
        guard = all_of(part for part in parts if part not in varying)
        facts = self.facts.within(*step.axes).given(guard)
        inside, new = facts.within(self.counter), old + step.value if step.accumulates else step.value
        update = simplify(select(all_of(varying), new, old), inside)
        if self._stand_ins_of(*step.cells, replace_terms(update, {old: const(0, dtype)})):
            raise self._recurrence(variable, step)
        initial = const(0, dtype)
        if not step.accumulates:
            initial = simplify(memory.read(self.entry.get(variable, ()), step.cells, dtype, facts), facts)
        recurrence = Recurrence(self.counter, old, update, initial, inside)
        size = sum(_FOLD_SIZE if node.is_reduction else 1 for node in walk(update))
        tried = islice(candidates(recurrence), min(_MOST_CANDIDATES, _FEWEST_CANDIDATES + _EFFORT // size))
        if (
            proved := next(
                (candidate for candidate in tried if verify.holds_throughout(candidate, recurrence)), None
            )
        ) is None:
            raise self._recurrence(variable, step)
        return lambda count: replace(step, value=proved.value(count), guard=guard)
