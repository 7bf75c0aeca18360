"""The lines with which a lifted function takes its arguments, checks them, and hands back what it wrote."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from itertools import combinations, groupby

from symfuse.algebra import DType, Term, ordered, walk
from symfuse.lift.backend import code
from symfuse.lift.backend.arrays import Arrays
from symfuse.lift.backend.code import Code, Line, fill, listing
from symfuse.lift.backend.frameworks import Framework
from symfuse.lift.backend.magnitudes import largest_of
from symfuse.lift.backend.prepare import prepare, without_traps
from symfuse.lift.backend.requirements import Failure, Reach, Requirements
from symfuse.lift.statements import Parameter
from symfuse.lift.synthesis.aliasing import safe_overlaps
from symfuse.lift.synthesis.facts import TRUE
from symfuse.lift.synthesis.summary import Summary, all_steps, terms_in


def guarded(lines: list[tuple[Term, Line]], out: Arrays) -> list[Line]:
    """Each line under its condition; neighbours share one."""
    result: list[Line] = []
    for condition, group in groupby(lines, key=lambda pair: pair[0]):
        body = tuple(line for _, line in group)
        result += (
            body if condition is TRUE else [Line(fill("if {0}:", out.plain(without_traps(condition))), body)]
        )
    return result


def quoted(value: object) -> Code:
    return code.name(repr(value).replace("'", '"') if '"' not in repr(value) else repr(value))


class Receiver:
    """`call` names the `runtime.Arguments`, and `values` holds the code for each argument as it came."""

    def __init__(
        self, summary: Summary, framework: Framework, values: MutableMapping[str, Code], call: Code
    ) -> None:
        self.summary, self.framework, self.call = summary, framework, call
        self.parameters = summary.function.parameters
        self.requirements = Requirements(summary)
        self.values = ChainMap({}, values)
        for symbol, limit in self.requirements.limits.items():
            found = self._method("limit", *map(quoted, (limit.names, limit.largest, limit.subtracts)))
            self.values[symbol.attr] = replace(found, hint="limit")
        for each in self.parameters:
            self.values[largest_of(each.name).attr] = replace(
                self._method("largest", quoted(each.name)), hint="largest"
            )
        self.out = Arrays(
            framework,
            self.values,
            {parameter.name: parameter.dtype for parameter in self.parameters},
            summary.facts,
        )
        self.written = {
            update.parameter: update
            for update in summary.updates
            if update.parameter and update.shape and framework.is_mutable
        }

    def _method(self, name: str, *parts: Code, **keywords: object) -> Code:
        given = (code.name(f"{key}={quoted(value).template}") for key, value in keywords.items() if value)
        return fill(f"{{0}}.{name}({{1}})", self.call, listing((*parts, *given)))

    def is_optional(self, parameter: Parameter) -> bool:
        terms = (term for step in (*all_steps(self.summary.steps), self.summary) for term in terms_in(step))
        return parameter.optional or (bool(parameter.shape) and parameter.given in walk(*terms))

    def conversions(self, used: list[Parameter], public: Mapping[str, str]) -> list[Line]:
        """Give each argument the type that it has in the source."""
        exact = code.name("exact=True" * self.summary.function.is_python)
        lines = [Line(fill("{0} = Arguments({1})", self.call, exact))]
        for parameter in used:
            owner, *members = parameter.name.split(".")
            given, name = code.name(public[owner]), quoted(parameter.name)
            for member in members:
                is_plain = code.is_usable(member)
                template, text = ("{0}.{1}", member) if is_plain else ("getattr({0}, {1})", repr(member))
                given = fill(template, given, code.name(text), cheap=True)
            parts = name, given, quoted(parameter.dtype.numpy.name)
            rank, optional = len(parameter.shape), self.is_optional(parameter)
            if not rank:
                value = self._method(
                    "integer" if parameter.variable.data.dtype is DType.INDEX else "number", *parts
                )
            elif parameter.is_pointer and rank == 1:
                value = self._method("pointer", *parts, optional=optional)
            else:
                value = self._method("array", *parts, rank=rank * (rank > 1), optional=optional)
            lines.append(Line(fill("{0} = {1}", self.values[parameter.name], value)))
            if parameter.rejects:
                lines.append(Line(self._method("reject", name, *map(quoted, sorted(parameter.rejects)))))
            if parameter in self.written:
                lines.append(Line(self._method("writes", name)))
        return lines + list(self._distinct_structures(public))

    def _distinct_structures(self, public: Mapping[str, str]) -> Iterator[Line]:
        """A number that changes in one structure would change in its twin too."""
        changed = {update.parameter for update in self.summary.updates if not update.shape}
        fields = [
            parameter
            for parameter in self.parameters
            if parameter.shared and "." in parameter.name and not parameter.shape
        ]
        pairs = {
            (a.name.partition(".")[0], b.name.partition(".")[0]): None
            for a, b in combinations(fields, 2)
            if a.name.partition(".")[2] == b.name.partition(".")[2] and changed & {a, b}
        }
        for pair in pairs:
            message = quoted(f"'{pair[0]}' overlaps '{pair[1]}', and one of them is written; pass a copy")
            same = fill("if {0} is {1}:", *(code.name(public[array]) for array in pair))
            yield Line(same, (Line(fill("raise ValueError({0})", message)),))

    def checks(self, spell: Callable[[str], str]) -> list[Line]:
        """To be asked for after the body, which may add to the preconditions."""
        lines = guarded([(check.when, self._check(check)) for check in self.requirements.checks], self.out)
        first = []
        for condition in self.summary.preconditions:
            failed = self.out.plain(~without_traps(condition))
            message = quoted(f"the lifted code does not handle {code.inline(failed, {}, spell)}")
            first.append(Line(fill("if {0}:", failed), (Line(fill("raise ValueError({0})", message)),)))
        ranges = [(bounds.when, self._check(bounds)) for bounds in self.requirements.ranges()]
        return [*guarded(ranges, self.out), *first, *lines]

    def _check(self, check: Reach | Failure) -> Line:
        out = self.out
        out.facts = self.summary.facts.given(check.when)
        if isinstance(check, Reach):
            ends = (out.plain(prepare(end, out.facts)) for end in (check.start, check.stop))
            line = self._method("reach", quoted(check.array), *ends, axis=check.dimension)
        elif check.where is TRUE:
            line = fill(f"raise {check.error}({{0}})", quoted(check.message))
        else:
            failed = out.array(prepare(check.where, out.facts.within(*ordered(check.where.free))))
            line = fill(f"fail_if({{0}}, {check.error}({{1}}))", failed.code, quoted(check.message))
        out.facts = self.summary.facts
        return Line(line)

    def overlaps(self, used: list[Parameter]) -> list[Line]:
        lines = []
        for a, b in combinations((array for array in used if array.shape), 2):
            other, written = (a, b) if b in self.written else (b, a)
            if written not in self.written:
                continue
            is_in_place = all(self.written[array].in_place for array in (a, b) if array in self.written)
            is_in_place &= not self.summary.is_staged
            is_hopeless = other in self.written or (other.shared and not is_in_place)
            safe = () if is_hopeless else safe_overlaps(other, written, self.summary.facts)
            reached = is_in_place and all(
                len(array.shape) == 1 and array.name not in self.requirements.unbounded for array in (a, b)
            )
            check = self._method(
                "apart", quoted(other.name), quoted(written.name), safe=safe, reached=reached
            )
            lines.append(Line(fill("{0} = {1}", self.values[other.name], check) if safe else check))
        return lines

    def store(self, parameter: Parameter, array: Code) -> Line:
        resized = not self.written[parameter].in_place
        return Line(self._method("store", quoted(parameter.name), array, resized=resized))
