"""Changing the axes over which tensors are stored, without changing the tensors."""

from itertools import pairwise

from symfuse.algebra import Axis, Definition, Term, as_size, canonical, index, indices, substitute, walk
from symfuse.algebra.naming import bound_axis
from symfuse.search.blocks import Stores
from symfuse.search.work import reductions


def divisions(term: Term) -> int:
    """How many divisions of moving indices the term needs, with loads taken at their flat addresses."""
    seen: set[Term] = set()
    stack = [term]
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            flat = node.op == "load" and indices.in_bounds(node)
            stack += [indices.address(node)] if flat else node.args
    return sum(node.op in ("floordiv", "mod") and bool(node.free) for node in seen)


def coalesced(stores: Stores) -> Stores:
    """Merge neighbouring axes that only ever act as one, such as the batch and the rows of a projection."""
    longest = max((store.axes for store in stores), key=len)
    for outer, inner in pairwise(longest):
        if not all((outer, inner) in pairwise(store.axes) for store in stores):
            continue
        if any(
            (outer in node.free) != (inner in node.free)
            for node in walk(*(s.term for s in stores))
            if node.op == "load"
        ):
            continue
        merged = Axis(outer.name, as_size(outer.extent * inner.extent))
        point = {outer: merged // inner.extent, inner: merged % inner.extent}
        terms = [substitute(store.term, point) for store in stores]
        if all(divisions(new) <= divisions(old.term) for new, old in zip(terms, stores, strict=True)):
            axes = [
                tuple(merged if axis == outer else axis for axis in s.axes if axis != inner) for s in stores
            ]
            return coalesced(tuple(map(Definition, (store.tensor for store in stores), axes, terms)))
    return stores


def over(definition: Definition, axes: tuple[Axis, ...]) -> Definition | None:
    """The same definition over other axes with as many points, unless that needs more divisions."""
    extents = [axis.extent for axis in axes]
    if indices.volume(extents) != indices.volume(definition.extents):
        return None
    point = indices.reshape([index(axis) for axis in axes], extents, definition.extents)
    term = canonical(substitute(definition.term, dict(zip(definition.axes, point, strict=True))))
    return (
        Definition(definition.tensor, axes, term) if divisions(term) <= divisions(definition.term) else None
    )


def sharing_rows(stores: Stores, whole: Axis, looped: frozenset[Axis]) -> Stores:
    """Name a whole axis as its reductions do, so that a row is computed once for them and for the store."""
    name = bound_axis(whole.extent, frozenset())
    held = {axis for store in stores for axis in store.axes}
    if name in looped | held or name not in {
        fold.attr for fold in reductions(*(store.term for store in stores))
    }:
        return stores
    return tuple(
        Definition(
            s.tensor,
            tuple(name if axis == whole else axis for axis in s.axes),
            canonical(s.term, {whole: name}),
        )
        for s in stores
    )
