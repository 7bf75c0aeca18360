"""Operations on whole NumPy arrays, written as the loops that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Collection
from collections.abc import Sequence as Listing
from dataclasses import dataclass, replace
from types import EllipsisType

from symfuse.algebra import DType, Term, apply, cast, index, select, tensors_of, walk
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python import ranks
from symfuse.lift.frontend.python.grid import ONE, Grid, Point, points
from symfuse.lift.frontend.python.values import Objects, Value
from symfuse.lift.statements import Expect, If


@dataclass(frozen=True)
class Cut:
    """`start:stop:step`."""

    start: Term | None = None
    stop: Term | None = None
    step: Term = ONE


Subscript = Cut | Value | EllipsisType


@dataclass(frozen=True)
class Arrays:
    out: Objects

    def grid(self, value: Value, at_least: int = 0, masked: bool = False) -> Grid:
        """Any number or array. A parameter whose type is a guess gets the dimensions that are needed."""
        if isinstance(value, Sequence):
            value = self.out.view(value)
        elif not isinstance(value, Grid):
            number = self.out.number(value)
            value = Grid((), lambda _: number)
        if value.mask is not None and not masked:
            raise self.out.refuse("the number of elements that a mask selects depends on the data")
        if value.rank < at_least:
            self.out.deepen(self.out.sample(value), value.rank, at_least)
            raise self.out.refuse(f"an array of {at_least} or more dimensions is needed here")
        return value

    def operand(self, value: Value, usually: int = 1) -> Grid:
        """An array of any dimensions. A parameter that nothing else tells about gets those of its name."""
        if (grid := self.grid(value)).rank == 0:
            self.out.deepen(self.out.sample(grid), 0, usually, by_name=True)
        return self.grid(grid, 1)

    def value(self, grid: Grid) -> Value:
        return grid if grid.rank else grid.value(())

    def require_equal(self, ours: Term, theirs: Term, what: str = "the shapes of these arrays") -> None:
        if ours is not theirs:
            self.out.require(
                apply("eq", ours, theirs), f"{what} cannot be proved to agree; --shapes corrects a guess"
            )

    def broadcast(self, *shapes: Point) -> Point:
        """Only a length that is 1 in the source stretches. Any other must equal its partner."""
        lengths = []
        for place in range(-max(map(len, shapes)), 0):
            first, *others = [s[place] for s in shapes if len(s) >= -place and s[place] is not ONE] or [ONE]
            for other in others:
                self.require_equal(first, other)
            lengths.append(first)
        return tuple(lengths)

    def elementwise(self, function: Callable[..., Value], *values: Value) -> Value:
        grids = [self.grid(value, masked=True) for value in values]
        if rank := max(grid.rank for grid in grids):
            for number in (grid for grid in grids if not grid.rank):
                self.out.name_arrays(
                    self.out.sample(number), lambda name: min(ranks.beside_array(name), rank)
                )
        shape = self.broadcast(*(grid.shape for grid in grids))
        mask, spread = self._common_mask(grids), [grid.spread(shape) for grid in grids]
        return self.value(
            Grid(shape, lambda point: self.out.number(function(*(g.value(point) for g in spread))), mask=mask)
        )

    def _common_mask(self, grids: Listing[Grid]) -> Grid | None:
        masks = [grid.mask for grid in grids if grid.rank]
        if len({mask and self.out.sample(mask) for mask in masks}) > 1:
            raise self.out.refuse("elements that a mask selects meet others that it does not")
        return masks[0] if masks else None

    def assign(self, target: Grid, value: Value) -> None:
        """NumPy computes the whole right side before it stores."""
        source = self.grid(value, masked=True)
        if source.rank > target.rank and any(length is not ONE for length in source.shape[: -target.rank]):
            target = self.grid(target, source.rank)
        self._common_mask((target, source))
        for ours, theirs in zip(reversed(target.shape), reversed(source.shape)):
            if theirs is not ONE:
                self.require_equal(ours, theirs)
        extra = (index(0),) * (source.rank - target.rank)
        source = source.seen_as(source.shape[len(extra) :], lambda point: (*extra, *point))
        with self.out.nested():
            place = target.at(target.anywhere)
        if not isinstance(place, Place):
            # The array has no name, so nothing can see the change.
            return
        self.out.change(Sequence(self.out.owner(place.tensor), place.subscripts[:-1]))
        if place.tensor in tensors_of(*place.subscripts):
            raise self.out.refuse("an array is changed through subscripts that are read from it")

        def settled(grid: Grid) -> Grid:
            reads = {node for node in walk(self.out.sample(grid.spread(target.shape))) if node.op == "load"}
            is_safe = all(
                read.attr != place.tensor or (read is place.value and target.base) for read in reads
            )
            return grid if is_safe else self.grid(self.out.kept(replace(grid, base=None, mask=None)))

        source, mask = settled(source).spread(target.shape), target.mask and settled(target.mask)
        with points(self.out, target.shape) as point:
            with self.out.nested() as store:
                element = target.at(point)
                assert isinstance(element, Place)
                self.out.put(element, source.value(point))
            self.out.emit(*([If(mask.value(point), tuple(store))] if mask else store))

    def tabulate(self, shape: Point, element: Callable[[Point], Term]) -> Value:
        """An array whose elements take statements of their own, computed here and now."""
        return self.out.kept(Grid(shape, element)) if shape else self.out.snapshot(element(()))

    def fold(
        self, shape: Point, start: Term, step: Callable[[Term, Point], Term], name: str = "the total"
    ) -> Term:
        total = self.out.local(name, start.dtype)
        self.out.store(total, start)
        with points(self.out, shape) as point:
            self.out.put(total, step(total.value, point))
        return total.value

    def reduce(
        self,
        grid: Grid,
        axes: Collection[int],
        keeps: bool,
        start: Term,
        combine: Callable[[Term, Term], Term],
    ) -> Value:
        kept = [place for place in range(grid.rank) if place not in axes]
        if grid.mask is not None and (kept or keeps):
            raise self.out.refuse("the elements that a mask selects can only be reduced whole")
        turned = grid.permuted([*kept, *sorted(axes)])

        def element(outer: Point) -> Term:
            own = tuple(outer[place] for place in kept) if keeps else outer

            def step(total: Term, inner: Point) -> Term:
                combined = combine(total, cast(turned.value((*own, *inner)), start.dtype))
                return combined if grid.mask is None else select(grid.mask.value(inner), combined, total)

            return self.fold(turned.shape[len(kept) :], start, step)

        ones = tuple(ONE if place in axes else length for place, length in enumerate(grid.shape))
        return self.tabulate(ones if keeps else turned.shape[: len(kept)], element)

    def subscripted(self, owner: Value, subscripts: Listing[Subscript]) -> Grid:
        """A view, or with arrays among the subscripts the elements that they pick."""
        pickers = [self.grid(item) for item in subscripts if isinstance(item, Grid | Sequence)]
        if masks := [picker for picker in pickers if self.out.sample(picker).dtype is DType.BOOL]:
            grid = self.grid(owner, masks[0].rank)
            if len(subscripts) > 1 or grid.rank != masks[0].rank:
                raise self.out.refuse("a mask must have the shape of its array")
            for ours, theirs in zip(grid.shape, masks[0].shape):
                self.require_equal(ours, theirs)
            return replace(grid, mask=masks[0])
        used = sum(item is not None and item is not ... for item in subscripts)
        grid, items = self.grid(owner, used), list(subscripts)
        gap = items.index(...) if ... in items else len(items)
        items[gap : gap + 1] = [Cut()] * (grid.rank - used)
        picked = self.broadcast((), *(picker.shape for picker in pickers))
        # NumPy puts the picked dimensions where their subscripts stand, or first if those are apart.
        places = [place for place, item in enumerate(items) if item is not None and not isinstance(item, Cut)]
        first = places[0] if places and places[-1] - places[0] < len(places) else 0
        shape: list[Term] = []
        sources: list[Callable[[Point], Term]] = []
        for place, item in enumerate(items):
            shape += picked * (place == first)
            if item is None:
                shape.append(ONE)
            elif isinstance(item, Cut):
                start, count = self._span(item, grid.shape[len(sources)])
                sources.append(_stepping(start, item.step, len(shape)))
                shape.append(count)
            elif not isinstance(item, EllipsisType):
                sources.append(self._picking(item, picked, first, grid.shape[len(sources)]))
        view = grid.seen_as(shape, lambda point: [source(point) for source in sources])
        return replace(view, base=None) if pickers else view

    def _picking(self, item: Value, picked: Point, first: int, length: Term) -> Callable[[Point], Term]:
        def wrapped(position: Term) -> Term:
            return select(position < 0, position + length, position)

        if isinstance(item, Grid | Sequence):
            picker = self.grid(item).spread(picked)
            self.out.position(self.out.sample(picker))
            return lambda point: wrapped(self.out.position(picker.value(point[first : first + len(picked)])))
        self.out.emit(Expect((position := self.out.position(item)) >= 0))
        fixed = self.out.snapshot(wrapped(position))
        return lambda point: fixed

    def _span(self, cut: Cut, length: Term) -> tuple[Term, Term]:
        """The first position of a slice, and its length."""
        out, is_backward = self.out, cut.step.op == "const" and cut.step.attr < 0
        if not is_backward:
            out.require(cut.step > 0, "the step of this slice cannot be proved positive")
        low, high = (index(-1), length - 1) if is_backward else (index(0), length)

        def end(given: Term | None, default: Term, is_upper: bool) -> Term:
            if given is None:
                return default
            # The other end is clipped already, which is enough to leave the slice empty.
            inside = apply("minimum", given, high) if is_upper else given
            from_end = given + length if is_upper else apply("maximum", given + length, low)
            out.emit(Expect(given >= 0), *[Expect(given <= high, about_lengths=True)] * is_upper)
            return select(given < 0, from_end, inside)

        if (
            cut.start is not None
            and cut.stop is not None
            and cut.step is ONE
            and _is_next(cut.start, cut.stop)
        ):
            # Its length must be 1 in the text, for it to be broadcast.
            start = select(cut.start < 0, cut.start + length, cut.start)
            out.emit(Expect(cut.start >= 0))
            is_inside = (start >= 0) & (start < length) & apply("ne", cut.start, -1)
            out.require(is_inside, "this slice cannot be proved to lie inside its array")
            return out.snapshot(start), ONE
        start = out.snapshot(end(cut.start, high if is_backward else low, is_backward))
        stop = end(cut.stop, low if is_backward else high, not is_backward)
        if cut == Cut():
            return start, length
        gap, step = (start - stop, -cut.step) if is_backward else (stop - start, cut.step)
        return start, out.snapshot(apply("maximum", (gap + step - 1) // step, 0))


def _stepping(start: Term, step: Term, place: int) -> Callable[[Point], Term]:
    return lambda point: start + point[place] * step


def _is_next(start: Term, stop: Term) -> bool:
    return start.op == stop.op == "const" and stop.attr == start.attr + 1 != 0
