"""What the search derives from algebra alone."""

import math
from itertools import product

import pytest
import z3

from support.programs import (
    attention,
    families,
    normalized_projection,
    optimized,
    program,
    setting,
    softmax,
    tensor,
)
from symfuse.algebra import (
    Axis,
    Definition,
    DType,
    Program,
    Tensor,
    apply,
    cast,
    index,
    masks,
    reduce,
    scalar,
    select,
    size,
    substitute,
    tensors_of,
)
from symfuse.cpu import hardware
from symfuse.passes.generate import Generate
from symfuse.passes.prune import Prune
from symfuse.passes.regional import run_stages
from symfuse.passes.rewrite import Rewrite
from symfuse.passes.setting import Setting
from symfuse.prove.verify import verify
from symfuse.search import blocks
from symfuse.search.bounds import lower_bound
from symfuse.search.estimate import outline
from symfuse.search.mappings import Mapper
from symfuse.search.variants import variants
from symfuse.search.work import Extents, reductions
from symfuse.sgraph.ir import Region
from symfuse.tile.build import build
from symfuse.tune.choose import predicted_seconds

m, k = Axis("m", 64), Axis("k", 2048)
x, y = tensor("x", m, k), tensor("labels", m, k)
top, mean = reduce("max", k, x), reduce("sum", k, x) / 2048
log_softmax = x - top - apply("log", reduce("sum", k, apply("exp", x - top)))

DEPENDENT = {
    "log-sum-exp": top + apply("log", reduce("sum", k, apply("exp", x - top))),
    "temperature after the shift": reduce("sum", k, apply("exp", (x - top) / 2)),
    "variance": reduce("sum", k, (x - mean) * (x - mean)) / 2047,
    "inverse deviation": apply("rsqrt", reduce("sum", k, (x - mean) * (x - mean)) / 2048 + 1e-5),
    "third moment": reduce("sum", k, (x - mean) * (x - mean) * (x - mean)),
    "cross-entropy": -reduce("sum", k, y * log_softmax),
    "entropy": -reduce("sum", k, softmax(x, k) * log_softmax),
    "expectation": reduce("sum", k, softmax(x, k) * y),
}


def loops_of(family):
    return [len(kernel.loops) for kernel in family.kernels]


@pytest.mark.parametrize("split", [False, True], ids=["one kernel", "split"])
@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_reductions_share_one_loop(name, split):
    source = program((m,), DEPENDENT[name])
    shape = [1, 0] if split else [1]
    family = next(f for f in families(source) if loops_of(f) == shape and bool(f.kernels[0].split) == split)
    assert "induction, Z3 and normal form" in {
        each.method for each in verify(source, family).proof.obligations
    }


def test_a_softmax_over_a_concatenation_shares_a_loop_with_its_first_piece():
    wider, e = Axis("wider", 2049), Axis("e", 16)
    scores = select(wider < 2048, x.attr[m, wider], tensor("sink", m))
    source = program(
        (m, e), reduce("sum", k, substitute(softmax(scores, wider), {wider: k}) * tensor("v", k, e))
    )
    proof = verify(source, next(f for f in families(source) if loops_of(f) == [1])).proof
    assert "y: a reduction is that of its pieces" in {each.claim for each in proof.obligations}


def test_delayed_division_needs_the_rewrite():
    source = normalized_projection()
    plain = run_stages([Generate()], Region(source), setting()).region.families
    assert [1] in map(loops_of, families(source))
    assert [1] not in map(loops_of, plain)


def test_a_chain_of_products_is_rebracketed():
    i, j, n = Axis("i", 2048), Axis("j", 1024), Axis("n", 2)
    source = program(
        (i, n), reduce("sum", j, reduce("sum", k, tensor("a", i, k) * tensor("b", k, j)) * tensor("c", j, n))
    )
    cheapest = min(
        variants(source.definitions[0], Extents()), key=lambda v: sum(map(Extents().work, reductions(v.term)))
    )
    assert max(len(fold.free) and Extents().volume(fold.free) for fold in reductions(cheapest.term)) == 4096


def test_few_rows_split_their_keys_and_many_do_not():
    decode, prefill = (
        optimized(attention(rows, keys)).families[0] for rows, keys in ((4, 32768), (16384, 1024))
    )
    assert decode.kernels[0].split and len(decode.kernels) == 2
    assert loops_of(prefill) == [1]


@pytest.mark.parametrize("masked", [-math.inf, DType.F32.limits[0]])
def test_a_sliding_window_skips_both_ends(masked):
    source = attention(1024, 1024, lambda m, n: (n <= m) & (m - n < 128), masked)
    family = verify(source, next(f for f in families(source) if loops_of(f) == [1]))
    row = source.definitions[0].axes[0]
    assert family.kernels[0].loops[0].window == (row - 127, row + 1)
    assert family.proof.assumptions == (() if math.isinf(masked) else (masks.LOWEST_IS_INFINITE,))


def test_the_lowest_value_stays_finite_where_a_row_may_keep_no_key():
    source = attention(1024, 1024, lambda m, n: n < m, DType.F32.limits[0])
    assert not any(
        loop.window for family in families(source) for kernel in family.kernels for loop in kernel.loops
    )


