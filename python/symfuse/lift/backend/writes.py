"""The writes of one closed form, as statements of an array framework."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from symfuse.algebra import DType, Tensor, Term, index, indices, walk
from symfuse.lift.backend import code
from symfuse.lift.backend.arrays import Arrays
from symfuse.lift.backend.code import Code, Line, Names, fill, listing, literal
from symfuse.lift.backend.frameworks import Framework
from symfuse.lift.backend.prepare import is_switch, prepare, restricted_axes
from symfuse.lift.backend.receiving import guarded
from symfuse.lift.synthesis.facts import TRUE, all_of, conjuncts, in_range, is_positional
from symfuse.lift.synthesis.layout import is_injective
from symfuse.lift.synthesis.memory import Write
from symfuse.lift.synthesis.simplify import simplify
from symfuse.lift.synthesis.summary import Output, Summary


class Writer:
    """`targets` holds the code for each array and number. The arrays in `optional` may be None."""

    def __init__(
        self,
        summary: Summary,
        framework: Framework,
        targets: Mapping[str, Code],
        names: Names,
        optional: Collection[str],
    ) -> None:
        self.summary, self.framework, self.names, self.optional = summary, framework, names, optional
        self.targets, self.values = targets, dict(targets)
        types = {parameter.name: parameter.dtype for parameter in summary.function.parameters}
        self.out = Arrays(framework, self.values, types, summary.facts)

    def snapshots(self) -> list[Line]:
        """Keep the old contents of an array that is read after it is written, or is copied onto itself."""
        lines: list[Line] = []
        written: set[str] = set()
        for output in self.summary.updates:
            for write in output.writes if output.in_place and output.parameter else ():
                assert output.parameter is not None
                copies = write.value.op in ("load", "select", "cast")
                own = {output.parameter.name}
                stale = {node.attr.name for node in write.nodes() if node.op == "load"} & (
                    written | own if copies and _shifts(write) else written
                )
                for name in sorted(stale):
                    if self.values[name] == self.targets[name]:
                        old = self.values[name]
                        self.values[name] = code.name(self.names.fresh(f"old_{old.template}"))
                        copy = self._copy(old)
                        if name in self.optional:
                            copy = code.choice(
                                fill("{0} is None", old, cheap=True), old, replace(copy, cheap=True)
                            )
                        lines.append(Line(fill("{0} = {1}", self.values[name], copy)))
                written |= own
        return lines

    def _copy(self, array: Code) -> Code:
        return self.out.call("copy", array) if self.framework.is_mutable else array

    def number(self, term: Term) -> Code:
        """A value with no axes. A size or a truth value is Python's own."""
        term = prepare(term, self.summary.facts)
        if term.dtype in (DType.INDEX, DType.BOOL):
            return self.out.plain(term)
        value = self.out.array(term)
        return self._copy(value.code) if value.view and term.op != "scalar" else value.code

    def in_place(self) -> list[Line]:
        """These come last, since they change what the other outputs read."""
        stores = [
            self._store(self.targets[output.parameter.name], output.parameter.tensor, write)
            for output in self.summary.updates
            if output.in_place and output.parameter
            for write in output.writes
        ]
        return guarded(stores, self.out)

    def create(self, target: Code, output: Output) -> list[Line]:
        out, writes = self.out, output.writes
        zeros = out.call("zeros", listing(map(out.plain, output.shape), "()"), out.dtype(output.dtype))
        zeros = code.unshared(zeros, target)
        first = writes[0] if writes else None
        is_whole = first and first.guard is TRUE and first.cells == tuple(map(index, first.axes))
        if (
            first
            and is_whole
            and len(writes) == 1
            and tuple(index(a.extent) for a in first.axes) == output.shape
        ):
            condition = self._runs(first)
            out.facts = self.summary.facts.given(condition)
            value = out.array(prepare(first.value, out.facts.within(*first.axes)))
            full = out.full(value, first.axes)
            full = self._copy(full) if value.view or len(value.axes) < len(first.axes) else full
            full, out.facts = code.unshared(full, target), self.summary.facts
            if condition is TRUE:
                return [Line(fill("{0} = {1}", target, full))]
            return [
                Line(fill("if {0}:", out.plain(condition)), (Line(fill("{0} = {1}", target, full)),)),
                Line(fill("else:"), (Line(fill("{0} = {1}", target, zeros)),)),
            ]
        tensor = Tensor("result", output.shape, output.dtype)
        return [
            Line(fill("{0} = {1}", target, zeros)),
            *guarded([self._store(target, tensor, w) for w in writes], out),
        ]

    def _runs(self, write: Write) -> Term:
        """When a write does anything. The test is left out where empty slices need no care."""
        switches = filter(is_switch, conjuncts(write.guard))
        nodes = list(walk(*write.terms))
        is_plain = write.cells == tuple(map(index, write.axes)) and all(
            not node.is_reduction and (node.op != "load" or node.args == write.cells) for node in nodes
        )
        facts = self.summary.facts
        some = (
            index(axis.extent) > 0
            for axis in write.axes
            if not (is_plain and facts.holds(index(axis.extent) >= 0))
        )
        return simplify(all_of(dict.fromkeys((*switches, *some))), facts)

    def _store(self, target: Code, tensor: Tensor, write: Write) -> tuple[Term, Line]:
        condition, out = self._runs(write), self.out
        out.facts = self.summary.facts.given(condition)
        inside = out.facts.within(*write.axes)
        guard = all_of(conjunct for conjunct in conjuncts(write.guard) if not is_switch(conjunct))
        cells = [prepare(cell, inside, guard) for cell in write.cells]
        value, mask = out.array(prepare(write.value, inside, guard)), prepare(guard, inside)
        layouts, shape = out.layouts(cells), list(map(index, tensor.shape))
        may_stray = restricted_axes(guard) or (guard is not TRUE and not all(map(is_positional, cells)))
        assign = self.framework.spelling("assign in place") or self.framework.spelling("assign")
        if (
            not assign
            or write.accumulates
            or layouts is None
            or (may_stray and not inside.holds(all_of(map(in_range, cells, shape))))
            or (may_stray and not is_injective(cells, write.axes, out.facts))
            or not out.has_windows(layouts)
        ):
            positions = out.array(indices.flatten(cells, tensor.shape))
            where = literal(True) if mask is TRUE else out.along(out.array(mask), write.axes)
            parts = out.full(positions, write.axes), out.along(value, write.axes), where
            line = out.call("scatter", target, *parts, literal(write.accumulates))
        else:
            slicing = out.slicing(layouts, shape)
            axes, backward = slicing.axes, any(digit.backward for digit in slicing.digits)
            flattens = slicing.reshapes and out.is_sliced(layouts)
            new = out.along(value, axes)
            if mask is not TRUE:
                # A name of its own keeps this read of the target apart from those of other statements.
                current = replace(target, needs=(len(self.names.taken), id(write)))
                old = out.flipped(out.view(current, layouts, shape).code, slicing.digits)
                new = out.call("select", out.along(out.array(mask), axes), new, old)
            elif flattens or backward:
                new = out.full(value, axes)
            new = out.flipped(new, slicing.digits)
            if flattens:
                lengths = [
                    indices.volume([out.length(d.axis) for d in layout.digits])
                    for layout in layouts
                    if layout.digits
                ]
                new = out.call(
                    "reshape",
                    new,
                    listing(map(out.plain, map(index, lengths)), "()") if lengths[1:] else literal((-1,)),
                )
            if out.is_sliced(layouts):
                line = fill(assign, target, listing(slicing.subscripts), new)
            else:
                line = fill("{0}[...] = {1}", out.view(target, layouts, shape).code, new)
        out.facts = self.summary.facts
        return condition, Line(line)


def _shifts(write: Write) -> bool:
    return any(node.op == "load" and node.args != write.cells for node in walk(write.value))
