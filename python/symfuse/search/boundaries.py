"""Which of a program's definitions stay stored, and how much of each.

Both moves only substitute definitions. They need no guards, since the importer reads outside a tensor only
where a select then drops the value. The cheaper form that follows is a variant, and is proved as one.
Whatever is put into a user can be cut out again, so the written form stays among the families.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

from symfuse.algebra import (
    Definition,
    Program,
    Size,
    Tensor,
    Term,
    canonical,
    index,
    indices,
    load,
    ranks,
    rewrite,
    scans,
    substitute,
    tensors_of,
    transform,
    walk,
)
from symfuse.algebra.fixed import bytes_of, is_fixed
from symfuse.algebra.precision import widen
from symfuse.importer.boundaries import TERM_TENSORS
from symfuse.importer.nodes import own_subscripts
from symfuse.importer.refine import refine
from symfuse.search.sums import cheap_forms, work
from symfuse.search.work import Extents, axes_by_use, is_contraction, reductions
from symfuse.sgraph.ir import Step
from symfuse.sgraph.sizes import size_classes

_MOST_ABSORBED = 3
_TALLEST = 80
# These moves are made before any kernel is modelled, so they have to win clearly.
_WORTHWHILE = 0.5
_WORTH_FOLDING = 0.75
_LINEAR = ("add", "sub", "mul", "div", "neg", "cast")


@dataclass(frozen=True)
class Settled:
    """`changed` names the definitions that were narrowed or put into their users."""

    program: Program
    steps: tuple[Step, ...] = ()
    changed: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Move:
    """New definitions by name, or None for those that go."""

    name: str
    producers: tuple[Definition, ...]
    definitions: dict[str, Definition | None]


@dataclass(frozen=True)
class _Part:
    """Some positions of a dimension. `outward` maps a new index to the old one, and `inward` back."""

    extent: Size
    outward: Callable[[Term], Term]
    inward: Callable[[Term], Term]


@lru_cache(maxsize=512)
def settled(program: Program) -> Settled:
    if not (move := next(_narrowings(program), None) or _absorption(program)):
        return Settled(_with_constants(program))
    moved = [(old, move.definitions.get(old.tensor.name, old)) for old in program.definitions]
    before, after = (
        "\n".join(str(pair[side]) for pair in moved if pair[0] is not pair[1] and pair[side])
        for side in (0, 1)
    )
    rest = settled(replace(program, definitions=tuple(new for _, new in moved if new)))
    changed = rest.changed | {producer.tensor.name for producer in move.producers}
    return Settled(rest.program, (Step((move.name,), before, after), *rest.steps), changed)


def _with_constants(program: Program) -> Program:
    """A stored value that weights alone decide is a weight itself."""
    for old in program.definitions:
        if old.tensor.constant or not _is_static(old) or not is_fixed(old.term):
            continue
        if bytes_of(old.tensor) <= bytes_of(*tensors_of(old.term)):
            new = replace(old.tensor, constant=True)
            nodes = walk(*(own.term for own in program.definitions))
            reads = {node: load(new, node.args) for node in nodes if node.attr == old.tensor}
            definitions = (
                Definition(new if own is old else own.tensor, own.axes, transform.replace(own.term, reads))
                for own in program.definitions
            )
            outputs = tuple(new if tensor == old.tensor else tensor for tensor in program.outputs)
            return _with_constants(replace(program, definitions=tuple(definitions), outputs=outputs))
    return program


def _users(program: Program, tensor: Tensor) -> list[Definition]:
    return [other for other in program.definitions if tensor in tensors_of(other.term)]


def _is_ordered(term: Term) -> bool:
    """Scans and top-k give their elements one after another, so a later one cannot be had alone."""
    return bool(scans.axes(term)) or any(map(ranks.is_ranking, walk(term)))


def _narrowings(program: Program) -> Iterator[_Move]:
    """Where at most half of a stored value is ever read, only that part is computed."""
    for producer in reversed(program.definitions):
        tensor, users = producer.tensor, _users(program, producer.tensor)
        if tensor in program.outputs or not users or _is_ordered(producer.term):
            continue
        reads = [node for node in walk(*(user.term for user in users)) if node.attr == tensor]
        if tensors_of(*(at for read in reads for at in read.args)):
            continue
        # A reshape may have spelled one row in two ways, which only its flat number shows.
        divides = any(node.op == "mod" for read in reads for node in walk(*read.args[:-1]))
        shape = (indices.volume(tensor.shape[:-1]), tensor.shape[-1]) if divides else tensor.shape
        points = [
            (indices.flatten(r.args[:-1], tensor.shape[:-1]), r.args[-1]) if divides else r.args
            for r in reads
        ]
        parts = [_part(column, extent) for column, extent in zip(zip(*points), shape, strict=True)]
        smaller = replace(tensor, shape=tuple(part.extent for part in parts))
        if smaller.shape == shape:
            continue
        own = own_subscripts(smaller.shape)
        value = producer.at(
            indices.reshape([part.outward(at) for part, at in zip(parts, own)], shape, tensor.shape)
        )
        moved = {
            read: load(smaller, [part.inward(at) for part, at in zip(parts, point)])
            for read, point in zip(reads, points)
        }
        changed: dict[str, Definition | None] = {
            user.tensor.name: replace(user, term=canonical(transform.replace(user.term, moved)))
            for user in users
        }
        changed[tensor.name] = Definition(smaller, *refine(tuple(at.attr for at in own if at.free), value))
        yield _Move("compute only what is read", (producer,), changed)


def _part(subscripts: Sequence[Term], extent: Size) -> _Part:
    """What is read along one dimension, if that is little, or else all of it.

    It is a range, or the values of one formula, such as the last row of each batch.
    """
    low, high = min(at.bounds[0] for at in subscripts), max(at.bounds[1] for at in subscripts)
    axes = axes_by_use(first := subscripts[0])
    extents = [axis.extent for axis in axes]
    count, typical = indices.volume(extents), Extents()

    def is_alike(other: Term) -> bool:
        own = axes_by_use(other)
        return [axis.extent for axis in own] == extents and substitute(other, dict(zip(own, axes))) is first

    is_few = 2 * typical(count) <= typical(extent) and (isinstance(count, int) or not isinstance(extent, int))
    if is_few and all(map(is_alike, subscripts)):
        return _Part(
            count,
            lambda at: substitute(first, dict(zip(axes, indices.reshape([at], [count], extents)))),
            lambda at: indices.flatten(list(map(index, axes_by_use(at))), extents),
        )
    if isinstance(extent, int) and low >= 0 and high < extent and 2 * (high - low + 1) <= extent:
        return _Part(int(high - low + 1), lambda at: at + int(low), lambda at: at - int(low))
    return _Part(extent, lambda at: at, lambda at: at)


def _absorption(program: Program) -> _Move | None:
    """Linear maps go into their users wherever the sums of them all then cost far less."""
    candidates: dict[tuple[Definition, ...], list[Definition]] = {}
    for producer in program.definitions:
        is_free = producer.tensor not in program.outputs and not _is_ordered(producer.term)
        if is_free and _is_linear_map(producer.term):
            candidates.setdefault(tuple(_users(program, producer.tensor)), []).append(producer)
    for users, producers in candidates.items():
        # Each user would add in an order of its own, which only one may round by or compare.
        if not users or sum(not _only_sums(user, producers) for user in users) > 1:
            continue
        own = producers[:_MOST_ABSORBED]
        groups = [group for size in range(len(own)) for group in combinations(own, size + 1)]
        shares = {group: _share(users, own, group) for group in groups}
        if shares[best := min(groups, key=shares.__getitem__)] < 1:
            changed: dict[str, Definition | None] = {producer.tensor.name: None for producer in best}
            changed |= {user.tensor.name: _with(user, best) for user in users}
            return _Move("put into its users", best, changed)
    return None


def _with(user: Definition, producers: Sequence[Definition]) -> Definition:
    by_tensor = {producer.tensor: producer for producer in producers}

    def expanded(node: Term) -> Term:
        return by_tensor[node.attr].at(node.args) if node.op == "load" and node.attr in by_tensor else node

    return Definition(user.tensor, *refine(user.axes, rewrite(user.term, expanded)))


def _is_linear_map(term: Term) -> bool:
    """A contraction, with nothing around it but additions, products and conversions."""
    if term.op in _LINEAR:
        return any(map(_is_linear_map, term.args))
    return term.op == "sum" and any(map(is_contraction, reductions(widen(term))))


def _only_sums(user: Definition, producers: Sequence[Definition]) -> bool:
    """Whether the user reads the producers under sums alone, and is linear in them."""
    tensors = {producer.tensor for producer in producers}
    bare: set[Term] = set()
    for node in walk(user.term):
        if node.attr in tensors or (node.op != "sum" and not bare.isdisjoint(node.args)):
            if node.op not in ("load", *_LINEAR):
                return False
            bare.add(node)
    return user.term not in bare


def _share(users: Sequence[Definition], own: Sequence[Definition], group: Sequence[Definition]) -> float:
    """The work after the move, over the most that it may be.

    One user can be cut again where the sizes favour that, so one class of sizes is enough to win. Several
    would each cut out a copy, so they must win in all.
    """
    joined = [_with(user, group) for user in users]
    if not all(map(reductions, (user.term for user in users))) or any(
        len(tensors_of(user.term)) > TERM_TENSORS or user.term.height > _TALLEST for user in joined
    ):
        return 1
    after = [*joined, *(producer for producer in own if producer not in group)]
    shares = []
    for size_class in size_classes(sorted([*users, *own], key=_is_static)):
        extents = Extents(size_class.sizes)
        (new, new_folded), (old, old_folded) = (
            _least_work(side, extents) for side in (after, [*users, *own])
        )
        folding = new_folded / old_folded / _WORTH_FOLDING if new_folded < new else 1
        shares.append(min(new / old / _WORTHWHILE, folding))
    return min(shares) if len(users) == 1 else max(shares)


def _is_static(definition: Definition) -> bool:
    return isinstance(indices.volume(definition.extents), int)


def _least_work(definitions: Sequence[Definition], extents: Extents) -> tuple[float, float]:
    """At each call: with the weights as they are, and with more made of them beforehand."""
    free = Extents(extents.sizes, folding=True)
    forms = [cheap_forms(canonical(widen(definition.term)), extents) for definition in definitions]
    plain, folded = (max(sum(work(own[place].term, free) for own in forms), 1) for place in (0, -1))
    return plain, folded
