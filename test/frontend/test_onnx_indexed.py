"""ONNX's windows, gathers, orders and scans, against its reference evaluator. None is left to IREE."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import symfuse

RANDOM = np.random.default_rng(0)
slow = pytest.mark.slow

CASES = {
    "upsampler": (
        """main (float[2, 8, {n}] x) => (float[2, 3, m] y) {{
          h = Conv<pads = [1, 1]>(x, first)
          y = ConvTranspose<strides = [4], pads = [2, 2]>(h, second, bias)
        }}""",
        {"first": (16, 8, 3), "second": (16, 3, 8), "bias": (3,)},
    ),
    "pools": (
        """main (float[2, 8, {n}] x) => (float[2, 8, m] y) {{
          h = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x)
          y = AveragePool<kernel_shape = [2], pads = [1, 0]>(h)
        }}""",
        {},
    ),
    "odd upsampler": (
        """main (float[2, 8, {n}] x) => (float[2, 3, m] y) {{
          y = ConvTranspose<strides = [2], pads = [1, 1], output_padding = [1]>(x, w)
        }}""",
        {"w": (8, 3, 3)},
    ),
    "orders": (
        """main (float[2, 8, {n}] x) => (float[2, 8, 3] best, int64[2, 8] least, float[2, 8, {n}] sums) {{
          three = Constant<value_ints = [3]>()
          last = Constant<value_int = 2>()
          values, places = TopK(x, three)
          sums = CumSum(x, last)
          picked = GatherElements<axis = 2>(sums, places)
          best = Add(values, picked)
          least = ArgMin<axis = 2, keepdims = 0>(x)
        }}""",
        {},
    ),
}
FIXED = [pytest.param(name, "21", marks=[] if name == "upsampler" else slow) for name in CASES]


@pytest.mark.parametrize(("name", "size"), [*FIXED, *(pytest.param(name, "n", marks=slow) for name in CASES)])
def test_a_model_agrees_with_the_reference(name, size, tmp_path):
    text, weights = CASES[name]
    model = parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text.format(n=size))
    for key, shape in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(RANDOM.standard_normal(shape, np.float32), key)
        )
    onnx.save(model, tmp_path / "m.onnx")
    symfuse.compile(tmp_path / "m.onnx", tmp_path / "m.vmfb", strict=True, report=tmp_path / "r.json")
    reasons = {entry["reason"] for entry in json.loads((tmp_path / "r.json").read_text())["left_alone"]}
    assert all("only moves" in reason or "too little" in reason for reason in reasons), reasons
    for length in (21, 70) if size == "n" else (21,):
        x = RANDOM.standard_normal((2, 8, length), np.float32)
        found = symfuse.load(tmp_path / "m.vmfb")(x)
        found = found if isinstance(found, tuple | list) else [found]
        for ours, theirs in zip(found, ReferenceEvaluator(model).run(None, {"x": x}), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_exclusive_sums_and_long_sorts_keep_special_values(tmp_path):
    text = """main (float[2, 400] x, float[400] y) => (float[2, 400] up, float[2, 400] down, float[300] top) {
      last = Constant<value_int = -1>()
      many = Constant<value_ints = [300]>()
      up = CumSum<exclusive = 1>(x, last)
      down = CumSum<exclusive = 1, reverse = 1>(x, last)
      top, places = TopK(y, many)
    }"""
    onnx.save(parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text), tmp_path / "m.onnx")
    symfuse.compile(tmp_path / "m.onnx", tmp_path / "m.vmfb")
    x, y = np.ones((2, 400), np.float32), RANDOM.standard_normal(400, np.float32)
    x[:, 5], y[[3, 200]] = (1e20, -np.inf), np.nan
    up, down, best = symfuse.load(tmp_path / "m.vmfb")(x, y)
    np.testing.assert_allclose(up, np.pad(x, [(0, 0), (1, 0)]).cumsum(1)[:, :-1], rtol=1e-5)
    np.testing.assert_allclose(down, np.pad(x[:, ::-1], [(0, 0), (1, 0)]).cumsum(1)[:, -2::-1], rtol=1e-5)
    np.testing.assert_array_equal(best, np.sort(y)[::-1][:300])
