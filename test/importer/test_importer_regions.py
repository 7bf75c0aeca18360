"""Where regions begin and end, the form of their programs, and outlining."""

import functools

import numpy as np
import pytest

from support.linalg import filled, function, generic, parse
from support.workloads import suite, workload
from symfuse import importer
from symfuse.algebra import walk
from symfuse.bench.reference import expect
from symfuse.runner import calls
from symfuse.runner.accuracy import relative_error
from symfuse.runtime.modules import Function
from symfuse.sgraph import dialect
from symfuse.toolchain.stock import compile_stock, to_linalg

T, W, ROW = "tensor<4x8xf32>", "tensor<8x8xf32>", "tensor<4xf32>"


@functools.cache
def cuts_of(name):
    return importer.find_regions(parse(to_linalg(workload(name).path)))[0]


def matmul(result, x, w):
    return f"{result} = linalg.matmul ins({x}, {w} : {T}, {W}) outs(%zero : {T}) -> {T}\n"


def layer(result, x, w):
    """x + (x * sum(x)) @ w"""
    return (
        generic(f"{result}_s", "ij->i", [f"{x}: {T}"], f"%row: {ROW}", "%r = arith.addf %a, %out : f32")
        + generic(f"{result}_n", "ij,i->ij", [f"{x}: {T}", f"{result}_s: {ROW}"], f"%zero: {T}",
                  "%r = arith.mulf %a, %b : f32")
        + matmul(f"{result}_p", f"{result}_n", w)
        + generic(result, "ij,ij->ij", [f"{x}: {T}", f"{result}_p: {T}"], f"%zero: {T}",
                  "%r = arith.addf %a, %b : f32")
    )  # fmt: skip


ZEROS = filled("%zero", 0.0, T) + filled("%row", 0.0, ROW)


def stack(depth):
    body = ZEROS + "".join(layer(f"%x{n + 1}", f"%x{n}", f"%w{n}") for n in range(depth))
    return function([f"%x0: {T}", *(f"%w{n}: {W}" for n in range(depth))], body, f"%x{depth}: {T}")


@pytest.mark.parametrize("name", ["gqa_decode.torch.f16", "gqa_decode.jax.f32", "gqa_decode_sdpa.torch.f32"])
def test_grouped_attention_is_one_term_with_shared_scores_and_no_division(name):
    ((definition,),) = (cut.program.definitions for cut in cuts_of(name))
    assert definition.extents == (2, 8, 128)
    subterms = list(walk(definition.term))
    assert sorted((t.op, t.attr.extent) for t in subterms if t.is_reduction) == [
        ("max", 4096), ("sum", 128), ("sum", 4096), ("sum", 4096),
    ]  # fmt: skip
    assert not any(term.op in ("floordiv", "mod") for term in subterms)


@pytest.mark.parametrize("name", ["llama_block_decode.torch.f32", "llama_block_decode.jax.f32"])
def test_a_decoder_block_is_cut_at_its_residual_with_plain_projections(name):
    attention, mlp = (cut.program for cut in cuts_of(name))
    assert [each.extents for each in attention.definitions] == [
        (2048,), (512,), (512,), (8, 1024, 64) if "torch" in name else (1024, 8, 64),
        attention.definitions[3].extents, (8, 4, 64), (2048,),
    ]  # fmt: skip
    assert len(mlp.definitions) == 1


def test_repeated_layers_give_equal_programs():
    cuts, left_alone = importer.find_regions(parse(stack(40)))
    assert (len(cuts), len({cut.program for cut in cuts}), left_alone) == (40, 1, [])


def test_a_long_chain_gives_terms_of_bounded_size():
    step = "%t = math.tanh %a : f32\n %r = arith.addf %t, %a : f32"
    body = "".join(generic(f"%x{n + 1}", "ij->ij", [f"%x{n}: {T}"], f"%x0: {T}", step) for n in range(1000))
    cuts, _ = importer.find_regions(parse(function([f"%x0: {T}"], body, f"%x1000: {T}")))
    sizes = [len(list(walk(each.term))) for cut in cuts for each in cut.program.definitions]
    assert sum(sizes) >= 2000 and max(sizes) < 300


