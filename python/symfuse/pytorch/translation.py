"""One piece of a graph as MLIR, with the interface by which its module is called."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import torch
from iree.compiler import ir
from torch.fx import Graph, GraphModule, Node
from torch.utils._sympy.printers import PythonPrinter

from symfuse.errors import Unsupported
from symfuse.frontend.lowering import Lowering, bytecode, example, imported
from symfuse.frontend.places import place_of
from symfuse.frontend.sizes import expression
from symfuse.importer.attributes import WEIGHTS
from symfuse.pytorch.compiled import Code, Interface, Operand
from symfuse.pytorch.partition import Piece
from symfuse.pytorch.placement import size_arguments
from symfuse.pytorch.tensors import memory_order, typical


def _order(node: Node) -> list[int] | None:
    """How to permute the node's value for IREE, whose tensors are contiguous. None leaves it as it is."""
    order = memory_order(example(node))
    return None if order == sorted(order) else order


class Translation:
    """`sizes` are those of the call that PyTorch is compiling for."""

    def __init__(self, graph: GraphModule, piece: Piece, weights: Collection[Node] = ()) -> None:
        self._graph, self._piece, self._sizes = graph, piece, size_arguments(graph)
        self._given = (*piece.arguments, *self._sizes)
        self.sizes = [typical(example(node)) for node in self._sizes]
        lowering = Lowering(graph)
        for node in self._given:
            lowering.add_argument(node, _order(node) if node in piece.arguments else None)
        lowering.add_nodes(piece.nodes)
        with lowering.recording():
            results = [
                lowering.value(node).permute(order) if (order := _order(node)) else lowering.value(node)
                for node in piece.results
            ]
        conditions = lowering.conditions()
        function = lowering.finish([*results, *conditions.values()])

        self._errors, self._read = list(conditions), list[int]()
        for position, node in enumerate(function.graph.find_nodes(op="placeholder")):
            if node.users:
                self._read.append(position)
            else:
                function.graph.erase_node(node)
        self._module = imported(function)
        if seldom := [place for place, position in enumerate(self._read) if self._given[position] in weights]:
            self._module.attributes[WEIGHTS] = ir.DenseI64ArrayAttr.get(seldom, self._module.context)

    @property
    def source(self) -> bytes:
        return bytecode(self._module)

    @functools.cached_property
    def meaning(self) -> bytes:
        """The source without its locations, which is the same for each of a model's layers."""
        return str(self._module.get_asm(enable_debug_info=False)).encode()

    def interface(self, device: torch.device) -> Interface:
        piece = self._piece
        arguments = [self._given[position] for position in self._read if position < len(piece.arguments)]

        def operand(node: Node) -> Operand:
            value = example(node)
            return Operand(value.dtype, tuple(memory_order(value)), value.is_neg() or value.device != device)

        return Interface(
            tensors=len(piece.arguments),
            read=self._read,
            arguments=list(map(operand, arguments)),
            results=list(map(operand, piece.results)),
            errors=self._errors,
            formulas=self._formulas(arguments, piece.results),
            in_pytorch=self._in_pytorch(),
            place=next(filter(None, map(place_of, reversed(piece.work))), "the graph"),
        )

    def _formulas(self, *groups: Sequence[Node]) -> str:
        names: dict[Any, str] = {}
        for position, node in enumerate(self._sizes):
            size = expression(example(node))
            names[size if size.is_Symbol and size not in names else position] = f"_{position}"
        parameters = (own if isinstance(size, int) else str(size) for size, own in names.items())

        def spelled(sizes: Sequence[Any]) -> str | None:
            terms = [expression(size) for size in sizes]
            if all(term.free_symbols <= names.keys() for term in terms):
                return f"({''.join(f'{PythonPrinter().doprint(term)},' for term in terms)})"
            return None

        def layout(node: Node) -> str:
            if (shape := spelled(example(node).shape)) is None:
                raise Unsupported(f"no argument of the graph gives the sizes {list(example(node).shape)}")
            return f"({shape}, {spelled(example(node).stride())})"

        lists = (f"[{', '.join(map(layout, nodes))}]" for nodes in groups)
        return f"lambda {', '.join(parameters)}: ({', '.join(lists)})"

    def _in_pytorch(self) -> Code:
        """The piece's own nodes, as a function of the same arguments."""
        graph = Graph()
        copies = {node: graph.placeholder(node.name) for node in self._given}
        needed, pending = set(), list(self._piece.nodes)
        while pending:
            if (node := pending.pop()) not in copies and node not in needed:
                needed.add(node)
                pending += node.all_input_nodes
        for node in filter(needed.__contains__, self._graph.graph.nodes):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in self._piece.results])
        return Code.of(graph, self._graph)