def test_the_lowest_value_stays_finite_beside_a_padding_mask():
    n = Axis("n", 64)
    product, padding = reduce("sum", k, tensor("q", m, k) * tensor("keys", n, k)), tensor("padding", n)

    def weights(scores, added=0):
        masked = select(n <= m, scores, DType.F32.limits[0])
        return softmax(masked + added if added is padding else masked, n) * tensor("v", n)

    for term in weights(product), weights(product * tensor("temperature")):
        assert masks.lowest_as_infinite(term) is not term
    for term in weights(product, padding), weights((product + padding) * 0.25), weights(tensor("s", m, n)):
        assert masks.lowest_as_infinite(term) is term


def test_decoding_stops_at_a_run_time_position():
    position = cast(scalar("position", DType.I32), DType.INDEX)
    source = attention(4, 4096, lambda m, n: index(n) <= position, DType.F32.limits[0])
    family = verify(source, next(f for f in families(source) if loops_of(f) == [1]))
    assert "index(position) + 1" in repr(family.kernels[0].loops[0].window[1])


@pytest.mark.slow
def test_run_time_sizes_get_a_schedule_for_each_class():
    chosen = optimized(normalized_projection(rows=size("rows"))).families
    assert len(chosen) > 1 and [family.when is None for family in chosen] == [False] * (len(chosen) - 1) + [
        True
    ]


@pytest.mark.parametrize(
    "source",
    [
        normalized_projection(),
        pytest.param(normalized_projection(512, 512, 512), marks=pytest.mark.slow),
        program((m,), DEPENDENT["variance"]),
        pytest.param(attention(4, 4096), marks=pytest.mark.slow),
    ],
    ids=["few rows", "many rows", "variance", "attention"],
)
def test_pruned_search_finds_the_cost_of_exhaustive_search(source):
    tuner = setting().tuner
    every = families(source, exhaustive=True)
    best = min(tuner.predict(family, {}) for family in every)
    assert tuner.predict(optimized(source).families[0], {}) == pytest.approx(best)
    for family in every:
        if tuner.predict(family, {}) < math.inf:
            assert lower_bound(family.kernels, tuner.device, Extents()) <= predicted_seconds(
                tuner.scheduled(family, {})
            )


def test_dimension_matching_agrees_with_a_solver():
    stores = attention().definitions
    folds = reductions(stores[0].term)
    axes = sorted({fold.attr for fold in folds}, key=repr)
    looped = {axis: z3.Bool(axis.name) for axis in axes}
    solver = z3.Solver()
    solver.add(
        *(z3.Not(z3.And(looped[f.attr], looped[axis])) for f in folds for axis in f.free if axis in looped)
    )
    for choice in product((True, False), repeat=len(axes)):
        mapping = blocks.Mapping(
            stores[0].axes, frozenset(axis for axis, chosen in zip(axes, choice) if chosen)
        )
        allowed = solver.check(*(looped[axis] == chosen for axis, chosen in zip(axes, choice))) == z3.sat
        assert blocks.dimensions_match(stores, mapping) == allowed


def test_the_funnel_accounts_for_what_was_dropped():
    funnel = optimized(attention()).funnel
    assert (
        funnel["generated"]
        > funnel["families"]
        > funnel["kept"]
        >= funnel["proved"]
        >= funnel["instantiated"]
        == 1
    )


def test_the_funnel_counts_only_what_was_built(monkeypatch):
    built, plan = [], Mapper._plan
    monkeypatch.setattr(Mapper, "_plan", lambda *arguments: built.append(1) or plan(*arguments))
    assert optimized(attention(rows=24)).funnel["generated"] == len(built)


@pytest.mark.parametrize("device", ["h100", "sm_80"])
def test_projections_of_different_widths_share_a_kernel(device):
    rows, depth = Axis("i0", 4), Axis("k1024", 1024)
    activations, definitions = tensor("x", rows, depth), []
    for name, width in ("q", 1536), ("k", 512), ("v", 512):
        columns = Axis("i1", width)
        term = reduce("sum", depth, activations * tensor(f"w{name}", columns, depth))
        definitions.append(Definition(Tensor(name, (4, width), DType.F32), (rows, columns), term))
    inputs = tensors_of(*(each.term for each in definitions))
    source = Program(inputs, tuple(definitions), tuple(each.tensor for each in definitions))
    (family,) = optimized(source, device).families
    assert len(build(family.kernels[0]).contractions) == 3


def test_cuts_at_statistics_do_not_crowd_out_the_cut_between_two_products():
    rows, depth, hidden, columns = Axis("m", 32), Axis("k", 768), Axis("h", 3072), Axis("n", 768)
    x = tensor("x", rows, depth)
    centred = x - reduce("sum", depth, x) / 768
    normed = centred * apply("rsqrt", reduce("sum", depth, centred * centred) / 768 + 1e-5)
    up = reduce("sum", depth, (normed * tensor("g", depth) + tensor("b", depth)) * tensor("u", depth, hidden))
    source = program((rows, columns), reduce("sum", hidden, apply("tanh", up) * tensor("d", hidden, columns)))
    on_cpu = Setting(hardware.describe("znver3", "+avx2"), (1,))
    region = run_stages([Rewrite(), Generate(), Prune()], Region(source), on_cpu).region
    assert (1, 1) in {outline(family.kernels) for family in region.families}
