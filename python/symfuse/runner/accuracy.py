"""How far outputs are from a reference."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Of the largest output. Each is some tens of roundings at that type, which a chain of layers uses up.
_TOLERANCES = {"bf16": 4e-2, "f16": 5e-3, "f32": 1e-4, "f64": 1e-11}


def tolerance(dtypes: Iterable[str]) -> float:
    """The error allowed to a function whose tensors have these types: that of the coarsest."""
    return max((_TOLERANCES.get(dtype, 0.0) for dtype in dtypes), default=0.0)


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a share of the largest finite expected value.

    It is infinite if the shapes differ, if integers differ at all, or if an infinity or NaN is in one only.
    """
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind in "biu":
        return 0.0 if np.array_equal(actual.astype(expected.dtype), expected) else math.inf
    with np.errstate(over="ignore"):
        # A value beyond the range of the output's type is rightly an infinity.
        finite = np.isfinite(rounded := expected.astype(actual.dtype).astype(np.float64))
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    if not np.array_equal(actual[~finite], rounded[~finite], equal_nan=True):
        return math.inf
    difference = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    if math.isnan(difference):
        return math.inf
    return difference / (float(np.abs(expected[finite]).max(initial=0)) or 1.0)


@dataclass(frozen=True)
class Reference:
    """Expected outputs. Of a large one it may hold only a sample, so that a bundle stays small."""

    shapes: list[tuple[int, ...]]
    samples: list[np.ndarray]

    @staticmethod
    def of(outputs: Sequence[np.ndarray]) -> "Reference":
        return Reference([output.shape for output in outputs], [output.reshape(-1) for output in outputs])

    def sampled(self, limit: int) -> "Reference":
        """At most `limit` elements of each output of a whole reference."""
        return Reference(self.shapes, [_sample(output, limit) for output in self.samples])

    def error(self, outputs: Sequence[np.ndarray]) -> float:
        if [output.shape for output in outputs] != self.shapes:
            return math.inf
        worst = 0.0
        for output, sample in zip(outputs, self.samples):
            if sample.size < output.size and np.isfinite(sample).all() and np.isnan(output).any():
                return math.inf
            worst = max(worst, relative_error(_sample(output.reshape(-1), sample.size), sample))
        return worst

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, *(np.array(shape, np.int64) for shape in self.shapes), *self.samples)
        return file.getvalue()

    @staticmethod
    def load(path: Path) -> "Reference":
        with np.load(path) as archive:
            arrays = [archive[f"arr_{number}"] for number in range(len(archive))]
        count = len(arrays) // 2
        return Reference([tuple(shape.tolist()) for shape in arrays[:count]], arrays[count:])


def _sample(flat: np.ndarray, count: int) -> np.ndarray:
    """One element from each of `count` equal stretches, at a random place so that no lane is missed."""
    if flat.size <= count:
        return flat
    bounds = np.arange(count + 1) * flat.size // count
    offsets = (np.random.PCG64(0).random_raw(count) >> 1).astype(np.int64) % np.diff(bounds)
    return flat[bounds[:-1] + offsets]
