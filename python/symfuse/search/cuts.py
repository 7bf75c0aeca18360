"""Cutting terms into kernels: a subterm is either computed where it is used, or stored once and loaded."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from symfuse.algebra import (
    OPERATORS,
    Axis,
    Definition,
    DType,
    Tensor,
    Term,
    canonical,
    cast,
    inline,
    rebuild,
    tensors_of,
    walk,
)
from symfuse.algebra.fixed import is_fixed, is_worth_keeping
from symfuse.algebra.likeness import Likeness, first_element
from symfuse.algebra.scans import is_spelling
from symfuse.algebra.sliding import windows
from symfuse.search.blocks import Stores
from symfuse.search.integers import in_bytes
from symfuse.search.work import axes_by_use, is_contraction, reductions


@dataclass(frozen=True)
class _Site:
    """One place where a temporary's value occurs, and its axes there, in the temporary's order."""

    temporary: Tensor
    axes: tuple[Axis, ...]


class Cuts:
    """The places where it can pay to cut: operands of contractions, and reductions with their epilogues.

    Subterms that differ only in the names of their axes are one temporary. What weights alone decide is cut
    out whole, as a constant.
    """

    def __init__(self, stores: Stores, operand_type: DType | None, names: dict[Term, str]) -> None:
        self.stores = stores
        self._nodes = list(walk(*(store.term for store in stores)))
        self._sites: dict[Term, _Site] = {}
        users: dict[Term, set[Term]] = defaultdict(set)
        for node in self._nodes:
            for arg in node.args:
                users[arg].add(node)
        products = {node.args[0] for node in self._nodes if is_contraction(node)}
        operands = [in_bytes(arg) for node in self._nodes if node in products for arg in node.args]
        operands = list(filter(_computes, operands))
        roots = {store.term for store in stores}
        position = {node: place for place, node in enumerate(self._nodes)}
        epilogues = {
            node: _epilogue(node, users, roots, position) for node in self._nodes if node.is_reduction
        }
        # The copies of a sum that go on differently can be one temporary only before their epilogues.
        like, endings = Likeness(*roots), defaultdict(set)
        for node, last in epilogues.items():
            endings[first_element(node)].add(like(last))
        bare = [node for node in epilogues if node.op == "sum" and len(endings[first_element(node)]) > 1]
        # Axes as their users walk them: stored ones first, then reduced ones from the outside in.
        order = [
            *(axis for store in stores for axis in store.axes),
            *(n.attr for n in self._nodes[::-1] if n.is_reduction),
        ]
        shapes: dict[Term, tuple[Tensor, list[int]]] = {}
        sites, all_fixed = [*operands, *epilogues.values(), *bare], stores[0].tensor.constant
        fixed = [node for node in self._nodes if not all_fixed and is_fixed(node) and _computes(node)]
        outermost = [node for node in fixed if not all(map(is_fixed, users[node]))]
        for node in dict.fromkeys([*sites, *outermost]):
            narrow = operand_type is not None and node.dtype.is_float and users[node] <= products
            dtype = operand_type if narrow and operand_type else node.dtype
            constant = all_fixed or (node in outermost and is_worth_keeping(node, dtype))
            if node in roots or node.dtype is DType.INDEX or not (constant or node in sites):
                continue
            if node.op == "ranked" or is_spelling(node) or _is_patch(node, users[node]):
                continue
            seen = axes_by_use(node)
            key = canonical(node, {axis: Axis(f"i{place}", axis.extent) for place, axis in enumerate(seen)})
            if key not in shapes:
                keys = _key_axes(node)
                layout = sorted(
                    range(len(seen)), key=lambda at: (seen[at] not in keys, order.index(seen[at]))
                )
                name = names.setdefault(key, f"{stores[0].tensor.name}_t{len(names)}")
                shape = tuple(seen[place].extent for place in layout)
                shapes[key] = Tensor(name, shape, dtype, constant), layout
            temporary, layout = shapes[key]
            self._sites[node] = _Site(temporary, tuple(seen[place] for place in layout))
        self.temporaries = [temporary for temporary, _ in shapes.values()]

    def apply(self, chosen: Collection[Tensor]) -> list[Stores]:
        """What each kernel stores, in order, when these temporaries are kept in memory."""
        done: dict[Term, Term] = {}
        kernels: dict[Tensor, Stores] = {}
        for node in self._nodes:
            done[node] = value = rebuild(node, (done[arg] for arg in node.args))
            if (site := self._sites.get(node)) and site.temporary in chosen:
                if site.temporary not in kernels:
                    names = {axis: Axis(f"i{place}", axis.extent) for place, axis in enumerate(site.axes)}
                    is_whole = site.temporary.constant and not all(t.constant for t in tensors_of(value))
                    term = canonical(node if is_whole else value, names)
                    definition = Definition(site.temporary, tuple(names.values()), term)
                    kernels[site.temporary] = (definition,)
                done[node] = cast(site.temporary[site.axes], node.dtype)
        last = tuple(
            Definition(store.tensor, store.axes, canonical(done[store.term])) for store in self.stores
        )
        steps: list[Stores] = [last]
        for tensor, stores in reversed(kernels.items()):
            if any(tensor in tensors_of(*(store.term for store in later)) for later in steps):
                steps.insert(0, stores)
        return _with_ranges_joined(steps[:-1]) + steps[-1:]


def _with_ranges_joined(steps: list[Stores]) -> list[Stores]:
    """The least and the greatest of the same values, which quantizing needs, are found in one pass."""
    joined: list[Stores] = []
    for stores in steps:
        first, second = (joined or [stores])[-1][0], stores[0]
        if first is not second and first.axes == second.axes and len(joined[-1]) == len(stores) == 1:
            second = replace(second, term=canonical(inline(second.term, [first])))
            kinds = {fold.op for fold in reductions(first.term, second.term)}
            if kinds == {"max", "min"} and tensors_of(first.term) == tensors_of(second.term):
                joined[-1] = first, second
                continue
        joined.append(stores)
    return joined


def _computes(term: Term) -> bool:
    return any(node.is_reduction or (node.op in OPERATORS and node.dtype.is_float) for node in walk(term))


def _key_axes(term: Term) -> set[Axis]:
    """Those along which it looks up its operands. They come first, so that its rows can be grouped."""
    subscripts = (at for node in walk(term) if node.op == "load" for at in node.args)
    return {axis for at in subscripts if tensors_of(at) for axis in at.free}


def _is_patch(term: Term, users: Collection[Term]) -> bool:
    """Whether it is a convolution's operand with a copy for each tap, or one of its partial results."""
    if term.is_reduction:
        return bool(windows(term)) and all(user.op == term.op for user in users)
    return not reductions(term) and bool(windows(term))


def _epilogue(
    reduction: Term, users: dict[Term, set[Term]], roots: set[Term], position: dict[Term, int]
) -> Term:
    """The last value that is made from a reduction point by point, and through which all its uses pass."""
    last, waiting = reduction, set(users[reduction])
    while waiting:
        waiting.remove(node := min(waiting, key=position.__getitem__))
        if node.is_reduction or node.free != reduction.free or node in roots or node.op == "ranked":
            break
        last = last if waiting else node
        waiting |= users[node]
    return last
