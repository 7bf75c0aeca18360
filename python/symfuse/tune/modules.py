"""The cache of compiled modules, which gives a second process a warm start.

A module is one file, named by its key and replaced whole, so processes share the folder with no lock and a
kill leaves no half. It starts with a digest of the rest, since damaged machine code would still run.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
from pathlib import Path

import platformdirs

from symfuse.errors import UsageError
from symfuse.files import replacing

MOST_BYTES = 1 << 30
_DIGEST_BYTES = 32


def folder() -> Path:
    return platformdirs.user_cache_path("symfuse") / "modules"


def key(source: bytes, *settings: object) -> str:
    """A module also depends on the compiler, and on the processor and the cores that it was tuned for."""
    facts = _compiler(), _processor(), len(os.sched_getaffinity(0)), settings
    return hashlib.sha256(repr(facts).encode() + source).hexdigest()


def get(key: str) -> bytes | None:
    try:
        stored = (folder() / key).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(folder() / key)
    module = stored[_DIGEST_BYTES:]
    return module if stored[:_DIGEST_BYTES] == hashlib.sha256(module).digest() else None


def put(key: str, module: bytes) -> None:
    """The modules that were used longest ago make room. A folder that cannot be written costs only time."""
    with contextlib.suppress(OSError, UsageError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(folder() / key) as scratch:
            scratch.write_bytes(hashlib.sha256(module).digest() + module)
        total, files = 0, {path: path.stat() for path in folder().iterdir()}
        for path in sorted(files, key=lambda path: -files[path].st_mtime):
            if (total := total + files[path].st_size) > MOST_BYTES:
                path.unlink(missing_ok=True)


def clear() -> None:
    for path in folder().glob("[!.]*"):
        path.unlink(missing_ok=True)


@functools.cache
def _compiler() -> list[str]:
    """A checkout keeps its version number, so the source counts too."""
    source = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))))
    return [source.hexdigest(), *map(importlib.metadata.version, ("symfuse", "iree-base-compiler"))]


@functools.cache
def _processor() -> list[str]:
    first = Path("/proc/cpuinfo").read_text(encoding="utf-8").partition("\n\n")[0].splitlines()
    return [
        line
        for line in first
        if line.startswith(("model", "cpu family", "cache", "flags", "Features", "CPU part"))
    ]
