"""Checks a folder of candidates, each in a process of its own, under limits of time and memory."""

import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from symfuse.check.reading import KINDS
from symfuse.check.result import FORMAT_VERSION
from symfuse.errors import SymfuseError, UsageError
from symfuse.executor import JobFailed, Limits, open_executor

Record = dict[str, Any]
_SUFFIXES = {*KINDS, ".mlir"} - {".cuh"}


def pairs_in(reference: Path, candidates: Path) -> list[tuple[Path, Path]]:
    """In a folder of references, a candidate's has its name, or that of its subfolder."""
    files = [
        path
        for path in sorted(candidates.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and path.is_file()
        if not any(part.startswith((".", "__")) for part in path.relative_to(candidates).parts)
    ]
    if reference.is_dir() and not reference.samefile(candidates):
        known = {path.stem: path for path in sorted(reference.iterdir()) if path.suffix.lower() in _SUFFIXES}
        pairs = [
            (known.get(path.stem) or known.get(path.parent.name) or reference / path.name, path)
            for path in files
        ]
    elif reference.is_dir():
        pairs = [(path, path) for path in files if path.suffix.lower() == ".py"]
    elif reference.exists():
        pairs = [(reference, path) for path in files if not path.samefile(reference)]
    else:
        raise UsageError(f"cannot read {reference}: there is no such file or folder")
    if not pairs:
        raise UsageError(f"{candidates} holds no candidate: no {', '.join(sorted(_SUFFIXES))} file")
    return pairs


def check_all(
    pairs: list[tuple[Path, Path]], check: Callable[[Path, Path], Record], limits: Limits, workers: int | None
) -> Iterator[Record]:
    """A record for each pair, as it is finished. Its verdict is `error` if the pair could not be read."""
    workers = workers or len(os.sched_getaffinity(0))
    if any(path.suffix.lower() == ".py" for pair in pairs for path in pair):
        with contextlib.suppress(ImportError):  # Seconds of imports, which every job then inherits.
            for name in (
                "torch._dynamo",
                "symfuse.frontend.lowering",
                "symfuse.check.frontends.models.reader",
            ):
                importlib.import_module(name)
    waiting, running = pairs[::-1], dict[Future[Record], tuple[Path, Path, float]]()
    with open_executor(limits=limits, workers=workers) as executor:
        while waiting or running:
            while waiting and len(running) < workers:
                reference, candidate = waiting.pop()
                future = executor.submit(_job, check, reference, candidate, limits)
                running[future] = reference, candidate, time.monotonic()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                reference, candidate, started = running.pop(future)
                names = {"version": FORMAT_VERSION, "candidate": str(candidate), "reference": str(reference)}
                yield names | _outcome(future) | {"total_seconds": round(time.monotonic() - started, 3)}


def _job(check: Callable[[Path, Path], Record], reference: Path, candidate: Path, limits: Limits) -> Record:
    os.dup2(sys.__stderr__.fileno() if sys.__stderr__ else 2, 1)  # Standard output is for the records alone.
    os.environ["SYMFUSE_HOST_BYTES"] = str(limits.bytes)
    return check(reference, candidate) | {"processor_seconds": round(sum(os.times()[:4]), 3)}


def _outcome(future: "Future[Record]") -> Record:
    try:
        return future.result()
    except JobFailed as failure:
        return {"verdict": "unknown", "message": f"the check {failure.message}"}
    except SymfuseError as error:
        return {"verdict": "error", "message": str(error)}
    except Exception as error:  # One candidate must not end the others' checks.
        return {"verdict": "error", "message": f"internal error: {type(error).__name__}: {error}"}
