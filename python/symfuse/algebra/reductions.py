"""The table of reductions. Everything known about one stands in its entry."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfuse.algebra.dtypes import DType
from symfuse.algebra.operators import OPERATORS

Apply = Callable[..., Any]
State = Sequence[Any]


@dataclass(frozen=True)
class Reduction:
    """A fold along an axis, in any order and grouping. Its state is a tuple, whose first part is the result.

    `empty` is the state of no elements of a type, and `enter` makes that of one from two terms: the element
    and its position. A state of one part names the `operator` that combines two of them. A longer one has a
    `merge`, which gets a function that applies an operator by name, so that one definition serves NumPy's
    arrays, a core's vectors and a thread's registers.

    `cost` is that of combining, in fused multiply-adds. An `idempotent` reduction may take an element twice.
    A common factor of the elements can be drawn out of a `linear` one. The state of one that `ranks` is the
    best few elements with their positions, in order, and the back ends keep that as they see fit.
    """

    name: str
    empty: Callable[[DType], tuple[float, ...]]
    operator: str = ""
    enter: Callable[[Any, Any], State] = lambda element, position: (element,)
    merge: Callable[[Apply, State, State], State] | None = None
    cost: float = 0.5
    idempotent: bool = False
    linear: bool = False
    ranks: bool = False

    @property
    def selects(self) -> bool:
        """Whether it only picks among its elements, and so never rounds."""
        return self.idempotent or self.ranks

    def identity(self, dtype: DType) -> float:
        """The result over no elements."""
        return self.empty(dtype)[0]

    def combine(self, apply: Apply, a: State, b: State) -> State:
        return self.merge(apply, a, b) if self.merge else (apply(self.operator, a[0], b[0]),)

    def fold(self, parts: Sequence[np.ndarray], empty: Sequence[float]) -> State:
        """Combine states along the last dimension of their parts, which have one shape."""
        if self.merge is None:
            ufunc: Any = OPERATORS[self.operator].numpy
            return (ufunc.reduce(parts[0], axis=-1, initial=empty[0]),)
        *shape, length = parts[0].shape
        padding = (*shape, (1 << max(0, length - 1).bit_length()) - length)
        state: State = [
            np.concatenate([part, np.full(padding, fill, part.dtype)], -1)
            for part, fill in zip(parts, empty, strict=True)
        ]
        while state[0].shape[-1] > 1:
            even, odd = ([part[..., start::2] for part in state] for start in (0, 1))
            state = self.merge(on_arrays, even, odd)
        return [part[..., 0] for part in state]

    def running(self, dtype: DType, elements: np.ndarray, decays: np.ndarray | None = None) -> np.ndarray:
        """The folds of the first 0, 1, 2, ... elements along the last dimension. `decays` scale a sum."""
        if decays is None:
            ufunc: Any = OPERATORS[self.operator].numpy
            folds = ufunc.accumulate(elements, axis=-1)
        else:
            folds, decays = map(np.array, np.broadcast_arrays(elements, decays))
            for step in range(1, folds.shape[-1]):
                folds[..., step] += decays[..., step] * folds[..., step - 1]
        return np.concatenate([np.full((*folds.shape[:-1], 1), self.identity(dtype), folds.dtype), folds], -1)


def on_arrays(name: str, *operands: np.ndarray) -> np.ndarray:
    return OPERATORS[name].numpy(*operands)


def _ends(dtype: DType) -> tuple[float, float]:
    """In a register, an index has 64 bits."""
    return (-math.inf, math.inf) if dtype.is_float else (DType.I64 if dtype is DType.INDEX else dtype).limits


def _first_greatest(apply: Apply, a: State, b: State) -> State:
    """As in NumPy and PyTorch, NaN beats every number, and the earlier of two equals wins."""

    def beats(x: Any, y: Any) -> Any:
        return apply("or", apply("lt", y, x), apply("and", apply("ne", x, x), apply("eq", y, y)))

    (i, x), (j, y) = a, b
    position = apply("select", beats(x, y), i, apply("select", beats(y, x), j, apply("minimum", i, j)))
    return position, apply("maximum", x, y)


_REDUCTIONS = [
    Reduction("sum", lambda dtype: (0,), "add", linear=True),
    Reduction("prod", lambda dtype: (1,), "mul"),
    Reduction("max", lambda dtype: (_ends(dtype)[0],), "maximum", cost=1.5, idempotent=True),
    Reduction("min", lambda dtype: (_ends(dtype)[1],), "minimum", cost=1.5, idempotent=True),
    # The empty state wins only where every element is the lowest value, and position 0 is then the answer.
    Reduction(
        "argmax",
        lambda dtype: (0, _ends(dtype)[0]),
        enter=lambda element, position: (position, element),
        merge=_first_greatest,
        cost=12,
        idempotent=True,
    ),
    Reduction("nth", lambda dtype: (_ends(dtype)[0],), cost=1, ranks=True),
    Reduction(
        "argnth",
        lambda dtype: (0, _ends(dtype)[0]),
        enter=lambda element, position: (position, element),
        cost=1,
        ranks=True,
    ),
]

REDUCTIONS = {reduction.name: reduction for reduction in _REDUCTIONS}
