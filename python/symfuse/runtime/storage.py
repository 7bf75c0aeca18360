"""Decides where a launch plan's buffers lie among the bases of a launch table.

IREE packs all results into one allocation. Here each becomes a base of its own, so that kernels write
straight into the caller's tensors. Sizes and offsets may be formulas: a choice is made by their present
values, and then compared in a way that the tape records.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from symfuse.ptx.plan import Command, Copy, Dispatch, LaunchPlan, Range
from symfuse.runtime.formulas import call, value_of
from symfuse.runtime.tables import DATA, FIRST_ARGUMENT, STATE, WORKSPACE

_ALIGNMENT = 256
# What a kernel may assume of a binding.
_BINDING_ALIGNMENT = 64


def ranges_of(command: Command) -> Sequence[Range]:
    if isinstance(command, Dispatch):
        return command.bindings
    return (command.source, command.target) if isinstance(command, Copy) else (command.target,)


class Storage:
    """The first `lasting` buffers were made while the module loaded. `commands` are those of a call, with a
    copy at the end for each result that could not be made in its own place."""

    def __init__(self, plan: LaunchPlan, lasting: int) -> None:
        self._buffers = plan.buffers
        self._starts: dict[int, tuple[int, Any]] = {
            view.range.buffer: (FIRST_ARGUMENT + place, 0) for place, view in enumerate(plan.inputs)
        }
        rest = [number for number in range(len(plan.buffers)) if number not in self._starts]
        self.constants, self.state_bytes = self._pack(STATE, [it for it in rest if it < lasting])
        self.data, _ = self._pack(DATA, [it for it in rest if it >= lasting and plan.buffers[it].data])

        first_result = FIRST_ARGUMENT + len(plan.inputs)
        wanted = {first_result + place: view.range for place, view in enumerate(plan.outputs)}
        results: dict[int, dict[int, Range]] = defaultdict(dict)
        for base, where in wanted.items():
            if not any(_seems_inside(where, other) for other in results[where.buffer].values()):
                results[where.buffer][base] = where
        uses = defaultdict(list)
        for where in itertools.chain(wanted.values(), *map(ranges_of, plan.commands)):
            uses[where.buffer].append(where)
        self._results: dict[int, dict[int, Range]] = {
            number: own
            for number, own in results.items()
            if number not in self._starts and _divides(list(own.values()), uses[number])
        }
        self.commands = list(plan.commands)
        for base, where in wanted.items():
            if base not in self._results.get(where.buffer, ()):
                self._starts[-base] = base, 0
                self.commands.append(Copy(where, Range(-base, 0, where.size)))
        self.workspace_bytes = self._share_workspace()

    def place(self, where: Range) -> tuple[int, Any, Any]:
        """The base, the offset and the size."""
        for base, result in self._results.get(where.buffer, {}).items():
            if _seems_inside(where, result):
                return base, 0 if where.offset is result.offset else where.offset - result.offset, where.size
        base, start = self._starts[where.buffer]
        return base, start + where.offset, where.size

    def _pack(self, base: int, numbers: Sequence[int]) -> tuple[bytes, int]:
        """Lay the buffers end to end, those with data first. Gives that data, and the size of them all."""
        parts, end = [], 0
        for number in sorted(numbers, key=lambda number: self._buffers[number].data is None):
            buffer = self._buffers[number]
            self._starts[number] = base, end
            end += (size := _aligned(int(buffer.size)))
            parts += [] if buffer.data is None else [buffer.data.ljust(size, b"\0")]
        return b"".join(parts), end

    def _share_workspace(self) -> Any:
        """Buffers that are in use at different times take turns in one slot."""
        first, last = dict[int, int](), dict[int, int]()
        for time, command in enumerate(self.commands):
            for where in ranges_of(command):
                if where.buffer not in self._starts and where.buffer not in self._results:
                    first.setdefault(where.buffer, time)
                    last[where.buffer] = time
        slots: list[list[int]] = []
        for number in first:
            if free := [slot for slot in slots if last[slot[-1]] < first[number]]:
                free[0].append(number)
            else:
                slots.append([number])
        end = 0
        for slot in slots:
            self._starts |= dict.fromkeys(slot, (WORKSPACE, end))
            end = end + _aligned(call(max, 0, *(self._buffers[number].size for number in slot)))
        return end


def _aligned(size: Any) -> Any:
    return (size + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT


def _seems_inside(part: Range, whole: Range) -> bool:
    start = value_of(part.offset) - value_of(whole.offset)
    return bool(0 <= start <= value_of(whole.size) - value_of(part.size))


def _divides(results: Sequence[Range], uses: Sequence[Range]) -> bool:
    """Whether the results do not overlap, and each use of their buffer lies in one, as aligned as before."""
    ordered = sorted(results, key=lambda where: value_of(where.offset))
    if not all(low.offset + low.size <= high.offset for low, high in itertools.pairwise(ordered)):
        return False
    for use in uses:
        if (home := next((result for result in results if _seems_inside(use, result)), None)) is None:
            return False
        if not (home.offset <= use.offset and use.offset + use.size <= home.offset + home.size):
            return False
        if not (use.offset == home.offset or home.offset % _BINDING_ALIGNMENT == 0):
            return False
    return True
