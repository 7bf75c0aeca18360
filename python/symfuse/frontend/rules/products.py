"""Matrix products."""

import functools
from typing import Any

import torch

from symfuse.frontend.recorder import emit, rule
from symfuse.frontend.rules.values import convert
from symfuse.frontend.sizes import is_empty

aten = torch.ops.aten


def _product(op: Any, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    if is_empty(left) or is_empty(right):
        return left.new_zeros(*left.shape[:-1], right.shape[-1])
    dtype = left.dtype if left.is_floating_point() or left.dtype == torch.int32 else torch.int64
    return convert(emit(op, convert(left, dtype), convert(right, dtype)), left.dtype)


for _op in (aten.mm.default, aten.bmm.default):
    rule(_op)(functools.partial(_product, _op))


@rule(aten._int_mm.default)
def _integer_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return _product(aten.mm.default, convert(left, torch.int32), convert(right, torch.int32))
