"""Kernels with windows, indices, ranks and scans, written by hand, and random schedules for CUDA."""

import math
import random
from dataclasses import replace

import numpy as np

from support.cpu_kernels import Case, axes, define, direct, read, summed
from support.cpu_runs import arguments
from symfuse.algebra import DType, Tensor, apply, cast, const, index, ranks, reduce, scans, select, state
from symfuse.sgraph.ir import Carry, Kernel, Loop
from symfuse.tile.build import build

F16, BF16, F32, I32, I64 = DType.F16, DType.BF16, DType.F32, DType.I32, DType.I64


def wide(dtype):
    return F32 if dtype.is_float and dtype.bits < 32 else dtype


def top_k(rows, length, count, dtype=F32, descending=True, across=False, **values):
    m, k, j = axes(m=rows, k=length, j=count)
    x = read("x", dtype, *((k, m) if across else (m, k)), wide=wide(dtype))
    best, places = (ranks.nth(name, k, x, index(j), descending) for name in ("nth", "argnth"))
    return direct((m,), define("best", dtype, (m, j), best), define("places", I64, (m, j), places), **values)


def with_ties(case):
    """Few distinct values, both zeros, infinities and NaN; one row in rising order and one all equal."""
    (x,) = arguments(case)
    flat = x.reshape(-1)
    if "int" not in x.dtype.name:
        flat[:] = (flat.astype(np.float32) * 8).round().astype(x.dtype)
        flat[::97], flat[5::131], flat[9::211] = np.nan, np.inf, -np.inf
    if len(x) > 2:
        x[0], x[1] = np.arange(x.shape[1]).astype(x.dtype), x[1, -1]
    return [x]


def running(rows, length, name="sum", dtype=F32, looped=False, across=False, **values):
    m, n, k = axes(m=rows, n=length, k=length)
    x = read("x", dtype, *((k, m) if across else (m, k)), wide=wide(dtype))
    element = 1 + x / 64 if name == "prod" and dtype.is_float else x
    store = define("y", dtype, (n, m) if across else (m, n), scans.scan(name, k, element, index(n)))
    return _walking(m, n, store, values) if looped else direct((m,), store, **values)


def recurrence(rows, length, looped=False, across=False, **values):
    """h[n] = a[n] * h[n - 1] + x[n], with a decay between -1 and 1."""
    m, n, k, j = axes(m=rows, n=length, k=length, j=length)
    x, a = (read(name, F32, *((at, m) if across else (m, at))) for name, at in (("x", k), ("a", j)))
    decayed = scans.scan("prod", j, select(index(k) < j, apply("tanh", a), 1), index(n))
    store = define("y", F32, (n, m) if across else (m, n), scans.scan("sum", k, decayed * x, index(n)))
    return _walking(m, n, store, values) if looped else direct((m,), store, **values)


def _walking(rows, along, store, values):
    return Case((Kernel((rows,), (Loop(along, stores=(store,)),), ()),), (store,), values)


