"""The end of a stage: what is still needed is computed into storage, from which the next stage reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from symfuse.algebra import DType, Tensor, Term, apply, const, index, walk
from symfuse.lift.statements import (
    Copy,
    Fill,
    Function,
    Parameter,
    Refusal,
    Store,
    Variable,
    flatten,
    is_intermediate,
    source_name,
)
from symfuse.lift.synthesis import memory
from symfuse.lift.synthesis.execute import Execution
from symfuse.lift.synthesis.facts import Facts, all_of, is_positional
from symfuse.lift.synthesis.liveness import Live, growing
from symfuse.lift.synthesis.memory import Write
from symfuse.lift.synthesis.outputs import check_known, current_shape, finished, fits, new_output
from symfuse.lift.synthesis.simplify import is_undefined
from symfuse.lift.synthesis.summary import Output, argument


def are_equal(ours: Sequence[Term], theirs: Sequence[Term], facts: Facts) -> bool:
    return facts.holds(all_of(apply("eq", a, b) for a, b in zip(ours, theirs, strict=True)))


def is_lasting(value: Term) -> bool:
    """Whether a number needs no storage. A quotient of sizes gets a name, which is easier to reason about."""
    divisions = (node for node in walk(value) if node.op in ("quotient", "floordiv", "remainder", "mod"))
    is_simple = is_positional(value) and all(node.args[1].op == "const" for node in divisions)
    return value.op in ("const", "scalar") or is_simple


def resized_arrays(function: Function) -> set[Variable]:
    """The arrays whose lengths are set more than once, so that a store may lie beyond their end."""
    stores = Counter(
        statement.target
        for statement in flatten(function.body)
        if isinstance(statement, Copy)
        or (isinstance(statement, Store | Fill) and statement.value is not index(0))
    )
    stores.update(length for parameter in function.parameters for length in parameter.variable.lengths)
    return {array for array in function.arrays if any(stores[length] > 1 for length in array.lengths)}


@dataclass
class Cut:
    """Collects a stage's outputs. Nothing changes until `commit`.

    `stored` has the storage of each array that has any, and `shapes` the shape that each had at the last cut.
    """

    execution: Execution
    stored: dict[Tensor, Parameter]
    shapes: dict[Variable, tuple[Term, ...]]
    resized: Collection[Variable]
    outputs: list[Output] = field(default_factory=list)
    _symbols: dict[Term, Term] = field(default_factory=dict)
    _contents: dict[Tensor, Write | None] = field(default_factory=dict)

    def number(self, value: Term, variable: Tensor) -> Term:
        """The value in a form that no later store changes."""
        if is_undefined(value):
            return value
        check_known(self.execution, Variable(variable), value)
        if is_lasting(value):
            return value
        if value not in self._symbols:
            name = self.execution.facts.session.intermediate(variable)
            is_natural = value.dtype is DType.INDEX and value.bounds[0] >= 0
            holder = Variable(replace(variable, shape=(), dtype=value.dtype))
            parameter = Parameter(name, holder, DType.U64 if is_natural else value.dtype)
            self.outputs.append(Output((), value.dtype, (Write((), (), value),), parameter))
            self._symbols[value] = argument(parameter)
        return self._symbols[value]

    def collect(self, live: Live, settled: Collection[Tensor]) -> None:
        """The arrays among `settled` get storage even if they are as they were."""
        execution, owners = self.execution, self.execution.live.owners
        changed = [tensor for tensor in execution.contents if execution.own(tensor) or tensor in settled]
        for tensor in (tensor for tensor in changed if tensor not in owners):
            value = self.number(execution.value(tensor[()]), tensor) if tensor in live else None
            self._contents[tensor] = None if value is None else Write((), (), value)
        for array in dict.fromkeys(owners[tensor] for tensor in changed if tensor in owners):
            self._contents |= dict.fromkeys((array.data, *array.lengths))
            if not live.isdisjoint((array.data, *array.lengths)):
                self._array(array, live, is_due=array.data in settled or not self._is_blank(array))
            if storage := self.stored.get(array.data):
                self._contents[array.data] = memory.everywhere(array.rank, storage.tensor.__getitem__)

    def _is_blank(self, array: Variable) -> bool:
        """Whether a local array is declared and no more, so that it needs no storage yet."""
        storage, contents = self.stored.get(array.data), self.execution.contents.get(array.data, ())
        own = self.execution.own(array.data)
        is_local = storage is None or is_intermediate(storage.name)
        return is_local and all(is_undefined(write.value) for write in own or contents)

    def _array(self, array: Variable, live: Live, is_due: bool) -> None:
        execution, facts, name = self.execution, self.execution.facts, source_name(array.data)
        shape, old = current_shape(execution, array), self.shapes.get(array)
        is_same = old is not None and are_equal(shape, old, facts)
        is_growing = any(growing(length) in live for length in array.lengths)
        is_inside = not (is_growing or array in self.resized) or all(
            fits(write, shape, facts, once=False) for write in execution.own(array.data)
        )
        has_new_rows = any(map(execution.own, array.lengths[1:]))
        if is_growing and (has_new_rows or not is_inside):
            raise Refusal(f"'{name}' is still growing here")
        if not is_same:
            self.shapes[array] = tuple(self.number(length, array.lengths[0]) for length in shape)
        for lengths, length in zip(array.lengths, self.shapes[array]):
            self._contents[lengths] = Write((), None if lengths.shape else (), length)
        storage, dtype = self.stored.get(array.data), array.data.dtype
        if array.data not in live or not is_due:
            if not is_same or not is_due:
                self.stored.pop(array.data, None)
        elif storage and is_same and is_inside:
            if writes := finished(execution, array, execution.own(array.data), self.shapes[array]):
                self.outputs.append(Output(self.shapes[array], dtype, writes, storage, in_place=True))
        else:
            storage = Parameter(
                facts.session.intermediate(array.data), array, dtype, lengths=self.shapes[array]
            )
            self.stored[array.data] = storage
            self.outputs.append(replace(self._created(array, shape), parameter=storage))

    def _created(self, array: Variable, shape: tuple[Term, ...]) -> Output:
        if array in self.resized:
            return new_output(self.execution, array)
        contents = self.execution.own(array.data)
        if not contents or contents[0].subscripts is not None or not is_undefined(contents[0].value):
            contents = self.execution.contents.get(array.data, ())
        writes = finished(self.execution, array, contents, shape)
        while writes and writes[0].value is const(0, array.data.dtype):
            writes = writes[1:]
        return Output(shape, array.data.dtype, writes)

    def commit(self) -> None:
        for tensor, write in self._contents.items():
            self.execution.contents[tensor] = () if write is None else (write,)
            self.execution.floors[tensor] = len(self.execution.contents[tensor])
