"""The symbolic value domain for the PTX semantics: integers are exact, and floats are nodes of a graph."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from symfuse.check.arrays import distinct, members
from symfuse.check.execute import building, packing
from symfuse.check.execute.accumulation import Accumulation, Accumulator
from symfuse.check.execute.bundle import Known, Split
from symfuse.check.execute.graph import ONE, is_constant, is_poison, one
from symfuse.check.execute.idioms import is_irregular
from symfuse.check.execute.meaning import Meaning
from symfuse.check.execute.storage import SymbolicStorage
from symfuse.check.execute.values import (
    POISON_TAG,
    RAW_TAG,
    Affine,
    Cells,
    Derived,
    Real,
    Value,
    bits_of,
    integer_classes,
    raw_bits,
    settle,
)
from symfuse.errors import Unsupported
from symfuse.ptx.arithmetic import COMPARISONS, Operation, implementation, operation
from symfuse.ptx.domain import Concrete, Lanes, spread
from symfuse.ptx.syntax import BITS, FLOATS

_CONCRETE = Concrete()
_DEEPEST = 150


class UndefinedUse(Exception):
    """An undefined value steers execution. The message says how, and where the value comes from."""


class Symbolic(Meaning):
    @cached_property
    def _accumulator(self) -> Accumulator:
        return Accumulator(self.graph)

    def known(self, bits: np.ndarray) -> Value:
        return Known(bits)

    def undefined(self, bits: int, what: str = "reads a value that was never set") -> Value:
        return self.poisoned(self.graph.poison("undefined", f"{self.place()} {what}"), bits)

    def poisoned(self, poison: int, bits: int) -> Value:
        if bits < 16:
            return Real(one(poison), "pred" if bits == 1 else "u8")
        return Cells(np.full((bits // 16, 1), poison << 8 | POISON_TAG))

    def resolve(self, value: Value, use: str) -> np.ndarray:
        return self.bundle.fixed(self.steering(value, use))

    def steering(self, value: Value, use: str) -> Known:
        """A value that must not depend on data."""
        if isinstance(value, Known):
            return value
        labels = integer_classes(value)
        if labels is not None and labels.min() >= 0:
            raise Split(self.bundle.drifts[labels.max()])
        type = self.type_of(value) or f"u{bits_of(value)}"
        ids = -labels[labels < 0].astype(np.int32) if labels is not None else self.ids(value, type)
        if type == "pred" and is_constant(ids).all():
            return Known(ids == ONE)
        self.refuse_undefined(ids, use)
        raise Unsupported(f"{use} depends on data: {self.place()}")

    def refuse_undefined(self, ids: np.ndarray, use: str) -> None:
        for poison in map(self.graph.poison_of, np.unique(ids[is_poison(ids)])):
            if poison.kind == "undefined":
                raise UndefinedUse(f"{use} at {self.place()} depends on an undefined value: {poison.message}")

    def peek(self, value: Value) -> np.ndarray:
        if isinstance(value, Known):
            return value.bits
        if isinstance(value, Cells) and (raw := (value.cells & 255 == RAW_TAG).all(axis=0)).any():
            return raw_bits(value.cells[:, raw])
        return np.zeros(0, np.int64)

    def condition(self, value: Value) -> np.ndarray | None:
        return value.bits if isinstance(value, Known) else None

    def apply(self, op: Operation, *values: Value) -> Value:
        if op.name == "fma" and self._accumulates(op, *values):
            a, b, total = values
            total = total if isinstance(total, Accumulation) else Real(self.ids(total, op.type), op.type)
            left, right = self.ids(a, op.type), self.ids(b, op.type)
            if building.rescales(self.graph, left[0], right[0]):
                return Real(building.apply(self.graph, "fma", left, right, total.ids), op.type)
            return Accumulation(self._accumulator, left, right, total)
        if all(type(value) is Known for value in values):
            divides = op.name in ("div", "rem") and op.type not in FLOATS
            return (self._divide if divides else self._apply_known)(op, values)  # type: ignore[arg-type]
        if op.name == "select" and isinstance(values[2], Known):
            return self._choose(values[0], values[1], values[2].bits)
        if op.source not in FLOATS or op.name == "select":
            special = self._apply_by_class(op, values) or packing.move_pieces(self, op, values)
            if special is not None:
                return special
        if op.name == "fma" and _is_scaling(values[:2]):
            # The compiler has fused the last product of an exponential with the sum that follows it.
            product = self.apply(operation("mul", op.type), *values[:2])
            return self.apply(operation("add", op.type, flags=op.flags), product, values[2])
        roots = self._roots(values)
        # A library routine works on a float's bits, so what comes from a float is held back.
        is_held_back = roots and any(isinstance(value, Derived) for value in values)
        if not is_held_back and op.name != "select" and (exact := self.integers.apply(op, values)):
            return exact
        if roots:
            return self._derive(op, values, roots)
        typed = op.type in FLOATS or op.type == "pred" or op.name == "cvt"
        held = None if typed else self.inherited_type(op, values)
        if not (held or typed) and self.looks_integral(values[:2]):
            held = f"s{BITS[op.type]}"
        result = (held or (op.type if op.type[0] != "b" or typed else f"f{BITS[op.type]}")).replace(
            "tf32", "f32"
        )
        return self._real(self.compute(op, values, result, self.ids), result)

    def _accumulates(self, op: Operation, a: Value, b: Value, total: Value) -> bool:
        """Whether an fma adds a product of data to a sum that has nothing to do with its factors."""
        if type(a) is Known or type(b) is Known or op.flags - {"ftz"}:
            return False
        if type(total) is Accumulation and type(a) is not Derived and type(b) is not Derived:
            return total.type == op.type and total is not a and total is not b
        is_typed = not isinstance(total, Accumulation) or total.type == op.type
        return (
            is_typed
            and not _is_scaling((a, b))
            and type(total) is not Known
            and not self._roots((a, b, total))
        )

    def _real(self, ids: np.ndarray, type: str, mixed: bool = False) -> Value:
        return Known(ids == ONE) if type == "pred" and is_constant(ids).all() else Real(ids, type, mixed)

    def _roots(self, values: Sequence[Value]) -> tuple[Real | Cells, ...] | None:
        roots: dict[Real | Cells, None] = {}
        for value in values:
            if isinstance(value, Derived):
                if value.size > _DEEPEST:
                    return None
                roots.update(dict.fromkeys(value.roots))
            elif not isinstance(value, Known):
                roots[value] = None
            elif len(value.bits) > 1 or value.drift:
                return None
        return tuple(roots) if len(roots) <= 2 else None

    def _derive(self, op: Operation, values: Sequence[Value], roots: tuple[Real | Cells, ...]) -> Derived:
        derived = [value for value in values if isinstance(value, Derived)]
        irregular = is_irregular(op) or any(value.irregular for value in derived)
        size = 1 + max((value.size for value in derived), default=0)
        return Derived(op, tuple(values), roots, irregular, size, self.place())

    def _divide(self, op: Operation, values: Sequence[Known]) -> Value:
        """What an integer division by zero gives is up to the device."""
        by_zero = self.bundle.general(lambda divisor: divisor == 0, values[1:]).bits
        result = self._apply_known(op, values)
        if not by_zero.any():
            return result
        return self._choose(self.undefined(BITS[op.type], "divides an integer by zero"), result, by_zero)

    def _apply_known(self, op: Operation, values: Sequence[Known]) -> Value:
        function, bundle = implementation(op), self.bundle
        assert function is not None
        if not any(value.drift for value in values):
            return Known(function(*(value.bits for value in values)))
        if op.name == "select":
            return self._choose(values[0], values[1], values[2].bits)
        if op.source in FLOATS or op.type in FLOATS or op.flags:
            return bundle.general(function, values)
        first, last = values[0], values[-1]
        if op.name in ("add", "sub", "neg") or (op.name == "cvt" and BITS[op.type] <= BITS[op.source]):
            return bundle.linear(op, function, values)
        if op.name == "mul" and not first.drift:
            first, last = last, first
        if op.name in ("mul", "shl") and not last.drift and len(last.bits) == 1:
            return bundle.linear((op, int(last.bits[0])), lambda bits: function(bits, last.bits), [first])
        if op.name == "cvt" and (span := bundle.span(first))[0] >= 0 and span[1] < 1 << BITS[op.source] - 1:
            bits = function(first.bits)
            drift = bundle.derived(
                (op.type, first.drift), lambda: bundle.signed(first.drift).astype(bits.dtype)
            )
            return Known(bits, drift)
        if op.name in COMPARISONS:
            return bundle.compare(function, first, last)
        return bundle.general(function, values)

    def _choose(self, a: Value, b: Value, truth: np.ndarray) -> Value:
        if truth.all() or not truth.any():
            return a if truth[0] else b
        lanes = np.flatnonzero(truth)
        return self.put(b, lanes, self.take(a, lanes), len(truth))

    def _apply_by_class(self, op: Operation, values: Sequence[Value]) -> Value | None:
        """Integer work on lanes that are undefined in part, or that drift in different ways."""
        found = [integer_classes(value) for value in values]
        labels = [label for label in found if label is not None]
        if len(labels) < len(values):
            return None
        width = max(
            len(v.bits) if isinstance(v, Known) else len(c) for v, c in zip(values, labels, strict=True)
        )
        labels = [spread(label, width) for label in labels]
        result = self.undefined(BITS[op.type])
        for lanes in members(distinct(labels)[1]):
            poison = -min(int(label[lanes[0]]) for label in labels)
            parts = [self.take(value, lanes) for value in values]
            part = self.poisoned(poison, BITS[op.type]) if poison > 0 else self.apply(op, *parts)
            result = part if len(lanes) == width else self.put(result, lanes, part, width)
        return result

    def _plain(self, value: Value) -> Known | Real | Cells:
        if not isinstance(value, Derived):
            return value
        if value.operation.type in ("u64", "s64") and value.operation.source not in FLOATS:
            return self.integers.lift(value)
        type = self.type_of(value) or self.guess_type(value)
        return Real(self.ids(value, type), type)

    def take(self, value: Value, lanes: Lanes) -> Value:
        value = self._plain(value)
        if isinstance(value, Known):
            return value.take(lanes)
        if isinstance(value, Affine):
            return self.integers.take(value, lanes)
        if isinstance(value, Real):
            return value if len(value.ids) == 1 else self._real(value.ids[lanes], value.type, True)
        return value if value.cells.shape[1] == 1 else settle(value.cells[:, lanes], True)

    def put(self, old: Value, lanes: np.ndarray, new: Value, width: int) -> Value:
        old, new = self._plain(old), self._plain(new)
        if isinstance(old, Known) and isinstance(new, Known) and old.drift == new.drift:
            return Known(_CONCRETE.put(old.bits, lanes, new.bits, width), old.drift)
        if isinstance(new, Affine) and (merged := self.integers.put(old, lanes, new, width)):
            return merged
        type = self.type_of(new) or self.type_of(old) or "u8"
        if bits_of(new) < 16 or (isinstance(old, Real) and isinstance(new, Real) and old.type == type):
            return self._real(
                _CONCRETE.put(self.ids(old, type), lanes, self.ids(new, type), width), type, True
            )
        cells = np.broadcast_to(self.cells(old), (bits_of(old) // 16, width)).copy()
        cells[:, lanes] = self.cells(new)
        return settle(cells, True)

    def concatenate(self, values: Sequence[Value], width: int) -> Value:
        shape = bits_of(values[0]) // 16, width
        return Cells(np.concatenate([np.broadcast_to(self.cells(value), shape) for value in values], axis=1))

    def pack(self, values: Sequence[Value], bits: int) -> Value:
        known = [value for value in values if isinstance(value, Known)]
        if len(known) == len(values):
            return self.bundle.general(lambda *parts: _CONCRETE.pack(parts, bits), known)
        if bits == 32 and any(isinstance(v, Derived) and v.operation.name in ("low", "high") for v in values):
            return self.apply(operation("join", "b64", "b32"), *values)
        if bits < 16:
            return Real(self.unmodelled("packs bytes of data"), f"f{bits * len(values)}")
        parts = [self.cells(Known(self.bundle.fixed(v)) if isinstance(v, Known) else v) for v in values]
        return Cells(np.concatenate(np.broadcast_arrays(*parts)))

    def unpack(self, value: Value, bits: int, count: int) -> list[Value]:
        if isinstance(value, Known):
            return [
                self.bundle.general(lambda whole, i=index: _CONCRETE.unpack(whole, bits, count)[i], [value])
                for index in range(count)
            ]
        if bits == 32 and self.type_of(value) == "f64":
            return [self.apply(operation(half, "b32", "b64"), value) for half in ("low", "high")]
        if bits < 16:
            return [Real(self.unmodelled("unpacks bytes of data"), "u8")] * count
        cells, width = packing.fixed_cells(self, value), bits // 16
        return [
            settle(cells[width * index :][:width], getattr(value, "mixed", False)) for index in range(count)
        ]

    def matmul(self, a: Value, b: Value, c: Value, shape: Sequence[int], types: Sequence[str]) -> Value:
        warps, m, n, k = shape
        result, operand, accumulator, *_ = types
        if operand not in ("f16", "bf16", "tf32"):
            raise Unsupported(f"a matrix product of {operand} is not modelled")
        left = spread(self.ids(a, operand), warps * m * k).reshape(-1, k)
        right = (
            spread(self.ids(b, operand), warps * k * n).reshape(warps, k, n).transpose(0, 2, 1).reshape(-1, k)
        )
        rows = np.repeat(building.checked_vectors(self.graph, left), n)
        columns = np.tile(building.checked_vectors(self.graph, right).reshape(warps, n), m).reshape(-1)
        return Real(building.dot(self.graph, rows, columns, self.ids(c, accumulator)), result)

    def allocate(self, size: int, initial: bytes | None = None) -> SymbolicStorage:
        return SymbolicStorage(self, size, initial)


def _is_scaling(factors: Sequence[Value]) -> bool:
    """Whether one factor is a power of two that was assembled from bits."""
    return any(isinstance(factor, Derived) and factor.operation.name == "shl" for factor in factors)
