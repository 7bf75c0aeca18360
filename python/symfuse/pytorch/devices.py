"""Which device a graph is compiled for, and what PyTorch says of a GPU."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from symfuse.errors import Unsupported
from symfuse.runtime.gpu.driver import Gpu, open_gpu

_OLDEST_ARCHITECTURE = 80


def device_of(values: Iterable[Any]) -> torch.device:
    """The first accelerator that holds one of the values, or else the CPU."""
    tensors = (leaf for leaf in tree_leaves(list(values)) if isinstance(leaf, torch.Tensor))
    return next((it.device for it in tensors if it.device.type not in ("cpu", "meta")), torch.device("cpu"))


def gpu_of(device: torch.device) -> Gpu | None:
    """None for the CPU. Raises Unsupported for a device that symfuse cannot launch on."""
    if (index := cuda_index(device)) is None:
        if device.type != "cpu":
            raise Unsupported(f"{device} is neither the CPU nor an NVIDIA GPU")
        return None
    gpu = open_gpu(index)
    if gpu.facts.architecture < _OLDEST_ARCHITECTURE:
        raise Unsupported(
            f"{gpu.facts.name} is sm_{gpu.facts.architecture}, and symfuse needs sm_80 or later"
        )
    return gpu


def cuda_index(device: torch.device) -> int | None:
    return device.index if device.type == "cuda" and not torch.version.hip else None


def current_stream(device: torch.device) -> int:
    return int(torch._C._cuda_getCurrentRawStream(device.index))


def allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
