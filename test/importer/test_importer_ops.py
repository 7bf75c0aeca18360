"""Tensor ops against NumPy."""

import numpy as np
import pytest

from support.linalg import filled, function, generic, parse, run
from symfuse import importer
from symfuse.errors import Unsupported, UsageError

RANDOM = np.random.default_rng(0)
X, W, V = (RANDOM.standard_normal(shape).astype(np.float32) for shape in ((4, 6), (6, 3), (4,)))
ARGUMENTS = ["%x: tensor<4x6xf32>", "%w: tensor<6x3xf32>", "%v: tensor<4xf32>"]
XT, WT, VT = "tensor<4x6xf32>", "tensor<6x3xf32>", "tensor<4xf32>"


def reduction(combiner, start="%v"):
    return generic("%y", "ij->i", [f"%x: {XT}"], f"{start}: {VT}", combiner)


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def placed(where, value, into=X):
    result = into.copy()
    result[where] = value
    return result


CASES = {
    "matmul onto ones": (
        filled("%o", 1.0, "tensor<4x3xf32>")
        + f"%y = linalg.matmul ins(%x, %w : {XT}, {WT}) outs(%o : tensor<4x3xf32>) -> tensor<4x3xf32>",
        X @ W + 1,
    ),
    "matmul with maps": (
        filled("%o", 0.0, "tensor<4x4xf32>")
        + f"""%y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
              affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
              ins(%x, %x : {XT}, {XT}) outs(%o : tensor<4x4xf32>) -> tensor<4x4xf32>""",
        X @ X.T,
    ),
    "contract": (
        filled("%o", 0.0, "tensor<3x4xf32>")
        + f"""%y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
              affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n, m)>]
              ins(%x, %w : {XT}, {WT}) outs(%o : tensor<3x4xf32>) -> tensor<3x4xf32>""",
        (X @ W).T,
    ),
    "reduce onto data": (
        f"%y = linalg.reduce {{ arith.mulf }} ins(%x : {XT}) outs(%v : {VT}) dimensions = [1]",
        X.prod(1) * V,
    ),
    "maximum from zero": (
        filled("%o", 0.0, VT) + reduction("%r = arith.maximumf %a, %out : f32", "%o"),
        X.max(1).clip(0),
    ),
    "subtracting reduction": (reduction("%r = arith.subf %out, %a : f32"), V - X.sum(1)),
    "maximum that skips NaN": (
        filled("%o", "0xFF800000", VT)
        + reduction("%s = math.sqrt %a : f32\n %r = arith.maxnumf %out, %s : f32", "%o"),
        np.where(X.max(1) < 0, -np.inf, np.sqrt(abs(X.max(1)))),
    ),
    "all": (
        filled("%o", "true", "tensor<4xi1>")
        + "%c = arith.constant -1.0 : f32"
        + generic("%y", "ij->i", [f"%x: {XT}"], "%o: tensor<4xi1>",
                  "%t = arith.cmpf ogt, %a, %c : f32\n %r = arith.andi %t, %out : i1"),
        (X > -1).all(1),
    ),
    "update of the destination": (
        generic("%y", "i->ij", [f"%v: {VT}"], f"%x: {XT}", "%r = arith.divf %a, %out : f32"),
        V[:, None] / X,
    ),
    "map": (f"%y = linalg.map {{ arith.subf }} ins(%x, %x : {XT}, {XT}) outs(%x : {XT})", X - X),
    "elementwise": (f"%y = linalg.elementwise <exp> ins(%x : {XT}) outs(%x : {XT}) -> {XT}", np.exp(X)),
    "arithmetic on whole tensors": (
        f"""%c = arith.constant dense<0.5> : {XT}
        %t = arith.cmpf ogt, %x, %c : {XT}
        %e = math.exp %x : {XT}
        %f = arith.uitofp %t : tensor<4x6xi1> to {XT}
        %y = arith.select %t, %f, %e : tensor<4x6xi1>, {XT}""",
        np.where(X > 0.5, 1, np.exp(X)),
    ),
    "broadcast": (
        f"%y = linalg.broadcast ins(%v : {VT}) outs(%x : {XT}) dimensions = [1]",
        np.repeat(V[:, None], 6, 1),
    ),
    "softmax": (f"%y = linalg.softmax dimension(0) ins(%x : {XT}) outs(%x : {XT}) -> {XT}", softmax(X, 0)),
    "reshape across a transpose": (
        f"""%e = tensor.empty() : tensor<6x4xf32>
        %t = linalg.transpose ins(%x : {XT}) outs(%e : tensor<6x4xf32>) permutation = [1, 0]
        %c = tensor.collapse_shape %t [[0, 1]] : tensor<6x4xf32> into tensor<24xf32>
        %y = tensor.expand_shape %c [[0, 1]] output_shape [4, 6] : tensor<24xf32> into {XT}""",
        X.T.reshape(4, 6),
    ),
    "strided slice that drops a dimension": (
        f"%y = tensor.extract_slice %x[2, 1] [1, 3] [1, 2] : {XT} to tensor<3xf32>",
        X[2, 1::2],
    ),
    "strided insert": (
        f"""%s = tensor.extract_slice %w[0, 0] [2, 2] [1, 1] : {WT} to tensor<2x2xf32>
        %y = tensor.insert_slice %s into %x[1, 1] [2, 2] [2, 3] : tensor<2x2xf32> into {XT}""",
        placed(np.s_[1::2, 1::3], W[:2, :2]),
    ),
    "insert of a column": (
        f"%y = tensor.insert_slice %v into %x[0, 2] [4, 1] [1, 1] : {VT} into {XT}",
        placed(np.s_[:, 2], V),
    ),
    "concat with empty and single pieces": (
        f"""%e = tensor.empty() : tensor<4x0xf32>
        %c = tensor.expand_shape %v [[0, 1]] output_shape [4, 1] : {VT} into tensor<4x1xf32>
        %y = tensor.concat dim(1) %x, %e, %c, %x
             : ({XT}, tensor<4x0xf32>, tensor<4x1xf32>, {XT}) -> tensor<4x13xf32>""",
        np.concatenate([X, V[:, None], X], 1),
    ),
    "pad": (
        f"""%c = arith.constant 9.0 : f32
        %y = tensor.pad %x low[1, 0] high[2, 3] {{ ^bb0(%i: index, %j: index): tensor.yield %c : f32 }}
             : {XT} to tensor<7x9xf32>""",
        np.pad(X, ((1, 2), (0, 3)), constant_values=9),
    ),
    "sum of nothing": (
        "%e = arith.constant dense<> : tensor<4x0xf32>"
        + generic("%y", "ij->i", ["%e: tensor<4x0xf32>"], f"%v: {VT}", "%r = arith.addf %a, %out : f32"),
        V,
    ),
    "flip": (
        "%five = arith.constant 5 : index"
        + generic("%y", "->ij", [], f"%x: {XT}", f"""%i = linalg.index 0 : index
            %j = linalg.index 1 : index
            %k = arith.subi %five, %j : index
            %r = tensor.extract %x[%i, %k] : {XT}"""),
        X[:, ::-1],
    ),
    "convolution": (
        filled("%o", 0.0, "tensor<2x4xf32>")
        + f"""%k = tensor.extract_slice %w[0, 0] [3, 3] [1, 1] : {WT} to tensor<3x3xf32>
        %y = linalg.conv_2d ins(%x, %k : {XT}, tensor<3x3xf32>)
             outs(%o : tensor<2x4xf32>) -> tensor<2x4xf32>""",
        (np.lib.stride_tricks.sliding_window_view(X, (3, 3)) * W[:3]).sum((2, 3)),
    ),
    "int4 constants": (
        "%q = arith.constant dense<[-8, -1, 0, 7]> : tensor<4xi4>"
        + generic("%y", "i,i->i", ["%q: tensor<4xi4>", f"%v: {VT}"], f"%v: {VT}",
                  "%f = arith.uitofp %a : i4 to f32\n %r = arith.mulf %f, %b : f32"),
        np.array([8, 15, 0, 7]) * V,
    ),
    "bf16 constants": (
        "%q = arith.constant dense<[1.5, -2.0, 0.0, 7.0]> : tensor<4xbf16>"
        + generic("%y", "i->i", ["%q: tensor<4xbf16>"], f"%v: {VT}", "%r = arith.extf %a : bf16 to f32"),
        np.array([1.5, -2, 0, 7]),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_op_agrees_with_numpy(name):
    body, expected = CASES[name]
    kind = "x".join([*map(str, expected.shape), "i1" if expected.dtype == bool else "f32"])
    (result,) = run(function(ARGUMENTS, body, f"%y: tensor<{kind}>"), X, W, V)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "body",
    [
        reduction("%r = arith.subf %a, %out : f32"),
        reduction("%t = arith.mulf %out, %a : f32\n %r = arith.addf %t, %out : f32"),
        reduction("%r = arith.negf %a : f32"),
        f"%o = tensor.empty() : {VT}" + reduction("%r = arith.addf %a, %out : f32", "%o"),
    ],
    ids=["alternating", "recurrence", "last one wins", "uninitialized"],
)
def test_what_only_looks_like_a_reduction_is_refused(body):
    with pytest.raises(Unsupported):
        run(function(ARGUMENTS, body, f"%y: {VT}"), X, W, V)


def test_run_time_offsets_and_sizes():
    text = """func.func @main(%x: tensor<?x6xf32>, %at: tensor<i32>, %n: index) -> tensor<?x6xf32> {
        %p = tensor.extract %at[] : tensor<i32>
        %i = arith.index_cast %p : i32 to index
        %s = tensor.extract_slice %x[%n, 0] [2, 6] [1, 1] : tensor<?x6xf32> to tensor<2x6xf32>
        %u = tensor.insert_slice %s into %x[%i, 0] [2, 6] [1, 1] : tensor<2x6xf32> into tensor<?x6xf32>
        %y = tensor.concat dim(0) %u, %x : (tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
        return %y : tensor<?x6xf32> }"""
    (result,) = run(text, X, np.int32(1), p0=2)
    np.testing.assert_array_equal(result, np.concatenate([placed(np.s_[1:3], X[2:]), X]))


def test_sizes_that_an_op_ties_together_get_one_name():
    body = "%y = linalg.matmul ins(%a, %b : T, T) outs(%c : T) -> T"
    text = function(["%a: T", "%b: T", "%c: T"], body, "%y: T").replace("T", "tensor<?x?xf32>")
    program = importer.function_program(parse(text))
    assert [repr(tensor.shape) for tensor in program.inputs] == ["(n0, n1)", "(n1, n2)", "(n0, n2)"]


def attention(mask, online=False):
    maps = ["m, d", "n, d", "n, e", "", "m, n", "m, e", *(["m", "m"] if online else [])]
    indexing = ", ".join(f"affine_map<(m, e, d, n) -> ({each})>" for each in maps)
    results = f"{XT}, {VT}, {VT}" if online else XT
    return f"""%s = arith.constant 0.5 : f32
        {filled("%o", 0.0, XT)} {filled("%peak", "0xFF7FFFFF", VT)} {filled("%sum", 0.0, VT)}
        %y{":3" * online} = iree_linalg_ext.{"online_" * online}attention <indexing_maps = [{indexing}]>
            ins(%x, %x, %x, %s, %m : {XT}, {XT}, {XT}, f32, tensor<4x4x{mask}>)
            outs(%o{", %peak, %sum" * online} : {results})
            {{ ^bb0(%score: f32): iree_linalg_ext.yield %score : f32 }} -> {results}"""


@pytest.mark.parametrize("mask", ["i1", "f32"])
@pytest.mark.parametrize("online", [False, True])
def test_attention_with_a_fully_masked_row(mask, online):
    """IREE's `attention` gives NaN there, and `online_attention` sums of zero."""
    keep = np.tri(4, k=-1, dtype=bool)
    bias = np.where(keep, 0, -np.inf).astype(np.float32)
    text = function([f"%x: {XT}", f"%m: tensor<4x4x{mask}>"], attention(mask, online), f"%y#0: {XT}")
    (result,) = run(text, X, keep if mask == "i1" else bias)
    scores = (X @ X.T / 2 + bias)[1:]
    weights = np.exp(scores - scores.max(1, keepdims=True)) if online else softmax(scores, 1)
    np.testing.assert_allclose(result[1:], weights @ X, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(result[0], np.full(6, 0 if online else np.nan))


def test_constants_come_from_resources_and_parameters():
    module = parse("""
        util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2xf32>
        func.func @main() -> tensor<2xf32> {
          %w = util.global.load @w : tensor<2xf32>
          %r = arith.constant dense_resource<blob> : tensor<2xf32>
          %y = linalg.map { arith.subf } ins(%w, %r : tensor<2xf32>, tensor<2xf32>) outs(%w : tensor<2xf32>)
          return %y : tensor<2xf32> }
        {-# dialect_resources: { builtin: { blob: "0x040000000000803F00000040" } } #-}""")
    assert [tensor.constant for tensor in importer.function_program(module).inputs] == [True, True]
    data = importer.constant_data(module, parameters={("model", "w"): np.array([5, 6])})
    np.testing.assert_array_equal(data, [[5, 6], [1, 2]])
    with pytest.raises(Unsupported, match="does not hold"):
        importer.constant_data(module)


def test_a_function_with_state_is_not_a_program():
    text = f"""util.global private mutable @g : {VT}
        func.func @main(%v: {VT}) -> {VT} {{ util.global.store %v, @g : {VT}\n return %v : {VT} }}"""
    with pytest.raises(Unsupported, match=r"util\.global\.store"):
        importer.function_program(parse(text))


def test_the_function_must_be_named_when_there_are_several():
    module = parse("func.func @f() { return } func.func @g() { return }")
    with pytest.raises(UsageError, match="choose one of f, g"):
        importer.function_program(module)
