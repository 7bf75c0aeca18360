"""Finds where a candidate has a value only because it leaves out a root or a logarithm of the reference.

A proof speaks of the inputs on which the reference is defined. That lets a candidate guard or clamp an
operand, but x + log(x) - log(x) is not x: the domain is part of what the reference means.
"""

import math

import numpy as np

from symfuse.algebra import Tensor, tensors_of, walk
from symfuse.algebra.domains import conditions
from symfuse.algebra.operators import NONNEGATIVE
from symfuse.check.context import Context
from symfuse.check.inputs import Inputs, ordinary_trials
from symfuse.check.result import Result
from symfuse.check.sides import Formula, Side, shape_of
from symfuse.check.witness import Hunter, Location


def difference(reference: Side, candidate: Side) -> Result | None:
    """`different`, if a replay shows NaN from the reference and a number from the candidate."""
    if not (isinstance(reference, Formula) and isinstance(candidate, Formula)):
        return None
    is_static = all(
        isinstance(size, int) for t in (*reference.inputs, *reference.outputs) for size in t.shape
    )
    if not is_static or _restricted_inputs(reference) <= _restricted_inputs(candidate):
        return None
    inputs = Inputs(reference.inputs)
    hunter = Hunter(reference, candidate, inputs, Context(frozenset(), math.inf))
    for output, tensor in enumerate(reference.outputs):
        for trial in ordinary_trials(inputs) if math.prod(shape_of(tensor)) else ():
            with np.errstate(all="ignore"):
                witness = hunter.replay(trial, Location(output, 0))
            if math.isnan(witness.reference) and math.isfinite(witness.candidate):
                message = (
                    f"output {output} at {list(witness.index)}: the reference gives nan, from a root or "
                    f"logarithm that the candidate lacks, and the candidate {witness.candidate:.9g}"
                )
                return Result("different", message, witness=witness)
    return None


def _restricted_inputs(formula: Formula) -> set[int]:
    """The positions of the inputs that reach an operand which must not be negative."""
    sources: dict[Tensor, set[int]] = {tensor: {place} for place, tensor in enumerate(formula.inputs)}
    found: set[int] = set()
    for definition in formula.program.definitions:
        for node in walk(definition.term):
            for kind, operand in conditions(node):
                if kind == NONNEGATIVE:
                    found.update(*(sources.get(tensor, ()) for tensor in tensors_of(operand)))
        sources[definition.tensor] = set().union(*(sources.get(t, ()) for t in tensors_of(definition.term)))
    return found
