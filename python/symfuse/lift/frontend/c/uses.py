"""Whether a file only ever reads a global."""

from __future__ import annotations

from tree_sitter import Node

from symfuse.lift.frontend.c.source import Source, descendants, text

_READERS = "unary_expression", "subscript_argument_list", "condition_clause", "sizeof_expression"
_READERS_IN_C = "argument_list", "init_declarator", "initializer_list", "return_statement", "cast_expression"


def is_only_read(name: str, rank: int, declaration: Node, source: Source) -> bool:
    """False if in doubt. Every variable of that name counts, and `rank` subscripts must lead to a number."""
    mentions = (node for node in descendants(source.root) if node.type == "identifier" and text(node) == name)
    outside = (
        node for node in mentions if not declaration.start_byte <= node.start_byte < declaration.end_byte
    )
    return all(_is_read(node, rank, source.is_cpp) for node in outside)


def _is_read(node: Node, rank: int, is_cpp: bool) -> bool:
    if (parent := node.parent) is None:
        return False
    if parent.type in ("parenthesized_expression", "conditional_expression", "qualified_identifier"):
        return _is_read(parent, rank, is_cpp)
    if rank:
        return parent.type == "subscript_expression" and _is_read(parent, rank - 1, is_cpp)
    if parent.type == "assignment_expression":
        return node == parent.child_by_field_name("right")
    if parent.type == "binary_expression":
        # `std::cin >> x` writes.
        return not is_cpp or text(parent.children[1]) != ">>"
    # In C++ these may bind a reference.
    return parent.type in _READERS or (parent.type in _READERS_IN_C and not is_cpp)
