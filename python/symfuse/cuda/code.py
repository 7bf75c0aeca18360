"""One thread's program, recorded before it becomes MLIR.

A tile is unrolled into scalars, so the emitter asks for the same address or operand many times, and for
things that turn out not to be needed. The record shares equal instructions, puts each in the outermost loop
that has its operands, and drops those that nothing uses.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from symfuse.algebra import DType
from symfuse.lower import builder
from symfuse.lower.builder import Value

Build = Callable[..., Value | Sequence[Value] | None]


@dataclass(eq=False)
class Scope:
    """The instructions of the function, or of one loop's body."""

    depth: int = 0
    instructions: list[Instruction | ForLoop] = field(default_factory=list)
    running: list[Running] = field(default_factory=list)


@dataclass(eq=False)
class Running:
    """A value that only a loop's body uses. It sets `kept`, the next step's `carried`."""

    initial: Register
    carried: Register
    kept: Register


@dataclass(eq=False, slots=True)
class Register:
    """One value. `name`, `operands` and `detail` say how it was made, for peephole rules."""

    dtype: DType
    scope: Scope
    number: int
    name: str = ""
    operands: tuple[Register, ...] = ()
    detail: Hashable = None

    @property
    def constant(self) -> float | None:
        return self.detail[1] if self.name == "constant" else None  # type: ignore[index]


Registers = Sequence[Register]


@dataclass(eq=False, slots=True)
class Instruction:
    """One with no results is there for its effect. So is one that `stays`."""

    build: Build
    operands: Registers
    results: Registers
    stays: bool = False


@dataclass(eq=False)
class ForLoop:
    """`for index in range(start, stop)`. The body sets `kept`, the next step's `carried`."""

    start: Register
    stop: Register
    initial: Registers
    body: Scope
    index: Register
    carried: Registers
    results: Registers
    kept: Registers = ()


