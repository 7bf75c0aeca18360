"""Triton's launches. Its compiler writes the PTX that an A100 would get, specialised as for these
arguments."""

import contextlib
from collections.abc import Iterator
from functools import lru_cache
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from symfuse import ptx
from symfuse.check.frontends.launches import launch_of
from symfuse.check.frontends.models.pretence import PROPERTIES
from symfuse.check.frontends.models.session import Session
from symfuse.check.frontends.scalars import Datum
from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.memory import global_base
from symfuse.ptx.plan import Range

_COMPILE, _TUNE = JITFunction.run, Autotuner.run
_LIMITS = {
    "multiprocessor_count": PROPERTIES.multi_processor_count,
    "max_num_regs": PROPERTIES.regs_per_multiprocessor,
    "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
    "warpSize": PROPERTIES.warp_size,
}
_DRIVER = SimpleNamespace(
    get_current_device=lambda: "symfuse",
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 10 * PROPERTIES.major + PROPERTIES.minor, 32),
    get_active_torch_device=lambda: torch.device("cuda", 0),
    get_benchmarker=lambda: None,
    utils=SimpleNamespace(get_device_properties=lambda device: _LIMITS),
)
_FLOATS = {"fp16": np.float16, "fp32": np.float32, "fp64": np.float64}


class _Pointer:
    """What Triton asks of a tensor."""

    def __init__(self, dtype: Any, start: Range) -> None:
        self.dtype, self.start = dtype, start

    def data_ptr(self) -> int:
        return global_base(self.start.buffer) + self.start.offset


@lru_cache(maxsize=32)
def _parsed(text: str, name: str) -> ptx.Kernel:
    return ptx.only_kernel(ptx.parse(text, f"{name} (PTX)"))


def _launch(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    with Session.entered(f"the Triton kernel {function.__name__}") as session:
        defaults = {item.name: item.default for item in function.params if item.has_default}
        given = defaults | dict(zip(function.arg_names, args)) | kwargs
        fixed = {item.name for item in function.params if item.is_constexpr}

        def stand_in(name: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return _Pointer(value.dtype, session.tensors.start_of(session.adopted(value)))
            if isinstance(value, Datum) and (name in fixed or not value.tensor.is_floating_point()):
                raise Unsupported(f"{name} comes from .item(), so the kernel's code may depend on data")
            return 0.5 if isinstance(value, Datum) else value

        passed = {name: stand_in(name, value) for name, value in given.items()}
        try:
            compiled = _COMPILE(function, grid=grid, warmup=True, **passed)
        except Exception as error:  # Triton's compiler runs the user's code.
            raise UsageError(f"Triton could not compile {function.__name__}: {error}") from None
        if warmup:
            return compiled
        arguments = []
        for name, kind in compiled.src.signature.items():
            if isinstance(kind, tuple) or kind.startswith("tensordesc"):
                raise Unsupported(f"the argument {name} of {function.__name__} is a tuple or a descriptor")
            if kind != "constexpr":
                arguments.append(_argument(session, given[name], passed[name], kind))
        kernel, facts = _parsed(compiled.asm["ptx"], function.__name__), compiled.metadata
        if getattr(facts, "global_scratch_size", 0) or facts.num_ctas > 1:
            raise Unsupported(f"{function.__name__} needs scratch memory or clusters, which are not modelled")
        arguments += [bytes(parameter.size) for parameter in kernel.parameters[len(arguments) :]]
        sizes = [int(size) for size in (grid(given) if callable(grid) else grid)]
        if 0 not in sizes:
            session.recording.append(launch_of(kernel, sizes, 32 * facts.num_warps, arguments, facts.shared))
        return compiled


def _argument(session: Session, value: Any, passed: Any, kind: str) -> Any:
    if isinstance(value, Datum):
        dtype = torch.float64 if kind == "fp64" else torch.float32
        return session.tensors.dense_view(
            session.tensors.call(lambda x: x.to(dtype, copy=True), [value.tensor])
        )
    if isinstance(passed, _Pointer):
        return passed.start
    if kind == "bf16":
        raise Unsupported("a bf16 number as an argument of a Triton kernel is not modelled")
    return np.array(value, _FLOATS[kind]).tobytes() if kind in _FLOATS else int(value)


def _tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
    """A device may find any configuration the fastest, so each gets a run of its own."""
    tuner.nargs = dict(zip(tuner.arg_names, args))
    configurations = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
    with Session.entered("an autotuned kernel") as session:
        chosen = configurations[session.recording.choices.choose(len(configurations))]
    with mock.patch.object(tuner, "configs", [chosen]):
        return _TUNE(tuner, *args, **kwargs)


@contextlib.contextmanager
def installed() -> Iterator[None]:
    with (
        mock.patch.object(driver, "_active", _DRIVER),
        mock.patch.object(JITFunction, "run", _launch),
        mock.patch.object(Autotuner, "run", _tune),
    ):
        yield
