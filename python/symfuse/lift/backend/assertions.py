"""What a compiled function asserts of its arguments, as conditions with messages."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from symfuse.algebra import DType, Term, cast, ordered, reduce, replace
from symfuse.lift.backend.prepare import prepare, without_traps
from symfuse.lift.backend.requirements import Failure, Reach, Requirements
from symfuse.lift.synthesis.facts import FALSE, TRUE, Facts, is_positional
from symfuse.lift.synthesis.simplify import simplify
from symfuse.lift.synthesis.summary import Summary


def _merged(checks: Iterable[Reach | Failure]) -> list[Reach | Failure]:
    """Neighbours that say the same over the same axes share one pass over the data."""
    merged: list[Reach | Failure] = []
    for check in checks:
        last = merged[-1] if merged else None
        if (
            isinstance(last, Failure)
            and isinstance(check, Failure)
            and (last.when, last.message, last.where.free) == (check.when, check.message, check.where.free)
            and check.error == "OverflowError"
        ):
            merged[-1] = Failure(check.when, last.where | check.where, check.error, check.message)
        else:
            merged.append(check)
    return merged


def assertions(summary: Summary, fixed: dict[Term, Term]) -> Iterator[tuple[Term, str]]:
    """What must hold of the arguments, and what to say if it does not."""
    name, facts = summary.function.name, summary.facts
    requirements = Requirements(summary, DType.F32, is_typed=True)
    found = []
    for check in _merged(requirements.checks):
        if isinstance(check, Reach):
            failed = (check.start < 0) | (check.stop > check.length)
            message = f"'{check.array.partition('@')[0]}' is too short"
        elif fixed and _never(replace(check.where, fixed), facts):
            continue
        else:
            hits, message = cast(check.where, DType.I32), check.message
            for axis in ordered(hits.free):
                hits = reduce("max", axis, hits)
            failed = hits > 0 if check.where.free else check.where
        found.append((prepare(replace(~(check.when & failed), fixed), facts, lazy=False), message))
    first = [(~without_traps(bounds.when), bounds.message) for bounds in requirements.ranges()]
    first += [(condition, f"{name} needs {condition}") for condition in summary.preconditions]
    for condition, message in dict.fromkeys((*first, *found)):
        known = replace(condition, fixed)
        if known is not TRUE and not (
            summary.is_staged and is_positional(known) and _is_settled(known, summary)
        ):
            yield condition, message


def _never(failure: Term, facts: Facts) -> bool:
    """A check that stays costs a pass over its axes, and the host must wait for its result."""
    return simplify(failure, facts.within(*failure.free)) is FALSE


def _is_settled(condition: Term, summary: Summary) -> bool:
    """Whether a condition follows from the loops around a stage, with nothing assumed."""
    return dataclasses.replace(summary.facts, session=summary.facts.session.unassuming()).holds(condition)
