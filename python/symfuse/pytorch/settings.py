"""All that decides how a graph is compiled, besides the graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from symfuse.errors import UsageError
from symfuse.pytorch import devices
from symfuse.pytorch.tensors import CACHE_LINE, address_of
from symfuse.runtime.gpu.driver import Facts

# With any other option, the compile reads or writes a file, or depends on a clock.
_REPEATABLE = {"sizes", "strict", "rank", "tf32", "portable"}


@dataclass(frozen=True)
class Settings:
    """`options` are the pipeline's. `alignment` is what a module may assume of addresses."""

    device: torch.device
    gpu: Facts | None
    options: Mapping[str, Any]
    iree_flags: Sequence[str]
    alignment: int
    folds_weights: bool
    remarks: bool

    @staticmethod
    def of(options: Mapping[str, Any], device: torch.device, inputs: Sequence[Any]) -> "Settings":
        options, gpu = dict(options), devices.gpu_of(device)
        if isinstance(flags := options.pop("iree_flags", ()), str):
            raise UsageError("iree_flags must be a list of flags, not one string")
        # Not the default: no watch sees every write through an address that was taken earlier.
        folds, remarks = options.pop("fold_weights", False), options.pop("remarks", False)
        if gpu and devices.allows_tf32():
            options.setdefault("tf32", True)
        # Weights that are mapped from a file start anywhere.
        weights = [it for it in inputs if type(it) is torch.nn.Parameter and it.layout == torch.strided]
        alignment = CACHE_LINE if gpu else math.gcd(CACHE_LINE, *map(address_of, weights))
        return Settings(
            device, gpu.facts if gpu else None, options, list(flags), alignment, folds and not gpu, remarks
        )

    @property
    def is_repeatable(self) -> bool:
        """Whether a stored module may stand for a compile."""
        return self.options.keys() <= _REPEATABLE and not self.remarks

    @property
    def facts(self) -> tuple[object, ...]:
        """For a module's key."""
        return self.gpu, sorted(self.options.items()), self.iree_flags, self.alignment
