"""`flex_attention`, whose score and mask functions become ordinary operators of the graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._higher_order_ops.flex_attention import math_attention
from torch.fx import GraphModule

from symfuse.pytorch.tensors import memory_order


def open_flex_attention(graph: GraphModule) -> None:
    """On Dynamo's graph, before it is traced. It then computes what eager PyTorch does, step by step."""
    if calls := graph.graph.find_nodes(op="call_function", target=torch.ops.higher_order.flex_attention):
        for node in calls:
            node.target, node.args = _written_out, (memory_order(node.meta["example_value"][0]), *node.args)
        graph.recompile()


def _written_out(order: Sequence[int], *arguments: Any) -> tuple[torch.Tensor, ...]:
    values, *statistics = math_attention(*arguments)
    return values.permute(order).contiguous().permute(
        sorted(range(len(order)), key=order.__getitem__)
    ), *statistics
