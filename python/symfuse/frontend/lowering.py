"""Turns nodes of a functional ATen graph into a module of the torch dialect."""

import contextlib
import functools
import io
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras.fx_importer import ContextCache, FxImporter
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate, map_arg

import symfuse.frontend.rules  # noqa: F401
from symfuse.errors import Unsupported
from symfuse.frontend import places
from symfuse.frontend.fused_attention import FUSED_ATTENTION, in_general
from symfuse.frontend.recorder import Recorder, tensors_in
from symfuse.native import new_context
from symfuse.sgraph.dialect.syntax import IN_MODULE

aten = torch.ops.aten
_CPU = torch.device("cpu")

# PyTorch keeps these whole in its core operator set, and has a decomposition of each.
_ALSO_DECOMPOSED = (
    *(aten._softmax, aten._log_softmax, aten.addmm, aten.clamp_max, aten.clamp_min, aten.hardtanh),
    *(aten.elu, aten.leaky_relu, aten.linalg_vector_norm, aten._adaptive_avg_pool2d, aten.native_batch_norm),
    *(aten._native_batch_norm_legit, aten._native_batch_norm_legit_functional),
    *(aten.reflection_pad1d, aten.reflection_pad2d),
    *(aten.replication_pad1d, aten.replication_pad2d, aten.upsample_nearest1d, aten.upsample_nearest2d),
    *(aten.upsample_linear1d, aten.upsample_bilinear2d, aten.upsample_bicubic2d),
)


@functools.cache
def _decompositions() -> dict[Any, Any]:
    return {**core_aten_decompositions(), **get_decompositions(_ALSO_DECOMPOSED)}


# What to call when only the first result is used. The others serve a backward pass.
_FIRST_RESULTS: dict[Any, Any] = {
    **{op: functools.partial(in_general, op) for op in FUSED_ATTENTION},
    aten.max_pool2d_with_indices.default: aten.max_pool2d.default,
    aten.max_pool3d_with_indices.default: aten.max_pool3d.default,
}


def example(node: Node) -> Any:
    """The node's fake value."""
    return node.meta.get("val")


def makes_tensors(node: Node) -> bool:
    return bool(tensors_in(example(node)))


class Lowering:
    """One function in the making. See `Recorder` for the options."""

    def __init__(self, source: GraphModule, *, trusting: bool = False, guarded: bool = True) -> None:
        self.recorder = Recorder(_decompositions(), trusting=trusting, guarded=guarded)
        self.values: dict[Node, Any] = {}
        self._source = source
        self._mode = fake_mode(source)

    @contextlib.contextmanager
    def _faking(self) -> Iterator[None]:
        with self._mode, enable_python_dispatcher(), torch.no_grad(), torch._C._DisableAutocast():
            yield

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        # Autograd's dispatch would take a composite operator apart before its rule is looked up.
        with self._faking(), torch._C._AutoDispatchBelowADInplaceOrView(), self.recorder:
            yield

    def add_argument(self, node: Node, order: Sequence[int] | None = None) -> None:
        """With `order`, the caller passes the tensor with its dimensions permuted so."""
        with self._faking():
            given = example(node) if order is None else example(node).permute(order)
            self.values[node] = self.recorder.argument(node.name, given)
        if order is not None:
            with self.recording():
                self.values[node] = self.values[node].permute(inverse(order))

    def add_constant(self, node: Node, tensor: torch.Tensor) -> None:
        with self._faking():
            self.values[node] = self.recorder.constant(tensor)

    def add_nodes(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.op == "get_attr":
                if isinstance(held := operator.attrgetter(node.target)(self._source), torch.Tensor):
                    self.add_constant(node, held)
            elif node.op == "call_function" and makes_tensors(node):
                self.recorder.place = {key: node.meta.get(key) for key in places.KEPT}
                with self.recording():
                    self.values[node] = self._call(node)

    def value(self, node: Node) -> Any:
        """A number needs no node of the source: a size is computed from its formula where it is used."""
        return self.values[node] if node in self.values or makes_tensors(node) else example(node)

    def _call(self, node: Node) -> Any:
        if node.target is not operator.getitem and not isinstance(node.target, torch._ops.OpOverload):
            raise Unsupported(f"{getattr(node.target, '__name__', node.target)} is not compiled")
        args, kwargs = map_arg((node.args, node.kwargs), self.value)
        # The values here stand for those of any device, and all claim to be on the CPU.
        args, kwargs = map_aggregate((args, kwargs), lambda it: _CPU if isinstance(it, torch.device) else it)
        if node.target is operator.getitem:
            return args[0][args[1]]
        if node.target in _FIRST_RESULTS:
            if any(user.args[1] != 0 and user.users for user in node.users):
                raise Unsupported(f"the further results of {node.target} are not compiled")
            return _FIRST_RESULTS[node.target](*args, **kwargs), *[None] * (len(example(node)) - 1)
        return node.target(*args, **kwargs)

    def conditions(self) -> dict[str, torch.Tensor]:
        """For each error that PyTorch may raise, an integer that is 0 if it does."""
        joined: dict[str, torch.Tensor] = {}
        with self.recording():
            for holds, failure in self.recorder.conditions:
                joined[failure] = joined[failure] & holds if failure in joined else holds
            return {failure: holds.long() for failure, holds in joined.items()}

    def finish(self, results: Sequence[Any]) -> GraphModule:
        """The function that returns `results`, without the nodes that those do not need."""
        graph = self.recorder.graph
        with self._faking():
            graph.output(tuple(map(self.recorder.node_of, results)))
        graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output"))
        return GraphModule(self.recorder.constants, graph)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def fake_mode(source: GraphModule) -> FakeTensorMode:
    first = next((tensor for node in source.graph.nodes for tensor in tensors_in(example(node))), None)
    return getattr(first, "fake_mode", None) or detect_fake_mode() or FakeTensorMode()


class _Locating(ContextCache):
    def get_node_location(self, node: Node) -> ir.Location | None:
        line, module = places.line_of(node), places.module_of(node)
        location = ir.Location.file(*line, 0, context=self._c) if line else None
        return ir.Location.name(IN_MODULE + module, location, context=self._c) if module else location


def imported(function: GraphModule) -> ir.Operation:
    """A module with `function` as its `main`."""
    importer = FxImporter(context=new_context())
    importer._cc = _Locating(importer._c, py_attr_tracker=importer._py_attr_tracker)
    importer.import_stateless_graph(function.graph)
    return importer.module_op


def bytecode(module: ir.Operation) -> bytes:
    stream = io.BytesIO()
    module.write_bytecode(stream)
    return stream.getvalue()
