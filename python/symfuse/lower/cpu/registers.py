"""The register tile of a fold: how many rows and columns of accumulators one pass of its inner loop keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from symfuse.algebra import Axis
from symfuse.lower.cpu.access import cost, leaves, nodes, own_cost
from symfuse.lower.cpu.machine import Machine
from symfuse.lower.cpu.plan import Fold, Plan

# Cycles from one use of an accumulator to the next.
_LATENCY = 4
# More rows than a first-level cache has ways evict one another when their stride is a power of two.
_MOST_ROWS = 8


@dataclass(frozen=True)
class Work:
    """One step of a fold's inner loop: (arithmetic, loads) for each row, for each column, and for each pair."""

    row: tuple[float, int]
    column: tuple[float, int]
    pair: tuple[float, int]
    horizontal: bool


@dataclass(frozen=True)
class RegisterTile:
    """`columns` counts vectors, or points in a horizontal fold. The inner loop takes `unroll` steps a pass.

    `cycles` is what one step of depth takes over all rows and columns, and `finish` what is spent on
    setting up and storing the accumulators.
    """

    rows: int
    columns: int
    unroll: int
    cycles: float
    finish: float


@lru_cache(maxsize=1024)
def work(fold: Fold) -> Work:
    fused = fold.reduction == "sum" and fold.body.op == "mul"
    roots = fold.body.args if fused else (fold.body,)

    def part(by_row: bool, by_column: bool) -> tuple[float, int]:
        def belongs(free: frozenset[object]) -> bool:
            return (fold.row in free, fold.column is None or fold.column in free) == (by_row, by_column)

        moving = [term for term in nodes(*roots) if belongs(term.free) and fold.depths[-1] in term.free]
        return sum(map(own_cost, moving)), len(set(moving) & set(leaves(*roots)))

    row, column, pair = part(True, False), part(False, True), part(True, True)
    if fold.row is None:
        row = part(False, False)
    combine = 1.5 if fold.reduction in ("max", "min") else 1 if fused or cost(fold.body) else 0.5
    return Work(row, column, (pair[0] + combine, pair[1]), fold.horizontal)


def tile_counts(fold: Fold, tiles: Mapping[Axis, Any], machine: Machine) -> tuple[Any, Any, Any]:
    """A fold's rows, columns and steps of its inner loop, in the units of its register tile."""

    def count(axis: Axis | None) -> Any:
        return 1 if axis is None else -(-tiles[axis] // machine.lanes) if axis == fold.lane else tiles[axis]

    return count(fold.row), count(fold.column), count(fold.depths[-1])


def reads_panels(fold: Fold, plan: Plan) -> bool:
    return any(leaf.op == "state" and plan.buffers[leaf].panels for leaf in leaves(fold.body))


def panel_vectors(vectors: int, machine: Machine) -> int:
    """The width of packed panels for a tile of so many vectors."""
    widths = (4, 3) if machine.registers > 16 else (2, 3)
    return min(vectors, next((width for width in widths if vectors % width == 0), widths[0]))


def _pass_cycles(step: Work, rows: int, columns: int, machine: Machine) -> float:
    counts = (rows, step.row), (columns, step.column), (rows * columns, step.pair)
    arithmetic = sum(count * each[0] for count, each in counts) / machine.fma_rate
    loads = sum(count * each[1] for count, each in counts) / machine.load_rate
    chain = _LATENCY / (_unroll(step, rows, columns) if rows * columns < 8 else 1)
    return max(arithmetic, loads, chain) + 0.15 * min(arithmetic, loads) + 0.3


def _finish_cycles(step: Work, rows: int, columns: int, machine: Machine) -> float:
    if not step.horizontal:
        return 12 + rows * columns * 2 / machine.fma_rate
    return 20 + rows * (2 + (1 << (columns - 1).bit_length()) * 1.5 / machine.fma_rate)


def _unroll(step: Work, rows: int, columns: int) -> int:
    small = step.horizontal and columns * step.column[0] <= 24
    return 1 if not small or rows * columns > 8 else 4 if rows * columns <= 4 else 2


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    return [(count, each) for count, each in ((total // size, size), (1, total % size)) if count and each]


@lru_cache(maxsize=1 << 16)
def register_tile(
    step: Work, rows: int, columns: int, depth: int, packed: bool, machine: Machine
) -> RegisterTile:
    """The fastest shape for a tile of `rows` by `columns`, whose inner loop takes `depth` steps."""
    # A costly body needs registers of its own, and hides latency without help.
    spare = 1 + (step.row[0] + step.column[0] > 1) + 4 * (step.column[0] + step.pair[0] > 8)
    widest = 2 if step.column[0] + step.pair[0] > 8 else 4 if step.horizontal or rows > 4 else 8
    widths = [panel_vectors(columns, machine)] if packed else range(1, min(columns, widest) + 1)
    shapes = []
    for width in widths:
        tallest = max(1, min(rows, _MOST_ROWS, (machine.registers - spare - width) // width))
        for height in range(max(1, tallest // 2), tallest + 1):
            parts = [(a * b, r, c) for a, r in _pieces(rows, height) for b, c in _pieces(columns, width)]
            cycles = sum(count * _pass_cycles(step, r, c, machine) for count, r, c in parts)
            finish = sum(count * _finish_cycles(step, r, c, machine) for count, r, c in parts)
            shapes.append(
                RegisterTile(height, width, min(depth, _unroll(step, height, width)), cycles, finish)
            )
    return min(shapes, key=lambda shape: shape.cycles * depth + shape.finish)
