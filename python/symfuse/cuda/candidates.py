"""Many schedules at once, as one array for each choice."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symfuse.algebra import Axis
from symfuse.cuda.work import WorkSummary

Choice = Axis | str
_DEFAULTS = {
    "warps": 1.0,
    "parts": 1.0,
    "slices": 1.0,
    "stages": 0.0,
    "mma": 0.0,
    "cluster": 1.0,
    "overlap": 0.0,
    "weight": 1.0,
}


@dataclass
class Candidates:
    """A column for each axis's tile and each option. What is not chosen yet counts as its cheapest value.

    `weight` is the number of schedules of the full space that a row stands for, since they behave alike.
    """

    summary: WorkSummary
    columns: Mapping[Choice, np.ndarray]
    count: int = 1
    _volumes: dict[frozenset[Axis], np.ndarray] = field(default_factory=dict)
    _trips: dict[Axis, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, choice: Choice) -> np.ndarray:
        if choice in self.columns:
            return self.columns[choice]
        return np.full(self.count, _DEFAULTS[choice] if isinstance(choice, str) else 1.0)

    def where(self, rows: np.ndarray) -> Candidates:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = {key: column[rows] for key, column in self.columns.items()}
        return Candidates(self.summary, columns, len(rows))

    def times(
        self, choice: Choice, values: Sequence[int], weights: Sequence[int] | None = None
    ) -> Candidates:
        """Every row with every value of one more choice."""
        columns = {key: np.repeat(column, len(values)) for key, column in self.columns.items()}
        columns[choice] = np.tile(np.array(values, float), self.count)
        columns["weight"] = np.outer(self["weight"], weights or [1] * len(values)).ravel()
        return Candidates(self.summary, columns, self.count * len(values))

    @property
    def threads(self) -> np.ndarray:
        return 32 * self["warps"]

    @property
    def block_threads(self) -> np.ndarray:
        """Where a cluster shares a tile, `warps`, `threads` and `blocks` take it for one block."""
        return self.threads / self["cluster"]

    def extent(self, axis: Axis) -> np.ndarray | int:
        split = self.summary.program.split
        return self["parts"] if split and axis == split.part else self.summary.extent(axis.extent)

    def product(self, columns: Iterable[Any]) -> np.ndarray:
        return math.prod(columns, start=np.ones(self.count))

    def volume(self, axes: Iterable[Axis]) -> np.ndarray:
        """The elements of a tile."""
        axes = frozenset(axes)
        if axes not in self._volumes:
            self._volumes[axes] = self.product(self[axis] for axis in axes)
        return self._volumes[axes]

    def tiles(self, axis: Axis) -> np.ndarray:
        """Each tile of a group's rows counts as a block of its own."""
        if (grouping := self.summary.program.grouping) and axis == grouping.rows:
            count, usual, large = self.summary.groups
            return count * np.where(self[axis] >= large, 1, np.maximum(1.2, (usual - 0.5) / self[axis] + 0.5))
        return np.ceil(self.extent(axis) / self[axis])

    def trips(self, axes: Iterable[Axis]) -> np.ndarray:
        """How many tiles of these axes one block goes through."""
        program = self.summary.program
        walked = set(axes).difference(program.grid)
        for axis in walked.difference(self._trips):
            parts = self["parts"] if program.split and program.split.axis == axis else 1
            self._trips[axis] = np.ceil(self.tiles(axis) / parts)
        return self.product(self._trips[axis] for axis in walked)

    @property
    def blocks(self) -> np.ndarray:
        return self.product(map(self.tiles, self.summary.program.grid))
