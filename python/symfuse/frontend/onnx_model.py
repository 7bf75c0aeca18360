"""Imports an ONNX model with IREE's own importer."""

from pathlib import Path

from iree.compiler import ir

from symfuse.errors import CompileError, UsageError
from symfuse.frontend.onnx_reshapes import spell_out_reshapes
from symfuse.native import new_context

# IREE has lowerings for the operators as they are from this operator set on.
_OLDEST_OPSET = 17


def import_onnx(path: Path, output: Path) -> None:
    """Write the model at `path` to `output` as MLIR bytecode, which keeps its weights binary."""
    try:
        import onnx
        from iree.compiler.extras import onnx_importer

        from symfuse.frontend.onnx_functions import inlined
        from symfuse.frontend.onnx_quantized import opset_needed, spell_out_quantization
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
    with output.open("wb") as file:
        module.write_bytecode(file)
