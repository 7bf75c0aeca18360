"""Writes a report in the format that its file name asks for."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from symfuse.errors import UsageError
from symfuse.files import replacing
from symfuse.report.data import Origins, Record, describe
from symfuse.report.page import headline, render
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Region

_FORMATS = {".json": lambda report: json.dumps(report, indent=1) + "\n", ".html": render, ".htm": render}


def check_path(path: str | os.PathLike[str]) -> None:
    """Refuse a report's name before the search, not after it."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise UsageError(f"the report's name must end in .json or .html, not '{path}'")
    if not Path(path).parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {Path(path).parent}")


def write(
    path: str | os.PathLike[str],
    regions: Sequence[Region],
    left_alone: Sequence[tuple[str, str]],
    device: Device | None,
    sizes: Mapping[str, int] | None = None,
    origins: Origins | None = None,
) -> None:
    """Report on tuned `regions`, one for each use. `left_alone` has a location and a reason for the rest.

    There is no `device`, and no region, if symfuse has no back end for the module's target.
    `sizes` has typical values of run-time sizes, without which a dynamic kernel has no place on the roofline.
    """
    save(path, describe(regions, left_alone, device, sizes or {}, origins))


def save(path: str | os.PathLike[str], report: Record) -> None:
    check_path(path)
    with replacing(path) as scratch:
        scratch.write_text(_FORMATS[Path(path).suffix.lower()](report), encoding="utf-8", errors="replace")


def summary(report: Record) -> str:
    """A few lines for a terminal."""
    lines = [headline(report)]
    shown = 3
    for entry in report["left_alone"][:shown]:
        first, *others = entry["locations"]
        more = f" and {len(others)} more" if others else ""
        lines.append(f"  left to IREE at {first}{more}: {entry['reason']}")
    if hidden := len(report["left_alone"][shown:]):
        lines.append(f"  and {hidden} more; --report lists every reason")
    return "\n".join(lines)
