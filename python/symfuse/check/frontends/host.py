"""Records the launches that a `.cu` file's own host code makes, by running it against a stand-in runtime."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from symfuse.check.frontends.binding import Binding
from symfuse.check.frontends.launches import Signature
from symfuse.check.frontends.nvcc import Workspace, with_headers
from symfuse.check.frontends.program import Conversation, HostProgram
from symfuse.check.frontends.recording import Choices, Recording
from symfuse.check.frontends.requests import DONE, DOWNLOADED, Requests, text_of
from symfuse.check.sides import Trace
from symfuse.errors import UsageError
from symfuse.ptx.memory import global_base
from symfuse.ptx.plan import Copy, View

_COMMENTS = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\n|[^\n])*', re.S | re.M)
_DEFINITION = re.compile(r"([\w\s:<>,*&]*?)\b(\w+)\s*\([^(){};]*\)\s*\{")
_ENTRY = re.compile(r"(?:\w+::)*(\w+)(?:<[\w\s,:<>+*-]*>)?")
BOUND_FUNCTIONS = "pybind11::module_ module; symfuse_bind(module); for (;;) module.call_chosen();"


def _entry_call(path: Path, entry: str | None) -> tuple[str, bool]:
    """C++ that calls the entry point, and whether that is the file's own `main`."""
    texts = [_COMMENTS.sub(" ", text) for text in with_headers(path)]
    whole = "\n".join(texts)
    if "PYBIND11_MODULE" in whole:
        return BOUND_FUNCTIONS, False
    if not re.search(r"<<<|cudaLaunchKernel|cublas\w+\s*\(", whole):
        raise UsageError(f"{path} launches no kernel itself: give --grid and --block, or a launch file")
    found = (
        [
            match[2]
            for match in _DEFINITION.finditer(text)
            if match[1].strip() and match[2] not in ("if", "for", "while", "switch", "constexpr", "catch")
            if not re.search(r"__global__|__device__|\btemplate\b", match[1])
        ]
        for text in (texts[0], whole)
    )
    functions = next(filter(None, found), [])
    # The entry point is the function that nothing else mentions.
    roots = [name for name in functions if len(re.findall(rf"\b{name}\b", whole)) == 1]
    if entry is None and "main" not in functions and len(roots) != 1:
        raise UsageError(
            f"{path} has several host functions; choose one with --entry: {', '.join(roots or functions)}"
        )
    entry = entry or ("main" if "main" in functions else roots[0])
    if not (match := _ENTRY.fullmatch(entry)) or not re.search(rf"\b{match[1]}\b", whole):
        raise UsageError(f"{path} has no host function {entry!r}; it has {', '.join(functions)}")
    if entry == "main":
        return "symfuse::call_main(symfuse_user_main);", True
    return f"symfuse::call({entry});", False


class Host:
    """A file's host code, compiled once and run for each binding of its parameters."""

    def __init__(self, space: Workspace, entry: str | None) -> None:
        call, self.is_main = _entry_call(space.origin, entry)
        self.program, self.entry = HostProgram.build(space, call), entry

    def record(self, signature: Signature, binding: Binding, choices: Choices | None = None) -> Trace:
        recording = Recording(signature.trace(), choices or Choices())
        listener = (_Main if self.is_main else _Function)(self.program, recording, binding, self.entry)
        try:
            with Conversation(self.program) as conversation:
                conversation.serve(listener)
            listener.finish()
        except UsageError as error:
            raise UsageError(error.message, error.location or str(self.program.space.origin)) from None
        return recording.finish()


class _Function(Requests):
    """Its pointers or tensors take the other program's tensors, and what it returns are the outputs."""

    def __init__(
        self, program: HostProgram, recording: Recording, binding: Binding, entry: str | None
    ) -> None:
        super().__init__(program.kernels, recording)
        self.entry, self.unused = entry, binding.apply(self.trace)
        self.arguments.extend(binding.scalars)
        self.results: list[View] = []

    def _unused_inputs(self) -> int:
        return sum(view in self.trace.input_views for view in self.unused)

    def finish(self) -> None:
        if self.arguments or self._unused_inputs():
            what = "scalars than were given" if self.arguments else "tensors than the other program"
            raise UsageError(f"the host code takes fewer {what}")
        returned = self.result if isinstance(self.result, list | tuple) else [self.result]
        if any(item is None for item in returned) and self.result is not None:
            raise UsageError("the host code returns an undefined tensor")
        self.results += [self.tensors.dense_view(item) for item in returned if hasattr(item, "shape")]
        if not self.results and self.unused:
            raise UsageError(
                "the host code neither returns its outputs, nor takes pointers for them, nor copies them back"
            )
        self.trace.output_views = self.results or self.trace.output_views

    def _next_view(self) -> View:
        if not self.unused:
            raise UsageError("the host code takes more tensors than the other program has")
        return self.unused.pop(0)

    def on_choose(self, *functions: Sequence[Any]) -> list[int]:
        names = [text_of(function[0]) for function in functions]
        entry = self.entry or (names[0] if len(names) == 1 else "forward")
        if entry not in names:
            raise UsageError(f"choose one of the extension's functions with --entry: {', '.join(names)}")
        return [names.index(entry)]

    def on_pointer(self) -> list[int]:
        return [global_base(self._next_view().range.buffer)]

    def on_tensor(self) -> list[int]:
        return self.describe(self.tensors.of_view(self._next_view()))

    def on_list(self, of_tensors: bool, length: int) -> list[int]:
        if of_tensors:
            return [self._unused_inputs()]
        if self.arguments and isinstance(self.arguments[0], int | float):
            self.arguments[0] = [self.arguments[0]]
        return super().on_list(of_tensors, length)

    def on_optional(self, of_tensor: bool) -> list[int]:
        return [int(self._unused_inputs() > 0)] if of_tensor else super().on_optional(of_tensor)


class _Main(_Function):
    """Uploads are the inputs and downloads the outputs, in order."""

    @property
    def is_complete(self) -> bool:
        """A `main` is stopped once it has fetched the outputs, since their values are made up."""
        return len(self.results) == len(self.trace.output_views)

    def on_copy(self, to: int, origin: int, size: int) -> list[int]:
        target, source, trace = self.range_of(to, size), self.range_of(origin, size), self.trace
        if target and not source and self._unused_inputs() and self.unused[0].range.size == size:
            view = self.unused.pop(0)
            trace.typed.append(replace(view, range=target))
            self.recording.append(Copy(view.range, target))
            return [DONE]
        if target or not source:
            return super().on_copy(to, origin, size)
        view = trace.output_views[len(self.results)]
        if view.range.size != size:
            raise UsageError(
                f"the host code copies back {size} bytes where the next output has {view.range.size}"
            )
        self.results.append(replace(view, range=source))
        return [DOWNLOADED]

    def on_symbol(self, name: str, offset: int, text: str) -> None:
        self.on_unmodelled("cudaMemcpyToSymbol of what may be an input")
