"""`load_inline` and `load`, which here build a host program, and give functions that record its launches."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils import cpp_extension

from symfuse.check.frontends.host import BOUND_FUNCTIONS
from symfuse.check.frontends.models.session import Session
from symfuse.check.frontends.nvcc import read_text, workspace
from symfuse.check.frontends.program import Conversation, HostProgram
from symfuse.check.frontends.requests import Requests, text_of
from symfuse.check.frontends.scalars import Datum
from symfuse.errors import UsageError

_PRELUDE = "#include <torch/extension.h>\n#include <cuda.h>\n"
_CHANGES_RESULTS = re.compile(r"--?(use_fast_math|(ftz|prec-div|prec-sqrt|fmad)=(true|false)|std=c\+\+20)")
_ARCHITECTURE = re.compile(r"(?:sm|compute)_(\d+a?)\b")
_OLDEST = 80


class _Function(Requests):
    """Calls a bound function with arguments from Python."""

    def __init__(self, program: HostProgram, session: Session) -> None:
        super().__init__(program.kernels, session.recording)
        self.tensors, self.name = session.tensors, ""
        self.keywords: dict[str, Any] = {}

    def on_choose(self, *functions: Sequence[Any]) -> list[int]:
        names = [text_of(function[0]) for function in functions]
        if self.name not in names:
            raise UsageError(f"the extension has no function {self.name}; it has {', '.join(names)}")
        for name, *default in self.decode(list(functions[names.index(self.name)][1:]))[len(self.arguments) :]:
            self.arguments.extend([self.keywords.pop(name)] if name in self.keywords else default)
        if self.keywords:
            raise UsageError(f"the extension's {self.name} takes no keyword {min(self.keywords)}")
        return [names.index(self.name)]

    def next_argument(self, wanted: str, *kinds: type) -> Any:
        if not self.arguments:
            raise UsageError(f"the extension's {self.name} takes more arguments than it is given")
        first = self.arguments[0]
        if isinstance(first, torch.Tensor) and torch.Tensor not in kinds and first.numel() == 1:
            known = self.tensors.known(first)
            self.arguments[0] = Datum(first, _raise) if known is None else known.item()
        return super().next_argument(wanted, *kinds)

    def on_tensor(self) -> list[int]:
        return self.describe(self.next_argument("a tensor", torch.Tensor))

    def on_pointer(self) -> None:
        raise UsageError(f"the extension's {self.name} takes a pointer, which Python cannot pass")


def _raise(error: Exception) -> Any:
    raise error


class Extension:
    def __init__(self, building: "Future[HostProgram]") -> None:
        self._building = building

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        with Session.entered(f"the extension's {name}") as session:
            if self not in session.conversations:
                program = self._building.result()
                conversation = session.resources.enter_context(Conversation(program))
                session.conversations[self] = conversation, _Function(program, session)
            conversation, function = session.conversations[self]
            function.name, function.has_returned, function.keywords = name, False, session.adopted(kwargs)
            function.arguments.extend(session.adopted(args))
            conversation.serve(function)
            if function.arguments or not function.has_returned:
                problem = "takes fewer arguments than it is given" if function.has_returned else "exits"
                raise UsageError(f"the extension's {name} {problem}")
            if any(function.result is tensor for tensor in function.markers.tensors):
                return Datum(function.result, session.refuse)
            return function.result


class Builder:
    """Builds the extensions of one file, while its Python code goes on."""

    def __init__(self, origin: Path, flags: Sequence[str], resources: contextlib.ExitStack) -> None:
        self.origin, self.flags, self.resources = origin, flags, resources

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with mock.patch.multiple(cpp_extension, load_inline=self.load_inline, load=self.load):
            yield

    def load_inline(
        self,
        name: str,
        cpp_sources: Any = None,
        cuda_sources: Any = None,
        functions: Any = None,
        *rest: Any,
        **options: Any,
    ) -> Extension:
        options |= dict(zip(("extra_cflags", "extra_cuda_cflags"), rest))
        cpp, cuda = (
            "\n".join(map(self._located, _listed(sources))) for sources in (cpp_sources, cuda_sources)
        )
        if functions is not None:
            for function in (names := _listed(functions)):
                if not re.fullmatch(r"\w+", function):
                    raise UsageError(f"{function!r} cannot be the name of a C++ function")
            bindings = "".join(f'  m.def("{function}", {function});\n' for function in names)
            return self._build(self.origin, cuda, cpp, f"PYBIND11_MODULE(_, m) {{\n{bindings}}}\n", options)
        return self._build(self.origin, cuda, cpp, "", options)

    def load(self, name: str, sources: Any, *rest: Any, **options: Any) -> Extension:
        options |= dict(zip(("extra_cflags", "extra_cuda_cflags"), rest))
        paths = [Path(source) for source in ([sources] if isinstance(sources, str | Path) else sources)]
        paths = [path if path.exists() else self.origin.parent / path for path in paths]
        cuda = [path for path in paths if path.suffix == ".cu"]
        texts = (
            "\n".join(map(read_text, part)) for part in (cuda, [path for path in paths if path not in cuda])
        )
        return self._build((cuda or paths)[0], f"#line 1\n{next(texts)}", next(texts), "", options)

    def _located(self, source: str) -> str:
        """Source whose lines are numbered as in the Python file, where it stands there as it is."""
        text = read_text(self.origin)
        start = text.find(source[:200])
        return f"#line {text.count(chr(10), 0, start) + 1}\n{source}" if start >= 0 and source else source

    def _build(self, origin: Path, cuda: str, cpp: str, bindings: str, options: dict[str, Any]) -> Extension:
        words = " ".join(options.get("extra_cuda_cflags") or []).split()
        newest = max(
            _ARCHITECTURE.findall(" ".join(words)), key=lambda name: int(name.rstrip("a")), default="0"
        )
        flags = [word for word in words if _CHANGES_RESULTS.fullmatch(word)]
        if int(newest.rstrip("a")) > _OLDEST and not any("arch" in flag for flag in self.flags):
            flags.append(f"-arch=compute_{newest}")
        # Plain declarations can share the kernels' file, which saves a run of the compiler.
        is_apart = bool(re.search(r"[{=]", cpp))
        text = _macros(words) + _PRELUDE + cuda + ("" if is_apart else f"\n{cpp}\n{bindings}")
        space = self.resources.enter_context(workspace(origin, [*flags, *self.flags], text, cpp))
        for folder in options.get("extra_include_paths") or []:
            space.search(Path(folder))
        if is_apart:
            words = " ".join(options.get("extra_cflags") or []).split()
            (space.folder / "host.cpp").write_text(
                f"{_macros(words)}{_PRELUDE}{cpp}\n{bindings}", encoding="utf-8"
            )
        thread = self.resources.enter_context(ThreadPoolExecutor(1))
        return Extension(thread.submit(HostProgram.build, space, BOUND_FUNCTIONS, ["host.cpp"] * is_apart))


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def _macros(words: Sequence[str]) -> str:
    """`-D` flags as source, since nvcc would hand them to a shell."""
    found = re.findall(r"(?:^| )-D ?(\w+)(=\S*)?", " ".join(words))
    return "".join(f"#define {name} {value[1:] if value else 1}\n" for name, value in found)
