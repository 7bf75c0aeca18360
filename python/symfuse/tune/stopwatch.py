"""Times compiled candidates on the machine that has the device.

The timing has a new interpreter to itself: neither IREE's threads nor a CUDA context survive a fork.
"""

import functools
from collections.abc import Sequence

import numpy as np

from symfuse.executor import die_with_parent
from symfuse.runner.arguments import DTYPES, Argument
from symfuse.runner.isolation import JobFailed, Worker, blame
from symfuse.runner.timing import Sampler, interleave, wall_clock

# A module, its arguments, and the values of the last few, which are scalars.
Candidate = tuple[bytes, tuple[Argument, ...], tuple[float, ...]]

_DRIVERS = {"cpu": "local-task", "cuda": "cuda"}

_loaded: dict[str, Sampler] = {}


def time_modules(
    candidates: Sequence[Candidate], kind: str, seconds_each: float, hung_after: float
) -> list[float | str]:
    """Each candidate's time in seconds, or why it has none."""
    answers: dict[str, float | str] = {}
    left = {str(number): candidate for number, candidate in enumerate(candidates)}
    with Worker() as worker:
        while left:
            try:
                for name, candidate in left.items():
                    worker.run(_load, name, candidate, kind, timeout=hung_after)
                answers |= worker.run(_time, seconds_each, timeout=hung_after + 3 * len(left) * seconds_each)
                break
            except JobFailed as failure:
                # With nobody to blame, the fault is the machine's.
                for name in [failure.culprit] if failure.culprit else list(left):
                    answers[name] = str(failure)
                    del left[name]
    return [answers[str(number)] for number in range(len(candidates))]


def _load(name: str, candidate: Candidate, kind: str) -> None:
    die_with_parent()
    import iree.runtime

    from symfuse.runner.calls import available_threads
    from symfuse.runner.modules import Function, use_threads

    if not _loaded:
        use_threads(available_threads())
        iree.runtime.get_device(_DRIVERS[kind])
    module, arguments, scalars = candidate
    tensors = len(arguments) - len(scalars)
    arrays = [
        _array(argument, arguments[:at].count(argument)) for at, argument in enumerate(arguments[:tensors])
    ]
    arrays += [np.array(value, DTYPES[each.dtype]) for each, value in zip(arguments[tensors:], scalars)]
    blame(name)
    call = Function(module, driver=_DRIVERS[kind]).bind(*arrays)
    call()
    _loaded[name] = wall_clock(call)


@functools.cache
def _array(argument: Argument, seed: int) -> np.ndarray:
    """The candidates share their inputs, so that all of them find the same data in the caches."""
    return argument.make(seed)


def _time(seconds_each: float) -> dict[str, float]:
    return {name: timing.seconds for name, timing in interleave(_loaded, seconds_each).items()}
