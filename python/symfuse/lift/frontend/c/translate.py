"""C and C++ statements and functions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable
from collections.abc import Sequence as Listing
from dataclasses import dataclass
from pathlib import Path

from tree_sitter import Node

from symfuse.algebra import DType, Term, apply, const, index
from symfuse.errors import UsageError
from symfuse.lift import limits
from symfuse.lift.frontend import jumps
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.c import roaming, types
from symfuse.lift.frontend.c.declarations import declared_name, parameters_of, template_parameters
from symfuse.lift.frontend.c.expressions import Expressions
from symfuse.lift.frontend.c.source import Source, descendants, field, parse, text
from symfuse.lift.frontend.c.types import ArrayType, OpaqueType, PointerType, RecordType, ReferenceType, Type
from symfuse.lift.frontend.c.values import (
    Findings,
    Opaque,
    Pointer,
    PointerVariable,
    Record,
    Revised,
    Routine,
    TypeName,
    Value,
)
from symfuse.lift.frontend.selection import choose
from symfuse.lift.statements import (
    Abort,
    Body,
    Function,
    If,
    Jump,
    Label,
    Labelled,
    Parameter,
    Refusal,
    Store,
    Variable,
    While,
)

_ASSUMPTIONS = (
    "Sums and products of floats may be reordered, so rounding may differ.",
    "The source has no undefined behaviour, such as a signed overflow.",
)
_DECLARATIONS = "declaration", "type_definition", "alias_declaration", "struct_specifier", "enum_specifier"
_IDLE = "using_declaration", "static_assert_declaration"


@dataclass
class _Frame:
    """A call that is being inlined."""

    routine: Node
    label: Label
    returns: Type
    result: Value = None


def translate(path: Path, name: str | None, is_cpp: bool, flags: Listing[str] = ()) -> Function:
    source, findings = parse(path, is_cpp, flags), Findings()
    translator = _Translator(source, findings)
    functions = translator.functions
    if name not in functions and source.root.has_error and (name or not functions):
        _check_syntax(source, source.root)
    calls = {
        defined: {
            text(node) for routine in routines for node in descendants(routine) if node.type == "identifier"
        }
        for defined, routines in functions.items()
    }
    scops = {
        place for row in source.preprocessed.marked for _, place in source.preprocessed.lines[row : row + 1]
    }
    marked = [
        defined
        for defined, routines in functions.items()
        if scops.intersection(source.locations[routines[0].start_point[0] : routines[0].end_point[0]])
    ]
    name = choose(calls, name, path, marked)
    if len(functions[name]) > 1:
        raise UsageError(f"'{name}' is defined more than once", source.location(functions[name][1]))
    while True:
        try:
            return translator.function(name, functions[name][0])
        except Revised:
            expressions, translator = translator.out.expressions, _Translator(source, findings)
            translator.out.expressions = expressions
        except Refusal as refusal:
            raise refusal.placed(translator.out.location) from None


def _check_syntax(source: Source, node: Node) -> None:
    for inner in descendants(node) if node.has_error else ():
        if inner.is_error or inner.is_missing:
            raise Refusal("the syntax here is wrong, or not supported", source.location(inner))


class _Translator(Expressions):
    def __init__(self, source: Source, findings: Findings) -> None:
        super().__init__(source, findings)
        self.declared: dict[str, tuple[Term | None, ...]] = {}
        self.fields: dict[int, str] = {}
        self.frames: list[_Frame] = []
        self.parameters: list[Parameter] = []

    def function(self, name: str, node: Node) -> Function:
        _check_syntax(self.source, node)
        location = self.out.location = self.source.location(node)
        if not name:
            raise self.out.refuse("an operator cannot be lifted; give the function a name")
        generic = template_parameters(node)
        self.scope.update(dict.fromkeys(generic, TypeName(DType.F32)))
        signature = []
        for number, parameter in enumerate(parameters_of(node)):
            signature.append(declared_name(parameter.child_by_field_name("declarator")) or f"unused{number}")
            default = parameter.child_by_field_name("default_value")
            value = self.out.number(self.expression(default)) if default else None
            self.scope[signature[-1]] = self._input(signature[-1], self.parameter_type(parameter), value)
        for own, parameter in zip(signature, parameters_of(node)):
            self._require_lengths(
                own, self.scope[own], parameter, parameter.child_by_field_name("declarator")
            )
        for own in self.out.findings.inputs:
            signature.append(own)
            self._global_input(own)
        results = self._results(self._run(node))
        body = jumps.structure(roaming.resolve(tuple(self.out.statements), self.out.rows), self.out)
        assumptions = (
            *_ASSUMPTIONS,
            *(f"The template parameter {parameter} is float." for parameter in generic),
            *(f"The global {setting} keeps its initial value." for setting in self.settings),
            *(
                f"The caller does not use the new address in {member}, which is not handed back."
                for number, member in self.fields.items()
                if number in self.out.moved
            ),
        )
        described = name, location, tuple(self.parameters), body, results, assumptions, tuple(signature)
        files = frozenset(self.source.preprocessed.own)
        return Function(*described, DType.I32, self.out.arrays_made(), {}, self.declared, files)

    def _global_input(self, name: str) -> None:
        node, declarator = self.global_declarator(name)
        with self.inside(ChainMap()):
            declared = self.declarator(self.specifier(field(node, "type")), declarator)
            is_built_in = isinstance(declared, ArrayType) and not declared.by_value
            given = (
                PointerType(declared.element) if isinstance(declared, ArrayType) and is_built_in else declared
            )
            value = self._input(name, given, shared=True)
            self._require_lengths(name, value, node, declarator)
        # `sizeof` of the array must not be that of a pointer.
        self.inputs[name] = self.out.pointer(value).base if is_built_in else value

    def _input(self, name: str, declared: Type, default: Term | None = None, shared: bool = False) -> Value:
        if isinstance(declared, ReferenceType):
            value = self._input(name, declared.element, default, shared=True)
            return Record(value.fields, declared.is_address) if isinstance(value, Record) else value
        if isinstance(declared, RecordType):
            return Record(
                {
                    member: self._input(f"{name}.{member}", kind, None, shared)
                    for member, kind in declared.fields
                }
            )
        rank, dtype = types.layers(declared)
        if not isinstance(dtype, DType):
            reason = f"the parameter '{name}' is not a number or an array of numbers"
            if "." not in name:
                raise self.out.refuse(reason)
            return Opaque(dtype.reason if isinstance(dtype, OpaqueType) else reason)
        if default is not None and default.op != "const":
            raise self.out.refuse(f"the default of '{name}' is not a plain number")
        variable, is_pointer = self.out.variable(name, dtype, rank), isinstance(declared, PointerType)
        given = None if default is None else dtype.fit(default.attr)
        self.parameters.append(
            Parameter(name, variable, dtype, shared or is_pointer, given, is_pointer=is_pointer)
        )
        if not rank:
            return Place(variable.data)
        if isinstance(declared, ArrayType):
            if declared.by_value:
                self.out.by_value.add(variable)
            self.out.note_lengths(variable, declared)
            return Sequence(variable)
        self.given[variable] = self.parameters[-1].given
        pointer = self.out.create(name, declared, Sequence(variable))
        if shared and isinstance(pointer, PointerVariable):
            self.fields[pointer.number] = name
        return pointer

    def _require_lengths(self, name: str, value: Value, parameter: Node, declarator: Node | None) -> None:
        """`T a[][N]` and `std::array<T, N>` say where each element lies, so the argument must agree."""
        try:
            with self.out.nested() as effects:
                base = self.specifier(field(parameter, "type"))
                declared = self.declarator(base, declarator)
        except Refusal:
            return
        self.out.emit(*effects)
        declared = declared.element if isinstance(declared, ReferenceType) else declared
        rows = value
        if isinstance(value, PointerVariable):
            rows = Sequence(next(each.variable for each in self.parameters if each.name == name))
        some = const(True, DType.BOOL)
        # A length is kept in a temporary, whose value is wanted here.
        kept = {
            store.target[()]: store.value
            for store in effects
            if isinstance(store, Store) and not store.subscripts
        }
        while isinstance(rows, Sequence) and isinstance(declared, ArrayType | PointerType):
            length = rows.length.value
            written = declared.length if isinstance(declared, ArrayType) else None
            self.declared[name] = (
                *self.declared.get(name, ()),
                written if written is None else kept.get(written, written),
            )
            is_fixed = isinstance(declared, ArrayType) and (declared.by_value or rows.prefix)
            if is_fixed and isinstance(declared, ArrayType) and declared.length is not None:
                self.out.emit(If(some & apply("ne", length, declared.length), (Abort(self.out.location),)))
            rows, declared, some = rows.at(0), declared.element, some & (length > 0)

    def _results(self, value: Value) -> tuple[Variable, ...]:
        if isinstance(value, PointerVariable):
            pointer = self.out.pointer(value)
            if not isinstance(pointer.base, Sequence) or pointer.base.prefix:
                raise self.out.refuse("the returned pointer does not point to a whole array")
            self.out.emit(If(types.truth(pointer.offset), (Abort(self.out.location),)))
            value = pointer.base
        if isinstance(value, Record):
            raise self.out.refuse("returning a structure is not supported")
        if isinstance(value, Place):
            return (Variable(value.tensor),)
        return (value.variable,) if isinstance(value, Sequence) else ()

    def call(self, routine: Routine, arguments: list[Value]) -> Value:
        node, location = routine.node, self.out.location
        if len(self.frames) > limits.CALL_DEPTH or any(frame.routine == node for frame in self.frames):
            raise self.out.refuse("recursion is not supported")
        _check_syntax(self.source, node)
        parameters = parameters_of(node)
        with self.inside(routine.scope):
            defaults = [
                parameter.child_by_field_name("default_value") for parameter in parameters[len(arguments) :]
            ]
            if len(arguments) > len(parameters) or None in defaults:
                raise self.out.refuse("the call has the wrong number of arguments")
            arguments = [*arguments, *(self.expression(default) for default in defaults if default)]
            for name in template_parameters(node):
                self.scope[name] = TypeName(self._deduce(name, parameters, arguments))
            for parameter, argument in zip(parameters, arguments):
                name = declared_name(parameter.child_by_field_name("declarator"))
                self.scope[name] = self.out.create(name, self.parameter_type(parameter), argument)
            result = self._run(node)
        self.out.location = location
        return result

    def _deduce(self, name: str, parameters: list[Node], arguments: list[Value]) -> Type:
        for parameter, argument in zip(parameters, arguments):
            if any(text(descendant) == name for descendant in descendants(field(parameter, "type"))):
                if text(field(parameter, "type")) == name and "*" not in text(parameter):
                    return self.out.type_of(argument)
                while isinstance(argument, Sequence | Pointer | PointerVariable):
                    argument = self.out.element(argument, index(0))
                return self.out.type_of(argument)
        raise self.out.refuse(f"cannot deduce the template parameter '{name}'")

    def _run(self, node: Node) -> Value:
        """Translate a function's body, in a scope that holds its parameters."""
        declarator, specifier = node.child_by_field_name("declarator"), node.child_by_field_name("type")
        returns = self.declarator(self.specifier(specifier), declarator) if specifier else None
        for child in declarator.named_children if declarator else ():
            if child.type == "trailing_return_type":
                returns = self.specifier(child.named_children[0])
        if isinstance(returns, ReferenceType):
            raise self.out.refuse("returning a reference is not supported")
        frame = _Frame(node, Label("return"), returns)
        frame.result = None if returns is None else self.out.create("the result", returns)
        self.frames.append(frame)
        self.out.emit(Labelled(frame.label, self._nested(field(node, "body"))))
        return self.frames.pop().result

    def statement(self, node: Node) -> None:
        self.out.location = self.source.location(node)
        handler: Callable[[Node], None] | None = getattr(self, f"_on_{node.type}", None)
        if node.type in _DECLARATIONS:
            self.declare(node)
        elif handler is not None:
            handler(node)
        elif node.type not in _IDLE:
            raise self.out.refuse(f"a {node.type.replace('_', ' ')} is not supported")

    def _nested(self, *nodes: Node | None) -> Body:
        with self.inside(), self.out.nested() as body:
            for node in filter(None, nodes):
                self.statement(node)
        return tuple(body)

    def _on_compound_statement(self, node: Node) -> None:
        with self.inside():
            for child in node.named_children:
                self.statement(child)

    _on_else_clause = _on_compound_statement

    def _compound_statement(self, node: Node) -> Value:
        """GNU's `({ ... })`, which has the value of its last statement."""
        with self.inside():
            for child in node.named_children:
                if (
                    child == node.named_children[-1]
                    and child.type == "expression_statement"
                    and child.named_children
                ):
                    return self.out.frozen(self.expression(child.named_children[0]))
                self.statement(child)
        return None

    def _on_expression_statement(self, node: Node) -> None:
        if text(node).removeprefix("std::").startswith(("cerr<<", "cout<<")):
            self.out.emit(Abort(self.out.location, prints=True))
            return
        for child in node.named_children:
            self.expression(child)

    def _on_if_statement(self, node: Node) -> None:
        condition = self.condition(field(node, "condition"))
        branches = (node.child_by_field_name(label) for label in ("consequence", "alternative"))
        self.out.emit(If(condition, *map(self._nested, branches)))

    def _on_switch_statement(self, node: Node) -> None:
        subject = self.out.frozen(self.expression(field(node, "condition")))
        cases = field(node, "body").named_children
        if any(case.type != "case_statement" for case in cases):
            raise self.out.refuse("a statement outside any case is not supported")
        values = [case.child_by_field_name("value") for case in cases]
        runs = [case.named_children[value is not None :] for case, value in zip(cases, values)]
        with self.out.jump_target("break"):

            def from_case(first: int) -> Body:
                """Falls through to the cases below; what follows a `break` is dropped with the jumps."""
                return self._nested(*(statement for run in runs[first:] for statement in run))

            chain = from_case(values.index(None)) if None in values else ()
            for place, value in enumerate(values):
                if value is not None:
                    matches = self.out.number(self.operate("==", subject, self.expression(value)))
                    chain = (If(matches, from_case(place), chain),)
            self.out.emit(*chain)

    def _iteration(self, node: Node) -> None:
        with self.inside(), self.out.jump_target("continue"):
            self.statement(field(node, "body"))

    def _on_for_statement(self, node: Node) -> None:
        start, test, update = map(node.child_by_field_name, ("initializer", "condition", "update"))
        location = self.out.location
        with self.inside(), self.out.jump_target("break"):
            if start is not None:
                (self.declare if start.type == "declaration" else self.expression)(start)
            with self.out.nested() as head:
                if node.type == "do_statement":
                    self._iteration(node)
                condition = self.condition(test) if test else const(True, DType.BOOL)
            with self.out.nested() as body:
                if node.type != "do_statement":
                    self._iteration(node)
                self.out.location = location
                if update is not None:
                    self.expression(update)
            never_repeats = condition is const(False, DType.BOOL)
            self.out.emit(
                *(head if never_repeats else [While(tuple(head), condition, tuple(body), location)])
            )

    _on_while_statement = _on_do_statement = _on_for_statement

    def _on_for_range_loop(self, node: Node) -> None:
        sequence, declarator = self.expression(field(node, "right")), field(node, "declarator")
        if not isinstance(sequence, Sequence):
            raise self.out.refuse("a range-for needs a vector or an array")
        name, declared = (
            declared_name(declarator),
            self.declarator(self.specifier(field(node, "type")), declarator),
        )
        rows = self.out.pinned(sequence)
        with (
            self.inside(),
            self.out.jump_target("break"),
            self.out.counted(sequence.length.value) as position,
        ):
            self.scope[name] = self.out.create(name, declared, self.out.element(rows, position))
            self._iteration(node)

    def _on_break_statement(self, node: Node) -> None:
        self.out.jump(node.type.removesuffix("_statement"))

    _on_continue_statement = _on_break_statement

    def _on_throw_statement(self, node: Node) -> None:
        self.out.emit(Abort(self.out.location))

    def _on_return_statement(self, node: Node) -> None:
        frame = self.frames[-1]
        value = self.expression(node.named_children[0]) if node.named_children else None
        if value is not None:
            if frame.result is None:
                with self.out.nested():
                    frame.result = self.out.create("the result", self.out.type_of(value))
            if isinstance(frame.returns, PointerType):
                value = self.out.converted(value, frame.returns)
            self.out.set(frame.result, value)
        self.out.emit(Jump(frame.label, self.out.location))
