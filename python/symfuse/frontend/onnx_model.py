"""Imports an ONNX model with IREE's own importer."""

from pathlib import Path
from typing import Any

from iree.compiler import ir

from symfuse.errors import CompileError, UsageError
from symfuse.frontend.onnx_reshapes import spell_out_reshapes
from symfuse.lower.signatures import declare
from symfuse.native import new_context
from symfuse.runtime.signature import Port, Signature

# IREE has lowerings for the operators as they are from this operator set on.
_OLDEST_OPSET = 17


def import_onnx(path: Path, output: Path) -> None:
    """Write the model at `path` to `output` as MLIR bytecode, which keeps its weights binary."""
    try:
        import onnx
        from iree.compiler.extras import onnx_importer

        from symfuse.frontend.onnx_functions import inlined
        from symfuse.frontend.onnx_quantized import opset_needed, spell_out_quantization
        from symfuse.frontend.onnx_scans import spell_out_exclusive_sums
        from symfuse.frontend.onnx_transposed import spell_out_transposed
    except ImportError:
        raise UsageError(f"reading {path} needs the onnx package: pip install onnx") from None

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.output:
            raise ValueError("it has no outputs")
        model = inlined(model, path.parent)
        oldest = max(_OLDEST_OPSET, opset_needed(model))
        if any(opset.domain in ("", "ai.onnx") and opset.version < oldest for opset in model.opset_import):
            model = onnx.version_converter.convert_version(model, oldest)
        spell_out_quantization(model, path.parent)
        spell_out_transposed(model, path.parent)
        spell_out_exclusive_sums(model, path.parent)
        # External weights are read last, because protobuf holds no more than 2 GB.
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        onnx.load_external_data_for_model(model, str(path.parent))
    except ModuleNotFoundError:
        raise UsageError(
            f"the functions in {path} need the onnxscript package: pip install onnxscript"
        ) from None
    except Exception as error:
        raise UsageError(f"cannot read {path} as ONNX: {error}") from None

    try:
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(context=new_context()).operation
        onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    except (onnx_importer.OnnxImportError, ir.MLIRError) as error:
        raise CompileError(f"IREE cannot import {path}: {error}") from None
    spell_out_reshapes(module)
    ports = (list(map(_port, side)) for side in (info.main_graph.input_map.values(), model.graph.output))
    declare(module.regions[0].blocks[0].operations[0], Signature(model.graph.name, *ports))
    with output.open("wb") as file:
        module.write_bytecode(file)


def _port(value: Any) -> Port:
    from onnx.helper import tensor_dtype_to_np_dtype

    if not (tensor := value.type.tensor_type).elem_type or not tensor.HasField("shape"):
        return Port(value.name)
    shape = [
        it.dim_value if it.HasField("dim_value") and it.dim_value >= 0 else it.dim_param or "?"
        for it in tensor.shape.dim
    ]
    return Port(value.name, tensor_dtype_to_np_dtype(tensor.elem_type).name, shape)
