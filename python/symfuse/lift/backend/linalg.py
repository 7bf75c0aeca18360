"""Terms as linalg on tensors: one `linalg.generic` for each reduction, and one for each result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import linalg, tensor

from symfuse.algebra import (
    REDUCTIONS,
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    canonical,
    cast,
    index,
    ordered,
    replace,
)
from symfuse.algebra.reductions import Reduction
from symfuse.lift.backend.formulas import signed_power, written_out
from symfuse.lift.backend.prepare import is_padded, padded, parameter_name
from symfuse.lift.synthesis.facts import all_of, in_range, is_positional
from symfuse.lift.synthesis.layout import Layout, layout_of
from symfuse.lift.synthesis.prefixes import Prefix, as_prefix
from symfuse.lower import builder
from symfuse.lower.builder import Index, Value, constant, create

_LIBRARY = {"libm_fmod": "arith.remf", "libm_fmax": "arith.maxnumf", "libm_fmin": "arith.minnumf"}
_LACKING = "libm_hypot", "libm_mod", "libm_floor_divide"
_LACKING_IN_F32 = "libm_cbrt", "libm_cosh", "libm_fma"


@dataclass(frozen=True)
class Operand:
    """A tensor, and for each of its dimensions the stride of every axis that moves along it."""

    tensor: ir.Value
    steps: tuple[Mapping[Axis, int], ...]


def tensor_type(shape: Sequence[Index], dtype: DType) -> ir.Type:
    return ir.RankedTensorType.get(_static(shape), builder.element_type(dtype))


def _static(numbers: Sequence[Index]) -> list[int]:
    return [number if isinstance(number, int) else ir.ShapedType.get_dynamic_size() for number in numbers]


def _dynamic(numbers: Sequence[Index]) -> list[ir.Value]:
    return [number.ir for number in numbers if isinstance(number, Value)]


def _slice_arguments(*lists: Sequence[Index]) -> list[object]:
    return [*map(_dynamic, lists), *map(_static, lists)]


def _storable(term: Term) -> Term:
    """Tensors hold no indices."""
    return Term("cast", (term,), DType.I64) if term.dtype is DType.INDEX else term


def tied(array: ir.Value, shape: Sequence[Index]) -> ir.Value:
    """The array, with its lengths known to IREE again."""
    unknown = [builder.as_value(length) for at, length in enumerate(shape) if array.type.is_dynamic_dim(at)]
    return create("flow.tensor.tie_shape", [array, *unknown], [array.type]).result if unknown else array


def opaque(array: ir.Value, shape: Sequence[Index]) -> ir.Value:
    """The array in a buffer of its own."""
    return tied(create("util.optimization_barrier", [array], [array.type]).result, shape)


def _groups(layouts: Sequence[Layout]) -> list[list[int]]:
    """Which dimensions of the unflattened tensor make up each of the flat one's."""
    places = iter(range(sum(max(1, len(layout.digits)) for layout in layouts)))
    return [[next(places) for _ in layout.digits or [None]] for layout in layouts]


def is_slice(layout: Layout) -> bool:
    return layout.step is not None and not any(digit.backward for digit in layout.digits)


class Scalars(builder.Elementwise):
    """Element-wise operators, with the math library's."""

    def operate(self, term: Term) -> Value:
        if (formula := written_out(term, _LACKING + _LACKING_IN_F32 * (term.dtype is DType.F32))) is not term:
            return self(formula)
        if term.op == "libm_erfc" and term.dtype is DType.F32:
            return self(cast(apply(term.op, cast(term.args[0], DType.F64)), DType.F32))
        if term.op == "pow" and term.args[0].op != "abs" and term.args[0].bounds[0] <= 0:
            return self(signed_power(*term.args))
        if not term.op.startswith("libm_"):
            return super().operate(term)
        name = _LIBRARY.get(term.op) or f"math.{term.op.removeprefix('libm_')}"
        shape = max((self(arg).shape for arg in term.args), key=len)
        return builder.compute(
            name, [builder.as_value(self(arg), shape=shape) for arg in term.args], term.dtype, shape
        )


