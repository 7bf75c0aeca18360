"""Lets code that is written for a GPU run without one: every tensor says that it is on `cuda:0`."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

_DEVICE = torch.device("cuda", 0)
_PROPERTIES = {"is_cuda": True, "is_cpu": False, "is_meta": False, "device": _DEVICE}
_STAYS = ("cuda", "cpu", "pin_memory")
PROPERTIES = SimpleNamespace(
    name="NVIDIA A100",
    major=8,
    minor=0,
    multi_processor_count=108,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=163 << 10,
    total_memory=80 << 30,
    warp_size=32,
)


class Pretence(TorchFunctionMode):
    """Runs each call on the CPU. A subclass may do something else in `call`."""

    def __init__(self) -> None:
        super().__init__()
        self._is_paused = False

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For the checker's own calls, when the user's code has called the checker."""
        with mock.patch.object(self, "_is_paused", True):
            yield

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if self._is_paused or function in (torch.device, torch._C._nn._parse_to, torch._C._set_grad_enabled):
            return function(*args, **kwargs)
        if name == "__get__" and (held := getattr(function.__self__, "__name__", "")) in _PROPERTIES:
            return _PROPERTIES[held]
        if name in (*_STAYS, "get_device", "record_stream"):
            return args[0] if name in _STAYS else 0
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        if name == "to" and len(args) > 1 and isinstance(args[1], str | int | torch.device):
            args = (args[0], torch.device("cpu"), *args[2:])
        return self.call(function, args, kwargs)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)


class _Stream(contextlib.nullcontext[None]):
    """Also serves as an event, and as the guard of a device. Work is taken to run in the order of its
    calls."""

    cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        return None

    synchronize = wait_stream = wait_event = record = wait = _do_nothing


def _as_it_is(function: Any = None, *args: Any, **kwargs: Any) -> Any:
    return _as_it_is if function is None else function


def _gives(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


@contextlib.contextmanager
def pretending() -> Iterator[None]:
    """`torch.cuda` describes an A100, and PyTorch's compilers hand back what they are given."""
    answers = {
        **dict.fromkeys(("is_available", "is_bf16_supported"), True),
        **dict.fromkeys(("synchronize", "set_device", "empty_cache", "manual_seed", "manual_seed_all"), None),
        **dict.fromkeys(("current_stream", "default_stream", "stream", "device", "device_of"), _Stream()),
        "current_device": 0,
        "device_count": 1,
        "get_device_capability": (PROPERTIES.major, PROPERTIES.minor),
        "get_device_name": PROPERTIES.name,
        "get_device_properties": PROPERTIES,
    }
    functions: Any = {name: _gives(value) for name, value in answers.items()}
    with (
        mock.patch.multiple(torch.cuda, Stream=_Stream, Event=_Stream, **functions),
        mock.patch.object(torch, "compile", _as_it_is),
        mock.patch.object(torch.jit, "script", _as_it_is),
    ):
        yield
