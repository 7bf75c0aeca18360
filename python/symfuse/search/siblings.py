"""Grouping a program's definitions that one kernel could store together."""

from collections.abc import Sequence

from symfuse.algebra import Axis, Definition, Tensor, canonical, inline, tensors_of
from symfuse.algebra.precision import widen
from symfuse.search import layout
from symfuse.search.blocks import Stores
from symfuse.search.work import is_contraction, reductions

_LARGEST_GROUP = 4
_MOST_TIMES_WIDER = 8
# Inlining one definition into the next adds up their heights, and the back ends recurse on a term.
_TALLEST_GROUP = 80


def together(definitions: Sequence[Definition], refining: bool = True) -> Stores | None:
    """The definitions over common axes, each with the earlier ones inlined, or None if no axes suit all."""
    closed = [
        Definition(
            definition.tensor, definition.axes, canonical(widen(inline(definition.term, definitions[:place])))
        )
        for place, definition in enumerate(definitions)
    ]
    bases = sorted((member.axes for member in closed), key=len, reverse=True)
    choices = [[base[:length] for length in range(len(base), -1, -1)] for base in bases]
    for choice in (*choices, _refinement(closed) if refining else []):
        aligned = [
            next(filter(None, (layout.over(member, axes) for axes in choice)), None) for member in closed
        ]
        if all(aligned):
            return tuple(filter(None, aligned))
    return None


def _refinement(definitions: Sequence[Definition]) -> list[tuple[Axis, ...]]:
    """Axes for outputs of two widths, one a multiple of the other, such as queries beside shared keys."""
    shapes = {definition.extents for definition in definitions}
    widths = sorted(shape[-1] for shape in shapes if shape and isinstance(shape[-1], int))
    if len(shapes) != 2 or len(widths) != 2 or len({shape[:-1] for shape in shapes}) > 1:
        return []
    narrow, wide = widths
    if not narrow or wide % narrow or wide > _MOST_TIMES_WIDER * narrow:
        return []
    *rows, last = definitions[0].axes
    columns, copies = Axis(last.name, narrow), Axis(f"i{len(rows) + 1}", wide // narrow)
    return [(*rows, copies, columns), (*rows, columns)]


def groups(definitions: Sequence[Definition]) -> list[list[Definition]]:
    """A partition of the definitions, in an order in which the groups can run."""
    result: list[list[Definition]] = []
    for group in _alike(definitions):
        if result and _are_parallel_projections(result[-1], group):
            result[-1] += group
        else:
            result.append(group)
    return result


def parts(group: Sequence[Definition]) -> list[list[Definition]]:
    """The next finer partition of a group of several definitions."""
    found = _alike(group)
    return found if len(found) > 1 else [[definition] for definition in group]


def _are_parallel_projections(first: list[Definition], second: list[Definition]) -> bool:
    """Whether each is one contraction of a common input, and one kernel could store both widths."""
    both = [*first, *second]
    reads = [set(tensors_of(*(member.term for member in group))) for group in (first, second)]
    return (
        len(both) <= _LARGEST_GROUP
        and first[0].tensor.constant == second[0].tensor.constant
        and bool(_refinement(both) and reads[0] & reads[1])
        and not (reads[0] | reads[1]) & _written(both)
        and all(_contractions(member) == 1 for member in both)
        and together(both) is not None
    )


def _alike(definitions: Sequence[Definition]) -> list[list[Definition]]:
    """Groups whose definitions share their axes, or the leading ones."""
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


def _contractions(definition: Definition) -> int:
    return sum(map(is_contraction, reductions(widen(definition.term))))


def _written(group: Sequence[Definition]) -> set[Tensor]:
    return {definition.tensor for definition in group}


def _worth_trying(group: list[Definition], newcomer: Definition) -> bool:
    """Whether they share reads, or are all element-wise, and no contraction would be computed twice."""
    if newcomer.tensor.constant != group[0].tensor.constant:
        return False
    # A test of all the indices shares a read with the gather, but would leave it a grid of one block.
    if group[0].axes and not newcomer.axes and not any(t.dtype.is_float for t in tensors_of(newcomer.term)):
        return False
    if len(group) == _LARGEST_GROUP or (stores := together([*group, newcomer], refining=False)) is None:
        return False
    if max(store.term.height for store in stores) > _TALLEST_GROUP:
        return False
    apart = [fold for member in (*group, newcomer) for fold in reductions(member.term)]
    joint = reductions(*(store.term for store in stores))
    nested = any(
        is_contraction(fold) and any(map(is_contraction, reductions(fold.args[0]))) for fold in joint
    )
    if sum(map(is_contraction, joint)) > sum(map(_contractions, (*group, newcomer))):
        return False
    reads = set(tensors_of(*(member.term for member in group)))
    own = set(tensors_of(newcomer.term))
    # Inlining drops the rounding of a stored value, and then none of its elements would equal its maximum.
    is_narrow = any(tensor.dtype.bits == 16 for tensor in own & _written(group))
    if is_narrow and any(fold.op != "sum" for fold in reductions(newcomer.term)):
        return False
    contracts = [_contractions(member) > 0 for member in (group[0], newcomer)]
    if any(contracts) and own & _written(group) and reductions(newcomer.term):
        return False
    if len({store.axes for store in stores}) > 1:
        shared_reads = 0 if any(contracts) else bool(own & _written(group)) + bool(own & reads)
        return len(joint) < len(apart) + shared_reads
    alike = contracts[0] == contracts[1] and not nested
    return bool(own & _written(group)) or (alike and (not apart or bool(own & reads)))