class Tensors(Scalars):
    """Emits whole tensors. `arrays` holds each by name, and `fixed` the lengths that are known."""

    def __init__(
        self, known: Mapping[Term, Value], arrays: Mapping[str, ir.Value], fixed: Mapping[Term, Term]
    ) -> None:
        super().__init__(known)
        self.arrays, self.fixed = dict(arrays), fixed
        self._reduced: dict[Term, ir.Value] = {}

    def inner(self) -> Tensors:
        """For a region of its own, whose values are not visible after it."""
        return Tensors(self.known, self.arrays, self.fixed)

    def leaf(self, term: Term) -> Value:
        """A load or a reduction that decides a size."""
        stored = Value(tensor.extract(self.tabulate(term, ()), []), _storable(term).dtype)
        return builder.cast(stored, term.dtype)

    def number(self, term: Term) -> Index:
        term = replace(term, self.fixed)
        return term.attr if term.op == "const" else self(term)

    def length(self, axis: Axis) -> Index:
        return (
            builder.maximum(self.number(index(axis.extent)), 0)
            if index(axis.extent).bounds[0] < 0
            else self.number(index(axis.extent))
        )

    def empty(self, shape: Sequence[Index], dtype: DType) -> ir.Value:
        return create("tensor.empty", _dynamic(shape), [tensor_type(shape, dtype)]).result

    def filled(self, shape: Sequence[Index], value: Value) -> ir.Value:
        return linalg.fill(value.ir, outs=[self.empty(shape, value.dtype)])

    def _window(self, layouts: Sequence[Layout]) -> tuple[list[Index], list[Index], list[Index]]:
        """The offsets, sizes and strides of the slice that some layouts reach."""
        sizes: list[Index] = []
        for layout in layouts:
            lengths = [self.length(digit.axis) for digit in layout.digits]
            if is_slice(layout):
                sizes.append(math.prod(lengths))
            else:
                reach = sum(
                    (digit.stride.attr * (length - 1) for digit, length in zip(layout.digits, lengths)), 1
                )
                sizes.append(builder.maximum(reach, 0))
        return (
            [self.number(layout.start) for layout in layouts],
            sizes,
            [layout.step if is_slice(layout) and layout.step else 1 for layout in layouts],
        )

    def _is_whole(self, layouts: Sequence[Layout], shape: Sequence[Term]) -> bool:
        return all(
            layout.step == 1
            and layout.start is index(0)
            and replace(layout.spans[0], self.fixed) is replace(length, self.fixed)
            for layout, length in zip(layouts, shape)
        )

    def view(self, load: Term) -> Operand | None:
        """A load as a slice and an indexing map, if it is affine with constant, positive steps."""
        layouts = list(filter(None, (layout_of(arg, ordered(arg.free)) for arg in load.args)))
        if (
            is_padded(load.attr)
            or len(layouts) < len(load.args)
            or not all(is_positional(layout.start) for layout in layouts)
        ):
            return None
        for layout in layouts:
            if not is_slice(layout) and any(
                digit.backward or digit.stride.op != "const" for digit in layout.digits
            ):
                return None
        array, (offsets, sizes, strides) = self.arrays[load.attr.name], self._window(layouts)
        if not self._is_whole(layouts, list(map(index, load.attr.shape))):
            array = tensor.extract_slice(
                tensor_type(sizes, load.dtype), array, *_slice_arguments(offsets, sizes, strides)
            )
        steps: list[Mapping[Axis, int]] = []
        shape: list[Index] = []
        groups = []
        for layout, size in zip(layouts, sizes):
            if is_slice(layout) and layout.digits:
                own: list[Mapping[Axis, int]] = [{digit.axis: 1} for digit in layout.digits]
                shape += [self.length(digit.axis) for digit in layout.digits]
            else:
                own = [{digit.axis: digit.stride.attr for digit in layout.digits}]
                shape.append(size)
            groups.append(list(range(len(steps), len(steps) + len(own))))
            steps += own
        if len(shape) > len(sizes):
            array = self._retyped(array, tensor_type(sizes, load.dtype))
            array = tensor.expand_shape(
                tensor_type(shape, load.dtype), array, groups, _dynamic(shape), _static(shape)
            )
        return Operand(array, tuple(steps))

    def _retyped(self, array: ir.Value, wanted: ir.Type) -> ir.Value:
        return array if array.type == wanted else tensor.cast(wanted, array)

    def insert(
        self,
        array: ir.Value,
        layouts: Sequence[Layout],
        shape: Sequence[Term],
        value: Term,
        apart: bool = False,
    ) -> ir.Value:
        """The array with the slice that the layouts name set to a term, perhaps computed `apart` first."""
        axes = [
            axis
            for n, layout in enumerate(layouts)
            for axis in [d.axis for d in layout.digits] or [Axis(f"unit {n}", 1)]
        ]
        piece, (offsets, sizes, strides) = self.tabulate(value, axes), self._window(layouts)
        if len(axes) > len(layouts):
            piece = tensor.collapse_shape(tensor_type(sizes, value.dtype), piece, _groups(layouts))
        if self._is_whole(layouts, shape):
            return self._retyped(piece, array.type)
        piece = opaque(piece, sizes) if apart else piece
        return tensor.insert_slice(piece, array, *_slice_arguments(offsets, sizes, strides))

    def tabulate(self, term: Term, axes: Sequence[Axis]) -> ir.Value:
        """A term's values over some axes."""
        if term.is_reduction and term.free == set(axes):
            return self._reduce(term, axes)
        term = _storable(term)
        return self._generic([term], axes, (), [self.empty(list(map(self.length, axes)), term.dtype)], None)

    def _reduce(self, term: Term, kept: Sequence[Axis]) -> ir.Value:
        key = canonical(term, {axis: Axis(f"kept {place}", axis.extent) for place, axis in enumerate(kept)})
        if key in self._reduced:
            return self._reduced[key]
        if (prefix := as_prefix(term)) is not None:
            self._reduced[key] = self._prefix_sum(prefix, kept)
        else:
            reduction, axes, body = REDUCTIONS[term.op], [term.attr], term.args[0]
            while body.op == term.op and reduction.operator:
                axes, body = [*axes, body.attr], body.args[0]
            parts = list(map(_storable, reduction.enter(body, index(term.attr))))
            shape = list(map(self.length, kept))
            starts = [
                self.filled(shape, constant(empty, part.dtype))
                for empty, part in zip(reduction.empty(body.dtype), parts)
            ]
            self._reduced[key] = self._generic(parts, kept, axes, starts, reduction)
        return self._reduced[key]

    def _named(self, term: Term, axes: Sequence[Axis], array: ir.Value) -> Tensor:
        """A tensor of a term's values, so that a further term can load them."""
        named = Tensor(f"values@{len(self.arrays)}", tuple(axis.extent for axis in axes), term.dtype)
        self.arrays[named.name] = array
        return named

    def _prefix_sum(self, prefix: Prefix, kept: Sequence[Axis]) -> ir.Value:
        others, dtype = _outermost_first(prefix.element.free - {prefix.axis}), prefix.element.dtype
        axes = (*others, prefix.axis)
        values, shape = self.tabulate(prefix.element, axes), list(map(self.length, axes))
        operands = [values, self.empty(shape, dtype), self.filled(shape[:-1], constant(0, dtype))]
        attributes = {
            "dimension": ir.Attribute.parse(f"{len(others)} : i64"),
            "inclusive": ir.BoolAttr.get(True),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 2]),
        }
        scan = ir.Operation.create(
            "iree_linalg_ext.scan", [v.type for v in operands[1:]], operands, attributes, regions=1
        )
        with ir.InsertionPoint(block := scan.regions[0].blocks.append(*[builder.element_type(dtype)] * 2)):
            total, element = (Value(argument, dtype) for argument in block.arguments)
            create("iree_linalg_ext.yield", [total + element])
        totals = padded(self._named(prefix.element, axes, scan.results[0]))
        return self.tabulate(
            totals[*others, apply("minimum", prefix.count, index(prefix.axis.extent)) - 1], kept
        )

    def _operands(self, term: Term, seen: set[Term]) -> Iterator[tuple[Term, Operand]]:
        if term in seen:
            return
        seen.add(term)
        if term.is_reduction:
            axes = _outermost_first(term.free)
            yield term, Operand(self._reduce(term, axes), tuple({axis: 1} for axis in axes))
        elif term.op == "scalar" and term not in self.known:
            yield term, Operand(self.arrays[term.attr], ())
        elif term.op == "load" and (view := self.view(term)):
            yield term, view
        else:
            for arg in term.args:
                yield from self._operands(arg, seen)

    def _generic(
        self,
        terms: Sequence[Term],
        kept: Sequence[Axis],
        reduced: Sequence[Axis],
        starts: Sequence[ir.Value],
        reduction: Reduction | None,
    ) -> ir.Value:
        """The first of the results. There is one for each part of a reduction's state."""
        loops, seen = [*kept, *reduced], set[Term]()
        found = dict(operand for term in terms for operand in self._operands(term, seen))
        inputs = list(found.values())
        for axis in reduced:
            if not any(steps == {axis: 1} for operand in inputs for steps in operand.steps):
                # A loop takes its length from an operand.
                inputs.append(Operand(self.empty([self.length(axis)], terms[-1].dtype), ({axis: 1},)))
        operands = [*inputs, *(Operand(start, tuple({axis: 1} for axis in kept)) for start in starts)]

        def indexing(operand: Operand) -> str:
            sums = (
                " + ".join(f"d{loops.index(a)} * {step}" for a, step in each.items())
                for each in operand.steps
            )
            dimensions = ", ".join(f"d{place}" for place in range(len(loops)))
            return f"affine_map<({dimensions}) -> ({', '.join(total or '0' for total in sums)})>"

        kinds = (f"#linalg.iterator_type<{'parallel' if axis in kept else 'reduction'}>" for axis in loops)
        maps, iterators = (
            ir.Attribute.parse(f"[{', '.join(items)}]") for items in (map(indexing, operands), kinds)
        )
        types = [start.type for start in starts]
        op = linalg.GenericOp(types, [operand.tensor for operand in inputs], list(starts), maps, iterators)
        block = op.regions[0].blocks.append(*(operand.tensor.type.element_type for operand in operands))
        with ir.InsertionPoint(block):
            given = {
                node: builder.cast(Value(argument, _storable(node).dtype), node.dtype)
                for node, argument in zip(found, block.arguments)
            }
            leaves = {node: value for node, value in self.known.items() if not node.args}
            values: Sequence[Value] = list(map(_Body(leaves | given, self, loops), terms))
            if reduction is not None:
                state = [
                    Value(old, term.dtype) for old, term in zip(list(block.arguments)[len(inputs) :], terms)
                ]
                values = reduction.combine(builder.apply, state, values)
            create("linalg.yield", values)
        return op.results[0]


def _outermost_first(axes: frozenset[Axis]) -> list[Axis]:
    return sorted(axes, key=lambda axis: (len(axis.name), axis.name), reverse=True)


class _Body(Scalars):
    """The region of one `linalg.generic`."""

    def __init__(self, known: Mapping[Term, Value], tensors: Tensors, loops: Sequence[Axis]) -> None:
        super().__init__(known)
        self.tensors, self.loops = tensors, loops

    def leaf(self, term: Term) -> Value:
        if term.op == "axis":
            return Value(linalg.IndexOp(self.loops.index(term.attr)).result, DType.INDEX)
        array, subscripts = (
            self.tensors.arrays[parameter_name(term.attr)],
            [self(arg).ir for arg in term.args],
        )
        if not is_padded(term.attr):
            return Value(tensor.extract(array, subscripts), term.dtype)
        inside = self(all_of(map(in_range, term.args, term.attr.shape)))
        with builder.when(inside, [constant(0, term.dtype)]) as branch:
            branch.keep(Value(tensor.extract(array, subscripts), term.dtype))
        return branch.results[0]
