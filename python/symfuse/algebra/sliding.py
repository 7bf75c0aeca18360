"""Sliding windows: subscripts such as `2 * h + r`, at which several points of the axes read one element."""

from functools import lru_cache
from itertools import pairwise

from symfuse.algebra import indices
from symfuse.algebra.terms import Axis, Term, ordered, walk

Steps = tuple[tuple[Axis, int], ...]


def steps(subscript: Term) -> Steps:
    """The axes with which an index moves by a fixed step, the longest step first."""
    found = ((axis, indices.stride(subscript, axis)) for axis in ordered(subscript.free))
    fixed = [(axis, step) for axis, step in found if isinstance(step, int) and step]
    return tuple(sorted(fixed, key=lambda pair: -abs(pair[1])))


@lru_cache(maxsize=4096)
def overlaps(subscript: Term) -> bool:
    """Whether one axis covers more than a step of another."""
    own = steps(subscript)
    return any(
        not isinstance(axis.extent, int) or abs(step) * axis.extent > abs(outer)
        for (_, outer), (axis, step) in pairwise(own)
    )


def windows(*terms: Term) -> list[Term]:
    """The subscripts in some terms that overlap."""
    subscripts = (at for node in walk(*terms) if node.op == "load" for at in node.args)
    return list(filter(overlaps, dict.fromkeys(subscripts)))
