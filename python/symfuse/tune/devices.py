"""Devices as data: the descriptions that ship with symfuse, and users' own files."""

import contextlib
import json
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from symfuse.backends import KINDS, backend
from symfuse.errors import UsageError
from symfuse.sgraph.device import Device

VERSION = 1
_SHIPPED = {path.stem: path for path in Path(__file__).parents[1].glob("*/descriptions/*.toml")}
_FIGURES: Mapping[str, type] = {
    "processors": int,
    "memory_bandwidth": float,
    "cache_bandwidth": float,
    "cache_bytes": int,
    "block_bytes": int,
    "flops": float,
    "tensor_flops": float,
    "launch_seconds": float,
}


def names() -> list[str]:
    """The devices that ship with symfuse."""
    return sorted(_SHIPPED)


def load(name_or_path: str | Path) -> Device:
    """A shipped device by its name, such as `h100`, or the device that a TOML file describes."""
    path = _path(name_or_path, Path())
    return _device(_table(path, []), path)


def as_text(device: Device) -> str:
    """A file that `load` reads as this device."""

    def lines(table: Mapping[str, Any]) -> str:
        return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())

    own = {key: getattr(device, key) for key in ("name", "kind", *_FIGURES)}
    return f"{lines({'version': VERSION, **own})}\n[details]\n{lines(device.details)}"


def files_of(name_or_path: str | Path | None) -> list[Path]:
    """The files that `load` reads, as far as it gets."""
    read: list[Path] = []
    if name_or_path:
        with contextlib.suppress(UsageError):
            _table(_path(name_or_path, Path()), read)
    return read


def _path(name_or_path: str | Path, folder: Path) -> Path:
    spelling = str(name_or_path).lower().replace(" ", "").replace("-", "")
    if isinstance(name_or_path, str) and spelling in names():
        return _SHIPPED[spelling]
    path = folder / name_or_path
    if not path.exists() and not path.suffix and len(Path(name_or_path).parts) < 2:
        known = ", ".join(names())
        raise UsageError(f"unknown device '{name_or_path}'; choose one of {known}, or give a TOML file")
    return path


def _table(path: Path, read: list[Path]) -> dict[str, Any]:
    """The file's keys, over those of the device that it is `like`. Each file is added to `read`."""
    if path.resolve() in read:
        raise UsageError("`like` leads back to this file", str(path))
    read.append(path.resolve())
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the device file: {error.strerror}", str(path)) from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"the device file is not TOML in UTF-8: {error}", str(path)) from error
    if (version := table.pop("version", None)) != VERSION:
        found = "has no version" if version is None else f"has version {version!r}"
        raise UsageError(f"the device file {found}; this symfuse reads `version = {VERSION}`", str(path))
    if not isinstance(table.setdefault("details", {}), dict):
        raise UsageError("`details` must be a table", str(path))
    table.setdefault("name", path.stem)
    if "like" not in table:
        return table
    base = _table(_path(str(table.pop("like")), path.parent), read)
    return {**base, **table, "details": base["details"] | table["details"]}


def _figures(
    table: Mapping[str, Any], types: Mapping[str, type], path: Path, prefix: str = ""
) -> dict[str, Any]:
    for key in table:
        if key not in types:
            raise UsageError(f"unknown key `{prefix}{key}`; the figures are {', '.join(types)}", str(path))
    if missing := ", ".join(key for key in types if key not in table):
        raise UsageError(f'the device lacks {missing}; give each, or add `like = "NAME"`', str(path))
    for key, value in table.items():
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        if not is_number or value < 0 or (value == 0 and key != "predicated") or types[key](value) != value:
            wanted = "whole number" if types[key] is int else "number"
            raise UsageError(f"`{prefix}{key}` must be a positive {wanted}, not {value!r}", str(path))
    return {key: kind(table[key]) for key, kind in types.items()}


def _device(table: dict[str, Any], path: Path) -> Device:
    name, kind, given = str(table.pop("name")), table.pop("kind", None), table.pop("details")
    if kind not in KINDS:
        known = " or ".join(f'"{name}"' for name in KINDS)
        raise UsageError(f"`kind` must be {known}{'' if kind is None else f', not {kind!r}'}", str(path))
    if "flops" in table:
        table.setdefault("tensor_flops", table["flops"])
    figures = _figures(table, _FIGURES, path)
    defaults = backend(kind).details(figures)
    types = {key: type(value) for key, value in defaults.items()}
    details = _figures({**defaults, **given}, types, path, "details.")
    try:
        return backend(kind).checked(Device(name, kind, details=details, **figures))
    except UsageError as error:
        raise UsageError(error.message, str(path)) from None
