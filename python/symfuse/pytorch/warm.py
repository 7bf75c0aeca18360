"""The warm start: finds a compiled graph by Dynamo's graph, before AOTAutograd traces that again."""

import hashlib
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch._dynamo  # PyTorch's imports go in a circle unless this comes before the next.
from torch._functorch._aot_autograd.runtime_wrappers import RuntimeWrapper
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from symfuse.pytorch import storing
from symfuse.pytorch.compiled import CompiledGraph
from symfuse.pytorch.settings import Settings
from symfuse.tune import modules

# What a function of these packages does is fixed by the versions in the key.
_KNOWN_PACKAGES = {"torch", "operator", "_operator", "math", "builtins", "symfuse"}
# These parts of PyTorch wrap the user's own functions.
_CALLING_BACK = (
    "torch._dynamo",
    "torch._higher_order_ops",
    "torch._library",
    "torch.autograd",
    "torch.utils",
)


@dataclass(frozen=True)
class Entry:
    """`calling` is AOTAutograd's account of updates and aliases. The sizes must satisfy `guards`."""

    graph: CompiledGraph
    calling: Any
    guards: str | None

    def wrapped(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        """The graph's function, as Dynamo calls it."""
        calling, has_autocast = self.calling, torch._C._is_any_autocast_enabled()
        restored = (
            calling.num_mutated_inp_runtime_indices,
            calling.num_outputs_aliased,
            calling.dynamic_outputs,
        )
        if (
            not (any(restored) or has_autocast or torch.is_grad_enabled())
            and calling.grad_enabled_mutation is None
        ):
            return forward

        def boxed(arguments: list[Any]) -> Any:
            return forward(*arguments)

        boxed._boxed_call = True  # type: ignore[attr-defined]
        wrapper = RuntimeWrapper([], trace_joint=False, disable_amp=has_autocast)
        configuration = types.SimpleNamespace(keep_inference_input_mutations=False)
        call = wrapper.post_compile(boxed, configuration, runtime_metadata=calling)
        return lambda *arguments: call(list(arguments))


class Slot:
    """The place in the cache for one graph under one setting. Some graphs have none, and nothing is kept."""

    def __init__(self, graph: GraphModule, inputs: Sequence[Any], settings: Settings) -> None:
        context = TracingContext.try_get()
        self._shapes = context and context.fake_mode and context.fake_mode.shape_env
        self._sizes = [value for value in inputs if isinstance(value, torch.SymInt)]
        self._key, self._known_guards = None, len(self._shapes.guards) if self._shapes else 0
        is_wanted = settings.is_repeatable and not settings.folds_weights
        if self._shapes and is_wanted and not torch.compiler.config.force_disable_caches:
            described = _described(graph, inputs)
            self._key = described and modules.key(described, "graph", *settings.facts, _state())

    def get(self) -> Entry | None:
        if not self._key or (entry := storing.get(self._key)) is None:
            return None
        if entry.guards:
            if not self._shapes.evaluate_guards_expression(
                entry.guards, [it.node.hint for it in self._sizes]
            ):
                return None
            # On the symbols themselves, this makes Dynamo check them at each call.
            self._shapes.evaluate_guards_expression(entry.guards, self._sizes)
        return entry

    def put(self, graph: CompiledGraph, calling: Any) -> Entry | None:
        """None if the graph cannot be kept."""
        if not self._key:
            return None
        symbols = set().union(*(size.node.expr.free_symbols for size in self._sizes))
        # A guard on anything else, such as a Python float, could not be put back.
        if not all(guard.expr.free_symbols <= symbols for guard in self._shapes.guards[self._known_guards :]):
            return None
        relevant = self._shapes.get_pruned_guards(self._sizes)
        guards = self._shapes.produce_guards_expression(placeholders=self._sizes, guards=relevant)
        storing.put(self._key, entry := Entry(graph, calling, guards))
        return entry


def _described(graph: GraphModule, inputs: Sequence[Any]) -> bytes | None:
    """None if the graph's meaning depends on more than its text and its arguments' types."""
    tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
    if any(
        type(it) not in (torch.Tensor, torch.nn.Parameter) or it.layout != torch.strided for it in tensors
    ):
        return None
    owners: dict[int, int] = {}
    # AOTAutograd treats arguments that share memory apart, if one of them is changed.
    sharing = [owners.setdefault(tensor.untyped_storage()._cdata, len(owners)) for tensor in tensors]
    parts = [str([(type(tensor).__name__, tensor.is_inference()) for tensor in tensors]), str(sharing)]
    for module in graph.modules():
        if not isinstance(module, GraphModule):
            return None
        for node in module.graph.nodes:
            if not _is_fixed(node, module):
                return None
            parts += _facts(node)
        parts.append(module.graph.python_code("self").src)
    return hashlib.sha256("\n".join(parts).encode()).digest()


def _is_fixed(node: Node, owner: GraphModule) -> bool:
    value = node.meta.get("example_value")
    made = tree_leaves(value) if isinstance(value, tuple | list | dict) else [value]
    if any(isinstance(it, torch.Tensor) and type(it) is not FakeTensor for it in made):
        return False
    match node.op, node.target:
        case "get_attr", name:
            return isinstance(getattr(owner, name, None), GraphModule)
        case "call_module", _:
            return False
        case "call_function", torch._ops.HigherOrderOperator():
            return False
        case "call_function", torch._ops.OpOverload() | torch._ops.OpOverloadPacket():
            return all(op.namespace == "aten" or _is_opaque(op) for op in _overloads(node.target))
        case "call_function", function:
            return _is_known(function) and not node.meta.get("is_wrapped")
        case "call_method", name:
            return _is_known(getattr(torch.Tensor, name, None))
    return True


def _is_known(function: Any) -> bool:
    owner = getattr(function, "__objclass__", None) or type(getattr(function, "__self__", function))
    home = getattr(function, "__module__", None) or owner.__module__
    return home.partition(".")[0] in _KNOWN_PACKAGES and not home.startswith(_CALLING_BACK)


def _overloads(target: Any) -> list[Any]:
    is_packet = isinstance(target, torch._ops.OpOverloadPacket)
    return [getattr(target, name) for name in target.overloads()] if is_packet else [target]


def _is_opaque(op: Any) -> bool:
    """Whether tracing leaves a custom operator as it is."""
    return not (op._can_decompose() or op.python_key_table or op.py_kernels)


def _facts(node: Node) -> Iterator[str]:
    """The types of the arguments, and what custom operators say of themselves."""
    is_operator = isinstance(node.target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    custom = [op for op in _overloads(node.target) if op.namespace != "aten"] if is_operator else []
    yield from (f"{op._schema} {op.tags}" for op in custom)
    for value in tree_leaves(node.meta.get("example_value")) if custom or node.op == "placeholder" else ():
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            layout = value.shape, value.stride(), value.storage_offset(), value.is_neg(), value.is_conj()
            yield str((value.dtype, value.device, value.requires_grad, value.is_leaf, *layout))
        else:
            yield str(value)


def _state() -> tuple[object, ...]:
    """The global settings that tracing reads."""
    backends, cuda = torch.backends, torch.backends.cuda
    return (
        *(torch.__version__, torch.version.git_version, torch.compiler.config.cache_key_tag),
        *(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_default_dtype()),
        *(torch.are_deterministic_algorithms_enabled(), torch._functorch.config.get_hash()),
        *(torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda")),
        *(cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.cudnn_sdp_enabled()),
        *(cuda.math_sdp_enabled(), backends.cudnn.enabled, backends.mkldnn.enabled),
        *(backends.mha.get_fastpath_enabled(), torch.get_default_device()),
    )
