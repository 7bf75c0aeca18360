"""The one decider of the optimizer, the checker and the lifter.

Two terms are shown equal by the normal form, then by Z3, with as few approximations as will do. The
operators' domains are part of the question.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from symfuse.algebra import DType, Tensor, Term, apply, canonical, const, masks, tensors_of, walk
from symfuse.algebra.domains import PARTIAL, conditions
from symfuse.algebra.pieces import in_pieces
from symfuse.algebra.unrolling import unrolled
from symfuse.errors import Unsupported
from symfuse.prove import approximate, integers, lemmas, questions
from symfuse.prove.approximate import Number, RoundingNormalizer, TimedNormalizer
from symfuse.prove.context import Context
from symfuse.prove.normal import Normalizer

_MOST_UNROLLED = 4000
_MASK = "lowest-as-infinity"


@dataclass(frozen=True)
class _Need:
    """`operand` must be `nonzero` or `nonnegative` whenever all the guards hold."""

    kind: str
    operand: Term
    guards: frozenset[Term]

    @property
    def claim(self) -> Term:
        return apply("ne", self.operand, 0) if self.kind == "nonzero" else self.operand >= 0


def _needs(term: Term) -> set[_Need]:
    partial: set[Term] = set()
    for node in walk(term):
        if node.op in PARTIAL or not partial.isdisjoint(node.args):
            partial.add(node)
    needs, seen, stack = set[_Need](), set(), [(term, frozenset[Term]())]
    while stack:
        node, guards = item = stack.pop()
        if node not in partial or item in seen:
            continue
        seen.add(item)
        if node.op == "select":
            condition, a, b = node.args
            stack += [
                (condition, guards),
                (a, guards | {condition}),
                (b, guards | {apply("xor", condition, True)}),
            ]
            continue
        stack += [(arg, guards) for arg in node.args]
        needs.update(_Need(kind, operand, guards) for kind, operand in conditions(node))
    return needs


def _restricted(needs: Iterable[_Need]) -> set[Tensor]:
    """The inputs that reach an operand which must not be negative."""
    return set(tensors_of(*(need.operand for need in needs if need.kind == "nonnegative")))


@dataclass(frozen=True)
class Evidence:
    """How two terms were shown equal. `form` is the reference as the proof took it: `premise` says why it may
    stand for it, and `assumption` what that rests on."""

    method: str
    form: Term
    premise: str | None = None
    assumption: str | None = None


def _forms(reference: Term) -> Iterator[Evidence]:
    """The reference, then terms that may stand for it."""
    yield (whole := Evidence("the same term", reference))
    forms = [whole]
    if (pieces := in_pieces(reference)) is not canonical(reference) and lemmas.folds_split():
        forms.append(replace(whole, form=pieces, premise="a reduction is that of its pieces"))
        yield forms[-1]
    for form in forms:
        if (masked := masks.lowest_as_infinite(form.form)) is not form.form:
            yield replace(form, form=canonical(masked), assumption=masks.LOWEST_IS_INFINITE)


class Prover:
    """Equal means: wherever the reference is defined, the candidate is too, and has the same value.

    `narrow` has the constants that were written in 16 bits. For `partitions`, see `Normalizer`. With no
    `context`, nothing is approximated, and an input may hold -inf as a mask.
    """

    def __init__(
        self,
        context: Context | None = None,
        narrow: Mapping[Number, DType] | None = None,
        partitions: Iterable[Tensor] = (),
    ) -> None:
        self.context = context or Context(frozenset([_MASK]), isolates=False, finite_inputs=False)
        self.narrow, self.partitions = narrow if narrow is not None else {}, tuple(partitions)
        self._exact = TimedNormalizer(self.context, self.partitions)
        self._answers: dict[tuple[Term, Term, bool], Evidence | None] = {}

    def equal(self, reference: Term, candidate: Term, thorough: bool = False) -> bool:
        return self.evidence(reference, candidate, thorough) is not None

    def evidence(self, reference: Term, candidate: Term, thorough: bool = False) -> Evidence | None:
        """Only a `thorough` attempt unrolls loops or asks Z3 about values. None proves nothing."""
        key = reference, candidate, thorough
        if key not in self._answers:
            self._answers[key] = self._decide(reference, candidate, thorough)
        return self._answers[key]

    def holds(self, claim: Term, assuming: Sequence[Term] = ()) -> bool:
        """Whether a claim follows from some facts, for all values of its axes, in range or not."""
        return questions.proves(self.context, claim, assuming)

    def _decide(self, reference: Term, candidate: Term, thorough: bool) -> Evidence | None:
        if reference is candidate:
            return Evidence("the same term", reference)
        for form in _forms(reference):
            if form.assumption and _MASK not in self.context.allowed:
                continue
            is_same = form.form is candidate
            if (
                method := form.method
                if is_same
                else self._search(form.form, candidate, thorough and form.form is reference)
            ):
                self.context.used |= {_MASK} if form.assumption else set()
                return replace(form, method=method)
        return None

    def _variants(self, a: Term, b: Term) -> Iterator[tuple[Term, Term, set[str]]]:
        allowed, used = self.context.allowed, set[str]()
        pair = a, b
        if _MASK in allowed and self.context.finite_inputs:
            pair = approximate.lowest_as_infinity(a), approximate.lowest_as_infinity(b)
            used |= {_MASK} if pair != (a, b) else set()
        variants = [(pair, used)]
        if "gelu-tanh" in allowed and approximate.mixes_gelus(*pair):
            variants.append(
                ((approximate.gelu_by_tanh(pair[0]), approximate.gelu_by_tanh(pair[1])), used | {"gelu-tanh"})
            )
        for (x, y), names in variants:
            for spelled in dict.fromkeys(
                [(x, y), (approximate.by_exponentials(x), approximate.by_exponentials(y))]
            ):
                yield *spelled, names
                if "rounded-constant" in allowed:
                    pinned = approximate.pin_jumps(spelled[0]), approximate.pin_jumps(spelled[1])
                    for widened in dict.fromkeys([pinned, approximate.widen_constants(pinned, self.narrow)]):
                        yield *widened, names | {"rounded-constant"}

    def _search(self, a: Term, b: Term, thorough: bool) -> str | None:
        pairs = [(a, b)]
        if (
            thorough
            and (x := unrolled(a, _MOST_UNROLLED)) is not None
            and (y := unrolled(b, _MOST_UNROLLED)) is not None
        ):
            pairs = list(dict.fromkeys([(a, b), (x, y)]))
        residues: dict[tuple[Term, Term], tuple[Term, Term, Normalizer, set[str]]] = {}
        if any(node.is_reduction for node in walk(a)):
            # The normal form takes a sum apart, where Z3 may do better by comparing the bodies as they stand.
            residues[a, b] = a, b, self._exact, set()
        for x, y, names in (variant for pair in pairs for variant in self._variants(*pair)):
            # A rounding normalizer learns its constants from the terms that it meets, so it serves one pair.
            rounds = "rounded-constant" in names
            normal: Normalizer = RoundingNormalizer(self.context, self.partitions) if rounds else self._exact
            try:
                if normal.equal(x, y):
                    return "normal form" if self._accept(x, y, normal, names) else None
                if thorough:
                    residues.setdefault((normal.term(x), normal.term(y)), (x, y, normal, names))
            except (Unsupported, OverflowError):
                continue
        if integers.has_integer_sums(a, b):
            with contextlib.suppress(Unsupported, OverflowError):
                x, y = (integers.over_the_reals(term, self._exact) for term in (a, b))
                if self._exact.equal(x, y) and self._accept(x, y, self._exact, set()):
                    return "normal form, modulo the integers' width"
        for (left, right), (x, y, normal, names) in residues.items() if thorough else ():
            divisors = [
                normal.term(need.claim)
                for need in _needs(x)
                if not need.guards and not need.operand.free - x.free
            ]
            claim = Term("eq", (left, right), DType.BOOL)
            if self.holds(claim, [*divisors, *questions.in_range(claim)]):
                return "Z3" if self._accept(x, y, normal, names) else None
        return None

    def _accept(self, reference: Term, candidate: Term, normal: Normalizer, names: set[str]) -> bool:
        given, taken = _needs(reference), _needs(candidate)
        known = [(self._essence(need, normal), set(map(normal.term, need.guards))) for need in given]
        for need in taken - given:
            if questions.sign_of(need.operand) >= (2 if need.kind == "nonzero" else 1):
                continue
            guards = set(map(normal.term, need.guards))
            held = set().union(*(essence for essence, others in known if others <= guards))
            if self._essence(need, normal) <= held:
                continue
            facts = [
                *guards,
                *(normal.term(other.claim) for other in given if not other.guards and not other.operand.free),
            ]
            claim = normal.term(need.claim)
            if not self.holds(claim, [*facts, *questions.in_range(claim)]):
                return False
        self.context.used |= names
        doubtful = (need for need in given if questions.sign_of(need.operand) < 1)
        self.context.drops_domain |= not _restricted(doubtful) <= _restricted(taken)
        return True

    def _essence(self, need: _Need, normal: Normalizer) -> set[tuple[str, Term]]:
        """What a need comes to, in the normal form's words."""
        operand = normal.term(need.operand)
        node = const(1, operand.dtype) / operand if need.kind == "nonzero" else apply("sqrt", operand)
        own = normal.requirements(node).keys() - normal.requirements(operand).keys()
        return own or {(need.kind, operand)}
