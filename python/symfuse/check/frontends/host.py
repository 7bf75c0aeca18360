"""Records the launches that a `.cu` file's own host code makes, by running it against a stand-in runtime."""

import contextlib
import json
import os
import re
import select
import struct
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from symfuse import ptx
from symfuse.check.frontends.launches import Scalar, Signature, launch_of
from symfuse.check.frontends.nvcc import Workspace, read_text, workspace
from symfuse.check.frontends.tensors import Tensors
from symfuse.check.sides import Trace
from symfuse.errors import Unsupported, UsageError
from symfuse.processes import Child
from symfuse.ptx.memory import global_base
from symfuse.ptx.plan import Buffer, Copy, Fill, Range, View

_SECONDS = 60
_MOST_STEPS = 2000
_DONE, _WANTS_DATA, _DOWNLOADED = range(3)
_COMMENTS = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\n|[^\n])*', re.S | re.M)
_DEFINITION = re.compile(r"([\w\s:<>,*&]*?)\b(\w+)\s*\([^(){};]*\)\s*\{")


def _entry_call(path: Path, entry: str | None) -> tuple[str, bool]:
    """C++ that calls the entry point, and whether that is the file's own `main`."""
    text = _COMMENTS.sub(" ", read_text(path))
    if "PYBIND11_MODULE" in text:
        return "pybind11::module_ module; symfuse_bind(module); module.call_chosen();", False
    if "<<<" not in text and "cudaLaunchKernel" not in text:
        raise UsageError(f"{path} launches no kernel itself: give --grid and --block, or a launch file")
    functions = [
        match[2]
        for match in _DEFINITION.finditer(text)
        if match[1].strip() and match[2] not in ("if", "for", "while", "switch", "constexpr", "catch")
        if not re.search(r"__global__|__device__|\btemplate\b", match[1])
    ]
    # The entry point is the function that nothing else in the file mentions.
    roots = [name for name in functions if len(re.findall(rf"\b{name}\b", text)) == 1]
    if entry is None and "main" not in functions and len(roots) != 1:
        raise UsageError(
            f"{path} has several host functions; choose one with --entry: {', '.join(roots or functions)}"
        )
    entry = entry or ("main" if "main" in functions else roots[0])
    if not re.fullmatch(r"\w+(::\w+)*", entry) or entry.rpartition(":")[2] not in text:
        raise UsageError(f"{path} has no host function {entry!r}; it has {', '.join(functions)}")
    return (
        ("symfuse::call_main(symfuse_user_main);", True)
        if entry == "main"
        else (f"symfuse::call({entry});", False)
    )


def record(
    path: Path, signature: Signature, scalars: Sequence[Scalar], entry: str | None, flags: Sequence[str]
) -> Trace:
    call, is_main = _entry_call(path, entry)
    with workspace(path, flags) as space:
        lines = [
            '#include "symfuse_host.h"',
            "#define main symfuse_user_main",
            '#include "user.cu"',
            "#undef main",
        ]
        (space.folder / "driver.cu").write_text("\n".join([*lines, f"int main() {{ {call} }}\n"]))
        linking = ["-cudart=none", "-cudadevrt=none", "--no-device-link"]
        space.nvcc(*linking, "--keep", "driver.cu", "include/symfuse_runtime.cpp", "-o", "program")
        kernels = space.kernels(next(space.folder.glob("driver*.ptx")).name)
        recorder = _Recorder(kernels, signature, scalars, entry, is_main)
        try:
            _converse(space, recorder)
            return recorder.finish()
        except UsageError as error:
            raise UsageError(error.message, error.location or str(path)) from None


def _converse(space: Workspace, recorder: "_Recorder") -> None:
    (requests, theirs_out), (theirs_in, answers) = os.pipe(), os.pipe()
    environment = {**os.environ, "SYMFUSE_REQUESTS": str(theirs_out), "SYMFUSE_ANSWERS": str(theirs_in)}
    with contextlib.ExitStack() as stack:
        reading, writing = (
            stack.enter_context(open(requests, "rb")),
            stack.enter_context(open(answers, "wb", 0)),
        )
        log = stack.enter_context(open(space.folder / "log", "wb"))
        process = Child(
            [space.folder / "program"],
            leftovers=[space.folder],
            cwd=space.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(theirs_out, theirs_in),
        )
        stack.enter_context(process)
        os.close(theirs_out)
        os.close(theirs_in)
        while True:
            if not select.select([reading], [], [], _SECONDS)[0]:
                raise UsageError(f"the host code ran for {_SECONDS} s without finishing or calling CUDA")
            if not (line := reading.readline()):
                break
            request, arguments = json.loads(line)
            answer = getattr(recorder, f"on_{request}")(*arguments) or []
            if recorder.is_complete:
                return
            if len(recorder.trace.steps) > _MOST_STEPS:
                raise Unsupported(f"the host code makes more than {_MOST_STEPS} launches and copies")
            writing.write(f"{' '.join(map(str, answer))}\n".encode())
        if status := process.wait():
            last = read_text(space.folder / "log").strip().splitlines()[-3:]
            raise UsageError(" ".join([f"the host code ended with status {status}.", *last]))


