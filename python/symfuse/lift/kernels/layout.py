"""Where each array and number lies, and what the host knows of sizes before any kernel runs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from symfuse.algebra import DType, Tensor, Term, apply, index, indices, replace, walk
from symfuse.errors import Unsupported
from symfuse.lift.backend.magnitudes import magnitude
from symfuse.lift.backend.prepare import parameter_name
from symfuse.lift.statements import is_intermediate
from symfuse.lift.synthesis.facts import is_positional
from symfuse.lower.executable import storage_type

# Pieces of an arena start on lines of their own, whatever the size of an element.
_ALIGNMENT = 64
# What is assumed of a size that is known only at run time.
_TYPICAL = 1000


@dataclass(frozen=True)
class Home:
    """A place in a buffer. Arguments and results are buffers; the rest shares one arena for each type."""

    buffer: str
    offset: Term
    dtype: DType


@dataclass
class Layout:
    """`known` has the lengths that are fixed and the sizes that follow from the arguments.

    `counts` has the trip count of each iteration's symbol.
    """

    known: dict[Term, Term]
    counts: dict[Term, Term]
    homes: dict[str, Home] = field(default_factory=dict)
    arenas: dict[str, tuple[DType, Term]] = field(default_factory=dict)

    def resolved(self, term: Term) -> Term:
        return replace(term, self.known)

    def is_on_host(self, term: Term, iterations: frozenset[Term] = frozenset()) -> bool:
        """Whether a term follows from the arguments' sizes, and from some iterations."""
        term = self.resolved(term)
        symbols = (node for node in walk(term) if node.op in ("size", "scalar") and node not in iterations)
        return is_positional(term) and not any(is_intermediate(symbol.attr) for symbol in symbols)

    def bound(self, length: Term) -> Term:
        """No less than a length can be, in any iteration."""
        length = self.resolved(length)
        while (steps := [node for node in walk(length) if node in self.counts]) and (
            loose := magnitude(length)
        ) is not None:
            length = self.resolved(replace(loose, {step: apply("abs", self.counts[step]) for step in steps}))
        if not self.is_on_host(length):
            raise Unsupported("the length of a temporary array depends on the data")
        return apply("maximum", length, 0)

    def typical(self, length: Term) -> int:
        """For estimates of work."""
        length = self.resolved(length)
        middles = {
            node: index(self.typical(self.counts[node]) // 2) for node in walk(length) if node in self.counts
        }
        length = replace(length, middles)
        sizes = {
            node: index(_TYPICAL)
            for node in walk(length)
            if node.op in ("size", "scalar") and node.dtype is DType.INDEX
        }
        length = replace(length, sizes)
        return max(length.attr, 0) if length.op == "const" else int(math.sqrt(_TYPICAL))

    def allocate(self, tensor: Tensor) -> Tensor:
        dtype, arena = storage_type(tensor.dtype), f"the arena of {storage_type(tensor.dtype)}"
        start = self.arenas.get(arena, (dtype, index(0)))[1]
        count = math.prod((self.bound(index(length)) for length in tensor.shape), start=index(1))
        self.homes[tensor.name] = Home(arena, start, dtype)
        self.arenas[arena] = dtype, start + (count + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT
        return tensor

    def home(self, tensor: Tensor) -> Home:
        return self.homes[parameter_name(tensor)]

    def address(self, load: Term) -> Term:
        return self.resolved(self.home(load.attr).offset + indices.address(load))
