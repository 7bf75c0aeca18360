"""Restates ONNX's exclusive running sums.

IREE would subtract each element from the inclusive sum, which cancels, and makes NaN of an infinity.
"""

from pathlib import Path
from typing import Any

import numpy as np

from symfuse.frontend.onnx_writer import Writer


def spell_out_exclusive_sums(model: Any, folder: Path) -> None:
    if any(field.name == "exclusive" and field.i for node in model.graph.node for field in node.attribute):
        Writer(model, model.graph, folder).rewrite({("", "CumSum"): _running_sum})


def _running_sum(node: Writer, values: str, axis: str, exclusive: int = 0, reverse: int = 0) -> str:
    if exclusive and (given := node.data(axis)) is not None:
        rank = len(node.shape(values))
        dim, pads = given.item() % rank, np.zeros((2, rank), np.int64)
        pads[reverse, dim] = 1
        ends = np.array([[1], [np.iinfo(np.int64).max]] if reverse else [[0], [-1]])
        values = node("Slice", node("Pad", values, pads.ravel()), *ends, np.array([dim]))
        exclusive = 0
    return node("CumSum", values, axis, exclusive=exclusive, reverse=reverse)
