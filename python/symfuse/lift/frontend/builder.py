"""What the front ends share: variables, growable sequences and the list of statements being written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

from symfuse.algebra import DType, Operand, Tensor, Term, apply, cast, index, load, select
from symfuse.lift import limits
from symfuse.lift.statements import (
    UNBOUNDED,
    Abort,
    Copy,
    Declare,
    If,
    Jump,
    Label,
    Labelled,
    Refusal,
    Statement,
    Store,
    Variable,
    While,
)


@dataclass(frozen=True)
class Place:
    """A scalar that can be assigned."""

    tensor: Tensor
    subscripts: tuple[Term, ...] = ()

    @property
    def value(self) -> Term:
        return load(self.tensor, self.subscripts)


@dataclass(frozen=True)
class Sequence:
    """An array variable, or with a `prefix` one of its rows."""

    variable: Variable
    prefix: tuple[Term, ...] = ()

    @property
    def rank(self) -> int:
        return self.variable.rank - len(self.prefix)

    @property
    def dtype(self) -> DType:
        return self.variable.data.dtype

    @property
    def length(self) -> Place:
        return Place(self.variable.lengths[len(self.prefix)], self.prefix)

    def at(self, position: Operand) -> Place | Sequence:
        subscripts = (*self.prefix, index(position))
        return (
            Place(self.variable.data, subscripts) if self.rank == 1 else Sequence(self.variable, subscripts)
        )


class Builder:
    """Collects statements. `location` is the place in the source that is being translated."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.statements: list[Statement] = []
        self._numbers = count()
        self._emitted = 0
        self.expressions = 0
        self._owners: dict[Tensor, Variable] = {}
        self._labels: dict[str, Label] = {}

    def refuse(self, reason: str) -> Refusal:
        return Refusal(reason, self.location)

    def count_expression(self) -> None:
        """Constants that are defined by each other can take exponential work without one statement."""
        self.expressions += 1
        if self.expressions > limits.EXPRESSIONS:
            raise self.refuse(f"the function has more than {limits.EXPRESSIONS} expressions with its helpers")

    def emit(self, *statements: Statement) -> None:
        self._emitted += len(statements)
        if self._emitted > limits.STATEMENTS:
            raise self.refuse(f"the function has more than {limits.STATEMENTS} statements with its helpers")
        self.statements += statements

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Divert statements to a new list."""
        outer, self.statements = self.statements, []
        try:
            yield self.statements
        finally:
            self.statements = outer

    def variable(self, name: str, dtype: DType, rank: int = 0) -> Variable:
        """A new variable. It holds no value until one is stored."""
        if rank > limits.RANK:
            raise self.refuse(f"'{name}' has more than {limits.RANK} dimensions")

        def tensor(label: str, rank: int, dtype: DType) -> Tensor:
            return Tensor(f"{label}#{next(self._numbers)}", (UNBOUNDED,) * rank, dtype)

        lengths = tuple(tensor(f"the length of {name}", depth, DType.INDEX) for depth in range(rank))
        variable = Variable(tensor(name, rank, dtype), lengths)
        self._owners[variable.data] = variable
        return variable

    def tensors(self) -> set[Tensor]:
        """What holds the elements and lengths of the variables so far."""
        return {tensor for owner in self._owners.values() for tensor in (owner.data, *owner.lengths)}

    def arrays_made(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self._owners.values() if variable.rank)

    def owner(self, data: Tensor) -> Variable:
        return self._owners[data]

    def local(self, name: str, dtype: DType) -> Place:
        place = Place(self.variable(name, dtype).data)
        self.emit(Declare(place.tensor))
        return place

    def sequence(self, name: str, dtype: DType, rank: int) -> Sequence:
        """A new, empty sequence."""
        sequence = Sequence(self.variable(name, dtype, rank))
        self.emit(*map(Declare, (sequence.variable.data, *sequence.variable.lengths)))
        self.store(sequence.length, index(0))
        return sequence

    def store(self, place: Place, value: Term) -> None:
        self.emit(Store(place.tensor, place.subscripts, cast(value, place.tensor.dtype), self.location))

    def snapshot(self, value: Term, name: str = "a temporary") -> Term:
        """The value as it is now, whatever is stored later."""
        if value.op == "const":
            return value
        place = self.local(name, value.dtype)
        self.store(place, value)
        return place.value

    def pinned(self, reference: Place | Sequence) -> Place | Sequence:
        """The same element or row, whatever happens later to the variables in its subscripts."""
        if isinstance(reference, Place):
            return Place(reference.tensor, tuple(map(self.snapshot, reference.subscripts)))
        return Sequence(reference.variable, tuple(map(self.snapshot, reference.prefix)))

    def choose(self, condition: Term, *branches: tuple[Term, list[Statement]]) -> Term:
        """One of two values. Each comes with statements, which run only if it is the one chosen."""
        if not any(effects for _, effects in branches):
            return select(condition, *(value for value, _ in branches))
        chosen = self.local("a temporary", branches[0][0].dtype)
        bodies = ((*effects, Store(chosen.tensor, (), value, self.location)) for value, effects in branches)
        self.emit(If(condition, *bodies))
        return chosen.value

    def check(self, condition: Callable[[], Term]) -> None:
        """An assertion. One that cannot be translated, such as `isinstance`, is assumed to hold."""
        with suppress(Refusal):
            with self.nested() as statements:
                self.emit(If(~condition(), (Abort(self.location, may_continue=True),)))
            self.emit(*statements)

    @contextmanager
    def jump_target(self, word: str) -> Iterator[None]:
        """Around the statements that a `break` or a `continue` leaves."""
        saved, self._labels = self._labels, {**self._labels, word: Label(word)}
        start = len(self.statements)
        yield
        self.statements[start:] = [Labelled(self._labels[word], tuple(self.statements[start:]))]
        self._labels = saved

    def jump(self, word: str) -> None:
        if word not in self._labels:
            raise self.refuse(f"'{word}' is outside any loop")
        self.emit(Jump(self._labels[word], self.location))

    @contextmanager
    def counted(self, trips: Term) -> Iterator[Term]:
        """A loop around the statements of the `with` block, whose counter runs from 0 to `trips`."""
        location, trips, counter = self.location, self.snapshot(trips), self.local("a counter", DType.INDEX)
        self.store(counter, index(0))
        with self.nested() as body:
            yield counter.value
            self.store(counter, counter.value + 1)
        self.emit(While((), counter.value < trips, tuple(body), location))

    def assign(self, target: Place | Sequence, source: Term | Place | Sequence) -> None:
        """Copy a scalar, or every element of a sequence."""
        if isinstance(target, Place) and not isinstance(source, Sequence):
            self.store(target, source.value if isinstance(source, Place) else source)
        elif isinstance(target, Place) or not isinstance(source, Sequence) or source.rank != target.rank:
            raise self.refuse("the two sides of this assignment differ in their number of dimensions")
        elif not target.prefix and not source.prefix and target.dtype is source.dtype:
            ours, theirs = ((side.variable.data, *side.variable.lengths) for side in (target, source))
            self.emit(*map(Copy, ours, theirs))
        else:
            self.generate(target, source.length.value, source.at)

    def generate(
        self, target: Sequence, length: Term, element: Callable[[Term], Term | Place | Sequence]
    ) -> None:
        """Make `target` a sequence of `length` elements."""
        length = self.snapshot(length)
        with self.counted(length) as position:
            self.assign(target.at(position), element(position))
        self.store(target.length, apply("maximum", length, 0))

    def copy(self, source: Sequence, name: str) -> Sequence:
        target = self.sequence(name, source.dtype, source.rank)
        self.assign(target, source)
        return target
