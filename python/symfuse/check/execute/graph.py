"""One SSA graph of scalar operations over the reals, which both programs are executed into.

A value is a 32-bit id, and whole arrays of nodes are made at once. Negative ids are elements of inputs, and
take no storage. Low ids are poisons (undefined or unmodelled values) and constants. The rest are nodes: the
algebra's element-wise operators, and

| op | a | b | c |
|---|---|---|---|
| `fma` | factor | factor | addend |
| `dot` | vector | vector | addend |
| `sum`, `max`, `min`, `prod`, `argmax` | vector | | |
| `growth`, which is exp(p * a - q * b) | operand | operand | (p, q), by its place in `rates` |
| `wrap`, the value in a range that is congruent to an integer | integer | least | length |
| `bitand`, `bitor`, `bitxor` | integer | integer | |
| `gather`, the element `index * stride` after another | element of an input | index | stride |
| `pick` | vector | index | |

A vector is a place in `pool` that holds a length and then that many ids.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from symfuse.algebra import OPERATORS, REDUCTIONS, DType
from symfuse.algebra.domains import PARTIAL
from symfuse.check.arrays import distinct, ranges
from symfuse.prove.approximate import Number
from symfuse.prove.context import Context, TooLarge
from symfuse.ptx.pages import grown

ARITIES = {"not": 1, "wrap": 3, "bitand": 2, "bitor": 2, "bitxor": 2}
NAMES = [
    "input",
    "poison",
    "const",
    "fma",
    "dot",
    "growth",
    "gather",
    "pick",
    *ARITIES,
    *OPERATORS,
    *REDUCTIONS,
]
CODES = {name: code for code, name in enumerate(NAMES)}
FIRST_CONSTANT, FIRST_NODE = 1 << 12, 1 << 17
ZERO, ONE, MINUS_ONE = range(FIRST_CONSTANT, FIRST_CONSTANT + 3)
CAPACITY = 1 << 28
_FIRST_LENGTH = 1 << 22

Sameness = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Says which pairs of ids are the same expression."""


@dataclass(frozen=True)
class Poison:
    """`kind` is the verdict if the value reaches an output: `undefined` or `unsupported`.

    `is_gather` says that the value is read at an index that may be out of range.
    """

    kind: str
    message: str
    is_gather: bool = False


def one(identifier: int) -> np.ndarray:
    return np.array([identifier], np.int32)


def is_special(ids: np.ndarray) -> np.ndarray:
    return ids.view(np.uint32) < FIRST_NODE


def is_constant(ids: np.ndarray) -> np.ndarray:
    return (ids >= FIRST_CONSTANT) & (ids < FIRST_NODE)


def is_poison(ids: np.ndarray) -> np.ndarray:
    return ids.view(np.uint32) < FIRST_CONSTANT


