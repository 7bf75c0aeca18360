"""Names and types: scopes, type specifiers and declarators."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from tree_sitter import Node

from symfuse.algebra import DType, const
from symfuse.lift.frontend.c import types
from symfuse.lift.frontend.c.source import Source, descendants, field, text
from symfuse.lift.frontend.c.types import ArrayType, PointerType, RecordType, ReferenceType, Type
from symfuse.lift.frontend.c.values import Braces, Objects, Routine, TypeName, Value

_NAMES = "identifier", "type_identifier", "field_identifier", "primitive_type", "qualified_identifier"
_CONTAINERS = "translation_unit", "namespace_definition", "linkage_specification", "declaration_list", "ERROR"
_GLOBALS = "declaration", "type_definition", "alias_declaration", "struct_specifier", "enum_specifier"


def declared_name(declarator: Node | None) -> str:
    while declarator is not None and declarator.type not in _NAMES:
        declarator = inner_declarator(declarator)
    return text(declarator).rpartition("::")[2] if declarator else ""


def inner_declarator(declarator: Node) -> Node | None:
    if declarator.type.endswith(("reference_declarator", "parenthesized_declarator")):
        return next(iter(declarator.named_children), None)
    return declarator.child_by_field_name("declarator")


def parameters_of(routine: Node) -> list[Node]:
    declarator = routine.child_by_field_name("declarator")
    while declarator is not None and not declarator.type.endswith("function_declarator"):
        declarator = inner_declarator(declarator)
    listed = field(declarator, "parameters").named_children if declarator else []
    return [parameter for parameter in listed if text(parameter) != "void"]


def template_parameters(routine: Node) -> list[str]:
    if routine.parent is None or routine.parent.type != "template_declaration":
        return []
    listed = descendants(field(routine.parent, "parameters"))
    return [text(node) for node in listed if node.type == "type_identifier"]


def top_level(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        if child.type in (*_CONTAINERS, "template_declaration"):
            yield from top_level(child)
        else:
            yield child


class Declarations(ABC):
    """The scopes of a translation. A name of the file is translated only if the function uses it."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.out = Objects(source.location(source.root))
        self.scope: ChainMap[str, Value] = ChainMap()
        self.functions: dict[str, list[Node]] = {}
        self._globals: dict[str, Node] = {}
        for node in top_level(source.root):
            if node.type == "function_definition":
                self.functions.setdefault(declared_name(field(node, "declarator")), []).append(node)
            elif node.type in _GLOBALS:
                self._globals.update(dict.fromkeys(_names_declared(node), node))

    @abstractmethod
    def expression(self, node: Node) -> Value: ...

    @contextmanager
    def inside(self, outer: ChainMap[str, Value] | None = None) -> Iterator[None]:
        """A new scope, within the current one or the one given."""
        saved, self.scope = self.scope, (self.scope if outer is None else outer).new_child()
        try:
            yield
        finally:
            self.scope = saved

    def lookup(self, name: str) -> Value:
        if name in self.scope:
            return self.scope[name]
        if name in self.functions:
            return Routine(self.functions[name][0], ChainMap())
        if (node := self._globals.pop(name, None)) is None:
            return None
        # A constant is made again at each use, so that it exists on whichever path reads it.
        try:
            with self.inside(ChainMap()):
                self.declare(node, lasting=True)
                return self.scope.get(name)
        finally:
            self._globals[name] = node

    def specifier(self, node: Node) -> Type:
        """The type that a declaration starts with."""
        name = text(node)
        if node.type == "type_descriptor":
            return self.declarator(
                self.specifier(field(node, "type")), node.child_by_field_name("declarator")
            )
        if node.type == "sized_type_specifier":
            return types.sized_type([text(word) for word in node.children])
        if node.type in ("qualified_identifier", "dependent_type"):
            return self.specifier(node.named_children[-1])
        if node.type == "template_type":
            return self._container(text(field(node, "name")), field(node, "arguments").named_children)
        if node.type == "enum_specifier":
            self._enumerate(node)
            return DType.I32
        if node.type == "struct_specifier":
            return self._structure(node)
        if name in ("void", "auto", "iterator", "const_iterator"):
            return None
        if isinstance(named := self.lookup(name), TypeName):
            return named.declared
        if name not in types.NAMED_TYPES:
            raise self.out.refuse(f"the type '{name}' is not supported")
        return types.NAMED_TYPES[name]

    def _container(self, name: str, arguments: list[Node]) -> Type:
        if name not in ("vector", "array", "span") or not arguments:
            raise self.out.refuse(f"the type '{name}' is not supported")
        element = self.specifier(arguments[0])
        if name == "span":
            return ReferenceType(ArrayType(element, by_value=True))
        if name == "array":
            count = arguments[-1]
            length = self.lookup(text(count)) if count.type == "type_descriptor" else self.expression(count)
            return ArrayType(element, self.out.position(length), by_value=True)
        return ArrayType(element, by_value=True)

    def _enumerate(self, node: Node) -> None:
        value, body = const(-1, DType.I32), node.child_by_field_name("body")
        for member in body.named_children if body else ():
            given = member.child_by_field_name("value")
            value = self.out.number(self.expression(given)) if given else value + 1
            self.scope[text(field(member, "name"))] = value
        if body and (name := node.child_by_field_name("name")):
            self.scope[text(name)] = TypeName(DType.I32)

    def _structure(self, node: Node) -> Type:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if body is None:
            return self.specifier(field(node, "name"))
        fields = (
            (declared_name(declarator), self.declarator(self.specifier(field(member, "type")), declarator))
            for member in body.named_children
            if member.type == "field_declaration"
            for declarator in member.children_by_field_name("declarator")
        )
        record = RecordType(tuple(fields))
        if name:
            self.scope[text(name)] = TypeName(record)
        return record

    def declarator(self, declared: Type, node: Node | None, sized: bool = True) -> Type:
        """The type of the name that a declarator declares. A parameter's array is not `sized`."""
        while node is not None and node.type not in _NAMES and not node.type.endswith("function_declarator"):
            if node.type.endswith("pointer_declarator"):
                declared = (
                    ReferenceType(declared) if isinstance(declared, RecordType) else PointerType(declared)
                )
            elif node.type.endswith("reference_declarator"):
                declared = ReferenceType(declared)
            elif node.type.endswith("array_declarator"):
                count = node.child_by_field_name("size") if sized else None
                length = self.out.snapshot(self.out.position(self.expression(count))) if count else None
                declared = ArrayType(declared, length) if sized else PointerType(declared)
            node = inner_declarator(node)
        return declared

    def declare(self, node: Node, lasting: bool = False) -> None:
        """Bring a declaration's names into scope. A `lasting` variable outlives the call."""
        if node.type in ("struct_specifier", "enum_specifier"):
            self.specifier(node)
            return
        base = self.specifier(field(node, "type"))
        if node.type == "alias_declaration":
            self.scope[text(field(node, "name"))] = TypeName(base)
        words = {text(child) for child in node.children}
        for declarator in node.children_by_field_name("declarator"):
            name, declared = declared_name(declarator), self.declarator(base, declarator)
            if node.type == "type_definition":
                self.scope[name] = TypeName(declared)
                continue
            if lasting and declarator.type == "function_declarator":
                continue
            if (lasting or "static" in words) and ("extern" in words or not words & {"const", "constexpr"}):
                raise self.out.refuse(f"'{name}' keeps its value between calls; pass it as a parameter")
            self.scope[name] = self.out.create(name, declared, self._initializer(declarator))

    def _initializer(self, declarator: Node) -> Value:
        if declarator.type == "function_declarator":
            # The grammar cannot tell `vector<float> y(n)` from the declaration of a function.
            arguments = field(declarator, "parameters").named_children
            return Braces(tuple(map(self._misread_argument, arguments)), constructs=True)
        given = declarator.child_by_field_name("value")
        if given is not None and given.type == "argument_list":
            return Braces(tuple(map(self.expression, given.named_children)), constructs=True)
        return self.expression(given) if given else None

    def _misread_argument(self, node: Node) -> Value:
        return self.expression(self.source.as_expression(node))


def _names_declared(node: Node) -> Iterator[str]:
    yield from map(declared_name, node.children_by_field_name("declarator"))
    for each in descendants(node):
        defines = each.type in ("enumerator", "alias_declaration") or each.child_by_field_name("body")
        if defines and (name := each.child_by_field_name("name")):
            yield text(name)
