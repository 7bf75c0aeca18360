"""What the passes know beyond the region: the device, and the sizes to expect."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from iree.compiler import ir

from symfuse.errors import Unsupported, UsageError
from symfuse.passes.base import Pass, option
from symfuse.sgraph.device import Device
from symfuse.sgraph.sizes import TYPICAL
from symfuse.tune.choose import Tuner

_OLDEST_CUDA = 80
_MOST_SIZES = 6
_GENERIC_CPU = '#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "x86-64"}>'


@dataclass(frozen=True)
class Setting:
    device: Device
    typical: tuple[int, ...]

    @cached_property
    def tuner(self) -> Tuner:
        return Tuner(self.device)


@dataclass(frozen=True)
class TargetedPass(Pass):
    """A pass that reads the target. Its options stay on the module, so later passes need not repeat them."""

    device: str | None = option(
        None, help="the device to tune for: a name such as h100, or a file", metavar="NAME|FILE"
    )
    sizes: str | None = option(
        None, help="typical values of run-time sizes, such as 1,32,512", metavar="N,..."
    )
    tf32: bool = option(False, help="let f32 contractions use tf32 tensor cores")
    portable: bool = option(False, help="on sm_90, use no wgmma or TMA, so that later GPUs load the module")

    def setting(self, module: ir.Operation) -> Setting:
        """Raises Unsupported for a target that has no back end here."""
        typical = _typical(_remembered(module, "sizes", self.sizes))
        device = _device(target_attribute(module), _remembered(module, "device", self.device))
        for name, is_given in (("tf32", self.tf32), ("portable", self.portable)):
            if _remembered(module, name, "true" if is_given else None):
                device = replace(device, details={**device.details, name: 1})
        return Setting(device, typical)


def target_attribute(module: ir.Operation) -> str | None:
    """The `#hal.device.target` that the module is compiled for, if it names one."""
    operations = (op.operation for op in module.regions[0].blocks[0])
    devices = [
        op for op in operations if op.name == "util.global" and str(op.attributes["type"]) == "!hal.device"
    ]
    targets = [op.attributes["initial_value"] for op in devices if "initial_value" in op.attributes]
    if "hal.device.targets" in module.attributes:
        targets += module.attributes["hal.device.targets"]
    texts = {str(target) for target in targets}
    if len(texts) > 1 or any(text.count("#hal.executable.target<") != 1 for text in texts):
        raise Unsupported("the module is compiled for several targets at once")
    return next(iter(texts), None)


def is_for(back_end: str, module: ir.Operation) -> bool:
    try:
        return f'"{back_end}"' in (target_attribute(module) or "")
    except Unsupported:
        return False


def _remembered(module: ir.Operation, name: str, value: str | None) -> str | None:
    key = f"sgraph.{name}"
    if value is not None:
        module.attributes[key] = ir.StringAttr.get(value)
    return ir.StringAttr(module.attributes[key]).value if key in module.attributes else None


def _typical(text: str | None) -> tuple[int, ...]:
    if text is None:
        return TYPICAL
    if not re.fullmatch(rf"[1-9]\d{{0,8}}(, *[1-9]\d{{0,8}}){{0,{_MOST_SIZES - 1}}}", text):
        raise UsageError(
            f"option 'sizes' must be up to {_MOST_SIZES} positive numbers such as 1,32,512, not {text!r}"
        )
    return tuple(map(int, text.split(",")))


def _device(target: str | None, name: str | None) -> Device:
    """With no target, as under `symfuse opt`, the named device decides, or else a generic CPU."""
    from symfuse.cpu import hardware

    def field(key: str) -> str:
        found = re.search(rf'\b{key} = "([^"]*)"', target or _GENERIC_CPU)
        return found[1] if found else ""

    def named(name: str) -> Device:
        from symfuse.tune import devices

        return devices.load(name)

    chosen = named(name) if name else None
    if chosen and target is None:
        return chosen
    back_end = re.findall(r'#hal.executable.target<"([^"]*)"', target or _GENERIC_CPU)[0]
    kind = {"llvm-cpu": "cpu", "cuda": "cuda"}.get(back_end)
    if kind is None:
        raise Unsupported(f"symfuse has no back end for the target '{back_end}'")
    if chosen and chosen.kind != kind:
        raise UsageError(
            f"the device '{name}' is a {chosen.kind} device, but the module is compiled for {back_end}"
        )
    if kind == "cpu":
        cpu, features = field("cpu"), field("cpu_features")
        return hardware.with_atoms(chosen, cpu, features) if chosen else hardware.describe(cpu, features)
    from symfuse.cuda.target import fitted

    architecture = int(re.sub(r"\D", "", field("arch")) or 0)
    if not chosen and architecture < _OLDEST_CUDA:
        raise Unsupported(
            f"symfuse needs sm_80 or later, not '{field('arch')}'; pass --iree-cuda-target=sm_80"
        )
    return fitted(chosen or named("sm_80"), architecture)
