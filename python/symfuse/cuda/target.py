"""Gives a module the CUDA target that a device needs. IREE's flags know nothing newer than sm_89."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from iree.compiler import ir

from symfuse.cuda import atoms
from symfuse.errors import UsageError
from symfuse.sgraph.device import Device


@dataclass(frozen=True)
class Architecture:
    """The first PTX version that can name it, and the most shared memory that it gives a block."""

    ptx_version: int
    block_bytes: int


ARCHITECTURES = {
    80: Architecture(70, 163 << 10),
    86: Architecture(71, 99 << 10),
    87: Architecture(74, 163 << 10),
    89: Architecture(78, 99 << 10),
    90: Architecture(78, 227 << 10),
    100: Architecture(86, 227 << 10),
    120: Architecture(87, 99 << 10),
}
# A multiprocessor has this much more than a block may take.
RESERVED_SHARED_BYTES = 1 << 10
# Before this version of PTX, ptxas took the strides of a tensor map in other units.
_TENSOR_MAP_VERSION = 85
# The part of the modelled pace of arithmetic that kernels keep, without `wgmma` and with it.
_SHARES = {"warp_share": 1.0, "wgmma_share": 0.9}
_TARGET = re.compile(r'arch = "sm_(\d+)(\w*)", features = "\+ptx(\d+)(.*?max_workgroup_memory_bytes = )(\d+)')


def most_block_bytes(architecture: int) -> int:
    """An architecture that the table lacks gets what all of them give."""
    known = ARCHITECTURES.get(architecture)
    return known.block_bytes if known else min(row.block_bytes for row in ARCHITECTURES.values())


def fitted(device: Device, architecture: int = 0) -> Device:
    """The device, with no more shared memory than the later of its own architecture and this one has."""
    most = most_block_bytes(max(architecture, int(device.details["architecture"])))
    shared_bytes = min(device.details["shared_bytes"], most + RESERVED_SHARED_BYTES)
    details = {**device.details, "shared_bytes": shared_bytes}
    if architecture > int(details["architecture"]) and atoms.of_warpgroups(device):
        details["portable"] = 1
    return replace(device, block_bytes=min(device.block_bytes, most), details=details)


def default_details(figures: Mapping[str, Any]) -> dict[str, float]:
    return {
        "architecture": 80,
        "cycles_per_second": 1.5e9,
        "shared_bytes": figures["block_bytes"] + RESERVED_SHARED_BYTES,
        "threads": 1536,
        "blocks": 16,
        "memory_latency": 6e-7,
        "mma_share": 1.0,
        **_SHARES,
    }


def checked(device: Device) -> Device:
    if (architecture := device.details["architecture"]) not in ARCHITECTURES:
        known = ", ".join(map(str, ARCHITECTURES))
        raise UsageError(f"`details.architecture` must be one of {known}, not {architecture}")
    if int(device.details["shared_bytes"]) < device.block_bytes:
        raise UsageError("`block_bytes` exceeds `details.shared_bytes`, a whole multiprocessor's")
    # A device's figures are in the key of each tuning record, and only a calibration changes these.
    details = {key: value for key, value in device.details.items() if _SHARES.get(key) != value}
    return fitted(replace(device, details=details))


def share(device: Device, name: str) -> float:
    return float(device.details.get(name, _SHARES[name]))


def retargeted(text: str, device: Device) -> str:
    """An attribute's text, with each CUDA target raised to the device's architecture and given its memory."""
    wanted = int(device.details["architecture"])

    def raised(found: re.Match[str]) -> str:
        name = wanted if wanted > int(found[1]) else found[1] + found[2]
        version = max(int(found[3]), ARCHITECTURES[wanted].ptx_version)
        if atoms.of_warpgroups(actual := fitted(device, int(found[1]))):
            name, version = f"{wanted}a", max(version, _TENSOR_MAP_VERSION)
        return f'arch = "sm_{name}", features = "+ptx{version}{found[4]}{actual.block_bytes}'

    return _TARGET.sub(raised, text)


def retarget(module: Any, device: Device) -> None:
    _change_targets(module, lambda text: retargeted(text, device))


def limit_shared_memory(module: Any) -> None:
    """IREE takes sm_86 to have the shared memory of sm_80."""

    def limited(found: re.Match[str]) -> str:
        return found[0].removesuffix(found[5]) + str(min(int(found[5]), most_block_bytes(int(found[1]))))

    _change_targets(module, lambda text: _TARGET.sub(limited, text))


def _change_targets(module: Any, change: Callable[[str], str]) -> None:
    """Change the targets that the module names, whether in its own attribute or in device globals."""
    top = module.operation
    places = [(top, "hal.device.targets")]
    for op in top.regions[0].blocks[0].operations:
        if op.operation.name == "util.global" and str(op.attributes["type"]) == "!hal.device":
            places.append((op, "initial_value"))
    for op, name in places:
        if name in op.attributes:
            op.attributes[name] = ir.Attribute.parse(change(str(op.attributes[name])), top.context)
