"""Random programs in which the search has much to find: chains of products of weights, pools and slices."""

import numpy as np

from fuzz import layers as nn
from fuzz.builder import Dim, lengths
from fuzz.programs import Program, _Generator


def generate(random):
    with np.errstate(all="ignore"):
        return _Algebraic(random).program()


class _Algebraic(_Generator):
    def program(self):
        rows = Dim(self.random.choice((1, 24, 48, 64)), self.has_dynamic_sizes)
        self.results.append(self.b.normal([rows, self.dim(64)], self.dtype))
        growing = [self.linear] * 4 + [self.low_rank, self.biased, self.residual, self.gram, self.reshape]
        others = [self.pooled, self.pooled, self.window, self.row, self.function, self.norm, self.barrier]
        for number in range(self.random.randint(3, 6)):
            x = self.random.choice(self.results) if self.chance(0.1) else self.results[-1]
            step = self.random.choice(growing if number < 2 else growing + others * 2)
            if x.rank and (result := step(x)) is not None and result is not x:
                self.results.append(result)
        second = self.chance(0.3) and self.pooled(self.random.choice(self.results))
        return Program(self.b, tuple(filter(None, [self.results[-1], second])))

    def dim(self, longest):
        return Dim(self.random.choice([n for n in (1, 4, 16, 32, 48, 64, 96) if n <= max(1, longest)][-5:]))

    def weight(self, dims, dtype, fan_in):
        if any(dim.dynamic for dim in dims) or self.chance(0.3):
            return super().weight(dims, dtype, fan_in)
        return self.b.constant(dims, dtype, self.b.random.standard_normal(lengths(dims)) / fan_in.length**0.5)

    def biased(self, x):
        y = self.linear(x)
        return nn.binary(
            self.b, self.random.choice(("addf", "subf", "mulf")), y, self.weight(y.dims[-1:], y.dtype, Dim(1))
        )

    def residual(self, x):
        return nn.binary(self.b, "addf", x, self.linear(self.function(self.linear(x)), x.dims[-1]))

    def pooled(self, x):
        return (
            self.b.reduce("sum", nn.wide(self.b, x), [self.random.randrange(x.rank)], True)
            if x.rank
            else None
        )

    def row(self, x):
        if (axis := self.static_axis(x)) is None:
            return None
        return nn.extract(self.b, x, axis, self.random.randrange(x.dims[axis].length), 1)
