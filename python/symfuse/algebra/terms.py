"""Terms over named axes: the one representation of what a tensor program computes.

A term is a scalar expression with free axes, so it stands for one value at each point of those axes:

    m, n, k = Axis("m", 8), Axis("n", 64), Axis("k", 32)
    x, w = Tensor("x", (8, 32), DType.F32), Tensor("w", (64, 32), DType.F32)
    projection = reduce("sum", k, x[m, k] * w[n, k])

Terms are interned, so `is` and `==` both compare structure. Build them with `symfuse.algebra.build`.
"""

from __future__ import annotations

import math
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

from symfuse.algebra import intervals
from symfuse.algebra.dtypes import DType
from symfuse.algebra.intervals import Interval
from symfuse.algebra.operators import OPERATORS, Accuracy
from symfuse.algebra.reductions import REDUCTIONS


def _digest(value: object) -> int:
    """A hash that is the same in every process, so that no order depends on a seed."""
    return zlib.crc32(repr(value).encode())


class _Arithmetic:
    """Python's operators as spellings of `apply`."""

    __slots__ = ()

    # fmt: off
    def __add__(self: Any, other: Operand) -> Term: return Term.apply("add", self, other)
    def __radd__(self: Any, other: Operand) -> Term: return Term.apply("add", other, self)
    def __sub__(self: Any, other: Operand) -> Term: return Term.apply("sub", self, other)
    def __rsub__(self: Any, other: Operand) -> Term: return Term.apply("sub", other, self)
    def __mul__(self: Any, other: Operand) -> Term: return Term.apply("mul", self, other)
    def __rmul__(self: Any, other: Operand) -> Term: return Term.apply("mul", other, self)
    def __truediv__(self: Any, other: Operand) -> Term: return Term.apply("div", self, other)
    def __rtruediv__(self: Any, other: Operand) -> Term: return Term.apply("div", other, self)
    def __floordiv__(self: Any, other: Operand) -> Term: return Term.apply("floordiv", self, other)
    def __mod__(self: Any, other: Operand) -> Term: return Term.apply("mod", self, other)
    def __neg__(self: Any) -> Term: return Term.apply("neg", self)
    def __lt__(self: Any, other: Operand) -> Term: return Term.apply("lt", self, other)
    def __le__(self: Any, other: Operand) -> Term: return Term.apply("le", self, other)
    def __gt__(self: Any, other: Operand) -> Term: return Term.apply("lt", other, self)
    def __ge__(self: Any, other: Operand) -> Term: return Term.apply("le", other, self)
    def __and__(self: Any, other: Operand) -> Term: return Term.apply("and", self, other)
    def __or__(self: Any, other: Operand) -> Term: return Term.apply("or", self, other)
    def __invert__(self: Any) -> Term: return Term.apply("xor", self, -1)
    # fmt: on


@dataclass(frozen=True)
class Axis(_Arithmetic):
    """An index that runs over 0 <= i < extent. In arithmetic it stands for that index."""

    name: str
    extent: Size
    _hash: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((_digest(self.name), self.extent)))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Tensor:
    """A dense, row-major array. `constant` says that its data is fixed when the module loads."""

    name: str
    shape: tuple[Size, ...]
    dtype: DType
    constant: bool = False
    _hash: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", _digest(self.name))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, indices: Operand | tuple[Operand, ...]) -> Term:
        return Term.load(self, indices if isinstance(indices, tuple) else (indices,))


