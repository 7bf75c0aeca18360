"""Random programs with sliding windows, reads through indices, orders and scans among the usual steps."""

import math

import numpy as np

from fuzz import layers as nn
from fuzz import programs
from fuzz.builder import Dim, Value, indexing_map, lengths
from fuzz.reference import Numbers, mapped, reduced

_LARGEST = 1 << 14


def generate(random):
    with np.errstate(all="ignore"):
        return _Generator(random).program()


def slide(b, kind, x, weight, channel, windows, mixes):
    """`windows` has the taps, stride and dilation along some axes. `weight` is [filters, channels, taps] if
    the window `mixes` channels, and [channels, taps] if not. A pool uses only its shape."""
    spans = {axis: (taps - 1) * gap + 1 for axis, (taps, _, gap) in windows.items()}
    dims = list(x.dims)
    for axis, (_, stride, _) in windows.items():
        dims[axis] = Dim((dims[axis].length - spans[axis]) // stride + 1)
    dims[channel] = weight.dims[0]
    taps = {axis: x.rank + place for place, axis in enumerate(windows)}
    depth = [x.rank + len(windows)] * mixes
    count = x.rank + len(windows) + mixes
    reads = [
        f"d{axis} * {windows[axis][1]} + d{taps[axis]} * {windows[axis][2]}"
        if axis in windows
        else f"d{depth[0] if mixes and axis == channel else axis}"
        for axis in range(x.rank)
    ]
    maps = [
        f"affine_map<({', '.join(f'd{n}' for n in range(count))}) -> ({', '.join(reads)})>",
        indexing_map(count, [channel, *depth, *taps.values()]),
        indexing_map(count, range(x.rank)),
    ]
    kinds = ", ".join(['"parallel"'] * x.rank + ['"reduction"'] * (count - x.rank))
    step = {"weighted": "%p = arith.mulf %a, %b : $\n%r = arith.addf %out, %p : $"}.get(kind)
    step = step or f"%r = arith.{'maximumf' if kind == 'max' else 'addf'} %out, %a : $"
    output = b.filled(dims, x.dtype, -math.inf if kind == "max" else 0)
    text = (
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{kinds}]}} "
        f"ins({x.name}, {weight.name} : {x.type}, {weight.type}) outs({output.name} : {output.type}) {{\n"
        f"^bb0(%a: $, %b: $, %out: $):\n{step}\nlinalg.yield %r : $\n}} -> {output.type}"
    ).replace("$", x.dtype)

    def patches(array):
        view = np.lib.stride_tricks.sliding_window_view(array, list(spans.values()), list(windows))
        steps = [slice(None, None, windows[axis][1] if axis in windows else 1) for axis in range(x.rank)]
        view = view[(*steps, *(slice(None, None, gap) for _, _, gap in windows.values()))]
        return np.expand_dims(np.moveaxis(view, channel, x.rank - 1), channel) if mixes else view

    def spread(array):
        return array.reshape(
            [len(array) if axis == channel else 1 for axis in range(x.rank)] + [*array.shape[1:]]
        )

    numbers = x.numbers.moved(patches)
    if kind == "weighted":
        numbers = mapped(np.multiply, numbers, weight.numbers.moved(spread), ieee=not numbers.error.any())
    numbers = reduced("max" if kind == "max" else "sum", numbers, tuple(range(x.rank, count)), x.dtype)
    return b.value(text, dims, x.dtype, numbers)


def scan(b, kind, x, axis):
    op = {"sum": "addf", "prod": "mulf", "max": "maximumf"}[kind]
    rest = b.filled([dim for n, dim in enumerate(x.dims) if n != axis], x.dtype, 0)
    results = b.emit(
        f"iree_linalg_ext.scan dimension({axis}) inclusive(true) ins({x.name} : {x.type}) "
        f"outs({b.empty(x.dims, x.dtype)}, {rest.name} : {x.type}, {rest.type}) {{\n"
        f"^bb0(%a: {x.dtype}, %b: {x.dtype}):\n%r = arith.{op} %a, %b : {x.dtype}\n"
        f"iree_linalg_ext.yield %r : {x.dtype}\n}} -> {x.type}, {rest.type}",
        results=2,
    )
    parts = [
        reduced(
            kind, x.numbers.moved(lambda array, end=end: array.take(range(end + 1), axis)), (axis,), x.dtype
        )
        for end in range(x.dims[axis].length)
    ]
    numbers = Numbers(*(np.stack(field, axis) for field in zip(*(vars(part).values() for part in parts))))
    return b.value(f"tensor.cast {results}#0 : {x.type} to {x.type}", x.dims, x.dtype, numbers)


