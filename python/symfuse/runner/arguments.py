"""Random arguments that every machine makes alike from a short description."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES: dict[str, np.dtype] = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "i1": np.dtype(np.bool_),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
KINDS = ("act", "weight", "gain", "unit", "positive", "mask", "index", "distinct")
# A value is drawn from a table, by the raw output of a bit generator. Unlike NumPy's distributions, that
# stream is the same in every release, so a bundle's reference outputs stay true on another machine.
_LEVELS = 1 << 16


@dataclass(frozen=True)
class Argument:
    """One input of a function. `kind` says how its values are drawn:

    act       normal, times `amount`          positive  about 0.1 to 4
    weight    normal, over sqrt(`amount`)     mask      0 or -inf (true or false); the first key is kept
    gain      about 1                         index     whole numbers below `amount`
    unit      between -1 and 1                distinct  as `index`, but none twice before all once

    A `scalar` is passed by value, not as a tensor.
    """

    kind: str
    shape: tuple[int, ...]
    dtype: str
    amount: float = 1
    scalar: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize

    def make(self, seed: int) -> np.ndarray:
        array = aligned_empty(self.shape, DTYPES[self.dtype])
        bits = np.random.PCG64(seed).random_raw(-(-array.size // 4))
        flat = array.reshape(-1)
        if self.kind == "index":
            flat[:] = bits.view("<u2")[: array.size] * np.int64(self.amount) // _LEVELS
            return array
        if self.kind == "distinct":
            order = np.argsort(np.random.PCG64(seed).random_raw(int(self.amount)), kind="stable")
            flat[:] = np.resize(order, array.size)
            return array
        table, levels = self._table(), bits.view("<u2")
        # `take` widens its indices to 64 bits, which is much faster on pieces that stay in the cache.
        for start in range(0, array.size, _LEVELS):
            piece = flat[start : start + _LEVELS]
            table.take(levels[start : start + piece.size], out=piece, mode="wrap")
        if self.kind == "mask" and array.size:
            np.atleast_1d(array)[..., 0] = table[0]
        return array

    def _table(self) -> np.ndarray:
        normal, dtype = _normal_quantiles(), DTYPES[self.dtype]
        if self.kind == "mask":
            return (normal < 0.8 if "i" in self.dtype else np.where(normal < 0.8, 0, -np.inf)).astype(dtype)
        if self.kind == "weight":
            return (normal / math.sqrt(self.amount)).astype(dtype)
        if self.kind == "gain":
            return (1 + 0.1 * normal).astype(dtype)
        if self.kind == "unit":
            return np.cos(3 * normal).astype(dtype)
        if self.kind == "positive":
            return (0.1 + np.abs(normal)).astype(dtype)
        return (normal * self.amount).astype(dtype)


def make_arguments(arguments: Sequence[Argument], first_seed: int = 0) -> list[np.ndarray]:
    return [argument.make(seed) for seed, argument in enumerate(arguments, first_seed)]


def aligned_empty(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """An array on a 64-byte boundary, which every contender can read where it lies."""
    length = math.prod(shape) * dtype.itemsize
    memory = np.empty(length + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + length].view(dtype).reshape(shape)


@functools.cache
def _normal_quantiles() -> np.ndarray:
    quantile = statistics.NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / _LEVELS) for level in range(_LEVELS)])
