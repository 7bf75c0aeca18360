"""The tuning cache: what the passes made of a region, kept as the dialect's text.

A record is one file, named by its key and replaced whole, so parallel builds need no lock. A checksum
guards the text, since damage that still parses could change a constant. The key covers the version, so a
record of another version is found under the key that that version would give it.
"""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import platformdirs

from symfuse.algebra import Program
from symfuse.backends import KINDS
from symfuse.errors import SymfuseError, UsageError
from symfuse.files import keep_inputs, replacing
from symfuse.sgraph import dialect
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Region
from symfuse.tune import modules
from symfuse.tune.key import key_text

FORMAT = 1

Warn = Callable[[str], None]

# An export is records joined as `--split-input-file` expects.
_SEPARATOR = "// -----\n"
_TITLE = re.compile(r"// symfuse tuning record, format (\d+)\n")
_RECORD = re.compile(
    r"// checksum: (?P<checksum>\w+)\n"
    r"(?P<content>// version: (?P<version>.*)\n// key: (?P<key>[0-9a-f]{64})\n(?P<module>(?s:.*)))"
)
_VERSION = re.compile(r"^// version: (.*)\n", re.MULTILINE)
_HEADER_LENGTH = 512
# The packages that decide what a record holds.
_DECIDING = ("algebra", "sgraph", "search", "prove", "tile", *KINDS, "tune", "lower")
# Figures that earlier releases gave a shipped device, and that are in the keys of their records.
_FORMER_FIGURES = {"h200": {"cache_bytes": 52_428_800}}


class Cache:
    """The records for one device and one set of options. Nothing that happens to them fails a build."""

    def __init__(self, device: Device, options: Mapping[str, object], warn: Warn) -> None:
        self._setting = [dataclasses.asdict(device), dict(options)]
        former = {key: value for key, value in self._setting[0].items() if key != "dots"}
        self._former = [former | _FORMER_FIGURES.get(device.name, {}), dict(options)]
        self._warn = warn
        self._writable, self._is_measured = True, options.get("tune") == "measure"

    def get(self, program: Program) -> Region | None:
        """The region that this version put for `program`."""
        return self._get(program, self._key(program, version()))

    def inherited(self, program: Program) -> Region | None:
        """The region that the latest other version put. Its proofs are that version's, so make them again."""
        settings = self._setting, self._former
        keys = (self._key(program, other, setting) for other in self._other_versions for setting in settings)
        return next(filter(None, (self._get(program, key) for key in dict.fromkeys(keys))), None)

    @functools.cached_property
    def _other_versions(self) -> list[str]:
        written: dict[str, float] = {}
        for path in folder().glob("*.mlir"):
            # `_get` warns of a damaged record if it is ever wanted.
            with contextlib.suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
                if found := _VERSION.search(file.read(_HEADER_LENGTH)):
                    written[found[1]] = max(written.get(found[1], 0), path.stat().st_mtime)
        return sorted(written.keys() - {version()}, key=lambda other: -written[other])

    def _get(self, program: Program, key: str) -> Region | None:
        try:
            record = _Record.parse(_path(key).read_text(encoding="utf-8-sig"))
            region = dialect.from_text(record.module)
            if record.key != key or region.program != program:
                raise UsageError("it is the record of another region")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, UnicodeError, SymfuseError) as error:
            self._warn(f"ignoring the cache entry {_path(key)}: {_cause(error)}")
            return None
        return dataclasses.replace(region, location="")

    def put(self, region: Region) -> None:
        """Keep a region's families and its funnel. Timings outdate the modules that the model chose."""
        if not self._writable:
            return
        module = dialect.to_text(dataclasses.replace(region, variants=()))
        try:
            _Record(version(), self._key(region.program, version()), module).save()
            if self._is_measured:
                modules.clear()
        except (OSError, UsageError) as error:
            self._writable = False
            self._warn(f"tuning results will not be kept in {folder()}: {_cause(error)}")

    def _key(self, program: Program, of_version: str, setting: Sequence[object] = ()) -> str:
        parts = [of_version, *(setting or self._setting)]
        return _digest(json.dumps(parts, sort_keys=True) + key_text(program))


def folder() -> Path:
    return platformdirs.user_cache_path("symfuse") / f"tuning-{FORMAT}"


@functools.cache
def version() -> str:
    """The releases of symfuse and IREE, and a digest of the source, since a checkout keeps its number."""
    root = Path(__file__).parents[1]
    files = (path for package in _DECIDING for path in sorted((root / package).rglob("*.py")))
    source = _digest("".join(path.read_text(encoding="utf-8") for path in files))
    ours, iree = map(importlib.metadata.version, ("symfuse", "iree-base-compiler"))
    return f"symfuse {ours} ({source[:12]}), IREE {iree}"


def export_records(output: str | Path, warn: Warn) -> int:
    """Write the records into one file, and count them."""
    records = []
    keep_inputs([output], folder().glob("*.mlir"))
    for path in sorted(folder().glob("*.mlir")):
        try:
            record = _Record.parse(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError, UsageError) as error:
            warn(f"ignoring the cache entry {path}: {_cause(error)}")
            continue
        records.append(record.text())
    if not records:
        raise UsageError(f"{folder()} has no records")
    with replacing(output) as scratch:
        scratch.write_text(_SEPARATOR.join(records), encoding="utf-8")
    return len(records)


def import_records(source: str | Path) -> int:
    """Add the records of an export to the cache, and count them. One bad record refuses them all."""
    try:
        texts = Path(source).read_text(encoding="utf-8-sig").split(f"\n{_SEPARATOR}")
        records = [_Record.parse(text) for text in texts]
    except (OSError, UnicodeError, UsageError) as error:
        raise UsageError(f"cannot import {source}: {_cause(error)}") from None
    for record in records:
        record.save()
    modules.clear()
    return len(records)


def clear() -> int:
    """Remove every record and every compiled module, and count the records."""
    modules.clear()
    paths = list(folder().glob("*.mlir"))
    for path in paths:
        path.unlink(missing_ok=True)
    return len(paths)


@dataclasses.dataclass(frozen=True)
class _Record:
    version: str
    key: str
    module: str

    @staticmethod
    def parse(text: str) -> "_Record":
        if not (title := _TITLE.match(text)):
            raise UsageError("it is not a tuning record")
        if title[1] != str(FORMAT):
            raise UsageError(f"it has format {title[1]}, and this symfuse reads format {FORMAT}")
        fields = _RECORD.fullmatch(text, title.end())
        if not fields or fields["checksum"] != _digest(fields["content"].rstrip()):
            raise UsageError("it is damaged")
        return _Record(fields["version"], fields["key"], fields["module"])

    def text(self) -> str:
        content = f"// version: {self.version}\n// key: {self.key}\n{self.module}".rstrip()
        return f"// symfuse tuning record, format {FORMAT}\n// checksum: {_digest(content)}\n{content}\n"

    def save(self) -> None:
        folder().mkdir(parents=True, exist_ok=True)
        with replacing(_path(self.key)) as scratch:
            scratch.write_text(self.text(), encoding="utf-8")


def _path(key: str) -> Path:
    return folder() / f"{key}.mlir"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "it is not text"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
