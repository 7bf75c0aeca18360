"""Polynomials with exact coefficients and rational powers, over atoms that are terms."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce

from symfuse.algebra import DType, Term

REAL = DType.F64

Monomial = tuple[tuple[Term, Fraction], ...]
Polynomial = dict[Monomial, Fraction]

ONE: Polynomial = {(): Fraction(1)}


def node(op: str, *args: Term) -> Term:
    return Term(op, args, REAL)


def number(value: Fraction) -> Term:
    """A constant that is not rounded to any type."""
    return Term("const", (), REAL, value)


def constant(value: Fraction) -> Polynomial:
    return scale(ONE, value)


def atom(term: Term) -> Polynomial:
    return {((term, Fraction(1)),): Fraction(1)}


def is_group(base: Term) -> bool:
    """Whether an atom is itself a polynomial, held under a root or a division."""
    return base.op in ("add", "mul") or (base.op == "const" and math.isfinite(base.attr)) or is_power(base)


def is_power(term: Term) -> bool:
    return term.op == "pow" and isinstance(term.args[1].attr, Fraction)


def monomial(factors: Iterable[tuple[Term, Fraction]]) -> Monomial:
    powers: dict[Term, Fraction] = {}
    for base, power in factors:
        powers[base] = powers[base] + power if base in powers else power
    return tuple((base, powers[base]) for base in sorted(powers, key=hash) if powers[base])


def add(*values: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for value in values:
        for atoms, coefficient in value.items():
            total[atoms] = total[atoms] + coefficient if atoms in total else coefficient
    return {atoms: coefficient for atoms, coefficient in total.items() if coefficient}


def scale(value: Polynomial, factor: Fraction) -> Polynomial:
    return {atoms: coefficient * factor for atoms, coefficient in value.items()} if factor else {}


def denote_monomial(atoms: Monomial, coefficient: Fraction = Fraction(1)) -> Term:
    factors = [base if power == 1 else node("pow", base, number(power)) for base, power in atoms]
    if coefficient != 1 or not factors:
        factors.append(number(coefficient))
    return reduce(lambda a, b: node("mul", a, b), factors)


def denote(value: Polynomial) -> Term:
    """The one term that spells a polynomial."""
    parts = sorted((denote_monomial(atoms, coefficient) for atoms, coefficient in value.items()), key=hash)
    return reduce(lambda a, b: node("add", a, b), parts) if parts else number(Fraction(0))
