"""Which values IREE's own ops need, and which of those are worth computing in a region."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from iree.compiler import ir

from symfuse.algebra import OPERATORS
from symfuse.algebra.evaluate import Evaluator
from symfuse.importer.graph import Graph, used_values
from symfuse.importer.nodes import Node


@dataclass
class Demand:
    """The values that regions must deliver, each with the position of the first op that needs it.

    `left` has the ops that could be read but are not worth a region, with their position and reason.
    `staying` has every node that IREE goes on computing, though a region may inline it as well.
    """

    outputs: dict[Node, int] = field(default_factory=dict)
    left: list[tuple[int, ir.Operation, str]] = field(default_factory=list)
    staying: set[Node] = field(default_factory=set)


def is_compute(op: ir.Operation) -> bool:
    return op.name.startswith(
        ("linalg.", "iree_linalg_ext.", "tensor.insert", "tensor.gather", "tensor.scatter")
    )


def _computes(node: Node) -> bool:
    return any(
        term.dtype.is_float and (term.op == "cast" or term.op in OPERATORS) and term.op != "select"
        for term in node.subterms
    )


def _decides(node: Node) -> bool:
    """Whether it is a step, or the way back from 16 bits. IREE drops the roundings that lead to those."""

    def converts(value: Node, bits: int) -> bool:
        casts = (term for term in value.subterms if term.op == "cast" and term.args[0].dtype.is_float)
        return any(term.dtype.is_float and term.dtype.bits == bits for term in casts)

    comes_back = converts(node, 32) and any(converts(value, 16) for value in (node, *node.reads))
    return comes_back or any(term.op in ("floor", "ceil", "roundeven") for term in node.subterms)


def _is_gathered_slice(node: Node) -> bool:
    """IREE 3.14 cannot always compile a gather from a strided slice, so the gather gets a dense tensor."""
    users = (use.owner.operation for use in node.value.uses)
    return not node.is_reshape and any(user.name == "tensor.extract" for user in users)


def _is_small_part(view: Node, source: Node) -> bool:
    """Whether it takes at most half, when each run-time size is large."""
    part, whole = (
        Evaluator(lambda tensor, at: np.zeros(()), defaultdict(lambda: 64)).extent(node.volume)
        for node in (view, source)
    )
    return 0 < 2 * part <= whole


def find_demand(graph: Graph) -> Demand:
    """Walk back from IREE's ops. A node that stays with IREE passes the demand on to its operands."""
    scope, demand = graph.scope, Demand()
    needed: dict[Node, int] = {}

    def need(op: ir.Operation, position: int) -> None:
        for value in used_values(op):
            for node in scope.behind(value):
                needed[node] = min(position, needed.get(node, position))

    for position, op, _ in graph.unread:
        need(op, position)

    # Each set has the nodes with such work in them or anywhere before them. A gather counts as a reduction:
    # it is never left to IREE, which does not check its index.
    reducing, computing, deciding = set[Node](), set[Node](), set[Node]()
    after_iree = {
        scope.nodes.get(result) for _, op, _ in graph.unread if is_compute(op) for result in op.results
    }
    reading = {node for node in scope.nodes.values() if node.term is None}
    users = Counter(operand for node in graph.nodes for operand in node.reads)
    for node in graph.nodes:
        for marked, own in (
            (reducing, node.reduces or node.gathers),
            (computing, _computes(node)),
            (deciding, _decides(node)),
            (after_iree, False),
            (reading, False),
        ):
            if own or not marked.isdisjoint(node.reads):
                marked.add(node)

    def reason_to_stay(node: Node) -> str | None:
        if node.is_view and not _is_gathered_slice(node):
            source = node.reads[0]
            while source.is_view and users[source] == 1 and source not in needed:
                source = source.reads[0]
            # A transposed result is written that way at no cost, if nothing needs it the other way.
            # So is a slice, and the rest of its source is then never computed.
            is_free = node.volume == source.volume or (source in reducing and _is_small_part(node, source))
            if node.is_reshape or not is_free or users[source] > 1 or source in needed:
                return "it only moves data"
        if node in reducing or (node in deciding and node in reading):
            return None
        if node not in computing or node not in reading or node.volume == 1:
            return "it has too little arithmetic to gain from fusion"
        return "IREE fuses it with the op before it" if node in after_iree else None

    for node in reversed(graph.nodes):
        if node not in needed:
            continue
        reason = reason_to_stay(node) if node.position >= 0 else "it is outside the block"
        if reason is None:
            demand.outputs[node] = needed[node]
            continue
        assert node.op is not None
        demand.staying.add(node)
        if is_compute(node.op) and node.op.name != "linalg.fill" and not node.is_reshape:
            demand.left.append((node.position, node.op, reason))
        if node in reading and node in computing and not node.is_view:
            node.make_opaque()
        need(node.op, node.position if node.term is None else needed[node])
    return demand
