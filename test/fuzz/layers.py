"""Tensor operations, as frontends spell them in linalg. Each takes the builder first."""

import math

import numpy as np

from fuzz.builder import Dim, Value, indexing_map, lengths, tensor_type
from fuzz.reference import DTYPES, Numbers

UNARY = {
    "arith.negf": np.negative, "math.absf": np.abs, "math.exp": np.exp, "math.log": np.log,
    "math.sqrt": np.sqrt,
    "math.rsqrt": lambda a: 1 / np.sqrt(a), "math.log1p": np.log1p, "math.expm1": np.expm1,
    "math.tanh": np.tanh, "math.erf": np.vectorize(math.erf, otypes=[float]), "math.sin": np.sin,
    "math.cos": np.cos, "math.floor": np.floor, "math.ceil": np.ceil, "math.roundeven": np.rint,
    "math.exp2": np.exp2, "math.log2": np.log2, "math.atan": np.arctan,
}  # fmt: skip
NEEDS_POSITIVE = ("math.log", "math.sqrt", "math.rsqrt", "math.log1p", "math.log2")
BINARY = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "maximumf": np.maximum,
    "minimumf": np.minimum, "maxnumf": np.fmax, "minnumf": np.fmin,
}  # fmt: skip
COMPARISONS = {
    "olt": np.less, "ole": np.less_equal, "ogt": np.greater, "oge": np.greater_equal,
    "ugt": lambda a, b: ~(a <= b), "ule": lambda a, b: ~(a > b),
    "oeq": np.equal, "une": np.not_equal,
}  # fmt: skip
_RELATIVE_ERROR_ONLY = ("arith.negf", "math.absf", "math.exp", "math.exp2", "math.sqrt", "math.rsqrt")

_IEEE = ("arith.negf", "math.absf", "math.sqrt")
STEPS = ("math.floor", "math.ceil", "math.roundeven")


def unary(b, op, x):
    if op in ("math.exp", "math.exp2"):
        # An exponential magnifies the rounding of its operand's scaling.
        x = Value(x.name, x.dims, x.dtype, x.numbers.rounded("f32"))
    if op in ("math.sin", "math.cos"):
        # The ends of a bound that spans a turning point say nothing of the values between them.
        wide = (x.numbers.error > 0.1) | (np.abs(x.numbers.value) > 1e3)
        x = Value(x.name, x.dims, x.dtype, Numbers(x.numbers.value, np.where(wide, np.inf, x.numbers.error)))
    return b.map(
        f"%r = {op} %a : $",
        UNARY[op],
        [x],
        absolute=0 if op in _RELATIVE_ERROR_ONLY else 2,
        ieee=op in _IEEE,
        jumps=op in STEPS,
    )


def binary(b, op, x, y):
    """`y` is an operand as `Builder.map` takes it, or a number."""
    if isinstance(y, Value | tuple):
        y = _as_divisor(y) if op == "divf" else y
        return b.map(f"%r = arith.{op} %a, %b : $", BINARY[op], [x, y], ieee=True)
    fitted = float(np.array(y).astype(DTYPES[x.dtype]))
    return b.map(
        f"%r = arith.{op} %a, {b.scalar(y, x.dtype)} : $", lambda a: BINARY[op](a, fitted), [x], ieee=True
    )


def _as_divisor(y):
    """Nothing is known of a quotient whose divisor may be zero."""
    if isinstance(y, tuple):
        return _as_divisor(y[0]), y[1]
    value, error, literal = vars(y.numbers).values()
    return Value(
        y.name, y.dims, y.dtype, Numbers(value, np.where(np.abs(value) < error, np.inf, error), literal)
    )


def cast(b, x, dtype):
    if x.dtype == dtype:
        return x
    if {x.dtype, dtype} == {"f16", "bf16"}:
        return cast(b, cast(b, x, "f32"), dtype)
    wider = np.dtype(DTYPES[dtype]).itemsize > np.dtype(DTYPES[x.dtype]).itemsize
    op = "uitofp" if x.dtype == "i1" else "sitofp" if "i" in x.dtype else "extf" if wider else "truncf"
    return b.map(f"%r = arith.{op} %a : {x.dtype} to $", np.positive, [x], dtype=dtype, ieee=True)


def wide(b, x):
    return x if x.dtype == "f64" else cast(b, x, "f32")


