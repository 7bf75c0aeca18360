"""Turns the two programs that the user names into sides."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from symfuse import ptx
from symfuse.algebra import Tensor, Term, tensors_of
from symfuse.check.execute.inputs import Ranges
from symfuse.check.frontends import formulas, launch_file, launches, nvcc
from symfuse.check.frontends.binding import Binding, inferred
from symfuse.check.frontends.host import Host
from symfuse.check.frontends.launches import Signature
from symfuse.check.frontends.recording import Choices
from symfuse.check.frontends.scalars import Markers
from symfuse.check.sides import Compute, Formula, KernelLaunch, Side, Trace
from symfuse.errors import UsageError
from symfuse.toolchain.source import Source, source_path

Program = Source | Callable[..., Any]
KINDS = {".cu": "kernel", ".cuh": "kernel", ".ptx": "kernel", ".json": "launches", ".py": "model"}
_BEST_KNOWN_FIRST = ("formula", "model", "torch", "launches", "kernel")


def kind_of(program: Program) -> str:
    if callable(program):
        return "torch"
    path = source_path(program)
    return KINDS.get(path.suffix.lower() if path else "", "formula")


@dataclass
class Reading:
    """One program. `record` gives each of its runs, and `rebind` its trace under another `binding`.

    `notes` say what the reading took for granted, where that could explain a finding.
    """

    record: Callable[[Choices], Side]
    binding: Binding | None = None
    rebind: Callable[[Binding], Trace] | None = None
    ranges: Ranges = field(default_factory=dict)
    names: Sequence[str] = ()
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.choices = Choices()
        self.first = self._run(self.choices)

    def _run(self, choices: Choices) -> Side:
        side = self.record(choices)
        if choices.has_markers and _outline(side) != _outline(
            self.record(replace(choices, is_negative=True))
        ):
            raise Markers.misuse()
        return side

    def runs(self) -> Iterator[Side]:
        yield self.first
        for number in range(1, self.choices.count):
            yield self._run(Choices(number))


def _outline(side: Side) -> list[Any]:
    """What two recordings have in common if they do the same."""
    if isinstance(side, Formula):
        return [definition.term for definition in side.program.definitions]
    found: list[Any] = [side.buffers, side.output_views]
    for step in side.steps:
        if isinstance(step, KernelLaunch):
            found.append((step.kernel.name, step.grid, step.block, step.arguments, step.shared_bytes))
        else:
            found.append((_outline(step.formula), step.inputs) if isinstance(step, Compute) else step)
    return found


@dataclass(frozen=True)
class Reader:
    """`resources` keeps compiled host code for as long as it may be run again."""

    resources: contextlib.ExitStack
    grid: int | Sequence[int] | None = None
    block: int | Sequence[int] | None = None
    scalars: Sequence[Any] = ()
    order: Sequence[str] | None = None
    entry: str | None = None
    shared_bytes: int | None = None
    flags: Sequence[str] = ()
    examples: Sequence[Any] | None = None
    evaluating: bool = False

    def read_pair(self, reference: Program, candidate: Program) -> tuple[Reading, Reading]:
        programs, kinds = (reference, candidate), (kind_of(reference), kind_of(candidate))
        launching = self.grid is not None or self.scalars or self.order or self.shared_bytes is not None
        if "kernel" not in kinds and launching:
            raise UsageError("a grid, a block, arguments and shared memory apply only to a .cu or .ptx file")
        if kinds == ("model", "model"):
            return self._models(_path(reference), _path(candidate))
        # The program that knows its tensors best is read first, and tells the other one.
        first = min((0, 1), key=lambda side: _BEST_KNOWN_FIRST.index(kinds[side]))
        if kinds[first] == "kernel":
            raise UsageError(
                "two kernels do not say what their tensors are: describe one of them in a launch file"
            )
        compiling = None
        if kinds[1 - first] == "kernel":  # nvcc runs while the other program is read.
            compiling = self._compiling(_path(programs[1 - first]))
        known = self._read(programs[first], None, first)
        signature = Signature(known.first.inputs, known.first.outputs)
        other = (
            self._kernel(compiling.result(), signature)
            if compiling
            else self._read(programs[1 - first], signature, 1 - first)
        )
        return (other, known) if first else (known, other)

    def _models(self, reference: Path, candidate: Path | None, *names: str) -> tuple[Reading, Reading]:
        formulas.import_torch()
        from symfuse.check.frontends.models.reader import ModelFile
        from symfuse.check.frontends.models.weights import Weights

        @cache
        def opened(path: Path) -> ModelFile:
            return ModelFile(path, self.flags, self.evaluating, self.resources)

        ours = opened(reference)
        # The candidate's extensions are built while the reference is traced.
        theirs = opened(candidate) if candidate else None
        problem, model = ours.problem(*(names or ("Model", "ModelNew")))
        ranges = {n: making.limits for n, making in enumerate(problem.makings) if making.limits}
        notes = [
            f"get_inputs makes input {number} with {making.shaped_by}, but it is checked at any values"
            for number, making in enumerate(problem.makings)
            if making.shaped_by
        ]
        own = Weights(problem.weights, ours.history)
        known = Reading(
            lambda run: ours.record(model, problem, own, run), None, None, ranges, problem.names, notes
        )
        if theirs is None:
            return known, known
        other = theirs.build(problem.options, *["ModelNew", "Model"][: 1 if theirs is ours else 2])
        theirs.history.inherit(ours.history)
        weights = Weights(problem.weights, theirs.history)
        weights.pair(other)
        return known, Reading(lambda run: theirs.record(other, problem, weights, run), notes=weights.guesses)

    def _read(self, program: Program, signature: Signature | None, side: int) -> Reading:
        kind = kind_of(program)
        if callable(program):
            return Reading(lambda _: formulas.read_torch(program, self._examples(program, signature)))
        if kind == "formula":
            return Reading(lambda _: formulas.read_mlir(program))
        if kind == "model":
            return self._models(_path(program), None, *("Model", "ModelNew")[:: -1 if side else 1])[0]
        return Reading(lambda _: launch_file.read_launch_file(_path(program), signature, self.flags))

    def _compiling(self, path: Path) -> "Future[ptx.Kernel | Host]":
        if self.grid is None and path.suffix.lower() == ".ptx":
            nvcc.read_kernels(path)
            raise UsageError(
                f"{path} does not say how it is launched: give --grid and --block, or a launch file"
            )
        if self.grid is not None:
            build: Callable[[], ptx.Kernel | Host] = partial(nvcc.read_kernel, path, self.entry, self.flags)
        else:
            build = partial(Host, self.resources.enter_context(nvcc.workspace(path, self.flags)), self.entry)
        return self.resources.enter_context(ThreadPoolExecutor(1)).submit(build)

    def _kernel(self, compiled: ptx.Kernel | Host, signature: Signature) -> Reading:
        def record(bound: Binding, choices: Choices | None = None) -> Trace:
            if isinstance(compiled, Host):
                return compiled.record(signature, bound, choices)
            launch = self.grid, self.block, bound.scalars, self.shared_bytes
            return launches.single_launch(compiled, signature, *launch, bound)

        usual = signature.binding(self.scalars)
        if self.order:
            return Reading(partial(record, usual.reordered(self.order)))
        seen = Choices()
        binding, trace = inferred(usual, lambda bound: record(bound, seen))
        notes = [f"the pointers are taken as {binding.order}"] * (binding != usual)
        if seen.has_markers:
            return Reading(partial(record, binding), notes=notes)
        return Reading(lambda _: trace, binding, record, notes=notes)

    def _examples(self, program: Program, signature: Signature | None) -> Sequence[Any]:
        is_module = hasattr(program, "state_dict")
        if self.examples is not None:
            given = sum(hasattr(example, "shape") for example in self.examples)
            if is_module or signature is None or given == len(signature.inputs):
                return self.examples
        if signature is None:
            raise UsageError(
                "a PyTorch function needs `examples` of its arguments, for their shapes and types"
            )
        torch = formulas.import_torch()
        return [
            torch.empty(t.shape, dtype=getattr(torch, t.dtype.numpy.name), device="meta")
            for t in signature.inputs
        ]


def _path(program: Any) -> Path:
    return Path(os.fsdecode(program))


def _spelled(tensor: Tensor) -> str:
    return "x".join(
        [*("?" if isinstance(size, Term) else str(size) for size in tensor.shape), str(tensor.dtype)]
    )


def _is_unused(side: Side, tensor: Tensor) -> bool:
    """IREE drops the type of an argument that nothing reads."""
    if not isinstance(side, Formula) or tensor.shape:
        return False
    return tensor not in tensors_of(*(definition.term for definition in side.program.definitions))


def matched(reference: Side, candidate: Side) -> tuple[Side, Side]:
    """The sides, once it is clear that they take and give the same tensors."""
    for what, ours, theirs in (
        ("input", reference.inputs, candidate.inputs),
        ("output", reference.outputs, candidate.outputs),
    ):
        if len(ours) != len(theirs):
            raise UsageError(f"the reference has {len(ours)} {what}s and the candidate {len(theirs)}")
        for number, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            if what == "input" and isinstance(reference, Formula) and _is_unused(reference, a):
                inputs = (
                    *reference.program.inputs[:number],
                    replace(b, name=a.name),
                    *reference.program.inputs[number + 1 :],
                )
                reference = Formula(replace(reference.program, inputs=inputs), reference.constants)
            elif _spelled(a) != _spelled(b) and not (what == "input" and _is_unused(candidate, b)):
                raise UsageError(
                    f"{what} {number} is {_spelled(a)} in the reference and {_spelled(b)} in the candidate"
                )
    return reference, candidate
