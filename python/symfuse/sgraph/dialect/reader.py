"""A region op as the data of `symfuse.sgraph.ir`."""

from typing import Any, TypeVar

from iree.compiler import ir

from symfuse.algebra import Definition, Program, Term
from symfuse.sgraph.dialect.read_terms import (
    Malformed,
    Reading,
    TermReader,
    integer,
    kind,
    parameters,
    run_time_scalar,
    string,
)
from symfuse.sgraph.dialect.syntax import VERSION, children, error_at, place
from symfuse.sgraph.ir import Carry, Family, Kernel, Loop, Obligation, Proof, Region, Schedule, Split

_Read = TypeVar("_Read")

_TUNED_ATTRIBUTES = ("options", "predicted_seconds", "measured_seconds")
_KERNEL_ATTRIBUTES = ("grid", "tiles", "split", "parts", *_TUNED_ATTRIBUTES)

# The layers of a model repeat, and a pass leaves most of a region as it was. Printing an op is much faster
# than reading it, so what was read is kept under the op's text and that of its program.
_already_read: dict[tuple[str, str], Any] = {}
_MOST_KEPT = 4096


def read(op: ir.Operation) -> Region:
    """The region that an `sgraph.region` spells. `verify` says whether it makes sense."""
    return read_region(op.operation, None)


def read_region(op: ir.Operation, origins: dict[int, ir.Operation] | None) -> Region:
    """With `origins`, also notes the op that each part of the region came from, by the part's `id`."""
    program, declarations, program_text = read_program(op, origins)
    parts: dict[str, list[Any]] = {"sgraph.variant": [], "sgraph.family": []}
    for child in children(op, 1)[1:]:
        if child.name not in parts:
            raise error_at(child, "cannot stand in 'sgraph.region' after its program")
        key = program_text, _text(child)
        if origins is not None or (part := _already_read.get(key)) is None:
            reader = _Reader(TermReader(declarations), origins)
            part = _already_read[key] = (
                reader.family(child) if child.name == "sgraph.family" else reader.variant(child)
            )
        parts[child.name].append(part)
    with Reading(op):
        counts = (parameters(entry, "count") for entry in op.attributes["funnel"])
        funnel = {string(stage): integer(count) for stage, count in counts}
    return Region(program, tuple(parts["sgraph.variant"]), tuple(parts["sgraph.family"]), funnel, place(op))


def read_program(
    op: ir.Operation, origins: dict[int, ir.Operation] | None = None
) -> tuple[Program, TermReader, str]:
    """A region's program, the declarations in it, and its text."""
    with Reading(op):
        if (version := integer(op.attributes["version"])) != VERSION:
            raise Malformed(f"has format version {version}, but this symfuse reads version {VERSION}")
    first = next(iter(op.regions[1].blocks[0].operations), None)
    if first is None or first.operation.name != "sgraph.program":
        raise error_at(op, "must start with an 'sgraph.program'")
    if len(_already_read) > _MOST_KEPT:
        _already_read.clear()
    text = _text(first.operation)
    if origins is not None or (found := _already_read.get((text, ""))) is None:
        terms = TermReader()
        found = _already_read[text, ""] = _Reader(terms, origins).program(first.operation), terms, text
    return found


def _text(op: ir.Operation) -> str:
    return str(op.get_asm(use_local_scope=True, print_generic_op_form=True, assume_verified=True))


