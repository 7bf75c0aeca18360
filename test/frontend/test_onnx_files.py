import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import symfuse
from support.commands import run_module
from symfuse.errors import UsageError

GENERATOR = np.random.default_rng(0)
WEIGHT = GENERATOR.standard_normal((64, 48), dtype=np.float32)


def save_model(path, opset=18, **options):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Tanh", ["h"], ["y"])]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, (4, n)) for name, n in (("x", 64), ("y", 48))
    )
    graph = helper.make_graph(nodes, "main", [x], [y], [numpy_helper.from_array(WEIGHT, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    onnx.save(model, path, format="protobuf", **options)


@pytest.mark.slow
def test_an_old_model_with_its_weights_in_another_file(tmp_path):
    save_model(tmp_path / "mon modèle.ONNX", opset=11, save_as_external_data=True, location="weights")
    x = GENERATOR.standard_normal((4, 64), dtype=np.float32)
    vmfb = symfuse.compile(tmp_path / "mon modèle.ONNX", strict=True)
    np.testing.assert_allclose(run_module(vmfb, x), np.tanh(x @ WEIGHT), atol=1e-4)


@pytest.mark.parametrize("contents", [b"", b"not a model"])
def test_a_file_that_is_not_onnx(contents, tmp_path):
    (tmp_path / "a.onnx").write_bytes(contents)
    with pytest.raises(UsageError, match=r"cannot read .*a\.onnx as ONNX"):
        symfuse.compile(tmp_path / "a.onnx")


def test_missing_weights_are_named(tmp_path):
    save_model(tmp_path / "a.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(UsageError, match=r"weights\.bin"):
        symfuse.compile(tmp_path / "a.onnx")


def test_the_missing_package_is_named(tmp_path, monkeypatch):
    save_model(tmp_path / "a.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UsageError, match="pip install onnx"):
        symfuse.compile(tmp_path / "a.onnx")
