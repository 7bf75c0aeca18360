"""Ops as terms: declarations, index expressions and the typing rules."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any

from iree.compiler import ir

from symfuse.algebra import OPERATORS, REDUCTIONS, Axis, Definition, DType, Size, Tensor, Term, const, index
from symfuse.algebra import scalar as scalar_term
from symfuse.algebra import size as size_term
from symfuse.sgraph.dialect.syntax import CHAINED_OPERATORS, INDEX_OPERATORS, children, error_at, name_of


class Malformed(Exception):
    """What is wrong with the op that is being read. `Reading` adds its location."""


class Reading:
    """Reports what goes wrong in its `with` block at an op."""

    def __init__(self, op: ir.Operation) -> None:
        self._op = op

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Malformed):
            raise error_at(self._op, str(error)) from None
        if isinstance(error, RecursionError):
            raise error_at(self._op, "has an index expression that is nested too deeply") from None


def string(attribute: ir.Attribute) -> str:
    if not isinstance(attribute, ir.StringAttr):
        raise Malformed(f"has {attribute} where a string belongs")
    return str(attribute.value)


def integer(attribute: ir.Attribute) -> int:
    if not isinstance(attribute, ir.IntegerAttr):
        raise Malformed(f"has {attribute} where an integer belongs")
    # The bindings' own conversion stops at 64 bits.
    return int(str(attribute).partition(" ")[0])


def parameters(attribute: ir.Attribute, name: str) -> list[ir.Attribute]:
    if kind(attribute) != name:
        raise Malformed(f"has {attribute} where a #sgraph.{name} belongs")
    return [parameter.maybe_downcast() for parameter in ir.DynamicAttr(attribute).params]


def kind(attribute: ir.Attribute) -> str | None:
    """The name of one of the dialect's attributes."""
    # The bindings give each builtin attribute its own class, and leave those of IRDL plain.
    if type(attribute) is not ir.Attribute:
        return None
    try:
        return str(ir.DynamicAttr(attribute).attr_name.removeprefix("sgraph."))
    except ValueError:
        return None


def dtype(spelled: ir.Type | ir.Attribute) -> DType:
    try:
        return DType.parse(str(spelled))
    except KeyError:
        raise Malformed(f"has the unknown element type {spelled}") from None


def run_time_scalar(attribute: ir.Attribute) -> Term:
    if kind(attribute) == "size":
        return size_term(parameters(attribute, "size")[0].value)
    name, element = parameters(attribute, "scalar")
    return scalar_term(name.value, dtype(element))


