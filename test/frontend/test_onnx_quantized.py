"""Quantized ONNX operators, against the standard's reference or ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import symfuse
from symfuse.errors import UsageError
from symfuse.runtime.modules import Function
from symfuse.sgraph import dialect

RANDOM = np.random.default_rng(0)
U8, I8, F32 = np.uint8, np.int8, np.float32


def whole(dtype, *shape):
    """Half of the elements are at an end of their type."""
    low, high = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    values = np.where(
        RANDOM.random(shape) < 0.5, RANDOM.choice([low, high], shape), RANDOM.integers(low, high, shape)
    )
    return values.astype(dtype)


def real(*shape):
    return RANDOM.standard_normal(shape).astype(F32)


def steps(*shape):
    """Powers of two, with which every order of scaling gives the same bits."""
    return (2.0 ** RANDOM.integers(-8, -5, shape)).astype(F32)


class Graph:
    """Arrays become constants, but for those that `given` has made inputs."""

    def __init__(self):
        self.nodes, self.constants, self.feed, self.opset = [], [], {}, 21

    def given(self, array):
        self.feed[name := f"x{len(self.feed)}"] = array
        return name

    def __call__(self, op, *operands, outputs=1, **attributes):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(self.constants)}"))
            names.append(operand if isinstance(operand, str) else self.constants[-1].name)
        results = [f"v{len(self.nodes)}_{place}" for place in range(outputs)]
        domain, _, op = op.rpartition(".")
        self.nodes.append(helper.make_node(op, names, results, domain=domain, **attributes))
        return results if outputs > 1 else results[0]

    def model(self, outputs):
        inputs = [described(name, array) for name, array in self.feed.items()]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "main", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def expected(self, names):
        """ONNX Runtime's own integer products saturate on processors without VNNI."""
        model = self.model([onnx.ValueInfoProto(name=name) for name in names])
        if all(not node.domain for node in self.nodes):
            return ReferenceEvaluator(model).run(None, self.feed)
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, self.feed)


