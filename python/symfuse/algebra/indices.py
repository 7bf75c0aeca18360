"""Index arithmetic in canonical form: an integer polynomial over axes, sizes and opaque atoms.

Equal polynomials are the same term, and divisions are simplified by the axes' ranges, so that
`(8 * h + g) // 8` is `h` and `64 * (k // 64) + k % 64` is `k`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, reduce

from symfuse.algebra.dtypes import DType
from symfuse.algebra.terms import Axis, Size, Term

Monomial = tuple[Term, ...]
Polynomial = dict[Monomial, int]


def _number(value: int) -> Term:
    return Term("const", (), DType.INDEX, value)


def _node(op: str, *args: Term) -> Term:
    return Term(op, args, DType.INDEX)


def _sorted(atoms: Sequence[Term]) -> Monomial:
    return tuple(sorted(atoms, key=hash))


@lru_cache(maxsize=1 << 16)
def _expanded(term: Term) -> tuple[tuple[Monomial, int], ...]:
    if term.op == "const":
        return (((), term.attr),) if term.attr else ()
    if term.op not in ("add", "mul"):
        return (((term,), 1),)
    combine = _sum if term.op == "add" else _product
    return tuple(combine(*map(polynomial, term.args)).items())


def polynomial(term: Term) -> Polynomial:
    """The coefficient of each product of atoms in an index; the constant has the key `()`."""
    return dict(_expanded(term))


def _sum(a: Polynomial, b: Polynomial, scale: int = 1) -> Polynomial:
    total = {monomial: a.get(monomial, 0) + scale * b.get(monomial, 0) for monomial in a | b}
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Counter[Monomial] = Counter()
    for left, x in a.items():
        for right, y in b.items():
            total[_sorted(left + right)] += x * y
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def from_polynomial(terms: Polynomial) -> Term:
    terms = _recombined(terms)
    parts = []
    for monomial in sorted(terms, key=lambda atoms: (not atoms, -abs(terms[atoms]), hash(atoms))):
        factors = [*monomial] if terms[monomial] == 1 and monomial else [_number(terms[monomial]), *monomial]
        parts.append(reduce(lambda a, b: _node("mul", a, b), factors))
    return reduce(lambda a, b: _node("add", a, b), parts) if parts else _number(0)


def _recombined(terms: Polynomial) -> Polynomial:
    """d * (x // d) + x % d is x, and d * (x // d % e) + x % d is x % (d * e)."""
    for monomial, coefficient in terms.items():
        if len(monomial) != 1 or monomial[0].op != "mod" or len(terms) < 2:
            continue
        x, divisor = monomial[0].args
        high = _divide(x, divisor)
        pairs = [(high, x)]
        for other in terms:
            if len(other) == 1 and other[0].op == "mod" and other[0].args[0] is high:
                pairs.append((other[0], _modulo(x, arithmetic("mul", (divisor, other[0].args[1])))))
        for upper, whole in pairs:
            digits = _sum(_product(polynomial(upper), polynomial(divisor)), {monomial: 1})
            if all(terms.get(atoms) == coefficient * factor for atoms, factor in digits.items()):
                return _recombined(_sum(_sum(terms, digits, -coefficient), polynomial(whole), coefficient))
    return terms


@lru_cache(maxsize=1 << 16)
def arithmetic(name: str, args: tuple[Term, ...]) -> Term:
    """The canonical term for an operator on indices."""
    if name == "floordiv":
        return _divide(*args)
    if name == "mod":
        return _modulo(*args)
    if name == "neg":
        return from_polynomial(_sum({}, polynomial(args[0]), -1))
    a, b = map(polynomial, args)
    return from_polynomial(_product(a, b) if name == "mul" else _sum(a, b, 1 if name == "add" else -1))


def _split(x: Term, divisor: Term) -> tuple[Term, Term]:
    """(q, r) with x = q * divisor + r, where q takes every monomial that the divisor divides."""
    ((atoms, scale),) = polynomial(divisor).items()
    quotient: Polynomial = {}
    rest: Polynomial = {}
    for monomial, coefficient in polynomial(x).items():
        if not monomial and not atoms:
            quotient[()], rest[()] = divmod(coefficient, scale)
        elif coefficient % scale == 0 and Counter(atoms) <= Counter(monomial):
            quotient[_sorted(list((Counter(monomial) - Counter(atoms)).elements()))] = coefficient // scale
        else:
            rest[monomial] = coefficient
    return from_polynomial(_sum(quotient, {})), from_polynomial(_sum(rest, {}))


@lru_cache(maxsize=1 << 16)
def below(x: Term, limit: Size) -> bool:
    """Whether 0 <= x < limit follows from the ranges of the axes."""
    if x.op in ("floordiv", "mod") and _is_simple_divisor(divisor := x.args[1]):
        # A divisor of run-time size is not zero wherever the axis that it helps to span has a point.
        if x.op == "mod" and divisor is limit and _spans(x.args[0], divisor):
            return True
        if x.op == "floordiv" and below(x.args[0], divisor * limit):
            return True
    if x.bounds[0] < 0:
        return False
    if isinstance(limit, int) or limit.op == "const":
        return bool(x.bounds[1] < (limit if isinstance(limit, int) else limit.attr))
    highest: Polynomial = {}
    for monomial, coefficient in polynomial(x).items():
        product: Polynomial = {(): coefficient}
        for atom in monomial:
            if atom.op == "axis" and coefficient > 0:
                extent = atom.attr.extent
                last = _sum(polynomial(_number(extent) if isinstance(extent, int) else extent), {(): -1})
                product = _product(product, last)
            else:
                product = _product(product, {(atom,): 1})
        highest = _sum(highest, product)
    nonnegative = all(atom.bounds[0] >= 0 for monomial in polynomial(x) for atom in monomial)
    return nonnegative and from_polynomial(_sum(polynomial(limit), highest, -1)).bounds[0] >= 1


def _spans(x: Term, divisor: Term) -> bool:
    """Whether some axis of x has a multiple of the divisor as its extent."""
    extents = (axis.extent for axis in x.free if isinstance(axis.extent, Term))
    return any(_split(extent, divisor)[1] is _number(0) for extent in extents)


def _is_simple_divisor(divisor: Term) -> bool:
    return len(polynomial(divisor)) == 1 and divisor.bounds[0] >= 0 and divisor.bounds[1] > 0


def _common_digit(rest: Term, divisor: Term) -> tuple[int, Term, Term] | None:
    """(g, a, b) with rest = g * a + b and 0 <= b < g, for a proper factor g of the divisor."""
    if divisor.op == "const":
        factors = {math.gcd(coefficient, divisor.attr) for coefficient in polynomial(rest).values()}
        for factor in sorted(factors - {1, divisor.attr}, reverse=True):
            high, low = _split(rest, _number(factor))
            if below(low, factor):
                return factor, high, low
    return None


def _divide(x: Term, divisor: Term) -> Term:
    if not _is_simple_divisor(divisor):
        return _node("floordiv", x, divisor)
    quotient, rest = _split(x, divisor)
    constants = divisor.op == "const" and rest.op in ("floordiv", "mod") and rest.args[1].op == "const"
    if below(rest, divisor):
        return quotient
    if digit := _common_digit(rest, divisor):
        tail = _divide(digit[1], _number(divisor.attr // digit[0]))
    elif constants and rest.op == "floordiv" and rest.args[1].attr > 0:
        tail = _divide(rest.args[0], _number(rest.args[1].attr * divisor.attr))
    elif constants and rest.op == "mod" and rest.args[1].attr > 0 and rest.args[1].attr % divisor.attr == 0:
        tail = _modulo(_divide(rest.args[0], divisor), _number(rest.args[1].attr // divisor.attr))
    else:
        tail = _node("floordiv", rest, divisor)
    return from_polynomial(_sum(polynomial(quotient), polynomial(tail)))


def _modulo(x: Term, divisor: Term) -> Term:
    if not _is_simple_divisor(divisor):
        return _node("mod", x, divisor)
    _, rest = _split(x, divisor)
    if below(rest, divisor):
        return rest
    if digit := _common_digit(rest, divisor):
        factor, high, low = digit
        return from_polynomial(
            _sum(polynomial(low), polynomial(_modulo(high, _number(divisor.attr // factor))), factor)
        )
    if (
        rest.op == "mod"
        and divisor.op == rest.args[1].op == "const"
        and rest.args[1].attr % divisor.attr == 0
    ):
        return _modulo(rest.args[0], divisor)
    return _node("mod", rest, divisor)


def flatten(subscripts: Sequence[Term], shape: Sequence[Size]) -> Term:
    """The row-major position of an element."""
    position = _number(0)
    for subscript, extent in zip(subscripts, shape, strict=True):
        position = position * extent + subscript
    return position


def unflatten(position: Term, shape: Sequence[Size]) -> tuple[Term, ...]:
    """The subscripts of a row-major position. The first is not wrapped."""
    subscripts = []
    for extent in reversed(shape[1:]):
        subscripts.append(position % extent)
        position //= extent
    return (position, *reversed(subscripts)) if shape else ()


def reshape(subscripts: Sequence[Term], shape: Sequence[Size], new_shape: Sequence[Size]) -> tuple[Term, ...]:
    """The subscripts of the same element after a row-major reshape."""
    result: list[Term] = []
    start = new_start = 0
    while new_start < len(new_shape):
        if new_shape[new_start] == 1:
            result.append(_number(0))
            new_start += 1
            continue
        # The shortest runs of dimensions that hold the same number of elements.
        end, new_end = next(
            (
                (end, new_end)
                for new_end in range(new_start + 1, len(new_shape) + 1)
                for end in range(start + 1, len(shape) + 1)
                if volume(shape[start:end]) == volume(new_shape[new_start:new_end])
            ),
            (len(shape), len(new_shape)),
        )
        result += unflatten(flatten(subscripts[start:end], shape[start:end]), new_shape[new_start:new_end])
        start, new_start = end, new_end
    return tuple(result)


def volume(shape: Sequence[Size]) -> Size:
    """The number of elements."""
    product = math.prod(shape)
    return product.attr if isinstance(product, Term) and product.op == "const" else product


@lru_cache(maxsize=1 << 14)
def stride(position: Term, axis: Axis) -> Size | None:
    """How far a position moves for one step of an axis; None unless it is affine in that axis."""
    step: Polynomial = {}
    for monomial, coefficient in polynomial(position).items():
        moving = [atom for atom in monomial if axis in atom.free]
        if len(moving) > 1 or (moving and moving[0].op != "axis"):
            return None
        if moving:
            step[tuple(atom for atom in monomial if atom is not moving[0])] = coefficient
    term = from_polynomial(step)
    return term.attr if term.op == "const" else term


def address(load: Term) -> Term:
    """The position in its tensor that a load reads."""
    return flatten(load.args, load.attr.shape)


def in_bounds(load: Term) -> bool:
    """Whether a load stays inside its tensor at every point of its axes."""
    return all(map(below, load.args, load.attr.shape))
