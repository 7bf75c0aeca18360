"""Compiles CUDA source. nvcc hands its arguments to a shell, so it only ever sees names of our choosing."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from symfuse import processes, ptx
from symfuse.errors import UsageError
from symfuse.toolkit import find_tool

INCLUDE = Path(__file__).parent / "include"
_TORCH_HEADERS = ("torch/extension.h", "torch/types.h", "ATen/ATen.h", "ATen/cuda/CUDAContext.h")
_TORCH_INCLUDE = re.compile(r'#\s*include\s*[<"]((?:torch|ATen|c10|pybind11)(?:/\w+)+\.c?u?h)[>"]')
_SECONDS = 600
_MOST_LINES = 12


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{str(path)!r} cannot be the name of a file") from None


@dataclass(frozen=True)
class Workspace:
    """A scratch folder with the user's file as `user.cu`, their folder as `beside`, and our headers as
    `include`."""

    folder: Path
    origin: Path
    flags: Sequence[str]

    def nvcc(self, *arguments: str) -> None:
        common = [
            "-std=c++17",
            "-lineinfo",
            "-w",
            "-Ibeside",
            "-Iinclude",
            "--expt-relaxed-constexpr",
            "--extended-lambda",
        ]
        has_target = any(
            flag.lstrip("-").startswith(("arch", "gpu-architecture", "gencode")) for flag in self.flags
        )
        command = [
            str(find_tool("nvcc")),
            *common,
            *([] if has_target else ["-arch=compute_80"]),
            *self.flags,
            *arguments,
        ]
        status, log = _run(command, self.folder)
        if status:
            lines = [line for line in log.splitlines() if re.search("error|fatal|undefined reference", line)]
            shown = "\n".join((lines or log.splitlines())[:_MOST_LINES])
            raise UsageError(f"nvcc could not compile {self.origin}:\n{self.rename(shown)}")

    def rename(self, text: str) -> str:
        """Text that speaks of the user's files by their own names."""
        names = {"user.cu": str(self.origin), "beside/": os.path.join(self.origin.parent, "")}
        return re.sub(
            rf"(?:{re.escape(str(self.folder))}/|\./)?(user\.cu|beside/)", lambda match: names[match[1]], text
        )

    def kernels(self, name: str) -> dict[str, ptx.Kernel]:
        kernels = ptx.parse(read_text(self.folder / name), f"{self.origin} (PTX)")
        for kernel in kernels.values():
            sources = {item.source: self.rename(item.source) for item in kernel.instructions if item.source}
            kernel.instructions = [
                replace(item, source=sources.get(item.source or "")) for item in kernel.instructions
            ]
        return kernels


def _run(command: Sequence[str], folder: Path) -> tuple[int, str]:
    try:
        finished = processes.run(
            command, timeout=_SECONDS, leftovers=[folder], cwd=folder, stderr=subprocess.STDOUT
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"nvcc took more than {_SECONDS} s") from None
    return finished.returncode, finished.stdout.decode(errors="replace")


@contextlib.contextmanager
def workspace(path: Path, flags: Sequence[str]) -> Iterator[Workspace]:
    text = read_text(path)
    with tempfile.TemporaryDirectory(prefix="symfuse-") as scratch:
        folder = Path(scratch).resolve()
        (folder / "user.cu").write_text(text + "\n", encoding="utf-8")
        (folder / "beside").symlink_to(path.parent.resolve())
        shutil.copytree(INCLUDE, folder / "include")
        for header in {*_TORCH_HEADERS, *_TORCH_INCLUDE.findall(text)}:
            (folder / "include" / header).parent.mkdir(parents=True, exist_ok=True)
            (folder / "include" / header).write_text('#include "symfuse_torch.h"\n')
        yield Workspace(folder, path, [_absolute(flag) for flag in flags])


def _absolute(flag: str) -> str:
    return f"-I{Path(flag[2:]).resolve()}" if flag.startswith("-I") and len(flag) > 2 else flag


def read_kernels(path: Path, flags: Sequence[str] = ()) -> dict[str, ptx.Kernel]:
    """The kernels of a `.cu` or `.ptx` file."""
    if path.suffix.lower() == ".ptx":
        kernels = ptx.parse(read_text(path), str(path))
    else:
        with workspace(path, flags) as space:
            space.nvcc("-ptx", "user.cu", "-o", "user.ptx")
            kernels = space.kernels("user.ptx")
    if not kernels:
        raise UsageError(f"{path} holds no kernel")
    return kernels
