"""The inputs that both programs share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from symfuse.algebra import DType, Tensor
from symfuse.check.execute.bundle import Bundle, Known
from symfuse.check.execute.graph import Graph
from symfuse.check.execute.storage import Elements, Source
from symfuse.check.sides import Formula, shape_of
from symfuse.prove.polynomials import REAL

_MOST_LITERAL_VALUES = 256
Ranges = Mapping[int, tuple[int, int]]
"""For some integer inputs, by number: the least and the greatest value that they hold."""


def confined(values: np.ndarray, limits: tuple[int, int] | None) -> np.ndarray:
    """Integers wrapped into a range."""
    if limits is None or (span := limits[1] - limits[0] + 1) >= 1 << 62:
        return values if limits is None else values.clip(*limits)
    return np.asarray((values.astype(np.int64) - limits[0]) % span + limits[0]).astype(values.dtype)


@dataclass(frozen=True, eq=False)
class Input:
    """`data` fixes the value of a large constant, which proofs treat as one more input."""

    shape: tuple[int, ...]
    dtype: DType
    data: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Inputs:
    def __init__(self, tensors: Sequence[Tensor], ranges: Ranges | None = None) -> None:
        self.ranges = ranges or {}
        self.all = [Input(shape_of(tensor), tensor.dtype) for tensor in tensors]
        self.count = len(self.all)
        self._constants: dict[int, int | None] = {}

    @property
    def limits(self) -> dict[int, tuple[float, float]]:
        inputs = enumerate(self.all[: self.count])
        return {n: self.ranges.get(n, entry.dtype.limits) for n, entry in inputs if not entry.dtype.is_float}

    def flat(self, number: int) -> Tensor:
        return Tensor(str(number), (self.all[number].size,), REAL)

    def source(self, graph: Graph, number: int) -> Source:
        return Elements(graph, number, self.all[number].size)

    def constant_sources(self, graph: Graph, bundle: Bundle, formula: Formula) -> dict[Tensor, Source]:
        tensors = formula.program.inputs[len(formula.inputs) :]
        return {
            t: self._constant(graph, bundle, data, t.dtype)
            for t, data in zip(tensors, formula.constants, strict=True)
        }

    def number_of(self, data: np.ndarray | bytes, dtype: DType) -> int | None:
        """The input that stands for a constant with too many values to spell out."""
        if id(data) not in self._constants:
            self._constants[id(data)] = None
            array = np.frombuffer(data, dtype.numpy) if isinstance(data, bytes) else data.reshape(-1)
            if len(np.unique(array.astype(np.float64))) > _MOST_LITERAL_VALUES:
                known = (
                    n
                    for n, other in enumerate(self.all)
                    if other.data is not None and np.array_equal(other.data, array)
                )
                self._constants[id(data)] = next(known, len(self.all))
                self.all += [Input(array.shape, dtype, array)] * (self._constants[id(data)] == len(self.all))
        return self._constants[id(data)]

    def _constant(self, graph: Graph, bundle: Bundle, data: np.ndarray, dtype: DType) -> Source:
        if (number := self.number_of(data, dtype)) is not None:
            return self.source(graph, number)
        return lambda positions, drift: graph.constants(
            data.reshape(-1)[bundle.fixed(Known(positions, drift))], dtype
        )
