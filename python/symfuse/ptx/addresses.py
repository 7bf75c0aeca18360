"""Where buffers and variables lie, in their own space and in the generic one.

Every buffer and variable is a region with a window of addresses to itself, far from its neighbours, so an
access that leaves one array can never land in another. Shared, local, constant and parameter addresses fit in
30 bits, and `cvta` adds the space's aperture to them. Global addresses are generic as they are.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from symfuse.errors import Unsupported
from symfuse.ptx.domain import Storage
from symfuse.ptx.hazards import Hazards

BUFFER_ALIGNMENT = 256
"""What `cudaMalloc` promises."""
WIDEST_ACCESS = 32
SMALL_SPAN, FIRST_GLOBAL = 1 << 30, 1 << 40
# The odd multiple keeps a generic address wrong when it is cut to 32 bits. No two of these add up to a third.
APERTURES = {"global": 0} | {
    space: (4 * step + 1) * SMALL_SPAN
    for space, step in (("shared", 4), ("local", 16), ("const", 36), ("param", 64))
}
_SMALL_WINDOW = 1 << 21
_MOST_VARIABLES = 500
DESCRIBED_SPAN = 1 << 18
"""A matrix descriptor holds a shared address modulo this."""
REMOTE_SHIFT = 27
"""From this bit up, an address in a cluster's shared memory has one more than its block's rank."""


@dataclass(eq=False)
class Region:
    """`stride` is the distance in `storage` between the copies that blocks or threads have; 0 for one copy.

    `alignment` is all that a kernel may rely on. The first byte is at `lead` in `storage`, so that an aligned
    address is an aligned offset there.
    """

    name: str
    space: str
    size: int
    storage: Storage
    base: int
    stride: int = 0
    hazards: Hazards | None = None
    alignment: int = BUFFER_ALIGNMENT

    @property
    def lead(self) -> int:
        return self.base % WIDEST_ACCESS

    def windows(self) -> list[tuple[str, int]]:
        """Each space that an instruction may name to reach the region, with the window there."""
        # The arguments of a call are in the thread's local memory.
        spaces = ("param", "local") if self.space == "param" and self.stride else (self.space,)
        own = [(space, window_of(self.base)) for space in spaces]
        return own + [("generic", window_of(self.base + APERTURES[space])) for space in spaces]


def global_origin(number: int) -> int:
    return (2 * number + 3) * FIRST_GLOBAL // 2


def variable_origin(number: int, space: str) -> int:
    """A round address in the window of a variable. Its low 30 bits say which variable it is."""
    if number >= _MOST_VARIABLES:
        raise Unsupported(f"a kernel with more than {_MOST_VARIABLES} variables")
    small = (2 * number + 3) * _SMALL_WINDOW // 2
    return small + global_origin(number + (1 << 20)) if space == "global" else small


def in_block(addresses: np.ndarray, rank: int | np.ndarray) -> np.ndarray:
    """The shared addresses of the same places in another block of the cluster."""
    return addresses % (1 << REMOTE_SHIFT) + (rank + 1 << REMOTE_SHIFT)


def window_of(address: int) -> int:
    return address & -FIRST_GLOBAL or address & -_SMALL_WINDOW


def windows_of(addresses: np.ndarray) -> np.ndarray:
    high = addresses & -FIRST_GLOBAL
    return np.where(high, high, addresses & -_SMALL_WINDOW)


def misuse(regions: Iterable[Region], address: int, space: str) -> str | None:
    """What an address is, if it would be that of a region but for a mistake about spaces."""
    for region in regions:
        for shift, mistake in _mistakes(region.space, space):
            if 0 <= (offset := address - shift - region.base) < region.size:
                return f"byte {offset} of {region.name} {mistake}"
    return None


def _mistakes(own: str, used: str) -> list[tuple[int, str]]:
    """How far each mistake moves an address of space `own`, for an instruction on space `used`."""
    aperture, others = APERTURES[own], [space for space in APERTURES if space not in (own, "global")]
    if used not in (own, "generic"):
        shifts = (0, aperture, aperture - APERTURES[used])
        return [(shift, f"as {used} memory, but it is {own} memory") for shift in shifts]
    found = []
    for other in others:
        found.append((APERTURES[other], f"through cvta.{other}, but it is {own} memory"))
        found.append((aperture - APERTURES[other], f"through cvta.to.{other}, but it is {own} memory"))
    if own == "global":
        return found
    if used == "generic":
        found.append((0, f"by its {own} address, where a generic one is needed: cvta.{own} is missing"))
        found.append((SMALL_SPAN, "by a generic address that was cut to 32 bits"))
    else:
        missing = f"where a {own} one is needed: cvta.to.{own} is missing"
        found.append((aperture, f"by its generic address, {missing}"))
        found.append((SMALL_SPAN, f"by a generic address that was cut to 32 bits, {missing}"))
    found.append((2 * aperture, f"through cvta.{own} of an address that was generic already"))
    needless = f"through cvta.to.{own} of an address that was not generic"
    return [*found, (-aperture, needless), (-aperture % (1 << 32), needless)]
