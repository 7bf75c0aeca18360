"""Passes tensors between PyTorch and IREE's runtime without copying them."""

import ctypes
from collections.abc import Sequence
from typing import Any

import iree.runtime as runtime
import torch

# IREE compiles for buffers that start on a cache line, as PyTorch's allocator makes them.
CACHE_LINE = 64
_DLPACK_CPU = 1
_ON_HOST = runtime.MemoryType.DEVICE_LOCAL | runtime.MemoryType.HOST_VISIBLE
_ELEMENT_TYPES = {
    torch.bool: runtime.HalElementType.BOOL_8,
    torch.uint8: runtime.HalElementType.UINT_8,
    torch.int8: runtime.HalElementType.SINT_8,
    torch.int16: runtime.HalElementType.SINT_16,
    torch.int32: runtime.HalElementType.SINT_32,
    torch.int64: runtime.HalElementType.SINT_64,
    torch.float16: runtime.HalElementType.FLOAT_16,
    torch.bfloat16: runtime.HalElementType.BFLOAT_16,
    torch.float32: runtime.HalElementType.FLOAT_32,
    torch.float64: runtime.HalElementType.FLOAT_64,
}

# For reading. An older PyTorch has only the writable address.
address_of = getattr(torch.Tensor, "const_data_ptr", torch.Tensor.data_ptr)


def memory_order(example: torch.Tensor) -> list[int]:
    """The dimensions from the outermost in memory to the innermost. Those of size 1 keep their places."""
    long = [dim for dim, size in enumerate(example.shape) if _typical(size) != 1]
    strides = [_typical(stride) for stride in example.stride()]
    # A broadcast is copied, and then the plain order is the best.
    is_broadcast = any(strides[dim] == 0 for dim in long)
    moved = {} if is_broadcast else dict(zip(long, sorted(long, key=lambda dim: -strides[dim])))
    return [moved.get(dim, dim) for dim in range(example.dim())]


def _typical(size: Any) -> int:
    return size.node.hint if isinstance(size, torch.SymInt) else size


def readable(tensor: torch.Tensor, alignment: int) -> torch.Tensor:
    """The tensor itself, unless a module that counts on `alignment` cannot read it where it lies."""
    if tensor.is_contiguous() and address_of(tensor) % alignment == 0 and not tensor.is_neg():
        return tensor.detach() if tensor.requires_grad else tensor
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def lend(tensor: torch.Tensor, device: Any) -> Any:
    """A buffer view of a readable tensor, which the caller keeps alive."""
    # Asking for a writable address, as DLPack does, would count as a write: see `weights`.
    address = address_of(tensor)
    if address % CACHE_LINE == 0 and not torch._C._is_cow_tensor(tensor):
        return device.from_dlpack_capsule(torch.to_dlpack(tensor))
    memory = (ctypes.c_char * tensor.nbytes).from_address(address)
    buffer = device.allocator.import_host_allocation(memory, _ON_HOST, runtime.BufferUsage.DEFAULT)
    return runtime.HalBufferView(buffer, tensor.shape, _ELEMENT_TYPES[tensor.dtype])


def adopt(view: Any, device: Any, dtype: torch.dtype) -> torch.Tensor:
    return torch.from_dlpack(device.create_dlpack_capsule(view, _DLPACK_CPU, 0)).view(dtype)


def unshared(results: Sequence[torch.Tensor], arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """To IREE a tensor is a value, so it may return one memory twice, or an argument's. PyTorch may not."""
    every = [*arguments, *results]
    starts = [address_of(tensor) for tensor in every]
    end = 0
    # The sort is stable, so an argument comes before a result that starts where it does.
    for position in sorted(range(len(every)), key=starts.__getitem__):
        tensor, start = every[position], starts[position]
        if start < end and position >= len(arguments):
            every[position] = tensor.clone()
        else:
            end = max(end, start + tensor.nbytes)
    return every[len(arguments) :]
