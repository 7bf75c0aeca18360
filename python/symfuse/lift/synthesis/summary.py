"""A lifted function: closed forms, and the loops and branches that stay around them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from symfuse.algebra import DType, Term, index, scalar, size
from symfuse.lift.statements import Function, Parameter
from symfuse.lift.synthesis.facts import Facts
from symfuse.lift.synthesis.memory import Contents

Sizes = Mapping[str, int | tuple[int, ...]]


@dataclass(frozen=True)
class Output:
    """An array, or with no shape a scalar, after some writes.

    It starts as the argument `parameter` if it is written `in_place`, and as zeros otherwise. A parameter
    whose length the source changes is not written in place.
    """

    shape: tuple[Term, ...]
    dtype: DType
    writes: Contents
    parameter: Parameter | None = None
    in_place: bool = False


@dataclass(frozen=True)
class Summary:
    """A closed form: outputs in terms of the arguments as they are once the `steps` have run.

    `facts` knows the preconditions, and `sizes` are the parameters that were fixed. A *stage* is a summary
    that is a step itself. Its updates change arrays in place, or make the parameters of later stages.
    """

    function: Function
    results: tuple[Output, ...]
    updates: tuple[Output, ...]
    facts: Facts
    sizes: Sizes
    steps: Steps = ()
    is_staged: bool = False

    @property
    def preconditions(self) -> list[Term]:
        return list(dict.fromkeys(self.facts.session.preconditions))

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (*self.results, *self.updates)

    @property
    def stages(self) -> list[Summary]:
        """Every closed form in the order of the source, with this one last."""
        return [*(step for step in all_steps(self.steps) if isinstance(step, Summary)), self]

    @property
    def sequential(self) -> list[Loop]:
        return [step for step in all_steps(self.steps) if isinstance(step, Loop)]

    def forked(self) -> Summary:
        """A copy for one back end, which may add preconditions of its own."""
        return replace(self, facts=replace(self.facts, session=self.facts.session.forked()))


@dataclass(frozen=True)
class Merge:
    """A number with two sources: a loop's entry and the end of its body, or the two sides of a branch."""

    symbol: Term
    first: Term
    second: Term


@dataclass(frozen=True)
class Loop:
    """A loop that stays sequential, for a `reason`. The symbol `iteration` counts from 0.

    It runs `count` times, or with no count as long as `condition` holds after the `head`.
    """

    iteration: Term
    count: Term | None
    head: Steps
    condition: Term
    body: Steps
    carried: tuple[Merge, ...]
    location: str
    reason: str

    @property
    def merges(self) -> tuple[Merge, ...]:
        """With no count, the number of the iteration is carried too."""
        counter = Merge(self.iteration, index(0), self.iteration + 1)
        return self.carried if self.count is not None else (*self.carried, counter)


@dataclass(frozen=True)
class Branch:
    condition: Term
    then: Steps
    otherwise: Steps
    merged: tuple[Merge, ...]


Step = Summary | Loop | Branch
Steps = tuple[Step, ...]


def all_steps(steps: Steps) -> Iterator[Step]:
    """Every step, at any depth."""
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from all_steps(step.head + step.body)
        elif isinstance(step, Branch):
            yield from all_steps(step.then + step.otherwise)


def overwritten(steps: Steps) -> list[Parameter]:
    """The arrays that some steps change in place."""
    updates = (update for step in all_steps(steps) if isinstance(step, Summary) for update in step.updates)
    return list(dict.fromkeys(update.parameter for update in updates if update.in_place and update.parameter))


def terms_in(step: Step) -> list[Term]:
    """The terms of a step itself, not of those nested in it."""
    if isinstance(step, Summary):
        writes = (write for output in step.outputs for write in output.writes)
        shapes = (length for output in step.outputs if not output.in_place for length in output.shape)
        return [*(node for write in writes for node in write.nodes()), *shapes, *step.preconditions]
    merges = step.carried if isinstance(step, Loop) else step.merged
    count = [step.count] if isinstance(step, Loop) and step.count is not None else []
    return [step.condition, *count, *(term for merge in merges for term in (merge.first, merge.second))]


def argument(parameter: Parameter) -> Term:
    """A scalar parameter's value on entry."""
    dtype = parameter.variable.data.dtype
    is_natural = dtype is DType.INDEX and parameter.dtype.kind == "unsigned"
    return size(parameter.name) if is_natural else scalar(parameter.name, dtype)


def shape_of(parameter: Parameter, sizes: Sizes) -> tuple[Term, ...]:
    given = sizes.get(parameter.name)
    return tuple(map(index, given)) if isinstance(given, tuple) else parameter.shape
