"""Grouping a program's definitions that one kernel could store together."""

from collections.abc import Sequence

from symfuse.algebra import Definition, Tensor, canonical, inline, tensors_of
from symfuse.algebra.precision import widen
from symfuse.search import layout
from symfuse.search.blocks import Stores
from symfuse.search.work import is_contraction, reductions

_LARGEST_GROUP = 4


def together(definitions: Sequence[Definition]) -> Stores | None:
    """The definitions over common axes, each with the earlier ones inlined, or None if no axes suit all."""
    closed = [
        Definition(each.tensor, each.axes, canonical(widen(inline(each.term, definitions[:place]))))
        for place, each in enumerate(definitions)
    ]
    for base in sorted(closed, key=lambda definition: -len(definition.axes)):
        prefixes = [base.axes[:length] for length in range(len(base.axes), -1, -1)]
        aligned = [
            next(filter(None, (layout.over(each, axes) for axes in prefixes)), None) for each in closed
        ]
        if all(aligned):
            return tuple(filter(None, aligned))
    return None


def groups(definitions: Sequence[Definition]) -> list[list[Definition]]:
    """A partition of the definitions, in an order in which the groups can run."""
    result: list[list[Definition]] = []
    for definition in definitions:
        reads = set(tensors_of(definition.term))
        # It may join the last group that it reads from, or any later one.
        first = max((place for place, group in enumerate(result) if reads & _written(group)), default=0)
        home = next((group for group in result[first:] if _worth_trying(group, definition)), None)
        if home is None:
            result.append([definition])
        else:
            home.append(definition)
    return result


def _written(group: Sequence[Definition]) -> set[Tensor]:
    return {definition.tensor for definition in group}


def _worth_trying(group: list[Definition], newcomer: Definition) -> bool:
    """Whether they share reads, or are all element-wise, and no contraction would be computed twice."""
    if len(group) == _LARGEST_GROUP or (stores := together([*group, newcomer])) is None:
        return False
    apart = [fold for each in (*group, newcomer) for fold in reductions(each.term)]
    joint = reductions(*(store.term for store in stores))
    nested = any(
        is_contraction(fold) and any(map(is_contraction, reductions(fold.args[0]))) for fold in joint
    )
    reads = set(tensors_of(*(each.term for each in group)))
    own = set(tensors_of(newcomer.term))
    contracts = [any(map(is_contraction, reductions(widen(each.term)))) for each in (group[0], newcomer)]
    if any(contracts) and own & _written(group) and reductions(newcomer.term):
        return False
    if len({store.axes for store in stores}) > 1:
        shared_reads = 0 if any(contracts) else bool(own & _written(group)) + bool(own & reads)
        return len(joint) < len(apart) + shared_reads
    alike = contracts[0] == contracts[1] and not nested
    return bool(own & _written(group)) or (alike and (not apart or bool(own & reads)))
