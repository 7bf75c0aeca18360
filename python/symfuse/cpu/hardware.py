"""Describes a CPU target from its name and features, and from what the operating system says of the host."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from symfuse.cpu import atoms
from symfuse.cpu.core import STACK_BYTES
from symfuse.errors import UsageError
from symfuse.sgraph.device import Device

_KB = 1024
# The private cache of a core that the table lacks; twice this if it has wide vectors.
_LEAST_PRIVATE_BYTES = 128 * _KB
_CYCLES_PER_SECOND = 3.2e9
_CORE_MEMORY_BANDWIDTH = 18e9
_SOCKET_MEMORY_BANDWIDTH = 150e9
_CORE_CACHE_BANDWIDTH = 36e9


@dataclass(frozen=True)
class _Design:
    """Its private cache, and its bits of FMA and of loads a cycle, as its maker publishes them."""

    names: tuple[str, ...]
    private_bytes: int
    fma_bits: int
    load_bits: int


_DESIGNS = [
    _Design(("znver1",), 512 * _KB, 256, 256),
    _Design(("znver2", "znver3"), 512 * _KB, 512, 512),
    _Design(("znver4",), 1024 * _KB, 512, 512),
    _Design(("znver5", "znver6"), 1024 * _KB, 1024, 1024),
    _Design(
        ("haswell", "broadwell", "skylake", "x86-64-v3", "icelake-client", "rocketlake"), 256 * _KB, 512, 512
    ),
    _Design(("tigerlake", "alderlake", "raptorlake", "meteorlake", "arrowlake"), 1280 * _KB, 512, 768),
    _Design(("skylake-avx512", "cascadelake", "cooperlake", "icelake-server"), 1024 * _KB, 1024, 1024),
    _Design(("sapphirerapids", "emeraldrapids", "graniterapids"), 2048 * _KB, 1024, 1024),
    _Design(("x86-64-v4",), 512 * _KB, 1024, 1024),
    _Design(("neoverse-n1", "neoverse-n2"), 512 * _KB, 256, 256),
    _Design(("neoverse-v1", "neoverse-v2"), 1024 * _KB, 512, 384),
]


@dataclass(frozen=True)
class _Host:
    cores: int
    private_bytes: int
    shared_bytes: int


@cache
def _host() -> _Host:
    folders = sorted(Path("/sys/devices/system/cpu").glob("cpu[0-9]*"))
    if hasattr(os, "sched_getaffinity"):
        folders = [folder for folder in folders if int(folder.name[3:]) in os.sched_getaffinity(0)]
    sizes: dict[str, list[int]] = {}
    for size in (size for folder in folders for size in folder.glob("cache/index*/size")):
        level = size.with_name("level").read_text().strip()
        sizes.setdefault(level, []).append(int(size.read_text().strip().removesuffix("K")) * _KB)
    siblings = {path.read_text() for cpu in folders for path in cpu.glob("topology/thread_siblings_list")}
    private = min(sizes.get("2", [0]))
    return _Host(len(siblings) or os.cpu_count() or 1, private, min(sizes.get("3", [8192 * _KB])))


def describe(cpu: str, features: str) -> Device:
    """The device for LLVM's CPU name and feature list, such as `znver3` and `+avx2,+fma`. Nothing is timed.

    A kernel's scratch must fit the private cache of the machine that runs it, since that is how much local
    memory IREE gives a worker. So it is sized for the smaller of the named core's and the host's. Where
    the system does not tell the size, IREE gives none, and scratch must fit the stack.
    """
    has = _enabled(features)
    lanes = 16 if "avx512f" in has else 8 if "avx" in has or "avx2" in has else 4
    registers = 32 if "avx512f" in has or "neon" in has or "reserve-x18" in has else 16
    unknown = _Design((), _LEAST_PRIVATE_BYTES * (2 if lanes > 4 else 1), 64 * lanes, 64 * lanes)
    core, host = next((core for core in _DESIGNS if cpu in core.names), unknown), _host()
    fma_rate, load_rate = (min(bits / (32 * lanes), 3) for bits in (core.fma_bits, core.load_bits))
    private, cores = min(core.private_bytes, host.private_bytes), max(host.cores, 2)
    flops = cores * _CYCLES_PER_SECOND * 2 * lanes * min(fma_rate, 2)
    device = Device(
        name=cpu or "generic",
        kind="cpu",
        processors=cores,
        memory_bandwidth=min(cores * _CORE_MEMORY_BANDWIDTH, _SOCKET_MEMORY_BANDWIDTH),
        cache_bandwidth=cores * _CORE_CACHE_BANDWIDTH,
        cache_bytes=host.shared_bytes,
        block_bytes=min(max(private * 3 // 4, STACK_BYTES), 768 * _KB),
        flops=flops,
        tensor_flops=flops,
        launch_seconds=2e-6,
        details={
            "lanes": lanes,
            "registers": registers,
            "predicated": int("avx512bw" in has),
            "fma_rate": min(fma_rate, 2),
            "load_rate": load_rate,
            "cycles_per_second": _CYCLES_PER_SECOND,
            "first_level_bytes": 32 * _KB,
        },
    )
    return with_atoms(device, cpu, features)


def _enabled(features: str) -> set[str]:
    return {feature[1:] for feature in features.split(",") if feature.startswith("+")}


def with_atoms(device: Device, cpu: str, features: str) -> Device:
    """The device with the dot products that a target has for vectors of its width."""
    usable = atoms.available(_enabled(features), int(device.details["lanes"]))
    # Intel's cores issue one bf16 product in the time of two of f32, so rounding for it gains nothing.
    worthwhile = (atom for atom in usable if cpu.startswith("znver") or not atom.operands[0].is_float)
    return replace(device, dots=tuple(atom.dot for atom in worthwhile))


def default_details(figures: Mapping[str, float]) -> dict[str, float | str]:
    details = describe("x86-64-v3", "+avx2").details
    return {key: float(value) if key.endswith("_rate") else value for key, value in details.items()}


def checked(device: Device) -> Device:
    if device.details["lanes"] not in (4, 8, 16):
        raise UsageError(f"`details.lanes` must be 4, 8 or 16, not {device.details['lanes']}")
    return device
