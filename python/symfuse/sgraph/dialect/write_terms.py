"""Terms as ops, and the declarations of the axes and tensors that they name.

The writer makes text: MLIR parses a few thousand ops several times faster than the bindings build them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import count

import numpy as np

from symfuse.algebra import Axis, Definition, DType, Size, Tensor, Term, index
from symfuse.sgraph.dialect.syntax import CHAINED_OPERATORS, INDEX_OPERATORS, name_of

# An attribute repeats what a term shares, so a longer index is written as ops instead.
_LONGEST_INDEX = 200
_NEEDS_ESCAPE = re.compile(r'[\x00-\x1f"\\]')


def quoted(text: str) -> str:
    return '"' + _NEEDS_ESCAPE.sub(lambda found: f"\\{ord(found[0]):02X}", text) + '"'


def array(elements: Iterable[str]) -> str:
    return f"[{', '.join(elements)}]"


def number(value: float, dtype: DType) -> str:
    """A float goes by its bits, which spell infinities and NaN too. MLIR prints it in decimal."""
    if dtype is DType.BOOL:
        return "true" if value else "false"
    if dtype.is_float:
        return f"0x{np.array(value, dtype.numpy).view(f'u{dtype.numpy.itemsize}').item():X} : {dtype}"
    return f"{value} : {dtype}"


def scalar_attribute(term: Term) -> str:
    if term.op == "size":
        return f"#sgraph.size<{quoted(term.attr)}>"
    return f"#sgraph.scalar<{quoted(term.attr)}, {term.dtype}>"


def container(name: str, attributes: Mapping[str, str], body: Iterable[str]) -> str:
    """An op with one block and no operands."""
    return "\n".join([f'"sgraph.{name}"() ({{ ^body:', *body, f"}}) {_dictionary(attributes)} : () -> ()"])


def _dictionary(attributes: Mapping[str, str]) -> str:
    return "{" + ", ".join([f"{name} = {value}" for name, value in attributes.items()]) + "}"


class Scope:
    """The axes and tensors that a program, a variant or a family names, each declared at its first use."""

    def __init__(self, outer: Scope | None = None) -> None:
        self._labels: dict[Axis | Tensor, str] = dict(outer._labels) if outer else {}
        self._taken: set[tuple[type, str]] = set(outer._taken) if outer else set()
        self._indices: dict[Term, str | None] = {}
        self.value_numbers = count()
        self.declarations = Block(self)

    def label(self, named: Axis | Tensor) -> str:
        return self._labels.get(named) or self._declare(named)

    def labels(self, named: Iterable[Axis | Tensor]) -> str:
        return array(map(self.label, named))

    def index(self, term: Term) -> str | None:
        """The attribute that spells an index, if one does."""
        if term.dtype is not DType.INDEX:
            return None
        if term not in self._indices:
            text = self._index(term)
            self._indices[term] = None if text and term.args and len(text) > _LONGEST_INDEX else text
        return self._indices[term]

    def _index(self, term: Term) -> str | None:
        if term.op == "const":
            return str(term.attr)
        if term.op == "axis":
            return self.label(term.attr)
        if term.op in ("size", "scalar"):
            return scalar_attribute(term)
        if term.op not in INDEX_OPERATORS:
            return None
        operands = list(term.args)
        while term.op in CHAINED_OPERATORS and operands[0].op == term.op:
            operands[:1] = operands[0].args
        texts = [text for operand in operands if (text := self.index(operand))]
        return f"#sgraph.{term.op}<{array(texts)}>" if len(texts) == len(operands) else None

    def _declare(self, named: Axis | Tensor) -> str:
        candidates = (named.name + (f"#{rank}" if rank > 1 else "") for rank in count(1))
        free = (each for each in candidates if (type(named), each) not in self._taken)
        label = next(each for each in free if name_of(each) == named.name)
        self._taken.add((type(named), label))
        name = self._labels[named] = quoted(label)
        if isinstance(named, Axis):
            (extent,), computed = self.declarations.indices([named.extent])
            self.declarations.add("axis", computed, {"name": name, "extent": extent})
        else:
            shape, computed = self.declarations.indices(named.shape)
            attributes = {"name": name, "shape": array(shape), "element": str(named.dtype)}
            self.declarations.add(
                "tensor", computed, attributes | ({"constant": "unit"} if named.constant else {})
            )
        return name


class Block:
    """The ops of one block. A term is written once; loads of whole tiles go to `loads`."""

    def __init__(self, scope: Scope, loads: list[str] | None = None) -> None:
        self.scope = scope
        self.lines: list[str] = []
        self._loads = self.lines if loads is None else loads
        self._values: dict[Term, str] = {}

    def add(self, name: str, operands: Iterable[Term] = (), attributes: Mapping[str, str] = {}) -> None:
        """An op with no result, after the ops that compute its operands."""
        operands = tuple(operands)
        self._compute(operands)
        self.lines.append(f"{self._op(name, operands, attributes)} -> ()")

    def add_definition(self, name: str, definition: Definition) -> None:
        attributes = {
            "tensor": self.scope.label(definition.tensor),
            "axes": self.scope.labels(definition.axes),
        }
        self.add(name, [definition.term], attributes)

    def indices(self, sizes: Iterable[Size]) -> tuple[list[str], list[Term]]:
        """An attribute for each index, and the indices that have to be operands."""
        terms = [each if isinstance(each, Term) else index(each) for each in sizes]
        texts = [self.scope.index(term) for term in terms]
        computed = [term for term, text in zip(terms, texts) if text is None]
        return [text or "#sgraph.operand" for text in texts], computed

    def _compute(self, terms: tuple[Term, ...]) -> None:
        # No recursion: a long chain of operators is deeper than Python's stack.
        stack: list[tuple[Term, tuple[str, Iterable[Term], dict[str, str]] | None]]
        stack = [(term, None) for term in reversed(terms)]
        while stack:
            term, spelling = stack.pop()
            if term in self._values:
                continue
            if spelling is None:
                spelling = self._spelling(term)
                stack.append((term, spelling))
                stack += [(operand, None) for operand in reversed([*spelling[1]])]
                continue
            value = self._values[term] = f"%t{next(self.scope.value_numbers)}"
            lines = self._loads if term.op == "load" and not spelling[1] else self.lines
            lines.append(f"{value} = {self._op(*spelling)} -> {term.dtype}")

    def _spelling(self, term: Term) -> tuple[str, Iterable[Term], dict[str, str]]:
        if expression := self.scope.index(term):
            return "index", (), {"value": expression}
        if term.op == "const":
            return "constant", (), {"value": number(term.attr, term.dtype)}
        if term.op == "scalar":
            return "argument", (), {"name": quoted(term.attr)}
        if term.op in ("load", "state"):
            subscripts, computed = self.indices(term.args)
            named = (
                {"tensor": self.scope.label(term.attr)} if term.op == "load" else {"name": quoted(term.attr)}
            )
            return term.op, computed, named | {"at": array(subscripts)}
        if term.op == "cast":
            return "cast", term.args, {}
        if term.is_reduction:
            return "reduce", term.args, {"operator": f'"{term.op}"', "over": self.scope.label(term.attr)}
        return "map", term.args, {"operator": f'"{term.op}"'}

    def _op(self, name: str, operands: Iterable[Term], attributes: Mapping[str, str]) -> str:
        values = ", ".join([self._values[operand] for operand in operands])
        types = ", ".join([operand.dtype.spelling for operand in operands])
        return f'"sgraph.{name}"({values}) {_dictionary(attributes)} : ({types})'
