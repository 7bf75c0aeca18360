"""The numerical gate: equal over the reals is not yet safe in floating point.

The family runs at its real types against the source in float64, on ordinary, large, tiny, offset and masked
inputs. Wherever the source is finite at its own types the family must be too, and about as accurate. Only a
few output points are computed.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symfuse.algebra import Axis, Definition, DType, Term, canonical, cast, inline, walk
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.precision import widen
from symfuse.algebra.program import scalars_of
from symfuse.prove.induction import NotProved
from symfuse.prove.meaning import expanded, meaning
from symfuse.prove.sampling import Machine
from symfuse.prove.scenarios import DEFAULT_SIZE, Scenario, scenarios, spread
from symfuse.sgraph.instantiate import with_sizes
from symfuse.sgraph.ir import Family, Kernel

_MOST_POINTS = 48
_MOST_ELEMENTS = 1 << 16
_PARTS = 4
_SLACK = 8
_TINY = float(np.finfo(np.float32).tiny)


class Inaccurate(NotProved):
    """A family that rounds worse than the source."""

    stage = "the numerical gate"


@dataclass(frozen=True)
class _Reference:
    """The source's values under one scenario, and the error that a family may have there."""

    scenario: Scenario
    exact: np.ndarray
    counts: np.ndarray
    scale: float
    allowed: float


class _Trial:
    """One definition's sample points, and its references."""

    def __init__(self, source: Definition, scalars: Mapping[str, float]) -> None:
        self.source = source
        self.sizes = Evaluator(lambda tensor, at: np.zeros(()), scalars)
        count = max(2, int(_MOST_POINTS ** (1 / max(1, len(source.axes)))))
        self.points = {axis: spread(self.sizes.extent(axis.extent), min(count, 12)) for axis in source.axes}
        self.lengths = self._reduction_lengths()
        ranges = self.ranges([source.term])
        floats = [node.dtype for node in walk(source.term) if node.dtype.is_float]
        epsilon = max((dtype.epsilon for dtype in floats), default=0)
        highest = 0.99 * source.tensor.dtype.limits[1] if source.tensor.dtype.is_float else math.inf
        self.references = []
        for scenario in scenarios(source.term):
            exact, nearby, rounded = (
                Evaluator(
                    scenario.reader(self.sizes, wobble), scalars, is_exact, ranges, repeatable=not is_exact
                )(source.term, self.points)
                .along(source.axes)
                .astype(np.float64)
                for wobble, is_exact in ((0, True), (DType.F32.epsilon, True), (0, False))
            )
            counts = (np.abs(exact) <= highest) & np.isfinite(rounded)
            if counts.any():
                scale = float(np.abs(exact[counts]).max())
                own = max(
                    np.nan_to_num(np.abs(other[counts] - exact[counts])).max() for other in (nearby, rounded)
                )
                self.references.append(
                    _Reference(scenario, exact, counts, scale, _SLACK * (own + epsilon * scale) + _TINY)
                )

    def _reduction_lengths(self) -> dict[int, int]:
        """Reductions keep their real length, unless nested ones together would be too much to compute."""
        nodes = list(walk(self.source.term))
        lengths = {(n := self.sizes.extent(node.attr.extent)): n for node in nodes if node.is_reduction}

        def reduced(node: Term) -> list[int]:
            return [self.sizes.extent(axis.extent) for axis in node.free if axis not in self.points]

        while True:
            largest = max(map(reduced, nodes), key=lambda extents: math.prod(lengths[n] for n in extents))
            if math.prod(lengths[n] for n in largest) <= (
                _MOST_ELEMENTS if len(largest) < 2 else _MOST_ELEMENTS // 4
            ):
                return lengths
            lengths[max(largest, key=lambda n: (lengths[n], n))] //= 2

    def ranges(self, terms: list[Term]) -> dict[Axis, np.ndarray]:
        """Reductions of one extent take the same indices, whatever a family calls their axes."""
        extents = {
            node.attr: self.sizes.extent(node.attr.extent) for node in walk(*terms) if node.is_reduction
        }
        return {axis: spread(n, self.lengths.get(n, n)) for axis, n in extents.items()}

    def error(self, kernels: list[Kernel], as_written: bool) -> float:
        source, worst = self.source, 0.0
        ranges = self.ranges([term for kernel in kernels for term in kernel.terms])
        for reference in self.references:
            machine = Machine(
                kernels, reference.scenario.reader(self.sizes), self.sizes.scalars, ranges, False
            )
            stored = machine.evaluator(source.tensor[source.subscripts], self.points).along(source.axes)
            values, exact, counts = np.broadcast_arrays(
                stored.astype(np.float64), reference.exact, reference.counts
            )
            errors = np.abs(values[counts] - exact[counts])
            what = f"on {reference.scenario.name} inputs, {source.tensor.name}"
            if not np.isfinite(errors).all():
                raise Inaccurate(f"{what} is not finite where the source is")
            if errors.max() > reference.allowed and source.tensor.dtype.is_float and not as_written:
                raise Inaccurate(
                    f"{what} is off by {errors.max():.3g}, and the source allows {reference.allowed:.3g}"
                )
            worst = max(worst, float(errors.max()) / (reference.scale or 1))
        return worst


@lru_cache(maxsize=32)
def _trial(source: Definition, scalars: tuple[tuple[str, float], ...]) -> _Trial:
    return _Trial(source, dict(scalars))


def worst_error(sources: list[Definition], family: Family, sizes: Mapping[str, int]) -> float:
    """The family's largest error, relative to the largest output. Raises Inaccurate if it fails the gate."""
    scalars: dict[str, float] = {
        term.attr: sizes.get(term.attr, DEFAULT_SIZE) if term.op == "size" else 3
        for term in scalars_of(*sources)
    }
    counts = [kernel.split.part.extent for kernel in family.kernels if kernel.split]
    parts = {count.attr: _PARTS for count in counts if isinstance(count, Term)}
    kernels = [with_sizes(kernel, parts) if parts else kernel for kernel in family.kernels]
    worst, computed = 0.0, meaning(family).definitions
    with np.errstate(all="ignore"):
        for place, source in enumerate(sources):
            whole = Definition(source.tensor, source.axes, inline(source.term, sources[:place]))
            # The source's own term differs only in the order of its sums, where any order is as good.
            own = cast(canonical(widen(whole.term)), whole.tensor.dtype)
            as_written = canonical(expanded(source, computed)) is own
            worst = max(worst, _trial(whole, tuple(sorted(scalars.items()))).error(kernels, as_written))
    return float(f"{worst:.2g}")
