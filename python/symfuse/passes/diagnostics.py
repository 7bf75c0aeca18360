"""Remarks, warnings and errors, as MLIR diagnostics at the user's locations."""

import os
import re
import traceback

from iree.compiler import ir

from symfuse import native
from symfuse.errors import SymfuseError
from symfuse.sgraph.dialect.syntax import IN_MODULE, place_of

_FILE_LOCATION = re.compile(r"(.*):(\d+):(\d+)", re.DOTALL)
_IN_MODULE = re.compile(rf":\d+ ({IN_MODULE}\S+)$")


def remark(location: ir.Location, text: str) -> None:
    native.emit_diagnostic("Remark", location, text + _module_of(location))


def warning(location: ir.Location, text: str) -> None:
    native.emit_diagnostic("Warning", location, text + _module_of(location))


def _module_of(location: ir.Location) -> str:
    """MLIR prints only the line."""
    found = _IN_MODULE.search(place_of(location))
    return f" ({found[1]})" if found else ""


def failure_diagnostics(
    pass_name: str, failure: BaseException, default: ir.Location
) -> list[tuple[ir.Location, str]]:
    """The errors that tell of `failure`. Those with no place of their own stand at `default`."""
    if os.environ.get("SYMFUSE_TRACEBACK"):
        traceback.print_exception(failure)
    if isinstance(failure, ir.MLIRError) and failure.error_diagnostics:
        return [(error.location, error.message) for error in failure.error_diagnostics]
    if isinstance(failure, SymfuseError) and (place := _FILE_LOCATION.fullmatch(failure.location or "")):
        location = ir.Location.file(place[1], int(place[2]), int(place[3]), context=default.context)
        return [(location, failure.message)]
    return [(default, f"{pass_name}: {describe(failure)}")]


def describe(failure: BaseException) -> str:
    if isinstance(failure, SymfuseError | OSError):
        return str(failure)
    if isinstance(failure, KeyboardInterrupt):
        return "interrupted"
    frames = traceback.extract_tb(failure.__traceback__)
    where = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return f"internal error{where}: {type(failure).__name__}: {failure} (SYMFUSE_TRACEBACK=1 shows more)"
