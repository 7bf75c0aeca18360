"""A device as the search, the tuners and the back ends see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from symfuse.algebra import DType
from symfuse.algebra.integers import within
from symfuse.algebra.intervals import Interval


@dataclass(frozen=True)
class Dot:
    """An instruction that multiplies narrow elements, of the types spelled `left` and `right`.

    It is `rate` times as fast as f32 arithmetic. If it has a `limit`, no sum of two products may pass that.
    """

    name: str
    left: str
    right: str
    rate: float
    limit: int | None = None

    @property
    def operands(self) -> tuple[DType, DType]:
        return DType.parse(self.left), DType.parse(self.right)

    def takes(self, a: Interval, b: Interval) -> bool:
        """Whether it is exact on integers in these ranges."""
        left, right = self.operands
        pair = 2 * max(map(abs, a)) * max(map(abs, b))
        return left.is_integer and within(a, left) and within(b, right) and pair <= (self.limit or pair)


@dataclass(frozen=True)
class Device:
    """Rates are for the whole device, in bytes or FLOPs a second; capacities are in bytes.

    A *processor* is a core or a multiprocessor. `block_bytes` is what one block can keep close: shared
    memory, or a core's private cache. `details` has the figures that only one back end reads. `dots` follow
    from the target's instructions, so no device file lists them.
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
    dots: tuple[Dot, ...] = ()

    def fastest_flops(self, *factors: DType) -> float:
        """The most that instructions for narrow types might reach on factors of these types."""
        has_integers = any(dtype.is_integer for dtype in factors)
        if self.kind == "cuda":
            return 2 * self.tensor_flops if has_integers or any(d.is_f8 for d in factors) else self.flops
        has_halves = any(dtype.is_float and dtype.bits < 32 for dtype in factors)
        rates = (dot.rate for dot in self.dots if (has_halves if dot.operands[0].is_float else has_integers))
        return self.flops * max((1, *rates))

    @property
    def most_bindings(self) -> int:
        """The tensors that one kernel may take.

        IREE's CUDA runtime refuses to load a kernel with more than 16. On the CPU a dispatch has 64
        constants, and an offset may need two.
        """
        return 16 if self.kind == "cuda" else 30
