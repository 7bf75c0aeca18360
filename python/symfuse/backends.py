"""All that the tuner and the passes know of a target. `symfuse.KIND.backend` fills it in."""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from symfuse.errors import Unsupported
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel, Schedule
from symfuse.tile.program import Sizes, TileProgram

KINDS = ("cpu", "cuda")


@dataclass(frozen=True)
class Ranking:
    """The best schedules, fastest first, each with its `predicted_seconds`.

    `funnel` has the size of the space (`space`) and what each pruning stage left of it (`valid`,
    `distinct`, `efficient`). `explanation` is the first schedule's prediction, term by term, in seconds.
    """

    schedules: tuple[Schedule, ...]
    funnel: Mapping[str, int]
    explanation: Mapping[str, float]


@dataclass(frozen=True)
class Backend:
    # The tile program of an instantiated, scheduled kernel, and the size that the schedule gives each axis.
    tile: Callable[[Kernel, Schedule], TileProgram]
    sizes: Callable[[TileProgram, Schedule, Device], Sizes]
    # Builds the named executable at the current insertion point.
    emit: Callable[[TileProgram, Schedule, str, Device], None]
    # So many of a kernel's fastest schedules, at typical run-time sizes.
    rank: Callable[[Kernel, Device, Mapping[str, int], int], Ranking]
    # The factor by which one more kernel must be predicted to win: less is within the model's own error.
    extra_kernel: float
    # What a device file may leave out of `[details]`, given its other figures. A default also gives the type.
    details: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    # A file's device as the back end can use it. Raises UsageError for figures that make no sense.
    checked: Callable[[Device], Device]
    # What is timed, from a function that runs iree-compile with more flags, and the arguments' shapes.
    runnable: Callable[[Callable[..., bytes], Sequence[tuple[int, ...]]], Any]
    # Opens the device. The result loads a runnable with its arguments, and gives what times one call.
    loader: Callable[[], Callable[[Any, Sequence[Any]], Callable[[], float]]]
    # The bytes of device memory that each call needs for itself, as one more binding.
    scratch: Callable[[TileProgram, Schedule, Device], int] = lambda program, schedule, device: 0
    # Changes a module's target to suit the device, before any executable is built.
    retarget: Callable[[Any, Device], None] = lambda module, device: None
    # Each protects the dispatches of the named executables from something that IREE would do to them.
    guards: Sequence[Callable[[Any, Collection[str]], None]] = ()

    def lower(self, kernel: Kernel, name: str, device: Device) -> None:
        schedule = _schedule(kernel)
        self.emit(self.tile(kernel, schedule), schedule, name, device)

    def scratch_bytes(self, kernel: Kernel, device: Device) -> int:
        return self.scratch(self.tile(kernel, _schedule(kernel)), _schedule(kernel), device)

    def tiled(self, kernel: Kernel, device: Device) -> tuple[TileProgram, Sizes]:
        """What `lower` emits, to be printed or evaluated."""
        program = self.tile(kernel, _schedule(kernel))
        return program, self.sizes(program, _schedule(kernel), device)


def _schedule(kernel: Kernel) -> Schedule:
    if kernel.schedule is None:
        raise Unsupported("the kernel has no schedule; run sgraph-tune first")
    return kernel.schedule


def backend(kind: str) -> Backend:
    """Each is imported when it is asked for, so that a compile loads only its own."""
    return importlib.import_module(f"symfuse.{kind}.backend").BACKEND
