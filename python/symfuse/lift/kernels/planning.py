"""A lifted function as actions. A stage's writes all read the old state, so some terms are computed first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from symfuse.algebra import (
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    as_size,
    canonical,
    const,
    index,
    rebuild,
    reduce,
)
from symfuse.errors import Unsupported
from symfuse.lift.backend.assertions import assertions
from symfuse.lift.backend.prepare import is_switch, padded, parameter_name, prepare
from symfuse.lift.kernels.actions import Action, Actions, Assign, Check, For, Nest, Repeat, When, nodes_of
from symfuse.lift.kernels.layout import Home, Layout
from symfuse.lift.kernels.ownership import owned
from symfuse.lift.statements import is_intermediate
from symfuse.lift.synthesis import memory
from symfuse.lift.synthesis.facts import TRUE, Facts, all_of, conjuncts, is_positional
from symfuse.lift.synthesis.memory import Write
from symfuse.lift.synthesis.prefixes import as_prefix
from symfuse.lift.synthesis.summary import Branch, Loop, Merge, Output, Steps, Summary, argument, overwritten
from symfuse.lower.executable import storage_type

_OFTEN = 64
_SHARED = 30_000


def plan(summary: Summary, layout: Layout) -> tuple[Actions, list[Tensor]]:
    """The actions, and the tensor of each output."""
    for parameter in summary.function.parameters:
        if parameter.variable.data.dtype is not DType.INDEX:
            layout.homes[parameter.name] = Home(parameter.name, index(0), storage_type(parameter.dtype))
        if parameter.shape:
            layout.known[parameter.given] = TRUE
    actions, targets = tuple(_steps(summary.steps, layout)), []
    for number, output in enumerate(summary.outputs):
        if output.in_place and output.parameter:
            targets.append(output.parameter.tensor)
            continue
        if not all(map(layout.is_on_host, output.shape)):
            raise Unsupported("the length of a result depends on the data")
        targets.append(Tensor(f"result {number}", tuple(map(as_size, output.shape)), output.dtype))
        layout.homes[targets[-1].name] = Home(targets[-1].name, index(0), storage_type(output.dtype))
    actions += _Stage(summary.forked(), layout).actions(targets)
    for parameter in overwritten((*summary.steps, summary)):
        if not is_intermediate(parameter.name):
            actions = owned(actions, parameter.tensor, layout)
    return actions, targets


def _number(symbol: Term, layout: Layout) -> Term:
    if symbol.attr not in layout.homes:
        layout.allocate(Tensor(symbol.attr, (), symbol.dtype))
    return symbol


def _assign(merges: Sequence[Merge], layout: Layout, is_first: bool) -> Actions:
    symbols = tuple(_number(merge.symbol, layout) for merge in merges)
    return (Assign(symbols, tuple(merge.first if is_first else merge.second for merge in merges)),) * bool(
        merges
    )


def _steps(steps: Steps, layout: Layout) -> Iterator[Action]:
    for step in steps:
        if isinstance(step, Branch):
            for test, side, is_first in (
                (step.condition, step.then, True),
                (~step.condition, step.otherwise, False),
            ):
                yield When(test, (*_steps(side, layout), *_assign(step.merged, layout, is_first)))
        elif isinstance(step, Loop):
            yield from _assign(step.merges, layout, is_first=True)
            head = tuple(_steps(step.head, layout))
            body = *_steps(step.body, layout), *_assign(step.merges, layout, is_first=False)
            yield (
                Repeat(head, step.condition, body)
                if step.count is None
                else For(step.iteration, step.count, body)
            )
        else:
            yield from _Stage(step.forked(), layout).actions(
                [_target(output, layout) for output in step.updates]
            )


def _target(output: Output, layout: Layout) -> Tensor | Term | None:
    """None for a size that the host knows."""
    assert output.parameter is not None
    if output.shape:
        if not output.in_place and output.shape != output.parameter.shape:
            # Its lengths got names in this very stage.
            return layout.allocate(
                Tensor(output.parameter.name, tuple(map(as_size, output.shape)), output.dtype)
            )
        return output.parameter.tensor if output.in_place else layout.allocate(output.parameter.tensor)
    symbol, value = argument(output.parameter), output.writes[0].value
    if symbol.dtype is DType.INDEX and layout.is_on_host(value):
        layout.known[symbol] = layout.resolved(value)
        return None
    return _number(symbol, layout)


@dataclass
class _Stage:
    summary: Summary
    layout: Layout
    early: list[Action] = field(default_factory=list)
    temporaries: dict[Term, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        lengths = (
            apply("eq", *pair)
            for pair in self.layout.known.items()
            if pair[0].op == "size" and pair[1].op == "const"
        )
        self.facts = self.summary.facts.given(*lengths)

    def actions(self, targets: Sequence[Tensor | Term | None]) -> Actions:
        nests: list[tuple[Nest, list[tuple[str, Write]]]] = []
        numbers: dict[Term, Term] = {}
        written: list[tuple[str, Write]] = []
        for output, target in sorted(zip(self.summary.outputs, targets), key=lambda pair: pair[0].in_place):
            if isinstance(target, Term):
                numbers[target] = prepare(output.writes[0].value, self.facts, lazy=False)
            elif target is not None:
                for write in output.writes if output.in_place else self._filled(output):
                    written += [(target.name, write)] * output.in_place
                    nests.append((self._nest(target, write), list(written)))
        # A reduction that one write must compute apart is found there by the others.
        for nest, _ in nests:
            self._without_repeats(nest.value, nest.axes)
        values = tuple(self._without_repeats(value, ()) for value in numbers.values())
        ready = [self._ready(nest, before) for nest, before in nests]
        fixed = {
            length: value
            for length, value in self.layout.known.items()
            if value.op == "const" and length.op == "size"
        }
        checks = (Check(condition, message) for condition, message in assertions(self.summary, fixed))
        return *checks, *self.early, *[Assign(tuple(numbers), values)] * bool(numbers), *ready

    def _filled(self, output: Output) -> Sequence[Write]:
        """A new array starts as zeros."""
        first = output.writes[0] if output.writes else None
        if first and first.guard is TRUE and not first.accumulates:
            spans = [index(cell.attr.extent) if cell.op == "axis" else cell + 1 for cell in first.cells]
            is_plain = (
                len(first.axes)
                == sum(cell.op == "axis" for cell in first.cells)
                == len({*first.cells} - {index(0)})
            )
            if is_plain and self.facts.holds(
                all_of(span >= length for span, length in zip(spans, output.shape))
            ):
                return output.writes
        axes = tuple(Axis(self.facts.session.name("i"), as_size(length)) for length in output.shape)
        return (Write(axes, tuple(map(index, axes)), const(0, output.dtype)), *output.writes)

    def _nest(self, target: Tensor, write: Write) -> Nest:
        switch = all_of(filter(is_switch, conjuncts(write.guard)))
        guard = all_of(test for test in conjuncts(write.guard) if not is_switch(test))
        inside = self.facts.within(*write.axes)
        cells, value = (
            tuple(prepare(term, inside, write.guard, lazy=False) for term in terms)
            for terms in (write.cells, [write.value])
        )
        guard = switch & prepare(guard, inside, switch, lazy=False)
        is_ordered = write.accumulates and not memory.is_invertible(write, self.facts)
        total = padded(target)[cells] + value[0] if write.accumulates else value[0]
        return Nest(target, write.axes, cells, total, guard, is_ordered)

    def _ready(self, nest: Nest, written: list[tuple[str, Write]]) -> Nest:
        """The nest with no read of what it or an earlier one overwrites, but for its own element."""
        inside = self.facts.within(*nest.axes)
        extents = [index(axis.extent) for axis in nest.axes]
        extents += [index(node.attr.extent) for node in nodes_of(nest.value, nest.guard) if node.is_reduction]
        names = {name for name, _ in written}
        if any(node.op == "load" and parameter_name(node.attr) in names for node in nodes_of(*extents)):
            raise Unsupported("a loop's length is read from an array that changes")
        own = written[-1][1] if written and written[-1][0] == nest.target.name else None
        accumulates = (
            nest.value.op == "add"
            and nest.value.args[0] is padded(nest.target)[nest.cells]
            and (own is None or own.accumulates)
        )

        def settled(term: Term, facts: Facts) -> Term:
            term = self._without_repeats(term, nest.axes)
            stale = {
                load
                for load, known in _loads(term, facts)
                for name, write in written
                if parameter_name(load.attr) == name
                and not (write is own and load.args == nest.cells and not nest.is_ordered)
                and not memory.misses(write, load.args, known)
            }
            return self._copied(term, stale, nest.axes)

        known = inside.given(*filter(is_positional, conjuncts(nest.guard)))
        value = nest.value.args[1] if accumulates else nest.value
        cells, value = tuple(settled(cell, known) for cell in nest.cells), settled(value, known)
        value = padded(nest.target)[cells] + value if accumulates else value
        return replace(nest, cells=cells, value=value, guard=settled(nest.guard, inside))

    def _copied(self, term: Term, stale: set[Term], around: tuple[Axis, ...]) -> Term:
        done: dict[tuple[Term, tuple[Axis, ...]], Term] = {}

        def visit(node: Term, axes: tuple[Axis, ...]) -> Term:
            if (node, axes) not in done:
                if node in stale:
                    runs = all_of(index(axis.extent) > 0 for axis in axes)
                    done[node, axes] = self._computed(
                        node, [axis for axis in dict.fromkeys(axes) if axis in node.free], runs
                    )
                else:
                    inner = (*axes, node.attr) if node.is_reduction else axes
                    done[node, axes] = rebuild(node, [visit(arg, inner) for arg in node.args])
            return done[node, axes]

        return visit(term, around) if stale else term

    def _without_repeats(self, term: Term, around: tuple[Axis, ...]) -> Term:
        """A reduction that does not use some loop around it is computed once, before."""
        done: dict[tuple[Term, tuple[Axis, ...]], Term] = {}

        def visit(node: Term, axes: tuple[Axis, ...]) -> Term:
            if (node, axes) in done:
                return done[node, axes]
            own = tuple(axis for axis in dict.fromkeys(axes) if axis in node.free)
            if not node.is_reduction:
                is_factor = len(axes) > len(around) and self._is_repeated(node, own, axes)
                found = rebuild(node, [visit(arg, own if is_factor else axes) for arg in node.args])
                if is_factor:
                    found = self._computed(found, own, all_of(index(axis.extent) > 0 for axis in axes))
            elif (prefix := as_prefix(node)) is not None and self._is_bounded(prefix.axis):
                others = tuple(axis for axis in own if axis in prefix.element.free)
                totals = self._totals(visit(prefix.element, (*others, prefix.axis)), others, prefix.axis)
                count = apply("maximum", apply("minimum", prefix.count, index(prefix.axis.extent)), 0)
                found = totals[*others, count]
            else:
                found = reduce(node.op, node.attr, visit(node.args[0], (*own, node.attr)))
                is_apart = set(own) != set(axes) or _key(found, own) in self.temporaries
                # The cores share a total of many rows by rows, as they do the nests around it.
                is_row = not around and len(axes) == 1 and self._points(*axes, node.attr) >= _SHARED
                if (is_apart or is_row) and all(map(self._is_bounded, own)):
                    found = self._computed(found, own)
            done[node, axes] = found
            return found

        return visit(term, around)

    def _points(self, *axes: Axis) -> int:
        return math.prod(self.layout.typical(index(axis.extent)) for axis in axes)

    def _is_repeated(self, node: Term, own: tuple[Axis, ...], axes: tuple[Axis, ...]) -> bool:
        """Whether arithmetic inside a reduction would be done many times over, as `alpha * a[i, k]` is."""
        times = self._points(*(axis for axis in axes if axis not in own))
        is_arithmetic = node.dtype.is_float and node.op not in ("load", "neg") and len(own) > 1
        return is_arithmetic and axes[-1] in own and times >= _OFTEN and all(map(self._is_bounded, own))

    def _is_bounded(self, axis: Axis) -> bool:
        try:
            self.layout.bound(index(axis.extent))
        except Unsupported:
            return False
        return True

    def _temporary(self, shape: Sequence[Term], dtype: DType) -> Tensor:
        lengths = tuple(as_size(apply("maximum", length, 0)) for length in shape)
        return self.layout.allocate(Tensor(f"temporary@{len(self.layout.homes)}", lengths, dtype))

    def _computed(self, term: Term, axes: Sequence[Axis], runs: Term = TRUE) -> Term:
        """A load from a new array of the term's values."""
        key = _key(term, axes) if runs is TRUE else apply("select", runs, _key(term, axes), 0)
        if key not in self.temporaries:
            self.temporaries[key] = array = self._temporary([index(axis.extent) for axis in axes], term.dtype)
            self.early.append(
                Nest(array, tuple(axes), tuple(map(index, axes)), term, runs, is_speculative=True)
            )
        return self.temporaries[key][tuple(axes)]

    def _totals(self, element: Term, others: tuple[Axis, ...], axis: Axis) -> Tensor:
        """The sums of the first 0, 1, 2 ... elements."""
        if (
            key := _key(reduce("sum", axis, element), others) + const(0, element.dtype)
        ) not in self.temporaries:
            shape = *(index(other.extent) for other in others), apply("maximum", index(axis.extent), 0) + 1
            self.temporaries[key] = totals = self._temporary(shape, element.dtype)
            row = tuple(map(index, others))
            self.early.append(Nest(totals, others, (*row, index(0)), const(0, element.dtype)))
            self.early.append(
                Nest(
                    totals,
                    (*others, axis),
                    (*row, axis + 1),
                    totals[*row, axis] + element,
                    TRUE,
                    True,
                    is_speculative=True,
                )
            )
        return self.temporaries[key]


def _key(term: Term, axes: Sequence[Axis]) -> Term:
    return canonical(term, {axis: Axis(f"kept {place}", axis.extent) for place, axis in enumerate(axes)})


def _loads(term: Term, facts: Facts) -> Iterator[tuple[Term, Facts]]:
    """Each load, with what is known of positions wherever its value is used."""
    seen: set[tuple[Term, Facts]] = set()
    waiting = [(term, facts)]
    while waiting:
        if (visit := waiting.pop()) in seen:
            continue
        seen.add(visit)
        node, known = visit
        if node.op == "load":
            yield visit
        if node.is_reduction:
            # Nothing that was known of an axis of that name holds for this one.
            kept = (test for test in known.conditions if node.attr not in test.free)
            known = replace(known, conditions=frozenset(kept)).within(node.attr)
            if (body := node.args[0]).op == "select":
                tests = filter(is_positional, conjuncts(body.args[0]))
                waiting += [(body.args[0], known), (body.args[1], known.given(*tests)), (body.args[2], known)]
                continue
        waiting += [(arg, known) for arg in node.args]