class _Recorder:
    """Answers the stand-in runtime.

    In a `main`, uploads are the inputs and downloads the outputs, in order.
    """

    def __init__(
        self,
        kernels: dict[str, ptx.Kernel],
        signature: Signature,
        scalars: Sequence[Scalar],
        entry: str | None,
        is_main: bool,
    ) -> None:
        self.kernels, self.scalars, self.entry, self.is_main = kernels, list(scalars), entry, is_main
        self.trace = signature.trace()
        self.tensors = Tensors(self.trace)
        self.unused = self.trace.input_views + self.trace.output_views
        self.results: list[View] = []

    @property
    def is_complete(self) -> bool:
        """A `main` is stopped once it has fetched the outputs, since their values are made up."""
        return self.is_main and len(self.results) == len(self.trace.output_views)

    def finish(self) -> Trace:
        trace = self.trace
        if self.scalars or any(view in trace.input_views for view in self.unused):
            what = "scalars than were given" if self.scalars else "tensors than the other program"
            raise UsageError(f"the host code takes fewer {what}")
        if not self.results and len(self.unused) == len(trace.output_views):
            raise UsageError(
                "the host code neither returns its outputs, nor takes pointers for them, nor copies them back"
            )
        trace.output_views = self.results or trace.output_views
        return trace

    def _range(self, address: int, size: int) -> Range | None:
        buffer = (address >> 40) - 1
        if not 0 <= buffer < len(self.trace.buffers) or abs(offset := address - global_base(buffer)) >> 36:
            return None
        if offset < 0 or offset + size > self.trace.buffers[buffer].size:
            raise UsageError(
                f"the host code copies or fills past the end of {self.trace.buffers[buffer].name}"
            )
        return Range(buffer, offset, size)

    def _next_view(self) -> View:
        if not self.unused:
            raise UsageError("the host code takes more tensors than the other program has")
        return self.unused.pop(0)

    def on_pointer(self) -> list[int]:
        return [global_base(self._next_view().range.buffer)]

    def on_scalar(self, is_float: bool) -> list[int]:
        if not self.scalars:
            raise UsageError("the host code takes more scalars than were given; pass each with --argument")
        value = self.scalars.pop(0)
        if not is_float and not isinstance(value, int):
            raise UsageError(f"the host code takes an integer where {value} was given")
        return list(struct.unpack("q", struct.pack("d", value))) if is_float else [int(value)]

    def on_refuse(self) -> None:
        raise Unsupported("the entry point takes an argument that is no tensor, pointer or number")

    def on_unmodelled(self, what: str) -> None:
        raise Unsupported(f"the host code uses something that is not modelled: {what}")

    def on_fail(self, message: str) -> None:
        raise UsageError(
            f"the host code refuses these tensors: {bytes.fromhex(message).decode(errors='replace')}"
        )

    def on_choose(self, *encoded: str) -> list[int]:
        names = [bytes.fromhex(name).decode(errors="replace") for name in encoded]
        entry = self.entry or (names[0] if len(names) == 1 else "forward")
        if entry not in names:
            raise UsageError(f"choose one of the extension's functions with --entry: {', '.join(names)}")
        return [names.index(entry)]

    def on_parameters(self, name: str) -> list[int]:
        return [parameter.size for parameter in self.kernels[name].parameters]

    def on_launch(
        self, name: str, grid: list[int], block: list[int], shared_bytes: int, *arguments: str
    ) -> None:
        self.trace.steps.append(
            launch_of(self.kernels[name], grid, block, list(map(bytes.fromhex, arguments)), shared_bytes)
        )

    def on_allocate(self, size: int) -> list[int]:
        self.trace.buffers.append(Buffer(f"allocation {len(self.trace.buffers)}", size))
        return [global_base(len(self.trace.buffers) - 1)]

    def on_fill(self, address: int, byte: int, size: int) -> None:
        if target := self._range(address, size):
            self.trace.steps.append(Fill(target, bytes([byte])))

    def on_copy(self, to: int, origin: int, size: int) -> list[int]:
        target, source, trace = self._range(to, size), self._range(origin, size), self.trace
        if target and not source:
            if not self.is_main or self.unused[0] not in trace.input_views:
                return [_WANTS_DATA]
            if (source := self.unused[0].range).size != size:
                return [_WANTS_DATA]
            view = self.unused.pop(0)
            trace.typed.append(replace(view, range=target))
        if target and source:
            trace.steps.append(Copy(source, target))
            return [_DONE]
        if not (source and self.is_main):
            raise Unsupported("the host code reads device memory, so what it does next may depend on data")
        view = trace.output_views[len(self.results)]
        if view.range.size != size:
            raise UsageError(
                f"the host code copies back {size} bytes where the next output has {view.range.size}"
            )
        self.results.append(replace(view, range=source))
        return [_DOWNLOADED]

    def on_upload(self, address: int, text: str) -> None:
        data = bytes.fromhex(text)
        self.trace.buffers.append(Buffer("constants", len(data), data))
        if target := self._range(address, len(data)):
            self.trace.steps.append(Copy(Range(len(self.trace.buffers) - 1, 0, len(data)), target))

    def on_symbol_source(self, address: int) -> None:
        if self._range(address, 0) or self.is_main:
            self.on_unmodelled("cudaMemcpyToSymbol of what may be an input")

    def on_symbol(self, name: str, offset: int, text: str) -> None:
        data = bytes.fromhex(text)
        for key, kernel in self.kernels.items():
            if variable := kernel.variables.get(name):
                before = (variable.initial or b"").ljust(variable.size, b"\0")
                filled = replace(variable, initial=before[:offset] + data + before[offset + len(data) :])
                self.kernels[key] = replace(kernel, variables=kernel.variables | {name: filled})

    def on_tensor(self) -> list[int]:
        return self.tensors.describe(self.tensors.of_view(self._next_view()))

    def on_optional_tensor(self) -> list[int]:
        return self.on_tensor() if self.unused[0] in self.trace.input_views else []

    def on_is_contiguous(self, handle: int) -> list[int]:
        return [int(self.tensors.handles[handle].meta.is_contiguous())]

    def on_operator(self, name: str, is_method: bool, *arguments: Any) -> list[int]:
        return self.tensors.describe(self.tensors.call(name, is_method, arguments))

    def on_result(self, handle: int) -> None:
        self.results.append(self.tensors.dense_view(handle))
