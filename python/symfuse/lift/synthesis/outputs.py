"""What a variable holds at some point, as an output: writes over axes of their own, with nothing unknown."""

from __future__ import annotations

from dataclasses import replace
from itertools import dropwhile

from symfuse.algebra import Axis, DType, Term, as_size, const, index, indices, walk
from symfuse.lift.statements import Parameter, Refusal, Variable, source_name
from symfuse.lift.synthesis import memory
from symfuse.lift.synthesis.execute import Execution
from symfuse.lift.synthesis.facts import TRUE, Facts, is_positional
from symfuse.lift.synthesis.layout import layout_of
from symfuse.lift.synthesis.memory import Contents, Write
from symfuse.lift.synthesis.simplify import is_undefined, simplify
from symfuse.lift.synthesis.summary import Output, Sizes, shape_of


def current_shape(execution: Execution, variable: Variable) -> tuple[Term, ...]:
    axes: list[Axis] = []
    for lengths in variable.lengths:
        contents, rows = execution.contents.get(lengths, ()), execution.facts.within(*axes)
        length = simplify(memory.read(contents, tuple(map(index, axes)), DType.INDEX, rows), rows)
        length = index(0) if is_undefined(length) else length
        check_known(execution, variable, length)
        if length.free:
            raise Refusal(f"the rows of '{source_name(variable.data)}' may differ in length")
        axes.append(Axis(execution.facts.session.name("i"), as_size(length)))
    return tuple(index(axis.extent) for axis in axes)


def check_known(execution: Execution, variable: Variable, *terms: Term) -> None:
    if failure := execution.facts.session.failure_in(*terms):
        raise failure
    if any(map(is_undefined, walk(*terms))):
        raise Refusal(f"'{source_name(variable.data)}' depends on a variable that is read before it is set")


def finished(execution: Execution, variable: Variable, writes: Contents, shape: tuple[Term, ...]) -> Contents:
    """The writes, each over axes of its own."""
    done = []
    for write in writes:
        if write.subscripts is None:
            axes = tuple(Axis(execution.facts.session.name("i"), as_size(length)) for length in shape)
            write = replace(
                write.at(dict(zip(memory.PLACES, axes))), axes=axes, subscripts=tuple(map(index, axes))
            )
        write = write.simplified(execution.facts)
        if not is_undefined(write.value) and write.guard is not ~TRUE:
            check_known(execution, variable, *write.terms)
            done.append(write)
    return tuple(done)


def new_output(execution: Execution, variable: Variable) -> Output:
    """A new array: one expression, unless finding each element's write takes a division or a search."""
    shape, dtype, facts = current_shape(execution, variable), variable.data.dtype, execution.facts
    contents = execution.contents.get(variable.data, ())
    if failure := facts.session.failure_in(*(term for write in contents for term in write.terms)):
        raise failure
    if not shape:
        value = execution.value(variable.data[()])
        check_known(execution, variable, value)
        return Output((), dtype, (Write((), (), value),))
    scattered = any(
        not memory.is_invertible(write, facts)
        or any(len(cell.free) > 1 or not _is_unit_step(cell) for cell in write.cells)
        for write in contents
        if write.axes or write.accumulates
    )
    filled = [write for write in contents if not is_undefined(write.value)]
    once = len(filled) == 2 and filled[0].cells == tuple(map(index, filled[0].axes))
    if scattered and all(fits(write, shape, facts, once) for write in contents):
        writes = finished(execution, variable, contents, shape)
        return Output(shape, dtype, tuple(dropwhile(lambda write: write.value is const(0, dtype), writes)))
    axes = tuple(Axis(facts.session.name("i"), as_size(length)) for length in shape)
    element = tuple(map(index, axes))
    whole = Write(axes, element, memory.read(contents, element, dtype, facts.within(*axes)))
    return Output(shape, dtype, finished(execution, variable, (whole,), shape))


def _is_unit_step(subscript: Term) -> bool:
    return all(indices.stride(subscript, axis) in (1, -1) for axis in subscript.free)


def fits(write: Write, shape: tuple[Term, ...], facts: Facts, once: bool) -> bool:
    """Whether a write lies inside the array's final shape, which it need not if the array has shrunk.

    Where an array is filled `once` and that fits, so does a subscript that comes from the data.
    """
    inside = facts.within(*write.axes).given(write.guard)
    for subscript, length in zip(write.subscripts or (), shape):
        layout = layout_of(subscript, write.axes)
        rising = layout is not None and all(inside.holds(digit.stride >= 0) for digit in layout.digits)
        if (
            not (layout and rising and inside.holds(layout.start + layout.spans[0] <= length))
            and not inside.holds(subscript < length)
            and not (once and not is_positional(subscript))
        ):
            return False
    return True


def update_of(execution: Execution, parameter: Parameter, sizes: Sizes) -> Output | None:
    variable = parameter.variable
    if not any(map(execution.own, (variable.data, *variable.lengths))):
        return None
    shape = current_shape(execution, variable)
    if not shape or shape != shape_of(parameter, sizes):
        return replace(new_output(execution, variable), parameter=parameter)
    return Output(
        shape,
        parameter.dtype,
        finished(execution, variable, execution.own(variable.data), shape),
        parameter,
        True,
    )
