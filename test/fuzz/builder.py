"""Writes a linalg function op by op, and computes the reference beside it."""

import math
import re
from dataclasses import dataclass

import numpy as np

from fuzz.reference import DTYPES, Numbers, mapped, reduced


@dataclass(frozen=True)
class Dim:
    """Equal dynamic dimensions are the same run-time size."""

    length: int
    dynamic: bool = False


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dims: tuple
    dtype: str
    numbers: Numbers

    @property
    def type(self):
        return tensor_type(self.dims, self.dtype)

    @property
    def rank(self):
        return len(self.dims)

    @property
    def size(self):
        return self.numbers.value.size


def tensor_type(dims, dtype):
    return f"tensor<{''.join('?x' if dim.dynamic else f'{dim.length}x' for dim in dims)}{dtype}>"


def lengths(dims):
    return tuple(dim.length for dim in dims)


def literal(number, dtype):
    array = np.array(number).astype(DTYPES[dtype])
    if "f" in dtype:
        return f"0x{array.view(f'u{array.itemsize}').item():X}"
    return str(array.item()).lower()


def indexing_map(rank, positions):
    """A position of None stands for the constant 0."""
    results = ("0" if position is None else f"d{position}" for position in positions)
    return f"affine_map<({', '.join(f'd{loop}' for loop in range(rank))}) -> ({', '.join(results)})>"


def in_loops(numbers, positions, rank):
    """An operand's numbers with one dimension for each loop."""

    def move(array):
        array = array[tuple(0 if position is None else slice(None) for position in positions)]
        kept = [position for position in positions if position is not None]
        return np.expand_dims(
            np.transpose(array, np.argsort(kept)), [n for n in range(rank) if n not in kept]
        )

    return numbers.moved(move)


