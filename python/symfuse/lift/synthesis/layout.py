"""Subscripts as numbers in a mixed radix: `i * n + j` has the digits i and j.

Where each digit's stride is at least the span of the digits below it, no two points have the same subscripts,
and dividing by the strides finds the point of a given element.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from symfuse.algebra import Axis, Term, apply, index, indices, substitute
from symfuse.lift.synthesis.facts import TRUE, Facts, conjuncts, in_range, is_positional


@dataclass(frozen=True)
class Digit:
    """An axis that moves a subscript by `stride` a step, or by minus that if it runs `backward`."""

    axis: Axis
    stride: Term
    backward: bool


@dataclass(frozen=True)
class Layout:
    """A subscript as `start` plus its digits, widest first. A backward digit counts from its end."""

    start: Term
    digits: tuple[Digit, ...]

    @property
    def spans(self) -> list[Term]:
        """How many elements the digits from each one down reach over; the last entry, for none, is 1."""
        spans = [index(1)]
        for digit in reversed(self.digits):
            spans.insert(0, spans[0] + digit.stride * (index(digit.axis.extent) - 1))
        return spans

    @property
    def step(self) -> int | None:
        """The constant step, if the digits together count through one evenly spaced run of elements."""
        width = self.digits[-1].stride if self.digits else index(1)
        step = width.attr if width.op == "const" else None
        for digit in reversed(self.digits):
            if digit.stride is not width:
                return None
            width *= index(digit.axis.extent)
        return step


def _leading(term: Term) -> tuple[indices.Monomial, int]:
    """A monomial of the highest degree, a positive one if there is one, and its coefficient."""
    terms = indices.polynomial(term) or {(): 0}
    monomial = max(terms, key=lambda atoms: (len(atoms), terms[atoms] > 0, hash(atoms)))
    return monomial, terms[monomial]


def layout_of(subscript: Term, axes: Sequence[Axis]) -> Layout | None:
    """None unless the subscript is affine in the axes."""
    digits = []
    for axis in (axis for axis in axes if axis in subscript.free):
        step = indices.stride(subscript, axis)
        if step is None or index(step).free & set(axes):
            return None
        backward = _leading(index(step))[1] < 0
        digits.append(Digit(axis, -index(step) if backward else index(step), backward))
    digits.sort(key=lambda digit: (-len(_leading(digit.stride)[0]), -_leading(digit.stride)[1]))
    corner = {digit.axis: index(digit.axis.extent) - 1 if digit.backward else index(0) for digit in digits}
    return Layout(substitute(subscript, corner), tuple(digits))


def divide(dividend: Term, divisor: Term) -> Term:
    """A polynomial q that leaves no multiple of the divisor's leading monomial in dividend - q * divisor."""
    (atoms, scale), quotient = _leading(divisor), index(0)
    for _ in range(4):
        part: indices.Polynomial = {}
        for monomial, coefficient in indices.polynomial(dividend - quotient * divisor).items():
            if scale and Counter(atoms) <= Counter(monomial) and (not monomial or coefficient % scale == 0):
                rest = tuple(sorted((Counter(monomial) - Counter(atoms)).elements(), key=hash))
                part[rest] = coefficient // scale
        quotient += indices.from_polynomial(
            {monomial: coefficient for monomial, coefficient in part.items() if coefficient}
        )
    return quotient


def _layouts(subscripts: Sequence[Term], axes: Sequence[Axis]) -> list[tuple[int, Layout]] | None:
    """Each dimension's layout over the axes that no simpler dimension fixes. None if one is left free."""
    found, rest = [], list(axes)
    for place in sorted(range(len(subscripts)), key=lambda place: len(subscripts[place].free & set(axes))):
        if (layout := layout_of(subscripts[place], rest)) is None:
            return None
        found.append((place, layout))
        rest = [axis for axis in rest if axis not in subscripts[place].free]
    return None if rest else found


def is_injective(
    subscripts: Sequence[Term], axes: Sequence[Axis], facts: Facts, guard: Term = TRUE, assuming: bool = False
) -> bool:
    """Whether the points where a guard holds have distinct subscripts, perhaps `assuming` wide strides."""
    if (layouts := _layouts(subscripts, axes)) is None:
        return False
    fixed = [conjunct for conjunct in conjuncts(guard) if not conjunct.free.intersection(axes)]
    narrowing = [
        conjunct for conjunct in conjuncts(guard) if conjunct not in fixed and is_positional(conjunct)
    ]
    inside = facts.given(*fixed).within(*axes)
    for _, layout in layouts:
        below, is_tile = index(0), False
        for digit, span in reversed(list(zip(layout.digits, layout.spans[1:]))):
            claim = digit.stride >= span if layout.digits[1:] else apply("ne", digit.stride, 0)
            guarded = inside.given(*narrowing)
            proved = inside.holds(claim) or (narrowing and guarded.holds(below < digit.stride))
            # The last tile of a row is cut short by its guard, so whole tiles need not fit the stride.
            if not proved and (not assuming or is_tile or not inside.assume(claim)):
                return False
            below += digit.stride * (
                index(digit.axis.extent) - 1 - digit.axis if digit.backward else digit.axis
            )
            is_tile |= any(digit.axis in subscript.free for subscript in narrowing) and isinstance(
                digit.axis.extent, int
            )
    return True


def same_element(a: Term, b: Term, facts: Facts) -> Term:
    """The condition a == b, digit by digit where both are provably `row * width + column`."""

    def moves(atom: Term) -> bool:
        return bool(atom.free) or atom in facts.session.counts

    products = (atoms for side in (a, b) for atoms in indices.polynomial(side) if any(map(moves, atoms)))
    for width in dict.fromkeys(atom for atoms in products for atom in atoms if not moves(atom)):
        rows = [divide(side, width) for side in (a, b)]
        columns = [side - row * width for side, row in zip((a, b), rows)]
        if all(facts.holds(in_range(column, width)) for column in columns):
            return same_element(rows[0], rows[1], facts) & apply("eq", *columns)
    return apply("eq", a, b)


def locate(
    subscripts: Sequence[Term], axes: Sequence[Axis], element: Sequence[Term], facts: Facts
) -> tuple[dict[Axis, Term], Term]:
    """The point at which injective subscripts name an element, and the condition that there is one."""
    point: dict[Axis, Term] = {}
    hit = TRUE
    for place, layout in _layouts(subscripts, axes) or ():
        rest = element[place] - substitute(layout.start, point)
        for digit in layout.digits:
            count = _floor(rest, digit.stride, facts)
            rest -= count * digit.stride
            hit &= in_range(count, digit.axis.extent)
            point[digit.axis] = index(digit.axis.extent) - 1 - count if digit.backward else count
        hit &= apply("eq", rest, 0)
    return point, hit


def _floor(dividend: Term, divisor: Term, facts: Facts) -> Term:
    """dividend // divisor, with no division where the ranges of the axes allow that."""
    guess = divide(dividend, divisor)
    for quotient in (guess, guess - 1, guess + 1):
        rest = dividend - quotient * divisor
        if rest is index(0) or facts.holds(in_range(rest, divisor)):
            return quotient
    return dividend // divisor
