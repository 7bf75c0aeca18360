"""`symfuse.load`, and the signature that a compile prints."""

import iree.runtime as runtime
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import symfuse
from symfuse.cli.main import main
from symfuse.errors import UsageError

SIGNATURE = "encode(x: float32[batch, 8], ids: int64[batch]) -> (y: float32[batch, 8], next: int64[batch])"
WITH_STATE = """
util.global private @gain = #flow.parameter.named<"model"::"gain"> : tensor<4xbf16>
func.func @scale(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  %gain = util.global.load @gain : tensor<4xbf16>
  %y = arith.mulf %x, %gain : tensor<4xbf16>
  return %y : tensor<4xbf16>
}
func.func @count(%x: !torch.tensor<[3],f32>) -> () {
  %one = torch.constant.int 1
  %old = torch.copy.to_vtensor %x : !torch.vtensor<[3],f32>
  %new = torch.aten.add.Scalar %old, %one, %one
      : !torch.vtensor<[3],f32>, !torch.int, !torch.int -> !torch.vtensor<[3],f32>
  torch.overwrite.tensor.contents %new overwrites %x : !torch.vtensor<[3],f32>, !torch.tensor<[3],f32>
  return
}
"""


def test_an_onnx_model_keeps_its_names(tmp_path, capfd):
    def value(name, kind, *shape):
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("Add", ["ids", "ids"], ["next"])]
    inputs = [value("x", TensorProto.FLOAT, 8), value("ids", TensorProto.INT64)]
    outputs = [value("y", TensorProto.FLOAT, 8), value("next", TensorProto.INT64)]
    graph = helper.make_graph(nodes, "encode", inputs, outputs)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx")
    assert main(["compile", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "m.vmfb"), "--sizes", "4"]) == 0
    assert SIGNATURE in capfd.readouterr().err.splitlines()

    model, x = symfuse.load(tmp_path / "m.vmfb"), np.arange(24, dtype=np.float32).reshape(8, 3).T
    assert str(model) == SIGNATURE
    y, following = model(x, ids=[1, 2, 3])
    assert (y == -x).all() and following.tolist() == [2, 4, 6]
    y, following = model.encode(ids=torch.arange(2), x=torch.ones(2, 8, requires_grad=True))
    assert torch.equal(y, -torch.ones(2, 8)) and torch.equal(following, torch.tensor([0, 2]))

    for arguments, named, message in [
        ((x.astype(np.float64), [1, 2, 3]), {}, r"x must be float32\[batch, 8\], not float64\[3, 8\]"),
        ((x[:, :7], [1, 2, 3]), {}, r"not float32\[3, 7\]"),
        ((x, [1.5, 2, 3]), {}, r"ids must be int64\[batch\], not float64"),
        ((x, [1, 2]), {}, "batch is 3 in x, but 2 in ids"),
        ((x,), {}, "'ids' is missing; the function is encode"),
        ((x,), {"mask": x}, "'mask' is not expected"),
        ((x, x, x), {}, "too many arguments"),
    ]:
        with pytest.raises(UsageError, match=message):
            model(*arguments, **named)


def test_external_weights_several_functions_and_updates_in_place(tmp_path):
    compiled, index = symfuse.compile(WITH_STATE), runtime.ParameterIndex()
    gain = torch.tensor([1, 2, 3, 4], dtype=torch.bfloat16)
    index.add_buffer("gain", gain.view(torch.uint8).numpy())
    index.create_archive_file(str(tmp_path / "w.irpa"))
    with pytest.raises(UsageError, match="has external weights"):
        symfuse.load(compiled)
    model = symfuse.load(compiled, tmp_path / "w.irpa", threads=1)
    assert str(model.scale.signature) == "scale(input0: bfloat16[4]) -> bfloat16[4]"
    assert torch.equal(model.scale(gain), gain * gain)
    counts = torch.zeros(7, dtype=torch.float32)
    for view in counts[:3], counts[1::2]:
        model.count(view)
    assert counts.tolist() == [1, 2, 1, 1, 0, 1, 0]
    with pytest.raises(UsageError, match="several functions"):
        model(gain)


def test_what_is_no_module_is_refused(tmp_path):
    with pytest.raises(UsageError, match="cannot read"):
        symfuse.load(tmp_path / "missing.vmfb")
    for contents in (b"", WITH_STATE.encode()):
        (tmp_path / "m.vmfb").write_bytes(contents)
        with pytest.raises(UsageError, match="is not a compiled module"):
            symfuse.load(tmp_path / "m.vmfb")
