"""A group of threads that run an instruction together, with their registers."""

from functools import cached_property

import numpy as np

from symfuse.ptx.domain import Domain, Value
from symfuse.ptx.syntax import WARP, Register


class Threads:
    """`lanes` numbers the threads within the batch: a block takes a whole number of warps' worth.

    A subset reads its parent's registers on demand and writes back when it is closed, so threads that have
    diverged work on dense arrays.
    """

    def __init__(
        self,
        domain: Domain,
        lanes: np.ndarray,
        parent: "Threads | None" = None,
        positions: np.ndarray | None = None,
    ) -> None:
        self.domain, self.lanes, self.width = domain, lanes, len(lanes)
        self.parent, self.positions = parent, positions
        self.registers: dict[str, Value] = {}
        self.written: dict[str, Register] = {}

    def subset(self, positions: np.ndarray | None) -> "Threads":
        """Some of these threads, by their position here; all of them for None."""
        if positions is None or len(positions) == self.width:
            return Threads(self.domain, self.lanes, self)
        return Threads(self.domain, self.lanes[positions], self, positions)

    def get(self, register: Register) -> Value:
        value = self.registers.get(register.name)
        if value is None:
            if self.parent is None:
                return self.domain.undefined(register.bits)
            value = self.parent.get(register)
            if self.positions is not None:
                value = self.domain.take(value, self.positions)
            self.registers[register.name] = value
        return value

    def set(self, register: Register, value: Value) -> None:
        self.registers[register.name] = value
        self.written[register.name] = register

    def close(self, live: "frozenset[str] | None" = None) -> None:
        """Write back to the parent: every register, or those named in `live`."""
        assert self.parent is not None
        for name, register in self.written.items():
            if live is not None and name not in live:
                continue
            value = self.registers[name]
            if self.positions is not None:
                value = self.domain.put(self.parent.get(register), self.positions, value, self.parent.width)
            self.parent.set(register, value)

    @cached_property
    def whole_warps(self) -> bool:
        """Whether the threads are complete warps, so that position modulo 32 is the lane within the warp."""
        return self.width % WARP == 0 and bool(
            (self.lanes[::WARP] % WARP == 0).all()
            and (self.lanes[WARP - 1 :: WARP] - self.lanes[::WARP] == WARP - 1).all()
        )
