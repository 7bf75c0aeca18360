"""Where the results of sliding windows and of scans are stored. Neither is cheap one element at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from symfuse.algebra import Tensor, index, scans
from symfuse.importer.assemble import inlined
from symfuse.importer.epilogues import epilogue_of, is_projection
from symfuse.importer.nodes import Node

Users = Mapping[Node, Collection[Node]]


def walked_results(
    nodes: list[Node], by_tensor: Mapping[Tensor, Node], users: Users, stored: set[Node]
) -> tuple[set[Node], set[Node]]:
    """The nodes to store besides, and those never to store, because they only spell a recurrence."""
    results, spelling = set[Node](), set[Node]()
    for node in nodes:
        if node.sliding_loads:
            results |= _after_window(node, by_tensor, users, stored | results)
        elif scan := next(filter(None, map(scans.prefix, node.subterms)), None):
            for last, own_scan, own in [*_recurrences(node, by_tensor, users)] or [(node, scan, set())]:
                spelling |= own
                gates = epilogue_of(last, users, stored | results).gates
                in_step = _in_step(gates, own_scan)
                if len(in_step) < len(gates) or gates[-1] not in stored:
                    results.add(_last_computed(in_step))
    return results, spelling


def _last_computed(gates: Sequence[Node]) -> Node:
    return next((gate for gate in reversed(gates) if not gate.is_view), gates[0])


def _after_window(node: Node, by_tensor: Mapping[Tensor, Node], users: Users, stored: set[Node]) -> set[Node]:
    gates = epilogue_of(node, users, stored).gates
    if gates[-1] in stored:
        return set()
    match list(users[gates[-1]]):
        # A causal convolution is padded on both sides, and then cut.
        case [part] if part.op and part.op.name == "tensor.extract_slice":
            if all(gate.is_reshape for gate in gates if gate.is_view):
                return {_last_computed(epilogue_of(part, users, stored).gates)}
        # A depthwise convolution may feed a product directly.
        case [user] if user.contracts and not user.sliding_loads:
            if node.contracts and not is_projection(node, by_tensor):
                return set()
    return {_last_computed(gates)}


def _recurrences(
    weights: Node, by_tensor: Mapping[Tensor, Node], users: Users
) -> Iterator[tuple[Node, scans.Prefix, set[Node]]]:
    """The recurrences whose weights a running product is, each with the nodes that spell it."""
    if weights.term is None or weights.term.op != "prod":
        return
    # Their operands have one dimension less, and only positions are needed of anything else.
    data = {n for n in by_tensor.values() if n.tensor.dtype.is_float and len(n.axes) < len(weights.axes)}
    for node in _reached(
        weights, lambda n: () if n in data or (n.reduces and n is not weights) else users[n]
    ):
        if node.reduces and (scan := scans.prefix(inlined(node, by_tensor, data))) and scan.decay is not None:
            behind = _reached(node, lambda n: {by_tensor[load.attr] for load in n.loads} - data)
            yield node, scan, set(behind)


def _reached(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
    found, stack = set[Node](), [start]
    while stack:
        fresh = set(neighbours(stack.pop())) - found
        found |= fresh
        stack += fresh
    return sorted(found, key=lambda node: node.position)


def _in_step(gates: Sequence[Node], scan: scans.Prefix) -> Sequence[Node]:
    """The gates before any view that cuts up or reverses the scan's axis."""
    along = index(scan.along)
    for place, (before, gate) in enumerate(pairwise(gates), 1):
        if along in before.subscripts:
            read = gate.loads[0].args if gate.is_view else gate.subscripts
            if (along := read[before.subscripts.index(along)]).op != "axis":
                return gates[:place]
    return gates
