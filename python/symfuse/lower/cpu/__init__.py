"""The CPU back end: a kernel becomes a plan of vector loops over scratch tiles, then MLIR."""

from symfuse.lower.cpu.kernel import emit

__all__ = ["emit"]
