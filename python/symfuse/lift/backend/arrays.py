"""Loads as slices and windows, and sums of products as matmul, einsum or correlation."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace

from symfuse.algebra import Axis, DType, Tensor, Term, apply, cast, identity, index, indices, ordered, select
from symfuse.lift.backend import code
from symfuse.lift.backend.code import Code, fill, infix, listing, literal
from symfuse.lift.backend.elements import Array, Elements, union
from symfuse.lift.backend.prepare import is_padded, parameter_name
from symfuse.lift.synthesis.extremes import is_number
from symfuse.lift.synthesis.facts import all_of, conjuncts
from symfuse.lift.synthesis.layout import Digit, Layout, layout_of
from symfuse.lift.synthesis.prefixes import Prefix, as_prefix
from symfuse.lift.synthesis.simplify import simplify

_ALL = literal(":")


@dataclass(frozen=True)
class Slicing:
    """Subscripts whose result, reshaped to the digits' extents and reversed where they are, is a load."""

    subscripts: tuple[Code, ...]
    digits: tuple[Digit, ...]
    reshapes: bool

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(digit.axis for digit in self.digits)


class Arrays(Elements):
    def layouts(self, subscripts: Sequence[Term]) -> list[Layout] | None:
        """Each dimension's layout, if the subscripts are affine and no axis is in two of them."""
        found = [layout_of(subscript, ordered(subscript.free)) for subscript in subscripts]
        axes = [axis for subscript in subscripts for axis in subscript.free]
        return None if None in found or len(set(axes)) < len(axes) else list(filter(None, found))

    def slicing(self, layouts: Sequence[Layout], shape: Sequence[Term]) -> Slicing:
        """Slices for the dimensions that allow one; the others are left whole."""
        subscripts = []
        for layout, length in zip(layouts, shape):
            if not layout.digits or layout.step is None:
                subscripts.append(_ALL if layout.digits else self.plain(layout.start))
                continue
            step = layout.digits[-1].stride
            stop = layout.start + math.prod((self.length(digit.axis) for digit in layout.digits), start=step)
            whole = stop is length and self.facts.holds(layout.start >= 0)
            ends = [
                None if layout.start is index(0) else layout.start,
                None if whole else stop,
                *[step] * (step.attr != 1),
            ]
            parts = [literal("") if end is None else self.plain(end) for end in ends]
            template = ":".join(f"{{{place}}}" for place in range(len(parts)))
            subscripts.append(
                _ALL if ends == [None, None] else replace(fill(template, *parts), cheap=True, fragment=True)
            )
        digits = tuple(digit for layout in layouts for digit in layout.digits)
        return Slicing(tuple(subscripts), digits, any(len(layout.digits) > 1 for layout in layouts))

    def is_sliced(self, layouts: Sequence[Layout]) -> bool:
        return all(layout.step for layout in layouts)

    def has_windows(self, layouts: Sequence[Layout]) -> bool:
        """Whether the framework can view the dimensions that are not slices, if strides are not negative."""
        strided = [layout for layout in layouts if layout.step is None]
        if strided and (
            self.framework.spelling("windows") is None or any(len(layout.digits) < 2 for layout in strided)
        ):
            return False
        inside = self.facts.within(*(digit.axis for layout in layouts for digit in layout.digits))
        return all(inside.assume(digit.stride >= 0) for layout in strided for digit in layout.digits)

    def view(self, array: Code, layouts: Sequence[Layout], shape: Sequence[Term]) -> Array:
        """The elements with a dimension for each digit, not yet reversed."""
        slicing = self.slicing(layouts, shape)
        subscripts = list(slicing.subscripts)
        while subscripts and subscripts[-1] is _ALL:
            subscripts.pop()
        if subscripts:
            array = fill("{0}[{1}]", array, listing(subscripts), cheap=True)
        kept = [layout for layout in layouts if layout.digits]
        for place, layout in reversed(list(enumerate(kept))):
            if layout.step is None:
                strides = listing((self.plain(digit.stride) for digit in layout.digits), "()")
                extents = self.shape([digit.axis for digit in layout.digits])
                array = self.call(
                    "windows", array, literal(place), self.plain(layout.start), extents, strides
                )
        if any(len(layout.digits) > 1 and layout.step for layout in layouts):
            array = self.call("reshape", array, self.shape(slicing.axes))
        return Array(array, slicing.axes, view=True)

    def flipped(self, array: Code, digits: Sequence[Digit]) -> Code:
        for place, digit in enumerate(digits):
            if digit.backward:
                array = self.call("flip", array, literal([place]), literal(place))
        return array

    def load(self, term: Term) -> Array:
        return self.elements(self.names[parameter_name(term.attr)], term.attr, term.args)

    def elements(self, array: Code, tensor: Tensor, subscripts: Sequence[Term]) -> Array:
        layouts, shape = self.layouts(subscripts), list(map(index, tensor.shape))
        if layouts is None or not self.has_windows(layouts):
            return self._gather(array, tensor, subscripts)
        if is_padded(tensor):
            if any(node.dtype is not DType.INDEX for layout in layouts for node in _atoms(layout.start)):
                return self._gather(array, tensor, subscripts)
            for place, layout in enumerate(layouts):
                reach = sum(
                    (digit.stride * (self.length(digit.axis) - 1) for digit in layout.digits), index(1)
                )
                ends = map(self.plain, (layout.start, layout.start + reach))
                array = fill("padded({0}, {1}, {2}, {3})", array, literal(place), *ends)
                layouts[place], shape[place] = replace(layout, start=index(0)), reach
        view = self.view(array, layouts, shape)
        return replace(
            view, code=self.flipped(view.code, [digit for layout in layouts for digit in layout.digits])
        )

    def _gather(self, array: Code, tensor: Tensor, subscripts: Sequence[Term]) -> Array:
        positions = self.array(indices.flatten(subscripts, tensor.shape))
        if len(subscripts) > 1:
            array = self.call("reshape", array, literal((-1,)))
        if is_padded(tensor):
            count = index(indices.volume(tensor.shape))
            array = fill("padded({0}, 0, 0, {1})", array, self.plain(count + 1))
            positions = replace(positions, code=self.call("clip", positions.code, self.plain(count)))
        return Array(self.call("take", array, positions.code), positions.axes, view=not positions.axes)

    def reduction(self, term: Term) -> Array:
        if (prefix := as_prefix(term)) is not None:
            return self._prefix_sum(prefix)
        axes, body = [term.attr], term.args[0]
        while term.op == body.op == "sum":
            axes, body = [*axes, body.attr], body.args[0]
        if term.op != "sum" or term.dtype not in self.framework.contracts or not body.free >= set(axes):
            return self._reduced(term, body, axes)
        factors = _masked_factors(body, axes)
        if len(varying := [factor for factor in factors if not factor.free.isdisjoint(axes)]) < 2:
            return self._reduced(term, body, axes)
        total = self._contract(varying, axes)
        for factor in (self.array(factor) for factor in factors if factor.free.isdisjoint(axes)):
            kept = union([total, factor])
            total = Array(infix("*", self.along(total, kept), self.along(factor, kept)), kept)
        if not term.dtype.is_float or (len(factors) == 2 and body.op != "select"):
            return total
        # Regrouping may overflow, and a mask does not hide an infinity in another factor.
        literally = self.ordered(self._reduced(term, body, axes), total.axes)
        return Array(code.choice(fill("is_finite({0})", total.code), total.code, literally), total.axes)

    def _prefix_sum(self, prefix: Prefix) -> Array:
        """The totals of the first 0, 1, 2 ... elements are an array, which is read at the count."""
        axis, element = prefix.axis, self.array(prefix.element)
        kept = tuple(other for other in element.axes if other != axis)
        totals = fill("prefix_sums({0})", self.full(element, (*kept, axis)), hint="totals")
        inside = self.facts.within(*ordered(prefix.count.free))
        count = simplify(apply("minimum", apply("maximum", prefix.count, 0), self.length(axis)), inside)
        shape = (*map(self.length, kept), self.length(axis) + 1)
        return self.elements(
            totals, Tensor("totals", shape, prefix.element.dtype), (*map(index, kept), count)
        )

    def _reduced(self, term: Term, body: Term, axes: list[Axis]) -> Array:
        name = f"{term.op} of numbers"
        skips_nan = bool(self.framework.spelling(name)) and body.op == "select" and body.dtype.is_float
        skips_nan = skips_nan and body.args[::2] == (is_number(body.args[1]), identity(term.op, term.dtype))
        value = self.array(body.args[1] if skips_nan else body)
        everything = (*value.axes, *(axis for axis in axes if axis not in value.axes))
        places = tuple(place for place, axis in enumerate(everything) if axis in axes)
        arguments = self.full(value, everything), literal(places if places[1:] else places[0])
        kept = tuple(axis for axis in everything if axis not in axes)
        if term.op in ("sum", "prod"):
            operation = term.op if term.dtype.is_float else f"integer {term.op}"
            return Array(self.call(operation, *arguments, self.dtype(term.dtype), hint="total"), kept)
        some = simplify(index(term.attr.extent) > 0, self.facts)
        hint = {"max": "largest", "min": "smallest"}.get(term.op, "position")
        extreme = self.call(name if skips_nan else term.op, *arguments, hint=hint)
        if skips_nan or (some.op == "const" and some.attr):
            return Array(extreme, kept)
        neutral = self.array(identity(term.op, DType.I64 if term.dtype is DType.INDEX else term.dtype))
        if self.framework.spelling(f"{term.op} of few"):
            return Array(self.call(f"{term.op} of few", *arguments, neutral.code, hint=extreme.hint), kept)
        return Array(code.choice(self.plain(some), extreme, self.full(neutral, kept)), kept, view=True)

    def _contract(self, operands: list[Term], summed: list[Axis]) -> Array:
        if len(operands) == 2 and len(summed) == 1 and (found := self._correlation(operands, summed[0])):
            return found
        arrays = [self.array(operand) for operand in operands]
        everything = list(dict.fromkeys(axis for array in arrays for axis in array.axes))
        kept = tuple(axis for axis in everything if axis not in summed)
        ranks = {len(array.axes) for array in arrays}
        if (
            len(arrays) == 2
            and len(summed) == 1
            and [*set(arrays[0].axes) & set(arrays[1].axes)] == summed
            and ranks <= {1, 2}
            and (self.framework.vector_matmul or ranks == {2})
        ):
            left, right = (
                self.ordered(arrays[0], (*kept, *summed)),
                self.ordered(arrays[1], (*summed, *kept)),
            )
            return Array(replace(infix("@", left, right), hint="product"), kept)
        letters = dict(zip((*kept, *summed), string.ascii_lowercase[8:] + string.ascii_uppercase))
        *inputs, output = (
            "".join(letters[axis] for axis in axes) for axes in (*(a.axes for a in arrays), kept)
        )
        formula = literal(f'"{",".join(inputs)}->{output}"')
        return Array(
            self.call("einsum", formula, listing(array.code for array in arrays), hint="product"), kept
        )

    def _correlation(self, operands: list[Term], tap: Axis) -> Array | None:
        """sum over k of x[start + i + k] * h[k], or with x[start + i - k]."""
        weights, signal = sorted(operands, key=lambda operand: len(operand.free))
        if weights.free != {tap} or signal.op != "load" or len(signal.args) != 1 or not signal.dtype.is_float:
            return None
        layouts = self.layouts(signal.args)
        digits = {digit.axis: digit for digit in layouts[0].digits} if layouts else {}
        if (
            not layouts
            or len(digits) != 2
            or tap not in digits
            or any(d.stride is not index(1) for d in digits.values())
        ):
            return None
        (out,) = set(digits) - {tap}
        some = simplify(all_of(index(axis.extent) > 0 for axis in (out, tap)), self.facts)
        saved, self.facts = self.facts, self.facts.given(some)
        reach = Axis("#reach", self.length(out) + self.length(tap) - 1)
        samples = self.array(signal.attr[layouts[0].start + reach]).code
        kernel = self.flipped(self.array(weights).code, [digits[tap]])
        result = self.flipped(self.call("correlate", samples, kernel, hint="filtered"), [digits[out]])
        self.facts = saved
        if some.op != "const" or not some.attr:
            result = code.choice(
                self.plain(some), result, self.call("zeros", self.shape([out]), self.dtype(signal.dtype))
            )
        return Array(result, (out,))