class TermReader:
    """Reads the terms of one program, variant or family.

    Terms are built as they are written, with nothing folded: the prover judges what the IR says.
    """

    def __init__(self, outer: TermReader | None = None) -> None:
        self._axes: dict[str, Axis] = dict(outer._axes) if outer else {}
        self._tensors: dict[str, Tensor] = dict(outer._tensors) if outer else {}
        self._values: dict[ir.Value, Term] = {}
        self._indices: dict[ir.Attribute, Term] = {}

    def statements(self, parent: ir.Operation, *allowed: str) -> Iterator[tuple[str, ir.Operation]]:
        """Reads the terms and declarations in an op's body, and yields its other ops by name."""
        for op in children(parent):
            name = op.name.removeprefix("sgraph.")
            with Reading(op):
                if name in _TERMS:
                    result = op.result
                    self._values[result] = _TERMS[name](self, op, dtype(result.type))
                    continue
                if name in _DECLARATIONS:
                    _DECLARATIONS[name](self, op)
                    continue
            if name not in allowed:
                raise error_at(op, f"cannot stand in '{parent.name}'")
            yield name, op

    def forget_values(self) -> None:
        """Let go of the IR, so that the declarations can outlive it."""
        self._values.clear()
        self._indices.clear()

    def operands(self, op: ir.Operation) -> tuple[Term, ...]:
        try:
            return tuple([self._values[operand] for operand in op.operands])
        except KeyError:
            raise Malformed("has an operand that is not a term") from None

    def axis(self, label: ir.Attribute) -> Axis:
        if (axis := self._axes.get(string(label))) is None:
            raise Malformed(f"names the axis {label}, which no 'sgraph.axis' before it declares")
        return axis

    def tensor(self, label: ir.Attribute) -> Tensor:
        if (tensor := self._tensors.get(string(label))) is None:
            raise Malformed(f"names the tensor {label}, which no 'sgraph.tensor' before it declares")
        return tensor

    def definition(self, op: ir.Operation) -> Definition:
        axes = tuple(map(self.axis, op.attributes["axes"]))
        return Definition(self.tensor(op.attributes["tensor"]), axes, *self.operands(op))

    def indices(self, op: ir.Operation, expressions: Any) -> tuple[Term, ...]:
        """Index expressions, with the op's operands in the places of `#sgraph.operand`."""
        computed, expressions = list(self.operands(op)), list(expressions)
        places = sum(kind(expression) == "operand" for expression in expressions)
        if places != len(computed):
            raise Malformed(f"has {len(computed)} operands for {places} uses of #sgraph.operand")
        return tuple([computed.pop(0) if kind(e) == "operand" else self._expression(e) for e in expressions])

    def _expression(self, attribute: ir.Attribute) -> Term:
        if (term := self._indices.get(attribute)) is None:
            term = self._indices[attribute] = self._new_expression(attribute)
        return term

    def _new_expression(self, attribute: ir.Attribute) -> Term:
        name = kind(attribute)
        if isinstance(attribute, ir.StringAttr):
            return index(self.axis(attribute))
        if isinstance(attribute, ir.IntegerAttr):
            return index(integer(attribute))
        if name in ("size", "scalar") and (term := run_time_scalar(attribute)).dtype is DType.INDEX:
            return term
        if name not in INDEX_OPERATORS:
            raise Malformed(f"has {attribute} where an index belongs")
        operands = [self._expression(operand) for operand in parameters(attribute, name)[0]]
        if len(operands) < 2 or (len(operands) > 2 and name not in CHAINED_OPERATORS):
            raise Malformed(f"gives #sgraph.{name} {len(operands)} operands")
        return reduce(lambda a, b: Term(name, (a, b), DType.INDEX), operands)

    def _extents(self, op: ir.Operation, expressions: Any) -> tuple[Size, ...]:
        extents = self.indices(op, expressions)
        for extent in extents:
            if extent.op == "const" and extent.attr < 0:
                raise Malformed(f"has the negative extent {extent}")
        return tuple(extent.attr if extent.op == "const" else extent for extent in extents)

    def _declare_axis(self, op: ir.Operation) -> None:
        label = self._new_label(op, self._axes)
        self._axes[label] = Axis(name_of(label), *self._extents(op, [op.attributes["extent"]]))

    def _declare_tensor(self, op: ir.Operation) -> None:
        label, attributes = self._new_label(op, self._tensors), op.attributes
        shape, element = self._extents(op, attributes["shape"]), dtype(attributes["element"])
        self._tensors[label] = Tensor(name_of(label), shape, element, "constant" in attributes)

    @staticmethod
    def _new_label(op: ir.Operation, declared: dict[str, Any]) -> str:
        if (label := string(op.attributes["name"])) in declared:
            raise Malformed(f"declares {op.attributes['name']} a second time")
        return label

    def _constant(self, op: ir.Operation, result: DType) -> Term:
        value = op.attributes["value"]
        if (
            not isinstance(value, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr)
            or dtype(value.type) is not result
        ):
            raise Malformed(f"gives {result}, but its value is {value}")
        return const(value.value, result)

    def _argument(self, op: ir.Operation, result: DType) -> Term:
        return scalar_term(op.attributes["name"].value, result)

    def _index(self, op: ir.Operation, result: DType) -> Term:
        return self._expression(op.attributes["value"])

    def _load(self, op: ir.Operation, result: DType) -> Term:
        tensor, subscripts = self.tensor(op.attributes["tensor"]), self.indices(op, op.attributes["at"])
        if len(subscripts) != len(tensor.shape):
            raise Malformed(f"reads '{tensor}', of rank {len(tensor.shape)}, with {len(subscripts)} indices")
        if result is not tensor.dtype:
            raise Malformed(f"gives {result}, but '{tensor}' holds {tensor.dtype}")
        return Term("load", subscripts, result, tensor)

    def _state(self, op: ir.Operation, result: DType) -> Term:
        return Term("state", self.indices(op, op.attributes["at"]), result, op.attributes["name"].value)

    def _cast(self, op: ir.Operation, result: DType) -> Term:
        return Term("cast", self.operands(op), result)

    def _map(self, op: ir.Operation, result: DType) -> Term:
        name, operands = op.attributes["operator"].value, self.operands(op)
        if (operator := OPERATORS.get(name)) is None:
            raise Malformed(
                f"has the unknown operator '{name}'; choose one of {', '.join(sorted(OPERATORS))}"
            )
        if len(operands) != operator.arity:
            raise Malformed(f"gives '{name}' {len(operands)} operands, but it takes {operator.arity}")
        if name == "select" and operands[0].dtype is not DType.BOOL:
            raise Malformed(f"selects by {operands[0].dtype}, not by i1")
        values = operands[-1].dtype
        if name != "select" and operands[0].dtype is not values:
            raise Malformed(f"applies '{name}' to both {operands[0].dtype} and {values}")
        if result is not (expected := DType.BOOL if operator.compares else values):
            raise Malformed(f"gives {result}, but '{name}' of {values} is {expected}")
        return Term(name, operands, result)

    def _reduce(self, op: ir.Operation, result: DType) -> Term:
        name, operands = op.attributes["operator"].value, self.operands(op)
        if name not in REDUCTIONS:
            raise Malformed(
                f"has the unknown operator '{name}'; choose one of {', '.join(sorted(REDUCTIONS))}"
            )
        if result is not operands[0].dtype:
            raise Malformed(f"gives {result}, but reduces {operands[0].dtype}")
        return Term(name, operands, result, self.axis(op.attributes["over"]))


_DECLARATIONS = {"axis": TermReader._declare_axis, "tensor": TermReader._declare_tensor}
_TERMS = {
    "constant": TermReader._constant,
    "argument": TermReader._argument,
    "index": TermReader._index,
    "load": TermReader._load,
    "state": TermReader._state,
    "cast": TermReader._cast,
    "map": TermReader._map,
    "reduce": TermReader._reduce,
}
