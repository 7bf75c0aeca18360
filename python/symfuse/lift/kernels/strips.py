"""A sequential loop over independent lines, such as a filter along each row, a strip of lines at a time.

A strip stays in the cache from one iteration to the next, and the cores share the strips with no waiting.
"""

from __future__ import annotations

from dataclasses import replace

from symfuse.algebra import Axis, Term, index, indices, size, substitute, walk
from symfuse.lift.backend.prepare import parameter_name
from symfuse.lift.kernels.actions import Actions, For, Nest, nodes_of, terms_of, with_loops
from symfuse.lift.kernels.layout import Layout

# Lines that lie apart in memory each need a place in the cache; neighbours share theirs.
_APART, _ADJACENT = 8, 256


def in_strips(actions: Actions, layout: Layout) -> Actions:
    return with_loops(actions, lambda loop: _strips(loop, layout))


def _strips(loop: For, layout: Layout) -> Actions | None:
    nests = [
        nest for nest in loop.body if isinstance(nest, Nest) and len(nest.axes) == 1 and not nest.is_ordered
    ]
    extents = {layout.resolved(index(nest.axes[0].extent)) for nest in nests}
    if len(nests) != len(loop.body) or len(extents) != 1 or loop.iteration in walk(extent := extents.pop()):
        return None
    line = Axis("line#", extent)
    elements = [
        substitute(node, {nest.axes[0]: line})
        for nest in nests
        for node in nodes_of(*terms_of(nest))
        if node.op == "load"
    ]
    written = {nest.target.name for nest in nests}
    if not all(
        _has_own_lines([e for e in elements if parameter_name(e.attr) == name], line, loop.iteration)
        for name in written
    ):
        return None
    is_adjacent = all(indices.stride(layout.address(element), line) in (0, 1, -1) for element in elements)
    width, strip = _ADJACENT if is_adjacent else _APART, size(f"strip of {loop.iteration.attr}")
    if layout.typical(extent) < 2 * width:
        return None

    def narrowed(nest: Nest) -> Nest:
        axis = Axis(nest.axes[0].name, width)
        cells, (value, guard) = (
            tuple(substitute(term, {nest.axes[0]: strip * width + axis}) for term in terms)
            for terms in (nest.cells, (nest.value, nest.guard))
        )
        return replace(
            nest, axes=(axis,), cells=cells, value=value, guard=(strip * width + axis < extent) & guard
        )

    inner = replace(loop, body=tuple(map(narrowed, nests)))
    return (For(strip, (extent + width - 1) // width, (inner,), is_parallel=True),)


def _has_own_lines(elements: list[Term], line: Axis, iteration: Term) -> bool:
    """Whether some subscript is the same in all these elements, and tells the line in every iteration."""
    return any(
        len(set(subscripts)) == 1
        and subscripts[0].free == {line}
        and indices.stride(subscripts[0], line) in (1, -1)
        and not any(node is iteration or node.op == "load" for node in walk(subscripts[0]))
        for subscripts in zip(*(element.args for element in elements))
    )
