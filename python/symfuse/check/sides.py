"""The two kinds of program that can be checked, as data, and how each is run on concrete inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from symfuse import ptx
from symfuse.algebra import Definition, DType, Program, Tensor, Term, const, indices, inline
from symfuse.algebra.evaluate import Evaluator, evaluate
from symfuse.errors import Unsupported
from symfuse.ptx.interpreter import Argument
from symfuse.ptx.launch import Dimensions
from symfuse.ptx.plan import Allocations, Buffer, Copy, Fill, Range, View


def extent(size: int | Term) -> int:
    if not isinstance(size, int):
        raise Unsupported("a size is known only at run time, and kernels are checked at fixed shapes")
    return size


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    return tuple(map(extent, tensor.shape))


def dtype_of(view: View) -> DType:
    return next(dtype for dtype in DType if dtype.numpy.name == view.dtype)


@dataclass(frozen=True, eq=False)
class Formula:
    """A program of the algebra. Its last inputs are constants, with the data in `constants`.

    `marked` has its definitions with the importer's marks on the roundings that stay, if those are known.
    `targets` are indices that it writes through, each with the extent that it must stay under.
    """

    program: Program
    constants: tuple[np.ndarray, ...] = ()
    marked: tuple[Definition, ...] = ()
    targets: tuple[tuple[Term, int | Term], ...] = ()

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return self.program.inputs[: len(self.program.inputs) - len(self.constants)]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.program.outputs

    def term_at(self, output: int, subscripts: Sequence[Term]) -> Term:
        return inline(self.outputs[output][tuple(subscripts)], self.program.definitions)

    def value_at(self, inputs: Sequence[np.ndarray], output: int, position: int) -> float:
        arrays = dict(zip(self.program.inputs, (*inputs, *self.constants), strict=True))
        point = indices.unflatten(const(position, DType.INDEX), self.outputs[output].shape)
        evaluator = Evaluator(lambda tensor, at: arrays[tensor][at], exact=False)
        return float(evaluator(self.term_at(output, point), {}).array)


@dataclass(frozen=True, eq=False)
class KernelLaunch:
    """An argument is a pointer to the start of a range, the number that a view holds, or the bytes of a
    value.

    `variables` get the bytes of a range, at an offset, before the kernel starts.
    """

    kernel: ptx.Kernel
    grid: Dimensions
    block: Dimensions
    arguments: tuple[Range | View | bytes, ...]
    shared_bytes: int | None = None
    variables: tuple[tuple[str, int, Range], ...] = ()


@dataclass(frozen=True, eq=False)
class Compute:
    """Work between kernels that is known by its formula, such as a PyTorch call.

    `assumes` names the approximations without which the formula does not describe it.
    """

    formula: Formula
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    assumes: frozenset[str] = frozenset()


Step = KernelLaunch | Compute | Fill | Copy


@dataclass(eq=False)
class Trace:
    """Steps on device buffers. Each input fills a buffer of its own; other buffers start as their `data`, or
    undefined. `typed` says what some of those hold."""

    buffers: list[Buffer] = field(default_factory=list)
    input_views: list[View] = field(default_factory=list)
    output_views: list[View] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    typed: list[View] = field(default_factory=list)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(Tensor(f"x{i}", view.shape, dtype_of(view)) for i, view in enumerate(self.input_views))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(Tensor(f"y{i}", view.shape, dtype_of(view)) for i, view in enumerate(self.output_views))

    def allocate(self, name: str, shape: Sequence[int], dtype: DType) -> View:
        size = math.prod(shape) * dtype.numpy.itemsize
        self.buffers.append(Buffer(name, size))
        self.typed.append(View(Range(len(self.buffers) - 1, 0, size), tuple(shape), dtype.numpy.name))
        return self.typed[-1]

    def run(
        self,
        inputs: Sequence[np.ndarray],
        blocks: Sequence[int] | None,
        sanitize: bool,
        deadline: float,
        memory: Allocations | None = None,
    ) -> tuple[list[np.ndarray], list[ptx.Finding]]:
        """The outputs, and the findings. `blocks` restricts every launch.

        A trace that is known to read nothing undefined may be given the `memory` of an earlier run.
        """
        memory = memory or Allocations(self.buffers)
        for array, buffer in zip(memory.arrays, self.buffers, strict=True):
            if buffer.data is not None:
                array[:] = np.frombuffer(buffer.data, np.uint8)

        def tensor(view: View) -> np.ndarray:
            return memory[view.range].view(view.dtype)[: math.prod(view.shape)].reshape(view.shape)

        for view, array in zip(self.input_views, inputs, strict=True):
            tensor(view)[...] = array.reshape(view.shape)
        findings = []
        for step in self.steps:
            if isinstance(step, Fill | Copy):
                memory.move(step)
            elif isinstance(step, Compute):
                arguments = [*map(tensor, step.inputs), *step.formula.constants]
                for view, array in zip(
                    step.outputs, evaluate(step.formula.program, arguments, exact=False), strict=True
                ):
                    tensor(view)[...] = array
            else:
                findings += ptx.run(
                    _filled(step, memory),
                    step.grid,
                    step.block,
                    [_argument(item, memory) for item in step.arguments],
                    buffers=[
                        ptx.Pointer(array, 0, buffer.name)
                        for array, buffer in zip(memory.arrays, self.buffers, strict=True)
                    ],
                    shared_bytes=step.shared_bytes,
                    blocks=blocks,
                    sanitize=sanitize,
                    global_races=sanitize,
                    allow_early_exit=True,
                    raise_findings=False,
                    deadline=deadline,
                ).findings
        return [tensor(view) for view in self.output_views], findings


def _argument(item: Range | View | bytes, memory: Allocations) -> Argument:
    if isinstance(item, Range):
        return ptx.Pointer(memory.arrays[item.buffer], item.offset)
    return item if isinstance(item, bytes) else memory[item.range].tobytes()


def _filled(launch: KernelLaunch, memory: Allocations) -> ptx.Kernel:
    variables = dict(launch.kernel.variables)
    for name, offset, source in launch.variables:
        data = bytearray((variables[name].initial or b"").ljust(variables[name].size, b"\0"))
        data[offset : offset + source.size] = memory[source].tobytes()
        variables[name] = replace(variables[name], initial=bytes(data))
    return replace(launch.kernel, variables=variables) if launch.variables else launch.kernel


Side = Formula | Trace
