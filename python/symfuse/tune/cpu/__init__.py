"""The analytical tuner for CPUs."""

from symfuse.tune.cpu.hardware import describe
from symfuse.tune.cpu.ranker import rank

__all__ = ["describe", "rank"]
