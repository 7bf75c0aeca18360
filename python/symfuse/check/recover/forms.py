"""Forms: expressions with the positions of their input elements left open.

A value is a form and a row of parameters, one position for each input that the form reads. Values at
different locations mostly share a form, which is why one proof covers them. A `Fold` is a loop recovered
from its iterations: its body's parameters advance by fixed strides.
"""

from dataclasses import dataclass

import numpy as np

from symfuse.check.arrays import distinct_rows, members
from symfuse.check.execute.graph import CAPACITY, FIRST_CONSTANT
from symfuse.prove.context import TooLarge
from symfuse.ptx.pages import grown

Box = tuple[tuple[int, tuple[int, ...]], ...]
"""Nested loops: for each, its count and the stride of each parameter."""
_WIDEST = 20_000


@dataclass(frozen=True)
class Element:
    tensor: int
    drift: int


@dataclass(frozen=True)
class Fixed:
    """A constant or a poison of the graph."""

    identifier: int


@dataclass(frozen=True)
class Apply:
    """An operator; associative ones take any number of operands. Parameters follow the operands' order."""

    op: str
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Fold:
    reduction: str
    body: int
    box: Box


@dataclass(frozen=True)
class Pick:
    """`body`, with its parameters moved by `strides` times the value of `index`, whose parameters come
    first."""

    index: int
    body: int
    strides: tuple[int, ...]


Form = Element | Fixed | Apply | Fold | Pick


def _parts(form: Form) -> tuple[int, ...]:
    match form:
        case Apply(_, operands):
            return operands
        case Fold(_, body, _):
            return (body,)
        case Pick(index, body, _):
            return index, body
    return ()


@dataclass(frozen=True)
class Described:
    """For each value, its form and where its parameters are kept; for an `Element`, the position itself."""

    forms: np.ndarray
    places: np.ndarray

    def __getitem__(self, where: np.ndarray | slice) -> "Described":
        return Described(self.forms[where], self.places[where])

    def __setitem__(self, where: np.ndarray | slice, other: "Described") -> None:
        self.forms[where], self.places[where] = other.forms, other.places

    def grown(self, length: int) -> "Described":
        return Described(grown(self.forms, length), grown(self.places, length))

    @staticmethod
    def empty(shape: int | tuple[int, ...]) -> "Described":
        return Described(np.zeros(shape, np.int32), np.zeros(shape, np.int32))


class Forms:
    """Forms by number, from 1."""

    def __init__(self) -> None:
        self.table: list[Form] = [Fixed(0)]
        self.widths = [0]
        self.poisoned = [False]
        self._numbers: dict[Form, int] = {}
        self._pool = np.zeros(1 << 20, np.int32)
        self._used = 0

    def __getitem__(self, number: int) -> Form:
        return self.table[number]

    def number(self, form: Form) -> int:
        if form not in self._numbers:
            parts = _parts(form)
            width = 1 if isinstance(form, Element) else sum(self.widths[part] for part in parts)
            if width > _WIDEST:
                raise TooLarge("an output's expression is long and has no regular loops to recover")
            self._numbers[form] = len(self.table)
            self.table.append(form)
            self.widths.append(width)
            is_poison = isinstance(form, Fixed) and form.identifier < FIRST_CONSTANT
            self.poisoned.append(is_poison or any(self.poisoned[part] for part in parts))
        return self._numbers[form]

    def parameters(self, form: int, places: np.ndarray) -> np.ndarray:
        """A matrix with a row for each place."""
        if isinstance(self.table[form], Element):
            return places[..., None]
        return self._pool[places[..., None] + np.arange(self.widths[form], dtype=np.int32)]

    def keep(self, form: int, parameters: np.ndarray) -> Described:
        return Described(np.full(len(parameters), form, np.int32), self.store(form, parameters))

    def store(self, form: int, parameters: np.ndarray) -> np.ndarray:
        if isinstance(self.table[form], Element):
            return parameters[:, 0]
        start, self._used = self._used, self._used + parameters.size
        if self._used > 2 * CAPACITY:
            raise TooLarge("the outputs' expressions are too many to hold")
        self._pool = grown(self._pool, self._used)
        self._pool[start : self._used] = parameters.ravel()
        return (start + np.arange(len(parameters)) * parameters.shape[1]).astype(np.int32)

    def compose(self, op: str, operands: Described, commutative: bool) -> Described:
        """Apply an operator to each row of described operands."""
        if commutative:
            order = np.argsort(operands.forms, axis=1, kind="stable")
            operands = Described(
                *(np.take_along_axis(x, order, axis=1) for x in (operands.forms, operands.places))
            )
        result = Described.empty(len(operands.forms))
        for rows in members(distinct_rows(operands.forms)[1]):
            parts = operands.forms[rows[0]].tolist()
            columns = [
                self.parameters(part, operands.places[rows, index]) for index, part in enumerate(parts)
            ]
            result[rows] = self.keep(self.number(Apply(op, tuple(parts))), np.concatenate(columns, axis=1))
        return result

    def elements(self, number: int) -> list[Element]:
        """What each parameter of a form indexes."""
        form = self.table[number]
        if isinstance(form, Element):
            return [form]
        return [element for part in _parts(form) for element in self.elements(part)]
