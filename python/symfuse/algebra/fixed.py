"""Values that weights alone decide, and that can therefore be computed once, when the module loads."""

import math
from functools import lru_cache

from symfuse.algebra.dtypes import DType
from symfuse.algebra.terms import Axis, Tensor, Term, tensors_of, walk


@lru_cache(maxsize=8192)
def is_fixed(term: Term) -> bool:
    reads = False
    for node in walk(term):
        if node.op in ("size", "scalar", "state") or (node.op == "load" and not node.attr.constant):
            return False
        if isinstance(node.attr, Axis) and not isinstance(node.attr.extent, int):
            return False
        reads |= node.op == "load"
    return reads


def bytes_of(*tensors: Tensor) -> float:
    """Of constant tensors, whose shapes are numbers."""
    return sum(math.prod(n for n in t.shape if isinstance(n, int)) * t.dtype.bytes for t in tensors)


def is_worth_keeping(term: Term, dtype: DType) -> bool:
    """Whether it is fixed, and no larger than its weights: those that are stored narrow must stay so."""
    extents = tuple(axis.extent for axis in term.free)
    return is_fixed(term) and bytes_of(Tensor("", extents, dtype)) <= bytes_of(*tensors_of(term))
