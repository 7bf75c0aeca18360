"""Lowers any frontend's dialect to what the passes see."""

from symfuse.driver.compile import compile_stock
from symfuse.driver.source import Source


def to_linalg(source: Source, target: str = "cpu") -> str:
    """The module as a preprocessing pass receives it: linalg on tensors, with the target assigned."""
    return compile_stock(source, target=target, iree_flags=["--compile-to=preprocessing"]).decode()
