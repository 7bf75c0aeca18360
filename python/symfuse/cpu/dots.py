"""Plans contractions on atoms: which atom takes one, and how its factors become words.

A `words` term has the elements of a factor at a few consecutive indices of the depth, packed in 32 bits.
In a step that holds one, that axis is counted in words. Sweeps, transposes and register tiles then treat
words as they treat any other value of 32 bits.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from symfuse.algebra import Axis, DType, Term, const, select, sliding
from symfuse.algebra.integers import converted
from symfuse.cpu.access import density, length
from symfuse.cpu.atoms import ATOMS, Atom
from symfuse.cpu.orientation import Form
from symfuse.cpu.plan import Words
from symfuse.sgraph.device import Device
from symfuse.tile.program import Contract, Load, Reduce, TileProgram


@dataclass(frozen=True)
class Packing:
    """A contraction on an atom. The form's factors are in the types of the atom's operands."""

    atom: Atom
    form: Form

    @property
    def words(self) -> Words:
        return Words(self.form.depths[-1], self.atom.group)


def _halved(term: Term) -> Term | None:
    """An f32 term as one of bf16, if it plainly is one."""
    match term:
        case Term("const", attr=value) if DType.BF16.fit(value) == value:
            return const(value, DType.BF16)
        case Term("cast", (source,)) if source.dtype is DType.BF16:
            return source
        case Term("cast", (source,)) if source.dtype.is_f8:
            return Term("cast", (term,), DType.BF16)
        case Term("select", (condition, *branches)):
            a, b = map(_halved, branches)
            return None if a is None or b is None else select(condition, a, b)
    return None


def _narrowed(atom: Atom, a: Term, b: Term) -> tuple[Term, Term] | None:
    """The factors in the atom's types, if those hold them."""
    if atom.operands[0].is_float:
        x, y = _halved(a), _halved(b)
        return None if x is None or y is None or a.dtype is not DType.F32 else (x, y)
    for order in (1, -1) if a.dtype is DType.I32 else ():
        if atom.dot.takes(*(a.bounds, b.bounds)[::order]):
            first, second = atom.operands[::order]
            return converted(a, first), converted(b, second)
    return None


def _first(names: Iterable[str], a: Term, b: Term) -> tuple[Atom, tuple[Term, Term]] | None:
    found = ((ATOMS[name], _narrowed(ATOMS[name], a, b)) for name in names)
    return next(((atom, factors) for atom, factors in found if factors), None)


def choices(program: TileProgram, device: Device) -> list[tuple[str, ...]]:
    """The sets of atoms worth ranking: the fastest for each contraction, and none."""
    names = [dot.name for dot in device.dots]
    taken = {found[0].name for node in program.contractions if (found := _first(names, *node.factors))}
    return list(dict.fromkeys([tuple(name for name in names if name in taken), ()]))


def packing(node: Reduce, form: Form, names: Iterable[str]) -> Packing | None:
    if not isinstance(node, Contract) or not form.factors or not (found := _first(names, *form.factors)):
        return None
    atom, factors = found
    depths = form.depths
    if form.lane not in depths and (length(depths[-1]) % atom.group or sliding.windows(*factors)):
        # A convolution's words hold channels: its taps are few, and neighbouring windows share them.
        depths = tuple(sorted(depths, key=length))
    if any(depths[-1] not in factor.free for factor in factors):
        return None
    return Packing(atom, replace(form, depths=depths, factors=factors))


def packed(factor: Term, words: Words) -> Term:
    return Term("words", (factor,), DType.I32, words)


def lies_in_words(factor: Term, words: Words) -> bool:
    """Whether a tensor has the factor's words as they are, so that they can be broadcast from it."""
    extent = words.axis.extent
    is_whole = isinstance(extent, int) and extent % words.group == 0
    return (
        is_whole and factor.op == "load" and not Load.of(factor).checks and density(factor, words.axis) == 1
    )


def in_words(tiles: Mapping[Axis, Any], words: Words | None) -> Mapping[Axis, Any]:
    """Tile sizes as a step counts them."""
    return {**tiles, words.axis: -(-tiles[words.axis] // words.group)} if words else tiles