def positive(b, x):
    return binary(b, "addf", unary(b, "math.absf", x), 0.5)


def select(b, condition, x, y):
    """`condition` is an operand as `Builder.map` takes it; `y` is a value or a number."""
    if isinstance(y, Value):
        body, operands = "%r = arith.select %a, %b, %c : $", [condition, x, y]
        return b.map(
            body, lambda c, p, q: np.where(c > 0.5, p, q), operands, x.dims, x.dtype, rounds=False, ieee=True
        )
    body, fitted = f"%r = arith.select %a, %b, {b.scalar(y, x.dtype)} : $", float(DTYPES[x.dtype](y))
    return b.map(
        body,
        lambda c, p: np.where(c > 0.5, p, fitted),
        [condition, x],
        x.dims,
        x.dtype,
        rounds=False,
        ieee=True,
    )


def index_mask(b, dims, predicate, slope, shift):
    """Compares `column` with `slope * row + shift`."""
    body = (
        "%i = linalg.index 0 : index; %j = linalg.index 1 : index; "
        f"%s = arith.muli %i, {b.emit(f'arith.constant {slope} : index')} : index; "
        f"%t = arith.addi %s, {b.emit(f'arith.constant {shift} : index')} : index; "
        f"%r = arith.cmpi {predicate}, %j, %t : index"
    )
    rows, columns = np.indices(lengths(dims))
    compare = {"sle": np.less_equal, "sgt": np.greater, "eq": np.equal, "ne": np.not_equal}[predicate]
    text = b.generic(dims, [], body, Value(b.empty(dims, "i1"), dims, "i1", None), (0, 1))
    return b.value(text, dims, "i1", Numbers.exact(compare(columns, slope * rows + shift)))


def along(b, kind, x, axis, keep_dims=False):
    """A reduction, as an operand that is broadcast back along its axis."""
    positions = [None if n == axis else n for n in range(x.rank) if keep_dims or n != axis]
    return b.reduce(kind, x, [axis], keep_dims), positions


def softmax(b, x, axis, keep_dims=False):
    weights = unary(b, "math.exp", binary(b, "subf", x, along(b, "max", x, axis, keep_dims)))
    result = binary(b, "divf", weights, along(b, "sum", weights, axis, keep_dims))
    return b.known_as(result, result.numbers.between(0, 1, is_finite_along(x, axis, masked=True)))


def is_finite_along(x, axis, masked=False):
    """For each row, whether it is surely finite. If `masked`, it may have -inf beside a finite value."""
    value = x.numbers.value
    finite = np.isfinite(value) & np.isfinite(x.numbers.error)
    hidden = masked & (value == -np.inf) & np.isfinite(x.numbers.error)
    return (finite | hidden).all(axis, keepdims=True) & finite.any(axis, keepdims=True)


def log_sum_exp(b, x, axis):
    peak = along(b, "max", x, axis)
    total = b.reduce("sum", unary(b, "math.exp", binary(b, "subf", x, peak)), [axis])
    return binary(b, "addf", unary(b, "math.log", total), peak[0])


def normalize(b, x, axis, centred, keep_dims=False):
    """RMSNorm, or with `centred` LayerNorm."""
    count = max(1, x.dims[axis].length)
    if centred:
        total, positions = along(b, "sum", x, axis, keep_dims)
        x = binary(b, "subf", x, (binary(b, "divf", total, count), positions))
    squares, positions = along(b, "sum", binary(b, "mulf", x, x), axis, keep_dims)
    scale = unary(b, "math.rsqrt", binary(b, "addf", binary(b, "divf", squares, count), 1e-5))
    return binary(b, "mulf", x, (scale, positions))


def sigmoid(b, x):
    denominator = binary(b, "addf", unary(b, "math.exp", unary(b, "arith.negf", x)), 1)
    return binary(b, "divf", b.filled(x.dims, x.dtype, 1), denominator)


def project(b, x, weight, transposed=False, named=False):
    """Contracts the last dimension of `x` with a matrix, or with a batch of them."""
    rank = x.rank
    loops = (*x.dims, weight.dims[-2 if transposed else -1])
    matrix = (rank, rank - 1) if transposed else (rank - 1, rank)
    op = {(2, 2): "matmul", (3, 3): "batch_matmul", (1, 2): "vecmat"}.get((rank, weight.rank))
    right, kept = (weight, (*range(weight.rank - 2), *matrix)), (*range(rank - 1), rank)
    result = b.contract(loops, (x, range(rank)), right, kept, op if named and not transposed else None)
    return cast(b, result, x.dtype)