class Term(_Arithmetic):
    """One node. By `op`, its `attr` and `args` are:

    | op | attr | args |
    |---|---|---|
    | `const` | the value | |
    | `axis` | the Axis | |
    | `size` | the name of a run-time extent, never negative | |
    | `scalar` | the name of any other run-time scalar | |
    | `state` | the name of a value that a loop carries | its axes, as `axis` terms |
    | `load` | the Tensor; outside it, a load reads zero | one `index` term a dimension |
    | `cast` | | the operand |
    | a key of OPERATORS | | the operands |
    | a key of REDUCTIONS | the Axis that it binds | the body |

    A reduction may bind an axis that is also free around it. `bounds` encloses the term's values, and
    `height` counts the nodes on its longest path.

    Terms match by structure, as in `case Term("exp", (Term("sub", (a, b)),))`.
    """

    __slots__ = ("__weakref__", "args", "attr", "bounds", "dtype", "free", "height", "key", "op")
    __match_args__ = ("op", "args")
    _interned: ClassVar[weakref.WeakValueDictionary[tuple[Any, ...], Term]] = weakref.WeakValueDictionary()

    # The modules that construct and print terms stand on this one. The package puts their functions here, for
    # Python's operators to call.
    apply: ClassVar[Callable[..., Term]]
    load: ClassVar[Callable[..., Term]]
    show: ClassVar[Callable[..., str]]

    op: str
    args: tuple[Term, ...]
    dtype: DType
    attr: Any
    free: frozenset[Axis]
    bounds: Interval
    height: int
    key: int

    def __new__(cls, op: str, args: tuple[Term, ...], dtype: DType, attr: Any = None) -> Term:
        # A constant goes by its spelling: NaN must equal itself, and -0.0 must differ from 0.0.
        identity = op, args, dtype.spelling, repr(attr) if op == "const" else attr
        if (term := cls._interned.get(identity)) is not None:
            return term
        term = cls._interned[identity] = object.__new__(cls)
        term.op, term.args, term.dtype, term.attr = op, args, dtype, attr
        term.key = hash((_digest((op, dtype, attr)), attr if isinstance(attr, Axis) else 0, args))
        term.free = frozenset([attr]) if op == "axis" else frozenset().union(*(arg.free for arg in args))
        if op in REDUCTIONS:
            term.free -= {attr}
        term.height = 1 + max((arg.height for arg in args), default=0)
        term.bounds = _bounds(term)
        return term

    def __hash__(self) -> int:
        return self.key

    def __reduce__(self) -> tuple[Any, ...]:
        return Term, (self.op, self.args, self.dtype, self.attr)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value; compare it with `is`")

    def __repr__(self) -> str:
        return Term.show(self)

    @property
    def is_reduction(self) -> bool:
        return self.op in REDUCTIONS

    @property
    def accuracy(self) -> Accuracy:
        """Of this node's own step. A reduction that rounds may do so in any order."""
        if self.op in OPERATORS:
            return OPERATORS[self.op].accuracy
        if self.is_reduction:
            return Accuracy.EXACT if REDUCTIONS[self.op].selects else Accuracy.RELATIVE
        return Accuracy.ROUNDED if self.op == "cast" else Accuracy.EXACT


Size = int | Term
Operand = Term | Axis | int | float


def _bounds(term: Term) -> Interval:
    widest = intervals.EVERYTHING if term.dtype.is_float else term.dtype.limits
    operands = [arg.bounds for arg in term.args]
    if term.op == "const":
        found = (term.attr, term.attr) if term.attr == term.attr else widest
    elif term.op == "axis":
        extent = term.attr.extent
        found = 0, max(0, (extent if isinstance(extent, int) else extent.bounds[1]) - 1)
    elif term.op == "size":
        found = 0, math.inf
    elif term.op == "cast" and not term.args[0].dtype.is_float and not term.dtype.is_float:
        found = operands[0]
    elif term.op == "cast" and term.dtype.is_float:
        found = term.dtype.fit(operands[0][0]), term.dtype.fit(operands[0][1])
    elif term.op == "sum" and term.dtype.is_float:
        found = intervals.multiply(operands[0], (0, math.inf))
    elif term.op == "sum" and isinstance(term.attr.extent, int):
        found = intervals.multiply(operands[0], (0, term.attr.extent))
    elif term.op == "mul" and term.args[0] is term.args[1]:
        found = intervals.multiply(*[intervals.absolute(operands[0])] * 2)
    elif term.op in OPERATORS and not (OPERATORS[term.op].compares and term.args[0].dtype.is_float):
        found = OPERATORS[term.op].range(*operands)
    else:
        found = widest
    # An integer result that may leave its type wraps to anything.
    return found if widest[0] <= found[0] and found[1] <= widest[1] else widest


def walk(*roots: Term) -> Iterator[Term]:
    """Every distinct subterm, operands before their users."""
    return iter(_subterms(roots))


@lru_cache(maxsize=2048)
def _subterms(roots: tuple[Term, ...]) -> tuple[Term, ...]:
    found: dict[Term, None] = {}
    stack: list[tuple[Term | None, Iterator[Term]]] = [(None, iter(roots))]
    while stack:
        for operand in stack[-1][1]:
            if operand not in found:
                stack.append((operand, iter(operand.args)))
                break
        else:
            if (term := stack.pop()[0]) is not None:
                found[term] = None
    return tuple(found)


def ordered(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Axes in an order that depends on nothing but themselves."""
    return tuple(sorted(axes, key=lambda axis: (axis.name, hash(axis))))


def tensors_of(*roots: Term) -> tuple[Tensor, ...]:
    """The tensors that the terms load, in order of first use."""
    return tuple(dict.fromkeys(term.attr for term in walk(*roots) if term.op == "load"))
