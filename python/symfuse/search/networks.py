"""A sum of a product of tensors, and the cheapest order in which to contract it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from functools import reduce as fold

from symfuse.algebra import OPERATORS, Axis, Term, cast, const, index, ordered, reduce
from symfuse.algebra.fixed import is_fixed
from symfuse.search.work import Extents

MOST_GROUPS = 7
"""The search over orders takes 3 to this power steps."""

# Writing and reading an element of a partial result, in multiply-adds.
_KEEPING = 8
_DIVIDING = OPERATORS["div"].cost


@dataclass(frozen=True)
class Network:
    """The sum over `bound` of the product of `factors`, divided by that of `divisors`."""

    bound: tuple[Axis, ...] = ()
    factors: tuple[Term, ...] = ()
    divisors: tuple[Term, ...] = ()

    def __mul__(self, other: "Network") -> "Network":
        return Network(self.bound + other.bound, self.factors + other.factors, self.divisors + other.divisors)

    @property
    def shapes(self) -> list[frozenset[Axis]]:
        """Operands over the same axes are multiplied first, so they count as one group."""
        return list(dict.fromkeys(term.free for term in (*self.factors, *self.divisors)))


@dataclass(frozen=True)
class _Part:
    """Some groups, contracted. A divisor stays apart until a sum or the end needs the quotient."""

    axes: frozenset[Axis]
    above: Term | None
    below: Term | None = None

    @property
    def term(self) -> Term:
        if self.below is None:
            assert self.above is not None
            return self.above
        return (const(1, self.below.dtype) if self.above is None else self.above) / self.below


def product(terms: Iterable[Term | None]) -> Term | None:
    present = [term for term in terms if term is not None]
    return fold(Term.__mul__, present) if present else None


def contracted(network: Network, extents: Extents) -> Term:
    """By dynamic programming over the subsets of groups. Ties go to the order of the operands."""
    shapes, bound = network.shapes, frozenset(network.bound)

    @cache
    def axes_of(subset: int) -> frozenset[Axis]:
        return frozenset[Axis]().union(*(shape for place, shape in enumerate(shapes) if subset >> place & 1))

    def kept(subset: int) -> frozenset[Axis]:
        return axes_of(subset) - (bound - axes_of(everything ^ subset))

    def elements(subset: int) -> int:
        return sum(extents.volume(shape) for place, shape in enumerate(shapes) if subset >> place & 1)

    def step(axes: frozenset[Axis], subset: int, divides: bool) -> float:
        if subset & fixed == subset and extents.volume(kept(subset)) <= elements(subset):
            return 0
        sums = axes != kept(subset)
        return extents.volume(axes) * (_DIVIDING if divides and sums else 1) + _KEEPING * extents.volume(
            kept(subset)
        )

    @cache
    def best(subset: int) -> tuple[float, int]:
        """The cost, and the first of the two halves."""
        if not subset & subset - 1:
            return (step(axes_of(subset), subset, False) if axes_of(subset) != kept(subset) else 0), 0
        options = []
        half = subset
        while half := half - 1 & subset:
            if half & subset & -subset:
                other = subset ^ half
                own = step(
                    kept(half) | kept(other),
                    subset,
                    any(part & only_divisors == part for part in (half, other)),
                )
                options.append((best(half)[0] + best(other)[0] + own, half))
        return min(options)

    def build(subset: int) -> _Part:
        if half := best(subset)[1]:
            a, b = build(half), build(subset ^ half)
            part = _Part(a.axes | b.axes, product([a.above, b.above]), _divisor(a, b))
            if (a.below is not None and b.below is not None) or part.axes != kept(subset):
                # Two divisors are never multiplied, since that could overflow.
                a, b = sorted((a, b), key=lambda side: side.above is None)
                whole = a.term / b.below if b.above is None and b.below is not None else a.term * b.term
                part = _Part(part.axes, whole)
        else:
            shape = shapes[subset.bit_length() - 1]
            above = product(term for term in network.factors if term.free == shape)
            part = _Part(shape, above)
            for divisor in (term for term in network.divisors if term.free == shape):
                part = _Part(shape, part.above if part.below is None else part.term, divisor)
        for axis in (axis for axis in reversed(network.bound) if axis in part.axes - kept(subset)):
            part = _Part(part.axes - {axis}, reduce("sum", axis, part.term))
        return part

    everything = (1 << len(shapes)) - 1
    varying = {
        term.free for term in (*network.factors, *network.divisors) if term.free and not is_fixed(term)
    }
    fixed = sum(1 << place for place, shape in enumerate(shapes) if extents.folding and shape not in varying)
    multiplied = {term.free for term in network.factors}
    only_divisors = sum(1 << place for place, shape in enumerate(shapes) if shape not in multiplied)
    result = build(everything).term
    for axis in ordered(bound - axes_of(everything)):
        result = result * cast(index(axis.extent), result.dtype)
    return result


def _divisor(a: _Part, b: _Part) -> Term | None:
    return b.below if a.below is None else a.below
