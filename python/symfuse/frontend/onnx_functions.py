"""Inlines the functions of an ONNX model: its own, and those of the standard that IREE does not know."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

# IREE has a lowering of its own for the standard's functions up to this operator set.
_NEWEST_LOWERED = 22
# Shapes and masks' bounds are folded. Weights are not, nor masks themselves, whose form the search reads.
_LARGEST_FOLDED = 16


def inlined(model: Any, folder: Path) -> Any:
    """An equal model without calls. `folder` holds its external data."""
    if not model.functions and not _unknown_functions(model):
        return model
    if model.functions:
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    if names := _unknown_functions(model):
        # A standard function's body depends on the types of its operands.
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        model = onnx.inliner.inline_selected_functions(model, names, inline_schema_functions=True)
    return _folded(model, folder)


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def _unknown_functions(model: Any) -> list[tuple[str, str]]:
    names = {node.op_type for node in _nodes(model.graph) if node.domain in ("", "ai.onnx")}
    schemas = [onnx.defs.get_schema(name) for name in sorted(names) if onnx.defs.has(name)]
    return [
        ("", schema.name)
        for schema in schemas
        if (schema.has_function or schema.has_context_dependent_function)
        and not onnx.defs.has(schema.name, _NEWEST_LOWERED)
    ]


def _folded(model: Any, folder: Path) -> Any:
    """A function's body computes ranks and axes, which IREE needs as constants."""
    import onnx_ir
    from onnxscript import optimizer

    while True:
        editable = onnx_ir.from_proto(onnx.shape_inference.infer_shapes(model, data_prop=True))
        onnx_ir.external_data.set_base_dir(editable.graph, folder)
        limits = {"input_size_limit": _LARGEST_FOLDED, "output_size_limit": _LARGEST_FOLDED}
        optimizer.fold_constants(editable, onnx_shape_inference=True, **limits)
        optimizer.remove_unused_nodes(editable)
        before, model = len(model.graph.node), onnx_ir.to_proto(editable)
        if len(model.graph.node) >= before:
            return model