class Builder:
    """`inputs` may reshape the values of each float argument: it takes them and their type."""

    def __init__(self, seed, inputs=lambda array, dtype: array):
        self.inputs = inputs
        self.random = np.random.default_rng(seed)
        self.arguments = {}
        self.values = []
        self._statements = {}
        self._sizes = {}

    def emit(self, text, results=1):
        name = f"%v{len(self._statements)}"
        self._statements[name] = f"{f':{results}' * (results > 1)} = {text}"
        return name

    def value(self, text, dims, dtype, numbers):
        numbers = numbers.moved(lambda array: np.broadcast_to(array, lengths(dims)))
        self.values.append(self._known(Value(self.emit(text), tuple(dims), dtype, numbers)))
        return self.values[-1]

    def argument(self, dims, dtype, array):
        array = np.asarray(self.inputs(np.asarray(array), dtype) if "f" in dtype else array).astype(
            DTYPES[dtype]
        )
        value = Value(f"%arg{len(self.arguments)}", tuple(dims), dtype, Numbers.exact(array))
        self.arguments[value] = array
        return self._known(value)

    def normal(self, dims, dtype, scale=1.0, offset=0.0):
        return self.argument(dims, dtype, self.random.standard_normal(lengths(dims)) * scale + offset)

    def constant(self, dims, dtype, array):
        array = np.asarray(array).astype(DTYPES[dtype])
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : {tensor_type(dims, dtype)}'
        return Value(self.emit(text), tuple(dims), dtype, Numbers.exact(array))

    def scalar(self, number, dtype):
        return self.emit(f"arith.constant {literal(number, dtype)}" + f" : {dtype}" * (dtype != "i1"))

    def extent(self, dim):
        """A dimension as an operand of a slice or a reshape."""
        return self._sizes[dim] if dim.dynamic else str(dim.length)

    def empty(self, dims, dtype):
        sizes = ", ".join(self._sizes[dim] for dim in dims if dim.dynamic)
        return self.emit(f"tensor.empty({sizes}) : {tensor_type(dims, dtype)}")

    def filled(self, dims, dtype, number):
        scalar, empty, type_ = self.scalar(number, dtype), self.empty(dims, dtype), tensor_type(dims, dtype)
        name = self.emit(f"linalg.fill ins({scalar} : {dtype}) outs({empty} : {type_}) -> {type_}")
        fitted = np.array(number).astype(DTYPES[dtype])
        return Value(name, tuple(dims), dtype, Numbers.exact(np.broadcast_to(fitted, lengths(dims))))

    def generic(self, loops, operands, body, output, kept):
        """The text of a `linalg.generic`. Its body computes `%r` from `%a`, `%b`, `%c` and `%out`."""
        maps = [indexing_map(len(loops), positions) for _, positions in (*operands, (None, kept))]
        kinds = ['"parallel"' if loop in kept else '"reduction"' for loop in range(len(loops))]
        values = [value for value, _ in operands]
        names, types = ", ".join(each.name for each in values), ", ".join(each.type for each in values)
        arguments = [f"%{name}: {each.dtype}" for name, each in (*zip("abc", values), ("out", output))]
        lines = "".join(f"    {line}\n" for line in [*body.split("; "), f"linalg.yield %r : {output.dtype}"])
        return (
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{', '.join(kinds)}]}}"
            + (f" ins({names} : {types})" if values else "")
            + f" outs({output.name} : {output.type}) {{\n"
            + f"  ^bb0({', '.join(arguments)}):\n{lines}  }} -> {output.type}"
        )

    def map(
        self,
        body,
        function,
        operands,
        dims=None,
        dtype=None,
        absolute=0,
        rounds=True,
        ieee=False,
        jumps=False,
    ):
        """An element-wise op. An operand is a value with the trailing dimensions, or (value, positions).

        An op that `jumps` must see its operands as the source rounds them.
        """
        dims = operands[0].dims if dims is None else tuple(dims)
        operands = [
            (each, range(len(dims) - each.rank, len(dims))) if isinstance(each, Value) else each
            for each in operands
        ]
        dtype = dtype or operands[0][0].dtype
        numbers = mapped(
            function, *(in_loops(each.numbers, at, len(dims)) for each, at in operands), ieee=ieee or jumps
        )
        numbers = numbers.decided() if jumps else numbers
        output = Value(self.empty(dims, dtype), dims, dtype, None)
        text = self.generic(dims, operands, body.replace("$", dtype), output, range(len(dims)))
        return self.value(text, dims, dtype, numbers.rounded(dtype, absolute) if rounds else numbers)

    def reduce(self, kind, value, axes, keep_dims=False):
        op, start = {
            "sum": ("addf", 0), "prod": ("mulf", 1),
            "max": ("maximumf", -math.inf), "min": ("minimumf", math.inf),
        }[kind]  # fmt: skip
        kept = [None if axis in axes else axis for axis in range(value.rank) if keep_dims or axis not in axes]
        dims = [Dim(1) if axis is None else value.dims[axis] for axis in kept]
        body, output = f"%r = arith.{op} %a, %out : {value.dtype}", self.filled(dims, value.dtype, start)
        text = self.generic(value.dims, [(value, range(value.rank))], body, output, kept)
        numbers = reduced(kind, value.numbers, tuple(axes), value.dtype)
        return self.value(text, dims, value.dtype, numbers.moved(lambda array: array.reshape(lengths(dims))))

    def contract(self, loops, left, right, kept, named=None):
        """The sum of a product of two (value, positions). 16-bit floats are summed in f32."""
        narrow = left[0].dtype
        dtype = "f64" if narrow == "f64" else "f32"
        dims = [loops[loop] for loop in kept]
        output = self.filled(dims, dtype, 0)
        if named:
            inputs = f"{left[0].name}, {right[0].name} : {left[0].type}, {right[0].type}"
            text = f"linalg.{named} ins({inputs}) outs({output.name} : {output.type}) -> {output.type}"
        else:
            body = f"%p = arith.mulf %a, %b : {dtype}"
            if narrow != dtype:
                widened = (f"%{name}w = arith.extf %{name} : {narrow} to f32; " for name in "ab")
                body = "".join(widened) + "%p = arith.mulf %aw, %bw : f32"
            text = self.generic(
                loops, [left, right], f"{body}; %r = arith.addf %out, %p : {dtype}", output, kept
            )
        factors = (in_loops(each.numbers, at, len(loops)) for each, at in (left, right))
        product = mapped(
            np.multiply, *factors, ieee=not any(each.numbers.error.any() for each, _ in (left, right))
        )
        numbers = reduced("sum", product, tuple(n for n in range(len(loops)) if n not in kept), dtype)
        order = np.argsort(np.argsort(kept))
        return self.value(text, dims, dtype, numbers.moved(lambda array: np.transpose(array, order)))

    def known_as(self, value, numbers):
        """The same value, of which more is known than its last op can tell."""
        self.values[self.values.index(value)] = better = Value(value.name, value.dims, value.dtype, numbers)
        return better

    def function(self, outputs, name="main"):
        """The text of a function that gives `outputs`, and the arguments that it needs for them."""
        needed, lines = {output.name for output in outputs}, []
        for result, text in reversed(self._statements.items()):
            if result in needed:
                needed.update(re.findall(r"%(?:v|arg)\d+", text))
                lines.insert(0, f"  {result}{text}\n")
        arguments = {value: array for value, array in self.arguments.items() if value.name in needed}
        types = ", ".join(output.type for output in outputs)
        text = (
            f"func.func @{name}({', '.join(f'{each.name}: {each.type}' for each in arguments)})"
            f" -> ({types}) {{\n"
            f"{''.join(lines)}  return {', '.join(output.name for output in outputs)} : {types}\n}}\n"
        )
        return text, list(arguments.values())

    def _known(self, value):
        for position, dim in enumerate(value.dims):
            if dim.dynamic and dim not in self._sizes:
                at = self.emit(f"arith.constant {position} : index")
                self._sizes[dim] = self.emit(f"tensor.dim {value.name}, {at} : {value.type}")
        return value
