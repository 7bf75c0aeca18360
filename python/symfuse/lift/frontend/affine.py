"""The front end for MLIR: `affine` and `scf` loops over memrefs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from collections.abc import Sequence as Listing
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from iree.compiler import ir

from symfuse.algebra import DType, Term, apply, cast, const, index
from symfuse.errors import Unsupported, UsageError
from symfuse.importer.attributes import affine, dtype_of, nested, operations
from symfuse.importer.scalars import scalar_result
from symfuse.lift import limits
from symfuse.lift.frontend import mathematics
from symfuse.lift.frontend.builder import Builder, Place
from symfuse.lift.frontend.selection import choose
from symfuse.lift.statements import (
    Abort,
    Declare,
    Expect,
    Fill,
    Function,
    If,
    Parameter,
    Refusal,
    Variable,
    While,
)
from symfuse.native import new_context

FUNCTIONS = "func.func", "util.func"
_ASSUMPTIONS = (
    "Sums and products of floats may be reordered, so rounding may differ.",
    "Integer arithmetic on counters and sizes does not overflow.",
)
_TYPES = DType.F32, DType.F64, DType.BOOL, DType.I8, DType.I16, DType.I32, DType.I64, DType.INDEX
_MATH = {"arith.maxnumf": "fmax", "arith.minnumf": "fmin", "arith.remf": "fmod", "math.powf": "pow"}
_MATH |= {f"math.{name}": name for name in mathematics.FUNCTIONS}
# Before LLVM 18, `maximumf` and `minimumf` were `maxf` and `minf`.
_OLDER_NAMES = re.compile(r"\b(arith\.(?:max|min))f\b")
_SOURCE = '"-"'


@dataclass(frozen=True)
class Buffer:
    """A memref. Unless it is a view, it is the whole of a `variable`."""

    shape: tuple[Term, ...]
    at: Callable[[Listing[Term]], Place]
    variable: Variable | None = None


Value = Term | Buffer


def name_of(function: ir.Operation) -> str:
    return str(function.attributes["sym_name"].value)


def functions_of(module: ir.Operation) -> dict[str, ir.Operation]:
    """Those that have a body."""
    return {name_of(op): op for op in nested(module) if op.name in FUNCTIONS and len(op.regions[0].blocks)}


def callees(function: ir.Operation) -> set[str]:
    return {op.attributes["callee"].value for op in nested(function) if "callee" in op.attributes}


def translate(content: str, path: Path, name: str | None) -> Function:
    with new_context() as context:
        context.allow_unregistered_dialects = True
        try:
            module = ir.Module.parse(_OLDER_NAMES.sub(r"\1imumf", content))
        except ir.MLIRError as error:
            first = error.error_diagnostics[0]
            raise UsageError(
                f"this is not MLIR: {first.message}", locate(first.location, str(path))
            ) from None
        functions = functions_of(module.operation)
        name = choose({own: callees(op) for own, op in functions.items()}, name, path)
        header = re.search(rf"func\s+(?:\w+\s+)?@{re.escape(name)}\s*\(([^)]*)", content)
        written = re.findall(r"%([A-Za-z_]\w*)\s*:", header[1]) if header else []
        return translate_function(functions[name], module.operation, str(path), written)


def translate_function(
    op: ir.Operation, module: ir.Operation, file: str, names: Listing[str] = ()
) -> Function:
    """`file` stands for a location that names none, and `names` are the parameters' if all are known."""
    translator = _Translator(Builder(locate(op.location, file)), module, file)
    try:
        return translator.function(op, names)
    except (Refusal, Unsupported) as refusal:
        raise Refusal(refusal.message, refusal.location or translator.out.location) from None


def locate(location: ir.Location, file: str) -> str:
    found = re.search(r'("(?:[^"\\]|\\.)*"):(\d+):', str(location))
    return f"{file if found[1] == _SOURCE else found[1][1:-1]}:{found[2]}" if found else file


