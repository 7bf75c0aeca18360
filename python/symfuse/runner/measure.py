"""Times one module in this process, for a tuner that tries candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .gpu.driver import open_device
from .gpu.replay import Replay, plan_as_json
from .modules import Function, Value
from .timing import interleave, wall_clock


@dataclass(frozen=True)
class Measured:
    """`seconds` is the lower quartile of one call."""

    seconds: float
    outputs: list[np.ndarray]


def time_on_cpu(
    module: bytes, arguments: Sequence[Value], function: str = "main", seconds: float = 0.1
) -> Measured:
    """Call a `.vmfb` for about `seconds`."""
    loaded = Function(module, function)
    outputs = loaded(*arguments)
    return Measured(
        interleave({function: wall_clock(loaded.bind(*arguments))}, seconds)[function].seconds, outputs
    )


def time_on_gpu(plan: Any, arguments: Sequence[np.ndarray], seconds: float = 0.05) -> Measured:
    """Replay a `symfuse.ptx.plan.Plan` in a CUDA graph, with its inputs rotated past the L2 cache.

    Raises `DriverError` where there is no GPU, or if a kernel faults; after a fault, end the process.
    """
    with open_device() as device:
        replay = Replay(device, plan_as_json(plan), arguments, {})
        outputs = replay.outputs()
        return Measured(interleave({"plan": replay.sampler()}, seconds)["plan"].seconds, outputs)
