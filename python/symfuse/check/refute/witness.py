"""Looks for an input on which the programs differ, and replays it on both before believing it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from symfuse.algebra import OPERATORS, DType, Tensor, Term, rewrite, walk
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.unrolling import unrolled
from symfuse.check.execute.inputs import Inputs
from symfuse.check.refute.trials import Trial, fine_trials, ordinary_trials, trials
from symfuse.check.result import Witness
from symfuse.check.sides import Formula, Side, shape_of
from symfuse.prove import approximate, questions
from symfuse.prove.approximate import Number
from symfuse.prove.context import Context

_MOST_REPLAYS = 6
_TRIALS_A_ROUND = 20


@dataclass(frozen=True)
class Location:
    """An element of an output, and the blocks that suffice to compute it (None for all)."""

    output: int
    position: int
    blocks: Sequence[int] | None = None


def _nudged(term: Term, size: float) -> Term:
    """The term with its constants moved about as far as rounding may have moved them."""
    tested = {
        arg
        for node in walk(term)
        if node.op in OPERATORS and OPERATORS[node.op].compares
        for arg in node.args
    }

    def nudge(node: Term) -> Term:
        if node.op != "const" or not node.dtype.is_float or node in tested or not math.isfinite(node.attr):
            return node
        if node.attr % 0.25 == 0:
            return node
        return Term(
            "const",
            (),
            node.dtype,
            float(node.attr) * (1 + size * (1, -1, 2, -2)[node.key % 4]),
        )

    return rewrite(term, nudge)


@dataclass
class Hunter:
    reference: Side
    candidate: Side
    inputs: Inputs
    context: Context

    def replay(self, trial: Trial, location: Location) -> Witness:
        arrays, values = trial.arrays(), []
        for side in (self.reference, self.candidate):
            if isinstance(side, Formula):
                shaped = [
                    a.reshape(shape_of(t)) if a.size == math.prod(shape_of(t)) else a
                    for a, t in zip(arrays, side.inputs, strict=True)
                ]
                values.append(side.value_at(shaped, location.output, location.position))
            else:
                outputs, _ = side.run(arrays, location.blocks, False, self.context.deadline)
                values.append(float(outputs[location.output].reshape(-1)[location.position]))
        index = np.unravel_index(location.position, shape_of(self.reference.outputs[location.output]))
        return Witness(arrays, location.output, tuple(map(int, index)), *values)

    def hunt(
        self, a: Term, b: Term, location: Location, thorough: bool, narrow: Mapping[Number, DType]
    ) -> Witness | None:
        """`a` and `b` are the programs' values at the location, over the flat inputs.

        A trial counts only if the terms differ over the reals and each replay agrees with its term, so a
        difference in rounding, or an overflow on one side, is never reported.
        """
        constants = [float(node.attr) for node in approximate.constants_of(a, b)]
        candidates = trials(self.inputs, constants)
        candidates = chain(
            islice(candidates, _TRIALS_A_ROUND), self._spikes(a, b), candidates if thorough else ()
        )
        replays = 0
        for group in chain([candidates], (self._solved(a, b) for _ in range(thorough))):
            for trial, wanted, got in self._promising(a, b, iter(group)):
                witness = self.replay(trial, location)
                if math.isfinite(got):
                    confirmed = (
                        abs(witness.reference - wanted) + abs(witness.candidate - got) < abs(wanted - got) / 2
                    )
                else:
                    confirmed = math.isfinite(witness.reference) and not math.isfinite(witness.candidate)
                if confirmed:
                    return witness
                if (replays := replays + 1) % _MOST_REPLAYS == 0:
                    break
        return self._hunt_boundary(a, b, location, narrow) if thorough else None

    def _hunt_boundary(
        self, a: Term, b: Term, location: Location, narrow: Mapping[Number, DType]
    ) -> Witness | None:
        """A gap that is less than an output's last place shows only where the two values round apart."""
        dtype = self.reference.outputs[location.output].dtype
        if dtype not in (DType.F16, DType.BF16):
            return None
        if "rounded-constant" in self.context.allowed:
            a, b = approximate.widen_constants((a, b), narrow)
        if "gelu-tanh" in self.context.allowed and approximate.mixes_gelus(a, b):
            a, b = approximate.gelu_by_tanh(a), approximate.gelu_by_tanh(b)
        rounding, replays, has_gap = self.context.tolerance, 0, False
        terms = [a, b, _nudged(a, rounding), _nudged(b, rounding)]
        for number, trial in enumerate(fine_trials(self.inputs)):
            self.context.check_time()
            wanted, got, *others = self._values(terms, trial)
            rounded = abs(others[0] - wanted) + abs(others[1] - got) + rounding * abs(wanted)
            if abs(wanted - got) > 10 * rounded:
                if dtype.fit(wanted) != dtype.fit(got) and math.isfinite(dtype.fit(wanted)):
                    witness, replays = self.replay(trial, location), replays + 1
                    if (witness.reference, witness.candidate) == (dtype.fit(wanted), dtype.fit(got)):
                        return witness
                has_gap = True
            if replays > 4 * _MOST_REPLAYS or (number >= _TRIALS_A_ROUND and not has_gap):
                break
        return None

    def _promising(
        self, a: Term, b: Term, candidates: Iterator[Trial]
    ) -> Iterator[tuple[Trial, float, float]]:
        """Trials on which the terms differ, the clearest of each round first."""
        rounding = self.context.tolerance * ("rounded-constant" in self.context.allowed)
        terms = [a, b, _nudged(a, rounding), _nudged(b, rounding)]
        if "gelu-tanh" in self.context.allowed and approximate.mixes_gelus(a, b):
            terms += [approximate.gelu_by_tanh(a), approximate.gelu_by_tanh(b)]
        while batch := list(islice(candidates, _TRIALS_A_ROUND)):
            scored = []
            for trial in batch:
                self.context.check_time()
                wanted, got, *others = self._values(terms, trial)
                if not math.isfinite(wanted):
                    continue
                gap, size = abs(wanted - got), max(abs(wanted), abs(got))
                if not math.isfinite(got):
                    # Large inputs overflow even float64, which says nothing about the reals.
                    overflows = any(node.op == "exp" for node in walk(b)) and not (
                        trial.is_moderate and self._is_tame(b, trial)
                    )
                    scored += [] if overflows else [(1.0, trial, wanted, got)]
                    continue
                rounded = abs(others[0] - wanted) + abs(others[1] - got)
                is_approximation = len(others) > 2 and abs(others[2] - others[3]) <= gap / 2
                if (
                    gap > max(10 * rounded, 10 * self.context.tolerance * size, 1e-30)
                    and not is_approximation
                ):
                    scored.append((self._clarity(gap, size, trial), trial, wanted, got))
                if scored and scored[-1][0] >= 1:
                    break
            yield from (entry[1:] for entry in sorted(scored, key=lambda entry: -entry[0])[:2])

    def _clarity(self, gap: float, size: float, trial: Trial) -> float:
        """How well a gap will show at the outputs' precision: 1 is as well as any."""
        dtypes = [tensor.dtype for tensor in self.reference.outputs if tensor.dtype.is_float] or [DType.F64]
        dtype = max(dtypes, key=lambda dtype: dtype.epsilon)
        fits = 100 / dtype.limits[1] < size < dtype.limits[1] / 4
        clarity = min(gap / size / max(0.01, 10 * dtype.epsilon), 1)
        return clarity * (1 if trial.is_moderate else 0.5) * (1 if fits else 0.01)

    def _is_tame(self, term: Term, trial: Trial) -> bool:
        """Whether no exponential in the term overflows or vanishes."""
        evaluator = self._evaluator(term, trial)
        exponents = [node.args[0] for node in walk(term) if node.op == "exp"]
        points = {
            axis: np.arange(evaluator.extent(axis.extent)) for exponent in exponents for axis in exponent.free
        }
        found = (np.abs(value.array) for value in evaluator.many(exponents, points))
        return not any(((array > 80) & np.isfinite(array)).any() for array in found)

    def _evaluator(self, term: Term, trial: Trial) -> Evaluator:
        unknowns = {node.attr: math.nan for node in walk(term) if node.op == "scalar"}
        return Evaluator(lambda tensor, at: trial.read(int(tensor.name), at[0]), unknowns)

    def _values(self, terms: list[Term], trial: Trial) -> list[float]:
        return [float(value.array) for value in self._evaluator(terms[0] + terms[1], trial).many(terms, {})]

    def _spikes(self, a: Term, b: Term) -> Iterator[Trial]:
        """Make one element stand out that only one of the terms reads, or that they read in other places."""
        base, reads = ordinary_trials(self.inputs)[0], []
        for term in (a, b):
            seen: set[tuple[int, int]] = set()

            def read(
                tensor: Tensor, at: tuple[np.ndarray, ...], seen: set[tuple[int, int]] = seen
            ) -> np.ndarray:
                if at[0].size <= 1 << 20:
                    seen.update((int(tensor.name), position) for position in np.unique(at[0]).tolist())
                return base.read(int(tensor.name), at[0])

            replace(self._evaluator(term, base), read=read)(term, {})
            reads.append(seen)
        alone, every = sorted(reads[0] ^ reads[1]), sorted(reads[0] | reads[1])
        for element in dict.fromkeys(alone[:2] + alone[-2:] + every[:1] + every[-1:]):
            yield from (replace(base, overrides={element: value}) for value in (8.0, -8.0, 1000.0))

    def _solved(self, a: Term, b: Term) -> Iterable[Trial]:
        x, y = unrolled(a, 500), unrolled(b, 500)
        for model in questions.models(self.context, *((a, b) if x is None or y is None else (x, y))):
            overrides = {(int(load.attr.name), load.args[0].attr): value for load, value in model.items()}
            yield from (replace(base, overrides=overrides) for base in ordinary_trials(self.inputs)[:2])

    def hunt_blind(self, locations: Sequence[Location]) -> Witness | None:
        """With no terms to go by, only a gross difference on ordinary inputs can be told from rounding."""
        dtype = self.reference.outputs[locations[0].output].dtype
        threshold = max(0.02, 30 * dtype.epsilon) if dtype.is_float else 0
        for location in locations:
            replays = [self.replay(trial, location) for trial in ordinary_trials(self.inputs)[:3]]
            size = max(max(abs(w.reference), abs(w.candidate)) for w in replays)
            wrong = [w for w in replays if abs(w.reference - w.candidate) > threshold * size]
            if len(wrong) >= 2:
                return wrong[0]
        return None
