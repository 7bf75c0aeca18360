"""The value domain: what registers and memory hold.

The instruction semantics use values only through `Domain`. `Concrete` holds bits; `symfuse check`
supplies a domain whose floats are symbolic. A value has one entry a lane, or one entry for all lanes.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from symfuse.ptx.arithmetic import Operation, implementation
from symfuse.ptx.syntax import BITS, DTYPES, RAW

Value = Any
Lanes = np.ndarray | slice


class Storage(Protocol):
    """The contents of one region of memory. Offsets are in bytes, and aligned to the whole access."""

    def read(self, offsets: np.ndarray, bits: int, count: int) -> list[Value]: ...

    def write(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> None: ...

    def differs(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> np.ndarray:
        """For each lane, whether memory holds something other than its values."""


class Domain(Protocol):
    def known(self, bits: np.ndarray) -> Value:
        """The value with these bits."""

    def undefined(self, bits: int) -> Value: ...

    def resolve(self, value: Value, use: str) -> np.ndarray:
        """The bits of a value that steers execution. `use` says how, for a message."""

    def peek(self, value: Value) -> np.ndarray:
        """The bits of those lanes that hold no symbolic data."""

    def condition(self, value: Value) -> np.ndarray | None:
        """The truth of a predicate, or None where it depends on symbolic data."""

    def apply(self, operation: Operation, *values: Value) -> Value: ...

    def take(self, value: Value, lanes: Lanes) -> Value: ...

    def put(self, old: Value, lanes: np.ndarray, new: Value, width: int) -> Value:
        """`old`, over `width` lanes, with `new` in some of them."""

    def concatenate(self, values: Sequence[Value], width: int) -> Value:
        """Values of `width` lanes each, end to end."""

    def pack(self, values: Sequence[Value], bits: int) -> Value:
        """Values of `bits` each as one wider value, the first lowest."""

    def unpack(self, value: Value, bits: int, count: int) -> list[Value]: ...

    def matmul(self, a: Value, b: Value, c: Value, shape: Sequence[int], types: Sequence[str]) -> Value:
        """`a @ b + c` for flat values laid out as [warp, m, k], [warp, k, n] and [warp, m, n].

        `types` are those of the result, `a` and `c`, and then that of `b` if it differs from `a`'s.
        A sum of integers wraps, unless its type is `s32.satfinite`.
        """

    def allocate(self, size: int, initial: bytes | None = None) -> Storage: ...


class Bytes:
    """Concrete memory: a view of the caller's array."""

    def __init__(self, data: np.ndarray) -> None:
        self.data = data.reshape(-1).view(np.uint8)

    def _rows(self, size: int) -> np.ndarray:
        return self.data[: len(self.data) // size * size].view(f"V{size}")

    def read(self, offsets: np.ndarray, bits: int, count: int) -> list[Value]:
        size = bits // 8 * count
        rows = self._rows(size).take(offsets // size).view(RAW[bits])
        return list(np.ascontiguousarray(rows.reshape(-1, count).T))

    def write(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> None:
        size = bits // 8 * len(values)
        rows = np.empty((len(offsets), len(values)), RAW[bits])
        for column, value in enumerate(values):
            rows[:, column] = value
        self._rows(size)[offsets // size] = rows.view(f"V{size}").reshape(-1)

    def differs(self, offsets: np.ndarray, bits: int, values: Sequence[Value]) -> np.ndarray:
        held = self.read(offsets, bits, len(values))
        return np.any([old != new for old, new in zip(held, values, strict=True)], axis=0)


def spread(array: np.ndarray, width: int) -> np.ndarray:
    """One entry a lane."""
    return array if len(array) == width else np.repeat(array, width)


class Concrete:
    """Values are their bits. What was never written reads as all ones, which is a NaN in every float type."""

    def known(self, bits: np.ndarray) -> Value:
        return bits

    def undefined(self, bits: int) -> Value:
        return ~np.zeros(1, RAW[bits])

    def resolve(self, value: Value, use: str) -> np.ndarray:
        return value

    def peek(self, value: Value) -> np.ndarray:
        return value

    def condition(self, value: Value) -> np.ndarray | None:
        return value

    def apply(self, operation: Operation, *values: Value) -> Value:
        function = implementation(operation)
        assert function is not None  # The decoder has checked.
        return function(*values)

    def take(self, value: Value, lanes: Lanes) -> Value:
        return value if len(value) == 1 else value[lanes]

    def put(self, old: Value, lanes: np.ndarray, new: Value, width: int) -> Value:
        result = old.copy() if len(old) == width else np.repeat(old, width)
        result[lanes] = new
        return result

    def concatenate(self, values: Sequence[Value], width: int) -> Value:
        return np.concatenate([spread(value, width) for value in values])

    def pack(self, values: Sequence[Value], bits: int) -> Value:
        rows = np.empty((max(map(len, values)), len(values)), RAW[bits])
        for column, value in enumerate(values):
            rows[:, column] = value
        return rows.view(RAW[bits * len(values)]).reshape(-1)

    def unpack(self, value: Value, bits: int, count: int) -> list[Value]:
        return list(np.ascontiguousarray(value).view(RAW[bits]).reshape(-1, count).T.copy())

    def matmul(self, a: Value, b: Value, c: Value, shape: Sequence[int], types: Sequence[str]) -> Value:
        warps, m, n, k = shape
        result, operand, accumulator, other = (*types, types[1])[:4]
        result, _, saturates = result.partition(".")
        wide: Any = np.int64 if result == "s32" else np.float32
        if operand == "tf32":  # The hardware ignores the low 13 bits.
            a, b = a & 0xFFFFE000, b & 0xFFFFE000
        left = spread(a, warps * m * k).view(DTYPES[operand]).astype(wide).reshape(warps, m, k)
        right = spread(b, warps * k * n).view(DTYPES[other]).astype(wide).reshape(warps, k, n)
        total = (left @ right).reshape(-1) + c.view(DTYPES[accumulator])
        total = total.clip(-(1 << 31), (1 << 31) - 1) if saturates else total
        return total.astype(DTYPES[result], copy=False).view(RAW[BITS[result]])

    def allocate(self, size: int, initial: bytes | None = None) -> Storage:
        if initial is None:
            return Bytes(np.full(size, 255, np.uint8))
        return Bytes(np.frombuffer(initial.ljust(size, b"\0"), np.uint8).copy())
