"""The floating-point gate on two programs: a kernel runs as PTX, on a sample of its blocks."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from symfuse.algebra import Tensor
from symfuse.check.execute.inputs import Ranges, confined
from symfuse.check.refute.probe import affordable, probe_of, summed
from symfuse.check.result import Result, Witness
from symfuse.check.sides import Formula, Side, Trace
from symfuse.prove.context import Context
from symfuse.prove.gate import stress
from symfuse.prove.gate.judge import Judge, Place
from symfuse.prove.gate.probe import Grid, Probe
from symfuse.prove.gate.stress import Stress
from symfuse.prove.gate.thresholds import thresholds
from symfuse.ptx.plan import Allocations

_MOST_BUNDLES = 16
_FEWEST_STRESSES = 8
_SHARE_OF_TIME = 0.2


@dataclass
class Sample:
    """Some blocks of the candidate's last launch, and the positions of each output that they write."""

    blocks: list[int] = field(default_factory=list)
    written: list[tuple[int, np.ndarray]] = field(default_factory=list)
    bundles: int = 0

    def add(self, blocks: np.ndarray, written: list[tuple[int, np.ndarray]]) -> None:
        """Take blocks that stand for one path through the kernel."""
        if (written := [pair for pair in written if len(pair[1])]) and self.bundles < _MOST_BUNDLES:
            self.blocks += blocks.tolist()
            self.written += written
            self.bundles += 1


@dataclass(frozen=True, eq=False)
class _Patch:
    """Locations of one output. `counts` says which of them the sampled blocks write. A side that is a
    formula has a probe."""

    output: int
    grid: Grid
    counts: np.ndarray
    probes: tuple[Probe | None, ...]


class _Trial:
    """Both programs on one stress. Each runs at most once, and only if it is asked for.

    Fresh pages cost more than a run of a few blocks, so a trial takes over the arrays of the one before it.
    """

    def __init__(self, gate: "Gate", case: Stress, arrays: Sequence[np.ndarray] = ()) -> None:
        self.gate, self.case, self.arrays = gate, case, tuple(arrays or gate.arrays)
        if not arrays:
            case.fill(self.arrays, [tensor.dtype for tensor in gate.inputs], gate.context.input_limit)
            for number, limits in gate.ranges.items():
                self.arrays[number][...] = confined(self.arrays[number], limits)
        self._found: dict[int, dict[_Patch, np.ndarray]] = {}

    def _read(self, side: int, tensor: Tensor, subscripts: tuple[np.ndarray, ...]) -> np.ndarray:
        formula = self.gate.sides[side]
        assert isinstance(formula, Formula)
        self.gate.context.check_time()
        return np.asarray(
            (*self.arrays, *formula.constants)[formula.program.inputs.index(tensor)][subscripts]
        )

    def values(self, side: int, patch: _Patch) -> np.ndarray:
        if probe := patch.probes[side]:
            return probe.written(partial(self._read, side))
        gate, trace = self.gate, self.gate.sides[side]
        assert isinstance(trace, Trace)
        if side not in self._found:
            outputs, _ = trace.run(
                self.arrays, gate.blocks, False, gate.context.deadline, gate.memories[side]
            )
            self._found[side] = {p: np.array(outputs[p.output][np.ix_(*p.grid)], float) for p in gate.patches}
        return self._found[side][patch]

    @cached_property
    def judges(self) -> dict[_Patch, Judge]:
        return {patch: self._judge(patch) for patch in self.gate.patches}

    def _judge(self, patch: _Patch) -> Judge:
        """The sides are equal over the reals, so whichever is a formula says what both mean."""
        side = 0 if patch.probes[0] else 1
        if probe := patch.probes[side]:
            read = partial(self._read, side)
            expected, shaken = probe.meant(read), probe.shaker(read, self.case, self.gate.context.allowed)
        else:
            expected, shaken = self.values(0, patch), partial(self._nudged, patch)
        dtype, ordinary = self.gate.sides[0].outputs[patch.output].dtype, self.gate.ordinary.get(patch, 0)
        return Judge(
            dtype, self.case, expected, partial(self.values, 0, patch), shaken, patch.counts, ordinary
        )

    def _nudged(self, patch: _Patch, seed: int, at: Place | None) -> np.ndarray:
        """With no formula to shake, the reference runs again on inputs that are a few places away."""
        own = self.values(0, patch)
        if at is not None:
            return np.asarray(own[at])
        arrays = list(self.arrays)
        for number, tensor in enumerate(self.gate.inputs):
            if tensor.dtype.is_float:
                moves = (
                    2 * tensor.dtype.epsilon * np.resize(stress.noise(seed + 1, number), arrays[number].shape)
                )
                arrays[number] = (arrays[number].astype(float) * (1 + moves)).astype(tensor.dtype.numpy)
        return np.asarray(own + 4 * (_Trial(self.gate, self.case, arrays).values(0, patch) - own))

    @property
    def share_kept(self) -> float:
        """The share of the locations at which the reference is finite, and roughly right."""
        kept = sum(int(judge.is_sound.sum()) for judge in self.judges.values())
        return kept / sum(int(patch.counts.sum()) for patch in self.judges)

    def different(self, patch: _Patch, at: Place, cause: str) -> Result:
        index = tuple(int(along[n]) for along, n in zip(patch.grid, at, strict=True))
        values = (float(self.values(side, patch)[at]) for side in (0, 1))
        witness = Witness(self.arrays, patch.output, index, *values)
        return Result("different", f"{witness} ({cause})", witness=witness)


