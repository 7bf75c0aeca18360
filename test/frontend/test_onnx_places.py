"""Reports on an ONNX file name its nodes."""

import json

import onnx
from onnx import TensorProto, helper

import symfuse


def test_a_region_has_the_name_of_its_node_and_nothing_is_printed(tmp_path, capfd):
    nodes = [
        helper.make_node("Atan", ["table"], ["rows"], name="angles"),
        helper.make_node("Softmax", ["rows"], ["y"], name='the "weights"'),
    ]
    table, y = (
        helper.make_tensor_value_info(*own)
        for own in (
            ("table", TensorProto.FLOAT, [8, 64]),
            ("y", TensorProto.FLOAT, [8, 64]),
        )
    )
    graph = helper.make_graph(nodes, "main", [table], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx")
    symfuse.compile(
        tmp_path / "m.onnx", report=tmp_path / "r.json", iree_flags=["--compile-to=preprocessing"]
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["regions"][0]["locations"] == ['the "weights"']
    assert "angles" in report["left_alone"][0]["locations"] and capfd.readouterr().err == ""
