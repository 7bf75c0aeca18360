"""What both back ends need to know of a kernel's tile program, and the index arithmetic that they share."""

from collections.abc import Mapping
from dataclasses import dataclass

from symfuse.algebra import REDUCTIONS, Axis, Term, indices, ordered, walk
from symfuse.lower.builder import Elementwise, Index, ceil_div, maximum, minimum
from symfuse.sgraph.ir import Carry, Kernel, Loop


@dataclass(frozen=True)
class Contraction:
    """A sum over `depth` of `left * right`. Rows are the left operand's own axes, columns the right one's."""

    term: Term
    left: Term
    right: Term
    depth: Axis

    @property
    def batch(self) -> tuple[Axis, ...]:
        return ordered((self.left.free & self.right.free) - {self.depth})

    @property
    def rows(self) -> tuple[Axis, ...]:
        return ordered(self.left.free - self.right.free)

    @property
    def columns(self) -> tuple[Axis, ...]:
        return ordered(self.right.free - self.left.free)

    @property
    def transposed(self) -> "Contraction":
        return Contraction(self.term, self.right, self.left, self.depth)


def contraction(term: Term) -> Contraction | None:
    """The term as a contraction, if it is the sum of a product whose operands both move with its axis."""
    if term.op != "sum" or term.args[0].op != "mul":
        return None
    left, right = term.args[0].args
    return Contraction(term, left, right, term.attr) if term.attr in left.free & right.free else None


def contractions(*roots: Term) -> tuple[Contraction, ...]:
    """Every contraction in the terms, inner ones first."""
    return tuple(found for term in walk(*roots) if (found := contraction(term)))


def accumulation(loop: Loop, carry: Carry) -> tuple[Term, Term] | None:
    """(rest, reduction), where the update folds a reduction over the loop's tile into `rest`."""
    for rest, reduction in (
        (carry.update.args, carry.update.args[::-1]) if len(carry.update.args) == 2 else ()
    ):
        folds = reduction.is_reduction and REDUCTIONS[reduction.op].operator == carry.update.op
        if folds and reduction.attr == loop.axis:
            return rest, reduction
    return None


def varying(loop: Loop) -> frozenset[Term]:
    """The subterms of a loop's step that change from one step to the next. All others can be hoisted."""
    changing = {carry.state for carry in loop.carries}
    for term in walk(*(carry.update for carry in loop.carries), *(store.term for store in loop.stores)):
        if (isinstance(term.attr, Axis) and term.attr == loop.axis) or not changing.isdisjoint(term.args):
            changing.add(term)
    return frozenset(changing)


def whole_axes(kernel: Kernel) -> tuple[Axis, ...]:
    """The axes that are neither in the grid nor walked by a loop."""
    found = {term.attr for term in walk(*kernel.terms) if isinstance(term.attr, Axis)}
    found.update(axis for store in kernel.all_stores for axis in store.axes)
    return ordered(found - {*kernel.grid, *(loop.axis for loop in kernel.loops)})


def split_run(extent: Index, tile: int, parts: int, part: Index) -> tuple[Index, Index]:
    """The indices start <= i < stop of one part of a split axis. An empty run may have stop < start."""
    length = ceil_div(ceil_div(extent, tile), parts) * tile
    return part * length, minimum(part * length + length, extent)


Block = Mapping[Axis, tuple[Index, Index]]


def extreme(term: Term, block: Block, emit: Elementwise, highest: bool) -> Index | None:
    """A bound of an index over a block, given as each axis's (first, last) index; None if there is none."""
    if not term.free:
        return term.attr if term.op == "const" else emit(term)
    total: Index = 0
    for monomial, coefficient in indices.polynomial(term).items():
        moving = [atom for atom in monomial if atom.free]
        if moving and any(atom.op != "axis" or atom.attr not in block for atom in moving):
            return None
        if moving and any(atom.bounds[0] < 0 for atom in monomial):
            return None
        product: Index = coefficient
        for atom in monomial:
            product = product * (block[atom.attr][highest == (coefficient > 0)] if atom.free else emit(atom))
        total = total + product
    return total


def loop_range(kernel: Kernel, loop: Loop, block: Block, emit: Elementwise) -> tuple[Index, Index]:
    """The indices start <= i < stop that a block must visit; `start` is a multiple of the tile size.

    They are the block's run of a split axis, less what lies outside the windows of all its points.
    """
    assert kernel.schedule is not None
    tile = kernel.schedule.tiles[loop.axis.name]
    start: Index = 0
    stop = emit.extent(loop.axis.extent)
    if kernel.split and kernel.split.axis == loop.axis:
        start, stop = split_run(stop, tile, kernel.schedule.parts, block[kernel.split.part][0])
    if loop.window:
        if (first := extreme(loop.window[0], block, emit, highest=False)) is not None:
            start = maximum(start, maximum(first, 0) // tile * tile)
        if (end := extreme(loop.window[1], block, emit, highest=True)) is not None:
            stop = minimum(stop, ceil_div(maximum(end, 0), tile) * tile)
    return start, stop