def attention_op(b, q, k, v, scale, expected):
    """IREE's own op, over [batch, rows, width]. `expected` is the same attention written out."""
    maps = [indexing_map(5, at) for at in ((0, 1, 2), (0, 3, 2), (0, 3, 4), (), (0, 1, 4))]
    text = (
        f"iree_linalg_ext.attention <indexing_maps = [{', '.join(maps)}]> "
        f"ins({q.name}, {k.name}, {v.name}, {b.scalar(scale, q.dtype)} "
        f": {q.type}, {k.type}, {v.type}, {q.dtype}) "
        f"outs({b.empty(expected.dims, q.dtype)} : {expected.type}) "
        f"{{\n  ^bb0(%score: f32):\n    iree_linalg_ext.yield %score : f32\n  }} -> {expected.type}"
    )
    return b.value(text, expected.dims, q.dtype, Numbers(expected.numbers.value, expected.numbers.error))


def transpose(b, x, order):
    dims = [x.dims[n] for n in order]
    output = f"{b.empty(dims, x.dtype)} : {tensor_type(dims, x.dtype)}"
    text = f"linalg.transpose ins({x.name} : {x.type}) outs({output}) permutation = {list(order)}"
    return b.value(text, dims, x.dtype, x.numbers.moved(lambda array: array.transpose(order)))


def broadcast(b, x, axis, dim):
    dims = (*x.dims[:axis], dim, *x.dims[axis:])
    output = f"{b.empty(dims, x.dtype)} : {tensor_type(dims, x.dtype)}"
    text = f"linalg.broadcast ins({x.name} : {x.type}) outs({output}) dimensions = [{axis}]"
    return b.value(text, dims, x.dtype, x.numbers.moved(lambda array: np.expand_dims(array, axis)))


def _groups(rank, axis):
    return [[n] for n in range(axis)] + [[axis, axis + 1]] + [[n] for n in range(axis + 2, rank)]


def collapse(b, x, axis):
    first, second = x.dims[axis : axis + 2]
    merged = Dim(first.length * second.length, first.dynamic or second.dynamic)
    dims = (*x.dims[:axis], merged, *x.dims[axis + 2 :])
    text = (
        f"tensor.collapse_shape {x.name} {_groups(x.rank, axis)} : {x.type} into {tensor_type(dims, x.dtype)}"
    )
    return b.value(text, dims, x.dtype, x.numbers.moved(lambda array: array.reshape(lengths(dims))))


