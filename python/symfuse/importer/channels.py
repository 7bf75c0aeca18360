"""Lays the tensors between sliding windows out with their channels last.

A window then moves over whole vectors of channels, and a convolution of one tap is a matrix product. The
choice is made in the module, as a transpose and its inverse, so that any one region can still fall back.
"""

from collections import defaultdict
from collections.abc import Mapping

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from symfuse.algebra import Axis, Term, walk
from symfuse.importer.attributes import DYNAMIC, operations
from symfuse.importer.nodes import Node, slides

STORED = "sgraph.stored"
"""On a transpose: its result is kept in memory, in place of its operand."""

_FEWEST_CHANNELS = 8

Dimension = tuple[Node, int]


def may_slide(block: ir.Block) -> bool:
    return any(
        "conv" in op.name
        or "pooling" in op.name
        or (op.name == "linalg.generic" and " + d" in str(op.attributes["indexing_maps"]))
        for op in operations(block)
    )


def is_marked(node: Node) -> bool:
    return node.op is not None and STORED in node.op.attributes


def orders(terms: Mapping[Node, Term], fixed: Mapping[Node, object]) -> dict[Node, list[int]]:
    """A better order for the dimensions of some of the stored nodes. Those in `fixed` keep theirs."""
    spatial, found = _spatial(terms), {}
    for node in terms:
        shape = node.tensor.shape
        first = next((dim for dim in range(len(shape)) if (node, dim) in spatial), 0)
        if first == 0 or node in fixed or is_marked(node):
            continue
        is_image = all((node, dim) in spatial or shape[dim] == 1 for dim in range(first, len(shape)))
        # A window may leave a dimension of one.
        channel = next((dim for dim in reversed(range(first)) if shape[dim] != 1), 0)
        count = shape[channel]
        if is_image and isinstance(count, int) and count >= _FEWEST_CHANNELS:
            found[node] = sorted(range(len(shape)), key=lambda dim: dim == channel)
    return found


def _spatial(terms: Mapping[Node, Term]) -> set[Dimension]:
    """The dimensions along which a window slides, and those that any term walks in step with one of them."""
    by_tensor = {node.tensor: node for node in terms}
    linked: dict[Dimension, set[Dimension]] = defaultdict(set)
    found: set[Dimension] = set()
    for root, term in terms.items():
        places: dict[Axis, int] = {own.attr: dim for dim, own in enumerate(root.subscripts) if own.free}
        for load in (node for node in walk(term) if node.op == "load"):
            for dim, subscript in enumerate(load.args):
                own = [(root, places[axis]) for axis in subscript.free if axis in places]
                read = [(by_tensor[load.attr], dim)] if load.attr in by_tensor else []
                if len(own) == 1 and slides(subscript, root.axes):
                    found.update(own, read)
                elif len(own) == len(read) == len(subscript.free) == 1:
                    linked[own[0]].add(read[0])
                    linked[read[0]].add(own[0])
    stack = list(found)
    while stack:
        fresh = linked[stack.pop()] - found
        found |= fresh
        stack += fresh
    return found


def lay_out(node: Node, order: list[int]) -> None:
    """Make the node's users read it through a marked transpose. Its graph is then out of date."""
    assert node.op is not None
    value, kind = node.value, node.value.type
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    with ir.InsertionPoint.after(node.op), node.op.location:
        sizes = [
            tensor.dim(value, arith.constant(ir.IndexType.get(), dim)) if size == DYNAMIC else size
            for dim, size in enumerate(kind.shape)
        ]
        turned = linalg.transpose(
            value, outs=[tensor.empty([sizes[dim] for dim in order], kind.element_type)], permutation=order
        )
        turned.operation.attributes[STORED] = ir.UnitAttr.get()
        back = sorted(range(len(order)), key=order.__getitem__)
        restored = linalg.transpose(
            turned.results[0], outs=[tensor.empty(sizes, kind.element_type)], permutation=back
        )
    for user, place in uses:
        user.operands[place] = restored.results[0]
