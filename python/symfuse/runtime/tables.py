"""A compiled module in the form that our own launchers take: its binaries, and a table of launches.

A launch names its memory as an offset from a *base*, whose address the caller gives at each call. The bases
are the workspace, the module's state, the table's own data, each tensor argument, and each result. Nothing
here needs the compiler, until a call has sizes that take the host program down a new path.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

WORKSPACE, STATE, DATA, FIRST_ARGUMENT = range(4)
COPY, FILL = -1, -2
"""In place of a kernel's number. A copy binds its source, then its target. A fill's constant is 4 bytes."""

_HEAD = 6

Argument = tuple[int, ...] | int
"""A tensor's shape, or a scalar."""


@dataclass(frozen=True)
class Launch:
    """Each binding is a base, an offset and a size. While a path is traced, numbers may be formulas."""

    kernel: int
    grid: Sequence[int]
    bindings: Sequence[tuple[int, int, int]]
    constants: Sequence[int] = ()

    def words(self) -> list[int]:
        places = (number for binding in self.bindings for number in binding)
        return [self.kernel, *self.grid, len(self.bindings), len(self.constants), *places, *self.constants]


@dataclass(frozen=True, eq=False)
class Table:
    """The launches of one call, in order. Tables with one `path` launch the same kernels."""

    words: np.ndarray
    workspace_bytes: int
    result_bytes: list[int]
    path: "Path"

    def launches(self) -> Iterator[Launch]:
        words, start = self.words.tolist(), 0
        while start < len(words):
            kernel, *grid, bindings, constants = words[start : start + _HEAD]
            middle = start + _HEAD + 3 * bindings
            places = iter(words[start + _HEAD : middle])
            start = middle + constants
            yield Launch(kernel, grid, list(zip(places, places, places)), words[middle:start])


@dataclass(frozen=True, eq=False)
class Path:
    """The tables of all the sizes that take one way through the host program.

    `numbers` are the workspace's size, the sizes of the results, and the words. At `positions` stand the
    values number `choices` of those that `source` computes.
    """

    numbers: np.ndarray
    results: int
    positions: np.ndarray
    choices: np.ndarray
    source: str
    functions: Mapping[str, Callable[..., Any]]
    data: bytes

    def table(self, given: Sequence[int] = ()) -> Table | None:
        if (values := _evaluator(self)(given)) is None:
            return None
        numbers = self.numbers.copy()
        numbers[self.positions] = np.array(values, np.int64)[self.choices]
        workspace, *results = numbers[: 1 + self.results].tolist()
        return Table(numbers[1 + self.results :], workspace, results, self)


@functools.lru_cache(1024)
def _evaluator(path: Path) -> Callable[[Sequence[int]], list[int] | None]:
    exec(path.source, scope := dict(path.functions))
    return scope["evaluate"]


@dataclass(frozen=True)
class Export:
    """A kernel. Only one for CUDA has a block and shared memory."""

    name: str
    block: tuple[int, int, int] = (1, 1, 1)
    shared_bytes: int = 0


@dataclass(eq=False)
class Module:
    """`binaries` are shared libraries or PTX.

    The state has `state_bytes`, starts with `constants`, and is finished by `setup`. That reads the arguments
    at the positions `weights`, and must run again whenever they change.
    """

    binaries: list[bytes]
    kernels: list[Export]
    constants: bytes
    state_bytes: int
    setup: Path
    weights: list[int]
    paths: list[Path]
    element_bytes: list[int]
    host_program: bytes = field(repr=False)

    def table(self, arguments: Sequence[Argument]) -> Table | None:
        """None if the call takes a path that has not been traced."""
        given = flattened(arguments)
        return next(filter(None, (path.table(given) for path in self.paths)), None)


def flattened(arguments: Sequence[Argument]) -> list[int]:
    return [number for it in arguments for number in (it if isinstance(it, tuple) else (it,))]
