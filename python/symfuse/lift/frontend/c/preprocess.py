"""Run the machine's own preprocessor, and keep the lines that come from the user's files.

The system's headers contribute their macros. Their declarations are dropped: `library` knows those.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from symfuse import processes
from symfuse.errors import UsageError
from symfuse.lift import limits
from symfuse.lift.statements import Refusal

# These macros expand to a compiler's internals, so they stay calls.
_OWN_HEADERS = {
    "assert.h": "#include_next <assert.h>\n#ifndef NDEBUG\n#undef assert\n#endif\n",
    "tgmath.h": "#ifdef __cplusplus\n#include_next <tgmath.h>\n#else\n#include <math.h>\n#endif\n",
}
_MARKER = re.compile(r'# (\d+) "(.*)"((?: \d)*)')
_ERROR = re.compile(r"^(.*?):(\d+)(?::\d+)?: (?:fatal )?error: (.*)", re.MULTILINE)
_NOT_FOUND = re.compile(r"(.*): No such file or directory|'(.*)' file not found.*")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b((?:.*\\\n)*.*)", re.MULTILINE)
_GUARD = re.compile(r"\s*#\s*ifndef\s+(\w+)\s*#\s*define\s+\1[ \t]*1?[ \t]*\n(?!\s*#\s*endif)")


@dataclass
class Preprocessed:
    """Lines with their locations, the files that were read, and the headers that are `missing`.

    `marked` has the first line after each `#pragma scop`, by its place in `lines`.
    """

    lines: list[tuple[str, str]] = field(default_factory=list)
    system: set[Path] = field(default_factory=set)
    own: set[Path] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    marked: list[int] = field(default_factory=list)


def preprocess(path: Path, is_cpp: bool, flags: Sequence[str] = ()) -> Preprocessed:
    """A header that is not found counts as empty, as long as no `#if` can tell."""
    result = Preprocessed()
    with tempfile.TemporaryDirectory(prefix="symfuse-") as scratch:
        folder = Path(scratch)
        (folder / "own").mkdir()
        for name, content in _OWN_HEADERS.items():
            (folder / "own" / name).write_text(content)
        # The depth leaves room for names that start with "../".
        blanks = folder.joinpath(*["blank"] * 8)
        blanks.mkdir(parents=True)
        command = [*_compiler(is_cpp), "-E", "-dD", "-w", "-Wfatal-errors", "-x", "c++" if is_cpp else "c"]
        command += ["-iquote", str(path.absolute().parent), "-isystem", str(folder / "own")]
        command += flags
        beside = f"-I{path.absolute().parent}"
        command += ["-idirafter", str(blanks), str(path.absolute()), "-o", str(folder / "output")]
        while (failure := _run(command, folder, path)) is not None:
            if not (absent := _NOT_FOUND.fullmatch(failure.message)):
                raise failure
            name = absent[1] or absent[2]
            if beside not in command and os.path.isfile(path.parent / name):
                command.append(beside)
                continue
            blank = Path(os.path.normpath(blanks / name))
            is_hopeless = len(result.missing) == limits.MISSING_HEADERS or name in result.missing
            if is_hopeless or not blank.is_relative_to(folder / "blank") or not _create(blanks / name):
                raise UsageError(f"the header '{name}' was not found", failure.location)
            result.missing.append(name)
        _read((folder / "output").read_bytes().decode(errors="replace"), path, folder / "blank", result)
    return result


def _compiler(is_cpp: bool) -> list[str]:
    variable, names = ("CXX", ("c++", "g++", "clang++")) if is_cpp else ("CC", ("cc", "gcc", "clang", "c++"))
    chosen = shlex.split(os.environ.get(variable, "")) or [next(filter(shutil.which, names), names[0])]
    if not shutil.which(chosen[0]):
        raise UsageError(f"'{chosen[0]}' was not found; install GCC or Clang, or name one in {variable}")
    return chosen


def _create(file: Path) -> bool:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    except OSError:
        return False
    return True


def _run(command: list[str], folder: Path, path: Path) -> UsageError | None:
    """The compiler's first error, if it has one."""
    bounded = f"ulimit -c 0; ulimit -f {limits.PREPROCESSED_BYTES // 512}; "
    bounded += f'ulimit -v {limits.PREPROCESSOR_MEMORY // 1024} 2>/dev/null; exec "$@"'
    try:
        finished = processes.run(
            ["/bin/sh", "-c", bounded, "sh", *command],
            timeout=limits.PREPROCESSOR_SECONDS,
            leftovers=[folder],
            env={**os.environ, "LC_ALL": "C"},
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"preprocessing takes more than {limits.PREPROCESSOR_SECONDS} s") from None
    if not finished.returncode:
        return None
    report = finished.stderr.decode(errors="replace")
    if error := _ERROR.search(report):
        location = f"{_shown(error[1], path)}:{error[2]}"
        if "#include nested" in error[3]:
            raise Refusal("the headers are nested too deeply", location)
        return UsageError(error[3], location)
    if re.search(r"size limit|too large|memory", report):
        raise too_many_tokens()
    return UsageError(f"'{command[0]}' failed: {report.strip().partition(os.linesep)[0]}", str(path))


