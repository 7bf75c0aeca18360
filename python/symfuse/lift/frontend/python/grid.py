"""A NumPy array that has no variable of its own: a view, or an expression that is not yet computed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from symfuse.algebra import DType, Term, index, scalar
from symfuse.lift.frontend.builder import Builder, Place
from symfuse.lift.statements import Variable

Point = tuple[Term, ...]
ONE = index(1)


@dataclass(frozen=True, eq=False)
class Grid:
    """A view has a `base`. With a `mask`, only the elements where that holds exist, in one dimension."""

    shape: Point
    at: Callable[[Point], Term | Place]
    base: Variable | None = None
    mask: Grid | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def anywhere(self) -> Point:
        """A point that stands for all of them."""
        return tuple(scalar(f"#place {place}", DType.INDEX) for place in range(self.rank))

    def value(self, point: Point) -> Term:
        element = self.at(point)
        return element.value if isinstance(element, Place) else element

    def seen_as(self, shape: Sequence[Term], source: Callable[[Point], Sequence[Term]]) -> Grid:
        """The same elements in another arrangement."""
        return replace(self, shape=tuple(shape), at=lambda point: self.at(tuple(source(point))))

    def row(self, position: Term) -> Grid | Term:
        row = self.seen_as(self.shape[1:], lambda point: (position, *point))
        return row if row.rank else row.value(())

    def permuted(self, order: Sequence[int]) -> Grid:
        shape = [self.shape[place] for place in order]
        return self.seen_as(shape, lambda point: [point[order.index(place)] for place in range(self.rank)])

    def spread(self, shape: Point) -> Grid:
        """Broadcast, to a shape that is known to fit."""

        def source(point: Point) -> list[Term]:
            own = point[len(point) - self.rank :]
            return [index(0) if length is ONE else at for at, length in zip(own, self.shape)]

        return self.seen_as(shape, source)


@contextmanager
def points(out: Builder, shape: Sequence[Term]) -> Iterator[Point]:
    """Loops over a shape, around the statements of the `with` block."""
    with ExitStack() as loops:
        yield tuple(
            index(0) if length is ONE else loops.enter_context(out.counted(length)) for length in shape
        )