def _ranking(x, axis, count):
    """The greatest few values along an axis, and their positions wherever rounding cannot change those."""
    known = x.numbers.decided()
    order = np.argsort(-known.value, axis, kind="stable")
    values = np.take_along_axis(known.value, order, axis)
    error = np.where(np.isnan(known.value), np.inf, known.error).max(axis, keepdims=True)
    gaps = np.nan_to_num(-np.diff(values, axis=axis, prepend=np.inf, append=-np.inf), nan=0)
    nearest = np.minimum(np.delete(gaps, 0, axis), np.delete(gaps, -1, axis))
    doubt = np.where((error == 0) | (nearest > 8 * error), 0, np.inf)
    loose = np.broadcast_to(np.maximum(error, x.numbers.error.max(axis, keepdims=True)), values.shape)
    found = Numbers(values, loose), Numbers(order.astype(float), doubt)
    return [numbers.moved(lambda array: array.take(range(count), axis)) for numbers in found]


def top(b, x, axis, count):
    """The values and the positions."""
    dims = [Dim(count) if n == axis else dim for n, dim in enumerate(x.dims)]
    starts = b.filled(dims, x.dtype, -math.inf), b.filled(dims, "i32", 0)
    types = ", ".join(start.type for start in starts)
    results = b.emit(
        f"iree_linalg_ext.topk dimension({axis}) ins({x.name} : {x.type}) "
        f"outs({starts[0].name}, {starts[1].name} : {types}) {{\n^bb0(%a: {x.dtype}, %b: {x.dtype}):\n"
        f"%r = arith.cmpf ogt, %a, %b : {x.dtype}\niree_linalg_ext.yield %r : i1\n}} -> {types}",
        results=2,
    )
    return _both(b, results, starts, _ranking(x, axis, count))


def greatest(b, x, axis):
    """As `top` for one element, without its axis, and spelled as PyTorch's front end does."""
    kept = [n for n in range(x.rank) if n != axis]
    dims = [x.dims[n] for n in kept]
    starts = b.filled(dims, x.dtype, -math.inf), b.filled(dims, "i32", 0)
    maps = ", ".join(indexing_map(x.rank, positions) for positions in (range(x.rank), kept, kept))
    kinds = ", ".join('"reduction"' if n == axis else '"parallel"' for n in range(x.rank))
    types = ", ".join(start.type for start in starts)
    results = b.emit(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} ins({x.name} : {x.type}) "
        f"outs({starts[0].name}, {starts[1].name} : {types}) {{\n^bb0(%a: $, %out: $, %at: i32):\n"
        f"%i = linalg.index {axis} : index\n%j = arith.index_cast %i : index to i32\n"
        "%m = arith.maximumf %a, %out : $\n%c = arith.cmpf ogt, %a, %out : $\n"
        f"%p = arith.select %c, %j, %at : i32\nlinalg.yield %m, %p : $, i32\n}} -> ({types})".replace(
            "$", x.dtype
        ),
        results=2,
    )
    found = [numbers.moved(lambda array: array.squeeze(axis)) for numbers in _ranking(x, axis, 1)]
    return _both(b, results, starts, found)


def _both(b, results, starts, numbers):
    return [
        b.value(f"tensor.cast {results}#{n} : {start.type} to {start.type}", start.dims, start.dtype, found)
        for n, (start, found) in enumerate(zip(starts, numbers))
    ]


def pick(b, x, labels):
    """One element of each row along the last axis."""
    rows = range(x.rank - 1)
    body = (
        "".join(f"%i{n} = linalg.index {n} : index; " for n in rows)
        + "%at = arith.index_cast %a : i32 to index"
    )
    body += f"; %r = tensor.extract {x.name}[{''.join(f'%i{n}, ' for n in rows)}%at] : {x.type}"
    output = Value(b.empty(labels.dims, x.dtype), labels.dims, x.dtype, None)
    places = labels.numbers.value.astype(int)[..., None]
    numbers = x.numbers.moved(lambda array: np.take_along_axis(array, places, -1)[..., 0])
    return b.value(
        b.generic(labels.dims, [(labels, rows)], body, output, rows), labels.dims, x.dtype, numbers
    )


