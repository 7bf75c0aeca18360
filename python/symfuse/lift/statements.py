"""The imperative program that every front end produces.

Each variable is a Tensor, of rank 0 for a scalar, and an expression is a term that loads the variables'
current values. Pointers, vectors, calls and `for` loops are gone: they are offsets, lengths and `While`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from symfuse.algebra import DType, Tensor, Term, as_size, scalar, size, tensors_of
from symfuse.errors import SymfuseError

UNBOUNDED = size("#unbounded")
"""The extent of what has no known end. A '#' keeps a name of ours apart from every name in the source."""
ROW = "a row"
"""The name of a variable that says which array or row a pointer points into."""


class Refusal(SymfuseError):
    """Valid source that cannot be lifted and proved."""

    def placed(self, location: str | None) -> Refusal:
        """The same refusal, at a location if it has none yet."""
        return Refusal(self.message, self.location or location)


@dataclass(frozen=True)
class Declare:
    """From here on the variable holds no value."""

    target: Tensor


@dataclass(frozen=True)
class Store:
    target: Tensor
    subscripts: tuple[Term, ...]
    value: Term
    location: str


@dataclass(frozen=True)
class Fill:
    """Every element of an array takes one value."""

    target: Tensor
    value: Term


@dataclass(frozen=True)
class Copy:
    """One array takes all the elements of another."""

    target: Tensor
    source: Tensor


@dataclass(frozen=True)
class If:
    condition: Term
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class While:
    """Run `head`, leave unless `condition` holds, run `body`, and start again."""

    head: Body
    condition: Term
    body: Body
    location: str


@dataclass(frozen=True, eq=False)
class Label:
    """The end of a labelled statement."""

    word: str


@dataclass(frozen=True)
class Labelled:
    label: Label
    body: Body


@dataclass(frozen=True)
class Jump:
    """`break`, `continue` or `return`."""

    label: Label
    location: str


@dataclass(frozen=True)
class Abort:
    """The source raises or prints here, which no tensor program does. An assertion `may_continue` instead."""

    location: str
    may_continue: bool = False
    reason: str = "the function may print or stop with an error here"
    prints: bool = False


@dataclass(frozen=True)
class Expect:
    """A hint: the condition is almost surely meant to hold, if need be by parameters not being negative.

    One `about_lengths` may also ask of arrays that they be long enough. With a `refusal` it is no hint: the
    lifted function checks the condition, or is refused.
    """

    condition: Term
    about_lengths: bool = False
    refusal: Refusal | None = None


Statement = Declare | Store | Fill | Copy | If | While | Labelled | Jump | Abort | Expect
Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Variable:
    """Elements, and for each dimension the lengths: `lengths[1][i]` is the length of row i."""

    data: Tensor
    lengths: tuple[Tensor, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.data.shape)


@dataclass(frozen=True)
class Parameter:
    """An argument, or with a dot in its name a field of one. The caller sees writes to a `shared` one.

    An `optional` one is an array whose default is None. Where its type was guessed, it `rejects` the kinds of
    argument that the source treats otherwise, and `may_wrap` if the source would compute on integers in it.

    What one stage hands to the next is a parameter too, with an '@' in its name and known `lengths`.
    """

    name: str
    variable: Variable
    dtype: DType
    shared: bool = False
    default: float | None = None
    optional: bool = False
    is_pointer: bool = False
    rejects: frozenset[str] = frozenset()
    may_wrap: bool = False
    lengths: tuple[Term, ...] = ()

    @property
    def shape(self) -> tuple[Term, ...]:
        return self.lengths or tuple(
            size(f"{self.name}.shape[{place}]") for place in range(self.variable.rank)
        )

    @property
    def tensor(self) -> Tensor:
        """The array as it is on entry."""
        return Tensor(self.name, tuple(map(as_size, self.shape)), self.dtype)

    @property
    def given(self) -> Term:
        """Whether a pointer is not null."""
        return scalar(f"{self.name} is not None", DType.BOOL)


@dataclass(frozen=True)
class Function:
    """`signature` names the source's own parameters, and `integer` is its language's `int`.

    `arrays` are all the variables that have elements. Python's variables in `whole` hold integers if the
    named parameters do, whose types were guessed. `declared` has the shapes that the source writes down, and
    `files` were read for it.
    """

    name: str
    location: str
    parameters: tuple[Parameter, ...]
    body: Body
    results: tuple[Variable, ...]
    assumptions: tuple[str, ...]
    signature: tuple[str, ...]
    integer: DType
    arrays: tuple[Variable, ...] = ()
    whole: Mapping[Tensor, frozenset[str]] = field(default_factory=dict)
    declared: Mapping[str, tuple[Term | None, ...]] = field(default_factory=dict)
    files: frozenset[Path] = frozenset()

    @property
    def is_python(self) -> bool:
        """Whether the source's integers have no limit."""
        return self.integer is DType.I64


def source_name(variable: Tensor) -> str:
    """What the user calls a variable."""
    return variable.name.partition("#")[0]


def is_intermediate(name: str) -> bool:
    """Whether an array or a number is made by the lifted function, for a later stage."""
    return "@" in name


def flatten(body: Body) -> Iterator[Statement]:
    """Every statement, at any depth."""
    for statement in body:
        yield statement
        if isinstance(statement, If):
            yield from flatten(statement.then + statement.otherwise)
        elif isinstance(statement, While):
            yield from flatten(statement.head + statement.body)
        elif isinstance(statement, Labelled):
            yield from flatten(statement.body)


def terms_of(statement: Statement) -> tuple[Term, ...]:
    """The expressions of the statement itself, not of those nested in it."""
    if isinstance(statement, Store):
        return (*statement.subscripts, statement.value)
    if isinstance(statement, Fill):
        return (statement.value,)
    return (statement.condition,) if isinstance(statement, If | While | Expect) else ()


def reads(body: Body) -> Iterator[Tensor]:
    """Each variable, once for every statement that reads it."""
    for statement in flatten(body):
        yield from (statement.source,) if isinstance(statement, Copy) else tensors_of(*terms_of(statement))


def modified(body: Body) -> list[Tensor]:
    writes = (
        statement for statement in flatten(body) if isinstance(statement, Store | Fill | Copy | Declare)
    )
    return list(dict.fromkeys(write.target for write in writes))


def map_bodies(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    """The statement with `change` applied to each list of statements directly inside it."""
    if isinstance(statement, If):
        return replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
    if isinstance(statement, While):
        return replace(statement, head=change(statement.head), body=change(statement.body))
    return replace(statement, body=change(statement.body)) if isinstance(statement, Labelled) else statement
