"""Short reductions, written out."""

from collections.abc import Sequence

from symfuse.algebra.build import apply
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.terms import Term, walk
from symfuse.algebra.transform import rewrite, substitute


def balanced(op: str, terms: Sequence[Term]) -> Term:
    middle = len(terms) // 2
    return apply(op, balanced(op, terms[:middle]), balanced(op, terms[middle:])) if middle else terms[0]


def unrolled(term: Term, most_nodes: int) -> Term | None:
    """The term with no reductions, unless that makes it too large."""

    def expand(node: Term) -> Term:
        if not node.is_reduction:
            return node
        count = node.attr.extent
        if (
            not isinstance(count, int)
            or not REDUCTIONS[node.op].operator
            or not 0 < count * sum(node.attr in n.free for n in walk(node)) <= most_nodes
        ):
            raise OverflowError
        parts = [substitute(node.args[0], {node.attr: position}) for position in range(count)]
        return balanced(REDUCTIONS[node.op].operator, parts)

    try:
        return rewrite(term, expand)
    except OverflowError:
        return None
