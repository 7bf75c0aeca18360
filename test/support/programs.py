"""Small programs in the algebra, and the search's stages over them with no MLIR in between."""

import math

from symfuse.algebra import (
    Axis,
    Definition,
    DType,
    Program,
    Tensor,
    apply,
    canonical,
    reduce,
    select,
    tensors_of,
)
from symfuse.algebra.program import scalars_of
from symfuse.cpu.hardware import describe
from symfuse.passes.generate import Generate
from symfuse.passes.prune import Prune
from symfuse.passes.regional import run_stages
from symfuse.passes.rewrite import Rewrite
from symfuse.passes.setting import Setting
from symfuse.passes.tune import Tune
from symfuse.passes.verify import Verify
from symfuse.sgraph.ir import Region
from symfuse.sgraph.sizes import TYPICAL
from symfuse.tune import devices


def tensor(name, *axes, dtype=DType.F32):
    """A load of a new tensor that has just these axes."""
    return Tensor(name, tuple(axis.extent for axis in axes), dtype)[axes]


def program(axes, term):
    result = Tensor("y", tuple(axis.extent for axis in axes), term.dtype)
    definition = Definition(result, tuple(axes), canonical(term))
    return Program(tensors_of(term), (definition,), (result,), scalars_of(definition))


def softmax(scores, axis):
    weights = apply("exp", scores - reduce("max", axis, scores))
    return weights / reduce("sum", axis, weights)


def attention(rows=64, keys=1024, mask=None, masked=-math.inf):
    m, n, d, e = Axis("m", rows), Axis("n", keys), Axis("d", 32), Axis("e", 16)
    scores = reduce("sum", d, tensor("q", m, d) * tensor("k", n, d)) * 0.25
    if mask:
        scores = select(mask(m, n), scores, masked)
    return program((m, e), reduce("sum", n, softmax(scores, n) * tensor("v", n, e)))


def normalized_projection(rows=8, depth=1024, columns=2048):
    m, k, n = Axis("m", rows), Axis("k", depth), Axis("n", columns)
    x = tensor("x", m, k)
    return program(
        (m, n), reduce("sum", k, x / apply("sqrt", reduce("sum", k, x * x) + 0.5) * tensor("w", n, k))
    )


def setting(device="h100"):
    processors = {"avx2": ("x86-64-v3", "+avx2,+fma"), "avx512": ("x86-64-v4", "+avx512f,+avx512bw")}
    return Setting(describe(*processors[device]) if device in processors else devices.load(device), TYPICAL)


def families(source, device="h100", exhaustive=False):
    """Every generated family, unproved."""
    return run_stages(
        [Rewrite(), Generate(exhaustive=exhaustive)], Region(source), setting(device)
    ).region.families


def optimized(source, device="h100"):
    stages = [Rewrite(), Generate(), Prune(), Verify(first=True), Tune()]
    return run_stages(stages, Region(source), setting(device)).region