def expand(b, x, axis, factor):
    dims = (*x.dims[:axis], Dim(x.dims[axis].length // factor), Dim(factor), *x.dims[axis + 1 :])
    text = (
        f"tensor.expand_shape {x.name} {_groups(x.rank + 1, axis)} "
        f"output_shape [{', '.join(map(b.extent, dims))}]"
        f" : {x.type} into {tensor_type(dims, x.dtype)}"
    )
    return b.value(text, dims, x.dtype, x.numbers.moved(lambda array: array.reshape(lengths(dims))))


def _window(b, dims, axis, start, step):
    offsets, strides = [0] * len(dims), [1] * len(dims)
    offsets[axis], strides[axis] = start, step
    where = (*[slice(None)] * axis, slice(start, start + step * dims[axis].length, step))
    return f"{offsets} [{', '.join(map(b.extent, dims))}] {strides}", where


def extract(b, x, axis, start, length, step=1):
    dims = (*x.dims[:axis], Dim(length), *x.dims[axis + 1 :])
    window, where = _window(b, dims, axis, start, step)
    text = f"tensor.extract_slice {x.name}{window} : {x.type} to {tensor_type(dims, x.dtype)}"
    return b.value(text, dims, x.dtype, x.numbers.moved(lambda array: array[where]))


def insert(b, piece, x, axis, start, step=1):
    window, where = _window(b, piece.dims, axis, start, step)
    numbers = x.numbers.moved(np.array)
    numbers.value[where], numbers.error[where] = piece.numbers.value, piece.numbers.error
    numbers.literal[where] = piece.numbers.literal
    text = f"tensor.insert_slice {piece.name} into {x.name}{window} : {piece.type} into {x.type}"
    return b.value(text, x.dims, x.dtype, numbers)


def concat(b, x, y, axis):
    joined = Dim(x.dims[axis].length + y.dims[axis].length, x.dims[axis].dynamic or y.dims[axis].dynamic)
    dims = (*x.dims[:axis], joined, *x.dims[axis + 1 :])
    text = (
        f"tensor.concat dim({axis}) {x.name}, {y.name} : ({x.type}, {y.type}) -> {tensor_type(dims, x.dtype)}"
    )
    pairs = zip(vars(x.numbers).values(), vars(y.numbers).values())
    return b.value(text, dims, x.dtype, Numbers(*(np.concatenate(pair, axis) for pair in pairs)))


def pad(b, x, axis, before, after, number):
    widths = [(before, after) if n == axis else (0, 0) for n in range(x.rank)]
    dims = [Dim(dim.length + sum(width), dim.dynamic) for dim, width in zip(x.dims, widths)]
    text = (
        f"tensor.pad {x.name} low{[low for low, _ in widths]} high{[high for _, high in widths]} {{\n"
        f"  ^bb0({', '.join(f'%i{n}: index' for n in range(x.rank))}):\n"
        f"    tensor.yield {b.scalar(number, x.dtype)} : {x.dtype}\n"
        f"  }} : {x.type} to {tensor_type(dims, x.dtype)}"
    )
    numbers = Numbers(
        np.pad(x.numbers.value, widths, constant_values=number),
        np.pad(x.numbers.error, widths),
        np.pad(x.numbers.literal, widths, constant_values=number),
    )
    return b.value(text, dims, x.dtype, numbers)


def take(b, x, axis, positions=None):
    """Gathers along an axis by a tensor of positions, or with none reverses it."""
    dims = list(x.dims)
    body = "".join(f"%i{n} = linalg.index {n} : index; " for n in range(x.rank))
    if positions is None:
        last = b.emit(f"arith.constant {dims[axis].length - 1} : index")
        body, order = f"{body}%at = arith.subi {last}, %i{axis} : index", np.arange(dims[axis].length)[::-1]
    else:
        body, order = f"{body}%at = arith.index_cast %a : i32 to index", positions.numbers.value.astype(int)
        dims[axis] = positions.dims[0]
    subscripts = ", ".join("%at" if n == axis else f"%i{n}" for n in range(x.rank))
    body += f"; %r = tensor.extract {x.name}[{subscripts}] : {x.type}"
    output = Value(b.empty(dims, x.dtype), tuple(dims), x.dtype, None)
    text = b.generic(dims, [] if positions is None else [(positions, [axis])], body, output, range(x.rank))
    return b.value(text, dims, x.dtype, x.numbers.moved(lambda array: array.take(order, axis)))


def barrier(b, x):
    return b.value(f"util.optimization_barrier {x.name} : {x.type}", x.dims, x.dtype, x.numbers)


INTEGER = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "andi": np.bitwise_and, "ori": np.bitwise_or,
    "xori": np.bitwise_xor, "maxsi": np.maximum, "minsi": np.minimum, "shli": np.left_shift,
    "shrsi": np.right_shift, "remsi": np.fmod, "floordivsi": np.floor_divide,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "divui": np.floor_divide, "remui": np.mod, "shrui": np.right_shift,
    "maxui": np.maximum, "minui": np.minimum,
}  # fmt: skip


def integer(b, op, x, y):
    """An op on exact integers, which wraps at their width."""
    signed = np.dtype(DTYPES[x.dtype])
    read_as = f"u{signed.itemsize}" if op.endswith("ui") else signed

    def function(*operands):
        return INTEGER[op](*(each.astype(signed).view(read_as) for each in operands)).view(signed)

    return b.map(f"%r = arith.{op} %a, %b : $", function, [x, y], ieee=True)


def compare(b, predicate, x, y):
    result = _compared(b, predicate, x, y)
    if predicate not in ("oeq", "une"):
        return result
    # Two bounds may overlap though none of their ends are equal.
    below, above = (_compared(b, each, x, y).numbers.error for each in ("olt", "ogt"))
    return b.known_as(result, Numbers(result.numbers.value, np.maximum(below, above), result.numbers.literal))


def _compared(b, predicate, x, y):
    return b.map(
        f"%r = arith.cmpf {predicate}, %a, %b : {x.dtype}",
        COMPARISONS[predicate],
        [x, y],
        dtype="i1",
        jumps=True,
    )
