"""Recognises math-library routines by what they compute.

Compilers expand exp, log, tanh and the rest into bit manipulation and polynomials that differ from one
release to the next. A stretch of instructions that depends on one value (two, for pow) is run on some
thousands of arguments: every binade, the special values, and both sides of each constant in it. If it stays
within `TOLERANCE` of a known function, it is taken for that function. This is a test and not a proof, so it
is the named approximation `math-library`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from symfuse.algebra import OPERATORS
from symfuse.ptx.arithmetic import COMPARISONS, Operation, implementation
from symfuse.ptx.syntax import DTYPES, RAW

TOLERANCE = 2e-6
_FEWEST_STEPS = 6
_SMOOTH = {"add", "sub", "mul", "fma", "neg", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "cvt"}
FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    **{name: OPERATORS[name].numpy for name in ("exp", "log", "log1p", "expm1", "tanh", "erf")},
    "log2": np.log2,
    "log10": np.log10,
    "erfc": np.vectorize(math.erfc),
    "sinh": np.sinh,
    "cosh": np.cosh,
}
_INNER: dict[str, Callable[[np.ndarray], np.ndarray]] = {"": np.positive, "neg": np.negative, "abs": np.abs}


@dataclass(frozen=True)
class Step:
    """An operation on earlier steps. With no operation: the constant `value`, or a root if that is None."""

    bits: int
    operation: Operation | None = None
    operands: tuple[int, ...] = ()
    value: int | None = None


@dataclass(frozen=True)
class Match:
    """A step equals `sign * function(inner(operand), ...)`, where the operands are earlier steps."""

    function: str
    operands: tuple[int, ...]
    inner: str = ""
    sign: int = 1


def _run(op: Operation, *values: np.ndarray) -> np.ndarray:
    if op.name == "join":
        return values[0] | values[1].astype(np.uint64) << 32
    if op.name in ("low", "high"):
        return (values[0] >> 32 * (op.name == "high")).astype(np.uint32)
    function = implementation(op)
    assert function is not None
    return function(*values)


@cache
def _arguments() -> np.ndarray:
    generator = np.random.default_rng(0)
    sizes = np.concatenate([2.0 ** generator.uniform(-125, 127, 1500), 2.0 ** generator.uniform(-8, 7, 2500)])
    sizes = np.concatenate([sizes, generator.uniform(0, 12, 1000), np.arange(0, 6, 0.5), [np.inf]])
    return np.concatenate([sizes, -sizes])


class _Routine:
    def __init__(self, steps: tuple[Step, ...]) -> None:
        self.steps = steps
        self.below: list[frozenset[int]] = []
        self.gates: list[frozenset[int] | None] = []
        for number, step in enumerate(steps):
            self.below.append(frozenset([number]).union(*(self.below[item] for item in step.operands)))
            moving = [gates for item in step.operands if (gates := self.gates[item]) is not None]
            common = frozenset.intersection(*moving) if moving else frozenset()
            self.gates.append(None if step.value is not None else common | {number})

    def region(self, top: int, inputs: tuple[int, ...]) -> list[int]:
        found, stack = set(), [top]
        while stack:
            if (number := stack.pop()) not in found and number not in inputs:
                found.add(number)
                stack += self.steps[number].operands
        return sorted(found)

    def number(self, step: int) -> float:
        bits = self.steps[step].bits
        return float(np.array(self.steps[step].value, RAW[bits]).view(DTYPES[f"f{bits}"]))

    def run(self, region: list[int], arguments: dict[int, np.ndarray]) -> np.ndarray:
        values = {number: array.view(RAW[8 * array.itemsize]) for number, array in arguments.items()}
        for number in region:
            step = self.steps[number]
            if step.operation is None:
                values[number] = np.array([step.value], RAW[step.bits])
            else:
                values[number] = _run(step.operation, *(values[item] for item in step.operands))
        return values[region[-1]].view(f"f{self.steps[region[-1]].bits // 8}").astype(np.float64)

    def candidates(self, top: int) -> Iterator[Match]:
        bits = self.steps[top].bits
        for gate in sorted((self.gates[top] or frozenset()) - {top}, reverse=True):
            region = self.region(top, (gate,))
            if self.steps[gate].bits != bits or not self._is_routine(region):
                continue
            constants = [n for n in region if self.steps[n].value is not None and self.steps[n].bits == bits]
            marks = np.array([self.number(n) for n in constants], f"f{bits // 8}")
            marks = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
            marks = marks[np.abs(marks) > 1e-37]
            x = np.concatenate([_arguments().astype(marks.dtype), marks, -marks])
            found, x = self.run(region, {gate: x}), x.astype(np.float64)
            for inner, prepare in _INNER.items():
                for name, function in FUNCTIONS.items():
                    if _agrees(found, function, prepare(x)):
                        yield Match(name, (gate,), inner)
                    elif name.startswith("log") and _agrees(-found, function, prepare(x)):
                        # A compiler moves a negation into the case that a logarithm makes of zero.
                        yield Match(name, (gate,), inner, -1)
                for number in constants:
                    constant = np.full(len(x), self.number(number))
                    if abs(constant[0]) > 1e-6 and constant[0] != 1:
                        if _agrees(found, np.power, prepare(x), constant):
                            yield Match("pow", (gate, number), inner)
                        if not inner and constant[0] > 0 and _agrees(found, np.power, constant, x):
                            yield Match("pow", (number, gate))
        roots = [n for n in sorted(self.below[top]) if self.steps[n] == Step(bits)]
        if len(roots) == 2 and self.gates[top] == frozenset([top]):
            yield from self._powers(top, roots[0], roots[1])

    def _powers(self, top: int, first: int, second: int) -> Iterator[Match]:
        region, dtype = self.region(top, (first, second)), f"f{self.steps[top].bits // 8}"
        if len(region) < 40 or Step(64) in map(self.steps.__getitem__, region):
            return
        generator, special = np.random.default_rng(1), np.array([0, 0.5, 1, 2, 3, -0.5, -1, -2, -3])
        x = np.concatenate([_arguments(), np.repeat(special, len(special))]).astype(dtype)
        y = generator.uniform(-4, 4, len(_arguments()))
        y = np.concatenate(
            [np.where(generator.random(len(y)) < 0.5, y, y.round()), np.tile(special, len(special))]
        )
        for base, exponent in ((first, second), (second, first)):
            found = self.run(region, {base: x, exponent: y.astype(dtype)})
            if _agrees(found, np.power, x.astype(np.float64), y.astype(dtype).astype(np.float64)):
                yield Match("pow", (base, exponent))

    def _is_routine(self, region: list[int]) -> bool:
        operations = [op for number in region if (op := self.steps[number].operation)]
        return len(operations) >= _FEWEST_STEPS and any(map(is_irregular, operations))

    def only_adds_special_cases(self, top: int, inner: int, match: Match) -> bool:
        """Whether every test between two matching steps compares an argument with a constant. The samples
        include those constants; any other test could hide a case that they miss."""

        def is_plain(number: int) -> bool:
            step = self.steps[number]
            if step.operation and step.operation.name == "abs":
                return is_plain(step.operands[0])
            return step.value is not None or number in match.operands

        added = [self.steps[number] for number in self.below[top] - self.below[inner]]
        tests = [step for step in added if step.operation and step.operation.name in COMPARISONS]
        return all(is_plain(operand) for test in tests for operand in test.operands)


def is_irregular(op: Operation) -> bool:
    return not ((op.name in _SMOOTH and op.source[0] in "ft") or op.source == "bf16") or bool(
        op.flags - {"ftz"}
    )


def _agrees(found: np.ndarray, function: Callable[..., np.ndarray], *arguments: np.ndarray) -> bool:
    for chosen in (slice(1500, 1508), slice(None)):  # A few ordinary arguments refute most candidates.
        got, wanted = found[chosen], function(*(argument[chosen] for argument in arguments))
        close = np.abs(got - wanted) <= TOLERANCE * np.abs(wanted) + 1e-37
        overflows = (np.abs(wanted) > 1e38) & (got * np.sign(wanted) > 1e38)
        if not (close & np.isfinite(wanted) | overflows | (np.isnan(wanted) & np.isnan(got))).all():
            return False
    return True


@lru_cache(maxsize=4096)
def recognise(steps: tuple[Step, ...]) -> dict[int, Match]:
    """The steps that compute a known function."""
    routine, matches = _Routine(steps), dict[int, Match]()
    with np.errstate(all="ignore"):
        for top, step in enumerate(steps):
            if step.operation is None or step.bits not in (32, 64):
                continue
            for match in routine.candidates(top):
                inner = [
                    number
                    for number in matches
                    if number in routine.below[top] - routine.below[match.operands[0]]
                ]
                if not inner or routine.only_adds_special_cases(top, max(inner), match):
                    matches[top] = match
                break
    return matches
