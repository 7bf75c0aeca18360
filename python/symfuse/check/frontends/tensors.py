"""The PyTorch calls of host code, in Python or in an extension, as part of a recording.

Each call runs on meta tensors, which gives shapes, strides and aliasing with no data. What it computes is
kept as a `Call`, to be traced later.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from symfuse.check.frontends.contents import Call, Pending, replay, stored_in
from symfuse.check.frontends.formulas import element_type
from symfuse.check.frontends.recording import Recording, Storage
from symfuse.errors import Unsupported
from symfuse.ptx.plan import Range, View

_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_FILLS = {"zeros": 0, "zero": 0, "ones": 1, "full": None, "fill": None}
_NEEDS_DATA = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@dataclass(frozen=True, eq=False)
class _Handle:
    """A tensor: `look` makes it from the dense tensor that fills its storage."""

    storage: Storage
    look: Callable[[Any], Any]


def memory_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def place_of(tensor: Any) -> Hashable:
    """Tensors with one place are the same elements, in the same order."""
    return memory_of(tensor), tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype


def tensors_in(values: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def dense_order(tensor: Any) -> list[int]:
    """The dimensions from the outermost in memory to the innermost."""
    order = list(range(tensor.dim()))
    return order if tensor.is_contiguous() else sorted(order, key=lambda dimension: -tensor.stride(dimension))


def written_by(op: Any, args: Any, kwargs: Any) -> list[Any]:
    """The tensors whose elements an ATen operator changes."""
    if torch.Tag.inplace_view in op.tags:
        return []
    given = dict(zip((item.name for item in op._schema.arguments), args)) | kwargs
    written = (item.name for item in op._schema.arguments if item.alias_info and item.alias_info.is_write)
    return tensors_in([given.get(name) for name in written])


class _Watch(TorchDispatchMode):
    """Sees what one call comes to in ATen's operators."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any]] = []
        self.written: list[Any] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((op, args))
        self.written += written_by(op, args, kwargs or {})
        return op(*args, **(kwargs or {}))

    @property
    def names(self) -> list[str]:
        return [op.overloadpacket.__name__ for op, _ in self.calls]

    def has(self, *tags: Any) -> bool:
        return any(tag in op.tags for op, _ in self.calls for tag in tags)

    @property
    def fill(self) -> float | None:
        """The number, if the call only sets every element of a tensor to one."""
        if len(self.calls) != 1:
            return None
        kind, last = (
            self.names[0].removeprefix("new_").removesuffix("_like").rstrip("_"),
            self.calls[0][1][-1],
        )
        if kind in _FILLS and _FILLS[kind] is None:
            return last if isinstance(last, int | float) else None
        return _FILLS.get(kind)