def test_a_sum_of_many_tensors_fits_the_buffers_of_a_dispatch():
    add = "%r = arith.addf %a, %b : f32"
    body = "".join(
        generic(f"%s{n + 1}", "ij,ij->ij", [f"%s{n}: {T}", f"%x{n}: {T}"], f"%s0: {T}", add)
        for n in range(100)
    )
    arguments = [f"%s0: {T}", *(f"%x{n}: {T}" for n in range(100))]
    cuts, _ = importer.find_regions(parse(function(arguments, body, f"%s100: {T}")))
    assert len(cuts) == 8 and max(len(cut.inputs) for cut in cuts) == 15


def test_attention_with_one_head_is_one_term():
    body = ZEROS + matmul("%s", "%q", "%k")
    body += filled("%low", "0xFF800000", ROW)
    body += generic("%m", "ij->i", [f"%s: {T}"], f"%low: {ROW}", "%r = arith.maximumf %a, %out : f32")
    weigh = "%d = arith.subf %a, %b : f32\n %r = math.exp %d : f32"
    body += generic("%p", "ij,i->ij", [f"%s: {T}", f"%m: {ROW}"], f"%zero: {T}", weigh)
    text = function([f"%q: {T}", f"%k: {W}", f"%v: {W}"], body + matmul("%y", "%p", "%v"), f"%y: {T}")
    (cut,), _ = importer.find_regions(parse(text))
    assert len(cut.program.definitions) == 1


def test_the_halves_of_a_packed_projection_are_inlined():
    half, body = "tensor<4x4xf32>", ZEROS + matmul("%p", "%x", "%w")
    for name, start in (("%gate", 0), ("%up", 4)):
        body += f"{name} = tensor.extract_slice %p[0, {start}] [4, 4] [1, 1] : {T} to {half}\n"
    body += f"%y = arith.mulf %gate, %up : {half}"
    (cut,), _ = importer.find_regions(parse(function([f"%x: {T}", f"%w: {W}"], body, f"%y: {half}")))
    assert repr(cut.program) == (
        "y0[i0, i1] = sum[k8](x0[i0, k8] * x1[k8, i1]) * sum[k8](x0[i0, k8] * x1[k8, i1 + 4])"
    )


def test_an_unknown_op_splits_the_region_and_is_reported():
    body = ZEROS + matmul("%p", "%x", "%w")
    body += generic("%q", "ij->ij", [f"%p: {T}"], f"%zero: {T}", "%r = math.atan %a : f32")
    text = function([f"%x: {T}", f"%w: {W}"], body + matmul("%y", "%q", "%w"), f"%y: {T}")
    cuts, ((location, reason),) = importer.find_regions(parse(text))
    assert len(cuts) == 2 and "math.atan" in reason
    assert "%q = linalg.generic" in text.splitlines()[location.start_line - 1]


@pytest.mark.parametrize(
    "body",
    [
        f"%y = linalg.copy ins(%x : {T}) outs(%x : {T}) -> {T}",
        filled("%y", 1.0, T),
    ],
)
def test_moving_data_makes_no_region(body):
    assert importer.find_regions(parse(function([f"%x: {T}"], body, f"%y: {T}")))[0] == []


def test_a_returned_sum_stays_with_the_norm_that_reads_it():
    body = ZEROS + generic("%t", "ij->ij", [f"%x: {T}"], f"%x: {T}", "%r = arith.addf %a, %a : f32")
    body += generic("%s", "ij->i", [f"%t: {T}"], f"%row: {ROW}", "%r = arith.addf %a, %out : f32")
    text = f"func.func @main(%x: {T}) -> ({T}, {ROW}) {{ {body} return %t, %s : {T}, {ROW} }}"
    (cut,), _ = importer.find_regions(parse(text))
    assert len(cut.program.outputs) == 2


def test_an_extracted_scalar_is_loaded_and_never_visits_the_host():
    body = filled("%none", 0.0, "tensor<f32>")
    body += generic("%s", "ij->", [f"%x: {T}"], "%none: tensor<f32>", "%r = arith.addf %a, %out : f32")
    body += "%total = tensor.extract %s[] : tensor<f32>"
    body += generic("%y", "ij->ij", [f"%x: {T}"], f"%x: {T}", "%r = arith.divf %a, %total : f32")
    module = parse(function([f"%x: {T}"], body, f"%y: {T}"))
    (cut,), _ = importer.find_regions(module)
    assert repr(cut.program) == "y0[i0, i1] = x0[i0, i1] / sum[k4](sum[k8](x0[k4, k8]))"
    importer.outline(cut)
    module.operation.verify()
    assert "tensor.extract" not in {
        op.operation.name for op in module.body.operations[0].regions[0].blocks[0]
    }


