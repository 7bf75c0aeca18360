"""Facts about a reduction's operands that the planner and the cost model share."""

from collections import defaultdict
from functools import lru_cache

from symfuse.algebra import OPERATORS, Axis, DType, Term, cast, const, index, select
from symfuse.algebra.integers import converted, within
from symfuse.cuda.atoms import Atom
from symfuse.cuda.elements import HALVES
from symfuse.tile.program import Contract, Reduce, TileProgram, surface

# The hardware approximates these, in far fewer instructions than the operator table's costs.
_APPROXIMATED = {"exp": 3, "div": 5, "rsqrt": 4, "tanh": 16}
_KEEP_ZERO = ("cast", "rounded", "neg", "abs", "add", "sub", "mul")


def instructions(term: Term) -> float:
    """Roughly how many instructions a thread issues for one element of a term's own operator."""
    if term.op == "cast":
        return 0.5
    if term.op not in OPERATORS or term.op == "rounded" or term.dtype is DType.INDEX:
        return 0
    return _APPROXIMATED.get(term.op) or max(1, OPERATORS[term.op].cost)


def factors(node: Reduce) -> tuple[Term, ...]:
    """Those of a contraction, if a multiply-add takes them."""
    has_instruction = node.value.dtype.is_float or node.value.dtype is DType.I32
    return node.factors if isinstance(node, Contract) and has_instruction else ()


def feeding(program: TileProgram) -> dict[Term, frozenset[Axis]]:
    """For each reduction that is an operand of a contraction, its axes that are that contraction's depth."""
    carries = (carry for loop in program.loops for carry in loop.carries)
    totals = {carry.state: carry.accumulation.reduce.value for carry in carries if carry.accumulation}
    fed: dict[Term, frozenset[Axis]] = defaultdict(frozenset)
    for product in program.contractions:
        if len({factor.free for factor in factors(product)}) == 2:
            for term in surface(*product.factors):
                fed[totals.get(term, term)] |= term.free.intersection(product.axes)
    return fed


def narrowed(term: Term, dtype: DType) -> Term | None:
    """The same value as a term of a narrow type, if it is plainly exact there."""
    match term:
        case _ if term.dtype is dtype:
            return term
        case _ if dtype.is_integer:
            return converted(term, dtype) if within(term.bounds, dtype) else None
        case Term(op="const", attr=value) if dtype.fit(value) == value:
            return const(value, dtype)
        case Term(op="cast", args=(Term(op="cast", args=(source,)) as inner,)) if inner.dtype is dtype:
            exact = narrowed(source, dtype) if source.dtype.is_float else None
            return inner if exact is None else exact
        case Term(op="cast", args=(inner,)) if inner.dtype is dtype:
            return inner
        # Both 16-bit floats hold every integer and every float of 8 bits.
        case Term(op="cast", args=(inner,)) if dtype.bits >= 16 and inner.dtype.bits <= 8:
            return Term("cast", (term,), dtype)
        case Term(op="cast", args=(Term(op="cast", args=(source,)) as inner,)) if source.dtype is dtype:
            # It was widened in two steps.
            return source if inner.dtype.is_float and inner.dtype.bits > dtype.bits else None
        case Term(op="select", args=(condition, *branches)):
            a, b = (narrowed(branch, dtype) for branch in branches)
            return None if a is None or b is None else select(condition, a, b)
    return None


def _in_any(term: Term, dtypes: tuple[DType, ...]) -> Term | None:
    return next((found for dtype in dtypes if (found := narrowed(term, dtype)) is not None), None)


def as_stored(term: Term) -> Term:
    """A term with the same bits. Tensors hold unsigned integers as signed ones."""
    keeps_bits = term.op == "cast" and term.dtype.is_integer and term.args[0].dtype.is_integer
    return term.args[0] if keeps_bits and term.args[0].dtype.bits == term.dtype.bits else term


@lru_cache(maxsize=4096)
def on_atom(node: Reduce, atoms: tuple[Atom, ...]) -> tuple[Atom, tuple[Term, Term]] | None:
    """The first atom that can do a contraction, and the factors in the atom's type."""
    if not isinstance(node, Contract) or node.factors[0].free == node.factors[1].free:
        return None
    for atom in (atom for atom in atoms if atom.accumulator is node.value.dtype):
        a, b = (_in_any(factor, atom.operands) for factor in node.factors)
        if a is not None and b is not None:
            return atom, (a, b)
    return None


def inside(axis: Axis) -> Term:
    """Whether an element of a ragged tile exists. The algebra would fold this to true."""
    return Term("lt", (index(axis), index(axis.extent)), DType.BOOL)


def masked(term: Term, axis: Axis, fill: float) -> Term:
    """The term, with `fill` past the end of the axis."""
    if fill == 0 and _is_zero_outside(term, axis):
        return term
    # Under the rounding, the mask does not keep two halves from being converted at once.
    if term.op == "cast" and term.dtype in HALVES:
        return cast(masked(term.args[0], axis, fill), term.dtype)
    return select(inside(axis), term, const(fill, term.dtype))


def _is_zero_outside(term: Term, axis: Axis) -> bool:
    match term:
        case Term(op="load"):
            return axis in term.free
        case Term(op="select", args=(_, *branches)):
            return all(_is_zero_outside(branch, axis) for branch in branches)
        case Term(op="const", attr=0):
            return True
    return term.op in _KEEP_ZERO and all(_is_zero_outside(arg, axis) for arg in term.args)
