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
_TORCH_INCLUDE = re.compile(r'#\s*include\s*[<"]((?:torch|ATen|c10|pybind11|THC)(?:/\w+)+\.c?u?h)[>"]')
_LOCAL_INCLUDE = re.compile(r'^[ \t]*#\s*include\s*[<"]([^">\n\0]+)[>"]', re.M)
_TEMPLATE = re.compile(r"(?:\w+::)*\w+\s*<[\w\s,:<>+*-]*>")
_SECONDS = 600
_MOST_LINES = 12


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{str(path)!r} cannot be the name of a file") from None


def with_headers(path: Path, text: str | None = None) -> list[str]:
    """The text of a file, and of the headers beside it that it includes."""
    texts = {path.resolve(): read_text(path) if text is None else text}
    for includer in (waiting := list(texts)):
        for name in _LOCAL_INCLUDE.findall(texts[includer]):
            found = (
                place for folder in (includer.parent, path.parent) if os.path.isfile(place := folder / name)
            )
            if (header := next(found, None)) and (header := header.resolve()) not in texts:
                texts[header] = read_text(header)
                waiting.append(header)
    return list(texts.values())


def demangled(symbols: Sequence[str]) -> list[str]:
    """Functions as C++ names them, with no parameters."""
    if not shutil.which("c++filt"):
        return list(symbols)
    printed = processes.run(["c++filt", "-p"], input="\n".join(symbols).encode()).stdout.decode().splitlines()
    return printed if len(printed) == len(symbols) else list(symbols)


@dataclass(frozen=True)
class Workspace:
    """A scratch folder with the user's file as `user.cu`, their folder as `beside`, and our headers as
    `include`."""

    folder: Path
    origin: Path
    flags: list[str]

    def search(self, folder: Path) -> None:
        """Look for headers in one more folder."""
        (self.folder / (name := f"headers{len(self.flags)}")).symlink_to(folder.resolve())
        self.flags.append(f"-I{name}")

    def attempt(self, *arguments: str) -> tuple[int, str]:
        """The status of nvcc, and what it printed."""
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
        return _run(command, self.folder)

    def failure(self, log: str) -> UsageError:
        lines = [line for line in log.splitlines() if re.search("error|fatal|undefined reference", line)]
        shown = "\n".join((lines or log.splitlines())[:_MOST_LINES])
        return UsageError(f"nvcc could not compile {self.origin}:\n{self.rename(shown)}")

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
def workspace(
    path: Path, flags: Sequence[str], text: str | None = None, more: str = ""
) -> Iterator[Workspace]:
    """`text` stands for the file's own, and `more` is other source that will be compiled there."""
    text = read_text(path) if text is None else text
    with tempfile.TemporaryDirectory(prefix="symfuse-") as scratch:
        folder = Path(scratch).resolve()
        (folder / "user.cu").write_text(text + "\n", encoding="utf-8")
        (folder / "beside").symlink_to(path.parent.resolve())
        shutil.copytree(INCLUDE, folder / "include")
        for header in {
            *_TORCH_HEADERS,
            *_TORCH_INCLUDE.findall("\n".join(with_headers(path, f"{text}\n{more}"))),
        }:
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
            status, log = space.attempt("-ptx", "user.cu", "-o", "user.ptx")
            if status:
                raise space.failure(log)
            kernels = space.kernels("user.ptx")
    if not kernels:
        advice = "; name a template as in --entry 'kernel<float>'" * ("template" in read_text(path))
        raise UsageError(f"{path} holds no kernel{advice}")
    return kernels


def read_kernel(path: Path, entry: str | None, flags: Sequence[str] = ()) -> ptx.Kernel:
    """The kernel that C++ or PTX calls `entry`. A template is instantiated."""
    if entry and _TEMPLATE.fullmatch(entry) and path.suffix.lower() != ".ptx":
        # The compiler says which symbol that is, whatever defaults and aliases its arguments have.
        naming = f"\n__device__ void* symfuse_entry = (void*)&{entry};"
        with workspace(path, flags, read_text(path) + naming) as space:
            status, log = space.attempt("-ptx", "user.cu", "-o", "user.ptx")
            if status:
                raise space.failure(log)
            text = read_text(space.folder / "user.ptx")
            if not (named := re.search(r"^.*\bsymfuse_entry\s*=\s*([\w$]+);", text, re.M)):
                raise UsageError(f"{entry} is no kernel of {path}")
            (space.folder / "user.ptx").write_text(text.replace(named[0], ""), encoding="utf-8")
            return ptx.only_kernel(space.kernels("user.ptx"), named[1])
    return named_kernel(read_kernels(path, flags), entry)


def named_kernel(kernels: dict[str, ptx.Kernel], entry: str | None) -> ptx.Kernel:
    with contextlib.suppress(UsageError):
        return ptx.only_kernel(kernels, entry)
    names = [name.replace(" ", "") for name in demangled(list(kernels))]
    by_name = dict(zip(names, kernels.values(), strict=True)) if len(set(names)) == len(names) else kernels
    return ptx.only_kernel(by_name, entry and entry.replace(" ", ""))
