"""Terms as text that people read."""

from __future__ import annotations

from collections import Counter

from symfuse.algebra.operators import OPERATORS
from symfuse.algebra.terms import Term, walk

_NAMED_LENGTH = 24


def show(term: Term) -> str:
    """Index notation. A long subterm that is used twice gets a name, after `where`."""
    uses = Counter(arg for node in walk(term) for arg in node.args)
    text: dict[Term, str] = {}
    named: dict[Term, str] = {}

    def operand(parent: Term, position: int) -> str:
        arg = parent.args[position]
        bare = arg in named or arg.op not in OPERATORS or OPERATORS[arg.op].infix is None
        binds_tighter = arg.op in ("mul", "div") and parent.op in ("add", "sub")
        continues = position == 0 and arg.op == parent.op and arg.op in ("add", "mul")
        return text[arg] if bare or binds_tighter or continues else f"({text[arg]})"

    for node in walk(term):
        arguments = ", ".join(text[arg] for arg in node.args)
        if node.op == "const":
            text[node] = f"{float(node.attr):.9g}" if node.dtype.is_float else str(node.attr)
        elif node.op in ("axis", "size", "scalar"):
            text[node] = str(node.attr)
        elif node.op in ("load", "state"):
            text[node] = f"{node.attr}[{arguments}]"
        elif node.is_reduction:
            text[node] = f"{node.op}[{node.attr}]({arguments})"
        elif node.op != "cast" and OPERATORS[node.op].infix:
            text[node] = f"{operand(node, 0)} {OPERATORS[node.op].infix} {operand(node, 1)}"
        else:
            text[node] = f"{node.dtype if node.op == 'cast' else node.op}({arguments})"
        if uses[node] > 1 and len(text[node]) > _NAMED_LENGTH:
            named[node] = f"${len(named)} = {text[node]}"
            text[node] = f"${len(named) - 1}"
    return text[term] + (" where " + "; ".join(named.values()) if named else "")
