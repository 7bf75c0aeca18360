"""A trace in the making, into which host code puts launches and PyTorch calls in any mix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from symfuse.algebra import DType
from symfuse.check.frontends.contents import Content, Pending, Stored, replay, stored_in
from symfuse.check.frontends.formulas import import_torch, read_torch
from symfuse.check.sides import Compute, Formula, Step, Trace, dtype_of
from symfuse.errors import Unsupported
from symfuse.ptx.plan import Copy, Fill, View

_MOST_STEPS = 2000


@dataclass
class Choices:
    """Host code may have several runs that must all be right, such as an autotuner's configurations.

    This is run `number`. Once it has been recorded, `count` says how many there are, and
    `has_markers` whether numbers that depend on data went through C++, with the sign `is_negative`.
    """

    number: int = 0
    count: int = 1
    is_negative: bool = False
    has_markers: bool = False

    def choose(self, count: int) -> int:
        self.count = max(self.count, count)
        return self.number % count


@dataclass(eq=False)
class Storage:
    """The memory behind some tensors, as one dense tensor. It has a `view` once a kernel can reach it."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    content: Content
    view: View | None = None


@dataclass(frozen=True)
class _Calls:
    """A `Compute` whose formula is made once the user's code has ended."""

    contents: list[Content]
    operands: dict[Stored, View]
    outputs: tuple[View, ...]


@dataclass
class Recording:
    trace: Trace
    choices: Choices = field(default_factory=Choices)
    _steps: list[Step | _Calls | Stored] = field(default_factory=list)
    _reachable: list[Storage] = field(default_factory=list)
    _read: dict[View, list[Stored]] = field(default_factory=dict)

    def storage_of(self, view: View) -> Storage:
        name = self.trace.buffers[view.range.buffer].name
        self._reachable.append(Storage(name, view.shape, dtype_of(view), Stored(view), view))
        return self._reachable[-1]

    def view_of(self, storage: Storage) -> View:
        """Give a storage a buffer, which every later step may read and write."""
        if storage.view is None:
            view = storage.view = self.trace.allocate(storage.name, storage.shape, storage.dtype)
            self._reachable.append(storage)
            content = storage.content
            if isinstance(content, Pending) and content.fill is None and not stored_in([content]):
                (tensor,) = replay([content], {})
                data = tensor.reshape(-1).view(import_torch().uint8).numpy().tobytes()
                buffers, number = self.trace.buffers, view.range.buffer
                buffers[number], storage.content = replace(buffers[number], data=data), Stored(view)
        return storage.view

    def append(self, step: Step) -> None:
        self.flush()
        self._overwrite(self._reachable)
        self._steps.append(step)
        if len(self._steps) > _MOST_STEPS:
            raise Unsupported(f"the host code makes more than {_MOST_STEPS} launches and copies")

    def flush(self) -> None:
        """Bring every buffer up to date."""
        stale = [storage for storage in self._reachable if isinstance(storage.content, Pending)]
        steps: list[Step | _Calls] = []
        computed = []
        for storage in stale:
            assert isinstance(storage.content, Pending) and storage.view
            if storage.content.fill is None:
                computed.append(storage)
            else:
                pattern = np.array(storage.dtype.fit(storage.content.fill), storage.dtype.numpy).tobytes()
                steps.append(Fill(storage.view.range, pattern))
        if contents := [storage.content for storage in computed]:
            operands = {stored: self._source(stored) for stored in stored_in(contents)}
            steps.insert(0, _Calls(contents, operands, tuple(map(self.view_of, computed))))
        self._overwrite(stale)
        self._steps += steps

    def _source(self, stored: Stored) -> View:
        if stored.is_overwritten and stored.copy is None:
            name = f"an earlier value of {self.trace.buffers[stored.view.range.buffer].name}"
            stored.copy = self.trace.allocate(name, stored.view.shape, dtype_of(stored.view))
        return stored.copy or stored.view

    def _overwrite(self, storages: Sequence[Storage]) -> None:
        """The next step may change these, so a call that is still pending has to read a copy."""
        for storage in storages:
            assert storage.view
            for stored in self._read.pop(storage.view, []):
                stored.is_overwritten = True
                self._steps.append(stored)
            storage.content = Stored(storage.view)

    def read(self, storage: Storage) -> Content:
        """What a storage holds now, for a call that may run later."""
        content = storage.content
        if isinstance(content, Stored) and content not in self._read.setdefault(content.view, []):
            self._read[content.view].append(content)
        return content

    def finish(self) -> Trace:
        self.flush()
        for step in self._steps:
            if isinstance(step, _Calls):
                formula = formula_of(step.contents, list(step.operands))
                self.trace.steps.append(Compute(formula, tuple(step.operands.values()), step.outputs))
            elif not isinstance(step, Stored):
                self.trace.steps.append(step)
            elif step.copy:
                self.trace.steps.append(Copy(step.view.range, step.copy.range))
        return self.trace

    @property
    def is_empty(self) -> bool:
        return not self._steps


def formula_of(contents: Sequence[Content], operands: Sequence[Stored]) -> Formula:
    def compute(*tensors: Any) -> list[Any]:
        return [tensor.clone() for tensor in replay(contents, dict(zip(operands, tensors, strict=True)))]

    torch = import_torch()
    views = (stored.view for stored in operands)
    return read_torch(
        compute, [torch.empty(v.shape, dtype=getattr(torch, v.dtype), device="meta") for v in views]
    )
