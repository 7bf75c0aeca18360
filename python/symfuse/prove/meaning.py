"""What a family computes, as closed terms over the tensors that it reads."""

from dataclasses import dataclass, field

from symfuse.algebra import (
    Definition,
    DType,
    Tensor,
    Term,
    canonical,
    indices,
    inline,
    replace,
    rewrite,
    substitute,
)
from symfuse.algebra.precision import widen
from symfuse.prove import ties
from symfuse.prove.induction import NotProved, restricted
from symfuse.sgraph.ir import Family, Kernel


@dataclass
class Meaning:
    """The stored tensors, in order. Each tensor of `partitions` says which part of a split owns an index."""

    definitions: list[Definition] = field(default_factory=list)
    partitions: list[Tensor] = field(default_factory=list)

    def of(self, source: Definition) -> Term:
        """The counterpart of a source's definition, over the source's axes, with temporaries inlined."""
        return rewrite(closed(source, self.definitions), lambda node: ties.joined(node, self.partitions))


def closed(target: Definition, definitions: list[Definition]) -> Term:
    """The same as `expanded`, free of rounding."""
    return canonical(widen(expanded(target, definitions)))


def expanded(target: Definition, definitions: list[Definition]) -> Term:
    """The tensor of `target` by these definitions alone, over its axes."""
    tensors = [definition.tensor for definition in definitions]
    if tensors.count(target.tensor) != 1:
        raise NotProved(f"{target.tensor.name} is not stored exactly once")
    place = tensors.index(target.tensor)
    own = definitions[place]
    point = indices.reshape([axis + 0 for axis in target.axes], target.extents, own.extents)
    value = substitute(own.term, dict(zip(own.axes, point, strict=True)))
    return inline(value, definitions[:place])


def meaning(family: Family) -> Meaning:
    """Valid once each loop has been proved to compute its carries' meanings."""
    result = Meaning()
    for kernel in family.kernels:
        result.definitions += _stores(kernel, result.partitions)
    return result


def _stores(kernel: Kernel, partitions: list[Tensor]) -> list[Definition]:
    values: dict[Term, Term] = {}
    for loop in kernel.loops:
        finals = {carry.state: carry.meaning for carry in loop.carries}
        if (split := kernel.split) and split.axis == loop.axis:
            if loop.stores:
                raise NotProved(f"a loop over the split axis {loop.axis.name} stores")
            owner = Tensor(f"!owner{len(partitions)}", (split.axis.extent, split.part.extent), DType.BOOL)
            partitions.append(owner)
            finals = {
                state: restricted(term, loop.axis, owner[loop.axis, split.part])
                for state, term in finals.items()
            }
        values |= {state: replace(term, values) for state, term in finals.items()}
    return [Definition(store.tensor, store.axes, replace(store.term, values)) for store in kernel.all_stores]
