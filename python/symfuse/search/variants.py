"""Algebraically different forms of a definition, drawn from a saturated e-graph.

The k best terms of an e-graph are near-copies, and delayed division ties with the source on arithmetic. So
each variant is the best by a different measure, and only one is kept for each reduction signature.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from symfuse.algebra import (
    Axis,
    Definition,
    Term,
    apply,
    canonical,
    cast,
    reduce,
    rewrite,
    tensors_of,
    transform,
    walk,
)
from symfuse.algebra.fixed import is_fixed
from symfuse.algebra.likeness import Likeness
from symfuse.algebra.pieces import in_pieces
from symfuse.algebra.precision import widen
from symfuse.algebra.scans import recurs
from symfuse.prove import rules
from symfuse.prove.egraph import EGraph, ENode
from symfuse.prove.gate.ranges import lost_range
from symfuse.search.sums import Form, cheap_forms
from symfuse.search.work import Extents, is_contraction, is_long, reductions
from symfuse.sgraph.ir import Step

_MOST_RETRIES = 6


@dataclass(frozen=True)
class _Choice:
    """A term, with each subterm that costs something.

    A *wait* is a reduction that another must follow; `short_waits` are those of reductions over a short axis.
    `prepared` counts the contractions whose larger operand is computed, and not read as it lies in memory.
    """

    term: Term
    costly: frozenset[Term]
    work: float
    folds: frozenset[Term]
    waits: int
    short_waits: int
    prepared: int
    size: int


_Measure = Callable[[_Choice], tuple[float, ...]]


def _least_work(choice: _Choice) -> tuple[float, ...]:
    return choice.work, choice.size, choice.term.key


def _fewest_waits(choice: _Choice) -> tuple[float, ...]:
    return choice.waits, *_least_work(choice)


def _normalized_operands(choice: _Choice) -> tuple[float, ...]:
    """Keep a small operand's normalization on it where that is free: 16 bits may not hold it otherwise."""
    return choice.waits - choice.short_waits, choice.prepared, -choice.short_waits, *_least_work(choice)


def variants(definition: Definition, *classes: Extents) -> dict[Definition, tuple[Step, ...]]:
    """Other forms of the definition, free of rounding but for the store's, each with its derivation.

    Sums are rearranged for each class of sizes. The first class decides among the e-graph's terms.
    """
    source, extents = canonical(widen(definition.term)), classes[0]
    if not reductions(source) or recurs(source):
        return {}
    measures: list[_Measure] = [_fewest_waits, _least_work]
    if any(node.dtype.is_float and node.dtype.bits == 16 for node in walk(definition.term)):
        measures.append(_normalized_operands)
    starts = {source: Form(source)}
    starts.setdefault(pieces := in_pieces(source), Form(pieces, (_step(["in pieces"], source, pieces),)))
    for form in (form for own in classes for form in cheap_forms(source, own)):
        if form.term not in starts and not lost_range(definition, cast(form.term, definition.tensor.dtype)):
            starts[form.term] = form
    found: dict[object, Form] = {_signature(source): Form(source)}
    for start in starts.values():
        saturated = _within_range(definition, start.term, measures, extents)
        moved = (
            Form(term, (*start.steps, _step(fired, start.term, term)))
            for term, fired in saturated.items()
            if term is not start.term
        )
        for form in (start, *moved):
            rival = found.setdefault(_signature(form.term), form)
            if sum(map(extents.work, walk(form.term))) < sum(map(extents.work, walk(rival.term))):
                found[_signature(form.term)] = form
    return {
        replace(definition, term=cast(form.term, definition.tensor.dtype)): form.steps
        for form in found.values()
        if form.term is not source
    }


def _step(names: Iterable[str], before: Term, after: Term) -> Step:
    return Step(tuple(sorted(names)), str(before), str(after))


def _within_range(
    source: Definition, start: Term, measures: list[_Measure], extents: Extents
) -> dict[Term, set[str]]:
    """The best terms that keep the source's range, each with the rules that fired in its e-graph.

    If some do not, milder ones are tried: small operands stay normalized, or one sum keeps its factors.
    """
    found: dict[Term, bool] = {}
    fired: dict[Term, set[str]] = {}

    def attempt(term: Term, measures: list[_Measure]) -> None:
        for best, names in _extracted(term, measures, extents):
            if (opened := rewrite(best, _without_double_negation)) not in found:
                found[opened] = opened is start or not lost_range(source, cast(opened, source.tensor.dtype))
                fired[opened] = names

    attempt(start, measures)
    if not all(found.values()):
        attempt(start, [_normalized_operands])
        sums = [fold for fold in reductions(start) if fold.op == "sum" and fold.args[0].op in ("mul", "div")]
        for fold in sums[:_MOST_RETRIES]:
            # No rule sees through a negation.
            sealed = reduce("sum", fold.attr, apply("neg", -fold.args[0]))
            attempt(transform.replace(start, {fold: sealed}), measures)
    return {term: fired[term] for term, safe in found.items() if safe}


