"""Reads a module's `--compile-to=hal` IR into launch tables, with the sizes of its arguments left open."""

import itertools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from iree.compiler import ir

from symfuse.errors import Unsupported
from symfuse.native import new_context
from symfuse.ptx.plan import Command, Copy, Dispatch, Fill, Range
from symfuse.runtime.formulas import Formula, Packed, Tape
from symfuse.runtime.hal import Host
from symfuse.runtime.storage import Storage, ranges_of
from symfuse.runtime.tables import COPY, FILL, Argument, Launch, Module, Path, flattened

# Otherwise IREE binds whole allocations and passes offsets as constants, and no result could be moved out.
FLAGS = ("--compile-to=hal", "--iree-scheduling-optimize-bindings=false")
_WORD = 4
_MOST_PATHS = 64


def trace(hal_ir: str, arguments: Sequence[Argument], element_bytes: Sequence[int]) -> Module:
    """The module, compiled with `FLAGS`, with the one path that a call of `main` on `arguments` takes.

    `element_bytes` has the width of each tensor's elements.
    """
    tape = Tape()
    variables = iter(tape.variables(flattened(arguments)))
    given: list[Any] = [
        tuple(itertools.islice(variables, len(it))) if isinstance(it, tuple) else next(variables)
        for it in arguments
    ]
    with new_context():
        host = _Blind(ir.Module.parse(hal_ir), hal_ir, element_bytes)
        plan = host.record(given, "main")
    numbers = {name: number for number, name in enumerate(host.exports)}
    storage = Storage(plan, host.lasting)

    def launches(commands: Sequence[Command]) -> list[Launch]:
        return [_launch(it, [storage.place(where) for where in ranges_of(it)], numbers) for it in commands]

    sizes = [storage.workspace_bytes, *(view.range.size for view in plan.outputs)]
    path = _path(tape, sizes, launches(storage.commands), storage.data)
    return Module(
        binaries=[*host.libraries, *map(str.encode, plan.ptx)],
        kernels=list(host.exports.values()),
        constants=storage.constants,
        state_bytes=storage.state_bytes,
        setup=_path(Tape(), [0], launches(plan.setup), b""),
        weights=host.weights,
        paths=[path],
        element_bytes=list(element_bytes),
        host_program=zlib.compress(hal_ir.encode(), 1) if "return None" in path.source else b"",
    )


def add_path(module: Module, arguments: Sequence[Argument]) -> None:
    traced = trace(zlib.decompress(module.host_program).decode(), arguments, module.element_bytes)
    module.paths = [*traced.paths, *module.paths[:_MOST_PATHS]]


class _Blind(Host):
    def __init__(self, module: ir.Module, text: str, element_bytes: Sequence[int]) -> None:
        super().__init__(module, text, takes_libraries=True)
        self._element_bytes = element_bytes

    def assumed(self, index: int, shape: Any, array: np.ndarray | None) -> tuple[np.dtype, tuple[int, ...]]:
        return np.dtype(f"u{self._element_bytes[index]}"), shape

    def read(self, where: Range) -> bytes:
        raise Unsupported("the host would have to wait for a tensor's data")


def _launch(command: Command, places: list[tuple[int, int, int]], numbers: dict[str, int]) -> Launch:
    match command:
        case Dispatch():
            return Launch(numbers[command.kernel], command.grid, places, command.constants)
        case Copy():
            return Launch(COPY, (1, 1, 1), places)
        case Fill():
            return Launch(FILL, (1, 1, 1), places, [_repeated(command.pattern)])
    raise Unsupported("the module reads external parameters")


def _repeated(pattern: bytes | Packed) -> Any:
    number: Any = pattern.number if isinstance(pattern, Packed) else int.from_bytes(pattern, "little")
    length = pattern.length if isinstance(pattern, Packed) else len(pattern)
    if _WORD % length:
        raise Unsupported(f"the module fills memory with a pattern of {length} bytes")
    return number * sum(256**start for start in range(0, _WORD, length))


def _path(tape: Tape, sizes: Sequence[Any], launches: Sequence[Launch], data: bytes) -> Path:
    numbers: list[Any] = [*sizes, *(word for launch in launches for word in launch.words())]
    open_ones = {place: it for place, it in enumerate(numbers) if isinstance(it, Formula)}
    distinct = {formula.name: formula for formula in open_ones.values()}
    choice = {name: place for place, name in enumerate(distinct)}
    return Path(
        np.array([0 if place in open_ones else it for place, it in enumerate(numbers)], np.int64),
        len(sizes) - 1,
        np.array(list(open_ones), np.intp),
        np.array([choice[formula.name] for formula in open_ones.values()], np.intp),
        tape.source(list(distinct.values())),
        tape.functions,
        data,
    )