class _Generator(programs._Generator):
    def __init__(self, random):
        super().__init__(random)
        self.has_empty_sizes, self.dtype = False, "f32" if self.dtype == "f64" else self.dtype
        self.steps = programs._STEPS | _STEPS

    def positions(self, dims, limit):
        return self.b.argument(dims, "i32", self.b.random.integers(0, limit, lengths(dims)))

    def clamped(self, positions, limit):
        for op, end in (("minsi", limit - 1), ("maxsi", 0)):
            positions = nn.integer(self.b, op, positions, self.b.filled(positions.dims, "i32", end))
        return positions

    def sliding(self, x):
        b, choose, dtype = self.b, self.random.choice, x.dtype
        channel = choose((x.rank - 1, self.random.randrange(x.rank)))
        axes = [axis for axis, dim in enumerate(x.dims) if axis != channel and not dim.dynamic]
        if not axes or x.dims[channel].dynamic:
            return None
        x, kind = nn.wide(b, x), choose(("weighted",) * 4 + ("max", "sum"))
        for _ in range(choose((1, 1, 2, 3))):
            windows = {}
            for axis in axes[-choose((1, 2, 2, 3)) :]:
                taps, stride, gap = (
                    choose((1, 2, 3, 3, 3, 5, 7)),
                    choose((1, 1, 1, 2, 2, 3)),
                    choose((1, 1, 1, 2, 3)),
                )
                short = max(0, (taps - 1) * gap + 1 - x.dims[axis].length)
                if short or self.chance(0.7):
                    before, fill = (
                        choose((taps // 2 * gap, 0, 1)),
                        -math.inf if kind == "max" else choose((0, 0, 0, 1.5)),
                    )
                    x = nn.pad(b, x, axis, before, max(short, choose((before, 2))), fill)
                windows[axis] = taps, stride, gap
            sizes, channels = [Dim(taps) for taps, _, _ in windows.values()], x.dims[channel]
            mixes, filters = kind == "weighted" and self.chance(0.7), Dim(choose((1, 5, 8, 16, 24, 32, 48)))
            if x.size > _LARGEST or x.size * math.prod(lengths(sizes)) * filters.length**mixes > 1 << 21:
                break
            fan_in = Dim(math.prod(lengths(sizes)) * channels.length**mixes)
            weight = self.weight([filters] * mixes + [channels, *sizes], x.dtype, fan_in)
            x = slide(b, kind, x, weight, channel, windows, mixes)
            x, kind = self.function(x) if self.chance(0.4) else x, choose(("weighted", "weighted", "max"))
        return nn.cast(b, x, dtype)

    def running(self, x):
        kind, wide = self.random.choice(("sum", "sum", "max", "prod")), nn.wide(self.b, x)
        if kind == "prod":
            wide = nn.binary(
                self.b, "addf", nn.binary(self.b, "mulf", nn.unary(self.b, "math.tanh", wide), 0.1), 1
            )
        axis = self.axis(x)
        return nn.cast(self.b, scan(self.b, kind, wide, axis), x.dtype) if x.dims[axis].length < 300 else None

    def best(self, x):
        x, axis = self.linear(x) if self.chance(0.4) else x, self.axis(x)
        if x.rank > 1 and self.chance(0.5):
            values, places = greatest(self.b, x, axis)
        elif not x.dims[axis].dynamic:
            values, places = top(self.b, x, axis, self.random.randint(1, min(x.dims[axis].length, 20)))
        else:
            return None
        places = nn.cast(self.b, nn.cast(self.b, places, "f32"), x.dtype)
        return self.random.choice((values, places, nn.binary(self.b, "addf", values, places)))

    def label(self, x):
        if x.rank < 2:
            return None
        x = self.linear(x) if self.chance(0.6) else x
        x = nn.softmax(self.b, nn.wide(self.b, x), x.rank - 1) if self.chance(0.7) else x
        return pick(self.b, x, self.positions(x.dims[:-1], x.dims[-1].length))

    def experts(self, x):
        width, count = self.new_width(x), self.random.choice((1, 2, 3, 8))
        if x.rank != 2:
            return None
        weights = self.weight((Dim(count), width, x.dims[1]), x.dtype, x.dims[1])
        chosen = nn.take(self.b, weights, 0, self.clamped(self.positions(x.dims[:1], count), count))
        found = self.b.contract((x.dims[0], width, x.dims[1]), (x, (0, 2)), (chosen, (0, 1, 2)), (0, 1))
        return nn.cast(self.b, found, x.dtype)

    def ragged(self, x):
        """Each row has a length of its own."""
        if x.rank < 2:
            return None
        b, axis, softmax = self.b, x.rank - 1, self.chance(0.5)
        ends = b.argument(x.dims[:1], "i32", b.random.integers(1, x.dims[-1].length + 2, x.dims[0].length))
        body = "%j = linalg.index 1 : index; %n = arith.index_cast %a : i32 to index; "
        body += "%r = arith.cmpi slt, %j, %n : index"
        dims = x.dims[0], x.dims[-1]
        inside = np.arange(dims[1].length) < ends.numbers.value[:, None]
        text = b.generic(dims, [(ends, [0])], body, Value(b.empty(dims, "i1"), dims, "i1", None), (0, 1))
        mask, wide = (b.value(text, dims, "i1", Numbers.exact(inside)), (0, axis)), nn.wide(b, x)
        fill = -math.inf if softmax else 0
        body = f"%r = arith.select %b, %a, {b.scalar(fill, wide.dtype)} : $"
        wide = b.map(body, lambda a, keep: np.where(keep, a, fill), [wide, mask], rounds=False, ieee=True)
        return self.linear(nn.cast(b, nn.softmax(b, wide, axis) if softmax else wide, x.dtype))


_STEPS = {
    _Generator.sliding: 45,
    _Generator.running: 14,
    _Generator.best: 20,
    _Generator.label: 10,
    _Generator.experts: 18,
    _Generator.ragged: 10,
}
