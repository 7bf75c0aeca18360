"""Names and types: scopes, type specifiers and declarators."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager

from tree_sitter import Node

from symfuse.algebra import DType, Term, cast, const
from symfuse.lift.frontend.builder import Place
from symfuse.lift.frontend.c import types, uses
from symfuse.lift.frontend.c.source import Source, descendants, field, text
from symfuse.lift.frontend.c.types import ArrayType, OpaqueType, PointerType, RecordType, ReferenceType, Type
from symfuse.lift.frontend.c.values import Braces, Findings, Objects, Revised, Routine, TypeName, Value
from symfuse.lift.statements import Refusal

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

    def __init__(self, source: Source, findings: Findings) -> None:
        self.source = source
        self.out = Objects(source.location(source.root), findings)
        # The globals that are parameters of the lifted function, and those that keep their initial values.
        self.inputs: dict[str, Value] = {}
        self.settings: dict[str, None] = {}
        self.scope: ChainMap[str, Value] = ChainMap()
        self.functions: dict[str, list[Node]] = {}
        self._globals: dict[str, Node] = {}
        self._ambiguous: set[str] = set()
        self._constants: list[Value] = []
        for node in top_level(source.root):
            if node.type == "function_definition":
                self.functions.setdefault(declared_name(field(node, "declarator")), []).append(node)
            elif node.type in _GLOBALS:
                for name in _names_declared(node):
                    # Names are looked up without their namespace or enumeration.
                    if (
                        name in self._globals
                        and text(self._globals[name]) != text(node)
                        and _is_scoped(self._globals[name], node)
                    ):
                        self._ambiguous.add(name)
                    self._globals[name] = node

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
        if name in self.inputs:
            return self.inputs[name]
        if name in self._ambiguous:
            raise self.out.refuse(f"cannot tell which '{name}' is meant; give each its own name")
        if (node := self._globals.pop(name, None)) is None:
            return None
        # A constant is made again at each use, so that it exists on whichever path reads it.
        try:
            with self.inside(ChainMap()):
                self.declare(node, only=name)
                return self.scope.get(name)
        finally:
            self._globals[name] = node

    def specifier(self, node: Node) -> Type:
        """The type that a declaration starts with."""
        self.out.count_expression()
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
            return self._enumeration(node)
        if node.type == "struct_specifier":
            return self._structure(node)
        if node.type == "decltype" and not self.source.is_cpp:
            return self._type_of(node.named_children[0])
        if name in ("void", "auto", "iterator", "const_iterator"):
            return None
        if isinstance(named := self.lookup(name), TypeName):
            return named.declared
        if name not in types.NAMED_TYPES:
            raise self.out.refuse(f"the type '{name}' is not supported")
        return types.NAMED_TYPES[name]

    def _type_of(self, node: Node) -> Type:
        """C's `typeof`, whose operand does not run."""
        with self.out.nested():
            value = self.expression(node)
        if isinstance(value, TypeName):
            return value.declared
        if isinstance(value, Place):
            return value.tensor.dtype
        # Whether a narrow result has been promoted is not tracked.
        if not isinstance(value, Term) or value.dtype.bits < 32:
            raise self.out.refuse("'typeof' is supported for numbers, and for results as wide as an int")
        return value.dtype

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

    def _enumeration(self, node: Node) -> Type:
        body, base = map(node.child_by_field_name, ("body", "base"))
        if body is None:
            return self.specifier(field(node, "name"))
        if not isinstance(declared := self.specifier(base) if base else DType.I32, DType):
            raise self.out.refuse("the type of an enumeration must be an integer")
        value, is_signed = const(-1, declared), self.source.is_cpp
        for member in body.named_children:
            given = member.child_by_field_name("value")
            value = self.out.number(self.expression(given)) if given else value + 1
            if base or declared.limits[0] <= value.bounds[0] <= value.bounds[1] <= declared.limits[1]:
                value = cast(value, declared)
            is_signed |= value.bounds[0] < 0
            self.scope[text(field(member, "name"))] = value
        # In C the constants are ints, but GCC and Clang make the type unsigned if none is negative.
        declared = declared if base or is_signed else DType.U32
        if name := node.child_by_field_name("name"):
            self.scope[text(name)] = TypeName(declared)
        return declared

    def _structure(self, node: Node) -> Type:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if body is None:
            return self.specifier(field(node, "name"))
        for part in (*node.named_children, *body.named_children):
            if feature := _special(part, text(name) if name else ""):
                raise self.out.refuse(f"a structure with {feature} is not supported")
        fields = (
            (declared_name(declarator), self._field_type(member, declarator))
            for member in body.named_children
            if member.type == "field_declaration"
            for declarator in member.children_by_field_name("declarator")
        )
        record = RecordType(tuple(fields))
        if name:
            self.scope[text(name)] = TypeName(record)
        return record

    def _field_type(self, member: Node, declarator: Node) -> Type:
        try:
            return self.declarator(self.specifier(field(member, "type")), declarator)
        except Refusal as refusal:
            return OpaqueType(refusal.message)

    def global_declarator(self, name: str) -> tuple[Node, Node]:
        node = self._globals[name]
        return node, next(
            each for each in node.children_by_field_name("declarator") if declared_name(each) == name
        )

    def declarator(self, declared: Type, node: Node | None, sized: bool = True) -> Type:
        """The type of the name that a declarator declares. A parameter's array is not `sized`."""
        while node is not None and node.type not in _NAMES and not node.type.endswith("function_declarator"):
            if node.type.endswith("pointer_declarator"):
                declared = (
                    ReferenceType(declared, is_address=True)
                    if isinstance(declared, RecordType)
                    else PointerType(declared)
                )
            elif node.type.endswith("reference_declarator"):
                declared = ReferenceType(declared)
            elif node.type.endswith("array_declarator"):
                count = node.child_by_field_name("size") if sized else None
                length = self.out.snapshot(self.out.position(self.expression(count))) if count else None
                declared = ArrayType(declared, length) if sized else PointerType(declared)
            node = inner_declarator(node)
        return declared

    def declare(self, node: Node, only: str | None = None) -> None:
        """Bring a declaration's names into scope. Of globals that may change, `only` one is wanted."""
        if node.type in ("struct_specifier", "enum_specifier"):
            self.specifier(node)
            return
        if attribute := re.search(r"__attribute__\(\([^;{]*?(?<![a-z])(vector_size|mode)_*\(", text(node)):
            raise self.out.refuse(f"the attribute '{attribute[1]}' is not supported")
        base = self.specifier(field(node, "type"))
        if node.type == "alias_declaration":
            self.scope[text(field(node, "name"))] = TypeName(base)
        words = {text(child) for child in node.children}
        for declarator in node.children_by_field_name("declarator"):
            name, declared = declared_name(declarator), self.declarator(base, declarator)
            if node.type == "type_definition":
                self.scope[name] = TypeName(declared)
                continue
            if only and declarator.type == "function_declarator":
                continue
            is_kept = only or not words.isdisjoint(("static", "extern", "thread_local"))
            if is_kept and not self._is_constant(declarator, declared, words):
                if not only:
                    raise self.out.refuse(f"'{name}' keeps its value between calls; pass it as a parameter")
                if name != only:
                    continue
                self._require_setting(name, declared, node, declarator)
            self.scope[name] = value = self.out.create(name, declared, self._initializer(declarator))
            if self._is_constant(declarator, declared, words):
                self._constants.append(value)

    def _require_setting(self, name: str, declared: Type, node: Node, declarator: Node) -> None:
        """A global keeps its initial value if the file never changes it. Any other is an input."""
        rank, dtype = types.layers(declared)
        is_set = declarator.child_by_field_name("value") is not None and not isinstance(declared, PointerType)
        if not (is_set and isinstance(dtype, DType) and uses.is_only_read(name, rank, node, self.source)):
            self.out.findings.inputs.append(name)
            raise Revised
        self.settings[name] = None

    def _is_constant(self, declarator: Node, declared: Type, words: set[str]) -> bool:
        """Whether a variable has the same value in every call."""
        parts = list(descendants(declarator))
        # In `const float *p` it is the elements that are constant.
        qualifiers = (
            {text(part) for part in parts if part.type == "type_qualifier"}
            if isinstance(declared, PointerType)
            else words
        )
        if "extern" in words or not ("const" in qualifiers or "constexpr" in words):
            return False
        names = {text(part) for part in parts if part.type in ("identifier", "type_identifier")} - {
            declared_name(declarator)
        }
        if not names.isdisjoint(self.inputs.keys() - self.scope.keys()):
            return False
        used = [self.scope[name] for name in names if name in self.scope]
        return all(isinstance(word, Term | TypeName) or word in self._constants for word in used)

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


