"""Decides one check: the cheapest way that covers every location, and the verdict that the evidence
allows."""

import contextlib
import math
import time
from dataclasses import replace
from itertools import islice

import numpy as np

from symfuse.algebra import DType, walk
from symfuse.check import whole
from symfuse.check.arrays import members
from symfuse.check.compare import Comparison, Found, Stretch, Tally
from symfuse.check.coverage import Coverage
from symfuse.check.execute.bundle import Bundle, Split
from symfuse.check.execute.device import Report, SymbolicDevice, fills_buffer, formula_outputs, is_lazy
from symfuse.check.execute.domain import Symbolic, UndefinedUse
from symfuse.check.execute.footprints import Footprint, Owners
from symfuse.check.execute.graph import Graph
from symfuse.check.execute.inputs import Inputs, Ranges
from symfuse.check.execute.memory import BlocksInteract, Effects, WritesInput
from symfuse.check.execute.storage import Source
from symfuse.check.refute.gate import Gate, Sample
from symfuse.check.refute.trials import ordinary_trials, trials
from symfuse.check.refute.witness import Hunter
from symfuse.check.result import FINDINGS, Result
from symfuse.check.sides import Formula, KernelLaunch, Side, Trace, shape_of
from symfuse.errors import Unsupported, UsageError
from symfuse.prove.context import APPROXIMATIONS, Context, OutOfTime, TooLarge
from symfuse.ptx import Endless, Finding, KernelFault

_VERDICTS = {
    "out-of-bounds": "out-of-bounds",
    "misaligned": "out-of-bounds",
    "race": "race",
    "async-read": "race",
    "missing-fence": "race",
}
_HOLDS = {"f16": ["f16"], "bf16": ["bf16"], "tf32": ["f16", "bf16"], "f32": ["f16", "bf16", "f32"]}
_FEWEST_BUNDLED_THREADS = 4096
_SPAN = 1 << 21
_TESTING_SECONDS = 20
_UNTESTED = "tested: nothing, as the programs could not be run to their ends"


def _verdict_of(finding: Finding) -> Result:
    label = "" if finding.kind in FINDINGS else f"{finding.kind}: "
    return Result(_VERDICTS.get(finding.kind, "undefined"), f"{finding.location}: {label}{finding.message}")


def decide(reference: Side, candidate: Side, context: Context, ranges: Ranges) -> Result:
    started = time.monotonic()
    if all(tensor.dtype is DType.F64 for tensor in reference.outputs):
        context = replace(context, tolerance=1e-14)
    if not any(tensor.dtype.is_float for tensor in (*reference.inputs, *reference.outputs)):
        context = replace(context, tolerance=0)
    if all(tensor.dtype in (DType.F16, DType.BF16) for tensor in reference.outputs):
        context = replace(context, allowed=context.allowed | {"fast-tanh"})
    with np.errstate(all="ignore"):
        if result := whole.decide(reference, candidate, context):
            result = _gated(result, reference, candidate, context, None, ranges)
        else:
            result = _Check(reference, candidate, context, ranges).decide()
    if result.verdict == "equivalent" and (wanted := context.used - context.allowed):
        name = min(wanted)
        message = f"the proof needs to assume that {APPROXIMATIONS[name]}; --allow {name} lets it"
        result = Result("unknown", message, 0, result.locations)
    if result.verdict in ("equivalent", "unknown"):
        result.approximations = (
            sorted(context.used) if result.covered or result.verdict == "equivalent" else []
        )
        result.notes += [f"input {n} is taken to lie in {low} to {high}" for n, (low, high) in ranges.items()]
    result.seconds = round(time.monotonic() - started, 3)
    return result


