"""Gives a module the CUDA target that a device needs. IREE's flags know nothing newer than sm_89."""

import re
from typing import Any

from iree.compiler import ir

from symfuse.sgraph.device import Device

# The first PTX version that can name each architecture.
PTX_VERSIONS = {80: 70, 86: 71, 87: 74, 89: 78, 90: 78, 100: 86, 120: 87}
_TARGET = re.compile(r'arch = "sm_(\d+)(\w*)", features = "\+ptx(\d+)(.*?max_workgroup_memory_bytes = )(\d+)')


def retargeted(text: str, device: Device) -> str:
    """An attribute's text, with each CUDA target raised to the device's architecture and shared memory."""
    wanted = int(device.details["architecture"])

    def raised(found: re.Match[str]) -> str:
        name = wanted if wanted > int(found[1]) else found[1] + found[2]
        version, memory = max(int(found[3]), PTX_VERSIONS[wanted]), max(int(found[5]), device.block_bytes)
        return f'arch = "sm_{name}", features = "+ptx{version}{found[4]}{memory}'

    return _TARGET.sub(raised, text)


def retarget(module: Any, device: Device) -> None:
    """Change the targets that the module names, whether in its own attribute or in device globals."""
    top = module.operation
    places = [(top, "hal.device.targets")]
    for op in top.regions[0].blocks[0].operations:
        if op.operation.name == "util.global" and str(op.attributes["type"]) == "!hal.device":
            places.append((op, "initial_value"))
    for op, name in places:
        if name in op.attributes:
            op.attributes[name] = ir.Attribute.parse(
                retargeted(str(op.attributes[name]), device), top.context
            )
