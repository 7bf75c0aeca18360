"""The caller's arrays never change, so each that the source writes gets a buffer of the function's own."""

from __future__ import annotations

from dataclasses import replace

from symfuse.algebra import Axis, Tensor, Term, as_size, index, rewrite
from symfuse.lift.backend.prepare import is_padded, padded, parameter_name
from symfuse.lift.kernels.actions import Action, Actions, Nest, all_actions, nodes_of, terms_of
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.synthesis.facts import TRUE


def owned(actions: Actions, array: Tensor, layout: Layout) -> Actions:
    """The actions after a copy of the argument, unless the first to use it writes all of it anyway."""
    home, given = layout.homes[array.name], replace(array, name=f"{array.name} as given")
    layout.homes |= {given.name: home, array.name: replace(home, buffer=f"the new {array.name}")}

    def is_use(node: Term) -> bool:
        return node.op == "load" and parameter_name(node.attr) == array.name

    def uses(action: Action) -> bool:
        return any(any(map(is_use, nodes_of(*terms_of(inner)))) for inner in all_actions((action,)))

    def as_given(node: Term) -> Term:
        return (padded(given) if is_padded(node.attr) else given)[node.args] if is_use(node) else node

    first = next((place for place, action in enumerate(actions) if uses(action)), 0)
    if actions and isinstance(nest := actions[first], Nest) and _covers(nest, array, layout):
        return *actions[:first], replace(nest, value=rewrite(nest.value, as_given)), *actions[first + 1 :]
    axes = tuple(
        Axis(f"copy#{place}", as_size(layout.resolved(index(n)))) for place, n in enumerate(array.shape)
    )
    return Nest(array, axes, tuple(map(index, axes)), given[axes]), *actions


def _covers(nest: Nest, array: Tensor, layout: Layout) -> bool:
    if nest.target.name != array.name or nest.is_ordered or layout.resolved(nest.guard) is not TRUE:
        return False
    extents = [layout.resolved(index(cell.attr.extent)) if cell.op == "axis" else None for cell in nest.cells]
    is_plain = len(set(nest.cells)) == len(nest.cells) == len(nest.axes)
    return is_plain and extents == [layout.resolved(index(length)) for length in array.shape]
