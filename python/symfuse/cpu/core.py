"""The figures of a core that shape its code."""

from dataclasses import dataclass

from symfuse.sgraph.device import Device

LINE_BYTES = 64
# IREE refuses a kernel with more than 32 KB on its stack.
STACK_BYTES = 30 * 1024
SECOND_LEVEL_BYTES_PER_CYCLE = 24


@dataclass(frozen=True)
class Core:
    """`lanes` counts f32 values in a register. The rates are vector instructions a cycle.

    With `predicated`, a masked load or store of any element type is one cheap instruction. `is_avx512` is
    the target's to say, since a device file may give 16 lanes to any.
    """

    lanes: int
    registers: int
    predicated: bool
    fma_rate: float
    load_rate: float
    first_level_bytes: int
    scratch_bytes: int
    is_avx512: bool

    @staticmethod
    def of(device: Device) -> "Core":
        details = device.details
        vectors = int(details["lanes"]), int(details["registers"]), bool(details["predicated"])
        rates = float(details["fma_rate"]), float(details["load_rate"])
        sizes = int(details["first_level_bytes"]), device.block_bytes
        return Core(*vectors, *rates, *sizes, is_avx512=details["lanes"] == 16 and bool(device.dots))
