"""What a workload should compute, from the reference evaluator in float64, and the least work it takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from iree.compiler import ir

from symfuse.algebra import Program, Term, walk
from symfuse.algebra.evaluate import Evaluator, evaluate
from symfuse.bench.cache import cached
from symfuse.bench.signature import Signature, choose_arguments, read_signature
from symfuse.bench.workloads import Workload
from symfuse.errors import Unsupported, UsageError
from symfuse.importer import constant_data, function_program
from symfuse.native import new_context
from symfuse.runner.accuracy import tolerance
from symfuse.runner.calls import inputs_of
from symfuse.runner.manifest import Problem
from symfuse.toolchain.stock import to_linalg

DEFAULT_SIZE = 32


@dataclass(frozen=True)
class Expectation:
    """A problem with its answer. `outputs` is None where the algebra cannot express the function.

    `bytes` is the size of its inputs, weights and outputs, and `flops` the work of its contractions.
    """

    problem: Problem
    outputs: list[np.ndarray] | None = None
    bytes: int = 0
    flops: float = 0


def expect(
    workload: Workload, function: str | None = None, size: int = DEFAULT_SIZE, scale: float = 1
) -> Expectation:
    """Choose a workload's inputs, with activations `scale` times their usual size, and evaluate it."""
    key = "expectation", workload.arguments, function, size, scale
    try:
        return cached(workload.path, key, lambda: _expect(workload, function, size, scale))
    except _Inexpressible as answer:
        return Expectation(answer.args[0])


def outline(workload: Workload) -> Expectation:
    """As `expect`, without the outputs, which for a large workload take minutes and gigabytes."""
    text = to_linalg(workload.path)
    problem = _problem(workload, read_signature(text, None), DEFAULT_SIZE, 1, positive=False)
    return Expectation(problem, None, *_least_work(*_bind(text, problem)))


class _Inexpressible(Exception):
    """Carries a problem past the cache: a later symfuse may be able to evaluate it."""


def _expect(workload: Workload, function: str | None, size: int, scale: float) -> Expectation:
    text = to_linalg(workload.path)
    try:
        signature = read_signature(text, function)
        problem = _problem(workload, signature, size, scale, positive=False)
    except (Unsupported, UsageError) as error:
        raise UsageError(f"{workload.path}: {error.message}") from None
    try:
        expectation = _evaluate(text, problem)
    except Unsupported:
        raise _Inexpressible(problem) from None
    if workload.arguments is None and any(np.isnan(output).any() for output in expectation.outputs or ()):
        # The guess left the domain of a logarithm or a root.
        return _evaluate(text, _problem(workload, signature, size, scale, positive=True))
    return expectation


def _problem(workload: Workload, signature: Signature, size: int, scale: float, positive: bool) -> Problem:
    arguments = tuple(
        replace(argument, amount=argument.amount * scale) if argument.kind == "act" else argument
        for argument in choose_arguments(signature, workload.arguments, size, positive)
    )
    dtypes = [
        argument.dtype for argument in (*arguments, *(parameter.values for parameter in signature.parameters))
    ]
    return Problem(signature.function, arguments, signature.parameters, tolerance=tolerance(dtypes))


def own_precision_outputs(path: Path, problem: Problem) -> list[np.ndarray]:
    """The outputs with every operation rounded as the source says: what the source itself would lose."""
    return evaluate(*_bind(to_linalg(path), problem), exact=False)


def _bind(text: str, problem: Problem) -> tuple[Program, list[np.ndarray], dict[str, float]]:
    """The function as a program, with its tensors and its scalars."""
    arguments, weights = inputs_of(problem)
    with new_context():
        module = ir.Module.parse(text)
        program = function_program(module, problem.function)
        constants = constant_data(module, problem.function, weights)
    tensors = [array for argument, array in zip(problem.arguments, arguments) if not argument.scalar]
    scalars = [array.item() for argument, array in zip(problem.arguments, arguments) if argument.scalar]
    # An argument that nothing reads has lost its shape.
    tensors = [array if tensor.shape else array.flat[0] for tensor, array in zip(program.inputs, tensors)]
    return program, tensors + constants, {f"p{place}": value for place, value in enumerate(scalars)}


def _evaluate(text: str, problem: Problem) -> Expectation:
    program, arrays, scalars = _bind(text, problem)
    outputs = [np.asarray(output, order="C") for output in evaluate(program, arrays, scalars)]
    # A function may narrow its values on the way, and is then only as exact as that type.
    allowed = max(
        problem.tolerance, tolerance(str(definition.tensor.dtype) for definition in program.definitions)
    )
    problem = replace(problem, reference_kind="float64", tolerance=allowed)
    return Expectation(problem, outputs, *_least_work(program, arrays, scalars))


def _least_work(program: Program, arrays: list[np.ndarray], scalars: dict[str, float]) -> tuple[int, float]:
    """Bytes, and two flops for each term of each sum of products. Other arithmetic could hide there."""
    sizes = {
        extent.attr: length
        for tensor, array in zip(program.inputs, arrays)
        for extent, length in zip(tensor.shape, array.shape)
        if isinstance(extent, Term) and extent.op == "size"
    }
    extent = Evaluator(lambda *_: np.zeros(()), {**sizes, **scalars}).extent
    sums = (node for definition in program.definitions for node in walk(definition.term) if node.op == "sum")
    products = (node.args[0] for node in sums if len({factor.free for factor in _factors(node.args[0])}) > 1)
    flops = sum(2 * math.prod(extent(axis.extent) for axis in product.free) for product in products)
    read = sum(array.size * tensor.dtype.bytes for array, tensor in zip(arrays, program.inputs))
    written = sum(
        int(math.prod(map(extent, tensor.shape)) * tensor.dtype.bytes) for tensor in program.outputs
    )
    return int(read) + written, float(flops)


def _factors(term: Term) -> Iterator[Term]:
    if term.op in ("mul", "cast"):
        for operand in term.args:
            yield from _factors(operand)
    elif term.free:
        yield term
