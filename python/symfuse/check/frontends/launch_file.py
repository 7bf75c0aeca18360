"""Reads a launch file: buffers, and the kernels that are launched on them, as JSON."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from symfuse.algebra import DType
from symfuse.check.frontends.launches import Signature, launch_of
from symfuse.check.frontends.nvcc import named_kernel, read_kernel, read_kernels, read_text
from symfuse.check.sides import Trace, dtype_of
from symfuse.errors import UsageError
from symfuse.ptx.plan import Fill, View

FORMAT_VERSION = 1
_MOST_ELEMENTS, _HIGHEST_RANK = 1 << 31, 32
_WANTED: dict[object, str] = {
    dict: "an object",
    list: "a list",
    int | float: "a number",
    **dict.fromkeys((int, int | None), "an integer"),
    **dict.fromkeys((str, str | None), "a string"),
}


def _fields(value: Any, what: str, required: set[str], optional: set[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{what} must be a JSON object")
    for problem, keys in (
        ("has the unknown key", value.keys() - required - optional),
        ("lacks", required - value.keys()),
    ):
        if keys:
            raise UsageError(
                f"{what} {problem} {min(keys)!r}; its keys are {', '.join(sorted(required | optional))}"
            )
    return value


def _typed(value: Any, type: Any, what: str) -> Any:
    if not isinstance(value, type) or isinstance(value, bool):
        shown = _WANTED[value.__class__] if isinstance(value, list | dict) else json.dumps(value)
        raise UsageError(f"{what} must be {_WANTED[type]}, not {shown}")
    return value


def _sizes(value: Any, what: str) -> list[int]:
    return [
        _typed(size, int, f"a size of {what}") for size in (value if isinstance(value, list) else [value])
    ]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UsageError(f"the key {key!r} is given twice")
    return dict(pairs)


def _integer(text: str) -> int:
    if len(text) > 20:
        raise UsageError(f"an integer of {len(text)} digits does not fit in 64 bits")
    return int(text)


def _document(path: Path) -> Any:
    try:
        return json.loads(read_text(path), object_pairs_hook=_object, parse_int=_integer)
    except json.JSONDecodeError as error:
        raise UsageError(f"not a launch file: {error.msg}", f"{path}:{error.lineno}:{error.colno}") from None
    except RecursionError:
        raise UsageError("not a launch file: it is nested too deeply") from None


def read_launch_file(path: Path, signature: Signature | None, flags: Sequence[str]) -> Trace:
    try:
        return _LaunchFile(path, flags).read(_document(path), signature)
    except UsageError as error:
        raise UsageError(error.message, error.location or str(path)) from None


class _LaunchFile:
    def __init__(self, path: Path, flags: Sequence[str]) -> None:
        self.kernels = cache(lambda name: read_kernels(path.parent / name, flags))
        self.instance = cache(lambda name, entry: read_kernel(path.parent / name, entry, flags))
        self.trace = Trace()
        self.views: dict[str, View] = {}

    def read(self, document: Any, signature: Signature | None) -> Trace:
        _fields(document, "the launch file", {"version", "launches"}, {"buffers", "outputs"})
        if _typed(document["version"], int | float, "the version") != FORMAT_VERSION:
            raise UsageError(
                f"the launch file has version {document['version']}; this symfuse reads {FORMAT_VERSION}"
            )
        self.trace = trace = signature.trace() if signature else Trace()
        self.views = {
            trace.buffers[view.range.buffer].name: view for view in trace.input_views + trace.output_views
        }
        for name, entry in _typed(document.get("buffers", {}), dict, "buffers").items():
            self._buffer(name, _fields(entry, f"the buffer {name!r}", set(), {"shape", "dtype", "fill"}))
        trace.input_views, trace.output_views = self._numbered("input"), self._numbered("output")
        if "outputs" in document:
            trace.output_views = [self._view(name) for name in _typed(document["outputs"], list, "outputs")]
        if not trace.output_views:
            raise UsageError(
                "neither program states its tensors: declare input0, output0 and so on under buffers"
            )
        for number, entry in enumerate(_typed(document["launches"], list, "launches")):
            self._launch(
                _fields(
                    entry,
                    f"launch {number}",
                    {"file", "grid", "block", "arguments"},
                    {"kernel", "shared_bytes"},
                )
            )
        return trace

    def _numbered(self, prefix: str) -> list[View]:
        views: list[View] = []
        while (name := f"{prefix}{len(views)}") in self.views:
            views.append(self.views[name])
        return views

    def _view(self, name: Any) -> View:
        if _typed(name, str, "a buffer's name") not in self.views:
            raise UsageError(f"there is no buffer {name!r}; there are {', '.join(self.views)}")
        return self.views[name]

    def _buffer(self, name: str, entry: dict[str, Any]) -> None:
        if name not in self.views or entry.keys() & {"shape", "dtype"}:
            _fields(entry, f"the buffer {name!r}", {"shape", "dtype"}, {"fill"})
            shape = [_typed(size, int, "a size") for size in _typed(entry["shape"], list, "a shape")]
            spellings = [
                dtype.spelling
                for dtype in DType
                if dtype.bits != 4 and dtype is not DType.INDEX and not dtype.is_f8
            ]
            if entry["dtype"] not in spellings or min(shape, default=1) < 1:
                raise UsageError(
                    f"the buffer {name!r} needs positive sizes, and a dtype among {', '.join(spellings)}"
                )
            if len(shape) > _HIGHEST_RANK or math.prod(shape) >= _MOST_ELEMENTS:
                raise UsageError(
                    f"the buffer {name!r} must have under 2^31 elements, on at most {_HIGHEST_RANK} axes"
                )
            self.views[name] = self.trace.allocate(name, shape, DType.parse(entry["dtype"]))
        if "fill" in entry:
            if name.startswith("input") and name[5:].isdigit():
                raise UsageError(f"{name} holds any values, so it cannot be filled")
            view, value = self.views[name], _typed(entry["fill"], int | float, "a fill")
            dtype = dtype_of(view)
            if not dtype.is_float and not (dtype.limits[0] <= value <= dtype.limits[1] and value % 1 == 0):
                raise UsageError(f"the buffer {name!r} is {dtype}, which cannot hold {value}")
            self.trace.steps.append(Fill(view.range, np.array(dtype.fit(value), view.dtype).tobytes()))

    def _launch(self, entry: dict[str, Any]) -> None:
        file = _typed(entry["file"], str, "a launch's file")
        name = _typed(entry.get("kernel"), str | None, "a kernel's name")
        kernel = self.instance(file, name) if "<" in (name or "") else named_kernel(self.kernels(file), name)
        arguments = [
            self._view(item).range
            if isinstance(item, str)
            else _typed(item, int | float, "an argument that names no buffer")
            for item in _typed(entry["arguments"], list, "arguments")
        ]
        grid, block = (_sizes(entry[key], f"a {key}") for key in ("grid", "block"))
        shared_bytes = _typed(entry.get("shared_bytes"), int | None, "shared_bytes")
        self.trace.steps.append(launch_of(kernel, grid, block, arguments, shared_bytes))
