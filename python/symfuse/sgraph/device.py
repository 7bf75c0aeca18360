"""A device as the search, the tuners and the back ends see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Device:
    """Rates are for the whole device, in bytes or FLOPs a second; capacities are in bytes.

    A *processor* is a core or a multiprocessor. `block_bytes` is what one block can keep close: shared
    memory, or a core's private cache. `details` has the figures that only one back end reads.
    """

    name: str
    kind: Literal["cpu", "cuda"]
    processors: int
    memory_bandwidth: float
    cache_bandwidth: float
    cache_bytes: int
    block_bytes: int
    flops: float
    tensor_flops: float
    launch_seconds: float
    details: Mapping[str, float | int | str] = field(default_factory=dict)

    @property
    def most_bindings(self) -> int:
        """The tensors that one kernel may take.

        IREE's CUDA runtime refuses to load a kernel with more than 16. On the CPU a dispatch has 64
        constants, and an offset may need two.
        """
        return 16 if self.kind == "cuda" else 30