def _atoms(term: Term) -> list[Term]:
    return (
        [term, *(atom for arg in term.args for atom in _atoms(arg))] if term.dtype is DType.INDEX else [term]
    )


def _product(term: Term) -> list[Term]:
    """The two sides of a product, or the term alone."""
    if term.op == "mul":
        return list(term.args)
    inner = _product(term.args[0]) if term.op in ("neg", "cast") and term.dtype.is_float else []
    if len(inner) < 2 or not inner[0].dtype.is_float:
        return [term]
    return [-inner[0], inner[1]] if term.op == "neg" else [cast(factor, term.dtype) for factor in inner]


def _factors(term: Term, summed: Sequence[Axis]) -> list[Term]:
    """A product's factors.

    The source's grouping keeps a product in range. So only one side is taken apart, and only if it is an
    outer product or the other side can leave the sum.
    """
    factors = _product(term)
    if len(factors) == 1:
        return factors
    for side, other in (factors, factors[::-1]):
        inner = _factors(side, summed)
        if inner[1:] and (other.free.isdisjoint(summed) or all(factor.free < side.free for factor in inner)):
            return [*inner, other]
    return factors


def _masked_factors(term: Term, summed: Sequence[Axis]) -> list[Term]:
    """As `_factors`. Masking one factor that has a test's axes is enough while the others are finite."""
    if term.op != "select" or term.args[2].op != "const" or term.args[2].attr != 0:
        return _factors(term, summed)
    factors = sorted(
        _masked_factors(term.args[1], summed), key=lambda factor: (factor.op == "load", -len(factor.free))
    )
    masks: list[list[Term]] = [[] for _ in factors]
    for test in conjuncts(term.args[0]):
        fitting = [mask for mask, factor in zip(masks, factors) if test.free <= factor.free]
        if not fitting:
            return [term]
        fitting[0].append(test)
    return [select(all_of(mask), factor, 0) for mask, factor in zip(masks, factors)]
