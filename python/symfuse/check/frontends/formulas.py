"""MLIR modules and PyTorch callables as formulas."""

from collections.abc import Callable, Sequence
from typing import Any

from iree.compiler import ir

from symfuse import importer
from symfuse.algebra import Definition, DType, Program, Tensor, replace, tensors_of
from symfuse.check.sides import Formula
from symfuse.errors import Unsupported, UsageError
from symfuse.native import new_context
from symfuse.toolchain.source import Source
from symfuse.toolchain.stock import to_linalg


def read_mlir(source: Source, function: str | None = None) -> Formula:
    text = to_linalg(source)
    with new_context():
        module = ir.Module.parse(text)
        program = importer.function_program(module, function)
        constants = tuple(importer.constant_data(module, function))
    return Formula(_scalars_as_tensors(program, len(program.inputs) - len(constants)), constants)


def _scalars_as_tensors(program: Program, arguments: int) -> Program:
    """A float argument is one more input, of rank 0, after the tensors."""
    tensors = {term: Tensor(term.attr, (), term.dtype) for term in program.scalars if term.dtype.is_float}
    loads = {term: tensor[()] for term, tensor in tensors.items()}
    return Program(
        (*program.inputs[:arguments], *tensors.values(), *program.inputs[arguments:]),
        tuple(Definition(item.tensor, item.axes, replace(item.term, loads)) for item in program.definitions),
        program.outputs,
        tuple(term for term in program.scalars if term not in tensors),
    )


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise UsageError("PyTorch is needed for this program: pip install torch") from None
    return torch


def read_torch(function: Callable[..., Any], examples: Sequence[Any]) -> Formula:
    """A module's parameters and buffers are inputs too: they follow the arguments, in `state_dict` order."""
    torch = import_torch()
    from torch.fx.experimental.proxy_tensor import make_fx

    from symfuse.frontend.lowering import formulas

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
            module = formulas(trace(*tensors))
    except Exception as error:  # The user's function may raise anything.
        reason = str(error).strip().partition("\n")[0]
        raise Unsupported(
            f"PyTorch could not trace the function: {type(error).__name__}: {reason}"
        ) from error
    return _with_unused_inputs(read_mlir(module), tensors)


def _with_unused_inputs(formula: Formula, tensors: Sequence[Any]) -> Formula:
    """IREE drops the type of an argument that nothing reads."""
    program, inputs = formula.program, list(formula.program.inputs)
    used = tensors_of(*(definition.term for definition in program.definitions))
    for number, tensor in enumerate(tensors):
        if inputs[number] not in used:
            name = str(tensor.dtype).removeprefix("torch.")
            dtype = next(dtype for dtype in DType if dtype.numpy.name == name)
            inputs[number] = Tensor(inputs[number].name, tuple(tensor.shape), dtype)
    return Formula(
        Program(tuple(inputs), program.definitions, program.outputs, program.scalars), formula.constants
    )
