"""What a C expression can stand for, and how one such thing is bound or assigned to another."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from typing import Any

from tree_sitter import Node

from symfuse.algebra import DType, Term, apply, cast, const, index
from symfuse.lift.frontend.builder import Builder, Place, Sequence
from symfuse.lift.frontend.c import types
from symfuse.lift.frontend.c.types import ArrayType, OpaqueType, PointerType, RecordType, ReferenceType, Type
from symfuse.lift.statements import ROW, Abort, If, Refusal, Variable


@dataclass(frozen=True)
class Pointer:
    """A pointer or an iterator. It is null without a `base`, and `appends` for a `back_inserter`."""

    base: Sequence | Place | None
    offset: Term
    appends: bool = False


@dataclass
class PointerVariable:
    """A pointer stays within the array that it first points into, unless its `number` is known to roam."""

    offset: Place
    declared: PointerType
    number: int
    base: Sequence | Place | None = None
    was_null: bool = False


@dataclass(frozen=True)
class Allocation:
    """What `malloc` returns, before the type of its elements is known."""

    size: Term
    zeroed: bool


@dataclass(frozen=True)
class Extreme:
    """What `max_element` returns: an iterator that can only be read."""

    value: Term


@dataclass(frozen=True)
class Braces:
    """An initializer list, or with `constructs` the arguments of a constructor."""

    items: tuple[Value, ...]
    constructs: bool = False


@dataclass(frozen=True)
class Record:
    """A structure, or with `is_address` a pointer to it, which cannot be moved to another."""

    fields: dict[str, Value]
    is_address: bool = False


@dataclass(frozen=True)
class Routine:
    """A function or a lambda, with the scope that it sees."""

    node: Node
    scope: Any


@dataclass(frozen=True)
class TypeName:
    declared: Type


@dataclass(frozen=True)
class Opaque:
    """A field of a type that is not supported. That matters only if the function uses it."""

    reason: str


@dataclass
class Findings:
    """What earlier attempts found: the pointers that roam, and the globals that are inputs."""

    roaming: set[int] = field(default_factory=set)
    inputs: list[str] = field(default_factory=list)


class Revised(Exception):
    """There is a new finding, so the translation starts again."""


Value = (
    Term
    | Place
    | Sequence
    | Pointer
    | PointerVariable
    | Allocation
    | Extreme
    | Braces
    | Record
    | Routine
    | TypeName
    | Opaque
    | None
)
NULL = Pointer(None, index(0))


class Objects(Builder):
    """A builder that knows C's rules for initializing and assigning."""

    def __init__(self, location: str, findings: Findings) -> None:
        super().__init__(location)
        self.findings, self._pointers = findings, count()
        # The real arrays behind each that `roaming` imagines, and the pointers that are assigned.
        self.rows: dict[Variable, list[Variable]] = {}
        self.moved: set[int] = set()
        self.by_value: set[Variable] = set()
        self.built_in: set[Variable] = set()
        # The type of each array of a fixed length, by its variable and rank. It may be a row of a vector.
        self._fixed: dict[tuple[Variable, int], ArrayType] = {}

    def note_lengths(self, variable: Variable, declared: Type) -> None:
        while isinstance(declared, ArrayType):
            if declared.length is not None:
                self._fixed[variable, types.layers(declared)[0]] = declared
            declared = declared.element

    def is_fixed(self, sequence: Sequence) -> bool:
        return (sequence.variable, sequence.rank) in self._fixed

    def number(self, value: Value) -> Term:
        if isinstance(value, Braces) and len(value.items) < 2:
            return self.number(value.items[0]) if value.items else const(0, DType.I32)
        value = value.value if isinstance(value, Place) else value
        if not isinstance(value, Term):
            raise self._needs("a number", value)
        return cast(value, DType.I64) if value.dtype is DType.INDEX else value

    def _needs(self, what: str, value: Value) -> Refusal:
        if isinstance(value, Record) and value.is_address:
            return self.refuse("an array of structures is not supported, nor a test of a structure's address")
        return self.refuse(f"{what} is needed here")

    def position(self, value: Value) -> Term:
        return types.position(self.number(value))

    def pointer(self, value: Value) -> Pointer:
        if isinstance(value, Sequence):
            return Pointer(value, index(0))
        if isinstance(value, PointerVariable):
            if value.was_null:
                raise self.refuse("a pointer that may or may not be null is not supported")
            return Pointer(value.base, value.offset.value)
        if isinstance(value, Term) and value.op == "const" and value.attr == 0:
            return NULL
        if not isinstance(value, Pointer):
            raise self._needs("an array or a pointer", value)
        return value

    def element(self, value: Value, position: Term) -> Place | Sequence:
        pointer = self.pointer(value)
        if isinstance(pointer.base, Place):
            if (pointer.offset + position) is not index(0):
                raise self.refuse("a pointer to a single variable is indexed")
            return pointer.base
        if pointer.base is None:
            raise self.refuse("this pointer points to no array yet")
        return pointer.base.at(pointer.offset + position)

    def distance(self, first: Value, last: Value) -> Term:
        first, last = self.pointer(first), self.pointer(last)
        if not _same_array(first.base, last.base):
            raise self.refuse("pointers into different arrays are compared")
        if first.base and last.base:
            for ours, theirs in zip(_subscripts(first.base), _subscripts(last.base)):
                self.emit(If(apply("ne", ours, theirs), (Abort(self.location),)))
        return last.offset - first.offset

    def frozen(self, value: Value) -> Value:
        """The value as it is now."""
        if isinstance(value, Term | Place):
            return self.snapshot(self.number(value))
        if isinstance(value, Pointer | PointerVariable):
            pointer = self.pointer(value)
            base = self.pinned(pointer.base) if isinstance(pointer.base, Sequence) else pointer.base
            return Pointer(base, self.snapshot(pointer.offset), pointer.appends)
        return value

    def type_of(self, value: Value) -> Type:
        """What `auto` becomes."""
        if isinstance(value, Term | Place):
            return self.number(value).dtype
        if isinstance(value, Sequence) and value.variable in self.by_value:
            declared: Type = value.dtype
            for rank in range(1, value.rank + 1):
                declared = self._fixed.get((value.variable, rank), ArrayType(declared, by_value=True))
            return declared
        if isinstance(value, Record):
            record = RecordType(tuple((name, self.type_of(member)) for name, member in value.fields.items()))
            return ReferenceType(record, is_address=True) if value.is_address else record
        return PointerType(None) if isinstance(value, Sequence | Pointer | PointerVariable) else None

    def create(self, name: str, declared: Type, initial: Value = None) -> Value:
        """A new object of a type."""
        if isinstance(initial, Opaque) or (isinstance(initial, Record) and initial.is_address):
            return initial
        if isinstance(declared, OpaqueType):
            return Opaque(declared.reason)
        if isinstance(declared, ReferenceType):
            if declared.is_address:
                raise self.refuse(f"'{name}' must point to one structure from the start")
            wanted = types.layers(declared.element)[1]
            if isinstance(initial, Place | Sequence):
                held = initial.dtype if isinstance(initial, Sequence) else initial.tensor.dtype
                if wanted in (None, held):
                    return self.pinned(initial)
            if isinstance(initial, Record | PointerVariable):
                return initial
            declared = declared.element
        if types.layers(declared)[1] is None and not isinstance(declared, PointerType):
            if isinstance(initial, Routine | Extreme):
                return initial
            declared = self.type_of(initial)
        if isinstance(declared, RecordType):
            given = _field_values(initial, len(declared.fields))
            return Record(
                {n: self.create(n, kind, initial) for (n, kind), initial in zip(declared.fields, given)}
            )
        target: Value
        if isinstance(declared, DType):
            target = self.local(name, declared)
        elif isinstance(declared, PointerType):
            target = PointerVariable(self.local(name, DType.INDEX), declared, next(self._pointers))
            initial = self.converted(initial, declared, name)
        elif isinstance(declared, ArrayType):
            return self._create_array(name, declared, initial)
        else:
            raise self.refuse(f"the type of '{name}' is not known")
        if initial is not None:
            self.set(target, initial)
        return target

    def converted(self, value: Value, declared: PointerType, name: str = "the allocation") -> Value:
        """A value as a pointer of the declared type."""
        element = declared.element
        if isinstance(value, Allocation) and element is not None:
            if not isinstance(element, DType):
                raise self.refuse("only flat arrays of numbers can be allocated")
            length = types.position(value.size) // int(element.bytes)
            zeros = Braces(()) if value.zeroed else None
            return self.pointer(self._create_array(name, ArrayType(element, length), zeros))
        if value is not None and not isinstance(value, Allocation):
            base, (rank, dtype) = self.pointer(value).base, types.layers(declared)
            if dtype is not None and base is not None:
                found = (base.rank, base.dtype) if isinstance(base, Sequence) else (1, base.tensor.dtype)
                if found != (rank, dtype):
                    raise self.refuse("memory is read as another type than it has")
        return value

    def _create_array(self, name: str, declared: ArrayType, initial: Value) -> Sequence:
        rank, dtype = types.layers(declared)
        if not isinstance(dtype, DType):
            raise self.refuse(f"the elements of '{name}' are not numbers")
        target = self.sequence(name, dtype, rank)
        (self.by_value if declared.by_value else self.built_in).add(target.variable)
        self.note_lengths(target.variable, declared)
        self._initialize(target, declared, initial)
        return target

    def _initialize(self, target: Place | Sequence, declared: Type, initial: Value) -> None:
        """Arrays of a fixed length take it from their type, and zeros after the elements that are listed."""
        if isinstance(target, Place) or not isinstance(declared, ArrayType):
            if initial is not None:
                self.set(target, initial)
            return
        if isinstance(initial, Braces) and not initial.constructs:
            items = initial.items
            if (
                target.rank > 1
                and len(items) == 1
                and isinstance(items[0], Term)
                and items[0].bounds == (0, 0)
            ):
                items = ()
            for place, item in enumerate(items):
                self._initialize(target.at(place), declared.element, item)
            listed, rest = len(items), Braces(())
        elif initial is None:
            listed, rest = 0, None
        else:
            self.set(target, initial)
            return
        if declared.length is not None and (rest or target.rank > 1):
            with self.counted(declared.length - listed) as position:
                self._initialize(target.at(position + listed), declared.element, rest)
        self.store(target.length, index(listed) if declared.length is None else declared.length)

    def set(self, target: Value, value: Value) -> None:
        """`target = value`."""
        if isinstance(target, Place):
            number = self.number(value)
            self.store(target, types.truth(number) if target.tensor.dtype is DType.BOOL else number)
        elif isinstance(target, Opaque):
            raise self.refuse(target.reason)
        elif isinstance(target, PointerVariable):
            self._point(target, self.pointer(value))
        elif isinstance(target, Sequence) and target.variable not in self.by_value:
            raise self.refuse("assigning to a row of an array of pointers is not supported")
        elif isinstance(target, Sequence) and isinstance(value, Braces):
            self._construct(target, value)
        elif isinstance(target, Sequence) and isinstance(value, Sequence):
            self.assign(target, value)
        elif isinstance(target, Record) and target.is_address:
            raise self.refuse("a pointer that moves from one structure to another is not supported")
        elif (
            isinstance(target, Record)
            and isinstance(value, Record)
            and list(target.fields) == list(value.fields)
        ):
            for name, member in target.fields.items():
                self.set(member, value.fields[name])
        else:
            raise self.refuse("this assignment is not supported")

    def _point(self, target: PointerVariable, pointer: Pointer) -> None:
        if (base := pointer.base) is None:
            target.was_null = True
            return
        if target.number in self.findings.roaming:
            base = self._as_row(base)
        if target.base is not None:
            self.moved.add(target.number)
        else:
            target.base = base
            if isinstance(base, Sequence):
                rows = tuple(self.variable(ROW, DType.INDEX).data[()] for _ in base.prefix)
                target.base = Sequence(base.variable, rows)
        if not _same_array(target.base, base):
            if target.number in self.findings.roaming:
                raise self.refuse("a pointer that moves between arrays of different types is not supported")
            self.findings.roaming.add(target.number)
            raise Revised
        # The new offset may be read through the old pointer.
        offset = self.snapshot(pointer.offset) if _subscripts(target.base) else pointer.offset
        for row, subscript in zip(_subscripts(target.base), _subscripts(base)):
            self.store(Place(row.attr), subscript)
        self.store(target.offset, offset)

    def _as_row(self, base: Sequence | Place) -> Sequence:
        """An array as a row of the one that `roaming` imagines."""
        if isinstance(base, Sequence) and base.variable in self.rows:
            return base
        if isinstance(base, Place):
            raise self.refuse("a pointer that moves from one variable to another is not supported")
        kind = base.dtype, base.variable.rank + 1
        imagined = next((other for other in self.rows if (other.data.dtype, other.rank) == kind), None)
        real = self.rows.setdefault(imagined := imagined or self.variable("the arrays", *kind), [])
        real += [base.variable] * (base.variable not in real)
        return Sequence(imagined, (index(real.index(base.variable)), *base.prefix))

    def _construct(self, target: Sequence, arguments: Braces) -> None:
        """The constructors of `std::vector`."""
        items = arguments.items
        if not arguments.constructs or not items:
            # The listed values may be read from the vector that they replace.
            items = tuple(self._detached(item, target.variable) for item in items)
            if self.is_fixed(target):
                self._initialize(target, self._fixed[target.variable, target.rank], Braces(items))
                return
            self.store(target.length, index(0))
            for item in items:
                self.push(target, item)
        elif isinstance(items[0], Sequence | Braces) and len(items) == 1:
            self.set(target, items[0])
        elif isinstance(items[0], Pointer | PointerVariable | Sequence) and len(items) == 2:
            first = self.frozen(items[0])
            self.generate(target, self.distance(first, items[1]), lambda at: self.element(first, at))
        else:
            length = self.snapshot(self.position(items[0]))
            filler = self._detached(items[1], target.variable) if len(items) > 1 else Braces(())
            self.store(target.length, index(0))
            self.resize(target, length, filler)

    def _detached(self, value: Value, variable: Variable) -> Value:
        """The value as it is now, whatever happens to a variable."""
        if isinstance(value, Braces):
            return Braces(tuple(self._detached(item, variable) for item in value.items), value.constructs)
        if isinstance(value, Sequence) and value.variable == variable:
            return self.create("a temporary", None, value)
        return self.frozen(value)

    def push(self, target: Sequence, item: Value) -> None:
        self.set(target.at(target.length.value), item)
        self.store(target.length, target.length.value + 1)

    def resize(self, target: Sequence, length: Term, filler: Value) -> None:
        length, filler = self.snapshot(length), self.frozen(filler)
        # The trip count is the new length alone: the old one of a row may be known only later.
        with self.counted(length) as position:
            with self.nested() as grow:
                self.set(target.at(position), filler)
            self.emit(If(position >= target.length.value, tuple(grow)))
        self.store(target.length, apply("maximum", length, 0))


def _subscripts(base: Sequence | Place) -> tuple[Term, ...]:
    return base.prefix if isinstance(base, Sequence) else base.subscripts


def _same_array(a: Sequence | Place | None, b: Sequence | Place | None) -> bool:
    if isinstance(a, Sequence) and isinstance(b, Sequence):
        return a.variable == b.variable and a.rank == b.rank
    return a == b


def _field_values(initial: Value, fields: int) -> list[Value]:
    if isinstance(initial, Record):
        return list(initial.fields.values())
    return [*initial.items, *[Braces(())] * fields] if isinstance(initial, Braces) else [None] * fields