def described(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def compiled(build, folder, **saving):
    """Our results, those that are expected, and the atoms of the kernels that run at each call."""
    graph = Graph()
    names = build(graph)
    expected = graph.expected(names)
    onnx.save(graph.model(list(map(described, names, expected))), folder / "model.onnx", **saving)
    module = symfuse.compile(folder / "model.onnx", strict=True, save_tuned=folder / "tuned.mlir")
    families = (
        family
        for region in dialect.regions_in((folder / "tuned.mlir").read_text())
        for family in region.families
    )
    atoms = {kernel.schedule.options.get("atoms") for family in families for kernel in family.kernels}
    return Function(module)(*graph.feed.values()), expected, atoms - {None}


def integer_product(g):
    return [g("MatMulInteger", g.given(whole(U8, 2, 33, 200)), whole(I8, 200, 40), U8(3), whole(I8, 40))]


def dynamic_product(g):
    x, scale, zero = g("DynamicQuantizeLinear", g.given(real(40, 128)), outputs=3)
    return [g("MatMulInteger", x, whole(I8, 128, 48) // 2, zero), x, scale, zero]


def linear_product(g):
    a, b = (g.given(whole(I8, 33, 70)), steps(), I8(-128)), (whole(U8, 70, 40), steps(40), whole(U8, 40))
    return [g("QLinearMatMul", *a, *b, F32(0.25), I8(5))]


def qdq_product(g):
    x = g(
        "DequantizeLinear",
        g("QuantizeLinear", g.given(real(64, 96)), F32(2**-6), U8(100)),
        F32(2**-6),
        U8(100),
    )
    y = g("MatMul", x, g("DequantizeLinear", whole(I8, 96, 64), steps(64), np.zeros(64, I8), axis=1))
    return [g("QuantizeLinear", g("Relu", y), F32(2**-3), I8(-128))]


def linear_convolution(g):
    x, w = (
        (g.given(whole(U8, 2, 32, 9, 12)), steps(), U8(7)),
        (whole(I8, 16, 32, 3, 3), steps(16), np.zeros(16, I8)),
    )
    bias = whole(np.int16, 16).astype(np.int32)
    return [g("QLinearConv", *x, *w, F32(1), U8(128), bias, pads=[1, 1, 1, 1])]


def qdq_convolution(g):
    x = g("DequantizeLinear", g.given(whole(U8, 2, 32, 9, 12)), steps(), U8(7))
    w = g("DequantizeLinear", whole(I8, 16, 32, 3, 3) // 4, steps(16), axis=0)
    return [g("QuantizeLinear", g("Conv", x, w, pads=[1, 1, 1, 1], strides=[2, 1]), F32(0.5), U8(128))]


def depthwise_convolution(g):
    return [g("ConvInteger", g.given(whole(U8, 1, 8, 9, 20)), whole(U8, 8, 1, 3, 3), U8(255), U8(1), group=8)]


def uneven_padding(g):
    x, w = g.given(whole(U8, 1, 3, 8, 9)), whole(I8, 4, 3, 3, 2)
    windows = {"pads": [0, 1, 1, 0]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}
    return [g("ConvInteger", x, w, U8(9), strides=[2, 1], **window) for window in windows]


def softmax_and_choice(g):
    x, own = (g.given(whole(U8, 4, 6)), F32(2**-5), U8(7)), (F32(2**-8), U8(0))
    shares = g("com.microsoft.QLinearSoftmax", *x, *own, opset=13, axis=-1)
    return [shares, g("com.microsoft.QLinearWhere", g.given(real(4, 6) > 0), *x, *x, *x[1:])]


def interpolation(g):
    x = g("QuantizeLinear", g.given(whole(U8, 1, 2, 3, 4).astype(F32) // 16), F32(2**-4), U8(0))
    return [g("Resize", x, "", F32([1, 1, 2, 2]), mode="linear")]


def ties_and_saturation(g):
    x = g.given(
        np.array([[-1e6, -300, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 126.5, 127.5, 254.5, 1e6]] * 3, F32) / 4
    )
    zeros = U8(0), U8(3), I8(-1)
    rows = g("QuantizeLinear", x, np.array([0.25, 0.5, 1], F32), np.array([1, 2, 3], I8), axis=0)
    others = (F32(0.25), np.uint16(7)), (F32(0.25), np.array(-3, ml_dtypes.int4))
    round_trips = (g("DequantizeLinear", g("QuantizeLinear", x, *how), *how) for how in others)
    return [*(g("QuantizeLinear", x, F32(0.25), zero) for zero in zeros), rows, *round_trips]


def all_zeros(g):
    return g("DynamicQuantizeLinear", g.given(np.zeros((4, 9), F32)), outputs=3)[::2]


def blocked_weights(g):
    signed = g("DequantizeLinear", whole(ml_dtypes.int4, 64, 24), steps(2, 24), axis=0, block_size=32)
    zeros = whole(ml_dtypes.uint4, 24, 3)
    unsigned = g("DequantizeLinear", whole(ml_dtypes.uint4, 24, 40), steps(24, 3), zeros, block_size=16)
    return [g("MatMul", g("MatMul", g.given(real(3, 64)), signed), unsigned)]


def n_bits(g):
    g.opset = 14
    x, shape = g.given(real(2, 3, 80)), {"K": 80, "N": 24, "block_size": 32}
    nibbles = x, whole(U8, 24, 3, 16), steps(72)
    return [
        g("com.microsoft.MatMulNBits", *nibbles, bits=4, **shape),
        g("com.microsoft.MatMulNBits", *nibbles, whole(U8, 48), "", real(24), bits=4, **shape),
        g("com.microsoft.MatMulNBits", *nibbles, real(72), bits=4, **shape),
        g("com.microsoft.MatMulNBits", x, whole(U8, 24, 3, 32), steps(72), whole(U8, 72), bits=8, **shape),
    ]


def runtime_operators(g):
    a, b = ((g.given(whole(U8, 8, 16, 4, 4)), steps(), U8(zero)) for zero in (3, 200))
    own = F32(2**-5), U8(90)
    pooled = g(
        "com.microsoft.QLinearGlobalAveragePool", g("com.microsoft.QLinearAdd", *a, *b, *own), *own, *own
    )
    weight = whole(I8, 10, 16) // 2, steps(10), np.zeros(10, I8), whole(I8, 10).astype(np.int32)
    return [
        g("com.microsoft.QGemm", g("Flatten", pooled), *own, *weight, transB=1),
        g("com.microsoft.DynamicQuantizeMatMul", g.given(real(5, 32)), whole(I8, 32, 9) // 2, steps(9)),
    ]


def assert_same(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        assert ours.dtype == theirs.dtype
        tolerance = 1e-5 * np.abs(theirs).max() if theirs.dtype == F32 else 0
        np.testing.assert_allclose(ours.astype(np.float64), theirs, rtol=0, atol=tolerance)


def slow(*builds):
    return [pytest.param(build, marks=pytest.mark.slow) for build in builds]


@pytest.mark.parametrize(
    "build",
    [
        dynamic_product,
        qdq_product,
        *slow(integer_product, linear_product, linear_convolution, qdq_convolution),
    ],
)
def test_products_are_exact_and_run_on_atoms(build, tmp_path):
    results, expected, atoms = compiled(build, tmp_path)
    assert_same(results, expected)
    assert atoms


@pytest.mark.parametrize(
    "build",
    [
        ties_and_saturation,
        *slow(all_zeros, depthwise_convolution, blocked_weights, n_bits, runtime_operators),
        *slow(uneven_padding, softmax_and_choice, interpolation),
    ],
)
def test_an_operator_keeps_its_meaning(build, tmp_path):
    assert_same(*compiled(build, tmp_path)[:2])


@pytest.mark.slow
@pytest.mark.parametrize("build", [dynamic_product, blocked_weights])
def test_weights_in_another_file(build, tmp_path):
    assert_same(*compiled(build, tmp_path, save_as_external_data=True, size_threshold=64)[:2])


def test_an_unsupported_form_names_its_node(tmp_path):
    g = Graph()
    y = g(
        "com.microsoft.MatMulNBits",
        g.given(real(1, 32)),
        whole(U8, 8, 1, 8),
        steps(8),
        K=32,
        N=8,
        block_size=32,
        bits=2,
    )
    onnx.save(g.model([described(y, real(1, 8))]), tmp_path / "model.onnx")
    with pytest.raises(UsageError, match="the MatMulNBits that gives 'v0_0': only weights of 4 or 8 bits"):
        symfuse.compile(tmp_path / "model.onnx")
