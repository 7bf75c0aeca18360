"""How terms read memory along an axis, and how much arithmetic they take."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

from symfuse.algebra import OPERATORS, Axis, DType, Term, indices, ordered

# An extent that is known only at run time is planned for as a long one.
UNKNOWN_EXTENT = 512
# While planning, vectors are taken to start at multiples of this. The emitter checks, and gathers if not.
USUAL_ALIGNMENT = 16


def length(axis: Axis) -> int:
    return axis.extent if isinstance(axis.extent, int) else UNKNOWN_EXTENT


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(map(length, axes))


def longest(axes: Iterable[Axis]) -> Axis | None:
    return max(ordered(axes), key=length, default=None)


@lru_cache(maxsize=1 << 14)
def lane_stride(position: Term, axis: Axis, alignment: int) -> int | None:
    """How far an index moves from one lane to the next, if that is one number.

    A nonzero `alignment` says that the lanes lie within one run of that many indices, starting at a multiple
    of it. Then `k // 32` does not move within a vector, and `k % 32` moves by one.
    """
    total = 0
    for monomial, coefficient in indices.polynomial(position).items():
        for atom in monomial:
            step = _atom_stride(atom, axis, alignment)
            if step is None or (step and len(monomial) > 1):
                return None
            total += step * coefficient
    return total


def _atom_stride(atom: Term, axis: Axis, alignment: int) -> int | None:
    if axis not in atom.free or atom.op == "axis":
        return int(axis in atom.free)
    if atom.op not in ("floordiv", "mod") or atom.args[1].op != "const":
        return None
    if lane_stride(atom.args[0], axis, alignment) == 0:
        return 0
    whole_runs = alignment and atom.args[1].attr > 0 and atom.args[1].attr % alignment == 0
    return int(atom.op == "mod") if whole_runs and starts_aligned(atom.args[0], axis, alignment) else None


def starts_aligned(position: Term, axis: Axis, alignment: int) -> bool:
    """Whether an index moves by one from lane to lane, from a multiple of `alignment`."""
    terms = indices.polynomial(position).items()
    uneven = [(monomial, coefficient) for monomial, coefficient in terms if coefficient % alignment]
    if lane_stride(position, axis, alignment) != 1 or len(uneven) != 1:
        return False
    ((monomial, coefficient),) = uneven
    return coefficient == 1 and len(monomial) == 1 and _atom_stride(monomial[0], axis, alignment) == 1


@lru_cache(maxsize=1 << 14)
def address(load: Term) -> Term:
    return indices.address(load)


def load_stride(load: Term, axis: Axis) -> int | None:
    return lane_stride(address(load), axis, USUAL_ALIGNMENT)


def contiguous_axis(load: Term) -> Axis | None:
    return longest(axis for axis in load.free if load_stride(load, axis) == 1)


def nodes(*roots: Term) -> Iterator[Term]:
    """The distinct subterms down to loads, states and reductions, but not inside them."""
    seen: set[Term] = set()
    stack = list(reversed(roots))
    while stack:
        if (term := stack.pop()) not in seen:
            seen.add(term)
            yield term
            if not is_leaf(term):
                stack += reversed(term.args)


def is_leaf(term: Term) -> bool:
    return term.op in ("load", "state") or term.is_reduction


def leaves(*roots: Term) -> list[Term]:
    return [term for term in nodes(*roots) if is_leaf(term)]


def own_cost(term: Term) -> float:
    """One node's arithmetic, in fused multiply-adds. Index arithmetic is scalar, and nearly free."""
    if term.op == "cast":
        return 1 if term.args[0].dtype.is_float else 1.5 if term.args[0].dtype.bits > 4 else 3
    if term.op not in OPERATORS or (term.dtype is DType.INDEX and term.op in ("add", "mul")):
        return 0
    return 1 if term.op == "div" and _is_power_of_two(term.args[1]) else OPERATORS[term.op].cost


def _is_power_of_two(term: Term) -> bool:
    return term.op == "const" and abs(math.frexp(term.attr)[0]) == 0.5


@lru_cache(maxsize=1 << 14)
def cost(*roots: Term) -> float:
    return sum(map(own_cost, nodes(*roots)))
