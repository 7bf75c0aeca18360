"""Values that are stored whatever their users' terms hold, because a user reads them out of step."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from symfuse.algebra import Tensor, Term, ranks, scans, walk
from symfuse.importer.assemble import inlined
from symfuse.importer.nodes import Node
from symfuse.importer.quantized import is_quantized


def _computes(node: Node) -> bool:
    narrows = is_quantized(node) and any(load.dtype.bits > 8 for load in node.data_loads)
    return narrows or not node.only_moves


def _statistics_of_pieces(node: Node, by_tensor: Mapping[Tensor, Node], stops: set[Node]) -> Iterator[Node]:
    """A top-k or a scan keeps a flattened axis whole, so it would compute these anew at each index."""
    for term in walk(inlined(node, by_tensor, stops)):
        is_ordered = ranks.is_ranking(term) or scans.prefix(term)
        for load in (part for part in walk(term) if part.op == "load") if is_ordered else ():
            divisions = (part for part in walk(*load.args) if part.op in ("floordiv", "mod"))
            if by_tensor[load.attr].reduces and any(term.attr in part.free for part in divisions):
                yield by_tensor[load.attr]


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

    normalized, reducing = set[Node](), {node for node in nodes if node.reduces}
    for node in nodes:
        sources = [by_tensor[load.attr] for load in node.data_loads]
        if not node.contracts and (node.reduces or not normalized.isdisjoint(sources)):
            normalized.add(node)
        if any(map(ranks.is_ranking, node.subterms)):
            # Of a sort, only the first few places are ever computed.
            parts = [user for user in users[node] if user.is_view and user.volume != node.volume]
            found.update(parts if parts and len(parts) == len(users[node]) else [node])
        if any(ranks.is_ranking(term) or scans.prefix(term) for term in node.subterms):
            found.update([*_statistics_of_pieces(node, by_tensor, found | reducing)])
        # A sliding window reads each element several times.
        found.update([*first_behind(node.sliding_loads, _computes, data=True)])
        subscripts = (part for load in node.data_loads for part in walk(*load.args) if part.op == "load")
        found.update([*first_behind(subscripts, lambda source: source.reduces, data=False)])
        # One element of each normalized row, as in a loss: the rows are then free to be cut into tiles.
        if node.gathers and any(s in normalized and len(s.axes) > len(node.axes) for s in sources):
            found.add(node)
    return found
