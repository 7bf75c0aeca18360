"""What `get_inputs` returns. Only shapes, types and the ranges of integers matter, so nothing is drawn."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from symfuse.check.frontends.models.pretence import Pretence
from symfuse.check.frontends.tensors import memory_of, tensors_in

_DRAWS = {"rand", "randn", "randint", "rand_like", "randn_like"}
_KEEPS_VALUES = {
    "to",
    "long",
    "int",
    "float",
    "half",
    "bfloat16",
    "double",
    "type",
    "contiguous",
    "clone",
    "detach",
}
_KEEPS_VALUES |= {
    "view",
    "reshape",
    "t",
    "transpose",
    "permute",
    "flatten",
    "squeeze",
    "unsqueeze",
    "__get__",
}
_SCALES = {"mul", "div", "__rmul__", "add", "sub", "__radd__", "requires_grad_"}
_LARGE = 1 << 20


@dataclass(frozen=True)
class Making:
    """`limits` are the least and the greatest of some integers. `shaped_by` is a call that gave structure."""

    limits: tuple[int, int] | None = None
    shaped_by: str | None = None


class Examples(Pretence):
    def __init__(self) -> None:
        super().__init__()
        self._makings: dict[int, tuple[Making, Any]] = {}

    def making_of(self, tensor: Any) -> Making:
        making = self._makings.get(memory_of(tensor), (Making(), None))[0]
        if tensor.is_floating_point() or tensor.dtype == torch.bool:
            return Making(
                None,
                making.shaped_by or ("randint" if making.limits and tensor.is_floating_point() else None),
            )
        if making.limits is None and not tensor.is_meta and tensor.numel():
            return Making((int(tensor.min()), int(tensor.max())), making.shaped_by)
        return making

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, operands = getattr(function, "__name__", ""), tensors_in((args, kwargs))
        on_meta = {key: value for key, value in kwargs.items() if key != "generator"} | {"device": "meta"}
        if name in _DRAWS and function(*args, **on_meta).numel() > _LARGE:
            kwargs = on_meta
        elif any(tensor.is_meta for tensor in operands):
            args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
            args, kwargs = tree_map_only(torch.device, lambda _: torch.device("meta"), (args, kwargs))
        result = function(*args, **kwargs)
        making = Making()
        if name == "randint":
            bounds = [value for value in args if isinstance(value, int)]
            high = kwargs["high"] if "high" in kwargs else bounds.pop()
            making = Making((kwargs.get("low", bounds[0] if bounds else 0), high - 1))
        elif operands and name not in _DRAWS:
            earlier = self._makings.get(memory_of(operands[0]), (making, None))[0]
            if name in _KEEPS_VALUES:
                making = earlier
            else:
                making = Making(None, earlier.shaped_by if name in _SCALES and len(operands) == 1 else name)
        for tensor in operands[:1] if name == "__setitem__" else tensors_in(result):
            self._makings[memory_of(tensor)] = making, tensor
        return result