def _special(part: Node, structure: str) -> str:
    """What a part of a structure does beyond holding a number or an array, if that changes its values."""
    kinds = {child.type for child in part.children}
    if part.type == "base_class_clause":
        return "a base"
    if part.type == "field_declaration" and "bitfield_clause" in kinds:
        return "a bit-field"
    if part.type == "field_declaration" and "storage_class_specifier" in kinds:
        return "a static member"
    if part.child_by_field_name("default_value"):
        return "a default value"
    declarator = part.child_by_field_name("declarator")
    if declarator is not None and declared_name(declarator) in ("", structure):
        return "a constructor, a destructor or an operator"
    return ""


def _is_scoped(*declarations: Node) -> bool:
    """Whether one lies in a namespace or is an `enum class`, so that two of a name can be distinct."""
    return any(
        (node.parent is not None and node.parent.type == "declaration_list")
        or text(node).startswith(("enumclass", "enumstruct"))
        for node in declarations
    )


def _names_declared(node: Node) -> Iterator[str]:
    yield from map(declared_name, node.children_by_field_name("declarator"))
    for inner in descendants(node):
        defines = inner.type in ("enumerator", "alias_declaration") or inner.child_by_field_name("body")
        if defines and (name := inner.child_by_field_name("name")):
            yield text(name)
