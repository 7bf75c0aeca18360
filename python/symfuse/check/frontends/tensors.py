"""The PyTorch calls of an extension's host code, as steps of a trace.

Each call runs on meta tensors, which gives shapes, strides and aliasing with no data. A call that computes
something is also traced to a formula over the buffers that it reads.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfuse.algebra import DType
from symfuse.check.frontends.formulas import import_torch, read_torch
from symfuse.check.sides import Compute, Trace
from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.memory import global_base
from symfuse.ptx.plan import Fill, Range, View

DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool", "bfloat16"]
_FILLS = {"empty": None, "zeros": 0, "zero": 0, "ones": 1, "full": ..., "fill": ...}
_IN_PLACE = {"__iadd__": "add", "__isub__": "sub", "__imul__": "mul", "__itruediv__": "div"}


@dataclass(frozen=True, eq=False)
class Handle:
    """A tensor: `look` makes it from the dense tensor that fills its buffer, `base`."""

    meta: Any
    base: View
    look: Callable[[Any], Any]


def _name(meta: Any) -> str:
    return str(meta.dtype).removeprefix("torch.")


class Tensors:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.handles: list[Handle] = []

    def of_view(self, view: View) -> Handle:
        return Handle(self._meta(view), view, lambda base: base)

    def _meta(self, view: View) -> Any:
        torch = import_torch()
        return torch.empty(view.shape, dtype=getattr(torch, view.dtype), device="meta")

    def describe(self, handle: Handle) -> list[int]:
        self.handles.append(handle)
        meta = handle.meta
        address = global_base(handle.base.range.buffer) + meta.storage_offset() * meta.element_size()
        return [
            len(self.handles) - 1,
            address,
            DTYPES.index(_name(meta)),
            meta.dim(),
            *meta.shape,
            *meta.stride(),
        ]

    def dense_view(self, number: int) -> View:
        if number < 0:
            raise UsageError("the host code returns an undefined tensor")
        return self._span(self.call("contiguous", True, [{"tensor": number}]))

    def _span(self, handle: Handle) -> View:
        meta, size = handle.meta, handle.meta.element_size()
        if not meta.is_contiguous():
            raise Unsupported("the host code changes a tensor in place that is not contiguous")
        return View(
            Range(handle.base.range.buffer, meta.storage_offset() * size, meta.numel() * size),
            tuple(meta.shape),
            _name(meta),
        )

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "float":
            return struct.unpack("d", bytes.fromhex(content))[0]
        if kind == "dtype":
            return getattr(import_torch(), DTYPES[content])
        return self.handles[content] if kind == "tensor" else bytes.fromhex(content).decode()

    def call(self, name: str, is_method: bool, encoded: Sequence[Any]) -> Handle:
        torch = import_torch()
        leaves, structure = torch.utils._pytree.tree_flatten(
            [self._decode(item) for item in encoded if item != {}]
        )
        used = [leaf for leaf in leaves if isinstance(leaf, Handle)]

        def run(name: str, tensor_of: Callable[[Handle], Any]) -> Any:
            given = structure.unflatten(
                [tensor_of(leaf) if isinstance(leaf, Handle) else leaf for leaf in leaves]
            )
            return _operator(torch, name, is_method, given)

        try:
            with torch.device("meta"):
                result = run(name, lambda handle: handle.meta)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            raise UsageError(
                f"PyTorch refuses the host code's call of {name}: {str(error).splitlines()[0]}"
            ) from None
        in_place = name in _IN_PLACE or (name.endswith("_") and not name.startswith("_"))
        if not in_place and used and result.untyped_storage()._cdata == used[0].meta.untyped_storage()._cdata:
            first = used[0]
            return Handle(
                result,
                first.base,
                lambda base: run(name, lambda h: first.look(base) if h is first else h.meta),
            )
        # A result keeps the layout that PyTorch would give it, which a kernel that ignores strides will trip
        # over.
        order = list(range(result.dim()))
        if not result.is_contiguous():
            order.sort(key=lambda dimension: -result.stride(dimension))
        if in_place:
            handle, target = used[0], self._span(used[0])
        else:
            dtype = next(dtype for dtype in DType if dtype.numpy.name == _name(result))
            target = self.trace.allocate(f"the result of {name}", [result.shape[i] for i in order], dtype)
            back = np.argsort(order).tolist()
            handle = Handle(self._meta(target).permute(back), target, lambda base: base.permute(back))
        kind = name.removeprefix("new_").removesuffix("_like").rstrip("_")
        if kind in _FILLS and len(used) <= 1:
            numbers = [leaf for leaf in leaves if isinstance(leaf, int | float)]
            if (value := numbers[-1] if _FILLS[kind] is ... else _FILLS[kind]) is not None:
                self.trace.steps.append(Fill(target.range, np.array(value).astype(target.dtype).tobytes()))
            return handle
        bases = list(dict.fromkeys(item.base for item in used))

        def compute(*tensors: Any) -> Any:
            def tensor_of(item: Handle) -> Any:
                found = item.look(tensors[bases.index(item.base)])
                return found.clone() if in_place else found

            return run(name, tensor_of).permute(order).clone()

        self.trace.steps.append(
            Compute(read_torch(compute, list(map(self._meta, bases))), tuple(bases), (target,))
        )
        return handle


def _operator(torch: Any, name: str, is_method: bool, arguments: list[Any]) -> Any:
    """Call an operator with its arguments in the order of its C++ declaration."""
    options = {"dtype": arguments.pop()} if name != "to" and isinstance(arguments[-1], torch.dtype) else {}
    if name == "cuda" or (name == "to" and len(arguments) == 1):
        return arguments[0]
    if name in ("add", "sub", "add_", "sub_") and len(arguments) == 3:
        options["alpha"] = arguments.pop()
    if name in ("addmm", "baddbmm", "gelu"):
        keys, count = (("approximate",), 1) if name == "gelu" else (("beta", "alpha"), 3)
        arguments, options = arguments[:count], dict(zip(keys, arguments[count:], strict=False))
    if name == "slice":
        return torch.ops.aten.slice(*arguments)
    if is_method:
        return getattr(arguments[0], name)(*arguments[1:], **options)
    return getattr(torch if hasattr(torch, name) else torch.nn.functional, name)(*arguments, **options)
