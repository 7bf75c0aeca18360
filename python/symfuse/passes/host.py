"""The files that the tool which runs the passes was given, and that no option of a pass may overwrite."""

import json
import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

VARIABLE = "SYMFUSE_INPUTS"


def encoded(paths: Iterable[str | os.PathLike[str]]) -> str:
    """The value of `VARIABLE`."""
    return json.dumps([os.fspath(path) for path in paths])


def inputs() -> list[str]:
    return json.loads(os.environ.get(VARIABLE) or "[]")


def note_inputs_of(process: int) -> None:
    """Add the positional arguments and the standard input of an iree-compile or iree-opt."""
    try:
        words = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
    except OSError:
        return
    if not Path(words[0]).name.startswith("iree-"):
        # The arguments of a program that embeds the compiler may as well be its outputs.
        return
    named = [word for before, word in pairwise(words) if before not in ("-o", "--o") and os.path.isfile(word)]
    os.environ[VARIABLE] = encoded([*inputs(), *named, os.path.realpath(f"/proc/{process}/fd/0")])
