"""Imports a `.pt2` file, which `torch.export.save` writes."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from symfuse.errors import CompileError, Unsupported, UsageError
from symfuse.frontend.lowering import Lowering, example, imported
from symfuse.frontend.recorder import RULES, tensors_in
from symfuse.frontend.recurrences import roll_up
from symfuse.lower.signatures import declare
from symfuse.runtime.signature import Port, Signature


def import_pt2(path: Path, output: Path) -> None:
    """Write the program at `path` to `output` as MLIR bytecode, with its weights inside."""
    program = _load(path)
    try:
        module = _module(_functional(program))
    except Exception as error:  # PyTorch's tracing and IREE's importer raise errors of many kinds.
        raise CompileError(f"cannot compile {path}: {_first_line(error)}") from error
    with output.open("wb") as file:
        module.write_bytecode(file)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _load(path: Path) -> ExportedProgram:
    # PyTorch logs the cause with a traceback, and then raises an error that only points to the log.
    causes: list[Any] = []
    log = logging.getLogger("torch.export")

    def keep(record: logging.LogRecord) -> bool:
        causes.extend(record.exc_info[1:2] if record.exc_info else ())
        return False

    log.addFilter(keep)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return torch.export.load(file)
    except Exception as error:
        cause = _first_line([*causes, error][0])
        raise UsageError(f"cannot read {path} as a saved PyTorch program: {cause}") from None
    finally:
        log.removeFilter(keep)


def _functional(program: ExportedProgram) -> ExportedProgram:
    """The program without updates in place, and without the operators that merely call others."""
    composite = {
        op: meaning
        for op, meaning in torch.export.default_decompositions().items()
        if op not in RULES and op._can_decompose()
    }
    with warnings.catch_warnings(action="ignore"):
        return program.run_decompositions(composite)


def _module(program: ExportedProgram) -> ir.Operation:
    graph, signature = program.graph, program.graph_signature
    for result in signature.output_specs:
        if result.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
            raise Unsupported(
                f"it updates '{result.target}' in place; return the new value, or export with iree-turbine"
            )
    for node in graph.nodes:
        if any(tensor.device.type != "cpu" for tensor in tensors_in(example(node))):
            raise Unsupported("its tensors are not on the CPU; export it there, whatever the target is")
        if node.meta.get("unbacked_bindings"):
            raise Unsupported(f"a size or a number that {node.target} gives depends on data")

    roll_up(program.graph_module)
    lowering = Lowering(program.graph_module, trusting=True)
    inputs = list(zip(graph.find_nodes(op="placeholder"), signature.input_specs))
    given = (node for node, spec in inputs if spec.kind == InputKind.USER_INPUT)
    arguments = [node for node in given if isinstance(example(node), torch.Tensor | torch.SymInt)]
    for node in arguments:
        lowering.add_argument(node)
    weights = {**program.state_dict, **program.constants}
    for node, spec in inputs:
        if spec.target in weights and node.users:
            lowering.add_constant(node, weights[spec.target])
    lowering.add_nodes(graph.nodes)

    outputs = zip(graph.output_node().args[0], signature.output_specs)
    results = [
        lowering.value(result) if isinstance(result, Node) else result
        for result, spec in outputs
        if result is not None and spec.kind == OutputKind.USER_OUTPUT
    ]
    conditions = lowering.conditions()
    module = imported(lowering.finish([*results, *conditions.values()]))
    _assert_last_results(module, list(conditions))
    taken, made = [_port(node.name, example(node)) for node in arguments], [_port("", it) for it in results]
    declare(module.regions[0].blocks[0].operations[0], Signature("main", taken, made))
    return module


def _port(name: str, value: Any) -> Port:
    if not isinstance(value, torch.Tensor):
        return Port(name, "int64" if isinstance(value, torch.SymInt) else None)
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    return Port(name, str(value.dtype).removeprefix("torch."), shape)


def _assert_last_results(module: ir.Operation, failures: list[str]) -> None:
    """Make the call fail if one of these results is false, and do not return them."""
    if not failures:
        return
    function = module.regions[0].blocks[0].operations[0]
    old_return = list(function.body.blocks[0].operations)[-1]
    returned = list(old_return.operands)
    kept = returned[: -len(failures)]
    with module.context, old_return.location, ir.InsertionPoint(old_return):
        for condition, failure in zip(returned[len(kept) :], failures):
            number = ir.Operation.create("torch.aten.Int.Tensor", [ir.Type.parse("!torch.int")], [condition])
            holds = ir.Operation.create(
                "torch.aten.Bool.int", [ir.Type.parse("!torch.bool")], [number.result]
            )
            message = {"message": ir.StringAttr.get(failure)}
            ir.Operation.create("torch.runtime.assert", [], [holds.result], message)
        ir.Operation.create("func.return", [], kept)
        signature = ir.FunctionType.get(function.type.inputs, [value.type for value in kept])
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
    old_return.erase()
