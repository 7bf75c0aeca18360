"""Host code as a program of this machine, which asks the checker to do each call of CUDA or PyTorch."""

import contextlib
import hashlib
import json
import os
import platform
import re
import select
import shutil
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from platformdirs import user_cache_path

from symfuse import ptx
from symfuse.check.frontends.nvcc import INCLUDE, Workspace, read_text
from symfuse.errors import Unsupported, UsageError
from symfuse.files import replacing
from symfuse.processes import Child
from symfuse.toolkit import find_tool

_SECONDS = 60
_WRAPPING = ",".join(f"--wrap={name}{suffix}" for name in ("sqrt", "exp", "log") for suffix in ("", "f"))
_LINKING = (
    "-cudart=none",
    "-cudadevrt=none",
    "--no-device-link",
    "-Xlinker=--no-demangle",
    f"-Xlinker={_WRAPPING}",
)
_MISSING = re.compile(r"undefined (?:reference to [`'\"]|symbol: )([\w.$]+)")


def _runtime(space: Workspace) -> str:
    """The stand-in runtime as an object file of the workspace. It is kept in the user's cache."""
    compiler = find_tool("nvcc").resolve()
    parts = [
        f"{compiler} {compiler.stat().st_mtime} {platform.platform()}".encode(),
        *map(Path.read_bytes, sorted(INCLUDE.iterdir())),
    ]
    kept = user_cache_path("symfuse") / "host" / f"{hashlib.sha256(b''.join(parts)).hexdigest()[:24]}.o"
    with contextlib.suppress(OSError):
        shutil.copyfile(kept, space.folder / "runtime.o")
        return "runtime.o"
    status, log = replace(space, flags=[]).attempt("-c", "include/symfuse_runtime.cpp", "-o", "runtime.o")
    if status:
        raise space.failure(log)
    with contextlib.suppress(OSError, UsageError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as scratch:
            shutil.copyfile(space.folder / "runtime.o", scratch)
    return "runtime.o"


class Listener(Protocol):
    """Has a method `on_NAME` for each request, which returns the integers of the answer."""

    @property
    def is_complete(self) -> bool: ...


@dataclass(frozen=True)
class HostProgram:
    space: Workspace
    kernels: dict[str, ptx.Kernel]

    @staticmethod
    def build(space: Workspace, call: str, others: Sequence[str] = ()) -> "HostProgram":
        """`call` is the body of its `main`, and `others` are more C++ files of the workspace."""
        lines = ['#include "symfuse_host.h"', "#define main symfuse_user_main", '#include "user.cu"']
        (space.folder / "driver.cu").write_text(
            "\n".join([*lines, "#undef main", f"int main() {{ {call} }}\n"])
        )
        sources = ["driver.cu", _runtime(space), *others]
        status, log = space.attempt(*_LINKING, "--keep", *sources, "-o", "program")
        if status and (missing := sorted(set(_MISSING.findall(log)))):
            # A function that is in no file given matters only if it is called.
            stubs = (
                f'extern "C" void stub{n}() asm("{name}");\n'
                f'void stub{n}() {{ symfuse::missing("{name}"); }}\n'
                for n, name in enumerate(missing)
            )
            (space.folder / "stubs.cpp").write_text("".join(['#include "symfuse_host.h"\n', *stubs]))
            objects = [os.path.basename(name).rpartition(".")[0] + ".o" for name in sources]
            status, log = space.attempt(*_LINKING, *objects, "stubs.cpp", "-o", "program")
        if status:
            raise space.failure(log)
        return HostProgram(space, space.kernels(next(space.folder.glob("driver*.ptx")).name))


class Conversation(contextlib.ExitStack):
    """One run of a program, which waits between the calls of `serve`."""

    def __init__(self, program: HostProgram) -> None:
        super().__init__()
        folder = self._folder = program.space.folder
        (requests, theirs_out), (theirs_in, answers) = os.pipe(), os.pipe()
        self._requests = self.enter_context(open(requests, "rb"))  # noqa: SIM115
        self._answers = self.enter_context(open(answers, "wb", 0))  # noqa: SIM115
        self._owed = False
        with open(folder / "log", "wb") as log:
            self._process = Child(
                [folder / "program"],
                leftovers=[folder],
                cwd=folder,
                env={**os.environ, "SYMFUSE_REQUESTS": str(theirs_out), "SYMFUSE_ANSWERS": str(theirs_in)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(theirs_out, theirs_in),
            )
        self.enter_context(self._process)
        os.close(theirs_out)
        os.close(theirs_in)

    def serve(self, listener: Listener) -> None:
        """Answer requests until the listener is complete or the program has ended."""
        if self._owed:
            self._answer([])
        while True:
            if not select.select([self._requests], [], [], _SECONDS)[0]:
                raise UsageError(f"the host code ran for {_SECONDS} s without finishing or calling CUDA")
            if not (line := self._requests.readline()):
                return self._check_status()
            request, arguments = json.loads(line)
            answer = getattr(listener, f"on_{request}")(*arguments) or []
            self._owed = listener.is_complete
            if self._owed:
                return None
            self._answer(answer)

    def _answer(self, numbers: Sequence[Any]) -> None:
        self._answers.write(f"{' '.join(map(str, numbers))}\n".encode())

    def _check_status(self) -> None:
        status = self._process.wait()
        if status in (-signal.SIGSEGV, 128 + signal.SIGSEGV):
            raise Unsupported("the host code crashed, as it does if it follows a pointer to a tensor's data")
        if status:
            last = read_text(self._folder / "log").strip().splitlines()[-3:]
            raise UsageError(" ".join([f"the host code ended with status {status}.", *last]))
