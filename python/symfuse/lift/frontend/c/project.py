"""A source file's preprocessor flags: those in its project's `compile_commands.json`, then the user's."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symfuse.errors import UsageError

DATABASE = "compile_commands.json"
_PATH_FLAGS = "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"
_FLAG = re.compile(f"({'|'.join((*_PATH_FLAGS, '-D', '-U'))})(.*)", re.DOTALL)
# These change what the arithmetic means.
_UNSUPPORTED = "-funsigned-char", "-fno-signed-char", "-m32", "-fsingle-precision-constant", "-fshort-enums"


@dataclass(frozen=True)
class Project:
    """Without `compile_commands`, that file is looked for above the source, and in `build` folders there."""

    include: Sequence[str | os.PathLike[str]] = ()
    define: Sequence[str] = ()
    compile_commands: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.include, str | os.PathLike) or isinstance(self.define, str):
            raise UsageError("`include` and `define` must be lists")

    def __bool__(self) -> bool:
        return bool(self.include or self.define or self.compile_commands)

    def database(self, source: Path) -> Path | None:
        if self.compile_commands is not None:
            given = Path(self.compile_commands)
            return given / DATABASE if given.is_dir() else given
        places = (folder / inner / DATABASE for folder in source.resolve().parents for inner in ("", "build"))
        return next(filter(os.path.isfile, places), None)

    def flags(self, source: Path) -> list[str]:
        """The user's folders are searched first, and the user's macros defined last."""
        for folder in self.include:
            if not os.path.isdir(folder):
                raise UsageError(f"the include folder '{os.fspath(folder)}' does not exist")
        for macro in self.define:
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w,. ]*\))?(=.*)?", macro):
                raise UsageError(f"'{macro}' is not a macro; write NAME or NAME=VALUE")
        database = self.database(source)
        recorded = None if database is None else _recorded(database, source)
        if recorded is None and self.compile_commands is not None:
            raise UsageError(f"there is no entry for '{source}'", str(database))
        folders = [f"-I{Path(folder).absolute()}" for folder in self.include]
        return [*folders, *(recorded or ()), *(f"-D{macro}" for macro in self.define)]


def _recorded(database: Path, source: Path) -> list[str] | None:
    try:
        entries = json.loads(database.read_bytes())
        for entry in entries:
            folder = database.absolute().parent / entry["directory"]
            if (folder / entry["file"]).resolve() == source.resolve():
                return list(_preprocessor_flags(_words(entry), folder, database))
    except OSError as error:
        raise UsageError(f"cannot read the file: {error.strerror}", str(database)) from None
    except json.JSONDecodeError as error:
        raise UsageError(f"this is not JSON: {error.msg}", f"{database}:{error.lineno}") from None
    except (KeyError, TypeError, ValueError, AttributeError):
        needed = "'directory', 'file', and 'arguments' or 'command'"
        raise UsageError(f"this must be a list of entries, each with {needed}", str(database)) from None
    return None


def _words(entry: Any) -> list[str]:
    return list(entry["arguments"]) if "arguments" in entry else shlex.split(entry["command"])


def _preprocessor_flags(command: list[str], folder: Path, database: Path) -> Iterator[str]:
    """Nothing else of the command is used, and it is never run."""
    words = iter(command[1:])
    for word in words:
        if word in _UNSUPPORTED:
            raise UsageError(f"the flag '{word}' is not supported", str(database))
        if word.startswith("@"):
            yield from _preprocessor_flags(["", *_response(folder / word[1:])], folder, database)
        elif word.startswith("-std="):
            yield word
        elif word in ("-include-pch", "-Xclang", "-o"):
            next(words, None)
        elif flag := _FLAG.fullmatch(word):
            value = flag[2] or next(words, "")
            is_path = flag[1] in _PATH_FLAGS and (folder / value).exists()
            # The declarations in a system header are dropped, and the project's own must not be.
            name = "-I" if flag[1] == "-isystem" and not value.startswith("/usr/") else flag[1]
            yield from [name + str(folder / value if is_path else value)] * bool(value)


def _response(file: Path) -> list[str]:
    return [word for word in shlex.split(file.read_text(encoding="utf-8-sig")) if not word.startswith("@")]
