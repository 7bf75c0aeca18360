"""Kernels for the CUDA back end: the hand-written ones as the search gives them, and random schedules."""

import math
import random
from dataclasses import replace

from support import cpu_kernels as kernels
from support.cuda_runs import SM_80, on_tensor_cores
from symfuse import algebra
from symfuse.algebra import DType, apply, const, size
from symfuse.tile.build import build
from symfuse.tune import devices

F16, BF16, F32 = DType.F16, DType.BF16, DType.F32
H100 = devices.load("h100")
TF32 = replace(SM_80, details={**SM_80.details, "tf32": 1})


def narrow(case, dtype):
    return case if dtype is F32 else on_tensor_cores(case, dtype)


def attention(heads, rows, keys, width, dtype, *options, **named):
    """Its running maximum starts at -inf, and is floored where it is subtracted."""
    case = kernels.attention(heads, rows, keys, width, dtype, *options, **named)
    (loop,) = case.kernels[0].loops
    peak, *others = loop.carries
    floored = {it: apply("maximum", it, kernels.LOWEST) for it in (peak.state, peak.update)}
    carries = [replace(peak, initial=const(-math.inf, F32))]
    carries += [replace(it, update=algebra.replace(it.update, floored)) for it in others]
    first = replace(case.kernels[0], loops=(replace(loop, carries=tuple(carries)),))
    return narrow(replace(case, kernels=(first, *case.kernels[1:])), dtype)


def random_case(seed):
    """(name, case, edit of its schedule, device, tolerance): any structure, sizes, types and schedule."""
    pick = random.Random(seed).choice
    dtype, layout = pick([F16, F16, BF16, F32]), pick(["nk", "kn"])
    m, n, k = pick([1, 3, 8, 16, 37, 64, 130]), pick([5, 24, 64, 100, 128]), pick([7, 48, 128, 200, 333, 512])
    mask, width = pick([None, "causal", "causal", "added"]), pick([16, 24, 32, 64])
    makers = {
        "matmul": lambda: kernels.matmul(m, n, k, dtype, layout),
        "run-time matmul": lambda: kernels.matmul(
            "r", pick([n, "c"]), pick([k, "d"]), dtype, layout, r=m, c=n, d=k
        ),
        "gate": lambda: narrow(kernels.normed_gate(m, n, k, dtype, layout), dtype),
        "low rank": lambda: narrow(kernels.low_rank(m, n, k, pick([4, 8, 16]), dtype, layout), dtype),
        "quantized": lambda: narrow(kernels.quantized(m, n, k, DType.I8, pick([16, 64])), dtype),
        "heads": lambda: narrow(kernels.merged_heads(m, n, pick([3, 4]), width), dtype),
        "softmax": lambda: kernels.softmax(m, pick([k, "c"]), dtype, whole=pick([False, True]), c=k),
        "attention": lambda: attention(2, m, k, width, dtype, mask, normed=pick([False, True])),
        "run-time attention": lambda: attention(1, "r", size("c"), width, dtype, mask, r=m, c=k),
        "split attention": lambda: attention(2, m, k, width, dtype, mask, split=True),
        "concatenation": lambda: kernels.concatenation(m + 1, n, k, dtype),
        "transposes": lambda: kernels.transposes(m, n, dtype),
        "nested": lambda: kernels.nested_reductions(m, k),
        "columns": lambda: kernels.column_sums(k, n),
    }
    name = pick(sorted(makers))
    case = makers[name]()
    first, device = case.kernels[0], pick([SM_80, SM_80, TF32])
    tiles = {axis.name: pick([1, 4, 16, 16, 32, 64]) for axis in first.grid}
    tiles |= {"p": 1, "h": pick([1, 1, 2]), "b": pick([1, 2])}
    tiles |= {loop.axis.name: pick([16, 32, 64] if loop.axis.name != "h" else [1, 2]) for loop in first.loops}
    options = {"warps": pick([1, 2, 4, 8]), "stages": pick([0, 1, 2, 3, 4]), "slices": pick([1, 1, 2, 8])}
    options |= {"group": pick([1, 2, 4])}
    options |= {f"chunk_{axis.name}": pick([16, 64, 256]) for axis in build(first).whole}
    changes = {"layout": pick(["mma", "mma", "simt"]), "parts": pick([2, 3, 7]) if first.split else 1}

    def edit(schedule):
        chunks = {key: options.get(key, it) for key, it in schedule.options.items()}
        return replace(
            schedule, tiles={it: tiles[it] for it in schedule.tiles}, options=chunks | options, **changes
        )

    rounds = dtype.epsilon * 3 if dtype is not F32 else 4e-3 if device is TF32 else 3e-5
    return name, case, edit, device, max(rounds, 4e-3 if device is TF32 else 0)


def random_wide_case(seed):
    """As `random_case`, with the `wgmma` layout. Some loads and contractions do not suit its instructions."""
    pick = random.Random(seed).choice
    dtype, layout = pick([F16, BF16]), pick(["nk", "kn"])
    m, n, k = pick([8, 64, 100, 128, 250]), pick([24, 64, 100, 136, 256]), pick([16, 48, 128, 200, 324])
    mask, width, normed = pick([None, "causal", "causal", "added"]), pick([16, 24, 64, 128]), pick([0, 0, 1])
    makers = {
        "matmul": lambda: kernels.matmul(m, n, k, dtype, layout),
        "run-time matmul": lambda: kernels.matmul("r", pick([n, "c"]), k, dtype, layout, r=m, c=n),
        "gate": lambda: narrow(kernels.normed_gate(m, n, k, dtype, layout), dtype),
        "low rank": lambda: narrow(kernels.low_rank(m, n, k, pick([8, 16]), dtype, layout), dtype),
        "quantized": lambda: narrow(kernels.quantized(m, n, k, DType.I8, pick([16, 64])), dtype),
        "heads": lambda: narrow(kernels.merged_heads(m, n, 3, width), dtype),
        "softmax": lambda: kernels.softmax(m, k, dtype),
        "attention": lambda: attention(2, m, k, width, dtype, mask, normed=normed),
        "run-time attention": lambda: attention(1, "r", size("c"), width, dtype, mask, r=m, c=k),
        "split attention": lambda: attention(2, m, k, width, dtype, mask, split=True),
    }
    name = pick(sorted(makers))
    case = makers[name]()
    tiles = {"m": pick([16, 64, 128, 128]), "n": pick([32, 64, 128]), "k": pick([16, 32, 64, 128]), "r": 16}
    options = {"warps": pick([4, 8]), "stages": pick([1, 2, 3, 4]), "slices": 1, "group": pick([1, 2])}
    options |= {"blocks": pick([2, 4]), "cluster": pick([1, 1, 2])}
    parts = pick([2, 3]) if case.kernels[0].split else 1
    options["overlap"] = pick([0, 1]) if "attention" in name else 0

    def edit(schedule):
        sizes = {axis: tiles.get(axis, 1) for axis in schedule.tiles}
        return replace(schedule, layout="wgmma", tiles=sizes, options=schedule.options | options, parts=parts)

    return name, case, edit, H100, dtype.epsilon * 3
