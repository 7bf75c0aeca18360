"""Decides which nodes of a graph are compiled, and which run in PyTorch."""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg

from symfuse.errors import Unsupported
from symfuse.frontend.lowering import Lowering, example, makes_tensors
from symfuse.frontend.places import place_of
from symfuse.frontend.recorder import tensors_in
from symfuse.frontend.sizes import is_empty

IN_PLACE = "symfuse_in_place"
"""In a node's `meta`: it changes a tensor in place, or makes one that is then changed."""


def is_view(node: Node) -> bool:
    """Whether the node's value shares the memory of its first argument."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default


def signature(node: Node) -> str:
    """Nodes with one signature compile alike."""

    def described(source: Node) -> Any:
        value = example(source)
        return [(tensor.shape, tensor.dtype, tensor.layout) for tensor in tensors_in(value)] or value

    used = [user.args[1] for user in node.users if user.target is operator.getitem and user.users]
    return str((node.target, map_arg((node.args, node.kwargs), described), used))


def size_arguments(graph: GraphModule) -> list[Node]:
    return [
        node for node in graph.graph.find_nodes(op="placeholder") if isinstance(example(node), torch.SymInt)
    ]


class Placement:
    """`reasons` says why an operator is left to PyTorch, unless that is where it belongs."""

    def __init__(self, graph: GraphModule, device: torch.device) -> None:
        self.reasons: dict[str, str] = {}
        self._graph, self._device = graph, device
        self._refusals: dict[str, str | None] = {}

    def refuse(self, node: Node, reason: str) -> None:
        """Leave the node, and all like it, to PyTorch."""
        self._refusals[signature(node.args[0] if node.target is operator.getitem else node)] = reason

    def compiled(self) -> set[Node]:
        chosen: set[Node] = set()
        for node in self._graph.graph.nodes:
            if node.target is operator.getitem:
                if node.args[0] in chosen:
                    chosen.add(node)
            elif _is_python_float(node) and chosen.isdisjoint(node.all_input_nodes):
                continue
            elif node.op == "call_function" and self._is_on_device(node) and not _belongs_in_pytorch(node):
                if (key := signature(node)) not in self._refusals:
                    self._refusals[key] = self._refusal(node)
                if reason := self._refusals[key]:
                    if not is_view(node) or node.args[0] in chosen:
                        place = place_of(node)
                        self.reasons.setdefault(
                            str(node.target), f"{reason}, at {place}" if place else reason
                        )
                else:
                    chosen.add(node)
        return chosen

    def _is_on_device(self, node: Node) -> bool:
        """Transfers and the host's work stay with PyTorch. A GPU's operator may read a host's scalar."""
        made, read = tensors_in(example(node)), tensors_in(list(map(example, node.all_input_nodes)))
        # Attention also returns the state of a generator, which is on the host.
        return (
            bool(made)
            and made[0].device == self._device
            and all(it.device == self._device or (it.is_cpu and it.dim() == 0) for it in read)
        )

    def _refusal(self, node: Node) -> str | None:
        values = [example(node), *map(example, node.all_input_nodes)]
        try:
            numbers = [value for value in values if isinstance(value, torch.SymInt | torch.SymFloat)]
            if free_unbacked_symbols([*tensors_in(values), *numbers]):
                raise Unsupported("a size depends on data")
            if _has_mistraced_statistics(node):
                raise Unsupported("PyTorch traces its statistics in another type than it gives them")
            lowering = Lowering(self._graph)
            for source in dict.fromkeys(
                [*size_arguments(self._graph), *filter(makes_tensors, node.all_input_nodes)]
            ):
                lowering.add_argument(source)
            lowering.add_nodes([node])
            _require_agreement(lowering.value(node), node)
        except Unsupported as refusal:
            return refusal.message
        except Exception as failure:  # A decomposition may not cover a call that the operator itself does.
            return f"{type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
        return None


def _has_mistraced_statistics(node: Node) -> bool:
    """Under the CPU's autocast, a norm of 16-bit floats has f32 parameters, and so f32 statistics."""
    read = tensors_in(list(map(example, node.all_input_nodes)))
    is_mixed = len({tensor.dtype for tensor in read}) > 1 and read[0].is_cpu
    is_saved = any(user.target is operator.getitem and user.args[1] and user.users for user in node.users)
    return is_mixed and is_saved and "_norm" in str(node.target)


def _is_python_float(node: Node) -> bool:
    """Dynamo turns arithmetic on Python's floats into operators on scalars, which need no kernel."""
    values = tensors_in([example(node), *map(example, node.all_input_nodes)])
    return all(value.dim() == 0 for value in values) and any(value.dtype == torch.float64 for value in values)


def _belongs_in_pytorch(node: Node) -> bool:
    """Only PyTorch has its generator's state, writes to an argument, and makes tensors that are empty."""
    draws = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    if IN_PLACE in node.meta or (draws and "attention" not in str(node.target)):
        return True
    value = example(node)
    return isinstance(value, torch.Tensor) and is_empty(value)


def _require_agreement(lowered: Any, node: Node) -> None:
    """Results that nothing reads may differ: they serve a backward pass."""
    expected = example(node)
    if isinstance(expected, torch.Tensor):
        pairs = [(lowered, expected)]
    else:
        pairs = [(lowered[user.args[1]], example(user)) for user in node.users if user.users]
    for ours, theirs in pairs:
        if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
            raise Unsupported("its decomposition gives another type or shape")
