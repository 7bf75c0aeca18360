"""After a finding: whether the kernel is right, and was only given its arguments in the wrong order."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from symfuse.check.execute.inputs import Inputs
from symfuse.check.frontends.binding import Binding
from symfuse.check.refute.trials import ordinary_trials
from symfuse.check.sides import Formula, KernelLaunch, Side, Trace
from symfuse.errors import SymfuseError
from symfuse.ptx import Endless

_SECONDS = 3
_MOST_PERMUTED = 4
_POSITIONS = 6


def _orders(items: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The given order, those with one pair swapped or one end moved, and then all where there are few."""
    found = [tuple(items)]
    for a, b in combinations(range(len(items)), 2):
        swapped = list(items)
        swapped[a], swapped[b] = swapped[b], swapped[a]
        found.append(tuple(swapped))
    found += [(*items[start:], *items[:start]) for start in range(len(items))]
    found += permutations(items) if len(items) <= _MOST_PERMUTED else ()
    return [order for number, order in enumerate(found) if order not in found[:number]]


def _others(binding: Binding) -> Iterator[Binding]:
    slots, scalars = _orders(binding.slots), _orders(binding.scalars)
    pairs = sorted(product(range(len(slots)), range(len(scalars))), key=lambda pair: (min(pair), max(pair)))
    return (replace(binding, slots=slots[a], scalars=scalars[b]) for a, b in pairs[1:])


def fitting_order(
    reference: Side, inputs: Inputs, binding: Binding, record: Callable[[Binding], Trace]
) -> tuple[Binding, Trace] | None:
    """Another order of the arguments, under which some blocks give the right values on one input."""
    arrays, deadline = ordinary_trials(inputs)[2].arrays(), time.monotonic() + _SECONDS
    with contextlib.suppress(Endless), np.errstate(all="ignore"):
        expected = None if isinstance(reference, Formula) else reference.run(arrays, None, False, deadline)[0]

        def agrees(output: int, values: np.ndarray) -> bool:
            written = np.flatnonzero(values == values)
            for position in (
                written[np.linspace(0, len(written) - 1, _POSITIONS).astype(int)] if len(written) else ()
            ):
                if isinstance(reference, Formula):
                    wanted = reference.value_at(arrays, output, int(position))
                else:
                    wanted = float((expected or [])[output].reshape(-1)[position])
                if not math.isclose(values[position], wanted, rel_tol=0.02, abs_tol=1e-3):
                    return False
            return bool(len(written))

        for other in _others(binding):
            if time.monotonic() > deadline:
                break
            with contextlib.suppress(SymfuseError):
                trace = record(other)
                launches = [step for step in trace.steps if isinstance(step, KernelLaunch)]
                is_alone = len(trace.steps) == len(launches) == 1 and math.prod(launches[0].grid) > 64
                blocks = [0, math.prod(launches[0].grid) - 1] if is_alone else None
                outputs, findings = trace.run(arrays, blocks, False, deadline)
                if not findings and all(
                    agrees(n, out.reshape(-1).astype(float)) for n, out in enumerate(outputs)
                ):
                    return other, trace
    return None
