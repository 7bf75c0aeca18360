"""Where a node of a PyTorch graph comes from: the user's line, and the module that was running."""

import os
import re
from typing import Any

import torch
from torch.fx import Node

_FRAME = re.compile(r'File "([^"]+)", line (\d+),')
_PYTORCH = os.path.dirname(torch.__file__) + os.sep
KEPT = ("stack_trace", "nn_module_stack")
"""The keys of a node's `meta` that say so."""


def line_of(node: Node) -> tuple[str, int] | None:
    """The innermost line that is not PyTorch's own: every linear layer shares that one."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_PYTORCH)] or frames
    return (own[-1][0], int(own[-1][1])) if own else None


def module_of(node: Node) -> str:
    """The name that `named_modules` gives the innermost module, or nothing."""
    stack: dict[str, Any] = node.meta.get("nn_module_stack") or {}
    # Dynamo gives Python expressions, such as `L['self']._modules['layers'][0]`.
    path = re.sub(r"^[LG]\[|\b_modules\b|\bgetattr\(", "", next(reversed(stack.values()), ("",))[0])
    return ".".join(re.findall(r"\w+", path)).removeprefix("self").lstrip(".")


def place_of(node: Node) -> str:
    line = line_of(node)
    return " in ".join(filter(None, [line and f"{line[0]}:{line[1]}", module_of(node)]))
