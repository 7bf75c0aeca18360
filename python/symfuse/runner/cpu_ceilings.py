"""The fastest that this CPU reads memory and multiplies matrices, through the libraries at hand."""

import importlib.util
import platform
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .calls import limit_threads
from .timing import Sampler, Timing, interleave, wall_clock

# Well past the share of the last cache that a few cores have.
_STREAM_BYTES = 1 << 28
_MATRIX_SIDE = 1280


def measure(threads: int, seconds: float, with_torch: bool) -> dict[str, Any]:
    """The machine's `name`, its `bandwidth` in bytes a second, and its `flops` for each type."""
    return measure_beside({}, threads, seconds, with_torch)[0]


def measure_beside(
    contenders: Mapping[str, Sampler], threads: int, seconds: float, with_torch: bool
) -> tuple[dict[str, Any], dict[str, Timing]]:
    """As `measure`, in turns with the contenders, whose timings are the second result."""
    limit_threads(threads)
    stream = np.ones((_STREAM_BYTES // 4 // 4096, 4096), np.float32)
    square = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
    product = np.empty_like(square)
    with ThreadPoolExecutor(threads) as pool:
        pieces = np.array_split(stream, threads)
        readers: dict[str, Callable[[], object]] = {
            "max": lambda: list(pool.map(np.max, pieces)),
            "sgemv": lambda: stream @ stream[0],
        }
        multipliers: dict[str, Callable[[], object]] = {
            "numpy": lambda: np.matmul(square, square, out=product)
        }
        if with_torch and importlib.util.find_spec("torch"):
            import torch

            left, out = torch.from_numpy(square), torch.from_numpy(product)
            multipliers["torch"] = lambda: torch.mm(left, left, out=out)
        samplers = {name: wall_clock(call) for name, call in (readers | multipliers).items()}
        timings = interleave({**contenders, **samplers}, seconds)
    machine = {
        "name": _processor_name(),
        "threads": threads,
        "bandwidth": stream.nbytes / min(timings[name].seconds for name in readers),
        "flops": {"f32": 2 * _MATRIX_SIDE**3 / min(timings[name].seconds for name in multipliers)},
    }
    return machine, {name: timings[name] for name in contenders}


def _processor_name() -> str:
    match = re.search(
        r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"), re.MULTILINE
    )
    return match[1] if match else platform.machine()
