"""Emits reductions and contractions as register-blocked inner loops."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

from symfuse.algebra import Axis, DType, Term, indices
from symfuse.cpu import prefetch, scales, vectors
from symfuse.cpu.block import Block, chunks
from symfuse.cpu.core import LINE_BYTES
from symfuse.cpu.plan import Fold
from symfuse.cpu.point import Memo, Point
from symfuse.cpu.registers import RegisterTile, register_tile, spreads, tile_counts
from symfuse.cpu.sweeps import At, each_index, emit_sweep
from symfuse.lower.builder import Index, Value, fenced, fma, loop, minimum, select
from symfuse.tile.program import Load

State = Sequence[Value]
InnerLoop = Callable[[At, Sequence[Value]], Sequence[Value]]


def emit_fold(block: Block, fold: Fold) -> None:
    _Fold(block, fold, register_tile(fold, block.plan, block.tiles, block.core)).nest({}, 1, 1, None)


class _Fold:
    def __init__(self, block: Block, fold: Fold, shape: RegisterTile) -> None:
        self.block, self.fold, self.shape = block, fold, shape
        self.lanes = block.core.lanes
        self.parts = len(fold.terms)
        # The columns of a register tile are `pitch` apart.
        self.is_spread = shape.columns > 1 and spreads(fold, *tile_counts(fold, block.tiles, block.core)[::2])
        self.pitch: Index = 1

    def nest(self, at: At, rows: int, columns: int, valid: Index | None) -> None:
        """The loops over the target's axes. `valid` counts the columns left, where lanes run out."""
        block, fold = self.block, self.fold
        if len(at) == len(fold.axes):
            run = self.horizontal if fold.horizontal else self.vertical
            return run(at, rows, columns, valid)
        axis = fold.axes[len(at)]

        def some_rows(offset: Index, count: int, ragged: Index | None, carry: Sequence[Value]) -> None:
            if fold.panel:
                block.origins[fold.panel.writes[0][0]] = offset
                outer = {known: (position, 1) for known, position in at.items()}
                emit_sweep(block, fold.panel, {**outer, axis: (offset, count)})
            self.nest({**at, axis: offset}, count, columns, valid)

        def some_columns(offset: Index, count: int, ragged: Index | None, carry: Sequence[Value]) -> None:
            self.nest({**at, axis: offset}, rows, count, ragged)

        if axis == fold.row:
            chunks(block.spans[axis], self.shape.rows, 1, some_rows)
        elif axis == fold.column and self.is_spread:
            count, width = block.spans[axis].count, self.shape.columns
            self.pitch = count // width
            with loop(0, self.pitch) as step:
                self.nest({**at, axis: step.index}, rows, width, None)
            if block.spans[axis].divisor % width:
                with loop(self.pitch * width, count) as step:
                    self.nest({**at, axis: step.index}, rows, 1, None)
        elif axis == fold.column:
            chunks(block.spans[axis], self.shape.columns, 1 if fold.horizontal else self.lanes, some_columns)
        else:
            count = block.spans[axis].count
            each_index(0, count, lambda offset: self.nest({**at, axis: offset}, rows, columns, valid))

    def spread(self, at: At, axis: Axis | None, count: int, step: Index = 1) -> list[At]:
        return [{}] if axis is None else [{axis: at[axis] + number * step} for number in range(count)]

    def states(self, totals: Sequence[Value]) -> list[State]:
        """A loop carries the parts of all its accumulators' states in one row."""
        return [totals[start : start + self.parts] for start in range(0, len(totals), self.parts)]

    def combine(self, a: State, b: State) -> State:
        return self.fold.node.reduction.combine(vectors.operate, a, b)

    def accumulate(self, total: State, point: Point) -> State:
        if self.fold.atom:
            new: State = [self.fold.atom(total[0], *map(point.vector, self.fold.factors))]
        elif self.fold.factors and total[0].dtype is DType.F32:
            new = [fma(point(self.fold.factors[0]), point(self.fold.factors[1]), total[0])]
        else:
            new = self.combine(total, [point.vector(term) for term in self.fold.terms])
        if self.fold.horizontal and (mask := point.mask) is not None:
            return [select(mask, *pair) for pair in zip(new, total)]
        return new

    def over_depths(self, at: At, totals: Sequence[Value], innermost: InnerLoop) -> Sequence[Value]:
        """The loops over all depths but the last."""
        axis = next(axis for axis in self.fold.depths if axis not in at)
        if axis == self.fold.depths[-1]:
            return innermost(at, totals)
        with loop(0, self.block.spans[axis].count, carry=totals) as step:
            step.keep(*self.over_depths({**at, axis: step.index}, step.carried, innermost))
        return step.results

    def paced(self, at: At) -> At:
        """The depth to prefetch at. Each pass over a group of rows asks for its share of the next columns."""
        fold, spans = self.fold, self.block.spans
        if fold.row is None or not isinstance(rows := spans[fold.row].count, int):
            return at
        done = at[fold.row] // self.shape.rows * spans[fold.lane].count + at[fold.lane]
        return {**at, fold.lane: done // -(-rows // self.shape.rows)}

    def vertical(self, at: At, rows: int, columns: int, valid: Index | None) -> None:
        """Each lane has its own result: a row's scalar meets a column's vector."""
        block, fold, depth = self.block, self.fold, self.fold.depths[-1]
        across = self.spread(at, fold.column, columns, self.lanes)
        places = [(row, number) for row in self.spread(at, fold.row, rows) for number in range(columns)]

        def points(at: At) -> list[Point]:
            memo: Memo = {}
            left = [None if valid is None else valid - number * self.lanes for number in range(columns)]
            return [Point(block, {**at, **row, **across[n]}, fold.lane, left[n], memo) for row, n in places]

        def run(at: At, start: Index, stop: Index, totals: Sequence[Value]) -> Sequence[Value]:
            with loop(start, stop, carry=totals) as step:
                here = points({**at, depth: step.index})
                prefetch.next_strip(fold, here[:columns], self.shape.columns)
                prefetch.next_lookups(fold, here[:columns])
                step.keep(*chain(*map(self.accumulate, self.states(step.carried), here)))
            return step.results

        def innermost(at: At, totals: Sequence[Value]) -> Sequence[Value]:
            count = block.spans[depth].count
            if not (streams := prefetch.broadcast_streams(fold)):
                return run(at, 0, count, totals)
            line = int(LINE_BYTES / max(map(fold.step_bytes, streams)))
            with loop(0, count, line, totals) as piece:
                prefetch.next_rows(fold, points({**at, depth: piece.index})[::columns], self.shape.rows)
                stop = piece.index + line
                whole = block.spans[depth].divisor % line == 0
                piece.keep(*run(at, piece.index, stop if whole else minimum(stop, count), piece.carried))
            return piece.results

        # Starting each tile of the depth from nothing keeps rounding errors from piling up in one sum.
        empty = [point.vector(part) for point in points(at) for part in fold.node.empty]
        totals = self.states(self.over_depths(at, empty, innermost))
        for point, total in zip(points(at), totals):
            self.finish(point, total)

    def horizontal(self, at: At, rows: int, columns: int, valid: Index | None) -> None:
        """Lanes lie along the depth, and each point's are combined at the end."""
        block, fold = self.block, self.fold
        down = self.spread(at, fold.row, rows)
        across = self.spread(at, fold.column, columns, self.pitch)
        places = [{**row, **column} for row in down for column in across]
        # A small tile has several sets of accumulators, so that no step waits for the one before.
        sets = max(1, min(self.shape.unroll, (4 if self.is_spread else 8) // len(places)))

        def innermost(at: At, totals: Sequence[Value]) -> Sequence[Value]:
            def steps(offset: Index, count: int, ragged: Index | None, carry: Sequence[Value]) -> list[Value]:
                totals, partial = self.states(carry), dict[int, Value]()
                run, parts = self.scaled_runs(count) if ragged is None else (1, None)
                for step in range(count):
                    memo: Memo = {}
                    here = {**at, fold.lane: offset + step * self.lanes}
                    left = None if ragged is None else ragged - step * self.lanes
                    points = [Point(block, {**here, **place}, fold.lane, left, memo) for place in places]
                    if self.unbroken_runs and block.core.is_avx512:
                        prefetch.along_runs(fold, self.unbroken_runs, points[:columns], step)
                    elif len(self.unbroken_runs) < len(fold.streams):
                        paced = self.paced(here)
                        ahead = [Point(block, {**paced, **column}, fold.lane, memo=memo) for column in across]
                        prefetch.next_columns(fold, ahead, step, 1 if self.is_spread else self.shape.columns)
                    for number, point in enumerate(points, step // run % sets * len(places)):
                        if parts is None:
                            totals[number] = self.accumulate(totals[number], point)
                            continue
                        a, b = point(fold.factors[0]), point(parts[0])
                        partial[number] = fma(a, b, partial[number]) if step % run else fenced(a * b)
                        if step % run == run - 1:
                            totals[number] = [fma(partial[number], point(parts[1]), totals[number][0])]
                return list(chain(*totals))

            return chunks(block.spans[fold.lane], self.shape.unroll, self.lanes, steps, totals)

        empty = [Point(block, at, fold.lane).vector(part) for part in fold.node.empty]
        totals = self.states(self.over_depths(at, empty * (sets * len(places)), innermost))
        for number in range(len(places), len(totals)):
            totals[number % len(places)] = self.combine(totals[number % len(places)], totals[number])
        pitch = 1 << (columns - 1).bit_length()
        padded = [totals[row * columns + min(n, columns - 1)] for row in range(rows) for n in range(pitch)]
        folded = vectors.fold_lanes(padded, self.combine)
        for number, row in enumerate(down):
            source, first = folded[number * pitch // self.lanes], number * pitch % self.lanes
            if self.is_spread:
                for place, column in enumerate(across, first):
                    self.finish(
                        Point(block, {**at, **row, **column}), [vectors.lane(it, place) for it in source]
                    )
                continue
            results = [vectors.shuffle(part, part, range(first, first + columns)) for part in source]
            self.finish(Point(block, {**at, **row}, fold.column, width=columns), results)

    @cached_property
    def unbroken_runs(self) -> list[Term]:
        """The streams in which each column's row ends where its next begins.

        Asking ahead for such runs slows an AVX2 core, and speeds up one with AVX-512.
        """
        fold, length = self.fold, self.block.in_elements.tiles[self.fold.lane]
        if not (self.is_spread and fold.column):
            return []
        return [load for load in fold.streams if indices.stride(Load.of(load).address, fold.column) == length]

    def scaled_runs(self, count: int) -> tuple[int, tuple[Term, Term] | None]:
        """How many of a pass's steps share one scale, and the wide factor's integers and scale if any do."""
        alignment = self.block.spans[self.fold.lane].alignment
        for run in (4, 2) if count == self.shape.unroll else ():
            is_aligned = count % run == 0 and alignment % (run * self.lanes) == 0
            if is_aligned and (parts := scales.scaled(self.fold, run * self.lanes)):
                return run, parts
        return 1, None

    def finish(self, point: Point, total: State) -> None:
        if self.fold.initials != self.fold.node.empty:
            total = self.combine([point(initial) for initial in self.fold.initials], total)
        for target, part in zip(self.fold.targets, total):
            point.put(target, vectors.rounded(part, target.dtype))
