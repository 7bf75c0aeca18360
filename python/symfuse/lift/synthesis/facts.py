"""What is known at a point of the program, and what Z3 derives from it about indices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce

from symfuse.algebra import OPERATORS, Axis, DType, Tensor, Term, const, index, rebuild, scalar, size, walk
from symfuse.lift import limits
from symfuse.lift.statements import UNBOUNDED, Refusal, source_name
from symfuse.lift.synthesis.samples import Samples
from symfuse.prove.smt import Expression, Theory

TRUE, FALSE = const(True, DType.BOOL), const(False, DType.BOOL)

# Most queries ask whether something can be simplified, and "no" is a fine answer.
_EFFORT = 300_000
# An assumption must leave room for loops this long, or it would only assume a dependence away.
_TYPICAL_TRIPS = 4


def conjuncts(condition: Term) -> list[Term]:
    if condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    if condition.op == "xor" and condition.args[1] is TRUE and condition.args[0].op == "or":
        return [part for arg in condition.args[0].args for part in conjuncts(~arg)]
    return [] if condition is TRUE else [condition]


def all_of(conditions: Iterable[Term]) -> Term:
    return reduce(lambda a, b: a & b, conditions, TRUE)


def in_range(position: Term, extent: Term | int) -> Term:
    return (position >= 0) & (position < extent)


@lru_cache(maxsize=1 << 14)
def is_positional(term: Term) -> bool:
    """Whether a term is made of counters and integer parameters alone, and reads no data."""
    if term.op == "cast":
        return term.dtype.is_integer and is_positional(term.args[0])
    arithmetic = term.dtype in (DType.INDEX, DType.BOOL) and term.op != "load" and not term.is_reduction
    return arithmetic and all(map(is_positional, term.args))


def is_static(term: Term) -> bool:
    """Whether a term depends on scalar parameters and lengths alone."""
    return not term.free and not any(node.op == "load" for node in walk(term))


@dataclass(frozen=True)
class Access:
    """A load or a store of the source. With no subscripts, it is of the whole array."""

    variable: Tensor
    is_store: bool
    subscripts: tuple[Term, ...]
    facts: Facts


@dataclass
class Session:
    """One lift. The parameters' types give the `axioms`, and `accesses` are in the order of the source.

    The lifted function checks the `preconditions`, and that each index that was `narrowed` fits its type.
    """

    is_python: bool = False
    accesses: list[Access] = field(default_factory=list)
    narrowed: dict[tuple[Term, DType], None] = field(default_factory=dict)
    preconditions: list[Term] = field(default_factory=list)
    axioms: list[Term] = field(default_factory=list)
    failures: dict[Tensor, Refusal] = field(default_factory=dict)
    simplified: dict[tuple[Term, Facts, tuple[Term, ...]], Term] = field(default_factory=dict)
    # Of the loops that stay sequential: the trip count of each iteration's symbol, and what holds inside.
    counts: dict[Term, Term] = field(default_factory=dict)
    ranges: set[Term] = field(default_factory=set)
    origins: dict[str, Tensor] = field(default_factory=dict)
    queries: int = 0
    budget: int = limits.SOLVER_QUERIES
    steps: int = 0
    _theory: Theory = field(default_factory=Theory)
    _answers: dict[tuple[Term, frozenset[Term]], bool] = field(default_factory=dict)
    _skeletons: dict[Term, Term] = field(default_factory=dict)
    _expressions: dict[Term, tuple[Expression, list[Expression]]] = field(default_factory=dict)
    _samples: Samples = field(default_factory=Samples)
    _names: int = 0

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}#{self._names}"

    def intermediate(self, variable: Tensor) -> str:
        """A name for what a variable holds between two stages."""
        name = self.name(source_name(variable)).replace("#", "@")
        self.origins[name] = variable
        return name

    def forked(self) -> Session:
        """A copy that may assume more."""
        own = replace(self, preconditions=list(self.preconditions), narrowed=dict(self.narrowed))
        return replace(own, simplified={}, budget=self.queries + limits.SOLVER_QUERIES)

    def unassuming(self) -> Session:
        """A copy for any point of the program, before any check."""
        return replace(self.forked(), preconditions=[], axioms=[])

    def failure(self, refusal: Refusal, dtype: DType, subscripts: tuple[Term, ...]) -> Term:
        """A value with no closed form. It is an error only if a result comes to depend on it."""
        tensor = Tensor(self.name("?"), (UNBOUNDED,) * len(subscripts), dtype)
        self.failures[tensor] = refusal
        return tensor[subscripts]

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Drop the preconditions that the block adds."""
        count = len(self.preconditions)
        yield
        del self.preconditions[count:]

    def failure_in(self, *terms: Term) -> Refusal | None:
        found = (self.failures.get(node.attr) for node in walk(*terms) if node.op == "load")
        return next(filter(None, found), None)

    def proves(self, claim: Term, known: frozenset[Term]) -> bool:
        key = claim, known.union(self.preconditions, self.axioms)
        if key not in self._answers:
            self.queries += 1
            if self.queries > self.budget:
                raise Refusal("the proof needs too many solver queries")
            if self._samples.refute(self._skeleton(claim), map(self._skeleton, key[1])):
                self._answers[key] = False
                return False
            (goal, *given), facts = zip(*map(self._translated, (claim, *sorted(key[1], key=hash))))
            self._theory.facts = [fact for group in facts for fact in group]
            self._answers[key] = self._theory.proves_of_integers(goal, given, _EFFORT)
        return self._answers[key]

    def _translated(self, condition: Term) -> tuple[Expression, list[Expression]]:
        """A condition in Z3, and what is true of its symbols."""
        if condition not in self._expressions:
            self._theory.facts = []
            self._expressions[condition] = self._theory(self._skeleton(condition)), self._theory.facts
        return self._expressions[condition]

    def _skeleton(self, term: Term) -> Term:
        """The term's logic and index arithmetic, with a symbol for each part that is about data."""
        if term not in self._skeletons:
            arithmetic = term.op in OPERATORS and all(
                arg.dtype in (DType.INDEX, DType.BOOL) for arg in term.args
            )
            if is_positional(term):
                self._skeletons[term] = term
            elif arithmetic:
                self._skeletons[term] = rebuild(term, map(self._skeleton, term.args))
            else:
                name, natural = self.name("data"), term.dtype is DType.INDEX and term.bounds[0] >= 0
                self._skeletons[term] = size(name) if natural else scalar(name, term.dtype)
        return self._skeletons[term]


