"""Records a PyTorch computation as a graph of the few operators that IREE converts rightly.

An operator is spelled out by our rule for it, or else by PyTorch's decomposition. Only `emit` adds a node.
Tensors are values here: each is contiguous, and none is changed.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode_temporarily
from torch.utils._pytree import tree_leaves, tree_map_only

from symfuse.errors import Unsupported
from symfuse.frontend.sizes import Sizes, expression, is_empty

aten = torch.ops.aten

Rule = Callable[..., Any]
RULES: dict[Any, Rule] = {}

ELEMENT_TYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}


def rule(*ops: Any) -> Callable[[Rule], Rule]:
    """Make a function the meaning of `ops`. It raises `Unsupported` for the calls that it does not cover."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def tensors_in(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class Recorder(TorchDispatchMode):
    """While it is active, calls on fake tensors extend `graph`.

    `trusting` hands IREE the operators that nothing spells out. `guarded` adds what the formulas need only on
    a machine: checks of indices, and protection from overflow.
    """

    def __init__(self, decompositions: Mapping[Any, Rule], *, trusting: bool, guarded: bool) -> None:
        super().__init__()
        self.graph = Graph()
        self.constants: dict[str, torch.Tensor] = {}
        self.conditions: list[tuple[torch.Tensor, str]] = []
        self.guarded = guarded
        self.place: dict[str, Any] = {}
        self._decompositions = decompositions
        self._trusting = trusting
        self._sizes = Sizes(self.graph)
        self._nodes: dict[int, Node] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in op.tags:
            raise Unsupported("a number depends on data")
        if op not in RULES and not any("Tensor" in str(result.type) for result in op._schema.returns):
            return op(*args, **kwargs)
        with self:
            try:
                return self._spell_out(op, args, kwargs)
            except Unsupported:
                is_signed = all(tensor.dtype != torch.uint8 for tensor in tensors_in((args, kwargs)))
                if self._trusting and is_signed and _is_a_function_of_values(op):
                    return emit(op, *args, **kwargs)
                raise

    def _spell_out(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op in RULES:
            return RULES[op](*args, **kwargs)
        if torch.Tag.nondeterministic_seeded not in op.tags and not op._schema.is_mutable:
            for meaning in filter(None, (self._decompositions.get(op), op.decompose)):
                if (result := meaning(*args, **kwargs)) is not NotImplemented:
                    return result
        raise Unsupported(f"{op} is not compiled")

    def argument(self, name: str, example: Any) -> Any:
        """Add an argument that is like `example`, and return the value that stands for it."""
        node = self.graph.placeholder(name)
        value = self._bind(node, _contiguous_like(example) if isinstance(example, torch.Tensor) else example)
        self._sizes.learn(node)
        return value

    def constant(self, tensor: torch.Tensor) -> torch.Tensor:
        name = f"constant_{len(self.constants)}"
        with unset_fake_temporarily():
            self.constants[name] = tensor.detach()
        return self._bind(self.graph.get_attr(name), _contiguous_like(tensor))

    def node_of(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._nodes[id(value if isinstance(value, FakeTensor) else self.constant(value))]
        if isinstance(value, torch.SymInt):
            return self._sizes.node(expression(value))
        if isinstance(value, torch.SymFloat | torch.SymBool):
            raise Unsupported(f"the number {value} is not known when compiling")
        return value

    def record(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = tree_map_only(torch.Tensor, _contiguous_like, op(*args, **kwargs))
        if isinstance(result, torch.Tensor) and is_empty(result):
            op, args, kwargs = aten.empty.memory_format, (list(result.shape),), {"dtype": result.dtype}
        elif any(map(is_empty, tensors_in(args))):
            raise Unsupported(f"{op} reads an empty tensor")
        node = self.graph.call_function(op, *map_aggregate((args, kwargs), self.node_of))
        if isinstance(result, tuple | list):
            for position, part in enumerate(result):
                self._bind(self.graph.call_function(operator.getitem, (node, position)), part)
        return self._bind(node, result)

    def _bind(self, node: Node, value: Any) -> Any:
        # The node keeps the value alive, so no other object takes its id.
        node.meta.update(self.place, val=value)
        self._nodes[id(value)] = node
        return value


def _is_a_function_of_values(op: Any) -> bool:
    reads_storage = "as_strided" in op.name()
    return op.namespace == "aten" and not op._schema.is_mutable and not reads_storage


def _contiguous_like(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype not in ELEMENT_TYPES or tensor.layout != torch.strided:
        kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
        raise Unsupported(f"tensors of {kind} are not compiled")
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def emit(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Add a call of `op`, just as it is, to the graph."""
    with _pop_mode_temporarily() as recorder:
        return recorder.record(op, args, kwargs)


def is_guarded() -> bool:
    return _get_current_dispatch_mode().guarded


def require(holds: torch.Tensor, failure: str) -> None:
    """PyTorch raises an error, which `failure` describes, unless every element of `holds` is true."""
    _get_current_dispatch_mode().conditions.append((holds.all(), failure))


def constant(tensor: torch.Tensor) -> torch.Tensor:
    """The value that stands for a real tensor, whose data goes into the module."""
    with _pop_mode_temporarily() as recorder:
        return recorder.constant(tensor)
