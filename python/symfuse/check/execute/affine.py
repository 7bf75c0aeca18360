"""PTX's integer instructions on data. An address is kept as a known part plus a multiple of an index."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from symfuse.check.execute import building, integers
from symfuse.check.execute.bounds import bounds
from symfuse.check.execute.bundle import Bundle, Known
from symfuse.check.execute.graph import ZERO, Graph, is_poison, one
from symfuse.check.execute.values import Affine, Derived, Real, Value, bits_of
from symfuse.ptx.arithmetic import Operation, operation
from symfuse.ptx.syntax import BITS, FLOATS, RAW

_LINEAR = ("add", "sub", "neg", "not", "mul", "shl", "and", "cvt")
_DIVISIONS = {"div": "quotient", "rem": "remainder"}


class Registers(Protocol):
    graph: Graph
    bundle: Bundle

    def ids(self, value: Value, type: str) -> np.ndarray: ...
    def type_of(self, value: Value) -> str | None: ...
    def apply(self, op: Operation, *values: Value) -> Value: ...


def is_integer(type: str | None) -> bool:
    return type is not None and type[0] in "su"


def limits_of(type: str) -> integers.Limits:
    return integers.limits_of(BITS[type], type[0] == "s")


def _signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _uniform(value: Value) -> int | None:
    if isinstance(value, Known) and not value.drift and (value.bits == value.bits[0]).all():
        return int(value.bits[0])
    return None


class Integers:
    def __init__(self, registers: Registers) -> None:
        self.registers, self.graph, self.bundle = registers, registers.graph, registers.bundle

    def _affine(self, known: Known, scale: int, index: np.ndarray) -> Affine:
        return Affine(known, _signed(scale, bits_of(known)), index, self.read)

    def _plain(self, ids: np.ndarray, bits: int, scale: int = 1) -> Affine:
        return self._affine(Known(np.zeros(1, RAW[bits])), scale, ids)

    def lift(self, value: Value) -> Affine:
        bits = bits_of(value)
        if isinstance(value, Affine):
            return value
        if isinstance(value, Known):
            return self._affine(value, 0, one(ZERO))
        is_linear = isinstance(value, Derived) and value.operation.name in _LINEAR
        if (
            isinstance(value, Derived)
            and is_linear
            and (found := self.apply(value.operation, value.operands))
        ):
            return self.lift(found)
        type = self.registers.type_of(value)
        ids = self.registers.ids(
            value, type if type and is_integer(type) and BITS[type] == bits else f"s{bits}"
        )
        return self._plain(ids, bits)

    def _times(self, ids: np.ndarray, factor: int) -> np.ndarray:
        return building.apply(self.graph, "mul", ids, integers.number(self.graph, factor))

    def _congruent(self, value: Affine) -> np.ndarray:
        known = self.bundle.fixed(value.known)
        index = self._times(integers.unwrapped(self.graph, value.index, 1 << value.bits), value.scale)
        return building.apply(
            self.graph, "add", index, self.graph.constants(known.view(f"i{known.itemsize}"))
        )

    def read(self, value: Affine, type: str) -> np.ndarray:
        return integers.wrapped(self.graph, self._congruent(value), limits_of(type))

    def _on_known(self, name: str, bits: int, *values: Known) -> Known:
        result = self.registers.apply(operation(name, f"s{bits}"), *values)
        assert isinstance(result, Known)
        return result

    def _scaled(self, value: Affine, factor: int) -> Affine:
        known = Known(np.array([factor % (1 << value.bits)], RAW[value.bits]))
        return self._affine(
            self._on_known("mul", value.bits, value.known, known), value.scale * factor, value.index
        )

    def _sum(self, a: Affine, b: Affine) -> Affine:
        known = self._on_known("add", a.bits, a.known, b.known)
        if not a.scale or not b.scale:
            return self._affine(known, a.scale or b.scale, (a if a.scale else b).index)
        scale = math.gcd(a.scale, b.scale)
        parts = (
            self._times(integers.unwrapped(self.graph, x.index, 1 << a.bits), x.scale // scale)
            for x in (a, b)
        )
        index = building.apply(self.graph, "add", *parts)
        bounds(self.graph, index)  # Remembered now, so that a long sum needs no deep recursion.
        return self._affine(known, scale, index)

    def _resized(self, value: Affine, op: Operation) -> Affine:
        bits = BITS[op.type]
        if bits > value.bits:
            (least, greatest), ends = limits_of(op.source), bounds(self.graph, value.index)
            spans = [value.scale * end for end in (ends[0].min(), ends[1].max())] if value.scale else [0]
            low, high = self.bundle.span(value.known)
            is_signed = -(1 << value.bits - 1) <= low and high < 1 << value.bits - 1
            if not (is_signed and least <= low + min(spans) and high + max(spans) <= greatest):
                return self._plain(self.read(value, op.source), bits)
        known = self.registers.apply(operation("cvt", f"s{bits}", f"s{value.bits}"), value.known)
        assert isinstance(known, Known)
        return self._affine(known, value.scale, value.index)

    def apply(self, op: Operation, values: Sequence[Value]) -> Value | None:
        """The result of an operation whose operands and result are all integers; None if it is not
        modelled."""
        types = map(self.registers.type_of, values)
        if op.flags or not {op.type, op.source}.isdisjoint({*FLOATS, "pred"}) or not FLOATS.isdisjoint(types):
            return None
        last = _uniform(values[-1])
        match op.name:
            case "add":
                return self._sum(*map(self.lift, values))
            case "sub":
                return self._sum(self.lift(values[0]), self._scaled(self.lift(values[1]), -1))
            case "neg":
                return self._scaled(self.lift(values[0]), -1)
            case "not":
                ones = Known(~np.zeros(1, RAW[BITS[op.type]]))
                return self._sum(self._scaled(self.lift(values[0]), -1), self.lift(ones))
            case "cvt":
                return self._resized(self.lift(values[0]), op)
            case "shl" if last is not None:
                return self._scaled(self.lift(values[0]), 1 << min(last, 64))
            case "mul" | "and" if last is None and _uniform(values[0]) is not None:
                return self.apply(op, values[::-1])
            case "mul" if last is not None:
                return self._scaled(self.lift(values[0]), last)
            case "shr" if last is not None and (
                shifted := self._unscaled(self.lift(values[0]), last, op.source)
            ):
                return shifted
            case "and" if last is not None and (ones_at := integers.adjacent_bits(last)):
                return self._masked(self.lift(values[0]), *ones_at)
        found = self._nonlinear(op, values, last)
        return None if found is None else self._plain(found, BITS[op.type])

    def _unscaled(self, value: Affine, count: int, type: str) -> Affine | None:
        """A shift to the right that only takes back one to the left."""
        if count >= value.bits or value.scale % (1 << count) or _uniform(value.known) != 0:
            return None
        if not integers.lies_in(self.graph, self._times(value.index, value.scale), limits_of(type)).all():
            return None
        return self._plain(value.index, value.bits, value.scale >> count)

    def _masked(self, value: Affine, start: int, length: int) -> Affine:
        if value.scale % (1 << start) == 0 and _uniform(value.known) == 0:
            ids = integers.field(self.graph, self._times(value.index, value.scale >> start), 0, length)
        else:
            ids = integers.field(self.graph, self._congruent(value), start, length)
        return self._plain(ids, value.bits, 1 << start)

    def _nonlinear(self, op: Operation, values: Sequence[Value], last: int | None) -> np.ndarray | None:
        graph, bits, type = self.graph, BITS[op.type], op.source.replace("b", "u")
        read = partial(self.registers.ids, type=type)
        match op.name:
            case "mul":
                return building.apply(graph, "mul", *(self._congruent(self.lift(value)) for value in values))
            case "mulhi":
                return integers.shifted_right(graph, building.apply(graph, "mul", *map(read, values)), bits)
            case "and" | "or" | "xor":
                return integers.bitwise(graph, op.name, read(values[0]), read(values[1]), bits)
            case "min" | "max":
                return integers.extreme(graph, f"{op.name}imum", *map(read, values))
            case "abs":
                return building.apply(graph, "abs", read(values[0]))
            case "div" | "rem":
                return integers.divided(graph, _DIVISIONS[op.name], *map(read, values))
            case "shr" if last is not None:
                return integers.shifted_right(graph, read(values[0]), min(last, bits))
            case "shr" if isinstance(values[1], Known):
                powers = graph.constants(2.0 ** np.minimum(self.bundle.fixed(values[1]), bits))
                return integers.divided(graph, "floordiv", read(values[0]), powers)
            case "bfe" if last and (start := _uniform(values[1])) is not None and start + last <= bits:
                ids = integers.field(graph, read(values[0]), start, last)
                return integers.wrapped(graph, ids, integers.limits_of(last, type[0] == "s"))
        return None

    def take(self, value: Affine, lanes: np.ndarray | slice) -> Affine:
        index = value.index if len(value.index) == 1 else value.index[lanes]
        return self._affine(value.known.take(lanes), value.scale, index)

    def put(self, old: Value, lanes: np.ndarray, new: Affine, width: int) -> Real | None:
        """An address keeps its parts where the other lanes have the same scale, or no data."""
        if type(old) is Real or isinstance(old, Derived) or not new.scale:
            return None
        other = self.lift(old)
        is_open = not isinstance(old, Affine | Known)
        if is_open and not is_poison(other.index).all():
            return None
        if not is_open and (other.scale not in (0, new.scale) or other.known.drift != new.known.drift):
            return None
        known, index = (np.broadcast_to(array, width).copy() for array in (other.known.bits, other.index))
        known[lanes], index[lanes] = new.known.bits, new.index
        return self._affine(Known(known, new.known.drift), new.scale, index)
