"""Chooses the layout in which each reduction, state and store is computed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from symfuse.algebra import Axis, Term, ordered
from symfuse.algebra.sliding import windows
from symfuse.cuda import access, distribute, operands, orders
from symfuse.cuda.access import SECTOR_BYTES, VECTOR_BYTES, Access
from symfuse.cuda.distribute import Fragments, Walk
from symfuse.cuda.layout import LANE_BITS, BitSpace, Layout, log2
from symfuse.cuda.settings import Settings
from symfuse.tile.program import Loop, Rank, Recurrence, Reduce, Store, TileProgram, covers, is_ready, leaves


@dataclass(frozen=True)
class Arrangement:
    """How a reduction runs. `layout` covers its result and its depth."""

    layout: Layout
    depth: int
    operands: tuple[Term, ...]
    fragments: Fragments | None = None

    @property
    def inputs(self) -> tuple[Layout, ...]:
        return (self.fragments.a, self.fragments.b) if self.fragments else (self.layout,) * len(self.operands)

    @cached_property
    def spread(self) -> int:
        """The thread bits in which partial results differ."""
        return self.layout.invert()(self.depth)


def is_product(node: Reduce) -> bool:
    """Whether it is a contraction in which an element of one factor serves several results."""
    return len({factor.free for factor in operands.factors(node)}) == 2


def is_stencil(node: Reduce) -> bool:
    """Whether it folds a window alone, as a pool or a depthwise convolution does, and no matrix product."""
    frees = [factor.free for factor in operands.factors(node)]
    taps = {axis for at in windows(node.element) for axis in at.free}
    return taps >= {*node.axes} and not (frees and frees[0] - frees[1] and frees[1] - frees[0])


class Arranger:
    """Layouts for the terms of one phase at a time. `states` has those of the states that are complete."""

    def __init__(self, program: TileProgram, settings: Settings, space: BitSpace) -> None:
        self.program, self.settings, self.space = program, settings, space
        self.grid, self.feeding = space.mask(program.grid), operands.feeding(program)
        self.states: dict[Term, Layout] = {}
        self.loop: Loop | None = None
        self._arrangements: dict[Reduce, Arrangement] = {}

    def enter(self, loop: Loop | None) -> None:
        ended, self.loop = self.loop and self.loop.axis, loop
        self._arrangements = {node: old for node, old in self._arrangements.items() if ended not in node.axes}

    def is_deferred(self, node: Reduce) -> bool:
        return self.loop is not None and node in self.loop.deferrable

    def is_staged(self, load: Term) -> bool:
        """Whether a load can run ahead of the loop, as copies to shared memory."""
        if not self.settings.stages or not self.loop or self.loop.axis not in load.free:
            return False
        return self._can_copy(load) and not any(map(self.is_walked, load.free - {self.loop.axis}))

    def is_streamed(self, load: Term, node: Reduce) -> bool:
        """Whether a load can run ahead of a product's walk through its chunks."""
        walked = [loop.axis for loop in node.chunks if self.is_walked(loop.axis)]
        has_ring = self.settings.stages > 1 and not self.settings.blocks and is_product(node)
        return has_ring and not load.free.isdisjoint(walked[-1:]) and self._can_copy(load)

    def _can_copy(self, load: Term) -> bool:
        if not (found := access.of_load(load)).contiguous or not is_ready(load):
            return False
        return load.dtype.bits != 4 or min(found.run, self.space.sizes[found.axes[0]]) > 1

    def is_walked(self, axis: Axis) -> bool:
        """Whether a block goes through the axis tile by tile."""
        return not covers(self.space.sizes, axis) and axis not in self.program.grid

    def walk_of(self, found: Access, others: Iterable[Axis] = (), width: int | None = None) -> Walk:
        is_run = found.contiguous and found.axes[0] not in self.space.listed
        size = self.space.sizes[found.axes[0]] if is_run else 1
        return Walk(tuple(self.space.bits([*found.axes, *others])), log2(min(width or found.width, size)))

    def pilot(self, term: Term) -> Term | None:
        """The load that brings most of the term's bytes."""
        loads, mask = [leaf for leaf in leaves(term) if leaf.op == "load"], self.space.mask
        return max(loads, key=lambda load: load.dtype.bytes * 2 ** mask(load.free).bit_count(), default=None)

    def walk_through(self, term: Term, also: Iterable[Axis] = ()) -> Walk:
        """The term's bits in the memory order of its largest load; failing that, with `also` innermost."""
        pilot, axes = self.pilot(term), [*also, *ordered(term.free)]
        return Walk((*self.space.bits(axes),)) if pilot is None else self.walk_of(access.of_load(pilot), axes)

    def is_coalesced(self, found: Access, layout: Layout, sector: int = SECTOR_BYTES) -> bool:
        """Whether each instruction of a warp uses whole sectors, as far as any layout would."""
        bits = self.space.bits(found.axes[:1]) if found.contiguous else []
        vector = next((at for at, bit in enumerate(bits) if bit in layout), len(bits))
        covered = vector = min(vector, log2(found.width))
        while covered < len(bits) and bits[covered] in layout[:LANE_BITS]:
            covered += 1
        size = found.tensor.dtype.bytes
        return covered == len(bits) or size * 2**covered >= sector or size * 2**vector >= VECTOR_BYTES

    def natural(self, term: Term) -> Layout | None:
        """The layout of a named tile that has all the bits of a map around it, and is whole in each warp."""
        mask = self.space.mask(term.free)
        for leaf in leaves(term):
            if leaf.op == "state" and self.space.mask(leaf.free) == mask:
                if leaf in self.states:
                    return self.states[leaf]
                node = self.program.reductions.get(leaf)
                if orders.is_running(node, self.program):
                    return self.of_scan(node)
                if (
                    node
                    and not isinstance(node, Rank)
                    and not (found := self.of_reduction(node)).spread >> LANE_BITS
                ):
                    return found.layout.restrict(mask)
        return None

    def of_store(self, store: Store) -> Layout:
        found, natural = access.of_store(store), self.natural(store.term)
        same_bits = self.space.mask(store.term.free) == self.space.mask(store.axes)
        packed = store.tensor.dtype.bits == 4
        if natural and same_bits and not packed and self.is_coalesced(found, natural):
            return natural
        if natural and same_bits and self.settings.blocks and (widened := self._widened(found, natural)):
            return widened
        # A wide result of narrow inputs takes several stores, so that the loads can be whole vectors.
        pilot, width = self.pilot(store.term), found.width
        if pilot is not None and (loaded := access.of_load(pilot)).axes[:1] == found.axes[:1]:
            width = max(width, min(found.run, 8, loaded.width))
        return distribute.coalesced(self.space, self.walk_of(found, width=width), self.grid, fill=not packed)

    def _widened(self, found: Access, layout: Layout) -> Layout | None:
        """The layout with longer vectors that lanes reach by swapping words, with no shared memory."""
        bits, lanes = self.space.bits(found.axes[:1]), [*layout[:LANE_BITS]]
        vector = bits[: log2(found.width)]
        spare = [bit for bit in bits[len(vector) :] if bit not in layout]
        if found.tensor.dtype.bits != 16 or not vector or vector[0] in layout:
            return None
        for at, bit in enumerate(lanes):
            if bit in vector and spare:
                lanes[at] = spare.pop(0)
        widened = Layout([*lanes, *layout[LANE_BITS:]])
        return widened if self.is_coalesced(found, widened) else None

    def of_scan(self, node: orders.Running) -> Layout:
        along = self.space.mask([node.along])
        walk = self.walk_through(node.running, [node.along, *ordered(node.value.free)])
        if isinstance(node, Recurrence):
            return orders.for_recurrence(self.space, walk, along)
        natural = self.natural(node.running) if node.along in node.running.free else None
        return natural or orders.for_scan(self.space, walk, along)

    def of_reduction(self, node: Reduce) -> Arrangement:
        if node not in self._arrangements:
            self._arrangements[node] = (
                self._on_warpgroups(node) or self._on_tensor_cores(node) or self._on_threads(node)
            )
        return self._arrangements[node]

    def _on_threads(self, node: Reduce) -> Arrangement:
        space, factors = self.space, operands.factors(node)
        depth, masks = space.mask(node.axes), [space.mask(factor.free) for factor in factors]
        body = self.walk_through(node.element, node.axes)
        natural, pilot = self.natural(node.element), self.pilot(node.element)
        if is_stencil(node):
            # A thread takes all the taps of its own results, and so loads what neighbours share only once.
            order = sorted(body.bits, key=lambda bit: bool(bit & depth))
            body = Walk((*order,), body.vector * (order[:1] == [*body.bits[:1]]))
        if factors and masks[0] & ~masks[1] and masks[1] & ~masks[0]:
            walks = (self.walk_through(factor, node.axes) for factor in factors)
            a, b = sorted(walks, key=lambda walk: -len(walk.bits))
            slices = log2(self.settings.slices) if self.is_deferred(node) else None
            layout = distribute.register_tiles(space, a, b, depth, slices)
        elif natural and not depth & ~space.mask(node.element.free):
            layout = natural
        elif pilot is not None and self.is_staged(pilot) and self.loop and self.loop.axis not in node.axes:
            layout = distribute.by_rows(space, body, depth)
        else:
            layout = distribute.coalesced(space, body, self.grid, fill=True)
        return Arrangement(layout, depth, factors or node.terms)

    def across(self, factor: Term, depth: int) -> list[int]:
        """The bits that count a factor's rows, in memory order."""
        return [bit for bit in self.walk_through(factor).bits if not bit & depth]

    def _on_warpgroups(self, node: Reduce) -> Arrangement | None:
        """A tile must span one axis of the depth, and no other that both factors have."""
        space, found = self.space, operands.on_atom(node, self.settings.wide_atoms)
        if not found or self.loop is None:
            return None
        atom, pair = found
        spans = {factor: {axis for axis in factor.free if space.sizes[axis] > 1} for factor in pair}
        depths = [*(spans[pair[0]] & spans[pair[1]])]
        if len(depths) != 1 or depths[0] not in node.axes or space.sizes[depths[0]] < atom.depth:
            return None
        if any(len(span) < 2 for span in spans.values()) or space.mask(node.axes) != space.mask(depths):
            return None
        own = {factor: span - {*depths} for factor, span in spans.items()}
        later, depth = self.feeding[node.value], space.mask(depths)
        innermost = {store.axes[-1] for store in (*self.program.stores, *self.loop.stores) if store.axes}

        def suits_registers(factor: Term) -> tuple[bool, ...]:
            """What makes a factor the better A, in order. Lanes reduce and store along columns."""
            axes, is_fed = own[factor], self.natural(factor) is not None
            is_tall = 1 << space.mask(axes).bit_count() >= 16 * self.settings.warps
            return (
                is_fed,
                axes.isdisjoint(later),
                factor.op != "load",
                is_tall,
                axes <= {*self.program.grid},
                axes.isdisjoint(innermost),
            )

        for a, b in sorted((pair, pair[::-1]), key=lambda order: suits_registers(order[0]), reverse=True):
            walks = (Walk((*space.bits(depths), *self.across(factor, depth))) for factor in (a, b))
            if fragments := distribute.warpgroups(
                space, atom, next(walks), next(walks), depth, bool(own[b] & later)
            ):
                return Arrangement(fragments.c, depth, (a, b), fragments)
        return None

    def _on_tensor_cores(self, node: Reduce) -> Arrangement | None:
        found, depth = operands.on_atom(node, self.settings.atoms), self.space.mask(node.axes)
        if not found or depth.bit_count() < log2(found[0].least_depth) or is_stencil(node):
            return None
        atom, pair = found
        walks = {factor: self.walk_through(factor, node.axes) for factor in pair}
        own = {x: walks[x].mask & ~walks[y].mask for x, y in (pair, pair[::-1])}
        if len(walks) < 2 or any(depth & ~walk.mask for walk in walks.values()) or not any(own.values()):
            return None
        deferred = self.is_deferred(node)
        for a, b in (pair, pair[::-1]):
            # Moving a small operand costs less than giving a large result a poor layout.
            large = deferred or walks[a].mask.bit_count() >= self.space.mask(node.value.free).bit_count()
            natural = self.natural(a) if large else None
            if natural and (fragments := distribute.continuing(atom, walks[a], walks[b], depth, natural)):
                return Arrangement(fragments.c, depth, (a, b), fragments)
        later = self.space.mask(self.feeding[node.value])
        # A has 16 rows to B's 8 columns, so a few rows do better as B, unless they feed a contraction as A.
        a, b = sorted(pair, key=lambda factor: (bool(own[factor] & later), -min(4, own[factor].bit_count())))
        slices, feeds = (log2(self.settings.slices), False) if deferred else (0, bool(own[b] & later))
        skip = self._skip(node)
        fragments = distribute.tensor_core(self.space, atom, walks[a], walks[b], depth, slices, feeds, skip)
        return Arrangement(fragments.c, depth, (a, b), fragments)

    def _skip(self, node: Reduce) -> int:
        """The bits of the depth that a lane should read as one vector, where `ldmatrix` cannot serve."""
        pilot = self.pilot(node.element)
        if pilot is None or not (found := access.of_load(pilot)).contiguous or found.axes[0] not in node.axes:
            return 0
        is_shared = self.is_staged(pilot) or self.is_streamed(pilot, node)
        return 0 if pilot.dtype.bytes == 2 and is_shared else log2(found.width)
