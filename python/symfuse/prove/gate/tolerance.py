"""How far from a term's value floating point may put an honest implementation of it.

`Meant` gives the value: float64, but for the roundings that decide the answer. `Written` gives what the term
computes at its own types. `Shaken` adds to every step a little more error than a careful kernel makes there,
so the distance between it and `Meant` is the allowance, however the term amplifies or cancels errors.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from symfuse.algebra import Axis, DType, Term, walk
from symfuse.algebra.evaluate import Evaluator, Values
from symfuse.algebra.jumps import jumps
from symfuse.algebra.operators import Accuracy

_ULPS = 8
_MOST_ADDENDS = 1 << 24
_SIGNS = np.random.default_rng(0).choice([-1, 1], 65521) * np.random.default_rng(1).uniform(0.5, 1, 65521)


def deciding(term: Term) -> frozenset[Term]:
    """The values whose rounding decides the answer: the marked ones, and those on the way to a jump."""
    # (x + c) - c rounds on purpose. With data in place of c, it is only an inaccurate x.
    steps = (j for j in jumps(term) if j.op not in ("add", "sub") or j.args[1].op == "const")
    found = {node for jump in steps for node in jump.args}
    for node in reversed(list(walk(term))):
        if node in found and not (node.is_reduction and node.accuracy > Accuracy.EXACT):
            found.update(node.args)
    found.update(node.args[0] for node in walk(term) if node.op == "rounded")
    return frozenset(node for node in found if node.dtype.is_float)


def _tails(term: Term) -> frozenset[Term]:
    """The expm1 and log1p in the tails of ELU, softplus and their kin, where only absolute error matters."""
    branches = {arg for node in walk(term) if node.op == "select" for arg in node.args[1:]}
    for node in reversed(list(walk(term))):
        if node in branches and node.op in ("mul", "cast"):
            branches.update(node.args)
    return frozenset(
        node
        for node in walk(term)
        if (node.op == "expm1" and node in branches) or (node.op == "log1p" and node.args[0].op == "exp")
    )


def _tiny(dtype: DType) -> float:
    """What underflow may lose. A GPU may flush the subnormals of every type but f16."""
    own = {DType.F8E4M3: 2.0**-9, DType.F8E5M2: 2.0**-16, DType.F16: 2.0**-24, DType.F64: 2.0**-1022}
    return own.get(dtype, 2.0**-126)


def least_error(dtype: DType, scale: np.ndarray | float) -> np.ndarray | float:
    """The error that is allowed in any result of this type, beside others of size `scale`."""
    if not dtype.is_float:
        return 0.0
    return (1 if dtype.is_f8 else 2 if dtype.bits == 16 else 32) * dtype.epsilon * scale + 2 * _tiny(dtype)


def _addends(evaluator: Evaluator, node: Term, body: Values, axes: tuple[Axis, ...]) -> np.ndarray:
    array = body.along((*axes, node.attr))
    return np.broadcast_to(array, (*array.shape[:-1], len(evaluator.range(node.attr))))


def _in_order(addends: np.ndarray, dtype: DType) -> np.ndarray:
    if not addends.shape[-1]:
        return np.zeros(addends.shape[:-1])
    return np.add.accumulate(addends.astype(dtype.numpy), axis=-1)[..., -1].astype(np.float64)


@dataclass
class Written(Evaluator):
    """Every step at its own type. A 16-bit sum is rounded after each addition, as its loop says."""

    exact: bool = False

    def _reduce(self, node: Term, axes: tuple[Axis, ...], visit: Callable[[Term], Values]) -> np.ndarray:
        if node.op == "sum" and node.dtype.is_float and node.dtype.bits == 16:
            return _in_order(_addends(self, node, visit(node.args[0]), axes), node.dtype)
        return super()._reduce(node, axes, visit)


@dataclass
class Meant(Evaluator):
    """`literal` values are rounded to their types. `is_defined` turns false at a conversion to an integer
    type that cannot hold the value, which has no NaN to say so."""

    literal: frozenset[Term] = frozenset()
    is_defined: bool = True

    def _map(self, node: Term, operands: list[np.ndarray]) -> np.ndarray:
        if node.op == "cast" and node.dtype.is_integer and node.args[0].dtype.is_float:
            lowest, highest = node.dtype.limits
            self.is_defined &= bool(((operands[0] > lowest - 1) & (operands[0] < highest + 1)).all())
        return self._finish(node, super()._map(node, operands))

    def _reduce(self, node: Term, axes: tuple[Axis, ...], visit: Callable[[Term], Values]) -> np.ndarray:
        return self._finish(node, super()._reduce(node, axes, visit))

    def _finish(self, node: Term, array: np.ndarray) -> np.ndarray:
        return array.astype(node.dtype.numpy) if node in self.literal else array


@dataclass
class Shaken(Meant):
    """The error of a step depends on its value alone, so equal values stay equal.

    `operand_error` is the relative error with which a contraction may take its operands, and `gelu_error`
    the absolute one of erf and tanh. With `moves_inputs`, inputs are off by a unit of f32 or f64: a result is
    accurate if it is right for inputs that near.
    """

    term: Term | None = None
    seed: int = 0
    operand_error: float = 0
    gelu_error: float = 0
    moves_inputs: bool = True
    _loose: frozenset[Term] = field(init=False)
    _fusible: frozenset[Term] = field(init=False)

    def __post_init__(self) -> None:
        assert self.term is not None
        self._loose = _tails(self.term)
        added = {arg for node in walk(self.term) if node.op in ("add", "sub") for arg in node.args}
        self._fusible = frozenset(node for node in added if node.op == "mul" and self.seed % 2)

    def _noise(self, array: np.ndarray, stream: str) -> np.ndarray:
        bits = np.asarray(array, np.float32).view(np.uint32).astype(np.int64)
        return _SIGNS[(bits % 65519 * (2 * self.seed + 3) + sum(stream.encode()) * 7919 + self.seed) % 65521]

    def _finish(self, node: Term, array: np.ndarray) -> np.ndarray:
        dtype, is_literal = node.dtype, node in self.literal
        if not dtype.is_float:
            return array
        fine = min(dtype.epsilon, DType.F32.epsilon)
        if node.op in ("load", "scalar") and self.moves_inputs and not is_literal:
            # A product, so that a mask's -inf stays as it is.
            return np.asarray(array * (1 + fine * self._noise(array, "")))
        if node.accuracy <= (Accuracy.ROUNDED if is_literal else Accuracy.EXACT):
            return array if node in self._fusible else super()._finish(node, array)
        array, size = np.asarray(array, np.float64), np.abs(array)
        error = size * (_ULPS * fine if is_literal else max(_ULPS * fine, dtype.epsilon))
        if node.op == "exp":
            error = error + np.nan_to_num(2 * fine * size * np.abs(np.log(size)))
        if node.accuracy is Accuracy.ABSOLUTE or node in self._loose:
            error = error + 4 * fine
        moved = array + (error + _tiny(dtype) * (size > 0)) * self._noise(array, node.op)
        if node.op in ("erf", "tanh"):
            moved = moved + self.gelu_error * (-1) ** self.seed
        # So near the end of its type, a value overflows or not by the order of the operations.
        edge = dtype.limits[1] / (1.005 if dtype is DType.F16 else 16)
        return super()._finish(node, np.where(size <= edge, moved, array * math.inf))

    def _reduce(self, node: Term, axes: tuple[Axis, ...], visit: Callable[[Term], Values]) -> np.ndarray:
        total = Evaluator._reduce(self, node, axes, visit)
        if not node.dtype.is_float or node.accuracy is Accuracy.EXACT:
            return self._finish(node, total)
        count, epsilon = len(self.range(node.attr)), node.dtype.epsilon
        if node.op == "prod":
            return self._finish(node, total * (1 + epsilon * count * self._noise(total, "")))

        def summed(function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            def changed(term: Term) -> Values:
                return Values(function(visit(term).array), visit(term).axes)

            return Evaluator._reduce(self, node, axes, changed)

        magnitude = summed(np.abs)
        error = epsilon * (4 + math.sqrt(count) / 4) * magnitude
        if self.operand_error and self.factors(node) and node.args[0].op in ("mul", "cast"):
            error = error + self.operand_error * np.sqrt(summed(np.square))
        if total.size * count <= _MOST_ADDENDS:
            # Equal or absorbed addends all round the same way, so their error grows with their number.
            error = error + np.abs(
                _in_order(_addends(self, node, visit(node.args[0]), axes), node.dtype) - total
            )
        moved = total + error * self._noise(total, "order")
        return self._finish(node, np.where(magnitude > node.dtype.limits[1], np.nan, moved))
