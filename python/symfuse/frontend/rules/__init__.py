"""ATen's operators, in terms of those that IREE converts rightly. Importing a file adds its rules."""

from symfuse.frontend.rules import (
    attention,
    indexing,
    layout,
    pointwise,
    products,
    quantized,
    reductions,
    sliding,
    values,
)

__all__ = [
    "attention",
    "indexing",
    "layout",
    "pointwise",
    "products",
    "quantized",
    "reductions",
    "sliding",
    "values",
]