def test_f64_stays_with_iree_but_is_a_function_program():
    module = parse(stack(1).replace("f32", "f64"))
    cuts, left_alone = importer.find_regions(module)
    assert not cuts and {reason for _, reason in left_alone} == {"it computes in f64"}
    assert len(importer.function_program(module).definitions) == 1


def test_a_cache_is_updated_in_place_and_only_fixed_globals_are_constant():
    text = f"""util.global private mutable @cache : {W}
        util.global private @w = #flow.parameter.named<"w"> : {W}
        func.func @main(%x: {T}, %at: index) -> {T} {{ {ZEROS}
          %w = util.global.load @w : {W}
          %old = util.global.load @cache : {W}
          {matmul("%k", "%x", "%w")}
          %new = tensor.insert_slice %k into %old[%at, 0] [4, 8] [1, 1] : {T} into {W}
          util.global.store %new, @cache : {W}
          {matmul("%y", "%x", "%new")}
          return %y : {T} }}"""
    cuts, ((_, reason),) = importer.find_regions(parse(text))
    assert "in place" in reason
    assert [[each.constant for each in cut.program.inputs] for cut in cuts] == [[False, True], [False, False]]


def test_groups_of_quantized_weights_leave_the_depth_whole():
    dequantize = "%f = arith.sitofp %a : i4 to f32\n %r = arith.mulf %f, %b : f32"
    groups = "tensor<2x4x8xf32>"
    body = ZEROS + f"%e = tensor.empty() : {groups}"
    body += generic(
        "%d", "ijk,ik->ijk", ["%q: tensor<2x4x8xi4>", "%s: tensor<2x8xf32>"], f"%e: {groups}", dequantize
    )
    body += f"%w = tensor.collapse_shape %d [[0, 1], [2]] : {groups} into {W}\n" + matmul("%y", "%x", "%w")
    text = function([f"%x: {T}", "%q: tensor<2x4x8xi4>", "%s: tensor<2x8xf32>"], body, f"%y: {T}")
    ((cut,), _) = importer.find_regions(parse(text))
    assert repr(cut.program) == (
        "y0[i0, i1] = sum[k8](x0[i0, k8] * (f32(x1[k8 // 4, k8 % 4, i1]) * x2[k8 // 4, i1]))"
    )


LOOP = f"""func.func @main(%x: tensor<?x8xf32>, %w: {W}) -> tensor<?x8xf32> {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %f0 = arith.constant 0.0 : f32
    %n = tensor.dim %x, %c0 : {T}
    %e = tensor.empty(%n) : {T}
    %zero = linalg.fill ins(%f0 : f32) outs(%e : {T}) -> {T}
    {matmul("%p", "%x", "%w")}
    %m = tensor.dim %p, %c0 : {T}
    %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> {T} {{
      %z = tensor.empty(%m) : {T}
      {matmul("%q", "%h", "%w")}
      {generic("%s", "ij,ij->ij", [f"%q: {T}", f"%p: {T}"], f"%z: {T}", "%r = arith.addf %a, %b : f32")}
      scf.yield %s : {T}
    }}
    {matmul("%o", "%y", "%w")}
    return %o : {T} }}""".replace(T, "tensor<?x8xf32>")


@pytest.mark.parametrize("order", [list, reversed])
def test_regions_around_and_inside_a_loop_outline_in_any_order_and_restore(order):
    module = parse(LOOP)
    cuts, _ = importer.find_regions(module)
    assert len(cuts) == 3
    for cut in order(cuts):
        importer.outline(cut)
    module.operation.verify()
    dialect.verify(module)
    assert str(module).count("linalg.matmul") == 3
    for op in dialect.find(module):
        dialect.restore_source(op)
    x, w = np.random.default_rng(0).standard_normal((2, 8, 8)).astype(np.float32)
    expected = x
    for _ in range(3):
        expected = expected @ w + x @ w
    (result,) = Function(compile_stock(str(module)), driver="local-sync")(x, w)
    np.testing.assert_allclose(result, expected @ w, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "each", [w for w in suite("small") + suite("variety") if "f32" in w.name], ids=lambda w: w.name
)
def test_real_exports_mean_what_iree_computes(each):
    expected = expect(each)
    for ours, theirs in zip(expected.outputs, calls.outputs_of(compile_stock(each.path), expected.problem)):
        assert relative_error(theirs, ours) < 1e-4