def _without_double_negation(node: Term) -> Term:
    return node.args[0].args[0] if node.op == "neg" and node.args[0].op == "neg" else node


def _extracted(term: Term, measures: list[_Measure], extents: Extents) -> Iterator[tuple[Term, set[str]]]:
    """The best term by each measure, before and after contractions may be bracketed anew."""
    graph = EGraph([term], opaque=_renamed_under_extremes(term))
    for stage in (rules.MOVING, rules.SEARCH):
        graph.saturate(stage)
        if stage is rules.MOVING or graph.fired & {rule.name for rule in rules.REASSOCIATING}:
            (root,), classes = graph.export()
            for measure in measures:
                yield canonical(_extract(root, classes, measure, extents)), set(graph.fired)


def _renamed_under_extremes(term: Term) -> set[Term]:
    """Values that occur under several names, as scores do beside their maximum.

    To the e-graph each name is another term, and it could give each a form that rounds differently.
    """
    like, nodes = Likeness(term), list(walk(term))
    under = {like(node.args[0]) for node in nodes if node.op in ("max", "min")}
    for number in reversed(range(len(like.examples))):
        if number in under and like.examples[number].op != "sum":
            under.update(like.operands(like.examples[number]))
    names = Counter(map(like, nodes))
    return {node for node in nodes if like(node) in under and names[like(node)] > 1}


def _signature(term: Term) -> frozenset[tuple[Axis, frozenset[Axis], int, bool]]:
    """Each reduction's axis, its free axes, how many reductions it must follow, and if it folds weights."""
    return frozenset((f.attr, f.free, len(reductions(f)), _folds_weights(f)) for f in reductions(term))


def _folds_weights(fold: Term) -> bool:
    operands = fold.args[0].args if is_contraction(fold) else ()
    return any(is_fixed(operand) and len(tensors_of(operand)) > 1 for operand in operands)


def _extract(root: int, classes: dict[int, list[ENode]], measure: _Measure, extents: Extents) -> Term:
    """The best term of each class, from the best of its operands, until none improves."""
    best: dict[int, _Choice] = {}
    work: dict[Term, float] = {}
    tried: dict[ENode, list[_Choice]] = {}
    order = list(_operands_first(root, classes))
    for _ in range(8):
        improved = False
        for number in order:
            for node in classes[number]:
                operands = [best[child] for child in node.children if child in best]
                if len(operands) < len(node.children) or tried.get(node) == operands:
                    continue
                tried[node] = operands
                choice = _choose(node, operands, work, extents)
                if number not in best or measure(choice) < measure(best[number]):
                    best[number], improved = choice, True
        if not improved:
            break
    return best[root].term


def _operands_first(root: int, classes: dict[int, list[ENode]]) -> Iterator[int]:
    seen: set[int] = set()
    stack = [(root, False)]
    while stack:
        number, expanded = stack.pop()
        if expanded:
            yield number
        elif number not in seen:
            seen.add(number)
            stack.append((number, True))
            stack += ((child, False) for node in classes[number] for child in node.children)


def _choose(node: ENode, operands: list[_Choice], work: dict[Term, float], extents: Extents) -> _Choice:
    if node.leaf is not None:
        return _Choice(node.leaf, frozenset(), 0, frozenset(), 0, 0, 0, 1)
    args = [operand.term for operand in operands]
    if node.op == "mul":
        args.sort(key=lambda arg: (sorted(axis.name for axis in arg.free) or ["~"], arg.key))
    term = reduce(node.op, node.axis, args[0]) if node.axis else apply(node.op, *args)
    work[term] = extents.work(term)
    prepared = False
    if is_contraction(term):
        larger = max(term.args[0].args, key=lambda arg: extents.volume(arg.free))
        prepared = larger.op not in ("load", "cast")
        work[term] += prepared * extents.volume(larger.free)
    costly = frozenset([term]).union(*(operand.costly for operand in operands))
    folds = frozenset().union(*(operand.folds for operand in operands))
    waits = short_waits = 0
    if node.axis:
        waits = sum(node.axis not in fold.free or fold.attr == node.axis for fold in folds)
        short_waits = 0 if is_long(node.axis) else waits
        folds |= {term}
    return _Choice(
        term,
        costly,
        sum(map(work.__getitem__, costly)),
        folds,
        waits + sum(operand.waits for operand in operands),
        short_waits + sum(operand.short_waits for operand in operands),
        prepared + sum(operand.prepared for operand in operands),
        1 + sum(operand.size for operand in operands),
    )
