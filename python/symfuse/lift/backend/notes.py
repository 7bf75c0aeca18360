"""What the output says about the loops that stayed sequential."""

import re
from pathlib import Path

from symfuse.lift.statements import Function
from symfuse.lift.synthesis.summary import Loop, Summary


def sequential(loop: Loop, function: Function) -> str:
    """One line that is safe in a comment or a docstring, whatever the source's files are called."""
    (file, _, line), own = loop.location.rpartition(":"), function.location.rpartition(":")[0]
    place = f"Line {line}" if file == own else f"Line {line} of {Path(file).name}"
    return re.sub(r"""[^\w ',.:()@$+-]""", "?", f"{place} stays sequential: {loop.reason}.")


def sequential_loops(summary: Summary) -> list[str]:
    lines = dict.fromkeys(sequential(loop, summary.function) for loop in summary.sequential)
    return [*lines, ""] if lines else []
