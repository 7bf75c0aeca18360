"""Reductions over the iterations so far, as reductions over all iterations with a mask."""

from __future__ import annotations

from dataclasses import dataclass

from symfuse.algebra import (
    Axis,
    Term,
    as_size,
    identity,
    index,
    indices,
    reduce,
    rewrite,
    select,
    substitute,
    walk,
)


def masked(term: Term, bound: Term, reductions: tuple[str, ...] = ("sum",)) -> Term | None:
    """The term with no extent that varies; None if that takes other `reductions`. None exceeds `bound`."""

    def widened(node: Term) -> Term:
        if not _varies(node) or node.op not in reductions:
            return node
        axis = Axis(f"{node.attr.name}'", as_size(bound))
        body = substitute(node.args[0], {node.attr: axis})
        return reduce(
            node.op, axis, select(axis < index(node.attr.extent), body, identity(node.op, body.dtype))
        )

    term = rewrite(term, widened)
    return None if any(map(_varies, walk(term))) else term


def _varies(node: Term) -> bool:
    """Whether a reduction's extent depends on a counter, or on the outcome of a search."""
    if not node.is_reduction:
        return False
    extent = index(node.attr.extent)
    return bool(extent.free) or any(part.op == "argmax" for part in walk(extent))


@dataclass(frozen=True)
class Prefix:
    """The sum of `element` over the first `count` points of an axis. The count may lie outside the axis."""

    axis: Axis
    element: Term
    count: Term


def as_prefix(term: Term) -> Prefix | None:
    """A masked sum that one cumulative sum gives at every point."""
    if term.op != "sum" or term.args[0].op != "select":
        return None
    axis, (test, element, otherwise) = term.attr, term.args[0].args
    if (
        test.op not in ("lt", "le")
        or otherwise.op != "const"
        or otherwise.attr
        or test.args[0].dtype is not index(0).dtype
    ):
        return None
    room = test.args[1] - test.args[0] + int(test.op == "le")
    if indices.stride(room, axis) != -1 or not (count := room + axis).free or count.free & element.free:
        return None
    return Prefix(axis, element, count)
