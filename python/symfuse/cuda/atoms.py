"""The table of atoms: each tensor-core instruction, with all that the planner and the model ask of it."""

from dataclasses import dataclass

from symfuse.algebra import DType
from symfuse.sgraph.device import Device

# The layouts give a warp at least this much of the depth at once: two bits to its lanes, two to registers.
LEAST_DEPTH = 16
_BYTES = {DType.I8: "s8", DType.U8: "u8", DType.F8E4M3: "e4m3", DType.F8E5M2: "e5m2"}


@dataclass(frozen=True)
class Atom:
    """A warp's product of 16 x `depth` by `depth` x 8, in the layouts of `distribute.Fragments`.

    One that four `warps` run together has 64 rows and any number of `columns`, and reads B, and A if that is
    not in registers, from shared memory. Only its own architecture has it.

    `rate` is its share of the device's `tensor_flops`. One that loses precision has a `rounding` for its
    operands, and is used only if the device's details set its `permit`.

    A factor may have the `other` type instead of `operand`, and the instruction then names them as `{a}` and
    `{b}`. One that is `coarse` keeps only about 14 bits of its sums, so they cover one step of a loop each,
    and are added up in f32.
    """

    instruction: str
    depth: int
    operand: DType
    accumulator: DType
    architecture: int
    rate: float = 1
    rounding: str = ""
    permit: str = ""
    warps: int = 1
    other: DType | None = None
    coarse: bool = False

    @property
    def operands(self) -> tuple[DType, ...]:
        return (self.operand, self.other) if self.other else (self.operand,)

    def spelled(self, a: DType, b: DType, columns: int = 8) -> str:
        return self.instruction.format(a=_BYTES.get(a), b=_BYTES.get(b), columns=columns)

    @property
    def least_depth(self) -> int:
        return max(self.depth, LEAST_DEPTH)


# A contraction takes the first that holds both its factors.
# fmt: off
ATOMS = [
    Atom("wgmma.mma_async.sync.aligned.m64n{columns}k32.s32.{a}.{b}", 32, DType.I8, DType.I32, 90, rate=2,
         warps=4, other=DType.U8),
    Atom("wgmma.mma_async.sync.aligned.m64n{columns}k32.f32.{a}.{b}", 32, DType.F8E4M3, DType.F32, 90, rate=2,
         warps=4, other=DType.F8E5M2, coarse=True),
    Atom("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16", 16, DType.F16, DType.F32, 90, warps=4),
    Atom("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.bf16.bf16", 16, DType.BF16, DType.F32, 90,
         warps=4),
    Atom("mma.sync.aligned.m16n8k32.row.col.s32.{a}.{b}.s32", 32, DType.I8, DType.I32, 80, rate=2,
         other=DType.U8),
    Atom("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 16, DType.F16, DType.F32, 80),
    Atom("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", 16, DType.BF16, DType.F32, 80),
    Atom("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 8, DType.F32, DType.F32, 80,
         rate=0.5, rounding="cvt.rna.tf32.f32", permit="tf32"),
]
# fmt: on
WIDE_ATOMS = tuple(atom for atom in ATOMS if atom.warps > 1)


def available(device: Device) -> tuple[Atom, ...]:
    """Those of one warp."""
    architecture = int(device.details["architecture"])
    known = (atom for atom in ATOMS if atom.warps == 1 and atom.architecture <= architecture)
    return tuple(atom for atom in known if not atom.permit or device.details.get(atom.permit) == 1)


def of_warpgroups(device: Device) -> tuple[Atom, ...]:
    """None if the code must be `portable` to later GPUs."""
    own = (atom for atom in WIDE_ATOMS if atom.architecture == device.details["architecture"])
    return () if device.details.get("portable") else tuple(own)
