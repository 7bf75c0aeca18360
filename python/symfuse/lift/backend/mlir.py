"""A lifted function as a `func.func` of linalg on tensors, which stock IREE compiles.

Every argument is a tensor, of rank 0 for a number. The results are the source's own, and then each array that
it writes. A parameter that was given a size is a constant, and no argument.
"""

from __future__ import annotations

from collections.abc import Callable

from iree.compiler import ir
from iree.compiler.dialects import func, tensor
from iree.compiler.passmanager import PassManager

from symfuse.algebra import DType, Term
from symfuse.lift.backend import notes
from symfuse.lift.backend.lengths import fixed_lengths
from symfuse.lift.backend.tensors import Key, Scope
from symfuse.lift.statements import Parameter
from symfuse.lift.synthesis.summary import Output, Summary, argument
from symfuse.lower import builder
from symfuse.lower.builder import Value, constant
from symfuse.lower.results import unsigned_type
from symfuse.native import new_context

Body = Callable[[Summary, Scope, ir.Operation], list[ir.Value]]
"""Computes the outputs inside a function."""


def _on_tensors(summary: Summary, scope: Scope, function: ir.Operation) -> list[ir.Value]:
    scope.run(summary.steps)
    return scope.stage(summary, as_tensors=True)


def print_mlir(summary: Summary, body: Body = _on_tensors, fixed: dict[Term, Term] | None = None) -> str:
    """`fixed` has the lengths that are known, if they are not to be found from the summary."""
    function, outputs = summary.function, (*summary.results, *summary.updates)
    fixed = fixed_lengths(summary) if fixed is None else fixed
    parameters = [
        parameter
        for parameter in function.parameters
        if not isinstance(summary.sizes.get(parameter.name), int)
    ]
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        types = [_argument_type(parameter, fixed) for parameter in parameters]
        with ir.InsertionPoint(module.body):
            op = func.FuncOp(function.name, (types, []))
        with ir.InsertionPoint(block := op.add_entry_block()):
            scope = _receive(dict(zip(parameters, block.arguments)), fixed)
            func.ReturnOp(results := body(summary, scope, op.operation))
        op.function_type = ir.TypeAttr.get(ir.FunctionType.get(types, [result.type for result in results]))
        if any(output.dtype.kind == "unsigned" for output in outputs):
            op.res_attrs = ir.ArrayAttr.get(list(map(_result_attributes, outputs, results)))
        module.operation.verify()
        PassManager.parse("builtin.module(cse)").run(module.operation)
        text = module.operation.get_asm(use_local_scope=True)
    returned = ["the result"] * len(summary.results) + [
        f"the new {update.parameter.name}" for update in summary.updates if update.parameter
    ]
    lengths = "these sizes" if summary.sizes else "all lengths"
    comments = [
        f"Lifted by symfuse, and proved equal to its source for {lengths}.",
        f"Takes {', '.join(parameter.name for parameter in parameters) or 'nothing'}.",
        f"Returns {', '.join(returned) or 'nothing'}.",
        *filter(None, notes.sequential_loops(summary)),
        "Assumptions:",
        *(f"- {assumption}" for assumption in function.assumptions),
    ]
    return "".join(f"// {line}\n" for line in comments) + text


def _result_attributes(output: Output, value: ir.Value) -> ir.DictAttr:
    """Integers are signless inside the function, so its interface says which results are unsigned."""
    if output.dtype.kind != "unsigned":
        return ir.DictAttr.get({})
    return ir.DictAttr.get({"iree.abi.encoding": ir.TypeAttr.get(unsigned_type(value.type))})


def _argument_type(parameter: Parameter, fixed: dict[Term, Term]) -> ir.Type:
    lengths = (str(fixed[length].attr) if length in fixed else "?" for length in parameter.shape)
    return ir.Type.parse(f"tensor<{'x'.join([*lengths, str(builder.element_type(parameter.dtype))])}>")


def _receive(arguments: dict[Parameter, ir.Value], fixed: dict[Term, Term]) -> Scope:
    values: dict[Key, ir.Value] = {parameter.name: value for parameter, value in arguments.items()}
    for parameter, value in arguments.items():
        for place, length in enumerate(parameter.shape):
            is_fixed = length in fixed
            values[length] = (
                constant(fixed[length].attr).ir if is_fixed else tensor.dim(value, constant(place).ir)
            )
        if parameter.shape:
            values[parameter.given] = constant(True, DType.BOOL).ir
        elif parameter.variable.data.dtype is DType.INDEX:
            number = Value(tensor.extract(value, []), parameter.dtype)
            values[argument(parameter)] = builder.cast(number, DType.INDEX).ir
    return Scope(values, fixed, {parameter.name: parameter.shape for parameter in arguments})
