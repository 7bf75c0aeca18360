"""Rewrites of a kernel that change no value, and suit the hardware or the planner."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache

from symfuse import algebra
from symfuse.algebra import (
    Axis,
    Definition,
    DType,
    Term,
    apply,
    const,
    rebuild,
    reduce,
    rewrite,
    select,
    walk,
)
from symfuse.lower import tile
from symfuse.sgraph.ir import Carry, Kernel, Loop


def prepare(kernel: Kernel) -> Kernel:
    kernel = _separate_whole_reductions(kernel)
    for at in range(len(kernel.loops)):
        for position in range(len(kernel.loops[at].carries)):
            kernel = _unscale_maximum(kernel, at, position)
    return kernel


def _each_store(stores: tuple[Definition, ...], change: Callable[[Term], Term]) -> tuple[Definition, ...]:
    return tuple(replace(store, term=change(store.term)) for store in stores)


def _each_loop(loop: Loop, change: Callable[[Term], Term], update: Callable[[Term], Term]) -> Loop:
    carries = tuple(
        replace(each, initial=change(each.initial), update=update(each.update)) for each in loop.carries
    )
    window = loop.window and (change(loop.window[0]), change(loop.window[1]))
    return Loop(loop.axis, carries, _each_store(loop.stores, change), window)


def _separate_whole_reductions(kernel: Kernel) -> Kernel:
    """Give a reduction over all of a tiled axis an axis of its own, so that each axis has one tile size."""
    tiled = {*kernel.grid, *(loop.axis for loop in kernel.loops)}
    taken = frozenset((*tiled, *tile.whole_axes(kernel)))

    def separating(axes: Collection[Axis]) -> Callable[[Term], Term]:
        def rule(node: Term) -> Term:
            if not node.is_reduction or node.attr not in axes:
                return node
            whole = algebra.transform.fresh(node.attr, taken)
            return reduce(node.op, whole, algebra.substitute(node.args[0], {node.attr: whole}))

        def change(term: Term) -> Term:
            clashes = any(node.is_reduction and node.attr in axes for node in walk(term))
            return rewrite(term, rule) if clashes else term

        return change

    loops = tuple(
        _each_loop(each, separating(tiled), separating(tiled - {each.axis})) for each in kernel.loops
    )
    return replace(kernel, loops=loops, stores=_each_store(kernel.stores, separating(tiled)))


@lru_cache(maxsize=4096)
def _factored(term: Term) -> tuple[float, Term]:
    """(c, x) with term = c * x, for a positive constant c that is drawn out of maxima, masks and differences."""
    if term.dtype is not DType.F32 or not term.args or term.op in ("load", "state", "cast"):
        return 1.0, term
    if term.op in ("mul", "div"):
        for value, factor in (term.args, term.args[::-1])[: 1 + (term.op == "mul")]:
            if factor.op == "const" and 1e-20 < factor.attr < 1e20:
                scale, rest = _factored(value)
                return scale * (factor.attr if term.op == "mul" else 1 / factor.attr), rest
    if term.op in ("max", "maximum", "sub", "select"):
        values = term.args[term.op == "select" :]
        parts = {each: _factored(each) for each in values if each.op != "const" or math.isfinite(each.attr)}
        if len(scales := {scale for scale, _ in parts.values()}) == 1:
            return scales.pop(), rebuild(
                term, (parts[each][1] if each in parts else each for each in term.args)
            )
    return 1.0, term


def _unscale_maximum(kernel: Kernel, at: int, position: int) -> Kernel:
    """Carry the maximum of x where the kernel carries that of c * x.

    Then exp(c * x - maximum) is 2^((x - maximum) * c log2 e): one subtraction and one product an element. A
    single fma would save one more, but its result is not zero at the maximum, and overflows for large x.
    """
    loop = kernel.loops[at]
    carry = loop.carries[position]
    found, lowest = tile.accumulation(loop, carry), DType.F32.limits[0]
    if not found or found[0] is not carry.state or found[1].op != "max" or carry.initial.op != "const":
        return kernel
    scale, unscaled = _factored(found[1])
    if not scale < 1 or carry.initial.attr > lowest:
        return kernel
    factor, state = const(scale, DType.F32), carry.state
    raised = apply("maximum", state, unscaled)

    def exponent(node: Term) -> Term:
        """exp(c * x - maximum), for the old or the new maximum, as exp(c * (x - unscaled maximum))."""
        if node.op != "exp" or node.args[0].op != "sub":
            return node
        sides = [unscale.get(side) for side in node.args[0].args]
        if sides[1] is not None and sides[0] is None and _factored(node.args[0].args[0])[0] == scale:
            sides[0] = _factored(node.args[0].args[0])[1]
        return node if sides[0] is None or sides[1] is None else apply("exp", (sides[0] - sides[1]) * factor)

    # The stand-ins show whether any use of the maximum is left that needs its true value.
    old, new = (algebra.state(f"{state.attr} {age}", algebra.ordered(state.free), DType.F32) for age in "01")
    unscale = {state: old, carry.update: new}
    others = []
    for other in loop.carries:
        exponents = {node: exponent(node) for node in walk(other.update) if node.op == "exp"}
        update = algebra.replace(other.update, {key: it for key, it in exponents.items() if it is not key})
        if other is not carry and state in set(walk(update)):
            return kernel
        others.append(replace(other, update=algebra.replace(update, {old: state, new: raised})))
    others[position] = Carry(state, carry.initial, raised, carry.meaning)

    def final(term: Term) -> Term:
        return algebra.replace(term, {state: select(state <= lowest, state, state * factor)})

    later = (_each_loop(each, final, final) for each in kernel.loops[at + 1 :])
    loops = (*kernel.loops[:at], replace(loop, carries=tuple(others)), *later)
    return replace(kernel, loops=loops, stores=_each_store(kernel.stores, final))
