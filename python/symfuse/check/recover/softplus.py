"""One spelling for log(1 + exp(u)), which people write in several ways so that it does not overflow."""

import contextlib
import math

from symfuse.algebra import Term, apply, rewrite, walk
from symfuse.errors import Unsupported
from symfuse.prove.approximate import RoundingNormalizer
from symfuse.prove.context import Context

_FAR = 14
"""Beyond this on either side, the function and its asymptote agree to a part in a million."""


def _softplus(u: Term) -> Term:
    return apply("log1p", apply("exp", u))


def with_plain_softplus(term: Term, context: Context) -> Term:
    """The term without the switches to an asymptote, and with max(u, 0) + log(1 + exp(-|u|)) undone."""
    if {"log", "log1p"}.isdisjoint(node.op for node in walk(term)):
        return term

    def equal(a: Term, b: Term) -> bool:
        with contextlib.suppress(Unsupported, OverflowError):
            return RoundingNormalizer(context).equal(a, b)
        return False

    def respell(node: Term) -> Term:
        match node:
            case Term("select", (Term("lt" | "le", (low, high)), a, b)) if "const" in (low.op, high.op):
                (limit, u), (above, below) = (
                    ((low, high), (a, b)) if low.op == "const" else ((high, low), (b, a))
                )
                if _FAR <= limit.attr < math.inf and equal(above * _softplus(u), below * u):
                    return below
                if -math.inf < limit.attr <= -_FAR and equal(below * _softplus(u), above * apply("exp", u)):
                    return above
            case Term("log" | "log1p", (operand,)):
                for u in (size.args[0] for size in walk(operand) if size.op == "abs"):
                    if equal(node, _softplus(-apply("abs", u))):
                        return _softplus(u) - apply("maximum", u, 0)
        return node

    return rewrite(term, respell)