class Code:
    """A function under construction."""

    def __init__(self) -> None:
        self.root = self.current = Scope()
        self._shared: dict[Hashable, tuple[Register, ...]] = {}
        self._count = 0

    def register(self, dtype: DType, scope: Scope | None = None) -> Register:
        """A register that no instruction makes: a loop's argument, or a token that orders reads."""
        self._count += 1
        return Register(dtype, scope or self.current, self._count)

    def several(
        self,
        name: str,
        operands: Registers,
        dtypes: Sequence[DType],
        build: Build,
        detail: Hashable = None,
        after: Registers = (),
    ) -> tuple[Register, ...]:
        """The results of an instruction with no effect. It stays behind the tokens in `after`."""
        operands = tuple(operands)
        key = name, operands, detail, tuple(after)
        if (results := self._shared.get(key)) is None:
            scope = self.root
            for operand in (*operands, *after):
                if operand.scope.depth > scope.depth:
                    scope = operand.scope
            results = self._shared[key] = tuple(self.register(dtype, scope) for dtype in dtypes)
            for result in results:
                result.name, result.operands, result.detail = name, operands, detail
            scope.instructions.append(Instruction(build, operands, results))
        return results

    def pure(
        self, name: str, operands: Registers, dtype: DType, build: Build, detail: Hashable = None
    ) -> Register:
        return self.several(name, operands, [dtype], build, detail)[0]

    def effect(self, operands: Registers, build: Build) -> None:
        self.current.instructions.append(Instruction(build, operands, ()))

    def ordered(self, operands: Registers, dtypes: Sequence[DType], build: Build) -> Registers:
        """The results of an instruction that keeps its place among the effects."""
        results = [self.register(dtype) for dtype in dtypes]
        self.current.instructions.append(Instruction(build, operands, results, stays=True))
        return results

    def constant(self, number: float, dtype: DType = DType.I32) -> Register:
        # The spelling tells -0.0 from 0.0.
        detail = dtype, number, repr(number) if dtype.is_float else ""
        return self.pure("constant", (), dtype, lambda: builder.constant(number, dtype), detail)

    def apply(self, name: str, *operands: Register | float) -> Register:
        """An operator of the algebra, as MLIR's own op. Plain numbers take the other operand's type."""
        dtype = next(operand.dtype for operand in operands if isinstance(operand, Register))
        registers = [arg if isinstance(arg, Register) else self.constant(arg, dtype) for arg in operands]
        result = DType.BOOL if name in ("lt", "le", "eq", "ne") else dtype
        return self.pure(name, registers, result, lambda *values: builder.apply(name, *values))

    def cast(self, value: Register, dtype: DType) -> Register:
        if value.dtype is dtype:
            return value
        return self.pure("cast", [value], dtype, lambda operand: builder.cast(operand, dtype), dtype)

    def bitcast(self, value: Register, dtype: DType) -> Register:
        if value.dtype is dtype:
            return value
        if value.name == "bitcast" and value.operands[0].dtype is dtype:
            return value.operands[0]
        return self.pure("bitcast", [value], dtype, lambda operand: builder.bitcast(operand, dtype), dtype)

    def select(self, condition: Register, a: Register, b: Register) -> Register:
        if condition.constant is not None or a is b:
            return a if condition.constant else b
        return self.pure("select", [condition, a, b], a.dtype, builder.select)

    def all_of(self, conditions: Registers) -> Register:
        """A conjunction, with the conditions of outer loops joined first."""
        result = self.constant(1, DType.BOOL)
        for condition in sorted(set(conditions), key=lambda test: (test.scope.depth, test.number)):
            if condition.constant == 0:
                return condition
            if condition.constant is None:
                result = condition if result.constant else self.apply("and", result, condition)
        return result

    @contextmanager
    def at(self, scope: Scope) -> Iterator[None]:
        """Put effects and loops in an enclosing scope, ahead of the loop that is still open there."""
        previous, self.current = self.current, scope
        yield
        self.current = previous

    @contextmanager
    def loop(self, start: Register, stop: Register, initial: Registers) -> Iterator[ForLoop]:
        outer, body = self.current, Scope(self.current.depth + 1)
        carried = [self.register(value.dtype, body) for value in initial]
        results = [self.register(value.dtype, outer) for value in initial]
        loop = ForLoop(start, stop, initial, body, self.register(DType.I32, body), carried, results)
        with self.at(body):
            yield loop
        outer.instructions.append(loop)

    def running(self, body: Scope, initial: Register) -> Running:
        """One more value for a loop that is still open to carry."""
        carried = self.register(initial.dtype, body)
        body.running.append(Running(initial, carried, carried))
        return body.running[-1]

    def build(self) -> None:
        """Write the live instructions at MLIR's current insertion point."""
        _sweep(self.root, set())
        _translate(self.root, {})


def _sweep(scope: Scope, live: set[Register]) -> None:
    kept: list[Instruction | ForLoop] = []
    for step in reversed(scope.instructions):
        if isinstance(step, ForLoop):
            live.update((step.start, step.stop, *step.initial, *step.kept))
            live.update(register for own in step.body.running for register in (own.initial, own.kept))
            _sweep(step.body, live)
        elif step.stays or not step.results or not live.isdisjoint(step.results):
            live.update(step.operands)
        else:
            continue
        kept.append(step)
    scope.instructions = kept[::-1]


def _translate(scope: Scope, values: dict[Register, Value]) -> None:
    for step in scope.instructions:
        if isinstance(step, Instruction):
            built = step.build(*(values[operand] for operand in step.operands))
            values.update(zip(step.results, [built] if isinstance(built, Value) else built or ()))
            continue
        one, running = builder.constant(1, DType.I32), step.body.running
        initial = [values[register] for register in (*step.initial, *(own.initial for own in running))]
        with builder.loop(values[step.start], values[step.stop], one, initial) as body:
            values[step.index] = Value(body.index.ir, DType.I32)
            values.update(zip((*step.carried, *(own.carried for own in running)), body.carried))
            _translate(step.body, values)
            body.keep(*(values[register] for register in (*step.kept, *(own.kept for own in running))))
        values.update(zip(step.results, body.results))
