"""The inputs of the numerical gate. Each element is a hash of its position, so no tensor is ever held."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from symfuse.algebra import DType, Tensor, Term, tensors_of, walk
from symfuse.algebra.evaluate import Evaluator, Reader

DEFAULT_SIZE = 37
_NOISE = np.random.default_rng(0).standard_normal(65521).astype(np.float32)


def noise_at(tensor: Tensor, subscripts: tuple[np.ndarray, ...], stream: int = 1) -> np.ndarray:
    """Standard normal values. Each stream has its own."""
    seed = np.asarray(zlib.crc32(tensor.name.encode()) % len(_NOISE))
    for dimension, subscript in enumerate(subscripts):
        seed = seed + subscript * (2 * dimension + 1) ** 9 % len(_NOISE)
    return _NOISE.take(seed * stream, mode="wrap")


@dataclass(frozen=True)
class Scenario:
    """Each float input is `scale * noise + offset`; `special` has its own scale. `masked` ones hold -inf.

    `position` is the value of each integer of rank 0.
    """

    name: str
    scale: float = 1
    offset: float = 0
    special: Mapping[Tensor, float] = field(default_factory=dict)
    masked: frozenset[Tensor] = frozenset()
    position: int = 700

    def reader(self, extent: Evaluator, wobble: float = 0) -> Reader:
        def read(tensor: Tensor, subscripts: tuple[np.ndarray, ...]) -> np.ndarray:
            noise = noise_at(tensor, subscripts)
            if tensor.dtype is DType.BOOL:
                return np.asarray(noise > -0.5)
            if not tensor.dtype.is_float and not tensor.shape:
                return np.asarray(self.position).clip(*tensor.dtype.limits).astype(np.int64)
            if not tensor.dtype.is_float:
                return np.asarray(noise * 5 + 4).clip(*tensor.dtype.limits).astype(np.int64)
            values = np.asarray(noise * self.special.get(tensor, self.scale) + self.offset)
            if tensor in self.masked and subscripts:
                early = subscripts[-1] < extent.extent(tensor.shape[-1]) // 2
                values = np.where(early | (noise > 1), -np.inf, values)
            values = values.astype(tensor.dtype.numpy)
            return (
                values.astype(np.float64) * (1 + wobble * noise_at(tensor, subscripts, 7))
                if wobble
                else values
            )

        return read


def scenarios(term: Term) -> Iterator[Scenario]:
    inputs = [tensor for tensor in tensors_of(term) if tensor.dtype.is_float]
    yield Scenario("ordinary")
    yield Scenario("large", 40, position=21)
    yield Scenario("tiny", 1e-2 if any(tensor.dtype is DType.F16 for tensor in inputs) else 1e-6)
    yield Scenario("offset", 1, 100, position=0)
    for tensor in inputs[:3]:
        yield Scenario(f"large {tensor.name}", 1 / 16, special={tensor: 2000})
    if added := frozenset(_added_under_exp(term)):
        yield Scenario("masked", masked=added)


def _added_under_exp(term: Term) -> Iterator[Tensor]:
    """The inputs in which -inf is a mask."""
    added = {node.args[0] for node in walk(term) if node.op == "exp"}
    for node in reversed(list(walk(term))):
        if node in added and node.op == "load" and node.dtype.is_float:
            yield node.attr
        elif node in added:
            added.update({"add": node.args, "sub": node.args[:1], "cast": node.args}.get(node.op, ()))


def spread(extent: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, extent - 1, min(count, extent)).astype(np.int64))