class Graph:
    """The arrays grow with the graph, so a reference to one does not outlive the making of a node."""

    def __init__(self, context: Context, limits: Mapping[int, tuple[float, float]] | None = None) -> None:
        """`limits` has the least and the greatest value of each integer input."""
        self.context, self.limits = context, limits or {}
        # For each node whose bounds are known, their place in `bounds`.
        self.bounded, self.bounds, self.bounds_size = np.zeros(1, np.int32), np.zeros(2, np.longdouble), 2
        self.recent: dict[tuple[str, bytes, bytes], np.ndarray] = {}
        self.made: set[int] = set()
        # While kernels run, each array of nodes that is made at once is noted.
        self.executed: list[range] = []
        self.is_executing = False
        self.op = np.zeros(_FIRST_LENGTH, np.uint8)
        self.a, self.b, self.c, self.pool = (np.zeros(_FIRST_LENGTH, np.int32) for _ in range(4))
        self.op[1:FIRST_CONSTANT], self.op[FIRST_CONSTANT:FIRST_NODE] = CODES["poison"], CODES["const"]
        self.size, self.pool_size = FIRST_NODE, 1
        self.poisons: dict[Poison, int] = {}
        self.numbers: dict[int, Number] = {}
        self.narrow: dict[Number, DType] = {}
        self.values = np.full(FIRST_NODE, np.nan)
        self.rates: dict[tuple[int, int], int] = {}
        self.inputs: list[tuple[int, int]] = []
        self._input_starts = [0]
        self._constants: dict[Number | str, int] = {}
        # Folding x + inf or x * 0 is right only while no node can be infinite.
        self.all_finite = True
        # And x > lowest only while no node can be that value, as a mask makes it.
        self.holds_lowest = False
        self.first_partial, self.is_total = CAPACITY, np.zeros(_FIRST_LENGTH, bool)
        for number in (0, 1, -1):
            self.constant(number)
        self.nan = self.constant(math.nan)

    def poison(self, kind: str, message: str, is_gather: bool = False) -> int:
        poison = Poison(kind, message, is_gather)
        if poison not in self.poisons and len(self.poisons) + 1 >= FIRST_CONSTANT:
            raise TooLarge("too many places read undefined values")
        return self.poisons.setdefault(poison, len(self.poisons) + 1)

    def poison_of(self, identifier: int) -> Poison:
        return list(self.poisons)[identifier - 1]

    def constant(self, value: Number, dtype: DType = DType.F64) -> int:
        """`dtype` is the type that the value was written in, which says how it may have been rounded."""
        number = Fraction(value) if isinstance(value, Fraction) or math.isfinite(value) else value
        if dtype is DType.F16 and number == dtype.limits[0] and self.context.assume("lowest-as-infinity"):
            number = Fraction(DType.F32.limits[0])
        if dtype in (DType.F16, DType.BF16):
            self.narrow[number] = dtype
        key = number if number == number else "nan"
        if key not in self._constants:
            identifier = self._constants[key] = FIRST_CONSTANT + len(self._constants)
            if identifier >= FIRST_NODE or (isinstance(number, Fraction) and abs(number) > 1e300):
                raise TooLarge("the programs compute too many, or too large, constants")
            self.numbers[identifier], self.values[identifier] = number, float(number)
        return self._constants[key]

    def constants(self, values: np.ndarray, dtype: DType = DType.F64) -> np.ndarray:
        exact = values if values.dtype.kind in "iu" else values.astype(np.float64)
        found, inverse = np.unique(exact, return_inverse=True)
        return np.array([self.constant(value, dtype) for value in found.tolist()], np.int32)[inverse]

    def elements(self, tensor: int, drift: int, size: int, positions: np.ndarray) -> np.ndarray:
        """Elements of input number `tensor`, which has `size` of them; see `bundle` for the drift."""
        if (tensor, drift) not in self.inputs:
            self.inputs.append((tensor, drift))
            self._input_starts.append(self._input_starts[-1] + size)
            if self._input_starts[-1] >= 1 << 31:
                raise TooLarge("the inputs have too many elements")
        return (-1 - self._input_starts[self.inputs.index((tensor, drift))] - positions).astype(np.int32)

    def locate(self, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For ids of input elements: the entry of `inputs`, and the position."""
        flat, starts = ~elements, np.array(self._input_starts, np.int32)
        low, high = np.searchsorted(starts, [flat.min(), flat.max()], side="right") - 1
        which = np.full(1, low) if low == high else np.searchsorted(starts, flat, side="right") - 1
        return which, flat - starts[which]

    def codes(self, ids: np.ndarray) -> np.ndarray:
        return self.op.take(ids, mode="clip")

    def value_of(self, ids: np.ndarray) -> np.ndarray:
        """The value of each constant, and NaN for anything else."""
        return self.values[np.where(is_special(ids), ids, 0)]

    def nodes(self, op: str, *operands: np.ndarray, share: bool = False) -> np.ndarray:
        """New nodes, as given. With `share`, lanes that have the same operands get the same node."""
        count, inverse = max(map(len, operands)), None
        if share and count > 1:
            if op in OPERATORS and OPERATORS[op].commutative:
                operands = np.minimum(*operands), np.maximum(*operands)
            first, inverse = distinct(operands)
            operands, count = tuple(item if len(item) == 1 else item[first] for item in operands), len(first)
        start, self.size = self.size, self.size + count
        if self.size > CAPACITY:
            raise TooLarge(f"the part that must be executed has over {CAPACITY:,} operations")
        if self.size > len(self.op):
            tables = self.op, self.a, self.b, self.c, self.is_total
            self.op, self.a, self.b, self.c, self.is_total = (grown(table, self.size) for table in tables)
        self.op[start : self.size] = CODES[op]
        if self.is_executing:
            self.executed.append(range(start, self.size))
        self.made.add(CODES[op])
        if op in PARTIAL:
            self.first_partial = min(self.first_partial, start)
        for field, operand in zip((self.a, self.b, self.c), operands, strict=False):
            field[start : self.size] = operand
        ids = np.arange(start, self.size, dtype=np.int32)
        return ids if inverse is None else ids[inverse]

    def vectors(self, ids: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Store the rows of a matrix, or consecutive runs of the given lengths."""
        count = len(ids if lengths is None else lengths)
        start, self.pool_size = self.pool_size, self.pool_size + ids.size + count
        if self.pool_size > CAPACITY:
            raise TooLarge(f"the part that must be executed has over {CAPACITY:,} operands")
        self.pool = grown(self.pool, self.pool_size)
        if lengths is None:
            rows = self.pool[start : self.pool_size].reshape(count, -1)
            rows[:, 0], rows[:, 1:] = ids.shape[1], ids
            return np.arange(start, self.pool_size, rows.shape[1], dtype=np.int32)
        places = start + np.cumsum(lengths + 1) - lengths - 1
        self.pool[places], self.pool[ranges(places + 1, lengths)] = lengths, ids
        return places.astype(np.int32)

    def contents(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids in some vectors, end to end, and the length of each."""
        lengths = self.pool[vectors]
        if len(lengths) and (lengths == lengths[0]).all():
            return self.pool[(vectors[:, None] + np.arange(1, lengths[0] + 1)).reshape(-1)], lengths
        return self.pool[ranges(vectors + 1, lengths)], lengths
