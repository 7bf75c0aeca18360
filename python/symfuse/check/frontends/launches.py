"""Kernels whose launch the user states: by a grid and a block, or in a launch file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from symfuse import ptx
from symfuse.algebra import DType, Tensor
from symfuse.check.frontends.nvcc import read_kernels, read_text
from symfuse.check.sides import KernelLaunch, Trace, dtype_of, shape_of
from symfuse.errors import UsageError
from symfuse.ptx.launch import MOST_SHARED_BYTES, argument_bytes, check_geometry, dimensions
from symfuse.ptx.plan import Fill, Range, View
from symfuse.ptx.syntax import Address, Symbol, Variable

FORMAT_VERSION = 1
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


def launch_of(
    kernel: ptx.Kernel,
    grid: Any,
    block: Any,
    arguments: Sequence[Range | Scalar | bytes],
    shared_bytes: int | None,
) -> KernelLaunch:
    if len(arguments) != len(kernel.parameters):
        raise UsageError(f"{kernel.name} takes {len(kernel.parameters)} arguments, not {len(arguments)}")
    if shared_bytes is not None and not 0 <= shared_bytes <= MOST_SHARED_BYTES:
        raise UsageError(f"dynamic shared memory is 0 to {MOST_SHARED_BYTES} bytes, not {shared_bytes}")
    encoded: list[Range | bytes] = []
    for number, (parameter, value) in enumerate(zip(kernel.parameters, arguments, strict=True)):
        if isinstance(value, Range) and not _is_wide(parameter):
            raise UsageError(
                f"argument {number} of {kernel.name} is .{parameter.type}, which cannot be a buffer"
            )
        encoded.append(value if isinstance(value, Range) else argument_bytes(parameter, value))
    launch = KernelLaunch(
        kernel, dimensions(grid, "grid"), dimensions(block, "block"), tuple(encoded), shared_bytes
    )
    check_geometry(kernel, launch.grid, launch.block)
    return launch


def _is_wide(parameter: Variable) -> bool:
    return parameter.type in ("u64", "b64", "s64") and parameter.count == 1


def _uses(kernel: ptx.Kernel, parameter: Variable) -> tuple[bool, bool]:
    """Whether a kernel reads a parameter at all, and whether it converts it to a global address."""
    place = Symbol(parameter.name)
    loads = [
        i
        for i in kernel.instructions
        if any(o == place or (isinstance(o, Address) and o.base == place) for o in i.operands)
    ]
    registers = {item.operands[0] for item in loads}
    return bool(loads), any(
        item.opcode == "cvta" and item.operands[-1] in registers for item in kernel.instructions
    )


def single_launch(
    kernel: ptx.Kernel,
    signature: Signature,
    grid: Any,
    block: Any,
    scalars: Sequence[Scalar],
    shared_bytes: int | None,
) -> Trace:
    """The kernel's pointers are the inputs and then the outputs; its other parameters take the scalars
    in order."""
    trace = signature.trace()
    buffers = [view.range for view in trace.input_views + trace.output_views]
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


def _fields(value: Any, what: str, required: set[str], optional: set[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{what} must be a JSON object")
    for problem, keys in (
        ("has the unknown key", value.keys() - required - optional),
        ("lacks", required - value.keys()),
    ):
        if keys:
            raise UsageError(
                f"{what} {problem} {min(keys)!r}; its keys are {', '.join(sorted(required | optional))}"
            )
    return value


def _typed(value: Any, type: Any, what: str) -> Any:
    if not isinstance(value, type) or isinstance(value, bool):
        raise UsageError(f"{what} cannot be {json.dumps(value)}")
    return value


def read_launch_file(path: Path, signature: Signature | None, flags: Sequence[str]) -> Trace:
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UsageError(f"not a launch file: {error.msg}", f"{path}:{error.lineno}:{error.colno}") from None
    try:
        return _LaunchFile(path, flags).read(document, signature)
    except UsageError as error:
        raise UsageError(error.message, error.location or str(path)) from None


class _LaunchFile:
    def __init__(self, path: Path, flags: Sequence[str]) -> None:
        self.kernels = cache(lambda name: read_kernels(path.parent / name, flags))
        self.trace = Trace()
        self.views: dict[str, View] = {}

    def read(self, document: Any, signature: Signature | None) -> Trace:
        _fields(document, "the launch file", {"version", "launches"}, {"buffers", "outputs"})
        if document["version"] != FORMAT_VERSION:
            raise UsageError(
                f"the launch file has version {document['version']}; this symfuse reads {FORMAT_VERSION}"
            )
        self.trace = trace = signature.trace() if signature else Trace()
        self.views = {
            trace.buffers[view.range.buffer].name: view for view in trace.input_views + trace.output_views
        }
        for name, entry in _typed(document.get("buffers", {}), dict, "buffers").items():
            self._buffer(name, _fields(entry, f"the buffer {name!r}", set(), {"shape", "dtype", "fill"}))
        trace.input_views, trace.output_views = self._numbered("input"), self._numbered("output")
        if "outputs" in document:
            trace.output_views = [self._view(name) for name in _typed(document["outputs"], list, "outputs")]
        if not trace.output_views:
            raise UsageError(
                "neither program states its tensors: declare input0, output0 and so on under buffers"
            )
        for number, entry in enumerate(_typed(document["launches"], list, "launches")):
            self._launch(
                _fields(
                    entry,
                    f"launch {number}",
                    {"file", "grid", "block", "arguments"},
                    {"kernel", "shared_bytes"},
                )
            )
        return trace

    def _numbered(self, prefix: str) -> list[View]:
        views: list[View] = []
        while (name := f"{prefix}{len(views)}") in self.views:
            views.append(self.views[name])
        return views

    def _view(self, name: Any) -> View:
        if _typed(name, str, "a buffer's name") not in self.views:
            raise UsageError(f"there is no buffer {name!r}; there are {', '.join(self.views)}")
        return self.views[name]

    def _buffer(self, name: str, entry: dict[str, Any]) -> None:
        if name not in self.views or entry.keys() & {"shape", "dtype"}:
            _fields(entry, f"the buffer {name!r}", {"shape", "dtype"}, {"fill"})
            shape = [_typed(size, int, "a size") for size in _typed(entry["shape"], list, "a shape")]
            spellings = [dtype.spelling for dtype in DType if dtype.bits != 4 and dtype is not DType.INDEX]
            if entry["dtype"] not in spellings or min(shape, default=1) < 1:
                raise UsageError(
                    f"the buffer {name!r} needs positive sizes, and a dtype among {', '.join(spellings)}"
                )
            self.views[name] = self.trace.allocate(name, shape, DType.parse(entry["dtype"]))
        if "fill" in entry:
            if name.startswith("input") and name[5:].isdigit():
                raise UsageError(f"{name} holds any values, so it cannot be filled")
            view, value = self.views[name], _typed(entry["fill"], int | float, "a fill")
            self.trace.steps.append(
                Fill(view.range, np.array(dtype_of(view).fit(value), view.dtype).tobytes())
            )

    def _launch(self, entry: dict[str, Any]) -> None:
        kernels = self.kernels(_typed(entry["file"], str, "a launch's file"))
        kernel = ptx.only_kernel(kernels, _typed(entry.get("kernel"), str | None, "a kernel's name"))
        arguments = [
            self._view(item).range if isinstance(item, str) else _typed(item, int | float, "an argument")
            for item in _typed(entry["arguments"], list, "arguments")
        ]
        grid, block = (_typed(entry[key], list | int, f"a {key}") for key in ("grid", "block"))
        shared_bytes = _typed(entry.get("shared_bytes"), int | None, "shared_bytes")
        self.trace.steps.append(launch_of(kernel, grid, block, arguments, shared_bytes))
