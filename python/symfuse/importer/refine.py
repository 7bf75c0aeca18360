"""Splitting axes until divisions vanish from the indices, which is how shared heads and groups show."""

from collections.abc import Iterator
from functools import cache
from itertools import count

from symfuse.algebra import (
    Axis,
    DType,
    Size,
    Term,
    as_size,
    canonical,
    index,
    indices,
    ranks,
    rebuild,
    reduce,
    scans,
    substitute,
    walk,
)
from symfuse.algebra.flow import factors_of
from symfuse.algebra.integers import wraps


def refine(axes: tuple[Axis, ...], term: Term) -> tuple[tuple[Axis, ...], Term]:
    """The same elements in the same order, over the fewest axes that need no division, named i0, i1, ..."""
    names = (f"part{n}" for n in count())
    while split := next(_splits(term), None):
        axis, high, low = split[0], Axis(next(names), split[1]), Axis(next(names), split[2])
        term = _divide_axis(term, axis, high, low)
        axes = tuple(new for old in axes for new in ((high, low) if old == axis else (old,)))
    for place in reversed(range(len(axes) - 1)):
        high, low = axes[place : place + 2]
        whole = Axis(next(names), indices.volume([high.extent, low.extent]))
        if (merged := _merge_axes(term, high, low, whole)) is not None:
            axes, term = (*axes[:place], whole, *axes[place + 2 :]), merged
    renaming = {axis: Axis(f"i{place}", axis.extent) for place, axis in enumerate(axes)}
    return tuple(renaming.values()), canonical(term, renaming)


def _merge_axes(term: Term, high: Axis, low: Axis, whole: Axis) -> Term | None:
    """The term over one axis in place of two, if it only ever uses them as the digits of one index."""
    if not {high, low} <= term.free or any(high in i.free and low not in i.free for i in _subscripts(term)):
        return None
    merged = substitute(term, {high: whole // low.extent, low: whole % low.extent})
    divided = any(node.op in ("floordiv", "mod") and whole in node.free for node in walk(merged))
    return None if divided else merged


def _subscripts(term: Term) -> Iterator[Term]:
    return (subscript for node in walk(term) if node.op == "load" for subscript in node.args)


def _exact_quotient(a: Size, b: Size) -> Size | None:
    if len(indices.polynomial(index(b))) != 1 or index(b).bounds[0] < 0:
        return None
    return as_size(index(a) // b) if index(a) % b is index(0) else None


def _dequantized_depths(term: Term) -> frozenset[Axis]:
    """The depths of products of floats with quantized weights. Left whole, each is a plain projection's.

    If both factors are quantized, a group is an axis of its own, along which the sum is one of integers.
    """

    @cache
    def is_quantized(factor: Term, depth: Axis) -> bool:
        if depth not in factor.free or factor.is_reduction or not factor.dtype.is_float:
            return False
        is_converted = factor.op == "cast" and wraps(factor.args[0].dtype)
        return is_converted or any(is_quantized(arg, depth) for arg in factor.args)

    sums = ((node.attr, factors_of(node)) for node in walk(term))
    return frozenset(depth for depth, pair in sums if sum(is_quantized(side, depth) for side in pair) == 1)


def _splits(term: Term) -> Iterator[tuple[Axis, Size, Size]]:
    """(axis, high, low) for each axis whose low digit is all that a division cuts off."""
    # A walk through a table of pages stays one axis, so that one loop and one window can cover it.
    lookups = [node for node in walk(*_subscripts(term)) if node.op == "load"]
    paged = frozenset[Axis]().union(*(at.free for n in lookups for at in n.args if at.op == "floordiv"))
    whole = (paged | _dequantized_depths(term)) - term.free
    whole |= scans.axes(term) | {node.attr for node in walk(term) if ranks.is_ranking(node)}
    for node in walk(term):
        if node.op not in ("floordiv", "mod") or node.args[1].free or node.dtype is not DType.INDEX:
            continue
        position, divisor = node.args
        for axis in sorted(position.free - whole, key=lambda free: free.name):
            step = indices.stride(position, axis)
            low = _exact_quotient(as_size(divisor), step) if step is not None and step != 0 else None
            high = _exact_quotient(axis.extent, low) if low is not None else None
            if step is not None and low is not None and high is not None and 1 not in (low, high):
                digits = Axis("high", high) * low + Axis("low", low)
                moved = position + (digits - axis) * step
                # An offset that straddles the digits would leave the division in place.
                if Axis("low", low) not in (moved // divisor).free:
                    yield axis, high, low


def _divide_axis(term: Term, axis: Axis, high: Axis, low: Axis) -> Term:
    """Every reduction over the axis is split alike, so that they go on sharing their subterms."""
    done: dict[Term, Term] = {index(axis): high * low.extent + low}
    for node in walk(term):
        if node in done:
            continue
        args = [done[arg] for arg in node.args]
        if node.is_reduction and node.attr == axis:
            done[node] = reduce(node.op, high, reduce(node.op, low, args[0]))
        else:
            done[node] = rebuild(node, args)
    return done[term]
