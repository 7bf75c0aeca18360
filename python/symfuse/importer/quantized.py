"""Values that are dequantized, and so are better stored as the bytes that they come from."""

from collections.abc import Collection, Iterable, Mapping

from symfuse.algebra import DType, Tensor
from symfuse.importer.nodes import Node

_AFFINE = ("cast", "add", "sub", "mul", "and", "const", "load")


def is_quantized(node: Node) -> bool:
    return node.tensor.dtype.bits <= 8 and node.tensor.dtype is not DType.BOOL


def sources(
    nodes: Iterable[Node], by_tensor: Mapping[Tensor, Node], kept: Collection[Node]
) -> dict[Node, Node]:
    """For each value that only widens, shifts and scales the elements of a quantized one, that one.

    It is no view, unless it is among those that are `kept` in memory.
    """

    def viewed(node: Node) -> Node:
        return (
            viewed(by_tensor[node.loads[0].attr])
            if node.is_view and node not in kept and not node.gathers
            else node
        )

    def is_broadcast(node: Node, volume: object) -> bool:
        while node.is_view and node.volume == volume:
            node = by_tensor[node.loads[0].attr]
        return node.volume != volume or (node.term is not None and not node.loads)

    found: dict[Node, Node] = {}
    for node in nodes:
        full = [load for load in node.loads if not is_broadcast(by_tensor[load.attr], node.volume)]
        is_affine = all(term.op in _AFFINE or term.dtype is DType.INDEX for term in node.subterms)
        if len(full) == 1 and full[0].args == node.subscripts and is_affine and not is_quantized(node):
            operand = by_tensor[full[0].attr]
            if is_quantized(operand) or operand in found:
                found[node] = found.get(operand) or viewed(operand)
    return found
