"""Terms with their rounding taken out."""

from symfuse.algebra.build import apply, cast, load, reduce
from symfuse.algebra.dtypes import DType
from symfuse.algebra.operators import OPERATORS
from symfuse.algebra.terms import Term, walk
from symfuse.algebra.transform import rewrite


def widen(term: Term, dtype: DType = DType.F32) -> Term:
    """The term with all float arithmetic in one type. Only leaves and `rounded` values keep their own."""
    done: dict[Term, Term] = {}
    for node in walk(term):
        args = [done[arg] for arg in node.args]
        if node.op == "rounded":
            value = apply("rounded", cast(_correctly(args[0]), node.dtype))
        elif node.op in OPERATORS:
            value = apply(node.op, *args)
        elif node.is_reduction:
            value = reduce(node.op, node.attr, args[0])
        elif node.op == "cast":
            value = cast(args[0], dtype if node.dtype.is_float else node.dtype)
        else:
            value = load(node.attr, args) if node.op == "load" else node
        done[node] = cast(value, dtype) if value.dtype.is_float else value
    return done[term]


def unmarked(term: Term) -> Term:
    """The term without `rounded`, which is the identity over the reals."""
    return rewrite(term, lambda node: node.args[0] if node.op == "rounded" else node)


def _correctly(value: Term) -> Term:
    """A narrow result is right only if the wide one is, and a back end may approximate these two."""
    return apply("rounded", value) if value.op in ("div", "rsqrt") else value
