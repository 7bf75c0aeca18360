"""A parsed PTX module, as plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import ml_dtypes
import numpy as np

DTYPES: dict[str, np.dtype] = {
    "pred": np.dtype(np.bool_),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "tf32": np.dtype(np.float32),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f16x2": np.dtype(np.uint32),
    "bf16x2": np.dtype(np.uint32),
    **{f"{kind}{8 * size}": np.dtype(f"u{size}") for kind in "bu" for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
}
BITS = {name: 1 if name == "pred" else 8 * dtype.itemsize for name, dtype in DTYPES.items()}
FLOATS = frozenset({"f16", "bf16", "tf32", "f32", "f64"})
RAW = {1: DTYPES["pred"], **{bits: DTYPES[f"b{bits}"] for bits in (8, 16, 32, 64)}}
BYTE_PAIRS = {"s32": {"s8", "u8"}, "f32": {"e4m3", "e5m2"}}
"""For each type of sum, those of 8 bits that a matrix product may mix."""
WARP = 32
WARPGROUP = 4 * WARP
MOST_SHARED_BYTES = 227 * 1024


@dataclass(frozen=True)
class Register:
    name: str
    bits: int
    negated: bool = False


@dataclass(frozen=True)
class Immediate:
    """A literal. `pattern` is the width of a float that was written as its bits, as in `0f3F800000`."""

    value: int | float
    pattern: int = 0

    def fits(self, type: str) -> bool:
        is_float = isinstance(self.value, float) or self.pattern > 0
        return not is_float or BITS[type] >= 16


def encode(literal: Immediate, type: str) -> np.ndarray:
    """The bits of a literal that is used as `type`, as an array of one element."""
    bits, value = BITS[type], literal.value
    if bits == 1:
        return np.array([bool(value)])
    if literal.pattern and literal.pattern != bits and type[0] == "f":
        value = np.array(value, RAW[literal.pattern]).view(DTYPES[f"f{literal.pattern}"]).item()
    elif not literal.pattern and type in ("f32", "f64"):
        value = float(value)
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.array([value], DTYPES[type if type in ("f16", "bf16") else f"f{bits}"]).view(RAW[bits])
    return np.array([value % (1 << bits)], RAW[bits])


@dataclass(frozen=True)
class Symbol:
    """A variable, label, function or special register."""

    name: str
    offset: int = 0


@dataclass(frozen=True)
class Address:
    """With `coordinates`, a place in the tensor whose map lies at the address."""

    base: Register | Symbol | Immediate
    offset: int = 0
    coordinates: tuple["Operand", ...] = ()


@dataclass(frozen=True)
class Group:
    """`{a, b}`, `a|b` or `(a, b)`."""

    items: tuple["Operand", ...]


Operand = Register | Immediate | Symbol | Address | Group


def registers_in(*operands: Operand | None) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Register):
            yield operand.name
        elif isinstance(operand, Address):
            yield from registers_in(operand.base, *operand.coordinates)
        elif isinstance(operand, Group):
            yield from registers_in(*operand.items)


@dataclass(frozen=True)
class Instruction:
    """`line` counts in the PTX text; `source` is the `file:line` that it was compiled from, if recorded."""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Register | None
    line: int
    source: str | None = None

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def types(self) -> list[str]:
        return [modifier for modifier in self.modifiers if modifier in DTYPES]

    @property
    def registers(self) -> tuple[set[str], set[str]]:
        """Those that it reads, and those that it writes."""
        found = self.operands
        has_target = bool(found) and not isinstance(found[0], Address) and self.opcode != "nanosleep"
        has_target &= self.opcode not in ("bar", "barrier") or "red" in self.modifiers
        read = found if self.opcode == "wgmma" else found[has_target:]
        return {*registers_in(*read, self.guard)}, {*registers_in(*found[:has_target])}

    @property
    def is_partial_barrier(self) -> bool:
        """Whether it is a barrier that may be for more or less than a block."""
        if self.opcode not in ("bar", "barrier") or not {"warp", "red"}.isdisjoint(self.modifiers):
            return False
        return len(self.operands) != 1 or not isinstance(self.operands[0], Immediate)

    @property
    def is_async_product(self) -> bool:
        return self.opcode == "wgmma" and "mma_async" in self.modifiers

    @property
    def is_bulk_copy(self) -> bool:
        return self.opcode == "cp" and "bulk" in self.modifiers


@dataclass(frozen=True)
class Variable:
    """A parameter, or a variable in memory. A `count` of None marks dynamic shared memory.

    `alignment` is what its `.align` or its type promises.
    """

    name: str
    space: str
    type: str
    count: int | None = 1
    initial: bytes | None = None
    alignment: int = 1

    @property
    def size(self) -> int:
        return (self.count or 0) * BITS[self.type] // 8


@dataclass
class Kernel:
    """An entry point, with the functions that it calls inlined.

    `block` is its .reqntid or .maxntid, `cluster` its .reqnctapercluster, `most_registers` its .maxnreg, and
    `resident_blocks` its .minnctapersm.
    """

    name: str
    parameters: list[Variable]
    origin: str
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    block: tuple[int, ...] | None = None
    block_is_required: bool = False
    cluster: tuple[int, ...] = (1,)
    most_registers: int = 255
    resident_blocks: int = 1

    @cached_property
    def has_signals(self) -> bool:
        """Whether anything but barriers for a whole block or within a warp may order its accesses."""
        return max(self.cluster) > 1 or any(
            item.opcode in ("mbarrier", "wgmma", "tensormap", "setmaxnreg")
            or item.is_partial_barrier
            or item.is_bulk_copy
            or "tensormap::generic" in item.modifiers
            for item in self.instructions
        )

    def locate(self, instruction: Instruction) -> str:
        """Where a user should look for the instruction."""
        return instruction.source or f"{self.origin}:{instruction.line}"
