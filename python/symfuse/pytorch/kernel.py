"""One piece of a graph as an IREE module: what is compiled, and how it is called."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import iree.runtime as runtime
import torch
from iree.compiler import ir
from torch.fx import Graph, GraphModule, Node

from symfuse.frontend.lowering import Lowering, bytecode, example, imported, inverse
from symfuse.frontend.sizes import expression
from symfuse.importer.attributes import WEIGHTS
from symfuse.pytorch import tensors
from symfuse.pytorch.partition import Piece
from symfuse.pytorch.placement import size_arguments
from symfuse.pytorch.weights import Folding
from symfuse.runtime.modules import Loaded

_REMEMBERED_SIZES = 4096


def _order(node: Node) -> list[int] | None:
    """How to permute the node's value for IREE, whose tensors are contiguous. None leaves it as it is."""
    order = tensors.memory_order(example(node))
    return None if order == sorted(order) else order


class Translation:
    """`source` is the piece's bytecode. Any further results say whether PyTorch would raise an error."""

    def __init__(self, graph: GraphModule, piece: Piece, weights: Collection[Node] = ()) -> None:
        self.graph, self.piece = graph, piece
        self.given = (*piece.arguments, *size_arguments(graph))
        lowering = Lowering(graph)
        orders = [_order(node) if node in piece.arguments else None for node in self.given]
        for node, order in zip(self.given, orders):
            lowering.add_argument(node, order)
        lowering.add_nodes(piece.nodes)
        with lowering.recording():
            results = [
                lowering.value(node).permute(order) if (order := _order(node)) else lowering.value(node)
                for node in piece.results
            ]
        function = lowering.finish([*results, *lowering.conditions().values()])

        # The position and the order of each argument that the module reads.
        self.read: list[tuple[int, list[int] | None]] = []
        for position, node in enumerate(function.graph.find_nodes(op="placeholder")):
            if node.users:
                self.read.append((position, orders[position]))
            else:
                function.graph.erase_node(node)
        module = imported(function)
        if seldom := [
            place for place, (position, _) in enumerate(self.read) if self.given[position] in weights
        ]:
            module.attributes[WEIGHTS] = ir.DenseI64ArrayAttr.get(seldom, module.context)
        self.source = bytecode(module)

    def strides(self, sizes: Sequence[int]) -> list[tuple[int, ...] | None]:
        """Each result's strides at these sizes. They may have gaps, which no order of dimensions gives."""
        known = {expression(example(node)): size for node, size in zip(size_arguments(self.graph), sizes)}
        found = [
            [expression(stride).subs(known) for stride in example(node).stride()]
            for node in self.piece.results
        ]
        return [
            tuple(map(int, strides)) if all(stride.is_Integer and stride > 0 for stride in strides) else None
            for strides in found
        ]

    def in_pytorch(self) -> Callable[..., Any]:
        """The piece's own nodes, as a function of `given`."""
        graph = Graph()
        copies = {node: graph.placeholder(node.name) for node in self.given}
        needed, pending = set(), list(self.piece.nodes)
        while pending:
            if (node := pending.pop()) not in copies and node not in needed:
                needed.add(node)
                pending += node.all_input_nodes
        for node in filter(needed.__contains__, self.graph.graph.nodes):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in self.piece.results])
        return GraphModule(self.graph, graph).forward


class Kernel:
    """A compiled piece, which takes and gives tensors as its nodes do in PyTorch."""

    def __init__(
        self, translation: Translation, module: Loaded, plain: Callable[[], Loaded], alignment: int
    ) -> None:
        self._translation, self._module, self._alignment = translation, module, alignment
        self._folding = Folding(module, functools.cache(plain))
        self._types = [example(node).dtype for node in translation.piece.results]
        self._orders = [(order := _order(node)) and inverse(order) for node in translation.piece.results]
        self._strides = functools.lru_cache(_REMEMBERED_SIZES)(translation.strides)

    def run(self, *given: Any) -> Sequence[torch.Tensor]:
        module, version, read = self._module, None, self._translation.read
        if module.weights:
            module, version = self._folding.for_weights([given[read[place][0]] for place in module.weights])
        device, taken, inputs = module.device, [], runtime.VmVariantList(len(read))
        for position, order in read:
            value = given[position]
            if isinstance(value, torch.Tensor):
                taken.append(tensors.readable(value.permute(order) if order else value, self._alignment))
                inputs.push_ref(tensors.lend(taken[-1], device))
            else:
                inputs.push_int(value)
        outputs = module.invoke(inputs, version)
        views = [outputs.get_as_object(position, runtime.HalBufferView) for position in range(outputs.size)]

        if not all(tensors.adopt(view, device, torch.int64) for view in views[len(self._types) :]):
            return self._translation.in_pytorch()(*given)  # It raises PyTorch's own error.
        results = [tensors.adopt(view, device, dtype) for view, dtype in zip(views, self._types)]
        strides = self._strides(given[len(self._translation.piece.arguments) :])
        return list(map(_laid_out, tensors.unshared(results, taken), self._orders, strides))


def _laid_out(tensor: torch.Tensor, order: list[int] | None, strides: tuple[int, ...] | None) -> torch.Tensor:
    if not order and strides in (None, tensor.stride()):
        return tensor
    laid = tensor.permute(order) if order else tensor
    strides = strides or laid.stride()
    if any(size > 1 and wanted != given for size, wanted, given in zip(laid.shape, strides, laid.stride())):
        return laid.new_empty_strided(laid.shape, strides).copy_(laid)
    # In place, because autograd forbids updates of a view that a compiled function returns.
    return tensor.as_strided_(laid.shape, strides)
