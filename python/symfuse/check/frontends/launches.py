"""Binds a kernel's parameters to buffers and scalars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from symfuse import ptx
from symfuse.algebra import Tensor
from symfuse.check.frontends.binding import Binding
from symfuse.check.sides import KernelLaunch, Trace, shape_of
from symfuse.errors import UsageError
from symfuse.ptx.launch import argument_bytes, check_geometry, dimensions
from symfuse.ptx.plan import Range, View
from symfuse.ptx.syntax import MOST_SHARED_BYTES, Address, Operand, Symbol, Variable

Scalar = int | float


@dataclass(frozen=True)
class Signature:
    """The tensors of the other side, which tell a kernel's buffers their shapes and types."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    def trace(self) -> Trace:
        """A trace with these inputs and outputs, and no steps yet."""
        trace = Trace()
        trace.input_views = [
            trace.allocate(f"input{n}", shape_of(t), t.dtype) for n, t in enumerate(self.inputs)
        ]
        trace.output_views = [
            trace.allocate(f"output{n}", shape_of(t), t.dtype) for n, t in enumerate(self.outputs)
        ]
        return trace

    def binding(self, scalars: Sequence[Any] = ()) -> Binding:
        return Binding.usual(len(self.inputs), len(self.outputs), scalars)


def launch_of(
    kernel: ptx.Kernel,
    grid: Any,
    block: Any,
    arguments: Sequence[Range | View | Scalar | bytes],
    shared_bytes: int | None,
) -> KernelLaunch:
    if len(arguments) != len(kernel.parameters):
        raise UsageError(f"{kernel.name} takes {len(kernel.parameters)} arguments, not {len(arguments)}")
    if shared_bytes is not None and not 0 <= shared_bytes <= MOST_SHARED_BYTES:
        raise UsageError(f"dynamic shared memory is 0 to {MOST_SHARED_BYTES} bytes, not {shared_bytes}")
    encoded: list[Range | View | bytes] = []
    for number, (parameter, value) in enumerate(zip(kernel.parameters, arguments, strict=True)):
        if isinstance(value, Range) and not _is_wide(parameter):
            raise UsageError(
                f"argument {number} of {kernel.name} is .{parameter.type}, which cannot be a buffer"
            )
        if isinstance(value, list | tuple):
            raise UsageError(f"argument {number} of {kernel.name} cannot be a list")
        encoded.append(value if isinstance(value, Range | View) else argument_bytes(parameter, value))
    launch = KernelLaunch(
        kernel, dimensions(grid, "grid"), dimensions(block, "block"), tuple(encoded), shared_bytes
    )
    check_geometry(kernel, launch.grid, launch.block)
    return launch


def _is_wide(parameter: Variable) -> bool:
    return parameter.type in ("u64", "b64", "s64") and parameter.count == 1


def _uses(kernel: ptx.Kernel, parameter: Variable) -> tuple[bool, bool]:
    """Whether a kernel reads a parameter at all, and whether it converts it to a global address."""

    def names_it(operand: Operand) -> bool:
        base = operand.base if isinstance(operand, Address) else operand
        return isinstance(base, Symbol) and base.name == parameter.name

    loads = [item for item in kernel.instructions if any(map(names_it, item.operands))]
    registers = {item.operands[0] for item in loads}
    return bool(loads), any(
        item.opcode == "cvta" and not registers.isdisjoint(item.operands[1:]) for item in kernel.instructions
    )


def single_launch(
    kernel: ptx.Kernel,
    signature: Signature,
    grid: Any,
    block: Any,
    scalars: Sequence[Scalar],
    shared_bytes: int | None,
    binding: Binding | None = None,
) -> Trace:
    """The kernel's pointers are the inputs and then the outputs, unless a `binding` says otherwise. Its other
    parameters take the scalars in order."""
    trace = signature.trace()
    buffers = [view.range for view in (binding or signature.binding()).apply(trace)]
    parameters = list(kernel.parameters)
    # Triton appends pointers to scratch space that most kernels never read.
    while len(parameters) > len(buffers) + len(scalars) and not _uses(kernel, parameters[-1])[0]:
        parameters.pop()
    wide = [parameter for parameter in parameters if _is_wide(parameter)]
    converted = [parameter for parameter in wide if _uses(kernel, parameter)[1]]
    if (
        len(parameters) != len(buffers) + len(scalars)
        or len(wide) < len(buffers)
        or len(converted) > len(buffers)
    ):
        types = ", ".join(parameter.type for parameter in kernel.parameters)
        tensors = f"{len(trace.input_views)} input and {len(trace.output_views)} output tensors"
        raise UsageError(
            f"{kernel.name} takes {len(kernel.parameters)} arguments ({types}), but the other program has "
            f"{tensors} and {len(scalars)} scalars were given; pass each scalar with --argument, or write a "
            "launch file"
        )
    others = [parameter for parameter in wide if parameter not in converted][: len(buffers) - len(converted)]
    pointers, values = iter(buffers), iter(scalars)
    arguments = [next(pointers if parameter in converted + others else values) for parameter in parameters]
    padding = [bytes(parameter.size) for parameter in kernel.parameters[len(parameters) :]]
    trace.steps.append(launch_of(kernel, grid, block, [*arguments, *padding], shared_bytes))
    return trace
