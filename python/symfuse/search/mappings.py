"""Every way to map one set of stores onto a grid, loops and whole axes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from symfuse.algebra import Axis, DType, ordered, walk
from symfuse.algebra.ranks import ranking
from symfuse.algebra.scans import prefix
from symfuse.algebra.sliding import windows
from symfuse.search import blocks, layout
from symfuse.search.blocks import Mapping, Stores
from symfuse.search.estimate import estimate, fits
from symfuse.search.rounding import rounded
from symfuse.search.work import Extents, carriable, is_contraction, is_long, reductions
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel, Step
from symfuse.sgraph.uses import repeats_a_decisive_sum

_MOST_FREE_CHOICES = 4
_SHORTEST_SPLIT = 256
_MOST_WHOLE_TAPS = 16


@dataclass(frozen=True)
class Arrangement:
    """Kernels, their estimated time, and the kind of their structure: only the best of a kind is kept."""

    kernels: tuple[Kernel, ...]
    seconds: float
    kind: tuple[object, ...] = ()
    steps: tuple[Step, ...] = ()


@dataclass
class Mapper:
    """Maps stores to kernels for one device, and counts in `funnel` what it built."""

    device: Device
    extents: Extents
    operand_type: DType | None
    funnel: Counter[str]
    exhaustive: bool = False
    _plans: dict[Stores, list[Arrangement]] = field(default_factory=dict)

    def plans(self, stores: Stores) -> list[Arrangement]:
        """The plans worth keeping, fastest first. Each is one kernel, or two for a split reduction."""
        if stores not in self._plans:
            found = sorted(self._all(layout.coalesced(stores)), key=lambda plan: plan.seconds)
            best = {plan.kind: plan for plan in reversed(found)}
            self._plans[stores] = [plan for plan in found if self.exhaustive or best[plan.kind] is plan]
            self.funnel["dropped by estimate"] += len(found) - len(self._plans[stores])
        return self._plans[stores]

    def _all(self, stores: Stores) -> Iterator[Arrangement]:
        for shared, mapping in self._mappings(stores):
            loops = blocks.passes(shared, mapping)
            attempts = [loops]
            if len(loops) > len({loop.loop.axis for loop in loops}):
                online = blocks.passes(
                    shared, Mapping(mapping.grid, mapping.looped, mapping.walked, online=True)
                )
                attempts += [online] * (len(online) < len(loops))
            whole = (
                len(max((store.axes for store in stores), key=len)) - len(mapping.grid) - bool(mapping.walked)
            )
            for attempt in attempts:
                kind = len(attempt), whole, bool(mapping.walked), len(mapping.grid)
                yield from self._plan([blocks.fused(shared, mapping, attempt)], kind)
                if (
                    attempt
                    and not stores[0].tensor.constant
                    and (pair := self._split(shared, mapping, attempt))
                ):
                    yield from self._plan(pair, (*kind, "split"))

    def _split(self, stores: Stores, mapping: Mapping, loops: list[blocks.Pass]) -> list[Kernel] | None:
        found = blocks.split(stores, mapping, loops, self.extents)
        if (
            found is None
            or found[0].split is None
            or self.extents(found[0].split.axis.extent) < _SHORTEST_SPLIT
        ):
            return None
        partial, rest = found
        common = tuple(axis for axis in rest[0].axes if all(axis in store.axes for store in rest))
        remaining = {fold.attr for fold in reductions(*(store.term for store in rest))}
        combining = Mapping(
            common, mapping.looped & remaining, mapping.walked if mapping.walked not in common else None
        )
        if not blocks.dimensions_match(rest, combining):
            return None
        return [partial, blocks.fused(rest, combining, blocks.passes(rest, combining))]

    def _plan(self, kernels: list[Kernel], kind: tuple[object, ...]) -> Iterator[Arrangement]:
        self.funnel["generated"] += 1
        if not all(fits(kernel, self.device, self.extents) for kernel in kernels):
            self.funnel["dropped by hardware limits"] += 1
            return
        if repeats_a_decisive_sum(kernels):
            self.funnel["dropped by the numerical gate"] += 1
            return
        final = tuple(rounded(kernel, self.operand_type) for kernel in kernels)
        yield Arrangement(final, estimate(final, self.device, self.extents), kind)

    def _mappings(self, stores: Stores) -> Iterator[tuple[Stores, Mapping]]:
        """One Boolean for each reduced axis (looped or whole), and a place for each stored axis."""
        terms = [store.term for store in stores]
        axes = max((store.axes for store in stores), key=len)
        sliding = {axis for subscript in windows(*terms) for axis in subscript.free}
        taps = {axis for axis in sliding if isinstance(axis.extent, int) and axis.extent <= _MOST_WHOLE_TAPS}
        reduced = sorted(
            ordered({fold.attr for fold in carriable(*terms)} - taps), key=lambda a: -self.extents(a.extent)
        )
        places = [self._places(axis, stores) for axis in axes]
        choices = [(True, False) if n < _MOST_FREE_CHOICES else (False,) for n in range(len(reduced))]
        for place, is_looped in product(product(*places), product(*choices)):
            at = {
                kind: [axis for axis, own in zip(axes, place, strict=True) if own == kind] for kind in _PLACES
            }
            looped = frozenset(axis for axis, chosen in zip(reduced, is_looped, strict=True) if chosen)
            mapping = Mapping(tuple(at["grid"]), looped, next(iter(at["loop"]), None))
            if len(at["loop"]) > 1 or not blocks.dimensions_match(stores, mapping):
                continue
            if not self._is_redundant(stores, mapping, at["whole"]):
                shared = stores
                for axis in at["whole"]:
                    shared = layout.sharing_rows(shared, axis, looped)
                yield shared, mapping

    def _is_redundant(self, stores: Stores, mapping: Mapping, whole: list[Axis]) -> bool:
        """A loop of one tile is a whole axis, and a loop that reduces afresh at each step is a grid axis.

        So a long axis is reduced whole only inside another's loop, or to share its rows with a store.
        """
        for fold in carriable(*(store.term for store in stores)):
            long = is_long(fold.attr)
            shares = any(fold.attr.extent == axis.extent for axis in whole) and not is_contraction(fold)
            inner = any(axis not in mapping.grid and axis not in whole for axis in fold.free)
            if mapping.walked in fold.free or (long and not (fold.attr in mapping.looped or shares or inner)):
                return True
        return False

    def _places(self, axis: Axis, stores: Stores) -> tuple[str, ...]:
        """A grid of one tile is a whole axis. Others are tried only where tiles would repeat much work.

        One block walks all of a scan, and keeps all the ranks of a top-k.
        """
        folds = reductions(*(store.term for store in stores))
        if any(found.slot == axis for found in filter(None, map(ranking, folds))):
            return _PLACES[1:2]
        is_scanned = any(found.along == axis for found in filter(None, map(prefix, folds)))
        if is_scanned or not all(axis in store.axes for store in stores):
            return _PLACES[1:]
        total = sum(map(self.extents.work, walk(*folds)))
        repeated = sum(map(self.extents.work, walk(*(fold for fold in folds if axis not in fold.free))))
        inner = sum(self.extents.work(fold) for fold in folds if axis not in fold.free)
        return _PLACES if total and min(repeated, 8 * inner) >= total / 8 else _PLACES[:1]


_PLACES = ("grid", "whole", "loop")
