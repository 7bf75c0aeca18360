"""How the driver learns what happened inside iree-compile, whose output and exit status do not tell."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from iree.compiler import ir

from symfuse.errors import UsageError
from symfuse.files import replacing
from symfuse.passes.base import marked_passes

VARIABLE = "SYMFUSE_RECEIPT"


@dataclass(frozen=True)
class Receipt:
    """Whether a pass started; then the module's marker after it, or what it found wrong with its options.

    `untried` counts the executables that were spliced in with their trial deferred.
    """

    started: bool = True
    passes: list[str] = field(default_factory=list)
    usage_error: str | None = None
    untried: int = 0


def read(path: Path) -> Receipt:
    return Receipt(**json.loads(path.read_text())) if path.exists() else Receipt(started=False)


def record_start() -> None:
    _update(lambda earlier: Receipt(untried=earlier.untried))


def record_untried(count: int) -> None:
    _update(lambda earlier: replace(earlier, untried=earlier.untried + count))


def record_success(module: ir.Operation) -> None:
    _update(lambda earlier: replace(earlier, passes=marked_passes(module)))


def record_failure(failure: Exception) -> None:
    if isinstance(failure, UsageError):
        _update(lambda earlier: replace(earlier, usage_error=str(failure)))


def _update(change: Callable[[Receipt], Receipt]) -> None:
    if path := os.environ.get(VARIABLE):
        # The driver may read it at any moment.
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(asdict(change(read(Path(path))))))
