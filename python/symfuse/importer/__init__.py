"""Reading linalg into the tensor algebra.

This code is trusted: no proof catches a misread op. So it reads only what it understands exactly, and leaves
the rest to IREE.
"""

from symfuse.importer.doubles import narrow_converted
from symfuse.importer.function import constant_data, function_program
from symfuse.importer.outlining import outline
from symfuse.importer.regions import Cut, choose_layouts, find_regions

__all__ = [
    "Cut",
    "choose_layouts",
    "constant_data",
    "find_regions",
    "function_program",
    "narrow_converted",
    "outline",
]
