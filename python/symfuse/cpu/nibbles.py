"""A 4-bit weight becomes a float by one permutation, where a register holds all 16 that it can become."""

from functools import lru_cache

from symfuse.algebra import DType, Term
from symfuse.cpu.atoms import intrinsic
from symfuse.cpu.scratch import held_type
from symfuse.cpu.vectors import numbers
from symfuse.lower.builder import Value, cast
from symfuse.tile.program import surface

ENTRIES = 16
_PLAIN = {"const", "cast", "add", "sub", "neg", "xor"}


@lru_cache(maxsize=1024)
def key_of(term: Term) -> Term | None:
    """The 4-bit load that alone decides a conversion to a float."""
    if held_type(term.dtype) is not DType.F32 or not term.args[0].dtype.is_integer:
        return None
    match [part for part in surface(term) if part.op not in _PLAIN]:
        case [load] if load.op == "load" and load.dtype.bits == 4:
            return load
    return None


def every_value(dtype: DType) -> Value:
    """In the order of their bits."""
    wrap = ENTRIES * (dtype is DType.I4)
    return numbers([bits - wrap * (bits >= ENTRIES // 2) for bits in range(ENTRIES)], held_type(dtype))


def look_up(table: Value, keys: Value) -> Value:
    """Only the low four bits of a key count, so LLVM drops the mask that cleared the others."""
    return intrinsic("llvm.x86.avx512.permvar.sf.512", table, table, cast(keys, DType.I32))
