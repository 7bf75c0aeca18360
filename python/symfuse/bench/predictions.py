"""What the GPU's cost model said of a build's kernels: kept in a bundle, and read back from its results."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from symfuse.cuda.calibration import Sample
from symfuse.cuda.ranker import explain
from symfuse.errors import UsageError
from symfuse.lower.splice import kernels_of
from symfuse.passes.lower import Lower
from symfuse.runner.results import FORMAT
from symfuse.sgraph import dialect
from symfuse.sgraph.device import Device

# Options of a compile, which stand among a device's details.
_OPTIONS = ("tf32", "portable")


def predictions(tuned: bytes) -> dict[str, Any] | None:
    """The device, and the terms of each kernel of fixed size, by the name under which it is launched."""
    regions = [region for region in dialect.regions_in(tuned) if region.families]
    if not regions:
        return None
    module = dialect.parse(tuned)
    with module.context:
        device = Lower().setting(module).device
    kernels = {
        name: {"layout": kernel.schedule.layout, "terms": explain(kernel, device)}
        for region in regions
        for name, kernel in kernels_of(region).items()
        if kernel.schedule and not kernel.scalars
    }
    details = {key: value for key, value in device.details.items() if key not in _OPTIONS}
    return {"device": {**dataclasses.asdict(device), "details": details}, "kernels": kernels}


def read_samples(path: Path) -> tuple[Device, list[Sample]]:
    """The device that a run's kernels were tuned for, and each one that was right and was timed."""
    try:
        results = json.loads(path.read_text(encoding="utf-8"))
        if results["format"] != FORMAT:
            raise UsageError(f"{path} has format {results['format']}, and this symfuse reads {FORMAT}")
        entries = [entry for case in results["cases"].values() for entry in case["contenders"].values()]
        entries = [entry for entry in entries if entry.get("status") == "right" and entry.get("predictions")]
        samples = {
            timed["kernel"]: Sample(said["layout"], said["terms"], timed["seconds"])
            for entry in entries
            for timed in entry.get("kernels", ())
            if (said := entry["predictions"]["kernels"].get(timed["kernel"])) and timed["seconds"] > 0
        }
        devices = [Device(**entry["predictions"]["device"]) for entry in entries]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path} is not the results.json of a bundle") from None
    if not samples:
        raise UsageError(f"{path} has no GPU kernel of ours with a time and a prediction; run a new bundle")
    if any(device != devices[0] for device in devices):
        raise UsageError(f"the kernels of {path} were tuned for different devices")
    return devices[0], list(samples.values())
