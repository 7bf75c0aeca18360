"""Restates ONNX's transposed convolutions by phases, as `rules.sliding` does PyTorch's.

IREE would put zeros between the input's elements, and multiply those too.
"""

from pathlib import Path
from typing import Any

import numpy as np

from symfuse.frontend.onnx_writer import Writer, drop_unused_constants


def spell_out_transposed(model: Any, folder: Path) -> None:
    if any(node.op_type == "ConvTranspose" for node in model.graph.node):
        Writer(model, model.graph, folder).rewrite({("", "ConvTranspose"): _transposed})
        drop_unused_constants(model.graph)


def _transposed(node: Writer, image: str, weight: str, bias: str = "", **options: Any) -> str:
    taps = node.data(weight)
    if taps is None or not _is_even(taps.shape[2:], **options):
        return node("ConvTranspose", *filter(None, (image, weight, bias)), **options)
    rank, groups = taps.ndim - 2, options.get("group", 1)
    stride, cuts = options.get("strides", [1] * rank), options.get("pads", [0] * 2 * rank)
    counts = [size // step for size, step in zip(taps.shape[2:], stride)]
    inputs, filters = taps.shape[0] // groups, taps.shape[1]
    split = taps.reshape(groups, inputs, filters, *(n for pair in zip(counts, stride) for n in pair))
    merged = split.transpose(0, *range(4, 3 + 2 * rank, 2), 2, 1, *range(3, 3 + 2 * rank, 2))
    turned = np.flip(merged.reshape(-1, inputs, *counts), tuple(range(2, 2 + rank)))
    phases = node("Conv", image, turned, group=groups, pads=[count - 1 for count in counts] * 2)

    batch, sizes = node("Shape", phases, end=1), node("Shape", phases, start=2)
    apart = node("Concat", batch, np.array([groups, *stride, filters]), sizes, axis=0)
    order = [0, 1, 2 + rank, *(dim for n in range(rank) for dim in (3 + rank + n, 2 + n))]
    whole = node("Concat", batch, np.array([groups * filters]), node("Mul", sizes, np.array(stride)), axis=0)
    result = node("Reshape", node("Transpose", node("Reshape", phases, apart), perm=order), whole)
    ends = [more - cut or np.iinfo(np.int64).max for more, cut in zip(_extra(options, rank), cuts[rank:])]
    result = node("Slice", result, np.array(cuts[:rank]), np.array(ends), np.arange(2, 2 + rank))
    return node("Add", result, node("Reshape", bias, np.array([-1] + [1] * rank))) if bias else result


def _extra(options: dict[str, Any], rank: int) -> list[int]:
    return list(options.get("output_padding", [0] * rank))


def _is_even(taps: tuple[int, ...], **options: Any) -> bool:
    """Whether every phase has as many taps, and the result ends within the last of them."""
    rank = len(taps)
    stride, cuts = options.get("strides", [1] * rank), options.get("pads", [0] * 2 * rank)
    return (
        options.get("auto_pad", b"NOTSET") == b"NOTSET"
        and "output_shape" not in options
        and set(options.get("dilations", [1])) == {1}
        and not any(size % step for size, step in zip(taps, stride))
        and all(more <= cut for more, cut in zip(_extra(options, rank), cuts[rank:]))
    )
