"""Joint axes: one axis in place of several that a term only ever uses in one sum, such as `2 * h + r`.

Kept over its joint axes, a convolution's operand is its tile with a halo around it, padded once, and no patch
is copied. A weight's short taps join its channels in one long axis, along which it can be transposed.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from symfuse.algebra import Axis, DType, Term, as_size, index, indices, rebuild, sliding, substitute, walk
from symfuse.tile.program import Load, leaves

# A run of at least this many elements fills vectors well enough as it is.
_LONG_RUN = 16


@dataclass(frozen=True, repr=False)
class Joint(Axis):
    """It stands for the sum of its `parts`, each times its step."""

    parts: sliding.Steps = ()

    __hash__ = Axis.__hash__

    @staticmethod
    def of(parts: sliding.Steps) -> "Joint":
        name = "+".join(f"{step}*{axis}" for axis, step in parts)
        return Joint(f"({name})", as_size(reach(parts, {axis: axis.extent for axis, _ in parts})), parts)

    def offset(self, at: Mapping[Axis, Any]) -> Any:
        return sum(at[axis] * step for axis, step in self.parts)


def reach(parts: sliding.Steps, counts: Mapping[Axis, Any]) -> Any:
    """How many indices of a joint lie between the first and the last that so many of its parts' give."""
    return sum((counts[axis] - 1) * step for axis, step in parts) + 1


@lru_cache(maxsize=1024)
def halo(term: Term) -> tuple[Term, list[Joint]] | None:
    """The term over a joint for each of its sliding windows, if it uses their axes in no other way."""
    joints: list[Joint] = []
    for subscript in sliding.windows(term):
        parts = sliding.steps(subscript)
        if any(axis in term.free for axis, _ in parts):
            common = math.gcd(*(step for _, step in parts))
            joints.append(Joint.of(tuple((axis, step // common) for axis, step in parts)))
            if min(step for _, step in parts) < 0 or (over := _over(term, joints[-1])) is None:
                return None
            term = over
    return (term, joints) if joints else None


def _over(root: Term, joint: Joint) -> Term | None:
    (first, unit), axes = joint.parts[0], {axis for axis, _ in joint.parts}
    total = joint.offset({axis: index(axis) for axis in axes})

    @cache
    def visit(term: Term) -> Term:
        if axes.isdisjoint(term.free) or term.op == "state":
            return term
        if term.dtype is not DType.INDEX or term.op not in ("add", "mul", "axis"):
            return rebuild(term, map(visit, term.args))
        times = indices.polynomial(term).get((index(first),), 0) // unit
        monomials = indices.polynomial(term - total * times).items()
        rest = (
            scale * math.prod(a if a.op == "axis" else visit(a) for a in atoms) for atoms, scale in monomials
        )
        return index(sum(rest, joint * times))

    found = visit(root)
    return found if axes.isdisjoint(found.free) else None


def run(term: Term, lane: Axis | None, is_whole: Callable[[Axis], bool]) -> tuple[Term, list[Joint]] | None:
    """The term over one joint for the axes of its short rows and those that continue them, up to `lane`."""
    loads = [leaf for leaf in leaves(term) if leaf.op == "load" and leaf.free == term.free]
    chain: list[tuple[Axis, int]] = []
    length: Any = 1
    for axis, step in reversed(sliding.steps(Load.of(loads[0]).address)) if loads else ():
        if step != length or axis == lane or (chain and not is_whole(chain[-1][0])):
            break
        chain.append((axis, step))
        length = step * axis.extent
    if len(chain) < 2 or chain[1][1] >= _LONG_RUN:
        return None
    joint = Joint.of(tuple(reversed(chain)))
    digits = {axis: joint // step % axis.extent for axis, step in chain[:-1]} | {
        chain[-1][0]: joint // chain[-1][1]
    }
    joined = substitute(term, digits)
    moving = (leaf for leaf in walk(joined) if leaf.op in ("load", "state") and joint in leaf.free)
    is_straight = all(leaf.op == "load" and indices.stride(Load.of(leaf).address, joint) for leaf in moving)
    return (joined, [joint]) if is_straight else None
