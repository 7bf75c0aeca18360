"""Python's values: their inferred types, and the sharing of lists, which must not be observable."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from symfuse.algebra import DType, Tensor, Term, apply, cast, const, index, select, tensors_of
from symfuse.lift.frontend.builder import Builder, Place, Sequence
from symfuse.lift.frontend.python import arithmetic, ranks
from symfuse.lift.frontend.python.grid import ONE, Grid, Point, points
from symfuse.lift.frontend.python.guesses import Guesses
from symfuse.lift.statements import Declare, Expect, Fill, Statement, Variable


@dataclass(frozen=True)
class Stream:
    """An iterable that is not stored: a range, a zip or a generator. `each` yields the element, if any."""

    length: Term
    each: Callable[[Term, Callable[[Value], None]], None]

    @staticmethod
    def of(length: Term, element: Callable[[Term], Value]) -> Stream:
        return Indexed(length, lambda position, consume: consume(element(position)), element)


@dataclass(frozen=True)
class Indexed(Stream):
    """A stream that skips nothing, so that it can be zipped or reversed."""

    at: Callable[[Term], Value]


@dataclass(frozen=True)
class Routine:
    """A function or a lambda, with the names around it and the `defaults` as they were when it was made."""

    node: ast.FunctionDef | ast.Lambda
    names: dict[str, Value]
    defaults: dict[ast.expr, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Imported:
    """Something of a library, by its dotted name."""

    path: str


@dataclass(frozen=True)
class Unusable:
    reason: str


@dataclass(frozen=True)
class Text:
    text: str


Value = Term | Place | Sequence | Grid | Stream | Routine | Imported | Text | Unusable | tuple | None
Kind = tuple[int, DType]


class Revised(Exception):
    """A type turned out wrong, so the translation starts again."""


@dataclass
class Inference:
    """The rank and element type of each parameter without an annotation, and of each variable."""

    parameters: dict[str, Kind] = field(default_factory=dict)
    variables: dict[Hashable, Kind] = field(default_factory=dict)
    # The functions that return a value on some paths and None on others.
    partial: set[ast.AST] = field(default_factory=set)
    # Whether the function treats some parameter with no annotation as only a NumPy array can be.
    takes_arrays: bool = False
    # The shapes that the user gave, with None for a length that is left open.
    shapes: Mapping[str, tuple[int | None, ...]] = field(default_factory=dict)


class Objects(Builder):
    """A builder for Python's values. A variable starts with the narrowest type, and widens as it is used."""

    def __init__(self, location: str, inference: Inference) -> None:
        super().__init__(location)
        self.inference = inference
        self.guesses = Guesses()
        # NumPy arrays of float32, whose elements are read as Python's floats.
        self.singles: set[Variable] = set()
        self.origins: dict[Tensor, frozenset[str]] = {}
        self.arrays: set[Variable] = set()
        self.lists: set[Variable] = set()
        self.ndarrays: set[Variable] = set()
        self.views: dict[Variable, Variable] = {}
        # The dimensions whose length is 1 in the text, and the parameters that may be lists or arrays.
        self.units: dict[Variable, frozenset[int]] = {}
        self.undecided: set[Variable] = set()
        self.assumptions: dict[str, None] = {}
        self._sources: dict[Tensor, frozenset[str]] = {}
        self._iterators: dict[Stream, list[Statement] | None] = {}
        self.shapes: dict[tuple[Value, ...], Sequence | Grid] = {}
        self.given: dict[Variable, Term] = {}
        self.optional: set[Variable] = set()
        self.scopes: list[dict[str, Value]] = []
        self.births: dict[Variable, list[Statement]] = {}
        self._iterated: list[Sequence] = []
        self._sites: dict[Tensor, Hashable] = {}
        self._shared: dict[Variable, int] = {}
        self._changes: list[tuple[Sequence, str]] = []

    def scalar(self, site: Hashable, name: str, dtype: DType) -> Place:
        place = Place(self.variable(name, self.inference.variables.setdefault(site, (0, dtype))[1]).data)
        self._sites[place.tensor] = site
        return place

    def new_list(self, site: Hashable, name: str = "a list") -> Sequence:
        rank, dtype = self.inference.variables.setdefault(site, (1, DType.BOOL))
        sequence = self.sequence(name, dtype, rank)
        self._sites[sequence.variable.data] = site
        self.lists.add(sequence.variable)
        self.births[sequence.variable] = self.statements
        return sequence

    def _guessed(self, *terms: Term) -> frozenset[str]:
        """The parameters without an annotation that the terms derive from."""
        return frozenset().union(*(self.origins.get(tensor, ()) for tensor in tensors_of(*terms)))

    def store(self, place: Place, value: Term) -> None:
        if value.dtype.is_float:
            self.origins[place.tensor] = self.origins.get(place.tensor, frozenset()) | self._guessed(value)
        if value.dtype.is_float or value.dtype is DType.BOOL:
            self._sources[place.tensor] = self._sources.get(place.tensor, frozenset()) | self._behind(value)
        super().store(place, value)

    def put(self, target: Place | Sequence, value: Value) -> None:
        """Copy a value into a variable, an element or a row."""
        if isinstance(value, Sequence):
            rank, dtype = value.rank, value.dtype
        else:
            value = self.number(value)
            rank, dtype = 0, value.dtype
        data = target.tensor if isinstance(target, Place) else target.variable.data
        rank += len(target.subscripts if isinstance(target, Place) else target.prefix)
        needed = max(rank, len(data.shape)), arithmetic.join(dtype, data.dtype)
        truncates = self.owner(data) in self.arrays and rank == len(data.shape)
        if needed != (len(data.shape), data.dtype) and not truncates:
            if data not in self._sites or (not data.shape and rank):
                raise self.refuse("this value does not have the type of the variable that it is stored in")
            self.inference.variables[self._sites[data]] = needed
            raise Revised
        if isinstance(value, Sequence):
            self.widen_rank(value, len(data.shape) - rank + value.rank)
            self.origins[data] = self.origins.get(data, frozenset()) | self.origins.get(
                value.variable.data, frozenset()
            )
        self.guesses.note_store(data, value.variable if isinstance(value, Sequence) else value)
        # Rounding each step of a sum would only hide that it is one.
        if isinstance(value, Term) and self.owner(data) in self.singles and data not in tensors_of(value):
            value = cast(value, DType.F32)
        self.assign(target, value)

    def widen_rank(self, sequence: Sequence, rank: int) -> None:
        """An empty list takes the number of dimensions of the lists that it stands beside."""
        if sequence.rank < rank and sequence.variable.data in self._sites:
            self.inference.variables[self._sites[sequence.variable.data]] = (
                rank + len(sequence.prefix),
                sequence.dtype,
            )
            raise Revised

    def push(self, target: Sequence, value: Value) -> None:
        self.put(target.at(target.length.value), value)
        self.store(target.length, target.length.value + 1)

    def number(self, value: Value) -> Term:
        if isinstance(value, Unusable):
            raise self.refuse(value.reason)
        value = value.value if isinstance(value, Place) else value
        if not isinstance(value, Term):
            raise self.refuse("a number is needed here")
        return cast(value, DType.I64) if value.dtype is DType.INDEX else value

    def integer(self, value: Value) -> Term:
        """A number that must be whole, which makes it an `int` wherever its type was a guess."""
        number = self.number(value)
        if not number.dtype.is_float:
            return number
        guesses = {name: self.inference.parameters[name] for name in self._guessed(number)}
        if not (
            floats := {name: (rank, DType.I64) for name, (rank, dtype) in guesses.items() if dtype.is_float}
        ):
            raise self.refuse("an integer is needed here")
        self.inference.parameters.update(floats)
        self.inference.variables.clear()
        raise Revised

    def position(self, value: Value) -> Term:
        return index(self.integer(value))

    def as_sequence(self, value: Value) -> Sequence:
        """A value that must be a list, which adds a dimension wherever its type was a guess."""
        if isinstance(value, Sequence):
            return value
        if isinstance(value, Grid):
            return self._copy_of(value)
        if not isinstance(value, Term | Place | Unusable):
            raise self.refuse("a list is needed here")
        number = self.number(value)
        if number.op == "load" and number.attr in self._sites and number.args and not self._guessed(number):
            self.inference.variables[self._sites[number.attr]] = len(number.args) + 1, number.dtype
            raise Revised
        if number.op != "load" or len(names := self._guessed(number)) != 1:
            self.deepen(number, 0, 1)
            raise self.refuse("a list is needed here")
        if min(names) in self.inference.shapes:
            raise self.refuse(f"'{min(names)}' needs more dimensions here than it was given")
        rank, dtype = self.inference.parameters[min(names)]
        self.inference.parameters[min(names)] = rank + 1, dtype
        self.inference.variables.clear()
        raise Revised

    def _behind(self, element: Term) -> frozenset[str]:
        """The parameters that an element is computed from, and whose dimensions are a guess."""
        names = frozenset().union(*(self._sources.get(tensor, ()) for tensor in tensors_of(element)))
        return (names | self._guessed(element)) - set(self.inference.shapes)

    def shape_like(self, array: Sequence, model: Sequence | Grid) -> None:
        """If the array turns out to need more dimensions, so does its model."""
        element = (
            self.sample(model) if isinstance(model, Grid) else model.variable.data[(0,) * model.variable.rank]
        )
        self._sources[array.variable.data] = self._behind(element)

    def name_arrays(self, element: Term, rank_of: Callable[[str], int], now: int = 0) -> None:
        """Revise the parameters behind an element that have `now` dimensions, and should have more."""
        guesses = self.inference.parameters
        candidates = (name for name in self._behind(element) if now or guesses[name][1].is_float)
        if deeper := [name for name in candidates if guesses[name][0] == now < rank_of(name)]:
            guesses.update({name: (rank_of(name), guesses[name][1]) for name in deeper})
            self.inference.variables.clear()
            self.inference.takes_arrays = True
            raise Revised

    def deepen(self, element: Term, now: int, rank: int, by_name: bool = False) -> None:
        """An array of `now` dimensions needs `rank` of them, or `by_name` those that its name suggests."""
        known = {name: self.inference.parameters[name][0] for name in self._behind(element)}
        if not now:
            numbers = [name for name in known if not known[name]]
            likely = [name for name in numbers if ranks.conventional(name)]
            likely = likely or [name for name in numbers if ranks.conventional(name) is None] or numbers
            self.name_arrays(
                element, lambda name: ((by_name and ranks.conventional(name)) or rank) * (name in likely)
            )
        # A number may also be what a subscript or a reduction left of an array.
        if deepest := max(known.values(), default=0):
            self.name_arrays(element, lambda name: deepest + rank - now, deepest)

    def require(self, condition: Term, reason: str) -> None:
        """The lifted function checks this, unless it is proved."""
        self.emit(Expect(condition, about_lengths=True, refusal=self.refuse(reason)))

    def length(self, value: Value) -> Term:
        return self.snapshot(apply("maximum", self.position(value), 0))

    def use_as_array(self, variable: Variable) -> None:
        if self.guesses.copies.get(variable, variable) in self.undecided:
            self.inference.takes_arrays = True
            raise Revised

    def view(self, sequence: Sequence) -> Grid:
        self.use_as_array(variable := sequence.variable)
        prefix, units = tuple(map(self.snapshot, sequence.prefix)), self.units.get(variable, ())
        shape = tuple(
            ONE if place in units else lengths[(*prefix, *[index(0)] * place)[:place]]
            for place, lengths in enumerate(variable.lengths)
        )
        return Grid(shape[len(prefix) :], lambda point: Place(variable.data, (*prefix, *point)), variable)

    def sample(self, grid: Grid) -> Term:
        """Any element, to see its type and what it reads."""
        with self.nested():
            return self.number(grid.value(grid.anywhere))

    def allocate(self, shape: Point, dtype: DType) -> Sequence:
        """A NumPy array whose elements are not set."""
        variable = self.variable("an array", dtype, len(shape))
        self.emit(Declare(variable.data), *map(Fill, variable.lengths, shape))
        self.units[variable] = frozenset(place for place, length in enumerate(shape) if length is ONE)
        self.births[variable] = self.statements
        self.arrays.add(variable)
        self.ndarrays.add(variable)
        return Sequence(variable)

    def kept(self, grid: Grid) -> Value:
        """An array that later statements do not change, unless it is a view and they change its base."""
        if grid.mask is not None:
            whole, mask = (self.kept(replace(part, base=None, mask=None)) for part in (grid, grid.mask))
            assert isinstance(whole, Sequence) and isinstance(mask, Sequence)
            # Nothing may change these elements, since they stand for a copy.
            self.share(whole)
            return replace(self.view(whole), mask=self.view(mask))
        if not grid.rank:
            return self.snapshot(self.number(grid.value(())))
        if grid.base is not None:
            return grid
        sample = self.sample(grid)
        array = self.allocate(grid.shape, sample.dtype)
        with points(self, grid.shape) as point:
            self.put(Place(array.variable.data, point), grid.value(point))
        self.guesses.note_computed(array.variable)
        if sample.op == "load" and self.owner(sample.attr) in self.singles:
            self.singles.add(array.variable)
        return array

    def _copy_of(self, grid: Grid) -> Sequence:
        """A view as a variable. That is a copy, so neither may change while it is in use."""
        if grid.mask is not None:
            raise self.refuse("the number of elements that a mask selects depends on the data")
        copy = self.kept(replace(grid, base=None))
        assert isinstance(copy, Sequence)
        if grid.base is not None:
            self.share(copy)
            self.views[copy.variable] = self.views.get(grid.base, grid.base)
        return copy

    def element(self, sequence: Sequence, position: Term) -> Place | Sequence:
        """`sequence[position]`, where a negative position counts from the end."""
        self.emit(Expect(position >= 0))
        return sequence.at(select(position < 0, position + sequence.length.value, position))

    def is_given(self, value: Value) -> Term:
        """`value is not None`."""
        if isinstance(value, Sequence) and not value.prefix and value.variable in self.given:
            return self.given[value.variable]
        if (
            isinstance(value, Term)
            and value.op == "load"
            and not value.args
            and self.owner(value.attr) in self.given
        ):
            # Only an array can be None, so a parameter whose type was a guess is one.
            self.as_sequence(value)
        return const(value is not None, DType.BOOL)

    def stream(self, value: Value) -> Stream:
        if isinstance(value, Stream):
            if self._iterators.get(value, self.statements) is not self.statements:
                raise self.refuse("this iterator may be used up already; make it a list")
            if value in self._iterators:
                self._iterators[value] = None
            return value
        if isinstance(value, tuple):
            raise self.refuse("a tuple cannot be iterated over here; make it a list")
        if isinstance(value, Grid) and value.base is not None and value.mask is None:
            return Stream.of(self.snapshot(value.shape[0]), value.row)
        rows = self.pinned(self.as_sequence(value))
        assert isinstance(rows, Sequence)

        def element(position: Term) -> Value:
            self._iterated.append(rows)
            return rows.at(position)

        return Stream.of(self.snapshot(rows.length.value), element)

    def iterator(self, length: Term, element: Callable[[Term], Value]) -> Stream:
        """A stream that, unlike a range, gives its elements only once."""
        self._iterators[stream := Stream.of(length, element)] = self.statements
        return stream

    def derive(self, copy: Sequence, original: Sequence, is_slice: bool = False) -> Sequence:
        """A slice or a copy of a NumPy array is one too: `+` does not join it, and it keeps its type."""
        if original.variable not in self.lists or original.variable in self.guesses.copies:
            self.guesses.note_copy(copy.variable, original.variable, is_slice)
        if original.variable in self.ndarrays:
            self.lists.discard(copy.variable)
            self.ndarrays.add(copy.variable)
            if original.variable in self.arrays:
                self.arrays.add(copy.variable)
        return copy

    def indexed(self, value: Value) -> Indexed:
        if not isinstance(stream := self.stream(value), Indexed):
            raise self.refuse("a filtered generator has no fixed positions")
        return stream

    def consume(self, stream: Stream, action: Callable[[Value], None]) -> None:
        with self.watched(), self.counted(stream.length) as position:
            stream.each(position, action)

    # A list placed in another is copied. That is the same as sharing it only while neither changes.

    def share(self, *sequences: Sequence) -> None:
        for member in sequences:
            self._shared[member.variable] = min(
                len(member.prefix), self._shared.get(member.variable, member.variable.rank)
            )

    def is_shared(self, variable: Variable) -> bool:
        return variable in self._shared

    def inherit_sharing(self, copy: Sequence, original: Sequence) -> None:
        """What was shared within a list is shared within its copy."""
        if original.variable in self._shared:
            self.share(Sequence(copy.variable, copy.prefix + (index(0),) * self._shared[original.variable]))

    def named_lists(self) -> Iterator[tuple[dict[str, Value], str, Sequence]]:
        """Each list that a name refers to, directly or in a tuple, with the scope and the name."""
        for names in self.scopes:
            for name, held in names.items():
                items = held if isinstance(held, tuple) else (held,)
                views = (Sequence(item.base) for item in items if isinstance(item, Grid) and item.base)
                yield from ((names, name, item) for item in (*items, *views) if isinstance(item, Sequence))

    def change(self, sequence: Sequence, resizes: bool = False) -> None:
        if resizes and any(
            iterated.variable == sequence.variable and iterated.rank == sequence.rank
            for iterated in self._iterated
        ):
            raise self.refuse("this changes the length of a list that is being iterated over")
        in_use = (*(named for _, _, named in self.named_lists()), *self._iterated)
        if any(self.views.get(used.variable) == sequence.variable for used in in_use):
            raise self.refuse("this changes an array while a slice of it is in use; copy the slice")
        self.guesses.note_change(sequence.variable, [used.variable for used in in_use])
        self._changes.append((sequence, self.location))
        self._check(sequence, self.location)

    def _check(self, sequence: Sequence, location: str) -> None:
        if len(sequence.prefix) >= self._shared.get(sequence.variable, sequence.variable.rank):
            self.location = location
            raise self.refuse("this changes a list that is shared with another")

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around a loop, where a change that comes before the sharing also comes after it."""
        start, older = len(self._changes), set(self._owners.values())
        iterated = list(self._iterated)
        yield
        self._iterated = iterated
        for sequence, location in self._changes[start:]:
            if sequence.variable in older:
                self._check(sequence, location)
