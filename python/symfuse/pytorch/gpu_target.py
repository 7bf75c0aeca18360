"""The options that compile for the GPU at hand."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from symfuse.runtime.gpu.driver import Facts
from symfuse.tune import devices

_HOPPER = 90
# The first driver that takes the PTX of `wgmma` kernels.
_HOPPER_DRIVER = 12050


def gpu_options(gpu: Facts, folder: Path) -> dict[str, Any]:
    """A GPU that ships with symfuse is named. Any other is described in a file in `folder`, by what its
    driver says and by the nearest shipped one. GPUs after Hopper get PTX for sm_90, which their driver
    assembles."""
    architecture = min(gpu.architecture, _HOPPER)
    is_portable = gpu.architecture > _HOPPER or (architecture == _HOPPER and gpu.driver < _HOPPER_DRIVER)
    options: dict[str, Any] = {"portable": True} if is_portable else {}
    shipped = {name: it for name in devices.names() if (it := devices.load(name)).kind == "cuda"}
    words = re.findall(r"[a-z0-9]+", gpu.name.lower().replace("rtx ", "rtx"))
    for name in shipped.keys() & words:
        if shipped[name].processors == gpu.multiprocessors:
            return options | {"device": name}

    def distance(name: str) -> tuple[int, int]:
        own = shipped[name]
        return abs(int(own.details["architecture"]) - architecture), abs(own.processors - gpu.multiprocessors)

    nearest = shipped[min(shipped, key=distance)]
    scale = gpu.multiprocessors / nearest.processors
    limits = {"shared_bytes": gpu.shared_bytes, "threads": gpu.threads, "blocks": gpu.blocks}
    described = replace(
        nearest,
        name=gpu.name,
        processors=gpu.multiprocessors,
        cache_bytes=gpu.cache_bytes,
        block_bytes=gpu.block_bytes,
        # Data moves on both edges of the clock.
        memory_bandwidth=2e3 * gpu.memory_kilohertz * gpu.memory_bits / 8 or nearest.memory_bandwidth,
        cache_bandwidth=scale * nearest.cache_bandwidth,
        flops=scale * nearest.flops,
        tensor_flops=scale * nearest.tensor_flops,
        details={**nearest.details, **limits, "architecture": architecture},
    )
    (path := folder / "gpu.toml").write_text(devices.as_text(described), encoding="utf-8")
    return options | {"device": path}