class Tensors:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._handles: dict[Hashable, tuple[_Handle, Any]] = {}

    def _register(self, meta: Any, handle: _Handle) -> Any:
        # Holding the tensor keeps another from taking its place.
        self._handles.setdefault(place_of(meta), (handle, meta))
        return meta

    def _handle(self, meta: Any) -> _Handle:
        if place_of(meta) not in self._handles:
            raise Unsupported("a tensor was made in a way that cannot be recorded")
        return self._handles[place_of(meta)][0]

    def _whole(self, storage: Storage, order: list[int]) -> Any:
        back = np.argsort(order).tolist()
        meta = torch.empty(storage.shape, dtype=getattr(torch, storage.dtype.numpy.name), device="meta")
        return self._register(meta.permute(back), _Handle(storage, lambda base: base.permute(back)))

    def of_view(self, view: View) -> Any:
        return self._whole(self.recording.storage_of(view), list(range(len(view.shape))))

    def _new(self, name: str, like: Any, content: Pending | None) -> Any:
        """A result keeps the layout that PyTorch gives it, which a kernel that ignores strides trips over."""
        order, dtype = dense_order(like), element_type(like)
        shape = tuple(like.shape[dimension] for dimension in order)
        if content is None:
            return self._whole(
                self.recording.storage_of(self.recording.trace.allocate(name, shape, dtype)), order
            )
        return self._whole(Storage(name, shape, dtype, content), order)

    def constant(self, tensor: Any, name: str = "a constant tensor") -> Any:
        dense = tensor.detach().permute(dense_order(tensor)).clone(memory_format=torch.contiguous_format)
        return self._new(name, tensor, Pending(Call(lambda: [dense])))

    def laid_out_as(self, meta: Any, like: Any) -> Any:
        """A copy with another tensor's order of dimensions in memory."""
        order = dense_order(like)
        return self.call(lambda x: x.permute(order).contiguous().permute(np.argsort(order).tolist()), [meta])

    def known(self, meta: Any) -> Any:
        """The real tensor, if it depends on no input and no kernel. Otherwise None."""
        handle = self._handle(meta)
        contents = [handle.storage.content]
        return None if stored_in(contents) else handle.look(replay(contents, {})[0])

    def start_of(self, meta: Any) -> Range:
        """Where a kernel finds a tensor's first element."""
        view = self.recording.view_of(self._handle(meta).storage)
        return Range(view.range.buffer, meta.storage_offset() * meta.element_size(), 0)

    def dense_view(self, meta: Any) -> View:
        meta = self.call(torch.Tensor.contiguous, [meta])
        start = self.start_of(meta)
        where = Range(start.buffer, start.offset, meta.numel() * meta.element_size())
        return View(where, tuple(meta.shape), element_type(meta).numpy.name)

    def content(self, meta: Any) -> Pending:
        handle = self._handle(meta)
        return Pending(Call(lambda base: [handle.look(base)], (self.recording.read(handle.storage),)))

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any = None, name: str = "") -> Any:
        """Record a call on meta tensors. Any device among its arguments stands for the one in use."""
        name = name or getattr(function, "__name__", "a call")
        leaves, structure = tree_flatten((list(args), kwargs or {}))
        used = {n: self._handle(leaf) for n, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}
        before = {n: leaves[n].detach() for n in used}

        def run(device: str, tensors: dict[int, Any]) -> Any:
            given = [torch.device(device) if isinstance(leaf, torch.device) else leaf for leaf in leaves]
            positional, named = structure.unflatten([tensors.get(n, leaf) for n, leaf in enumerate(given)])
            return function(*positional, **named)

        watch = _Watch()
        try:
            with torch.device("meta"), watch:
                result = run("meta", {})
        except (RuntimeError, TypeError) as error:
            if not (watch.has(*_NEEDS_DATA) or "meta" in str(error).lower()):
                raise
            return self._call_on_data(name, run, before)
        if watch.has(torch.Tag.nondeterministic_seeded) and "scaled_dot_product" not in name:
            raise Unsupported(f"{name} draws random numbers; for dropout, check in evaluation mode (--eval)")
        if "resize_" in watch.names or "set_" in watch.names:
            raise Unsupported(f"{name} changes the size or the memory of a tensor, which is not modelled")
        return self._note(name, run, used, before, watch, result)

    def _call_on_data(self, name: str, run: Callable[..., Any], tensors: dict[int, Any]) -> Any:
        real = {n: self.known(meta) for n, meta in tensors.items()}
        if any(tensor is None for tensor in real.values()):
            raise Unsupported(f"the host code calls {name}, so what it does next may depend on data")
        return tree_map_only(torch.Tensor, self.constant, run("cpu", real))

    def _note(
        self,
        name: str,
        run: Callable[..., Any],
        used: dict[int, _Handle],
        before: dict[int, Any],
        watch: _Watch,
        result: Any,
    ) -> Any:
        owners = {memory_of(before[n]): n for n in reversed(used)}
        storages = list(dict.fromkeys(handle.storage for handle in used.values()))
        written = [meta for meta in watch.written if memory_of(meta) in owners]
        changed = list(dict.fromkeys(used[owners[memory_of(meta)]].storage for meta in written))
        results = tensors_in(result)
        fresh = {n: dense_order(meta) for n, meta in enumerate(results) if memory_of(meta) not in owners}

        def compute(*dense: Any) -> list[Any]:
            bases = {
                s: base.clone() if s in changed else base for s, base in zip(storages, dense, strict=True)
            }
            found = tensors_in(run("cpu", {n: h.look(bases[h.storage]) for n, h in used.items()}))
            made = [found[n].permute(order).contiguous() for n, order in fresh.items()]
            return [*made, *(bases[storage] for storage in changed)]

        def alias(number: int, owner: int) -> Callable[[Any], Any]:
            def look(base: Any) -> Any:
                others = {n: torch.empty_like(meta, device=base.device) for n, meta in before.items()}
                return tensors_in(run("cpu", others | {owner: used[owner].look(base)}))[number]

            return look

        fill = watch.fill
        if fill is not None and changed and written[0].numel() != np.prod(changed[0].shape):
            fill = None
        if fill is None:
            call = Call(compute, tuple(map(self.recording.read, storages)))
        else:
            like = (written or results)[0]
            shape = changed[0].shape if changed else [like.shape[n] for n in fresh[0]]
            call = Call(lambda: [torch.full(shape, fill, dtype=like.dtype)])
        for number, storage in enumerate(changed, len(fresh)):
            storage.content = Pending(call, number, fill)
        is_empty = bool(watch.calls) and _ALLOCATIONS.issuperset(watch.names)
        for number, meta in enumerate(results):
            if number in fresh:
                content = None if is_empty else Pending(call, list(fresh).index(number), fill)
                results[number] = self._new(f"the result of {name}", meta, content)
            elif changed and place_of(meta) not in self._handles:
                raise Unsupported(f"{name} both changes a tensor and makes a view of it")
            else:
                owner = owners[memory_of(meta)]
                self._register(meta, _Handle(used[owner].storage, alias(number, owner)))
        remaining = iter(results)
        return tree_map_only(torch.Tensor, lambda _: next(remaining), result)
