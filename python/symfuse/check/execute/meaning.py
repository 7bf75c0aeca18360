"""What symbolic register values mean as nodes of the graph."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from symfuse.algebra import DType
from symfuse.check.execute import building, idioms, integers
from symfuse.check.execute.affine import Integers, is_integer, limits_of
from symfuse.check.execute.bundle import Bundle, Known, Split
from symfuse.check.execute.finiteness import take_as_finite
from symfuse.check.execute.graph import ONE, ZERO, Graph, is_poison, is_special, one
from symfuse.check.execute.values import (
    POISON_TAG,
    RAW_TAG,
    TAGS,
    TYPES,
    Affine,
    Cells,
    Derived,
    Real,
    Value,
    bits_of,
    raw_bits,
    raw_cells,
)
from symfuse.ptx.arithmetic import COMPARISONS, Operation
from symfuse.ptx.domain import Domain
from symfuse.ptx.syntax import BITS, DTYPES, FLOATS

_SAME_NAME = {"add", "sub", "mul", "div", "fma", "neg", "abs", "sqrt", "rsqrt", "sin", "cos", "tanh"}
_RENAMED = {"min": "minimum", "max": "maximum"}
_ROUNDINGS = {"rmi": "floor", "rpi": "ceil", "rni": "roundeven"}
_ORDERS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_NARROW = {"f16": DType.F16, "bf16": DType.BF16}


class Meaning(Domain):
    """`place` names the instruction being run, for messages."""

    def __init__(self, graph: Graph, bundle: Bundle) -> None:
        self.graph, self.bundle = graph, bundle
        self.place: Callable[[], str] = lambda: "the kernel"
        self.integers = Integers(self)

    def type_of(self, value: Value) -> str | None:
        """How a value is encoded, where it says so itself."""
        if isinstance(value, Real):
            return value.type
        if isinstance(value, Cells):
            tag = int((value.cells[-1] & 255).max())
            type = TYPES[tag // 4 - 1] if tag > POISON_TAG else None
            if type and BITS[type] > value.bits:  # Of the pieces of a wider value, only one is a number.
                return "bf16" if tag == TAGS["f32"] + 1 else f"s{value.bits}" if is_integer(type) else None
            return type
        if isinstance(value, Known):
            return "pred" if value.bits.dtype == bool else None
        op = value.operation
        if op.type in FLOATS or op.type == "pred":
            return op.type.replace("tf32", "f32")
        if op.name == "cvt":
            return op.type
        return self.inherited_type(op, value.operands) if value.size < 32 else None

    def inherited_type(self, op: Operation, operands: Sequence[Value]) -> str | None:
        """The type of an integer instruction's data, if it fills the result as packed halves do not."""
        bits = BITS[op.type]
        types = (self.type_of(item) for item in operands[:2] if bits_of(item) == bits)
        return next((type for type in types if type and BITS[type] == bits), None)

    def ids(self, value: Value, type: str) -> np.ndarray:
        """The value read as `type`."""
        type = type.replace("tf32", "f32")
        if isinstance(value, Known):
            bits = self.bundle.fixed(value)
            return self.graph.constants(bits.view(DTYPES[type]), _NARROW.get(type, DType.F64))
        if isinstance(value, Affine) and is_integer(type):
            return value.read_as(type)
        if isinstance(value, Real):
            return value.ids if value.type == type else self._reread(value.ids, value.type, type)
        if type not in value.readings:
            if isinstance(value, Cells):
                value.readings[type] = self._read_cells(value.cells, type)
            else:
                value.readings[type] = self._read_derived(value, type, self._matches(value))
        return value.readings[type]

    def cells(self, value: Value) -> np.ndarray:
        if isinstance(value, Cells):
            return value.cells
        if isinstance(value, Known):
            return raw_cells(value)
        type = self.type_of(value) or self.guess_type(value)
        return self.encode(self.ids(value, type), type)

    def looks_integral(self, values: Sequence[Value]) -> bool:
        return any(map(_looks_integral, values))

    def guess_type(self, value: Value) -> str:
        """A wrong guess costs a proof but no soundness: the bits are refused when read as anything else."""
        declared = value.operation.type if isinstance(value, Derived) else "b"
        if declared[0] in "su":
            return declared
        return f"{'s' if bits_of(value) < 16 or _looks_integral(value) else 'f'}{bits_of(value)}"

    def encode(self, ids: np.ndarray, type: str) -> np.ndarray:
        if type not in TAGS:
            ids, type = (
                self.unmodelled(f"holds data of type .{type} in memory or in part of a register"),
                "f16",
            )
        cells = (ids.astype(np.int64) << 8) + (TAGS[type] + np.arange(BITS[type] // 16))[:, None]
        return np.where(is_poison(ids), cells & ~255 | POISON_TAG, cells) if is_special(ids).any() else cells

    def unmodelled(self, what: str, place: str | None = None) -> np.ndarray:
        return one(self.graph.poison("unsupported", f"{place or self.place()} {what}"))

    def _reread(self, ids: np.ndarray, held: str, type: str) -> np.ndarray:
        if is_integer(held) and is_integer(type) and BITS[held] == BITS[type]:
            return integers.wrapped(self.graph, ids, limits_of(type))
        return self._misread(ids, type)

    def _read_integers(self, cells: np.ndarray, type: str, ids: np.ndarray, whole: np.ndarray) -> None:
        """Read the lanes that hold adjacent pieces of an integer of another type."""
        adjacent = ~whole & (cells == cells[0] + np.arange(len(cells))[:, None]).all(axis=0)
        for tag in np.unique(cells[0, adjacent] & 255).tolist():
            if tag > POISON_TAG and is_integer(TYPES[tag // 4 - 1]):
                where = adjacent & (cells[0] & 255 == tag)
                shifted = integers.shifted_right(self.graph, ids[where], 16 * (tag % 4))
                ids[where], whole[where] = integers.wrapped(self.graph, shifted, limits_of(type)), True

    def _misread(self, ids: np.ndarray, type: str) -> np.ndarray:
        return np.where(is_poison(ids), ids, self.unmodelled(f"reads as .{type} the bits of another type"))

    def _read_cells(self, cells: np.ndarray, type: str) -> np.ndarray:
        ids, tags = (cells[-1] >> 8).astype(np.int32), cells & 255
        if type not in TAGS:
            return self._misread(np.where(tags[-1] == POISON_TAG, ids, -1).astype(np.int32), type)
        whole = (cells == (cells[-1] & ~255) + (TAGS[type] + np.arange(len(cells)))[:, None]).all(axis=0)
        if whole.all():
            return ids
        if is_integer(type) and BITS[type] == 16 * len(cells):
            self._read_integers(cells, type, ids, whole)
        if type in ("f32", "bf16"):  # A bf16 is the upper half of an f32.
            upper = (tags[-1] == TAGS["bf16"]) | (tags[-1] == TAGS["f32"] + 1)
            whole |= upper & (cells[:-1] == RAW_TAG).all(axis=0)
        if BITS[type] == 16 * len(cells) and len(raw := np.flatnonzero((tags == RAW_TAG).all(axis=0))):
            if drift := int((cells[0, raw] >> 24).max()):
                raise Split(self.bundle.drifts[drift])
            ids[raw], whole[raw] = self.ids(Known(raw_bits(cells[:, raw])), type), True
        poison = np.where(tags == POISON_TAG, cells >> 8, 0).max(axis=0).astype(np.int32)
        if (whole | (poison > 0)).all():
            return np.where(whole, ids, poison)
        return np.where(whole, ids, self._misread(np.where(poison > 0, poison, -1), type))

    def _matches(self, top: Derived) -> dict[Derived, tuple[idioms.Match, list[Value]]]:
        if not top.irregular or top.size < 4 or "math-library" not in self.graph.context.allowed:
            return {}
        numbers: dict[Value, int] = {}
        steps: list[idioms.Step] = []

        def visit(value: Value) -> int:
            if value not in numbers:
                if isinstance(value, Derived):
                    if value.operation.type in ("f16", "bf16") and value.operation.source == "f32":
                        self.graph.context.narrowed.add(value.operation.type)
                    step = idioms.Step(value.bits, value.operation, tuple(map(visit, value.operands)))
                else:
                    step = idioms.Step(
                        bits_of(value), value=int(value.bits[0]) if isinstance(value, Known) else None
                    )
                numbers[value] = len(steps)
                steps.append(step)
            return numbers[value]

        visit(top)
        values = list(numbers)
        return {
            value: (match, [values[operand] for operand in match.operands])
            for number, match in idioms.recognise(tuple(steps)).items()
            if isinstance(value := values[number], Derived)
        }

    def _read_derived(
        self, value: Derived, type: str, matches: dict[Derived, tuple[idioms.Match, list[Value]]]
    ) -> np.ndarray:
        def read(operand: Value, wanted: str) -> np.ndarray:
            if not isinstance(operand, Derived):
                return self.ids(operand, wanted)
            if wanted not in operand.readings:
                operand.readings[wanted] = self._read_derived(operand, wanted, matches)
            return operand.readings[wanted]

        if value in matches and type == f"f{value.bits}":
            self.graph.context.assume("math-library")
            match, operands = matches[value]
            first, *others = (read(operand, type) for operand in operands)
            found = self._function(
                match.function, self._apply(match.inner, first) if match.inner else first, *others
            )
            return found if match.sign > 0 else self._apply("neg", found)
        return self.compute(value.operation, value.operands, type, read, value.place)

    def _apply(self, op: str, *operands: np.ndarray | float) -> np.ndarray:
        ids = (item if isinstance(item, np.ndarray) else one(self.graph.constant(item)) for item in operands)
        return building.apply(self.graph, op, *ids)

    def _function(self, name: str, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        apply = self._apply
        if name in ("log2", "log10", "ex2"):
            self.graph.context.assume("rounded-constant")
        if name == "ex2":
            return building.exponential(self.graph, x, self.graph.constant(math.log(2)))
        if name in ("log2", "log10"):
            return apply("div", apply("log", x), math.log(int(name[3:])))
        if name in ("sinh", "cosh"):
            return apply(
                "mul",
                apply("sub" if name == "sinh" else "add", apply("exp", x), apply("exp", apply("neg", x))),
                0.5,
            )
        return apply("sub", 1, apply("erf", x)) if name == "erfc" else apply(name, x, *others)

    def compute(
        self,
        op: Operation,
        operands: Sequence[Value],
        type: str,
        read: Callable[[Value, str], np.ndarray],
        place: str | None = None,
    ) -> np.ndarray:
        """The result of an operation, read as `type`. `read` gives the ids of an operand."""
        graph, name, source = self.graph, op.name, op.source.replace("tf32", "f32")
        if name == "select":
            condition = read(operands[2], "pred")
            if (condition == ONE).all() or (condition == ZERO).all():  # The other arm may be infinite.
                return read(operands[int(condition[0] == ZERO)], type)
            return building.select(graph, condition, *(read(item, type) for item in operands[:2]))
        if source == "pred":
            return building.apply(graph, name, *(read(item, "pred") for item in operands))
        if source not in FLOATS:
            found = self._on_integers(op, operands, type, read)
        else:
            share = any(getattr(item, "mixed", False) for item in operands) and name != "fma"
            found = self._on_floats(op, [read(item, source) for item in operands], share)
            if found is not None and op.type.replace("tf32", "f32") != type:
                found = self._reread(found, op.type, type)
        if found is not None:
            return found
        # A poison that comes in says more than the operation that is not modelled.
        found = self.unmodelled(f"applies {name}.{op.source} to data", place)
        for item in operands:
            if not isinstance(item, Known):
                ids = read(item, self.type_of(item) or self.guess_type(item))
                found = np.where(is_poison(ids), ids, found)
        return found

    def _on_floats(self, op: Operation, ids: list[np.ndarray], share: bool) -> np.ndarray | None:
        name, apply = op.name, self._apply
        if name == "tanh":
            self.graph.context.used.add("fast-tanh")
        if name in _SAME_NAME or name in _RENAMED:
            result = building.apply(self.graph, _RENAMED.get(name, name), *ids, share=share)
        elif name in COMPARISONS:
            return self._compare(name, *ids)
        elif name in ("finite", "number", "infinite", "notanumber") and self.graph.all_finite:
            take_as_finite(self.graph, ids[0])
            value = np.where(is_special(ids[0]) & ~is_poison(ids[0]), self.graph.value_of(ids[0]), 0)
            tests = {"finite": np.isfinite(value), "number": value == value, "infinite": np.isinf(value)}
            truth = np.where(tests.get(name, value != value), ONE, ZERO)
            return np.where(is_poison(ids[0]), ids[0], truth).astype(np.int32)
        elif name == "rcp":
            result = apply("div", 1, ids[0])
        elif name in ("ex2", "lg2"):
            result = self._function("log2" if name == "lg2" else name, ids[0])
        elif name == "copysign":
            size = apply("abs", ids[1])
            result = apply("select", apply("lt", ids[0], 0), apply("neg", size), size)
        elif name == "cvt" and op.type in FLOATS:
            if (
                op.type != op.source
                and op.type != "f64"
                and op.source not in ("f16", "bf16")
                and not is_special(ids[0]).all()
            ):
                self.graph.context.narrowed.add(op.type)
            result = self._to_whole(op, ids[0])
        elif name == "cvt":
            return integers.saturated(self.graph, self._to_whole(op, ids[0]), limits_of(op.type))
        else:
            return None
        if op.flags & {"sat", "relu"}:
            result = apply("maximum", result, 0)
        if "satfinite" in op.flags and op.type == "f16":
            result = apply("minimum", apply("maximum", result, -65504), 65504)
        return apply("minimum", result, 1) if "sat" in op.flags else result

    def _to_whole(self, op: Operation, ids: np.ndarray) -> np.ndarray:
        if "rzi" in op.flags:
            return integers.truncated(self.graph, ids)
        return next((self._apply(_ROUNDINGS[flag], ids) for flag in op.flags if flag in _ROUNDINGS), ids)

    def _compare(self, name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """There is no NaN among the reals, so ordered and unordered comparisons agree, but on that
        constant."""
        unordered = name == "nan" or (name.endswith("u") and len(name) == 3)
        relation = _ORDERS.get(name, name[:2])
        if name in ("nan", "num"):
            result = self._apply("add", self._apply("mul", a, 0), self._apply("mul", b, 0))
            result = self._apply("ne" if unordered else "eq", result, 0)
        elif relation in ("gt", "ge"):
            result = self._apply("l" + relation[1], b, a)
        else:
            result = self._apply(relation, a, b)
        return np.where(
            (a == self.graph.nan) | (b == self.graph.nan), one(ONE if unordered else ZERO), result
        )

    def _on_integers(
        self, op: Operation, operands: Sequence[Value], type: str, read: Callable[[Value, str], np.ndarray]
    ) -> np.ndarray | None:
        """Sign tricks on floats, and operations on integer data."""
        data = [item for item in operands if not isinstance(item, Known)]
        uniform = [item for item in operands if isinstance(item, Known) and len(item.bits) == 1]
        masks = [int(self.bundle.fixed(item)[0]) for item in uniform if op.name in ("and", "xor")]
        sign = 1 << BITS[op.source] - 1
        if type in FLOATS and masks and (op.name, masks[0]) in (("and", sign - 1), ("xor", sign)):
            return self._apply("abs" if op.name == "and" else "neg", read(data[0], type))
        held = next(filter(None, map(self.type_of, data)), op.source.replace("b", "s"))
        if held in FLOATS or BITS[held] != BITS[op.source]:
            return None
        if op.name in COMPARISONS:
            relation = _ORDERS.get(op.name, op.name)
            a, b = (read(item, held if relation in ("eq", "ne") else op.source) for item in operands)
            if relation in ("gt", "ge"):
                relation, a, b = f"l{relation[1]}", b, a
            return integers.compare(self.graph, relation, a, b)
        if op.name == "cvt" and op.type in FLOATS:
            return read(operands[0], op.source) if type == op.type and "sat" not in op.flags else None
        result = self.integers.apply(op, operands) if is_integer(type) else None
        return None if result is None else self.ids(result, type)


def _looks_integral(value: Value) -> bool:
    """Whether some constants are small integers, which as floats would be subnormal or NaN."""
    if isinstance(value, Derived):
        shallow = (item for item in value.operands[:2] if not isinstance(item, Derived) or item.size < 8)
        return value.operation.name == "select" and any(map(_looks_integral, shallow))
    if isinstance(value, Cells):
        raw = (value.cells & 255 == RAW_TAG).all(axis=0)
        return bool(raw.any()) and _looks_integral(Known(raw_bits(value.cells[:, raw])))
    if not isinstance(value, Known):
        return is_integer(value.type)
    sizes = np.abs(value.bits.view(f"i{value.bits.itemsize}").astype(np.float64))
    return bool(0 < sizes.max() < 1 << (10 if value.bits.itemsize < 4 else 23))
