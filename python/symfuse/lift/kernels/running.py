"""Actions as the code of one core."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir

from symfuse.algebra import DType, Tensor, Term
from symfuse.lift.backend.regions import repeated
from symfuse.lift.kernels import nests
from symfuse.lift.kernels.actions import Actions, Assign, Check, For, Nest, Repeat, When, all_actions
from symfuse.lift.kernels.values import Memory, Values
from symfuse.lower import builder
from symfuse.lower.builder import Value, constant

STATUS = Tensor("the status", (1,), DType.I32)
"""Zero, or one more than the number of the message of the check that failed."""


@dataclass(frozen=True)
class Runner:
    """With a `part`, only that one of so many shares of a nest or of a parallel loop is run."""

    memory: Memory
    messages: Sequence[str]
    part: tuple[Value, int] | None = None

    def is_well(self) -> Value:
        if STATUS.name not in self.memory.buffers:
            return constant(True, DType.BOOL)
        return builder.apply("eq", Values({}, self.memory)(STATUS[0]), 0)

    def run(self, actions: Actions, known: Mapping[Term, Value]) -> None:
        """`known` has the symbols that need not be loaded. No other value outlives an action."""
        for place, action in enumerate(actions):
            values = Values(known, self.memory)
            match action:
                case Nest():
                    nests.emit(action, values, self.part)
                case Assign(symbols, terms):
                    computed = list(values.together(terms, are_sure=True))
                    for symbol, value in zip(symbols, computed):
                        values.store(Tensor(symbol.attr, (), symbol.dtype)[()], value)
                case Check(condition, message):
                    with builder.when(values(~condition)):
                        values.inner({}).store(
                            STATUS[0], constant(self.messages.index(message) + 1, DType.I32)
                        )
                case When(condition, body):
                    with builder.when(values(condition)):
                        self.run(body, known)
                case For(iteration, count, body):
                    trips, (part, parts) = (
                        builder.apply("maximum", values(count), 0),
                        self.part or (constant(0), 1),
                    )
                    start, stop = (trips * share // parts for share in (part, part + 1))
                    with builder.loop(start, stop) as loop, builder.when(self.is_well()):
                        replace(self, part=None).run(body, {**known, iteration: loop.index})
                case Repeat():
                    self._repeat(action, known)
            if any(isinstance(inner, Check) for inner in all_actions((action,))):
                with builder.when(self.is_well()):
                    self.run(actions[place + 1 :], known)
                return

    def _repeat(self, loop: Repeat, known: Mapping[Term, Value]) -> None:
        def head(_: Sequence[ir.Value]) -> list[ir.Value]:
            with builder.when(self.is_well()):
                self.run(loop.head, known)
            return [(Values(known, self.memory)(loop.condition) & self.is_well()).ir]

        def body(_: Sequence[ir.Value]) -> list[ir.Value]:
            self.run(loop.body, known)
            return []

        repeated([], head, body)
