"""The steps of a lifted function as operations on tensors: linalg for a stage, and scf around stages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import tensor

from symfuse.algebra import Axis, DType, Tensor, Term, as_size, cast, index, select, walk
from symfuse.lift.backend.assertions import assertions
from symfuse.lift.backend.linalg import Tensors, is_slice, opaque, tied
from symfuse.lift.backend.prepare import is_switch, prepare, restricted_axes, without_traps
from symfuse.lift.backend.regions import branches, counted, repeated
from symfuse.lift.synthesis import memory
from symfuse.lift.synthesis.facts import TRUE, Facts, all_of, conjuncts, in_range, is_positional
from symfuse.lift.synthesis.layout import Digit, Layout, layout_of
from symfuse.lift.synthesis.memory import Write
from symfuse.lift.synthesis.simplify import simplify
from symfuse.lift.synthesis.summary import Branch, Loop, Merge, Output, Steps, Summary, argument, overwritten
from symfuse.lower import builder
from symfuse.lower.builder import Index, Value, constant, create

Key = Term | str
"""A size or a truth value by its symbol, or a tensor by its name."""


def _key(symbol: Term) -> Key:
    return symbol if symbol.dtype in (DType.INDEX, DType.BOOL) else symbol.attr


@dataclass
class Scope:
    """The values at one point of the function. `fixed` has the lengths that are known."""

    values: dict[Key, ir.Value]
    fixed: dict[Term, Term]
    shapes: dict[str, tuple[Term, ...]]

    def given(self, keys: Sequence[Key] = (), values: Sequence[ir.Value] = ()) -> Scope:
        (inner := Scope(dict(self.values), self.fixed, self.shapes)).receive(keys, values)
        return inner

    def receive(self, keys: Sequence[Key], values: Sequence[ir.Value]) -> None:
        """Take values that come out of a region or into one. IREE must be told their lengths again."""
        self.values |= zip(keys, values, strict=True)
        for key, value in zip(keys, values):
            if isinstance(key, str):
                self.values[key] = tied(value, self.lengths(key))

    def lengths(self, array: str) -> list[Index]:
        return list(map(self.tensors().number, map(without_traps, self.shapes.get(array, ()))))

    def tensors(self) -> Tensors:
        known = {key: Value(value, key.dtype) for key, value in self.values.items() if isinstance(key, Term)}
        return Tensors(
            known, {key: value for key, value in self.values.items() if isinstance(key, str)}, self.fixed
        )

    def number(self, term: Term) -> ir.Value:
        return _number(self.tensors(), without_traps(term))

    def run(self, steps: Steps) -> None:
        for step in steps:
            if isinstance(step, Summary):
                for output, value in zip(step.updates, self.stage(step.forked())):
                    assert output.parameter is not None
                    self.shapes[output.parameter.name] = output.parameter.shape
                    self.values[
                        output.parameter.name if output.shape else _key(argument(output.parameter))
                    ] = value
            elif isinstance(step, Loop):
                self._loop(step)
            else:
                self._branch(step)

    def stage(self, summary: Summary, as_tensors: bool = False) -> list[ir.Value]:
        """The outputs. The assertions go before them, but are made last: the outputs may add to them."""
        start, tensors = constant(0).ir.owner, self.tensors()
        is_alone = not summary.is_staged and sum(bool(output.shape) for output in summary.outputs) == 1
        outputs = [
            _output(tensors, output, summary.facts, is_alone)
            if output.shape or as_tensors
            else _number(tensors, prepare(output.writes[0].value, summary.facts, lazy=False))
            for output in summary.outputs
        ]
        with ir.InsertionPoint(start):
            checks = self.tensors()
            for condition, message in assertions(summary, self.fixed):
                create("cf.assert", [checks(condition)], msg=ir.StringAttr.get(message))
        start.erase()
        return outputs

    def _changing(self, steps: Steps, merges: Sequence[Merge]) -> tuple[list[Key], list[str]]:
        arrays = [array.name for array in overwritten(steps) if array.name in self.values]
        return [*(_key(merge.symbol) for merge in merges), *arrays], arrays

    def _handed(self, numbers: Sequence[Term], arrays: Sequence[str]) -> list[ir.Value]:
        return [*map(self.number, numbers), *(self.values[array] for array in arrays)]

    def _branch(self, branch: Branch) -> None:
        keys, arrays = self._changing(branch.then + branch.otherwise, branch.merged)

        def side(steps: Steps, numbers: list[Term]) -> list[ir.Value]:
            (inner := self.given()).run(steps)
            # IREE packs the results of a branch into one buffer, and mixes up their offsets.
            return [
                opaque(value, self.lengths(key)) if isinstance(key, str) else value
                for key, value in zip(keys, inner._handed(numbers, arrays))
            ]

        results = branches(
            self.number(branch.condition),
            lambda: side(branch.then, [merge.first for merge in branch.merged]),
            lambda: side(branch.otherwise, [merge.second for merge in branch.merged]),
        )
        self.receive(keys, results)

    def _loop(self, loop: Loop) -> None:
        merges = loop.merges
        keys, arrays = self._changing(loop.head + loop.body, merges)
        initial = self._handed([merge.first for merge in merges], arrays)

        def body(inner: Scope) -> list[ir.Value]:
            inner.run(loop.body)
            return inner._handed([merge.second for merge in merges], arrays)

        if loop.count is not None:
            step = [loop.iteration, *keys]
            self.receive(
                keys, counted(self.number(loop.count), initial, lambda own: body(self.given(step, own)))
            )
            return
        passed = list(keys)

        def head(carried: Sequence[ir.Value]) -> list[ir.Value]:
            (inner := self.given(keys, carried)).run(loop.head)
            passed.extend(key for key in inner.values if key not in self.values and key not in keys)
            return [inner.number(loop.condition), *(inner.values[key] for key in passed)]

        results = repeated(initial, head, lambda values: body(self.given(passed, values)))
        self.receive(passed, results)


def _number(tensors: Tensors, term: Term) -> ir.Value:
    """A size or a truth value on the host, and any other number as a tensor."""
    if term.dtype not in (DType.INDEX, DType.BOOL):
        return tensors.arrays[term.attr] if term.op == "scalar" else tensors.tabulate(term, ())
    if is_positional(term):
        return tensors(term).ir
    computed = tensor.extract(tensors.tabulate(cast(term, DType.I64), ()), [])
    return builder.cast(Value(computed, DType.I64), term.dtype).ir


def _output(tensors: Tensors, output: Output, facts: Facts, is_alone: bool) -> ir.Value:
    if not output.shape:
        return tensors.tabulate(prepare(output.writes[0].value, facts, lazy=False), ())
    if output.in_place and output.parameter:
        array = tensors.arrays[output.parameter.name]
    else:
        array = tensors.filled(list(map(tensors.number, output.shape)), constant(0, output.dtype))
    name = output.parameter.name if output.parameter else ""
    for write in output.writes:
        current = Tensor(facts.session.name("current"), tuple(map(as_size, output.shape)), output.dtype)
        tensors.arrays[current.name] = array
        switches = filter(is_switch, conjuncts(write.guard))
        runs = simplify(all_of([*switches, *(index(axis.extent) > 0 for axis in write.axes)]), facts)
        if runs is TRUE:
            array = _stored(tensors, current, write, facts, name)
            continue
        lengths = [tensors.number(without_traps(length)) for length in output.shape]
        branch = ir.Operation.create("scf.if", [array.type], [tensors(runs).ir], regions=2)
        # IREE makes one branch of neighbours with the same condition, and then mixes up their results.
        with ir.InsertionPoint(branch.regions[0].blocks.append()):
            new = _stored(tensors.inner(), current, write, facts.given(runs), name)
            create("scf.yield", [new if is_alone else opaque(new, lengths)])
        with ir.InsertionPoint(branch.regions[1].blocks.append()):
            create("scf.yield", [array if is_alone else opaque(array, lengths)])
        array = branch.result if is_alone else tied(branch.result, lengths)
    return array


def _stored(tensors: Tensors, current: Tensor, write: Write, facts: Facts, name: str) -> ir.Value:
    """The array after one write: a slice inserted, or else every element looked up."""
    array, shape = tensors.arrays[current.name], list(map(index, current.shape))
    write = write.simplified(facts)
    layouts = list(filter(None, (layout_of(cell, write.axes) for cell in write.cells)))
    digits = [digit.axis for layout in layouts for digit in layout.digits]
    is_plain = len(layouts) == len(shape) and len(digits) == len(set(digits)) == len(write.axes)
    if (
        is_plain
        and all(map(is_slice, layouts))
        and not (restricted_axes(write.guard) and _may_stray(write, shape, facts))
    ):
        old = current[write.cells]
        value = select(write.guard, old + write.value if write.accumulates else write.value, old)
        # IREE would write the result straight into the array that it is still reading.
        apart = any(
            node.op == "load" and node.attr.name == name and node.args != write.cells for node in walk(value)
        )
        return tensors.insert(
            array, layouts, shape, prepare(value, facts.within(*write.axes), lazy=False), apart
        )
    axes = [Axis(facts.session.name("i"), length) for length in current.shape]
    contents = memory.everywhere(len(axes), current.__getitem__), write
    inside = facts.within(*axes)
    value = memory.read(contents, list(map(index, axes)), current.dtype, inside)
    return tensors.insert(
        array,
        [Layout(index(0), (Digit(axis, index(1), False),)) for axis in axes],
        shape,
        prepare(value, inside, lazy=False),
    )


def _may_stray(write: Write, shape: list[Term], facts: Facts) -> bool:
    return not facts.within(*write.axes).holds(all_of(map(in_range, write.cells, shape)))
