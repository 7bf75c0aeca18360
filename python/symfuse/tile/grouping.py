"""Groups a kernel's rows by the matrix that each looks up, as tokens are grouped by their experts.

Each block takes one group, and finds its rows by their keys. Within it the key is one number, so the product
is a plain one, and reads its matrix once. Only the order in which the rows are computed changes.
"""

from dataclasses import replace

from symfuse import algebra
from symfuse.algebra import Axis, Definition, DType, Term, apply, as_size, indices, scalar, substitute, walk
from symfuse.sgraph.ir import Kernel
from symfuse.tile.program import Grouping

OPTION = "regroup"


def lookup(kernel: Kernel) -> tuple[Term, int, tuple[Axis, ...]] | None:
    """The key that picks a factor's matrix, how many matrices there are, and the grid's axes that it has."""
    nodes = list(walk(*kernel.terms))
    if kernel.split or any(loop.window or loop.stores for loop in kernel.loops):
        return None
    summed = {node.attr for node in nodes if node.op == "sum"}
    for load in (node for node in nodes if node.op == "load" and node.args and node.free & summed):
        (key, *others), count = load.args, load.attr.shape[0]
        rows = tuple(axis for axis in kernel.grid if axis in key.free)
        parts = list(walk(key))
        is_data = any(part.op == "load" for part in parts) and not any(
            part.op == "state" or part.is_reduction for part in parts
        )
        if not (
            is_data and rows and key.free == {*rows} and isinstance(count, int) and indices.below(key, count)
        ):
            continue
        is_matrix = any(at.free - summed for at in others) and not any(at.free & key.free for at in others)
        if is_matrix and all(store.axes[: len(rows)] == rows != store.axes for store in kernel.stores):
            return key, count, rows
    return None


def grouped(kernel: Kernel) -> tuple[Kernel, Grouping] | None:
    """The kernel over one axis of rows, which has the name of the first of the key's."""
    if not (found := lookup(kernel)):
        return None
    key, count, own = found
    extents = [axis.extent for axis in own]
    rows, number = Axis(own[0].name, as_size(indices.volume(extents))), scalar("%group", DType.INDEX)
    digits = dict(zip(own, indices.unflatten(rows + 0, extents), strict=True))

    def over_rows(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(rows if axis == own[0] else axis for axis in axes if axis not in own[1:])

    states = {
        carry.state: algebra.state(
            carry.state.attr, over_rows(tuple(at.attr for at in carry.state.args)), carry.state.dtype
        )
        for loop in kernel.loops
        for carry in loop.carries
        if carry.state.free & key.free
    }
    if any(not key.free <= old.free for old in states):
        return None
    # The group's number is in range, and this says so. States are set aside, since only axes index them.
    hidden = {old: scalar(old.attr, old.dtype) for old in states}
    before = {key: apply("maximum", apply("minimum", number, count - 1), 0), **hidden}
    after = {hidden[old]: new for old, new in states.items()}
    kernel = kernel.mapped(
        lambda term: algebra.replace(substitute(algebra.replace(term, before), digits), after)
    )
    loops = tuple(
        replace(loop, carries=tuple(replace(c, state=states.get(c.state, c.state)) for c in loop.carries))
        for loop in kernel.loops
    )
    stores = tuple(Definition(store.tensor, over_rows(store.axes), store.term) for store in kernel.stores)
    kernel = replace(kernel, grid=over_rows(kernel.grid), loops=loops, stores=stores)
    return kernel, Grouping(rows, substitute(key, digits), count, number)
