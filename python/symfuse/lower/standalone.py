"""A whole module around some kernels, for timing and testing them apart from any source program."""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir

from symfuse.algebra import DType, Tensor, Term
from symfuse.backends import backend
from symfuse.lower import executable
from symfuse.lower.builder import constant, create, element_type
from symfuse.native import new_context
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel


def scalar_arguments(kernels: Sequence[Kernel], inputs: Sequence[Tensor]) -> tuple[Term, ...]:
    """The run-time scalars, by name, that are not simply a dimension of an input."""
    wanted = {term for kernel in kernels for term in kernel.scalars}
    given = {extent for tensor in inputs for extent in tensor.shape}
    return tuple(sorted(wanted - given, key=lambda term: term.attr))


def module_text(
    kernels: Sequence[Kernel], inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Device
) -> str:
    """A module whose `@main` runs instantiated, scheduled kernels in order.

    It takes the inputs, then each of `scalar_arguments` as a tensor of rank 0 (i64 for an index).
    """
    extra = scalar_arguments(kernels, inputs)
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        types = [executable.tensor_type(tensor) for tensor in inputs]
        passed = [DType.I64 if term.dtype is DType.INDEX else term.dtype for term in extra]
        types += [ir.RankedTensorType.get([], element_type(dtype)) for dtype in passed]
        with ir.InsertionPoint(module.body):
            for number, kernel in enumerate(kernels):
                backend(device.kind).lower(kernel, f"kernel_{number}", device)
            _, body = executable.new_function("main", types, [*map(executable.tensor_type, outputs)])
        with ir.InsertionPoint(body):
            tensors = dict(zip(inputs, body.arguments))
            values = _sizes(tensors)
            for term, dtype, given in zip(extra, passed, list(body.arguments)[len(inputs) :]):
                values[term] = create("tensor.extract", [given], [element_type(dtype)]).result
                if dtype is not term.dtype:
                    values[term] = create("arith.index_cast", [values[term]], [ir.IndexType.get()]).result
            for number, kernel in enumerate(kernels):
                scratch = backend(device.kind).scratch_bytes(kernel, device)
                tensors |= executable.dispatch(kernel, f"kernel_{number}", tensors, values, scratch)
            create("func.return", [tensors[tensor] for tensor in outputs])
        module.operation.verify()
        return str(module)


def _sizes(tensors: dict[Tensor, Any]) -> dict[Term, Any]:
    return {
        extent: create("tensor.dim", [value, constant(at)], [ir.IndexType.get()]).result
        for tensor, value in tensors.items()
        for at, extent in enumerate(tensor.shape)
        if isinstance(extent, Term) and extent.op == "size"
    }