def _type_of(kind: ir.Type) -> DType:
    if (dtype := dtype_of(kind)) not in _TYPES:
        raise Refusal(f"the type {kind} is not supported")
    return dtype


def _stored(dtype: DType) -> DType:
    return DType.I64 if dtype is DType.INDEX else dtype


def _whole(variable: Variable, shape: Listing[Term]) -> Buffer:
    return Buffer(tuple(shape), lambda subscripts: Place(variable.data, tuple(subscripts)), variable)


class _Translator:
    """`_<dialect>_<op>` translates each op that is no plain arithmetic, and returns its results."""

    def __init__(self, out: Builder, module: ir.Operation, file: str) -> None:
        self.out, self.module, self.file = out, module, file
        self.values: dict[ir.Value, Value] = {}
        self.calls: list[str] = []
        self.declared: dict[str, tuple[Term | None, ...]] = {}

    def function(self, op: ir.Operation, names: Listing[str]) -> Function:
        location, arguments = self.out.location, list(op.regions[0].blocks[0].arguments)
        if len(names) != len(arguments):
            names = [f"arg{place}" for place in range(len(arguments))]
        parameters = tuple(self._input(name, argument) for name, argument in zip(names, arguments))
        results = tuple(
            map(self._result, self._region(op.regions[0], [self.values[value] for value in arguments]))
        )
        described = name_of(op), location, parameters, tuple(self.out.statements), results, _ASSUMPTIONS
        return Function(*described, tuple(names), DType.I32, self.out.arrays_made(), {}, self.declared)

    def _input(self, name: str, argument: ir.Value) -> Parameter:
        if not isinstance(kind := argument.type, ir.MemRefType):
            variable = self.out.variable(name, _stored(_type_of(kind)))
            self.values[argument] = cast(variable.data[()], _type_of(kind))
            return Parameter(name, variable, variable.data.dtype)
        variable = self.out.variable(name, _stored(_type_of(kind.element_type)), kind.rank)
        self.declared[name] = tuple(
            None if kind.is_dynamic_dim(n) else index(size) for n, size in enumerate(kind.shape)
        )
        shape = []
        for place, static in enumerate(self.declared[name]):
            length = variable.lengths[place][(0,) * place]
            shape.append(length if static is None else static)
            self.out.emit(
                Expect(apply("eq", length, shape[-1]), refusal=self.out.refuse(f"'{name}' has another shape"))
            )
        self.values[argument] = _whole(variable, shape)
        return Parameter(name, variable, variable.data.dtype, shared=True)

    def _result(self, value: Value) -> Variable:
        if isinstance(value, Buffer):
            if value.variable is None:
                raise self.out.refuse("returning a view is not supported")
            return value.variable
        self.out.store(result := self.out.local("the result", _stored(value.dtype)), value)
        return Variable(result.tensor)

    def _region(self, region: ir.Region, arguments: Listing[Value] = ()) -> list[Value]:
        """Translate a region, and return what it yields."""
        if len(region.blocks) > 1:
            raise self.out.refuse("a region of several blocks is not supported; write its branches with scf")
        if not len(region.blocks):
            return []
        self.values.update(zip(region.blocks[0].arguments, arguments, strict=True))
        *body, terminator = operations(region.blocks[0])
        for op in body:
            self.out.location = locate(op.location, self.file)
            self.out.count_expression()
            operands = [self.values[operand] for operand in op.operands]
            handler = getattr(self, "_" + op.name.replace(".", "_"), self._arithmetic)
            self.values.update(zip(op.results, handler(op, operands) or (), strict=True))
        if len(terminator.regions):
            raise self.out.refuse(f"'{terminator.name}' is not supported")
        return [self.values[operand] for operand in terminator.operands]

    def _numbers(self, values: Listing[Value]) -> list[Term]:
        if any(isinstance(value, Buffer) for value in values):
            raise self.out.refuse("a memref that is chosen at run time is not supported")
        return [value for value in values if isinstance(value, Term)]

    def _buffer(self, value: Value) -> Buffer:
        if not isinstance(value, Buffer):
            raise self.out.refuse("a memref is needed here")
        return value

    def _arithmetic(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        if not op.name.startswith(("arith.", "math.", "affine.apply")) or len(op.results) != 1:
            raise self.out.refuse(f"'{op.name}' is not supported")
        numbers, dtype = self._numbers(operands), _type_of(op.results[0].type)
        if op.name in _MATH:
            return [mathematics.FUNCTIONS[_MATH[op.name]][1](*numbers)]
        if op.name == "math.rsqrt":
            return [1 / apply("sqrt", numbers[0])]
        if op.name == "arith.muli" and dtype is DType.INDEX:
            return [limits.modest(numbers[0] * numbers[1])]
        return [scalar_result(op, numbers)]

    def _llvm_mlir_undef(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        return [const(0, _type_of(op.results[0].type))]

    _ub_poison = _llvm_mlir_poison = _llvm_mlir_undef

    def _mapped(self, mapping: ir.AffineMap, operands: Listing[Value]) -> list[Term]:
        numbers = self._numbers(operands)
        return [
            affine(result, numbers[: mapping.n_dims], numbers[mapping.n_dims :]) for result in mapping.results
        ]

    def _extreme(self, name: str, mapping: ir.AffineMap, operands: Listing[Value]) -> Term:
        return reduce(lambda a, b: apply(name, a, b), self._mapped(mapping, operands))

    def _affine_min(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        return [self._extreme(op.name.removeprefix("affine.") + "imum", op.attributes["map"].value, operands)]

    _affine_max = _affine_min

    def _element(self, op: ir.Operation, operands: list[Value]) -> Place:
        buffer, subscripts = self._buffer(operands[0]), self._numbers(operands[1:])
        return buffer.at(
            self._mapped(op.attributes["map"].value, subscripts) if "map" in op.attributes else subscripts
        )

    def _memref_load(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        element = self._element(op, operands)
        return [cast(self.out.snapshot(element.value), _type_of(op.results[0].type))]

    def _memref_store(self, op: ir.Operation, operands: list[Value]) -> None:
        self.out.store(self._element(op, operands[1:]), self._numbers(operands[:1])[0])

    _affine_load, _affine_store = _memref_load, _memref_store

    def _allocate(self, kind: ir.MemRefType, dynamic: Listing[Term]) -> Buffer:
        variable, given = (
            self.out.variable("a buffer", _stored(_type_of(kind.element_type)), kind.rank),
            iter(dynamic),
        )
        shape = [next(given) if kind.is_dynamic_dim(n) else index(size) for n, size in enumerate(kind.shape)]
        lengths = (apply("maximum", length, 0) for length in shape)
        self.out.emit(Declare(variable.data), *map(Fill, variable.lengths, lengths))
        return _whole(variable, shape)

    def _memref_alloc(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        return [self._allocate(op.results[0].type, self._numbers(operands))]

    _memref_alloca = _memref_alloc

    def _memref_dealloc(self, op: ir.Operation, operands: list[Value]) -> None:
        pass

    def _memref_cast(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        return operands

    def _memref_dim(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        shape, (place,) = self._buffer(operands[0]).shape, self._numbers(operands[1:])
        if place.op != "const" or not 0 <= place.attr < len(shape):
            raise self.out.refuse("the dimension must be a constant")
        return [shape[place.attr]]

    def _memref_subview(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        source, dynamic, unknown = (
            self._buffer(operands[0]),
            iter(self._numbers(operands[1:])),
            ir.ShapedType.get_dynamic_size(),
        )
        offsets, sizes, strides = (
            [
                next(dynamic) if number == unknown else index(number)
                for number in op.attributes[f"static_{name}"]
            ]
            for name in ("offsets", "sizes", "strides")
        )
        # Whichever lengths of 1 are dropped, the elements are the same.
        lengths = list(op.results[0].type.shape)
        kept = [place for place, size in enumerate(sizes) if size is not index(1)]
        moving = [place for place, length in enumerate(lengths) if length != 1]
        if len(kept) != len(moving):
            raise self.out.refuse("this view's shape is not supported")
        shape = [
            sizes[kept[moving.index(place)]] if place in moving else index(1) for place in range(len(lengths))
        ]

        def at(subscripts: Listing[Term]) -> Place:
            steps = {ours: subscripts[theirs] for ours, theirs in zip(kept, moving)}
            return source.at(
                [start + steps.get(n, 0) * stride for n, (start, stride) in enumerate(zip(offsets, strides))]
            )

        return [Buffer(tuple(shape), at)]

    @contextmanager
    def _points(self, counts: Listing[Term]) -> Iterator[list[Term]]:
        with ExitStack() as loops:
            yield [loops.enter_context(self.out.counted(count)) for count in counts]

    def _memref_copy(self, op: ir.Operation, operands: list[Value]) -> None:
        source, target = map(self._buffer, operands)
        with self._points(source.shape) as point:
            self.out.store(target.at(point), source.at(point).value)

    def _linalg_fill(self, op: ir.Operation, operands: list[Value]) -> None:
        target = self._buffer(operands[1])
        with self._points(target.shape) as point:
            self.out.store(target.at(point), self._numbers(operands[:1])[0])

    def _memref_get_global(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        name = op.attributes["name"].value
        found = next(
            other for other in nested(self.module) if other.name == "memref.global" and name_of(other) == name
        )
        if "constant" not in found.attributes or not isinstance(
            data := found.attributes["initial_value"], ir.DenseElementsAttr
        ):
            raise self.out.refuse(f"the global '{name}' is not a constant; pass it as a parameter")
        buffer, dtype = self._allocate(op.results[0].type, ()), _type_of(op.results[0].type.element_type)
        for point, number in np.ndenumerate(np.broadcast_to(np.array(data), op.results[0].type.shape)):
            self.out.store(buffer.at(list(map(index, point))), const(number.item(), dtype))
        return [buffer]

    def _cf_assert(self, op: ir.Operation, operands: list[Value]) -> None:
        self.out.emit(If(~self._numbers(operands)[0], (Abort(self.out.location, may_continue=True),)))

    def _func_call(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        name = op.attributes["callee"].value
        if (callee := functions_of(self.module).get(name)) is None:
            arity, function = mathematics.FUNCTIONS.get(
                name if name in mathematics.FUNCTIONS else name.removesuffix("f"), (-1, None)
            )
            types = {value.type for value in (*op.operands, *op.results)}
            if (
                function is None
                or arity != len(operands)
                or len(types) != 1
                or not _type_of(types.pop()).is_float
            ):
                raise self.out.refuse(
                    f"'{name}' is neither defined in this file nor a supported library function"
                )
            return [function(*self._numbers(operands))]
        if name in self.calls or len(self.calls) > limits.CALL_DEPTH:
            raise self.out.refuse("recursion is not supported")
        self.calls.append(name)
        results = self._region(callee.regions[0], operands)
        self.calls.pop()
        return results

    _util_call = _func_call

    def _holders(self, types: Listing[ir.Type]) -> list[Place]:
        if any(isinstance(kind, ir.MemRefType) for kind in types):
            raise self.out.refuse("a memref that is chosen at run time is not supported")
        return [self.out.local("a carried value", _type_of(kind)) for kind in types]

    def _hand(self, holders: Listing[Place], values: Listing[Value]) -> None:
        """All the values are computed before any holder changes."""
        for holder, value in zip(holders, list(map(self.out.snapshot, self._numbers(values))), strict=True):
            self.out.store(holder, value)

    def _count(self, start: Term, stop: Term, step: Term) -> Term:
        self.out.emit(Expect(index(step) > 0, refusal=self.out.refuse("this step cannot be proved positive")))
        return (index(stop) - index(start) + index(step) - 1) // index(step)

    def _for(
        self, op: ir.Operation, start: Term, stop: Term, step: Term, initial: Listing[Value]
    ) -> list[Value]:
        self._hand(holders := self._holders(op.results.types), initial)
        with self.out.counted(self._count(start, stop, step)) as position:
            counter = cast(index(start) + position * index(step), start.dtype)
            self._hand(holders, self._region(op.regions[0], [counter, *(holder.value for holder in holders)]))
        return [holder.value for holder in holders]

    def _affine_for(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        lower, upper = (op.attributes[f"{name}BoundMap"].value for name in ("lower", "upper"))
        start = self._extreme("maximum", lower, operands[: lower.n_inputs])
        stop = self._extreme("minimum", upper, operands[lower.n_inputs : lower.n_inputs + upper.n_inputs])
        return self._for(
            op, start, stop, index(op.attributes["step"].value), operands[lower.n_inputs + upper.n_inputs :]
        )

    def _scf_for(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        if "unsignedCmp" in op.attributes:
            raise self.out.refuse("a loop that compares its counter as unsigned is not supported")
        start, stop, step = self._numbers(operands[:3])
        return self._for(op, start, stop, step, operands[3:])

    def _parallel(
        self, op: ir.Operation, starts: Listing[Term], stops: Listing[Term], steps: Listing[Term]
    ) -> None:
        if len(op.results) or not len(starts) == len(stops) == len(steps):
            raise self.out.refuse("a parallel loop with a reduction or with several bounds is not supported")
        with self._points(list(map(self._count, starts, stops, steps))) as point:
            self._region(op.regions[0], [start + at * step for start, at, step in zip(starts, point, steps)])

    def _affine_parallel(self, op: ir.Operation, operands: list[Value]) -> None:
        lower, upper = (op.attributes[f"{name}BoundsMap"].value for name in ("lower", "upper"))
        ends = (
            self._mapped(lower, operands[: lower.n_inputs]),
            self._mapped(upper, operands[lower.n_inputs :]),
        )
        self._parallel(op, *ends, [index(step.value) for step in op.attributes["steps"]])

    def _scf_parallel(self, op: ir.Operation, operands: list[Value]) -> None:
        numbers, rank = self._numbers(operands), len(op.regions[0].blocks[0].arguments)
        self._parallel(op, numbers[:rank], numbers[rank : 2 * rank], numbers[2 * rank : 3 * rank])

    def _scf_if(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        holders, sides = self._holders(op.results.types), []
        for region in op.regions:
            with self.out.nested() as side:
                self._hand(holders, self._region(region))
            sides.append(tuple(side))
        self.out.emit(If(self._numbers(operands)[0], *sides))
        return [holder.value for holder in holders]

    def _affine_if(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        # The bindings do not open a set, so its constraints are read as the results of a map.
        text, condition = str(op.attributes["condition"]), const(True, DType.BOOL)
        sides = re.sub(r" [>=]= 0", "", text).replace("affine_set", "affine_map").replace(" : ", " -> ")
        values = self._mapped(ir.Attribute.parse(sides, op.context).value, operands)
        for value, sign in zip(values, re.findall(r"([>=])= 0", text), strict=True):
            condition &= apply("eq", value, 0) if sign == "=" else value >= 0
        return self._scf_if(op, [condition])

    def _scf_while(self, op: ir.Operation, operands: list[Value]) -> list[Value]:
        location, carried = self.out.location, self._holders([operand.type for operand in op.operands])
        passed = self._holders(op.results.types)
        self._hand(carried, operands)
        with self.out.nested() as head:
            condition, *values = self._numbers(
                self._region(op.regions[0], [holder.value for holder in carried])
            )
            self._hand(passed, values)
        with self.out.nested() as body:
            self._hand(carried, self._region(op.regions[1], [holder.value for holder in passed]))
        self.out.emit(While(tuple(head), condition, tuple(body), location))
        return [holder.value for holder in passed]
