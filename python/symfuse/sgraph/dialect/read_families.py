"""Programs, variants and families as the data of `symfuse.sgraph.ir`."""

from typing import Any

from iree.compiler import ir

from symfuse.algebra import Definition, Program, Term, state, tensors_of
from symfuse.sgraph.dialect.attributes import Malformed, array_of, dict_of, fields, integer, real, string
from symfuse.sgraph.dialect.read_terms import TermReader, axes
from symfuse.sgraph.dialect.syntax import children, error_at
from symfuse.sgraph.ir import (
    Carry,
    Family,
    Kernel,
    Loop,
    Obligation,
    Proof,
    Schedule,
    Split,
    Step,
    tile_reduction,
)

SCHEDULE = {
    "layout": string,
    "tiles": dict_of(integer),
    "options": dict_of(lambda value: (string if isinstance(value, ir.StringAttr) else integer)(value)),
    "parts": integer,
    "predicted_seconds": real,
    "measured_seconds": real,
}


def _step(attribute: ir.Attribute) -> Step:
    found = dict_of(lambda value: value)(attribute)
    if found.keys() != {"rules", "before", "after"}:
        raise Malformed(f"has {attribute} where a step's rules, before and after belong")
    return Step(array_of(string)(found["rules"]), string(found["before"]), string(found["after"]))


STEPS = array_of(_step)


class Reader(TermReader):
    def program(self, op: ir.Operation) -> Program:
        definitions = tuple(self.body(op, define=self.definition)["define"])
        found = fields(op, inputs=array_of(self.tensor), outputs=array_of(self.tensor))
        defined = [definition.tensor for definition in definitions]
        read = tensors_of(*(definition.term for definition in definitions))
        inputs = found.get("inputs", (tensor for tensor in self.tensors.values() if tensor not in defined))
        outputs = found.get("outputs", (tensor for tensor in defined if tensor not in read))
        scalars = dict.fromkeys(term for term in self.values.values() if term.op in ("size", "scalar"))
        return Program(tuple(inputs), definitions, tuple(outputs), tuple(scalars))

    def variant(self, op: ir.Operation) -> Definition:
        definitions: list[Definition] = self.body(op, define=self.definition)["define"]
        if len(definitions) != 1:
            raise Malformed(f"must hold one 'sgraph.define', not {len(definitions)}")
        return definitions[0]

    def definition(self, op: ir.Operation) -> Definition:
        value, *point = self.operands(op)
        return Definition(self.tensor(op.attributes["tensor"]), axes(point), value)

    def family(self, op: ir.Operation) -> Family:
        of_program = set(self.tensors.values())
        found = self.body(op, when=lambda when: self.operands(when)[0], kernel=self.kernel, proof=self.proof)
        stored = (tensor for kernel in found["kernel"] for tensor in kernel.outputs if tensor in of_program)
        own = fields(op, results=array_of(self.tensor), steps=STEPS)
        results, kernels = tuple(own.get("results", stored)), tuple(found["kernel"])
        return Family(results, kernels, only(found["proof"]), only(found["when"]), own.get("steps", ()))

    def proof(self, op: ir.Operation) -> Proof:
        found = self.body(op, obligation=lambda fact: Obligation(**fields(fact, claim=string, method=string)))
        details = fields(op, rules=array_of(string), assumptions=array_of(string), error=real)
        return Proof(tuple(found["obligation"]), **details)

    def kernel(self, op: ir.Operation) -> Kernel:
        fields(op)  # It takes none: `tiles` here would be ignored.
        # The states that wait for their loop: the op that starts each, the state and its initial value.
        self._started: dict[str, tuple[ir.Operation, Term, Term]] = {}
        found = self.body(
            op,
            schedule=lambda schedule: Schedule(**fields(schedule, **SCHEDULE)),
            split=lambda split: Split(*axes(self.operands(split))),
            init=self.init,
            loop=self.loop,
            store=self.definition,
        )
        for name, (init, _, _) in self._started.items():
            raise error_at(init, f"starts the state '{name}', which no loop after it updates")
        steps = [child for child in children(op) if child.name in ("sgraph.loop", "sgraph.store")]
        for late in (step for step in steps[len(found["loop"]) :] if step.name == "sgraph.loop"):
            raise error_at(late, "must stand before the stores that end its kernel")
        grid, loops, stores = axes(self.operands(op)), tuple(found["loop"]), tuple(found["store"])
        return Kernel(grid, loops, stores, only(found["split"]), only(found["schedule"]))

    def init(self, op: ir.Operation) -> None:
        name, (initial, *point) = op.attributes["state"].value, self.operands(op)
        if name in self._started:
            raise Malformed(f"starts the state '{name}' a second time")
        self._started[name] = op, state(name, axes(point), initial.dtype), initial

    def loop(self, op: ir.Operation) -> Loop:
        fields(op)
        (axis,) = axes(self.operands(op), count=1)
        updates: dict[str, tuple[ir.Operation, Term, Term]] = {}
        meanings: dict[str, Term] = {}

        def update(op: ir.Operation) -> None:
            if (name := op.attributes["state"].value) not in self._started:
                raise Malformed(f"updates '{name}', which needs one 'sgraph.init' before its one update")
            updates[name] = op, *self._started.pop(name)[1:]

        def invariant(op: ir.Operation) -> None:
            if (name := op.attributes["state"].value) not in updates or name in meanings:
                raise Malformed(f"describes '{name}', which needs an update before its one invariant")
            (meanings[name],) = self.operands(op)

        def invariants(op: ir.Operation) -> None:
            self.body(op, invariant=invariant)

        found = self.body(op, window=self.window, update=update, store=self.definition, invariants=invariants)
        carries = []
        for name, (child, carried, initial) in updates.items():
            (step,) = self.operands(child)
            if (meaning := meanings.get(name, tile_reduction(step, axis))) is None:
                raise error_at(child, f"folds in no reduction over '{axis}', so '{name}' needs an invariant")
            carries.append(self.made(child, Carry(carried, initial, step, meaning)))
        return Loop(axis, tuple(carries), tuple(found["store"]), only(found["window"]))

    def window(self, op: ir.Operation) -> tuple[Term, ...]:
        if len(ends := self.operands(op)) != 2:
            raise Malformed(f"has {len(ends)} operands, but takes a start and a stop")
        return ends


def only(found: list[Any]) -> Any:
    return found[0] if found else None
