"""Cuts a graph into pieces to compile, between the nodes that run in PyTorch.

No view passes between a piece and PyTorch. Its base does, and each side takes the view for itself: so a piece
reads memory in order, and PyTorch's views have the strides and the aliases that they have in eager mode. The
exception is a small slice of a result that nothing else reads: the piece then computes that slice alone.
"""

import operator
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from symfuse.frontend.lowering import example, makes_tensors
from symfuse.pytorch.placement import is_view, size_arguments

aten = torch.ops.aten


@dataclass(frozen=True)
class Piece:
    """`nodes`, which are `work` and the views that it reads, compute `results` from `arguments`."""

    work: tuple[Node, ...]
    nodes: tuple[Node, ...]
    arguments: tuple[Node, ...]
    results: tuple[Node, ...]


class Partition:
    """Stage by stage: a piece, then the nodes in PyTorch that have waited for it. Stage 0 has no piece."""

    def __init__(self, source: GraphModule, compiled: Collection[Node]) -> None:
        self._source = source
        self._position = {node: number for number, node in enumerate(source.graph.nodes)}
        views = set(filter(is_view, compiled))
        has_offsets = any(node.target is aten.as_strided.default for node in source.graph.nodes)
        self._views = {view for view in views if has_offsets or not _spares_work(view, compiled)}
        self._work = set(compiled) - self._views
        self._in_pytorch = self._needed_in_pytorch()
        self._stages = self._schedule()
        work = defaultdict(list)
        for node in filter(self._work.__contains__, self._stages):
            work[self._stages[node]].append(node)
        self.pieces = {stage: self.piece(nodes) for stage, nodes in sorted(work.items())}

    def piece(self, work: Sequence[Node]) -> Piece:
        """The piece that does this work, whose nodes are in the graph's order."""
        # Of an operator with several results, a piece takes all.
        parts = (user for node in work if not _is_tensor(node) for user in node.users if user in self._work)
        work = self._ordered({*work, *parts})
        inside, arguments, pending = set(work), set(), list(work)
        while pending:
            for source in _tensor_inputs(pending.pop()):
                if source in self._views and source not in inside:
                    inside.add(source)
                    pending.append(source)
                elif source not in inside:
                    arguments.add(source)
        own = set(work)
        results = [node for node in work if _is_tensor(node) and not self._readers(node) <= own]
        return Piece(tuple(work), self._ordered(inside), self._ordered(arguments), tuple(results))

    def assemble(self) -> Graph:
        """The graph with a call for each piece, which takes its arguments and then the graph's sizes."""
        graph, copies = Graph(), dict[Node, Node]()
        waiting = sorted(self._ordered(self._in_pytorch), key=self._stages.__getitem__)
        pieces = dict(self.pieces)
        for node in waiting:
            for stage in [stage for stage in pieces if stage <= self._stages[node]]:
                piece = pieces.pop(stage)
                given = (*piece.arguments, *size_arguments(self._source))
                call = graph.create_node(
                    "call_module", piece_name(stage), tuple(map(copies.__getitem__, given))
                )
                for position, result in enumerate(piece.results):
                    copies[result] = graph.call_function(operator.getitem, (call, position))
            copies[node] = graph.node_copy(node, copies.__getitem__)
        return graph

    def _ordered(self, nodes: Collection[Node]) -> tuple[Node, ...]:
        return tuple(sorted(nodes, key=self._position.__getitem__))

    def _needed_in_pytorch(self) -> set[Node]:
        needed: set[Node] = set()
        for node in reversed(self._source.graph.nodes):
            if node in self._work or node.target is aten._assert_tensor_metadata.default:
                continue
            if not (node in self._views or _is_size(node)) or not needed.isdisjoint(node.users):
                needed.add(node)
        return needed

    def _readers(self, node: Node) -> set[Node]:
        """The work that reads the node, perhaps through views, and the nodes in PyTorch that read it."""
        readers, pending = set(), list(node.users)
        while pending:
            user = pending.pop()
            if user in self._work or user in self._in_pytorch:
                readers.add(user)
            if user in self._views:
                pending += user.users
        return readers

    def _schedule(self) -> dict[Node, int]:
        stages: dict[Node, int] = {}
        first_piece: dict[Node, int] = {}  # The first stage whose piece can read the node.
        latest = 0
        for node in self._source.graph.nodes:
            if node in self._work or node in self._views:
                first_piece[node] = max((first_piece[source] for source in _tensor_inputs(node)), default=1)
            if node in self._work:
                stages[node] = first_piece[node]
            elif node in self._in_pytorch:
                stages[node] = max((stages[source] for source in node.all_input_nodes), default=0)
                # Random draws and other effects keep their order.
                if node.op != "get_attr" and node not in self._views and not _is_size(node):
                    stages[node] = latest = max(latest, stages[node])
                first_piece.setdefault(node, stages[node] + 1)
        # Work waits for its first reader, with which it can then be fused.
        for node in reversed(self._ordered(self._work)):
            if needs := [stages[reader] for reader in self._readers(node) if reader in stages]:
                stages[node] = min(needs)
            else:
                del stages[node]
                self._work.remove(node)
        for node in self._work:
            if node.target is operator.getitem:
                stages[node] = stages[node.args[0]]
        return stages


def piece_name(stage: int) -> str:
    return f"piece_{stage}"


def _spares_work(view: Node, compiled: Collection[Node]) -> bool:
    if view.target not in (aten.select.int, aten.slice.Tensor, aten.diagonal.default):
        return False
    base = view.args[0]
    while len(base.users) == 1 and base in compiled and is_view(base):
        base = base.args[0]
    is_private = len(base.users) == 1 and base in compiled and _is_tensor(base)
    has_own_elements = all(statically_known_true(stride > 0) for stride in example(view).stride())
    return (
        is_private
        and has_own_elements
        and statically_known_true(2 * example(view).numel() <= example(base).numel())
    )


def _tensor_inputs(node: Node) -> list[Node]:
    return list(filter(makes_tensors, node.all_input_nodes))


def _is_tensor(node: Node) -> bool:
    return isinstance(example(node), torch.Tensor)


def _is_size(node: Node) -> bool:
    is_number = isinstance(example(node), int | torch.SymInt | torch.SymFloat | torch.SymBool)
    is_arithmetic = not isinstance(node.target, torch._ops.OpOverload) or "sym_" in node.target.name()
    return node.op == "call_function" and is_number and is_arithmetic
