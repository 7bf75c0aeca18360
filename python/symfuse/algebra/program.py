"""Tensor programs: tensors defined by terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from symfuse.algebra import indices
from symfuse.algebra.build import index, select
from symfuse.algebra.terms import Axis, Size, Tensor, Term, walk
from symfuse.algebra.transform import rewrite, substitute


@dataclass(frozen=True)
class Definition:
    """`tensor[axes] = term`: the tensor's elements, in row-major order, are the term's values over `axes`.

    The axes may refine or merge the tensor's dimensions; only the number of elements has to agree.
    """

    tensor: Tensor
    axes: tuple[Axis, ...]
    term: Term

    def __repr__(self) -> str:
        return f"{self.tensor}[{', '.join(axis.name for axis in self.axes)}] = {self.term}"

    @property
    def extents(self) -> tuple[Size, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def address(self) -> Term:
        """The position in the tensor that a point of the axes defines."""
        return indices.flatten([index(axis) for axis in self.axes], self.extents)

    @property
    def subscripts(self) -> tuple[Term, ...]:
        """The element of the tensor that a point of the axes defines."""
        return indices.reshape([index(axis) for axis in self.axes], self.extents, self.tensor.shape)

    def at(self, subscripts: Sequence[Term]) -> Term:
        """The value of the element at `subscripts`, which must lie inside the tensor."""
        point = indices.reshape(subscripts, self.tensor.shape, self.extents)
        return substitute(self.term, dict(zip(self.axes, point, strict=True)))


@dataclass(frozen=True)
class Program:
    """Definitions in order of evaluation. `scalars` are its `size` and `scalar` terms."""

    inputs: tuple[Tensor, ...]
    definitions: tuple[Definition, ...]
    outputs: tuple[Tensor, ...]
    scalars: tuple[Term, ...] = ()

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.definitions))

    def definition(self, tensor: Tensor) -> Definition:
        return next(definition for definition in self.definitions if definition.tensor == tensor)


def inline(term: Term, definitions: Iterable[Definition]) -> Term:
    """Replace each load of a defined tensor by its definition. Later definitions may use earlier ones."""
    for definition in reversed(list(definitions)):

        def expand(node: Term, definition: Definition = definition) -> Term:
            if node.op != "load" or node.attr != definition.tensor:
                return node
            if (copied := _copied(definition, node.args)) is not None:
                return copied
            value = definition.at(node.args)
            for subscript, extent in zip(node.args, node.attr.shape, strict=True):
                if not indices.below(subscript, extent):
                    value = select((subscript >= 0) & (subscript < extent), value, 0)
            return value

        term = rewrite(term, expand)
    return term


def _copied(definition: Definition, subscripts: Sequence[Term]) -> Term | None:
    """An element of a tensor that only permutes another's dimensions. Outside it, both read zero."""
    if all(map(indices.below, subscripts, shape := definition.tensor.shape)):
        return None
    axes = [Axis(f"!dimension{place}", extent) for place, extent in enumerate(shape)]
    value = source = definition.at([index(axis) for axis in axes])
    while source.op == "cast":
        source = source.args[0]
    if source.op != "load" or {*zip(source.args, source.attr.shape)} != {
        (index(it), it.extent) for it in axes
    }:
        return None
    return substitute(value, dict(zip(axes, subscripts, strict=True)))


def scalars_of(*definitions: Definition) -> tuple[Term, ...]:
    """The `size` and `scalar` terms that definitions use, in their terms, axes or shapes, by name."""
    terms = [definition.term for definition in definitions]
    extents = [
        extent for definition in definitions for extent in (*definition.extents, *definition.tensor.shape)
    ]
    for node in walk(*terms):
        if isinstance(node.attr, Axis):
            extents.append(node.attr.extent)
        elif node.op == "load":
            extents += node.attr.shape
    found = (node for node in walk(*terms, *map(index, extents)) if node.op in ("size", "scalar"))
    return tuple(sorted(found, key=lambda node: node.attr))
