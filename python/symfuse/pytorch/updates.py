"""Puts back the updates in place that AOTAutograd took out, so that writing a row of a cache costs a row.

A traced graph returns the whole new value of each argument that it changes, and its caller copies that over
the argument. If the graph has updated the argument itself and returns it, that copy does nothing.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from symfuse.frontend.lowering import example
from symfuse.pytorch.placement import IN_PLACE, is_view

aten = torch.ops.aten


def slice_scatter_(tensor: torch.Tensor, part: torch.Tensor, *place: Any, **more: Any) -> torch.Tensor:
    aten.slice.Tensor(tensor, *place, **more).copy_(part)
    return tensor


def select_scatter_(tensor: torch.Tensor, part: torch.Tensor, *place: Any, **more: Any) -> torch.Tensor:
    aten.select.int(tensor, *place, **more).copy_(part)
    return tensor


_UPDATES: dict[Any, Any] = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.slice_scatter.default: slice_scatter_,
    aten.select_scatter.default: select_scatter_,
}


_FACTORIES = (aten.zeros.default, aten.full.default, aten.empty.memory_format)


def restore_updates(graph: GraphModule, changed: Sequence[int]) -> None:
    """`changed` has the positions of the arguments whose new values are the graph's first results."""
    arguments, results = graph.graph.find_nodes(op="placeholder"), graph.graph.output_node().args[0]
    for position, new in zip(changed, results):
        chain = [new]
        while isinstance(chain[0], Node) and chain[0].target in _UPDATES:
            chain.insert(0, chain[0].args[0])
        is_safe = chain[0] is arguments[position] and all(_may_overwrite(*pair) for pair in pairwise(chain))
        if is_safe and sum(results.count(alias) for alias in _aliases(new)) == 1:
            for update in chain[1:]:
                update.target, update.meta[IN_PLACE] = _UPDATES[update.target], True
    # A cache that the graph itself makes, at the first step.
    for update in graph.graph.find_nodes(op="call_function", target=aten.index_copy.default):
        if (
            (old := update.args[0]).target in _FACTORIES
            and len(old.users) == 1
            and _may_overwrite(old, update)
        ):
            update.target, update.meta[IN_PLACE], old.meta[IN_PLACE] = _UPDATES[update.target], True, True


def _may_overwrite(old: Node, new: Node) -> bool:
    """The old value must be read only on the way to the update."""
    before, pending = {new}, [new]
    while pending:
        fresh = set(pending.pop().all_input_nodes) - before
        before |= fresh
        pending += fresh
    views, operands = set(_aliases(old)), list[Node]()
    map_arg((new.args[1:], new.kwargs), operands.append)
    return (
        all(before.issuperset(view.users) for view in views)
        and views.isdisjoint(operands)
        and str(example(old).stride()) == str(example(new).stride())
    )


def _aliases(node: Node) -> Iterator[Node]:
    yield node
    for user in node.users:
        if is_view(user) and user.args[0] is node:
            yield from _aliases(user)
