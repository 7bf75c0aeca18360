"""Fits a device's figures to the kernel times that a bundle has measured.

Each term of a prediction is proportional to one figure, or to its inverse. So the fit needs no kernel, only
the terms that the bundle keeps beside each time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symfuse.cuda import target
from symfuse.cuda.model import overlapped
from symfuse.sgraph.device import Device

# The figure of each term. Those of the first table add up; those of the second overlap.
_FIXED = {
    "launch": "launch_seconds",
    "pipeline fill": "memory_latency",
    "pipeline drain": "memory_bandwidth",
    "reading the parts back": "memory_bandwidth",
}
_STREAMING = {
    "device memory": "memory_bandwidth",
    "L2": "cache_bandwidth",
    "exposed latency": "memory_latency",
    "arithmetic": None,
}
_TIMES, _RATES = ("launch_seconds", "memory_latency"), ("memory_bandwidth", "cache_bandwidth")
FIGURES = (*_TIMES, *_RATES, "warp_share", "wgmma_share")
# The weight of a figure's change beside one kernel's error. So a figure that no time depends on stays.
_STIFFNESS = 0.1
# An error beyond this logarithm counts in proportion, and not by its square.
_OUTLIER = 0.2
_ROUNDS, _NUDGE = 60, 1e-4


@dataclass(frozen=True)
class Sample:
    """One kernel's measured time, and the terms of its prediction."""

    layout: str
    terms: Mapping[str, float]
    seconds: float


@dataclass(frozen=True)
class Fit:
    """The errors are the geometric means of the factors by which predictions miss."""

    device: Device
    error_before: float
    error_after: float


def figure(device: Device, name: str) -> float:
    if name.endswith("_share"):
        return target.share(device, name)
    return float(device.details[name] if name in device.details else getattr(device, name))


def predicted(sample: Sample, slower: Mapping[str, float]) -> float:
    """The time if the terms of each figure took so many times as long."""
    arithmetic = "wgmma_share" if sample.layout == "wgmma" else "warp_share"
    fixed, streaming = (
        np.array([sample.terms.get(term, 0) * slower[name or arithmetic] for term, name in table.items()])
        for table in (_FIXED, _STREAMING)
    )
    return float(fixed.sum() + overlapped(*streaming))


def fit(device: Device, samples: Sequence[Sample]) -> Fit:
    """Damped Gauss-Newton steps on the logarithms, of the figures and of the times."""

    def misses(logarithms: np.ndarray) -> np.ndarray:
        slower = dict(zip(FIGURES, np.exp(logarithms), strict=True))
        return np.log([predicted(sample, slower) / sample.seconds for sample in samples])

    unit = np.eye(len(FIGURES))
    start = point = np.zeros(len(FIGURES))
    for _ in range(_ROUNDS):
        errors = misses(point)
        weights = np.sqrt(_OUTLIER / np.maximum(np.abs(errors), _OUTLIER))
        slopes = np.stack([misses(point + _NUDGE * along) - errors for along in unit], axis=1) / _NUDGE
        system = np.vstack([slopes * weights[:, None], _STIFFNESS * unit])
        step = np.linalg.lstsq(system, -np.concatenate([errors * weights, _STIFFNESS * point]))[0]
        point = point + np.clip(step / 2, -0.5, 0.5)
    figures = {
        name: float(f"{figure(device, name) * np.exp(change if name in _TIMES else -change):.4g}")
        for name, change in zip(FIGURES, point, strict=True)
    }
    own = {name: figures.pop(name) for name in FIGURES if hasattr(device, name)}
    fitted = replace(device, details={**device.details, **figures}, **own)  # type: ignore[arg-type]
    return Fit(fitted, *(float(np.exp(np.abs(misses(at)).mean())) for at in (start, point)))