class _Reader:
    """Reads one program, variant or family."""

    def __init__(self, terms: TermReader, origins: dict[int, ir.Operation] | None) -> None:
        self.terms = terms
        self.origins = origins
        self.layouts: list[ir.Attribute] = []

    def program(self, op: ir.Operation) -> Program:
        try:
            definitions = tuple(self.definition(each) for _, each in self.terms.statements(op, "define"))
        finally:
            self.terms.forget_values()
        with Reading(op):
            inputs = tuple(map(self.terms.tensor, op.attributes["inputs"]))
            outputs = tuple(map(self.terms.tensor, op.attributes["outputs"]))
            scalars = tuple(map(run_time_scalar, op.attributes["scalars"]))
        return self.made(op, Program(inputs, definitions, outputs, scalars))

    def variant(self, op: ir.Operation) -> Definition:
        definitions = [self.definition(each) for _, each in self.terms.statements(op, "define")]
        if len(definitions) != 1:
            raise error_at(op, f"must hold one 'sgraph.define', not {len(definitions)}")
        return definitions[0]

    def definition(self, op: ir.Operation) -> Definition:
        with Reading(op):
            return self.made(op, self.terms.definition(op))

    def family(self, op: ir.Operation) -> Family:
        kernels, proof, when = [], None, None
        for name, child in self.terms.statements(op, "kernel", "proof", "when"):
            with Reading(child):
                if name == "kernel":
                    kernels.append(self.kernel(child))
                elif (proof if name == "proof" else when) is not None:
                    raise Malformed("stands twice in its family")
                elif name == "proof":
                    proof = self.proof(child)
                else:
                    (when,) = self.terms.operands(child)
        with Reading(op):
            results = tuple(map(self.terms.tensor, op.attributes["results"]))
        return self.made(op, Family(results, tuple(kernels), proof, when))

    def proof(self, op: ir.Operation) -> Proof:
        obligations = tuple(
            Obligation(each.attributes["claim"].value, each.attributes["method"].value)
            for _, each in self.terms.statements(op, "obligation")
        )
        rules, assumptions = (tuple(map(string, op.attributes[name])) for name in ("rules", "assumptions"))
        return Proof(obligations, rules, assumptions, op.attributes["error"].value)

    def kernel(self, op: ir.Operation) -> Kernel:
        attributes = dict(op.attributes.items())
        if unknown := sorted(attributes.keys() - _KERNEL_ATTRIBUTES):
            raise Malformed(
                f"has the unknown attribute '{unknown[0]}'; it takes {', '.join(_KERNEL_ATTRIBUTES)}"
            )
        self.layouts = []
        loops: list[Loop] = []
        stores: list[Definition] = []
        for name, child in self.terms.statements(op, "loop", "thread"):
            if name == "thread":
                self.thread(child, None, stores)
            elif stores:
                raise error_at(child, "must stand before its kernel's last stores")
            else:
                loops.append(self.loop(child))
        grid = tuple(map(self.terms.axis, attributes["grid"]))
        split = None
        if "split" in attributes:
            split = Split(*map(self.terms.axis, parameters(attributes["split"], "split")))
        return self.made(op, Kernel(grid, tuple(loops), tuple(stores), split, self.schedule(attributes)))

    def schedule(self, attributes: dict[str, ir.Attribute]) -> Schedule | None:
        if len(set(self.layouts)) != 1:
            raise Malformed("must hold an 'sgraph.thread', and all its threads must have the same layout")
        tiles = {entry.name: entry.attr for entry in attributes["tiles"]}
        choices = [
            self.layouts[0],
            *tiles.values(),
            *([attributes["parts"]] if "parts" in attributes else []),
        ]
        symbolic = [kind(choice) == "symbol" for choice in choices]
        if all(symbolic) and not attributes.keys() & _TUNED_ATTRIBUTES:
            return None
        if any(symbolic):
            raise Malformed(
                "is partly tuned: its tiles, parts and layout must all be symbols, or all be chosen"
            )
        options = attributes.get("options", [])
        if "options" in attributes and not isinstance(options, ir.DictAttr):
            raise Malformed(f"has {options} where a dictionary of options belongs")
        return Schedule(
            {name: integer(tile) for name, tile in tiles.items()},
            string(self.layouts[0]),
            {entry.name: _option(entry.attr) for entry in options},
            integer(attributes["parts"]) if "parts" in attributes else 1,
            _seconds(attributes.get("predicted_seconds")),
            _seconds(attributes.get("measured_seconds")),
        )

    def loop(self, op: ir.Operation) -> Loop:
        carries: list[Carry] = []
        stores: list[Definition] = []
        window: tuple[Term, Term] | None = None
        for name, child in self.terms.statements(op, "window", "thread"):
            if name == "thread":
                self.thread(child, carries, stores)
                continue
            with Reading(child):
                ends = self.terms.indices(child, child.attributes["range"])
                if window or len(ends) != 2:
                    raise Malformed("must stand once in its loop, with a start and a stop")
                window = ends[0], ends[1]
        with Reading(op):
            axis = self.terms.axis(op.attributes["axis"])
        return self.made(op, Loop(axis, tuple(carries), tuple(stores), window))

    def thread(self, op: ir.Operation, carries: list[Carry] | None, stores: list[Definition]) -> None:
        """Adds a thread's carries and stores to those of the loop or kernel around it."""
        self.layouts.append(op.attributes["layout"])
        for name, child in self.terms.statements(op, "carry", "store"):
            if name == "store":
                stores.append(self.definition(child))
            elif carries is None:
                raise error_at(child, "must stand in a loop")
            else:
                with Reading(child):
                    carries.append(self.made(child, Carry(*self.terms.operands(child))))

    def made(self, op: ir.Operation, part: _Read) -> _Read:
        if self.origins is not None:
            self.origins[id(part)] = op
        return part


def _option(value: ir.Attribute) -> int | str:
    return string(value) if isinstance(value, ir.StringAttr) else integer(value)


def _seconds(value: ir.Attribute | None) -> float | None:
    if value is not None and not isinstance(value, ir.FloatAttr):
        raise Malformed(f"has {value} where a time in seconds belongs")
    return None if value is None else float(value.value)
