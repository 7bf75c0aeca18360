"""Parse a C or C++ file, keeping the way back to each line of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from symfuse.lift import limits
from symfuse.lift.frontend.c.preprocess import Preprocessed, preprocess, too_many_tokens
from symfuse.lift.frontend.c.types import NAMED_TYPES
from symfuse.lift.statements import Refusal

# One grammar reads both languages, so the words that only C++ reserves are renamed in C.
_CPP_WORDS = {"new", "delete", "class", "this", "template", "operator", "private", "public", "try", "catch"}
_RENAMED = "$c"
_IGNORED = {"restrict", "__restrict", "__restrict__", "register", "__inline", "__inline__", "__forceinline"}
_IGNORED |= {"__extension__"}
_SYNONYMS = {"__null": "nullptr", "_Static_assert": "static_assert"}
_TYPEOF = {"typeof", "__typeof", "__typeof__"}
_CODE_POINT = re.compile(r"\\U(000[0-9a-f]{5})")
_TOKEN = re.compile(
    r"""(?:u8|[uUL])?R"([^\s()]{0,16})\((?s:.*?)\)\1"
      | (?:u8|[uUL])?(?:"(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*')
      | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
      | (?:[\w$]|\\U[0-9a-f]{8})+
      | <<= | >>= | \.\.\. | -> | :: | \+\+ | -- | << | >> | && | \|\| | [-+*/%&|^<>=!]= | \S | \n""",
    re.VERBOSE,
)
_TYPE_WORDS = {"unsigned", "signed", "long", "short", "const", "volatile", "void", *NAMED_TYPES}
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_CLOSERS = {"(": ")", "[": "]"}


@dataclass(frozen=True)
class Source:
    """A syntax tree with one token a row, and where each token came from."""

    root: Node
    locations: list[str]
    is_cpp: bool
    preprocessed: Preprocessed

    def is_overloaded(self, name: str) -> bool:
        """Whether a math function, named without `std::`, takes its type from its operands."""
        system = self.preprocessed.system
        if not self.is_cpp:
            return name != "abs" and any(header.name == "tgmath.h" for header in system)
        # GCC's <cmath> leaves only C's function in the global namespace; its <math.h> adds the overloads.
        library = {header.name for header in system if "c++" in header.parts}
        if "c++config.h" not in library or "math.h" in library or (name == "abs" and "stdlib.h" in library):
            return True
        return re.search(rf"using(namespacestd|std::{name});", text(self.root)) is not None

    def location(self, node: Node) -> str:
        return self.locations[min(node.start_point[0], len(self.locations) - 1)]

    def as_expression(self, node: Node) -> Node:
        """Parse again, on the same rows, what the grammar took for a declaration."""
        rows = b"\n" * node.start_point[0]
        root = _parser().parse(b"int _ = 0 ? 0 : " + rows + (node.text or b"") + b";").root_node
        return field(field(field(root.children[0], "declarator"), "value"), "alternative")


def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


def text(node: Node) -> str:
    """A node's tokens, with nothing between them."""
    return (node.text or b"").decode().replace("\n", "").replace(_RENAMED, "")


def field(node: Node, name: str) -> Node:
    child = node.child_by_field_name(name)
    if child is None:
        raise Refusal(f"this {node.type.replace('_', ' ')} is not supported")
    return child


def descendants(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def parse(path: Path, is_cpp: bool, flags: Sequence[str] = ()) -> Source:
    preprocessed = preprocess(path, is_cpp, flags)
    if sum(len(line) for line, _ in preprocessed.lines) > 8 * limits.TOKENS:
        raise too_many_tokens()
    tokens: list[str] = []
    locations: list[str] = []
    row = 0
    for found in _TOKEN.finditer("\n".join(line for line, _ in preprocessed.lines)):
        word = found[0]
        if word != "\n" and word not in _IGNORED:
            if len(tokens) == limits.TOKENS:
                raise too_many_tokens()
            tokens.append(_spelled(word, is_cpp))
            locations.append(preprocessed.lines[row][1])
        row += word.count("\n")
    parser = _parser()
    first = parser.parse("\n".join(tokens).encode()).root_node
    _drop_idle_parentheses(tokens, _TYPE_WORDS | set(_declared_types(first)))
    root = parser.parse("\n".join(tokens).encode()).root_node
    return Source(root, locations or [str(path)], is_cpp, preprocessed)


def _spelled(token: str, is_cpp: bool) -> str:
    """A token as the grammar takes it, on one row."""
    if token.endswith('"') and token[1:]:
        return '""'
    if not is_cpp and token in _TYPEOF:
        return "decltype"
    if not is_cpp and token in _CPP_WORDS:
        return token + _RENAMED
    return _SYNONYMS.get(token) or _CODE_POINT.sub(lambda code: chr(int(code[1], 16)), token)


def _declared_types(root: Node) -> Iterator[str]:
    for node in descendants(root):
        if node.type in ("type_definition", "alias_declaration", "type_parameter_declaration"):
            yield from (
                text(descendant) for descendant in descendants(node) if descendant.type == "type_identifier"
            )


def _drop_idle_parentheses(tokens: list[str], types: set[str]) -> None:
    """Blank the parentheses of `(x)` and `(x[i])`, which the grammar would take for a cast in `(x) * y`."""
    partner: dict[int, int] = {}
    opened: list[int] = []
    for place, token in enumerate(tokens):
        if token in _CLOSERS:
            opened.append(place)
        elif opened and token == _CLOSERS[tokens[opened[-1]]]:
            partner[opened.pop()] = place
    original = list(tokens)
    for start, end in partner.items():
        before, first = original[start - 1], original[start + 1]
        called = before in ("]", ">") or (_IDENTIFIER.fullmatch(before) and before != "return")
        if original[start] != "(" or called or not _IDENTIFIER.fullmatch(first) or first in types:
            continue
        place = start + 2
        while place in partner:
            place = partner[place] + 1
        if place == end and original[end + 1 : end + 2] in (["*"], ["-"], ["+"], ["&"]):
            tokens[start] = tokens[end] = ""
