"""The run-time sizes for which a group of definitions is tuned, and the conditions that choose among them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symfuse.algebra import Definition, Term, index, indices, walk
from symfuse.algebra.program import scalars_of

TYPICAL = (1, 16, 256)
_TYPICAL_CONTEXT = 512


@dataclass(frozen=True)
class SizeClass:
    """Numbers for the sizes, and the condition under which they are the nearest. The last class has none."""

    sizes: Mapping[str, int]
    when: Term | None = None


def size_classes(definitions: Sequence[Definition], typical: Sequence[int] = TYPICAL) -> list[SizeClass]:
    """One class for each typical number of rows: the product of the stored axes of run-time length.

    A size that is only reduced over, such as the length of a cache, is taken to be long in every class.
    """
    names = [term.attr for term in scalars_of(*definitions) if term.op == "size"]
    rows = [extent for extent in definitions[0].extents if isinstance(extent, Term)]
    row_names = [node.attr for node in walk(*rows) if node.op == "size"]
    reduces = any(node.is_reduction for node in walk(*(definition.term for definition in definitions)))
    values = sorted(set(typical))[0 if reduces and row_names else -1 :]
    context = dict.fromkeys(names, max(*typical, _TYPICAL_CONTEXT)) | dict.fromkeys(row_names, 1)
    classes = []
    for value, following in zip(values, [*values[1:], None], strict=True):
        when = None if following is None else index(indices.volume(rows)) <= math.isqrt(value * following)
        classes.append(SizeClass(context | dict.fromkeys(row_names[-1:], value), when))
    return classes