def too_many_tokens() -> Refusal:
    return Refusal(f"the file expands to more than {limits.TOKENS} tokens")


def _shown(file: str, path: Path) -> str:
    """A file's name, relative to what the user wrote for the source."""
    folder = path.absolute().parent
    return str(path.parent / Path(file).relative_to(folder)) if Path(file).is_relative_to(folder) else file


def _unescaped(name: str) -> str:
    return os.fsdecode(name.encode().decode("unicode_escape").encode("latin-1", errors="replace"))


@dataclass
class _File:
    """A file that is being read, and the `tests` of its `#if` lines that have not been reached."""

    name: str
    is_users: bool
    tests: list[tuple[int, str]]
    line: int = 0


def _read(output: str, path: Path, blanks: Path, result: Preprocessed) -> None:
    def opened(name: str, is_users: bool) -> _File:
        tests = list(_tested_names(Path(name))) if is_users and result.missing else []
        return _File(_shown(name, path) if is_users else name, is_users, tests)

    def reach(file: _File, line: float) -> None:
        while file.tests and file.tests[0][0] < line:
            place, name = file.tests.pop(0)
            if has_skipped and name not in defined:
                raise Refusal(
                    f"'{name}' may come from '{result.missing[0]}', which was not found; "
                    "give the header's folder with -I",
                    f"{file.name}:{place}",
                )

    stack, defined, has_skipped = [opened(str(path.absolute()), True)], set[str](), False
    for text in output.split("\n"):
        file = stack[-1]
        if text.startswith("# ") and (marker := _MARKER.fullmatch(text)):
            name, flags = _unescaped(marker[2]), marker[3].split()
            if "1" in flags:
                reach(file, file.line)
                has_skipped |= Path(name).is_relative_to(blanks)
                is_users = "3" not in flags and not name.startswith("<")
                stack.append(opened(name, is_users))
                (result.own if is_users else result.system).update([Path(name)] * (not name.startswith("<")))
            elif "2" in flags and stack[1:]:
                reach(stack.pop(), float("inf"))
            stack[-1].line = int(marker[1])
            continue
        if file.is_users and text.strip():
            reach(file, file.line)
            if not text.startswith("#"):
                result.lines.append((text, f"{file.name}:{file.line}"))
            elif text.split() == ["#pragma", "scop"]:
                result.marked.append(len(result.lines))
        if result.missing and (definition := re.match(r"#define (\w+)", text)):
            defined.add(definition[1])
        file.line += 1
    reach(stack[0], float("inf"))


def _tested_names(file: Path) -> Iterator[tuple[int, str]]:
    """The names in a file's conditions, by line. Its include guard and the compiler's names are left out."""
    content = file.read_text(encoding="utf-8-sig", errors="replace")
    content = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), content)
    guard = _GUARD.match(content)
    for condition in _CONDITIONAL.finditer(content):
        for name in re.findall(r"\b(?!__|_[A-Z]|defined\b)[A-Za-z_]\w*", condition[1]):
            if not guard or name != guard[1]:
                yield content.count("\n", 0, condition.start()) + 1, name
