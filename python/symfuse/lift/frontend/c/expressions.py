"""C and C++ expressions."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable

from tree_sitter import Node

from symfuse.algebra import DType, Term, cast, const, index
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.c import library, types
from symfuse.lift.frontend.c.declarations import Declarations, parameters_of
from symfuse.lift.frontend.c.source import Source, descendants, field, text
from symfuse.lift.frontend.c.types import ArrayType, PointerType, Type
from symfuse.lift.frontend.c.values import (
    NULL,
    Braces,
    Extreme,
    Findings,
    Opaque,
    Pointer,
    PointerVariable,
    Record,
    Routine,
    TypeName,
    Value,
)
from symfuse.lift.statements import Abort, If, Variable

_ADDRESSES = Pointer | PointerVariable | Sequence
_COMPARISONS = "<", "<=", ">", ">=", "==", "!="


def _has_effects(node: Node) -> bool:
    kinds = "update_expression", "assignment_expression", "call_expression"
    return any(descendant.type in kinds for descendant in descendants(node))


class Expressions(Declarations):
    """Translates an expression to a value, and emits its side effects. `_<node type>` handles each kind."""

    def __init__(self, source: Source, findings: Findings) -> None:
        super().__init__(source, findings)
        self.given: dict[Variable, Term] = {}

    @abstractmethod
    def call(self, routine: Routine, arguments: list[Value]) -> Value: ...

    def expression(self, node: Node) -> Value:
        self.out.count_expression()
        handler: Callable[[Node], Value] | None = getattr(self, f"_{node.type}", None)
        if handler is None:
            raise self.out.refuse(f"this {node.type.replace('_', ' ')} is not supported")
        return handler(node)

    def condition(self, node: Node) -> Term:
        return self._truth(self.expression(node))

    def _truth(self, value: Value) -> Term:
        if not isinstance(value, _ADDRESSES):
            return types.truth(self.out.number(value))
        base = self.out.pointer(value).base
        if isinstance(base, Sequence) and base.variable in self.out.rows:
            raise self.out.refuse("a pointer that moves from one array to another is tested for null")
        if isinstance(base, Sequence) and not base.prefix and base.variable in self.given:
            return self.given[base.variable]
        return const(base is not None, DType.BOOL)

    def _identifier(self, node: Node) -> Value:
        name = text(node).rpartition("::")[2]
        found = self.lookup(name)
        if found is None and name not in library.CONSTANTS:
            raise self.out.refuse(f"'{name}' is not declared in this file")
        return library.CONSTANTS[name] if found is None else found

    def _qualified_identifier(self, node: Node) -> Value:
        """No variable of a function has a qualified name, though its enumerators may."""
        if isinstance(self.scope.get(text(node).rpartition("::")[2]), Term):
            return self._identifier(node)
        with self.inside(ChainMap()):
            return self._identifier(node)

    def _number_literal(self, node: Node) -> Value:
        spelling = text(node).lower()
        # <float.h> spells the limits of `double` as long ones, and converts them at once.
        is_converted = node.parent is not None and (
            text(node.parent).startswith("(double)") or text(node.parent.parent or node).startswith("double(")
        )
        value = types.number(spelling)
        if value.dtype.is_float and spelling.endswith("l") and not is_converted:
            raise self.out.refuse("'long double' is not supported: no target has it")
        return value

    def _char_literal(self, node: Node) -> Value:
        if len(spelling := text(node)) != 3 or not spelling.isascii():
            raise self.out.refuse(f"the character {spelling} is not supported")
        return const(ord(spelling[1]), DType.I8 if self.source.is_cpp else DType.I32)

    def _true(self, node: Node) -> Value:
        return const(node.type == "true", DType.BOOL)

    _false = _true

    def _null(self, node: Node) -> Value:
        return NULL

    def _parenthesized_expression(self, node: Node) -> Value:
        if not node.named_children:
            raise self.out.refuse("an expression is missing here")
        return [self.expression(child) for child in node.named_children][-1]

    _comma_expression = _condition_clause = _subscript_argument_list = _parenthesized_expression

    def _initializer_list(self, node: Node) -> Value:
        items = node.named_children
        last = max((place for place, item in enumerate(items) if _has_effects(item)), default=0)
        early = [self.out.frozen(self.expression(item)) for item in items[:last]]
        return Braces((*early, *map(self.expression, items[last:])))

    def _lambda_expression(self, node: Node) -> Value:
        captured = ChainMap(dict(self.scope))
        captures = text(field(node, "captures"))[1:-1].split(",")
        mentioned = {
            text(descendant) for descendant in descendants(node) if descendant.type.endswith("identifier")
        }
        for name in list(self.scope) if "=" in captures else captures:
            value = self.scope.get(name) if name in mentioned and f"&{name}" not in captures else None
            if isinstance(value, Place | PointerVariable):
                captured[name] = self.out.frozen(value)
            elif isinstance(value, Sequence):
                captured[name] = copy = self.out.copy(value, name)
                kind = self.out.by_value if value.variable in self.out.by_value else self.out.built_in
                kind.add(copy.variable)
            elif isinstance(value, Record):
                captured[name] = self.out.create(name, None, value)
        if any("=" in capture[1:] for capture in captures):
            raise self.out.refuse("a capture with an initializer is not supported")
        return Routine(node, captured)

    def _subscript_expression(self, node: Node) -> Value:
        array = self.expression(field(node, "argument"))
        return self.out.element(array, self.out.position(self.expression(field(node, "indices"))))

    def _field_expression(self, node: Node) -> Value:
        record, name = self.expression(field(node, "argument")), text(field(node, "field"))
        if not isinstance(record, Record) or name not in record.fields:
            raise self.out.refuse(f"the member '{name}' is not supported")
        if isinstance(member := record.fields[name], Opaque):
            raise self.out.refuse(member.reason)
        return member

    def _pointer_expression(self, node: Node) -> Value:
        value = self.expression(field(node, "argument"))
        if isinstance(value, Record):
            return Record(value.fields, is_address=text(field(node, "operator")) == "&")
        if text(field(node, "operator")) == "*":
            return value.value if isinstance(value, Extreme) else self.out.element(value, index(0))
        if isinstance(value, Place) and not value.subscripts:
            return Pointer(value, index(0))
        if isinstance(value, Place):
            variable = self.out.owner(value.tensor)
            return Pointer(Sequence(variable, value.subscripts[:-1]), value.subscripts[-1])
        raise self.out.refuse("the address of an array or of a pointer is not supported")

    def _unary_expression(self, node: Node) -> Value:
        symbol, value = text(field(node, "operator")), self.expression(field(node, "argument"))
        return ~self._truth(value) if symbol in ("!", "not") else types.unary(symbol, self.out.number(value))

    def _binary_expression(self, node: Node) -> Value:
        symbol = text(field(node, "operator"))
        if symbol not in ("&&", "||", "and", "or"):
            left = self.expression(field(node, "left"))
            return self.operate(symbol, left, self.expression(field(node, "right")))
        first, both = self.condition(field(node, "left")), symbol in ("&&", "and")
        with self.out.nested() as effects:
            second = self.condition(field(node, "right"))
        settled = const(not both, DType.BOOL)
        return self.out.choose(first if both else ~first, (second, effects), (settled, []))

    def operate(self, symbol: str, left: Value, right: Value) -> Value:
        if not isinstance(left, _ADDRESSES) and not isinstance(right, _ADDRESSES):
            return types.binary(symbol, self.out.number(left), self.out.number(right))
        if any(isinstance(side, Sequence) and side.variable in self.out.by_value for side in (left, right)):
            raise self.out.refuse(f"'{symbol}' on whole vectors is not supported")
        if symbol in ("==", "!=") and NULL in (self.out.pointer(left), self.out.pointer(right)):
            given = self._truth(left) | self._truth(right)
            return given if symbol == "!=" else ~given
        if symbol in _COMPARISONS or (symbol == "-" and isinstance(right, _ADDRESSES)):
            gap = self.out.distance(right, left)
            return cast(gap, DType.I64) if symbol == "-" else types.binary(symbol, gap, index(0))
        if symbol not in ("+", "-"):
            raise self.out.refuse(f"'{symbol}' on a pointer is not supported")
        left, right = (left, right) if isinstance(left, _ADDRESSES) else (right, left)
        pointer, step = self.out.pointer(left), self.out.position(right)
        return Pointer(pointer.base, pointer.offset + (step if symbol == "+" else -step))

    def _conditional_expression(self, node: Node) -> Value:
        condition = self.condition(field(node, "condition"))
        with self.out.nested() as first_effects:
            first = self.expression(field(node, "consequence"))
        with self.out.nested() as second_effects:
            second = self.expression(field(node, "alternative"))
        if isinstance(first, _ADDRESSES):
            chosen = self.out.create("the chosen pointer", PointerType(None))
            for value, effects in ((first, first_effects), (second, second_effects)):
                with self.out.nested() as assignment:
                    self.out.set(chosen, value)
                effects += assignment
            self.out.emit(If(condition, tuple(first_effects), tuple(second_effects)))
            return chosen
        numbers = [self.out.number(first), self.out.number(second)]
        a, b = numbers if numbers[0].dtype is numbers[1].dtype else types.common(*numbers)
        return self.out.choose(condition, (a, first_effects), (b, second_effects))

    def _assignment_expression(self, node: Node) -> Value:
        symbol, value = text(field(node, "operator"))[:-1], self.expression(field(node, "right"))
        # C++17 evaluates the right side first.
        value = self.out.frozen(value) if _has_effects(field(node, "left")) else value
        target = self.expression(field(node, "left"))
        if isinstance(target, Place) and node.parent and node.parent.type != "expression_statement":
            target = self.out.pinned(target)
        if isinstance(target, PointerVariable) and not symbol:
            value = self.out.converted(value, target.declared)
        self.out.set(target, self.operate(symbol, target, value) if symbol else value)
        return target

    def _update_expression(self, node: Node) -> Value:
        target, symbol = self.expression(field(node, "argument")), text(field(node, "operator"))
        is_postfix = node.children[0].is_named
        result = self.out.frozen(target) if is_postfix else target
        self.out.set(target, self.operate(symbol[0], target, const(1, DType.I32)))
        return result

    def _cast_expression(self, node: Node) -> Value:
        return self._convert(self.specifier(field(node, "type")), [self.expression(field(node, "value"))])

    def _compound_literal_expression(self, node: Node) -> Value:
        declared = self.specifier(field(node, "type"))
        return self.out.create("a temporary", declared, self.expression(field(node, "value")))

    def _convert(self, declared: Type, arguments: list[Value]) -> Value:
        if isinstance(declared, DType):
            number = self.out.number(Braces(tuple(arguments)))
            return types.truth(number) if declared is DType.BOOL else cast(number, declared)
        if isinstance(declared, PointerType) and arguments:
            if isinstance(arguments[0], Term):
                return self.out.pointer(arguments[0])
            return self.out.converted(arguments[0], declared)
        if declared is None:
            return None
        return self.out.create("a temporary", declared, Braces(tuple(arguments), constructs=True))

    def _sizeof_expression(self, node: Node) -> Value:
        operand = node.named_children[0]
        named = self.lookup(text(operand).strip("()"))
        if isinstance(named, TypeName) or (
            operand.type == "type_descriptor" and named is None and "[" not in text(operand)
        ):
            declared = named.declared if isinstance(named, TypeName) else self.specifier(operand)
            if not isinstance(declared, DType):
                raise self.out.refuse("sizeof is supported for numbers and arrays of them")
            return const(declared.bytes, DType.U64)
        if re.search(r"\+\+|--|=|\w\(", text(operand)):
            raise self.out.refuse("sizeof of an expression with side effects is not supported")
        value = self.expression(self.source.as_expression(operand))
        count = index(1)
        while isinstance(value, Sequence) and value.variable in self.out.built_in:
            count, value = count * value.length.value, value.at(0)
        return cast(count * int(self.out.number(value).dtype.bytes), DType.U64)

    def _new_expression(self, node: Node) -> Value:
        length = self.out.position(self.expression(field(field(node, "declarator"), "length")))
        given = node.child_by_field_name("arguments")
        initial = Braces(tuple(map(self.expression, given.named_children))) if given else None
        declared = ArrayType(self.specifier(field(node, "type")), self.out.snapshot(length))
        return self.out.pointer(self.out.create("the allocation", declared, initial))

    def _delete_expression(self, node: Node) -> Value:
        return None

    def _call_expression(self, node: Node) -> Value:
        callee, listed = field(node, "function"), field(node, "arguments").named_children
        spelling = text(callee).removeprefix("::").removeprefix("std::")
        name = spelling.strip("()").partition("<")[0].removeprefix("__builtin_")
        if text(callee).startswith("__builtin_") and name in library.BUILT_IN_CONSTANTS:
            return library.BUILT_IN_CONSTANTS[name]
        if name == "assert" and listed:
            self.out.check(lambda: self.condition(listed[0]))
            return None
        if name in ("printf", "fprintf", "puts", "perror"):
            self.out.emit(Abort(self.out.location, prints=True))
            return None
        if callee.type == "field_expression":
            vector = self.expression(field(callee, "argument"))
            return library.method(
                self.out, vector, text(field(callee, "field")), list(map(self.expression, listed))
            )
        found = None if text(callee).startswith("std::") else self.lookup(name.rpartition("::")[2])
        if found is None and not library.knows(name) and name not in types.NAMED_TYPES:
            raise self.out.refuse(
                f"'{name}' is neither defined in this file nor a supported library function"
            )
        missing = self.source.preprocessed.missing
        if found is None and missing and not self.source.is_cpp and name in ("min", "max", "clamp", "swap"):
            raise self.out.refuse(f"'{name}' may come from '{missing[0]}', which was not found")
        arguments = list(map(self.expression, listed))
        explicit = self._template_arguments(callee)
        if isinstance(found, Routine):
            if explicit:
                raise self.out.refuse(f"explicit template arguments of '{name}' are not supported")
            return self.call(self._overload(name, found, arguments), arguments)
        if isinstance(found, TypeName):
            return self._convert(found.declared, arguments)
        if name in types.NAMED_TYPES:
            return self._convert(types.NAMED_TYPES[name], arguments)
        if name in ("static_cast", "vector") and explicit:
            declared = explicit[0] if name == "static_cast" else ArrayType(explicit[0], by_value=True)
            return self._convert(declared, arguments)
        if name == "numeric_limits" and explicit and isinstance(explicit[0], DType):
            return library.numeric_limit(explicit[0], spelling.rpartition("::")[2])
        if explicit:
            arguments = [self._convert(explicit[0], [argument]) for argument in arguments]
        is_overloaded = "std::" in text(callee) or self.source.is_overloaded(name)
        return library.Library(self.out, is_overloaded, self.call).function(name, arguments)

    def _template_arguments(self, callee: Node) -> list[Type]:
        for child in callee.named_children:
            if child.type == "template_argument_list":
                return list(map(self.specifier, child.named_children))
            if found := self._template_arguments(child):
                return found
        return []

    def _overload(self, name: str, first: Routine, arguments: list[Value]) -> Routine:
        """Of functions that share a name, the one whose parameters have exactly the arguments' types."""
        if name in self.scope or len(self.functions.get(name, ())) < 2:
            return first
        wanted = [types.layers(self.out.type_of(argument)) for argument in arguments]

        def shape(parameter: Node) -> tuple[int, Type]:
            declared = self.parameter_type(parameter)
            return types.layers(declared.element if isinstance(declared, types.ReferenceType) else declared)

        fitting = [node for node in self.functions[name] if len(parameters_of(node)) == len(arguments)]
        if len(fitting) > 1:
            fitting = [node for node in fitting if list(map(shape, parameters_of(node))) == wanted]
        if len(fitting) != 1:
            raise self.out.refuse(f"cannot tell which '{name}' is called")
        return Routine(fitting[0], first.scope)

    def parameter_type(self, parameter: Node) -> Type:
        base = self.specifier(field(parameter, "type"))
        declared = self.declarator(base, parameter.child_by_field_name("declarator"), sized=False)
        if isinstance(declared, ArrayType) and not declared.by_value:
            return PointerType(declared.element)
        return declared
