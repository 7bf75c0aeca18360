"""PyTorch's operators as C++ calls them."""

import contextlib
from typing import Any

import torch

DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool", "bfloat16"]
"""In the order of `ScalarType` in symfuse_torch.h."""


def call(name: str, is_method: bool, *given: Any) -> Any:
    """Call an operator with its arguments in the order of its C++ declaration."""
    arguments = list(given)
    if name in ("cuda", "cpu") or (name == "to" and len(arguments) == 1):
        return arguments[0]
    options = {"dtype": arguments.pop()} if name != "to" and isinstance(arguments[-1], torch.dtype) else {}
    if name in ("add", "sub", "add_", "sub_") and len(arguments) == 3:
        options["alpha"] = arguments.pop()
    if name in ("addmm", "baddbmm", "gelu"):
        keys, count = (("approximate",), 1) if name == "gelu" else (("beta", "alpha"), 3)
        arguments, options = arguments[:count], dict(zip(keys, arguments[count:], strict=False))
    if name == "tensor" and isinstance(arguments[0], torch.Tensor):
        return arguments[0].to(options.get("dtype", torch.float32), copy=True)
    if name in ("slice", "norm"):
        return _by_schema(name, arguments, options)
    try:
        if is_method:
            return getattr(arguments[0], name)(*arguments[1:], **options)
        return getattr(torch if hasattr(torch, name) else torch.nn.functional, name)(*arguments, **options)
    except (TypeError, AttributeError):
        if name.startswith("_") or not hasattr(torch.ops.aten, name):
            raise
        return _by_schema(name, arguments, options)


def _by_schema(name: str, arguments: list[Any], options: dict[str, Any]) -> Any:
    """C++ takes by position what Python takes only by name."""
    packet, failure = getattr(torch.ops.aten, name), None
    with contextlib.suppress(RuntimeError):
        return packet(*arguments, **options)
    for overload in (getattr(packet, variant) for variant in packet.overloads()):
        names = [parameter.name for parameter in overload._schema.arguments]
        if len(arguments) <= len(names):
            try:
                return overload(**dict(zip(names, arguments)), **options)
            except RuntimeError as error:
                failure = failure or error
    raise failure or TypeError(f"{name} takes fewer arguments")
