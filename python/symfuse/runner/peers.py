"""The frameworks that we are compared with, each running the model that a workload was exported from."""

import importlib.util
import os
import runpy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .arguments import DTYPES


@dataclass(frozen=True)
class Ready:
    """A contender that is compiled and holds its inputs. `call` returns when the work is done."""

    call: Callable[[], object]
    outputs: Callable[[], list[np.ndarray]]


# The peers that hold `scaled_dot_product_attention` to one of its back ends.
ATTENTION_KERNELS = {"cuDNN": "CUDNN_ATTENTION", "FlashAttention": "FLASH_ATTENTION"}
# The modules that each peer needs.
REQUIREMENTS = {
    "torch-eager": ("torch",),
    "torch.compile": ("torch",),
    "torch-sdpa": ("torch",),
    "cuBLAS": ("torch",),
    **dict.fromkeys(ATTENTION_KERNELS, ("torch",)),
    "xla": ("jax",),
    "onnxruntime": ("onnxruntime", "onnx"),
}


def is_installed(peer: str) -> bool:
    return all(importlib.util.find_spec(module) for module in REQUIREMENTS[peer])


def load_on_cpu(peer: str, source: Path, entry: str, arrays: Sequence[np.ndarray]) -> Ready:
    model = find_model(source, entry)
    if peer == "xla":
        return _xla(model, arrays)
    if peer == "onnxruntime":
        return _onnxruntime(model, arrays)
    tensors = [to_torch(array) for array in arrays]
    function = torch_function(peer, model)
    return Ready(lambda: function(*tensors), lambda: from_torch(function(*tensors)))


def find_model(source: Path, entry: str) -> Any:
    return runpy.run_path(str(source))[entry]


def torch_function(peer: str, model: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    torch.set_grad_enabled(False)
    if peer in ATTENTION_KERNELS:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        # As a decorator, it chooses the back end anew for each call.
        return sdpa_kernel(getattr(SDPBackend, ATTENTION_KERNELS[peer]))(model)
    if peer != "torch.compile":
        return model
    torch.compiler.reset()
    return torch.compile(model, dynamic=False)


def to_torch(array: np.ndarray) -> Any:
    import torch

    if array.dtype == DTYPES["bf16"]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def from_torch(result: Any) -> list[np.ndarray]:
    tensors = result if isinstance(result, tuple | list) else [result]
    return [(tensor.double() if tensor.is_floating_point() else tensor).cpu().numpy() for tensor in tensors]


def _xla(model: Callable[..., Any], arrays: Sequence[np.ndarray]) -> Ready:
    import jax

    jax.config.update("jax_platforms", "cpu")
    # Handing each call to another thread would add its wake-up to XLA's time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    inputs = [jax.device_put(array, may_alias=True) for array in arrays]
    compiled = jax.jit(model).lower(*inputs).compile()

    def call() -> object:
        return jax.block_until_ready(compiled(*inputs))

    return Ready(call, lambda: [np.array(leaf) for leaf in jax.tree.leaves(call())])


def _onnxruntime(model: str | Callable[..., Any], arrays: Sequence[np.ndarray]) -> Ready:
    """`model` is a graph in ONNX's text format, or a PyTorch function to export."""
    import onnx.parser
    import onnxruntime

    graph = onnx.parser.parse_model(model).SerializeToString() if isinstance(model, str) else None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(
        graph or _export_to_onnx(model, arrays), options, providers=["CPUExecutionProvider"]
    )
    feeds = {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)}
    return Ready(lambda: session.run(None, feeds), lambda: session.run(None, feeds))


def _export_to_onnx(model: Any, arrays: Sequence[np.ndarray]) -> bytes:
    import torch

    module = torch.nn.Module()
    module.forward = model
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(module.eval(), tuple(map(to_torch, arrays)), verbose=False)
    return program.model_proto.SerializeToString()
