"""Steps whose result hangs on a rounding: a value meets itself again, or goes into a comparison or a step.

Each takes the generator and a float tensor, as the steps of `fuzz.programs` do.
"""

import numpy as np

from fuzz import layers as nn
from fuzz.reference import DTYPES, Numbers


def _made(g, x):
    """A product, a quotient, a product and a sum, or a contraction of `x`."""
    kind = g.random.choice(("mulf", "mulf", "scale", "divf", "affine", "linear", "itself"))
    if kind in ("mulf", "affine"):
        x = nn.binary(g.b, "mulf", x, g.partner(x))
        return nn.binary(g.b, "addf", x, g.partner(x)) if kind == "affine" else x
    if kind in ("scale", "divf"):
        return nn.binary(g.b, "mulf" if kind == "scale" else kind, x, g.random.choice((0.1, 0.3, 3, 10, 0.7)))
    return g.linear(x) if kind == "linear" else x


def _everywhere(b, value, number, where):
    """The value, known to be exactly `number` in some places."""
    where = np.broadcast_to(where, value.numbers.value.shape)
    exact = (np.where(where, new, old) for new, old in zip((number, 0, number), vars(value.numbers).values()))
    return b.known_as(value, Numbers(*exact))


def root_above_the_minimum(g, x):
    """`s - min(s)` is never negative, so its root is a number."""
    s = _made(g, x)
    axis = g.axis(s)
    gap = nn.binary(g.b, "subf", s, nn.along(g.b, "min", s, axis))
    if g.chance(0.5):
        return g.b.map("%r = math.sqrt %a : $", lambda a: np.sqrt(np.maximum(a, 0)), [gap])
    finite = nn.is_finite_along(gap, axis).squeeze(axis)
    return _everywhere(g.b, g.b.reduce("min", gap, [axis]), 0, finite) if s.rank > 1 else gap


def finds_its_extreme(g, x):
    """Some element of each row equals the row's extreme."""
    s = _made(g, x)
    axis, kind = g.axis(s), g.random.choice(("max", "min"))
    predicate = g.random.choice(("oeq", "oge" if kind == "max" else "ole"))
    hits = nn.cast(g.b, nn.compare(g.b, predicate, s, nn.along(g.b, kind, s, axis)), s.dtype)
    if g.chance(0.4):
        return hits
    return _everywhere(g.b, g.b.reduce("max", hits, [axis], True), 1, nn.is_finite_along(s, axis))


def over_its_largest(g, x):
    """`s / max(|s|)` is exactly 1 somewhere, and its powers never overflow."""
    s = nn.wide(g.b, _made(g, x) if g.chance(0.5) else x)
    axis = g.axis(s)
    largest = nn.along(g.b, "max", nn.unary(g.b, "math.absf", s), axis)
    unit = nn.binary(g.b, "divf", s, largest)
    if g.chance(0.3):
        one = g.b.filled(unit.dims, unit.dtype, 1)
        hits = nn.cast(g.b, nn.compare(g.b, "oge", nn.unary(g.b, "math.absf", unit), one), s.dtype)
        return _everywhere(g.b, g.b.reduce("max", hits, [axis], True), 1, nn.is_finite_along(unit, axis))
    if g.chance(0.4):
        levels = nn.unary(
            g.b, g.random.choice(nn.STEPS), nn.binary(g.b, "mulf", unit, g.random.choice((7, 10, 127)))
        )
        return nn.cast(g.b, nn.binary(g.b, "mulf", levels, largest), x.dtype)
    return _moment(g, unit, axis)


def standardized_moment(g, x):
    axis = g.axis(x)
    return _moment(g, nn.normalize(g.b, nn.wide(g.b, x), axis, g.chance(0.5)), axis)


def _moment(g, unit, axis):
    power = nn.binary(g.b, "mulf", unit, unit)
    power = g.random.choice((power, nn.binary(g.b, "mulf", power, g.random.choice((unit, power)))))
    return g.b.reduce("sum", power, [axis], True)


def stepped(g, x):
    s = _made(g, x)
    whole = nn.unary(g.b, g.random.choice(nn.STEPS), s)
    return nn.binary(g.b, "subf", s, whole) if g.chance(0.4) else whole


def thresholded(g, x):
    s = _made(g, x)
    limit = (
        g.partner(s) if g.chance(0.4) else g.b.filled(s.dims, s.dtype, g.random.choice((0, 0.3, 0.5, 1, 3)))
    )
    test = nn.compare(g.b, g.random.choice(list(nn.COMPARISONS)), s, limit)
    return nn.cast(g.b, test, s.dtype) if g.chance(0.5) else nn.select(g.b, test, s, 2)


def round_trip(g, x):
    """An f32 value, through 16 bits and back. What it loses there is exact."""
    if x.dtype != "f32":
        return None
    s, dtype = _made(g, x) if g.chance(0.5) else x, g.random.choice(("f16", "bf16"))
    is_f32_throughout = all(each.dtype != dtype for each in (*g.b.values, *g.b.arguments))
    back = nn.cast(g.b, nn.cast(g.b, s, dtype), "f32")
    result = back if is_f32_throughout and g.chance(0.5) else nn.binary(g.b, "subf", s, back)
    # A later op may still use the value in a form of its own, within the usual bound.
    literal = result.numbers.decided()
    error = np.where(
        np.isnan(literal.literal), literal.error, np.finfo(DTYPES["f32"]).eps * np.abs(literal.value)
    )
    return g.b.known_as(result, Numbers(literal.value, error, literal.literal))


def sharp_softmax(g, x):
    """Scores that are masked by the lowest finite value, or huge, and then scaled."""
    s = nn.wide(g.b, _made(g, x))
    if s.dtype == "f32" and g.chance(0.5):
        hidden = g.b.random.random(s.numbers.value.shape[-2:]) < g.random.choice((0.3, 0.9, 1))
        mask = g.b.argument(s.dims[-2:], "i1", hidden)
        s = nn.select(g.b, mask, s, float(np.finfo(np.float32).min) * 0.999)
    else:
        s = nn.binary(g.b, "mulf", s, g.random.choice((1e4, 1e7, 1e10)))
    weights = nn.softmax(g.b, nn.binary(g.b, "mulf", s, g.random.choice((0.3, 0.17))), s.rank - 1)
    weights = nn.cast(g.b, weights, x.dtype)
    return g.linear(weights) if g.chance(0.5) else weights


STEPS = {
    root_above_the_minimum: 6,
    finds_its_extreme: 6,
    over_its_largest: 6,
    standardized_moment: 3,
    stepped: 6,
    thresholded: 6,
    round_trip: 4,
    sharp_softmax: 4,
}