class Gate:
    def __init__(
        self, reference: Side, candidate: Side, context: Context, sample: Sample | None, ranges: Ranges
    ) -> None:
        self.sides, self.context, self.ranges = (reference, candidate), context, ranges
        self.blocks = sample.blocks if sample else None
        scalars = (term for side in self.sides if isinstance(side, Formula) for term in side.program.scalars)
        extent = stress.extents(stress.typical(scalars))
        # IREE drops the type of an argument that nothing reads.
        tensors = [b if b.shape else a for a, b in zip(reference.inputs, candidate.inputs, strict=True)]
        self.arrays = [np.empty(tuple(map(extent, tensor.shape)), tensor.dtype.numpy) for tensor in tensors]
        self.inputs = [replace(tensor, shape=array.shape) for tensor, array in zip(tensors, self.arrays)]
        self.shapes = [tuple(map(extent, tensor.shape)) for tensor in reference.outputs]
        self.patches = list(self._patches(sample))
        self.memories = [
            Allocations(side.buffers) if isinstance(side, Trace) else None for side in self.sides
        ]
        self.ordinary: dict[_Patch, float] = {}
        self.tried = self.planned = 0

    def _patches(self, sample: Sample | None) -> Iterator[_Patch]:
        for output, shape in enumerate(self.shapes):
            probes = [probe_of(side, output) if isinstance(side, Formula) else None for side in self.sides]
            if not math.prod(shape) or self._are_the_same(*probes):
                continue
            for written in [at for of, at in sample.written if of == output] if sample else [None]:
                grid = tuple(map(np.arange, shape))
                if written is not None and shape:
                    grid = tuple(map(np.unique, np.unravel_index(written, shape)))
                if any(probes):
                    grid = affordable(grid, [probe for probe in probes if probe])
                counts = np.ones(tuple(map(len, grid)), bool)
                if written is not None and shape:
                    counts = np.isin(np.ravel_multi_index(np.ix_(*grid), shape), written)
                if counts.any():
                    at_grid = tuple(probe and replace(probe, grid=grid) for probe in probes)
                    yield _Patch(output, grid, counts, at_grid)

    def _are_the_same(self, a: Probe | None, b: Probe | None) -> bool:
        return bool(
            a
            and b
            and a.term is b.term
            and not any(isinstance(side, Formula) and side.constants for side in self.sides)
        )

    def _stresses(self) -> list[Stress]:
        sums: dict[tuple[int, int], None] = {}
        edges: dict[int, np.ndarray] = {}
        terms = {probe.term: side for p in self.patches for probe, side in zip(p.probes, self.sides) if probe}
        for term, side in terms.items():
            sums.update(dict.fromkeys(summed(term, side.inputs)))
            for tensor, values in thresholds(term).items():
                if tensor in side.inputs:
                    number = side.inputs.index(tensor)
                    edges[number] = np.union1d(edges.get(number, []), values)
        if not terms:
            floats = [(n, tensor) for n, tensor in enumerate(self.inputs) if tensor.dtype.is_float]
            sums = {(n, axis): None for n, tensor in floats for axis in range(len(tensor.shape))}
        for base in stress.BASES:
            if (trial := _Trial(self, stress.ordinary(base))).share_kept > 0.3:
                break
        self.ordinary = {patch: judge.scale for patch, judge in trial.judges.items()}
        points = max(int(patch.counts.sum()) for patch in self.patches)
        return [
            *stress.first_stresses(base),
            *stress.further_stresses(self.inputs, base, list(sums), edges, points),
        ]

    def run(self) -> Result | None:
        """`different`, or None if the candidate passes. A slow kernel is spared the later stresses."""
        planned = self._stresses() if self.patches else []
        enough, self.planned = time.process_time() + self.context.seconds_left * _SHARE_OF_TIME, len(planned)
        for case in planned:
            if self.tried >= _FEWEST_STRESSES and time.process_time() > enough:
                break
            if result := self._try(case):
                return result
            self.tried += 1
        return None

    @property
    def summary(self) -> str:
        points = sum(int(patch.counts.sum()) for patch in self.patches)
        return (
            f"tested: no difference in floating point at {points:,} locations, on {self.tried} kinds of input"
        )

    def _try(self, case: Stress) -> Result | None:
        self.context.check_time()
        trial = _Trial(self, case)
        for patch, judge in trial.judges.items():
            if judge.compared.any() and (at := judge.failure(trial.values(1, patch))) is not None:
                return trial.different(patch, at, f"in floating point, on {case.name}")
        return self._try(case.milder) if case.milder and trial.share_kept < 0.5 else None

    def outside_the_domain(self) -> Result | None:
        """A candidate may guard or clamp an operand, but x + log(x) - log(x) is not x."""
        for base in (stress.BASES[0], lambda noise: -stress.BASES[1](noise) * 30, lambda noise: noise * 1e6):
            trial = _Trial(self, stress.ordinary(base))
            for patch in self.patches:
                lacks = patch.counts & np.isnan(trial.values(0, patch)) & np.isfinite(trial.values(1, patch))
                for at in np.argwhere(lacks):
                    cause = "where the candidate lacks a root or logarithm of the reference"
                    return trial.different(patch, tuple(at), cause)
        return None