def _gated(
    result: Result, reference: Side, candidate: Side, context: Context, sample: Sample | None, ranges: Ranges
) -> Result:
    """What is left of a verdict over the reals once the programs have run in floating point."""
    is_real = context.assume("real-arithmetic")
    context.assume("tf32")
    gate = None
    try:
        if not context.drops_domain and is_real:
            return result
        gate = Gate(reference, candidate, context, sample, ranges)
        if finding := (context.drops_domain and gate.outside_the_domain()) or (not is_real and gate.run()):
            return replace(finding, locations=result.locations)
    except (OutOfTime, TooLarge, Endless, MemoryError, RecursionError) as error:
        reason = f"equal over the reals, but not tried in floating point: {_reason(error)}"
        if result.verdict == "equivalent":
            return replace(result, verdict="unknown", message=reason)
        return replace(result, notes=[*result.notes, gate.summary if gate and gate.tried else _UNTESTED])
    if result.verdict != "equivalent":
        return replace(result, notes=[*result.notes, gate.summary])
    if not is_real and (name := _foreign_type(reference, context)):
        reason = f"equal over the reals, but the kernel rounds data to {name}, which the reference never does"
        return replace(result, verdict="unknown", message=f"{reason}; --allow real-arithmetic accepts that")
    limits = [f"up to {context.input_limit:g}"] * (context.input_limit < math.inf)
    if gate.tried < gate.planned:
        limits += [f"on {gate.tried} of {gate.planned} kinds of input, for lack of time"]
    if limits:
        return replace(result, message=f"{result.message}; tried in floating point {' and '.join(limits)}")
    return result


def _foreign_type(reference: Side, context: Context) -> str | None:
    """A type that the kernel rounds to, and that holds none of the reference's. No finite set of inputs shows
    that such a rounding is harmless."""
    if not isinstance(reference, Formula):
        return None
    own = {node.dtype.spelling for node in walk(*(item.term for item in reference.program.definitions))}
    foreign = (
        name for name in sorted(context.narrowed - context.allowed) if own.isdisjoint(_HOLDS.get(name, ()))
    )
    return next(foreign, None)


