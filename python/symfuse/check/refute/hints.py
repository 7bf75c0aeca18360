"""What to tell the user about two terms that were not proved equal."""

from symfuse.algebra import Tensor, Term, load, rewrite, show
from symfuse.prove.approximate import constants_of

_LONGEST = 240
_NEAR = 0.2


def odd_constants(reference: Term, candidate: Term, tolerance: float) -> list[str]:
    """A constant that each side has alone, if the two are near each other."""
    ours, theirs = (
        {abs(float(node.attr)) for node in constants_of(term)} - {0} for term in (reference, candidate)
    )

    def alone(values: set[float], others: set[float]) -> list[float]:
        return [
            value for value in values if all(abs(value / other - 1) > 4 * tolerance for other in others | {1})
        ]

    pairs = [(abs(b / a - 1), a, b) for a in alone(ours, theirs) for b in alone(theirs, ours)]
    return [
        f"the candidate has the constant {b:.7g} where the reference has {a:.7g}"
        for gap, a, b in sorted(pairs)[:1]
        if gap < _NEAR
    ]


def left_to_prove(reference: Term, candidate: Term) -> list[str]:
    """The terms are over flat inputs, which are named by their numbers."""

    def named(node: Term) -> Term:
        if node.op != "load":
            return node
        return load(Tensor(f"input{node.attr.name}", node.attr.shape, node.attr.dtype), node.args)

    texts = (show(rewrite(term, named)) for term in (reference, candidate))
    return [
        f"there the {side} is {text[:_LONGEST]}{' ...' * (len(text) > _LONGEST)}"
        for side, text in zip(("reference", "candidate"), texts, strict=True)
    ]
