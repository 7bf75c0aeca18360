"""Counts of what a kernel does. They are counted in the interpreter, not measured on a device."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from symfuse.ptx.syntax import WARP, Instruction

SECTOR_BYTES = 32
_BANKS = 32


@dataclass
class Site:
    """One instruction.

    `executions` counts warps; `conflicts` counts shared-memory passes beyond the fewest.
    """

    name: str
    line: int
    executions: int = 0
    sectors: int = 0
    conflicts: int = 0


@dataclass
class Profile:
    """Sectors are the distinct 32-byte pieces that each warp's request touches, by buffer: no cache is
    modelled."""

    warps: int = 0
    sites: dict[int, Site] = field(default_factory=dict)
    sectors_read: Counter[str] = field(default_factory=Counter)
    sectors_written: Counter[str] = field(default_factory=Counter)

    @property
    def instructions(self) -> int:
        return sum(site.executions for site in self.sites.values())

    @property
    def tensor_core_instructions(self) -> int:
        return sum(
            site.executions for site in self.sites.values() if site.name.startswith(("mma.", "wgmma.mma"))
        )

    @property
    def bank_conflicts(self) -> int:
        return sum(site.conflicts for site in self.sites.values())

    @property
    def loop_bank_conflicts(self) -> int:
        """Conflicts in the instructions that the average warp runs more than once."""
        return sum(site.conflicts for site in self.sites.values() if site.executions > self.warps)

    def site(self, index: int, instruction: Instruction) -> Site:
        if index not in self.sites:
            self.sites[index] = Site(instruction.name, instruction.line)
        return self.sites[index]


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys)
    return keys[np.concatenate(([True], keys[1:] != keys[:-1]))]


def count_warps(lanes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(lanes // WARP))) + 1


def count_sectors(lanes: np.ndarray, offsets: np.ndarray) -> int:
    return len(_distinct((lanes // WARP << 36) + offsets // SECTOR_BYTES))


def count_conflicts(lanes: np.ndarray, offsets: np.ndarray, size: int) -> int:
    """A pass serves 128 bytes: a warp's 4-byte accesses, half a warp's of 8, a quarter's of 16.

    Threads that read the same word share it; each further word in the busiest bank costs another pass.
    """
    unit = max(size, 4)
    slots = _BANKS * 4 // unit
    words = _distinct((lanes // slots << 32) + offsets // unit)
    loads = np.bincount(
        (words >> 32) * slots + words % slots, minlength=(int(lanes[-1]) // slots + 1) * slots
    )
    return int(np.maximum(loads.reshape(-1, slots).max(axis=1) - 1, 0).sum())