def convolution(batch, side, channels, filters, taps=3, stride=1, dtype=F16, last=True, **values):
    """With the channels `last`, or else with them first."""
    (own,) = axes(side=side)
    out = (own.extent + stride - 1) // stride
    n, c, f, r, s = axes(n=batch, c=channels, f=filters, r=taps, s=taps)
    h, w = (replace(own, name=name, extent=out) for name in "hw")
    at, shape = [stride * h + r - taps // 2, stride * w + s - taps // 2], [own.extent] * 2
    at, shape = ([*at, c], [*shape, channels]) if last else ([c, *at], [channels, *shape])
    x = cast(Tensor("x", (n.extent, *shape), dtype)[(n, *at)], F32)
    weight = read("w", dtype, *((f, r, s, c) if last else (f, c, r, s)))
    total = reduce("sum", c, reduce("sum", r, reduce("sum", s, x * weight)))
    return summed((n, h, w, f), [[total]], define("y", dtype, (n, h, w, f), total), **values)


def _clamped(name, limit, *subscripts):
    return index(apply("maximum", apply("minimum", read(name, I64, *subscripts, wide=I64), limit - 1), 0))


def paged(sequences, keys, width, dtype=F16, page=8):
    """Weighted sums of the rows of a paged cache, up to each sequence's length."""
    b, m, n, d = axes(b=sequences, m=4, n=keys, d=width)
    length = _clamped("lengths", keys + 1, b)
    number = Tensor("table", (sequences, keys // page), I64)[b, n // page]
    number = index(apply("maximum", apply("minimum", number, 49), 0))
    rows = cast(Tensor("pages", (50, page, width), dtype)[number, n % page, d], F32)
    total = reduce("sum", n, select(n < length, read("p", dtype, b, m, n), 0) * rows)
    case = summed((b, m), [[total]], define("y", F32, (b, m, d), total))
    loop = replace(case.kernels[0].loops[0], window=(index(0), length))
    return replace(case, kernels=(replace(case.kernels[0], loops=(loop,)),))


def experts(tokens, chosen, columns, depth, dtype=F16, looped=True, **values):
    """A product with the weights that an index picks, inside a sum over the picks."""
    t, e, n, k = axes(t=tokens, e=chosen, n=columns, k=depth)
    weight = cast(Tensor("w", (40, n.extent, k.extent), dtype)[_clamped("ids", 40, t, e), n, k], F32)
    total = reduce("sum", e, reduce("sum", k, read("x", dtype, t, e, k) * weight) * read("shares", F32, t, e))
    store = define("y", F32, (t, n), total)
    return summed((t, n), [[total]], store, **values) if looped else direct((t, n), store, **values)


def routed(tokens, chosen, columns, depth, dtype=F16, count=5, **values):
    """Each pick's own product, scaled by its share: a kernel whose rows can be grouped."""
    t, e, n, k = axes(t=tokens, e=chosen, n=columns, k=depth)
    weight = cast(Tensor("w", (count, n.extent, k.extent), dtype)[_clamped("ids", count, t, e), n, k], F32)
    total = reduce("sum", k, read("x", dtype, t, k) * weight)
    store = define("y", F32, (t, e, n), total * read("shares", F32, t, e))
    return summed((t, e, n), [[total]], store, **values)


def head(rows, words, depth, dtype=F16, **values):
    """The greatest logit: each step of the loop walks the whole depth."""
    m, n, k = axes(m=rows, n=words, k=depth)
    peak = reduce("max", n, reduce("sum", k, read("x", dtype, m, k) * read("w", dtype, n, k)))
    kept = state("peak", [m], F32)
    loop = Loop(n, (Carry(kept, const(-math.inf, F32), apply("maximum", kept, peak), peak),))
    kernel = Kernel((m,), (loop,), (define("y", F32, (m,), kept),))
    return Case((kernel,), (define("y", F32, (m,), peak),), values)


def random_case(seed):
    """(name, case, edit of its schedule, arguments)."""
    pick = random.Random(seed).choice
    dtype, rows, length = pick([F16, BF16, F32]), pick([1, 3, 9, 40]), pick([7, 32, 100, 700, 2048])
    kind, flag = pick([dtype, dtype, DType.F64, DType.I8, I32, I64]), [False, True]
    m, n, k = pick([rows, "r"]), pick([length, "c"]), pick([48, 200, 512, "d"])
    sizes = {"r": rows, "c": length, "d": pick([0, 72, 300]), "s": 5}
    count = min(length, pick([1, 2, 5, 32, 50, 200]))
    makers = {
        "top-k": lambda: top_k(m, n, count, kind, pick(flag), pick(flag), **sizes),
        "scan": lambda: running(m, n, pick(["sum", "prod", "max"]), kind, pick(flag), pick(flag), **sizes),
        "convolution": lambda: convolution(
            pick([1, 3, "s"]), pick([5, 8, "s"]), pick([3, 24, 64]), pick([8, 20]), pick([1, 3, 5]),
            pick([1, 2]), dtype, pick([True, *flag]), **sizes,
        ),
        "recurrence": lambda: recurrence(m, pick([7, 70, "s"]), pick(flag), pick(flag), **sizes),
        "routed": lambda: routed(pick([m, 100]), pick([1, 3]), 20, pick([48, "s"]), dtype, **sizes),
        "paged": lambda: paged(3, pick([40, 128]), pick([16, 24]), dtype),
        "experts": lambda: experts(pick([2, "s"]), pick([1, 3]), 40, k, dtype, pick(flag), **sizes),
        "head": lambda: head(pick([1, 8, 20]), pick([50, 256, "c"]), k, dtype, **sizes | {"c": 77}),
    }  # fmt: skip
    name = pick([*makers, "top-k", "convolution"])
    case = makers[name]()
    is_long = name in ("top-k", "scan")
    program = build(case.kernels[0])
    tiles = {axis.name: pick([1, 2, 4] if is_long else [1, 2, 4, 16]) for axis in program.grid}
    tiles |= {loop.axis.name: pick([1, 2] if name == "experts" else [16, 32, 64]) for loop in program.loops}
    options = {"warps": pick([1, 2, 4, 8]), "stages": pick([0, 2, 3, 4]), "slices": pick([1, 1, 2])}
    for axis in program.whole:
        choices = [1, 8] if name == "convolution" else [16, 64, 256, 1024][: 4 if is_long else 2]
        options[f"chunk_{axis.name}"] = pick(choices)
    options |= {"regroup": 1} if name == "routed" else {}
    layout = pick(["mma", "mma", "simt"])

    def edit(schedule):
        return replace(schedule, tiles=tiles, options=options, layout=layout)

    return name, case, edit, with_ties(case) if name == "top-k" else arguments(case)
