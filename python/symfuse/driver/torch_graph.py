"""Turns a functional ATen graph into a module of the torch dialect."""

import copy
import io
import operator
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras.fx_importer import FxImporter
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx import Graph, GraphModule

aten = torch.ops.aten
_FUSED_ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default


def decompositions() -> dict[Any, Any]:
    """What PyTorch should spell out in simpler operators, because IREE has no lowering for it."""
    norms = [
        aten.native_layer_norm,
        aten.native_group_norm,
        aten._native_batch_norm_legit_no_training,
        aten._native_batch_norm_legit_functional,
    ]
    table = {**core_aten_decompositions(), **get_decompositions([*norms, aten.addmm])}
    table.pop(_FUSED_ATTENTION, None)
    return table


def to_mlir(traced: GraphModule) -> bytes:
    """Bytecode of a function `main` with the graph's arguments, and its results other than None."""
    graph = Graph()
    # The copy shares the nodes' metadata, whose fake tensors cannot be copied.
    graph.output(tuple(result for result in graph.graph_copy(traced.graph, {}) if result is not None))
    module = GraphModule(copy.copy(traced), graph)
    _sizes_from_tensors(graph)
    _portable_attention(graph)

    importer = FxImporter(context=ir.Context())
    importer.import_stateless_graph(module.graph)
    bytecode = io.BytesIO()
    importer.module_op.write_bytecode(bytecode)
    return bytecode.getvalue()


def _sizes_from_tensors(graph: Graph) -> None:
    """Read a dynamic size from a tensor that has it: nothing would tie a separate argument to the tensor."""
    arguments = graph.find_nodes(op="placeholder")
    owners = {
        str(size): (argument, dimension)
        for argument in reversed(arguments)
        if isinstance(argument.meta.get("val"), torch.Tensor)
        for dimension, size in enumerate(argument.meta["val"].shape)
    }
    for argument in arguments:
        value = argument.meta.get("val")
        if isinstance(value, torch.SymInt) and str(value) in owners:
            with graph.inserting_after(arguments[-1]):
                size = graph.call_function(aten.sym_size.int, owners[str(value)])
            size.meta["val"] = value
            argument.replace_all_uses_with(size)


def _portable_attention(graph: Graph) -> None:
    """Replace PyTorch's CPU attention kernel by the operator that it implements."""
    for node in graph.find_nodes(op="call_function", target=_FUSED_ATTENTION):
        users = list(node.users)
        if not all(user.target is operator.getitem and user.args[1] == 0 for user in users):
            continue
        query, key, value, *rest = node.args
        options = {**dict(zip(("dropout_p", "is_causal"), rest)), **node.kwargs}
        options["enable_gqa"] = bool(query.meta["val"].shape[-3] != key.meta["val"].shape[-3])
        with graph.inserting_before(node):
            attention = graph.call_function(
                aten.scaled_dot_product_attention.default, (query, key, value), options
            )
        attention.meta.update(node.meta, val=node.meta["val"][0], tensor_meta=None)
        for user in users:
            user.replace_all_uses_with(attention)
            graph.erase_node(user)
        graph.erase_node(node)
