"""Knowing that a weight has not changed, so that what a module made of it can be kept.

A tensor's version counter misses writes through `.data`. Copy-on-write memory misses none: PyTorch takes that
mark off before it lets any operator write, or gives out a writable address. Nothing is copied, since the
second owner of the memory is dropped at once.
"""

import ctypes
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from symfuse.pytorch.tensors import address_of

# Weights that change before this many calls in a row are not worth folding.
_PATIENCE = 3
# A parameter and its storage's Python object. Any other holder might write behind PyTorch's back.
_OWN_HOLDERS = 2
_SAMPLED_BYTES = 64

_stamps: "weakref.WeakKeyDictionary[torch.UntypedStorage, int]" = weakref.WeakKeyDictionary()
_counter, _turn = itertools.count(), threading.Lock()


def can_watch(tensor: Any) -> bool:
    """Memory that NumPy, a file or another process shares can change with no trace."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return False
    storage = tensor.untyped_storage()
    return tensor.is_cpu and tensor.numel() > 0 and storage.resizable() and not storage.is_shared()


def _stamp(tensor: torch.Tensor) -> int | None:
    """A number that is new whenever the memory may have been written, or None if that cannot be known."""
    if not can_watch(tensor):
        return None
    storage = tensor.untyped_storage()
    with _turn:
        if storage not in _stamps or not torch._C._is_cow_tensor(tensor):
            _stamps.pop(storage, None)
            if torch._C._storage_Use_Count(storage._cdata) > _OWN_HOLDERS or tensor._use_count() > 1:
                return None
            torch._lazy_clone(tensor.detach())
            _stamps[storage] = next(_counter)
        return _stamps[storage]


def _sample(tensor: torch.Tensor) -> bytes:
    """Bytes from all over the memory. They show a refill through an address that was taken long ago."""
    size = tensor.untyped_storage().nbytes()
    start = address_of(tensor) - tensor.storage_offset() * tensor.element_size()
    return (ctypes.c_char * size).from_address(start)[:: size // _SAMPLED_BYTES | 1]


@dataclass
class _Instance:
    version: object = None
    changes: int = 0
    folded: tuple[object, torch.Tensor | None] = None, None


class Folding:
    """Keeps what a module made of its weights, for each set of them."""

    def __init__(self) -> None:
        self._instances: dict[tuple[int, ...], _Instance] = {}

    def state_for(
        self, weights: Sequence[torch.Tensor], fold: Callable[[], torch.Tensor]
    ) -> torch.Tensor | None:
        """What `fold` gave for the weights as they are now, or None if they must be read afresh."""
        stamps = [_stamp(weight) for weight in weights]
        if None in stamps:
            return None
        key = tuple(id(weight.untyped_storage()) for weight in weights)
        if (instance := self._instances.get(key)) is None:
            instance = self._instances[key] = _Instance()
            for weight in weights:
                weakref.finalize(weight.untyped_storage(), self._instances.pop, key, None)
        version = stamps, [(weight.storage_offset(), weight.stride(), _sample(weight)) for weight in weights]
        instance.changes = instance.changes + 1 if version != instance.version else 0
        instance.version = version
        if instance.changes > _PATIENCE:
            return None
        # Another thread may still be reading the old state, so a new one takes its place.
        folded_version, state = instance.folded
        if folded_version != version:
            instance.folded = version, (state := fold())
        return state
