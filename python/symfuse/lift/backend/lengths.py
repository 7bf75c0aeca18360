"""The lengths of a compiled function's arrays, where they follow from the sizes that were given."""

from __future__ import annotations

import math
from collections.abc import Iterator

from symfuse.algebra import Axis, Term, as_size, const, index, replace, walk
from symfuse.errors import UsageError
from symfuse.lift.backend.prepare import is_padded, parameter_name, prepare
from symfuse.lift.statements import Parameter
from symfuse.lift.synthesis.facts import Facts, is_positional
from symfuse.lift.synthesis.layout import layout_of
from symfuse.lift.synthesis.summary import Summary, all_steps, shape_of, terms_in

Use = tuple[Term, Facts]
"""A load, and what is known where it runs."""


def _uses(summary: Summary) -> Iterator[Use]:
    """Every element that is read or written, as a load; a padded one if a guard may prevent it."""
    for stage in summary.stages:
        for output in stage.outputs:
            for write in output.writes:
                terms = [write.value, *write.cells]
                if output.in_place and output.parameter:
                    terms.append(output.parameter.tensor[write.cells])
                inside = stage.facts.within(*write.axes)
                prepared = [
                    prepare(write.guard, inside),
                    *(prepare(term, inside, write.guard) for term in terms),
                ]
                yield from ((node, stage.facts) for node in walk(*prepared) if node.op == "load")


def fixed_lengths(summary: Summary) -> dict[Term, Term]:
    """The lengths that are given or declared. Any other array is as long as its part in use."""
    fixed: dict[Term, Term] = {}
    uses = list(_uses(summary)) if summary.sizes else []
    steps = *all_steps(summary.steps), summary
    checked = {condition for stage in summary.stages for condition in stage.preconditions}
    observed = set(walk(*(term for step in steps for term in terms_in(step) if term not in checked)))
    # What only a bound or a test between stages reads is in no use.
    bounds = [axis.extent for node in observed for axis in node.free if isinstance(axis.extent, Term)]
    between = (term for step in steps if not isinstance(step, Summary) for term in terms_in(step))
    elsewhere = {parameter_name(node.attr) for node in walk(*bounds, *between) if node.op == "load"}
    for parameter in summary.function.parameters:
        own = [use for use in uses if parameter_name(use[0].attr) == parameter.name]
        for place, (length, given) in enumerate(zip(parameter.shape, shape_of(parameter, summary.sizes))):
            sure, is_all = _reach(own, place, summary)
            declared = _declared(parameter, place, summary)
            if given.op == "const":
                if given.attr < sure < math.inf and all(_is_tight(load.args[place]) for load, _ in own):
                    raise UsageError(
                        f"'{parameter.name}' is too short: the function uses {sure} elements of it"
                    )
                fixed[length] = given
            elif declared is not None and (place or not parameter.is_pointer):
                fixed[length] = declared
            elif own and length not in observed and is_all and parameter.name not in elsewhere:
                fixed[length] = index(int(sure))
            elif declared is not None and summary.sizes and summary.is_staged and declared.attr >= sure:
                fixed[length] = declared
    return fixed


def _declared(parameter: Parameter, place: int, summary: Summary) -> Term | None:
    lengths = summary.function.declared.get(parameter.name)
    if not lengths or place >= len(lengths) or (length := lengths[place]) is None:
        return None
    given = {
        other.variable.data[()]: const(number, other.variable.data.dtype)
        for other in summary.function.parameters
        if isinstance(number := summary.sizes.get(other.name), int)
    }
    length = replace(length, given)
    return length if length.op == "const" and length.attr >= 0 else None


def _reach(uses: list[Use], place: int, summary: Summary) -> tuple[float, bool]:
    """How many elements of a dimension are surely used, and whether no more can be."""
    subscripts = [load.args[place] for load, _ in uses]
    if any(node.op == "load" for node in walk(*subscripts)):
        return 0, False
    counts = summary.facts.session.counts
    steps = {
        step: index(Axis(step.attr, as_size(count))) for step, count in counts.items() if count.op == "const"
    }
    ends = [replace(subscript, steps).bounds[1] + 1 for subscript in subscripts]
    ranges = {step < counts[step] for step in steps}
    sure = max(
        (
            end
            for end, (load, facts) in zip(ends, uses)
            if not is_padded(load.attr)
            and facts.conditions <= ranges
            and _is_tight(replace(load.args[place], steps))
            and (not summary.is_staged or all(isinstance(axis.extent, int) for axis in load.args[place].free))
        ),
        default=0,
    )
    if sure == math.inf or not summary.is_staged:
        return sure, sure == max(ends, default=0) < math.inf
    beyond = (
        facts.within(*subscript.free).holds(subscript < int(sure)) if is_positional(subscript) else False
        for end, subscript, (_, facts) in zip(ends, subscripts, uses)
        if end > sure
    )
    return sure, sure > 0 and all(beyond)


def _is_tight(subscript: Term) -> bool:
    """Whether a subscript reaches its upper bound, as an affine one does."""
    return layout_of(subscript, list(subscript.free)) is not None
