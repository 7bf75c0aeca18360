"""Counting the arithmetic in terms, at typical values of the run-time sizes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from symfuse.algebra import OPERATORS, REDUCTIONS, Axis, Size, Term, walk
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.fixed import is_fixed
from symfuse.algebra.ranks import is_ranking
from symfuse.algebra.scans import is_spelling, prefix

TYPICAL_SIZE = 128
"""What a run-time size is taken to be when the user gives no value."""


@dataclass(frozen=True)
class Extents:
    """Numbers for extents. With `folding`, what weights alone decide takes no work."""

    sizes: Mapping[str, int] = field(default_factory=dict)
    folding: bool = False
    _known: dict[Term, int] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __call__(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        if size not in self._known:
            names = (node.attr for node in walk(size) if node.op in ("size", "scalar"))
            scalars = {name: self.sizes.get(name, TYPICAL_SIZE) for name in names}
            self._known[size] = max(1, Evaluator(lambda tensor, at: np.ones(()), scalars).extent(size))
        return self._known[size]

    def volume(self, axes: Iterable[Axis]) -> int:
        return math.prod(self(axis.extent) for axis in axes)

    def work(self, node: Term) -> float:
        """Fused multiply-adds to compute one node at every point, given its operands."""
        if (self.folding and is_fixed(node)) or is_spelling(node):
            return 0
        if prefix(node):
            return 2 * self.volume(node.free)
        if is_ranking(node):
            return self.volume(node.args[0].args[0].free)
        if node.is_reduction:
            return 0.5 * self.volume([*node.free, node.attr])
        if node.op in OPERATORS and node.dtype.is_float:
            return OPERATORS[node.op].cost * self.volume(node.free)
        return 0


def is_contraction(node: Term) -> bool:
    """Whether a node is a sum of a product in which an operand is reused along another axis."""
    if node.op != "sum" or node.args[0].op != "mul":
        return False
    a, b = node.args[0].args
    return node.attr in a.free & b.free and a.free != b.free


def is_long(axis: Axis) -> bool:
    """Whether a block cannot count on holding all of an axis."""
    return not isinstance(axis.extent, int) or axis.extent > 256


def reductions(*terms: Term) -> list[Term]:
    """The reductions in the terms, inner ones first."""
    return [node for node in walk(*terms) if node.is_reduction]


def carriable(*terms: Term) -> list[Term]:
    """The reductions that a loop can carry. The back ends walk the axis of any other for themselves."""
    return [fold for fold in reductions(*terms) if REDUCTIONS[fold.op].operator and not prefix(fold)]


def axes_by_use(term: Term) -> list[Axis]:
    """The free axes in an order that does not depend on their names."""
    axes = (node.attr for node in walk(term) if node.op == "axis" and node.attr in term.free)
    return list(dict.fromkeys(axes))
