"""Which function of a file to lift."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from symfuse.errors import UsageError


def choose(mentions: Mapping[str, set[str]], name: str | None, path: Path, marked: Sequence[str] = ()) -> str:
    """The function asked for, or else the only one that is `marked`, or that is not a helper of another.

    `mentions` holds, for each function of the file, the names that appear in it.
    """
    if not mentions:
        raise UsageError("the file defines no function", str(path))
    if name is not None:
        if name not in mentions:
            raise UsageError(f"there is no function '{name}'; choose one of {', '.join(mentions)}", str(path))
        return name
    kernels = [mention for mention in mentions if mention != "main"] or list(mentions)
    roots = [
        kernel
        for kernel in kernels
        if not any(kernel in mentions[other] for other in kernels if other != kernel)
    ]
    roots = list(marked) if len(roots) != 1 and marked else roots
    if len(roots) != 1:
        raise UsageError(f"choose a function with --function: {', '.join(roots or kernels)}", str(path))
    return roots[0]
