"""Times contenders in turns, so that a slow spell of the machine falls on all of them."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .isolation import blame

# Runs a contender once and gives its time in seconds.
Sampler = Callable[[], float]

_ROUNDS = 10
_FEWEST_SAMPLES = 4


@dataclass(frozen=True)
class Timing:
    """`seconds` is the lower quartile: noise only ever adds time, and the minimum rewards luck."""

    seconds: float
    median: float
    samples: int

    @staticmethod
    def of(samples: list[float]) -> "Timing":
        lower, median, _ = statistics.quantiles(samples, n=4, method="inclusive")
        return Timing(lower, median, len(samples))


def wall_clock(call: Callable[[], object]) -> Sampler:
    def sample() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return sample


def interleave(samplers: Mapping[str, Sampler], seconds: float) -> dict[str, Timing]:
    """Give each contender about `seconds`, cut into turns."""
    names = list(samplers)
    samples: dict[str, list[float]] = {name: [] for name in names}
    spent = dict.fromkeys(names, 0.0)
    for round_number in range(_ROUNDS):
        # Whoever comes first changes, so that no contender always follows the same one.
        for name in names if round_number % 2 else reversed(names):
            if spent[name] > 2 * seconds and len(samples[name]) >= _FEWEST_SAMPLES:
                continue
            blame(name)
            wait_until_idle()
            start = time.perf_counter()
            samples[name] += _turn(samplers[name], start + seconds / _ROUNDS)
            spent[name] += time.perf_counter() - start
    return {name: Timing.of(samples[name]) for name in names}


def _turn(sampler: Sampler, end: float) -> list[float]:
    """The first call wakes the threads and fills the caches. It counts only if it took the whole turn."""
    taken = [sampler()]
    while time.perf_counter() < end:
        taken.append(sampler())
    return taken[1:] or taken


def wait_until_idle(patience: float = 1.0, pause: float = 0.005) -> None:
    """Wait for the thread pool of the last contender to stop spinning, or it would slow the next."""
    deadline = time.perf_counter() + patience
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
