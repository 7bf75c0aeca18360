"""MLIR modules and PyTorch callables as formulas."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from iree.compiler import ir

from symfuse import importer
from symfuse.algebra import (
    Definition,
    DType,
    Program,
    Tensor,
    Term,
    apply,
    cast,
    replace,
    rewrite,
    select,
    tensors_of,
)
from symfuse.check.sides import Formula
from symfuse.errors import Unsupported, UsageError
from symfuse.native import new_context
from symfuse.toolchain.source import Source
from symfuse.toolchain.stock import to_linalg


def read_mlir(source: Source, function: str | None = None, types: Sequence[str] = ()) -> Formula:
    """`types` are those of the arguments, which IREE forgets for one that PyTorch's function only returns."""
    text = to_linalg(source)
    with new_context():
        module = ir.Module.parse(text)
        for op in module.body.operations if types else ():
            if op.operation.name == "util.func":
                declared = ", ".join(f"%argument: {type}" for type in (*types, "fence", "fence"))
                op.attributes["iree.reflection"] = ir.DictAttr.get({"declared": ir.StringAttr.get(declared)})
                for inner in list(op.regions[0].blocks[0].operations):
                    if inner.operation.name == "hal.fence.signal":
                        inner.operation.erase()
        program = importer.function_program(module, function)
        constants = tuple(importer.constant_data(module, function))
    return Formula(_scalars_as_tensors(program, len(program.inputs) - len(constants)), constants)


def _scalars_as_tensors(program: Program, arguments: int) -> Program:
    """A float argument is one more input, of rank 0, after the tensors."""
    tensors = {term: Tensor(term.attr, (), term.dtype) for term in program.scalars if term.dtype.is_float}
    loads = {term: tensor[()] for term, tensor in tensors.items()}
    return Program(
        (*program.inputs[:arguments], *tensors.values(), *program.inputs[arguments:]),
        tuple(
            Definition(item.tensor, item.axes, rewrite(replace(item.term, loads), _saturating))
            for item in program.definitions
        ),
        program.outputs,
        tuple(term for term in program.scalars if term not in tensors),
    )


def _saturating(node: Term) -> Term:
    """C leaves it open what a float outside an integer's range converts to. A GPU gives the nearest end."""
    if (
        node.op != "cast"
        or not node.dtype.is_integer
        or node.dtype is DType.INDEX
        or not node.args[0].dtype.is_float
    ):
        return node
    value, (least, greatest) = cast(node.args[0], DType.F64), node.dtype.limits
    if least <= value.bounds[0] and value.bounds[1] <= greatest:
        return node
    return select(value < greatest + 1, cast(apply("maximum", value, least), node.dtype), greatest)


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise UsageError("PyTorch is needed for this program: pip install torch") from None
    return torch


def element_type(tensor: Any) -> DType:
    name = str(tensor.dtype).removeprefix("torch.")
    modelled = (dtype for dtype in DType if dtype.bits != 4 and not dtype.is_f8)
    if found := next((dtype for dtype in modelled if dtype.numpy.name == name), None):
        return found
    raise Unsupported(f"tensors of {tensor.dtype} are not modelled")


def read_torch(function: Callable[..., Any], examples: Sequence[Any]) -> Formula:
    """A module's parameters and buffers are inputs too: they follow the arguments, in `state_dict` order."""
    torch = import_torch()
    from torch.fx.experimental.proxy_tensor import make_fx

    from symfuse.check.frontends import spelled
    from symfuse.frontend.lowering import bytecode, imported

    state = function.state_dict() if isinstance(function, torch.nn.Module) else {}
    state = {name: value for name, value in state.items() if not name.endswith("num_batches_tracked")}
    places = [place for place, value in enumerate(examples) if isinstance(value, torch.Tensor)]

    def flat(*tensors: Any) -> list[Any]:
        given = dict(zip(places, tensors, strict=False))
        arguments = tuple(given.get(place, value) for place, value in enumerate(examples))
        weights = dict(zip(state, tensors[len(places) :], strict=True))
        results = torch.func.functional_call(function, weights, arguments) if state else function(*arguments)
        return list(torch.utils._pytree.tree_leaves(results))

    tensors = [torch.empty(t.shape, dtype=t.dtype) for t in (*(examples[p] for p in places), *state.values())]
    try:
        with torch.no_grad():
            trace = make_fx(torch.func.functionalize(flat), None, "fake", _allow_non_fake_inputs=True)
            graph = spelled.lowered(trace(*tensors))
            cuts, operands = spelled.cut_out(graph)
            module = bytecode(imported(graph))
    except Unsupported:
        raise
    except Exception as error:  # The user's function may raise anything.
        reason = str(error).strip().partition("\n")[0]
        raise Unsupported(
            f"PyTorch could not trace the function: {type(error).__name__}: {reason}"
        ) from error
    given = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
    types = ["x".join([*map(str, t.shape), element_type(t).spelling.removeprefix("u")]) for t in given]
    formula = read_mlir(module, types=[f"tensor<{type}>" for type in types])
    if cuts:
        program, written = spelled.joined(formula.program, len(tensors), cuts, operands)
        formula = Formula(program, formula.constants, targets=tuple(written))
    return _with_unused_inputs(formula, tensors)


def _with_unused_inputs(formula: Formula, tensors: Sequence[Any]) -> Formula:
    """IREE drops the type of an argument that nothing reads."""
    program, inputs = formula.program, list(formula.program.inputs)
    used = tensors_of(*(definition.term for definition in program.definitions))
    for number, tensor in enumerate(tensors):
        if inputs[number] not in used:
            inputs[number] = Tensor(inputs[number].name, tuple(tensor.shape), element_type(tensor))
    return dataclasses.replace(formula, program=dataclasses.replace(program, inputs=tuple(inputs)))
