"""Which tensor each pointer of a kernel or a host function takes: as the user says, or as its code shows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from symfuse.check.frontends.usage import usage
from symfuse.check.sides import Trace
from symfuse.errors import UsageError
from symfuse.ptx.plan import View

_SLOT = re.compile(r"input(\d+)(?:=output(\d+))?|output(\d+)")


class Slot(NamedTuple):
    """A pointer that is both an input and an output is changed in place."""

    input: int | None = None
    output: int | None = None

    def __str__(self) -> str:
        return "=".join(f"{kind}{number}" for kind, number in self._asdict().items() if number is not None)


@dataclass(frozen=True)
class Binding:
    slots: tuple[Slot, ...]
    scalars: tuple[Any, ...] = ()

    @staticmethod
    def usual(inputs: int, outputs: int, scalars: Sequence[Any] = ()) -> "Binding":
        slots = [*map(Slot, range(inputs)), *(Slot(output=number) for number in range(outputs))]
        return Binding(tuple(slots), tuple(scalars))

    @property
    def order(self) -> str:
        return ",".join(map(str, self.slots))

    def reordered(self, order: Sequence[str]) -> "Binding":
        """The same tensors, in the order of their names."""
        slots = []
        for name in order:
            if not (match := _SLOT.fullmatch(name.replace(" ", ""))):
                raise UsageError(f"{name!r} in the order is not like input0, output0 or input0=output0")
            numbers = match[1], match[2] or match[3]
            slots.append(Slot(*(None if number is None else int(number) for number in numbers)))

        def names(slots: Sequence[Slot]) -> list[str]:
            return sorted(name for slot in slots for name in str(slot).split("="))

        if names(slots) != names(self.slots):
            raise UsageError(f"the order must name each of {', '.join(names(self.slots))} once")
        return replace(self, slots=tuple(slots))

    def apply(self, trace: Trace) -> list[View]:
        """The view of each pointer. An output that is made in place moves to its input's buffer."""
        views = []
        for slot in self.slots:
            if slot.input is None:
                views.append(trace.output_views[slot.output or 0])
                continue
            views.append(trace.input_views[slot.input])
            if slot.output is not None:
                output = trace.output_views[slot.output]
                if (output.dtype, output.range.size) != (views[-1].dtype, views[-1].range.size):
                    raise UsageError(f"output {slot.output} has another size or type than input {slot.input}")
                trace.output_views[slot.output] = replace(output, range=views[-1].range)
        return views


def inferred(usual: Binding, record: Callable[[Binding], Trace]) -> tuple[Binding, Trace]:
    """The inputs keep their order, and so do the outputs. The pointers that are written are the outputs."""
    inputs = [slot for slot in usual.slots if slot.input is not None]
    outputs = list(usual.slots[len(inputs) :])
    attempts, failures = [usual.slots, (*outputs, *inputs)], []
    attempts += [(*inputs, *outputs[:count]) for count in reversed(range(len(outputs)))]
    for slots in dict.fromkeys(attempts):
        guess = replace(usual, slots=slots)
        try:
            trace = record(guess)
            shown = _as_used(guess, trace, len(inputs), len(outputs))
            if shown == guess or (shown is None and guess == usual):
                return guess, trace
            if shown is not None:
                return shown, record(shown)
        except UsageError as error:
            failures.append(error)
    raise failures[0]


def _as_used(guess: Binding, trace: Trace, inputs: int, outputs: int) -> Binding | None:
    """The one binding that fits what a trace does with its pointers, if there is one."""
    buffers = [inputs + (slot.output or 0) if slot.input is None else slot.input for slot in guess.slots]
    if [view.range.buffer for view in trace.output_views] != list(range(inputs, inputs + outputs)):
        return None
    reads, writes = usage(trace)
    written = [buffer for buffer in buffers if buffer in writes]
    shared = inputs + outputs - len(buffers)
    in_place = [buffer for buffer in written if buffer in reads] if shared else []
    if len(written) != outputs or len(in_place) != shared or not reads.issuperset(set(buffers) - writes):
        return None
    numbers = iter(range(inputs))
    slots = (
        Slot(
            next(numbers) if buffer in in_place or buffer not in written else None,
            written.index(buffer) if buffer in written else None,
        )
        for buffer in buffers
    )
    return replace(guess, slots=tuple(slots))