class _Check:
    def __init__(self, reference: Side, candidate: Side, context: Context, ranges: Ranges) -> None:
        self.reference, self.candidate, self.context = reference, candidate, context
        self.inputs = Inputs(reference.inputs, ranges)
        self.hunter = Hunter(reference, candidate, self.inputs, context)
        self.sizes = [math.prod(shape_of(tensor)) for tensor in reference.outputs]
        self.report, self.tally = Report(), Tally()
        self.results: list[Result] = []
        self.constants: list[float] = []
        self.sample: Sample | None = None
        self.can_run = True

    def decide(self) -> Result:
        try:
            self._explore()
        except KernelFault as fault:
            self.report.findings.append(fault.finding)
        except UndefinedUse as use:
            self.results.append(Result("undefined", str(use)))
        except Unsupported as error:
            self.results.append(Result("unsupported", str(error)))
        except (OutOfTime, TooLarge, Endless, MemoryError, RecursionError) as error:
            self.results.append(Result("unknown", _reason(error)))
            self.can_run = not isinstance(error, Endless | OutOfTime)
        if (
            self.report.suspects
            and not self.tally.may_misindex
            and not any(finding.kind == "out-of-bounds" for finding in self.report.findings)
        ):
            self._try_suspects()
        results = [*map(_verdict_of, self.report.findings), *self.results]
        total = sum(self.sizes)
        if self.tally.covered < total:
            results.append(Result("unknown", self.tally.doubt or "some output locations were not reached"))
        order = (*FINDINGS, "unsupported", "unknown")
        proved = Result("equivalent", f"all {total:,} output locations are equal for every input")
        result = min(results, key=lambda result: order.index(result.verdict), default=proved)
        result = replace(result, covered=self.tally.covered, locations=total)
        result.notes += self.tally.hints if result.verdict == "unknown" else []
        if result.verdict in FINDINGS or self.tally.may_misindex:
            return result
        if self.results:
            return self._tested(result) if self.can_run else replace(result, notes=[_UNTESTED])
        # Both programs ran to their ends, so the gate may find a witness also where the proof fell short.
        return _gated(result, self.reference, self.candidate, self.context, self.sample, self.inputs.ranges)

    def _tested(self, result: Result) -> Result:
        """With no proof in reach, the programs can still be run: once under the sanitizer, then by the
        gate."""
        context = replace(
            self.context, deadline=min(self.context.deadline, time.monotonic() + _TESTING_SECONDS)
        )
        try:
            context.check_time()
            for side in (self.reference, self.candidate):
                if isinstance(side, Trace):
                    arrays = ordinary_trials(self.inputs)[0].arrays()
                    for finding in side.run(arrays, None, True, context.deadline)[1]:
                        self._refuse_wild_indices(side, finding)
                        return replace(_verdict_of(finding), locations=result.locations)
            result.notes.append("tested: no race and no access out of bounds on one ordinary input")
            return _gated(result, self.reference, self.candidate, context, None, self.inputs.ranges)
        except (OutOfTime, Endless, Unsupported, MemoryError):
            return replace(result, notes=[*result.notes, _UNTESTED])

    def _try_suspects(self) -> None:
        """A fault on a path that depends on data counts only once some input has taken that path."""
        kernels = [side for side in (self.reference, self.candidate) if isinstance(side, Trace)]
        with contextlib.suppress(OutOfTime, Endless, Unsupported):
            for trial in islice(trials(self.inputs, self.constants), 60):
                self.context.check_time()
                for side in kernels:
                    if findings := side.run(trial.arrays(), None, True, self.context.deadline)[1]:
                        self._refuse_wild_indices(side, findings[0])
                        self.report.findings += findings
                        return
        self.results.append(
            Result("unknown", f"on a path that no input was found for: {self.report.suspects[0]}")
        )

    def _refuse_wild_indices(self, side: Trace, finding: Finding) -> None:
        free = self.inputs.limits.keys() - self.inputs.ranges.keys()
        if side is self.reference and free and finding.kind == "out-of-bounds":
            advice = f"say which indices are valid, as in --range {min(free)}=0:99"
            raise UsageError(f"the reference leaves its buffer on some inputs: {finding}; {advice}")

    def _explore(self) -> None:
        bundled = self._can_bundle()
        while True:
            try:
                return self._by_bundles() if bundled else self._block_by_block()
            except (WritesInput, BlocksInteract) as restart:
                bundled &= isinstance(restart, WritesInput)
                self.tally, self.results, self.sample = Tally(), [], None

    def _can_bundle(self) -> bool:
        trace = self.candidate
        if not (isinstance(self.reference, Formula) and isinstance(trace, Trace) and trace.steps):
            return False
        *before, last = trace.steps
        is_large = isinstance(last, KernelLaunch) and math.prod(last.grid) > 1
        is_large &= all(fills_buffer(trace, view.range) for view in trace.input_views)
        return is_large and all(is_lazy(trace, step) for step in before)

    def _comparison(self, blocks: int) -> Comparison:
        return Comparison(Graph(self.context, self.inputs.limits), Bundle(blocks), self.hunter, self.tally)

    def _device(self, trace: Trace, comparison: Comparison, steps: int | None = None) -> SymbolicDevice:
        domain = Symbolic(comparison.graph, comparison.bundle)
        device = SymbolicDevice(trace, domain, self.inputs, comparison.same, self.report)
        for step in trace.steps[:steps]:
            device.run(step)
        return device

    def _outputs(self, side: Side, comparison: Comparison) -> list[Source]:
        graph = comparison.graph
        if isinstance(side, Trace):
            return list(map(self._device(side, comparison).source, side.output_views))
        given = [self.inputs.source(graph, number) for number in range(self.inputs.count)]
        return formula_outputs(graph, comparison.bundle, self.inputs, side, given)

    def _judge(self, comparison: Comparison, stretches: list[Stretch], candidates: list[Source]) -> None:
        """After a finding, what is left is only searched for findings that outrank it."""
        self.constants += [
            value for value in map(float, comparison.graph.numbers.values()) if len(self.constants) < 64
        ]
        stretches = [stretch for stretch in stretches if len(stretch.positions)]
        try:
            for stretch in stretches if isinstance(self.candidate, Trace) else ():
                for start in range(0, len(stretch.positions), _SPAN):
                    part = replace(stretch, positions=stretch.positions[start : start + _SPAN])
                    comparison.refuse_undefined(part, candidates[stretch.output](part.positions, part.drift))
            if not self.results and not self.report.findings and stretches:
                references = self._outputs(self.reference, comparison)
                for stretch in stretches:
                    Coverage(
                        comparison, stretch, (references[stretch.output], candidates[stretch.output])
                    ).cover()
        except Found as found:
            self.results.append(found.result)
        except (Unsupported, TooLarge) as error:
            self.results.append(
                Result("unsupported" if isinstance(error, Unsupported) else "unknown", _reason(error))
            )

    def _block_by_block(self) -> None:
        comparison = self._comparison(1)
        candidates = self._outputs(self.candidate, comparison)
        self._judge(
            comparison,
            [Stretch(output, np.arange(size)) for output, size in enumerate(self.sizes)],
            candidates,
        )

    def _by_bundles(self) -> None:
        trace = self.candidate
        assert isinstance(trace, Trace)
        launch = trace.steps[-1]
        assert isinstance(launch, KernelLaunch)
        owners, self.sample = Owners(trace), Sample()
        queue, loose = [np.arange(math.prod(launch.grid))], list[np.ndarray]()
        most_loose = max(1, _FEWEST_BUNDLED_THREADS // math.prod(launch.block))
        if len(queue[0]) <= most_loose:
            queue, loose = [], queue
        while queue or loose:
            self.context.check_time()
            if queue:
                blocks, count = queue[-1], len(queue.pop())
            else:
                waiting, step = np.sort(np.concatenate(loose)), 8 * most_loose
                blocks, count, loose = waiting[-step:], 1, [waiting[:-step]] * (len(waiting) > step)
            covered = self.tally.covered
            try:
                self._run_bundle(trace, launch, blocks, count, owners)
            except Split as split:
                self.tally.covered = covered
                parts = members(split.labels)
                for part in parts if len(parts) > 1 else np.array_split(np.arange(count), 2):
                    (queue if len(part) > max(1, most_loose // 4) else loose).append(blocks[part])
        comparison = self._comparison(1)
        device = self._device(trace, comparison, -1)
        untouched = [
            Stretch(output, owners.untouched(view), blocks=np.arange(0))
            for output, view in enumerate(trace.output_views)
        ]
        self._judge(comparison, untouched, list(map(device.source, trace.output_views)))

    def _run_bundle(
        self, trace: Trace, launch: KernelLaunch, blocks: np.ndarray, count: int, owners: Owners
    ) -> None:
        comparison, effects = self._comparison(count), Effects(footprints={})
        device, bundle = self._device(trace, comparison, -1), comparison.bundle
        regions = device.run(launch, blocks, effects)
        footprints = {
            regions.index(region): Footprint.of(accesses, bundle)
            for region, accesses in (effects.footprints or {}).items()
        }
        stretches = []
        for output, view in enumerate(trace.output_views):
            if footprint := footprints.get(view.range.buffer):
                positions, moved = footprint.elements(view)
                stretches.append(Stretch(output, positions, bundle.drift(moved), blocks))
        self._judge(comparison, stretches, list(map(device.source, trace.output_views)))
        for buffer, footprint in footprints.items():
            owners.claim(buffer, footprint)
        assert self.sample is not None
        self.sample.add(blocks[:1] if count > 1 else blocks, [(s.output, s.positions) for s in stretches])


def _reason(error: Exception) -> str:
    if isinstance(error, OutOfTime):
        return "the time limit passed"
    return (
        "the programs are too large for this machine"
        if isinstance(error, MemoryError | RecursionError)
        else str(error)
    )
