"""How the driver learns what happened inside iree-compile, whose output and exit status do not tell."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from iree.compiler import ir

from symfuse.errors import UsageError
from symfuse.passes.base import marked_passes

VARIABLE = "SYMFUSE_RECEIPT"


@dataclass(frozen=True)
class Receipt:
    """Whether a pass started; then the module's marker after it, or what it found wrong with its options."""

    started: bool = True
    passes: list[str] = field(default_factory=list)
    usage_error: str | None = None


def read(path: Path) -> Receipt:
    return Receipt(**json.loads(path.read_text())) if path.exists() else Receipt(started=False)


def record_start() -> None:
    _write(Receipt())


def record_success(module: ir.Operation) -> None:
    _write(Receipt(passes=marked_passes(module)))


def record_failure(failure: Exception) -> None:
    if isinstance(failure, UsageError):
        _write(Receipt(usage_error=str(failure)))


def _write(receipt: Receipt) -> None:
    if path := os.environ.get(VARIABLE):
        Path(path).write_text(json.dumps(asdict(receipt)))
