"""Executes a side symbolically into a graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from symfuse.algebra import DType
from symfuse.check.execute.bundle import Bundle
from symfuse.check.execute.domain import Symbolic, UndefinedUse
from symfuse.check.execute.graph import Graph, Sameness, one
from symfuse.check.execute.inputs import Inputs
from symfuse.check.execute.memory import Effects, WritesInput
from symfuse.check.execute.scheduler import SymbolicScheduler
from symfuse.check.execute.storage import Source, SymbolicStorage
from symfuse.check.execute.unfold import Unfolder
from symfuse.check.execute.values import Real
from symfuse.check.sides import Compute, Formula, KernelLaunch, Step, Trace, dtype_of
from symfuse.errors import Unsupported
from symfuse.ptx.addresses import Region
from symfuse.ptx.findings import Finding
from symfuse.ptx.hazards import Hazards
from symfuse.ptx.launch import Launch
from symfuse.ptx.memory import global_base
from symfuse.ptx.placement import placements
from symfuse.ptx.plan import Copy, Fill, Range, View
from symfuse.ptx.program import Program
from symfuse.ptx.syntax import BITS

_MOST_STEPS = 3_000_000


def ptx_type(dtype: DType) -> str:
    if dtype.bits == 4:
        raise Unsupported("buffers of 4-bit integers are not modelled")
    return (
        dtype.spelling if dtype.is_float else f"{'s' if dtype.kind == 'signed' else 'u'}{max(dtype.bits, 8)}"
    )


def formula_outputs(
    graph: Graph, bundle: Bundle, inputs: Inputs, formula: Formula, given: Sequence[Source]
) -> list[Source]:
    sources = dict(zip(formula.inputs, given, strict=True)) | inputs.constant_sources(graph, bundle, formula)
    unfolder = Unfolder(graph, bundle, {item.tensor: item for item in formula.program.definitions}, sources)
    return [partial(unfolder.elements, tensor) for tensor in formula.outputs]


@lru_cache(maxsize=16)
def _decoded(launch: KernelLaunch) -> Program:
    return Program(launch.kernel)


def fills_buffer(trace: Trace, where: Range) -> bool:
    return where.offset == 0 and where.size == trace.buffers[where.buffer].size


def _typed_view(trace: Trace, buffer: int) -> View | None:
    views = (view for view in trace.typed + trace.output_views if view.range.buffer == buffer)
    return next((view for view in views if fills_buffer(trace, view.range)), None)


def is_lazy(trace: Trace, step: Step) -> bool:
    """Whether a step only says what whole buffers hold, so that no element is computed before it is read."""
    if isinstance(step, Compute):
        return all(fills_buffer(trace, view.range) for view in step.outputs)
    if isinstance(step, KernelLaunch) or not fills_buffer(trace, step.target):
        return False
    view = _typed_view(trace, step.target.buffer)
    if isinstance(step, Fill):
        return view is not None and np.dtype(view.dtype).itemsize % len(step.pattern) == 0
    source = _typed_view(trace, step.source.buffer)
    return (
        view is not None
        and source is not None
        and source.dtype == view.dtype
        and fills_buffer(trace, step.source)
    )


@dataclass
class Report:
    """The findings so far, and the buffers that some launch has been seen to write."""

    findings: list[Finding] = field(default_factory=list)
    suspects: list[Finding] = field(default_factory=list)
    written: set[tuple[KernelLaunch, int]] = field(default_factory=set)


class SymbolicDevice:
    """The buffers of a trace, in symbolic memory."""

    def __init__(
        self, trace: Trace, domain: Symbolic, inputs: Inputs, same: Sameness, report: Report
    ) -> None:
        self.trace, self.domain, self.inputs, self.same, self.report = trace, domain, inputs, same, report
        self.storages = [domain.allocate(buffer.size, buffer.data) for buffer in trace.buffers]
        for number, view in enumerate(trace.input_views):
            self._define(view, inputs.source(domain.graph, number))
        for view in trace.typed:
            data = trace.buffers[view.range.buffer].data
            found = inputs.number_of(data, dtype_of(view)) if data and dtype_of(view).is_float else None
            if found is not None:
                self._define(view, inputs.source(domain.graph, found))

    def _define(self, view: View, source: Source) -> None:
        type, where = ptx_type(dtype_of(view)), view.range
        if fills_buffer(self.trace, where):
            storage = self.storages[where.buffer] = self.domain.allocate(where.size)
            storage.source = source, type
        elif count := math.prod(view.shape):
            positions = np.arange(count)
            value = Real(source(positions, 0), type)
            self.storages[where.buffer].write(
                where.offset + positions * (BITS[type] // 8), BITS[type], [value]
            )

    def source(self, view: View, frozen: bool = False) -> Source:
        """The elements of a view: as they are when asked for, or, if `frozen`, as they are now."""
        storage, type = self.storages[view.range.buffer], ptx_type(dtype_of(view))
        if (
            frozen
            and storage.input
            and storage.source
            and storage.source[1] == type
            and fills_buffer(self.trace, view.range)
        ):
            return storage.input
        storage, size, bundle = storage.snapshot() if frozen else storage, BITS[type] // 8, self.domain.bundle

        def read(positions: np.ndarray, drift: int) -> np.ndarray:
            storage.drift = bundle.derived(("bytes", size, drift), lambda: bundle.drifts[drift] * size)
            storage.name, self.domain.place = self.trace.buffers[view.range.buffer].name, lambda: ""
            (value,) = storage.read(view.range.offset + positions * size, BITS[type], 1)
            return self.domain.ids(value, type)

        return read

    def run(
        self, step: Step, blocks: np.ndarray | None = None, effects: Effects | None = None
    ) -> list[Region]:
        """Run a step. For a launch, returns the regions of the buffers."""
        graph, trace = self.domain.graph, self.trace
        if isinstance(step, KernelLaunch):
            graph.is_executing = True
            regions = self._launch(step, blocks, effects or Effects())
            graph.is_executing = False
            return regions
        if isinstance(step, Compute):
            graph.context.used |= step.assumes
            given = [self.source(view, frozen=True) for view in step.inputs]
            results = formula_outputs(graph, self.domain.bundle, self.inputs, step.formula, given)
            for result, source in zip(step.outputs, results, strict=True):
                self._define(result, source)
        elif is_lazy(trace, step) and (view := _typed_view(trace, step.target.buffer)):
            if isinstance(step, Copy):
                self._define(view, self.source(View(step.source, view.shape, view.dtype), frozen=True))
            else:
                value = step.repeated(np.dtype(view.dtype).itemsize).view(view.dtype)
                filler = one(graph.constant(float(value[0]), dtype_of(view)))
                self._define(view, lambda positions, drift: np.repeat(filler, len(positions)))
        elif step.target.size:
            self._move(step)
        return []

    def _move(self, step: Fill | Copy) -> None:
        target, offsets = step.target, np.arange(0, step.target.size, 2)
        if target.size % 2 or target.offset % 2 or (isinstance(step, Copy) and step.source.offset % 2):
            raise Unsupported("a fill or copy of an odd number of bytes is not modelled")
        if isinstance(step, Fill):
            data = step.repeated(target.size).view(np.uint16)
            cells = self.domain.cells(self.domain.known(data))
        else:
            cells = self._cells(step.source)
        self.storages[target.buffer].write_cells(target.offset + offsets, cells)

    def _cells(self, where: Range) -> np.ndarray:
        storage = self.storages[where.buffer]
        storage.drift = 0
        return storage.cells(where.offset + np.arange(0, where.size, 2), 1)

    def _fill_variables(self, step: KernelLaunch, launch: Launch) -> None:
        pairs = zip(step.kernel.parameters, step.arguments, strict=True)
        numbers = [(parameter.name, 0, item.range) for parameter, item in pairs if isinstance(item, View)]
        for name, offset, source in (*numbers, *step.variables):
            region = launch.regions_for(1)[name]
            assert isinstance(region.storage, SymbolicStorage)
            if offset + source.size > region.size or (offset | source.size) % 2:
                raise Unsupported(f"the copy to {name} does not fit it")
            region.storage.write_cells(
                region.lead + offset + np.arange(0, source.size, 2), self._cells(source)
            )

    def _launch(self, step: KernelLaunch, blocks: np.ndarray | None, effects: Effects) -> list[Region]:
        regions = []
        for number, (buffer, storage) in enumerate(zip(self.trace.buffers, self.storages, strict=True)):
            is_result = any(view.range.buffer == number for view in self.trace.output_views)
            is_empty = (
                storage.source is None and storage.written is None and not (storage.initial or storage.bytes)
            )
            tracked = is_empty or is_result or (step, number) in self.report.written
            hazards = Hazards(buffer.size, is_shared=False) if tracked else None
            regions.append(
                Region(buffer.name, "global", buffer.size, storage, global_base(number), hazards=hazards)
            )
        arguments = [
            np.uint64(regions[item.buffer].base + item.offset).tobytes()
            if isinstance(item, Range)
            else bytes(item.range.size if isinstance(item, View) else item)
            for item in step.arguments
        ]
        launch = Launch(
            step.kernel,
            self.domain,
            step.grid,
            step.block,
            regions,
            arguments,
            step.shared_bytes,
            allow_early_exit=True,
            max_steps=_MOST_STEPS,
            deadline=self.domain.graph.context.deadline,
            findings=self.report.findings,
        )
        effects.suspects = self.report.suspects
        blocks = np.arange(math.prod(step.grid)) if blocks is None else blocks
        before = [storage.snapshot() for storage in self.storages] if _decoded(step).may_inspect else []
        self._run_blocks(step, launch, blocks, effects)
        # A run may look closer than the ones before it, and so tell more placements apart.
        done = [{window: seen.alignment for window, seen in launch.inspections.items()}]
        while skews := next((skews for skews in placements(launch.inspections) if skews not in done), None):
            done.append(skews)
            for region, storage in zip(regions, before, strict=True):
                region.storage = storage.snapshot()
                region.hazards = region.hazards and Hazards(region.size, is_shared=False)
            other = replace(launch, skews=skews, started=[])
            self._run_blocks(step, other, blocks, effects)
            doubt = f"{step.kernel.name} computes something else{other.describe_skews()}"
            for region, storage in zip(regions, self.storages, strict=True):
                assert isinstance(region.storage, SymbolicStorage)
                storage.same = self.same
                storage.reconcile(region.storage, self.domain.graph.poison("unsupported", doubt))
        return regions

    def _run_blocks(self, step: KernelLaunch, launch: Launch, blocks: np.ndarray, effects: Effects) -> None:
        regions = launch.buffers
        self._fill_variables(step, launch)
        for batch in [blocks] if self.domain.bundle.count > 1 else launch.batches(blocks):
            self.domain.graph.context.check_time()
            machine = SymbolicScheduler(_decoded(step), launch, batch, effects, self.same)
            try:
                machine.run()
            except UndefinedUse as use:
                raise (Unsupported(str(use)) if machine.path else use) from None
            except WritesInput as write:
                if write.region not in regions:
                    raise Unsupported(
                        f"{self.domain.place()} writes the __device__ variable {write.region.name}"
                    ) from None
                self.report.written.add((step, regions.index(write.region)))
                raise
