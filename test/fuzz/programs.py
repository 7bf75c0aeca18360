"""Random programs. All choices come from one `random.Random`, so hypothesis can drive and shrink them."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies

from fuzz import decisions
from fuzz import layers as nn
from fuzz.builder import Builder, Dim, lengths
from fuzz.inputs import Inputs

_LENGTHS = (8, 16, 4, 32, 64, 128, 1, 2, 3, 5, 7, 13, 31, 67, 6, 12, 24, 48, 96, 100, 257)
_FLOATS = ("f32",) * 8 + ("f16",) * 4 + ("bf16",) * 3 + ("f64",)
_MOST_ELEMENTS = 1 << 13
_MOST_PRODUCTS = 1 << 19
_MOST_STEPS = 4


@dataclass(frozen=True)
class Program:
    builder: Builder
    outputs: tuple

    def __repr__(self):
        return self.builder.function(self.outputs)[0]


def generate(random):
    with np.errstate(all="ignore"):
        return _Generator(random).program()


programs = strategies.randoms(use_true_random=False).map(generate)


class _Generator:
    """Each step takes a float tensor and gives another, or None where it does not apply."""

    def __init__(self, random):
        self.random = random
        self.b = Builder(random.randrange(1 << 16), Inputs(random))
        self.dtype = random.choice(_FLOATS)
        self.has_dynamic_sizes = self.chance(0.2)
        self.has_empty_sizes = self.chance(0.04)
        self.results, self.steps = [], _STEPS

    def program(self):
        dims = []
        for _ in range(self.random.choice((2, 2, 2, 3, 3, 1, 4))):
            dims.append(self.dim(_MOST_ELEMENTS // max(1, math.prod(lengths(dims)))))
        x = self.b.normal(dims, self.dtype, self.random.choice((1, 1, 1, 8, 0.05)), 3 * self.chance(0.1))
        self.results.append(x)
        steps = [step for step, weight in self.steps.items() for _ in range(weight)]
        for _ in range(self.random.randint(1, _MOST_STEPS)):
            x = self.random.choice(self.results) if self.chance(0.2) else self.results[-1]
            if (result := self.random.choice(steps)(self, x)) is not None and result is not x:
                self.results.append(result)
        if len(self.results) == 1:
            self.results.append(self.function(x))
        others = [self.random.choice(self.b.values) for _ in range(self.random.choice((0, 0, 0, 1, 1, 2)))]
        return Program(self.b, tuple(dict.fromkeys([self.results[-1], *others])))

    def chance(self, probability):
        return self.random.randrange(100) >= 100 * (1 - probability)

    def dim(self, longest):
        if self.has_empty_sizes and self.chance(0.3):
            return Dim(0, self.has_dynamic_sizes)
        length = self.random.choice([length for length in _LENGTHS if length <= max(1, longest)])
        return Dim(length, self.has_dynamic_sizes and self.chance(0.4))

    def new_width(self, x):
        """A dimension that can take the place of the last of `x` in a contraction."""
        rows = max(1, math.prod(lengths(x.dims[:-1])))
        return self.dim(min(_MOST_ELEMENTS // rows, _MOST_PRODUCTS // max(1, x.size)))

    def axis(self, x):
        return x.rank - 1 if self.chance(0.6) else self.random.randrange(x.rank)

    def static_axis(self, x):
        axes = [axis for axis, dim in enumerate(x.dims) if not dim.dynamic and dim.length > 1]
        return self.random.choice(axes) if axes and x.size else None

    def partner(self, x):
        """An operand for an element-wise op on `x`: an earlier result, or an input that is broadcast."""
        earlier = [
            each for each in self.results if (each.dims, each.dtype) == (x.dims, x.dtype) and each is not x
        ]
        if earlier and self.chance(0.6):
            return self.random.choice(earlier), range(x.rank)
        positions = [axis for axis in range(x.rank) if self.chance(0.6)]
        if self.chance(0.2):
            positions.reverse()
        return self.b.normal([x.dims[axis] for axis in positions], x.dtype), positions

    def weight(self, dims, dtype, fan_in):
        scale = max(1, fan_in.length) ** -0.5
        array = self.b.random.standard_normal(lengths(dims))
        if self.chance(0.1):
            integers = self.b.argument(dims, "i8", np.clip(array * 30, -128, 127))
            return nn.binary(self.b, "mulf", nn.cast(self.b, integers, dtype), scale / 30)
        if 0 < array.size <= 1024 and not any(dim.dynamic for dim in dims) and self.chance(0.3):
            return self.b.constant(dims, dtype, array * scale)
        return self.b.argument(dims, dtype, array * scale)

    def function(self, x):
        op = self.random.choice(list(nn.UNARY))
        if op in ("math.exp", "math.exp2", "math.expm1"):
            x = nn.binary(self.b, "minimumf", x, 4)
        return nn.unary(self.b, op, nn.positive(self.b, x) if op in nn.NEEDS_POSITIVE else x)

    def power(self, x):
        exponent = self.random.choice((2, 3, 0.5, -1, -0.5, 1.5))
        base = x if exponent in (2, 3) else nn.positive(self.b, x)
        body = f"%r = math.powf %a, {self.b.scalar(exponent, x.dtype)} : $"
        return self.b.map(body, lambda a: a**exponent, [base], absolute=2)

    def arithmetic(self, x):
        op = self.random.choice(("addf", "mulf", "subf", *nn.BINARY))
        if self.chance(0.25):
            return nn.binary(self.b, op, x, self.random.choice((0.5, -2, 0.1, 1, 3, -1)))
        other, positions = self.partner(x)
        return nn.binary(self.b, op, x, (nn.positive(self.b, other) if op == "divf" else other, positions))

    def where(self, x):
        condition = nn.compare(self.b, self.random.choice(list(nn.COMPARISONS)), x, self.partner(x))
        return nn.select(self.b, condition, x, self.function(x) if self.chance(0.5) else 0)

    def mask(self, x, hidden=0):
        if x.rank < 2 or self.chance(0.3):
            dims = x.dims[-self.random.randint(1, 2) :]
            return nn.select(
                self.b, self.b.argument(dims, "i1", self.b.random.random(lengths(dims)) < 0.7), x, hidden
            )
        predicate = self.random.choice(("sle", "sle", "sle", "sgt", "ne"))
        slope, shift = self.random.choice((1, 1, 1, 0, 2, -1)), self.random.choice((0, 0, 3, 17, -2))
        x = nn.select(self.b, nn.index_mask(self.b, x.dims[-2:], predicate, slope, shift), x, hidden)
        return self.mask(x, hidden) if self.chance(0.2) else x

    def convert(self, x):
        return nn.cast(self.b, x, self.random.choice(_FLOATS[:-1]))

    def integers(self, x):
        dtype, op = self.random.choice(("i8", "i32", "i16")), self.random.choice(list(nn.INTEGER))
        first = self.b.argument(x.dims, dtype, self.b.random.integers(-128, 128, lengths(x.dims)))
        low, high = (1, 8) if op.startswith(("sh", "div", "rem", "floor")) else (-128, 128)
        second = self.b.argument(x.dims[-1:], dtype, self.b.random.integers(low, high, lengths(x.dims[-1:])))
        result = nn.binary(
            self.b, "mulf", nn.cast(self.b, nn.integer(self.b, op, first, second), "f32"), 1 / 64
        )
        return nn.binary(self.b, "addf", x, nn.cast(self.b, nn.unary(self.b, "math.tanh", result), x.dtype))

    def reduction(self, x):
        kind, wide = (
            self.random.choice(("sum", "sum", "sum", "max", "max", "min", "prod")),
            nn.wide(self.b, x),
        )
        if kind == "prod":
            wide = nn.binary(
                self.b, "addf", nn.binary(self.b, "mulf", nn.unary(self.b, "math.tanh", wide), 0.1), 1
            )
        if self.chance(0.5):
            back = nn.along(self.b, kind, wide, self.axis(x), self.chance(0.3))
            return nn.cast(
                self.b, nn.binary(self.b, self.random.choice(("subf", "mulf")), wide, back), x.dtype
            )
        axes = sorted({self.axis(x) for _ in range(self.random.randint(1, 3))})
        return nn.cast(
            self.b, self.b.reduce(kind, wide, axes, len(axes) == x.rank or self.chance(0.2)), x.dtype
        )

    def softmax(self, x):
        wide = nn.wide(self.b, x)
        if self.chance(0.3):
            wide = self.mask(wide, -math.inf)
        if x.rank > 1 and self.chance(0.3):
            return nn.cast(self.b, nn.log_sum_exp(self.b, wide, self.axis(x)), x.dtype)
        return nn.cast(self.b, nn.softmax(self.b, wide, self.axis(x), self.chance(0.3)), x.dtype)

    def norm(self, x):
        normal = nn.normalize(self.b, nn.wide(self.b, x), self.axis(x), self.chance(0.5), self.chance(0.3))
        normal = nn.cast(self.b, normal, x.dtype)
        return nn.binary(self.b, "mulf", normal, self.b.normal(x.dims[-1:], x.dtype, 0.1, 1))

    def linear(self, x, width=None):
        width, transposed = width or self.new_width(x), self.chance(0.5)
        batch = x.dims[: self.random.randint(0, x.rank - 2)] if x.rank > 2 else ()
        dims = (*batch, width, x.dims[-1]) if transposed else (*batch, x.dims[-1], width)
        return nn.project(self.b, x, self.weight(dims, x.dtype, x.dims[-1]), transposed, self.chance(0.5))

    def gated(self, x):
        width = self.new_width(x)
        gate = self.linear(x, width)
        gate = (
            nn.binary(self.b, "mulf", gate, nn.sigmoid(self.b, gate))
            if self.chance(0.6)
            else self.function(gate)
        )
        return nn.binary(self.b, "mulf", gate, self.linear(x, width))

    def low_rank(self, x):
        width = self.new_width(x)
        return nn.binary(
            self.b, "addf", self.linear(x, width), self.linear(self.linear(x, self.dim(4)), width)
        )

    def gram(self, x):
        if x.rank < 2 or x.size * x.dims[-2].length > _MOST_PRODUCTS // 4:
            return None
        return nn.binary(self.b, "divf", nn.project(self.b, x, x, transposed=True), max(1, x.dims[-1].length))

    def attention(self, q):
        if q.rank < 2:
            return None
        b, keys, scale = self.b, self.new_width(q), 2.0 ** -(max(1, q.dims[-1].length).bit_length() // 2)
        batch = q.dims[: q.rank - 2 - (q.rank > 2 and self.chance(0.3))]
        k, v = (b.normal((*batch, keys, q.dims[-1]), q.dtype) for _ in range(2))
        scores = nn.binary(b, "mulf", nn.wide(b, nn.project(b, q, k, transposed=True)), scale)
        as_one_op = q.rank == k.rank == 3 and q.dtype != "f64" and keys.length > 0 and self.chance(0.4)
        if not as_one_op and self.chance(0.5):
            scores = self.mask(scores, self.random.choice((-math.inf, -math.inf, -3.4028234e38, -1e4)))
        if not as_one_op and self.chance(0.3):
            scores = self.arithmetic(scores) if self.chance(0.5) else nn.unary(b, "math.tanh", scores)
        result = nn.project(
            b, nn.cast(b, nn.softmax(b, scores, q.rank - 1), q.dtype), v, named=self.chance(0.5)
        )
        return nn.attention_op(b, q, k, v, scale, result) if as_one_op else result

    def permute(self, x):
        return nn.transpose(self.b, x, self.random.sample(range(x.rank), x.rank)) if x.rank > 1 else None

    def reshape(self, x):
        axis = self.static_axis(x)
        if axis is not None and x.rank < 4 and self.chance(0.5):
            length = x.dims[axis].length
            return nn.expand(
                self.b, x, axis, self.random.choice([n for n in range(1, length) if length % n == 0])
            )
        return nn.collapse(self.b, x, self.random.randrange(x.rank - 1)) if x.rank > 1 else None

    def repeat(self, x):
        if x.size > _MOST_ELEMENTS // 2:
            return None
        axis = self.random.randrange(x.rank)
        repeated = nn.broadcast(self.b, x, axis + self.chance(0.5), Dim(self.random.choice((2, 3, 4))))
        return nn.collapse(self.b, repeated, axis)

    def window(self, x):
        if (axis := self.static_axis(x)) is None:
            return None
        start, step = self.random.randrange(x.dims[axis].length // 2 + 1), self.random.choice((1, 1, 2))
        length = self.random.randint(1, -((start - x.dims[axis].length) // step))
        piece = nn.extract(self.b, x, axis, start, length, step)
        return nn.insert(self.b, self.function(piece), x, axis, start, step) if self.chance(0.3) else piece

    def rotate(self, x):
        if (axis := self.static_axis(x)) is None:
            return None
        half = x.dims[axis].length // 2
        high = nn.unary(self.b, "arith.negf", nn.extract(self.b, x, axis, half, x.dims[axis].length - half))
        rotated = nn.concat(self.b, high, nn.extract(self.b, x, axis, 0, half), axis)
        return nn.binary(self.b, "addf", x, nn.binary(self.b, "mulf", rotated, self.partner(x)))

    def lengthen(self, x):
        axis = self.axis(x)
        if self.chance(0.5):
            before, after = self.random.randrange(4), self.random.randint(1, 5)
            return nn.pad(self.b, x, axis, before, after, self.random.choice((0, 1.5)))
        other = self.b.normal((*x.dims[:axis], self.dim(x.dims[axis].length), *x.dims[axis + 1 :]), x.dtype)
        return nn.concat(self.b, *self.random.sample([x, other], 2), axis)

    def gather(self, x):
        if (axis := self.static_axis(x)) is None:
            return None
        if self.chance(0.4):
            return nn.take(self.b, x, axis)
        count = self.dim(x.dims[axis].length)
        positions = self.b.argument(
            [count], "i32", self.b.random.integers(0, x.dims[axis].length, count.length)
        )
        return nn.take(self.b, x, axis, positions)

    def barrier(self, x):
        return nn.barrier(self.b, x)


_STEPS = {
    _Generator.arithmetic: 8,
    _Generator.function: 6,
    _Generator.power: 1,
    _Generator.where: 2,
    _Generator.mask: 2,
    _Generator.convert: 1,
    _Generator.integers: 2,
    _Generator.reduction: 6,
    _Generator.softmax: 4,
    _Generator.norm: 5,
    _Generator.linear: 9,
    _Generator.gated: 2,
    _Generator.low_rank: 1,
    _Generator.gram: 1,
    _Generator.attention: 5,
    _Generator.permute: 3,
    _Generator.reshape: 4,
    _Generator.repeat: 1,
    _Generator.window: 3,
    _Generator.rotate: 1,
    _Generator.lengthen: 2,
    _Generator.gather: 2,
    _Generator.barrier: 1,
    **decisions.STEPS,
}
