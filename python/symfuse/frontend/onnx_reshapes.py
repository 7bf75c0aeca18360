"""Spells out the reshapes of an imported ONNX model that IREE would get wrong.

Where a result has one run-time size, IREE guesses which dimensions make it, and may take a batch to be 1:

    Reshape [?,?,4,8] -> [?,32]    becomes    flatten -> [?,?,32], flatten -> [?,32]
"""

import math
import re
from collections.abc import Sequence

from iree.compiler import ir

Shape = Sequence[int]
_UNKNOWN = -1
_TENSOR = re.compile(r"!torch\.vtensor<\[([\d?,]*)\],(.*)>")


def spell_out_reshapes(module: ir.Operation) -> None:
    reshapes = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        if op.name == "torch.operator" and op.attributes["name"].value == "onnx.Reshape":
            reshapes.append(op)
        return ir.WalkResult.ADVANCE

    module.walk(collect)
    for op in reshapes:
        old, new = _shape(op.operands[0]), _shape(op.result)
        if _UNKNOWN in old and new.count(_UNKNOWN) == 1 and 0 not in (*old, *new):
            with op.context, op.location, ir.InsertionPoint(op):
                op.result.replace_all_uses_with(_reshaped(op.operands[0], old, new))
            op.erase()


def _shape(tensor: ir.Value) -> list[int]:
    kind = _TENSOR.fullmatch(str(tensor.type))
    return [_UNKNOWN if size == "?" else int(size) for size in kind[1].split(",") if size] if kind else []


def _common_start(old: Shape, new: Shape) -> tuple[int, int]:
    """The most leading dimensions of each shape that are fixed and hold equally many elements."""
    ends = ((i, j) for i in range(1, old.index(_UNKNOWN) + 1) for j in range(1, new.index(_UNKNOWN) + 1))
    return max(((i, j) for i, j in ends if math.prod(old[:i]) == math.prod(new[:j])), default=(0, 0))


def _reshaped(tensor: ir.Value, old: Shape, new: Shape) -> ir.Value:
    (old_head, new_head), (old_tail, new_tail) = _common_start(old, new), _common_start(old[::-1], new[::-1])
    old_end, new_end = len(old) - old_tail, len(new) - new_tail
    tensor = _regrouped(tensor, old_end, len(old), new[new_end:])
    tensor = _regrouped(tensor, old_head, old_end, new[new_head:new_end])
    return _regrouped(tensor, 0, old_head, new[:new_head])


def _regrouped(tensor: ir.Value, start: int, end: int, sizes: Shape) -> ir.Value:
    """The tensor with `sizes` in place of its dimensions from `start` to `end`."""
    shape, element = _shape(tensor), str(tensor.type).rpartition("],")[2]
    if shape[start:end] == list(sizes):
        return tensor

    def step(name: str, middle: Shape, *operands: ir.Value) -> ir.Value:
        text = ",".join(
            "?" if size == _UNKNOWN else str(size) for size in (*shape[:start], *middle, *shape[end:])
        )
        return _create(name, f"!torch.vtensor<[{text}],{element}", operands)

    if end - start > 1:
        joined = _UNKNOWN if _UNKNOWN in sizes else math.prod(sizes)
        tensor = step("torch.aten.flatten.using_ints", [joined], tensor, _integer(start), _integer(end - 1))
    if len(sizes) > 1:
        listed = _create("torch.prim.ListConstruct", "!torch.list<int>", list(map(_integer, sizes)))
        tensor = step("torch.aten.unflatten.int", sizes, tensor, _integer(start), listed)
    return tensor


def _integer(value: int) -> ir.Value:
    attribute = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    return _create("torch.constant.int", "!torch.int", (), value=attribute)


def _create(name: str, kind: str, operands: Sequence[ir.Value], **attributes: ir.Attribute) -> ir.Value:
    return ir.Operation.create(name, [ir.Type.parse(kind)], list(operands), attributes).result
