"""The table of atoms: each dot-product instruction, with all that the planner and the model ask of it.

An atom multiplies the narrow elements of two vectors, and adds the products in each 32-bit lane to that
lane's accumulator. The elements that share a lane are a *word*.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from symfuse.algebra import DType
from symfuse.cpu.vectors import regrouped
from symfuse.lower.builder import Value, compute, constant
from symfuse.sgraph.device import Dot

Step = Callable[[str, Value, Value, Value], Value]


def intrinsic(name: str, result: Value, *operands: Value) -> Value:
    """A call of LLVM's, whose result is like `result`."""
    sizes = {"op_bundle_sizes": "array<i32>", "operandSegmentSizes": f"array<i32: {len(operands)}, 0>"}
    return compute("llvm.call_intrinsic", operands, result.dtype, result.shape, intrin=f'"{name}"', **sizes)


def _accumulating(name: str, total: Value, a: Value, b: Value) -> Value:
    return intrinsic(name, total, total, a, b)


def _pairs(name: str, total: Value, a: Value, b: Value) -> Value:
    return total + intrinsic(name, total, a, b)


def _pairs_of_pairs(name: str, total: Value, a: Value, b: Value) -> Value:
    ones = constant(1, DType.I16, (2 * total.shape[0],))
    return _pairs(_PMADDWD[total.shape[0]][1], total, intrinsic(name, ones, a, b), ones)


@dataclass(frozen=True)
class Atom:
    """`forms` has, for each number of lanes, the feature that the target needs, and the intrinsic.

    A step takes the time of `cost` fused multiply-adds, and `spare` registers. One that adds two products
    in 16 bits has a `limit`, and is used only where the factors' ranges show that they cannot pass it.
    """

    name: str
    operands: tuple[DType, DType]
    forms: Mapping[int, tuple[str, str]]
    step: Step = _accumulating
    cost: float = 1
    spare: int = 0
    limit: int | None = None

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def group(self) -> int:
        """The elements of a word."""
        return 32 // self.operands[0].bits

    @property
    def dot(self) -> Dot:
        left, right = self.operands
        return Dot(self.name, left.spelling, right.spelling, self.group / self.cost, self.limit)

    def __call__(self, total: Value, left: Value, right: Value) -> Value:
        """`total` plus the products of two vectors of words."""
        a, b = (regrouped(words, dtype) for words, dtype in zip((left, right), self.operands))
        return self.step(self.forms[total.shape[0]][1], total, a, b)


def _vnni(name: str) -> dict[int, tuple[str, str]]:
    stem = f"llvm.x86.avx512.{name}"
    return {8: ("avxvnni", f"{stem}.256"), 16: ("avx512vnni", f"{stem}.512")}


def _neon(name: str, feature: str) -> dict[int, tuple[str, str]]:
    return {4: (feature, f"llvm.aarch64.neon.{name}")}


_PMADDWD = {
    4: ("sse2", "llvm.x86.sse2.pmadd.wd"),
    8: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    16: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
}
_PMADDUBSW = {
    4: ("ssse3", "llvm.x86.ssse3.pmadd.ub.sw.128"),
    8: ("avx2", "llvm.x86.avx2.pmadd.ub.sw"),
    16: ("avx512bw", "llvm.x86.avx512.pmaddubs.w.512"),
}
_U8, _I8, _I16, _BF16 = DType.U8, DType.I8, DType.I16, DType.BF16

# A contraction takes the first that holds both its factors.
_ATOMS = [
    Atom("vpdpbusd", (_U8, _I8), _vnni("vpdpbusd")),
    Atom("vpdpbssd", (_I8, _I8), {8: ("avxvnniint8", "llvm.x86.avx2.vpdpbssd.256")}),
    Atom("sdot", (_I8, _I8), _neon("sdot", "dotprod")),
    Atom("udot", (_U8, _U8), _neon("udot", "dotprod")),
    Atom("usdot", (_U8, _I8), _neon("usdot", "i8mm")),
    Atom("vpdpwssd", (_I16, _I16), _vnni("vpdpwssd")),
    Atom("vpmaddubsw", (_U8, _I8), _PMADDUBSW, _pairs_of_pairs, cost=2.1, spare=2, limit=32767),
    Atom("vpmaddwd", (_I16, _I16), _PMADDWD, _pairs, cost=1.35, spare=1),
    Atom("vdpbf16ps", (_BF16, _BF16), {16: ("avx512bf16", "llvm.x86.avx512bf16.dpbf16ps.512")}),
]

ATOMS = {atom.name: atom for atom in _ATOMS}


def available(features: Collection[str], lanes: int) -> list[Atom]:
    return [atom for atom in _ATOMS if lanes in atom.forms and atom.forms[lanes][0] in features]
