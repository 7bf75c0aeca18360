"""How terms read memory along an axis, and how much arithmetic they take."""

import math
from collections.abc import Iterable
from functools import lru_cache

from symfuse.algebra import OPERATORS, Axis, DType, Term, index, indices, ordered
from symfuse.tile.program import Load, surface

# An extent that is known only at run time is planned for as a long one.
UNKNOWN_EXTENT = 512
# While planning, vectors are taken to be this wide and aligned. The emitter checks, and gathers if it must.
_USUAL_WIDTH = 16
_CACHED_BYTES = 1 << 17


def length(axis: Axis) -> int:
    return axis.extent if isinstance(axis.extent, int) else UNKNOWN_EXTENT


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(map(length, axes))


def longest(axes: Iterable[Axis]) -> Axis | None:
    return max(ordered(axes), key=length, default=None)


Offsets = tuple[int, ...]


@lru_cache(maxsize=1 << 14)
def lane_offsets(position: Term, axis: Axis, width: int, aligned: bool) -> Offsets | None:
    """How far an index in each lane is from that in the first, if that is the same for every vector.

    If vectors are `aligned` to multiples of their width, `k // 32` does not move within one, `k % 32` moves
    by one, and `k // 2` by one in every other lane.
    """
    total = (0,) * width
    for monomial, coefficient in indices.polynomial(position).items():
        for atom in monomial:
            offsets = _atom_offsets(atom, axis, width, aligned)
            if offsets is None or (any(offsets) and len(monomial) > 1):
                return None
            total = tuple(a + coefficient * b for a, b in zip(total, offsets))
    return total


def _atom_offsets(atom: Term, axis: Axis, width: int, aligned: bool) -> Offsets | None:
    match atom:
        case _ if axis not in atom.free:
            return (0,) * width
        case Term(op="axis"):
            return tuple(range(width))
        case Term(op="floordiv" | "mod", args=(dividend, Term(op="const", attr=divisor))) if divisor > 0:
            inner = lane_offsets(dividend, axis, width, aligned)
            if inner is None or not any(inner):
                return inner
            common = math.gcd(first_multiple(dividend, axis, width if aligned else 1), divisor)
            if common == divisor or 0 <= min(inner) <= max(inner) < common:
                return tuple(divmod(offset, divisor)[atom.op == "mod"] for offset in inner)
    return None


def first_multiple(position: Term, axis: Axis, multiple: int) -> int:
    """A divisor of an index wherever the axis is at a multiple of `multiple`; 0 if it is zero there."""

    def of(atom: Term) -> int:
        match atom:
            case Term(op="floordiv" | "mod", args=(dividend, Term(op="const", attr=divisor))) if divisor > 0:
                inner = first_multiple(dividend, axis, multiple)
                factors = (1, math.gcd(inner, divisor)) if inner % divisor else (inner // divisor, 0)
                return factors[atom.op == "mod"]
        return multiple if atom is index(axis) else 1

    terms = indices.polynomial(position).items()
    return math.gcd(*(coefficient * math.prod(map(of, monomial)) for monomial, coefficient in terms))


def is_dense(offsets: Offsets | None) -> bool:
    """Whether the lanes' elements are close enough for one contiguous load and a shuffle."""
    return offsets is not None and max(offsets) - min(offsets) < 2 * len(offsets)


def _usual_offsets(load: Term, axis: Axis) -> Offsets | None:
    return lane_offsets(Load.of(load).address, axis, _USUAL_WIDTH, True)


def needs_gather(load: Term, axis: Axis) -> bool:
    return not is_dense(_usual_offsets(load, axis))


def density(load: Term, axis: Axis) -> float:
    """The elements that a load passes for each index along an axis; 0 if it stands still or jumps."""
    offsets = _usual_offsets(load, axis)
    if offsets is None or not any(offsets) or not is_dense(offsets):
        return 0
    return (1 << (max(offsets) - min(offsets)).bit_length()) / _USUAL_WIDTH


def is_large(leaf: Term) -> bool:
    """Whether a leaf is a load of more data than stays in a core's own caches."""
    return leaf.op == "load" and volume(leaf.free) * leaf.dtype.bytes > _CACHED_BYTES


def contiguous_axis(load: Term) -> Axis | None:
    fill = {axis: (min(length(axis), _USUAL_WIDTH), density(load, axis) == 1) for axis in ordered(load.free)}
    return max((axis for axis in fill if density(load, axis)), key=fill.__getitem__, default=None)


def own_cost(term: Term) -> float:
    """One node's arithmetic, in fused multiply-adds. Index arithmetic is scalar, and nearly free."""
    match term:
        case Term(op="cast", args=(source,)):
            return 0.6 if source.dtype.is_float else 1.2 if source.dtype.bits > 4 else 2
        # A vector of words takes several vectors of whatever is computed in 32 bits.
        case Term(op="words", args=(factor,), attr=(_, group)):
            return (group - 1) * sum(own_cost(part) for part in surface(factor) if part.dtype.bits == 32)
        case Term(op="add" | "mul", dtype=DType.INDEX):
            return 0
        # LLVM divides by a power of two by multiplying.
        case Term(op="div", args=(_, Term(op="const", attr=divisor))) if abs(math.frexp(divisor)[0]) == 0.5:
            return 1
    return OPERATORS[term.op].cost if term.op in OPERATORS else 0


@lru_cache(maxsize=1 << 14)
def cost(*roots: Term) -> float:
    return sum(map(own_cost, surface(*roots)))


def full_size_cost(term: Term) -> float:
    """The arithmetic that cannot be hoisted to a smaller tile."""
    return sum(own_cost(part) for part in surface(term) if part.free == term.free)
