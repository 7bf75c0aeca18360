"""Runs a tile program in NumPy, block by block and tile by tile, with every float in float64."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from symfuse.algebra import Axis, Tensor, Term, ranks
from symfuse.algebra.evaluate import Evaluator, Values
from symfuse.algebra.reductions import State, on_arrays
from symfuse.tile.listing import For, Let, Statement, statements
from symfuse.tile.program import Contract, Grouping, Load, Loop, Rank, Reduce, Scan, Sizes, Store, TileProgram

Tiles = Mapping[Axis, np.ndarray]


def evaluate(
    program: TileProgram, sizes: Sizes, inputs: Mapping[Tensor, np.ndarray], scalars: Mapping[str, float]
) -> dict[Tensor, np.ndarray]:
    """The outputs. An element that no block writes is NaN, or zero if it is no float."""
    run = _Run(program, sizes, Evaluator(lambda tensor, at: inputs[tensor][at], scalars))
    body = statements(program, sizes)
    whole = {axis: run.tile(axis, 0) for axis in sizes}
    with np.errstate(all="ignore"):
        for tiles in itertools.product(*(run.tiles(axis, program.grouping) for axis in program.grid)):
            block = dict(zip(program.grid, tiles))
            if grouping := program.grouping:
                number = run.array(grouping.key, [grouping.rows], block)[0]
                run.maps.scalars = {**scalars, grouping.number.attr: number}
            run.steps(body, whole | block)
    return run.outputs


class _Run:
    def __init__(self, program: TileProgram, sizes: Sizes, maps: Evaluator) -> None:
        self.named: dict[str, Values] = {}
        self.sizes, self.grid, self.maps = sizes, program.grid, replace(maps, states=self.named)
        self.partial: dict[Term, State] = {}
        self.outputs = {}
        for tensor in program.outputs:
            blank = np.full([*map(self.maps.extent, tensor.shape)], np.nan if tensor.dtype.is_float else 0)
            self.outputs[tensor] = self.maps.stored(blank, tensor.dtype)

    def tile(self, axis: Axis, number: int) -> np.ndarray:
        size = self.sizes[axis]
        return np.arange(number * size, min(number * size + size, self.maps.extent(axis.extent)))

    def tiles(self, axis: Axis, grouping: Grouping | None) -> list[np.ndarray]:
        groups, size = [np.arange(self.maps.extent(axis.extent))], self.sizes[axis]
        if grouping and axis == grouping.rows:
            keys = self.array(grouping.key, [axis], {axis: groups[0]})
            groups = [np.flatnonzero(keys == number) for number in range(grouping.count)]
        return [rows[start : start + size] for rows in groups for start in range(0, len(rows), size)]

    def array(self, term: Term, axes: Sequence[Axis], tiles: Tiles) -> np.ndarray:
        return np.broadcast_to(self.maps(term, tiles).along(axes), [len(tiles[axis]) for axis in axes])

    def define(self, name: Term, array: np.ndarray, tiles: Tiles) -> None:
        points = tuple(tiles[axis] for axis in _axes(name))
        array = np.broadcast_to(self.maps.stored(np.asarray(array), name.dtype), [*map(len, points)])
        self.named[name.attr] = Values(array, _axes(name), points)

    def steps(self, body: Sequence[Statement], tiles: Tiles) -> None:
        for statement in body:
            match statement:
                case For(loop, steps):
                    self.loop(loop, steps, tiles)
                case Store(tensor=tensor, axes=axes):
                    places = self.array(statement.address, axes, tiles)
                    self.outputs[tensor].reshape(-1)[places] = self.array(statement.term, axes, tiles)
                case Let(name, Rank() as node):
                    self.define(name, self.rank(name, node, tiles), tiles)
                case Let(name, Reduce() as node):
                    state = self.fold(node, _axes(name), tiles)
                    if node.chunks:
                        state = node.reduction.combine(on_arrays, self.partial[name], state)
                        self.partial[name] = state
                    self.define(name, state[0], tiles)
                case Let(name, Load(term=term) | (Term() as term)):
                    self.define(name, self.array(term, _axes(name), tiles), tiles)

    def loop(self, loop: Loop, body: Sequence[Statement], tiles: Tiles) -> None:
        # The outermost loop over a reduction's chunks starts it from its empty state.
        last = body[-1] if body else None
        while isinstance(last, For) and last.body:
            last = last.body[-1]
        match last:
            case Let(name, Reduce(chunks=(first, *_), empty=empty)) if first is loop:
                self.partial[name] = [self.maps(part, {}).array for part in empty]
                self.define(name, self.partial[name][0], tiles)
        for carry in loop.carries:
            self.define(carry.state, self.array(carry.initial, _axes(carry.state), tiles), tiles)
        corner = {axis: tiles[axis][:1] for axis in self.grid}
        for number in range(*(self.maps(end, corner).array.item() for end in loop.steps(self.sizes))):
            step = {**tiles, loop.axis: self.tile(loop.axis, number)}
            self.steps(body, step)
            updated = [self.array(carry.update, _axes(carry.state), step) for carry in loop.carries]
            for carry, array in zip(loop.carries, updated):
                self.define(carry.state, array, step)

    def rank(self, name: Term, node: Rank, tiles: Tiles) -> np.ndarray:
        """Among the elements of all the chunks so far."""
        (axis,), (element, rank), kept = node.axes, node.terms[-1].args, _axes(name)
        seen = self.array(element, (*kept, axis), tiles), tiles[axis]
        if tiles[axis][0]:
            seen = np.concatenate([self.partial[name][0], seen[0]], -1), np.arange(tiles[axis][-1] + 1)
        self.partial[name] = seen
        return ranks.pick(node.reduction.name, *seen, self.array(rank, kept, tiles))

    def fold(self, node: Reduce, kept: tuple[Axis, ...], tiles: Tiles) -> State:
        """The state over the current tiles of the node's axes."""
        axes = (*kept, *node.axes)
        if isinstance(node, Contract):
            factors = (self.maps(factor, tiles) for factor in node.factors)
            labelled = [part for found in factors for part in (found.array, [*map(axes.index, found.axes)])]
            return (np.einsum(*labelled, range(len(kept))),)
        if isinstance(node, Scan):
            rows, own = [axis for axis in kept if axis != node.along], tiles[node.axes[0]]
            prefixes = [self.array(node.empty[0], rows, tiles)]
            for element in self.array(node.unmasked, [*node.axes, *rows], tiles):
                prefixes += node.reduction.combine(on_arrays, prefixes[-1:], [element])
            reached = np.stack(prefixes)[own.searchsorted(tiles[node.along], side="right")]
            return (Values(reached, (node.along, *rows)).along(kept),)
        shape = (*(len(tiles[axis]) for axis in kept), int(np.prod([len(tiles[axis]) for axis in node.axes])))
        parts = [self.array(term, axes, tiles).reshape(shape) for term in node.terms]
        return node.reduction.fold(parts, [part.attr for part in node.empty])


def _axes(name: Term) -> tuple[Axis, ...]:
    return tuple(subscript.attr for subscript in name.args)
