"""The arithmetic and the bytes that terms need, at typical run-time sizes."""

import math
from collections.abc import Iterable, Mapping, Sequence

from symfuse.algebra import OPERATORS, Size, Tensor, Term, as_size, index, rewrite, scans, walk

Counts = dict[str, int | None]


class _UnknownSize(Exception):
    pass


def counts(steps: Iterable[tuple[Sequence[Term], Sequence[Tensor]]], sizes: Mapping[str, int]) -> Counts:
    """Over steps that each compute some terms and store some tensors; None where a size is not known."""
    try:
        found = [(_traffic(terms, stored, sizes), _flops(terms, sizes)) for terms, stored in steps]
    except _UnknownSize:
        return {"bytes": None, "flops": None}
    return {"bytes": sum(moved for moved, _ in found), "flops": sum(flops for _, flops in found)}


def _points(extents: Iterable[Size], sizes: Mapping[str, int]) -> int:
    def known(node: Term) -> Term:
        return index(sizes[node.attr]) if node.op == "size" and node.attr in sizes else node

    count = 1
    for extent in extents:
        value = extent if isinstance(extent, int) else as_size(rewrite(extent, known))
        if not isinstance(value, int):
            raise _UnknownSize
        count *= value
    return count


def _flops(terms: Sequence[Term], sizes: Mapping[str, int]) -> int:
    """The arithmetic that the terms need, with nothing counted for recomputation."""
    values = (node for node in walk(*terms) if node.dtype.is_float and not scans.is_spelling(node))
    counted = (
        node.args[0] if node.is_reduction and not scans.prefix(node) else node
        for node in values
        if node.is_reduction or node.op in OPERATORS
    )
    return sum(_points((axis.extent for axis in node.free), sizes) for node in counted)


def _traffic(terms: Sequence[Term], stored: Sequence[Tensor], sizes: Mapping[str, int]) -> int:
    """The bytes that move if every element that is used moves once."""
    touched = {tensor: _points(tensor.shape, sizes) for tensor in stored}
    for node in walk(*terms):
        if node.op == "load":
            reached = touched.get(node.attr, 0) + _points((axis.extent for axis in node.free), sizes)
            touched[node.attr] = min(reached, _points(node.attr.shape, sizes))
    return math.ceil(sum(count * tensor.dtype.bytes for tensor, count in touched.items()))
