"""The analytical tuner for CUDA."""

from symfuse.tune.cuda.ranker import rank

__all__ = ["rank"]
