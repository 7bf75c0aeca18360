"""Values that are stored whatever their users' terms hold, because a user reads them out of step."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from symfuse.algebra import Tensor, Term, ranks, walk
from symfuse.importer.nodes import Node
from symfuse.importer.quantized import is_quantized


def _computes(node: Node) -> bool:
    narrows = is_quantized(node) and any(load.dtype.bits > 8 for load in node.data_loads)
    return narrows or not node.only_moves


def barriers(
    nodes: list[Node],
    by_tensor: Mapping[Tensor, Node],
    users: Mapping[Node, Collection[Node]],
    given: Iterable[Node],
) -> set[Node]:
    found = set(given)

    def first_behind(loads: Iterable[Term], stops: Callable[[Node], bool], data: bool) -> Iterator[Node]:
        stack = [by_tensor[load.attr] for load in loads]
        seen = set(stack)
        while stack:
            if (node := stack.pop()) in found or not node.loads:
                continue
            if stops(node):
                yield node
                continue
            sources = {by_tensor[load.attr] for load in (node.data_loads if data else node.loads)} - seen
            seen |= sources
            stack += sources

    normalized: set[Node] = set()
    for node in nodes:
        sources = [by_tensor[load.attr] for load in node.data_loads]
        if not node.contracts and (node.reduces or not normalized.isdisjoint(sources)):
            normalized.add(node)
        if any(map(ranks.is_ranking, node.subterms)):
            # Of a sort, only the first few places are ever computed.
            parts = [user for user in users[node] if user.is_view and user.volume != node.volume]
            found.update(parts if parts and len(parts) == len(users[node]) else [node])
        # A sliding window reads each element several times.
        found.update([*first_behind(node.sliding_loads, _computes, data=True)])
        subscripts = (part for load in node.data_loads for part in walk(*load.args) if part.op == "load")
        found.update([*first_behind(subscripts, lambda source: source.reduces, data=False)])
        # One element of each normalized row, as in a loss: the rows are then free to be cut into tiles.
        if node.gathers and any(s in normalized and len(s.axes) > len(node.axes) for s in sources):
            found.add(node)
    return found
