"""The algebra of sums: forms of a term that take less arithmetic.

Each sum is opened into a network of factors. A one-hot factor fixes its axis, a factor that is itself an
addition may be distributed, and what remains is contracted in its cheapest order. Sums that share a factor
are joined. Cost steers every step, which an e-graph with distributivity cannot afford. Each step names its
rules from the table. The verifier proves the result by the normal form, as it does any variant.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from itertools import product as pairs

from symfuse.algebra import Axis, Term, canonical, rebuild, substitute, tensors_of, walk
from symfuse.algebra.fixed import is_fixed
from symfuse.algebra.likeness import first_element
from symfuse.algebra.masks import one_hot
from symfuse.algebra.operators import Accuracy
from symfuse.prove import rules
from symfuse.prove.rules import Rule
from symfuse.search.networks import MOST_GROUPS, Network, contracted
from symfuse.search.work import Extents, axes_by_use, reductions
from symfuse.sgraph.ir import Step

# A form counts as cheaper if it takes at most this share of the work. Folding weights also saves kernels.
_WORTHWHILE, _WORTH_FOLDING = 0.8, 0.99
_MOST_DISTRIBUTED = 3


@dataclass(frozen=True)
class Form:
    """A term, and the steps that led to it. `rules` are those of a last step that is not yet written out."""

    term: Term
    steps: tuple[Step, ...] = ()
    rules: tuple[Rule, ...] = ()


def work(term: Term, extents: Extents) -> float:
    return sum(map(extents.work, walk(canonical(term))))


def cheapest(term: Term, extents: Extents) -> Form:
    """Of a widened term. It is the term itself unless another form is clearly cheaper."""
    return _cheapest(term, tuple(extents.sizes.items()), extents.folding)


@lru_cache(maxsize=512)
def _cheapest(term: Term, sizes: tuple[tuple[str, int], ...], folding: bool) -> Form:
    rewriter = _Rewriter(Extents(dict(sizes), folding))
    found = rewriter(term)
    return rewriter.cheaper(Form(term), [Form(canonical(found.term), tuple(dict.fromkeys(found.steps)))])


def cheap_forms(term: Term, extents: Extents) -> list[Form]:
    """The cheapest form, and the one that is cheapest if more is made of the weights beforehand."""
    plain, free = cheapest(term, extents), Extents(extents.sizes, folding=True)
    if sum(tensor.constant for tensor in tensors_of(term)) < 2 or is_fixed(term):
        return [plain]
    folded = cheapest(term, free)
    beforehand = [work(form.term, extents) - work(form.term, free) for form in (plain, folded)]
    gains = work(folded.term, free) < _WORTH_FOLDING * work(plain.term, free)
    return [plain, folded] if gains and beforehand[0] != beforehand[1] else [plain]


def _steps(forms: Iterable[Form]) -> tuple[Step, ...]:
    return tuple(step for form in forms for step in form.steps)


class _Rewriter:
    def __init__(self, extents: Extents) -> None:
        self.extents, self._names = extents, count()
        self._done: dict[Term, Form] = {}
        self._shapes: dict[Term, Form] = {}

    def __call__(self, term: Term) -> Form:
        if not term.dtype.is_float or term.op == "rounded" or not reductions(term):
            return Form(term)
        if term not in self._done:
            # One tensor under two names, as scores are beside their maximum, must get one form.
            names = {axis: Axis(f"j{place}", axis.extent) for place, axis in enumerate(axes_by_use(term))}
            if (shape := canonical(term, names)) not in self._shapes:
                self._shapes[shape] = self._best(shape)
            best = self._shapes[shape]
            self._done[term] = Form(
                canonical(best.term, {new: old for old, new in names.items()}), best.steps
            )
        return self._done[term]

    def _work(self, form: Form) -> float:
        return work(form.term, self.extents)

    def cheaper(self, written: Form, others: Iterable[Form]) -> Form:
        best = min(others, key=self._work, default=written)
        share = _WORTH_FOLDING if self.extents.folding else _WORTHWHILE
        return best if self._work(best) < share * self._work(written) else written

    def _best(self, term: Term) -> Form:
        operands = list(map(self, term.args))
        written = Form(rebuild(term, (operand.term for operand in operands)), _steps(operands))
        if term.op == "sum":
            before, others = Form(term), self._forms(self._opened(term), _MOST_DISTRIBUTED)
        else:
            before, others = written, self._joined(written.term)
        if (best := self.cheaper(written, others)) is written:
            return written
        names = tuple(dict.fromkeys(rule.name for rule in best.rules))
        step = Step(names, str(canonical(before.term)), str(canonical(best.term)))
        return Form(best.term, (*before.steps, *best.steps, step))

    def _opened(self, term: Term) -> Network:
        """A sum that stands twice in a product stays closed: its square cannot be negative, and an expanded
        square can."""
        factors, divisors = _operands(term)
        network = Network((), (), tuple(self(divisor).term for divisor in divisors))
        for factor in factors:
            if factor.op == "sum" and factors.count(factor) == 1:
                axis = Axis(f"bound{next(self._names)}", factor.attr.extent)
                network *= Network((axis,)) * self._opened(substitute(factor.args[0], {factor.attr: axis}))
            else:
                network *= Network((), (factor,))
        return network

    def _contracted(self, network: Network) -> Form:
        factors = list(map(self, network.factors))
        used = [rules.REORDER, *rules.REASSOCIATING] if len(network.bound) > 1 else [rules.HOIST]
        used += [rules.COUNT] * (not frozenset[Axis]().union(*network.shapes).issuperset(network.bound))
        term = contracted(replace(network, factors=tuple(factor.term for factor in factors)), self.extents)
        return Form(term, _steps(factors), tuple(used) if network.bound else ())

    def _forms(self, opened: Network, depth: int, closed: tuple[Term, ...] = ()) -> Iterator[Form]:
        """`closed` factors are not distributed: the errors of two additions that cancel would multiply."""
        network = _without_one_hots(opened)
        if len(network.shapes) > MOST_GROUPS:
            return
        first = (rules.ONE_HOT,) * (network is not opened)
        whole = self._contracted(network)
        yield replace(whole, rules=first + whole.rules)
        for place, factor in enumerate(network.factors if depth else ()):
            rest = replace(network, factors=network.factors[:place] + network.factors[place + 1 :])
            if (
                _may_distribute(factor)
                and factor not in (*closed, *rest.factors)
                and factor.free & {*network.bound}
            ):
                a, b = (
                    min(
                        self._forms(rest * self._opened(addend), depth - 1, rest.factors),
                        key=self._work,
                        default=None,
                    )
                    for addend in factor.args
                )
                if a and b:
                    used = (*first, rules.DISTRIBUTE[factor.op], *a.rules, *b.rules)
                    yield Form(rebuild(factor, (a.term, b.term)), a.steps + b.steps, used)

    def _joined(self, term: Term) -> Iterator[Form]:
        """sum(x * a) + sum(x * b) as sum(x * (a + b)), also where other addends stand between."""
        if term.op not in rules.FACTOR or not all(map(reductions, term.args)):
            return
        for shared, *own in _common_parts(*map(self._opened, term.args)):
            a, b = map(self._contracted, own)
            whole = self._contracted(shared * Network((), (rebuild(term, (a.term, b.term)),)))
            yield Form(whole.term, _steps((a, b, whole)), (rules.FACTOR[term.op],))
        for side in (0, 1) if term.op == "add" else (0,):
            inner, other = term.args[side], term.args[1 - side]
            for first, between in (inner.args, inner.args[::-1]) if inner.op == "add" else ():
                for joined in self._joined(rebuild(term, (first, other))):
                    yield replace(joined, term=joined.term + between)


def _common_parts(left: Network, right: Network) -> Iterator[tuple[Network, Network, Network]]:
    """The factors that two networks share once their bound axes are lined up, and the rest of each."""
    divisors = (*left.divisors, *right.divisors)
    if any(term.free and not is_fixed(term) for term in divisors):
        return
    if max(len(left.shapes), len(right.shapes)) > MOST_GROUPS:
        return
    for anchor, match in pairs(left.factors, right.factors):
        if not anchor.free & {*left.bound} or first_element(anchor) is not first_element(match):
            continue
        names = {
            old: new
            for old, new in zip(axes_by_use(match), axes_by_use(anchor))
            if old in right.bound and new in left.bound and old.extent == new.extent
        }
        factors, below = (
            [canonical(term, names) for term in terms] for terms in (right.factors, right.divisors)
        )
        ours = Counter(map(canonical, left.factors))
        common = ours & Counter(factors)
        bound = tuple(axis for axis in names.values() if any(axis in term.free for term in common))
        rests = [tuple((own - common).elements()) for own in (ours, Counter(factors))]
        if bound and all(rests):
            renamed = (names.get(axis, axis) for axis in right.bound)
            yield (
                Network(bound, tuple(common.elements())),
                Network(tuple(axis for axis in left.bound if axis not in bound), rests[0], left.divisors),
                Network(tuple(axis for axis in renamed if axis not in bound), rests[1], tuple(below)),
            )


def _without_one_hots(network: Network) -> Network:
    for place, factor in enumerate(network.factors):
        for axis in network.bound:
            if hot := one_hot(factor, axis):
                position, kept = hot
                factors = (*network.factors[:place], kept, *network.factors[place + 1 :])
                above, below = (
                    tuple(substitute(term, {axis: position}) for term in terms)
                    for terms in (factors, network.divisors)
                )
                bound = tuple(other for other in network.bound if other != axis)
                return _without_one_hots(Network(bound, above, below))
    return network


def _operands(term: Term) -> tuple[list[Term], list[Term]]:
    """The factors and the divisors of a product."""
    match term:
        case Term("mul", (a, b)):
            (left, under_left), (right, under_right) = _operands(a), _operands(b)
            return left + right, under_left + under_right
        case Term("div", (a, divisor)):
            factors, divisors = _operands(a)
            return factors, [*divisors, divisor]
    return [term], []


def _may_distribute(term: Term) -> bool:
    """The difference of two inputs is exact where it cancels. If either side is already rounded, the source
    has the error that distributing brings."""
    return term.op in rules.DISTRIBUTE and any(
        addend.accuracy > Accuracy.EXACT and addend.op != "cast" for addend in term.args
    )
