"""Grouping helpers over NumPy arrays."""

from collections.abc import Iterator, Sequence

import numpy as np


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For rows given by their columns: one position of each distinct row, and each row's number among
    those."""
    size = max(map(len, columns))
    key, span = np.zeros(size, np.int64), 1
    for column in columns:
        column = column.astype(np.int64)
        low, high = int(column.min()), int(column.max())
        if low == high:
            continue
        if high - low >= 1 << 31:
            column, low, high = np.unique(column, return_inverse=True)[1], 0, size - 1
        if span >= 1 << 31:
            key, span = np.unique(key, return_inverse=True)[1], size
        key, span = key * (high - low + 1) + (column - low), span * (high - low + 1)
    if span == 1:
        return np.zeros(1, np.int64), key
    if span > 4 * size:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        return first, inverse
    seen = np.full(span, -1)
    seen[key] = np.arange(size)
    return seen[seen >= 0], (np.cumsum(seen >= 0) - 1)[key]


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`distinct` for a matrix that may be wide."""
    if (matrix == matrix[:1]).all():
        return np.zeros(1, np.int64), np.zeros(len(matrix), np.int64)
    weights = np.random.default_rng(0).integers(1 << 62, size=matrix.shape[1]) * 2 + 1
    first, inverse = distinct([matrix.astype(np.int64) @ weights])
    if (matrix[first][inverse] == matrix).all():
        return first, inverse
    _, first, inverse = np.unique(matrix, axis=0, return_index=True, return_inverse=True)
    return first, inverse


def stable_order(labels: np.ndarray) -> np.ndarray:
    """A stable argsort of labels that are not negative. NumPy has a radix sort for 16-bit keys only."""
    return np.argsort(labels.astype(np.uint16) if labels.max(initial=0) < 1 << 16 else labels, kind="stable")


def members(labels: np.ndarray) -> list[np.ndarray]:
    """The positions of each label that occurs, in order."""
    if not len(labels) or (labels == labels[0]).all():
        return [np.arange(len(labels))] if len(labels) else []
    order = stable_order(labels)
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def groups(*columns: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray | slice]]:
    """Each distinct row, and where it occurs."""
    if not len(columns[0]):
        return
    if all((column == column[0]).all() for column in columns):
        yield tuple(int(column[0]) for column in columns), slice(None)
        return
    for where in members(distinct(columns)[1]):
        yield tuple(int(column[where[0]]) for column in columns), where


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
