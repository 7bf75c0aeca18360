"""Indices as sums of registers with constant coefficients.

The elements of a thread differ only in the constant, which becomes an instruction's immediate offset. The
rest is added up from the outermost loop inward, so a step pays only for the part that moves. The ranges of
the registers settle most masks at compile time, and keep the arithmetic in 32 bits wherever it fits.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from symfuse.algebra import DType, intervals
from symfuse.algebra.intervals import Interval
from symfuse.cuda.code import Code, Register

# Two numbers within this add up, or subtract, in 32 bits.
_LIMIT = 1 << 30
MOST_COUNT = _LIMIT


@dataclass(frozen=True)
class Variable:
    """A signed register, and the range of its values."""

    register: Register
    bounds: Interval


@dataclass(frozen=True)
class Linear:
    terms: Mapping[Variable, int]
    constant: int = 0

    @staticmethod
    def of(value: Register | int, bounds: Interval = intervals.EVERYTHING) -> Linear:
        if isinstance(value, int):
            return Linear({}, value)
        if value.constant is not None:
            return Linear({}, int(value.constant))
        lowest, highest = value.dtype.limits
        return Linear({Variable(value, (max(bounds[0], lowest), min(bounds[1], highest))): 1})

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        terms = dict(self.terms)
        for variable, coefficient in other.terms.items():
            terms[variable] = terms.get(variable, 0) + coefficient
        nonzero = {variable: weight for variable, weight in terms.items() if weight}
        return Linear(nonzero, self.constant + other.constant)

    def __sub__(self, other: Linear | int) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        terms = {variable: weight * factor for variable, weight in self.terms.items() if factor}
        return Linear(terms, self.constant * factor)

    @property
    def moving(self) -> Linear:
        """All but the constant."""
        return Linear(self.terms)

    @property
    def bounds(self) -> Interval:
        ends = [(term.bounds[0] * weight, term.bounds[1] * weight) for term, weight in self.terms.items()]
        return self.constant + sum(map(min, ends)), self.constant + sum(map(max, ends))


def narrowest(*ranges: Interval) -> DType:
    fits = all(low >= -2 * _LIMIT and high < 2 * _LIMIT for low, high in ranges)
    return DType.I32 if fits else DType.I64


def value(code: Code, index: Linear, dtype: DType | None = None) -> Register:
    """The index in a register of a type that holds it."""
    dtype = dtype or narrowest(index.bounds)
    variables = sorted(index.terms, key=lambda term: (term.register.scope.depth, term.register.number))
    parts = []
    for _, same in groupby(variables, lambda variable: (variable.register.scope, variable.register.dtype)):
        group = Linear({variable: index.terms[variable] for variable in same})
        # Arithmetic wraps, so only the sum has to fit the type.
        inner = DType.I32 if dtype is DType.I32 else narrowest(group.bounds)
        products = []
        for variable, weight in group.terms.items():
            register = code.cast(variable.register, inner)
            products.append(register if weight == 1 else code.apply("mul", register, inner.fit(weight)))
        parts.append(code.cast(_total(code, products), dtype))
    if index.constant or not parts:
        parts.append(code.constant(dtype.fit(index.constant), dtype))
    return _total(code, parts)


def _total(code: Code, parts: list[Register]) -> Register:
    total = parts[0]
    for part in parts[1:]:
        total = code.apply("add", total, part)
    return total


def multiply(code: Code, a: Linear, b: Linear) -> Linear:
    product = a * b.constant + b.moving * a.constant
    if not a.terms or not b.terms:
        return product
    bounds = intervals.multiply(a.moving.bounds, b.moving.bounds)
    factors = (value(code, factor.moving, narrowest(bounds)) for factor in (a, b))
    return product + Linear.of(code.apply("mul", *factors), bounds)


def divide(code: Code, index: Linear, divisor: Linear) -> tuple[Linear, Linear]:
    """The flooring quotient and its remainder."""
    whole, rest = Linear.of(0), index
    if not divisor.terms and (step := divisor.constant) > 0:
        exact = {variable: weight // step for variable, weight in index.terms.items() if weight % step == 0}
        whole = Linear(exact, index.constant // step)
        rest = index - whole * step
        low, high = rest.bounds
        if low >= 0 and high < step:
            return whole, rest
    dtype, bounds = narrowest(rest.bounds, divisor.bounds), intervals.floordiv(rest.bounds, divisor.bounds)
    operands = [value(code, operand, dtype) for operand in (rest, divisor)]
    if rest.bounds[0] >= 0 < divisor.bounds[0]:
        quotient = code.pure("unsigned quotient", operands, dtype, lambda a, b: a // b)
        remainder = code.pure("unsigned remainder", operands, dtype, lambda a, b: a % b)
    else:
        quotient, remainder = code.apply("floordiv", *operands), code.apply("mod", *operands)
    modulo = intervals.modulo(rest.bounds, divisor.bounds)
    return whole + Linear.of(quotient, bounds), Linear.of(remainder, modulo)


def compare(name: str, code: Code, a: Linear, b: Linear) -> Register:
    """`lt`, `le`, `eq` or `ne`, as one 32-bit comparison of a shared register with a constant."""
    gap = a - b
    always, possible = intervals.comparison(name)(gap.bounds, (0, 0))
    if always == possible:
        return code.constant(always, DType.BOOL)
    if abs(gap.constant) >= _LIMIT:
        return code.apply(name, value(code, a, DType.I64), value(code, b, DType.I64))
    moving = value(code, gap.moving)
    if moving.dtype is DType.I64:
        moving = code.cast(code.apply("minimum", code.apply("maximum", moving, -_LIMIT), _LIMIT), DType.I32)
    return code.apply(name, moving, -gap.constant)


def extreme(name: str, code: Code, a: Linear, b: Linear) -> Linear:
    """`minimum` or `maximum`."""
    low, high = (a - b).bounds
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (name == "maximum") else b
    dtype, pick = narrowest(a.bounds, b.bounds), max if name == "maximum" else min
    bounds = pick(a.bounds[0], b.bounds[0]), pick(a.bounds[1], b.bounds[1])
    return Linear.of(code.apply(name, value(code, a, dtype), value(code, b, dtype)), bounds)


def count(code: Code, index: Linear) -> Linear:
    """A number of tiles or blocks, which the hardware holds in 32 bits."""
    if not index.terms or narrowest(index.bounds) is DType.I32:
        return index
    return Linear.of(value(code, index, DType.I32), index.bounds)


OPERATORS: dict[str, Callable[[Code, Linear, Linear], Linear | Register]] = {
    "add": lambda code, a, b: a + b,
    "mul": multiply,
    "floordiv": lambda code, a, b: divide(code, a, b)[0],
    "mod": lambda code, a, b: divide(code, a, b)[1],
    **{name: partial(extreme, name) for name in ("minimum", "maximum")},
    **{name: partial(compare, name) for name in ("lt", "le", "eq", "ne")},
}
