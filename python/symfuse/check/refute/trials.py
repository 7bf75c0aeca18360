"""Trial values for the inputs, to tell two terms apart over the reals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from symfuse.check.execute.inputs import Inputs, confined
from symfuse.prove.gate.stress import PERIOD, Distribution, fitted, noise

_FINE_SEEDS = 45


@dataclass(frozen=True)
class Trial:
    """Values for every input: a distribution for each, over periodic noise, and some elements set by hand.

    Nothing is stored, so trying one location of a large program costs only what that location reads.
    """

    inputs: Inputs
    distributions: tuple[Distribution, ...]
    seed: int = 0
    is_moderate: bool = True
    overrides: dict[tuple[int, int], float] = field(default_factory=dict)

    def read(self, number: int, positions: np.ndarray) -> np.ndarray:
        entry = self.inputs.all[number]
        if entry.data is not None:
            return entry.data.reshape(-1)[positions]
        values = np.array(
            fitted(self.distributions[number](noise(self.seed, number)[positions % PERIOD]), entry.dtype)
        )
        for (tensor, position), value in self.overrides.items():
            if tensor == number:
                values[positions == position] = np.clip(value, *entry.dtype.limits)
        return confined(values, self.inputs.ranges.get(number))

    def arrays(self) -> tuple[np.ndarray, ...]:
        found = []
        for number, entry in enumerate(self.inputs.all[: self.inputs.count]):
            period = replace(self, overrides={}).read(number, np.arange(min(entry.size, PERIOD)))
            array = np.resize(period, entry.size)
            for (tensor, position), value in self.overrides.items():
                if tensor == number:
                    array[position] = np.clip(value, *entry.dtype.limits)
            found.append(confined(array, self.inputs.ranges.get(number)).reshape(entry.shape))
        return tuple(found)


def _scaled(scale: float, shift: float = 0) -> Distribution:
    return lambda noise: noise * scale + shift


def _one_sided(scale: float) -> Distribution:
    return lambda noise: (np.abs(noise) + 0.1) * scale


def ordinary_trials(inputs: Inputs) -> list[Trial]:
    """Inputs on which floating point is well behaved."""
    kinds = [_scaled(1), _scaled(0.25), _one_sided(0.5), _one_sided(-0.5), _scaled(4)]
    return [Trial(inputs, (kind,) * inputs.count, seed) for seed, kind in enumerate(kinds)]


def trials(inputs: Inputs, constants: Sequence[float]) -> Iterator[Trial]:
    """Ordinary inputs; the ends of ranges; large, tiny and tied inputs; and the programs' constants."""
    yield from ordinary_trials(inputs)
    for end in (1, 0) if inputs.ranges else ():
        # An integer is four times what its distribution gives.
        ends = {number: _scaled(0, limits[end] / 4) for number, limits in inputs.ranges.items()}
        yield Trial(inputs, tuple(ends.get(number, _scaled(1)) for number in range(inputs.count)))
    kinds = [(_scaled(scale), scale <= 10) for scale in (10, 1e-2, 1e-3, 1e-5, 100, 1e3, 1e-8, 1e6, 0)]
    kinds += [(_one_sided(scale), abs(scale) <= 10) for scale in (10, -10, 1e3, -1e3)] + [(np.rint, True)]
    for size in sorted({abs(value) for value in constants if 1e-38 < abs(value) < 1e38} - {1})[:24]:
        for value in (size, -size):
            kinds += [
                (_scaled(spread * size, shift * value), size <= 10)
                for spread, shift in ((0, 1), (0.2, 1), (0.2, 3))
            ]
    for kind, is_moderate in kinds:
        yield Trial(inputs, (kind,) * inputs.count, 0, is_moderate)
    for kind, is_moderate in kinds if inputs.count > 1 else ():
        for number in range(min(inputs.count, 4)):
            mixed = tuple(kind if other == number else _scaled(1) for other in range(inputs.count))
            yield Trial(inputs, mixed, number, is_moderate)
    for seed in range(5, 45):
        yield Trial(inputs, (_scaled(1 + seed % 3),) * inputs.count, seed)


def fine_trials(inputs: Inputs) -> Iterator[Trial]:
    """Many ordinary inputs; then subnormal ones, where a product that is otherwise exact has to be
    rounded."""
    for seed in range(_FINE_SEEDS):
        for scale in (1, 0.3, 3, 0.7, 1.7, 0.1, 9, 0.45):
            yield Trial(inputs, (_scaled(scale),) * inputs.count, seed)
    for number, entry in enumerate(inputs.all[: inputs.count]):
        if entry.dtype.is_float:
            least = _scaled(16 * entry.dtype.epsilon / entry.dtype.limits[1] * 4)
            for seed in range(_FINE_SEEDS):
                yield Trial(
                    inputs, tuple(least if n == number else _scaled(1) for n in range(inputs.count)), seed
                )