@dataclass(frozen=True)
class Facts:
    """Conditions that hold here, and the `axes` that are known to be in range."""

    session: Session = field(compare=False)
    conditions: frozenset[Term] = frozenset()
    axes: frozenset[Axis] = frozenset()

    def given(self, *conditions: Term) -> Facts:
        return Facts(self.session, self.conditions.union(*map(conjuncts, conditions)), self.axes)

    def within(self, *axes: Axis) -> Facts:
        return Facts(self.session, self.conditions, self.axes.union(axes))

    def all(self) -> frozenset[Term]:
        ranges = (Term("le", (index(0), index(axis)), DType.BOOL) for axis in self.axes)
        ends = (Term("lt", (index(axis), index(axis.extent)), DType.BOOL) for axis in self.axes)
        return self.conditions.union(ranges, ends)

    def holds(self, claim: Term) -> bool:
        """Whether the claim is proved. False means refuted or unknown."""
        return all(self._holds(part) for part in conjuncts(claim) if part not in self.conditions)

    def _holds(self, claim: Term) -> bool:
        if claim is FALSE or (
            claim.op in OPERATORS and OPERATORS[claim.op].compares and claim.args[0].dtype is not DType.INDEX
        ):
            return False
        return self.session.proves(claim, self.all())

    def is_impossible(self) -> bool:
        return self.session.proves(FALSE, self.all())

    def reached(self) -> Term:
        """A condition on the parameters that holds whenever this point is reached."""
        static = [condition for condition in self.conditions if is_static(condition)]
        running = [index(axis.extent) > 0 for axis in self.axes]
        return all_of(sorted({*static, *filter(is_static, running)}, key=repr))

    def assume(self, claim: Term) -> bool:
        """Prove the claim, or else make it a precondition if it is about the parameters and is reasonable."""
        if self.holds(claim):
            return True
        long = (index(axis.extent) >= _TYPICAL_TRIPS for axis in self.axes if isinstance(axis.extent, Term))
        if not is_static(claim) or claim is FALSE or self.given(claim, *long).is_impossible():
            return False
        self.session.preconditions.append(~self.reached() | claim)
        return True
